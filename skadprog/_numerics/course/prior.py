"""How common each state is among people with given covariates at their first visit.

log π(state | x) = base(rate, start) + [1, x] · tilt · φ(state) − log Z(x)
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.special import log_softmax, softmax

from skadprog._numerics.course.part import Slope, newton
from skadprog._numerics.course.states import States, normalise

RARER, FIRMNESS = 2.0, 1e3  # the log of the factor between rare rates, and the precision that holds it
N_RARE = 2
COURSE_TRAITS = 3  # start, rate and onset; the subtypes follow
STIFFNESS = 0.03  # per subject: the base stays smooth in any cohort, or states would take on other jobs
PSEUDO_SUBJECTS = 2.0  # spread over all states, so that none is ruled out
RIDGE = 0.5  # prior precision of a tilt, per SD of the covariate and of φ


@dataclass(frozen=True)
class Prior:
    base: NDArray  # (rates, starts)
    traits: NDArray  # φ: (states, traits)
    tilt: NDArray  # (1 + covariates, traits)
    stiffness: float  # prior precision of the base's second differences
    n_rare: int  # the fastest rates, each of which stays a fixed factor rarer than the one before
    held: NDArray | None = None  # the parameters that are not learned
    steady: bool = False  # whether rates are held unrelated to starts

    @classmethod
    def broad(cls, states: States, window: NDArray, n_covariates: int, n_subjects: int) -> "Prior":
        """Where learning starts: every start alike, and most rates somewhat below 1."""
        widths = np.gradient(states.starts)
        base = np.log(widths / widths.mean()) - 2 * np.log(states.rates[:, None] + 0.4) ** 2
        n_rare = N_RARE * (len(states.rates) > 1)
        base = base[np.minimum(np.arange(len(base)), len(base) - n_rare - 1)] - RARER * _rank(
            base.shape, n_rare
        )
        traits = _traits(states, window)
        tilt = np.zeros((1 + n_covariates, traits.shape[1]))
        return cls(base, traits, tilt, STIFFNESS * n_subjects, n_rare)

    def with_fixed_scale(self) -> "Prior":
        """The mix of starts and rates is held, and with it what progress means."""
        return replace(self, held=np.arange(len(self.parameters)) < self.base.size + COURSE_TRAITS)

    def weights(self, x: NDArray) -> NDArray:
        """(subjects, states)."""
        base = np.resize(self.base, len(self.traits))
        return normalise(base + _with_constant(x) @ self.tilt @ self.traits.T)

    def scores(self, x: NDArray, surprise: NDArray) -> NDArray:
        """Each subject's derivative in the base and the tilt; `surprise` is posterior minus prior."""
        tilt = _with_constant(x)[:, :, None] * (surprise @ self.traits)[:, None]
        return np.hstack([self._over_subtypes(surprise), tilt.reshape(len(x), -1)])

    def sums(self, x: NDArray, prior: NDArray, posterior: NDArray) -> tuple[NDArray, NDArray]:
        """The gradient, and the information that known states would hold."""
        design, n, size = _with_constant(x), len(x), self.base.size
        mean, n_traits = prior @ self.traits, self.traits.shape[1]
        squares = prior @ (self.traits[:, :, None] * self.traits[:, None]).reshape(len(self.traits), -1)
        covariance = squares - (mean[:, :, None] * mean[:, None]).reshape(n, -1)
        within = (design[:, :, None] * design[:, None]).reshape(n, -1).T @ covariance
        within = within.reshape(len(self.tilt), -1, n_traits, n_traits).swapaxes(1, 2)
        cross = (design.T @ prior)[:, None] * self.traits.T
        cross = (
            cross.reshape(self.tilt.size, -1) - (design[:, :, None] * mean[:, None]).reshape(n, -1).T @ prior
        )
        cross = self._over_subtypes(cross)
        # With the larger of the two counts, a state that is far too rare cannot be overcorrected.
        expected, found = self._over_subtypes(np.array([prior.sum(axis=0), posterior.sum(axis=0)]))
        information = np.zeros((size + self.tilt.size,) * 2)
        information[:size, :size] = np.diag(np.maximum(expected, found)) - np.outer(expected, expected) / n
        information[size:, :size], information[:size, size:] = cross, cross.T
        information[size:, size:] = within.reshape(self.tilt.size, -1)
        return self.scores(x, posterior - prior).sum(axis=0), information

    @property
    def curvature(self) -> NDArray:
        return self._penalty[2]

    def penalty(self) -> float:
        return self._penalty[0]

    @cached_property
    def _penalty(self) -> tuple[float, NDArray, NDArray]:
        """Minus the log-density of the parameters, with its gradient and curvature."""
        # A constant tilt of start, rate or onset is a way around the base's smoothness, so it stiffens alike.
        ridge = RIDGE + self.stiffness / 15 * (np.arange(self.tilt.size) < COURSE_TRAITS)
        bends, rare = _differences(self.base.shape, self.n_rare, self.steady)
        matrix = block_diag(self.stiffness * bends + FIRMNESS * rare, np.diag(ridge))
        rarity = RARER * _rank(self.base.shape, self.n_rare)
        away = np.append(self.base + rarity, self.tilt)
        gradient, size = matrix @ away, self.base.size
        log_base, flat = log_softmax(self.base.ravel()), softmax(-rarity.ravel())
        value = gradient @ away / 2 - PSEUDO_SUBJECTS * log_base @ flat
        gradient[:size] += PSEUDO_SUBJECTS * (np.exp(log_base) - flat)
        matrix[:size, :size] += PSEUDO_SUBJECTS * np.diag(np.maximum(np.exp(log_base), flat))
        return value, gradient, matrix

    def slope(self, gradient: NDArray, information: NDArray) -> Slope:
        _, pull, curvature = self._penalty
        return newton(gradient - pull, information + curvature, self.held)

    def limit(self, step: NDArray) -> float:
        return max(np.abs(step[: self.base.size]).max() / 4, np.abs(step[self.base.size :]).max())

    @property
    def parameters(self) -> NDArray:
        return np.append(self.base, self.tilt)

    def at(self, parameters: NDArray) -> "Prior":
        base, tilt = np.split(parameters, [self.base.size])
        return replace(self, base=base.reshape(self.base.shape), tilt=tilt.reshape(self.tilt.shape))

    def _over_subtypes(self, values: NDArray) -> NDArray:
        return values.reshape(len(values), -1, self.base.size).sum(axis=1)


