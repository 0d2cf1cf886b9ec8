"""`summary` and `rate` against the truth of simulated studies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from skadprog import DiseaseCourseMixture, TimeWarpRegressor

FACTORS = ["nothing", "sooner", "faster", "higher"]
TRUTH = pd.DataFrame({"onset": [0, 3, 0, 0], "rate": [1, 1, 1.5, 1]}, FACTORS)
MIDDLES, HEIGHTS = np.array([-3.0, 0.0, 2.5]), np.array([4.0, -5.0, 6.0])
HIGHER = 0.8  # what that factor adds to the first marker
# The mean and SD of the time of onset, and the years between visits.
DESIGNS = {"clinic": (4, 4, 1), "population": (15, 9, 2), "registry": (0, 2, 1)}


def study(design, n, seed, spread=0.35, stable=0.0):
    """People with yes/no factors, their markers at six visits, and the outcome.

    Except in a registry, only those who are free of onset enrol. The `stable` stay a little before it.
    """
    rng, (mean, sd, gap) = np.random.default_rng(seed), DESIGNS[design]
    people = pd.DataFrame(rng.binomial(1, 0.5, (4 * n, 4)), columns=FACTORS)
    people["onset"] = rng.normal(mean, sd, 4 * n) - people[FACTORS] @ TRUTH["onset"] * (design != "registry")
    people["rate"] = rng.lognormal(people[FACTORS] @ np.log(TRUTH["rate"]), spread)
    still = rng.random(4 * n) < stable
    people.loc[still, ["onset", "rate"]] = np.column_stack([rng.uniform(60, 120, 4 * n), [0.03] * 4 * n])[
        still
    ]
    people = people[(people["onset"] > 0) | (design == "registry")].head(n).reset_index(drop=True)

    index = pd.MultiIndex.from_product([people.index, gap * np.arange(6.0)], names=["subject", "time"])
    rows, time = people.loc[index.get_level_values(0)].set_axis(index), index.get_level_values(1)
    progress = (rows["rate"] * (time - rows["onset"])).to_numpy()
    values = HEIGHTS * expit((progress[:, None] - MIDDLES) / 2) + np.outer(rows["higher"], [HIGHER, 0, 0])
    values += rng.normal(0, 0.5, (n, 3)).repeat(6, axis=0) + rng.normal(0, 0.35, values.shape)
    X = pd.DataFrame(values, index, list("abc")).join(rows[FACTORS])
    end = np.minimum(rows["onset"], 5 * gap)
    return people, X, pd.DataFrame({"event": 1 * (rows["onset"] < 5 * gap), "duration": end - time})


def fitted(design, X, y, covariates=FACTORS):
    if design == "registry":
        return DiseaseCourseMixture(covariates=covariates).fit(X)
    return TimeWarpRegressor(covariates=covariates).fit(X, y)


@pytest.fixture(scope="module", params=DESIGNS)
def repeats(request):
    studies = [study(request.param, 300, seed) for seed in range(4)]
    return [(people, X, fitted(request.param, X, y)) for people, X, y in studies]


def z_scores(summary, truth):
    """Each estimate's distance from the truth, in the standard errors that its 95% interval implies."""
    scores = {}
    for name in {"onset", "rate"} & set(summary):
        scale = np.log if name == "rate" else np.positive
        error = (
            (scale(summary[f"{name}_upper"]) - scale(summary[f"{name}_lower"])) / 2 / stats.norm.ppf(0.975)
        )
        scores[name] = (scale(summary[name]) - scale(truth[name])) / error
    return pd.DataFrame(scores)


def test_each_effect_is_found_with_an_honest_interval(repeats):
    summaries = [model.summary() for *_, model in repeats]
    z = np.array([z_scores(summary, TRUTH) for summary in summaries])
    assert np.abs(z.mean(axis=0)).max() < 3.3 / np.sqrt(len(z))
    assert stats.chi2.ppf(0.001, z.size) < (z**2).sum() < stats.chi2.ppf(0.999, z.size)
    assert all(summary.loc["faster", "rate_lower"] > 1.1 for summary in summaries)


def test_the_effect_on_a_marker_is_in_its_own_unit(repeats):
    tables = pd.concat([model.summary(of="markers") for *_, model in repeats])
    assert tables.columns.tolist() == ["shift", "shift_lower", "shift_upper"]
    truth = HIGHER * (tables.index == ("higher", "a"))
    assert ((tables["shift_lower"] < truth) & (truth < tables["shift_upper"])).mean() > 0.95 - 3 * 0.032
    own = tables[truth > 0]
    error = (own["shift_upper"] - own["shift_lower"]).mean() / 3.92 / np.sqrt(len(own))
    assert own["shift"].mean() == pytest.approx(HIGHER, abs=3 * error)


def test_rate_measures_the_rate_and_nothing_else(repeats):
    found, t = [], []
    for people, X, model in repeats:
        rate = np.log(model.transform(X)["rate"].groupby("subject").last())
        found.append([rate.corr(np.log(people["rate"])), rate.corr(people["onset"])])
        for name in "nothing", "sooner", "higher":
            t.append(stats.ttest_ind(rate[people[name] == 1], rate[people[name] == 0]).statistic)
    with_rate, with_onset = np.mean(found, axis=0)
    assert with_rate > 0.55
    assert abs(with_onset) < 0.2
    assert np.sum(np.square(t)) < stats.chi2.ppf(0.999, len(t))


