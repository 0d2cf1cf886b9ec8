from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import logit
from statsmodels.duration.survfunc import CumIncidenceRight

from skadprog.metrics import risk_auc, risk_brier_score, risk_report

ORACLES = Path(__file__).parents[1] / "oracles"
PEOPLE = pd.read_csv(ORACLES / "risks.csv")
OUTCOME = PEOPLE[["event", "duration"]]
RISKS = {name: PEOPLE[[f"{name} 2", f"{name} 5"]].set_axis([2, 5], axis=1) for name in ("good", "poor")}


def yearly_visits():
    """The same people, seen each year for up to four years, also after their end. Risks change by visit."""
    index = pd.MultiIndex.from_product([PEOPLE.index, [0.0, 1, 2, 3]], names=["subject", "time"])
    subject = index.get_level_values("subject")
    y = OUTCOME.loc[subject].set_axis(index)
    y["duration"] -= index.get_level_values("time")
    noise = np.random.default_rng(0).uniform(0.8, 1, len(y))
    return y, pd.Series(RISKS["good"][2].to_numpy()[subject] * noise, index, name="risk")


Y, RISK = yearly_visits()
SUBJECT = Y.index.get_level_values("subject")
TIME = Y.index.get_level_values("time")


def report(y=Y, risk=RISK, horizon=2, **options):
    return risk_report(y, {"model": risk}, horizon, **options)


def width(table, measure):
    return table[f"{measure}_upper"] - table[f"{measure}_lower"]


@pytest.mark.parametrize("kind", ["competing", "single"])
def test_estimates_and_intervals_are_those_of_riskregression(kind):
    y = OUTCOME.assign(event=OUTCOME["event"] == 1) if kind == "single" else OUTCOME
    ours = risk_report(y, RISKS)
    stored = pd.read_csv(ORACLES / "risks_score.csv").query("kind == @kind")
    assert len(stored) == 12
    for theirs in stored.itertuples():
        row = ours.loc[theirs.model, theirs.horizon]
        assert row[theirs.measure] == pytest.approx(theirs.value, abs=1e-7)
        # Ours have Student's quantile, and those of shares are not symmetric.
        assert width(row, theirs.measure) == pytest.approx(theirs.upper - theirs.lower, rel=0.01)
    assert (ours.loc["good"].filter(like="difference") == 0).all(axis=None)


@pytest.mark.parametrize("event", [1, 2])
def test_the_observed_share_is_aalen_johansens(event):
    curve = CumIncidenceRight(OUTCOME["duration"], OUTCOME["event"])
    step = np.searchsorted(curve.times, 5) - 1
    row = risk_report(OUTCOME, RISKS, 5, event, coverage=0.6827).loc["good", 5]
    assert row["observed"] == pytest.approx(curve.cinc[event - 1][step])
    assert width(row, "observed") / 2 == pytest.approx(curve.cinc_se[event - 1][step], rel=0.02)
    assert row["expected"] == pytest.approx(PEOPLE["good 5"].mean())
    assert row["events"] == len(OUTCOME.query("event == @event and duration <= 5"))
    assert row["subjects"] == 400


def test_without_drop_out_the_slope_is_that_of_a_logistic_regression_with_clustered_errors():
    y = Y.replace({"event": {0: 2}})
    rows = (y["duration"] > 0).to_numpy()
    case = ((y["event"] == 1) & (y["duration"] <= 2))[rows]
    model = sm.GEE(case, sm.add_constant(logit(RISK[rows])), SUBJECT[rows], family=sm.families.Binomial())
    theirs = model.fit(cov_type="bias_reduced")
    margins = stats.t.ppf([0.025, 0.975], 399) * theirs.bse["risk"] * np.sqrt(400 / 399)
    ours = report(y).iloc[0]
    assert ours["slope"] == pytest.approx(theirs.params["risk"])
    assert_allclose(ours[["slope_lower", "slope_upper"]], theirs.params["risk"] + margins, atol=1e-6)


def test_over_every_visit_the_observed_share_is_aalen_johansens_at_each_visit():
    judged = Y[Y["duration"] > 0]
    cases = 0
    for _, visit in judged.groupby("time"):
        curve = CumIncidenceRight(visit["duration"].round(6), visit["event"])
        cases += len(visit) * curve.cinc[0][curve.times <= 2][-1]
    assert report()["observed"].item() == pytest.approx(cases / len(judged))


def test_the_end_of_a_study_does_not_hide_a_risk_that_rises():
    """Visits are irregular, and nobody is followed to the horizon from the latest."""
    rng = np.random.default_rng(0)
    n = 10_000
    onset = 9 * rng.weibull(2, n)
    leaves = rng.uniform(3, 9, n)
    times = np.arange(9) + rng.uniform(0, 1, (n, 9)) * (np.arange(9) > 0)
    subject, visit = np.nonzero(times < np.minimum(onset, leaves)[:, None])
    time = times[subject, visit]
    y = pd.DataFrame({"subject": subject, "time": time, "event": (onset < leaves)[subject]})
    y["duration"] = np.minimum(onset, leaves)[subject] - time
    risk = 1 - np.exp((time / 9) ** 2 - ((time + 2) / 9) ** 2)
    case = onset[subject] - time <= 2
    row = report(y, risk).iloc[0]
    assert row["observed_lower"] < case.mean() < row["observed_upper"]
    assert row["brier_lower"] < np.mean((risk - case) ** 2) < row["brier_upper"]


