"""How sure are the curves, and the ranking of the markers? Refit on resampled subjects."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils import check_scalar

from skadprog._arguments import central, seeds_from
from skadprog._numerics.records import ranges
from skadprog._numerics.workers import Workers
from skadprog._table.folds import blend, subject_folds
from skadprog._table.keys import KEYS
from skadprog._table.outcomes import time_from_onset
from skadprog._table.roles import reference_rows
from skadprog._table.visits import Visits, as_visits
from skadprog.normative import NormativeModel
from skadprog.progression import QuantileProgressionModel

__all__ = ["confidence_bands", "ranking_intervals"]


def confidence_bands(
    model: NormativeModel | QuantileProgressionModel,
    X: Any,
    y: Any = None,
    *,
    at: ArrayLike,
    q: ArrayLike = 0.5,
    covariates: Any = None,
    coverage: float = 0.95,
    n_resamples: int = 200,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> pd.DataFrame:
    """Pointwise confidence bands for the population's quantile curves.

    Parameters
    ----------
    model : NormativeModel or QuantileProgressionModel
        It is cloned, and fitted to `X` and to each resample of its subjects.
    X : table of visits
        As for `fit`.
    y : array-like of shape (n_visits,), default=None
        As for `fit`: progress, or the labels that hold `reference_label`.
    at : float or array-like
        Ages, or values of progress.
    q : float or array-like, default=0.5
        The quantile curves.
    covariates : dict, default=None
        As for the model's `quantile`.
    coverage : float, default=0.95
        The confidence level at each point.
    n_resamples : int, default=200
        Number of refits.
    n_jobs : int, default=None
        Refits to run side by side. The result does not depend on it.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    bands : DataFrame
        A row per value of `at`, with columns (marker, quantile, band). The bands are ``estimate``,
        ``lower`` and ``upper``.

    Examples
    --------
    >>> from skadprog.datasets import make_cohort
    >>> visits = make_cohort(200, random_state=0).visits
    >>> X, norms = visits[["age", "cortex"]], NormativeModel(reference_label="CN")
    >>> bands = confidence_bands(norms, X, visits["dx"], at=[70, 80], n_resamples=20, random_state=0)
    >>> bands["cortex"][0.5].columns.tolist()
    ['estimate', 'lower', 'upper']
    """
    if not isinstance(model, NormativeModel | QuantileProgressionModel):
        raise TypeError(f"`model` must be a NormativeModel or a QuantileProgressionModel; got {model!r}.")
    ends = central(coverage)
    statistic = partial(_quantiles, at=at, q=q, covariates=covariates)
    estimate, draws = _bootstrap(model, X, y, statistic, n_resamples, n_jobs, random_state)
    lower, upper = np.quantile(draws, ends, axis=0, method="weibull")
    values = np.stack([estimate, lower, upper], axis=-1)
    header = [(*column, band) for column in estimate.columns for band in ("estimate", "lower", "upper")]
    columns = pd.MultiIndex.from_tuples(header, names=[*estimate.columns.names, "band"])
    return pd.DataFrame(values.reshape(len(estimate), -1), estimate.index, columns)


def ranking_intervals(
    model: QuantileProgressionModel,
    X: Any,
    y: ArrayLike,
    *,
    coverage: float = 0.95,
    n_resamples: int = 200,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> pd.DataFrame:
    """Confidence intervals for each marker's discriminability, and for its rank.

    Parameters
    ----------
    model : QuantileProgressionModel
        It is cloned, and fitted to `X` and to each resample of its subjects.
    X, y, coverage, n_resamples, n_jobs, random_state
        As in `confidence_bands`.

    Returns
    -------
    ranking : DataFrame
        A row per marker, best first, with ``discriminability``, its ``lower`` and ``upper`` end, ``rank``
        (1 is the best), ``best_rank`` and ``worst_rank``.

    Examples
    --------
    >>> from skadprog.datasets import make_cohort
    >>> cohort = make_cohort(100, random_state=0)
    >>> X, y = cohort.visits[["caudate", "ADAS13"]], cohort.truth["progress"]
    >>> ranking = ranking_intervals(QuantileProgressionModel(), X, y, n_resamples=20, random_state=0)
    >>> ranking["worst_rank"].to_dict()
    {'ADAS13': 1, 'caudate': 2}
    """
    if not isinstance(model, QuantileProgressionModel):
        raise TypeError(f"`model` must be a QuantileProgressionModel; got {model!r}.")
    ends = central(coverage)
    estimate, draws = _bootstrap(model, X, y, _discriminability, n_resamples, n_jobs, random_state)
    scores = pd.DataFrame(np.vstack([estimate, draws]))
    ranks = scores.rank(axis=1, method="min", ascending=False)
    own_rank = ranks.to_numpy(dtype=int)[0]
    lower, upper = np.quantile(draws, ends, axis=0, method="weibull")
    best, worst = np.quantile(ranks[1:], ends, axis=0, method="inverted_cdf").astype(int)
    table = estimate.to_frame().assign(
        lower=lower, upper=upper, rank=own_rank, best_rank=best, worst_rank=worst
    )
    return table.sort_values("rank", kind="stable")


def _quantiles(model: Any, at: ArrayLike, q: ArrayLike, covariates: Any) -> pd.DataFrame:
    return model.quantile(at, q, covariates)


def _discriminability(model: QuantileProgressionModel) -> pd.Series:
    return model.discriminability_.loc[model.markers_]


def _bootstrap(
    model: Any, X: Any, y: Any, statistic: Callable, n_resamples: int, n_jobs: int | None, random_state: Any
) -> tuple[Any, NDArray]:
    """The statistic of the model of all subjects, and its values (resamples, ...) for the refits."""
    check_scalar(n_resamples, "n_resamples", Integral, min_val=2)
    model = clone(model)
    visits = as_visits(X)
    # Only the rows that `fit` learns from are resampled, so every resample has as many subjects of use.
    if isinstance(model, NormativeModel):
        rows = reference_rows(visits, y, model.reference_label, None)
        y = None
        estimate = statistic(model.set_params(reference_label=None).fit(visits, reference=rows))
        columns = model._roles
        visits = columns.drift.carry(visits).take(rows)
        axis = columns.design(visits)[:, 0]
    else:
        estimate = statistic(model.fit(visits, y))
        y = time_from_onset(visits, y, "y")
        columns = model._roles
        rows = ~np.isnan(y)
        visits = columns.drift.carry(visits).take(rows)
        y = y[rows]
        axis = y
    # A pile that makes a bound is one in every resample.
    pairs = zip(columns.markers, columns.bounds.T, strict=True)
    model.set_params(bounds={name: (floor, ceiling) for name, (floor, ceiling) in pairs if floor < ceiling})
    # Subjects are drawn from an order that names, units and the order of rows or columns do not change.
    traits = np.column_stack([axis, blend(columns.values(visits))])
    subjects = np.argsort(subject_folds(visits, visits.n_subjects, traits))
    seeds = seeds_from(random_state, n_resamples)
    tasks = ((clone(model), visits, y, subjects, seed, statistic) for seed in seeds)
    draws = list(Workers(n_jobs).map(_refit, tasks, n_resamples, "Resamples"))
    return estimate, np.array(draws)


def _refit(model: Any, visits: Visits, y: Any, subjects: NDArray, seed: int, statistic: Callable) -> NDArray:
    drawn = np.random.default_rng(seed).choice(subjects, len(subjects))
    counts = visits.counts[drawn]
    ends = np.cumsum(visits.counts)[drawn]
    rows = visits.order[ranges(ends - counts, counts)]
    subject = np.repeat(np.arange(len(drawn)), counts)  # someone who is drawn twice is two people
    time = visits.time[rows]
    keys = None if visits.keys is None else pd.MultiIndex.from_arrays([subject, time], names=KEYS)
    data = visits.data.iloc[rows].reset_index(drop=True)
    resample = Visits(data, subject, time, np.arange(len(rows)), keys, visits.is_frame)
    try:
        return statistic(model.fit(resample, None if y is None else y[rows])).to_numpy()
    except ValueError as error:
        raise ValueError(
            "A resample lacks a site, stratum or category that the result needs: it has too few subjects "
            f"for a bootstrap. Merge it with another, or leave it out. The refit said: {error}"
        ) from error
