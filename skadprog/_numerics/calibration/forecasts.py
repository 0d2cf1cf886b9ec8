"""From the predicted mean and spread of a score to a distribution that holds on new subjects."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skadprog._numerics.calibration.grades import GradeMap
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.quantiles import QuantileMap, around, within
from skadprog._numerics.calibration.ridge import median_regression
from skadprog._numerics.course.markers import Markers
from skadprog._numerics.course.model import Course, Prediction
from skadprog._numerics.normal import density
from skadprog._numerics.records import newness

SHIFT_PENALTY, SPREAD_PENALTY = 30.0, 60.0
LEVEL_PENALTY = 10.0  # of the spread's overall factor, which for a rare marker is often a third off
MEAN_NODES = np.linspace(-4, 4, 49)
MEAN_LEVELS = ndtr(MEAN_NODES)
MEAN_WEIGHTS = density(MEAN_NODES) / density(MEAN_NODES).sum()


@dataclass(frozen=True)
class Shift:
    """How far each marker's median lies from the predicted mean, in predicted SDs.

    It takes up what the course leaves out: practice, a change of assay, a level that partly fades, noise that
    partly lasts, and groups whose markers drift apart.
    """

    coef: NDArray  # (markers, features)
    latest: NDArray  # the longest horizon, follow-up so far and total of the two in training, in timescales

    @classmethod
    def learn(cls, course: Course, held_out: Prediction, truth: NDArray, subject: NDArray) -> "Shift":
        timescale = course.dynamics.timescale
        latest = _times(held_out, timescale).max(axis=1, initial=0)
        features = _shift_features(held_out, timescale, latest)
        errors = _errors(course.markers, truth, held_out)
        errors[:, course.rated] = np.nan  # each has its `GradeMap`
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

    @classmethod
    def crossed(cls, course: Course, held_out: Prediction, truth: NDArray, subject: NDArray) -> Prediction:
        """Each half of the subjects, shifted as the other half teaches. Their own errors would flatter it."""
        mean = held_out.mean.copy()
        for half in subject % 2 == 0, subject % 2 == 1:
            shift = cls.learn(course, held_out.take(~half), truth[~half], subject[~half])
            mean[half] = shift(held_out.take(half), course.dynamics.timescale).mean
        return replace(held_out, mean=mean)

    def __call__(self, prediction: Prediction, timescale: float) -> Prediction:
        shift = np.vecdot(_shift_features(prediction, timescale, self.latest), self.coef[:, None]).T
        return replace(prediction, mean=prediction.mean + prediction.spread * shift)


@dataclass(frozen=True)
class ForecastMap:
    """The spread is rescaled below and above the median, and `shape` does the rest."""

    markers: Markers
    coef: NDArray  # (2, markers, features), of the log of the spread's factor
    shape: QuantileMap
    timescale: float
    grades: tuple[GradeMap, ...] = ()  # these markers have a distribution of their own

    @classmethod
    def learn(cls, course: Course, held_out: Prediction, held: HeldOut) -> "ForecastMap":
        """From better predictions than `held` has, of the same values."""
        markers, timescale = course.markers, course.dynamics.timescale
        truth, weight = held.truth, held.weights
        features, errors = _spread_features(held_out, timescale), _errors(markers, truth, held_out).T
        sizes = np.abs(errors) / np.sqrt(2 / np.pi)
        # Akaike: a fit of p terms to n people errs more on new ones, by 1 + 2p/n in variance.
        expected = np.sqrt(1 + 2 * len(course.dynamics.coef) / np.maximum(held.n_measured, 1))
        both = _gamma_regression(features, sizes / expected[:, None], weight, LEVEL_PENALTY)
        both[:, 0] += np.log(expected)
        sizes /= np.exp(np.vecdot(features, both[:, None]))
        sides = [
            _gamma_regression(features, np.where(errors * side > 0, sizes, np.nan), weight, SPREAD_PENALTY)
            for side in (-1, 1)
        ]
        scaled = cls(markers, both + np.array(sides), QuantileMap(np.empty(0)), timescale)
        below, above = scaled._spreads(held_out) / held_out.spread
        shape = QuantileMap.learn(errors.T / np.where(errors.T < 0, below, above), weight)
        grades = [GradeMap.learn(course, place, held_out, truth) for place in range(len(course.rated))]
        return replace(scaled, shape=shape.with_tails(held.n_measured), grades=tuple(grades))

    def quantiles(self, prediction: Prediction, q: NDArray) -> NDArray:
        """(queries, q, markers). The median of a coarse marker is one of its levels.

        Other quantiles are rounded only for grades, since an interval that ends on levels covers too much.
        """
        values = self.markers.inverse(self.scores(prediction, ndtri(np.append(q, 0.5))[:, None]))
        if self.markers.graded.any():
            values = np.where(self.markers.graded, self.markers.nearest_level(values), values)
        return around(self.markers.nearest_level(values[:, -1:]), values[:, :-1], q[:, None])

    def mean(self, prediction: Prediction) -> NDArray:
        """(queries, markers)."""
        mean = MEAN_WEIGHTS @ self.markers.inverse(self.scores(prediction, MEAN_NODES[:, None]))
        graded = np.flatnonzero(self.markers.graded).tolist()
        spreads = self._spreads(prediction) if graded else np.empty(0)
        for k in graded:
            levels = self.markers.levels(k)
            mean[:, k] = self._chances(prediction, spreads, k, levels[1:]) @ levels
        return mean

    def chances(self, prediction: Prediction, marker: int, edges: NDArray) -> NDArray:
        """(queries, edges + 1): that the measured value lies below the edges, or from each to the next."""
        return self._chances(prediction, self._spreads(prediction), marker, edges)

    def scores(self, prediction: Prediction, z: NDArray) -> NDArray:
        """The scores (queries, k, markers) whose ranks are those of the standard normal `z`."""
        errors = self.shape.at(z)
        spreads = np.where(errors < 0, *self._spreads(prediction)[:, :, None])
        scores = prediction.mean[:, None] + spreads * errors
        z = np.broadcast_to(z, scores.shape)
        for grades in self.grades:
            k = grades.marker
            levels = grades.at(prediction, z[..., k])
            scores[..., k] = np.interp(levels, self.markers.values[k], self.markers.scores[k])
        return scores

    def _chances(self, prediction: Prediction, spreads: NDArray, marker: int, edges: NDArray) -> NDArray:
        for grades in self.grades:
            if grades.marker == marker:
                band = np.searchsorted(edges, grades.levels + 1e-6 * self.markers.step[marker])
                return grades.chances(prediction) @ np.eye(len(edges) + 1)[band]
        away = self.markers.least_scores(marker, edges) - prediction.mean[:, marker, None]
        below = self.shape.below(away / np.where(away < 0, *spreads[..., marker, None]), marker)
        return np.diff(np.where(np.isinf(away), away > 0, below), prepend=0, append=1)

    def _spreads(self, prediction: Prediction) -> NDArray:
        """(2, queries, markers)."""
        return prediction.spread * np.exp(
            (_spread_features(prediction, self.timescale) @ self.coef[..., None])[..., 0].mT
        )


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
        (prediction.surprise / prediction.spread).T.clip(-3, 3),
        *(prediction.x.T.clip(-3, 3) * far),
    )
    return np.stack(np.broadcast_arrays(*features), axis=-1)


def _spread_features(prediction: Prediction, timescale: float) -> NDArray:
    score, rate = prediction.mean.T.clip(-2.5, 2.5), np.minimum(prediction.rate, 2.6) - 1
    horizon = np.log(np.clip(prediction.ahead / timescale, 0.1, 3))
    new = newness(prediction.time, timescale)
    features = (1.0, score, score**2 / 2, rate, horizon, 2 * prediction.unsure.T, new)
    return np.stack(np.broadcast_arrays(*features), axis=-1)


def _gamma_regression(features: NDArray, size: NDArray, weight: NDArray, level_penalty: float) -> NDArray:
    """Log-linear means of `size` (markers, queries), shrunk towards 1."""
    shape = 1.7 * weight[:, None] * ~np.isnan(size)  # |N(0, 1)| is about a gamma of that shape
    size, coef = np.minimum(np.nan_to_num(size), 5), np.zeros((len(size), features.shape[-1], 1))
    penalty = np.diag([level_penalty] + [SPREAD_PENALTY] * (features.shape[-1] - 1))
    information = (features.mT * shape[:, None]) @ features + penalty
    for _ in range(6):
        pull = shape[..., None] * (size[..., None] * np.exp(features @ -coef) - 1)
        coef += np.linalg.solve(information, features.mT @ pull - penalty @ coef).clip(-0.5, 0.5)
    return coef[..., 0]
