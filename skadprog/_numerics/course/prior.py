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

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from skadprog._numerics.course.constants import (
    ABSENT_LOG_ODDS,
    COHORT_ENTRY_SDS,
    COHORT_LOG_ODDS_SD,
    COHORT_RATE_SDS,
    GUESSED_STABLE_SHARE,
    LEAST_ENTRY_SD,
    PSEUDO_SUBJECTS,
    TERM_MEANS,
    TERM_SDS,
)
from skadprog._numerics.course.grid import Layout
from skadprog._numerics.course.part import Given, Regression
from skadprog._numerics.course.prior_scores import prior_scores
from skadprog._numerics.course.prior_shares import Shares
from skadprog._numerics.course.prior_terms import Terms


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
        n_subjects, n_covariates = x.shape
        others = ~ill & ~healthy
        means = dict(TERM_MEANS)
        means["centre"], means["log_scale"] = _mean_and_log_sd(entries[~healthy])
        maybe_stable = others if others.any() else ill
        means["stable_centre"], means["stable_log_scale"] = _mean_and_log_sd(entries[maybe_stable])
        usual = Terms.filled(n_covariates, 1, means, layout.n_bumps)

        if healthy.any():
            usual.healthy[0] = logit(healthy.mean())
            # Beside controls, patients span the whole course. Fast rates at its ends would pass for bends.
            usual.untied[:] = 1
        else:
            usual.healthy[0] = ABSENT_LOG_ODDS

        start = usual
        if layout.stable and others.any():  # then most of the others may be the stable
            centre, log_scale = _mean_and_log_sd(entries[ill])
            start = usual._replace(
                centre=np.array([centre]),
                log_scale=np.array([log_scale]),
                stable=logit([GUESSED_STABLE_SHARE * others.mean()]),
            )

        mean_x = x.mean(axis=0)
        centred = x - mean_x
        prior = cls(
            layout=layout,
            n_subtypes=1,
            mean_x=mean_x,
            covariance_x=centred.T @ centred / n_subjects,
            pinned_x=centred[ill].mean(axis=0),
            floor=PSEUDO_SUBJECTS / (n_subjects + PSEUDO_SUBJECTS),
            parameters=np.concatenate(start),
            usual=np.concatenate(usual),
            leeway=np.concatenate(Terms.filled(n_covariates, 1, TERM_SDS, layout.n_bumps)),
        )
        return prior if healthy.any() else prior.holding("healthy")

    @cached_property
    def terms(self) -> Terms:
        return self.named(self.parameters)

    @property
    def places(self) -> Terms:
        """Where each term lies among the parameters."""
        return self.named(np.arange(len(self.parameters)))

    @property
    def has_stable(self) -> bool:
        return self.layout.stable

    def named(self, vector: NDArray) -> Terms:
        """Views of any vector that has an entry per parameter."""
        ends = np.cumsum([len(term) for term in self._filled({})])
        return Terms(*np.split(vector, ends[:-1]))

    def holding(self, *names: str) -> "Prior":
        """The same, with these terms no longer learned."""
        leeway = self.named(self.leeway.copy())
        for name in names:
            getattr(leeway, name)[:] = 0
        return replace(self, leeway=np.concatenate(leeway))

    def adaptable(self, rates: bool) -> "Prior":
        """Free to learn another cohort's mix of stages and subtypes, and its `rates`, but no effect."""
        sds = COHORT_ENTRY_SDS | COHORT_RATE_SDS if rates else COHORT_ENTRY_SDS
        leeway = self._filled(sds)
        leeway.subtypes[: self.n_subtypes] = COHORT_LOG_ODDS_SD
        leeway.healthy[0] = COHORT_LOG_ODDS_SD
        return replace(self, usual=self.parameters, leeway=np.concatenate(leeway))

    def without_stable(self) -> "Prior":
        """With no stable group. The others take them in, so they start from the whole cohort's times."""
        usual = self.named(self.usual)
        start = self.terms._replace(centre=usual.centre, log_scale=usual.log_scale, steadier=usual.steadier)
        layout = replace(self.layout, stable=False)
        prior = replace(self, layout=layout, parameters=np.concatenate(start))
        return prior.holding("stable", "steadier", "stable_centre", "stable_log_scale")

    def with_subtypes(self, coef: NDArray) -> "Prior":
        """The same with another W, which may have more columns."""

        def changed(vector: NDArray, values: NDArray) -> NDArray:
            return np.concatenate(self.named(vector)._replace(subtypes=values))

        return replace(
            self,
            n_subtypes=coef.shape[1],
            parameters=changed(self.parameters, coef.ravel()),
            usual=changed(self.usual, np.zeros(coef.size)),
            leeway=changed(self.leeway, np.full(coef.size, TERM_SDS["subtypes"])),
        )

    def given(self, x: NDArray) -> Given:
        # With no covariates everyone has the same shares, so one row serves for all.
        shares = self._shares(x if x.shape[1] else x[:1])
        weights = shares.weights
        if len(weights) < len(x):
            weights = weights.repeat(len(x), axis=0)
        return Given(weights, partial(prior_scores, shares))

    def untilting(self, x: NDArray) -> NDArray:
        """(subjects, rates): how common each rate is in the whole cohort, over how common it is with `x`."""
        shares = self._shares(x)
        faster = self.terms.faster
        cohort_sd = np.sqrt(shares.rate_sd**2 + faster @ self.covariance_x @ faster)
        at_mean = np.zeros(x.shape)
        moving = shares.moving_rates_with(at_mean, cohort_sd)
        return shares.all_rates(shares.stable_with(at_mean), moving.shares) / shares.rates

    def _shares(self, x: NDArray) -> Shares:
        return Shares(self.terms, self.layout, x - self.mean_x, self.pinned_x, self.floor)

    def _filled(self, values: dict[str, float]) -> Terms:
        return Terms.filled(len(self.mean_x), self.n_subtypes, values, self.layout.n_bumps)


def _mean_and_log_sd(times: NDArray) -> tuple[float, float]:
    return times.mean(), np.log(max(times.std(), LEAST_ENTRY_SD))
