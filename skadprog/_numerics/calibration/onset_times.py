"""The time of onset, for someone whose onset the study will see."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skadprog._numerics.calibration.constants import (
    LEAST_COHORT_MASS,
    LEAST_ONSET_MASS,
    MOST_EXTREME_LEVEL,
    MOST_VALUES_PER_SUBJECT,
    NEVER_SEEN_WEIGHT,
    ONSET_BANDWIDTH,
    ONSET_BINS,
    ONSET_MARGIN,
    ONSET_MARKER_PENALTY,
    ONSET_OUTLIERS,
    ONSET_STATE_PENALTY,
)
from skadprog._numerics.calibration.landmarks import MARKER
from skadprog._numerics.calibration.quantiles import QuantileMap, histogram_quantiles
from skadprog._numerics.calibration.shift import centred_regression
from skadprog._numerics.calibration.stacking import stack_weights
from skadprog._numerics.course.constants import N_FOLDS
from skadprog._numerics.course.grid import midpoints
from skadprog._numerics.course.posterior import Rows
from skadprog._numerics.normal import FENCE
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.tolerances import TINY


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
    def around(cls, onsets: Onsets, timescale: float) -> "OnsetTimes":
        """With bins for the onsets that were seen, and nothing learned yet."""
        low, high = np.quantile(onsets.time[onsets.seen], [ONSET_OUTLIERS, 1 - ONSET_OUTLIERS])
        margin = ONSET_MARGIN * timescale
        edges = np.linspace(low - margin, high + margin, ONSET_BINS + 1)
        nothing = np.empty(0)
        return cls(edges, nothing, nothing, timescale, nothing, QuantileMap(nothing))

    def learn(
        self, cohort: NDArray, outlook: Outlook, onset: NDArray, subject: NDArray, kinds: NDArray
    ) -> "OnsetTimes":
        """From the visits of those whose `onset` was seen. `cohort` holds everyone's mean masses at entry."""
        _, first_rows, number = np.unique(subject, return_index=True, return_inverse=True)
        n_subjects = len(first_rows)
        n_rows = len(subject)
        mixed = self._weighted(cohort, onset[first_rows])._mixed(outlook, onset, n_subjects)

        def fitted(rows: NDArray) -> OnsetTimes:
            one_per_subject = first_rows[rows[first_rows]]
            weighted = mixed._weighted(cohort, onset[one_per_subject])
            return weighted._regressed(outlook.take(rows), onset[rows], subject[rows], kinds)

        # The width must come from subjects who shaped neither the weights of the times nor the regression.
        levels = np.full(n_rows, np.nan)
        if n_subjects > 1:
            for fold in range(min(N_FOLDS, n_subjects)):
                held_out = number % N_FOLDS == fold
                levels[held_out] = fitted(~held_out)._level(outlook.take(held_out), onset[held_out])
        errors = ndtri(levels.clip(MOST_EXTREME_LEVEL, 1 - MOST_EXTREME_LEVEL))
        weight = min(MOST_VALUES_PER_SUBJECT * n_subjects / n_rows, 1)
        shape = QuantileMap.learn(errors[:, None], weight).with_tails(np.array([n_subjects]))
        return replace(fitted(np.ones(n_rows, dtype=bool)), levels=shape)

    def since(self, outlook: Outlook, q: NDArray) -> NDArray:
        """Quantiles (rows, q) of the time since onset."""
        mass = self._mass(outlook)
        calibrated_q = ndtr(self.levels(q)[:, 0].clip(-FENCE, FENCE))
        return self._quantiles(mass, outlook.time, calibrated_q) + self._correction(mass, outlook)[:, None]

    def _weighted(self, cohort: NDArray, onsets: NDArray) -> "OnsetTimes":
        """With the weights of the bins: a kernel density of the seen `onsets`, over the cohort's masses."""
        edges = self.edges
        bandwidth = max(ONSET_BANDWIDTH * onsets.std() * len(onsets) ** (-1 / 5), edges[1] - edges[0])
        away = (midpoints(edges)[:, None] - onsets) / bandwidth
        seen = np.exp(-0.5 * away**2).sum(axis=1)
        if np.quantile(onsets, ONSET_OUTLIERS) > 0:  # keep the sharp edge of "free of it at entry"
            seen[edges[1:] <= 0] = 0
        seen /= seen.sum() + TINY
        return replace(self, seen=seen / (cohort + LEAST_COHORT_MASS) + NEVER_SEEN_WEIGHT)

    def _mixed(self, outlook: Outlook, onset: NDArray, n_subjects: int) -> "OnsetTimes":
        """With the shares in which the two masses' medians come nearest to the true times."""
        masses = self._masses(outlook).swapaxes(0, 1)
        medians = np.hstack([self._quantiles(mass, outlook.time, np.array([0.5])) for mass in masses])
        errors = (medians - (outlook.time - onset)[:, None]) / self.timescale
        n_independent = np.sqrt(n_subjects * len(onset))  # between the numbers of subjects and of visits
        return replace(self, shares=stack_weights(errors, np.zeros(len(onset)), n_independent, power=1))

    def _regressed(self, outlook: Outlook, onset: NDArray, subject: NDArray, kinds: NDArray) -> "OnsetTimes":
        """With the coefficients that correct the median."""
        median, spread, design = self._design(self._mass(outlook), outlook)
        errors = (outlook.time - onset - median) / spread
        is_marker = np.append([False, False], kinds == MARKER)  # the constant and the median come first
        penalty = np.where(is_marker, ONSET_MARKER_PENALTY, ONSET_STATE_PENALTY)
        groups = np.where(is_marker, 2, 1)
        return replace(self, coef=centred_regression(design, errors, subject, penalty, groups))

    def _level(self, outlook: Outlook, onset: NDArray) -> NDArray:
        """The quantile at which the true time since `onset` lies, before `levels` has a say."""
        mass = self._mass(outlook)
        moved = onset + self._correction(mass, outlook)
        share_later = np.clip((self.edges[1:] - moved[:, None]) / np.diff(self.edges), 0, 1)  # of each bin
        return np.vecdot(mass, share_later)

    def _masses(self, outlook: Outlook) -> NDArray:
        """(rows, 2, bins), given that onset is seen. A row with no mass at all gets the bins' weights."""
        masses = (outlook.masses + LEAST_ONSET_MASS) * self.seen
        return masses / masses.sum(axis=2, keepdims=True)

    def _mass(self, outlook: Outlook) -> NDArray:
        """(rows, bins): those two, mixed."""
        return self.shares @ self._masses(outlook)

    def _quantiles(self, mass: NDArray, time: NDArray, q: NDArray) -> NDArray:
        """Of the time since onset, at visits at this `time`."""
        return time[:, None] - histogram_quantiles(mass, self.edges, 1 - q)

    def _correction(self, mass: NDArray, outlook: Outlook) -> NDArray:
        """What the regression adds to each row's time since onset."""
        _, spread, design = self._design(mass, outlook)
        return spread * (design @ self.coef)

    def _design(self, mass: NDArray, outlook: Outlook) -> tuple[NDArray, NDArray, NDArray]:
        """The median time since onset; half the width of its middle 68%; and the regression's features."""
        low, median, high = self._quantiles(mass, outlook.time, ndtr([-1.0, 0.0, 1.0])).T
        stage = np.arcsinh(median / self.timescale)
        design = np.column_stack([np.ones(len(median)), stage, outlook.features])
        return median, (high - low) / 2, design
