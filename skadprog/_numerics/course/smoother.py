"""The E-step of the dynamics: the filter, then the disturbance smoother of Durbin and Koopman.

Sums run over the likely states of each subject, so nothing is drawn. Shapes: m markers, g states, d columns
of the design (each subtype's spline basis, the covariates, and whether the visit is unpractised). A state
uses only b of those columns, since it has one subtype.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.arrays import Cells, Tables, padded
from skadprog._numerics.course.compiler import compiled_in_place, inlined, internal
from skadprog._numerics.course.constants import LEAST_WEIGHT_IN_LEARNING, NEGLIGIBLE_IN_SUMS
from skadprog._numerics.course.filter import begin, keep_likely, meet, narrow, nearest_point, update
from skadprog._numerics.course.lanes import LANES, load, store, sum_of, zeros
from skadprog._numerics.course.matrices import add, add_product, clear, copy, inner_rows, rescale
from skadprog._numerics.course.visit import condition
from skadprog._numerics.course.workspace import News, Running, Scratch, Workspace, new_news, new_workspace


class _Found(NamedTuple):
    """What `run_smoother` returns, with each last axis over markers padded."""

    loglik: NDArray
    posterior: NDArray
    gradient: NDArray
    precision: NDArray
    design: NDArray
    moments: NDArray
    by_reading: NDArray


class _Trail(NamedTuple):
    """What the filter leaves of each of a subject's visits, for the way back."""

    news: News  # with a first axis for the visits
    place: NDArray  # (visits, states): each state's row of the pulls
    forgetting: NDArray  # the share of the past that the level forgets
    noise: NDArray  # (visits, g, m): the scores of the noise, which the way back fills in


class _Design(NamedTuple):
    """A state's row is its point of the `basis` plus the visit's `x`. The rest is room for one subtype."""

    basis: NDArray  # (points, b)
    x: NDArray  # (rows, b)
    columns: NDArray  # (subtypes, b): their places among the d
    rows: NDArray  # (g, b)
    changes: NDArray  # (g, b)
    past: NDArray  # (g, b)
    gradient: NDArray  # (b, m)
    squares: NDArray  # (2, b, b)
    sizes: NDArray  # (visits,): the sum of the squared changes, over all subtypes


def run_smoother(
    tables: Tables, cells: Cells, priors: NDArray, x: NDArray, by_reading: NDArray, informed: bool
) -> tuple[NDArray, NDArray, NDArray, NDArray, NDArray, NDArray]:
    """Filter each subject forwards, and then smooth backwards.

    Returns per subject: the log-likelihood; the weights; the gradient (d, m) in the coefficients; and two
    pairs of factors, (2, m, m) and (2, d, d), whose Kronecker products add up to about their information.
    Last come the moments (2, 3, m, m) of A, C and B, whose gradient is half the first less the second.
    Unless `informed`, the second factor is empty.
    `by_reading`, if not empty, is filled with the derivatives by each row's reading of the clock.
    """
    n, n_states = priors.shape
    m = len(tables.order)
    most_visits = np.diff(cells.ends).max(initial=0)
    design = _new_design(tables, x, most_visits)
    d = design.columns.max() + 1
    trail = _Trail(
        news=new_news(tables, most_visits),
        place=np.zeros((most_visits, n_states), np.uint32),
        forgetting=np.zeros(most_visits),
        noise=padded(most_visits, n_states, m),
    )
    found = _Found(
        loglik=np.zeros(n),
        posterior=np.zeros(priors.shape),
        gradient=padded(n, d, m),
        precision=padded(n, 2, m, m),
        design=np.zeros((n, 2 if informed else 0, d, d)),
        moments=padded(2, 3, m, m),
        by_reading=by_reading,
    )
    _smooth(tables, cells, priors, new_workspace(tables), trail, design, found)
    gradient = found.gradient[..., :m]
    precision = found.precision[..., :m]
    return found.loglik, found.posterior, gradient, precision, found.design, found.moments[..., :m]


