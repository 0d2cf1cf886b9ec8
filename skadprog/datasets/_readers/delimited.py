"""Text files: where the header is, what parts the cells, and which mark the numbers use."""

import csv
import lzma
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from skadprog.datasets._readers import cells
from skadprog.datasets._readers.layout import HEAD, Layout, Options

SAMPLED_CELLS = 10_000  # that are asked for the decimal mark


def read_delimited(path: Path, layout: Layout, options: Options) -> tuple[pd.DataFrame, str | None]:
    """The cells under the header, indexed by their row number, and the decimal mark."""
    with _explained(path, options):
        head = _head(path, options)
        separator, skip, header, rest = _find_header(path, head, layout)
        below = list(rest)
        sample = "".join(head[skip:])
        if _has_row_names(head[skip:], separator, header, below):
            header = ["", *header]
        names = layout.spell(header)
        subject = layout.subject_in(names)
        decimal = options.decimal or _decimal(below, separator, path)
        # Each spelling of "missing" slows pandas down; `tidy` sees to those that come only later.
        blanks = list(options.blanks().intersection(cell for row in below for cell in row))
        if " " in sample:
            blanks.append(" ")
        table = pd.read_csv(
            path,
            encoding=options.encoding,
            sep=r"\s+" if separator == " " else separator,
            skiprows=skip,
            header=None,
            names=names,
            index_col=False,
            dtype={name: object for name in names if name in layout.text or name == subject},
            decimal="," if decimal == "," else ".",
            na_values={name: [] if name == subject else blanks for name in names},
            keep_default_na=False,
            skipinitialspace=' "' in sample,  # slow, and needed only before quotes
            skip_blank_lines=layout.comment is not None,
            comment=layout.comment,
        )
    return table.set_axis(table.index + skip + 1), decimal


def read_records(path: Path, layout: Layout, options: Options) -> dict[int, dict[str, str]]:
    """The rows of a small file that are not empty, by number. Starting pandas would take far longer."""
    with _explained(path, options), path.open(encoding=options.encoding) as file:
        _, skip, header, below = _find_header(path, list(file), layout)
        names = layout.spell(header)
        records = {}
        for number, row in enumerate(below, skip + 1):
            if any(row[len(names) :]):
                raise csv.Error(f"row {number}")
            if any(map(str.strip, row)):
                records[number] = dict(zip(names, row, strict=False))
    return records


@contextmanager
def _explained(path: Path, options: Options) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # `tidy` settles mixed columns
            warnings.simplefilter("error", pd.errors.ParserWarning)  # cells beyond the header
            yield
    except UnicodeError:
        raise ValueError(
            f"{path.name} is not {options.encoding.removesuffix('-sig')} text. Pass its `encoding`: Excel "
            'writes "cp1252" for CSV and "utf-16" for Unicode text. Save other formats as CSV or .xlsx.'
        ) from None
    except (pd.errors.ParserError, pd.errors.ParserWarning, csv.Error) as error:
        raise ValueError(
            f"{path.name} has a row with more cells than its header, or an unclosed quote. Name every "
            "column, also one of row names, and put quotes around cells that hold the separator, such as "
            f"decimal commas. ({str(error).strip()})"
        ) from None
    except (BadGzipFile, BadZipFile, EOFError, lzma.LZMAError, zlib.error) as error:
        raise ValueError(f"{path.name} cannot be read as a {path.suffix} file: {error}") from error


def _head(path: Path, options: Options) -> list[str]:
    """The first lines. Through pandas, which unpacks a compressed file."""
    lines = pd.read_csv(
        path,
        encoding=options.encoding,
        sep="\x1f",  # in no file, so that each line is one cell
        quoting=csv.QUOTE_NONE,
        names=["line"],
        nrows=HEAD,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
    )
    return [f"{line}\n" for line in lines["line"]]


def _find_header(path: Path, lines: list[str], layout: Layout) -> tuple[str, int, list[str], Iterable]:
    """The separator, the number of rows up to and with the header, its cells, and the rows below it.

    The separator is the one that sets off the subject's column. A sniffer, which counts marks, is misled by
    titles and decimal commas.
    """
    seen = []
    sample = "".join(lines[:HEAD])
    marks = [mark for mark in ",\t;|" if mark in sample]
    for separator in [*sorted(marks, key=sample.count, reverse=True), " "]:
        if separator == " ":
            lines = [" ".join(line.split()) for line in lines]
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for number, row in enumerate(islice(rows, HEAD), 1):
            if layout.is_header(row) and not row[0].startswith(layout.comment or "\n"):
                return separator, number, row, rows
            if separator != " ":
                seen.append(row)
    raise layout.not_found(path.name, seen or [line.split() for line in lines[:HEAD]])


def _has_row_names(lines: list[str], separator: str, header: list[str], rows: list[list[str]]) -> bool:
    """R's write.table begins each row with its number in quotes, and gives that column no header."""
    if separator == ",":  # there, the further cell may be the end of a number
        return False
    rows = [row for row in rows if any(row)]
    begin_with_quotes = all(line.startswith('"') for line in lines if line.strip(f"{separator}\n"))
    numbered = all(len(row) == len(header) + 1 and row[0].isdigit() for row in rows)
    return begin_with_quotes and numbered and any(row[-1] for row in rows)


def _decimal(rows: Iterable[list[str]], separator: str, path: Path) -> str | None:
    if separator == ",":  # a quoted "3,4" may be a genotype, so each column must speak for itself
        rows = ([cell for cell in row if "," not in cell] for row in rows)
    marked = (cell.strip() for row in rows for cell in row if "," in cell or "." in cell)
    sample = set(islice(marked, SAMPLED_CELLS))
    mark = cells.decimal_mark(sample)
    if mark is None and separator == ";":  # such files come from both conventions
        unclear = [cell for cell in sample if cells.EITHER_MARK.fullmatch(cell)]
        if unclear:
            raise cells.unclear_mark(min(unclear), path.name)
    return mark
