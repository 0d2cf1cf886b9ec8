"""The course of a disease, and its subtypes, from a cohort with no onsets."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri
from sklearn.base import DensityMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from skadprog._arguments import central
from skadprog._fitting import all_or_nothing
from skadprog._numerics.calibration.calibrated import Calibrated
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.course.abnormality import turning_points
from skadprog._numerics.course.effects import draw_curves
from skadprog._numerics.course.em import learn
from skadprog._numerics.course.subtypes import find_subtypes
from skadprog._numerics.course.unlabelled import start_without_onsets
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.runner import Runner
from skadprog._numerics.scales import varies
from skadprog._numerics.workers import one_thread
from skadprog._table.columns import Columns
from skadprog._table.names import only_numbered
from skadprog._table.roles import reference_rows
from skadprog._table.visits import Visits, check_visits, feature_names, keeps_keys
from skadprog.progression._course import CourseEstimator, workers_of
from skadprog.progression._inputs import canonical_order
from skadprog.progression._learning import check_learning, learn_markers, warn_unless_converged

RESOLUTION = 0.05  # of the curves, as a share of the course: about a third of a spline's segment
MOST_SUBTYPES = 12
FEWEST_REPEATS = 0.1  # the share of patients who must be seen again for a clock to be learned


@keeps_keys
class DiseaseCourseMixture(TransformerMixin, DensityMixin, CourseEstimator):
    """Stage a cohort in which no onset is known, and find its subtypes.

    Each subtype has its own curves, which all start from the same healthy values. A subject keeps one subtype
    across their visits. The estimator needs repeated visits, or reference rows, and uses both if it has them.

    With repeated visits, progress is in the unit of time, and 0 is where the median patient entered. With one
    visit each, it runs from 0 (as the reference) to 1, and is the share of patients who are less far on.
    Such a model stages every visit on its own, and cannot forecast.

    Parameters
    ----------
    n_subtypes : int, default=1
        Choose it with `GridSearchCV`.
    covariates : list of column names, default=None
        Columns that act on the markers, the stage and the subtype, such as age. Every other one is a marker.
    bounds : dict, default=None
        ``{marker: (floor, ceiling)}``, with None for an open end.
    reference_label : label or list of labels, default=None
        The rows that have it in `y` are healthy. For a bare array with one visit each, the default is the
        lowest code in `y`.
    smoothness : float, default=1.0
        Larger values give straighter curves.
    n_init : int, default=10
        Starts of the search for subtypes.
    max_iter : int, default=200
        The most rounds of EM. A `ConvergenceWarning` says if they were too few.
    tol : float, default=1e-4
        EM stops once rounds gain less log-likelihood per subject than this.
    random_state : int, RandomState or None, default=0
        Seed of the starts, and of the draws behind `ordering`.
    n_jobs : int, default=None
        Starts, or chunks of subjects, to work on at once. The results do not depend on it.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    weights_ : ndarray of shape (n_subtypes,)
        Each subtype's share of the patients. Subtype 0 is the commonest.
    markers_ : list
        The marker columns.
    timed_ : bool
        Whether progress is in the unit of time.
    progress_range_ : tuple of float
        Where nearly all visits in training lay.
    n_iter_ : int
        Rounds taken by the best start.
    converged_ : bool
        Whether they were enough.

    Examples
    --------
    >>> from skadprog import DiseaseCourseMixture
    >>> from skadprog.datasets import make_cohort
    >>> cohort = make_cohort(100, random_state=0)
    >>> X = cohort.visits[cohort.scores]
    >>> course = DiseaseCourseMixture(bounds=cohort.bounds).fit(X)
    >>> bool(course.transform(X)["progress"].corr(cohort.truth["progress"]) > 0.8)
    True
    """

    def __init__(
        self,
        n_subtypes: int = 1,
        *,
        covariates: Any = None,
        bounds: Mapping | None = None,
        reference_label: Any = None,
        smoothness: float = 1.0,
        n_init: int = 10,
        max_iter: int = 200,
        tol: float = 1e-4,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_subtypes = n_subtypes
        self.covariates = covariates
        self.bounds = bounds
        self.reference_label = reference_label
        self.smoothness = smoothness
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: ArrayLike | None = None, reference: ArrayLike | None = None) -> Self:
        """Learn each subtype's curves, and how common each is.

        Parameters
        ----------
        X : visit table
            Markers and covariates, of patients and of any controls.
        y : array-like of shape (n_visits,), default=None
            Labels, for `reference_label`. Nothing else is learned from them.
        reference : array-like of shape (n_visits,), default=None
            True for the healthy rows. A subject whose first visit is healthy starts at the beginning.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check_scalar(self.n_subtypes, "n_subtypes", Integral, min_val=1, max_val=MOST_SUBTYPES)
        check_scalar(self.n_init, "n_init", Integral, min_val=1)
        check_scalar(self.smoothness, "smoothness", Real, min_val=0, include_boundaries="neither")
        visits = check_visits(self, X, reset=True)
        check_learning(self, visits)
        healthy = self._reference(visits, y, reference)[visits.order]
        self.columns_ = Columns.learn(visits, self.covariates, self.bounds, np.ones(len(visits), dtype=bool))
        self.markers_, records = self.columns_.markers, self.columns_.records(visits)
        self.timed_ = self._has_clock(records, healthy)
        order = canonical_order(visits, records, 1.0 * healthy[:, None])
        records, healthy = records.take(order), healthy[records.rows_of(order)]
        least, most = records.extremes()
        if not varies(least, most).any():
            raise ValueError(f"None of the markers {self.markers_[:20]} varies. Add a marker that does.")
        self.pace_, self.runner_ = records.covariate_pace(), Runner(varies(least, most), least)
        self._learn(self._apart(self.runner_.narrow(records)), healthy)
        return self

    def _reference(self, visits: Visits, y: Any, reference: Any) -> NDArray:
        if self.reference_label is not None or reference is not None:
            return reference_rows(visits, y, self.reference_label, reference)
        if y is not None:
            codes = visits.per_row(y, "y")  # its index shows whether an earlier step lost the subjects
            if (
                visits.keys is None
                and only_numbered(visits.columns)
                and isinstance(codes.tolist()[0], int | float)
            ):
                return codes == np.nanmin(codes) if codes.dtype != bool else np.zeros(len(visits), dtype=bool)
        return np.zeros(len(visits), dtype=bool)

    def _has_clock(self, records: Records, healthy: NDArray) -> bool:
        patients = ~healthy[records.first]
        if patients.sum() < max(2, self.n_subtypes):
            raise ValueError(
                f"Of {len(patients)} sample(s) of subjects in X, {patients.sum()} are patients, who are not "
                f"the reference at their first visit. That is too few for {self.n_subtypes} subtype(s). "
                "Add patients."
            )
        repeats = (records.counts[patients] > 1).mean()
        if not repeats and not healthy.any():
            raise ValueError(
                "Nobody in X was seen twice, and no row is the reference, so nothing tells early from late. "
                "Index X by (subject, time), or name the healthy rows with `reference_label` and `y`, or "
                "with fit(X, reference=mask)."
            )
        return bool(repeats >= FEWEST_REPEATS or not healthy.any())

    def _learn(self, records: Records, healthy: NDArray) -> None:
        markers, workers = learn_markers(self.columns_, self.runner_, records), workers_of(self)
        if healthy.any():
            markers = markers.straightened(records.values, records.values[healthy])
        # With a clock, a patient may have entered as healthy as the reference. Without one, none did.
        onsets = replace(
            Onsets.unknown(records), healthy=np.where(healthy[records.first], 1, self.timed_ - 1)
        )
        seeds = check_random_state(self.random_state).randint(2**31, size=self.n_init + 1)
        course = start_without_onsets(records, onsets, markers, self.smoothness)
        if self.n_subtypes > 1:
            course = find_subtypes(course, records, onsets, self.n_subtypes, seeds[1:], workers)
        fit, chunks = learn(course, records, onsets, self.tol, self.max_iter, workers)
        warn_unless_converged(fit)
        self.n_iter_, self.converged_, patients = fit.n_iter, fit.converged, fit.sums.weights[0]
        if self.timed_:
            origin, pace = course.states.centre(patients)
            fit = replace(fit, course=replace(fit.course, origin=origin, pace=pace))
        shares = patients.reshape(self.n_subtypes, -1).sum(axis=1) / patients.sum()
        self.order_ = np.argsort(-shares, kind="stable")
        self.weights_, held = shares[self.order_], HeldOut.of(fit, records, onsets, workers)
        self.draws_ = draw_curves(fit.course, chunks, np.random.default_rng(seeds[0]))
        progress = fit.course.warp(held.posterior.weights, held.records.time)[:, 0]
        self.progress_range_ = (
            tuple(np.quantile(progress, [0.005, 0.995]).tolist()) if self.timed_ else (0.0, 1.0)
        )
        self.warps_ = Calibrated.learn(fit.course, held)

    def predict_proba(self, X: Any) -> NDArray:
        """The probability of each subtype at each visit, from that visit and the subject's earlier ones.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        probabilities : ndarray of shape (n_visits, n_subtypes)
            Near `weights_` for someone who is still healthy, since all subtypes start alike.
        """
        return self._per_row(X, self._engine.subtypes)[1][:, self.order_]

    def predict(self, X: Any) -> NDArray:
        """The most probable subtype at each visit.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        subtypes : ndarray of shape (n_visits,)
            From 0, the commonest.
        """
        return self.predict_proba(X).argmax(axis=1)

    def transform(self, X: Any) -> pd.DataFrame | NDArray:
        """The place and pace of each visit.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        stages : DataFrame, or ndarray if X is one
            `progress` and `rate`. Patients average rate 1; without repeated visits in `fit`, everyone has it.
        """
        visits, warps = self._per_row(X, partial(self._engine.warp, whole=False))
        return visits.like_input(warps, ["progress", "rate"])

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`. On held-out subjects it chooses `n_subtypes`.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        y : None
            Not used.

        Returns
        -------
        score : float
            Greater is better.
        """
        return float(self.score_samples(X).mean())

    @one_thread()
    def ordering(self, coverage: float = 0.9) -> pd.DataFrame:
        """The order in which the markers turn abnormal.

        A marker turns abnormal where its median has moved one standard deviation from where it began.

        Parameters
        ----------
        coverage : float, default=0.9
            The confidence level of the intervals.

        Returns
        -------
        ordering : DataFrame
            A row per (subtype, marker), earliest first, with `progress`, `lower` and `upper`. Infinity means
            that the marker does not move that far.
        """
        course = self._engine.course
        turns = np.array([turning_points(course, coef)[self.order_] for coef in (None, *self.draws_)])
        turns = self.runner_.widen(turns, np.inf).reshape(len(turns), -1)
        lower, upper = np.quantile(turns[1:], central(coverage), axis=0, method="inverted_cdf")
        keys = pd.MultiIndex.from_product(
            [range(len(self.weights_)), self.markers_], names=["subtype", "marker"]
        )
        # The draws are all smooth curves. The truth may turn a corner that none of them can follow.
        blur = ndtri(central(coverage)[1]) * RESOLUTION * np.ptp(self.progress_range_)
        centre = np.where(np.isinf(turns[0]), np.where(np.isinf(lower), 0, lower), turns[0])
        below, above = (np.hypot(np.maximum(away, 0), blur) for away in (centre - lower, upper - centre))
        lower = np.where(np.isinf(lower), lower, np.maximum(centre - below, -np.inf if self.timed_ else 0))
        ends = {"lower": np.minimum(lower, turns[0]), "upper": np.maximum(centre + above, turns[0])}
        return pd.DataFrame({"progress": turns[0], **ends}, keys).sort_values(
            ["subtype", "progress"], kind="stable"
        )

    def curves(
        self, progress: ArrayLike, q: ArrayLike, covariates: Any = None, *, subtype: int = 0
    ) -> pd.DataFrame:
        """Each marker's quantiles among people of one subtype, at each progress.

        Parameters
        ----------
        progress : float or array-like
            On the scale of `transform`.
        q : float or array-like
            The quantiles.
        covariates : dict, default=None
            One value for each covariate, or one per progress. The training mean stands in for the others.
        subtype : int, default=0
            As `predict` numbers them.

        Returns
        -------
        curves : DataFrame
            A row per progress, with columns (marker, quantile). Grades are given by their position, from 0.
        """
        return self._curves(progress, q, covariates, self._subtype(subtype))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray:
        """The columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Only checked.

        Returns
        -------
        names : ndarray
            ``["progress", "rate"]``.
        """
        check_is_fitted(self)
        feature_names(self, [], input_features)
        return np.array(["progress", "rate"], dtype=object)

    def _subtype(self, subtype: int) -> int:
        """The course's own number for it."""
        check_is_fitted(self)
        check_scalar(subtype, "subtype", Integral, min_val=0, max_val=len(self.order_) - 1)
        return self.order_[subtype]

    def _apart(self, records: Records) -> Records:
        """Without a clock, every visit stands alone."""
        alone = Records(records.values, records.x, 0 * records.time, np.ones(len(records.time), dtype=int))
        return records if self.timed_ else alone

    def _records(self, visits: Visits, ahead: bool = False) -> Records:
        if ahead and not self.timed_:
            raise ValueError(
                "This model was fitted on one visit of each patient, so it knows no pace and cannot look "
                "ahead. Fit it on repeated visits."
            )
        return self._apart(super()._records(visits, ahead))
