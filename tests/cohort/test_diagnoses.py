import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skadprog.cohort import (
    age_groups,
    csf_profile,
    diagnosis_groups,
    label_onset,
    last_diagnosis,
    reference_mask,
)

NAN = np.nan
some_undated = pytest.mark.filterwarnings("ignore:The onset of .* could not be dated")


def record(text):
    """One subject seen yearly; "?" is a missing diagnosis."""
    labels = [None if label == "?" else label for label in text.split()]
    return pd.Series(labels, pd.MultiIndex.from_product([["a"], range(len(labels))]))


@pytest.mark.parametrize(
    ("text", "onset", "converted", "last", "group"),
    [
        ("MCI MCI AD AD", 1.5, [0, 0, 1, 1], "AD", "cAD"),
        ("CN MCI AD", 1.5, [0, 0, 1], "AD", "cAD"),
        ("CN AD", NAN, [0, 1], "AD", "cAD"),
        ("? MCI ? AD ?", 2.0, [0, 0, NAN, 1, 1], "AD", "cAD"),
        ("MCI AD MCI AD", 0.5, [0, 1, 1, 1], "AD", "cAD"),
        ("MCI AD MCI", NAN, [0, 0, 0], "MCI", "reverted"),
        ("AD MCI AD", NAN, [1, 1, 1], "AD", "sAD"),
        ("? AD", NAN, [NAN, 1], "AD", "sAD"),
        ("MCI MCI ?", NAN, [0, 0, NAN], "MCI", "sMCI"),
        ("CN MCI", NAN, [0, 0], "MCI", "cMCI"),
        ("CN MCI CN", NAN, [0, 0, 0], "CN", "reverted"),
        ("CN", NAN, [0], "CN", "sHC"),
    ],
)
@some_undated
def test_the_rules_for_each_kind_of_record(text, onset, converted, last, group):
    dx = record(text)
    labels = label_onset(dx)
    assert_array_equal(labels["progress"], np.arange(len(dx)) - onset)
    assert_array_equal(labels["converted"], converted)
    assert set(last_diagnosis(dx)) == {last}
    assert set(diagnosis_groups(dx)) == {group}


def test_those_who_cannot_be_dated_are_counted_by_reason():
    texts = ["MCI AD", "AD AD", "? AD", "CN AD", "CN ? AD", "CN CN AD", "? ?", "MCI AD MCI", "CN"]
    dx = pd.concat(record(text).rename({"a": k}, level=0) for k, text in enumerate(texts))
    reasons = (
        "6 subject.*2 had reached 'AD' at their first.*3 reached 'AD' with no.* 'MCI'; 1 had no diagnosis"
    )
    with pytest.warns(UserWarning, match=reasons) as caught:
        assert label_onset(dx).attrs["undated"] == {"prevalent": 2, "skipped": 3, "undiagnosed": 1}
    assert caught[0].filename == __file__
    assert label_onset(dx.loc[:2]).attrs["undated"]["prevalent"] == 2  # usual, so with no warning


@some_undated
def test_a_subject_without_diagnoses_is_unknown():
    for function in (label_onset, last_diagnosis, diagnosis_groups):
        assert function(record("? ?")).isna().all(axis=None)


def test_a_later_stage_counts_as_past_the_onset():
    labels = label_onset(record("CN CN MCI AD"), before="CN", after="MCI")
    assert labels.to_dict("list") == {"progress": [-1.5, -0.5, 0.5, 1.5], "converted": [0, 0, 1, 1]}


def test_other_diseases_need_an_order_only_beyond_two_stages():
    assert label_onset(record("pre HD"), before="pre", after="HD")["progress"].tolist() == [-0.5, 0.5]
    dx, stages = record("well mild severe"), ["well", "mild", "severe"]
    with pytest.raises(ValueError, match=r"'severe' for subject a at time 2.*`stages`"):
        label_onset(dx, before="well", after="mild")
    for labels, order in [(dx, stages), (dx.astype(pd.CategoricalDtype(stages, ordered=True)), None)]:
        assert label_onset(labels, before="well", after="mild", stages=order)["progress"].iloc[-1] == 1.5
        assert set(diagnosis_groups(labels, stages=order)) == {"csevere"}


def test_numeric_stages():
    rating = pd.Series([0.5, NAN, 2], record("a b c").index)
    labels = label_onset(rating, before=0.5, after=1, stages=[0, 0.5, 1, 2, 3])
    assert labels["progress"].tolist() == [-1, 0, 1]


@pytest.mark.parametrize(
    "arguments",
    [
        {"before": "AD", "after": "MCI"},
        {"before": "AD"},
        {"stages": ["CN", "MCI"]},
        {"stages": ["CN", "MCI", "AD", "CN"]},
    ],
)
def test_stages_out_of_order_are_refused(arguments):
    with pytest.raises(ValueError, match="mild to severe"):
        label_onset(record("MCI AD"), **arguments)


def test_onsets_are_near_the_simulated_truth(cohort):
    error = (label_onset(cohort.visits)["progress"] - cohort.truth.eval("progress / rate")).dropna()
    assert len(error) > 200
    assert error.abs().mean() < 0.45


def test_dates_give_years():
    dates = pd.to_datetime(["2020-01-01", "2024-01-01"])
    visits = pd.DataFrame({"subject": 7, "time": dates, "dx": ["MCI", "AD"]})
    assert_allclose(label_onset(visits)["progress"], [-2, 2])


@pytest.mark.parametrize(
    "function",
    [
        label_onset,
        last_diagnosis,
        diagnosis_groups,
        reference_mask,
        age_groups,
        lambda visits: csf_profile(visits, "AlzBio3"),
    ],
)
@pytest.mark.parametrize("form", ["index", "columns", "nullable", "categorical", "polars"])
@some_undated
def test_results_follow_the_rows_in_every_form_of_table(cohort, function, form):
    visits = cohort.visits.assign(dx=cohort.visits["dx"].mask(np.arange(len(cohort.visits)) % 7 == 0))
    rows = np.random.default_rng(0).permutation(len(visits))
    flat = visits.reset_index().iloc[rows]
    if form == "polars":
        columns = flat.astype(object).where(flat.notna(), None).to_dict("list")
        given = pytest.importorskip("polars").DataFrame(columns)
    else:
        given = {
            "index": visits.iloc[rows],
            "columns": flat,
            "nullable": flat.convert_dtypes(),
            "categorical": flat.astype({"dx": "category", "subject": "category"}),
        }[form]
    result, expected = function(given), function(visits).iloc[rows]
    assert result.index.equals(getattr(given, "index", pd.RangeIndex(len(rows))))
    assert_array_equal(*(np.where(table.isna(), None, table.astype(object)) for table in (result, expected)))
