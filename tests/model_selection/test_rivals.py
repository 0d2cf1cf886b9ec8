"""Survival estimators of other libraries in `out_of_fold`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.duration.survfunc import CumIncidenceRight

from skadprog import HistoryFeatures, SubjectKFold
from skadprog._risks import predict, rivals
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort
from skadprog.model_selection import out_of_fold

Cox = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis
Forest = pytest.importorskip("sksurv.ensemble").RandomSurvivalForest

VISITS = make_cohort(60, random_state=0).visits.sample(frac=1, random_state=0)
X = VISITS[["MMSE"]]
ONSET = label_onset(VISITS)
TIME = X.index.to_frame()["time"]
LEFT = TIME.groupby(level="subject").transform("max") - TIME
Y = pd.DataFrame({"event": ONSET["progress"].notna(), "duration": (-ONSET["progress"]).fillna(LEFT)})
SPLITS = list(SubjectKFold(2).split(X, Y))
COX = make_pipeline(HistoryFeatures(), Cox())


@pytest.mark.parametrize("learner", [Cox(), Forest(3, random_state=0)], ids=["Cox", "forest"])
def test_risks_are_those_of_a_loop_over_the_visits_before_onset(learner, monkeypatch):
    monkeypatch.setattr(predict, "MOST_CELLS", 2000)
    model = make_pipeline(HistoryFeatures(), StandardScaler(), learner)
    found = out_of_fold(model, X, Y, cv=SPLITS, horizon=[1, 2])
    assert found.index.equals(X.index)
    assert found.columns.tolist() == [1, 2]
    for train, test in SPLITS:
        train = train[Y["duration"].iloc[train] > 0]
        fitted = clone(model).fit(X.iloc[train], Y.iloc[train].to_records(index=False))
        curves = fitted.predict_survival_function(X.iloc[test])
        assert_allclose(found.iloc[test], [1 - curve([1, 2]) for curve in curves], atol=1e-12)


def test_a_cox_models_risks_do_not_depend_on_where_a_marker_has_its_zero():
    risks = [out_of_fold(COX, X + shift, Y, cv=SPLITS, horizon=2) for shift in (0, 300)]
    assert_allclose(*risks, atol=1e-6)
    assert risks[0].min() < 0.1 < 0.5 < risks[0].max()


def test_key_columns_a_search_and_every_form_of_y_give_the_same_risks():
    expected = out_of_fold(COX, X, ONSET, cv=SPLITS, horizon=2)
    assert expected.name == "risk"
    search = GridSearchCV(COX, {}, cv=SubjectKFold(2), error_score="raise")
    params = {"converted": ONSET["converted"].to_numpy()}
    found = out_of_fold(
        search, X.reset_index(), ONSET["progress"].to_numpy(), cv=SPLITS, params=params, horizon=2
    )
    pd.testing.assert_series_equal(found, expected.reset_index(drop=True))


@pytest.mark.parametrize("most", [2000, 50])
def test_with_nothing_to_go_by_competing_risks_are_aalen_johansens(most, monkeypatch):
    monkeypatch.setattr(rivals, "MOST_DURATIONS", most)
    ends = np.random.default_rng(0).exponential([8, 4, 3], (400, 3))
    ends[:, 0] = ends[:, 0].clip(max=3)
    y = pd.DataFrame({"event": ends.argmin(axis=1), "duration": ends.min(axis=1)})
    first, second = np.split(np.arange(400), 2)
    curve = CumIncidenceRight(y["duration"][first], y["event"][first])
    stump = Forest(1, bootstrap=False)
    for event in (1, 2):
        splits = [(first, second), (second, first)]
        risk = out_of_fold(stump, np.zeros((400, 1)), y, cv=splits, horizon=2, event=event)
        expected = curve.cinc[event - 1][np.searchsorted(curve.times, 2) - 1]
        # Rounding up to the next of 50 quantiles moves a fiftieth of the rows at most.
        assert_allclose(risk[second], expected, atol=1e-12 if most > len(y) else 1 / most)


def test_an_event_that_a_fold_lacks_has_no_hazard_there():
    subject = X.index.get_level_values("subject")
    train, test = SPLITS[0]
    died = subject == subject[test][~Y["event"].iloc[test] & (LEFT.iloc[test] > 0)][0]
    y = Y.assign(event=Y["event"] + 2 * died)
    model = make_pipeline(HistoryFeatures(), Cox(alpha=1))
    risks = [out_of_fold(model, X, each, cv=SPLITS, horizon=2) for each in (y, Y)]
    assert_allclose(risks[0].iloc[test], risks[1].iloc[test])
    assert risks[0].iloc[train].sum() < risks[1].iloc[train].sum()


def test_a_step_that_drops_the_index_before_the_history_is_refused():
    with pytest.raises(ValueError, match="dropped the index"):
        out_of_fold(make_pipeline(SimpleImputer(), HistoryFeatures(), Cox()), X, Y, cv=2, horizon=2)


def test_an_estimator_of_competing_risks_learns_all_events_at_once():
    class LikeHazardous(BaseEstimator):
        def fit(self, X, y):
            assert (y["duration"] > 0).all()
            self.event_ids_ = np.unique(y["event"])
            return self

        def predict_cumulative_incidence(self, X, times):
            return np.tile(np.outer(self.event_ids_, times) / 10, (len(X), 1, 1))

    y = Y.assign(event=X.index.get_level_values("subject") % 3)
    assert (out_of_fold(LikeHazardous(), X, y, cv=2, horizon=[1, 2], event=2) == [0.2, 0.4]).all(axis=None)


@pytest.mark.parametrize(
    ("y", "arguments", "message"),
    [
        (Y, {"horizon": 50}, "longest"),
        (Y, {"horizon": 2, "event": 2}, r"events in `fit` were \[1\]"),
        (Y.assign(duration=Y["duration"].mask(TIME == 0)), {"horizon": 2}, "no outcome for subject"),
        (ONSET["progress"], {"horizon": 2}, "Pass `converted`"),
    ],
)
def test_what_a_rival_cannot_answer_is_refused(y, arguments, message):
    with pytest.raises(ValueError, match=message):
        out_of_fold(COX, X, y, cv=2, **arguments)
