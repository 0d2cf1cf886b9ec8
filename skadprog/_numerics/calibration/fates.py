"""Which event comes first, and when: as often as the hazards say, and soonest in the states nearest onset.

Each cause has a time of its own, from its own hazard, and the earliest counts. That gives the hazards'
cumulative incidence. The time of onset takes its rank from the state's, which ties it to the markers. A path
that strays to worse values than its state's moves that rank, by as much as such values raise the hazard.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skadprog._numerics.calibration.constants import GUMBEL_VARIANCE, STRAY_NODES, STRAY_WEIGHTS
from skadprog._numerics.calibration.hazards import Hazards
from skadprog._numerics.course.constants import LEAST_SHARE
from skadprog._numerics.course.simulate import Drawn, Paths, Selection
from skadprog._numerics.tolerances import TINY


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
        return np.sqrt(GUMBEL_VARIANCE + self._stray_variance(drawn))

    def still_seen(self, paths: Paths, weights: NDArray, drawn: Drawn) -> Selection:
        """For each query, those whose visits go on until then. `weights` are of the states at the origins."""
        path = paths.path
        asked = self.take(path)
        ahead = paths.queries.ahead
        last_ranks = paths.last_ranks(weights)[path]
        if not self.final:
            return Selection.of_states(asked._spared(weights[path], last_ranks, ahead))

        # The ranks up to some limit are gone. How far a path strays moves that limit.
        stray_sd = np.sqrt(self._stray_variance(drawn))[path, None]
        least_lateness = self.spread(drawn)[path, None] * ndtri(asked._gone(ahead))
        gone = ndtr((least_lateness + stray_sd * STRAY_NODES) / np.sqrt(GUMBEL_VARIANCE))
        whole = weights[path, :, None]
        # Where all are gone, any weights will do.
        left = STRAY_WEIGHTS * np.clip(last_ranks[..., None] - gone[:, None], LEAST_SHARE * whole, whole)

        of_states = left.sum(axis=2)
        means = left @ STRAY_NODES / (of_states + TINY)
        mean_square = left.sum(axis=1) @ STRAY_NODES**2 - np.vecdot(of_states, means**2)
        variance = mean_square / of_states.sum(axis=1)
        slopes = paths.covariances(self.harm) / (stray_sd + TINY)
        return Selection(of_states, means, variance[:, None], slopes)

    def _spared(self, weights: NDArray, last_ranks: NDArray, ahead: NDArray) -> NDArray:
        """A competing event counts only before onset, so it spares those whose onset comes soon."""
        onset = self._onset(last_ranks - weights / 2)
        exposed = np.minimum(onset, ahead[:, None])
        others = self.rates[1:].sum(axis=0, keepdims=True)
        return weights * (1 + LEAST_SHARE - self.hazards.incidence(others, exposed))

    def _stray_variance(self, drawn: Drawn) -> NDArray:
        return (drawn.variance @ self.harm @ self.harm).clip(min=0)

    def _gone(self, ahead: NDArray) -> NDArray:
        """(rows, 1): the chance of onset by then, if nothing competed."""
        return self.hazards.incidence(self.rates[:1], self.speed * ahead[:, None])

    def _onset(self, ranks: NDArray) -> NDArray:
        """The times of onset that have these ranks."""
        if not self.speed:
            return np.full(ranks.shape, np.inf)
        return self.hazards.horizon(self.rates[:1], ranks) / self.speed
