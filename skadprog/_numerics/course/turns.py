"""The search for scores that rise and then fall, or fall and then rise."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.constants import TURN_IN_ERRORS, TURN_IN_SDS
from skadprog._numerics.course.dynamics import Dynamics


def with_turns(dynamics: Dynamics, gradient: NDArray, information: NDArray) -> Dynamics:
    """The same, with those curves allowed to turn that clearly would in a Newton step with no constraint."""
    shape = dynamics.coef.shape
    penalty = dynamics.curve_penalty()
    covariance = np.linalg.inv(information + penalty)
    step = covariance @ (gradient.ravel() - penalty @ dynamics.coef.ravel())
    coef = dynamics.coef + step.reshape(shape)
    covariance = covariance.reshape(*shape, *shape)

    basis = dynamics.spline(dynamics.spline.breaks)
    earlier, later = np.triu_indices(len(basis), 1)
    spans = basis[later] - basis[earlier]  # from each knot to each later one
    least_change = TURN_IN_SDS * np.sqrt(np.diag(dynamics.covariances.among_people))
    turning = set(dynamics.turning)
    size = dynamics.spline.size
    for subtype in range(dynamics.n_subtypes):
        terms = slice(subtype * size, (subtype + 1) * size)
        changes = spans @ coef[terms]
        errors = np.sqrt(np.einsum("sa,akbk,sb->sk", spans, covariance[terms, :, terms], spans))
        clear = np.maximum(TURN_IN_ERRORS * errors, least_change)
        rises = (changes > clear).any(axis=0)
        falls = (changes < -clear).any(axis=0)
        turning.update(np.flatnonzero(rises & falls).tolist())
    return replace(dynamics, turning=tuple(sorted(turning)))
