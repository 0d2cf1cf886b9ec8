"""Later visits, drawn from the posterior."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from skadprog._numerics.course.belief import Belief
from skadprog._numerics.course.clock import Clock
from skadprog._numerics.course.constants import (
    LEAST_SURVIVAL,
    MOST_RANK_TERMS,
    NEGLIGIBLE_IN_RANK,
    RANK_NODES,
)
from skadprog._numerics.course.covariances import square_root
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.posterior import Posterior, Prediction
from skadprog._numerics.normal import FENCE
from skadprog._numerics.records import Queries, Records
from skadprog._numerics.tolerances import TINY


class Drawn(NamedTuple):
    """A path's stray is how far its level lies from what its state leads one to expect.

    It is that at the origin, plus the drift of the first timescale.
    """

    scores: NDArray  # (queries, draws, markers)
    strays: NDArray  # (paths, draws, m), in the filter's terms
    variance: NDArray  # (paths, m, m), of the strays


class Selection(NamedTuple):
    """For each query, the people among whom a draw is ranked. One standardised stray may choose them."""

    weights: NDArray  # (queries, states), up to a factor
    means: NDArray  # (queries, states), of that stray
    variance: NDArray  # (queries, 1), of that stray within a state
    slopes: NDArray  # (queries, markers), of the scores on that stray

    @classmethod
    def of_states(cls, weights: NDArray) -> "Selection":
        """By their states alone."""
        zeros = np.zeros((len(weights), 1))
        return cls(weights, np.zeros(weights.shape), variance=zeros + 1, slopes=zeros)


class _Leg(NamedTuple):
    """Some paths, each from one query on to its next."""

    asked: NDArray  # the queries at which they arrive
    start: NDArray  # the time since the origin, at which they set out
    drift: NDArray  # (asked, draws, m), of the level on the way
    scores: NDArray  # (asked, draws, markers), on arrival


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
    posterior: Posterior
    prediction: Prediction  # the course's own, at its usual speed

    @classmethod
    def of(cls, course: Course, records: Records, queries: Queries, speed: float = 1.0) -> "Paths":
        origins, path = np.unique(queries.origin, return_inverse=True)
        reduced = course.reduce(records)
        filtered = course.filter_for(records, reduced, queries, keep_levels=True)
        belief = Belief.at_origins(course, reduced, filtered, queries.origin)
        posterior, prediction = course.read(records, reduced, queries, filtered)
        return cls(
            course, queries, origins, path, course.clock(records), belief, speed, posterior, prediction
        )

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
            readings = self.clock.readings[self.origins] + self.speed * ahead
            weights = weights * np.maximum(self.course.states.onset_after(readings), LEAST_SURVIVAL)
        return weights / weights.sum(axis=1, keepdims=True)

    def ranks(self, n_draws: int, rng: np.random.Generator) -> NDArray:
        """(paths, draws), each uniform on (0, 1). A path's are spread evenly, so its shares settle sooner."""
        strata = np.tile(np.arange(n_draws), (len(self.origins), 1))
        strata = rng.permuted(strata, axis=1)
        return (strata + rng.random(strata.shape)) / n_draws

    def states_at(self, weights: NDArray, ranks: NDArray) -> NDArray:
        """The states that have these ranks, where the one nearest to onset comes first."""
        ends = np.cumsum(weights[:, self._order], axis=1)
        places = [np.searchsorted(row, row[-1] * asked) for row, asked in zip(ends, ranks, strict=True)]
        return self._order[np.array(places)]

    def last_ranks(self, weights: NDArray) -> NDArray:
        """(paths, states): the rank at which each state's share ends."""
        ends = np.cumsum(weights[:, self._order], axis=1)
        return ends[:, np.argsort(self._order)]

    def draw(self, state: NDArray, rng: np.random.Generator) -> NDArray:
        """Scores (queries, draws, markers), for each path's draws of the `state`."""
        scores = self._no_scores(state)
        for leg in self._walk(state, self._first_strays(state, rng), rng):
            scores[leg.asked] = leg.scores
        return scores

    def draw_with_strays(self, state: NDArray, rng: np.random.Generator) -> Drawn:
        """The same scores, and the strays that tie a path's events to them."""
        scores = self._no_scores(state)
        first_strays = self._first_strays(state, rng)
        strays = first_strays.copy()
        drift_time = np.zeros(len(self.origins))  # the strays' variance is that of so long a drift
        for leg in self._walk(state, first_strays, rng):
            scores[leg.asked] = leg.scores
            paths = self.path[leg.asked]
            gaps = self.queries.ahead[leg.asked] - leg.start
            early_time = np.clip(self.course.dynamics.timescale - leg.start, 0, gaps)
            early_share = early_time / (gaps + TINY)
            strays[paths] += early_share[:, None, None] * leg.drift
            drift_time[paths] += early_share**2 * gaps
        return Drawn(scores, strays, self._level_variance(slice(None), drift_time))

    def _no_scores(self, state: NDArray) -> NDArray:
        return np.empty((len(self.path), state.shape[1], len(self.course.markers.step)))

    def _first_strays(self, state: NDArray, rng: np.random.Generator) -> NDArray:
        """(paths, draws, m): at the origins."""
        normal = rng.standard_normal((*state.shape, self.course.dynamics.n_scores))
        return normal @ square_root(self.belief.variance)

    def _walk(self, state: NDArray, first_strays: NDArray, rng: np.random.Generator) -> Iterator[_Leg]:
        """Take every path to its earliest query, then to its next, and so on."""
        belief = self.belief
        factors = self.course.factors
        n_draws = state.shape[1]
        level = np.take_along_axis(belief.levels, state[..., None], 1) + first_strays
        own_level = belief.own[:, None].repeat(n_draws, axis=1)
        if factors is not None:
            own_level += factors.draw(belief.own_variance[:, None].repeat(n_draws, axis=1), rng)

        reached = np.zeros(len(self.origins))
        for asked in self._turns():
            paths = self.path[asked]
            start = reached[paths]
            reached[paths] = self.queries.ahead[asked]
            gaps = (reached[paths] - start).repeat(n_draws)
            by_draw = len(paths), n_draws, -1

            drift, noise = self.course.dynamics.draw(gaps, rng)
            level[paths] += drift.reshape(by_draw)
            noisy = level[paths].reshape(noise.shape) + noise

            own = np.empty((len(gaps), 0))
            if factors is not None:
                own_level[paths] += factors.draw(np.outer(gaps, factors.own_drift), rng).reshape(by_draw)
                own = own_level[paths].reshape(len(gaps), -1)
                own += factors.draw(np.broadcast_to(factors.own_noise, own.shape), rng)

            scores = self._scores(asked.repeat(n_draws), state[paths].ravel(), noisy, own)
            yield _Leg(asked, start, drift.reshape(by_draw), scores.reshape(by_draw))

    def covariances(self, direction: NDArray) -> NDArray:
        """(queries, markers): of each score with its path's strays times `direction`, in any state."""
        shared_time = np.minimum(self.queries.ahead, self.course.dynamics.timescale)
        return self.course.per_marker(self._level_variance(self.path, shared_time) @ direction)

    def _level_variance(self, paths: NDArray | slice, time: NDArray) -> NDArray:
        return self.belief.variance[paths] + self.course.dynamics.covariances.drift * time[:, None, None]

    def standardised(self, scores: NDArray, among: Selection) -> NDArray:
        """Drawn scores, made standard normal `among` some people.

        Given the state a score is normal. So its distribution function is a weighted sum of normal ones.
        """
        if scores.shape[1] <= RANK_NODES:
            return self._normal_scores(scores, among)
        nodes = np.linspace(scores.min(axis=1), scores.max(axis=1), RANK_NODES, axis=1)
        return _interpolated(scores, nodes, self._normal_scores(nodes, among))

    def _normal_scores(self, scores: NDArray, among: Selection) -> NDArray:
        level, drift, noise = self.belief.variances()
        variance = level[self.path] + np.outer(self.queries.ahead, drift) + noise
        spread = np.sqrt(variance - (1 - among.variance) * among.slopes**2)
        n_queries, _, n_markers = scores.shape
        batch_size = MOST_RANK_TERMS // (among.weights.shape[1] * n_markers) + 1
        below = np.empty(scores.shape)
        for start in range(0, n_queries, batch_size):
            some = np.arange(start, min(start + batch_size, n_queries))
            below[some] = self._below(some, scores[some], spread[some], among)
        return fenced_scores(below)

    def _below(self, asked: NDArray, scores: NDArray, spread: NDArray, among: Selection) -> NDArray:
        """The distribution function of the queries `asked`, at these scores."""
        from skadprog._numerics.course.mixed_normal import shares_below  # numba is slow to import

        weights = among.weights[asked]
        row, state = np.nonzero(weights >= NEGLIGIBLE_IN_RANK * weights.sum(axis=1, keepdims=True))
        first = np.searchsorted(row, np.arange(len(asked)))
        shares = weights[row, state]
        shares /= np.add.reduceat(shares, first)[row]

        query = asked[row]
        paths = self.path[query]
        mean = self._scores(query, state, self.belief.levels[paths, state], self.belief.own[paths])
        mean += among.means[query, state, None] * among.slopes[query]
        return shares_below(scores, spread, row, shares, np.ascontiguousarray(mean))

    def _scores(self, asked: NDArray, state: NDArray, level: NDArray, own: NDArray) -> NDArray:
        """Curve plus level, for pairs of a query and a state."""
        states = self.course.states
        readings = self.clock.readings[self.queries.origin[asked]] + self.speed * self._ahead[asked]
        progress = states.p0[state] + states.r[state] * readings
        curve = self.course.dynamics.mean(progress, states.subtype[state])
        return self.course.scores(curve + level, self.queries.x[asked], own)

    def _turns(self) -> list[NDArray]:
        """The earliest query of each path, then the next of each, and so on."""
        order = np.lexsort((self.queries.ahead, self.path))
        paths = self.path[order]
        turn = np.arange(len(order)) - np.searchsorted(paths, paths)
        return [order[turn == k] for k in range(turn.max() + 1)]

    @cached_property
    def _ahead(self) -> NDArray:
        return self.clock.ahead(self.queries)

    @cached_property
    def _order(self) -> NDArray:
        """The states, by their time of onset."""
        states = self.course.states
        return np.argsort(-states.p0 / states.r, kind="stable")


def fenced_scores(below: NDArray) -> NDArray:
    """The normal scores that have these shares `below` them, kept finite."""
    return ndtri(below.clip(ndtr(-FENCE), ndtr(FENCE)))


def _interpolated(x: NDArray, nodes: NDArray, values: NDArray) -> NDArray:
    """Along the second axis, between evenly spaced nodes."""
    spacing = nodes[:, 1:2] - nodes[:, :1]
    place = (x - nodes[:, :1]) / spacing
    before = np.minimum(place.astype(int), nodes.shape[1] - 2)
    start = np.take_along_axis(values, before, 1)
    rise = np.take_along_axis(np.diff(values, axis=1), before, 1)
    return start + (place - before) * rise
