"""Cross-validation that keeps all visits of a person on one side."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, ShuffleSplit, check_cv, cross_validate
from sklearn.utils import _safe_indexing, check_consistent_length, check_random_state, column_or_1d

from skadprog._pipelines import last_step
from skadprog._risks.predict import predicted_risks
from skadprog._risks.rivals import check_gives_risks, fit_rival, survival_method
from skadprog._table.future import read_future
from skadprog._table.keys import subjects_of
from skadprog._table.outcomes import onset_columns, outcome_columns
from skadprog._table.risks import risk_table
from skadprog._table.visits import Visits, as_visits

__all__ = ["SubjectKFold", "SubjectShuffleSplit", "out_of_fold"]

MAX_NUMBERED_CLASSES = 20  # more distinct whole numbers than this are a score or a count
DEFAULT_TEST_SIZE = 0.2  # as in scikit-learn's GroupShuffleSplit


class SubjectShuffleSplit(GroupShuffleSplit):
    """Random splits of the subjects, in which each class keeps its share.

    The subjects are read from `X`, so nested searches need neither `groups` nor metadata routing. Who is
    tested does not depend on the order of the rows. People whose label changes between visits (MCI, then
    AD) are shared out as a class of their own. With a continuous `y`, those with a known value are. With an
    outcome (`event` and `duration`), each event keeps its share.

    Parameters
    ----------
    n_splits : int, default=5
        Number of splits.
    test_size : float, int or None, default=None
        Share or number of subjects to test on. By default what `train_size` leaves, or else 0.2.
    train_size : float, int or None, default=None
        Share or number of subjects to train on. By default all who are not tested.
    random_state : int, RandomState or None, default=None
        Seed.

    Examples
    --------
    >>> from skadprog.datasets import make_cohort
    >>> visits = make_cohort(50, random_state=0).visits
    >>> train, test = next(SubjectShuffleSplit(test_size=0.4, random_state=0).split(visits, visits["dx"]))
    >>> len(visits.iloc[test].index.unique("subject"))
    20
    """

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield the positions of the training rows and of the test rows.

        Parameters
        ----------
        X : table of visits
            Any array will do if `groups` is given.
        y : array-like of shape (n_rows,) or outcome, default=None
            The target, which may have gaps.
        groups : array-like of shape (n_rows,), default=None
            What to keep together in place of subjects, such as families or sites.

        Yields
        ------
        train, test : ndarray
            Row positions.
        """
        subject, strata = _subjects_and_strata(X, y, groups)
        n_train, n_test = self._sizes(len(strata))
        rng = check_random_state(self.random_state)
        for _ in range(self.n_splits):
            queue = _shuffled_by_stratum(strata, rng)
            tested = _evenly_spaced(len(queue), n_test, rng)
            others = np.delete(queue, tested)
            trained = _evenly_spaced(len(others), n_train, rng)
            train = np.zeros(len(queue), dtype=bool)
            train[others[trained]] = True
            test = np.zeros(len(queue), dtype=bool)
            test[queue[tested]] = True
            yield np.flatnonzero(train[subject]), np.flatnonzero(test[subject])

    def _sizes(self, n_subjects: int) -> tuple[int, int]:
        test_size = self.test_size
        if test_size is None and self.train_size is None:
            test_size = DEFAULT_TEST_SIZE
        plain = ShuffleSplit(1, test_size=test_size, train_size=self.train_size, random_state=0)
        try:
            train, test = next(plain.split(np.empty(n_subjects)))
        except ValueError as error:
            raise ValueError(f"Cannot split {n_subjects} subjects. {error}") from None
        return len(train), len(test)


