import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import LogisticRegression

from skadprog._numerics.calibration.constants import QUANTILE_LEVELS
from skadprog._numerics.calibration.grades import _conditional_logit
from skadprog._numerics.calibration.held_out import HeldOut
from skadprog._numerics.calibration.quantiles import QuantileMap, histogram_quantiles, within
from skadprog._numerics.calibration.stacking import stack_weights
from skadprog._numerics.course.states import normalise
from skadprog._numerics.history import History
from skadprog._numerics.onsets import Onsets
from skadprog._numerics.records import Records

RECORDS = Records(
    np.array([[1], [np.nan], [5], [2], [7.0]]),
    np.empty((5, 0)),
    np.array([0, 1, 2, 0, 3.0]),
    np.array([3, 2]),
)


def test_the_quantile_map_learns_each_columns_errors(rng):
    laws = (stats.t(4), stats.norm(0.5, 2))
    q = np.array([0.05, 0.4, 0.9])
    errors = np.column_stack([law.rvs(40_000, random_state=rng) for law in laws])
    assert_allclose(QuantileMap.learn(errors, 1.0)(q), np.transpose([law.ppf(q) for law in laws]), atol=0.06)
    assert_allclose(QuantileMap.learn(errors[:0], 1.0)(q)[:, 0], stats.norm.ppf(q))


def test_censored_errors_are_drawn_from_their_tail():
    lower = [0.5, -np.inf, -0.2]
    upper = [np.inf, 0.5, 1.5]
    drawn = within(np.tile(lower, (2000, 1)), np.tile(upper, (2000, 1)))
    assert_allclose(drawn.mean(axis=0), stats.truncnorm(lower, upper).mean(), atol=0.01)


def test_histogram_quantiles_are_scipys():
    mass = np.array([0.1, 0.6, 0.3])
    edges = np.array([0, 1, 3, 4.0])
    q = np.array([0.05, 0.5, 0.9])
    expected = stats.rv_histogram((mass, edges), density=False).ppf(q)
    assert_allclose(histogram_quantiles(mass[None], edges, q)[0], expected)


def test_stacking_weighs_by_precision(rng):
    errors = rng.normal(size=(20_000, 2)) * [1, np.sqrt(3)]
    assert_allclose(stack_weights(errors, np.zeros(20_000), 20_000, 2), [0.75, 0.25], atol=0.02)


def test_history_looks_back_only():
    history = History.of(RECORDS, RECORDS.values, 2.0)
    assert_allclose(history.last[:, 0], [1, 1, 5, 2, 7])
    assert_allclose(history.mean[:, 0], [1, 1, 3, 2, 4.5])
    assert_allclose(history.slope[:, 0], [np.nan, np.nan, 4, np.nan, 10 / 3])


def test_past_onsets_move_midway_between_visits():
    assert_allclose(RECORDS.midway(np.array([0.5, -0.2, 0.9, -1, 0.1])), [0.5, -0.2, 0.5, -1, 1.5])


def test_onsets_are_read_from_progress_and_from_conversion():
    onsets = Onsets.of(RECORDS, np.array([np.nan] * 3 + [-1, 2.5]), np.array([0, 1, 0, np.nan, np.nan]))
    assert_array_equal([onsets.time, onsets.after, onsets.by], [[np.nan, 1], [0, -np.inf], [1, np.inf]])


def test_the_quantile_map_goes_on_straight_beyond_its_outer_levels():
    z = stats.norm.ppf(QUANTILE_LEVELS)
    assert_allclose(QuantileMap(2 * z[:, None])(stats.norm.cdf([-4, 4]))[:, 0], [-8, 8])


@pytest.mark.parametrize("power", [1, 2])
def test_stacking_weights_are_a_posterior_mean(rng, power):
    truth = rng.normal(size=30)
    candidates = truth[:, None] + rng.normal(0, [2, 1], (30, 2))
    first = np.linspace(0, 1, 9)
    errors = candidates @ [first, 1 - first] - truth[:, None]
    best_scale = np.mean(power * abs(errors) ** power, axis=0) ** (1 / power)
    loglik = stats.gennorm.logpdf(errors, power, scale=best_scale).mean(axis=0)
    expected = np.average(first, weights=(first + 0.5) * np.exp(6 * loglik))
    assert_allclose(stack_weights(candidates, truth, 6, power), [expected, 1 - expected])


def test_a_forecast_counts_once_for_its_value_and_a_subject_twice_at_most():
    gap = np.nan
    first_subject = [[1, 1, 1], [1, gap, gap], [1, 1, gap], [1, gap, gap]]
    second_subject = [[1, 1, 1], [1, gap, gap]]
    values = np.array(first_subject + second_subject)
    records = Records(values, np.empty((6, 0)), np.array([0, 1, 2, 3, 0, 1.0]), np.array([4, 2]))
    origin, target = np.transpose([(0, 1), (0, 2), (1, 2), (0, 3), (1, 3), (2, 3), (4, 5)])
    held = HeldOut(records, None, None, origin, target, None)
    # Seven forecasts of three values and of one; two forecasts of one value; and no forecast.
    assert_allclose(held.weights, [(2 + 1) / 7, 1 / 2, 0])


def test_the_grades_regression_is_a_logistic_one_where_there_are_two(rng):
    x = rng.normal(size=(300, 3))
    chosen = (x @ [1, -2, 0] + rng.logistic(size=300) > 0).astype(int)
    design = np.stack([np.zeros_like(x), x], axis=1)
    found = _conditional_logit(design, np.zeros((300, 2)), chosen, penalty=np.full(3, 4.0))
    expected = LogisticRegression(C=1 / 4, fit_intercept=False, solver="newton-cholesky", tol=1e-10).fit(
        x, chosen
    )
    assert_allclose(found, expected.coef_[0], atol=1e-3)


def test_a_perfect_candidate_takes_all_the_weight():
    assert_allclose(stack_weights(np.array([[1.0, 0], [2, 0]]), np.zeros(2), 5, 2), [0, 1], atol=1e-9)


def test_weights_and_quantiles_survive_the_limits_of_floating_point():
    assert_allclose(normalise(np.log([1, 3]) - 1e4), [0.25, 0.75])
    mass = np.array([[0, 1 - 1e-15]])
    assert_allclose(histogram_quantiles(mass, np.arange(3.0), np.array([0.0, 1])), [[1, 2]])
