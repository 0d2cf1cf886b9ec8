"""From the predicted mean and spread of a score to a distribution that holds on new subjects."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.utils import gen_batches

from skadprog._numerics.calibration.constants import (
    HALF_NORMAL_MEAN,
    HALF_NORMAL_SHAPE,
    LARGEST_ERROR,
    LONGEST_HORIZON,
    LONGEST_SPREAD_STEP,
    MEAN_NODES,
    MOST_NODE_VALUES,
    OVERALL_SPREAD_PENALTY,
    SHORTEST_SPREAD_HORIZON,
    SPREAD_PENALTY,
    SPREAD_ROUNDS,
    SPREAD_SCORE_LIMIT,
)
from skadprog._numerics.calibration.grades import GradeMap
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.quantiles import QuantileMap, around
from skadprog._numerics.calibration.shift import forecast_errors, rate_feature
from skadprog._numerics.course.constants import LEVEL_ROUNDING
from skadprog._numerics.course.markers import Markers
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.posterior import Prediction
from skadprog._numerics.normal import density
from skadprog._numerics.records import newness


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
        timescale = course.dynamics.timescale
        truth = held.truth
        weights = held.weights
        n_measured = held.n_measured
        errors = forecast_errors(course.markers, truth, held_out)
        features = _spread_features(held_out, timescale)

        # Akaike: a fit of p terms to n people errs more on new ones, by 1 + 2p/n in variance.
        expected = np.sqrt(1 + 2 * len(course.dynamics.coef) / np.maximum(n_measured, 1))
        coef = _spread_coef(features, errors.T, weights, expected)
        below, above = _spread_factors(features, coef)
        rescaled = errors / np.where(errors < 0, below, above)
        shape = QuantileMap.learn(rescaled, weights).with_tails(n_measured)

        grades = [GradeMap.learn(course, place, held_out, truth) for place in range(len(course.rated))]
        return cls(course.markers, coef, shape, timescale, tuple(grades))

    def quantiles(self, prediction: Prediction, q: NDArray) -> NDArray:
        """(queries, q, markers). The median of a coarse marker is one of its levels.

        Other quantiles are rounded only for grades, since an interval that ends on levels covers too much.
        """
        markers = self.markers
        z = ndtri(np.append(q, 0.5))[:, None]
        values = markers.inverse(self.scores(prediction, z))
        if markers.graded.any():
            values = np.where(markers.graded, markers.nearest_level(values), values)
        median = markers.nearest_level(values[:, -1:])
        return around(median, values[:, :-1], q[:, None])

    def mean(self, prediction: Prediction) -> NDArray:
        """(queries, markers)."""
        weights = density(MEAN_NODES)
        weights /= weights.sum()
        mean = np.empty(prediction.mean.shape)
        n_queries, n_markers = prediction.mean.shape
        for some in gen_batches(n_queries, MOST_NODE_VALUES // (len(weights) * n_markers) + 1):
            scores = self.scores(prediction.take(some), MEAN_NODES[:, None])
            mean[some] = weights @ self.markers.inverse(scores)
        if self.markers.graded.any():
            spreads = self._spreads(prediction)
            for k in np.flatnonzero(self.markers.graded).tolist():
                levels = self.markers.levels(k)
                mean[:, k] = self._chances(prediction, spreads, k, levels[1:]) @ levels
        return mean

    def chances(self, prediction: Prediction, marker: int, edges: NDArray) -> NDArray:
        """(queries, edges + 1): that the measured value lies below the edges, or from each to the next."""
        return self._chances(prediction, self._spreads(prediction), marker, edges)

    def scores(self, prediction: Prediction, z: NDArray) -> NDArray:
        """The scores (queries, k, markers) whose ranks are those of the standard normal `z`."""
        errors = self.shape.at(z)
        below, above = self._spreads(prediction)[:, :, None]
        scores = prediction.mean[:, None] + np.where(errors < 0, below, above) * errors
        z = np.broadcast_to(z, scores.shape)
        for grades in self.grades:
            k = grades.marker
            levels = grades.at(prediction, z[..., k])
            scores[..., k] = np.interp(levels, self.markers.values[k], self.markers.scores[k])
        return scores

    def _chances(self, prediction: Prediction, spreads: NDArray, marker: int, edges: NDArray) -> NDArray:
        for grades in self.grades:
            if grades.marker == marker:
                # The nudge puts a level that lies on an edge into the band above it.
                band = np.searchsorted(edges, grades.levels + LEVEL_ROUNDING * self.markers.step[marker])
                return grades.chances(prediction) @ np.eye(len(edges) + 1)[band]

        away = self.markers.least_scores(marker, edges) - prediction.mean[:, marker, None]
        lower_spread, upper_spread = spreads[..., marker, None]
        below = self.shape.below(away / np.where(away < 0, lower_spread, upper_spread), marker)
        below[away == -np.inf] = 0
        below[away == np.inf] = 1
        return np.diff(below, prepend=0, append=1)

    def _spreads(self, prediction: Prediction) -> NDArray:
        """(2, queries, markers): below and above the median."""
        features = _spread_features(prediction, self.timescale)
        return prediction.spread * _spread_factors(features, self.coef)


def _spread_features(prediction: Prediction, timescale: float) -> NDArray:
    """(markers, queries, features)."""
    score = prediction.mean.T.clip(-SPREAD_SCORE_LIMIT, SPREAD_SCORE_LIMIT)
    horizon = np.clip(prediction.ahead / timescale, SHORTEST_SPREAD_HORIZON, LONGEST_HORIZON)
    features = (
        1.0,
        score,
        score**2 / 2,
        rate_feature(prediction),
        np.log(horizon),
        2 * prediction.unsure.T,
        newness(prediction.time, timescale),
    )
    return np.stack(np.broadcast_arrays(*features), axis=-1)


def _spread_factors(features: NDArray, coef: NDArray) -> NDArray:
    """(2, queries, markers)."""
    logs = (features @ coef[..., None])[..., 0]
    return np.exp(logs.mT)


def _spread_coef(features: NDArray, errors: NDArray, weights: NDArray, expected: NDArray) -> NDArray:
    """(2, markers, features), from `errors` (markers, queries).

    Both sides together are shrunk towards the `expected` factor, and then each side towards both.
    """
    sizes = np.abs(errors) / HALF_NORMAL_MEAN
    both = _gamma_regression(features, sizes / expected[:, None], weights, OVERALL_SPREAD_PENALTY)
    both[:, 0] += np.log(expected)
    sizes /= np.exp(np.vecdot(features, both[:, None]))
    below = _gamma_regression(features, np.where(errors < 0, sizes, np.nan), weights, SPREAD_PENALTY)
    above = _gamma_regression(features, np.where(errors > 0, sizes, np.nan), weights, SPREAD_PENALTY)
    return both + np.array([below, above])


def _gamma_regression(
    features: NDArray, sizes: NDArray, weights: NDArray, constant_penalty: float
) -> NDArray:
    """Log-linear means of the `sizes` (markers, queries), shrunk towards 1. A gap counts for nothing."""
    # scikit-learn's `GammaRegressor` fits one marker at a time, and takes twice as long as this or more.
    n_markers, _, n_features = features.shape
    shapes = HALF_NORMAL_SHAPE * weights[:, None] * ~np.isnan(sizes)
    sizes = np.minimum(np.nan_to_num(sizes), LARGEST_ERROR)
    penalty = np.diag([constant_penalty] + [SPREAD_PENALTY] * (n_features - 1))
    information = (features.mT * shapes[:, None]) @ features + penalty
    coef = np.zeros((n_markers, n_features, 1))
    for _ in range(SPREAD_ROUNDS):
        residuals = sizes[..., None] * np.exp(features @ -coef) - 1
        gradient = features.mT @ (shapes[..., None] * residuals) - penalty @ coef
        coef += np.linalg.solve(information, gradient).clip(-LONGEST_SPREAD_STEP, LONGEST_SPREAD_STEP)
    return coef[..., 0]
