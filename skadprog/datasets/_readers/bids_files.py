"""The files of one BIDS table, read as one: what their names say, and what their sidecars say."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from skadprog.datasets._readers import cells
from skadprog.datasets._readers.cells import announce, key, some
from skadprog.datasets._readers.delimited import read_records
from skadprog.datasets._readers.files import Cells, load, tidy
from skadprog.datasets._readers.layout import Layout, Options
from skadprog.datasets._readers.table import with_columns, with_shared_names
from skadprog.datasets._readers.times import PER_YEAR, unit_in

WHO = "participant_id"
WHEN = "session_id"
IDS = [WHO, WHEN]
PREFIXES = {WHO: "sub-", WHEN: "ses-"}
HOURS = 24 * PER_YEAR["day"]  # in a year
AGE_UNITS = PER_YEAR | {"hour": HOURS, "minute": 60 * HOURS, "second": 3600 * HOURS}
AGE_RANGE = re.compile(r"\d+ ?[-–] ?\d+")


def read_tables(root: Path, paths: Sequence[Path], first: str, options: Options) -> pd.DataFrame:
    """The rows of files that have the column `first`, with ages in years."""
    layout = Layout(first, text=[*IDS, "acq_time", "site"], limits=True, alone=True, whole=False)
    if len(paths) == 1:
        stored = load(paths[0], layout, options)
        files = pd.Series(_within(root, paths[0]), stored.table.index, object)
    else:
        table, files = _stacked(root, paths, layout, options)
        stored = Cells(paths[0].name, table, options.decimal)
    shared_names = with_shared_names(stored.table.head(0)).columns
    age_as_typed = dict(zip(shared_names, stored.table, strict=True)).get("age")
    if age_as_typed:
        stored = Cells(stored.source, _without_ranges(stored.table, age_as_typed), stored.decimal)
    table = with_shared_names(tidy(stored, layout, options))
    table = _with_ids(table, files[table.index])
    if age_as_typed:
        per_year = {_within(root, path): _age_per_year(root, path, age_as_typed) for path in paths}
        table["age"] = cells.numbers(table["age"]) / files[table.index].map(per_year)
    if "age" in table and table["age"].isna().all():
        return table.drop(columns="age")
    return table


def read_scans(root: Path, paths: Sequence[Path], options: Options) -> pd.DataFrame:
    """The participant, the session and the time of each scan."""
    table, files = _stacked(root, paths, Layout("filename", names=["acq_time"], alone=True), options)
    table = table.reindex(columns=["filename", "acq_time"])
    sessions = cells.each(table["filename"], lambda name: _entity(name, "ses-"))
    times = cells.text(table["acq_time"], options.blanks("acq_time"))
    return _with_ids(pd.DataFrame({WHEN: sessions, "acq_time": times}), files)


def _stacked(
    root: Path, paths: Sequence[Path], layout: Layout, options: Options
) -> tuple[pd.DataFrame, pd.Series]:
    """The cells of many small files, and the file of each row."""
    spellings: dict[str, str] = {}  # each file may spell a column in its own way
    rows = {}
    files = []
    for path in paths:
        where = _within(root, path)
        for number, row in read_records(path, layout, options).items():
            rows[f"{number} of {where}"] = {spellings.setdefault(key(k), k): cell for k, cell in row.items()}
            files.append(where)
    table = pd.DataFrame(list(rows.values()), list(rows), dtype=object)
    table = table.reindex(columns=table.columns.union([layout.subject], sort=False))
    return table, pd.Series(files, table.index, object)


def _within(root: Path, path: Path) -> str:
    return "/".join(path.parts[len(root.parts) :])


def _entity(name: str, prefix: str) -> str | None:
    found = re.search(rf"(?:^|[/_])({prefix}[^/_.]+)", name)
    return found[1] if found else None


def _with_ids(table: pd.DataFrame, files: pd.Series) -> pd.DataFrame:
    """Ids with their prefix. Where a row has none, the name of its file or folder may."""
    ids = {}
    for name, prefix in PREFIXES.items():
        own = pd.Series(None, table.index, object)
        if name in table:
            own = cells.text(table[name], {"", "n/a", "N/A"})
        from_file = cells.each(files, partial(_entity, prefix=prefix))
        own = cells.filled(own, from_file).rename(name)
        if own.notna().any() or name in table or name == WHO:
            with_prefix = partial(re.compile(f"(?i)^({prefix})?").sub, prefix)
            ids[name] = cells.each(own, with_prefix)
    cells.refuse(ids[WHO], ids[WHO].isna(), "but every row needs its participant.")
    return with_columns(table, **ids)


def _without_ranges(table: pd.DataFrame, age: str) -> pd.DataFrame:
    """The specification wants numbers, but some data sets give ranges for privacy."""
    ranges = cells.matches(cells.text(table[age]), AGE_RANGE.fullmatch)
    if not ranges.any():
        return table
    announce(f"Ages such as {some(table[age][ranges][:1])} are not numbers, and were put in 'age_range'.")
    return table.assign(**{age: table[age].mask(ranges), "age_range": table[age].where(ranges)})


def _age_per_year(root: Path, path: Path, column: str) -> float:
    """By the inheritance principle, from the nearest sidecar that describes the column."""
    for sidecar in _sidecars(root, path):
        try:
            described = {key(name): about for name, about in json.loads(sidecar.read_bytes()).items()}
        except (ValueError, AttributeError) as error:
            raise ValueError(f"{sidecar.name} is not a JSON object. Correct it. ({error})") from None
        about = described.get(key(column))
        if about is None:
            continue
        units = about.get("Units", "year") if isinstance(about, dict) else about
        unit = unit_in(units) or key(units).removesuffix("s")
        if unit not in AGE_UNITS:
            raise ValueError(
                f"{sidecar.name} gives no unit of time for {column!r}, but {units!r}. Write it as "
                f'{{"Units": "year"}}, with one of {some(AGE_UNITS)}.'
            )
        return AGE_UNITS[unit]
    return 1.0


def _sidecars(root: Path, path: Path) -> Iterator[Path]:
    """The JSON files that may describe a table, from its own folder up to the root."""
    own_name = f"{path.stem}.json"
    names = dict.fromkeys([own_name, re.sub("^sub-[^_]+_", "", own_name)])
    depth = len(path.parts) - len(root.parts)
    for folder in path.parents[:depth]:
        for name in names:
            if (folder / name).is_file():
                yield folder / name
