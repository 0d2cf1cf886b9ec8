"""Where learning starts: the grid, the splines and the scales, all from the cohort's own time."""

import numpy as np
from numpy.typing import NDArray

from skadprog._numerics.records import Records
from skadprog._numerics.splines import Spline
from skadprog._numerics.staging.joint.blocks import Blocks
from skadprog._numerics.staging.joint.filter import Dynamics
from skadprog._numerics.staging.joint.model import JointModel
from skadprog._numerics.staging.joint.scores import NormalScores
from skadprog._numerics.staging.joint.tempering import initial_temper
from skadprog._numerics.staging.joint.update import flat_prior
from skadprog._numerics.staging.onsets import Onsets
from skadprog._numerics.staging.warps import WarpGrid

STARTS, SEGMENTS = 30, 8
RATES = np.array([0.05, 0.17, 0.32, 0.5, 0.73, 1.0, 1.35, 1.85, 2.6])


def clock(records: Records, onsets: Onsets) -> tuple[NDArray, float]:
    """The span of the converters' progress, and the timescale on which things happen around onset."""
    progress = onsets.progress(records)[onsets.seen[records.subject]]
    span = np.quantile(progress, [0.02, 0.98])
    spread = np.clip(progress, *span).std() if span[1] > span[0] else progress.std()
    # A long follow-up after onset widens the span, but does not slow the approach to it.
    return span, float(np.clip(1.5 * onsets.time[onsets.seen].std(), 0.2 * spread, spread))


def initial_model(
    records: Records, bounds: NDArray, span: NDArray, timescale: float, affine: bool
) -> JointModel:
    """Flat curves, and a grid that reaches from health to beyond the converters' last visits."""
    low, high = span
    centre = np.clip(0, low, high)

    def spaced(start: float, stop: float, n: int) -> NDArray:
        """Densest around onset."""
        ends = np.arcsinh((np.array([start, stop]) - centre) / timescale)
        return centre + timescale * np.sinh(np.linspace(ends[0], ends[1], n))

    first = low - 2.5 * timescale
    starts = spaced(first, high + 0.5 * timescale, STARTS if affine else 3 * STARTS)
    grid = WarpGrid(starts, RATES if affine else np.ones(1), 0.1 * timescale)
    spline = Spline(spaced(first, high + 4 * timescale, SEGMENTS + 1))
    scores = NormalScores.learn(records.values, bounds)
    z = np.nan_to_num(scores.forward(records.values[:: len(records.time) // 20_000 + 1])).clip(-4, 4)
    blocks = Blocks.learn(z)
    n_blocks, size = blocks.members.shape
    coef = np.zeros((n_blocks, spline.size + records.x.shape[1], size))
    covariances = np.multiply.outer([0.6, 0.05 / timescale, 0.1], np.tile(np.eye(size), (n_blocks, 1, 1)))
    prior = _rate_prior(grid, np.exp(-0.5 * (np.log(grid.r) / 0.3) ** 2) + 1e-9)
    return JointModel(
        scores, blocks, Dynamics(spline, coef, covariances), grid, prior, initial_temper(n_blocks)
    )


def broad_prior(grid: WarpGrid) -> NDArray:
    """For people not known to convert, who may be much slower."""
    return _rate_prior(grid, np.exp(-0.5 * ((grid.r - 0.6) / 0.6) ** 2))


def _rate_prior(grid: WarpGrid, density: NDArray) -> NDArray:
    prior = flat_prior(grid) * density
    return prior / prior.sum()
