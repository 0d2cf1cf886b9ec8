"""Cells as people type them, turned into numbers and labels."""

import inspect
import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from itertools import islice
from pathlib import Path
from string import ascii_letters
from typing import Any

import numpy as np
import pandas as pd

MISSING = frozenset(
    {"", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "#N/A", "NULL", "null", "<NA>", "#NULL!"}
    | {".", *(f".{letter}" for letter in ascii_letters)}  # Stata's and SAS's
)

# 1,234 and 1.234: the mark may set off decimals or thousands.
EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
NUMBER = {
    mark: re.compile(rf"[-+]?(?=.?\d)(\d*|[1-9]\d{{0,2}}([{other} '’]\d{{3}})+)(\{mark}\d*)?([eE][-+]?\d+)?")
    for mark, other in [(".", ","), (",", ".")]
}
ANY_NUMBER = re.compile("|".join(pattern.pattern for pattern in NUMBER.values()))
INVISIBLE = re.compile("[\0\x1a\u200b\u200e\u200f\u2060\ufeff]")
WIDE_DIGITS = str.maketrans("０１２３４５６７８９．", "0123456789.")
TIDY = re.compile(r"[0-9A-Za-z_:/.-]+(?<!\.0)")  # most ids, labels and dates
LIMIT = re.compile(r"^[<>≤≥]=? ?|(?<=\d)\+$")
MOST_NAMED = 8  # values in one message
FEW_STRAYS = 3  # kinds of text that may be slips in a column of numbers, however few those are
PACKAGE = Path(__file__).parents[2]


def announce(message: str) -> None:
    """Warn, pointing at the line that called the reader."""
    level = 1
    frame = inspect.currentframe()
    while frame and Path(frame.f_code.co_filename).is_relative_to(PACKAGE):
        level += 1
        frame = frame.f_back
    warnings.warn(message, UserWarning, stacklevel=level)


def some(values: Iterable) -> str:
    """The first few values, for a message."""
    first = islice(values, MOST_NAMED + 1)
    return listed([repr(value) if isinstance(value, str) else str(value) for value in first])


def listed(phrases: list[str]) -> str:
    """The first few, with commas between them."""
    if len(phrases) > MOST_NAMED:
        phrases = [*phrases[:MOST_NAMED], "..."]
    return ", ".join(phrases)


@lru_cache(maxsize=2**14, typed=True)
def key(name: Any) -> str:
    """A name without case, spaces or punctuation, which R and spreadsheets change."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def by_key(names: Iterable[str]) -> dict[str, str]:
    """The spelling of each name, by its `key`."""
    return {key(name): name for name in names}


def each(column: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    """`function` of each cell that is not empty, called once per distinct value."""
    codes, values = pd.factorize(column.to_numpy(dtype=object))
    results = np.array([*map(function, values), np.nan], dtype=object)
    return pd.Series(results[codes], index=column.index, name=column.name, dtype=object)


def matches(column: pd.Series, test: Callable[[Any], Any]) -> pd.Series:
    """Whether each cell passes the `test`. An empty one does not."""
    return each(column, lambda cell: bool(test(cell))).isin([True])


def filled(column: pd.Series, other: Any) -> pd.Series:
    """With `other` in its gaps. `fillna` would also guess at a new type."""
    return column.where(column.notna(), other)


def text(column: pd.Series, missing: Collection = MISSING) -> pd.Series:
    """Labels as text, so that 7 in one file and 7.0 in another are the same."""

    def label(value: Any) -> Any:
        if isinstance(value, str) and TIDY.fullmatch(value):
            return np.nan if value in missing else value
        value = INVISIBLE.sub("", str(value)).translate(WIDE_DIGITS)
        value = " ".join(unicodedata.normalize("NFC", value).split())
        return np.nan if value in missing else re.sub(r"^(\d+)\.0$", r"\1", value)

    return each(column, label)


def in_one_case(labels: pd.Series) -> pd.Series:
    """Labels that differ only in letter case take the spelling of the first."""
    typed: dict[str, str] = {}
    return each(labels, lambda label: typed.setdefault(label.casefold(), label))


def combinations(*columns: pd.Series) -> pd.Series:
    """A number for each combination of the columns' cells."""
    codes = []
    for column in columns:
        comparable = column if column.dtype.kind in "iufmM" else text(column, {""})
        codes.append(pd.factorize(comparable)[0])
    return pd.Series(0, columns[0].index).groupby(codes).ngroup()


