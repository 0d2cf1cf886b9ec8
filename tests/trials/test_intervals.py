"""Plans against a disease whose truth is known, and which is not the model's."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import norm
from statsmodels.stats.power import TTestIndPower

from skadprog import TimeWarpRegressor
from skadprog.trials import enrichment, sample_size

COMPOSITE = {"up": 1, "down": -2}


def people(n, seed):
    """Yearly visits, and their progress. Each person also has a slope of their own, which shows in both."""
    rng = np.random.default_rng(seed)
    time = np.arange(4.0)
    progress = time - rng.normal(2, 2, (n, 1))
    shared = progress + rng.normal(0, 0.8, (n, 1)) * time
    values = {"up": shared + rng.normal(0, 0.7, (n, 4)), "down": rng.normal(0, 0.35, (n, 4)) - shared / 2}
    values["flat"] = rng.normal(size=(n, 4))
    index = pd.MultiIndex.from_product([range(n), time], names=["subject", "time"])
    return pd.DataFrame({name: each.ravel() for name, each in values.items()}, index), progress.ravel()


def fitted(n, seed):
    """On a cohort from which those who worsened fastest left."""
    X, progress = people(n, seed)
    worsened = X["up"] - X["up"].groupby("subject").transform("first")
    leaves = expit(worsened - 2.5) > np.random.default_rng(seed + 1).random(len(X))
    stays = (leaves.groupby("subject").cumsum() == leaves).to_numpy()
    return TimeWarpRegressor().fit(X[stays], progress[stays])


@pytest.fixture(scope="module")
def large():
    return fitted(1200, 0)


@pytest.fixture(scope="module")
def small():
    return fitted(100, 2)


@pytest.fixture(scope="module")
def X():
    return people(1000, 4)[0][::4]


@pytest.mark.parametrize("weights", [{"up": 1}, COMPOSITE], ids=["marker", "composite"])
def test_the_interval_holds_the_size_that_is_needed_and_narrows_with_the_cohort(large, small, X, weights):
    endpoint = people(50_000, 5)[0][list(weights)].to_numpy() @ list(weights.values())
    start, change = endpoint[::4], endpoint[2::4] - endpoint[::4]
    spread = change.std() * np.sqrt(1 - np.corrcoef(start, change)[0, 1] ** 2)
    needed = TTestIndPower().solve_power(0.25 * change.mean() / spread, alpha=0.05, power=0.8)
    widths = []
    for model in large, small:
        plan = sample_size(model, X, weights, 2, coverage=0.99, equal_var=True).loc["baseline"]
        assert plan["lower"] < needed < plan["upper"]
        widths.append(np.log(plan["upper"] / plan["lower"]))
    assert 2 < widths[1] / widths[0] < 2 * np.sqrt(12)  # twelve times the subjects, but the same candidates


def test_the_intervals_of_enrichment_hold_the_numbers_that_are_needed(large, X):
    visits = people(20_000, 5)[0]
    start = visits[::4]
    now, later = large.forecast_mean(start, [0, 2])["up"].to_numpy().reshape(-1, 2).T
    rows = start.assign(end=visits["up"].to_numpy()[2::4], forecast=later)
    plans = enrichment(large, X, "up", 2, shares=[1, 0.3], coverage=0.99, equal_var=True)
    for plan in plans.itertuples():
        chosen = rows[later - now >= plan.threshold]
        spread = np.sqrt(smf.ols("end ~ up + forecast", chosen).fit().scale)
        effect = 0.25 * chosen.eval("end - up").mean() / spread
        needed = TTestIndPower().solve_power(effect, alpha=0.05, power=0.8)
        assert plan.treat_lower < needed < plan.treat_upper
        assert plan.screen_lower < needed * len(rows) / len(chosen) < plan.screen_upper


def test_coverage_adds_to_the_table_of_enrichment_the_interval_of_those_who_pass(small, X):
    plain = enrichment(small, X, "up", 2, shares=[1, 0.3])
    plans = enrichment(small, X, "up", 2, shares=[1, 0.3], coverage=0.9)
    assert plans[plain.columns].equals(plain)
    everyone = sample_size(small, X, "up", 2, coverage=0.9).loc["forecast"].tolist()
    assert plans.loc[1, ["treat", "treat_lower", "treat_upper"]].tolist() == everyone
    assert plans.loc[1, ["screen", "screen_lower", "screen_upper"]].tolist() == everyone


def test_the_number_to_screen_allows_for_the_luck_of_the_share_that_passes(large, X):
    """The log of a share p of n has the variance (1 - p) / np. A size goes with 1 / effect²."""
    plan = enrichment(large, X[:100], "up", 2, slowing=0.05, shares=[0.2], coverage=0.9).iloc[0]
    variances = {}
    for name in "screen", "treat":
        largest, smallest = np.sqrt(plan[name] / plan[[f"{name}_lower", f"{name}_upper"]])
        variances[name] = ((largest - smallest) / norm.ppf(0.95)) ** 2
    assert variances["screen"] - variances["treat"] == pytest.approx(0.8 / 20, rel=0.1)


def test_the_table_has_the_sizes_of_the_series(small, X):
    plans = sample_size(small, X, "up", 2, coverage=0.9)
    assert plans["n"].equals(sample_size(small, X, "up", 2))
    assert plans.eval("lower < n < upper").all()


@pytest.mark.filterwarnings("ignore:These candidates are at other stages")  # copies of ten people are
def test_few_candidates_widen_the_interval(large, X):
    few = X[:10]
    copies = pd.concat(
        [few.rename(lambda subject, k=k: subject + 10 * k, level="subject") for k in range(50)]
    )
    alone, many = (sample_size(large, each, "up", 2, coverage=0.9) for each in (few, copies))
    assert alone["n"].equals(many["n"])
    assert (alone["upper"] > many["upper"]).all()


def test_a_decline_that_the_cohort_does_not_show_has_no_upper_end(small, X):
    with pytest.warns(UserWarning, match="does not show clearly"):
        plans = sample_size(small, X, {"flat": 1, "up": 0.1}, 2, coverage=0.999)
    assert np.isinf(plans["upper"]).all()
    with pytest.warns(UserWarning, match="does not show clearly") as caught:
        plans = enrichment(small, X, {"flat": 1, "up": 0.1}, 2, shares=[1], coverage=0.999)
    assert np.isinf(plans[["screen_upper", "treat_upper"]]).all(axis=None)
    assert caught[0].filename == __file__


def test_the_scale_and_sign_of_the_weights_change_only_the_threshold(small, X):
    plans = enrichment(small, X, COMPOSITE, 2)
    scaled = enrichment(small, X, {"down": 20, "up": -10, "flat": 0}, 2)
    assert_allclose(scaled, plans * [-10, 1, 1])


def test_a_model_of_an_earlier_release_plans_and_asks_for_a_refit_for_an_interval(small, X):
    old = deepcopy(small)
    old._course = replace(old._course, findings=replace(old._course.findings, backtest=None))
    assert (sample_size(old, X, COMPOSITE, 2) > 0).all()
    with pytest.raises(ValueError, match="Fit it again"):
        sample_size(old, X, "up", 2, coverage=0.9)
