"""What learning asks of a part of the model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from skadprog._numerics.course.constants import LONGEST_TERM_STEPS


class Slope(NamedTuple):
    """The quadratic that approximates the objective around the parameters."""

    gradient: NDArray  # of the log-likelihood less the penalty
    solve: Callable[[NDArray], NDArray]  # divides by the information, among the free parameters
    free: NDArray  # the parameters that no constraint holds
    forced: NDArray  # the step that takes the others to their limits
    # For any step, the one among the free parameters alone that changes their gradient by as much.
    freed: Callable[[NDArray], NDArray] = np.asarray

    @property
    def step(self) -> NDArray:
        """EM's."""
        return self.forced + self.solve(self.gradient)


class Part(Protocol):
    """Each part also has `slope`, which takes its sums over subjects and returns a `Slope`."""

    @property
    def parameters(self) -> NDArray:
        """As one vector."""

    def at(self, parameters: NDArray) -> Self:
        """The nearest valid part to these parameters."""

    def penalty(self) -> float:
        """Minus the log-density of the parameters."""

    def limit(self, step: NDArray) -> float:
        """The length of a step, as a share of the longest that is safe."""


class Given(NamedTuple):
    """A prior at some subjects' covariates."""

    weights: NDArray  # (subjects, states)
    scores: Callable[[NDArray], NDArray]  # from their posterior, each one's derivatives by the parameters


@dataclass(frozen=True, kw_only=True)
class Regression:
    """A part with a few parameters, each with a normal prior. Its information is its scores' scatter."""

    parameters: NDArray
    usual: NDArray  # their means before any data
    leeway: NDArray  # and their SDs; 0 holds a parameter

    def weights(self, x: NDArray) -> NDArray:
        """(subjects, states)."""
        return self.given(x).weights

    def given(self, x: NDArray) -> Given:
        raise NotImplementedError

    @property
    def precision(self) -> NDArray:
        """It is 0 for a parameter that is held."""
        return np.where(self.leeway > 0, self.leeway, np.inf) ** -2.0

    def penalty(self) -> float:
        return float(self.precision @ (self.parameters - self.usual) ** 2) / 2

    def slope(self, gradient: NDArray, information: NDArray) -> Slope:
        pull = self.precision * (self.parameters - self.usual)
        return newton(gradient - pull, information + np.diag(self.precision), self.leeway == 0)

    def limit(self, step: NDArray) -> float:
        longest = np.clip(self.leeway, *LONGEST_TERM_STEPS)
        return float(np.abs(step / longest).max())

    def at(self, parameters: NDArray) -> Self:
        return replace(self, parameters=parameters)


def newton(
    gradient: NDArray, information: NDArray, held: NDArray | None = None, moves: NDArray | None = None
) -> Slope:
    """The slope of a quadratic, in which the `held` parameters make these `moves`."""
    free = np.ones(len(gradient), dtype=bool) if held is None else ~held
    factor = cho_factor(information[free][:, free], check_finite=False)
    solve = partial(_solve, factor, free)

    def freed(step: NDArray) -> NDArray:
        return solve(information @ step) if step[~free].any() else step

    if moves is None:
        return Slope(gradient, solve, free, np.zeros(len(free)), freed)
    forced = np.where(free, 0.0, moves)
    response = -solve(information @ forced)  # of the free parameters
    return Slope(gradient, solve, free, forced + response, freed)


def joined(slopes: list[Slope]) -> Slope:
    """The slope of several parts that are independent."""
    gradients, solvers, free, forced, freeing = zip(*slopes, strict=True)
    ends = np.cumsum([0, *map(len, gradients)]).tolist()
    spans = [slice(start, end) for start, end in pairwise(ends)]

    def by_part(functions: tuple[Callable, ...], vector: NDArray) -> NDArray:
        return np.concatenate(
            [function(vector[span]) for function, span in zip(functions, spans, strict=True)]
        )

    return Slope(
        gradient=np.concatenate(gradients),
        solve=partial(by_part, solvers),
        free=np.concatenate(free),
        forced=np.concatenate(forced),
        freed=partial(by_part, freeing),
    )


def _solve(factor: tuple, free: NDArray, vector: NDArray) -> NDArray:
    result = np.zeros(len(free))
    result[free] = cho_solve(factor, vector[free], check_finite=False)
    return result