def _traits(states: States, window: NDArray) -> NDArray:
    """What a covariate can act on: start, log rate, the time of onset within `window`, and subtype."""
    traits = np.column_stack([states.p0, np.log(states.r), states.time_free(window)])
    traits = (traits - traits.mean(axis=0)) / np.where(np.ptp(traits, axis=0) > 0, traits.std(axis=0), np.inf)
    return np.hstack([traits, np.eye(states.n_subtypes)[states.subtype] - 1 / states.n_subtypes])


def _with_constant(x: NDArray) -> NDArray:
    # A tilt is exponential, so a covariate far outside the cohort's range must not count in full.
    return np.column_stack([np.ones(len(x)), np.clip(x, -5, 5)])


def _rank(shape: tuple[int, ...], n_rare: int) -> NDArray:
    return np.maximum(np.indices(shape)[0] + n_rare + 1 - shape[0], 0)


@cache
def _differences(shape: tuple[int, int], n_rare: int, steady: bool) -> tuple[NDArray, NDArray]:
    """Sums of squares: of the usual rates' second differences, and of the rare rates' first ones.

    With no onsets, flatter curves with faster rates would fit any stage as well. So a `steady` prior also
    counts how rates depend on starts. It leaves the earliest start apart, since the healthy stay there.
    """
    cells = np.eye(shape[0] * shape[1]).reshape(*shape, -1)
    usual, size = cells[: shape[0] - n_rare], cells.shape[-1]
    terms = [np.diff(usual, 2, axis=0), np.diff(usual[:, int(steady) :], 2, axis=1)]
    if steady:
        links = cells[:, 1:] - cells[:, 1:].mean(axis=0)
        terms.append(links - links.mean(axis=1, keepdims=True))
    bends = np.vstack([term.reshape(-1, size) for term in terms])
    rare = np.diff(cells[len(usual) - 1 :], axis=0).reshape(-1, size)
    return bends.T @ bends, rare.T @ rare
