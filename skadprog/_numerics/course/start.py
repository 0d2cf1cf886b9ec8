"""Where learning starts: the grid, the splines and the scales, all from the cohort's own time."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.course.covariances import Covariances, spectral
from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.events import Events
from skadprog._numerics.course.factors import Factors
from skadprog._numerics.course.markers import Markers, typical_scores
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.prior import Prior
from skadprog._numerics.course.states import States
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records
from skadprog._numerics.splines import Spline

STARTS, SEGMENTS = 20, 8
RATES = np.array([0.05, 0.17, 0.32, 0.5, 0.73, 1.0, 1.35, 1.85, 2.6, 4.2, 7.5])
COMPONENTS = 6  # of many markers; more would fit their spread better, and stage worse
BLUR = 0.1  # SD of the threshold of onset, in timescales
BACK = 2.5  # timescales that the grid reaches back beyond the converters' first visits


def clock(records: Records, onsets: Onsets) -> tuple[NDArray, float]:
    """The span of the converters' progress, and the timescale on which things happen around onset."""
    progress = onsets.progress(records)[onsets.seen[records.subject]]
    span = np.quantile(progress, [0.02, 0.98])
    spread = np.clip(progress, *span).std() if span[1] > span[0] else progress.std()
    # A long follow-up after onset widens the span, but does not slow the approach to it.
    return span, float(np.clip(1.5 * onsets.time[onsets.seen].std(), 0.2 * spread, spread))


def onset_window(onsets: Onsets, timescale: float) -> NDArray:
    """The times of onset, from a first visit, that the cohort saw."""
    return np.quantile(onsets.time[onsets.seen], [0.02, 0.98]) + timescale * np.array([-0.25, 0.25])


def start_from_onsets(
    records: Records, onsets: Onsets, markers: Markers, affine: bool, smoothness: float
) -> Course:
    """Flat curves, and a grid that reaches from health to beyond the converters' last visits."""
    (low, high), timescale = clock(records, onsets)
    centre = np.clip(0, low, high)

    def spaced(start: float, stop: float, n: int) -> NDArray:
        """Densest around onset."""
        ends = np.arcsinh((np.array([start, stop]) - centre) / timescale)
        return centre + timescale * np.sinh(np.linspace(ends[0], ends[1], n))

    first = low - BACK * timescale
    affine = affine and records.counts.max() > 1  # rates cannot be learned where nobody was seen twice
    starts = spaced(first, high + 0.5 * timescale, STARTS if affine else 4 * STARTS)
    states = States(starts, RATES if affine else np.ones(1), BLUR * timescale)
    spline = Spline(spaced(first, high + 4 * timescale, SEGMENTS + 1))
    prior = Prior.broad(states, onset_window(onsets, timescale), records.x.shape[1], len(records.counts))
    progress = onsets.progress(records)
    dated = ~np.isnan(progress)
    design = np.hstack([Spline.over(progress[dated], 3)(progress[dated]), records.x[dated]])
    markers = markers.straightened(records.values, records.values[dated], design)
    # Someone whose onset is not dated still tells early from late.
    side = np.where(records.time >= onsets.by[records.subject], 1.0, np.nan)
    side[records.time <= onsets.after[records.subject]] = 0
    guides = np.column_stack([progress / timescale, side])
    factors, dynamics = flat_dynamics(records, markers, guides, spline, timescale, smoothness)
    return Course(states, prior, markers, factors, dynamics, Events(final=onsets.final))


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
    if (factors := Factors.learn(records, lower, upper, guides, n_components)) is not None:
        reduced = factors.reduce(records, lower, upper)
        lower, upper = reduced.lower, reduced.upper
    z, again = typical_scores(lower, upper).clip(-4, 4), records.time[1:] > 0
    total = pairwise_covariance(z, 1.0)
    change = pairwise_covariance(np.diff(z, axis=0)[again], 0.4) / 2
    gap = np.diff(records.time)[again].mean() if again.any() else timescale
    level = spectral(total - change, lambda values: np.maximum(values, 0.02))
    covariances = np.array([0.7 * level, 0.3 * change / gap, 0.8 * change])
    coef = np.zeros((spline.size + records.x.shape[1], z.shape[1]))
    yes_no = markers.yes_no if factors is None else markers.yes_no[~factors.summarised]
    yes_no = np.pad(yes_no, (0, z.shape[1] - len(yes_no)))
    return factors, Dynamics(spline, coef, Covariances(covariances, timescale, yes_no), timescale, smoothness)


def pairwise_covariance(z: NDArray, guess: float) -> NDArray:
    """Of centred scores with gaps, as if one more row had the variance `guess`."""
    seen, filled, m = ~np.isnan(z), np.nan_to_num(z), z.shape[1]
    pairs = (filled.T @ filled + guess * np.eye(m)) / (seen.T @ seen.astype(float) + 1)
    return spectral(0.9 * pairs + 0.1 * np.diag(np.diag(pairs)), lambda values: np.maximum(values, 1e-3))
