from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from skadprog._numerics.arms import Paths
from skadprog._numerics.records import Records
from skadprog.datasets import make_cohort
from skadprog.plotting import TreatmentEffectDisplay
from skadprog.trials import treatment_effect

ARMS = {"placebo": 0, "low": 0.2, "high": 0.5}


def trial_of(stager, n_subjects=300, **options):
    visits = make_cohort(n_subjects, slowing=ARMS, random_state=1, **options).visits
    return visits[[*stager.feature_names_in_, "arm"]]


def along(path, shares, rng, n=300, noise=0.05, spread=0.0):
    """ADAS13 follows `path`, on a clock that each arm slows by its share."""
    index = pd.MultiIndex.from_product([range(n), [0, 0.5, 1, 1.5, 2]], names=["subject", "time"])
    subject, time = index.to_frame().to_numpy().T
    arm, pace = subject.astype(int) % len(shares), 1 + spread * rng.normal(size=n).repeat(5)
    values = 20 + rng.normal(0, 2, n).repeat(5) + pace * path(time * (1 - np.array(shares)[arm]))
    values += rng.normal(0, noise, len(index))
    return pd.DataFrame(
        {"age": 70 + time, "ADAS13": values, "MMSE": np.nan, "hippocampus": np.nan, "arm": arm}, index
    )


@pytest.mark.parametrize("n_visits", [2, 5])
def test_with_complete_visits_it_is_an_ancova_with_robust_errors(stager, n_visits):
    X = trial_of(stager, max_visits=n_visits, interval=2 / (n_visits - 1), jitter=0, dropout=0, missing=0)
    rows = X[::n_visits].assign(end=X["MMSE"].to_numpy()[n_visits - 1 :: n_visits])
    rows["forecast"] = stager.forecast_mean(rows[stager.feature_names_in_], [2])["MMSE"].to_numpy()
    ancova = smf.ols("end ~ C(arm, Treatment('placebo')) + MMSE + forecast", rows).fit(
        cov_type="HC1", use_t=True
    )
    effects = treatment_effect(stager, X, "arm", "MMSE", "placebo", 0.9)
    assert effects.index.tolist() == ["high", "low"]
    assert_allclose(effects["difference"], ancova.params[1:3])
    assert_allclose(effects[["difference_lower", "difference_upper"]], ancova.conf_int(0.1)[1:3], atol=2e-3)
    assert_allclose(effects["p"], ancova.pvalues[1:3], atol=1e-3)


def test_time_saved_follows_a_bent_path_and_slowing_its_ends(stager):
    X = along(np.square, [0, 0.25, -0.1], np.random.default_rng(0))
    effects = treatment_effect(stager, X, "arm", "ADAS13", 0)
    assert effects.attrs["duration"] == 2
    assert_allclose(
        effects.loc[1, ["difference", "slowing", "time_saved"]], [-1.75, 1.75 / 4, 0.5], atol=0.02
    )
    assert effects.loc[2, "time_saved_upper"] < 0
    sooner = treatment_effect(stager, X, "arm", "ADAS13", 0, duration=1)
    assert sooner.loc[1, "difference"] == pytest.approx(0.75**2 - 1, abs=0.02)


def test_the_three_intervals_agree_with_p(stager):
    X = trial_of(stager, 600, max_visits=4)
    p = treatment_effect(stager, X, "arm", "ADAS13", "placebo").loc["high", "p"]
    effect = treatment_effect(stager, X, "arm", "ADAS13", "placebo", 1 - p).loc["high"]
    assert_allclose(effect[["difference_upper", "slowing_lower", "time_saved_lower"]], 0, atol=1e-3)


def test_a_control_that_does_not_change_leaves_the_slowing_unbounded(stager):
    effect = treatment_effect(
        stager, along(np.zeros_like, [0, 0], np.random.default_rng(1)), "arm", "ADAS13", 0
    )
    assert effect.filter(regex="(slowing|saved)_(lower|upper)").abs().eq(np.inf).all().all()


def test_those_who_leave_as_they_worsen_do_not_bias_it(stager):
    X = along(lambda time: 4 * time, [0, 0.5], np.random.default_rng(0), n=1500, noise=0.3, spread=0.5)
    people = X["ADAS13"].groupby("subject")
    stayed = X[~(people.shift() - people.transform("first") > 6)]
    assert stayed.query("time == 2")["arm"].eq(0).sum() < 450
    effect = treatment_effect(stager, stayed, "arm", "ADAS13", 0, duration=2)
    assert effect["difference"].item() == pytest.approx(-4, abs=0.4)


