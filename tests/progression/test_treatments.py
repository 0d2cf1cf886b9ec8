"""A covariate that changes within people: its effects, what-if forecasts, and onsets on its clock."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from skadprog import DiseaseCourseMixture, SubjectKFold, TimeWarpRegressor
from skadprog.model_selection import out_of_fold


def registry(n, seed, factor, lift):
    """Six yearly visits. A low score makes people start the drug. Also each visit's true time since onset."""
    rng = np.random.default_rng(seed)
    rate, level = rng.lognormal(0, 0.3, n), rng.normal(0, 1, (2, n))
    progress, drug, onset, rows = rate * rng.normal(-2, 2, n), np.zeros(n), np.full(n, np.nan), []
    for time in range(6):
        score = 28 - 20 * expit(progress / 2.5 - 1.5) + level[0] + lift * drug + rng.normal(0, 1, n)
        volume = 7 - 0.2 * progress + 0.4 * level[1] + rng.normal(0, 0.15, n)
        columns = {"score": score, "volume": volume, "drug": drug, "converted": 1.0 * (progress > 0)}
        rows.append(pd.DataFrame(columns).assign(time=time))
        drug = np.maximum(drug, rng.random(n) < np.where(score < 25, 0.4, 0.05))
        speed = rate * np.where(drug, factor, 1)
        onset = np.where((progress < 0) & (progress + speed > 0) & (time < 5), time - progress / speed, onset)
        progress = progress + speed
    table = pd.concat(rows).rename_axis("subject").set_index("time", append=True).sort_index()
    table["progress"] = table.index.get_level_values("time") - onset.repeat(6)
    return table[["score", "volume", "drug"]], table[["progress", "converted"]]


@pytest.fixture(scope="module")
def halved():
    X, y = registry(400, 0, 0.5, 0)
    return TimeWarpRegressor(covariates=["drug"]).fit(X, y), X


def plan(first, drug, times):
    index = pd.MultiIndex.from_product([first.index.unique("subject"), times], names=first.index.names)
    return pd.DataFrame({"drug": np.resize(drug, len(index))}, index)


@pytest.mark.parametrize(("factor", "lift"), [(1, 0), (0.6, 0), (1, 1.5)])
def test_slowing_is_told_from_relief_and_from_nothing_though_the_sick_start_the_drug(factor, lift):
    model = DiseaseCourseMixture(covariates=["drug"]).fit(registry(300, 1, factor, lift)[0])
    rate, shift = model.summary(0.99).loc["drug"], model.summary(0.99, of="markers").loc[("drug", "score")]
    assert 0.7 * factor < rate["rate_lower"] < factor < rate["rate_upper"] < factor / 0.7
    assert lift - 0.75 < shift["shift_lower"] < lift < shift["shift_upper"] < lift + 0.75


def test_the_stager_finds_the_slowing_but_no_effect_on_onset_of_what_nobody_had_at_entry(halved):
    with pytest.warns(UserWarning, match="same for everyone at their first visit"):
        effect = halved[0].summary(0.99).loc["drug"]
    assert np.isnan(effect["onset"])
    assert 0.35 < effect["rate_lower"] < 0.5 < effect["rate_upper"] < 0.7


def test_a_past_onset_is_dated_in_calendar_time(halved):
    X, y = registry(600, 2, 0.5, 0)
    rows = (y["progress"] > 2) & (X["drug"].groupby("subject").cumsum() >= 3)
    errors = (halved[0].predict(X, converted=y["converted"]) - y["progress"])[rows]
    # On the disease's clock these onsets would seem over a year more recent.
    assert abs(errors.mean()) < 0.3


def test_two_years_at_half_the_rate_do_the_harm_of_one_without(halved):
    model, X = halved
    first = X.groupby("subject").head(1)

    def fall(drug, times):
        means = model.forecast_mean(first, plan(first, drug, times))["volume"]
        return first["volume"].mean() - means.xs(times[-1], level="time").mean()

    year = 0.2 * np.exp(0.3**2 / 2)
    found = [fall(0, [1]), fall(1, [2]), fall([0, 1], [1, 3]), fall([1, 0], [2, 3])]
    assert_allclose(found, year * np.array([1, 1, 2, 2]), atol=0.25 * year)


def test_draws_and_held_out_forecasts_follow_the_plan(halved):
    model, X = halved
    first = X.groupby("subject").head(1)[:30]
    at = plan(first, [0, 1], [1, 4])
    drawn = model.sample(first, at, 400, random_state=0)["volume"].groupby(["subject", "time"])
    assert_allclose(drawn.mean(), model.forecast_mean(first, at)["volume"], atol=4 * drawn.sem().max())
    on, off = (
        out_of_fold(
            DiseaseCourseMixture(covariates=["drug"]),
            X[:600],
            method="forecast_mean",
            cv=SubjectKFold(2),
            at=plan(first, drug, [9]),
        )
        for drug in (1, 0)
    )
    assert (on["volume"] > off["volume"]).mean() > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda at: at.assign(dose=1), r"columns \['dose'\], but the model's covariates are \['drug'\]"),
        (lambda at: at.assign(drug=[1, None]), r"gaps in the columns \['drug'\]"),
        (lambda at: at.reset_index(), r"indexed by \(subject, time\)"),
    ],
)
def test_a_bad_plan_is_named(halved, change, message):
    model, X = halved
    with pytest.raises(ValueError, match=message):
        model.forecast(X[:1], change(plan(X[:1], 1, [1, 2])))


def test_risks_are_not_given_for_a_plan(halved):
    model, X = halved
    with pytest.raises(ValueError, match="known only for the covariates at the last visit"):
        model.sample(X[:1], plan(X[:1], 1, [1]), events=True)


def test_a_plan_that_contradicts_earlier_visits_warns_and_one_that_repeats_them_does_not():
    X, _ = registry(100, 0, 0.5, 0)
    model = DiseaseCourseMixture(covariates=["drug"], tol=0.01).fit(X)
    later = X.query("time > 0")[["drug"]]
    model.forecast_mean(X, later)
    with pytest.warns(UserWarning, match="subject 0 at 1.* on the visits' clock"):
        model.forecast_mean(X, 1 - later)
