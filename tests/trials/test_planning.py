import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from statsmodels.stats.power import TTestIndPower

from skadprog import BoostedForecaster, DiseaseCourseMixture, SubjectKFold, TimeWarpRegressor
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort
from skadprog.trials import enrichment, sample_size, treatment_effect

# `X` holds patients with MCI, and `stager` has no diagnosis. test_power.py is about that.
pytestmark = pytest.mark.filterwarnings("ignore:These candidates are at other stages")


@pytest.fixture(scope="module")
def X(stager):
    visits = make_cohort(400, max_visits=1, missing=0, random_state=1).visits
    return visits.query("dx == 'MCI'")[stager.feature_names_in_]


def test_sizes_are_those_of_a_t_test_on_the_models_own_patients(stager, X):
    ends = stager.sample(X, [2], 200, random_state=0)["ADAS13"].to_numpy()
    forecast = stager.forecast_mean(X, [2])["ADAS13"]
    rows = pd.DataFrame({"end": ends, "base": np.tile(X["ADAS13"], 200), "forecast": np.tile(forecast, 200)})
    planned = sample_size(stager, X, "ADAS13", 2, slowing=0.3, power=0.9, alpha=0.01, equal_var=True)
    for name, formula in ("baseline", "end ~ base"), ("forecast", "end ~ base + forecast"):
        effect = 0.3 * rows.eval("end - base").mean() / np.sqrt(smf.ols(formula, rows).fit().scale)
        assert planned[name] == pytest.approx(
            TTestIndPower().solve_power(effect, alpha=0.01, power=0.9), 0.08
        )


def test_those_who_leave_are_replaced(stager, X):
    assert_allclose(
        sample_size(stager, X, "MMSE", 2, dropout=0.2) * 0.8, sample_size(stager, X, "MMSE", 2), atol=1
    )


@pytest.mark.parametrize(("marker", "sign"), [("ADAS13", 1), ("MMSE", -1)])
def test_the_rule_of_enrichment_picks_candidates_who_need_that_many(stager, X, marker, sign):
    plans = enrichment(stager, X, marker, 2)
    expected = np.diff(stager.forecast_mean(X, [0, 2])[marker])[::2]
    chosen = X[sign * expected >= sign * plans.loc[0.3, "threshold"]]
    assert len(chosen) == round(0.3 * len(X))
    assert plans.loc[0.3, "treat"] == sample_size(stager, chosen, marker, 2)["forecast"]
    assert plans.loc[0.1, "treat"] < plans.loc[1, "treat"]
    # For the MMSE the top 30% gain nothing: among 60,000 simulated people they need 944 an arm, and all 948.
    if marker != "MMSE":
        assert plans.loc[0.3, "treat"] < plans.loc[1, "treat"]
    assert_allclose(plans["screen"] * plans.index, plans["treat"], rtol=0.04)


def test_order_pipelines_and_gaps_change_little(stager, X):
    plain = sample_size(stager, X, "MMSE", 2)
    pipeline = make_pipeline(FunctionTransformer(np.negative).fit(X), stager)
    assert sample_size(pipeline, -X[::-1], "MMSE", 2).equals(plain)
    gaps = X.assign(MMSE=X["MMSE"].mask(np.arange(len(X)) % 10 == 0))
    assert_allclose(sample_size(stager, gaps, "MMSE", 2), plain, rtol=0.2)


@pytest.mark.parametrize(
    "model",
    [BoostedForecaster(), GridSearchCV(DiseaseCourseMixture(), {}, cv=SubjectKFold(2))],
    ids=["boosted", "mixture"],
)
def test_other_models_plan_about_as_the_stager_does(model, cohort, stager, X):
    markers = ["ADAS13", "MMSE", "hippocampus"]
    model = clone(model).fit(cohort.visits[markers], label_onset(cohort.visits)["progress"])
    assert_allclose(
        sample_size(model, X[markers], "ADAS13", 2), sample_size(stager, X, "ADAS13", 2), rtol=0.4
    )
    with pytest.raises(ValueError, match="followed for only"):
        sample_size(model, X[markers], "ADAS13", 24)


@pytest.mark.parametrize("plan", [sample_size, enrichment])
@pytest.mark.parametrize(("marker", "way"), [("ADAS13", "rises"), ("MMSE", "falls")])
def test_candidates_who_are_expected_to_improve_are_refused(stager, X, plan, marker, way, monkeypatch):
    means = stager.forecast_mean(X, [0, 2])
    backwards = means.groupby("subject").transform(lambda pair: pair.to_numpy()[::-1])
    monkeypatch.setattr(TimeWarpRegressor, "forecast_mean", lambda *_: backwards)
    with pytest.raises(ValueError, match=f"{way} with the disease.*no decline"):
        plan(stager, X, marker, 2)


def test_a_duration_beyond_the_trial_is_told_the_last_time(stager):
    trial = make_cohort(
        60, max_visits=3, interval=1, jitter=0, slowing={"a": 0, "b": 0}, random_state=1
    ).visits
    with pytest.raises(ValueError, match=r"last measured there at time 2\."):
        treatment_effect(stager, trial[stager.feature_names_in_], trial["arm"], "MMSE", "a", duration=24)


def test_the_published_method_is_too_confident_to_plan_with(cohort, X):
    model = TimeWarpRegressor(method="independent").fit(cohort.visits[["MMSE"]], **label_onset(cohort.visits))
    with pytest.raises(ValueError, match="too confident"):
        sample_size(model, X[["MMSE"]], "MMSE", 2)


def test_the_last_visit_is_the_randomisation(stager, X):
    earlier = (X * np.nan).rename(lambda time: time - 1e-3, level="time")
    assert_allclose(
        sample_size(stager, pd.concat([X, earlier]), "MMSE", 2), sample_size(stager, X, "MMSE", 2), rtol=0.05
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"marker": "age"}, "`marker` must be one of"),
        ({"duration": 0}, "above 0"),
        ({"duration": 24}, "followed for only"),
        ({"slowing": 25}, "slowing"),
        ({"power": 80}, "power"),
        ({"dropout": np.nan}, "`dropout` is NaN"),
        ({"shares": [50]}, "`shares`"),
        ({"coverage": 90}, "coverage"),
        ({"model": Ridge().fit([[0]], [0])}, "got a Ridge"),
    ],
)
def test_bad_input_is_named(stager, X, options, message):
    with pytest.raises(ValueError, match=message):
        enrichment(**{"model": stager, "X": X, "marker": "MMSE", "duration": 2} | options)


def test_more_candidates_than_one_forecast_holds(stager, X, monkeypatch):
    X = X.sample(frac=1, random_state=0)
    expected = enrichment(stager, X, "MMSE", 2)
    few = 10 * X.size
    monkeypatch.setattr("skadprog.progression._course.forecasts.MOST_VALUES", few)
    monkeypatch.setattr("skadprog._numerics.moments.BATCH_VALUES", few // 2)
    assert_allclose(enrichment(stager, X, "MMSE", 2), expected)
