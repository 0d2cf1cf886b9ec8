import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skadprog import HistoryFeatures
from skadprog.datasets import make_cohort

VISITS = make_cohort(20, random_state=0).visits


def test_features_are_those_of_each_record_so_far():
    X = VISITS[["MMSE"]].mask(np.random.default_rng(0).random((len(VISITS), 1)) < 0.3)
    X = X.sample(frac=1, random_state=0)
    found = HistoryFeatures(fill=False).fit_transform(X)
    assert found.columns.tolist() == ["MMSE_last", "MMSE_mean", "MMSE_slope"]
    for (subject, time), row in found.iterrows():
        past = X.loc[subject, "MMSE"].sort_index().loc[:time].dropna()
        last = past.iloc[-1] if len(past) else np.nan
        slope = np.polyfit(past.index, past, 1)[0] if len(past) > 1 else np.nan
        assert_allclose(row, [last, past.mean(), slope], atol=1e-9)


def test_a_level_record_has_a_slope_of_exactly_zero():
    model = HistoryFeatures().fit(VISITS[["MMSE"]])
    assert (model.transform(VISITS[["MMSE"]].assign(MMSE=27.3))["MMSE_slope"] == 0).all()


def test_gaps_take_the_median_of_fit_and_never_a_later_value():
    model = HistoryFeatures(covariates=["age"]).fit(VISITS[["MMSE", "age"]])
    new = pd.DataFrame({"subject": 1, "time": [0, 1], "MMSE": [np.nan, 20], "age": [np.nan, 70]})
    mmse, age = VISITS[["MMSE", "age"]].median()
    assert_allclose(model.transform(new), [[mmse, mmse, 0, age], [20, 20, 0, 70]])


def test_grades_count_by_position_categories_by_label_and_constants_once():
    X = pd.DataFrame({"subject": [1, 1, 2, 2], "time": [0, 2, 0, 1], "height": [1.6, 1.6, 1.8, np.nan]})
    X["stage"] = pd.Categorical(["none", "severe", "mild", "mild"], ["none", "mild", "severe"], ordered=True)
    X["sex"] = ["M", None, "F", "F"]
    model = HistoryFeatures(covariates=["sex"]).fit(X)
    expected = {
        "height_last": [1.6, 1.6, 1.8, 1.8],
        "stage_last": [0, 2, 1, 1],
        "stage_mean": [0, 1, 1, 1],
        "stage_slope": [0, 1, 0, 0],
        "sex[M]": [1, 1, 0, 0],
    }
    assert model.transform(X).to_dict("list") == expected
    assert model.changing_ == ["stage"]
    with pytest.raises(ValueError, match="'X' for subject 1"):
        model.transform(X.assign(sex="X"))


@pytest.mark.parametrize("year", [1e-4, 365.25])
def test_the_slope_is_per_unit_of_time_and_another_unit_than_in_fit_is_an_error(year):
    X = VISITS[["MMSE"]].reset_index()
    other = X.assign(time=X["time"] * year)
    model = HistoryFeatures().fit(X)
    assert_allclose(HistoryFeatures().fit_transform(other) * [1, 1, year], model.transform(X), atol=1e-9)
    with pytest.raises(ValueError, match="the unit of `fit`"):
        model.transform(other)


def test_two_features_never_share_a_name():
    X = VISITS[["MMSE", "age"]].rename(columns={"age": "MMSE_mean"})
    with pytest.raises(ValueError, match="named 'MMSE_mean'"):
        HistoryFeatures(covariates=["MMSE_mean"]).fit(X)
