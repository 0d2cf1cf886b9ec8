"""Answers for subjects from a model that was moved away from them. All calibration and boosting use these."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.constants import (
    FORECASTS_PER_VISIT,
    MOST_FORECAST_VALUES,
    MOST_FORECASTS,
    MOST_VALUES_PER_SUBJECT,
    MOST_VISITS,
    SPARE_FORECASTS,
)
from skadprog._numerics.course.em import Fit
from skadprog._numerics.course.expectation import folds_of
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.posterior import Posterior, Prediction
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Queries, Records
from skadprog._numerics.workers import Workers


@dataclass(frozen=True)
class HeldOut:
    records: Records
    onsets: Onsets
    posterior: Posterior
    origin: NDArray  # per forecast, the row from which it is made
    target: NDArray  # and the later row that it predicts
    prediction: Prediction

    @classmethod
    def of(cls, fit: Fit, records: Records, onsets: Onsets, workers: Workers) -> "HeldOut":
        stride = len(records.spaced_rows()) // MOST_VISITS + 1
        folds = [fold[::stride] for fold in folds_of(len(records.counts))]
        n_markers = records.values.shape[1]
        most_forecasts = min(MOST_FORECASTS, MOST_FORECAST_VALUES // n_markers + SPARE_FORECASTS)
        per_fold = most_forecasts // len(folds)
        tasks = ((*fit.without(k), records.take(fold), per_fold) for k, fold in enumerate(folds))
        answers = list(workers.map(_answer, tasks, len(folds), "Calibrating"))

        # Each fold counts its rows from 0. Here they follow those of the folds before.
        origins = []
        targets = []
        n_rows = 0
        for answer in answers:
            origins.append(n_rows + answer.origin)
            targets.append(n_rows + answer.target)
            n_rows += len(answer.posterior.weights)

        subjects = np.concatenate(folds)
        return cls(
            records=records.take(subjects).thinned(),
            onsets=onsets.take(subjects),
            posterior=Posterior.join([answer.posterior for answer in answers]),
            origin=np.concatenate(origins),
            target=np.concatenate(targets),
            prediction=Prediction.join([answer.prediction for answer in answers]),
        )

    @property
    def truth(self) -> NDArray:
        """The values that were predicted."""
        return self.records.values[self.target]

    @property
    def n_measured(self) -> NDArray:
        """Per marker, the number of subjects who have a value of it."""
        measured = ~np.isnan(self.records.values)
        return np.logical_or.reduceat(measured, self.records.first).sum(axis=0)

    @property
    def weights(self) -> NDArray:
        """Per marker, the share of an independent observation that one of its forecasts is worth.

        A value counts once, however many visits it is predicted from. Of a subject's values only a few count.
        """
        measured = ~np.isnan(self.records.values)
        predicted = np.zeros(measured.shape, dtype=int)
        predicted[self.target] = measured[self.target]
        per_subject = np.add.reduceat(predicted, self.records.first)
        n_independent = np.minimum(per_subject, MOST_VALUES_PER_SUBJECT).sum(axis=0)
        n_forecasts = measured[self.target].sum(axis=0)
        return n_independent / np.maximum(n_forecasts, 1)


class _Answer(NamedTuple):
    """One fold's part of `HeldOut`."""

    posterior: Posterior
    origin: NDArray
    target: NDArray
    prediction: Prediction


def _answer(near: Course, far: Course, records: Records, most_forecasts: int) -> _Answer:
    """From the two courses of `Fit.without`. All visits are filtered, and the thinned are asked about."""
    origin, target = records.thinned().pairs(FORECASTS_PER_VISIT)
    n_forecasts = min(len(origin), most_forecasts)
    chosen = np.linspace(0, len(origin) - 1, n_forecasts).round().astype(int)
    origin, target = origin[chosen], target[chosen]

    rows = records.spaced_rows()
    _, prediction = far.predict(records, Queries.between(records, rows[origin], rows[target]))
    return _Answer(near.infer(records).take(rows), origin, target, prediction)
