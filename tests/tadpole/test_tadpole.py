import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from skadprog import QuantileProgressionModel, TimeWarpRegressor
from skadprog.cohort import label_onset
from skadprog.tadpole import make_submission, score_submission

HEADER = (
    "RID,Forecast Month,Forecast Date,CN relative probability,MCI relative probability,"
    "AD relative probability,ADAS13,ADAS13 50% CI lower,ADAS13 50% CI upper,Ventricles_ICV,"
    "Ventricles_ICV 50% CI lower,Ventricles_ICV 50% CI upper"
)
COLUMNS = HEADER.split(",")
MARKERS = ["ADAS13", "Ventricles_ICV", "CDRSB", "MMSE", "dx"]


@pytest.fixture(scope="module")
def challenge(cohort):
    """Visits before 2018, those in the five years after, and a forecaster fitted on the former."""
    visits = cohort.visits.eval("Ventricles_ICV = ventricles / 1500")
    rid, time = (visits.index.get_level_values(k) for k in (0, 1))
    visits["D2"] = rid % 2 == 0
    entry = pd.to_datetime(np.where(visits["D2"], "2015-06-10", "2006-01-01"))
    visits["date"] = entry + pd.to_timedelta(np.round(365.25 * time), "D")
    past, future = visits[visits["date"] < "2018"], visits[visits["date"].between("2018-01-01", "2022-12-31")]
    stager = TimeWarpRegressor(QuantileProgressionModel(bounds={"ADAS13": (0, 85)}))
    return stager.fit(past[MARKERS], **label_onset(past)), past, future


@pytest.fixture(scope="module")
def written(challenge, tmp_path_factory):
    path = tmp_path_factory.mktemp("tadpole") / "TADPOLE_Submission_Test.csv"
    return make_submission(*challenge[:2], path), path


def by_hand():
    """Four subjects, whose ADAS13 forecast is 10 plus the month's number."""
    month = np.arange(1, 61)
    dates = [f"{2018 + k // 12}-{k % 12 + 1:02}" for k in range(60)]
    weights = [(8, 1, 1), (0.5, 0.3, 0.2), (1, 6, 3), (0.2, 0.55, 0.25)]
    parts = [
        [rid, month, dates, *weights[rid], 10 + month, 10 + month - half, 10 + month + half, 0.02, 0.01, 0.03]
        for rid, half in enumerate([1, 1, 2, 4])
    ]
    submission = pd.concat(pd.DataFrame(dict(zip(COLUMNS, part, strict=True))) for part in parts)
    truth = {
        "RID": [0, 1, 2, 3],
        "CognitiveAssessmentDate": ["2018-01-10", "2018-01-25", "2018-03-01", "2019-01-02"],
        "Diagnosis": ["CN", "MCI", "MCI", "AD"],
        "ADAS13": [12, 15, 13, 33],  # against 11, 12, 13 and 23
        "ScanDate": ["2018-02-01", None, "2018-03-01", None],
        "Ventricles": [0.025, np.nan, 0.05, np.nan],
    }
    return submission, pd.DataFrame(truth)


def test_scores_equal_the_definitions_worked_by_hand():
    expected = {
        "MAUC": (1 + 1 + 1 + 1 + 0.5 + 0.5) / 6,  # only MCI against AD, and AD against MCI, are imperfect
        "BCA": ((1 + 2 / 3) / 2 + (1 / 2 + 1 / 2) / 2 + (0 + 1) / 2) / 3,
        "ADAS13 MAE": (1 + 3 + 0 + 10) / 4,
        "ADAS13 WES": (1 / 2 + 3 / 2 + 0 + 10 / 8) / (1 / 2 + 1 / 2 + 1 / 4 + 1 / 8),
        "ADAS13 CPA": 0.25,  # a value on an interval's end is outside
        "Ventricles_ICV MAE": 0.0175,
        "Ventricles_ICV WES": 0.0175,
        "Ventricles_ICV CPA": 0,
    }
    assert score_submission(*by_hand()).to_dict() == pytest.approx(expected)


def test_files_from_a_spreadsheet_score_the_same(tmp_path):
    paths = tmp_path / "submission.csv", tmp_path / "D4.csv"
    for table, path in zip(by_hand(), paths, strict=True):
        table.rename(columns=str.lower).to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig")
    assert_allclose(score_submission(*paths), score_submission(*by_hand()))


