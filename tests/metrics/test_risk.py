import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skadprog.metrics import risk_auc, risk_brier_score, scorer

RNG, N = np.random.default_rng(0), 30_000
X = pd.DataFrame({"onset": RNG.gamma(2, 0.1, N), "death": RNG.gamma(2, 0.1, N)})  # hazards
TIMES = np.column_stack([RNG.uniform(0, 6, N), RNG.exponential(1 / X)])
Y = pd.DataFrame({"event": TIMES.argmin(axis=1), "duration": TIMES.min(axis=1)})


class Oracle:
    def risk(self, X, horizon, event=1):
        total = X.sum(axis=1)
        return X.iloc[:, event - 1] / total * (1 - np.exp(-total * horizon))


class LikeHazardous:
    event_ids_ = np.arange(3)

    def predict_cumulative_incidence(self, X, times=None):
        risks = np.array([[Oracle().risk(X, time, event) for event in (1, 2)] for time in times]).T
        return np.concatenate([1 - risks.sum(axis=1, keepdims=True), risks], axis=1)


@pytest.mark.parametrize("model", [Oracle(), LikeHazardous()])
@pytest.mark.parametrize("event", [1, 2])
def test_scores_are_those_without_drop_out_where_events_compete(model, event):
    risk = Oracle().risk(X, 3, event).to_numpy()
    case = (TIMES[:, 1:].argmin(axis=1) + 1 == event) & (TIMES[:, event] <= 3)
    brier = -scorer(risk_brier_score, horizon=3, event=event)(model, X, Y)
    assert brier == pytest.approx(np.mean((risk - case) ** 2), abs=0.003)
    concordant = (risk[case][:3000, None] > risk[~case][:3000]).mean()
    assert risk_auc(model, X, Y, horizon=3, event=event) == pytest.approx(concordant, abs=0.015)


def test_a_scorer_averages_over_horizons():
    each = [risk_brier_score(Oracle(), X, Y, horizon=horizon) for horizon in (1, 3)]
    assert scorer(risk_brier_score, horizon=[1, 3])(Oracle(), X, Y) == pytest.approx(-np.mean(each))


def test_a_cox_model_in_a_search_scores_as_in_scikit_survival():
    cox = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis
    from sksurv.metrics import brier_score, cumulative_dynamic_auc

    table, y = X[:300], np.rec.fromarrays([Y["event"] > 0, Y["duration"]])[:300]
    pipeline, scoring = make_pipeline(StandardScaler(), cox()), scorer(risk_auc, horizon=2)
    search = GridSearchCV(pipeline, {}, scoring=scoring, cv=2, error_score="raise").fit(table, y)
    free = np.array([curve(2) for curve in search.best_estimator_.predict_survival_function(table)])
    assert risk_brier_score(search, table, y, horizon=2) == pytest.approx(brier_score(y, y, free, 2)[1][0])
    assert search.score(table, y) == pytest.approx(cumulative_dynamic_auc(y, y, 1 - free, 2)[1])
    assert risk_brier_score(search, table, y, horizon=1e-9) == 0
    with pytest.raises(ValueError, match="longest"):
        risk_auc(search, X, Y, horizon=(y["f1"].max() + Y["duration"].max()) / 2)
    with pytest.raises(ValueError, match="one kind of event"):
        risk_auc(search, X, Y, horizon=2, event=2)


def test_converted_speaks_for_the_subjects_without_an_outcome():
    index = pd.MultiIndex.from_product([range(3), [0.0, 2.0]])
    table = X[:6].set_axis(index)
    y = pd.DataFrame({"event": [1, 1, 0, 0, 1, 1], "duration": [1, -1, 2, 0, 7, 5]}, index)
    partly, converted = y.mask(y["duration"] < 5), [0, 1, 0, 0, 0, 0]
    expected = risk_brier_score(Oracle(), table, y, horizon=1.5)
    assert risk_brier_score(Oracle(), table, partly, horizon=1.5, converted=converted) == expected


def test_the_longest_horizon_on_offer_is_accepted():
    with pytest.raises(ValueError, match=r"longest .* is 5\.9") as error:
        risk_auc(Oracle(), X, Y, horizon=7)
    assert risk_auc(Oracle(), X, Y, horizon=float(str(error.value).split(" is ")[2].split(". ")[0])) > 0.5


@pytest.mark.parametrize(
    ("model", "y", "arguments", "message"),
    [
        (Oracle(), -Y["duration"], {}, "Pass `converted`"),
        (Oracle(), Y * np.nan, {}, "no risk to check"),
        (Oracle(), Y.assign(event=0), {}, "with and without"),
        (Oracle(), Y, {"event": 0}, "event == 0"),
        (Oracle(), Y, {"converted": np.full(N, 2)}, "`converted` is 2"),
        (LikeHazardous(), Y, {"event": 3}, "did not see"),
        (Ridge(), Y, {}, "Ridge gives no risk"),
    ],
)
def test_what_cannot_be_scored_is_refused(model, y, arguments, message):
    with pytest.raises(ValueError, match=message):
        risk_auc(model, X, y, horizon=3, **arguments)
