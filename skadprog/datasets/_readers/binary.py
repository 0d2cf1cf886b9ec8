"""Workbooks, and the files of statistics programs."""

import codecs
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from skadprog._extras import require
from skadprog.datasets._readers.cells import announce, some
from skadprog.datasets._readers.layout import HEAD, UTF_8, Layout, Options
from skadprog.datasets._readers.value_labels import Labels, with_value_labels

MOST_CELLS = 50_000_000  # of a sheet, from A1 to its last value; TADPOLE's table has 24 million
STATA_LARGEST = 2_147_483_620  # higher codes stand for the missing values . and .a to .z
R_UNITS = {"secs": "s", "mins": "min", "hours": "h", "days": "D", "weeks": "W"}


def from_frame(table: pd.DataFrame, source: str, layout: Layout) -> pd.DataFrame:
    """A frame as if it were a file: a named index is among the columns, and rows count from 1."""
    levels = [name for name in table.index.names if name is not None and name not in table.columns]
    table = pd.concat([table.index.to_frame(index=False)[levels], table.reset_index(drop=True)], axis=1)
    names = layout.spell(table.columns)
    if not layout.is_header(names):
        raise layout.not_found(source, [names])
    return table.set_axis(names, axis=1).set_axis(pd.RangeIndex(1, len(table) + 1))


def read_workbook(path: Path, layout: Layout, options: Options) -> pd.DataFrame:
    """Row by row, because pandas fills in every empty cell up to the farthest value."""
    openpyxl = require("openpyxl", "files")
    with _explained(path), closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        sheets = _chosen({sheet.title: sheet for sheet in book.worksheets}, options.sheet)
        heads = {name: _head(sheet) for name, sheet in sheets.items()}
        name, number = _one_header(heads, layout)
        rows = {k: row for k, row in _filled_rows(sheets[name]) if k >= number}
    used = sorted(set().union(*rows.values()))  # the columns that hold anything
    header = rows.pop(number)
    records = [[row.get(column) for column in used] for row in rows.values()]
    table = pd.DataFrame(records, list(rows), used, dtype=object)
    table.columns = layout.spell(header.get(column, "") for column in used)
    failed = table.isin(openpyxl.cell.cell.ERROR_CODES)
    names = table.columns[failed.any()]
    if len(names):
        announce(f"Cells with an Excel error, such as #DIV/0!, were read as missing in {some(names)}.")
    return table.mask(failed)


def _head(sheet: Any) -> dict[int, list[str]]:
    """The first rows as text, by number."""
    return {number: list(map(str, row.values())) for number, row in _filled_rows(sheet, HEAD)}


def _filled_rows(sheet: Any, last: int | None = None) -> Iterator[tuple[int, dict[int, Any]]]:
    """Each row's number and its values by column."""
    sheet.reset_dimensions()  # else every row is as long as the longest
    width = 0
    for number, row in enumerate(sheet.iter_rows(max_row=last, values_only=True), 1):
        values = {column: value for column, value in enumerate(row, 1) if value is not None}
        if values:
            width = max(width, *values)
            if number * width > MOST_CELLS:
                raise ValueError(
                    f"sheet {sheet.title!r} has values as far as row {number:,} and column {width:,}; the "
                    f"limit is {MOST_CELLS:,} cells. Delete stray cells outside the table, or save it as CSV."
                )
            yield number, values


