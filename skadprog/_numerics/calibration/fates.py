"""Which event comes first, and when: as often as the hazards say, and soonest in the states nearest onset.

Each cause has a time of its own, from its own hazard, and the earliest counts. That gives the hazards'
cumulative incidence. The time of onset has the same rank as the state, which ties it to the markers.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.calibration.hazards import Hazards


@dataclass(frozen=True)
class Fates:
    """A row per origin. Times are from there."""

    hazards: Hazards
    rates: NDArray  # (causes, rows, pieces)
    final: bool  # whether onset ends the visits; every competing event does
    speed: float  # of the approach to onset, where 1 is untreated

    def take(self, rows: NDArray) -> "Fates":
        return replace(self, rates=self.rates[:, rows])

    def draw(self, ranks: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """The event and its time (rows, draws). Whoever has none by the end of the hazards is censored."""
        censoring = np.full(ranks.shape, self.hazards.edges[-1])
        others = [self.hazards.horizon(rates[None], rng.random(ranks.shape)) for rates in self.rates[1:]]
        times = np.array([censoring, self._onset(ranks), *others])
        return np.append(0, self.hazards.causes)[times.argmin(axis=0)], times.min(axis=0)

    def still_seen(self, weights: NDArray, last_ranks: NDArray, ahead: NDArray) -> NDArray:
        """The states' weights (rows, states), up to a factor, among those whose visits go on until then."""
        if self.final:
            gone = self.hazards.incidence(self.rates[:1], self.speed * ahead[:, None])
            # Where all are gone, any weights will do.
            return np.clip(last_ranks - gone, 1e-12 * weights, weights)
        # A competing event counts only before onset, so it spares those whose onset comes soon.
        exposed = np.minimum(self._onset(last_ranks - weights / 2), ahead[:, None])
        others = self.rates[1:].sum(axis=0, keepdims=True)
        return weights * (1 + 1e-12 - self.hazards.incidence(others, exposed))

    def _onset(self, ranks: NDArray) -> NDArray:
        if not self.speed:
            return np.full(ranks.shape, np.inf)
        return self.hazards.horizon(self.rates[:1], ranks) / self.speed
