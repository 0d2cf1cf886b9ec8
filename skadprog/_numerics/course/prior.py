"""How common each state is among people with the covariates x at their first visit: three regressions.

    time since onset = μ + β · x + ε       ε ~ N(0, σ²)
    log rate         =     γ · x + η       η ~ N(0, s²)
    subtype          ~ softmax([1, x] · W)

A state's start is its rate times that time, and its prior is the probability of its cell. A study may enrol
those who are past onset more or less readily than others, or never. That ratio is learned too, so β is the
shift in everyone, and not only in those who got in.

Two groups stand outside, with learned shares. The stable have entered the course, and hardly move on. A
mixture's reference, the healthy, are at the earliest start.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtr, softmax

from skadprog._numerics.course.part import Given, Regression
from skadprog._numerics.normal import density

PSEUDO_SUBJECTS = 3.0  # spread over all states, so that none is ruled out
LEAST_SPREAD = 0.12  # of s: with less, the mean would jump from one of the grid's rates to the next
NOBODY = -50.0  # the log-odds of a group that does not exist

# Where learning starts, for the terms that the cohort does not suggest.
USUAL = {"log_spread": np.log(0.4), "stable": -1.0}
# The SD of each term around its start. It keeps the fit finite where the data say nothing.
LEEWAY = {
    "centre": 4.0,
    "log_scale": 0.7,
    "log_enrolment": 3.0,
    "log_spread": 0.7,
    "stable": 1.5,
    "steadier": 1.0,
    "stable_centre": 2,
    "stable_log_scale": 0.7,
    "sooner": 2.0,
    "faster": 0.3,
    "healthy": 1.5,
    "subtypes": 1.5,
}
# And of the terms that another cohort may move, around their values so far.
BETWEEN_COHORTS = {"centre": 0.5, "log_scale": 0.15, "log_enrolment": 1.5}
RATES_BETWEEN_COHORTS = {"log_rate": 0.1, "log_spread": 0.15, "stable": 0.7}


class Terms(NamedTuple):
    """The prior's parameters by name. Times are in timescales, and covariates in SDs from their mean."""

    centre: NDArray  # μ
    log_scale: NDArray  # of σ
    log_enrolment: NDArray  # of those past onset, over the others
    log_rate: NDArray  # its mean: 0, unless the model was adapted to another cohort
    log_spread: NDArray  # of s, beyond `LEAST_SPREAD`
    stable: NDArray  # the log-odds of being so
    steadier: NDArray  # what the covariates add to those
    stable_centre: NDArray  # of their starts
    stable_log_scale: NDArray
    sooner: NDArray  # β
    faster: NDArray  # γ
    healthy: NDArray  # the log-odds of being so, by [1, x]
    subtypes: NDArray  # W, flattened

    @classmethod
    def filled(cls, n_covariates: int, n_subtypes: int, values: dict[str, float]) -> "Terms":
        """With 0 in the terms that `values` does not name."""
        p = n_covariates
        sizes = 1, 1, 1, 1, 1, 1, p, 1, 1, p, p, 1 + p, (1 + p) * n_subtypes
        named = zip(cls._fields, sizes, strict=True)
        return cls(*(np.full(size, values.get(name, 0.0), dtype=float) for name, size in named))


@dataclass(frozen=True)
class Layout:
    """Where the states' cells lie. The outer ones take the tails."""

    edges: NDArray  # between the starts, in timescales
    log_rates: NDArray  # of those who move
    past: NDArray  # per start, whether it lies past an onset
    stable: bool  # whether the grid has a rate for the stable, before the others
    spreads_with_rate: bool = True  # if not, the regression is of the start itself

    @property
    def rate_edges(self) -> NDArray:
        return (self.log_rates[1:] + self.log_rates[:-1]) / 2

    @property
    def time_edges(self) -> NDArray:
        """(rates, starts − 1): the times since onset between the cells."""
        return self.edges / np.exp(self.spreads_with_rate * self.log_rates)[:, None]


