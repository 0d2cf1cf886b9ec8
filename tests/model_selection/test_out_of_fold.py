import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skadprog import HistoryFeatures, SubjectKFold, SubjectShuffleSplit
from skadprog._table.future import read_future
from skadprog._table.visits import as_visits
from skadprog.datasets import make_cohort
from skadprog.model_selection import out_of_fold

X = make_cohort(20, random_state=0).visits[["age"]].sample(frac=1, random_state=0)
Y = np.random.default_rng(0).normal(size=len(X))


class Echo(BaseEstimator):
    """Repeats the age, and refuses anyone whom it was trained on."""

    def fit(self, X, y, converted=None):
        assert converted is None or np.array_equal(converted, y > 0)
        self.seen_ = set(as_visits(X).index.get_level_values(0))
        return self

    def risk(self, X, horizon):
        visits = as_visits(X)
        assert self.seen_.isdisjoint(visits.index.get_level_values(0))
        return visits.data["age"] * horizon

    def forecast(self, X, at):
        future = read_future(as_visits(X), at)
        return pd.Series(future.time, future.index)

    def score(self, X, y):
        return 0


def test_predictions_are_those_of_cross_val_predict():
    assert_allclose(
        out_of_fold(Ridge(), X, Y, "predict"), cross_val_predict(Ridge(), X, Y, cv=SubjectKFold())
    )
    assert out_of_fold(Ridge(), X.to_numpy(), Y, "predict").shape == Y.shape


def test_arguments_reach_the_last_step_of_a_search_and_rows_keep_their_order():
    search = GridSearchCV(make_pipeline(FunctionTransformer(np.negative), Echo()), {}, cv=SubjectKFold(2))
    risk = out_of_fold(search, X, Y, params={"echo__converted": Y > 0}, horizon=2)
    pd.testing.assert_series_equal(risk, -2 * X["age"])


def test_a_polars_table_gets_its_own_row_numbers():
    table = pytest.importorskip("polars").DataFrame(X.reset_index().to_dict("list"))
    pd.testing.assert_series_equal(out_of_fold(Echo(), table, Y, horizon=1), X["age"].reset_index(drop=True))


@pytest.mark.parametrize("at", [[1, 2], X.index[:3]])
def test_forecasts_come_in_the_order_of_one_call(at):
    pd.testing.assert_series_equal(out_of_fold(Echo(), X, Y, "forecast", at=at), Echo().forecast(X, at))


@pytest.mark.parametrize(("cv", "message"), [(KFold(), "both sides"), (SubjectShuffleSplit(2), "once")])
def test_splits_that_leak_or_skip_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        out_of_fold(Echo(), X, Y, cv=cv, horizon=1)


def test_a_classifier_is_told_that_risks_need_a_survival_estimator():
    outcome = pd.DataFrame({"event": Y > 0, "duration": 3.0})
    with pytest.raises(ValueError, match=r"LogisticRegression gives no risk.*survival estimator"):
        out_of_fold(make_pipeline(HistoryFeatures(), LogisticRegression()), X, outcome, horizon=[2, 5])
