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

from skadprog._numerics.course.constants import (
    CLEAR_GAP,
    CLEAR_SPREADING,
    LEAST_HILL_SD,
    LEAST_LINE_LIKELIHOOD,
    LINE_POSITIONS,
    MOST_HILL_LOG_SD,
    MOST_SUBTYPE_SUBJECTS,
    N_NEIGHBOURS,
    PLATEAU_STEEPNESS,
    TAIL_GAP_PER_PATIENT,
    TAIL_SHARE,
)
from skadprog._numerics.course.em import Fit
from skadprog._numerics.course.events import Evidence
from skadprog._numerics.course.expectation import folds_of
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.posterior import Posterior, Rows
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.tolerances import TINY

Pair = tuple[int, int]


@dataclass(frozen=True)
class Gaps:
    evidence: dict[Pair, float]  # for a gap between each pair of neighbours
    spreading: bool  # whether patients differ in ever more ways that the subtypes leave unexplained

    @classmethod
    def of(cls, fit: Fit, records: Records, onsets: Onsets) -> "Gaps":
        course = fit.course
        if course.states.n_subtypes == 1:
            return cls({}, False)
        stride = len(records.counts) // MOST_SUBTYPE_SUBJECTS + 1
        folds = [fold[::stride] for fold in folds_of(len(records.counts))]
        sample = records.take(np.concatenate(folds)).thinned()
        posterior = course.infer(sample)
        pairs = _neighbours(course.states.subtypes(posterior.weights[sample.last]))

        lines: dict[Pair, list[_Line]] = {pair: [] for pair in pairs}
        for k, fold in enumerate(folds):
            patients = fold[onsets.healthy[fold] <= 0]
            if len(patients) == 0:
                continue
            _, moved_away = fit.without(k)
            visits = records.take(patients).thinned()
            for pair in pairs:
                lines[pair].append(_Line.of(moved_away, visits, onsets.take(patients), pair))
        evidence = {pair: _Line.join(parts).gap() if parts else 0.0 for pair, parts in lines.items()}
        return cls(evidence, _errors_spread(course, sample, posterior))

    @property
    def blurred(self) -> list[Pair]:
        return [pair for pair, gap in self.evidence.items() if gap <= CLEAR_GAP]

    @property
    def show_a_continuum(self) -> bool:
        return any(gap < -CLEAR_GAP for gap in self.evidence.values())

    @property
    def suggest_groups(self) -> bool:
        """Whether some pairs have a gap, and nothing speaks against one between the others."""
        some_have_a_gap = len(self.blurred) < len(self.evidence)
        return some_have_a_gap and not self.show_a_continuum and not self.spreading


def _neighbours(chances: NDArray) -> list[Pair]:
    """Each subtype with those that it is most mistaken for, by the `chances` (subjects, subtypes)."""
    sizes = chances.sum(axis=0)
    overlap = chances.T @ chances / np.sqrt(np.outer(sizes, sizes) + TINY)
    np.fill_diagonal(overlap, -1)
    n_neighbours = min(N_NEIGHBOURS, len(sizes) - 1)
    nearest = np.argsort(-overlap, kind="stable")[:, :n_neighbours]
    pairs = set()
    for subtype, others in enumerate(nearest.tolist()):
        for other in others:
            pairs.add((min(subtype, other), max(subtype, other)))
    return sorted(pairs)


def _errors_spread(course: Course, records: Records, posterior: Posterior) -> bool:
    """Whether the visits' distances from their predictions clearly grow with progress."""
    progress = course.warp(posterior.weights, records)[:, 0]
    n_measured = (~np.isnan(records.values)).sum(axis=1)
    excess = posterior.distance - n_measured
    products = (progress - progress.mean()) * (excess - excess.mean())
    per_subject = np.add.reduceat(products, records.first)
    return bool(per_subject.sum() > CLEAR_SPREADING * np.linalg.norm(per_subject))


