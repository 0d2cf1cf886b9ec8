import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skadprog import AgeCorrection, QuantileProgressionModel, SubjectKFold, TimeWarpRegressor, metrics
from skadprog.cohort import label_onset

INDEX = pd.MultiIndex.from_product([["a", "b"], [0.0, 1.0, 2.0, 3.0]], names=["subject", "time"])
X = pd.DataFrame({"score": [1.0, 2, 4, 8, 0, 0, np.nan, 1]}, INDEX)
Y = np.array([-2.0, -1, 0, 1, *[np.nan] * 4])


class Simple:
    """Answers that can be scored by hand."""

    markers_ = ("score",)

    def predict(self, X):
        return np.zeros(len(X))

    def predict_interval(self, X, coverage):
        return pd.DataFrame([[-1, 0]] * len(X))

    def forecast(self, past, at, q):
        last = past.data["score"].groupby("subject").last()[at.get_level_values(0)].to_numpy()
        return pd.DataFrame(last[:, None] + 5 * (q - 0.5))

    def risk(self, X, horizon):
        return X["risk"]


def test_staging_metrics_skip_unknown_progress():
    assert metrics.staging_error(Simple(), X, Y) == 1
    assert metrics.staging_coverage(Simple(), X, Y) == 0.5
    assert metrics.scorer(metrics.staging_error)(Simple(), X, Y) == -1
    assert metrics.scorer(metrics.staging_coverage, coverage=0.8)(Simple(), X, Y) == pytest.approx(-0.3)


def test_staging_metrics_ask_about_seen_onsets_and_take_an_outcome():
    class Cautious:
        def predict(self, X, onset_seen=False):
            return np.full(len(X), 0 if onset_seen else -9)

        def predict_interval(self, X, coverage, onset_seen=False):
            return self.predict(X, onset_seen)[:, None] + [-1, 0]

    outcome = pd.DataFrame({"event": [1] * 4 + [2] * 4, "duration": [2, 1, 0, -1, 9, 8, 7, 6]})
    assert metrics.staging_error(Cautious(), X, outcome) == 1
    assert metrics.staging_coverage(Cautious(), X, outcome) == 0.5


def test_a_forecast_scorer_transforms_once():
    calls = []
    pipeline = make_pipeline(FunctionTransformer(lambda X: calls.append(X) or 2 * X), Simple())
    assert metrics.scorer(metrics.forecast_error)(pipeline, X) == pytest.approx(-6 / (2 * X["score"]).std())
    assert len(calls) == 1


def test_forecast_metrics_hold_out_later_visits():
    assert metrics.forecast_error(Simple(), X)["score"] == pytest.approx((2 + 6 + 1) / 3)
    assert metrics.forecast_error(Simple(), X, n_visits=3)["score"] == pytest.approx((4 + 1) / 2)
    assert metrics.forecast_pinball_loss(Simple(), X, quantiles=[0.9])["score"] == pytest.approx(
        (3.6 + 0.1) / 3
    )
    assert metrics.forecast_coverage(Simple(), X)["score"] == pytest.approx(2 / 3)
    assert metrics.scorer(metrics.forecast_error)(Simple(), X) == pytest.approx(-3 / X["score"].std())


def test_risk_metrics_are_not_biased_by_drop_out():
    rng = np.random.default_rng(0)
    hazard = rng.gamma(2, 0.1, 40_000)
    onset, leaves, risk = rng.exponential(1 / hazard), rng.uniform(0, 6, len(hazard)), 1 - np.exp(-3 * hazard)
    # Two visits each: at entry, and at onset or on leaving.
    time = np.column_stack([0 * onset, np.minimum(onset, leaves)])
    index = pd.MultiIndex.from_arrays([np.repeat(np.arange(len(onset)), 2), time.ravel()])
    table = pd.DataFrame({"risk": risk.repeat(2)}, index)
    y = (time - np.where(onset < leaves, onset, np.nan)[:, None]).ravel()
    given = {"horizon": 3, "converted": pd.Series(y >= 0, index).sample(frac=1, random_state=0)}
    brier = metrics.risk_brier_score(Simple(), table, y, **given)
    assert brier == pytest.approx(((risk - (onset <= 3)) ** 2).mean(), abs=0.003)
    concordant = (risk[onset <= 3][:3000, None] > risk[onset > 3][:3000]).mean()
    assert metrics.risk_auc(Simple(), table, y, **given) == pytest.approx(concordant, abs=0.015)


def test_scorers_work_in_a_search_over_a_pipeline(cohort):
    table, onset = cohort.visits[["age", "ADAS13", "hippocampus"]], label_onset(cohort.visits)
    scoring = {
        "staging": metrics.scorer(metrics.staging_error),
        "coverage": metrics.scorer(metrics.forecast_coverage),
        "pinball": metrics.scorer(metrics.forecast_pinball_loss, markers="ADAS13"),
        "brier": metrics.scorer(metrics.risk_brier_score, horizon=3, converted=onset["converted"]),
    }
    pipeline = make_pipeline(AgeCorrection(), TimeWarpRegressor(QuantileProgressionModel()))
    grid = {"timewarpregressor__method": ["independent", "joint"]}
    search = GridSearchCV(
        pipeline, grid, scoring=scoring, refit=False, cv=SubjectKFold(2), error_score="raise"
    )
    search.fit(table, onset["progress"], timewarpregressor__converted=onset["converted"])
    assert [search.cv_results_[f"rank_test_{name}"].tolist() for name in scoring] == [[2, 1]] * 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.staging_error(Simple(), X, Y * np.nan), "no known progress"),
        (lambda: metrics.forecast_error(Simple(), X, n_visits=4), "No subject has a later visit"),
        (lambda: metrics.forecast_error(Simple(), X, n_visits=0), "1 or more"),
        (lambda: metrics.risk_auc(Simple(), X.assign(risk=0), Y, horizon=9, converted=Y > 0), "show is 3"),
        (lambda: metrics.scorer(metrics.staging_error, markers=["a"]), "does not apply"),
        (lambda: metrics.scorer(len), "`metric` must be one of"),
    ],
)
def test_what_cannot_be_scored_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
