from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from skadprog._numerics import lms, yeo_johnson
from skadprog._numerics.normal import even_draws, interval_mean, tail_moments
from skadprog._numerics.splines import Spline

U = np.linspace(-6, 6, 41)


@pytest.mark.parametrize("lam", [0.001, 0.4, 1.0, 1.7, 1.999])
def test_yeo_johnson_is_scipys(lam):
    L, psi = yeo_johnson.signed_log(U), stats.yeojohnson(U, lam)
    assert_allclose(yeo_johnson.forward(L, lam), psi, atol=1e-12)
    assert_allclose(yeo_johnson.inverse(psi, lam), U, atol=1e-10)
    slope = (stats.yeojohnson(U, lam + 1e-5) - stats.yeojohnson(U, lam - 1e-5)) / 2e-5
    assert_allclose(yeo_johnson.by_lambda(L, lam, psi), slope, atol=1e-6)


def test_tail_moments_are_those_of_the_truncated_normal():
    assert_allclose(tail_moments(U, np.ones(41)), stats.truncnorm(U, np.inf).stats(), rtol=1e-6, atol=1e-9)
    assert_allclose(tail_moments(U, -np.ones(41)), stats.truncnorm(-np.inf, U).stats(), rtol=1e-6, atol=1e-9)


def test_the_mean_of_an_interval_is_that_of_the_truncated_normal():
    lower = np.array([-np.inf, -np.inf, -1.0, -9.0, 0.3, 2.0, 12.0, -0.5])
    upper = np.array([np.inf, -2.0, 0.5, -8.0, 0.4, np.inf, 13.0, 0.5])
    assert_allclose(interval_mean(lower, upper), stats.truncnorm(lower, upper).mean(), atol=1e-9)
    assert_allclose(interval_mean(U, U), U)


def test_the_penalty_is_the_integral_of_the_squared_derivative():
    spline, x = Spline(np.array([0, 0.3, 1.1, 2.0])), np.linspace(0, 2, 50)
    cubic = np.linalg.lstsq(spline(x), x**3)[0]
    assert cubic @ spline.penalty(2, 1.0) @ cubic == pytest.approx(96)  # ∫ (6x)² dx
    assert cubic @ spline.penalty(1, 2.0) @ cubic == pytest.approx(2 * 57.6)  # 2 · ∫ (3x²)² dx


def test_fisher_scoring_finds_what_a_general_optimiser_finds():
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(300), rng.normal(size=300)])
    u = np.maximum(rng.gamma(3, 0.5, 300) + 0.4 * design[:, 1] - 1.5, -1)

    def loss(coef):
        mu, log_sigma, s = coef.reshape(3, 2) @ design.T
        lam = lms.to_lambda(s)
        psi = np.where(u >= 0, ((1 + abs(u)) ** lam - 1) / lam, -((1 + abs(u)) ** (2 - lam) - 1) / (2 - lam))
        law = stats.norm(mu, np.exp(log_sigma))
        cells = np.where(
            u == -1, law.logcdf(psi), law.logpdf(psi) + (lam - 1) * np.sign(u) * np.log1p(abs(u))
        )
        return coef @ coef / 2 - cells.sum() + (0.1**2 / law.var()).sum() / 2

    side = -(u == -1).astype(int)[:, None]
    fit = lms.fit_lms(u[:, None], side, np.full(1, 0.1), [design] * 3, [np.eye(2)] * 3, tol=1e-10)
    assert_allclose(np.concatenate(fit.coef).ravel(), optimize.minimize(loss, np.zeros(6)).x, atol=1e-4)


def test_even_draws_are_the_golden_and_silver_sequences():
    assert_allclose(even_draws(np.arange(3), np.array([0, 1, 3])), [0.618034, 0.650282, 0.096743], atol=1e-6)


def test_breaks_lie_halfway_between_even_spacing_and_the_quantiles():
    assert_allclose(Spline.over(np.array([2.0, 3, 4, 5, 10]), 4).breaks, [2, 3.5, 5, 6.5, 10])


def test_the_density_is_the_slope_of_the_distribution_function():
    eta, lam = np.array([[0.3], [0.4], [-0.6]]), 1 + 0.999 * np.tanh(-0.6)
    below, above = (stats.norm.cdf(stats.yeojohnson(U + h, lam), 0.3, np.exp(0.4)) for h in (-1e-5, 1e-5))
    assert_allclose(np.exp(lms.log_likelihood(U, np.zeros(41), eta)), (above - below) / 2e-5, atol=1e-8)


@pytest.mark.parametrize("floor", [-np.inf, -0.3])
def test_the_information_is_on_average_the_curvature_of_the_objective(floor):
    truth, ones = np.array([[0.5, -0.3, 0.4]]), np.ones((20_000, 1))
    u = np.maximum(lms.value(stats.norm.ppf(np.arange(0.5, 20_000) / 20_000), truth[0]), floor)[:, None]
    problem = lms._Problem(u, -1 * (u == floor), np.full(1, 0.2), [ones] * 3, np.eye(3), 0.5 * ones)
    (objective, gradient, information), *moved = (
        problem.evaluate(truth + step, np.array([0])) for step in 1e-6 * np.eye(4, 3, -1)
    )
    assert_allclose([(each[0] - objective)[0] / 1e-6 for each in moved], gradient[0], atol=0.1)
    assert_allclose([(gradient - each[1])[0] / 1e-6 for each in moved], information[0], 0.05, 1)


def test_fisher_scoring_needs_few_steps_and_stops_at_the_limit(rng):
    u, ones = rng.gamma(4, 0.5, (500, 1)) - 1, np.ones((500, 1))
    problem = (u, np.zeros(u.shape), np.zeros(1), [ones] * 3, [np.eye(1)] * 3)
    assert 2 < lms.fit_lms(*problem).n_iter < 9
    assert not lms.fit_lms(*problem, max_iter=2).converged.any()


@pytest.mark.parametrize("sd", [0.02, 30])
def test_a_spread_far_from_the_start_is_found(sd):
    u, ones = stats.norm.ppf(np.arange(0.5, 200)[:, None] / 200, 0, sd), np.ones((200, 1))
    fit = lms.fit_lms(u, np.zeros(u.shape), np.zeros(1), [ones] * 3, [1e-6 * np.eye(1)] * 3, max_iter=20)
    assert_allclose(np.ravel(fit.coef), [0, np.log(u.std()), 0], atol=0.01)


def test_a_step_that_overshoots_is_shortened():
    def evaluate(coef, _):  # from 0, Newton's step goes to 30
        distance = np.hypot(1, coef - 3)
        return -distance[:, 0], (3 - coef) / distance, distance[..., None] ** -3

    problem = SimpleNamespace(L=[0], penalty=[0], blocks=[slice(1)], evaluate=evaluate)
    assert lms._maximise(problem, 20, 1e-12)[0].item() == pytest.approx(3)
