"""What all readers share: from a file's columns to the visit table."""

import re
from typing import Any

import numpy as np
import pandas as pd

from skadprog._table.clock import YEAR
from skadprog._table.visits import KEYS
from skadprog.datasets import _cells
from skadprog.datasets._cells import PER_YEAR, announce, key, label_years, some
from skadprog.datasets._files import Options

# The columns that describe a visit and are not markers, with the other names that people give them.
SHARED = {
    "date": ("visitdate", "examdate"),
    "age": ("ageatvisit", "ageyears"),
    "sex": ("gender",),
    "education": ("educ", "educationyears", "yearsofeducation"),
    "site": ("center", "centre"),
    "dx": ("diagnosis",),
}
SPELLINGS: dict[str, dict[str, tuple[str, ...]]] = {
    "sex": {"F": ("f", "female", "woman"), "M": ("m", "male", "man")},
    "dx": {
        "CN": ("cn", "nl", "nc", "hc", "cu", "smc", "normal", "control", "healthy", "cognitivelynormal"),
        "MCI": ("mci", "emci", "lmci", "mildcognitiveimpairment"),
        "AD": ("ad", "dementia", "alzheimer", "alzheimers", "alzheimersdisease"),
    },
}


def with_shared_names(table: pd.DataFrame) -> pd.DataFrame:
    """Rename `Gender` to `sex` and so on, unless the table has that name already."""
    columns = {key(name): name for name in table.columns}
    names = {}
    for shared, others in SHARED.items():
        found = [columns[name] for name in (shared, *others) if name in columns]
        if found and shared not in table:
            names[found[0]] = shared
    return table.rename(columns=names) if names else table


