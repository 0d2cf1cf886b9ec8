"""Centiles of healthy ageing, with sites and change scores."""

import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, check_scalar

from skadprog._arguments import MOST_SHOWN, check_probabilities
from skadprog._fitting import working_memory
from skadprog._numerics.ageing.change import FEWEST_FOLLOWED
from skadprog._numerics.ageing.norms import Norms, fit_norms
from skadprog._numerics.records import Records
from skadprog._numerics.workers import Workers, one_thread
from skadprog._table.columns import Columns
from skadprog._table.covariates import labels
from skadprog._table.estimators import check_visits
from skadprog._table.quantiles import quantile_table
from skadprog._table.roles import reference_rows
from skadprog._table.visits import Visits, as_visits
from skadprog.normative._base import ReferenceTransformer, Training, read
from skadprog.normative._chart import chart, write_chart

CHART_AGES = 101  # that a growth chart has by default


class NormativeModel(ReferenceTransformer):
    """Where does each value lie among healthy people of that age, at that site?

    Each marker is normal after a Yeo-Johnson transform, with a median, spread and skew that are smooth in
    age and level off beyond the ages seen. Every reference subject counts once, however often they came.
    `transform` gives z-scores against the population; `change_scores` compares people with their own past.

    Parameters
    ----------
    age : str, int or None, default=None
        The column with the age at each visit. By default the one called age; in an array, the first.
    covariates : list of str or int, default=None
        Other columns that shift the markers, numeric or categorical.
    by : str, int or None, default=None
        A column, such as sex, for each of whose values separate curves and site effects are fitted.
    site : str, int or None, default=None
        The column with the site or scanner. Each shifts the level and the spread of each marker. The fewer
        its reference subjects, the more it is taken to be like the others.
    passthrough : list of str or int, default=None
        Columns to append to the output unchanged. They are not markers.
    reference_label : label or list of labels, default=None
        The value of `y` that marks the reference rows.
    bounds : dict, default=None
        ``{marker: (floor, ceiling)}``, with None for an open end. A value at a bound counts as "this or
        beyond" and gets the mean z-score of the healthy people there. No quantile passes a bound. A pile
        of values at an extreme is a bound without being named.
    change : bool, default=False
        Let `transform` give the `change_scores` too, as ``<marker>_change`` after the z-scores.
    smoothness : float, default=1.0
        Larger values give straighter curves. Search it on a log scale.
    n_jobs : int, default=None
        Processes that fit blocks of markers side by side. The result does not depend on it.

    Attributes
    ----------
    markers_ : list
        The marker columns.
    sites_ : list
        The sites that `fit` and `adapt` have seen.
    age_range_ : tuple of float
        The lowest and highest age in the reference.
    n_iter_ : int
        Steps taken by the slowest marker. A `ConvergenceWarning` names any that did not converge.

    Examples
    --------
    >>> from skadprog.datasets import make_cohort
    >>> visits = make_cohort(300, random_state=0).visits
    >>> X = visits[["age", "site", "hippocampus", "ventricles"]]
    >>> norms = NormativeModel(site="site", reference_label="CN")
    >>> z = norms.fit_transform(X, visits["dx"])
    >>> z["hippocampus"].groupby(visits["dx"]).mean().sort_values().index.tolist()
    ['AD', 'MCI', 'CN']
    >>> norms.quantile([65, 85], 0.5)["hippocampus"].round().to_numpy().ravel()
    array([7., 6.])
    """

    def __init__(
        self,
        *,
        age: Any = None,
        covariates: Any = None,
        by: Any = None,
        site: Any = None,
        passthrough: Any = None,
        reference_label: Any = None,
        bounds: Mapping | None = None,
        change: bool = False,
        smoothness: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.age = age
        self.covariates = covariates
        self.by = by
        self.site = site
        self.passthrough = passthrough
        self.reference_label = reference_label
        self.bounds = bounds
        self.change = change
        self.smoothness = smoothness
        self.n_jobs = n_jobs

    def centiles(self, X: Any) -> pd.DataFrame:
        """The centile of each value in the healthy population, from 0 to 100.

        Parameters
        ----------
        X : table of visits
            With the columns seen in `fit`.

        Returns
        -------
        centiles : DataFrame
            A column per marker. A value at a bound gets the middle of the centiles that share it.
        """
        return self._table(lambda model, cohort: 100 * model.share_below(cohort), X)

    def change_scores(self, X: Any) -> pd.DataFrame:
        """How unusual each value is, given the same subject's earlier visits in `X`.

        Parameters
        ----------
        X : table of visits
            With the columns seen in `fit`.

        Returns
        -------
        scores : DataFrame
            A column per marker, with mean 0 and SD 1 in healthy ageing. NaN until a subject's second value,
            and for a marker that fewer than ten reference subjects had twice.
        """
        visits = check_visits(self, X, reset=False)
        self._require_follow_up()
        self._roles.drift.check_unit(visits)
        return self._table(_change_scores, visits)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-density of the values of healthy people, for choosing `smoothness`.

        Parameters
        ----------
        X : table of visits
            With the columns seen in `fit`.
        y : array-like of shape (n_rows,), default=None
            Labels. With `reference_label`, only the rows that have it count.

        Returns
        -------
        score : float
            Higher is better.
        """
        densities = self._table(Norms.logpdf, self._healthy(X, y)).to_numpy()
        if np.isnan(densities).all():
            raise ValueError(
                f"No row has a marker and all of {self._roles.needed}: there is nothing to score."
            )
        return float(np.nanmean(densities))

    def quantile(self, age: ArrayLike, q: ArrayLike, covariates: Any = None) -> pd.DataFrame:
        """The healthy population's quantiles.

        Parameters
        ----------
        age : float or array-like
            The ages.
        q : float or array-like
            Probabilities, such as 0.05 for the 5th centile.
        covariates : dict, default=None
            One value, or one per age, for the column `by` and for any of the covariates and the site. The
            reference's mean stands in for a covariate that is left out, and a typical site for the site.

        Returns
        -------
        quantiles : DataFrame
            A row per age, with columns (marker, quantile).
        """
        check_is_fitted(self)
        roles = self._roles
        ages = _ages(age)
        q = check_probabilities(q, "q")
        design, stratum, site = _describe_people(roles, ages, covariates)
        if (stratum < 0).any():
            raise ValueError(
                f"Each value of {roles.by!r} has its own curves. Choose one, as in "
                f"covariates={ {roles.by: roles.strata[0]} }."
            )
        values = np.empty((len(ages), len(q), len(roles.markers)))
        for code, model in enumerate(self._models):
            rows = stratum == code
            eta = model.eta(ages[rows], design[rows, 1:], site[rows])
            values[rows] = model.curves.value(ndtri(q)[:, None, None], eta).swapaxes(0, 1)
        return quantile_table(values, pd.Index(ages, name="age"), roles.markers, q)

    @one_thread()
    def adapt(self, X: Any, y: Any = None) -> Self:
        """Learn new sites from a few of their controls. The curves and the known sites stay as they are.

        Parameters
        ----------
        X : table of visits
            Healthy people from one or more new sites, with the columns seen in `fit`.
        y : array-like of shape (n_rows,), default=None
            Labels. With `reference_label`, only the rows that have it count.

        Returns
        -------
        self : object
            The model, which now knows these sites too.
        """
        visits = self._healthy(X, y)
        roles = self._roles
        if roles.site is None:
            raise ValueError("This model knows no sites. Name their column with `site`, and fit it again.")
        new = labels(visits.data[roles.site])
        known = [label for label in new if label in roles.sites]
        if known:
            raise ValueError(
                f"The sites {known[:MOST_SHOWN]} are known already. Give `adapt` the rows of new sites only."
            )
        sample, stratum = read(replace(roles, sites=new), visits)
        usable = (stratum >= 0) & ~np.isnan(sample.values).all(axis=1)
        assert sample.site is not None
        empty = [label for code, label in enumerate(new) if code not in sample.site[usable]]
        if empty or not new:
            raise ValueError(f"The sites {empty} have no control with a marker and all of {roles.needed}.")
        adapted = []
        for code, model in enumerate(self._models):
            controls = sample.select(np.flatnonzero(usable & (stratum == code)))
            adapted.append(model.adapt(controls, len(new)))
        self._models = adapted
        self.sites_ = roles.sites + new
        self._roles = replace(roles, sites=self.sites_.copy())
        return self

    def growth_chart(
        self,
        age: ArrayLike | None = None,
        q: ArrayLike = (0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975),
        *,
        path: str | PathLike | None = None,
    ) -> pd.DataFrame:
        """A table of L, M, S and centiles, with which a person can be scored by hand.

        Parameters
        ----------
        age : array-like, default=None
            The ages; by default 101 even steps over `age_range_`.
        q : array-like, default=(0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975)
            The centiles to list, as probabilities.
        path : path, default=None
            Also write the table to this CSV file. There, a label that a spreadsheet would run as a
            formula gets an apostrophe in front.

        Returns
        -------
        chart : DataFrame
            A row per ``stratum`` and ``site`` (if the model has them), ``marker`` and ``age``. The centiles
            are ``P2.5``, ``P5`` and so on, in the marker's unit, for covariates at their mean.

        Notes
        -----
        These are Yeo-Johnson parameters, so the Box-Cox formula of child growth charts does not apply.
        For a value y::

            h = asinh(y / knee) if knee > 0, else y
            u = (h - centre) / spread
            t = ((1 + u)^L - 1) / L if u >= 0, else (1 - (1 - u)^(2 - L)) / (2 - L)
            z = (t - M) / S

        For each covariate c, first add ``M per c`` times (the person's c less ``at c``) to M. For a
        value at a bound, `transform` goes on to the mean of the tail: -pdf(z) / cdf(z) of the standard
        normal at a floor, pdf(z) / (1 - cdf(z)) at a ceiling.
        """
        check_is_fitted(self)
        ages = np.linspace(*self.age_range_, CHART_AGES) if age is None else _ages(age)
        table = chart(self._roles, self._models, ages, check_probabilities(q, "q"))
        if path is not None:
            write_chart(table, path)
        return table

    def _fit(self, X: Any, y: Any, reference: Any) -> Training:
        check_scalar(self.smoothness, "smoothness", Real, min_val=0, include_boundaries="neither")
        check_scalar(self.change, "change", (bool, np.bool_))
        training = super()._fit(X, y, reference)
        self.markers_ = self._roles.markers.copy()
        self.sites_ = self._roles.sites.copy()
        spans = np.array([model.curves.span for model in self._models])
        self.age_range_ = float(spans.min()), float(spans.max())
        self.n_iter_ = int(max(model.n_iter.max() for model in self._models))
        converged = np.all([model.converged for model in self._models], axis=0)
        stuck = [self.markers_[k] for k in np.flatnonzero(~converged)]
        if stuck:
            message = (
                f"The norms of {stuck[:MOST_SHOWN]} did not converge. Give their `bounds`, or raise "
                "`smoothness`."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        if self.change:
            self._require_follow_up()
        return training

    def _learn_roles(self, visits: Visits, reference: NDArray) -> Columns:
        roles = self._roles_with(visits, reference, self.site, {} if self.bounds is None else self.bounds)
        names = pd.Index(self._outputs(roles.markers) + roles.passthrough)
        if names.has_duplicates:
            raise ValueError(f"Column {names[names.duplicated()][0]!r} has a change score's name. Rename it.")
        return roles

    def _check(self, X: Any) -> Visits:
        visits = super()._check(X)
        if self.change:
            self._roles.drift.check_unit(visits)
        return visits

    def _outputs(self, markers: list[Hashable]) -> list[Hashable]:
        return [*markers, *(f"{name}_change" for name in markers)] if self.change else markers

    def _fit_stratum(self, sample: Records, roles: Columns, whole: Norms | None = None) -> Norms:
        workers = Workers(self.n_jobs, memory=working_memory())
        return fit_norms(sample, len(roles.sites), roles.bounds, self.smoothness, workers)

    def _apply(self, model: Norms, sample: Records) -> NDArray:
        z = model.zscore(sample)
        return np.hstack([z, model.change.scores(z, sample.time, sample.counts)]) if self.change else z

    def _unfitted(self, model: Norms) -> NDArray:
        return ~model.fitted

    def _table(self, function: Callable[[Norms, Records], NDArray], X: Any) -> pd.DataFrame:
        visits = check_visits(self, X, reset=False)
        sample, stratum = read(self._roles, visits)
        result = self._evaluate(function, len(self.markers_), visits, sample, stratum)
        return visits.table(result, self.markers_)

    def _healthy(self, X: Any, y: Any) -> Visits:
        visits = check_visits(self, X, reset=False)
        visits = self._roles.drift.carry(visits)
        return visits if y is None else visits.take(reference_rows(visits, y, self.reference_label, None))

    def _require_follow_up(self) -> None:
        for label, model in zip(self._roles.strata, self._models, strict=True):
            if np.isnan(model.change.noise).all():
                raise ValueError(
                    f"Change scores need {FEWEST_FOLLOWED} or more reference subjects who were measured "
                    f"twice{self._roles.where(label)}. Fit on repeated visits, with their subjects and times."
                )


def _change_scores(model: Norms, sample: Records) -> NDArray:
    return model.change.scores(model.zscore(sample), sample.time, sample.counts)


def _describe_people(roles: Columns, ages: NDArray, covariates: Any) -> tuple[NDArray, NDArray, NDArray]:
    """The design, stratum and site of people of these ages, with NaN or -1 for what is not given."""
    age_name, *others = roles.needed
    names = [name for name in dict.fromkeys([*others, roles.by]) if name is not None]
    given = dict({} if covariates is None else covariates)
    unknown = [name for name in given if name not in names]
    if unknown:
        raise ValueError(f"`covariates` has {unknown}, but the model takes only {names}.")
    columns = [np.broadcast_to(given.get(name, np.nan), len(ages)) for name in names]
    # The names come last, so that none can pass for a key.
    table = pd.DataFrame(dict(enumerate([ages, *columns])))
    visits = replace(as_visits(table), data=table.set_axis([age_name, *names], axis=1))
    design = roles.covariates.design(visits)
    stratum, site = roles.groups(visits)
    return design, stratum, site


def _ages(age: ArrayLike) -> NDArray:
    ages = np.atleast_1d(np.asarray(age, dtype=float))
    if ages.ndim != 1 or not len(ages) or not np.isfinite(ages).all():
        raise ValueError("`age` must be a number or a list of numbers, with none missing or infinite.")
    return ages
