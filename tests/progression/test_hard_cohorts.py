"""Cohorts beyond a few numbers a year: health records, items, peaks, practice, rare tests."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from skadprog import DiseaseCourseMixture, TimeWarpRegressor, plotting
from skadprog._numerics.course.constants import USUAL_PRACTICE
from skadprog._numerics.course.trends import changes_with_time
from skadprog._numerics.records import Records

KEYS = ["subject", "time"]


def course(n, seed, times=(0, 1, 2, 3, 4.0)):
    """Everyone's time since onset at these times, and a generator for the rest."""
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product([range(n), times], names=KEYS)
    return pd.Series((np.array(times) - rng.normal(2, 3, (n, 1))).ravel(), index), rng


def measured(since, rng, curves, level=0.5, noise=0.3):
    who = since.index.codes[0]
    levels = rng.normal(0, level, (who.max() + 1, len(curves)))[who]
    means = pd.DataFrame({name: curve(since) for name, curve in curves.items()})
    return means + levels + rng.normal(0, noise, means.shape)


def labels(since):
    people = since.groupby("subject")
    seen = (people.transform("first") < 0) & (people.transform("last") > 0)
    return pd.DataFrame({"progress": since.where(seen), "converted": 1.0 * (since > 0)})


RISING = {"early": lambda p: 3 * expit((p + 2) / 2), "late": lambda p: 3 * expit((p - 2) / 2)}


def health_records(n, seed):
    """A test a quarter, and one a week during each spell of illness. Spells are commonest before the end."""
    rng, weeks = np.random.default_rng(seed), np.arange(8 * 52)
    end, time = rng.exponential(12, (n, 1)), weeks / 52
    spell = (rng.random((n, 64)) < np.where(end - time[::13].repeat(2) < 1.5, 0.6, 0.05)).repeat(7, axis=1)
    spell = spell[:, : len(weeks)]
    values = 2 * expit(time - end + 1) + rng.normal(0, 0.6, (n, 1)) + rng.normal(0, 0.3, spell.shape)
    values += rng.normal(0, 0.4, (n, 64)).repeat(7, axis=1)[:, : len(weeks)]  # shared by tests close in time
    who, week = np.nonzero((spell | (weeks % 13 == 0)) & (time < end))
    index = pd.MultiIndex.from_arrays([who, time[week]], names=KEYS)
    y = pd.DataFrame(
        {"event": 1 * (end[who, 0] < 8), "duration": end[who, 0].clip(max=8) - time[week]}, index
    )
    return pd.DataFrame({"creatinine": values[who, week]}, index), y


def test_tests_that_crowd_around_illness_neither_inflate_risks_nor_spoil_them():
    (X, y), (new, outcome) = health_records(400, 0), health_records(1000, 1)
    errors = []
    for step in 1 / 52, 1:
        train, test = (
            np.isclose((each.index.get_level_values("time") / step + 0.5) % 1, 0.5) for each in (X, new)
        )
        risk = TimeWarpRegressor().fit(X[train], y[train]).risk(new[test], 3).xs(3.0, level="time")
        ended = outcome["duration"].xs(3.0, level="time") < 3
        # The errors of two shares near a fifth: from 200 onsets in training, and from 780 people here.
        assert risk.mean() == pytest.approx(ended.mean(), abs=3 * np.hypot(0.2 / 200**0.5, 0.4 / 780**0.5))
        errors.append(((risk - ended) ** 2).mean())
    assert errors[0] < errors[1]


def test_a_marker_that_is_measured_between_the_others_days_is_learned():
    since, rng = course(80, 0, tuple(np.arange(200) / 40))
    X = measured(since, rng, RISING)
    X["late"] = X["late"].where(np.tile(np.arange(200) % 40 == 3, 80))
    curve = TimeWarpRegressor().fit(X, labels(since)).curves([-3, 0, 3], 0.5)["late", 0.5]
    assert_allclose(
        curve, RISING["late"](curve.index), atol=4 * 0.58 / 40**0.5
    )  # some 40 people pass each point


