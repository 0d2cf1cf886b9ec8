"""A file or a frame becomes a plain table here: its rows hold data, and its numbers are numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._table.frames import from_polars
from skadprog.datasets._readers import cells
from skadprog.datasets._readers.binary import READERS, from_frame
from skadprog.datasets._readers.cells import announce, key, some
from skadprog.datasets._readers.delimited import read_delimited
from skadprog.datasets._readers.layout import Layout, Options

SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average", "median")
# What people type for "not measured".
HIGH_CODES = frozenset({999, 9999, 99999})
LOW_CODES = frozenset({-9, -77, -88, -98, -99, -777, -888, -997, -998, -999, -7777, -8888, -9999, -99999})
USUAL_CODES = list(HIGH_CODES | LOW_CODES)
SURE_CODES = frozenset(code for code in LOW_CODES if code <= -777)  # even where a dictionary names others
ENOUGH_VALUES = 20  # none of them negative, to show that a small negative number is a code
ONE_DIGIT_CODE = -9
LARGE_CODE = -99  # from here down, a code stands out even among other negative values
FIRST_COLUMNS = 20  # as a rule they show that a row holds data, which saves a pass over the rest


@dataclass(frozen=True)
class Cells:
    """A table as it was stored, indexed by row number."""

    source: str
    table: pd.DataFrame
    decimal: str | None


def read_table(source: Any, layout: Layout, options: Options) -> pd.DataFrame:
    """The rows of a file or a frame that are not empty, indexed by their row number."""
    return tidy(load(source, layout, options), layout, options)


def load(source: Any, layout: Layout, options: Options) -> Cells:
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        read = READERS.get(path.suffix.lower())
        if read:
            return Cells(path.name, read(path, layout, options), options.decimal)
        table, decimal = read_delimited(path, layout, options)
        return Cells(path.name, table, decimal)
    if hasattr(source, "get_columns"):
        source = from_polars(source)
    if not isinstance(source, pd.DataFrame):
        raise ValueError(f"Give a path, or a pandas or polars DataFrame; got a {type(source).__name__}.")
    return Cells("The table", from_frame(source, "The table", layout), options.decimal)


def tidy(stored: Cells, layout: Layout, options: Options) -> pd.DataFrame:
    table = stored.table
    if layout.whole and isinstance(options.missing, Mapping):
        known = set(map(key, table.columns))
        absent = [name for name in options.missing if key(name) not in known]
        if absent:
            raise ValueError(f"`missing` names {some(absent)}, which {stored.source} does not have.")
    subject = layout.subject_in(table.columns)
    named = {*layout.required, *layout.names, *layout.text, *layout.clocks}
    columns = {}
    coded = {}
    for name, column in table.items():
        if name == subject:
            columns[name] = cells.text(column, {""})
        elif name in named or layout.use is None or layout.use(name):
            column = _typed(column, layout, options, stored.decimal)
            if column.dtype == float:
                column, coded[name] = _without_codes(column.to_numpy(), name, layout, options)
            columns[name] = column
    _announce_codes({name: codes for name, codes in coded.items() if codes})
    table = _without_unnamed(pd.DataFrame(columns, table.index, copy=False))
    table = _data_rows(table, layout)
    if len(table) == 0:
        raise ValueError(f"{stored.source} has a header but no rows.")
    return table


def _announce_codes(coded: dict[str, list]) -> None:
    if not coded:
        return
    found = [f"{code:g} in {name!r}" for name, codes in coded.items() for code in codes]
    first_column = next(iter(coded))
    announce(
        f"Codes far from a column's other values were read as not measured: {cells.listed(found)}. Name them "
        f"in `missing` to confirm it. If they are real, pass missing={{{first_column!r}: []}}."
    )


def _typed(column: pd.Series, layout: Layout, options: Options, decimal: str | None) -> pd.Series:
    name = str(column.name)
    if name in layout.text:
        return cells.text(column, options.blanks(name) | layout.blanks)
    if column.dtype == float or column.dtype.kind in "Mm":
        return column
    if column.dtype.kind in "iuf":
        return pd.Series(column.to_numpy(dtype=float, na_value=np.nan), column.index, name=name)
    blanks = options.blanks(name)
    if getattr(column.dtype, "ordered", False):  # grades, whose order would be lost as text
        blank_grades = [grade for grade in column.cat.categories if str(grade) in blanks]
        return column.cat.remove_categories(blank_grades)
    column = column.astype(object).mask(column.isin(blanks))
    if pd.api.types.infer_dtype(column) == "boolean":
        return column.astype("boolean")
    return cells.numbers_or_text(column, decimal, blanks, layout.limits, layout.blanks)


def _without_codes(values: NDArray, name: str, layout: Layout, options: Options) -> tuple[NDArray, list]:
    """The values with NaN for every code, and those codes that neither the format nor the user named."""
    named = options.codes(name)
    codes = list(pd.to_numeric(named, errors="coerce")) if named else []
    if layout.codes and not options.keeps_all(name):
        codes += layout.codes(name, values)
    values = _without(values, codes)
    if name in layout.clocks or options.names(name):
        return values, []
    usual = _usual_codes(values)
    if layout.codes:  # with a dictionary, a value's meaning does not depend on the other rows
        doubtful = [code for code in usual if code not in SURE_CODES]
        if doubtful:
            announce(
                f"Column {name!r} holds {some(doubtful)}, far from its other values. The study has no such "
                "code, so it was kept. Name it in `missing` if it means not measured."
            )
        usual = sorted(SURE_CODES.intersection(values[values < 0]))
    return _without(values, usual), usual


def _without(values: NDArray, codes: list) -> NDArray:
    if not codes:
        return values
    coded = np.isin(values, codes)
    return np.where(coded, np.nan, values) if coded.any() else values


def _usual_codes(values: NDArray) -> list[float]:
    """Numbers such as -999 that lie far from all other values, or below 0 where no other does."""
    low = np.fmin.reduce(values, initial=0)
    high = np.fmax.reduce(values, initial=0)
    if low not in LOW_CODES and high not in HIGH_CODES:
        return []
    suspect = np.isin(values, USUAL_CODES)
    others = values[~suspect & ~np.isnan(values)]
    size = np.abs(others).max(initial=0)
    signed = (others < 0).any()

    def is_code(code: float) -> bool:
        far = size < abs(code) / 2
        if code > 0:
            return far and size > 0
        if code <= LARGE_CODE:
            return far or not signed
        if signed:
            return False
        # A small code takes more proof: many other values, or for one of two digits, only small ones.
        return len(others) >= ENOUGH_VALUES or (code < ONE_DIGIT_CODE and far and size > 0)

    return list(filter(is_code, np.unique(values[suspect]).tolist()))


def _data_rows(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """No empty rows, and no totals or notes under the table, which would pass as more subjects."""
    ids = table[layout.subject_in(table.columns)]
    filled = table.iloc[:, :FIRST_COLUMNS].count(axis=1)
    if (filled < 2).any():
        filled = table.count(axis=1)
    footer = ids.isin([name for name in ids.dropna().unique() if name.lower().strip(":") in SUMMARIES])
    if not layout.alone:
        footer |= ids.notna() & (filled == 1)  # a note
    if footer.any():
        announce(f"Rows with totals, or with nothing but {ids.name!r}, were left out: {some(ids[footer])}.")
    wanted = ~footer & (filled > 0)
    return table if wanted.all() else table[wanted]


def _without_unnamed(table: pd.DataFrame) -> pd.DataFrame:
    unnamed = [name for name in table.columns if name.startswith("Unnamed: ")]
    for name in unnamed:
        column = table[name]
        whole = column.dtype.kind == "f" and (column.dropna() % 1 == 0).all()
        row_numbers = name == table.columns[0] and whole and column.dropna().is_unique
        if column.notna().any() and not row_numbers:
            announce(
                f"A column with no name was left out; it holds {some(column.dropna())}. Name it to keep it."
            )
    return table.drop(columns=unnamed) if unnamed else table
