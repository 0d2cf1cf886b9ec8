"""What the learners see: the stager's answers, and each subject's history."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from skadprog._numerics.calibration.own_onset import OwnOnset
from skadprog._numerics.calibration.stager import Stager
from skadprog._numerics.course.posterior import Rows
from skadprog._numerics.history import History

STAGE_QUANTILES = np.array([0.5, 0.1, 0.9])  # of the time since onset
# What features are divided by, to be of about unit size for the linear learners.
RATE_UNIT = 0.5
LOG_ODDS_UNIT = 2
RESIDUAL_UNIT = 0.25
SLOPE_UNIT = 0.5
# Where they are cut off, so that no outlier steers those learners.
RISK_FLOOR = 1e-3
MOST_SCORE = 4
MOST_UNEXPLAINED = 3
MOST_TIME = 10


@dataclass(frozen=True)
class Features(Rows):
    """One entry per row of some records. Time is in timescales, and markers are normal scores."""

    stage: NDArray  # time since onset and its interval, progress, rate, and last the logit of the risk
    context: NDArray  # time followed, and the covariates
    markers: NDArray  # (rows, markers, 4): last value, mean, slope, and the stager's denoised value

    @classmethod
    def of(cls, stager: Stager, own: OwnOnset, horizon: float) -> "Features":
        """`own` must be without any boosting."""
        records = own.records
        posterior = own.posterior
        course = stager.course
        unit = course.dynamics.timescale
        risk = stager.hazards.incidence(own.rates, np.array([horizon]))
        stage = [
            stager.since_seen(own, STAGE_QUANTILES) / unit,
            course.warp(posterior.weights, records) / [unit, RATE_UNIT],
            logit(risk.clip(RISK_FLOOR, 1 - RISK_FLOOR)) / LOG_ODDS_UNIT,
        ]
        scores = course.markers.forward(records.values).clip(-MOST_SCORE, MOST_SCORE)
        history = History.of(records, scores, unit)
        markers = np.stack([history.last, history.mean, history.slope, posterior.scores], axis=2)
        followed = np.minimum(records.time / unit, MOST_TIME)
        context = np.column_stack([followed, records.x.clip(-MOST_SCORE, MOST_SCORE)])
        return cls(np.hstack(stage), context, markers)

    @property
    def since_onset(self) -> NDArray:
        """The stager's median."""
        return self.stage[:, 0]

    @property
    def log_odds(self) -> NDArray:
        """Of the stager's risk."""
        return LOG_ODDS_UNIT * self.stage[:, -1]

    def record(self, key: NDArray) -> NDArray:
        """The history of the `key` markers alone, with gaps: a second opinion, free of the stager's."""
        last, mean, slope, _ = np.moveaxis(self.markers[:, key], 2, 0)
        return np.hstack([self.context, last, mean, slope])

    def complete(self, key: NDArray) -> NDArray:
        """Everything about the `key` markers, without gaps, and each column of about unit size."""
        last, mean, slope, now = np.moveaxis(self.markers[:, key], 2, 0)
        unexplained = np.hstack(
            [(last - now) / RESIDUAL_UNIT, (mean - now) / RESIDUAL_UNIT, slope / SLOPE_UNIT]
        )
        unexplained = unexplained.clip(-MOST_UNEXPLAINED, MOST_UNEXPLAINED)
        return np.hstack([self.stage, self.context, now, np.nan_to_num(unexplained)])