class SubjectKFold(GroupKFold):
    """Folds that test each subject once, and in which each class keeps its share.

    The twin of `SubjectShuffleSplit` for `cross_val_predict`, stacking and calibration. It finds subjects
    and classes in the same way. The folds differ in size by one subject at most.

    Parameters
    ----------
    n_splits : int, default=5
        Number of folds, at least 2.
    shuffle : bool, default=False
        Deal the subjects out at random. Otherwise they go by number of visits, then by name.
    random_state : int, RandomState or None, default=None
        Seed, if `shuffle` is true.

    Examples
    --------
    >>> from skadprog.datasets import make_cohort
    >>> visits = make_cohort(50, random_state=0).visits
    >>> [len(visits.iloc[test].index.unique("subject")) for _, test in SubjectKFold(3).split(visits)]
    [17, 17, 16]
    """

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield the positions of the training rows and of the test rows.

        Parameters
        ----------
        X, y, groups
            As in `SubjectShuffleSplit.split`.

        Yields
        ------
        train, test : ndarray
            Row positions.
        """
        subject, strata = _subjects_and_strata(X, y, groups)
        if len(strata) < self.n_splits:
            raise ValueError(
                f"Cannot make {self.n_splits} folds from {len(strata)} subjects. Lower `n_splits`."
            )
        if self.shuffle:
            queue = _shuffled_by_stratum(strata, check_random_state(self.random_state))
        else:
            queue = np.lexsort((np.bincount(subject), strata))
        fold = (np.argsort(queue) % self.n_splits)[subject]
        for k in range(self.n_splits):
            yield np.flatnonzero(fold != k), np.flatnonzero(fold == k)


def out_of_fold(
    estimator: Any,
    X: Any,
    y: Any = None,
    method: str = "risk",
    cv: Any = 5,
    *,
    groups: Any = None,
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    **arguments: Any,
) -> Any:
    """Answer for each subject with a model that was fitted without them.

    This is `cross_val_predict` for any method, with arguments, and with tables as results.

    It also gives the risks of an estimator of scikit-survival or hazardous, such as a Cox model behind
    `HistoryFeatures`, from the same `X` and `y` as ours. That learns from every visit before an event. One of
    scikit-survival is fitted for each kind of event, and over 2,000 distinct durations are rounded up to as
    many quantiles.

    Parameters
    ----------
    estimator : estimator, pipeline or search
        It is cloned. `method` is called on a search's best estimator, and on a pipeline's last step.
    X : visit table
        The whole cohort.
    y : array-like of shape (n_visits,) or outcome, default=None
        As in the estimator's `fit`.
    method : str, default="risk"
        One that answers for each visit, such as "predict_interval", or for the times `at`, as "forecast".
    cv : int, splitter or list of splits, default=5
        A number means `SubjectKFold`. Each subject must be tested once.
    groups : array-like of shape (n_visits,), default=None
        What to keep together in place of subjects, such as families or sites.
    params : dict, default=None
        Passed to `fit`, such as ``{"reference": healthy}``. Those with a value per visit are split too.
    n_jobs : int, default=None
        Folds to fit at once.
    **arguments
        Passed to `method`, such as ``horizon=3``.

    Returns
    -------
    answers : Series, DataFrame or array
        What `method` gives for all of `X`, in the same order.

    Examples
    --------
    >>> from skadprog import TimeWarpRegressor
    >>> from skadprog.cohort import label_onset
    >>> from skadprog.datasets import make_cohort
    >>> visits = make_cohort(80, random_state=0).visits
    >>> X = visits[["MMSE"]]
    >>> risk = out_of_fold(TimeWarpRegressor(), X, label_onset(visits), cv=2, horizon=2)
    >>> risk.index.equals(X.index)
    True
    """
    if method == "risk":
        check_gives_risks(estimator)
    visits = as_visits(X)
    if isinstance(cv, Integral):
        cv = SubjectKFold(cv)
        if groups is None and visits.keys is None:
            groups = visits.subject
    splits = list(check_cv(cv).split(X, y, groups))
    tests = _test_rows(visits, splits)
    asked = read_future(visits, arguments["at"]).subject if "at" in arguments else visits.subject
    params = dict(params or {})
    rival = survival_method(estimator) if method == "risk" else None
    converted = params.pop("converted", None) if rival else None

    def fit(y: Any, splits: list) -> list:
        options = {"params": params, "n_jobs": n_jobs, "error_score": "raise", "return_estimator": True}
        return cross_validate(estimator, X, y, cv=splits, scoring=_no_score, **options)["estimator"]

    fitted = fit_rival(fit, rival, visits, y, converted, splits) if rival else fit(y, splits)

    answers = []
    places = []
    for model, test in zip(fitted, tests, strict=True):
        place = np.flatnonzero(np.isin(asked, visits.subject[test]))
        if not len(place):
            continue
        given = dict(arguments)
        if isinstance(given.get("at"), pd.MultiIndex | pd.DataFrame):
            given["at"] = given["at"].take(place)
        rows = _safe_indexing(X, np.sort(test))
        if rival:
            answer = _risk(model, rows, **given)
        else:
            model, rows = last_step(model, rows)
            answer = getattr(model, method)(rows, **given)
        answers.append(answer)
        draws = np.arange(len(answer) // len(place))  # `sample` answers once per draw
        places.append(np.add.outer(draws * len(asked), place).ravel())
    return _joined(answers, np.argsort(np.concatenate(places)), X)


def _test_rows(visits: Visits, splits: list) -> list[NDArray]:
    """Those of each split, once it is plain that the splits test everyone once, and leak nobody."""
    rows = np.arange(len(visits))
    tests = [rows[test] for _, test in splits]
    if not np.array_equal(np.sort(np.concatenate(tests)), rows):
        raise ValueError("`cv` must test each visit once. Use SubjectKFold.")
    if any(np.isin(visits.subject[test], visits.subject[train]).any() for train, test in splits):
        raise ValueError("`cv` puts visits of one subject on both sides of a split. Use SubjectKFold.")
    return tests


def _joined(answers: list, order: NDArray, X: Any) -> Any:
    """The answers of all folds as one, in this `order`."""
    if not isinstance(answers[0], pd.Series | pd.DataFrame):
        return np.concatenate(answers)[order]
    table = pd.concat(answers).iloc[order]
    # Rows of an array or a polars frame are numbered afresh in each fold.
    renumbered = table.index.nlevels == 1 and not isinstance(X, pd.DataFrame)
    return table.reset_index(drop=True) if renumbered else table


def _risk(estimator: Any, X: Any, horizon: Any, event: int = 1) -> pd.Series | pd.DataFrame:
    """Another library's risks, in the form of ours."""
    visits = as_visits(X)
    spans = visits.spans(horizon, "horizon")
    return risk_table(visits, predicted_risks(estimator, X, spans, event), spans, horizon)


