"""The prior at some subjects' covariates: the share of each subtype, each rate and each start."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from skadprog._numerics.course.binned_normal import BinnedNormal
from skadprog._numerics.course.constants import LEAST_RATE_SD
from skadprog._numerics.course.grid import Layout
from skadprog._numerics.course.prior_terms import Terms


@dataclass(frozen=True)
class Shares:
    """Subjects lie along the first axis. "Moving" are all who are not stable."""

    terms: Terms
    layout: Layout
    x: NDArray  # from the cohort's mean
    pinned_x: NDArray
    floor: float  # the share that is spread evenly

    @property
    def weights(self) -> NDArray:
        """(subjects, states)."""
        subtypes_and_rates = self.subtypes[:, :, None] * self.rates[:, None]
        weights = subtypes_and_rates[..., None] * self.starts[:, None]
        return weights.reshape(len(self.x), -1)

    @cached_property
    def design(self) -> NDArray:
        return np.column_stack([np.ones(len(self.x)), self.x])

    @cached_property
    def subtypes(self) -> NDArray:
        """(subjects, subtypes)."""
        coef = self.terms.subtypes.reshape(self.design.shape[1], -1)
        if coef.shape[1] == 1:
            return np.ones((len(self.x), 1))
        return softmax(self.design @ coef, axis=1)

    @cached_property
    def healthy(self) -> NDArray:
        return expit(self.design @ self.terms.healthy)

    @cached_property
    def stable(self) -> NDArray:
        return self.stable_with(self.x)

    def stable_with(self, x: NDArray) -> NDArray:
        """Their share among the enrolled, which grows as enrolment turns more of the others away."""
        if not self.layout.stable:
            return np.zeros(len(x))
        log_enrolled = np.log(self.moving_starts.enrolled).mean(axis=(1, 2))
        return expit(self.terms.stable + x @ self.terms.steadier - log_enrolled)

    @cached_property
    def rates(self) -> NDArray:
        """(subjects, rates)."""
        return self.all_rates(self.stable, self.moving_rates.shares)

    def all_rates(self, stable: NDArray, moving: NDArray) -> NDArray:
        """From the share of the `stable`, and the shares of the rates among the `moving`."""
        if not self.layout.stable:
            return self._floored(moving)
        return self._floored(np.column_stack([stable, (1 - stable[:, None]) * moving]))

    @cached_property
    def rate_sd(self) -> float:
        """s."""
        return float(np.hypot(np.exp(self.terms.log_spread[0]), LEAST_RATE_SD))

    @cached_property
    def moving_rates(self) -> BinnedNormal:
        return self.moving_rates_with(self.x, self.rate_sd)

    def moving_rates_with(self, x: NDArray, sd: float) -> BinnedNormal:
        means = self.terms.log_rate + (x - self.pinned_x) @ self.terms.faster
        return BinnedNormal.of_everyone((self.layout.rate_edges - means[:, None]) / sd)

    @cached_property
    def starts(self) -> NDArray:
        """(subjects, rates, starts), given the rate. The healthy are at the earliest start."""
        healthy = self.healthy[:, None]
        _, n_moving, n_starts = self.moving_starts.shares.shape
        n_stable = int(self.layout.stable)
        shares = np.empty((len(self.x), n_stable + n_moving, n_starts))
        shares[:, n_stable:] = self.moving_starts.shares * (1 - healthy[..., None])
        shares[:, n_stable:, 0] += healthy
        if n_stable:
            shares[:, 0] = self.stable_starts.shares
        return self._floored(shares)

    @cached_property
    def time_edges(self) -> NDArray:
        """(moving rates, starts − 1): the times since onset that lie between the cells."""
        power = 1 - self.terms.untied.sum()  # α, which is 1 where the term is absent
        return self.layout.edges / np.exp(power * self.layout.log_rates)[:, None]

    @cached_property
    def moving_starts(self) -> BinnedNormal:
        """(subjects, moving rates, starts)."""
        terms = self.terms
        means = terms.centre + self.x @ terms.sooner
        edges = (self.time_edges - means[:, None, None]) / np.exp(terms.log_scale)
        log_enrolment = terms.log_enrolment * self.layout.past + self.layout.bumps @ terms.bumps
        return BinnedNormal.of_enrolled(edges, np.exp(log_enrolment))

    @cached_property
    def stable_starts(self) -> BinnedNormal:
        """(starts,). None of the stable is past onset."""
        edges = (self.layout.edges - self.terms.stable_centre) / np.exp(self.terms.stable_log_scale)
        return BinnedNormal.of_enrolled(edges, ~self.layout.past)

    def _floored(self, shares: NDArray) -> NDArray:
        return (1 - self.floor) * shares + self.floor / shares.shape[-1]