class _Normal(NamedTuple):
    """A normal distribution, cut into cells."""

    edges: NDArray  # standardised
    shares: NDArray  # among those who are enrolled
    scaling: NDArray | float = 1.0  # what enrolment multiplied them by
    enrolled: NDArray = np.ones(1)  # their sum before that

    @classmethod
    def cut(cls, edges: NDArray, enrolment: NDArray) -> "_Normal":
        shares = _cells(edges) * enrolment
        enrolled = shares.sum(axis=-1, keepdims=True) + 1e-100
        return cls(edges, shares / enrolled, enrolment / enrolled, enrolled)

    def relative(self, by_share: NDArray) -> NDArray:
        """Derivatives by the shares, allowing for their adding up to 1."""
        return by_share - np.vecdot(by_share, self.shares)[..., None]

    def scores(self, by_share: NDArray) -> tuple[NDArray, NDArray]:
        """The derivatives by the mean, times the SD, and by the log of the SD: from those by the shares."""
        pulls = np.diff(by_share * self.scaling) * density(self.edges)
        cells = tuple(range(1, pulls.ndim))
        return pulls.sum(axis=cells), (pulls * self.edges).sum(axis=cells)


@dataclass(frozen=True)
class Prior(Regression):
    layout: Layout
    n_subtypes: int
    mean_x: NDArray  # at the cohort's first visits
    covariance_x: NDArray
    pinned_x: NDArray  # where the mean log rate is held, which pins the scale of progress
    floor: float  # the share that is spread evenly

    @classmethod
    def around(cls, layout: Layout, x: NDArray, entries: NDArray, ill: NDArray, healthy: NDArray) -> "Prior":
        """Where learning starts: around the guessed times since onset at the subjects' `entries`.

        The scale is pinned at the `ill` subjects, whose rates show. The curves' penalty prefers flat curves
        and fast rates, and could otherwise get them through the effects.
        """
        n, n_covariates = x.shape
        others = ~ill & ~healthy
        suggested = _moments(entries[~healthy]) | _moments(
            entries[others if others.any() else ill], "stable_"
        )
        usual = Terms.filled(n_covariates, 1, USUAL | suggested)
        usual.healthy[0] = logit(healthy.mean()) if healthy.any() else NOBODY
        start = usual
        if layout.stable and others.any():  # then most of the others may be the stable
            guess = _moments(entries[ill]) | {"stable": logit(0.6 * others.mean())}
            start = usual._replace(**{name: np.full(1, value) for name, value in guess.items()})
        centred = x - x.mean(axis=0)
        prior = cls(
            layout=layout,
            n_subtypes=1,
            mean_x=x.mean(axis=0),
            covariance_x=centred.T @ centred / n,
            pinned_x=centred[ill].mean(axis=0),
            floor=PSEUDO_SUBJECTS / (n + PSEUDO_SUBJECTS),
            parameters=np.concatenate(start),
            usual=np.concatenate(usual),
            leeway=np.concatenate(Terms.filled(n_covariates, 1, LEEWAY)),
        )
        return prior if healthy.any() else prior.holding("healthy")

    @cached_property
    def terms(self) -> Terms:
        return self.named(self.parameters)

    @property
    def has_stable(self) -> bool:
        return self.layout.stable

    def named(self, vector: NDArray) -> Terms:
        """Views of any vector that has an entry per parameter."""
        sizes = [len(term) for term in Terms.filled(len(self.mean_x), self.n_subtypes, {})]
        return Terms(*np.split(vector, np.cumsum(sizes)[:-1]))

    def holding(self, *names: str) -> "Prior":
        leeway = self.leeway.copy()
        for name in names:
            getattr(self.named(leeway), name)[:] = 0
        return replace(self, leeway=leeway)

    def adaptable(self, rates: bool) -> "Prior":
        """Free to learn another cohort's mix of stages and subtypes, and its `rates`, but no effect."""
        free = BETWEEN_COHORTS | (RATES_BETWEEN_COHORTS if rates else {})
        leeway = Terms.filled(len(self.mean_x), self.n_subtypes, free)
        leeway.subtypes[: self.n_subtypes] = RATES_BETWEEN_COHORTS["stable"]
        leeway.healthy[0] = RATES_BETWEEN_COHORTS["stable"]
        return replace(self, usual=self.parameters, leeway=np.concatenate(leeway))

    def without_stable(self) -> "Prior":
        """The others start from the whole cohort's times again, since they take the stable in."""
        usual = self.named(self.usual)
        start = self.terms._replace(centre=usual.centre, log_scale=usual.log_scale, steadier=usual.steadier)
        return replace(
            self, layout=replace(self.layout, stable=False), parameters=np.concatenate(start)
        ).holding("stable", "steadier", "stable_centre", "stable_log_scale")

    def with_subtypes(self, coef: NDArray) -> "Prior":
        """The same with another W, which may have more columns."""

        def changed(vector: NDArray, values: NDArray) -> NDArray:
            return np.concatenate(self.named(vector)._replace(subtypes=values))

        return replace(
            self,
            n_subtypes=coef.shape[1],
            parameters=changed(self.parameters, coef.ravel()),
            usual=changed(self.usual, np.zeros(coef.size)),
            leeway=changed(self.leeway, np.full(coef.size, LEEWAY["subtypes"])),
        )

    def given(self, x: NDArray) -> Given:
        x = x - self.mean_x
        starts = self._starts(x)
        all_starts = self._all_starts(x, starts.shares)
        rates = self._all_rates(self._stable(x, starts), self._rates(x).shares)
        course = rates[:, :, None] * all_starts
        weights = (self._subtypes(x)[:, :, None, None] * course[:, None]).reshape(len(x), -1)
        return Given(weights, partial(self._scores, x, starts, all_starts))

    def untilting(self, x: NDArray) -> NDArray:
        """(subjects, rates): how common each rate is in the whole cohort, over how common it is with `x`."""
        x = x - self.mean_x
        faster, starts = self.terms.faster, self._starts(x)
        spread = np.sqrt(self._spread**2 + faster @ self.covariance_x @ faster)
        cohort = _cells((self.layout.rate_edges - self._log_rates(0 * x)[:, None]) / spread)
        own = self._all_rates(self._stable(x, starts), self._rates(x).shares)
        return self._all_rates(self._stable(0 * x, starts), cohort) / own

    def _scores(self, x: NDArray, starts: _Normal, all_starts: NDArray, posterior: NDArray) -> NDArray:
        posterior = posterior.reshape(len(x), self.n_subtypes, -1, len(self.layout.past))
        log_rate, log_spread, stable = self._rate_scores(x, starts, posterior.sum(axis=(1, 3)))
        by_start = (1 - self.floor) * posterior.sum(axis=1) / all_starts
        by_stable, by_moving = np.split(by_start, [self.has_stable], axis=1)
        centre, log_scale, log_enrolment, healthy = self._start_scores(x, starts, by_moving, stable)
        stable_centre, stable_log_scale = self._stable_scores(by_stable)
        subtypes = posterior.sum(axis=(2, 3)) - self._subtypes(x)
        design = _with_constant(x)
        scores = Terms(
            centre=centre,
            log_scale=log_scale,
            log_enrolment=log_enrolment,
            log_rate=log_rate,
            log_spread=log_spread,
            stable=stable,
            steadier=stable[:, None] * x,
            stable_centre=stable_centre,
            stable_log_scale=stable_log_scale,
            sooner=centre[:, None] * x,
            faster=log_rate[:, None] * (x - self.pinned_x),
            healthy=healthy[:, None] * design,
            subtypes=(design[:, :, None] * subtypes[:, None]).reshape(len(x), -1),
        )
        return np.column_stack(scores)

    def _subtypes(self, x: NDArray) -> NDArray:
        return softmax(_with_constant(x) @ self.terms.subtypes.reshape(-1, self.n_subtypes), axis=1)

    @property
    def _spread(self) -> float:
        return float(np.hypot(np.exp(self.terms.log_spread[0]), LEAST_SPREAD))

    def _stable(self, x: NDArray, starts: _Normal) -> NDArray:
        """Their share among the enrolled, which grows as enrolment turns more of the others away."""
        log_odds = self.terms.stable + x @ self.terms.steadier - np.log(starts.enrolled[:, 0, 0])
        return expit(log_odds) * self.has_stable

    def _log_rates(self, x: NDArray) -> NDArray:
        return self.terms.log_rate + (x - self.pinned_x) @ self.terms.faster

    def _rates(self, x: NDArray) -> _Normal:
        """Of those who move."""
        edges = (self.layout.rate_edges - self._log_rates(x)[:, None]) / self._spread
        return _Normal(edges, _cells(edges))

    def _all_rates(self, stable: NDArray, moving: NDArray) -> NDArray:
        shares = np.column_stack([stable, (1 - stable[:, None]) * moving])
        return self._floored(shares if self.has_stable else moving)

    def _rate_scores(self, x: NDArray, starts: _Normal, posterior: NDArray) -> tuple[NDArray, ...]:
        """By `log_rate`, `log_spread` and `stable`."""
        normal, share = self._rates(x), self._stable(x, starts)
        by_share = (1 - self.floor) * posterior / self._all_rates(share, normal.shares)
        by_stable, by_moving = np.split(by_share, [self.has_stable], axis=1)
        mean, log_sd = normal.scores((1 - share[:, None]) * by_moving)
        log_odds = (by_stable.sum(axis=1) - np.vecdot(by_moving, normal.shares)) * share * (1 - share)
        return mean / self._spread, log_sd * (1 - (LEAST_SPREAD / self._spread) ** 2), log_odds

    def _starts(self, x: NDArray) -> _Normal:
        """Of those who move, given the rate: (subjects, rates, starts)."""
        terms = self.terms
        means = terms.centre + x @ terms.sooner
        edges = (self.layout.time_edges - means[:, None, None]) / np.exp(terms.log_scale)
        return _Normal.cut(edges, np.exp(terms.log_enrolment * self.layout.past))

    @property
    def _stable_starts(self) -> _Normal:
        edges = (self.layout.edges - self.terms.stable_centre) / np.exp(self.terms.stable_log_scale)
        return _Normal.cut(edges, ~self.layout.past)

    def _stable_scores(self, by_share: NDArray) -> tuple[NDArray, NDArray]:
        """By `stable_centre` and `stable_log_scale`."""
        normal = self._stable_starts
        mean, log_scale = normal.scores(normal.relative(by_share.sum(axis=1)))
        return mean / np.exp(self.terms.stable_log_scale), log_scale

    def _healthy(self, x: NDArray) -> NDArray:
        return expit(_with_constant(x) @ self.terms.healthy)

    def _all_starts(self, x: NDArray, moving: NDArray) -> NDArray:
        healthy = self._healthy(x)[:, None]
        shares = moving * (1 - healthy[..., None])
        shares[..., 0] += healthy
        stable = np.tile(self._stable_starts.shares, (len(x), int(self.layout.stable), 1))
        return self._floored(np.concatenate([stable, shares], axis=1))

    def _start_scores(
        self, x: NDArray, normal: _Normal, by_share: NDArray, stable: NDArray
    ) -> tuple[NDArray, ...]:
        """By `centre`, `log_scale`, `log_enrolment` and the log-odds of health. `stable` is that term's."""
        healthy = self._healthy(x)
        by_share = normal.relative(by_share) * (1 - healthy[:, None, None])
        log_odds = healthy * by_share[..., 0].sum(axis=1)
        by_share -= stable[:, None, None] / by_share.shape[1]  # through the share that is enrolled
        mean, log_scale = normal.scores(by_share)
        log_enrolment = (by_share * normal.shares).sum(axis=1) @ self.layout.past
        return mean / np.exp(self.terms.log_scale), log_scale, log_enrolment, log_odds

    def _floored(self, shares: NDArray) -> NDArray:
        return (1 - self.floor) * shares + self.floor / shares.shape[-1]


def _moments(times: NDArray, group: str = "") -> dict[str, float]:
    return {f"{group}centre": times.mean(), f"{group}log_scale": np.log(max(times.std(), 0.5))}


def _cells(edges: NDArray) -> NDArray:
    """The probabilities of a standard normal below, between and above the edges."""
    below = ndtr(edges)
    cells = np.ones((*edges.shape[:-1], edges.shape[-1] + 1))
    cells[..., :-1] = below
    cells[..., 1:] -= below
    return cells


def _with_constant(x: NDArray) -> NDArray:
    return np.column_stack([np.ones(len(x)), x])
