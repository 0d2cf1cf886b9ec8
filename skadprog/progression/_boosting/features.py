"""What the learners see: the stager's answers, and each subject's history."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from skadprog._numerics.calibration.stager import Stager
from skadprog._numerics.course.model import Posterior, Rows
from skadprog._numerics.history import History
from skadprog._numerics.records import Records


@dataclass(frozen=True)
class Features(Rows):
    """One entry per row of some records. Time is in timescales, and markers are normal scores."""

    stage: NDArray  # time since onset and its interval, progress, rate, and last the logit of the risk
    context: NDArray  # time followed, and the covariates
    markers: NDArray  # (rows, markers, 4): last value, mean, slope, and the stager's denoised value

    @classmethod
    def of(cls, stager: Stager, records: Records, posterior: Posterior, horizon: float) -> "Features":
        course = stager.course
        unit = stager.course.dynamics.timescale
        risk = stager.hazards.incidence(stager.rates(records, posterior), np.array([horizon]))
        stage = [
            stager.since_seen(records, posterior, np.array([0.5, 0.1, 0.9])) / unit,
            course.warp(posterior.weights, records) / [unit, 0.5],
            logit(risk.clip(1e-3, 1 - 1e-3)) / 2,
        ]
        history = History.of(records, course.markers.forward(records.values).clip(-4, 4), unit)
        markers = np.stack([history.last, history.mean, history.slope, posterior.scores], axis=2)
        context = np.column_stack([np.minimum(records.time / unit, 10), records.x.clip(-4, 4)])
        return cls(np.hstack(stage), context, markers)

    def record(self, key: NDArray) -> NDArray:
        """The history of the `key` markers alone, with gaps: a second opinion, free of the stager's."""
        return np.hstack([self.context, *np.moveaxis(self.markers[:, key, :3], 2, 0)])

    def complete(self, key: NDArray) -> NDArray:
        """Everything about the `key` markers, without gaps, and each column of about unit size."""
        last, mean, slope, now = np.moveaxis(self.markers[:, key], 2, 0)
        unexplained = np.hstack([4 * (last - now), 4 * (mean - now), 2 * slope]).clip(-3, 3)
        return np.hstack([self.stage, self.context, now, np.nan_to_num(unexplained)])