def questionnaire(n, seed, n_items, edges=(-0.5, 0.5, 1.5, 2.5)):
    since, rng = course(n, seed)
    domains = measured(since, rng, dict.fromkeys("abc", lambda p: 0.35 * p), noise=0.2).to_numpy()
    forms = np.random.default_rng(0).uniform([0.5, -1], [1.5, 1], (n_items, 2))
    latent = domains[:, np.arange(n_items) % 3] * forms[:, 0] + forms[:, 1]
    grades = np.digitize(latent + rng.normal(size=latent.shape), edges)
    return pd.DataFrame(grades, since.index).add_prefix("item "), since


def test_more_items_stage_better_also_where_they_become_factors():
    errors = []
    for n_items in 24, 25, 70:
        (X, since), (new, truth) = questionnaire(120, 0, n_items), questionnaire(300, 1, n_items)
        staged = TimeWarpRegressor(warp="translation").fit(X, labels(since)).transform(new)["progress"]
        errors.append(1 - staged.corr(truth) ** 2)
    assert errors[1] < 1.02 * errors[0]
    assert errors[2] < 0.9 * errors[0]


@pytest.mark.parametrize("edges", [(-0.5, 0.5, 1.5, 2.5), (1.5,)], ids=["grades", "yes or no"])
def test_the_chances_of_one_of_many_items_add_up_and_are_the_cohorts(edges):
    X, since = questionnaire(300, 0, 30, edges)
    model, first = TimeWarpRegressor().fit(X, labels(since)), X["item 3"].xs(0, level="time")
    alone = pd.DataFrame({"item 3": np.arange(len(edges) + 1.0)}).assign(time=0.0).rename_axis("subject")
    chances = np.exp(model.score_samples(alone.set_index("time", append=True).reindex(columns=X.columns)))
    assert chances.sum() == pytest.approx(1, abs=0.03)  # as docs/limits.md says of this approximation
    assert_allclose(chances, np.bincount(first, minlength=len(chances)) / 300, atol=3 * 0.5 / 300**0.5)


def flare(p):
    return 3 * np.exp(-(p**2) / 8)


@pytest.mark.parametrize("n_others", [0, 28])
def test_a_marker_that_peaks_gets_such_a_curve(n_others):
    since, rng = course(300, 0)
    others = {f"region {k}": RISING["early" if k % 2 else "late"] for k in range(n_others)}
    X = measured(since, rng, RISING | others | {"flare": flare})
    model = TimeWarpRegressor().fit(X, labels(since))
    curves = model.curves(np.arange(-4, 4.5, 0.5), 0.5).droplevel(1, axis=1)
    assert_allclose(curves["flare"], flare(curves.index), atol=0.4)
    assert (curves[list(RISING)].diff().dropna() > -1e-9).all(axis=None)
    # It has risen by one SD among people, 0.58, at this progress.
    turn = model.ordering().loc[(0, "flare")]
    assert turn["lower"] < -3.6 < turn["upper"]
    assert turn["progress"] < -2


def test_the_mixture_finds_a_peak_and_its_display_draws_it():
    since, rng = course(300, 0)
    model = DiseaseCourseMixture().fit(measured(since, rng, RISING | {"flare": flare}))
    curve = model.curves(np.linspace(*model.progress_range_), 0.5)["flare", 0.5]
    assert curve.max() - max(curve.iloc[[0, -1]]) > 2
    shares = plotting.AbnormalityDisplay.from_estimator(model).shares["flare"]
    assert shares.max() > 0.9 > 0.5 > shares.iloc[-1]


def volumes(n, seed, heights):
    """Large heads have more of every volume. Across people that hides the change which their visits show."""
    since, rng = course(n, seed)
    curves = {k: lambda p, k=k: heights[k] * expit((p + 2 - k) / 2) for k in range(len(heights))}
    head = rng.normal(0, 3, n)[since.index.codes[0]]
    return measured(since, rng, curves, noise=0.1).add(head, axis=0), since


def directions(model):
    early, late = model.curves([-3, 3], 0.5).to_numpy()
    return np.sign(late - early).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_a_level_that_all_markers_share_does_not_reverse_a_curve(seed):
    X, since = volumes(100, seed, [-3, -3, -3, 0.4, -0.4])
    assert directions(TimeWarpRegressor().fit(X, labels(since))) == [-1, -1, -1, 1, -1]