def test_rounding_errors_of_the_clock_neither_break_ties_nor_cross_the_horizon():
    whole = Y.assign(duration=np.ceil(Y["duration"]))
    age = np.random.default_rng(0).uniform(50, 90, 400).round(1)[SUBJECT]
    aged = whole.reset_index().assign(time=age + TIME)
    aged["duration"] = age + (TIME + aged["duration"]) - aged["time"]
    assert (aged["duration"] % 1 != 0).any()
    assert_allclose(report(aged, RISK.to_numpy()), report(whole))


def test_risks_from_a_file_keep_their_keys_and_horizons():
    risk = pd.DataFrame({3.0: RISK, 1.5: RISK / 2})
    read = pd.read_csv(StringIO(risk.to_csv()))
    assert_frame_equal(report(risk=read, horizon=[1.5, 3]), report(risk=risk, horizon=[1.5, 3]))


def test_row_numbers_out_of_order_get_a_warning():
    numbered = RISK.reset_index(drop=True)
    assert_frame_equal(report(risk=numbered), report())
    with pytest.warns(UserWarning, match="row numbers are out of order"):
        report(risk=numbered.sort_values())


def test_repeating_each_visit_does_not_narrow_the_intervals():
    once = OUTCOME.assign(duration=OUTCOME["duration"] + 1e-6 * PEOPLE.index)  # without ties
    twice = pd.MultiIndex.from_product([PEOPLE.index, [0.0, 1e-9]])
    rows = twice.get_level_values(0)
    y = once.loc[rows].set_axis(twice)
    y["duration"] -= twice.get_level_values(1)
    risks = {name: risk.loc[rows].set_axis(twice) for name, risk in RISKS.items()}
    assert_frame_equal(risk_report(y, risks), risk_report(once, RISKS))


def test_the_metrics_agree_with_the_report_at_each_horizon():
    class Model:
        def risk(self, X, horizon):
            return X["risk"] * horizon / 3

    table = report(risk=pd.DataFrame({3: RISK, 1.5: RISK / 2}), horizon=None).loc["model"]
    assert table.index.tolist() == [3, 1.5]
    for metric, column in (risk_brier_score, "brier"), (risk_auc, "auc"):
        scores = metric(Model(), RISK.to_frame(), Y, horizon=[3, 1.5])
        pd.testing.assert_series_equal(scores, table[column], check_names=False)


def test_a_landmark_judges_the_last_visit_of_those_at_risk_from_then_on():
    standing = OUTCOME["duration"] > 1.5
    by_hand = report(OUTCOME[standing] - [0, 1.5], RISK.xs(1.0, level="time")[standing])
    assert_frame_equal(report(landmark=1.5), by_hand)
    several = report(landmark=[1.5, 0])
    assert_frame_equal(several.xs(1.5, level="landmark"), by_hand)
    assert_frame_equal(several.xs(0, level="landmark"), report(OUTCOME, RISK[TIME == 0].to_numpy()))


def test_an_end_on_the_landmark_is_not_beyond_it():
    assert report(landmark=1.05)["subjects"].item() == (OUTCOME["duration"] > 1.06).sum()


def test_each_group_is_a_cohort_of_its_own_and_keeps_its_order():
    site = pd.Categorical(np.where(SUBJECT % 2, "west", "east"), ["west", "unused", "east"])
    table = report(by=site, landmark=[1])
    assert table.index.names == ["model", "horizon", "landmark", "group"]
    assert table.index.get_level_values("group").tolist() == ["west", "east"]
    east = site == "east"
    assert_frame_equal(table.xs("east", level="group"), report(Y[east], RISK[east], landmark=[1]))


def test_the_order_of_rows_the_form_of_keys_and_the_unit_of_time_change_nothing():
    expected = report(landmark=2, by=SUBJECT % 2).to_numpy()
    y = Y.sample(frac=1, random_state=0)
    risk = RISK.loc[y.index]
    by = y.index.get_level_values("subject") % 2
    kept = y.copy(), risk.copy()
    assert_allclose(report(y, risk, landmark=2, by=by), expected)
    assert y.equals(kept[0])
    assert risk.equals(kept[1])
    assert_allclose(report(y.to_records(index=False), risk, landmark=2, by=by), expected)
    months = y.reset_index().eval("time = time * 12").eval("duration = duration * 12")
    assert_allclose(report(months, risk.tolist(), 24, landmark=24, by=by), expected)
    dates = pd.Timestamp("2001-01-01") + pd.to_timedelta(months["subject"] + months["time"] * 30.4375, "D")
    dated = y.reset_index().assign(time=dates)
    assert_allclose(report(dated, risk.to_numpy(), pd.Timedelta(days=730.5), landmark=2, by=by), expected)


