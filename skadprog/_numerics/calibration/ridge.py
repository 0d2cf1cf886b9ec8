"""Ridge penalties that are chosen by leaving out one subject at a time, without a refit."""

from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

FACTORS = np.log([1 / 16, 1 / 3, 2, 12, 80])  # by which a group's usual penalty may be off


def chosen_penalty(
    design: NDArray,
    slopes: NDArray,
    information: NDArray,
    away: NDArray,
    subject: NDArray,
    usual: NDArray,
    groups: NDArray,
) -> NDArray:
    """A penalty for each coefficient: the `usual` one, times a factor for each of the `groups` from 1 on.

    The loss is taken as quadratic around a fit whose coefficients are `away` from the penalty's centre, and
    where each row's log-likelihood has these `slopes`. Leaving out each subject in turn then costs the trace
    of Takeuchi's criterion. Factors are averaged by how well they do, since the best would follow noise.
    """
    scores = csr_array((slopes, (subject, np.arange(len(subject))))) @ design
    gradient = scores.sum(axis=0)
    scatter = scores.T @ scores - np.outer(gradient, gradient) / len(scores)
    trials = np.array(list(product([0.0], *[FACTORS] * groups.max())))
    inverse = np.linalg.inv(information + (usual * np.exp(trials[:, groups]))[:, None] * np.eye(len(usual)))
    step = inverse @ (information @ away + gradient) - away
    optimism = inverse.reshape(len(trials), -1) @ scatter.ravel()
    loss = np.vecdot(step @ information, step) / 2 - step @ gradient + optimism
    # A subject's visits repeat each other, which makes differences in loss look surer than they are.
    repeats = max(optimism.sum() / (inverse.reshape(len(trials), -1) @ information.ravel()).sum(), 0.5)
    belief = np.exp((loss.min() - loss) / repeats)
    return usual * np.exp(belief @ trials / belief.sum())[groups]


def median_regression(
    design: NDArray, errors: NDArray, subject: NDArray, usual: NDArray, groups: NDArray
) -> NDArray:
    """Coefficients for the median of `errors`, which have a spread of about 1."""
    coef, penalty, softness = np.zeros(design.shape[1]), usual, 0.25
    for round_ in range(8):
        left = errors - design @ coef
        size = np.hypot(left, softness)
        if round_ == 3:
            information = design.T @ design * np.mean(softness**2 / size**3)
            penalty = chosen_penalty(design, left / size, information, coef, subject, usual, groups)
        coef = np.linalg.solve((design.T / size) @ design + np.diag(penalty), (errors / size) @ design)
    return coef