@pytest.mark.parametrize("seed", range(3))
def test_the_mixture_does_not_take_that_level_for_the_disease(seed):
    X, since = volumes(100, seed, [-3, 3, -3, 0.4, -0.4])
    model = DiseaseCourseMixture().fit(X)
    assert directions(model) == [-1, 1, -1, 1, -1]
    assert model.transform(X)["progress"].corr(since) > 0.8


def practised(n, seed, times, gain):
    since, rng = course(n, seed, times)
    X = 30 - 4 * measured(since, rng, RISING, noise=0.2)
    return X.round().add(gain * (X.index.get_level_values("time") > 0), axis=0), since


def test_practice_that_outweighs_a_years_decline_does_not_turn_the_course():
    X, since = practised(300, 0, (0, 0.5, 1), 2)
    change = X.xs(1, level="time") - X.xs(0, level="time")
    assert (change.mean() > 0).all()
    model = DiseaseCourseMixture().fit(X)
    assert model.transform(X)["progress"].corr(since) > 0.8
    foreseen = model.forecast_mean(X.xs(0, level="time", drop_level=False), [1]).mean()
    assert_allclose(foreseen, X.xs(1, level="time").mean(), atol=3 * change.std().max() / 300**0.5)


def test_two_sittings_of_a_test_need_controls():
    X, since = practised(200, 0, (0, 1.0), 2)
    with pytest.raises(ValueError, match=r"practice at a test.*reference"):
        DiseaseCourseMixture().fit(X)
    model = DiseaseCourseMixture().fit(X, reference=since < -5)
    assert model.transform(X)["progress"].corr(since) > 0.7


def test_no_course_is_invented_where_nothing_changes():
    since, rng = course(150, 0)
    X = measured(since, rng, dict.fromkeys("abcd", lambda p: 0 * p))
    with pytest.raises(ValueError, match="No marker in X clearly changes with time"):
        DiseaseCourseMixture().fit(X)
    healthy = X.index.get_level_values("subject") < 50
    assert not DiseaseCourseMixture().fit(X.add(~healthy, axis=0), reference=healthy).timed_


def test_forecasts_go_below_zero_only_for_a_marker_that_has_been_there():
    since, rng = course(200, 0)
    X = measured(since, rng, RISING)
    X -= X.min()
    X["late"] -= X["late"].nsmallest(2).mean()  # a single value is negative
    model = TimeWarpRegressor().fit(X, labels(since))
    lowest = model.forecast(X, [1], quantiles=[1e-9]).min()
    assert lowest["early", 1e-9] == 0
    assert lowest["late", 1e-9] < 0


def test_intervals_of_a_marker_measured_at_one_visit_in_fifty_cover():
    since, rng = course(200, 99)
    new, covered = measured(since, rng, RISING), []
    past, future = new.query("time < 2").assign(late=np.nan), new.query("time >= 2")["late"]
    for seed in range(10):
        since, rng = course(100, seed)
        X = measured(since, rng, RISING)
        X["late"] = X["late"].where(rng.permutation(len(X)) < 10)
        fan = TimeWarpRegressor(warp="translation").fit(X, labels(since)).forecast(past, future.index)["late"]
        covered.append(future.between(fan[0.05], fan[0.95]).mean())
    assert np.mean(covered) > 0.85


@pytest.mark.parametrize(("later", "accepted"), [(0.17, True), (0, False), (-0.1, False)])
def test_a_clear_change_is_a_clock_only_if_it_goes_on_after_the_second_visit(later, accepted):
    """The second step has a standard error near 0.1, so 0.17 is suggestive but far from clear."""
    noise = np.random.default_rng(0).normal(size=(100, 3))
    values = np.vstack([noise, -noise]) + np.array([0, 0.3, 0.3 + later])  # so the means are exact
    records = Records(values.reshape(-1, 1), np.empty((600, 0)), np.tile([0.0, 1, 2], 200), np.full(200, 3))
    assert changes_with_time(records, np.array([USUAL_PRACTICE])) == accepted