def varies(column: pd.Series, within: pd.Series) -> bool:
    return bool(text(column).groupby(within).nunique().max() > 1)


def decoded(column: pd.Series, labels: dict[str, str]) -> pd.Series:
    """For a column that has codes in one export of a study, and labels in another."""
    return each(text(column), lambda cell: labels.get(cell, cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if the cells that can be read in only one way agree on it."""
    marks = set()
    for cell in cells:
        fits = [mark for mark, pattern in NUMBER.items() if pattern.fullmatch(cell)]
        if len(fits) == 1:
            marks.add(fits[0])
    return marks.pop() if len(marks) == 1 else None


def numbers_or_text(
    column: pd.Series, decimal: str | None, missing: frozenset, limits: bool, blanks: frozenset
) -> pd.Series:
    """A column that pandas left as text, as numbers if all its cells are.

    A value at a limit (>1700, 89+) is read as that limit, and announced unless the format has `limits`.
    `blanks` are missing only in a column of text.
    """
    codes, cells = pd.factorize(column.to_numpy(dtype=object))
    values = np.array(pd.to_numeric(cells, errors="coerce"), dtype=float)
    # What pandas could not read, or read with the wrong decimal mark, by its place in `cells`.
    doubtful = np.arange(len(cells)) if decimal == "," else np.flatnonzero(np.isnan(values))
    typed = {k: _normalised(cells[k]) for k in doubtful if isinstance(cells[k], str) or np.isnan(values[k])}
    bare = {k: LIMIT.sub("", cell) for k, cell in typed.items() if cell not in missing}
    stray = [typed[k] for k, cell in bare.items() if not ANY_NUMBER.fullmatch(cell)]
    if stray:
        n_read = len(cells) - len(typed)
        n_numbers = n_read + len(bare) - len(stray) - len(blanks.intersection(cells))
        if n_numbers and len(stray) <= max(n_numbers, FEW_STRAYS):  # not for free text with the odd number
            announce(
                f"Column {column.name!r} stays text, and is no marker, because it holds {some(stray)} among "
                f"its numbers. Correct the file, or pass missing={stray[:MOST_NAMED]} if that means not "
                "measured."
            )
        return text(column, missing | blanks)

    decimal = decimal_mark(bare.values()) or decimal
    values[list(typed)] = np.nan
    values[list(bare)] = [_number(cell, decimal, column.name) for cell in bare.values()]
    bounded = [typed[k] for k in bare if typed[k] != bare[k]]
    if bounded and not limits:
        announce(f"Column {column.name!r} has values at a limit ({some(bounded)}), read as that limit.")
    return pd.Series(np.append(values, np.nan)[codes], index=column.index, name=column.name)


def _normalised(cell: Any) -> str:
    return unicodedata.normalize("NFKC", str(cell)).strip().replace("−", "-")


def _number(cell: str, decimal: str | None, name: Any) -> float:
    if decimal is None and "," in cell and EITHER_MARK.fullmatch(cell):
        raise unclear_mark(cell, f"column {name!r}")
    mark = next(mark for mark in (decimal or ".", ".", ",") if NUMBER[mark].fullmatch(cell))
    return float(re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", "."))


def unclear_mark(cell: str, where: str) -> ValueError:
    return ValueError(
        f"{cell!r} in {where} may have decimals or thousands, and no other number tells which. "
        'Pass decimal="," or decimal=".".'
    )


def refuse(column: pd.Series, bad: pd.Series, problem: str) -> None:
    """Raise for the first `bad` cell. Tables from files are indexed by their row in the file."""
    if bad.any():
        row = int(np.argmax(bad))
        raise ValueError(
            f"Column {column.name!r} holds {some(column.iloc[[row]])} in row {column.index[row]}, {problem}"
        )


def numbers(column: pd.Series) -> pd.Series:
    """A column that must be numeric."""
    if column.dtype.kind in "iuf":
        values = column.astype(float)
    else:
        values = pd.to_numeric(text(column), errors="coerce").astype(float)
    refuse(
        column,
        ~np.isfinite(values) & column.notna(),
        "which is not a finite number. Correct it, or name it in `missing` if it means not measured.",
    )
    return values
