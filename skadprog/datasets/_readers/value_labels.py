"""Numbers that SPSS or Stata gives labels: still numbers, or grades, or mere names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from skadprog.datasets._readers import cells
from skadprog.datasets._readers.cells import announce, key, some
from skadprog.datasets._readers.labels import SHARED, SHARED_KEYS
from skadprog.datasets._readers.layout import Layout, Options
from skadprog.datasets._readers.times import unit_in

GAP_LABEL = re.compile(
    r"\b(missing|unknown|refus\w+|declined|n/a|no (answer|response|data)|do(n.?t| not) know|unable to rate"
    r"|not (done|known|applicable|available|administered|answered|asked|assessed|measured|rated|tested))\b",
    re.IGNORECASE,
)
GAP_CODE = re.compile(r"-?(77+|88+|9+[789])")  # whatever the language of its label
DIAGNOSIS = ("dx", *SHARED["dx"])
NEVER_NUMBERS = (*DIAGNOSIS, "sex", *SHARED["sex"], "site", *SHARED["site"])


@dataclass(frozen=True)
class Labels:
    """What a file says of one column."""

    of_code: Mapping[Any, str]
    level: str | None = None  # SPSS's "nominal", "ordinal" or "scale"


def with_value_labels(
    table: pd.DataFrame, labels: Sequence[Labels], layout: Layout, options: Options
) -> pd.DataFrame:
    """`labels` has an entry for each column."""
    if not layout.labelled:
        return table
    columns = dict(table.items())
    notes: dict[str, list[str]] = {}
    for name, own in zip(table.columns, labels, strict=True):
        if own.of_code:
            column = _Column(table[name], own, options)
            columns[name] = column.read(table[layout.subject_in(table.columns)], layout)
            for note in column.notes:
                notes.setdefault(note, []).append(name)
    for note, names in notes.items():
        announce(f"In {some(names)}, {note}")
    return pd.DataFrame(columns)


@dataclass
class _Column:
    """A labelled column, and what the user should know of how it was read."""

    stored: pd.Series
    labels: Labels
    options: Options
    notes: list[str] = field(default_factory=list)

    def read(self, subject: pd.Series, layout: Layout) -> pd.Series:
        name = str(self.stored.name)
        is_key = name == subject.name or name in layout.clocks
        known = (*layout.required, *layout.names, *layout.text)
        has_role = is_key or name in known or key(name) in SHARED_KEYS or self.options.splits_by(name)
        labelled = self.stored.isin(list(self.labels.of_code))
        all_labelled = (labelled | self.stored.isna() | self.named()).all()

        if self.stored.dtype.kind not in "iuf":
            return self.text()
        if is_key:
            return self.text() if all_labelled and not unit_in(name) else self.stored
        if not all_labelled or (self.has_only_ends() and not has_role):
            return self.text() if key(name) in NEVER_NUMBERS else self.numbers()
        if self.labels.level == "ordinal" and (key(name) in DIAGNOSIS or not has_role):
            return self.grades()
        changes = cells.varies(self.stored, subject)
        if has_role or not (changes or subject.is_unique):  # such as an arm, or an occupation
            return self.text()
        if changes and self.labels.level != "nominal":
            self.notes.append("the labels were read as grades, in the order of their numbers.")
            return self.grades()
        self.notes.append("the labels have no known order, and stay text. Make grades ordered categoricals.")
        return self.text()

    def has_only_ends(self) -> bool:
        """Such a scale is a number, even if nobody lies between its ends."""
        codes = self.labels.of_code
        return len(codes) <= 2 and max(codes) - min(codes) != 1

    def named(self) -> pd.Series:
        """The cells that the user's `missing` names, by their number or their label."""
        given = self.options.codes(str(self.stored.name))
        codes = [code for code, label in self.labels.of_code.items() if label in given]
        return self.stored.isin([*codes, *filter(pd.notna, pd.to_numeric(given, errors="coerce"))])

    def text(self) -> pd.Series:
        return cells.each(self.stored.mask(self.named()), lambda code: self.labels.of_code.get(code, code))

    def numbers(self) -> pd.Series:
        gaps = self.gaps()
        others = [code for code in self.labels.of_code if code not in gaps]
        if others and max(others) < 0:  # the low end of a scale would come with a high one
            gaps += others
        values = self.without(gaps)
        are_ends_of_scale = len(others) == 2
        kept = "" if are_ends_of_scale else self.listed(values, others)
        if kept:
            self.notes.append(f"{kept} stayed a number. Name it in `missing` if it means not measured.")
        return values

    def grades(self) -> pd.Series:
        gaps = self.gaps()
        values = self.without(gaps)
        codes = [code for code in self.labels.of_code if code not in gaps or (values == code).any()]
        unwanted = self.stored[self.named()].unique()
        grades = {code: self.labels.of_code[code] for code in sorted(codes) if code not in unwanted}
        order = pd.CategoricalDtype(list(dict.fromkeys(grades.values())), ordered=True)
        return values.map(grades).astype(order)

    def gaps(self) -> list:
        """The codes that stand for no value."""
        labels = self.labels.of_code.items()
        return [code for code, label in labels if GAP_LABEL.search(label) or GAP_CODE.fullmatch(f"{code:g}")]

    def without(self, gaps: list) -> pd.Series:
        values = self.stored.mask(self.named())
        if self.options.keeps_all(str(values.name)):
            return values
        listed = self.listed(values, gaps)
        if listed:
            self.notes.append(f"{listed} was read as not measured. An empty list in `missing` keeps it.")
        return values.mask(values.isin(gaps))

    def listed(self, values: pd.Series, codes: list) -> str:
        found = [code for code in codes if (values == code).any()]
        return ", ".join(f"{code:g} ({self.labels.of_code[code]!r})" for code in found)
