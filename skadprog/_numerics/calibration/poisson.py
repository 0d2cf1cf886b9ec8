"""Piecewise constant hazards as a penalised Poisson regression, in which worse never looks better."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, cholesky, solve_triangular
from scipy.optimize import nnls

from skadprog._numerics.calibration.landmarks import BENT, CORE, COVARIATE, MARKER, N_RISING, Exposure
from skadprog._numerics.calibration.ridge import chosen_penalty

FADING = 4  # the kind of the coefficients d, after those of `feature_kinds`
USUAL = np.array([5.0, 10.0, 30.0, 100.0, 30.0])  # the penalty of each kind
LEVEL, STEP = 0.01, 1.0  # and of the log hazard's level, and of each piece's step from it
# Events that fix a hazard to a fifth. With fewer, a difference between cohorts is mostly chance.
HALF_CREDIBLE = 25
MOST_ROUNDS = 40


@dataclass(frozen=True)
class Pieces:
    """An entry for each visit, fate and piece of time that the subject spent at risk after the visit."""

    rows: NDArray
    piece: NDArray
    subject: NDArray
    spent: NDArray  # weighted, as `ended` is
    ended: NDArray
    event: NDArray
    design: NDArray  # the level, the pieces, the centred features, and those times the piece's lateness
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
        case, piece = np.nonzero(exposure.duration[:, None] > edges[:-1])
        rows, duration, weight = exposure.rows[case], exposure.duration[case], exposure.weight[case]
        features = np.column_stack([own[rows, piece], features[rows]])
        mean = features.sum(axis=0) / max(len(features), 1)
        features -= mean
        fading = features * lateness[piece, None]
        return cls(
            rows=rows,
            piece=piece,
            subject=exposure.subject[case],
            spent=(np.minimum(duration, edges[piece + 1]) - edges[piece]) * weight,
            ended=(duration <= edges[piece + 1]) * weight,
            event=exposure.event[case],
            design=np.hstack([np.ones((len(rows), 1)), np.eye(n_pieces)[piece], features, fading]),
            mean=mean,
            lateness=lateness,
            kinds=np.concatenate(
                [[CORE] * (n_pieces + 2), kinds, [FADING], np.where(kinds == BENT, BENT, FADING)]
            ),
        )

    def changes(
        self, cause: int, log_rates: NDArray, coef: NDArray, cautious: bool
    ) -> tuple[NDArray, NDArray]:
        """What to add to the baseline and to the `coef` that gave these `log_rates` (rows, pieces)."""
        events = self.ended * (self.event == cause)
        expected = self.spent * np.exp(log_rates[self.rows, self.piece])
        level = np.log((events.sum() + 0.5) / (expected.sum() + 1e-3))
        problem = Poisson(self.design, events, expected * np.exp(level))
        limits = self._limits(events) if cause == 1 else np.empty((0, len(self.kinds)))
        least = np.minimum(-limits[:, self._first :] @ coef.ravel(), 0)
        found = self._solve(problem, limits, least)
        slopes = found[self._first :].reshape(2, -1)
        mean_effect = slopes @ self.mean
        steps = found[0] + found[1 : self._first] - mean_effect[0] - mean_effect[1] * self.lateness
        share = self._credibility(events, expected) if cautious else 1.0
        return share * (level + steps), share * slopes

    def _solve(self, problem: "Poisson", limits: NDArray, least: NDArray) -> NDArray:
        """First with the usual penalties, and then with those that suit these data."""
        penalty = self._usual
        coef = problem.solve(0 * penalty, penalty, limits, least, 0.1)
        if len(problem.events):
            residuals, information = problem.around(coef)
            penalty = chosen_penalty(
                self.design, residuals, information, coef, self.subject, penalty, self.kinds
            )
        return problem.solve(coef, penalty, limits, least, 1e-4)

    def _credibility(self, events: NDArray, expected: NDArray) -> float:
        """The share of a change that so many events warrant, whether they came or were expected in vain."""
        # Each person counts once, though their event ends every one of their visits.
        repeats = len(np.unique(self.rows)) / max(len(np.unique(self.subject)), 1)
        evidence = max(events.sum(), expected.sum()) / max(repeats, 1)
        return evidence**2 / (evidence**2 + HALF_CREDIBLE**2)

    def _limits(self, events: NDArray) -> NDArray:
        """Rows that give b − d and b + d of each feature that must not lower the risk, signed so.

        A marker is worse in the direction in which, taken alone beside the covariates, it goes with onset.
        """
        plain = (self.kinds == COVARIATE) | (np.arange(len(self.kinds)) < self._first)
        rate = (events.sum() + 0.5) / (self.spent.sum() + 1e-100)
        problem = Poisson(self.design[:, plain], events, self.spent * rate)
        coef = problem.solve(np.zeros(plain.sum()), self._usual[plain], np.empty(0), np.empty(0), 0.1)
        filtered, _ = np.split(np.flatnonzero(self.kinds == MARKER), 2)
        worse = np.sign(problem.around(coef)[0] @ self.design[:, filtered])
        # Of each marker's score, noise and bend: the slope at the high end, at the low end, and of the noise.
        slopes = np.kron([[1, 0, 1], [1, 0, -1], [0, 1, 0]], np.diag(worse)[worse != 0])
        signed = block_diag(np.eye(1 + N_RISING, len(self.mean) - slopes.shape[1]), slopes)
        return np.pad(np.kron([[1, -1], [1, 1]], signed), ((0, 0), (self._first, 0)))

    @property
    def _first(self) -> int:
        """The column of the first feature."""
        return len(self.kinds) - 2 * len(self.mean)

    @property
    def _usual(self) -> NDArray:
        return np.concatenate([[LEVEL], np.full(self._first - 1, STEP), USUAL[self.kinds[self._first :]]])


@dataclass(frozen=True)
class Poisson:
    design: NDArray
    events: NDArray
    expected: NDArray  # where all coefficients are 0

    def around(self, coef: NDArray) -> tuple[NDArray, NDArray]:
        """The residuals and the information."""
        expected = self.expected * np.exp(self.design @ coef)
        weighted = self.design * np.sqrt(expected)[:, None]
        return self.events - expected, weighted.T @ weighted

    def solve(self, coef: NDArray, penalty: NDArray, limits: NDArray, least: NDArray, tol: float) -> NDArray:
        """Newton's method, such that `limits @ coef` stays at `least` or above."""
        for _ in range(MOST_ROUNDS):
            residuals, information = self.around(coef)
            gradient = residuals @ self.design - penalty * coef
            root = cholesky(information + np.diag(penalty))
            step = solve_triangular(root, gradient, trans="T")
            if len(limits):
                step = _nearest_allowed(
                    step, solve_triangular(root, limits.T, trans="T"), least - limits @ coef
                )
            step = solve_triangular(root, step)
            if step @ gradient < tol:
                break
            coef = coef + step / max(1, (self.design @ step).max(initial=0) / 2)
        return coef


def _nearest_allowed(point: NDArray, normals: NDArray, least: NDArray) -> NDArray:
    """The nearest point whose products with the `normals`, which are independent columns, are at `least`."""
    corner = np.linalg.lstsq(normals.T, least)[0]
    forces = nnls(normals, corner - point, maxiter=30 * len(least))[0]
    return point + normals @ forces
