"""Piecewise constant hazards as a Poisson regression, in which worse never looks better."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from skadprog._numerics.calibration.constants import (
    FINAL_GAIN,
    HALF_CREDIBLE_EVENTS,
    HAZARD_PENALTIES,
    LEVEL_PENALTY,
    PIECE_PENALTY,
    ROUGH_GAIN,
)
from skadprog._numerics.calibration.design import Design
from skadprog._numerics.calibration.landmarks import (
    BENT,
    CORE,
    COVARIATE,
    N_RISING,
    Exposure,
    score_columns,
)
from skadprog._numerics.calibration.poisson import Limits, Poisson
from skadprog._numerics.calibration.ridge import chosen_penalty

FADING = 4  # the kind of the coefficients d, after those of `feature_kinds`


@dataclass(frozen=True)
class ExtraTerms:
    """Further columns of the design, whose penalties are fixed."""

    design: Design
    penalty: NDArray
    limits: Limits


@dataclass(frozen=True)
class Change:
    """What to add to one cause's hazard."""

    baseline: NDArray  # per piece
    coef: NDArray  # (2, features): b and d
    extra: NDArray  # the coefficients of the `ExtraTerms`


@dataclass(frozen=True)
class Pieces:
    """An entry for each visit, fate and piece of time that the subject spent at risk after the visit."""

    rows: NDArray
    piece: NDArray
    subject: NDArray
    spent: NDArray  # weighted, as `ended` is
    ended: NDArray
    event: NDArray
    design: Design  # the level, the pieces, the centred features, and those times the piece's lateness
    mean: NDArray  # of the features
    kinds: NDArray  # of the design's columns
    lateness: NDArray  # per piece

    @classmethod
    def of(
        cls,
        exposure: Exposure,
        edges: NDArray,
        lateness: NDArray,
        own: NDArray,
        features: NDArray,
        kinds: NDArray,
    ) -> "Pieces":
        """`own` (rows, pieces) is the threshold's log hazard, which becomes the first feature."""
        n_pieces = len(edges) - 1
        piece, case = np.nonzero(exposure.duration > edges[:-1, None])
        rows = exposure.rows[case]
        duration = exposure.duration[case]
        weight = exposure.weight[case]
        values = np.column_stack([np.ones(len(rows)), own[rows, piece], features[rows]])
        mean = values[:, 1:].sum(axis=0) / max(len(values), 1)
        values[:, 1:] -= mean
        matrices = [
            block_diag(np.append(1, is_piece), np.kron([1, late], np.eye(len(mean))))
            for is_piece, late in zip(np.eye(n_pieces), lateness, strict=True)
        ]
        fading_kinds = np.where(kinds == BENT, BENT, FADING)
        return cls(
            rows=rows,
            piece=piece,
            subject=exposure.subject[case],
            spent=(np.minimum(duration, edges[piece + 1]) - edges[piece]) * weight,
            ended=(duration <= edges[piece + 1]) * weight,
            event=exposure.event[case],
            design=Design(values, piece, np.array(matrices)),
            mean=mean,
            lateness=lateness,
            kinds=np.concatenate([[CORE] * (n_pieces + 2), kinds, [FADING], fading_kinds]),
        )

    def events(self, cause: int) -> NDArray:
        return self.ended * (self.event == cause)

    def change(
        self, cause: int, log_rates: NDArray, coef: NDArray, cautious: bool, extra: ExtraTerms | None = None
    ) -> Change:
        """From the hazard whose `coef` gave these `log_rates` (rows, pieces)."""
        events = self.events(cause)
        expected = self.spent * np.exp(log_rates[self.rows, self.piece])
        level = np.log((events.sum() + 0.5) / (expected.sum() + 1e-3))
        limits = self._limits(events, coef) if cause == 1 else Limits.none(len(self.kinds))
        found = self._fitted(events, expected * np.exp(level), limits, extra)

        steps, slopes, extra_coef = np.split(found, [self._first_feature, len(self.kinds)])
        slopes = slopes.reshape(2, -1)
        mean_effect, mean_fading = slopes @ self.mean
        baseline = level + steps[0] + steps[1:] - mean_effect - mean_fading * self.lateness
        share = self._credibility(events, expected) if cautious else 1.0
        return Change(share * baseline, share * slopes, share * extra_coef)

    def _fitted(
        self, events: NDArray, expected: NDArray, limits: Limits, extra: ExtraTerms | None
    ) -> NDArray:
        """First with the usual penalties, and then with those that suit these data."""
        design = self.design
        penalty = self._usual_penalty
        kinds = self.kinds
        if extra is not None:
            design = design.beside(extra.design)
            penalty = np.append(penalty, extra.penalty)
            kinds = np.append(kinds, [CORE] * len(extra.penalty))
            limits = limits.beside(extra.limits)

        problem = Poisson(design, events, expected, limits)
        coef = problem.solve(np.zeros(len(penalty)), penalty, ROUGH_GAIN)
        if len(events):
            residuals, information = problem.around(coef)
            scores = design.totals(residuals, self.subject)
            penalty = chosen_penalty(scores, information, coef, penalty, kinds)
        return problem.solve(coef, penalty, FINAL_GAIN)

    def _credibility(self, events: NDArray, expected: NDArray) -> float:
        """The share of a change that so many events warrant, whether they came or were expected in vain."""
        # Each person counts once, though their event ends every one of their visits.
        repeats = len(np.unique(self.rows)) / max(len(np.unique(self.subject)), 1)
        evidence = max(events.sum(), expected.sum()) / max(repeats, 1)
        return evidence**2 / (evidence**2 + HALF_CREDIBLE_EVENTS**2)

    def _limits(self, events: NDArray, coef: NDArray) -> Limits:
        """On a change to `coef`: no sign of worse may lower the risk, early (b − d) or late (b + d)."""
        worse = self._worse_directions(events)
        # Of each marker's score, noise and bend: the slope at the high end, at the low end, and of the noise.
        marker_slopes = np.kron([[1, 0, 1], [1, 0, -1], [0, 1, 0]], np.diag(worse)[worse != 0])
        rising = np.eye(1 + N_RISING, len(self.mean) - marker_slopes.shape[1])
        early_and_late = np.kron([[1, -1], [1, 1]], block_diag(rising, marker_slopes))
        least = np.minimum(-early_and_late @ coef.ravel(), 0)
        return Limits(np.pad(early_and_late, ((0, 0), (self._first_feature, 0))), least)

    def _worse_directions(self, events: NDArray) -> NDArray:
        """The direction in which each marker, taken alone beside the covariates, goes with onset."""
        plain = (self.kinds == COVARIATE) | (np.arange(len(self.kinds)) < self._first_feature)
        rate = (events.sum() + 0.5) / (self.spent.sum() + 1e-100)
        problem = Poisson(self.design.only(plain), events, self.spent * rate, Limits.none(plain.sum()))
        coef = problem.solve(np.zeros(plain.sum()), self._usual_penalty[plain], ROUGH_GAIN)
        residuals, _ = problem.around(coef)
        return np.sign(self.design.total(residuals)[score_columns(self.kinds)])

    @property
    def _first_feature(self) -> int:
        """Its column in the design."""
        return len(self.kinds) - 2 * len(self.mean)

    @property
    def _usual_penalty(self) -> NDArray:
        of_pieces = np.full(len(self.lateness), PIECE_PENALTY)
        of_features = HAZARD_PENALTIES[self.kinds[self._first_feature :]]
        return np.concatenate([[LEVEL_PENALTY], of_pieces, of_features])
