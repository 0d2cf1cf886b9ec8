"""The same course on a finer or a coarser grid of states. No parameter depends on the grid."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.grid import midpoints
from skadprog._numerics.course.model import Course


def with_more_rates(course: Course) -> Course:
    """With another between each two."""
    layout = course.prior.layout
    return _with_rates(course, np.sort(np.append(layout.log_rates, layout.rate_edges)))


def coarse(course: Course) -> Course:
    """With every second start and rate."""
    starts = course.states.starts[::2]
    layout = course.prior.layout
    layout = replace(layout, edges=midpoints(starts) / course.dynamics.timescale, past=layout.past[::2])
    course = replace(
        course, states=replace(course.states, starts=starts), prior=replace(course.prior, layout=layout)
    )
    return _with_rates(course, layout.log_rates[::2])


def _with_rates(course: Course, log_rates: NDArray) -> Course:
    """The stable keep theirs."""
    layout = course.prior.layout
    of_stable = course.states.rates[: -len(layout.log_rates)]
    states = replace(course.states, rates=np.append(of_stable, np.exp(log_rates)))
    prior = replace(course.prior, layout=replace(layout, log_rates=log_rates))
    return replace(course, states=states, prior=prior)
