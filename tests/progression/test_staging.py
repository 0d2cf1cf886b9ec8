"""Staging, forecasts and risk, against the truth of cohorts from outside the model's family."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import cross_val_predict, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline

from skadprog import (
    BoostedForecaster,
    NullModelResidualTransformer,
    QuantileProgressionModel,
    SubjectKFold,
    TimeWarpRegressor,
)
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort


@pytest.fixture(params=["joint", "boosted", "independent"])
def any_model(request):
    return request.getfixturevalue(request.param)


def error(model, X, y):
    return (model.predict(X, onset_seen=True) - y).abs().mean()


def covered(model, X, y, coverage=0.9):
    return y.between(*model.predict_interval(X, coverage, onset_seen=True).to_numpy().T)[y.notna()].mean()


def later(model, study, quantiles):
    """Visits four to six, their forecasts from the first three, and the last value of those."""
    past, future = study.X[study.visit < 3], study.X[study.visit.between(3, 5)].drop(columns="age")
    carried = past.groupby("subject").last().loc[future.index.get_level_values(0)].set_axis(future.index)
    return future, model.forecast(past, future.index, quantiles), carried[future.columns]


def test_staging_beats_the_published_method(model, independent, new):
    assert error(model, new.X, new.y) < 0.85 * error(independent, new.X, new.y)
    known, predicted = new.y.notna(), model.predict(new.X, onset_seen=True)
    assert model.score(new.X, new.y) == pytest.approx(r2_score(new.y[known], predicted[known]))


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_staging_intervals_hold(model, train, new, coverage):
    # An interval always holds the estimate, which often is the very midpoint that dates the onset.
    converters = [study.y.groupby("subject").first().count() for study in (train, new)]
    error = np.sqrt(
        coverage * (1 - coverage) * sum(1 / n for n in converters)
    )  # of the width, and of the count
    assert coverage - 2 * error < covered(model, new.X, new.y, coverage) < coverage + 0.08


def test_true_progress_and_rate_are_recovered(joint, new):
    rows = (new.visit >= 3) & (new.truth["group"] != "control")
    found, truth = joint.transform(new.X)[rows], new.truth[rows]
    assert (found.corrwith(truth[["progress", "rate"]]) > 0.88).all()
    assert found["rate"][new.y.notna()].mean() == pytest.approx(1, abs=0.1)


def test_one_visit_leaves_the_rate_open(joint, new):
    weights = joint.posterior(new.X[new.y.notna()]).T.groupby("rate").sum()
    assert_allclose(weights.sum(), 1)
    rates = weights.index.to_numpy()
    spread = np.sqrt(rates**2 @ weights - (rates @ weights) ** 2)
    visit = new.visit[new.y.notna()].to_numpy()
    assert spread[visit == 0].mean() > 1.5 * spread[visit == 6].mean()


def test_forecast_intervals_hold_in_each_third_of_the_range(model, new):
    future, forecast, _ = later(model, new, [0.05, 0.25, 0.5, 0.75, 0.95])
    for marker in ("hippocampus", "ventricles", "ADAS13"):
        truth, q = future[marker].dropna(), forecast[marker][future[marker].notna()]
        assert truth.between(q[0.25], q[0.75]).mean() == pytest.approx(0.5, abs=0.06)
        assert_allclose(
            truth.between(q[0.05], q[0.95]).groupby(pd.qcut(q[0.5], 3), observed=True).mean(), 0.9, atol=0.06
        )


@pytest.mark.parametrize("estimator", [lambda stager: stager, BoostedForecaster], ids=["joint", "boosted"])
def test_forty_converters_are_enough_to_beat_the_last_value(small, new, estimator):
    assert small.y.dropna().index.get_level_values(0).nunique() <= 42
    model = estimator(TimeWarpRegressor(small.curves)).fit(small.X, small.y, converted=small.converted)
    future, forecast, carried = later(model, new, 0.5)
    assert (
        (forecast.droplevel(1, axis=1) - future).abs().mean() < 0.85 * (carried - future).abs().mean()
    ).all()


@pytest.mark.parametrize("horizon", [1, 3])
def test_risk_is_calibrated(model, new, horizon):
    free = new.converted == 0
    risk, event = (
        model.risk(new.X, horizon)[free],
        (-new.truth["progress"] / new.truth["rate"] <= horizon)[free],
    )
    assert roc_auc_score(event, risk) > 0.93
    bins = pd.cut(risk, [0, 0.1, 0.5, 1], include_lowest=True)
    assert_allclose(
        event.groupby(bins, observed=True).mean(), risk.groupby(bins, observed=True).mean(), atol=0.1
    )


def test_risk_needs_no_converted_column(train, new):
    model, free = TimeWarpRegressor(train.curves).fit(train.X, train.y), new.converted == 0
    event = (-new.truth["progress"] / new.truth["rate"] <= 3)[free]
    assert model.risk(new.X, 3)[free].mean() == pytest.approx(event.mean(), abs=0.04)


@pytest.mark.parametrize("name", ["joint", "boosted", "independent"])
@given(
    spans=st.lists(st.floats(0, 1e3), min_size=2, max_size=4),
    q=st.sets(st.floats(1e-6, 1 - 1e-6), min_size=2, max_size=4),
)
def test_risks_and_quantiles_are_ordered_and_bounded(joint, boosted, independent, new, name, spans, q):
    model, X = {"joint": joint, "boosted": boosted, "independent": independent}[name], new.X[:40]
    risk = model.risk(X, np.array([0, *sorted(spans)]) / 1e3 * model.longest_horizon_).to_numpy()
    assert (np.diff(risk) >= 0).all() and (risk[:, 0] == 0).all() and (risk <= 1).all()  # noqa: PT018
    forecast = model.forecast(X, np.array(spans) / 100 * model.longest_horizon_, sorted(q | {0.5}))
    assert (np.diff(forecast.to_numpy().reshape(-1, len(q | {0.5}))) >= 0).all()
    assert forecast["MMSE"].stack().between(0, 30).all()


def test_a_forecast_uses_only_the_visits_before_it(any_model, new):
    X = new.X[:60]
    at = X.index[new.visit[:60] == 1].to_frame().assign(time=lambda keys: keys["time"] + 0.01)
    at = pd.MultiIndex.from_frame(at)[::-1]
    forecast = any_model.forecast(X, at)
    assert forecast.index.equals(at)
    assert_allclose(forecast, any_model.forecast(X[new.visit[:60] <= 1], at))
    assert_allclose(forecast, any_model.forecast(X[new.visit[:60] <= 1], 0.01).loc[at])


def test_the_median_of_a_coarse_score_is_one_of_its_levels(model, new):
    assert (model.forecast(new.X[:200], 1.0)["CDRSB", 0.5] % 0.5 == 0).all()


def test_age_goes_on_with_the_clock_and_other_covariates_stay(small):
    cohort = make_cohort(140, random_state=12).visits
    marker = (
        3 * cohort["age"] + 2 * cohort["education"] + np.random.default_rng(0).normal(0, 0.5, len(cohort))
    )
    X = cohort[["age", "education", "ADAS13"]].assign(marker=marker)
    model = TimeWarpRegressor(QuantileProgressionModel(covariates=["age", "education"])).fit(X, small.y)
    change = model.forecast(X, 2.0)["marker", 0.5].to_numpy() - marker.groupby("subject").last()
    assert change.median() == pytest.approx(6, abs=0.7)


def test_a_new_scanner_is_not_extrapolated_like_age(small):
    X = small.X.assign(scanner=np.where(small.visit > 1, "3T", "1.5T"))
    X["hippocampus"] += X["scanner"] == "3T"
    model = TimeWarpRegressor(QuantileProgressionModel(covariates=["age", "scanner"])).fit(X, small.y)
    last = X[small.visit > 1].groupby("subject")["hippocampus"].last()
    assert -0.6 < (model.forecast(X, 3.0)["hippocampus", 0.5].droplevel("time") - last).median() < 0


def test_a_forecast_carries_a_missing_covariate_on(any_model, new):
    X = new.X[:200]
    assert_allclose(
        any_model.forecast(X.assign(age=X["age"].mask(new.visit > 1)), 2), any_model.forecast(X, 2)
    )


def test_one_outlier_moves_the_stage_by_less_than_its_usual_error(model, new):
    X = new.X[new.y.notna() & (new.visit < 4)]
    wild = X.assign(hippocampus=X["hippocampus"] + 40 * X["hippocampus"].std() * (new.visit == 1))
    moved = np.abs(model.predict(wild, onset_seen=True) - model.predict(X, onset_seen=True))
    assert moved.mean() < 0.5 * error(model, X, new.y[X.index])


def test_an_empty_visit_adds_nothing(joint, new):
    X = new.X.loc[[2]].copy()
    X.iloc[1, 1:] = np.nan
    assert_allclose(joint.transform(X).iloc[2:], joint.transform(X.drop(X.index[1])).iloc[1:])
    assert np.isfinite(joint.predict_interval(X.iloc[[1]])).all(axis=None)


def test_two_hundred_alike_markers_neither_drown_the_others_nor_narrow_the_intervals():
    def study(n_subjects, seed):
        cohort, rng = (
            make_cohort(n_subjects, max_visits=4, interval=1.5, random_state=seed),
            np.random.default_rng(seed),
        )
        copies = cohort.visits[["hippocampus"]].to_numpy() + rng.normal(0, 0.1, (len(cohort.visits), 196))
        X = cohort.visits[cohort.scores].join(pd.DataFrame(copies, cohort.visits.index).add_prefix("copy"))
        return X, label_onset(cohort.visits)["progress"]

    (X, y), (X_new, y_new) = study(120, 0), study(300, 1)
    X_new, y_new = X_new[y_new.notna()], y_new.dropna()
    many, few = TimeWarpRegressor().fit(X, y), TimeWarpRegressor().fit(X.iloc[:, :4], y)
    assert error(many, X_new, y_new) < 1.25 * error(few, X_new.iloc[:, :4], y_new)
    assert covered(many, X_new, y_new) > 0.8


def test_onset_may_end_the_visits(train, new):
    alive, alive_new = train.converted == 0, new.converted == 0
    model = TimeWarpRegressor(train.curves).fit(
        train.X[alive], train.y[alive], converted=train.converted[alive]
    )
    assert (model.predict_interval(new.X[alive_new], onset_seen=True) <= 0).all(axis=None)
    assert covered(model, new.X[alive_new], new.y[alive_new]) == pytest.approx(0.9, abs=0.06)


def test_one_skewed_marker_is_enough(small, new):
    model = TimeWarpRegressor().fit(np.exp(small.X[["ADAS13"]] / 6), small.y)
    X = np.exp(new.X[["ADAS13"]] / 6)
    assert model.score(X, new.y) > 0.6
    assert (model.forecast(X, 5.0, 1e-9) >= 0).all(axis=None)


def test_the_whole_record_is_used_only_when_asked(small, new):
    stager = TimeWarpRegressor(small.curves, history="all").fit(small.X, small.y)
    hindsight, looking_back = stager.transform(new.X), error(stager, new.X, new.y)
    stager.set_params(history="past")
    assert hindsight.groupby("subject")["rate"].std().max() < 1e-12
    assert_allclose(hindsight.groupby("subject").last(), stager.transform(new.X).groupby("subject").last())
    assert looking_back < 0.95 * error(stager, new.X, new.y)


def test_results_do_not_depend_on_the_number_of_jobs(small, new, capsys):
    stagers = (TimeWarpRegressor(n_jobs=n, verbose=n == 2) for n in (1, 2))
    one, two = (BoostedForecaster(stager).fit(small.X, small.y) for stager in stagers)
    assert_array_equal(one.predict(new.X), two.predict(new.X))
    assert "Staging" in capsys.readouterr().err


def test_little_working_memory_gives_the_same_answers_in_less_space(boosted, new):
    def peak(megabytes):
        tracemalloc.start()
        with config_context(working_memory=megabytes):
            return boosted.predict(new.X[:1500]), tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    (usual, much, _), (frugal, little, _) = peak(1024), peak(4)
    assert_allclose(frugal, usual)
    assert little < much / 2


def test_our_steps_chain(small, new):
    pipeline = make_pipeline(NullModelResidualTransformer(), QuantileProgressionModel(), TimeWarpRegressor())
    assert pipeline.fit(small.X, small.y).score(new.X, new.y) > 0.7


def test_a_stager_feeds_a_classifier(small):
    pipeline = Pipeline([("stage", TimeWarpRegressor(small.curves)), ("classify", LogisticRegression())])
    scores = cross_validate(
        pipeline, small.X, small.dx, cv=SubjectKFold(2), params={"stage__progress": small.y}
    )
    assert scores["test_score"].min() > 0.7


def test_cross_val_predict_equals_a_loop(small):
    stager, folds = TimeWarpRegressor(method="independent"), SubjectKFold(3)
    predicted = cross_val_predict(stager, small.X, small.y, cv=folds)
    for train, test in folds.split(small.X, small.y):
        model = clone(stager).fit(small.X.iloc[train], small.y.iloc[train])
        assert_allclose(predicted[test], model.predict(small.X.iloc[test]))


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda s: TimeWarpRegressor().fit(s.X, s.y * 365.25), "units differ"),
        (lambda s: TimeWarpRegressor().fit(s.X, s.y / 12), "units differ"),
        (lambda s: TimeWarpRegressor().fit(s.X, s.dx.map({"CN": 0, "MCI": 3, "AD": 9})), "class labels"),
        (lambda s: TimeWarpRegressor().fit(s.X, s.y, converted=s.converted + 1), "`converted` is 2"),
        (lambda s: TimeWarpRegressor().fit(s.X, s.y, converted=1 - s.converted), "contradicts"),
        (lambda s: TimeWarpRegressor().fit(s.X, s.y, converted=s.converted[::-1]), "another order"),
        (lambda s: TimeWarpRegressor().fit(s.X * 0, s.y), "None of the markers"),
        (lambda s: TimeWarpRegressor(warp="bent").fit(s.X, s.y), "`warp` must be one of"),
        (lambda s: TimeWarpRegressor(LogisticRegression()).fit(s.X, s.y), "`model` must be"),
        (lambda s: TimeWarpRegressor().fit(np.eye(3, 2001), [0, 1, 2]), "at most 2000"),
        (lambda s: BoostedForecaster(TimeWarpRegressor(history="all")).fit(s.X, s.y), "`stager` must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_training_input_is_refused(small, fit, message):
    with pytest.raises(ValueError, match=message):
        fit(small)


def test_bad_questions_are_refused(joint, new):
    with pytest.raises(ValueError, match="strictly between 0 and 1"):
        joint.predict_interval(new.X, 90)
    with pytest.raises(ValueError, match="no known progress"):
        joint.score(new.X[:5], [np.nan] * 5)


def test_boosting_learns_from_a_share_of_the_forecasts_where_they_are_many(small, monkeypatch):
    monkeypatch.setattr("skadprog.progression._boosting.boosted.MOST_CELLS", 3000)
    boosted = BoostedForecaster(TimeWarpRegressor(small.curves)).fit(small.X, small.y)
    past, future = small.X[small.visit < 2], small.X.loc[small.visit == 3, "hippocampus"].dropna()
    fan = boosted.forecast(past, future.index)["hippocampus"]
    covered = future.between(fan[0.05], fan[0.95])
    assert covered.mean() == pytest.approx(0.9, abs=3 * 0.3 / len(covered) ** 0.5)
