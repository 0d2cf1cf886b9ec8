"""A row per subject, with the visit in the column names, becomes a row per visit."""

import re
from collections import Counter
from typing import Any

import pandas as pd

from skadprog.datasets._readers.cells import key, some
from skadprog.datasets._readers.table import with_columns
from skadprog.datasets._readers.times import UNITS, label_years, read_label

Splits = dict[str, list[tuple[str, str]]]  # each way to read each name as (stem, visit label)


def lengthen(
    table: pd.DataFrame, subject: str, time: str | None, unit: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """The long table, and the names of the columns that were given once."""
    splits = {name: _splits(name) for name in table.columns if name != subject}
    if not time and table[subject].dropna().duplicated().any():
        repeated = table[subject][table[subject].duplicated()]
        raise ValueError(
            f"Subject {some(repeated.head(1))} has several rows. Name the "
            f"column that tells their times with `time`; the file has {some(table.columns)}."
        )
    found = _by_stem(splits, time) if time else _by_label(splits, unit)
    if time and not found:
        raise ValueError(f"`time` names {time!r}, but the file has the columns {some(table.columns)}.")

    stems = {key(time): time} if time else {}
    visits: dict[Any, dict[str, pd.Series]] = {}
    for name, (stem, visit) in found.items():
        stem = stems.setdefault(key(stem), stem)
        if stem in visits.setdefault(visit, {}):
            raise ValueError(f"Columns {visits[visit][stem].name!r} and {name!r} name the same visit.")
        visits[visit][stem] = table[name]
    static = [name for name in splits if name not in found]
    for name in [name for name in static if key(name) in stems]:  # MMSE beside MMSE_m12
        if time or stems[key(name)] in visits.setdefault(0.0, {}):
            raise ValueError(f"Column {name!r} does not say which visit it is from. Rename or remove it.")
        visits[0.0][stems[key(name)]] = table[name]
        static.remove(name)

    blocks = []
    for visit, columns in sorted((visits or {0.0: {}}).items()):
        label = None if time else f"{visit:.20f} years"
        blocks.append(with_columns(pd.DataFrame(columns, table.index), time=label))
    long = pd.concat(blocks)
    held = long[list(stems.values())].notna().any(axis=1)  # a visit with no value did not take place
    entry = ~long.index.duplicated()  # but the columns that are given once belong to the baseline
    if time:  # an empty baseline has no time, so it stays only for a subject with no other visit
        entry = entry & ~held.groupby(level=0).transform("any")
    long = long[held | entry]
    return pd.concat([table.loc[long.index, [subject, *static]], long], axis=1), static


def _splits(name: str) -> list[tuple[str, str]]:
    cuts = [(name[: gap.start()], name[gap.end() :]) for gap in re.finditer(r"[_. -]+", name)]
    label_first = [(after, before) for before, after in cuts]
    return [pair for pair in cuts + label_first if all(pair)]


def _by_stem(splits: Splits, time: str) -> dict[str, tuple[str, Any]]:
    """The stem and the visit of each column whose label also follows `time`, as v1 does in date_v1."""
    labels = {key(label) for pairs in splits.values() for stem, label in pairs if key(stem) == key(time)}
    return {
        name: (stem, key(label))
        for name, pairs in splits.items()
        for stem, label in reversed(pairs)
        if key(label) in labels
    }


def _by_label(splits: Splits, unit: str | None) -> dict[str, tuple[str, Any]]:
    """The stem and the time of each column whose label is a time. A wide file has some measure twice."""
    found = {name: pair for name, pairs in splits.items() for pair in reversed(pairs) if read_label(pair[1])}
    counts = Counter(key(found[name][0] if name in found else name) for name in splits)
    years = label_years([label for _, label in found.values()], unit)
    for name, (stem, label) in found.items():
        parts = read_label(label)
        letter = parts[0] if parts else "?"
        if label not in years and counts[key(stem)] > 1 and letter != "d":  # vitamin_D2 and vitamin_D3
            raise ValueError(
                f"The letter in {name!r} may stand for a unit or count visits. If it is a unit, pass "
                f'unit="{UNITS[letter]}s". Otherwise let `time` name the stem of columns with dates or '
                f'ages, such as "age" for age_{label}.'
            )
    timed = {name: (stem, years[label]) for name, (stem, label) in found.items() if label in years}
    return timed if any(counts[key(stem)] > 1 for stem, _ in timed.values()) else {}
