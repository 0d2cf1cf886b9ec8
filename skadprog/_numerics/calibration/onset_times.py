"""The time of onset, for someone whose onset the study will see."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.landmarks import MARKER, feature_kinds, visit_features
from skadprog._numerics.calibration.quantiles import QuantileMap, histogram_quantiles
from skadprog._numerics.calibration.ridge import median_regression
from skadprog._numerics.course.em import N_FOLDS
from skadprog._numerics.course.model import Course

BINS = 128
USUAL = np.array([0.0, 30.0, 100.0])  # penalties: none, of the state and covariates, and of the markers
MIDDLE = ndtr(np.array([0.0, -1.0, 1.0]))


@dataclass(frozen=True)
class OnsetTimes:
    """Such people are a selection: most were free of it at entry, and reached it while they were followed.

    Weighting each time of onset by how often it is seen, relative to the cohort, turns the whole cohort's
    prior into theirs. A regression on the visit then moves the median, and `levels` sets the width.
    """

    edges: NDArray
    kernel: NDArray  # (states, bins)
    final: bool  # nobody is seen after onset, as with death
    timescale: float
    coef: NDArray
    levels: QuantileMap

    @classmethod
    def learn(cls, course: Course, held: HeldOut) -> "OnsetTimes":
        records, onsets = held.records, held.onsets
        rows = onsets.seen[records.subject]
        subject, features = records.subject[rows], visit_features(course, records, held.posterior)[rows]
        known = held.posterior.weights[rows], records.time[rows], features, onsets.time[subject]
        cohort = course.prior.weights(records.x[records.first]).mean(axis=0)

        def fitted(some: NDArray) -> OnsetTimes:
            return cls._fit(course, cohort, onsets.final, subject[some], *(each[some] for each in known))

        # The width must come from subjects who shaped neither the weights of the times nor the regression.
        fold, levels = np.unique(subject, return_inverse=True)[1] % N_FOLDS, np.full(len(subject), np.nan)
        for k in range(fold.max() + 1 if fold.any() else 0):
            levels[fold == k] = fitted(fold != k)._level(*(each[fold == k] for each in known))
        errors, weight = (
            ndtri(levels.clip(1e-5, 1 - 1e-5))[:, None],
            min(2 * onsets.seen.sum() / len(levels), 1),
        )
        return replace(fitted(fold >= 0), levels=QuantileMap.learn(errors, weight))

    @classmethod
    def _fit(
        cls, course: Course, cohort: NDArray, final: bool, subject: NDArray, *known: NDArray
    ) -> "OnsetTimes":
        (weights, time, features, onset), timescale = known, course.dynamics.timescale
        times = onset[np.unique(subject, return_index=True)[1]]
        low, high = np.quantile(times, [0.005, 0.995])
        edges = np.linspace(low - 2.5 * timescale, high + 2.5 * timescale, BINS + 1)
        kernel = np.maximum(np.diff(course.states.onset_by(edges), axis=0).T, 0) + 1e-100
        width = max(0.5 * times.std() * len(times) ** -0.2, edges[1] - edges[0])
        seen = np.exp(-0.5 * (np.subtract.outer((edges[1:] + edges[:-1]) / 2, times) / width) ** 2).sum(
            axis=1
        )
        if low > 0:  # keep the sharp edge of "free of it at entry"
            seen[edges[1:] <= 0] = 0
        kernel *= seen / seen.sum() / (cohort @ kernel + 1e-6) + 0.003
        self = cls(edges, kernel, final, timescale, np.empty(0), QuantileMap(np.empty(0)))

        middle, spread, design = self._design(self._mass(weights, time), time, features)
        centre = design.mean(axis=0) * (np.arange(design.shape[1]) > 0)
        kinds = np.append([1, 1], 1 + (feature_kinds(course) == MARKER))
        coef = median_regression(
            design - centre, (time - onset - middle) / spread, subject, USUAL[kinds], kinds
        )
        coef[0] -= centre @ coef
        return replace(self, coef=coef)

    def _level(self, weights: NDArray, time: NDArray, features: NDArray, onset: NDArray) -> NDArray:
        """The quantile at which the true time since `onset` lies, before `levels` has a say."""
        mass = self._mass(weights, time)
        _, spread, design = self._design(mass, time, features)
        moved = onset + spread * (design @ self.coef)
        return np.vecdot(mass, np.clip((self.edges[1:] - moved[:, None]) / np.diff(self.edges), 0, 1))

    def since(self, weights: NDArray, time: NDArray, features: NDArray, q: NDArray) -> NDArray:
        """Quantiles (rows, q) of the time since onset."""
        mass = self._mass(weights, time)
        _, spread, design = self._design(mass, time, features)
        since = (
            self._quantiles(mass, time, ndtr(self.levels(q)[:, 0].clip(-6, 6)))
            + (spread * (design @ self.coef))[:, None]
        )
        return np.minimum(since, 0) if self.final else since

    def _mass(self, weights: NDArray, time: NDArray) -> NDArray:
        mass = weights @ self.kernel
        if self.final:
            mass = mass * np.clip((self.edges[1:] - time[:, None]) / np.diff(self.edges), 1e-100, 1)
        return mass / mass.sum(axis=1, keepdims=True)

    def _quantiles(self, mass: NDArray, time: NDArray, q: NDArray) -> NDArray:
        return time[:, None] - histogram_quantiles(mass, self.edges, 1 - q)

    def _design(self, mass: NDArray, time: NDArray, features: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        middle, low, high = self._quantiles(mass, time, MIDDLE).T
        return (
            middle,
            (high - low) / 2,
            np.column_stack([np.ones(len(time)), np.arcsinh(middle / self.timescale), features]),
        )
