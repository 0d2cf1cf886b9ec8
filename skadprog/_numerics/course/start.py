"""Where learning starts: the grid, the splines and the scales, all from the cohort's own time."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.covariances import Covariances, spectral
from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.events import Events
from skadprog._numerics.course.factors import Factors
from skadprog._numerics.course.grid import Grid
from skadprog._numerics.course.loadings import learn_factors
from skadprog._numerics.course.markers import Markers, typical_scores
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.prior import Prior
from skadprog._numerics.course.repeats import Repeats
from skadprog._numerics.course.severity import severity, travel_times
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.splines import Spline

COMPONENTS = 6  # of many markers; more would fit their spread better, and stage worse
# In timescales:
BLUR = 0.1  # the SD of the threshold of onset
BACK = 6.0  # from the converters' first visits to the grid's beginning, where even the fast stay well
ON = 3.5  # from the last start to the curves' end
FURTHEST = 40.0  # from onset to the last start


def clock(records: Records, onsets: Onsets) -> tuple[NDArray, float]:
    """The span of the converters' progress, and the timescale on which things happen around onset."""
    progress = onsets.progress(records)[onsets.seen[records.subject]]
    span = np.quantile(progress, [0.02, 0.98])
    spread = np.clip(progress, *span).std() if span[1] > span[0] else progress.std()
    # A long follow-up after onset widens the span, but does not slow the approach to it.
    return span, float(np.clip(1.5 * onsets.time[onsets.seen].std(), 0.2 * spread, spread))


def start_from_onsets(
    records: Records, onsets: Onsets, markers: Markers, affine: bool, smoothness: float
) -> Course:
    """Curves on which everyone has rate 1, and a grid from health to beyond the cohort's sickest."""
    (low, high), timescale = clock(records, onsets)
    progress = onsets.progress(records)
    dated = ~np.isnan(progress)
    design = np.hstack([Spline.over(progress[dated], 3)(progress[dated]), records.x[dated]])
    markers = markers.straightened(records.values, records.values[dated], design)
    # Someone whose onset is not dated still tells early from late.
    side = np.where(records.time >= onsets.by[records.subject], 1.0, np.nan)
    side[records.time <= onsets.after[records.subject]] = 0

    entry = _guessed_entry(records, onsets, markers, side, timescale)
    undated = entry[~onsets.seen & (onsets.after < 0)]
    latest = 1.3 * np.quantile(undated, 0.98) if len(undated) else 0.0  # with room, since it is a guess
    first = min(low - BACK * timescale, -timescale)
    last = max(high, 0) + np.clip(latest - max(high, 0), 0.5 * timescale, FURTHEST * timescale)
    affine = affine and bool(records.counts.max() > 1)  # rates cannot be learned where nobody was seen twice
    grid = Grid(first, last, np.clip(0, low, high), timescale, affine)
    states, spline = grid.states(BLUR * timescale), grid.spline(last + ON * timescale)

    entries = entry.clip(first, last) / timescale
    prior = Prior.around(
        grid.layout(timescale, onset=True), records.x[records.first], entries, onsets.ill, onsets.healthy > 0
    )
    guides = np.column_stack([progress / timescale, side])
    factors, dynamics = flat_dynamics(records, markers, guides, spline, timescale, smoothness)
    course = Course(states, prior, markers, factors, dynamics, Events(final=onsets.final))
    # From flat curves, people would at first seem fast, and learning could settle on that scale.
    return guessed(course, records, entry[records.subject] + records.time, np.ones((len(progress), 1)))


def _guessed_entry(
    records: Records, onsets: Onsets, markers: Markers, side: NDArray, timescale: float
) -> NDArray:
    """Each subject's time since onset at their first visit: as dated, or else as their markers suggest."""
    z = typical_scores(*markers.observe(records.values)).clip(-4, 4)
    guess = travel_times(records, severity(records, z, side))
    guess += np.nanmedian(onsets.progress(records) - guess)
    entry = guess[records.first]
    entry = np.where(onsets.after >= 0, np.minimum(entry, -onsets.after - timescale), entry)
    return np.where(onsets.seen, -onsets.time, entry)