def read_r(path: Path, layout: Layout, options: Options) -> pd.DataFrame:
    """The data frame in an .rds file, or the one in an .rda file that has the columns."""
    rdata = require("rdata", "files")
    classes = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda days, _: _since_1970(days, "D"),
        "POSIXct": lambda seconds, _: _since_1970(seconds, "s"),
        "difftime": lambda span, about: pd.to_timedelta(_floats(span), R_UNITS[about["units"][0]]),
    }
    with _explained(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor")  # a tibble is read as a plain data frame
        warnings.filterwarnings("ignore", "Unknown encoding")  # then the text is ASCII
        settings = {"constructor_dict": classes, "default_encoding": _encoding(options)}
        if path.suffix.lower() == ".rds":
            objects = {path.stem: rdata.read_rds(path, **settings)}
        else:
            objects = rdata.read_rda(path, **settings)
        tables = {str(name): table for name, table in objects.items() if isinstance(table, pd.DataFrame)}
        chosen = _chosen(tables, options.sheet)
        heads = {name: {1: list(map(str, table.columns))} for name, table in chosen.items()}
        name, _ = _one_header(heads, layout)
    return from_frame(tables[name], path.name, layout)


def _floats(values: Any) -> np.ndarray:
    numbers: np.ndarray = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    return np.where(np.isnan(numbers), np.nan, numbers)  # arithmetic on R's own NaN raises a warning


def _since_1970(values: Any, unit: str) -> pd.DatetimeIndex:
    return pd.to_datetime(_floats(values), unit=unit)


def _chosen(tables: Mapping[str, Any], sheet: str | int | None) -> Mapping[str, Any]:
    if sheet is None:
        return tables
    found = {}
    for position, (name, table) in enumerate(tables.items()):
        from_the_end = position - len(tables)
        if sheet in (name, position, from_the_end):
            found[name] = table
    if not found:
        raise ValueError(f"`sheet` names {sheet!r}, but it has {some(tables)}.")
    return found


def _one_header(heads: Mapping[str, Mapping[int, list[str]]], layout: Layout) -> tuple[str, int]:
    """The only table that has the columns, and the row of its header."""
    headers = {name: [k for k, row in head.items() if layout.is_header(row)] for name, head in heads.items()}
    found = [name for name, rows in headers.items() if rows]
    if not found:
        raise layout.not_found("it", [row for head in heads.values() for row in head.values()])
    if len(found) > 1:
        raise ValueError(f"it has several such tables. Choose one with `sheet`: {some(found)}.")
    return found[0], headers[found[0]][0]


def read_parquet(path: Path, layout: Layout, options: Options) -> pd.DataFrame:
    require("pyarrow", "files")
    with _explained(path):
        table = pd.read_parquet(path)
    return from_frame(table, path.name, layout)


def read_sas(path: Path, layout: Layout, options: Options) -> pd.DataFrame:
    """pandas.read_sas gives 5e-79 for the zeros of a transport file, and leaves its dates as numbers."""
    library = require("pyreadstat", "files")
    read = library.read_xport if path.suffix.lower() == ".xpt" else library.read_sas7bdat
    with _explained(path):
        table, _ = read(str(path), encoding=_encoding(options))
    return from_frame(table, path.name, layout)


def read_spss(path: Path, layout: Layout, options: Options) -> pd.DataFrame:
    read = require("pyreadstat", "files").read_sav
    with _explained(path):
        table, about = read(str(path), encoding=_encoding(options))
        _, declared = read(str(path), encoding=_encoding(options), metadataonly=True, user_missing=True)
    labels = []
    for name in table.columns:
        spans = declared.missing_ranges.get(name, [])
        own = about.variable_value_labels.get(name, {})
        valid = {
            code: own[code] for code in own if not any(span["lo"] <= code <= span["hi"] for span in spans)
        }
        labels.append(Labels(valid, about.variable_measure.get(name)))
    return with_value_labels(from_frame(table, path.name, layout), labels, layout, options)


def read_stata(path: Path, layout: Layout, options: Options) -> pd.DataFrame:
    with _explained(path), pd.read_stata(path, convert_categoricals=False, iterator=True) as reader:
        table = reader.read()
        sets = reader.value_labels()
        used = reader._lbllist  # pandas has no public name for each column's set of labels
    labels = [
        Labels({code: label for code, label in sets.get(name, {}).items() if code <= STATA_LARGEST})
        for name in used
    ]
    return with_value_labels(from_frame(table, path.name, layout), labels, layout, options)


def _encoding(options: Options) -> str | None:
    """The user's encoding, which overrides the file's own, by a name that ReadStat knows too."""
    return None if options.encoding == UTF_8 else codecs.lookup(options.encoding).name


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    path.stat()  # a file that is not there keeps its usual error
    try:
        yield
    except Exception as error:  # each layer (zip, XML, Arrow, ReadStat) has errors of its own
        of_text = isinstance(error, UnicodeError) or "encoding" in str(error)
        advice = '. Pass its `encoding`, such as "cp1252" for a file from Windows.' if of_text else ""
        raise ValueError(f"{path.name} cannot be read: {error}{advice}") from error


READERS: dict[str, Callable[[Path, Layout, Options], pd.DataFrame]] = {
    **dict.fromkeys([".xlsx", ".xlsm"], read_workbook),
    **dict.fromkeys([".rda", ".rdata", ".rds"], read_r),
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".sav", ".zsav"], read_spss),
    **dict.fromkeys([".xpt", ".sas7bdat"], read_sas),
    ".dta": read_stata,
}
