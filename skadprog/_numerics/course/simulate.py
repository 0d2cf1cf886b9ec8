"""Later visits, drawn from the posterior."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skadprog._numerics.course.belief import Belief
from skadprog._numerics.course.clock import Clock
from skadprog._numerics.course.covariances import spectral
from skadprog._numerics.course.model import Course
from skadprog._numerics.normal import FENCE
from skadprog._numerics.records import Queries, Records

NEGLIGIBLE = 1e-5  # a state with less weight is left out of a distribution function
NODES = 48  # for more draws than this, that function is interpolated
MOST_TERMS = 4_000_000  # of its sum, at once


class Drawn(NamedTuple):
    """A path strays from what its state leads one to expect: at the origin, and by a timescale of drift."""

    scores: NDArray  # (queries, draws, markers)
    strays: NDArray  # (paths, draws, m), in the filter's terms
    variance: NDArray  # (paths, m, m), of the strays


@dataclass(frozen=True)
class Paths:
    """Queries with one origin lie on one path, along which the disease goes at `speed` times its rate."""

    course: Course
    queries: Queries
    origins: NDArray  # per path, its row
    path: NDArray  # per query
    clock: Clock
    belief: Belief
    speed: float

    @classmethod
    def of(cls, course: Course, records: Records, queries: Queries, speed: float = 1.0) -> "Paths":
        origins, path = np.unique(queries.origin, return_inverse=True)
        belief = Belief.of(course, records, course.reduce(records), origins)
        return cls(course, queries, origins, path, course.clock(records), belief, speed)

    @property
    def furthest(self) -> NDArray:
        """How far ahead each path is asked about, on the disease's clock."""
        furthest = np.zeros(len(self.origins))
        np.maximum.at(furthest, self.path, self._ahead)
        return furthest

    def weights(self, ahead: NDArray | float) -> NDArray:
        """(paths, states). Where onset ends the visits, they are of those who last so far `ahead`."""
        weights = self.belief.weights
        if self.course.events.final:
            lasting = self.course.states.onset_after(self.clock.readings[self.origins] + self.speed * ahead)
            weights = weights * np.maximum(lasting, 1e-200)
        return weights / weights.sum(axis=1, keepdims=True)

    def ranks(self, n_draws: int, rng: np.random.Generator) -> NDArray:
        """(paths, draws), each uniform on (0, 1). A path's are spread evenly, so its shares settle sooner."""
        strata = rng.permuted(np.tile(np.arange(n_draws), (len(self.origins), 1)), axis=1)
        return (strata + rng.random(strata.shape)) / n_draws

    def states_at(self, weights: NDArray, ranks: NDArray) -> NDArray:
        """The states that have these ranks, where the one nearest to onset comes first."""
        ends = np.cumsum(weights[:, self._order], axis=1)
        places = [np.searchsorted(row, row[-1] * asked) for row, asked in zip(ends, ranks, strict=True)]
        return self._order[np.array(places)]

    def last_ranks(self, weights: NDArray) -> NDArray:
        """(paths, states): the rank at which each state's share ends."""
        return np.cumsum(weights[:, self._order], axis=1)[:, np.argsort(self._order)]

    def draw(self, state: NDArray, rng: np.random.Generator) -> Drawn:
        """For each path's draws of the `state`."""
        belief, factors, n_draws = self.belief, self.course.factors, state.shape[1]
        level = np.take_along_axis(belief.levels, state[..., None], 1)
        root = spectral(belief.variance, lambda values: np.sqrt(values.clip(0)))
        strays = rng.standard_normal(level.shape) @ root
        level += strays
        own = belief.own[:, None].repeat(n_draws, axis=1)
        if factors is not None:
            own += factors.draw(belief.own_variance[:, None].repeat(n_draws, axis=1), rng)

        scores = np.empty((len(self.path), n_draws, len(self.course.markers.step)))
        reached = np.zeros(len(self.origins))
        drifted = np.zeros(len(self.origins))
        for asked in self._turns():
            who, ahead = self.path[asked], self.queries.ahead[asked]
            gap = ahead - reached[who]
            early = np.clip(self.course.dynamics.timescale - reached[who], 0, gap) / (gap + 1e-300)
            gaps = gap.repeat(n_draws)
            reached[who] = ahead
            moved, noise = self.course.dynamics.draw(level[who].reshape(len(gaps), -1), gaps, rng)
            strays[who] += early[:, None, None] * (moved.reshape(len(who), n_draws, -1) - level[who])
            drifted[who] += early**2 * gap
            level[who] = moved.reshape(len(who), n_draws, -1)
            rest = own[who].reshape(len(gaps), own.shape[2])
            if factors is not None:
                rest += factors.draw(np.outer(gaps, factors.variances[1]), rng)
                own[who] = rest.reshape(len(who), n_draws, -1)
                rest += factors.draw(np.broadcast_to(factors.variances[2], rest.shape), rng)
            drawn = self._scores(asked.repeat(n_draws), state[who].ravel(), moved + noise, rest)
            scores[asked] = drawn.reshape(len(who), n_draws, -1)
        return Drawn(scores, strays, self._level_variance(slice(None), drifted))

    def covariances(self, direction: NDArray) -> NDArray:
        """(queries, markers): of each score with its path's strays times `direction`, in any state."""
        course = self.course
        shared = np.minimum(self.queries.ahead, course.dynamics.timescale)
        return course.per_marker(self._level_variance(self.path, shared) @ direction)

    def _level_variance(self, paths: NDArray | slice, time: NDArray) -> NDArray:
        drift = self.course.dynamics.covariances.matrices[1]
        return self.belief.variance[paths] + drift * time[:, None, None]

    def standardised(self, scores: NDArray, weights: NDArray) -> NDArray:
        """Drawn scores, made standard normal among those whose states have the `weights` (queries, states).

        Given the state a score is normal. So its distribution function is a weighted sum of normal ones.
        """
        level, drift, noise = self.belief.variances()
        spread = np.sqrt(level[self.path] + np.outer(self.queries.ahead, drift) + noise)
        n_queries, n_draws, n_markers = scores.shape
        nodes = scores
        if n_draws > NODES:
            nodes = np.linspace(scores.min(axis=1), scores.max(axis=1), NODES, axis=1)
        normal = np.empty(nodes.shape)
        size = MOST_TERMS // (weights.shape[1] * nodes.shape[1] * n_markers) + 1
        for start in range(0, n_queries, size):
            some = np.arange(start, min(start + size, n_queries))
            below = self._below(some, nodes[some], spread[some], weights[some])
            normal[some] = ndtri(below.clip(ndtr(-FENCE), ndtr(FENCE)))
        return normal if n_draws <= NODES else _interpolated(scores, nodes, normal)

    def _below(self, asked: NDArray, scores: NDArray, spread: NDArray, weights: NDArray) -> NDArray:
        """The distribution function of the queries `asked`, at these scores."""
        row, state = np.nonzero(weights >= NEGLIGIBLE * weights.sum(axis=1, keepdims=True))
        who, shares = self.path[asked[row]], weights[row, state]
        mean = self._scores(asked[row], state, self.belief.levels[who, state], self.belief.own[who])
        terms = ndtr((scores[row] - mean[:, None]) / spread[row, None])
        first = np.searchsorted(row, np.arange(len(asked)))
        shares /= np.add.reduceat(shares, first)[row]
        return np.add.reduceat(terms * shares[:, None, None], first)

    def _scores(self, asked: NDArray, state: NDArray, level: NDArray, own: NDArray) -> NDArray:
        """Curve plus level, for pairs of a query and a state."""
        states = self.course.states
        reading = self.clock.readings[self.queries.origin[asked]] + self.speed * self._ahead[asked]
        curve = self.course.dynamics.mean(states.p0[state] + states.r[state] * reading, states.subtype[state])
        return self.course.scores(curve + level, self.queries.x[asked], own)

    def _turns(self) -> list[NDArray]:
        """The earliest query of each path, then the next of each, and so on."""
        order = np.lexsort((self.queries.ahead, self.path))
        turn = np.arange(len(order)) - np.searchsorted(self.path[order], self.path[order])
        return [order[turn == k] for k in range(turn.max() + 1)]

    @cached_property
    def _ahead(self) -> NDArray:
        return self.clock.ahead(self.queries)

    @cached_property
    def _order(self) -> NDArray:
        states = self.course.states
        return np.argsort(-states.p0 / states.r, kind="stable")


def _interpolated(x: NDArray, nodes: NDArray, values: NDArray) -> NDArray:
    """Along the second axis, between evenly spaced nodes."""
    place = (x - nodes[:, :1]) / (nodes[:, 1:2] - nodes[:, :1])
    k = np.minimum(place.astype(int), nodes.shape[1] - 2)
    return np.take_along_axis(values, k, 1) + (place - k) * np.take_along_axis(np.diff(values, axis=1), k, 1)
