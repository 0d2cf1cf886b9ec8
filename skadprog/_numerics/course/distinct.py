"""Whether two subtypes have a gap between them, or are only the two halves of a continuum.

Curves are drawn along the line through the two subtypes' own, which lie at −1 and 1. Each patient has a
likelihood at each position on it. Two points there are then compared with the best single hill or plateau.
The curves are moved away from each patient first, since they were chosen to look like two groups.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_ndtr, softmax

from skadprog._numerics.course.em import Fit, folds_of
from skadprog._numerics.course.model import Course
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records

SAMPLE = 1500  # subjects, at most. A gap that only more could show is too slight to report
POSITIONS = np.linspace(-3, 3, 13)
LEAST_SPREAD = 0.1  # of a hill; a narrower one would fall between the positions
CLEAR = np.log(20)  # a log-likelihood ratio that a continuum reaches by chance at most once in 20
# Skewed noise makes its long tail look like a small subtype, with a gap that grows with the cohort. In
# simulations such a tail held under this share of the patients, and gave under this ratio for each of them.
TAIL = 0.25
GAP_OF_A_TAIL = 0.02
SPREADING = 2.0  # standard errors by which the errors must grow with progress

Pair = tuple[int, int]


@dataclass(frozen=True)
class _Line:
    """Each patient's likelihood, up to a factor of their own."""

    along: NDArray  # (patients, positions)
    elsewhere: NDArray  # in the other subtypes

    def loglik(self, shares: NDArray) -> NDArray:
        """Of the `shares` (positions, ...) in which the pair's patients lie along the line."""
        return np.log((self.along @ shares).T + self.elsewhere).sum(axis=-1)

    def gap(self) -> float:
        """The log-likelihood ratio of the two points to a continuum; −inf if one may be the other's tail."""
        shares = np.linspace(0.01, 0.99, 99)
        points = np.equal.outer(POSITIONS, [-1, 1]) @ np.array([shares, 1 - shares])
        logliks = self.loglik(points)
        hills = [self._best(_hill, start) for start in ([-1, 0.4, 1], [1, 0.4, -1])]
        gap = float(logliks.max() - max(*hills, self._best(_plateau, [-1.5, 1.5])))

        best = logliks.argmax()
        in_pair = self.along @ points[:, best]
        n_patients = (in_pair / (in_pair + self.elsewhere)).sum()
        lopsided = min(shares[best], 1 - shares[best]) < TAIL
        return -np.inf if lopsided and gap < GAP_OF_A_TAIL * n_patients else gap

    def _best(self, shares: Callable[[NDArray], NDArray], start: list[float]) -> float:
        return -minimize(lambda shape: -self.loglik(shares(shape)), start, method="L-BFGS-B").fun


@dataclass(frozen=True)
class Gaps:
    evidence: dict[Pair, float]  # for a gap between each pair of neighbours
    spreading: bool  # whether patients differ in ever more ways that the subtypes leave unexplained

    @classmethod
    def of(cls, fit: Fit, records: Records, onsets: Onsets) -> "Gaps":
        if fit.course.states.n_subtypes == 1:
            return cls({}, False)
        stride = len(records.counts) // SAMPLE + 1
        patients = onsets.healthy <= 0
        folds = [fold[::stride] for fold in folds_of(len(patients))]
        pairs, spreading = _survey(fit.course, records.take(np.concatenate(folds)).thinned())
        held_out = [
            (fit.without(k)[1], records.take(some).thinned(), onsets.take(some))
            for k, fold in enumerate(folds)
            if len(some := fold[patients[fold]])
        ]
        evidence = {}
        for pair in pairs:
            parts = [_likelihoods(*each, pair) for each in held_out]
            evidence[pair] = _Line(*map(np.concatenate, zip(*parts, strict=True))).gap() if parts else 0.0
        return cls(evidence, spreading)

    @property
    def blurred(self) -> list[Pair]:
        return [pair for pair, gap in self.evidence.items() if gap <= CLEAR]

    @property
    def show_a_continuum(self) -> bool:
        return any(gap < -CLEAR for gap in self.evidence.values())

    @property
    def suggest_groups(self) -> bool:
        """Whether some pairs have a gap, and nothing speaks against one between the others."""
        return len(self.blurred) < len(self.evidence) and not (self.show_a_continuum or self.spreading)


def _survey(course: Course, records: Records) -> tuple[list[Pair], bool]:
    """Each subtype with the two that it is most mistaken for; and whether errors grow with progress."""
    posterior = course.infer(records)
    chances = course.states.subtypes(posterior.weights[records.last])
    overlap = chances.T @ chances / np.sqrt(np.outer(chances.sum(axis=0), chances.sum(axis=0)) + 1e-100)
    np.fill_diagonal(overlap, -1)
    nearest = np.argsort(-overlap, kind="stable")[:, : min(2, len(overlap) - 1)]
    pairs = {(min(k, other), max(k, other)) for k, row in enumerate(nearest.tolist()) for other in row}

    progress = course.warp(posterior.weights, records)[:, 0]
    excess = posterior.distance - (~np.isnan(records.values)).sum(axis=1)
    products = np.add.reduceat((progress - progress.mean()) * (excess - excess.mean()), records.first)
    return sorted(pairs), bool(products.sum() > SPREADING * np.linalg.norm(products))


def _likelihoods(course: Course, records: Records, onsets: Onsets, pair: Pair) -> tuple[NDArray, NDArray]:
    """The fields of a `_Line`."""
    states, curves = course.states, course.dynamics.curve_coef
    first, second = curves[list(pair)]
    along = (first + second + POSITIONS[:, None, None] * (second - first)) / 2
    curves = np.concatenate([along, np.delete(curves, pair, axis=0)])
    lined = replace(
        course, states=replace(states, n_subtypes=len(curves)), dynamics=course.dynamics.with_curves(curves)
    )
    prior = course.prior.weights(records.x[records.first])
    labelled = prior * course.events.likelihood(states, course.clock(records).of_onsets(onsets)[0])
    warps = labelled.reshape(len(prior), states.n_subtypes, -1).sum(axis=1)
    even = np.tile(warps / warps.sum(axis=1, keepdims=True), len(curves)) / len(curves)
    weights = lined.filter(records, course.reduce(records), np.empty(0), np.empty(0), prior=even)[0]

    along, others = np.hsplit(lined.states.subtypes(weights[records.last]), [len(POSITIONS)])
    shares = states.subtypes(prior)
    elsewhere = np.vecdot(others, np.delete(shares, pair, axis=1))
    return along * shares[:, pair].sum(axis=1, keepdims=True), elsewhere + 1e-9


def _hill(shape: NDArray) -> NDArray:
    """Azzalini's skew-normal."""
    centre, log_spread, skew = shape
    away = POSITIONS - centre
    spread = LEAST_SPREAD + np.exp(min(log_spread, 5))
    return softmax(log_ndtr(skew * away) - (away / spread) ** 2 / 2)


def _plateau(ends: NDArray) -> NDArray:
    heights = expit(5 * (POSITIONS - ends[0])) * expit(5 * (ends[1] - POSITIONS)) + 1e-100
    return heights / heights.sum()
