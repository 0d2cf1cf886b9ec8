from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skadprog._numerics import lms
from skadprog._numerics.ageing.change import fit_change
from skadprog._numerics.ageing.norms import STIFFNESS, Norms, fit_norms, person_weights
from skadprog._numerics.ageing.sites import Sites
from skadprog._numerics.records import Records
from skadprog._numerics.workers import Workers


def fit(cohort, n_sites=0, smoothness=1.0):
    bounds = np.tile([[-np.inf], [np.inf]], cohort.values.shape[1])
    return fit_norms(cohort, n_sites, bounds, smoothness, Workers())


def seen_once(y, age, x):
    n = len(y)
    return Records(y, np.column_stack([age, x]), np.zeros(n), np.ones(n, dtype=int))


@pytest.fixture
def norms(line):
    """At age 1 and x = 5, the only site's marker is N(3 + 0.7 · 2 + 0.5, 3²)."""
    effects, typical, variance = np.reshape([[0.5, 4], [0, 1], [1e9, 1e9]], (3, 2, 1, 1))
    sites = Sites(effects, typical, variance, np.ones(1))
    return Norms(line, sites, None, np.array([True]), None, None, np.array([3.0]))


def test_every_person_counts_once_for_each_marker():
    y = np.array([[1, 1], [1, np.nan], [1, np.nan], [1, 1], [1, 1]])
    weights = person_weights(Records(y, None, None, np.array([2, 1, 2])))
    assert_allclose(weights.T, [[0.5, 0.5, 1, 0.5, 0.5], [1, 0, 0, 0.5, 0.5]])


def test_a_value_at_a_bound_gets_the_mean_score_and_the_middle_share_of_its_tail(norms):
    norms = replace(norms, curves=replace(norms.curves, bounds=np.array([[1.9], [10.9]])))
    cohort = seen_once(np.array([[1.9], [6.4], [10.9]]), np.ones(3), np.full((3, 1), 5))
    low, high = stats.truncnorm([-np.inf, 2], [-1, np.inf]).mean()
    assert_allclose(norms.zscore(cohort)[:, 0], [low, 0.5, high])
    shares = [stats.norm.cdf(-1) / 2, stats.norm.cdf(0.5), 1 - stats.norm.sf(2) / 2]
    assert_allclose(norms.share_below(cohort)[:, 0], shares)


def test_a_new_site_gets_the_mean_and_spread_of_its_controls(norms):
    cohort = seen_once(np.tile([[5.0], [9]], (500, 1)), np.ones(1000), np.full((1000, 1), 5))
    mu, log_sigma, _ = norms.adapt(cohort, 1).eta(np.ones(1), np.array([[5]]), np.array([1]))
    assert_allclose([mu.item(), np.exp(log_sigma.item())], [7, 2], rtol=0.003)


def test_age_covariates_sites_and_the_course_of_scores_are_recovered(rng):
    subject, time = np.repeat(np.arange(1200), 3), np.tile([0, 1, 2.0], 1200)
    site = subject % 3
    age, x = rng.uniform(50, 70, 1200)[subject] + 8 * site + time, rng.normal(12, 3, (1200, 1))[subject]
    z = 0.8 * rng.normal(size=1200)[subject] + 0.6 * rng.normal(size=3600)
    y = 0.2 * age + 0.5 * x[:, 0] + np.array([-2, 0, 2])[site] + np.array([1.0, 2, 1.2])[site] * z
    cohort = Records(y[:, None], np.column_stack([age, x]), time, np.full(1200, 3), site)
    norms = fit(cohort, 3)
    assert np.std(norms.zscore(cohort)[:, 0] - z) < 0.13
    assert_allclose([*norms.change.line[:, 0], norms.change.cov[0, 0]], [0, 0, 0.64], atol=0.07)
    assert norms.change.noise == pytest.approx(0.36, abs=0.03)


def test_new_people_have_standard_scores_although_the_reference_is_small(rng):
    age, x = rng.uniform(50, 90, 30), rng.normal(size=(30, 2))
    norms = fit(seen_once(rng.normal(size=(30, 120)), age, x))
    new = seen_once(rng.normal(size=(300, 120)), rng.uniform(50, 90, 300), rng.normal(size=(300, 2)))
    assert np.median(norms.zscore(new).std(axis=0)) == pytest.approx(1, abs=0.07)


def test_three_people_of_one_age_are_enough_and_two_are_not():
    norms = fit(seen_once(np.array([[1, 1], [2, 2], [3, np.nan]]), np.full(3, 70.0), np.empty((3, 0))))
    assert norms.fitted.tolist() == [True, False]
    assert_allclose(norms.curves.span, [69, 71])


def test_the_median_is_the_penalised_least_squares_curve_for_its_spread(rng):
    age = rng.uniform(50, 90, 80)
    y = (np.sin(age / 6) + rng.normal(0, 0.3, 80))[:, None]
    curves = fit(seen_once(y, age, np.empty((80, 0))), smoothness=0.3).curves
    (mu, log_sigma, skew), basis = curves.eta(age), curves.spline(age)
    weighted = basis * np.exp(-2 * (log_sigma - 4 / 80))  # before σ is widened for new people
    penalty = sum(w * curves.spline.penalty(k, age.std()) for k, w in enumerate(STIFFNESS[0] * [1, 0.3, 0.3]))
    target = weighted.T @ lms.zscore(curves.scales.forward(y), [0, 0, skew])
    assert_allclose(mu, basis @ np.linalg.solve(weighted.T @ basis + penalty, target), atol=0.006)


def test_the_course_is_learned_from_the_widened_scores_that_a_user_gets(rng):
    time, counts = np.tile([0, 1, 2.0], 20), np.full(20, 3)
    y = rng.normal(size=(20, 1)).repeat(3, axis=0) + rng.normal(size=(60, 1))
    cohort = Records(y, 70 + time[:, None], time, counts)
    norms = fit(cohort)
    assert_allclose(norms.change.noise, fit_change(norms.zscore(cohort), time, counts).noise, rtol=1e-4)


def test_constant_columns_and_sites_too_small_or_too_large_to_tell_leave_the_curves_alone(rng):
    y, age = rng.normal(size=(40, 1)), rng.uniform(50, 90, 40)
    plain = fit(seen_once(y, age, np.empty((40, 0))))
    padded = seen_once(np.column_stack([y, np.ones(40)]), age, np.full((40, 1), 0.1))
    for site in (np.arange(40), np.zeros(40, dtype=int)):
        norms = fit(replace(padded, site=site), site.max() + 1)
        assert_allclose(norms.curves.coef[:, 0, 0], plain.curves.coef[:, 0, 0], atol=1e-6)
        assert norms.fitted.tolist() == [True, False]


def test_an_older_noisier_site_does_not_pass_for_spread_that_grows_with_age(rng):
    site, age = np.arange(6000) % 3, rng.uniform(50, 70, 6000)
    y = rng.normal(0, 1 + site / 2)[:, None]
    cohort = replace(seen_once(y, age + 8 * site, np.empty((6000, 0))), site=site)
    z = fit(cohort, 3).zscore(cohort)
    assert_allclose([z[age < 55].std(), z[age > 65].std()], 1, atol=0.05)