def with_columns(table: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """Like `assign`, which warns on tables with thousands of columns. None stands for no column."""
    new = pd.DataFrame({name: value for name, value in columns.items() if value is not None}, table.index)
    taken = table.columns.intersection(new.columns)
    return pd.concat([new, table.drop(columns=taken) if len(taken) else table], axis=1)


def elapsed(subject: pd.Series, time: pd.Series) -> pd.Series:
    """Time since each subject's first visit. Dates give years."""
    since = time - time.groupby(subject).transform("min")
    return since / YEAR if since.dtype.kind == "m" else since


def visit_times(
    subject: pd.Series, column: pd.Series, unit: str | None, options: Options
) -> tuple[pd.Series, pd.Series | None, bool]:
    """Times from dates, numbers or labels; the dates, if any; and whether the times are known to be years."""
    if column.dtype.kind == "m":
        return column / YEAR, None, True
    unit = _cells.unit_in(unit or column.name) or ("year" if key(column.name) == "age" else None)
    if column.dtype.kind == "f":
        dated = column.dropna().between(1800_00_00, 2200_00_00).all() or "date" in key(column.name)
        if unit or not dated:
            return _cells.numbers(column) / PER_YEAR[unit or "year"], None, unit is not None
    labelled = _cells.each(column, label_years).astype(float)
    first = str(column.dropna().iloc[0]) if column.notna().any() else ""
    if labelled.notna().any() or len(re.findall(r"\d", first)) < 4:
        bad = labelled.isna() & column.notna()
        unknown = bad & pd.to_numeric(column, errors="coerce").isna()
        _cells.refuse(
            column,
            unknown if unknown.any() else bad,
            "which gives no time. Times must be all dates, all numbers, or all labels such as bl and m12.",
        )
        return labelled, None, True
    dates = _cells.dates(column, options.dayfirst)
    return elapsed(subject, dates), dates, True


def spread_from_entry(
    table: pd.DataFrame, subject: pd.Series, years: pd.Series | None, once: pd.Index
) -> pd.DataFrame:
    """Adjust the columns that a file gives `once` per subject, after they were copied to every visit."""
    if "age" in once and years is not None:
        table = with_columns(table, age=_cells.numbers(table["age"]) + elapsed(subject, years))
    if subject.duplicated().any():  # it may be the first or the last: no visit can claim it
        table = table.rename(columns={name: f"subject_{name}" for name in ("dx", "date") if name in once})
    return table


def shared_spelling(column: pd.Series, name: str) -> pd.Series:
    """Sex or diagnosis in one spelling. A label that we do not know stays as it was first typed."""
    known = {spelling: label for label, spellings in SPELLINGS[name].items() for spelling in spellings}

    def spell(label: str) -> str:
        now = key(re.split(r"(?i) to ", label)[-1])  # "MCI to Dementia"
        return known[now] if now in known else typed.setdefault(label.casefold(), label)

    typed: dict[str, str] = {}
    return _cells.each(_cells.text(column), spell)


def visit_table(table: pd.DataFrame, subject: pd.Series, time: pd.Series, options: Options) -> pd.DataFrame:
    """Index a table by subject and time, with the shared columns first and in one spelling."""
    shared = {}
    for name in filter(table.columns.__contains__, SHARED):
        column = table[name]
        if name == "date":
            column = column if column.dtype == "datetime64[us]" else _cells.dates(column, options.dayfirst)
        elif name in SPELLINGS:
            column = shared_spelling(column, name)
        elif name == "age":
            column = _cells.numbers(column)
        elif name == "site":
            column = _cells.text(column)
        shared[name] = column
    table = with_columns(table, **shared)
    if clash := [name for name in table.columns if name.lower() in KEYS]:
        raise ValueError(f"Column {clash[0]!r} would be taken for a key of the visit table. Rename it.")
    if len(rows := subject.index[subject.isna() & time.notna()]):
        raise ValueError(f"{subject.name!r} is empty in row {some(rows)}. Give every row its subject.")
    undated = time.isna().to_numpy()
    if undated.all():
        raise ValueError("No row has a time. Check the column that holds the time of the visit.")
    if undated.any():
        announce(f"{undated.sum()} rows with no time were left out: row {some(table.index[undated])}.")
        table = table[~undated]
    keys = [subject[~undated].tolist(), time[~undated].to_numpy(dtype=float)]
    table = table.set_axis(pd.MultiIndex.from_arrays(keys, names=KEYS))
    _check_ids(table.index.levels[0])
    return _sorted(_merge_repeats(table, options.repeated))


def _sorted(table: pd.DataFrame) -> pd.DataFrame:
    """Rows in order, and the numbers last: gathered into one block, they are copied only once."""
    index, order = table.index.sortlevel()
    described, numbers = {}, {}
    for name, column in table.items():
        if column.dtype == float and name not in SHARED:
            numbers[name] = column.to_numpy()
        else:  # through a list, text gets pandas' own type
            column = column.take(order)
            described[name] = column.tolist() if column.dtype == object else column.array
    block = np.empty((len(numbers), len(index)))
    for values, out in zip(numbers.values(), block, strict=True):
        values.take(order, out=out, mode="clip")  # the default mode copies twice
    parts = [pd.DataFrame(described, index), pd.DataFrame(block.T, index, list(numbers), copy=False)]
    return pd.concat([part for part in parts if part.shape[1]] or parts, axis=1)


def loose_id(subject: Any) -> str:
    """An id without the case and the leading zeros that get lost in spreadsheets."""
    return re.sub(r"^0+(?=\d+$)|(?<=\d)\.0$", "", str(subject).casefold())


def _check_ids(subjects: pd.Index) -> None:
    alike = subjects[subjects.map(loose_id).duplicated(keep=False)]
    if len(alike):
        raise ValueError(
            f"The ids {some(sorted(alike, key=loose_id))} differ only in letter case or leading zeros. "
            "Spell each person's id in one way, and give different people different ids."
        )


def _merge_repeats(table: pd.DataFrame, repeated: str | None) -> pd.DataFrame:
    twice = table.index.duplicated(keep=False)
    if not twice.any():
        return table
    groups = table[twice].groupby(level=list(KEYS))
    measured = [name for name, dtype in table.dtypes.items() if dtype.kind == "f" or name in SHARED]
    differ = groups.nunique()[measured] > 1  # labels such as a visit's code may differ
    if repeated is None and differ.to_numpy().any():
        row, column = np.argwhere(differ.to_numpy())[0]
        raise ValueError(
            "Subject {} has several rows at time {:g}".format(*differ.index[row])
            + f", which differ in {differ.columns[column]!r}. Check the time column, correct the file, or "
            'pass repeated="first" or "last" to say which value holds.'
        )
    merged = groups.last() if repeated == "last" else groups.first()
    announce(
        f"{twice.sum()} rows that repeat a subject and time were merged into {len(merged)} visit(s), "
        f"for subject {some(merged.index.unique(0))}."
    )
    table = table[~table.index.duplicated()].copy()
    table.loc[merged.index] = merged
    return table


def age_at_visit(visits: pd.DataFrame, in_years: bool = True) -> pd.DataFrame:
    """Advance an `age` that stands still over the years: it is the age at the first visit."""
    if "age" not in visits:
        return visits
    subject, time = (visits.index.to_frame()[name] for name in KEYS)
    ages, since = visits["age"].groupby(subject), elapsed(subject, time)
    at_entry = visits["age"].where(since == 0).groupby(subject).transform("first")
    if ages.nunique().max() > 1 or not (since[at_entry.notna()] > 1).any():
        return visits
    if not in_years:
        raise ValueError(
            "`age` never changes within a subject, so it is the age at the first visit. To advance it, "
            'say what the time is counted in: unit="years", "months", "weeks" or "days".'
        )
    announce(
        "`age` never changes within a subject. It was taken as the age at the first visit, and advanced."
    )
    visits["age"] = (at_entry + since).fillna(visits["age"])
    return visits
