"""What the user says of a file, and what its reader knows of it."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from skadprog.datasets._readers.cells import MISSING, announce, by_key, key, some

FilePath = str | PathLike[str]
HEAD = 100  # rows searched for the header, and for the decimal mark
UTF_8 = "utf-8-sig"  # with or without a byte-order mark
FORM_STATUS = "complete?"  # REDCap's label for the last field of every form
CELL_SHOWN = 40  # characters of a cell in a message


@dataclass(frozen=True)
class Options:
    """The arguments that every reader takes; `read_visits` describes them."""

    missing: Any = ()
    dayfirst: bool | None = None
    decimal: str | None = None
    encoding: str = UTF_8
    sheet: str | int | None = None
    repeated: str | None = None
    split: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        choices: dict[str, tuple] = {
            "dayfirst": (True, False),
            "decimal": (".", ","),
            "repeated": ("first", "last", "mean"),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                raise ValueError(f"`{name}` must be one of {allowed}, or None; got {getattr(self, name)!r}.")
        if 0 in self.codes() or "0" in self.codes():
            raise ValueError(
                '0 is also the time of a visit. Name its columns, as in missing={"volume": [0]}.'
            )

    def splits(self) -> list[str]:
        return [self.split] if isinstance(self.split, str) else list(self.split or ())

    def splits_by(self, column: str) -> bool:
        return key(column) in map(key, self.splits())

    def names(self, column: str) -> bool:
        """Whether `missing` has an entry for this column."""
        return isinstance(self.missing, Mapping) and key(column) in map(key, self.missing)

    def keeps_all(self, column: str) -> bool:
        """Whether that entry is empty, which says that no number in the column is a code."""
        return self.names(column) and not self.codes(column)

    def codes(self, column: str | None = None) -> list:
        """The user's codes for "missing" in a column, or those that hold in every column."""
        codes = self.missing
        if isinstance(codes, Mapping):
            by_column = {key(name): value for name, value in codes.items()}
            codes = by_column.get(key(column or ""), ())
        return list(codes) if pd.api.types.is_list_like(codes) else [codes]

    def blanks(self, column: str | None = None) -> frozenset[str]:
        codes = self.codes(column)
        return MISSING | set(map(str, codes)) if codes else MISSING


@dataclass(frozen=True)
class Layout:
    """What a reader knows of a file's columns. Names match whatever their case and punctuation."""

    subject: str  # kept as typed, so that 007 and NA stay ids
    required: Sequence[str] = ()
    names: Sequence[str] = ()  # further columns that take this spelling
    text: Collection[str] = ()  # never numbers
    clocks: Collection[str] = ()  # times, where 999 is as likely as any number
    use: Callable[[str], Any] | None = None  # whether any other column is wanted
    codes: Callable[[str, NDArray], Collection[float]] | None = None  # the dictionary's codes for "missing"
    blanks: frozenset[str] = frozenset()  # and those among text
    labelled: bool = True  # whether the labels that SPSS and Stata give to numbers are wanted
    limits: bool = False  # whether the format has values such as >1700
    subject_pattern: str | None = None  # for a subject column whose name varies
    comment: str | None = None
    whole: bool = True  # whether the file has all the study's columns
    alone: bool = False  # whether the subject may be the only column

    def subject_in(self, names: Iterable[str]) -> str | None:
        pattern = re.compile(self.subject_pattern or key(self.subject))
        return next((name for name in names if pattern.fullmatch(key(name))), None)

    def is_header(self, row: Sequence[str]) -> bool:
        keys = set(map(key, row)) - {""}
        enough = self.alone or len(keys) > 1
        return enough and keys >= set(map(key, self.required)) and self.subject_in(keys) is not None

    def spell(self, header: Iterable[Any]) -> list[str]:
        spellings = [*self.clocks, *self.text, *self.names, *self.required, self.subject]
        known = by_key(spellings)
        names = [known.get(key(cell)) or " ".join(str(cell).split()) for cell in header]
        names = [name or f"Unnamed: {k}" for k, name in enumerate(names)]
        if FORM_STATUS in map(str.lower, names):
            names = _numbered(names, keys=known.values())
        if len(set(names)) < len(names):
            index = pd.Index(names)
            raise ValueError(
                f"The file has several columns named {some(index[index.duplicated()])}. Rename or remove one."
            )
        return names

    def not_found(self, source: str, rows: Iterable[Sequence[str]]) -> ValueError:
        widest: Sequence[str] = max(rows, key=lambda row: sum(map(bool, row)), default=[])
        return ValueError(
            f"{source} has no header with the columns {some([self.subject, *self.required])} in its first "
            f"{HEAD} rows; its fullest row has {some(cell[:CELL_SHOWN] for cell in widest) or 'nothing'}. "
            "Check the file, the column names and the `encoding`."
        )


def _numbered(labels: list[str], keys: Collection[str]) -> list[str]:
    """REDCap's export of labels repeats those that several forms have. Only a key must be unique."""
    seen: Counter[str] = Counter()
    names = []
    for label in labels:
        seen[label] += 1
        names.append(label if seen[label] == 1 or label in keys else f"{label} ({seen[label]})")
    fields = [name for name in names if name not in seen and not name.lower().startswith(FORM_STATUS)]
    if fields:
        announce(f"Fields that share their label with an earlier one were numbered: {some(fields)}.")
    return names
