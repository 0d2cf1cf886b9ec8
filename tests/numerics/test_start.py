import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skadprog._numerics.records import Records
from skadprog._numerics.staging.joint.start import broad_prior, clock, initial_model
from skadprog._numerics.staging.onsets import Onsets


def start(values, affine=True):
    n, bounds = len(values), np.tile([[-np.inf], [np.inf]], values.shape[1])
    records = Records(values, np.zeros((n, 1)), np.zeros(n), np.ones(n, dtype=int))
    return initial_model(records, bounds, np.array([-7.0, -1]), 2.0, affine)


@pytest.fixture
def model(rng):
    return start(rng.normal(size=(40, 2)))


@pytest.mark.parametrize(("apart", "share_of_spread"), [(0.1, 0.2), (2, None), (30, 1)])
def test_the_timescale_follows_the_onsets_within_limits_set_by_the_visits(apart, share_of_spread):
    time = np.linspace(0, 20, 30)
    records = Records(None, None, np.tile(time, 3), np.full(3, 30))
    span, timescale = clock(records, Onsets(np.array([5 - apart, 5 + apart, np.nan]), None, None, None))
    progress = np.append(time - 5 + apart, time - 5 - apart)
    assert_allclose(span, np.percentile(progress, [2, 98]))
    expected = share_of_spread * progress.clip(*span).std() if share_of_spread else 1.5 * apart
    assert timescale == pytest.approx(expected)


def test_starts_and_knots_reach_beyond_the_span_and_are_densest_at_its_end_nearest_onset(model):
    for nodes, last in [(model.grid.starts, 0), (model.dynamics.spline.breaks, 7)]:
        assert_allclose(nodes[[0, -1]], [-12, last], atol=1e-12)
        assert_allclose(np.diff(np.arcsinh((nodes + 1) / 2), 2), 0, atol=1e-12)


def test_the_blur_and_the_drift_start_in_proportion_to_the_timescale(model):
    assert model.grid.blur == pytest.approx(0.2)
    assert_allclose(model.dynamics.covariances[:, 0], [v * np.eye(2) for v in (0.6, 0.025, 0.1)])


def test_converters_start_with_log_normal_rates_and_the_others_with_slower_ones(model):
    grid = model.grid
    area = np.outer(np.gradient(grid.rates), np.gradient(grid.starts)).ravel()
    for prior, density in [
        (model.prior, stats.norm.pdf(np.log(grid.r), 0, 0.3)),
        (broad_prior(grid), stats.norm.pdf(grid.r, 0.6, 0.6)),
    ]:
        assert_allclose(prior, area * density / (area @ density), atol=1e-9)
    assert model.prior.min() > 0


def test_curves_start_flat_and_without_rates_the_starts_are_three_times_as_many(model, rng):
    assert model.dynamics.coef.tolist() == [[[0, 0]] * (8 + 3 + 1)]  # cubic on eight pieces, one covariate
    assert (model.grid.shape, start(rng.normal(size=(40, 2)), False).grid.shape) == ((9, 30), (1, 90))


def test_blocks_follow_the_markers_correlations_in_a_cohort_large_enough_to_be_thinned(rng):
    group = np.arange(30) % 3
    blocks = start(rng.normal(size=(20_000, 3))[:, group] + rng.normal(0, 0.4, (20_000, 30))).blocks
    assert sorted(group[blocks.members].tolist()) == [[0] * 10, [1] * 10, [2] * 10]