def test_rate_is_not_drawn_towards_what_a_covariate_predicts(repeats):
    _, X, model = repeats[0]
    blank = X.groupby("subject").head(1)[:1].assign(a=np.nan, b=np.nan, c=np.nan)
    slow, fast = (model.transform(blank.assign(faster=value))["rate"].item() for value in (0, 1))
    assert fast == pytest.approx(slow, rel=0.001)


def test_a_large_cohort_comes_near_the_truth():
    _, X, y = study("population", 2500, 0, spread=0.15)
    summary = fitted("population", X, y).summary()
    assert_allclose(summary["rate"], TRUTH["rate"], rtol=0.05)
    assert z_scores(summary, TRUTH)["onset"].abs().max() < 3


def test_learning_does_not_settle_on_a_stretched_course_where_all_rates_are_alike():
    _, X, y = study("population", 1500, 1, spread=0.0)
    assert z_scores(fitted("population", X, y).summary(), TRUTH)["onset"].abs().max() < 3


def test_the_stable_are_slow_and_hide_no_effect():
    people, X, y = study("clinic", 600, 0, stable=0.35)
    model = fitted("clinic", X, y)
    last = model.transform(X).groupby("subject").last()
    still = people["rate"] < 0.05
    assert last["rate"][still].median() < 0.25 < 0.7 < last["rate"][~still].median()
    assert (last["progress"] - people["rate"] * (5 - people["onset"]))[still].abs().median() < 1
    assert z_scores(model.summary(), TRUTH).abs().max(axis=None) < 3
    assert model.summary().loc["sooner", "onset_lower"] > 0


def test_a_factor_that_decides_who_progresses_brings_onset_sooner():
    people, X, y = study("clinic", 600, 1, stable=0.35)
    carrier = np.random.default_rng(0).random(600) < np.where(people["rate"] < 0.05, 0.15, 0.6)
    X = X[list("abc")].assign(carrier=1.0 * carrier.repeat(6))
    assert fitted("clinic", X, y, ["carrier"]).summary().loc["carrier", "onset_lower"] > 2


@pytest.fixture(scope="module")
def small():
    return study("population", 200, 0)


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        (lambda X: 1.0, "the same for everyone"),
        (lambda X: 1 - X["sooner"], "follows from the other covariates"),
    ],
    ids=["constant", "collinear"],
)
def test_an_effect_that_the_design_hides_is_unknown(small, extra, reason):
    _, X, y = small
    model = fitted("population", X.assign(extra=extra), y, [*FACTORS, "extra"])
    with pytest.warns(UserWarning, match=f"'extra'.*{reason}"):
        summary = model.summary()
    assert_allclose(summary.loc["extra"], [np.nan, -np.inf, np.inf, np.nan, 0, np.inf])
    assert np.isfinite(summary.loc["faster"]).all()


def test_what_nobody_had_at_entry_has_no_effect_on_onset_and_none_is_invented_on_the_rate(small):
    _, X, y = small
    later = X["nothing"] * (X.index.get_level_values("time") > 3)
    model = fitted("population", X.assign(later=later), y, [*FACTORS, "later"])
    with pytest.warns(UserWarning, match="'later'"):
        effect = model.summary().loc["later"]
    assert_allclose(effect[:3], [np.nan, -np.inf, np.inf])
    assert effect["rate_lower"] < 1 < effect["rate_upper"]


def test_one_visit_each_gives_effects_on_onset_but_not_on_the_rate(small):
    _, X, y = small
    model = fitted("population", X[::6], y[::6])
    with pytest.warns(UserWarning, match="'faster'.* on the rate.*repeated visits"):
        summary = model.summary()
    assert summary["rate"].isna().all()
    assert np.isfinite(summary.filter(like="onset")).all(axis=None)


def test_two_onsets_give_no_effects(small):
    people, X, y = small
    kept = people.index[people["onset"] > 10].union(people.index[people["onset"] < 10][:2])
    model = fitted("population", X.loc[kept], y.loc[kept])
    with pytest.warns(UserWarning, match="too few onsets"):
        assert model.summary()[["onset", "rate"]].isna().all(axis=None)


def test_a_factor_that_nobody_with_an_onset_has_lowers_the_risk_by_an_unbounded_effect(small):
    _, X, y = small
    X = X[list("abc")].assign(shield=X["nothing"] * (y["event"] == 0))
    model = fitted("population", X, y, ["shield"])
    exposed, shielded = (model.risk(X[::6].assign(shield=value), 8).mean() for value in (0, 1))
    assert shielded < exposed / 2
    with pytest.warns(UserWarning, match="'shield'") as caught:
        effect = model.summary().loc["shield"]
    assert "open on one side" in str(caught[0].message)
    assert -np.inf == effect["onset_lower"] < effect["onset"] < 0
