"""Quantile progression curves (Schmidt-Richberg et al. 2016)."""

import warnings
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state, check_scalar, gen_batches
from sklearn.utils.validation import check_is_fitted

from skadprog._arguments import check_probabilities
from skadprog._fitting import all_or_nothing
from skadprog._numerics.curves import Curves, fit_curves
from skadprog._numerics.lms import CELLS_AT_ONCE
from skadprog._numerics.normal import expected_scores
from skadprog._numerics.scales import censoring
from skadprog._numerics.workers import one_thread
from skadprog._table.columns import Columns
from skadprog._table.estimators import check_visits, feature_names, keeps_keys
from skadprog._table.quantiles import quantile_table
from skadprog._table.visits import Visits
from skadprog.progression._inputs import known_progress, points_of

POINTED_CELLS = 2**12  # at a time in `transform`, which holds each cell at many points of progress


@keeps_keys
class QuantileProgressionModel(TransformerMixin, BaseEstimator):
    """What does each marker look like at each point of the disease?

    Each marker is normal after a Yeo-Johnson transform, with a median, spread and skew that are smooth in
    progress. The curves describe the population, not one subject. Beyond the progress seen in `fit` they
    level off.

    Parameters
    ----------
    covariates : list of column names, default=None
        Columns that shift the markers, such as age or sex. Every other column is a marker. A gap is
        filled from the subject's other visits, or else with the training mean.
    bounds : dict, default=None
        ``{marker: (floor, ceiling)}``, with None for an open end. A value at a bound counts as "this or
        beyond", and no quantile passes a bound. A pile of values at an extreme is a bound without being
        named.
    smoothness : float, default=1.0
        Larger values give straighter curves. Search it on a log scale.
    max_iter : int, default=200
        Most steps of the optimiser.

    Attributes
    ----------
    markers_ : list
        The marker columns.
    progress_range_ : tuple of float
        The lowest and highest progress in training.
    discriminability_ : pandas.Series
        How well each marker tells early from late disease, from 0 to 1, best first.
    n_iter_ : int
        Steps taken by the slowest marker. A `ConvergenceWarning` names any that did not converge.

    Notes
    -----
    A marker that is constant, or never measured, in `fit` carries no information: its z-scores and
    log-densities are 0, and its quantiles are that constant, or NaN.

    Examples
    --------
    >>> from skadprog import QuantileProgressionModel
    >>> from skadprog.datasets import make_cohort
    >>> cohort = make_cohort(random_state=0)
    >>> curves = QuantileProgressionModel(bounds={"MMSE": (0, 30)})
    >>> curves = curves.fit(cohort.visits[["MMSE", "caudate"]], cohort.truth["progress"])
    >>> curves.quantile([-10, 0], 0.5)["MMSE"].round().to_numpy().ravel()
    array([29., 25.])
    >>> curves.discriminability_.index[0]
    'MMSE'
    >>> simulated = curves.sample([-5, 0, 2], random_state=0)
    >>> curves.zscore(simulated.reset_index(drop=True), [-5, 0, 2]).shape
    (3, 2)
    """

    _roles: Columns
    _curves: Curves

    def __init__(
        self,
        covariates: Any = None,
        bounds: Mapping | None = None,
        smoothness: float = 1.0,
        max_iter: int = 200,
    ) -> None:
        self.covariates = covariates
        self.bounds = bounds
        self.smoothness = smoothness
        self.max_iter = max_iter

    @all_or_nothing
    def fit(self, X: Any, y: ArrayLike | None = None, progress: ArrayLike | None = None) -> Self:
        """Fit every marker on the rows that it has.

        Parameters
        ----------
        X : visit table
            Markers and covariates.
        y : array-like of shape (n_visits,)
            Time from onset. Rows with NaN are left out.
        progress : array-like of shape (n_visits,), default=None
            Takes the place of `y`, in a pipeline whose `y` is a diagnosis.

        Returns
        -------
        self : object
            The fitted model.
        """
        check_scalar(self.smoothness, "smoothness", Real, min_val=0, include_boundaries="neither")
        check_scalar(self.max_iter, "max_iter", Integral, min_val=1)
        visits = check_visits(self, X, reset=True)
        known = known_progress(self, visits, y, progress)
        rows = ~np.isnan(known)
        self._roles = Columns.learn(visits, self.covariates, self.bounds, rows)
        values = self._roles.values(visits)
        x = np.nan_to_num(self._roles.design(visits))
        self._curves, fit = fit_curves(
            values[rows],
            known[rows],
            x[rows],
            visits.subject[rows],
            self._roles.bounds,
            self.smoothness,
            self.max_iter,
        )
        self.markers_ = self._roles.markers
        self.n_iter_ = fit.n_iter
        self.progress_range_ = tuple(self._curves.span.tolist())
        if not fit.converged.all():
            names = [self.markers_[k] for k in np.flatnonzero(~fit.converged)]
            message = f"The curves of {names} did not converge. Raise `max_iter` or `smoothness`."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    @property
    @one_thread()
    def discriminability_(self) -> pd.Series:
        check_is_fitted(self)
        ranking = pd.Series(self._curves.discriminability(), self.markers_, name="discriminability")
        return ranking.sort_values(ascending=False, kind="stable").rename_axis("marker")

    def quantile(self, progress: ArrayLike, q: ArrayLike, covariates: Any = None) -> pd.DataFrame:
        """The population's quantiles.

        Parameters
        ----------
        progress : float or array-like
            Times from onset.
        q : float or array-like
            Probabilities, such as 0.5 for the median.
        covariates : dict, default=None
            One value of each covariate, or one per progress value. The training mean stands in for the rest.

        Returns
        -------
        quantiles : DataFrame
            A row per progress value, with columns (marker, quantile).
        """
        at, eta = self._at(progress, covariates)
        q = check_probabilities(q, "q")
        values = self._curves.value(ndtri(q)[:, None, None], eta)
        return quantile_table(values.swapaxes(0, 1), at, self.markers_, q)

    def sample(self, progress: ArrayLike, covariates: Any = None, random_state: Any = None) -> pd.DataFrame:
        """Simulate one visit at each progress value. Markers and visits are drawn independently.

        Parameters
        ----------
        progress : float or array-like
            Times from onset.
        covariates : dict, default=None
            One value of each covariate, or one per progress value. The training mean stands in for the rest.
        random_state : int, RandomState or None, default=None
            Seed.

        Returns
        -------
        visits : DataFrame
            A row per progress value, and a column per marker.
        """
        at, eta = self._at(progress, covariates)
        z = check_random_state(random_state).standard_normal(eta[0].shape)
        return pd.DataFrame(self._curves.value(z, eta), at, self.markers_)

    def cdf(self, X: Any, y: ArrayLike) -> pd.DataFrame:
        """The share of the population at progress `y` with a value no higher than each one in `X`.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        y : array-like of shape (n_visits,)
            The progress at each visit. Where it is NaN, so is the result.

        Returns
        -------
        shares : DataFrame
            A column per marker, with the index of `X`.
        """
        return self._evaluate(Curves.cdf, X, y)

    def zscore(self, X: Any, y: ArrayLike) -> pd.DataFrame:
        """The normal score of each value in `X` among the population at progress `y`.

        A value at a bound gets the mean score of the people there.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        y : array-like of shape (n_visits,)
            The progress at each visit. Where it is NaN, so is the result.

        Returns
        -------
        scores : DataFrame
            A column per marker, with the index of `X`.
        """
        return self._evaluate(_zscore, X, y)

    def logpdf(self, X: Any, y: ArrayLike) -> pd.DataFrame:
        """The log-density of each value in `X` at progress `y`; at a bound, the log-probability.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        y : array-like of shape (n_visits,)
            The progress at each visit. Where it is NaN, so is the result.

        Returns
        -------
        densities : DataFrame
            A column per marker, with the index of `X`.
        """
        return self._evaluate(Curves.logpdf, X, y)

    def score(self, X: Any, y: ArrayLike) -> float:
        """The mean log-density of the measured values whose progress is known.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        y : array-like of shape (n_visits,)
            The progress at each visit, or NaN.

        Returns
        -------
        score : float
            Higher is better.
        """
        densities = self.logpdf(X, y).to_numpy()
        if np.isnan(densities).all():
            raise ValueError("No row has both a marker and a known progress, so there is nothing to score.")
        return float(np.nanmean(densities))

    @one_thread()
    def transform(self, X: Any) -> pd.DataFrame | NDArray:
        """For each value, the progress at which it is the median: all markers on one time scale.

        Results stay within `progress_range_`, and gaps stay NaN.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        progress : DataFrame or ndarray
            A column per marker.
        """
        visits, values, x = self._read(X)
        pointed = np.empty_like(values)
        rows_per_batch = max(POINTED_CELLS // values.shape[1], 1)
        for rows in gen_batches(len(values), rows_per_batch):
            pointed[rows] = self._curves.pointed_progress(values[rows], x[rows])
        return visits.like_input(pointed, self.markers_)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """The names of the markers.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns of `X`.

        Returns
        -------
        names : ndarray of str
            One for each column that `transform` gives.
        """
        check_is_fitted(self)
        return feature_names(self, self.markers_, input_features)

    def _read(self, X: Any) -> tuple[Visits, NDArray, NDArray]:
        visits = check_visits(self, X, reset=False)
        values = self._roles.values(visits, clip=False)
        x = np.nan_to_num(self._roles.design(visits))
        return visits, values, x

    @one_thread()
    def _evaluate(self, function: Callable, X: Any, y: ArrayLike) -> pd.DataFrame:
        visits, values, x = self._read(X)
        progress = visits.floats_per_row(y, "y")
        known = np.flatnonzero(~np.isnan(progress))
        result = np.full(values.shape, np.nan)
        n_batches = len(known) * values.shape[1] // CELLS_AT_ONCE + 1
        for rows in np.array_split(known, n_batches):
            eta = self._curves.eta(progress[rows], x[rows])
            result[rows] = function(self._curves, values[rows], eta)
        return visits.table(result, self.markers_)

    def _at(self, progress: ArrayLike, covariates: Any) -> tuple[pd.Index, list[NDArray]]:
        check_is_fitted(self)
        at, x = points_of(self._roles, progress, covariates)
        return at, self._curves.eta(at.to_numpy(), x)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags


def _zscore(curves: Curves, values: NDArray, eta: list[NDArray]) -> NDArray:
    side = censoring(values, curves.bounds) * curves.scales.varies
    return expected_scores(curves.zscore(values, eta), side)
