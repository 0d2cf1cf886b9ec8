"""Several learners' corrections to one of the stager's answers, weighted on held-out subjects."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from skadprog._numerics.calibration.stacking import stack_weights
from skadprog._numerics.workers import Workers

FEWEST_SUBJECTS = 20  # with fewer there is nothing to learn that the stager does not know
DECIMALS = 7  # trees must not split on the rounding errors of a change of unit


@dataclass(frozen=True)
class View:
    """What one learner gets. It learns `truth − start`; its answer is `start` plus what it predicts."""

    features: NDArray
    start: NDArray

    def take(self, rows: NDArray) -> "View":
        return View(self.features[rows], self.start[rows])


@dataclass(frozen=True)
class Stack:
    learners: list
    weights: NDArray  # of the answers in `base`, then of the learners

    @classmethod
    def learn(
        cls,
        learners: list,
        views: list[View],
        base: NDArray,
        truth: NDArray,
        subjects: NDArray,
        workers: Workers,
        *,
        power: int,
        n_folds: int,
    ) -> tuple["Stack", NDArray]:
        """The stack, and its out-of-fold answers.

        `base` holds answers that need no training, the stager's first. The loss is |error| ** `power`.
        """
        base = np.column_stack([base])
        n_subjects = len(np.unique(subjects))
        if n_subjects < FEWEST_SUBJECTS:
            only_the_stager = np.eye(base.shape[1])[0]
            return cls([], only_the_stager), base[:, 0]
        held_out = np.empty((len(truth), len(learners)))
        folds = dealt_in_turn(subjects, n_folds)
        # The fold past the last leaves nobody out, and gives the learners that are kept.
        jobs = list(product(range(n_folds, -1, -1), range(len(learners))))
        fitted = []
        tasks = ((learners[k], views[k].take(folds != fold), truth[folds != fold]) for fold, k in jobs)
        for (fold, k), learner in zip(jobs, workers.map(_fit, tasks, len(jobs), "Boosting"), strict=True):
            if fold == n_folds:
                fitted.append(learner)
            else:
                held_out[folds == fold, k] = _answer(learner, views[k].take(folds == fold))
        held_out = np.hstack([base, held_out])
        # A subject's errors are alike: count them as the geometric mean of one and of all.
        effective_size = np.sqrt(n_subjects * len(truth))
        weights = stack_weights(held_out, truth, effective_size, power)
        return cls(fitted, weights), held_out @ weights

    def __call__(self, views: list[View], base: NDArray) -> NDArray:
        answers = [_answer(learner, view) for learner, view in zip(self.learners, views, strict=False)]
        return np.column_stack([base, *answers]) @ self.weights


def dealt_in_turn(subjects: NDArray, n_folds: int) -> NDArray:
    """A fold for each row: that of its subject."""
    _, place = np.unique(subjects, return_inverse=True)
    return place % n_folds


def _fit(learner: Any, view: View, truth: NDArray) -> Any:
    features = view.features.round(DECIMALS)
    features[:, np.isnan(features).all(axis=0)] = 0  # histogram boosting cannot bin an empty column
    return clone(learner).fit(features, (truth - view.start).round(DECIMALS))


def _answer(learner: Any, view: View) -> NDArray:
    return view.start + learner.predict(view.features.round(DECIMALS))
