"""Numbers with labels, in the files of SPSS and Stata."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skadprog.datasets import read_nacc, read_visits, select_markers

pyreadstat = pytest.importorskip("pyreadstat")
GRADES = {0: "none", 1: "mild", 2: "moderate"}


@pytest.fixture(params=["sav", "dta"])
def suffix(request):
    return request.param


@pytest.fixture
def save(tmp_path):
    def save(suffix, values, labels, name="x", **about):
        table = pd.DataFrame({"id": [1, 1, 2, 2], "years": [0, 1, 0, 1], name: values}, dtype="int32")
        path = str(tmp_path / f"visits.{suffix}")
        getattr(pyreadstat, f"write_{suffix}")(table, path, variable_value_labels={name: labels}, **about)
        return path

    return save


def read(path, **options):
    return read_visits(path, "id", "years", **options)


@pytest.mark.parametrize("values", [[0, 3, 10, 5], [0, 10, 10, 0]])
def test_a_scale_with_labelled_ends_is_a_number(save, suffix, values):
    assert read(save(suffix, values, {0: "none", 10: "worst"}))["x"].tolist() == values


@pytest.mark.parametrize(("code", "label"), [(99, "not done"), (40, "Refused"), (99, "fehlt"), (-1, "k. A.")])
def test_a_labelled_code_is_a_gap(save, suffix, code, label):
    path = save(suffix, [29, code, 25, 24], {code: label})
    with pytest.warns(UserWarning, match=f"'x', {code} .* not measured"):
        assert_array_equal(read(path)["x"], [29, np.nan, 25, 24])
    for missing in ({"x": [code]}, [label]):
        assert_array_equal(read(path, missing=missing)["x"], [29, np.nan, 25, 24])


def test_any_other_labelled_number_is_kept_and_named(save):
    with pytest.warns(UserWarning, match="300 .*stayed a number"):
        assert read(save("dta", [80, 300, 95, 120], {300: "out of time"}))["x"].tolist() == [80, 300, 95, 120]


def test_an_ordinal_rating_is_a_marker_without_its_gaps(save):
    labels = GRADES | {8: "k. A.", 9: "unknown"}
    path = save("sav", [0, 2, 9, 8], labels, variable_measure={"x": "ordinal"}, missing_ranges={"x": [8]})
    with pytest.warns(UserWarning, match="9 .*not measured"):
        marker = select_markers(read(path))["x"]
    assert marker.dtype == pd.CategoricalDtype(GRADES.values(), ordered=True)
    assert marker.cat.codes.tolist() == [0, 2, -1, -1]


def test_labels_that_change_within_a_subject_are_grades_unless_nominal(save, suffix):
    with pytest.warns(UserWarning, match="'x'.* as grades"):
        marker = select_markers(read(save(suffix, [0, 1, 1, 2], GRADES)))["x"]
    assert marker.tolist() == ["none", "mild", "mild", "moderate"]
    with pytest.warns(UserWarning, match="'x'.* stay text"):
        visits = read(save("sav", [0, 1, 1, 2], GRADES, variable_measure={"x": "nominal"}))
    assert list(select_markers(visits)) == []


def test_two_codes_with_one_label(save, suffix):
    visits = read(save(suffix, [2, 2, 3, 3], {1: "none", 2: "other", 3: "other"}))
    assert visits["x"].tolist() == ["other"] * 4
    assert list(select_markers(visits)) == []


def test_a_diagnosis_keeps_its_labels_and_gains_no_order(save, suffix):
    dx = read(save(suffix, [1, 2, 2, 3], {1: "Normal", 2: "MCI", 3: "FTD"}, name="diagnosis"))["dx"]
    assert dx.tolist() == ["CN", "MCI", "MCI", "FTD"]
    assert dx.dtype != "category"


def test_labelled_visits_give_the_times(save, suffix):
    path = save(suffix, [1, 2, 1, 2], {1: "Baseline", 2: "Month 6"}, name="wave")
    assert read_visits(path, "id", "wave").index.get_level_values("time").tolist() == [0, 0.5] * 2


def test_nacc_is_read_by_its_codes(tmp_path):
    table = pd.DataFrame({"NACCID": ["a"], "NACCFDYS": 0, "NACCUDSD": 3})
    table.to_stata(tmp_path / "uds.dta", write_index=False, value_labels={"NACCUDSD": {3: "Mild impairment"}})
    assert read_nacc(tmp_path / "uds.dta")["dx"].item() == "MCI"
