"""Answers for subjects from a model that was moved away from them. All calibration and boosting use these."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.em import Fit, folds_of
from skadprog._numerics.course.model import Course, Posterior, Prediction
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Queries, Records
from skadprog._numerics.workers import Workers

# More visits, forecasts, or forecasts times markers than these would add time and no accuracy.
MOST_ROWS, MOST_PAIRS, MOST_CELLS = 30_000, 15_000, 500_000


@dataclass(frozen=True)
class HeldOut:
    records: Records
    onsets: Onsets
    posterior: Posterior
    origin: NDArray  # the rows from which later ones are predicted
    target: NDArray
    prediction: Prediction

    @classmethod
    def of(cls, fit: Fit, records: Records, onsets: Onsets, workers: Workers) -> "HeldOut":
        stride = len(records.spaced_rows()) // MOST_ROWS + 1
        folds = [fold[::stride] for fold in folds_of(len(records.counts))]
        most = min(MOST_PAIRS, MOST_CELLS // records.values.shape[1] + 1000) // len(folds)
        tasks = ((*fit.without(k), records.take(fold), most) for k, fold in enumerate(folds))
        posteriors, origins, targets, predictions = zip(
            *workers.map(_answer, tasks, len(folds), "Calibrating"), strict=True
        )
        offsets = np.cumsum([0, *(len(each.weights) for each in posteriors[:-1])]).repeat(
            [*map(len, origins)]
        )
        origin, target = (np.concatenate(rows) + offsets for rows in (origins, targets))
        subjects = np.concatenate(folds)
        held = records.take(subjects).thinned(), onsets.take(subjects)
        return cls(
            *held, Posterior.join(list(posteriors)), origin, target, Prediction.join(list(predictions))
        )

    @property
    def truth(self) -> NDArray:
        """The values that were predicted."""
        return self.records.values[self.target]

    @property
    def n_measured(self) -> NDArray:
        """The subjects who have a value of each marker."""
        return np.logical_or.reduceat(~np.isnan(self.records.values), self.records.first).sum(axis=0)

    @property
    def weights(self) -> NDArray:
        """What one forecast of each marker counts for. A value counts once, and a subject twice at most."""
        measured = ~np.isnan(self.records.values)
        values = measured * np.isin(np.arange(len(measured)), self.target)[:, None]
        independent = np.add.reduceat(values, self.records.first, dtype=int).clip(max=2).sum(axis=0)
        return independent / np.maximum(measured[self.target].sum(axis=0), 1)


def _answer(
    near: Course, far: Course, records: Records, most: int
) -> tuple[Posterior, NDArray, NDArray, Prediction]:
    """All visits are filtered, but only those of the thinned records are asked about."""
    rows, (origin, target) = records.spaced_rows(), records.thinned().pairs(3)
    some = np.linspace(0, len(origin) - 1, min(len(origin), most)).round().astype(int)
    origin, target = origin[some], target[some]
    _, prediction = far.predict(records, Queries.between(records, rows[origin], rows[target]))
    return near.infer(records).take(rows), origin, target, prediction
