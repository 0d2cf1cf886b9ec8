"""Which rows are the reference, and which column plays which part in a model of healthy ageing."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._numerics.ageing.mixed import BATCH_CELLS
from skadprog._table.bounds import read_bounds, within_bounds
from skadprog._table.covariates import Covariates, category_codes, labels
from skadprog._table.visits import Visits


@dataclass(frozen=True)
class Sample:
    """Visits as arrays, with the visits along the last axis. `take` puts them in order."""

    values: NDArray  # (markers, visits)
    design: NDArray  # (terms, visits): age, then the covariates
    subject: NDArray
    time: NDArray
    site: NDArray  # 0 throughout where there are no sites

    def take(self, rows: NDArray) -> "Sample":
        """These rows, which must be sorted by subject and then by time."""
        values, design = self.values.take(rows, axis=1), self.design.take(rows, axis=1)
        return Sample(values, design, self.subject[rows], self.time[rows], self.site[rows])

    def batches(self, rows: NDArray) -> list[NDArray]:
        """Sorted rows in batches of whole subjects, small enough that memory stays flat."""
        first = np.flatnonzero(np.diff(self.subject[rows], prepend=-1))
        batch = first // max(1, BATCH_CELLS // len(self.values))
        return np.split(rows, first[np.diff(batch, prepend=-1) > 0])[1:]

    @cached_property
    def first(self) -> NDArray:
        """The position of each subject's first visit."""
        return np.flatnonzero(np.diff(self.subject, prepend=-1))

    @cached_property
    def counts(self) -> NDArray:
        """Visits per subject."""
        return np.diff(self.first, append=len(self.subject))


@dataclass(frozen=True)
class Roles:
    """The columns of `X` as `fit` found them. Without `by` there is one stratum, None."""

    age: Hashable
    covariates: Covariates
    by: Hashable | None
    strata: list
    markers: list[Hashable]
    passthrough: list[Hashable]
    from_array: bool
    site: Hashable | None
    sites: list
    bounds: NDArray

    @classmethod
    def learn(
        cls,
        reference: Visits,
        age: Any,
        covariates: Any,
        by: Any,
        passthrough: Any,
        site: Any = None,
        bounds: Mapping | None = None,
    ) -> "Roles":
        """Categories, strata and sites are those of the reference: no other has a model."""
        age = _default_age(reference) if age is None else _one(reference, age, "age")
        by = None if by is None else _one(reference, by, "by")
        site = None if site is None else _one(reference, site, "site")
        covariates = [
            name for name in reference.find(covariates, "covariates") if name not in (age, by, site)
        ]
        passthrough = reference.find(passthrough, "passthrough")
        taken = {age, by, site, *covariates, *passthrough}
        markers = [name for name in reference.columns if name not in taken]
        if not markers:
            raise ValueError(
                f"X has no marker: its {len(reference.columns)} feature(s) are all taken by `age`, "
                "`covariates`, `by` or `passthrough`. Add a column to model."
            )
        strata = [None] if by is None else labels(reference.data[by])
        if not strata:
            raise ValueError(f"Column {by!r} is missing in every reference row. Fill it in, or drop `by`.")
        coding = Covariates.learn(reference, covariates)
        sites = [] if site is None else labels(reference.data[site])
        limits = read_bounds(reference, markers, bounds)
        return cls(age, coding, by, strata, markers, passthrough, not reference.is_frame, site, sites, limits)

    @property
    def needed(self) -> list[Hashable]:
        """The columns without which a row of a stratum has no result."""
        return [self.age, *self.covariates.names, *([] if self.site is None else [self.site])]

    def read(self, visits: Visits) -> tuple[Sample, NDArray]:
        """All rows as they came, and each one's stratum: -1 where it lacks `by` or a needed column."""
        design, stratum, site = self.conditions(visits)
        values = np.ascontiguousarray(within_bounds(visits, self.markers, self.bounds).T)
        lacking = np.isnan(design).any(axis=0) | (site < 0)
        return Sample(values, design, visits.subject, visits.time, site), np.where(lacking, -1, stratum)

    def conditions(self, visits: Visits) -> tuple[NDArray, NDArray, NDArray]:
        """The design (terms, rows), and the codes of the stratum and the site, -1 where missing."""
        design = np.vstack([visits.numeric([self.age]).T, self.covariates.design(visits).T])
        stratum = site = np.zeros(len(visits), dtype=int)
        if self.by is not None:
            stratum = category_codes(visits, self.by, self.strata, "Each stratum needs reference rows.")
        if self.site is not None:
            remedy = "A site needs reference rows: fit without it, then give its controls to `adapt`."
            site = category_codes(visits, self.site, self.sites, remedy)
        return design, stratum, site

    def output(self, visits: Visits, values: NDArray, names: list[Hashable]) -> pd.DataFrame | NDArray:
        """`values` (names, rows) and then the passthrough columns, in the form that `X` had."""
        table = visits.keyed(values.T, names)
        for name in self.passthrough:
            table[name] = visits.data[name].array.copy()
        if visits.is_frame:
            return table.add_prefix("x") if self.from_array else table  # as `get_feature_names_out` has it
        return table.to_numpy(copy=True) if self.passthrough else values.T

    def where(self, stratum: Any) -> str:
        """Name a stratum for a message."""
        return "" if self.by is None else f" where {self.by!r} is {stratum!r}"


def reference_rows(visits: Visits, y: Any, label: Any, reference: Any) -> NDArray:
    """The rows that have the `label` in `y` and are in the `reference` mask, where those are given."""
    rows = np.ones(len(visits), dtype=bool)
    if label is not None:
        if y is None:
            raise ValueError(f"`reference_label` is {label!r}, so `fit` needs the labels: call fit(X, y).")
        codes, seen = pd.factorize(visits.per_row(y, "y"))
        rows = np.isin(codes, np.flatnonzero(pd.Index(seen, dtype=object).isin(np.ravel(label).tolist())))
        if not rows.any():
            raise ValueError(
                f"There are no reference rows: `reference_label` is {label!r}, but y holds "
                f"{seen[:20].tolist()}. Choose one of those. Stacking, and cross_val_predict with "
                "probabilities, renumber the classes from 0 in sorted order: there, code the reference class "
                "as 0 and the others above it, or pass the mask `reference` to `fit`."
            )
    elif y is not None and np.asarray(y).ndim == 1:
        visits.per_row(y, "y")  # its index shows whether an earlier step lost the subjects
    if reference is not None:
        mask = visits.floats_per_row(reference, "reference")
        if not np.isin(mask[~np.isnan(mask)], (0, 1)).all():
            raise ValueError("`reference` must be a mask, with True or False for each row.")
        rows &= mask == 1
        if not rows.any():
            among = "" if label is None else f" labelled {label!r}"
            raise ValueError(f"There are no reference rows: `reference` is False for every row{among}.")
    return rows


def _default_age(visits: Visits) -> Hashable:
    named = [name for name in visits.columns if isinstance(name, str) and name.lower() == "age"]
    if named:
        return min(named, key=lambda name: name != "age")
    if visits.keys is not None:
        raise ValueError("X has no column 'age'. Add the age at each visit, or name its column with `age`.")
    return visits.columns[0]


def _one(visits: Visits, column: Any, argument: str) -> Hashable:
    names = visits.find(column, argument)
    if len(names) != 1:
        raise ValueError(f"`{argument}` must name one column, not {names}. Choose one, or combine them.")
    return names[0]
