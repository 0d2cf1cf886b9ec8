"""The arrays in which the compiled loops work. They are made once for a pass, and serve every visit.

Shapes: m markers. An array over states has room for all, and the g that are in the running come first.
Whatever is taken in lanes is padded.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.arrays import Tables, padded


class Running(NamedTuple):
    """What the filter knows of the subject so far."""

    states: NDArray
    weights: NDArray
    level: NDArray  # (states, m)
    variance: NDArray  # (m, m), of the level in any state
    pooled: NDArray  # by the number of a start's slowest state: the prior of all its rates
    place: NDArray  # and its place among `states` at the first visit


class Scores(NamedTuple):
    lower: NDArray
    upper: NDArray
    covariance: NDArray  # (m, m), in any state


class Visit(NamedTuple):
    measured: NDArray  # the markers with exact scores, and then those with intervals; and a spare place
    expected: NDArray  # (states, m): curve plus level
    variance: NDArray  # (m, m), of the level before the visit counts
    observed: Scores
    counted: Scores  # clipped, and with the noise that they share with recent tests
    doubt: NDArray  # in each score: from 0, unless it was wild, to 1


class News(NamedTuple):
    """What a visit says of the level. A gap's column is 0 in each."""

    pulls: NDArray  # (states, m): each state's errors, times the precision
    precision: NDArray  # (m, m), of the scores
    gain: NDArray  # (m, m): the level's variance, times the precision


class Steps(NamedTuple):
    """The measured scores one by one, each less its regression on those before it. A row is a step."""

    unmix: NDArray  # that residual, as a combination of the scores
    links: NDArray  # its covariance with each score
    shrink: NDArray  # 1 over its variance; less for an interval
    shrunk: NDArray  # room for unmix times shrink
    identity: NDArray


class Scratch(NamedTuple):
    """Room that any step may overwrite."""

    steps: Steps
    rows: NDArray  # (states, m)
    numbers: NDArray  # (states,)
    other_numbers: NDArray
    square: NDArray  # (m, m)
    other_square: NDArray
    mean: NDArray  # (m,)
    ends: NDArray  # (m, 4): of a score, then how high and low it is believed anyway; all from the mean
    away: NDArray  # (1, m): from the mean to where each score counts


class Workspace(NamedTuple):
    running: Running
    visit: Visit
    scratch: Scratch


def new_workspace(tables: Tables) -> Workspace:
    return Workspace(new_running(tables), _new_visit(tables), _new_scratch(tables))


def new_news(tables: Tables, *n_visits: int) -> News:
    """Of one visit, or with a first axis for so many."""
    m = len(tables.order)
    squares = padded(2, *n_visits, m, m)
    return News(pulls=padded(*n_visits, len(tables.r), m), precision=squares[0], gain=squares[1])


def new_running(tables: Tables) -> Running:
    n_states = len(tables.r)
    m = len(tables.order)
    return Running(
        states=np.zeros(n_states, np.uint32),
        weights=np.zeros(n_states),
        level=padded(n_states, m),
        variance=padded(m, m),
        pooled=np.zeros(n_states),
        place=np.zeros(n_states, np.uint32),
    )


def _new_visit(tables: Tables) -> Visit:
    m = len(tables.order)
    squares = padded(3, m, m)
    return Visit(
        measured=np.zeros(m + 1, np.uint32),
        expected=padded(len(tables.r), m),
        variance=squares[0],
        observed=Scores(np.zeros(m), np.zeros(m), squares[1]),
        counted=Scores(np.zeros(m), np.zeros(m), squares[2]),
        doubt=np.zeros(m),
    )


def new_steps(m: int) -> Steps:
    squares = padded(4, m, m)
    squares[3, :, :m] = np.eye(m)
    return Steps(
        unmix=squares[0], links=squares[1], shrink=np.zeros(m), shrunk=squares[2], identity=squares[3]
    )


def _new_scratch(tables: Tables) -> Scratch:
    n_states = len(tables.r)
    m = len(tables.order)
    squares = padded(2, m, m)
    vectors = padded(2, m)
    return Scratch(
        steps=new_steps(m),
        rows=padded(n_states, m),
        numbers=np.zeros(n_states),
        other_numbers=np.zeros(n_states),
        square=squares[0],
        other_square=squares[1],
        mean=vectors[0],
        ends=np.zeros((m, 4)),
        away=vectors[1:],
    )