def _new_design(tables: Tables, x: NDArray, most_visits: int) -> _Design:
    points, size = tables.basis.shape
    n_subtypes = len(tables.curves) // points
    b = size + x.shape[1]
    basis = padded(points, b)
    basis[:, :size] = tables.basis
    effects = padded(len(x), b)
    effects[:, size:b] = x
    columns = np.empty((n_subtypes, b), np.uint32)
    columns[:, :size] = np.arange(n_subtypes * size).reshape(n_subtypes, size)
    columns[:, size:] = n_subtypes * size + np.arange(x.shape[1])
    rows, changes, past = padded(3, len(tables.r), b)
    return _Design(
        basis=basis,
        x=effects,
        columns=columns,
        rows=rows,
        changes=changes,
        past=past,
        gradient=padded(b, len(tables.order)),
        squares=padded(2, b, b),
        sizes=np.zeros(most_visits),
    )


@compiled_in_place
def _smooth(
    tables: Tables,
    cells: Cells,
    priors: NDArray,
    work: Workspace,
    trail: _Trail,
    design: _Design,
    found: _Found,
) -> None:
    running, visit, scratch = work
    for subject in range(len(priors)):
        first = cells.ends[subject]
        end = cells.ends[subject + 1]
        g = begin(tables, priors[subject], running)
        for row in range(first, end):
            step = row - first
            news = News(trail.news.pulls[step], trail.news.precision[step], trail.news.gain[step])
            for s in range(g):
                trail.place[step, running.states[s]] = s
            n = meet(tables, cells, row, running, g, visit, scratch)
            density, _ = condition(visit.counted, visit, n, running.weights[:g], news, scratch)
            found.loglik[subject] += density
            if row < end - 1:  # after the last visit, the levels are of no more use
                update(running, g, visit, news)
                trail.forgetting[step] = _forgetting(news.gain, n, step)
            g = narrow(tables, priors[subject], row == first, running, g, LEAST_WEIGHT_IN_LEARNING, scratch)
        for s in range(g):
            found.posterior[subject, running.states[s]] = running.weights[s]

        g = _keep_for_sums(running, g)
        states = running.states[:g]
        roots = running.weights[:g]
        readings = cells.readings[first:end]
        N = found.precision[subject, 0]
        gradient = found.gradient[subject]
        _backwards(tables.slowest, cells.time[first:end], trail, states, roots, found.moments, N, scratch)
        _add_designs(tables, readings, first, trail, states, roots, design, gradient, found.design[subject])
        if found.design.size:
            _mean_precision(design.sizes[: end - first], trail.news.precision, found.precision[subject, 1])
        if len(found.by_reading):
            for step in range(end - first):
                slope = _slope_by_reading(tables, readings[step], states, roots, trail.noise[step])
                found.by_reading[first + step] = slope


@inlined
def _keep_for_sums(running: Running, g: int) -> int:
    """Keep the likeliest states, with the roots of their shares as weights. Returns their number."""
    top = 0.0
    for s in range(g):
        top = max(top, running.weights[s])
    g = keep_likely(running, g, NEGLIGIBLE_IN_SUMS * top)
    rescale(running.weights[:g])
    for s in range(g):
        running.weights[s] = np.sqrt(running.weights[s])
    return g


@inlined
def _forgetting(gain: NDArray, n: int, step: int) -> float:
    """The mean gain of the n measured scores, and at least what a plain mean of the visits forgets."""
    trace = 0.0
    for k in range(len(gain)):
        trace += gain[k, k]
    return min(max(trace / max(n, 1), 1 / (step + 1)), 1.0)


