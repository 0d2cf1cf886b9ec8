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
    """The quadratic that approximates the objective around the parameters.

    `multiply` and `solve` take a vector, or a stack of vectors along the last axis.
    """

    gradient: NDArray  # of the log-likelihood less the penalty
    multiply: Callable[[NDArray], NDArray]  # by the information
    solve: Callable[[NDArray], NDArray]  # divides by it, among the free parameters
    free: NDArray  # the parameters that no constraint holds
    forced: NDArray  # the step that takes the others to their limits

    @property
    def step(self) -> NDArray:
        """EM's."""
        return self.forced + self.solve(self.gradient)

    def gain(self) -> float:
        """What that step adds to the quadratic."""
        step = self.step
        return float(step @ (self.gradient - self.multiply(step) / 2))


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
    gradient: NDArray, information: NDArray, held: NDArray | None = None, moves: NDArray | float = 0.0
) -> Slope:
    """The slope of a quadratic, in which the `held` parameters make these `moves`."""
    free = np.ones(len(gradient), dtype=bool) if held is None else ~held
    factor = cho_factor(information[free][:, free], check_finite=False)

    def multiply(vectors: NDArray) -> NDArray:
        return vectors @ information

    def solve(vectors: NDArray) -> NDArray:
        result = np.zeros(vectors.shape)
        if free.any():  # scipy 1.13 refuses an empty system
            result[..., free] = cho_solve(factor, vectors[..., free].T, check_finite=False).T
        return result

    forced = np.where(free, 0.0, moves)
    response = -solve(multiply(forced))  # of the free parameters
    return Slope(gradient, multiply, solve, free, forced + response)


def joined(slopes: list[Slope]) -> Slope:
    """The slope of several parts that are independent."""
    gradients, multipliers, solvers, free, forced = zip(*slopes, strict=True)
    ends = np.cumsum([0, *map(len, gradients)]).tolist()
    spans = [slice(start, end) for start, end in pairwise(ends)]

    def by_part(functions: tuple[Callable, ...], vectors: NDArray) -> NDArray:
        parts = [function(vectors[..., span]) for function, span in zip(functions, spans, strict=True)]
        return np.concatenate(parts, axis=-1)

    return Slope(
        gradient=np.concatenate(gradients),
        multiply=partial(by_part, multipliers),
        solve=partial(by_part, solvers),
        free=np.concatenate(free),
        forced=np.concatenate(forced),
    )