def followed(n, rng):
    """MMSE shows each person's pace at once, and ADAS13 only slowly. The drug halves the pace."""
    X = along(np.zeros_like, [0, 0], rng, n, noise=1.5)
    time = X.index.get_level_values("time").to_numpy()
    pace = rng.normal(2, 1, n).repeat(5) * (1 - 0.5 * X["arm"])
    return X.assign(ADAS13=X["ADAS13"] + pace * time**2, MMSE=(20 - pace * (time > 0)).clip(0, 30))


def staying(X, rng):
    """The lower the last MMSE, the likelier someone is to leave."""
    leaves = expit(-2 - 1.5 * (X["MMSE"] - 18)) > rng.random(len(X))
    return leaves.groupby("subject").cumsum() == leaves


@pytest.mark.parametrize("tested", [[0, 0.5, 1, 1.5, 2], [0, 2]], ids=["every visit", "at the end"])
def test_those_whom_another_marker_drives_away_do_not_bias_it(stager, tested):
    rng = np.random.default_rng(0)
    X = followed(3000, rng)
    X["ADAS13"] = X["ADAS13"].where(X.index.isin(tested, level="time"))
    stayed = X[staying(X, rng)]
    whole, found, blind = (
        treatment_effect(stager, table, "arm", "ADAS13", 0, duration=2).iloc[0]
        for table in (X, stayed, stayed.assign(MMSE=np.nan))
    )
    # The whole trial is efficient, so the variance of the gap is the difference of the two variances.
    reach = np.sqrt(reach_of(found) ** 2 - reach_of(whole) ** 2) * 3 / 1.96
    assert abs(found["difference"] - whole["difference"]) < reach
    assert abs(blind["difference"] - whole["difference"]) > 2 * reach


def test_thinning_the_donors_of_a_large_trial_changes_little(stager, monkeypatch):
    rng = np.random.default_rng(0)
    X = followed(6000, rng)
    leaves = pd.Series(rng.random(len(X)) < 0.01, X.index)
    X = X[leaves.groupby("subject").cumsum() == leaves]
    thinned = treatment_effect(stager, X, "arm", "ADAS13", 0).iloc[0]
    monkeypatch.setattr("skadprog._numerics.dropout.ENOUGH_DONORS", 6000)
    whole = treatment_effect(stager, X, "arm", "ADAS13", 0).iloc[0]
    # 1% more variance is a gap with an SD of a tenth of the error.
    assert 0 < abs(thinned["difference"] - whole["difference"]) < 0.1 * reach_of(whole)
    assert reach_of(thinned) == pytest.approx(reach_of(whole), rel=0.01)


def reach_of(effect):
    return effect["difference_upper"] - effect["difference"]


def test_the_standard_error_allows_for_the_visits_that_were_predicted():
    """With one later visit and no covariate, an arm's mean is that of those who stayed."""
    n = 4000
    rng = np.random.default_rng(0)
    ends = np.where(rng.random(n) < 0.6, np.nan, rng.normal(size=n))
    change = np.column_stack([np.zeros(n), ends]).ravel()
    records = Records(change[:, None], np.empty((2 * n, 0)), np.tile([0.0, 1.0], n), np.full(n, 2))
    paths = Paths.fit(records, change, np.arange(n) % 2, np.empty((n, 0)))
    welch = stats.ttest_ind(ends[1::2], ends[::2], equal_var=False, nan_policy="omit")
    assert_allclose(paths.difference(1, 0.95)[0][1:], welch.confidence_interval(), atol=1e-3)


def test_with_the_endpoint_alone_it_agrees_with_mmrm(stager):
    """Unlike mmrm, it lets slopes differ by arm. With so many leavers, the gap has an SD of 0.2 errors."""
    folder = Path(__file__).parents[1] / "oracles"
    wide = pd.read_csv(folder / "trial.csv").rename_axis("subject").set_index("arm", append=True)
    X = wide.rename(columns=float).rename_axis(columns="time").stack().to_frame("ADAS13").reset_index("arm")
    X = X.assign(age=70, MMSE=np.nan, hippocampus=np.nan)[[*stager.feature_names_in_, "arm"]]
    for time, estimate, error in pd.read_csv(folder / "trial_mmrm.csv").to_numpy():
        effect = treatment_effect(stager, X, "arm", "ADAS13", 0, duration=time).iloc[0]
        assert effect["difference"] == pytest.approx(estimate, abs=2.5 * 0.2 * error)
        assert reach_of(effect) / 1.98 == pytest.approx(error, rel=0.1)


