"""Grades and yes/no markers, whose forecasts are labels, in everything that takes forecasts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.utils import Bunch

from skadprog import SubjectKFold, TimeWarpRegressor, plotting
from skadprog.cohort import label_onset
from skadprog.metrics import forecast_coverage, forecast_error, scorer
from skadprog.model_selection import out_of_fold
from skadprog.progression import naive_forecast
from skadprog.tadpole import make_submission

GRADES = ["none", "mild", "severe"]


@pytest.fixture(scope="module")
def s(cohort):
    visits = cohort.visits.loc[:119].eval("Ventricles_ICV = ventricles / 1500")
    visits["help"] = pd.cut(visits["FAQ"], [-1, 2, 9, 30], labels=GRADES)
    visits["forgets"] = (visits["MMSE"] < 25).astype("boolean").mask(visits["MMSE"].isna())
    X, onset = visits[["ADAS13", "Ventricles_ICV", "help", "forgets"]], label_onset(visits)
    return Bunch(visits=visits, X=X, y=onset["progress"], stager=TimeWarpRegressor().fit(X, **onset))


def test_errors_count_grades_and_wrong_answers(s):
    first = s.X.groupby("subject").head(1)
    later = s.X.drop(first.index)
    medians = s.stager.forecast(first, later.index, 0.5).droplevel("quantile", axis=1)
    steps = (medians["help"].cat.codes - later["help"].cat.codes)[later["help"].notna()].abs().mean()
    error = forecast_error(s.stager, s.X, n_visits=1)
    assert_allclose(error[["help", "forgets"]], [steps, (medians["forgets"] != later["forgets"]).mean()])
    spread = s.X["help"].dropna().cat.codes.std()
    assert_allclose(scorer(forecast_error, markers=["help"], n_visits=1)(s.stager, s.X), -steps / spread)
    assert forecast_coverage(s.stager, s.X).min() > 0.8


def test_grades_are_scored_by_their_labels(s):
    as_text = s.X.astype({"help": object})
    assert_allclose(forecast_error(s.stager, as_text), forecast_error(s.stager, s.X))


def test_the_naive_forecast_moves_along_the_positions():
    grade = pd.Categorical(["none", "severe"], GRADES, ordered=True)
    cohort = pd.DataFrame({"subject": 1, "time": [0, 4], "help": grade, "forgets": [False, True]})
    patient = pd.DataFrame({"subject": [2], "time": 0, "help": "mild", "forgets": False})
    assert_allclose(naive_forecast(patient, [2], cohort), [[2, 0.5]])


@pytest.mark.parametrize(("method", "options"), [("forecast", {}), ("sample", {"n_draws": 2})])
def test_answers_out_of_fold_keep_labels_and_order(s, method, options):
    found = out_of_fold(TimeWarpRegressor(), s.X, s.y, method, cv=SubjectKFold(2), at=[1, 2], **options)
    whole = getattr(s.stager, method)(s.X, [1, 2], **options)
    assert found.index.equals(whole.index)
    assert found.dtypes.equals(whole.dtypes)


def test_displays_name_the_grades(s):
    figure = pytest.importorskip("matplotlib.figure").Figure
    options = {"markers": ["help", "forgets"]}
    fan = plotting.QuantileFanDisplay.from_estimator(s.stager, s.X, s.y, ax=figure().gca(), **options)
    forecast = plotting.ForecastDisplay.from_estimator(s.stager, s.X, subject=3, ax=figure().gca(), **options)
    for display in fan, forecast:
        assert [text.get_text() for text in display.ax_.get_yticklabels()] == GRADES
    assert_allclose(forecast.visits["help"], s.X.loc[3, "help"].map(GRADES.index, "ignore").astype(float))
    check = plotting.IntervalCalibrationDisplay.from_estimator(s.stager, s.X, ax=figure().gca(), **options)
    assert (check.coverage.loc[0.9] > 0.85).all()
    worm = plotting.WormDisplay.from_estimator(s.stager, s.X, s.y, ax=figure().gca(), **options)
    assert_allclose(worm.zscores.std(), 1, atol=0.35)


def test_a_submission_takes_grades_and_a_short_follow_up(s):
    visits = s.visits.query("time < 2.5")
    visits = visits.assign(date=pd.Timestamp("2008") + pd.to_timedelta(365 * visits.eval("time"), "D"))
    stager = TimeWarpRegressor().fit(visits[[*s.X.columns, "dx"]], **label_onset(visits))
    assert stager.longest_horizon_ < 3
    assert np.isfinite(make_submission(stager, visits, subjects=[1, 2]).iloc[:, 3:]).all().all()