@dataclass(frozen=True)
class _Line(Rows):
    """Each patient's likelihood, up to a factor of their own."""

    along: NDArray  # (patients, positions)
    elsewhere: NDArray  # in the other subtypes

    @classmethod
    def of(cls, course: Course, records: Records, onsets: Onsets, pair: Pair) -> "_Line":
        states = course.states
        prior = course.prior.weights(records.x[records.first])
        on_clock, _ = course.clock(records).of_onsets(onsets)
        labelled = prior * course.events.likelihood(Evidence.of(states, on_clock))
        warps = labelled.reshape(len(prior), states.n_subtypes, -1).sum(axis=1)
        warps /= warps.sum(axis=1, keepdims=True)

        # With all subtypes equally likely beforehand, their posterior is their likelihood.
        lined = _along_line(course, pair)
        n_subtypes = lined.states.n_subtypes
        even_prior = np.tile(warps, n_subtypes) / n_subtypes
        weights = lined.filter(records, course.reduce(records), prior=even_prior).weights
        likelihoods = lined.states.subtypes(weights[records.last])
        along, in_others = np.hsplit(likelihoods, [len(LINE_POSITIONS)])

        shares = states.subtypes(prior)
        share_of_pair = shares[:, pair].sum(axis=1, keepdims=True)
        elsewhere = np.vecdot(in_others, np.delete(shares, pair, axis=1))
        return cls(along * share_of_pair, elsewhere + LEAST_LINE_LIKELIHOOD)

    def loglik(self, shares: NDArray) -> NDArray:
        """Of the `shares` (positions, ...) in which the pair's patients lie along the line."""
        return np.log((self.along @ shares).T + self.elsewhere).sum(axis=-1)

    def gap(self) -> float:
        """The log-likelihood ratio of the two points to a continuum; −inf if one may be the other's tail."""
        splits = np.arange(1, 100) / 100  # the first subtype's share of the pair
        two_points = np.outer(LINE_POSITIONS == -1, splits) + np.outer(LINE_POSITIONS == 1, 1 - splits)
        logliks = self.loglik(two_points)
        best = logliks.argmax()
        gap = float(logliks[best] - self._continuum_loglik())

        in_pair = self.along @ two_points[:, best]
        n_patients = (in_pair / (in_pair + self.elsewhere)).sum()
        lopsided = min(splits[best], 1 - splits[best]) < TAIL_SHARE
        if lopsided and gap < TAIL_GAP_PER_PATIENT * n_patients:
            return -np.inf
        return gap

    def _continuum_loglik(self) -> float:
        """The best from three starts: a hill on each subtype that leans to the other, and a plateau."""
        return max(
            self._best_loglik(_hill, start=[-1, 0.4, 1]),
            self._best_loglik(_hill, start=[1, 0.4, -1]),
            self._best_loglik(_plateau, start=[-1.5, 1.5]),
        )

    def _best_loglik(self, shares: Callable[[NDArray], NDArray], start: list[float]) -> float:
        return -minimize(lambda shape: -self.loglik(shares(shape)), start, method="L-BFGS-B").fun


def _along_line(course: Course, pair: Pair) -> Course:
    """With a subtype at each position on the line in place of the pair. The other subtypes follow those."""
    curves = course.dynamics.curve_coef
    first, second = curves[list(pair)]
    along = (first + second + LINE_POSITIONS[:, None, None] * (second - first)) / 2
    curves = np.concatenate([along, np.delete(curves, pair, axis=0)])
    states = replace(course.states, n_subtypes=len(curves))
    return replace(course, states=states, dynamics=course.dynamics.with_curves(curves))


def _hill(shape: NDArray) -> NDArray:
    """The share at each position, under Azzalini's skew-normal."""
    centre, log_sd, skew = shape
    away = LINE_POSITIONS - centre
    sd = LEAST_HILL_SD + np.exp(min(log_sd, MOST_HILL_LOG_SD))
    return softmax(log_ndtr(skew * away) - (away / sd) ** 2 / 2)


def _plateau(ends: NDArray) -> NDArray:
    """The same under a uniform distribution with soft ends."""
    rising = expit(PLATEAU_STEEPNESS * (LINE_POSITIONS - ends[0]))
    falling = expit(PLATEAU_STEEPNESS * (ends[1] - LINE_POSITIONS))
    heights = rising * falling + TINY
    return heights / heights.sum()