def test_a_missed_visit_may_be_an_empty_row(stager):
    rng = np.random.default_rng(0)
    X = followed(200, rng)
    stays = staying(X, rng)
    padded = X.assign(**X[["ADAS13", "MMSE"]].where(stays))
    assert_allclose(*(treatment_effect(stager, each, "arm", "ADAS13", 0) for each in (padded, X[stays])))


def test_a_composite_is_an_ancova_of_the_weighted_sum(stager):
    weights = pd.Series({"ADAS13": 0.5, "MMSE": -1})
    X = trial_of(stager, max_visits=2, interval=2, jitter=0, dropout=0, missing=0)
    start, end = (X[k::2][weights.index].to_numpy() @ weights for k in (0, 1))
    forecast = stager.forecast_mean(X[::2][stager.feature_names_in_], [2])[weights.index].to_numpy() @ weights
    rows = X[::2].assign(start=start, end=end, forecast=forecast)
    ancova = smf.ols("end ~ C(arm, Treatment('placebo')) + start + forecast", rows).fit()
    display = TreatmentEffectDisplay.from_estimator(
        stager, X, "arm", weights.to_dict(), "placebo", ax=Figure().subplots()
    )
    assert_allclose(display.effects["difference"], ancova.params[1:3])
    assert display.ax_.get_ylabel().replace("\n", " ") == "Mean change in 0.5 × ADAS13 − MMSE"


def test_p_is_uniform_for_arms_drawn_by_lot_with_a_model_that_is_wrong(stager):
    X, rng = trial_of(stager, 80, max_visits=3).drop(columns="arm"), np.random.default_rng(0)
    X = X.assign(ADAS13=85 - X["ADAS13"].clip(20))
    arms = (rng.permutation(80)[X.index.get_level_values("subject")] % 2 for _ in range(100))
    p = [treatment_effect(stager, X, arm, "ADAS13", 0)["p"].item() for arm in arms]
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_if_nobody_leaves_nothing_after_randomisation_counts_but_the_endpoint(stager):
    X = trial_of(stager, max_visits=4, jitter=0.05, dropout=0, missing=0)
    later = X.eval("time > 0")
    other = X.assign(ADAS13=X["ADAS13"].mask(later, 40))
    assert_allclose(*(treatment_effect(stager, each, "arm", "MMSE", "placebo") for each in (X, other)))


def test_the_order_of_rows_and_dates_change_nothing(stager):
    X = trial_of(stager, max_visits=4)
    expected, later = treatment_effect(stager, X, "arm", "MMSE", "placebo"), X.eval("time > 0")
    other = X.assign(arm=X["arm"].mask(later)).sample(frac=1, random_state=0)
    dated = other.reset_index().assign(
        time=lambda X: pd.Timestamp("2020") + X["time"] * pd.Timedelta(days=365.25)
    )
    for table in other, dated:
        found = treatment_effect(stager, table.drop(columns="arm"), table["arm"], "MMSE", "placebo")
        assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: {"control": "Placebo"}, "the arms are"),
        (lambda X: {"arm": "group"}, "names the column 'group'"),
        (
            lambda X: {"X": X.assign(arm=X["arm"].mask(X.eval("subject == 4 and time > 0"), "high"))},
            "subject 4 .* one arm",
        ),
        (lambda X: {"X": X.assign(arm=X["arm"].mask(X.eval("subject == 4")))}, "subject 4 .* one arm"),
        (lambda X: {"X": X.query("time == 0")}, "after their first visit"),
        (lambda X: {"X": X.assign(MMSE=30)}, "changes in nobody"),
        (lambda X: {"duration": 24}, "shorter `duration`"),
        (lambda X: {"marker": {"MMSE": 1, "FAQ": 1}}, "got 'FAQ'"),
        (lambda X: {"marker": {"MMSE": np.nan}}, "weight of 'MMSE'"),
        (lambda X: {"marker": {"MMSE": 0}}, "no weight"),
        (lambda X: {"marker": ["MMSE", "ADAS13"]}, "map several to weights"),
        (lambda X: {"coverage": 95}, "coverage"),
    ],
)
def test_bad_input_is_named(stager, change, message):
    X = trial_of(stager, 30, max_visits=3, dropout=0)
    with pytest.raises(ValueError, match=message):
        treatment_effect(
            **{"model": stager, "X": X, "arm": "arm", "marker": "MMSE", "control": "placebo"} | change(X)
        )
