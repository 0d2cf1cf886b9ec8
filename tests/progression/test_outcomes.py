"""Risks from outcomes as survival libraries give them, against the truth of simulated populations."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from skadprog import BoostedForecaster, TimeWarpRegressor


@pytest.fixture(scope="module")
def study(population):
    return population(1200, 0, death=0.06)


@pytest.fixture(scope="module")
def others(population):
    return population(3000, 1, death=0.06)


@pytest.fixture(scope="module")
def boosted(study):
    return BoostedForecaster(study.stager).fit(study.X, study.y)


@pytest.fixture(scope="module")
def joint(boosted):
    return boosted.stager_


@pytest.fixture(scope="module")
def few(population):
    study = population(150, 2)
    study.fitted = clone(study.stager).fit(study.X, study.y)
    return study


def happens(study, horizon, event=1):
    return (study.event == event) & (study.wait <= horizon)


def by_fifth(values, risk):
    return values.groupby(pd.qcut(risk.rank(method="first"), 5), observed=True).mean()


@pytest.mark.parametrize("form", ["polars", "scikit-survival", "booleans", "progress="])
def test_every_form_of_an_outcome_gives_the_same_model(few, form):
    event, duration = few.y["event"].to_numpy(), few.y["duration"].to_numpy()
    if form == "polars":
        given = {"y": pytest.importorskip("polars").DataFrame({"duration": duration, "event": event})}
    elif form == "scikit-survival":
        given = {"y": np.array(list(zip(event, duration, strict=True)), [("died", bool), ("days", float)])}
    elif form == "booleans":
        given = {"y": few.y.astype({"event": bool})}
    else:
        given = {"y": np.zeros(len(event)), "progress": few.y}
    assert_allclose(clone(few.stager).fit(few.X, **given).risk(few.X, 4), few.fitted.risk(few.X, 4))


@pytest.mark.parametrize("event", [1, 2])
@pytest.mark.parametrize("horizon", [3, 10])
def test_each_events_risk_comes_true_in_every_fifth(model, others, horizon, event):
    risk = model.risk(others.X[others.first], horizon, event)
    errors = risk - happens(others, horizon, event)[others.first]
    assert abs(errors.mean()) < 0.03
    assert_allclose(by_fifth(errors, risk), 0, atol=0.09)  # three standard errors of a fifth in training


def test_risk_comes_true_at_later_visits_and_in_each_group_of_a_covariate(model, others):
    risk, truth = model.risk(others.X, 4), happens(others, 4)
    assert roc_auc_score(truth, risk) > 0.88
    for groups in (others.X["gene"], others.X.groupby("subject").cumcount()):
        assert_allclose((risk - truth).groupby(groups).mean(), 0, atol=0.04)


def test_competing_risks_never_add_up_to_more_than_one(model, others):
    X = others.X[:600]
    X = pd.concat([X, (X + np.array([30, 30, 0, 0, 0])).rename(index=lambda k: -1 - k, level=0)])
    horizons = np.linspace(0, model.longest_horizon_, 25)
    onset, death = (model.risk(X, horizons, event).to_numpy() for event in (1, 2))
    assert 0.95 < (onset + death).max() <= 1 + 1e-12
    assert (np.diff([onset, death]) >= 0).all()


def test_half_the_risk_is_reached_when_predict_says(model, others):
    X, longest = others.X[others.first][:60], model.longest_horizon_
    wait = -model.predict(X)
    risks, reached = np.diag(model.risk(X, wait)), wait < longest
    assert 10 < reached.sum() < 55
    assert_allclose(risks[reached], 0.5, atol=1e-3)
    assert (risks[~reached] <= 0.5).all()


def test_predict_answers_for_the_person_and_not_for_a_converter(train, new):
    model = TimeWarpRegressor(train.curves).fit(train.X, train.y, converted=train.converted)
    entry = new.X[new.visit == 0]
    own, dx = pd.Series(model.predict(entry), entry.index), new.dx[new.visit == 0]
    assert (own[dx == "AD"] > 0).mean() > 0.5
    assert own[dx == "CN"].median() < -5
    assert own.min() == pytest.approx(-model.longest_horizon_)
    assert (model.predict(entry, onset_seen=True) > 0).mean() < 0.02  # converters were all free at entry


def test_one_row_per_person_is_enough(study, others):
    model = clone(study.stager).fit(
        study.X[study.first].reset_index(drop=True), study.y[study.first].reset_index(drop=True)
    )
    risk, truth = (
        model.risk(others.X[others.first].reset_index(drop=True), 5),
        happens(others, 5)[others.first],
    )
    assert roc_auc_score(truth, risk) > 0.8
    assert_allclose(by_fifth(risk - truth.to_numpy(), risk), 0, atol=0.07)


def test_a_visit_with_no_marker_says_that_the_person_was_still_free_of_onset(joint, others):
    X = others.X[others.first]
    X = X[joint.risk(X, 4).between(0.3, 0.6)]
    blank = X.rename(index={0.0: 3.0}, level="time").assign(early=np.nan, late=np.nan, noise=np.nan)
    risk = joint.risk(pd.concat([X, blank]), 2)[len(X) :]
    free = (others.wait[X.index] > 3).to_numpy()
    assert risk[free].mean() == pytest.approx(happens(others, 5)[X.index][free].mean(), abs=0.08)


def test_forecasts_are_for_those_who_live_to_be_measured(model, others):
    """The steepest are gone by then, so everyone's mean would be too high for those who are seen."""
    future = others.X.loc[others.X.groupby("subject").cumcount() == 4, ["early", "late"]]
    past = others.X[others.first]
    errors = (model.forecast_mean(past, future.index)[future.columns] - future) / future.std()
    assert_allclose(errors.mean(), 0, atol=0.1)
    forecast = model.forecast(past, future.index)
    for name, truth in future.items():
        assert 0.87 < truth.between(forecast[name, 0.05], forecast[name, 0.95]).mean() < 0.93


