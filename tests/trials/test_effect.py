import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

from skadprog.datasets import make_cohort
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


def test_p_is_uniform_for_arms_drawn_by_lot_with_a_model_that_is_wrong(stager):
    X, rng = trial_of(stager, 80, max_visits=3).drop(columns="arm"), np.random.default_rng(0)
    X = X.assign(ADAS13=85 - X["ADAS13"].clip(20))
    arms = (rng.permutation(80)[X.index.get_level_values("subject")] % 2 for _ in range(100))
    p = [treatment_effect(stager, X, arm, "ADAS13", 0)["p"].item() for arm in arms]
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_nothing_after_randomisation_counts_but_the_endpoint(stager):
    X = trial_of(stager, max_visits=4)
    expected, later = treatment_effect(stager, X, "arm", "MMSE", "placebo"), X.eval("time > 0")
    other = X.assign(ADAS13=X["ADAS13"].mask(later, 40), arm=X["arm"].mask(later)).sample(
        frac=1, random_state=0
    )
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
        (lambda X: {"coverage": 95}, "coverage"),
    ],
)
def test_bad_input_is_named(stager, change, message):
    X = trial_of(stager, 30, max_visits=3, dropout=0)
    with pytest.raises(ValueError, match=message):
        treatment_effect(
            **{"model": stager, "X": X, "arm": "arm", "marker": "MMSE", "control": "placebo"} | change(X)
        )
