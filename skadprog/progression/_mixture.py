"""The course of a disease, and its subtypes, from a cohort with no onsets."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin
from sklearn.utils import check_scalar

from skadprog._fitting import all_or_nothing
from skadprog._numerics.course.trends import changes_with_time, possible_practice
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._table.columns import Columns
from skadprog._table.estimators import check_visits
from skadprog._table.names import only_numbered
from skadprog._table.roles import reference_rows
from skadprog._table.visits import Visits
from skadprog.progression._inputs import canonical_order
from skadprog.progression._learning import adapt_to, check_learning, fixed_subtypes, learn_course
from skadprog.progression._staging import CourseTransformer

FEWEST_REPEATS = 0.1  # the share of patients who must be seen again for a clock to be learned


class DiseaseCourseMixture(DensityMixin, CourseTransformer):
    """Stage a cohort in which no onset is known, and find its subtypes.

    Each subtype has its own curves, which all start from the same healthy values. A subject keeps one subtype
    across their visits. The estimator needs repeated visits, or reference rows, and uses both if it has them.

    With repeated visits, progress is in the unit of time, and 0 is where the median patient entered. With one
    visit each, it runs from 0 (as the reference) to 1, and is the share of patients who are less far on.
    Such a model stages every visit on its own, and cannot forecast.

    Parameters
    ----------
    n_subtypes : int or "auto", default=1
        "auto" takes the most that both fit held-out subjects better and are distinct. For a number, `fit`
        warns if they are not distinct.
    covariates : list of column names, default=None
        Columns that act on the markers, the stage, the rate and the subtype, such as age. Every other one
        is a marker.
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
        EM stops once rounds gain less log-likelihood per subject than this. Without subtypes, a cohort
        with many markers and few subjects counts as larger than it is.
    random_state : int, RandomState or None, default=0
        Seed of the starts, and of the draws behind `ordering`.
    n_jobs : int, default=None
        Starts, or chunks of subjects, to work on at once. The results do not depend on it.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    n_subtypes_ : int
        The number of subtypes.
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
        n_subtypes: int | str = 1,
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
        check_scalar(self.smoothness, "smoothness", Real, min_val=0, include_boundaries="neither")
        visits = check_visits(self, X, reset=True)
        check_learning(self, visits)
        healthy = self._reference(visits, y, reference)[visits.order]
        columns = Columns.learn(visits, self.covariates, self.bounds, np.ones(len(visits), dtype=bool))
        records = columns.records(visits)
        timed = self._has_clock(records, healthy, columns.bounds)
        order = canonical_order(visits, records, healthy[:, None].astype(float))
        healthy = healthy[records.rows_of(order)]
        records = records.take(order)
        if not timed:
            records = records.apart()
        # Beside controls, patients must not share their place, or the early course would be left empty.
        patient = -1 if healthy.any() else 0
        onsets = replace(Onsets.unknown(records), healthy=np.where(healthy[records.first], 1, patient))
        fitted, fit = learn_course(self, columns, records, onsets, self._workers, self.smoothness)
        self._course = replace(fitted, timed=timed)
        self.n_iter_ = fit.n_iter
        self.converged_ = fit.converged
        return self

    def adapt(self, X: Any) -> Self:
        """Move the model to another cohort, without the training data.

        It learns that cohort's level of each marker, and its mix of stages and subtypes. Each moves as far as
        the evidence warrants. The shape of the curves, the rates, the noise and the covariates' effects stay.

        Parameters
        ----------
        X : visit table
            Visits of the new cohort, with the columns seen in `fit`.

        Returns
        -------
        self : object
            The model, which now answers for the new cohort. Copy it first to keep the old one.
        """
        fitted = self._fitted
        records = fitted.records(check_visits(self, X, reset=False))
        self._course = adapt_to(self, fitted, records, Onsets.unknown(records), False, self._workers)
        return self

    @property
    def timed_(self) -> bool:
        """Whether progress is in the unit of time."""
        return self._fitted.timed

    @property
    def progress_range_(self) -> tuple[float, float]:
        """Where nearly all visits in training lay."""
        return self._fitted.found.progress_range

    def _reference(self, visits: Visits, y: Any, reference: Any) -> NDArray:
        if self.reference_label is not None or reference is not None:
            return reference_rows(visits, y, self.reference_label, reference)
        nobody = np.zeros(len(visits), dtype=bool)
        if y is None:
            return nobody
        codes = visits.per_row(y, "y")  # its index shows whether an earlier step lost the subjects
        bare_array = visits.keys is None and only_numbered(visits.columns)
        numbered = codes.dtype != bool and isinstance(codes.tolist()[0], int | float)
        return codes == np.nanmin(codes) if bare_array and numbered else nobody

    def _has_clock(self, records: Records, healthy: NDArray, bounds: NDArray) -> bool:
        patients = ~healthy[records.first]
        n_subtypes = fixed_subtypes(self) or 1
        if patients.sum() < max(2, n_subtypes):
            raise ValueError(
                f"Of {len(patients)} sample(s) of subjects in X, {patients.sum()} are patients, who are not "
                f"the reference at their first visit. That is too few for {n_subtypes} subtype(s). "
                "Add patients."
            )
        repeats = (records.counts[patients] > 1).mean()
        followed = records.take(np.flatnonzero(patients)).spaced().thinned()
        practice = possible_practice(followed, bounds)
        if healthy.any():  # which tells the direction, so that any change will do
            return bool(repeats >= FEWEST_REPEATS) and changes_with_time(followed, practice, any_change=True)
        remedy = "name the healthy rows with `reference_label` and `y`, or with fit(X, reference=mask)."
        if not repeats:
            raise ValueError(
                "Nobody in X was seen twice, and no row is the reference, so nothing tells early from late. "
                f"Index X by (subject, time), or {remedy}"
            )
        if not changes_with_time(followed, practice):
            raise ValueError(
                "No marker in X clearly changes with time, beyond what practice at a test could explain. So "
                f"nothing tells early from late. Follow more people for longer, or add controls and {remedy}"
            )
        return True

    def predict_proba(self, X: Any) -> NDArray:
        """The probability of each subtype at each visit: `predict_subtype_proba`, as scikit-learn names it.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        probabilities : ndarray of shape (n_visits, n_subtypes)
            Near `weights_` for someone who is still healthy, since all subtypes start alike.
        """
        return self.predict_subtype_proba(X)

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

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`, by which a search compares settings on held-out subjects.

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