def _no_score(estimator: Any, X: Any, y: Any = None) -> float:
    return 0.0


def _subjects_and_strata(X: Any, y: Any, groups: Any) -> tuple[NDArray, NDArray]:
    """A subject code for each row, in order of name, and for each subject a code for their set of classes."""
    check_consistent_length(X, y, groups)
    subject = _subject_codes(X, groups)
    outcome = outcome_columns(y, "y")
    if outcome is not None:
        event, duration = map(np.asarray, outcome)
        event_class = np.where(pd.notna(duration), _classes(event, len(subject)), 0)
        return subject, pd.Series(event_class).groupby(subject).max().to_numpy()
    columns = onset_columns(y)
    classes = _classes(columns[0] if columns else y, len(subject))
    # Each set of classes gets a number of its own: a binary digit for each class that the subject has.
    n_classes = classes.max() + 1
    distinct_pairs = pd.unique(subject * n_classes + classes)
    pair_subject, pair_class = np.divmod(distinct_pairs, n_classes)
    class_set = np.bincount(pair_subject, 0.5**pair_class)
    _, strata = np.unique(class_set, return_inverse=True)
    return subject, strata


def _subject_codes(X: Any, groups: Any) -> NDArray:
    names = subjects_of(X)
    if names is None and groups is None:
        raise ValueError(
            "X has no subjects and `groups` is not given. Index X by (subject, time), give it the columns "
            "'subject' and 'time', or pass `groups`."
        )
    labels = names if groups is None else column_or_1d(np.asarray(groups))
    codes, _ = pd.factorize(labels, sort=True)
    if (codes < 0).any():
        what = "subject" if groups is None else "group"
        raise ValueError(f"The {what} is missing in row {np.argmin(codes)}. Fill it in or drop the row.")
    if names is not None and groups is not None:
        spread = pd.Series(codes).groupby(names, sort=False).nunique()
        if spread.max() > 1:
            raise ValueError(
                f"Subject {spread.idxmax()} is in {spread.max()} of the `groups`, and could be on both sides "
                "of a split. Give each subject one group, such as that of their first visit."
            )
    return codes


def _classes(y: Any, n_rows: int) -> NDArray:
    """A class for each row; 0 where `y` is unknown. The values of a continuous `y` are all one class."""
    target = np.asarray(y)
    if y is None or target.size != n_rows:
        return np.zeros(n_rows, dtype=int)
    codes, labels = pd.factorize(target.ravel(), sort=True)
    labels = pd.Index(labels).infer_objects()
    too_many = labels.dtype.kind in "iufmM" and len(labels) > MAX_NUMBERED_CLASSES
    if too_many or (labels.dtype.kind == "f" and (labels != labels.round()).any()):
        return np.where(codes < 0, 0, 1)
    return codes + 1


def _shuffled_by_stratum(strata: NDArray, rng: np.random.RandomState) -> NDArray:
    """Subjects in random order, with each stratum in one run: every k-th of them is a stratified sample."""
    stratum_place = rng.permutation(strata.max() + 1)
    subject_place = rng.permutation(len(strata))
    return np.argsort(stratum_place[strata] * len(strata) + subject_place)


def _evenly_spaced(n: int, size: int, rng: np.random.RandomState) -> NDArray:
    """`size` of `n` positions, each of which has the same chance."""
    return (np.arange(size) * n + rng.randint(n)) // size