def test_a_horizon_beyond_the_follow_up_is_an_error_that_gives_one_that_works(model, study):
    with pytest.raises(ValueError, match="only up to") as error:
        model.risk(study.X[:5], [1, 15])
    longest = float(re.search(r"up to (\d+\.?\d*)", str(error.value))[1])
    assert 10 < longest <= study.y["duration"].max()
    assert model.risk(study.X[:5], longest).notna().all()


def test_an_event_that_fit_did_not_see_is_an_error(model, study):
    with pytest.raises(ValueError, match=r"the events in `fit` were \[1, 2\]"):
        model.risk(study.X[:5], 1, event=3)


@pytest.mark.parametrize("estimator", [lambda stager: stager, BoostedForecaster], ids=["joint", "boosted"])
def test_onsets_after_the_last_visit_refuse_risks_and_own_times_unless_the_others_follow_up_is_given(
    few, estimator
):
    progress = -few.y["duration"].where(few.y["event"] == 1)
    model = estimator(clone(few.stager)).fit(few.X, progress)
    with pytest.raises(ValueError, match="label_outcome"):
        model.risk(few.X, 1)
    with pytest.raises(ValueError, match="onset_seen=True"):
        model.predict(few.X)
    assert model.score(few.X, progress) > 0.5
    assert np.isfinite(model.forecast(few.X, 1)).all(axis=None)


def test_a_few_onsets_after_the_last_visit_do_not_bias_the_risks(train, new):
    """Records show the onsets of the next two years, but not who stayed free of it."""
    true = train.truth["progress"] / train.truth["rate"]
    late = train.y.isna() & true.groupby("subject").transform("last").between(-2, 0)
    late &= true.index.get_level_values("subject") % 3 > 0
    assert 10 < late.groupby("subject").any().sum() < 0.2 * train.y.groupby("subject").first().count()
    plain, told = (
        TimeWarpRegressor(train.curves).fit(train.X, y) for y in (train.y, train.y.mask(late, true))
    )
    free = new.X[new.converted == 0]
    assert_allclose(told.risk(free, [1, 3, 5]).mean(), plain.risk(free, [1, 3, 5]).mean(), atol=0.012)


def test_the_summary_tells_an_effect_on_onset_from_one_on_a_marker(joint):
    summary = joint.summary(coverage=0.99)
    assert summary.index.tolist() == ["gene", "school"]
    assert pd.Series({"gene": 1.5, "school": 0}).between(summary["onset_lower"], summary["onset_upper"]).all()
    assert summary.loc["gene", "onset_lower"] > 0
    assert summary.loc["school", "rate_lower"] < 1 < summary.loc["school", "rate_upper"]
    narrow = joint.summary(coverage=0.5)
    assert_allclose(
        (summary["onset_upper"] - summary["onset"]) / (narrow["onset"] - narrow["onset_lower"]),
        2.5758 / 0.6745,
        rtol=1e-3,
    )


def test_the_summary_is_per_unit_of_a_covariate_and_per_category(few):
    X = few.X.assign(gene=10 * few.X["gene"], school=np.where(few.X["school"] > 0, "long", "brief"))
    numbers = few.X.assign(school=1.0 * (few.X["school"] > 0))
    found, expected = (clone(few.stager).fit(table, few.y).summary() for table in (X, numbers))
    assert "long" in found.index[1]
    assert_allclose(found["onset"] * [10, 1], expected["onset"], rtol=1e-4)
    assert_allclose(found["rate"] ** [10, 1], expected["rate"], rtol=1e-4)
