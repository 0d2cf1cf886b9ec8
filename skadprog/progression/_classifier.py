"""Classification by thresholds on estimated progress (Schmidt-Richberg et al. 2016)."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from skadprog._arguments import MOST_SHOWN
from skadprog._fitting import all_or_nothing
from skadprog._numerics.tolerances import TINY
from skadprog._table.columns import Columns
from skadprog._table.drift import Drift
from skadprog._table.estimators import check_visits
from skadprog._table.folds import blend, subject_folds
from skadprog._table.frames import ordered_labels
from skadprog._table.names import only_numbered, usual_order
from skadprog._table.visits import Visits, as_visits
from skadprog.progression._inputs import conversion_of, known_conversion, known_progress
from skadprog.progression._time_warp import TimeWarpRegressor, published_curves

N_FOLDS = 3  # each costs a fit of the stager
N_STRATA = 4  # of the subjects' mean progress, over which the folds are balanced
FEWEST_DATED = 12  # subjects with a known progress; with fewer, a fold's curves are no guide to the whole's
PRIOR_VARIANCE = 100.0  # of the log-odds per SD of progress; keeps them finite where classes do not overlap


class ProgressClassifier(ClassifierMixin, BaseEstimator):
    """Diagnose each visit by where it lies in the disease.

    A stager estimates progress, and a logistic model of that one number gives the probability of each class.
    So every class owns an interval of progress. With `progress`, their order is learned, whatever their
    names.

    Thresholds are learned on the progress of subjects whom the stager has not seen, so that a known onset
    gives a training subject no advantage. That takes 12 subjects with a known progress; with fewer, the
    final stager places them, from their markers alone.

    Parameters
    ----------
    stager : TimeWarpRegressor, default=None
        Says how progress is estimated, and which columns are covariates. It is cloned.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted as everywhere in scikit-learn. These are the columns of `predict_proba`.
    stages_ : ndarray
        The same labels in the order of progress.
    thresholds_ : ndarray of shape (n_classes - 1,)
        The progress at which each of `stages_` gives way to the next. Two are equal where the class between
        them is never the most probable.
    stager_ : TimeWarpRegressor
        Fitted on all subjects. Its `transform` gives the progress that is classified.

    Examples
    --------
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> from skadprog.progression import ProgressClassifier
    >>> visits = make_cohort(100, random_state=0).visits
    >>> X, onset = visits[["MMSE", "FAQ"]], label_onset(visits)
    >>> ProgressClassifier().fit(X, visits["dx"], progress=onset).stages_.tolist()
    ['CN', 'MCI', 'AD']
    """

    _drift: Drift = Drift()
    _timed: bool  # whether `fit` was given the time from onset
    _slopes: NDArray  # of each class's log-odds, per unit of progress
    _intercepts: NDArray

    def __init__(self, stager: TimeWarpRegressor | None = None) -> None:
        self.stager = stager

    @all_or_nothing
    def fit(
        self, X: Any, y: ArrayLike, *, progress: ArrayLike | None = None, converted: ArrayLike | None = None
    ) -> Self:
        """Learn the curves, then the thresholds.

        Parameters
        ----------
        X : visit table
            Markers and covariates.
        y : array-like of shape (n_visits,)
            The diagnosis. Visits where it is missing still teach the stager.
        progress : table, or array-like of shape (n_visits,), default=None
            The `y` of `TimeWarpRegressor.fit`. Without it, the classes themselves are the scale: they stand
            at 0, 1, 2 and so on from mild to severe, and every visit is staged on its own. That order
            comes from an ordered categorical, or from usual labels such as CN, MCI and AD. Numbers are put in
            the order in which their markers line up, with the lowest before the highest.
        converted : array-like of shape (n_visits,), default=None
            As in `TimeWarpRegressor.fit`. It needs `progress`.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        if not isinstance(self.stager, TimeWarpRegressor | None):
            raise ValueError(f"`stager` must be a TimeWarpRegressor or None; got {self.stager!r}.")
        if progress is None and converted is not None:
            raise ValueError("`converted` needs `progress`. skadprog.cohort.label_onset gives both.")
        visits = check_visits(self, X, reset=True)
        labelled, labels = _labels(visits, y)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"`y` has one class, {self.classes_.tolist()[0]!r}. A threshold needs two.")
        stager = TimeWarpRegressor() if self.stager is None else self.stager
        covariates = published_curves(stager).covariates
        columns = Columns.learn(visits, covariates, None, np.ones(len(visits), dtype=bool))
        self._drift = columns.drift
        numbers = columns.values(visits)
        self._timed = progress is not None
        if self._timed:
            known = known_progress(self, visits, None, progress)
        else:
            known = np.full(len(visits), np.nan)
            rank_of_class = _ranks(visits, y, self.classes_.tolist(), numbers[labelled], codes)
            known[labelled] = rank_of_class[codes]
        states = known_conversion(visits, conversion_of(progress, converted, "progress"), known)
        self.stager_ = clone(stager).fit(self._staged(visits), known, states)

        place = self._held_out_progress(visits, _folds(visits, numbers, known), known, states)
        self._slopes, self._intercepts = _log_odds(place[labelled], codes)
        order = np.argsort(self._slopes, kind="stable")
        self.stages_ = self.classes_[order]
        self.thresholds_ = _thresholds(self._slopes[order], self._intercepts[order])
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """The probability of each of `classes_` at each visit, for a cohort with the training set's mix.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        probabilities : ndarray of shape (n_visits, n_classes)
            Each row sums to 1.
        """
        visits = check_visits(self, X, reset=False)
        progress = self._progress(self.stager_, visits)
        return softmax(np.outer(progress, self._slopes) + self._intercepts, axis=1)

    def predict(self, X: Any) -> NDArray:
        """The most probable class at each visit.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.

        Returns
        -------
        labels : ndarray of shape (n_visits,)
            Taken from `classes_`.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy over the visits that have a diagnosis.

        Parameters
        ----------
        X : visit table
            With the columns seen in `fit`.
        y : array-like of shape (n_visits,)
            The diagnosis, or NaN.
        sample_weight : array-like of shape (n_visits,), default=None
            The weight of each visit.

        Returns
        -------
        accuracy : float
            From 0 to 1.
        """
        labelled, labels = _labels(as_visits(X), y)
        weights = None if sample_weight is None else np.asarray(sample_weight)[labelled]
        return float(accuracy_score(labels, self.predict(X)[labelled], sample_weight=weights))

    def _held_out_progress(
        self, visits: Visits, folds: list[NDArray], known: NDArray, converted: NDArray
    ) -> NDArray:
        """Each visit's progress by a stager that has not seen its subject, on the scale of `stager_`."""
        place = self._progress(self.stager_, visits).copy()
        scale = np.sort(place)
        for held_out in folds:
            rest = ~held_out
            if not rest.any():
                continue
            training = self._staged(visits.take(rest))
            model = clone(self.stager_).fit(training, known[rest], converted[rest])
            # A rare category may lie in one fold alone. Its rows are staged like those that lack it.
            found = self._progress(model, model.model_._roles.covariates.without_unseen(visits))
            # Far from onset, two fits may space the same people differently. So go by their ranks.
            place[held_out] = np.interp(found[held_out], np.sort(found), scale)
        return place

    def _staged(self, visits: Visits) -> Visits:
        """Without time from onset, the clock says nothing about the scale, so visits stand alone."""
        if self._timed:
            return visits
        filled = self._drift.carry(visits)
        return as_visits(filled.data.reset_index(drop=True))

    def _progress(self, stager: TimeWarpRegressor, visits: Visits) -> NDArray:
        return np.asarray(stager.transform(self._staged(visits)))[:, 0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _labels(visits: Visits, y: Any) -> tuple[NDArray, NDArray]:
    """Which rows have a diagnosis, and those diagnoses."""
    if y is None:
        raise ValueError("ProgressClassifier requires y to be passed, but the target y is None.")
    # A list of text and NaN would turn into text alone, with a class "nan".
    if isinstance(y, list) and np.ndim(y) == 1:
        y = pd.Series(y)
    labels = visits.per_row(y, "y")
    labelled = ~pd.isna(labels)
    if not labelled.any():
        raise ValueError("`y` is missing in every row. Some visits need a diagnosis.")
    labels = labels[labelled]
    if labels.dtype == object:
        labels = pd.Series(labels).infer_objects().to_numpy()
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError("`y` is infinite in some rows. Use NaN for a missing diagnosis.")
    check_classification_targets(labels)
    return labelled, labels


def _ranks(visits: Visits, y: Any, classes: list, values: NDArray, codes: NDArray) -> NDArray:
    """The place of each class from mild to severe, where no progress tells."""
    order = ordered_labels(y) or usual_order(classes)
    if order:
        return np.argsort(np.argsort([order.index(label) for label in classes]))
    if isinstance(classes[0], str) and not only_numbered(visits.columns):
        raise ValueError(
            f"The order of the classes {classes[:MOST_SHOWN]} is not known. Give `y` as an ordered "
            "categorical, from mild to severe: pandas.Categorical(y, categories=[...], ordered=True). Or "
            "pass `progress`."
        )
    return _line_up(values, codes)


def _line_up(values: NDArray, codes: NDArray) -> NDArray:
    """The rank of each class along the main axis of the classes' mean ranks in each column."""
    centred_ranks = pd.DataFrame(values).rank(pct=True) - 0.5
    means = centred_ranks.groupby(codes).mean()
    means = (means - means.mean()).fillna(0).to_numpy()
    place = np.linalg.eigh(means @ means.T).eigenvectors[:, -1]
    if place[0] > place[-1]:
        place = -place
    return np.argsort(np.argsort(place))


def _folds(visits: Visits, values: NDArray, known: NDArray) -> list[NDArray]:
    """Masks of rows, with the known progress spread evenly; one mask of everyone where it is too scarce."""
    level = pd.Series(known).groupby(visits.subject).mean().rank(pct=True)
    strata = np.ceil(N_STRATA * level).fillna(0).to_numpy()
    fold = subject_folds(visits, N_FOLDS, blend(values)[:, None], strata)[visits.subject]
    masks = [fold == k for k in range(N_FOLDS)]
    every_fit_has_a_range = all(pd.Series(known[~mask]).nunique() > 1 for mask in masks)
    if level.count() < FEWEST_DATED or not every_fit_has_a_range:
        return [np.ones(len(visits), dtype=bool)]
    return masks


def _log_odds(progress: NDArray, codes: NDArray) -> tuple[NDArray, NDArray]:
    """Each class's slope and intercept, in the unit of progress."""
    mean = progress.mean()
    spread = progress.std() or 1.0
    model = LogisticRegression(solver="newton-cg", tol=1e-7)
    # Weights set the strength of the prior, since scikit-learn's releases name that argument differently.
    standardised = (progress[:, None] - mean) / spread
    model.fit(standardised, codes, sample_weight=np.full(len(codes), PRIOR_VARIANCE))
    slopes = model.coef_[:, 0] / spread
    intercepts = model.intercept_
    if len(slopes) == 1:
        slopes = np.append(0, slopes)
        intercepts = np.append(0, intercepts)
    return slopes, intercepts - slopes * mean


def _thresholds(slopes: NDArray, intercepts: NDArray) -> NDArray:
    """Of lines sorted by slope: where the first of the later ones has overtaken all the earlier ones."""
    crossing = (intercepts[:, None] - intercepts) / np.maximum(slopes - slopes[:, None], TINY)
    return np.array([crossing[:k, k:].max(axis=0).min() for k in range(1, len(slopes))])
