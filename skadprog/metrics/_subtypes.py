"""Whether subtypes are found again in other people."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.utils import _safe_indexing, check_scalar

from skadprog._numerics.workers import Workers
from skadprog._pipelines import last_step
from skadprog._table.visits import as_visits
from skadprog.model_selection import SubjectShuffleSplit
from skadprog.progression import DiseaseCourseMixture


def subtype_replication(
    estimator: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    reference: ArrayLike | None = None,
    n_splits: int = 5,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Fit each half of the subjects on its own, and see whether the two models give patients one subtype.

    Both models assign every patient at their last visit. Those who were the reference throughout are left
    out of the comparison, since they have no subtype yet.

    Parameters
    ----------
    estimator : DiseaseCourseMixture, or a pipeline that ends with one
        With two subtypes or more. It is cloned.
    X : visit table
        As for `fit`.
    y : array-like of shape (n_visits,), default=None
        The labels that hold `reference_label`. Each keeps its share in both halves.
    reference : array-like of shape (n_visits,), default=None
        True for the healthy rows, in place of `y`. A pipeline needs `y`.
    n_splits : int, default=5
        Random splits into halves.
    n_jobs : int, default=None
        Splits to fit side by side. The result does not depend on it.
    random_state : int, RandomState or None, default=0
        Seed of the splits.

    Returns
    -------
    replication : DataFrame
        A row per split. ``agreement`` is the share of patients with the same subtype, under the best matching
        of the two models' numbers. ``adjusted_rand`` is 0 for chance and 1 for full agreement. Judge by the
        latter, since two models agree well if each puts nearly everyone into one subtype.

    Examples
    --------
    >>> from skadprog.datasets import make_cohort
    >>> cohort = make_cohort(600, max_visits=1, n_subtypes=2, random_state=0)
    >>> X, dx = cohort.visits[cohort.volumes], cohort.visits["dx"]
    >>> course = DiseaseCourseMixture(2, reference_label="CN", n_init=3)
    >>> subtype_replication(course, X, dx, n_splits=1).columns.tolist()
    ['agreement', 'adjusted_rand']
    """
    check_scalar(n_splits, "n_splits", Integral, min_val=1)
    mixture, _ = last_step(estimator)
    visits = as_visits(X)
    if not isinstance(mixture, DiseaseCourseMixture) or mixture.n_subtypes in (1, "auto"):
        raise ValueError(
            f"`estimator` must be a DiseaseCourseMixture of 2 or more subtypes; got {mixture!r}. "
            'After "auto", set `n_subtypes` to the `n_subtypes_` that it found.'
        )
    if reference is not None and mixture is not estimator:
        raise ValueError(
            "A pipeline or search takes no `reference` here. Give `y`, and set `reference_label`."
        )
    healthy = mixture._reference(visits, y, reference)
    patients = np.bincount(visits.subject, ~healthy) > 0
    judged = visits.last[patients]
    splitter = SubjectShuffleSplit(n_splits, test_size=0.5, random_state=random_state)
    labels: dict[str, Any] = {}
    if reference is not None:
        labels["reference"] = healthy
    elif y is not None:
        labels["y"] = y
    splits = splitter.split(X, healthy, visits.subject if visits.keys is None else None)
    tasks = ((estimator, X, labels, halves, judged) for halves in splits)
    rows = Workers(n_jobs).map(_compare, tasks, n_splits, "Splits")
    return pd.DataFrame(rows, columns=["agreement", "adjusted_rand"]).rename_axis("split")


def _compare(estimator: Any, X: Any, labels: dict, halves: tuple, judged: NDArray) -> tuple[float, float]:
    found = []
    for rows in halves:
        own = {name: _safe_indexing(values, rows) for name, values in labels.items()}
        with warnings.catch_warnings():  # half of a cohort may not show a gap that the whole has
            warnings.filterwarnings("ignore", "These subtypes are not distinct")
            model = clone(estimator).fit(_safe_indexing(X, rows), **own)
        found.append(model.predict(X)[judged])
    counts = contingency_matrix(*found)
    best_matching = linear_sum_assignment(counts, maximize=True)
    agreement = counts[best_matching].sum() / len(judged)
    return agreement, adjusted_rand_score(*found)
