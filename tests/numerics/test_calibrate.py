"""What the joint model learns from held-out subjects, and its answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skadprog._numerics.records import Records
from skadprog._numerics.staging.calibration import LEVELS, QuantileMap, RiskMap
from skadprog._numerics.staging.joint.answers import JointWarps
from skadprog._numerics.staging.joint.calibrate import HeldOut, _risk_map, _staging_map
from skadprog._numerics.staging.joint.model import JointModel
from skadprog._numerics.staging.joint.onset_times import OnsetTimes
from skadprog._numerics.staging.onsets import Onsets
from skadprog._numerics.staging.warps import WarpGrid

GRID = WarpGrid(np.array([-4.0, -2]), np.array([0.5]), 0.6)  # onset is N(8, 2²) or N(4, 2²)
UNIFORM = OnsetTimes(np.array([0.0, 10]), np.ones((2, 1)), False)


def test_staging_errors_lean_on_the_normal_and_their_tails_are_widened_for_few_converters():
    errors = 0.4 + 1.5 * stats.norm.ppf(np.linspace(0, 1, 101).clip(0.01, 0.99))
    records = Records(None, None, np.zeros(505), np.full(101, 5))
    onsets = Onsets(10 * stats.norm.sf(errors), *np.zeros((3, 101)))
    found = _staging_map(UNIFORM, HeldOut(records, onsets, np.ones((505, 2)), None)).errors[:, 0]
    z, learned = stats.norm.ppf(LEVELS), 1 - (30 / (202 + 30)) ** 2
    away = (1 + 0.5 * learned) * z
    assert_allclose(found, 0.4 * learned + away + 0.45 * away * abs(away) / np.sqrt(102))


def test_each_visit_before_onset_is_a_censored_time_to_it_dated_within_half_a_gap():
    records = Records(None, None, np.tile([0.0, 3, 6], 60), np.full(60, 3))
    kinds = [[4, -np.inf, np.inf, 6], [np.nan, 6, np.inf, 6], [np.nan, 0, 3, 6]]
    held = HeldOut(records, Onsets(*np.tile(kinds, (20, 1)).T), np.tile([0.0, 1], (180, 1)), None)
    visits = [[0, 2.5, 5.5], [3, 0, 2.5], [0, 6, np.inf], [3, 3, np.inf], [6, 0, np.inf], [0, 0, 3]]
    time, horizons = np.split(np.tile(visits, (20, 1)), [1], axis=1)
    risks = 1 - stats.norm.sf(time + horizons, 4, 2) / stats.norm.sf(time, 4, 2)
    expected = RiskMap.learn(risks, time[:, 0], horizons, 2 / 3, 2.0)
    assert_allclose(_risk_map(GRID, held, 0.9, 2.0).coef, expected.coef, atol=0.011)


def test_the_answers_are_the_mean_warp_and_the_calibrated_quantiles():
    model, doubled = JointModel(None, None, None, GRID, None, None), 2 * stats.norm.ppf(LEVELS)[:, None]
    warps = JointWarps(model, UNIFORM, QuantileMap(doubled), None, None, 0.9)
    log_weights, time, q = np.log([[1.0, 3]]), np.array([3.0]), np.array([0.2, 0.7])
    assert_allclose(warps.warp(log_weights, time), [[-1, 0.5]])
    assert_allclose(warps.since_onset(log_weights, time, q)[0], 3 - 10 * stats.norm.sf(2 * stats.norm.ppf(q)))


@pytest.mark.parametrize(("onset", "sign"), [(-1.0, 1), (11.0, -1)])
def test_an_onset_that_was_thought_impossible_is_a_large_but_finite_error(onset, sign):
    onsets = Onsets(np.array([onset]), *np.zeros((3, 1)))
    held = HeldOut(Records(None, None, np.zeros(1), np.array([1])), onsets, np.ones((1, 2)), None)
    assert_allclose(_staging_map(UNIFORM, held).errors[4], sign * stats.norm.isf(1e-5) * (1 - (30 / 31) ** 2))


def test_with_one_visit_each_an_onset_is_dated_within_a_tenth_of_the_timescale():
    onsets = Onsets(np.linspace(1, 9, 50), *np.zeros((3, 50)))
    records = Records(None, None, np.zeros(50), np.ones(50, dtype=int))
    horizons = onsets.time[:, None] + [-0.8, 0.8]
    risks = 1 - stats.norm.sf(horizons, 4, 2) / stats.norm.sf(0, 4, 2)
    found = _risk_map(GRID, HeldOut(records, onsets, np.tile([0.0, 1], (50, 1)), None), 0.9, 8.0)
    assert_allclose(found.coef, RiskMap.learn(risks, records.time, horizons, 1.0, 8.0).coef, atol=0.011)