def test_an_outcome_may_be_left_out():
    submission, truth = by_hand()
    scores = score_submission(submission.assign(**dict.fromkeys(COLUMNS[3:6], np.nan)), truth)
    assert scores.index[scores.isna()].tolist() == ["MAUC", "BCA"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s, t: (s[:-1], t), "59 months for RID 3"),
        (lambda s, t: (s[60:], t), "0 months for RID 0"),
        (lambda s, t: (pd.concat([s, s[:1]]), t), "repeated or missing month for RID 0"),
        (lambda s, t: (s.assign(**{COLUMNS[7]: 99}), t), "upper end is not above"),
        (lambda s, t: (s.assign(**{COLUMNS[3]: -1}), t), "negative"),
        (lambda s, t: (s.assign(**{COLUMNS[7]: np.nan}), t), "lacks 'ADAS13 50% CI lower'"),
        (lambda s, t: (s, t.assign(Ventricles=t["Ventricles"] * 1.5e6)), "fraction of ICV"),
        (lambda s, t: (s, t.assign(Diagnosis="FTD")), "'FTD'"),
        (lambda s, t: (s, t.assign(ScanDate="2016-01-01")), "outside the forecast"),
        (lambda s, t: (s, t[["RID"]]), "no outcome in common"),
    ],
)
def test_a_faulty_pair_is_refused(spoil, message):
    with pytest.raises(ValueError, match=message):
        score_submission(*spoil(*by_hand()))


def test_the_file_has_the_challenges_format(written):
    path = written[1]
    table = pd.read_csv(path)
    assert path.read_text().splitlines()[0] == HEADER
    assert table["RID"].tolist() == np.repeat(np.arange(0, 300, 2), 60).tolist()
    assert table.iloc[[0, 59, 60], 1:3].to_numpy().tolist() == [
        [1, "2018-01"],
        [60, "2022-12"],
        [1, "2018-01"],
    ]
    assert_allclose(table[COLUMNS[3:6]].sum(axis=1), 1)
    for best, lower, upper in (table[COLUMNS[k : k + 3]].to_numpy().T for k in (6, 9)):
        assert ((lower <= best) & (best <= upper) & (lower < upper)).all()


def test_a_month_is_forecast_for_its_first_day(challenge, written):
    stager, past, _ = challenge
    years = (pd.Timestamp("2019-01-01") - pd.Timestamp("2015-06-10")).days / 365.25
    expected = stager.forecast(past[MARKERS], pd.MultiIndex.from_tuples([(4, years)]), [0.5, 0.25, 0.75])
    row = written[0].query("RID == 4 and `Forecast Date` == '2019-01'")
    assert_allclose(row[COLUMNS[9:]], expected["Ventricles_ICV"], rtol=1e-3)
    assert_allclose(row[COLUMNS[3:6]], stager.forecast_proba(past[MARKERS], expected.index, "dx"), atol=1e-3)


def test_the_submission_beats_carrying_the_last_visit_forward(challenge, written):
    _, past, future = challenge
    scores = score_submission(written[1], future)
    last = past.groupby("subject").last().loc[future.index.get_level_values(0)]
    carried = pd.get_dummies(last["dx"].astype(str)).astype(float)
    assert scores["MAUC"] > roc_auc_score(future["dx"].astype(str), carried, multi_class="ovo") + 0.05
    for name in MARKERS[:2]:
        assert scores[f"{name} MAE"] < (future[name] - last[name].to_numpy()).abs().mean()
        assert scores[f"{name} CPA"] < 0.15


def test_single_visits_with_fewer_columns_as_in_d3(challenge):
    stager, past, _ = challenge
    d3 = past[past["D2"]].groupby("subject").tail(1).drop(columns=["D2", "CDRSB"])[:5]
    with pytest.warns(UserWarning, match="lacks.*CDRSB"):
        submission = make_submission(stager, d3)
    assert submission.shape == (300, 12)
    assert submission.notna().all(axis=None)


def test_a_forecaster_without_the_diagnosis_is_fitted_with_it_on_the_history(challenge):
    stager, past, _ = challenge
    history, d3 = past.loc[:80], past[past["D2"]].groupby("subject").tail(1)[:5]
    blind, told = (
        clone(stager).fit(history[names], label_onset(history)) for names in (MARKERS[:-1], MARKERS)
    )
    found, expected = make_submission(blind, d3, history=history), make_submission(told, d3)
    assert_allclose(found[COLUMNS[3:6]], expected[COLUMNS[3:6]])
    with pytest.raises(ValueError, match="`history`"):
        make_submission(blind, d3)


def test_what_cannot_be_submitted_is_refused(challenge):
    stager, past, future = challenge
    with pytest.raises(ValueError, match="tell the future"):
        make_submission(stager, pd.concat([past, future]))
    with pytest.raises(ValueError, match=r"\[999\]"):
        make_submission(stager, past, subjects=[2, 999])
    with pytest.raises(ValueError, match="'date'"):
        make_submission(stager, past.drop(columns="date"))
    with pytest.raises(ValueError, match="whole-number RIDs"):
        make_submission(stager, past.rename(index="={}".format, level=0))
