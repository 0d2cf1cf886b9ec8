"""Later visits, drawn from the posterior."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.covariances import spectral
from skadprog._numerics.course.model import Course
from skadprog._numerics.records import Queries, Records


def draw_scores(
    course: Course, records: Records, queries: Queries, n_draws: int, slowing: float, rng: np.random.Generator
) -> NDArray:
    """(queries, draws, markers). Queries with one origin lie on one path, whose rate is slowed from there."""
    states, dynamics, factors = course.states, course.dynamics, course.factors
    origins, path = np.unique(queries.origin, return_inverse=True)
    reduced, m = course.reduce(records), dynamics.coef.shape[1]
    levels = np.zeros((len(origins), len(states.r), m))
    weights, *_, variance = course.filter(records, reduced, origins, np.zeros(len(origins)), levels)
    weights, time = weights[origins], records.time[origins]
    if course.events.final:
        furthest = np.zeros(len(origins))
        np.maximum.at(furthest, path, queries.ahead)
        weights = weights * np.maximum(states.onset_after(time + furthest), 1e-200)
    state = np.array([rng.choice(len(row), n_draws, p=row / row.sum()) for row in weights])
    level = np.take_along_axis(levels, state[..., None], 1)
    level += rng.standard_normal(level.shape) @ spectral(variance, lambda values: np.sqrt(values.clip(0)))
    own = reduced.level[origins, None]
    if factors is not None:
        own = own + factors.draw(reduced.variance[origins, None].repeat(n_draws, axis=1), rng)

    scores = np.empty((len(path), n_draws, len(course.markers.step)))
    order, reached = np.lexsort((queries.ahead, path)), np.zeros(len(origins))
    turn = np.arange(len(order)) - np.searchsorted(path[order], path[order])
    for asked in (order[turn == k] for k in range(turn.max() + 1)):
        who, ahead = path[asked], queries.ahead[asked]
        gaps, now = (ahead - reached[who]).repeat(n_draws), state[who]
        moved, noise = dynamics.draw(level[who].reshape(-1, m), gaps, rng)
        level[who], reached[who] = moved.reshape(-1, n_draws, m), ahead
        progress = states.p0[now] + states.r[now] * (time[who] + (1 - slowing) * ahead)[:, None]
        u, rest = dynamics.mean(progress.ravel(), states.subtype[now].ravel()) + moved + noise, np.zeros(1)
        if factors is not None:
            own[who] += factors.draw(np.outer(gaps, factors.variances[1]), rng).reshape(own[who].shape)
            rest = own[who].reshape(len(u), -1) + factors.draw(
                np.tile(factors.variances[2], (len(u), 1)), rng
            )
        scores[asked] = course.scores(u, queries.x[asked].repeat(n_draws, axis=0), rest).reshape(
            len(who), n_draws, -1
        )
    return scores
