"""The search for scores that rise and then fall, or fall and then rise."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.dynamics import Dynamics

# Each leg of a turn must be this long, in standard errors and in SDs among people at one progress. The errors
# take everyone's progress as known, and the best of many places is picked, so the first is strict.
SURE, MARKED = 4.0, 0.5


def with_turns(dynamics: Dynamics, gradient: NDArray, information: NDArray) -> Dynamics:
    """The curves that would clearly turn, one Newton step on with no constraint, are allowed to."""
    (d, m), size = dynamics.coef.shape, dynamics.spline.size
    penalty = dynamics.curve_penalty()
    covariance = np.linalg.inv(information + penalty)
    step = covariance @ (gradient.ravel() - penalty @ dynamics.coef.ravel())
    coef = dynamics.coef + step.reshape(d, m)

    basis = dynamics.spline(dynamics.spline.breaks)
    changes = basis[None] - basis[:, None]  # from one knot to another
    level, _, noise = dynamics.covariances.matrices
    marked = MARKED * np.sqrt(np.diag(level + noise))
    turning = set(dynamics.turning)
    for first in range(0, dynamics.n_curve_terms, size):
        terms = slice(first, first + size)
        own = covariance.reshape(d, m, d, m)[terms, :, terms]
        errors = np.sqrt(np.einsum("ija,akbk,ijb->ijk", changes, own, changes))
        legs = changes @ coef[terms]
        clear = np.abs(legs) > np.maximum(SURE * errors, marked)
        turning.update(np.flatnonzero(_turns(np.sign(legs) * clear)).tolist())
    return replace(dynamics, turning=tuple(sorted(turning)))


def _turns(signs: NDArray) -> NDArray:
    """Per score, whether its clear changes go both ways. `signs` has the shape (knots, knots, scores)."""
    forwards = signs[np.triu_indices(len(signs), 1)]
    return np.ptp(forwards, axis=0) == 2
