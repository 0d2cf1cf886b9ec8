"""The files of one BIDS table, read as one: what their names say, and what their sidecars say."""

import json
import re
from collections.abc import Sequence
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

WHO, WHEN = IDS = ["participant_id", "session_id"]
PREFIXES = {WHO: "sub-", WHEN: "ses-"}
AGE_UNITS = PER_YEAR | {
    unit: PER_YEAR["day"] * 24 * 60**k for k, unit in enumerate(["hour", "minute", "second"])
}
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
    typed = dict(zip(with_shared_names(stored.table[:0]), stored.table, strict=True)).get("age")
    if typed:
        stored = Cells(stored.source, _without_ranges(stored.table, typed), stored.decimal)
    table = with_shared_names(tidy(stored, layout, options))
    table = _with_ids(table, files[table.index])
    if typed:
        per_year = {_within(root, path): _age_per_year(root, path, typed) for path in paths}
        table["age"] = cells.numbers(table["age"]) / files[table.index].map(per_year)
    return table if "age" not in table or table["age"].notna().any() else table.drop(columns="age")


def read_scans(root: Path, paths: Sequence[Path], options: Options) -> pd.DataFrame:
    """The participant, the session and the time of each scan."""
    table, files = _stacked(root, paths, Layout("filename", names=["acq_time"], alone=True), options)
    table = table.reindex(columns=["filename", "acq_time"])
    sessions = cells.each(table["filename"], lambda name: _entity(name, "ses-"))
    scans = pd.DataFrame(
        {WHEN: sessions, "acq_time": cells.text(table["acq_time"], options.blanks("acq_time"))}
    )
    return _with_ids(scans, files)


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
    return table.reindex(columns=table.columns.union([layout.subject], sort=False)), pd.Series(
        files, table.index, object
    )


def _within(root: Path, path: Path) -> str:
    return "/".join(path.parts[len(root.parts) :])


def _entity(name: str, prefix: str) -> str | None:
    found = re.search(rf"(?:^|[/_])({prefix}[^/_.]+)", name)
    return found[1] if found else None


def _with_ids(table: pd.DataFrame, files: pd.Series) -> pd.DataFrame:
    """Ids with their prefix. Where a row has none, the name of its file or folder may."""
    ids = {}
    for name, prefix in PREFIXES.items():
        own = (
            cells.text(table[name], {"", "n/a", "N/A"})
            if name in table
            else pd.Series(None, table.index, object)
        )
        own = own.where(own.notna(), cells.each(files, partial(_entity, prefix=prefix))).rename(name)
        if own.notna().any() or name in table or name == WHO:
            ids[name] = cells.each(own, partial(re.compile(f"(?i)^({prefix})?").sub, prefix))
    cells.refuse(ids[WHO], ids[WHO].isna(), "but every row needs its participant.")
    return with_columns(table, **ids)


def _without_ranges(table: pd.DataFrame, age: str) -> pd.DataFrame:
    """The specification wants numbers, but some data sets give ranges for privacy."""
    ranges = cells.each(cells.text(table[age]), lambda cell: bool(AGE_RANGE.fullmatch(cell))).isin([True])
    if not ranges.any():
        return table
    announce(f"Ages such as {some(table[age][ranges][:1])} are not numbers, and were put in 'age_range'.")
    return table.assign(**{age: table[age].mask(ranges), "age_range": table[age].where(ranges)})


def _age_per_year(root: Path, path: Path, column: str) -> float:
    """By the inheritance principle, from the nearest sidecar that describes the column."""
    names = dict.fromkeys([f"{path.stem}.json", re.sub("^sub-[^_]+_", "", f"{path.stem}.json")])
    for folder in path.parents[: len(path.parts) - len(root.parts)]:
        for sidecar in filter(Path.is_file, map(folder.joinpath, names)):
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
