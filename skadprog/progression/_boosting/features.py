"""What the learners see: the stager's answers, and each subject's history."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from skadprog._numerics.records import Queries, Records
from skadprog._numerics.staging.history import History
from skadprog._numerics.staging.joint.answers import JointWarps
from skadprog._numerics.staging.joint.model import Prediction

HORIZON = 1.5  # timescales; the horizon at which risk is learned


@dataclass(frozen=True)
class Features:
    """One entry per row of some records. Time is in timescales, and markers are normal scores."""

    stage: NDArray  # time since onset and its interval, progress, rate, and last the logit of the risk
    context: NDArray  # time followed, and the covariates
    markers: NDArray  # (rows, markers, 4): last value, mean, slope, and the stager's denoised value

    @classmethod
    def join(cls, parts: list["Features"]) -> "Features":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, rows: NDArray) -> "Features":
        return Features(self.stage[rows], self.context[rows], self.markers[rows])

    def record(self, key: NDArray) -> NDArray:
        """The history of the `key` markers alone, with gaps: a second opinion, free of the stager's."""
        return np.hstack([self.context, *np.moveaxis(self.markers[:, key, :3], 2, 0)])

    def complete(self, key: NDArray) -> NDArray:
        """Everything about the `key` markers, without gaps, and each column of about unit size."""
        last, mean, slope, now = np.moveaxis(self.markers[:, key], 2, 0)
        unexplained = np.hstack([4 * (last - now), 4 * (mean - now), 2 * slope]).clip(-3, 3)
        return np.hstack([self.stage, self.context, now, np.nan_to_num(unexplained)])


def describe(
    warps: JointWarps, records: Records, queries: Queries | None = None
) -> tuple[Features, Prediction, NDArray]:
    """The features of every row, the answers to `queries`, and each row's log-posterior: one filter pass."""
    model, unit, n = warps.model, warps.forecasts.timescale, len(records.time)
    asked = Queries(np.arange(n), np.zeros(n), records.x)
    if queries is not None:
        asked = Queries(
            *(np.concatenate([getattr(asked, f), getattr(queries, f)]) for f in ("origin", "ahead", "x"))
        )
    posterior, time = np.empty((n, len(model.prior))), records.time
    prediction = model.predict(records, asked, posterior)
    stage = [
        warps.since_onset(posterior, time, np.array([0.5, 0.1, 0.9])) / unit,
        warps.warp(posterior, time) / [unit, 0.5],
        logit(warps.risk(posterior, time, np.array([HORIZON * unit])).clip(1e-3, 1 - 1e-3)) / 2,
    ]
    history = History.of(records, model.scores.forward(records.values).clip(-4, 4), unit)
    markers = np.stack([history.last, history.mean, history.slope, prediction.mean[:n]], axis=2)
    context = np.column_stack([np.minimum(time / unit, 10), records.x.clip(-4, 4)])
    return Features(np.hstack(stage), context, markers), prediction.take(slice(n, None)), posterior
