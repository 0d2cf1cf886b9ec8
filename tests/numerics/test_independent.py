"""The published time warp on a straight line, where everything is normal."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skadprog._numerics.independent import IndependentWarps
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Queries, Records

TIME, X = np.array([0, 0.8, 2, 0, 1.5]), np.array([[0.5], [1], [-1], [2], [0]])
ERRORS = np.array(
    [0.3, -0.5, 0.2, 0, 0]
)  # they leave the first subject's best warp where it is: p0 = −2, r = 1.5
PROGRESS = np.array([-2, -0.8, 1, 1, 1.75])
RECORDS = Records((1 + 2 * PROGRESS + ERRORS)[:, None] + 0.7 * X, X, TIME, np.array([3, 2]))
SCATTER = np.sqrt((np.sum((np.array([0, 1.9]) / 1.5) ** 2) / 2 + 1) / 3)


@pytest.fixture
def model(line):
    return IndependentWarps.learn(line, RECORDS, Onsets(np.array([2, np.nan]), *[None] * 7), True)


def test_the_search_goes_a_tenth_beyond_the_curves_and_scatter_comes_from_successive_visits(model):
    assert_allclose(model.grid.starts[[0, -1]], [-5, 7])
    assert_allclose(model.scatter, SCATTER)


def test_each_warp_has_the_product_of_its_visits_densities(model):
    found = np.log(model.weights(RECORDS, False)[2])
    progress = model.grid.p0 + np.outer(TIME[:3], model.grid.r)
    expected = stats.norm.logpdf(RECORDS.values[:3], 1 + 2 * progress + 0.7 * X[:3], 1.5).sum(axis=0)
    inside = (progress[0] > -4) & (progress[2] < 5.9)
    assert np.ptp((found - expected)[inside]) < 0.006


def test_the_best_warp_is_the_least_squares_line(model):
    found = model.warp(RECORDS)
    assert_allclose(found[2:], [[1, 1.5], [1, 1], [1.75, 0.5]], atol=1e-9)


def test_without_values_the_warp_is_the_middle_of_the_search_at_rate_one(model):
    empty = Records(np.full((1, 1), np.nan), X[:1], TIME[:1], np.array([1]))
    assert_allclose(model.warp(empty), [[1, 1]])
    forecast = model.forecast(empty, Queries(np.array([0]), np.array([2.0]), X[:1]), np.array([0.2]))
    assert forecast.item() == pytest.approx(stats.norm.ppf(0.2, 7.35, 1.5))


def test_the_time_since_onset_is_that_of_a_normal_mean(model):
    q = np.array([0.1, 0.5, 0.8])
    found = model.since_onset(RECORDS, False, q, True)[4]
    assert_allclose(found, stats.norm.ppf(q, 0.625 + 1.5, 0.75 / np.sqrt(2)), atol=0.003)


def test_a_forecast_keeps_the_mean_quantile_with_the_interval_of_a_new_draw(model):
    q = np.array([0.1, 0.5, 0.8])
    found = model.forecast(RECORDS, Queries(np.array([4, 2]), np.array([3.0, 2]), X[:2]), q)[..., 0]
    kept = stats.norm.ppf(stats.norm.cdf(ERRORS[:3] / 1.5).mean())
    assert_allclose(found[0], stats.norm.ppf(q, 7.5 + 0.35, 1.5 * SCATTER * np.sqrt(3 / 2)))
    assert_allclose(found[1], stats.norm.ppf(q, 9 + 0.7 + 1.5 * kept, 1.5 * SCATTER * np.sqrt(4 / 3)))


def test_the_unit_of_time_does_not_change_the_warp(model):
    curves = replace(
        model.curves, spline=replace(model.curves.spline, breaks=1e6 * model.curves.spline.breaks)
    )
    model = replace(model, curves=curves, grid=replace(model.grid, starts=1e6 * model.grid.starts))
    assert_allclose(model.warp(replace(RECORDS, time=1e6 * TIME))[2], [1e6, 1.5])


@pytest.mark.parametrize("wait", [4.5, 500])
def test_a_long_wait_without_change_gives_rate_zero(model, wait):
    records = Records(np.full((2, 1), 3.0), np.zeros((2, 1)), np.array([0, wait]), np.array([2]))
    assert_allclose(model.warp(records)[1], [1, 0])


def test_a_wild_value_is_followed_no_further_than_the_quantile_of_one_in_a_billion(model):
    model = replace(model, curves=replace(model.curves, coef=0 * model.curves.coef))
    wild = Records(np.full((1, 1), 50.0), np.zeros((1, 1)), np.zeros(1), np.array([1]))
    found = model.forecast(wild, Queries(np.array([0]), np.ones(1), wild.x), np.array([0.5]))
    assert found.item() == pytest.approx(stats.norm.isf(1e-9))
