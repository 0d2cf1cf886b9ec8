"""From the predicted mean and spread of a score to a distribution that holds on new subjects."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from skadprog._numerics.calibration.quantiles import QuantileMap, around, within
from skadprog._numerics.calibration.ridge import median_regression
from skadprog._numerics.course.markers import Markers
from skadprog._numerics.course.model import Prediction

SHIFT_PENALTY, SPREAD_PENALTY = 30.0, 60.0
_NODES = np.linspace(-4, 4, 49)
MEAN_LEVELS, MEAN_WEIGHTS = ndtr(_NODES), np.exp(-0.5 * _NODES**2) / np.exp(-0.5 * _NODES**2).sum()


@dataclass(frozen=True)
class Shift:
    """How far each marker's median lies from the predicted mean, in predicted SDs.

    It takes up what the course leaves out: practice, a change of assay, a level that partly fades.
    """

    coef: NDArray  # (markers, features)
    latest: NDArray  # the longest horizon, follow-up so far and total of the two in training, in timescales

    @classmethod
    def learn(
        cls, markers: Markers, held_out: Prediction, truth: NDArray, subject: NDArray, timescale: float
    ) -> "Shift":
        latest = _times(held_out, timescale).max(axis=1, initial=0)
        features, errors = _shift_features(held_out, timescale, latest), _errors(markers, truth, held_out)
        coef, size = np.zeros(features.shape[::2]), features.shape[-1]
        for k in np.flatnonzero((errors == errors).any(axis=0)):
            known = ~np.isnan(errors[:, k])
            centre = features[k, known].mean(axis=0) * (np.arange(size) > 0)
            penalty, groups = np.full(size, SHIFT_PENALTY), np.ones(size, dtype=int)
            coef[k] = median_regression(
                features[k, known] - centre, errors[known, k], subject[known], penalty, groups
            )
            coef[k, 0] -= centre @ coef[k]
        return cls(coef, latest)

    def __call__(self, prediction: Prediction, timescale: float) -> Prediction:
        shift = np.vecdot(_shift_features(prediction, timescale, self.latest), self.coef[:, None]).T
        return replace(prediction, mean=prediction.mean + prediction.spread * shift)


@dataclass(frozen=True)
class ForecastMap:
    """The spread is rescaled by the predicted score, the rate and the horizon; `shape` does the rest."""

    markers: Markers
    coef: NDArray  # (markers, features), of the log of the spread's factor
    shape: QuantileMap
    timescale: float

    @classmethod
    def learn(
        cls, markers: Markers, held_out: Prediction, truth: NDArray, weight: float, timescale: float
    ) -> "ForecastMap":
        """`truth` holds the values that were predicted, each of which counts as `weight` independent ones."""
        sizes = np.abs(_errors(markers, truth, held_out)).T / np.sqrt(2 / np.pi)
        coef = _gamma_regression(_spread_features(held_out, timescale), sizes, weight)
        scaled = cls(markers, coef, QuantileMap(np.empty(0)), timescale)
        errors = _errors(markers, truth, replace(held_out, spread=scaled.spread(held_out)))
        return replace(scaled, shape=QuantileMap.learn(errors, weight))

    def spread(self, prediction: Prediction) -> NDArray:
        features = _spread_features(prediction, self.timescale)
        return prediction.spread * np.exp(np.vecdot(features, self.coef[:, None]).T)

    def quantiles(self, prediction: Prediction, q: NDArray) -> NDArray:
        """(queries, q, markers). The median of a coarse marker is one of its levels.

        Other quantiles are not rounded, since an interval whose ends are levels covers more than it says.
        """
        values = self.markers.inverse(self._scores(prediction, np.append(q, 0.5)))
        return around(self.markers.nearest_level(values[:, -1:]), values[:, :-1], q[:, None])

    def mean(self, prediction: Prediction) -> NDArray:
        """(queries, markers)."""
        markers, spread = self.markers, self.spread(prediction)
        mean = MEAN_WEIGHTS @ markers.inverse(self._scores(prediction, MEAN_LEVELS))
        for k in np.flatnonzero(markers.graded).tolist():
            lowest, highest = markers.nearest_level(
                markers.inverse(np.outer([-5, 5], np.ones(len(markers.step))))
            )[:, k]
            edges = np.interp(
                np.arange(lowest + markers.step[k] / 2, highest, markers.step[k]),
                markers.values[k],
                markers.scores[k],
            )
            below = self.shape.below((edges - prediction.mean[:, k, None]) / spread[:, k, None], k)
            mean[:, k] = highest - markers.step[k] * below.sum(axis=1)
        return mean

    def moments(self, prediction: Prediction) -> tuple[NDArray, NDArray]:
        """The mean and SD of the calibrated scores."""
        errors, spread = self.shape(MEAN_LEVELS), self.spread(prediction)
        centre = MEAN_WEIGHTS @ errors
        return prediction.mean + spread * centre, spread * np.sqrt(MEAN_WEIGHTS @ (errors - centre) ** 2)

    def _scores(self, prediction: Prediction, q: NDArray) -> NDArray:
        return prediction.mean[:, None] + self.spread(prediction)[:, None] * self.shape(q)


def _errors(markers: Markers, truth: NDArray, prediction: Prediction) -> NDArray:
    return within(*((end - prediction.mean) / prediction.spread for end in markers.observe(truth)))


def _times(prediction: Prediction, timescale: float) -> NDArray:
    return np.array([prediction.ahead, prediction.time, prediction.time + prediction.ahead]) / timescale


def _shift_features(prediction: Prediction, timescale: float, latest: NDArray) -> NDArray:
    """(markers, queries, features). Each is bounded, so the correction cannot run away."""
    ahead, *since = np.minimum(_times(prediction, timescale), latest[:, None])
    far, score, level = (
        np.sqrt(np.minimum(ahead, 3)),
        prediction.mean.T.clip(-3, 3),
        prediction.level.T.clip(-3, 3),
    )
    change = ((prediction.mean - prediction.now) / prediction.spread).T.clip(-3, 3)
    features = (
        1.0,
        far,
        score,
        score**2 / 2,
        level * far,
        change,
        *np.log1p(since),
        np.minimum(prediction.rate, 2.6) - 1,
    )
    return np.stack(np.broadcast_arrays(*features), axis=-1)


def _spread_features(prediction: Prediction, timescale: float) -> NDArray:
    score, rate = prediction.mean.T.clip(-2.5, 2.5), np.minimum(prediction.rate, 2.6) - 1
    horizon = np.log(np.clip(prediction.ahead / timescale, 0.1, 3))
    return np.stack(
        np.broadcast_arrays(1.0, score, score**2 / 2, rate, horizon, prediction.unsure.T), axis=-1
    )


def _gamma_regression(features: NDArray, size: NDArray, weight: float) -> NDArray:
    """Log-linear means of `size` (markers, queries), shrunk towards 1."""
    shape = 1.7 * weight * ~np.isnan(size)  # |N(0, 1)| is about a gamma of that shape
    size, coef = np.minimum(np.nan_to_num(size), 5), np.zeros((len(size), features.shape[-1], 1))
    information = (features.mT * shape[:, None]) @ features + SPREAD_PENALTY * np.eye(features.shape[-1])
    for _ in range(6):
        pull = shape[..., None] * (size[..., None] * np.exp(-features @ coef) - 1)
        coef += np.linalg.solve(information, features.mT @ pull - SPREAD_PENALTY * coef).clip(-0.5, 0.5)
    return coef[..., 0]
