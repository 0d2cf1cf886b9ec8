"""A correction of each forecast's median, by a regression of held-out errors."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.constants import (
    FASTEST_RATE,
    FORECAST_SCORE_LIMIT,
    LONGEST_HORIZON,
    SHIFT_PENALTY,
    SOONEST_SHARE,
)
from skadprog._numerics.calibration.quantiles import within
from skadprog._numerics.calibration.ridge import median_regression
from skadprog._numerics.course.markers import Markers
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.posterior import Prediction


@dataclass(frozen=True)
class Shift:
    """How far each marker's median lies from the predicted mean, in predicted SDs.

    It takes up what the course leaves out: practice, a change of assay, a level that partly fades, noise that
    partly lasts, and groups whose markers drift apart.
    """

    coef: NDArray  # (markers, features)
    latest: NDArray  # the longest horizon, follow-up so far and total of the two in training, in timescales
    soonest: float = 0.0  # nearly all horizons in training were longer; before it, the shift fades out

    @classmethod
    def learn(cls, course: Course, held_out: Prediction, truth: NDArray, subject: NDArray) -> "Shift":
        timescale = course.dynamics.timescale
        latest = _times(held_out, timescale).max(axis=1, initial=0)
        features = _features(held_out, timescale, latest)
        errors = forecast_errors(course.markers, truth, held_out)
        errors[:, course.rated] = np.nan  # each has its `GradeMap`

        n_markers, n_features, _ = features.shape
        penalty = np.full(n_features, SHIFT_PENALTY)
        one_group = np.ones(n_features, dtype=int)
        coef = np.zeros((n_markers, n_features))
        for k in range(n_markers):
            known = ~np.isnan(errors[:, k])
            if known.any():
                design = features[k].compress(known, axis=1).T
                coef[k] = centred_regression(design, errors[known, k], subject[known], penalty, one_group)
        soonest = np.quantile(held_out.ahead, SOONEST_SHARE) if len(held_out.ahead) else 0.0
        return cls(coef, latest, float(soonest))

    @classmethod
    def crossed(cls, course: Course, held_out: Prediction, truth: NDArray, subject: NDArray) -> Prediction:
        """Each half of the subjects, shifted as the other half teaches. Their own errors would flatter it."""
        mean = held_out.mean.copy()
        even = subject % 2 == 0
        for half in even, ~even:
            shift = cls.learn(course, held_out.take(~half), truth[~half], subject[~half])
            mean[half] = shift(held_out.take(half), course.dynamics.timescale).mean
        return replace(held_out, mean=mean)

    def __call__(self, prediction: Prediction, timescale: float) -> Prediction:
        features = _features(prediction, timescale, self.latest)
        shift = (self.coef[:, None] @ features)[:, 0].T
        if self.soonest:
            shift *= np.minimum(prediction.ahead / self.soonest, 1)[:, None]
        return replace(prediction, mean=prediction.mean + prediction.spread * shift)


def centred_regression(
    design: NDArray, errors: NDArray, subject: NDArray, penalty: NDArray, groups: NDArray
) -> NDArray:
    """`median_regression`, in which the constant, which comes first, is penalised at the features' means."""
    centre = design.mean(axis=0)
    centre[0] = 0
    coef = median_regression(design - centre, errors, subject, penalty, groups)
    coef[0] -= centre @ coef
    return coef


def forecast_errors(markers: Markers, truth: NDArray, prediction: Prediction) -> NDArray:
    """(queries, markers), in predicted SDs. A value that gives only an interval gets a draw from it."""
    lower, upper = markers.observe(truth)
    return within(
        (lower - prediction.mean) / prediction.spread, (upper - prediction.mean) / prediction.spread
    )


def rate_feature(prediction: Prediction) -> NDArray:
    return np.minimum(prediction.rate, FASTEST_RATE) - 1


def _times(prediction: Prediction, timescale: float) -> NDArray:
    """(3, queries): the horizon, the follow-up so far, and their total."""
    return np.array([prediction.ahead, prediction.time, prediction.time + prediction.ahead]) / timescale


def _features(prediction: Prediction, timescale: float, latest: NDArray) -> NDArray:
    """(markers, features, queries). Each is bounded, so the correction cannot run away."""

    def limited(values: NDArray) -> NDArray:
        return np.ascontiguousarray(values.T).clip(-FORECAST_SCORE_LIMIT, FORECAST_SCORE_LIMIT)

    horizon, followed, total = np.minimum(_times(prediction, timescale), latest[:, None])
    far = np.sqrt(np.minimum(horizon, LONGEST_HORIZON))
    score = limited(prediction.mean)
    features = (
        1.0,
        far,
        score,
        score**2 / 2,
        limited(prediction.level) * far,
        limited((prediction.mean - prediction.now) / prediction.spread),
        np.log1p(followed),
        np.log1p(total),
        rate_feature(prediction),
        limited(prediction.surprise / prediction.spread),
        *(limited(prediction.x) * far),
    )
    return np.stack(np.broadcast_arrays(*features), axis=1)
