from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from statsmodels.duration.survfunc import CumIncidenceRight

from skadprog.metrics import risk_report
from skadprog.plotting import DecisionCurveDisplay, RiskCalibrationDisplay

ORACLES = Path(__file__).parents[1] / "oracles"
PEOPLE = pd.read_csv(ORACLES / "risks.csv")
Y = PEOPLE[["event", "duration"]]
RISKS = {"good": PEOPLE["good 5"], "poor": PEOPLE["poor 5"]}


def draw(y=Y, risks=RISKS, horizon=5, **options):
    return DecisionCurveDisplay.from_predictions(y, risks, horizon=horizon, ax=Figure().gca(), **options)


def test_net_benefit_is_that_of_dcurves():
    theirs = pd.read_csv(ORACLES / "risks_dcurves.csv", index_col="threshold")
    display = draw(Y.assign(event=Y["event"] == 1), thresholds=theirs.index)
    assert_allclose(display.net_benefit, theirs[["good", "poor", "all", "none"]], atol=1e-9)
    assert_allclose(display.ax_.lines[1].get_xydata(), 100 * theirs["poor"].reset_index(), atol=1e-7)


@pytest.mark.parametrize("event", [1, 2])
def test_those_with_a_competing_event_were_treated_in_vain(event):
    treated = Y[RISKS["good"] >= 0.2]
    curve = CumIncidenceRight(treated["duration"], treated["event"])
    share = curve.cinc[event - 1][np.searchsorted(curve.times, 5) - 1]
    expected = len(treated) / len(Y) * (share - (1 - share) * 0.2 / 0.8)
    assert draw(event=event, thresholds=0.2).net_benefit["good"].item() == pytest.approx(expected)


def test_a_landmark_decides_on_those_still_at_risk():
    standing = Y["duration"] > 1
    by_hand = draw(Y[standing] - [0, 1], {name: risk[standing] for name, risk in RISKS.items()})
    assert_allclose(draw(landmark=1).net_benefit, by_hand.net_benefit)


def test_over_every_visit_the_share_among_the_treated_is_that_of_the_report():
    y = pd.concat({year: Y - [0, year] for year in range(4)}, names=["time", "subject"]).swaplevel()
    risks = {"good": np.tile(RISKS["good"], 4)}
    treated = risks["good"] >= 0.5
    share = risk_report(y, risks, 5, by=treated).loc[("good", 5, True), "observed"]
    expected = treated[y["duration"] > 0].mean() * (share - (1 - share))
    assert draw(y, risks, thresholds=0.5).net_benefit["good"].item() == pytest.approx(expected)


def test_treating_nobody_gains_nothing_and_treating_those_who_left_is_unknown():
    y = pd.DataFrame({"event": [0, 1, 0], "duration": [1, 2, 9]})
    with pytest.warns(UserWarning, match=r"nobody whom \['test'\] would treat"):
        display = draw(y, {"test": [0.7, 0.5, 0.1]}, thresholds=[0.5, 0.6, 0.8])
    assert_allclose(display.net_benefit["test"], [2 / 3, np.nan, 0])


def test_the_thresholds_suit_a_rare_event():
    thresholds = draw(risks={"rare": RISKS["good"] / 50}).net_benefit.loc[5].index
    assert len(thresholds) > 10
    assert thresholds.max() < 0.02


def test_each_horizon_has_a_panel_and_names_are_drawn_as_typed():
    risk = PEOPLE[["good 5", "good 2"]].set_axis([5, 2], axis=1)
    display = draw(risks={"_a$b$": risk}, horizon=None, time_unit="years")
    assert [ax.get_title() for ax in display.axes_] == [
        f"Risk of onset within {years} years" for years in (5, 2)
    ]
    name = display.axes_[-1].get_legend().get_texts()[0]
    assert (name.get_text(), name.get_parse_math()) == ("_a$b$", False)
    assert_allclose(display.net_benefit.loc[2], draw(risks={"one": risk[2]}, horizon=2).net_benefit)


def test_the_calibration_plot_has_a_panel_for_each_horizon():
    def calibration(risk, horizon):
        return RiskCalibrationDisplay.from_predictions(
            PEOPLE[risk], Y["duration"], Y["event"], horizon=horizon, ax=Figure().gca()
        )

    both = calibration(["good 5", "good 2"], [5, 2])
    one = calibration("good 2", 2)
    assert_allclose(both.bins.loc[2], one.bins)
    assert (both.slope[2], both.brier[2]) == pytest.approx((one.slope, one.brier))
    assert both.axes_[1].get_title() == one.ax_.get_title()
    with pytest.raises(ValueError, match="a column for each horizon"):
        calibration("good 2", [5, 2])


def test_small_risks_fill_the_calibration_plot():
    onset = np.arange(1000) < 10
    display = RiskCalibrationDisplay.from_predictions(
        [0.01] * 1000, np.where(onset, 1, 9), onset, horizon=5, ax=Figure().gca()
    )
    assert 100 * display.bins["upper"].item() < display.ax_.get_ylim()[1] < 5


def test_the_calibration_plot_notices_another_order_another_horizon_and_repeated_visits():
    def calibration(risk, y=Y):
        RiskCalibrationDisplay.from_predictions(risk, y["duration"], y["event"], horizon=5, ax=Figure().gca())

    with pytest.raises(ValueError, match="`risk` has the rows of `time` in another order"):
        calibration(RISKS["good"].sort_values())
    with pytest.raises(ValueError, match=r"has the horizons \[2.0\]"):
        calibration(PEOPLE["good 2"].to_frame(2))
    visits = Y.set_axis(pd.MultiIndex.from_product([range(200), [0, 1]]))
    with pytest.warns(UserWarning, match="Some subjects have several rows"):
        calibration(RISKS["good"].to_numpy(), visits)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"thresholds": [10, 20]}, "`thresholds` must lie strictly between"),
        ({"risks": {"Treat all": RISKS["good"]}}, "other names"),
        ({"landmark": [1, 2]}, "one time"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        draw(**arguments)
