import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skadprog import TimeWarpRegressor
from skadprog._numerics.course import explain


def bounded_noise_cohort(n_markers):
    """Its noise is uniform, so that no value is clipped."""
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(80), range(4)], names=["subject", "time"])
    progress = rng.uniform(-5, 1, 80).repeat(4) + index.get_level_values("time").to_numpy()
    values = np.outer(progress, rng.uniform(0.2, 0.5, n_markers)) + rng.uniform(-1, 1, (320, n_markers))
    values[rng.random(values.shape) < 0.2] = np.nan
    return pd.DataFrame(values, index).add_prefix("marker "), pd.Series(progress, index)


@pytest.mark.parametrize("n_markers", [4, 30])
def test_the_slopes_of_progress_are_those_of_nudged_markers(n_markers, monkeypatch):
    X, y = bounded_noise_cohort(n_markers)
    ways = []
    original = explain._Way.of
    monkeypatch.setattr(explain._Way, "of", lambda *arguments: ways.append(original(*arguments)) or ways[-1])
    TimeWarpRegressor().fit(X, y).explain(X[:20])
    (way,) = ways

    def progress(shares):
        records, reduced = way.at(shares[None])
        return way.course.warp(way.course.filter(records, reduced).weights, records)[:, 0]

    nudges = 1e-5 * np.eye(n_markers)
    expected = np.column_stack([progress(0.5 + nudge) - progress(0.5 - nudge) for nudge in nudges]) / 2e-5
    assert np.abs(expected).max() > 0.1
    assert_allclose(way.slopes(0.5, way.directions()), expected, atol=1e-4)
