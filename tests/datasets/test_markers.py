import numpy as np
import pandas as pd
import pytest

from skadprog.datasets import select_markers


def test_markers_are_the_measurements(cohort):
    X = select_markers(cohort.visits.assign(empty=np.nan, flag=True), keep=["sex", "age"])
    assert list(X) == ["sex", "age", "abeta", "tau", *cohort.volumes, *cohort.scores]
    assert X.index.equals(cohort.visits.index)


def test_columns_that_tell_the_future_are_left_out_whatever_their_name(cohort):
    visits = cohort.visits[["MMSE"]].assign(
        a=(cohort.truth["group"] == "progressing") * 1.0,
        b=(cohort.truth["progress"] / cohort.truth["rate"]).round(1),
    )
    with pytest.warns(UserWarning, match="'a', 'b'"):
        assert list(select_markers(visits)) == ["MMSE"]
    assert list(select_markers(visits, keep=["a", "b"])) == ["a", "b", "MMSE"]


def test_with_one_visit_each_the_name_tells(cohort):
    visits = (
        cohort.visits[["MMSE"]].groupby("subject").head(1).assign(Converted=1, years_to_AD=2, time_total=3)
    )
    with pytest.warns(UserWarning, match="'Converted', 'years_to_AD'"):
        assert list(select_markers(visits)) == ["MMSE", "time_total"]


def test_grades_and_yes_no_columns_are_markers_unless_they_stand_still(cohort):
    visits = pd.DataFrame(
        {
            "severity": pd.cut(cohort.visits["FAQ"], [-1, 2, 9, 30], labels=["none", "mild", "severe"]),
            "forgets": cohort.visits["MMSE"] < 25,
            "stable": cohort.truth["group"] == "stable",
        }
    )
    pd.testing.assert_frame_equal(select_markers(visits), visits[["severity", "forgets"]])


def test_the_number_of_a_visit_is_no_marker():
    visits = pd.DataFrame(
        {"subject": "a", "time": [0, 1], "AVISITN": [0, 99], "VISITNUM": [3, 4], "x": [1, 2]}
    )
    with pytest.warns(UserWarning, match="'AVISITN', 'VISITNUM'"):
        assert list(select_markers(visits)) == ["x"]
