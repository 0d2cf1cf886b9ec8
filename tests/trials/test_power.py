"""Plans for patients with MCI, against very large trials from `make_cohort`."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.power import TTestIndPower

from skadprog import TimeWarpRegressor
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort
from skadprog.trials import enrichment, sample_size

COLUMNS = ["age", "ADAS13", "MMSE", "hippocampus", "dx"]


def two_years(slowing):
    """The first visits, with the MMSE's `change`. The people are the same for any `slowing`."""
    schedule = {"max_visits": 2, "interval": 2, "jitter": 0, "dropout": 0, "missing": 0}
    visits = make_cohort(30_000, slowing={slowing: slowing}, random_state=5, **schedule).visits
    return visits[::2].assign(change=np.diff(visits["MMSE"])[::2])


@pytest.fixture(scope="module")
def everyone():
    return two_years(0.0)


@pytest.fixture(scope="module")
def patients(everyone):
    return everyone.query("dx == 'MCI'")


@pytest.fixture(scope="module")
def with_diagnosis():
    visits = make_cohort(1000, random_state=0).visits
    model = TimeWarpRegressor(covariates=["age"], bounds={"MMSE": (0, 30)})
    return model.fit(visits[COLUMNS], label_onset(visits))


@pytest.mark.parametrize("slower", [0.25, 0.6])
def test_a_slower_disease_spreads_less_and_so_needs_fewer(with_diagnosis, patients, slower):
    treated = two_years(slower).query("dx == 'MCI'")
    share = 1 - treated["change"].mean() / patients["change"].mean()
    pooled = smf.ols("change ~ C(arm) + MMSE", pd.concat([patients, treated])).fit().scale
    untreated = smf.ols("change ~ MMSE", patients).fit().scale
    X = patients[COLUMNS][:1000]
    planned = sample_size(with_diagnosis, X, "MMSE", 2, share)["baseline"]
    textbook = sample_size(with_diagnosis, X, "MMSE", 2, share, equal_var=True)["baseline"]
    assert planned / textbook == pytest.approx(pooled / untreated, abs=0.05)  # 5% of n is 2 points of power
    assert pooled / untreated < 0.92


def test_with_the_diagnosis_plans_hold_for_all_and_for_the_enriched(with_diagnosis, patients):
    expected = np.diff(with_diagnosis.forecast_mean(patients[COLUMNS], [0, 2])["MMSE"])[::2]
    plans = enrichment(with_diagnosis, patients[COLUMNS][:1000], "MMSE", 2, shares=[1, 0.3])
    for threshold in plans["threshold"]:
        chosen = patients[expected <= threshold]
        effect = -0.25 * chosen["change"].mean() / np.sqrt(smf.ols("change ~ MMSE", chosen).fit().scale)
        needed = TTestIndPower().solve_power(effect, alpha=0.05, power=0.8)
        plan = sample_size(with_diagnosis, chosen[COLUMNS][:2000], "MMSE", 2, coverage=0.9, equal_var=True)
        assert plan.loc["baseline", "lower"] < needed < plan.loc["baseline", "upper"]


@pytest.mark.parametrize("plan", [sample_size, enrichment])
@pytest.mark.parametrize("criterion", ["dx == 'MCI'", "dx == 'AD'"])
def test_a_criterion_that_the_model_cannot_see_is_warned_of(stager, everyone, plan, criterion):
    X = everyone.query(criterion)[stager.feature_names_in_][:400]
    with pytest.warns(UserWarning, match="add that criterion to X") as caught:
        plan(stager, X, "MMSE", 2)
    assert caught[0].filename == __file__


def test_a_criterion_that_most_people_meet_is_warned_of_in_a_large_cohort(everyone):
    # A cohort of 300 knows its own mix of stages too roughly: it misses this one time in twenty.
    visits = make_cohort(1000, random_state=0).visits
    columns = [name for name in COLUMNS if name != "dx"]
    model = TimeWarpRegressor(covariates=["age"], bounds={"MMSE": (0, 30)})
    model.fit(visits[columns], label_onset(visits))
    with pytest.warns(UserWarning, match="add that criterion to X"):
        sample_size(model, everyone.query("dx != 'CN'")[columns][:400], "MMSE", 2)


@pytest.mark.parametrize("n_candidates", [20, 2000])
def test_candidates_like_the_cohort_are_not_warned_of(stager, everyone, n_candidates):
    with warnings.catch_warnings(action="error"):
        sample_size(stager, everyone[stager.feature_names_in_][:n_candidates], "MMSE", 2)


def test_a_treatment_that_halts_the_disease_has_a_plan(with_diagnosis, patients):
    X = patients[COLUMNS][:200]
    halted, textbook = (
        sample_size(with_diagnosis, X, "MMSE", 2, 1, equal_var=same) for same in (False, True)
    )
    assert (textbook / 2 < halted).all()  # the controls still vary
    assert (halted < textbook).all()