def flat_dynamics(
    records: Records,
    markers: Markers,
    guides: NDArray,
    spline: Spline,
    timescale: float,
    smoothness: float,
    n_components: int = COMPONENTS,
) -> tuple[Factors | None, Dynamics]:
    """Flat curves, and covariances from the scores' spread and from their change between visits."""
    some = np.arange(0, len(records.counts), len(records.time) // 20_000 + 1)
    records, guides = records.take(some), guides[records.rows_of(some)]
    lower, upper = markers.observe(records.values)
    if (factors := learn_factors(records, lower, upper, guides, n_components)) is not None:
        reduced = factors.reduce(records, lower, upper, Repeats.of(records, ~np.isnan(lower), 0.0))
        lower, upper = reduced.lower, reduced.upper
    z, again = typical_scores(lower, upper).clip(-4, 4), records.time[1:] > 0
    total = pairwise_covariance(z, 1.0)
    change = pairwise_covariance(np.diff(z, axis=0)[again], 0.4) / 2
    gap = np.diff(records.time)[again].mean() if again.any() else timescale
    level = spectral(total - change, lambda values: np.maximum(values, 0.02))
    covariances = np.array([0.7 * level, 0.3 * change / gap, 0.8 * change])
    coef = np.zeros((spline.size + records.x.shape[1] + 1, z.shape[1]))
    yes_no = markers.yes_no if factors is None else markers.yes_no[~factors.summarised]
    yes_no = np.pad(yes_no, (0, z.shape[1] - len(yes_no)))
    return factors, Dynamics(spline, coef, Covariances(covariances, timescale, yes_no), timescale, smoothness)


def guessed(course: Course, records: Records, progress: NDArray, shares: NDArray) -> Course:
    """The course that fits if each row's progress, and its `shares` in the subtypes, are as guessed."""
    z, n_subtypes, dynamics = filter_scores(course, records), shares.shape[1], course.dynamics
    curves = shares[:, :, None] * dynamics.spline(progress)[:, None]
    design = np.column_stack([curves.reshape(len(z), -1), records.x, np.zeros(len(z))])
    turning = dynamics.turning
    if course.factors is not None and n_subtypes > 1:  # factors that set subtypes apart may go either way
        turning += tuple(range(z.shape[1])[-course.factors.loadings.shape[1] :])
    zeros, matrices = np.zeros((design.shape[1], z.shape[1])), dynamics.covariances.matrices.copy()
    flat = replace(dynamics, coef=zeros, n_subtypes=n_subtypes, turning=turning)
    slope = flat.curve_slope(design.T @ np.nan_to_num(z), np.kron(design.T @ design, np.eye(z.shape[1])))
    step = np.pad(slope.forced + slope.solve(slope.gradient), (0, matrices.size))
    dynamics = flat.at(flat.parameters + step)

    left = pairwise_covariance(z - design @ dynamics.coef, 0.5)
    if records.counts.max() == 1:
        matrices[2] = left / 3
    matrices[0] = spectral(left - matrices[2], lambda values: np.maximum(values, 0.02))
    dynamics = replace(dynamics, covariances=replace(dynamics.covariances, matrices=matrices))

    states = replace(course.states, n_subtypes=n_subtypes)
    prior = course.prior.with_subtypes(np.zeros((1 + records.x.shape[1], n_subtypes)))
    return replace(course, states=states, prior=prior, dynamics=dynamics)


def filter_scores(course: Course, records: Records) -> NDArray:
    """One number for each of the filter's scores, with NaN for gaps."""
    reduced = course.reduce(records)
    return typical_scores(reduced.lower, reduced.upper).clip(-5, 5)


def pairwise_covariance(z: NDArray, guess: float) -> NDArray:
    """Of centred scores with gaps, as if one more row had the variance `guess`."""
    seen, filled, m = ~np.isnan(z), np.nan_to_num(z), z.shape[1]
    pairs = (filled.T @ filled + guess * np.eye(m)) / (seen.T @ seen.astype(float) + 1)
    return spectral(0.9 * pairs + 0.1 * np.diag(np.diag(pairs)), lambda values: np.maximum(values, 1e-3))
