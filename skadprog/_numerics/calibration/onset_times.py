"""The time of onset, for someone whose onset the study will see."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skadprog._numerics.calibration.landmarks import MARKER
from skadprog._numerics.calibration.quantiles import QuantileMap, histogram_quantiles
from skadprog._numerics.calibration.ridge import median_regression
from skadprog._numerics.calibration.stacking import stack_weights
from skadprog._numerics.course.em import N_FOLDS
from skadprog._numerics.course.model import Rows

BINS = 128
USUAL = np.array([0.0, 30.0, 100.0])  # penalties: none, of the state and covariates, and of the markers
MIDDLE = ndtr(np.array([0.0, -1.0, 1.0]))
NEVER_SEEN = 1e-4  # the weight of a time at which no onset was seen, where 1 is usual


@dataclass(frozen=True)
class Outlook(Rows):
    """What each visit says of its subject's own onset."""

    masses: NDArray  # (rows, 2, bins): by the threshold alone, and with the hazards for what is to come
    time: NDArray
    features: NDArray


@dataclass(frozen=True)
class OnsetTimes:
    """Such people are a selection: most were free of it at entry, and reached it while they were followed.

    Weighting each time of onset by how often it is seen, relative to the cohort, turns anyone's own
    distribution into theirs. A regression on the visit then moves the median, and `levels` sets the width.
    """

    edges: NDArray  # of the bins, from the first visit
    seen: NDArray  # (2, bins): the weights of an outlook's masses
    shares: NDArray  # in which those two are mixed
    timescale: float
    coef: NDArray
    levels: QuantileMap

    @classmethod
    def around(cls, onsets: NDArray, timescale: float) -> "OnsetTimes":
        """With bins for these times of onset, and nothing learned yet."""
        low, high = np.quantile(onsets, [0.005, 0.995])
        edges = np.linspace(low - 2.5 * timescale, high + 2.5 * timescale, BINS + 1)
        return cls(edges, np.empty(0), np.empty(0), timescale, np.empty(0), QuantileMap(np.empty(0)))

    def learn(
        self, cohort: NDArray, outlook: Outlook, onset: NDArray, subject: NDArray, kinds: NDArray
    ) -> "OnsetTimes":
        """From the visits of those whose `onset` was seen. `cohort` holds everyone's mean masses at entry."""
        _, first, which = np.unique(subject, return_index=True, return_inverse=True)
        mixed = self._weighted(cohort, onset[first])._mixed(outlook, onset, len(first))

        def fitted(rows: NDArray) -> OnsetTimes:
            weighted = mixed._weighted(cohort, onset[first[rows[first]]])
            return weighted._regressed(outlook.take(rows), onset[rows], subject[rows], kinds)

        # The width must come from subjects who shaped neither the weights of the times nor the regression.
        fold = which % N_FOLDS
        levels = np.full(len(subject), np.nan)
        for k in range(fold.max() + 1 if fold.any() else 0):
            levels[fold == k] = fitted(fold != k)._level(outlook.take(fold == k), onset[fold == k])
        errors = ndtri(levels.clip(1e-5, 1 - 1e-5))[:, None]
        weight = min(2 * len(first) / len(levels), 1)
        shape = QuantileMap.learn(errors, weight).with_tails(np.array([len(first)]))
        return replace(fitted(fold >= 0), levels=shape)

    def since(self, outlook: Outlook, q: NDArray) -> NDArray:
        """Quantiles (rows, q) of the time since onset."""
        mass = self.shares @ self._masses(outlook)
        _, spread, design = self._design(mass, outlook)
        since = self._quantiles(mass, outlook.time, ndtr(self.levels(q)[:, 0].clip(-6, 6)))
        return since + (spread * (design @ self.coef))[:, None]

    def _weighted(self, cohort: NDArray, onsets: NDArray) -> "OnsetTimes":
        edges = self.edges
        width = max(0.5 * onsets.std() * len(onsets) ** -0.2, edges[1] - edges[0])
        away = np.subtract.outer((edges[1:] + edges[:-1]) / 2, onsets) / width
        seen = np.exp(-0.5 * away**2).sum(axis=1)
        if np.quantile(onsets, 0.005) > 0:  # keep the sharp edge of "free of it at entry"
            seen[edges[1:] <= 0] = 0
        return replace(self, seen=seen / (seen.sum() + 1e-100) / (cohort + 1e-6) + NEVER_SEEN)

    def _mixed(self, outlook: Outlook, onset: NDArray, n_subjects: int) -> "OnsetTimes":
        masses = self._masses(outlook).swapaxes(0, 1)
        medians = np.hstack([self._quantiles(mass, outlook.time, MIDDLE[:1]) for mass in masses])
        errors = (medians - (outlook.time - onset)[:, None]) / self.timescale
        return replace(self, shares=stack_weights(errors, 0 * onset, np.sqrt(n_subjects * len(onset)), 1))

    def _regressed(self, outlook: Outlook, onset: NDArray, subject: NDArray, kinds: NDArray) -> "OnsetTimes":
        middle, spread, design = self._design(self.shares @ self._masses(outlook), outlook)
        centre = design.mean(axis=0) * (np.arange(design.shape[1]) > 0)
        groups = np.append([1, 1], 1 + (kinds == MARKER))
        errors = (outlook.time - onset - middle) / spread
        coef = median_regression(design - centre, errors, subject, USUAL[groups], groups)
        coef[0] -= centre @ coef
        return replace(self, coef=coef)

    def _level(self, outlook: Outlook, onset: NDArray) -> NDArray:
        """The quantile at which the true time since `onset` lies, before `levels` has a say."""
        mass = self.shares @ self._masses(outlook)
        _, spread, design = self._design(mass, outlook)
        moved = onset + spread * (design @ self.coef)
        return np.vecdot(mass, np.clip((self.edges[1:] - moved[:, None]) / np.diff(self.edges), 0, 1))

    def _masses(self, outlook: Outlook) -> NDArray:
        masses = (outlook.masses + 1e-290) * self.seen
        return masses / masses.sum(axis=2, keepdims=True)

    def _quantiles(self, mass: NDArray, time: NDArray, q: NDArray) -> NDArray:
        return time[:, None] - histogram_quantiles(mass, self.edges, 1 - q)

    def _design(self, mass: NDArray, outlook: Outlook) -> tuple[NDArray, NDArray, NDArray]:
        middle, low, high = self._quantiles(mass, outlook.time, MIDDLE).T
        spread = (high - low) / 2
        stage = np.arcsinh(middle / self.timescale)
        return middle, spread, np.column_stack([np.ones(len(middle)), stage, outlook.features])
