"""Which event comes first, and when: as often as the hazards say, and soonest in the states nearest onset.

Each cause has a time of its own, from its own hazard, and the earliest counts. That gives the hazards'
cumulative incidence. The time of onset takes its rank from the state's, which ties it to the markers. A path
that strays to worse values than its state's moves that rank, by as much as such values raise the hazard.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skadprog._numerics.calibration.constants import GUMBEL_VARIANCE
from skadprog._numerics.calibration.hazards import Hazards
from skadprog._numerics.course.constants import LEAST_SHARE
from skadprog._numerics.course.simulate import Drawn
from skadprog._numerics.normal import FENCE, tail_moments


@dataclass(frozen=True)
class Fates:
    """A row per origin. Times are from there."""

    hazards: Hazards
    rates: NDArray  # (causes, rows, pieces)
    final: bool  # whether onset ends the visits; every competing event does
    speed: float  # of the approach to onset, where 1 is untreated
    harm: NDArray  # what each of the filter's scores adds to the log hazard of onset

    def take(self, rows: NDArray) -> "Fates":
        return replace(self, rates=self.rates[:, rows])

    def draw(self, ranks: NDArray, drawn: Drawn, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """The event and its time (rows, draws). Whoever has none by the end of the hazards is censored."""
        lateness = np.sqrt(GUMBEL_VARIANCE) * ndtri(ranks) - drawn.strays @ self.harm
        onset = self._onset(ndtr(lateness / self.spread(drawn)[:, None]))
        censoring = np.full(ranks.shape, self.hazards.edges[-1])
        others = [self.hazards.horizon(rates[None], rng.random(ranks.shape)) for rates in self.rates[1:]]
        times = np.array([censoring, onset, *others])
        events = np.append(0, self.hazards.causes)
        return events[times.argmin(axis=0)], times.min(axis=0)

    def spread(self, drawn: Drawn) -> NDArray:
        """Per row, the SD of how late onset comes, on the scale of the log hazard."""
        return np.sqrt(GUMBEL_VARIANCE + drawn.variance @ self.harm @ self.harm)

    def mean_lateness(self, ahead: NDArray) -> NDArray:
        """Per row, how late onset comes on average in those whose visits go on until then, in those SDs."""
        if not self.final:
            return np.zeros(len(ahead))
        least = ndtri(self._gone(ahead)[:, 0]).clip(max=FENCE)
        mean, _ = tail_moments(least, side=np.array(1))
        return mean

    def still_seen(self, weights: NDArray, last_ranks: NDArray, ahead: NDArray) -> NDArray:
        """The states' weights (rows, states), up to a factor, among those whose visits go on until then."""
        if self.final:
            # Where all are gone, any weights will do.
            return np.clip(last_ranks - self._gone(ahead), LEAST_SHARE * weights, weights)
        # A competing event counts only before onset, so it spares those whose onset comes soon.
        onset = self._onset(last_ranks - weights / 2)
        exposed = np.minimum(onset, ahead[:, None])
        others = self.rates[1:].sum(axis=0, keepdims=True)
        return weights * (1 + LEAST_SHARE - self.hazards.incidence(others, exposed))

    def _gone(self, ahead: NDArray) -> NDArray:
        """(rows, 1): the chance of onset by then, if nothing competed."""
        return self.hazards.incidence(self.rates[:1], self.speed * ahead[:, None])

    def _onset(self, ranks: NDArray) -> NDArray:
        """The times of onset that have these ranks."""
        if not self.speed:
            return np.full(ranks.shape, np.inf)
        return self.hazards.horizon(self.rates[:1], ranks) / self.speed