@internal
def _backwards(
    slowest: NDArray,
    time: NDArray,
    trail: _Trail,
    states: NDArray,
    roots: NDArray,
    moments: NDArray,
    N: NDArray,
    scratch: Scratch,
) -> None:
    """Add to the moments. r is the level's score, times the root of each state's weight; N its variance."""
    g = len(states)
    r = scratch.rows[:g]
    carried = scratch.square
    of_noise = scratch.other_square  # the variance of its score
    clear(r)
    for step in range(len(time) - 1, -1, -1):
        noise = trail.noise[step, :g]
        gain = trail.news.gain[step]
        for s in range(g):
            place = trail.place[step, states[s] if step else slowest[states[s]]]
            for k in range(0, r.shape[1], LANES):
                store(roots[s] * load(trail.news.pulls, step, place, k), noise, s, k)
        copy(of_noise, trail.news.precision[step])
        if step < len(time) - 1:
            add_product(noise, -1.0, r, gain)
            clear(carried)
            add_product(carried, 1.0, N, gain)
            add_product(of_noise, 1.0, gain.T, carried)
            # N is not taken for symmetric, or errors of rounding would grow with every visit.
            add_product(carried, 1.0, gain.T, N)
            add(N, -1.0, carried)
        add(N, 1.0, of_noise)
        add(r, 1.0, noise)
        add_product(moments[0, 2], 1.0, noise.T, noise)
        add(moments[1, 2], 1.0, of_noise)

        # The level enters with covariance A at the first visit, and gains C · Δt before each later one.
        which = min(step, 1)
        gap = time[step] - time[step - 1] if step else 1.0
        add_product(moments[0, which], gap, r.T, r)
        add(moments[1, which], gap, N)


@internal
def _add_designs(
    tables: Tables,
    readings: NDArray,
    first: int,
    trail: _Trail,
    states: NDArray,
    roots: NDArray,
    design: _Design,
    gradient: NDArray,
    squares: NDArray,
) -> None:
    """Fill in the `gradient`, and the `squares` of the first visit's design and of its later changes.

    A change is from a mean that forgets as the level does. The states of a subtype follow one another.
    """
    for step in range(len(readings)):
        design.sizes[step] = 0.0
    end = 0
    while end < len(states):
        start = end
        subtype = tables.subtype[states[start]]
        while end < len(states) and tables.subtype[states[end]] == subtype:
            end += 1
        g = end - start
        first_point = subtype * len(design.basis)
        clear(design.past[:g])
        clear(design.gradient)
        clear(design.squares[0])
        clear(design.squares[1])
        for step in range(len(readings)):
            size = zeros()
            for s in range(g):
                point = nearest_point(tables, states[start + s], readings[step]) - first_point
                for k in range(0, design.basis.shape[1], LANES):
                    row = roots[start + s] * (load(design.basis, point, k) + load(design.x, first + step, k))
                    past = load(design.past, s, k)
                    change = row - past
                    size += change * change
                    store(row, design.rows, s, k)
                    store(change, design.changes, s, k)
                    store(past + trail.forgetting[step] * change, design.past, s, k)
            design.sizes[step] += sum_of(size)
            add_product(design.gradient, 1.0, design.rows.T, trail.noise[step, start:end])
            if squares.size:
                add_product(design.squares[min(step, 1)], 1.0, design.changes.T, design.changes[:g])

        _add_to_columns(design, design.columns[subtype], gradient, squares)


@inlined
def _add_to_columns(design: _Design, columns: NDArray, gradient: NDArray, squares: NDArray) -> None:
    """Add one subtype's sums to those over all d columns."""
    for i in range(len(columns)):
        for k in range(0, gradient.shape[1], LANES):
            store(load(gradient, columns[i], k) + load(design.gradient, i, k), gradient, columns[i], k)
        for which in range(len(squares)):
            for j in range(len(columns)):
                squares[which, columns[i], columns[j]] += design.squares[which, i, j]


@inlined
def _mean_precision(sizes: NDArray, precisions: NDArray, mean: NDArray) -> None:
    """Of the visits after the first, each weighted by the size of its changes."""
    total = 1e-100
    for step in range(1, len(sizes)):
        total += sizes[step]
    for step in range(1, len(sizes)):
        add(mean, sizes[step] / total, precisions[step])


@inlined
def _slope_by_reading(
    tables: Tables, reading: float, states: NDArray, roots: NDArray, noise: NDArray
) -> float:
    """The scores of a visit's noise, times how fast each curve moves there."""
    points = len(tables.basis)
    total = 0.0
    for s in range(len(states)):
        point = nearest_point(tables, states[s], reading)
        if 0 < point % points < points - 1:
            after = inner_rows(noise, s, tables.curves, point + 1)
            before = inner_rows(noise, s, tables.curves, point - 1)
            total += roots[s] * tables.r[states[s]] * (after - before)
    return total * tables.density / 2
