"""The role of each column of a visit table, and the arrays that the numerics take."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._numerics.records import Records
from skadprog._numerics.tolerances import ROUNDING
from skadprog._table.bounds import check_bounds, find_piles, read_bounds
from skadprog._table.covariates import Covariates, category_codes, labels
from skadprog._table.drift import Drift, nearest_given
from skadprog._table.grades import grades_of, measured
from skadprog._table.lost_keys import refuse_ids
from skadprog._table.units import Sizes
from skadprog._table.visits import Visits


@dataclass(frozen=True)
class Columns:
    """The columns of `X` as `fit` found them. Reading a table through them also guards it."""

    markers: list[Hashable]
    bounds: NDArray  # (2, markers): given, or found
    covariates: Covariates
    mean: NDArray  # of each column of the covariates' design
    spread: NDArray
    grades: dict[Hashable, list] = field(default_factory=dict)
    piled: NDArray | None = None  # (2, markers): the bounds that were found, which new values may pass
    drift: Drift = field(default_factory=Drift)
    marker_sizes: Sizes | None = None
    covariate_sizes: Sizes | None = None
    # Models of healthy ageing have these roles too. Without `by` there is one stratum, None.
    by: Hashable | None = None
    strata: list = field(default_factory=lambda: [None])
    site: Hashable | None = None
    sites: list = field(default_factory=list)
    passthrough: list[Hashable] = field(default_factory=list)
    from_array: bool = False

    @classmethod
    def learn(cls, visits: Visits, covariates: Any, bounds: Mapping | None, rows: NDArray) -> "Columns":
        """For models of the disease. The covariates are standardised over the `rows` that `fit` can use."""
        names = visits.find(covariates, "covariates")
        if len(names) == len(visits.columns):
            raise ValueError("Every column of X is a covariate. Add at least one marker.")
        drift = Drift.learn(visits, names)
        coding = Covariates.learn(visits, names)
        visits = drift.carry(visits)
        empty = [name for name in names if visits.data[name][rows].isna().all()]
        if empty:
            raise ValueError(
                f"No row with a known progress has the covariates {empty}. Fill them in, or drop them."
            )
        columns = cls([], np.empty((2, 0)), coding, np.empty(0), np.empty(0), drift=drift)
        columns = columns.standardised_over(visits, rows)
        return columns._with_markers(visits, bounds, partial(find_piles, keep_scale=False))

    def standardised_over(self, visits: Visits, rows: NDArray) -> "Columns":
        design = self.covariates.design(self.drift.carry(visits))[rows]
        mean = np.nanmean(design, axis=0)
        spread = np.nanstd(design, axis=0)
        spread[spread <= ROUNDING * np.abs(mean)] = np.inf  # a constant covariate has no effect to learn
        return replace(self, mean=mean, spread=spread)

    @classmethod
    def learn_ageing(
        cls,
        visits: Visits,
        reference: NDArray,
        covariates: list[Hashable],
        by: Hashable | None,
        site: Hashable | None,
        passthrough: list[Hashable],
        bounds: Mapping | None,
    ) -> "Columns":
        """For models of healthy ageing. Age is the first of the `covariates`, and all keep their units.

        Categories, strata and sites are those of the `reference` rows: no other has a model. `bounds` is
        None for a model that knows none.
        """
        conditions = [*covariates, *(name for name in (by, site) if name is not None)]
        if set(visits.columns) <= {*conditions, *passthrough}:
            raise ValueError(
                f"X has no marker: its {len(visits.columns)} feature(s) are all taken by `age`, "
                "`covariates`, `by` or `passthrough`. Add a column to model."
            )
        drift = Drift.learn(visits, conditions, age=covariates[0])
        visits = drift.carry(visits)
        condition_columns = visits.data[list(dict.fromkeys(conditions))]
        healthy = replace(visits, data=condition_columns).take(reference)
        categories = Covariates.learn(healthy, covariates[1:]).categories  # age is never one
        coding = Covariates(covariates, categories)
        strata = [None] if by is None else labels(healthy.data[by])
        if not strata:
            raise ValueError(f"Column {by!r} is missing in every reference row. Fill it in, or drop `by`.")
        size = len(coding.columns)
        sites = [] if site is None else labels(healthy.data[site])
        columns = cls(
            markers=[],
            bounds=np.empty((2, 0)),
            covariates=coding,
            mean=np.zeros(size),
            spread=np.ones(size),
            drift=drift,
            by=by,
            strata=strata,
            site=site,
            sites=sites,
            passthrough=passthrough,
            from_array=not visits.is_frame,
        )
        # Patients may lie far beyond all that the reference shows.
        find = None if bounds is None else partial(find_piles, keep_scale=True)
        return columns._with_markers(visits, bounds, find)

    def _with_markers(self, visits: Visits, bounds: Mapping | None, find: Callable | None) -> "Columns":
        """Every column that has no role yet is a marker."""
        taken = {*self.covariates.names, self.by, self.site, *self.passthrough}
        markers = [name for name in visits.columns if name not in taken]
        dtypes = dict(zip(visits.columns, visits.data.dtypes, strict=True))
        found = {name: grades_of(visits.data[name]) for name in markers if dtypes[name].kind in "bO"}
        grades = {name: known for name, known in found.items() if known is not None}
        values = measured(visits, markers, grades)
        given = read_bounds(visits, markers, bounds, grades)
        refuse_ids(visits, markers, values)
        limits = np.where(np.isinf(given), find(values, visits.subject), given) if find else given
        return replace(
            self,
            markers=markers,
            grades=grades,
            bounds=limits,
            piled=limits != given,
            marker_sizes=Sizes.learn(values),
            covariate_sizes=Sizes.learn(self.covariates.design(visits)),
        )

    def values(self, visits: Visits, clip: bool = True) -> NDArray:
        """The markers (rows, markers), with NaN for gaps and positions for grades. Never write to it.

        A value beyond a bound that was given is an error. One beyond a bound that was found counts as at it,
        unless the caller can tell how far beyond it lies and turns `clip` off.
        """
        values = measured(visits, self.markers, self.grades)
        piled = np.asarray(False if self.piled is None else self.piled)
        if self.marker_sizes is not None:
            self.marker_sizes.check(values, visits.subject, self.markers, covariates=False)
        given_bounds = np.where(piled, [[-np.inf], [np.inf]], self.bounds)
        check_bounds(visits, self.markers, values, given_bounds)
        return values.clip(*self.bounds) if clip and piled.any() else values

    def design(self, visits: Visits) -> NDArray:
        """The covariates, with gaps filled from the subject's other visits; NaN where those have none."""
        design = self.covariates.design(visits)
        if np.isnan(design).any():
            design = self.covariates.design(self.drift.carry(visits))
        if self.covariate_sizes is not None and design.size:
            self.covariate_sizes.check(design, visits.subject, self.covariates.columns, covariates=True)
        return self.standardise(design)

    def standardise(self, design: NDArray) -> NDArray:
        return (design - self.mean) / self.spread

    def records(self, visits: Visits, pace: NDArray | None = None) -> Records:
        """The visits in `visits.order`, once the unit of their times is checked.

        A covariate that is still missing is the subject's last one carried on at `pace`, if that is given, or
        else the training mean.
        """
        values = self.values(visits)
        x = self.design(visits)
        self.drift.check_unit(visits)
        if pace is not None:
            for k in np.flatnonzero(np.isnan(x).any(axis=0)):
                source = nearest_given(visits, ~np.isnan(x[:, k]), backwards=False)
                x[:, k] = x[source, k] + pace[k] * (visits.time - visits.time[source])
        rows = visits.order
        return Records(values[rows], np.nan_to_num(x[rows]), visits.elapsed[rows], visits.counts)

    def groups(self, visits: Visits) -> tuple[NDArray, NDArray]:
        """Each row's position in `strata` and in `sites`: -1 where it is missing, 0 where there are none."""
        stratum = np.zeros(len(visits), dtype=int)
        site = np.zeros(len(visits), dtype=int)
        if self.by is not None or self.site is not None:
            visits = self.drift.carry(visits)
        if self.by is not None:
            stratum = category_codes(visits, self.by, self.strata, "Each stratum needs reference rows.")
        if self.site is not None:
            remedy = "A site needs reference rows: fit without it, then give its controls to `adapt`."
            site = category_codes(visits, self.site, self.sites, remedy)
        return stratum, site

    @property
    def needed(self) -> list[Hashable]:
        """The columns without which a model of healthy ageing has no result for a row of a stratum."""
        if self.site is None:
            return list(self.covariates.names)
        return [*self.covariates.names, self.site]

    def output(self, visits: Visits, values: NDArray, names: list[Hashable]) -> pd.DataFrame | NDArray:
        """`values` (rows, names) and then the passthrough columns, in the form that `X` had."""
        table = visits.keyed(values, names)
        for name in self.passthrough:
            table[name] = visits.data[name].array.copy()
        if visits.is_frame:
            return table.add_prefix("x") if self.from_array else table  # as `get_feature_names_out` has it
        return table.to_numpy(copy=True) if self.passthrough else values

    def where(self, stratum: Any) -> str:
        """Name a stratum for a message."""
        return "" if self.by is None else f" where {self.by!r} is {stratum!r}"