def test_the_table_of_label_onset_is_an_outcome():
    ill = OUTCOME["event"].eq(1)[SUBJECT].to_numpy()
    onset = pd.DataFrame({"progress": -Y["duration"].where(ill), "converted": ill & (Y["duration"] <= 0)})
    outcome = pd.DataFrame({"event": ill, "duration": Y["duration"].where(ill, 3 - TIME)})
    assert_frame_equal(report(onset), report(outcome))


def test_visits_that_are_not_judged_need_no_risk_and_no_group():
    judged = Y["duration"] > 0
    by = pd.Series("all", Y.index).where(judged)
    assert_allclose(report(risk=RISK.where(judged), by=by), report())


@pytest.mark.parametrize(
    ("small", "message"),
    [(SUBJECT < 12, "group True: Fewer than 10"), (Y.eval("duration + time < 1.9"), "True: Follow-up ends")],
)
def test_a_group_that_cannot_be_judged_is_nan_with_a_warning(small, message):
    small = np.asarray(small) & ((Y["event"] == 0).to_numpy() | (SUBJECT < 12))
    with pytest.warns(UserWarning, match=message):
        table = report(by=small).loc["model", 2]
    assert table.loc[False].notna().all()
    known = table.loc[True].dropna().index.tolist()
    assert known == ["subjects", "events", "expected", "expected_lower", "expected_upper"]


def test_risks_that_are_constant_or_perfect_have_no_slope():
    perfect = 0.1 + 0.8 * OUTCOME.eval("event == 1 and duration <= 2")
    with pytest.warns(UserWarning, match="model 'null', horizon 2.0; model 'perfect'"):
        table = risk_report(OUTCOME, {"null": np.full(400, 0.3), "perfect": perfect}, 2)
    assert_allclose(table[["auc", "auc_lower", "slope"]], [[0.5, 0.5, np.nan], [1, np.nan, np.nan]])


def test_visits_that_lost_their_subjects_get_a_warning_and_sorted_people_do_not():
    with pytest.warns(UserWarning, match="look like repeated visits"):
        report(Y.reset_index(drop=True), RISK.to_numpy())
    by_duration = PEOPLE.sort_values("duration", ascending=False)
    report(by_duration, by_duration["good 2"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"risk": 100 * RISK}, "'model' is .* for subject 0 at time 0.0, but must be from 0 to 1"),
        ({"risk": RISK - 1}, "must be from 0 to 1"),
        ({"risk": RISK.mask(SUBJECT == 5)}, "is nan for subject 5"),
        ({"risk": ["high"] * len(Y)}, "holds text"),
        ({"risk": 0.5}, "a row for each row"),
        ({"risk": RISK[1:]}, "1,599 rows, but `y` has 1,600"),
        ({"risk": RISK[::-1]}, r"row \(399, 3.0\) where `y` has \(0, 0.0\).*loc\[y.index\]"),
        ({"risk": RISK.rename(index={7: 777})}, r"row \(777, 0.0\)"),
        ({"y": Y.reset_index(drop=True)}, "indexed by subject and time, but `y` is not"),
        ({"y": Y.droplevel("time").rename_axis("id")}, "repeats 0, but has no time"),
        ({"y": Y.droplevel("time")}, "`y` needs the rows and the keys"),
        ({"y": -Y["duration"]}, "must be an outcome"),
        ({"horizon": None}, "Give `horizon`"),
        ({"horizon": [1, 2]}, r"1 column\(s\)"),
        ({"horizon": [2, 2]}, "repeats a value"),
        ({"risk": RISK.to_frame(3)}, r"has the horizons \[3.0\]"),
        ({"risk": RISK.to_frame("3.0")}, r"has the horizons \[3.0\]"),
        ({"risk": RISK.rename(3.0)}, r"has the horizons \[3.0\]"),
        ({"horizon": 20}, "longest that this follow-up can show is 13"),
        ({"horizon": 12, "landmark": 3}, "can show from 3 on is 10"),
        ({"landmark": 50}, "nobody with a visit by then"),
        ({"by": "sex"}, "one group for each row"),
        ({"by": np.where(SUBJECT == 5, None, "a")}, "missing for subject 5"),
        ({"by": RISK[::-1] > 0.2}, "`by` has the row"),
        ({"event": 0}, "event == 0"),
        ({"coverage": 95}, "between 0 and 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_an_error_that_names_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        report(**arguments)


@pytest.mark.parametrize(
    "risks", [RISK, {}, RISK.to_frame(2).rename_axis(columns="horizon"), RISK.to_frame(2)]
)
def test_risks_need_a_name(risks):
    with pytest.raises(ValueError, match="map each model's name"):
        risk_report(Y, risks, 2)
