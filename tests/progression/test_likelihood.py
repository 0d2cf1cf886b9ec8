"""The joint model is a probability model, and its fit converges."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skadprog import BoostedForecaster, QuantileProgressionModel, TimeWarpRegressor

GRADES = ["none", "mild", "severe"]


@pytest.fixture(scope="module")
def fitted(small):
    return TimeWarpRegressor(small.curves).fit(small.X, small.y, converted=small.converted)


def mixed(study):
    """A number, one that piles up at a ceiling, a grade and a yes/no."""
    X = study.X
    return X[["age", "ventricles"]].assign(
        capped=X["hippocampus"].clip(upper=6.5),
        grade=pd.cut(X["CDRSB"], [-1, 0.5, 4, 18], labels=GRADES),
        needs_help=(X["FAQ"] > 5).astype("boolean").mask(X["FAQ"].isna()),
    )


@pytest.fixture(scope="module")
def graded(train):
    curves = QuantileProgressionModel(covariates=["age"], bounds={"capped": (None, 6.5)})
    return BoostedForecaster(TimeWarpRegressor(curves)).fit(mixed(train), train.y, converted=train.converted)


def density(model, record, **values):
    """Of the record's last visit, with each of these values in it."""
    n = len(next(iter(values.values())))
    X = pd.concat([record.droplevel("subject")] * n, keys=range(n), names=["subject"])
    last = np.arange(1, n + 1) * len(record) - 1
    for name, column in values.items():
        X.iloc[last, X.columns.get_loc(name)] = column
    return np.exp(model.score_samples(X)[last])


def then_blank(X):
    """Three visits of a converter, the last with nothing measured."""
    record = X.groupby("subject").filter(lambda rows: len(rows) > 2)[:3].copy()
    record.iloc[2, 1:] = np.nan
    return record


@pytest.mark.parametrize("n_before", [0, 2])
def test_the_density_of_a_skewed_marker_integrates_to_one(graded, new, n_before):
    values = np.linspace(-40, 260, 1200)
    found = density(graded, then_blank(mixed(new))[2 - n_before :], ventricles=values)
    assert np.trapezoid(found, values) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("n_before", [0, 2])
def test_a_ceiling_a_grade_and_a_yes_no_share_a_probability_of_one(graded, new, n_before):
    below = 6.5 - (np.arange(150) + 0.5) * 0.04
    cells = pd.MultiIndex.from_product([[6.5, *below], GRADES, [False, True]]).to_frame(index=False)
    record = then_blank(mixed(new))[2 - n_before :]
    found = density(graded, record, capped=cells[0].array, grade=cells[1].array, needs_help=cells[2].tolist())
    assert found @ np.where(cells[0] == 6.5, 1, 0.04) == pytest.approx(1, abs=0.005)


def test_the_levels_of_a_bounded_score_and_the_values_between_them_add_up_to_one(fitted, new):
    inside = (np.arange(600) + 0.5) / 20
    found = density(fitted, then_blank(new.X)[2:], MMSE=np.append([0, 30], inside))
    assert found[1] > 0.1
    assert found[:2].sum() + found[2:].sum() / 20 == pytest.approx(1, abs=0.005)


@pytest.fixture(scope="module")
def wide(small):
    rng, volumes = np.random.default_rng(0), np.log(small.X[["hippocampus", "ventricles"]].ffill().bfill())
    values = volumes.to_numpy() @ rng.normal(size=(2, 30)) + rng.normal(0, 0.2, (len(volumes), 30))
    X = small.X[["age"]].join(pd.DataFrame(values, volumes.index).add_prefix("m"))
    return X, TimeWarpRegressor(QuantileProgressionModel(covariates=["age"])).fit(X, small.y)


def test_the_density_of_one_of_many_markers_integrates_to_one(wide):
    X, model = wide
    values = X["m3"].mean() + X["m3"].std() * np.linspace(-8, 8, 500)
    assert np.trapezoid(density(model, then_blank(X), m3=values), values) == pytest.approx(1, abs=0.01)


def test_integrating_one_of_many_markers_out_leaves_the_density_of_the_others(wide):
    X, model = wide
    values, record = X["m3"].mean() + X["m3"].std() * np.linspace(-8, 8, 500), X.loc[then_blank(X).index]
    without = density(model, record, m3=[np.nan])[0]
    assert np.trapezoid(density(model, record, m3=values), values) / without == pytest.approx(1, abs=0.02)


def test_forecasts_of_grades_are_grades_that_come_true(graded, new):
    X = mixed(new)
    past, future = X[new.visit < 2], X[new.visit == 3].dropna()
    for model in (graded, graded.stager_):
        forecast, mean = model.forecast(past, future.index), model.forecast_mean(past, future.index)
        assert forecast["grade", 0.5].cat.categories.tolist() == GRADES
        assert forecast["needs_help", 0.5].dtype == bool
        assert (forecast["grade", 0.05] <= forecast["grade", 0.95]).all()
        assert (forecast["grade", 0.5] == future["grade"]).mean() > 0.75
        assert mean["grade"].mean() == pytest.approx(future["grade"].cat.codes.mean(), abs=0.06)
        chance = mean["needs_help"]
        errors = (chance - future["needs_help"].astype(float)).groupby(
            pd.cut(chance, [-1e-9, 0.1, 0.9, 1]), observed=True
        )
        assert errors.count().sum() == len(chance)
        assert_allclose(errors.mean(), 0, atol=0.1)


def test_intervals_of_a_number_with_few_levels_end_on_its_levels(small):
    rating = np.digitize(small.X["CDRSB"], [0.5, 2, 4]).astype(float)
    X = small.X[["age", "ventricles"]].assign(rating=rating)
    stager = TimeWarpRegressor(QuantileProgressionModel(covariates=["age"]))
    stager.fit(X, small.y, converted=small.converted)
    assert set(np.unique(stager.forecast(X, [1, 3])["rating"])) == {0, 1, 2, 3}


def test_draws_keep_to_grades_and_bounds_and_have_the_forecasts_mean(graded, new):
    X, model = mixed(new)[:40], graded.stager_
    draws, mean = model.sample(X, [1, 3], n_draws=1500, random_state=0), model.forecast_mean(X, [1, 3])
    assert draws.index.names == ["draw", "subject", "time"]
    assert set(draws["grade"]) == set(GRADES)
    assert draws["needs_help"].dtype == bool
    assert draws["capped"].max() == 6.5
    numbers = draws.assign(grade=draws["grade"].cat.codes).astype(float)
    assert_allclose((numbers.groupby(["subject", "time"]).mean() - mean) / numbers.std(), 0, atol=0.1)


def test_draws_lie_on_one_path_follow_the_seed_and_slow_down(joint, new):
    X = new.X[new.y.between(-3, 0)][:30]
    usual, again, halted = (joint.sample(X, [3, 3.1], 300, slowing, 0)["ADAS13"] for slowing in (0, 0, 1))
    assert usual.equals(again)
    errors = (usual - usual.groupby(["subject", "time"]).transform("mean")).to_numpy()
    assert np.corrcoef(errors[::2], errors[1::2])[0, 1] > 0.4
    now = joint.forecast_mean(X, 0)["ADAS13"].mean()
    assert abs(halted.mean() - now) < 0.2 * (usual.mean() - now)


def test_the_curves_hold_people_at_their_progress(joint, train):
    progress, rows = joint.transform(train.X)["progress"], train.visit >= 3
    curves = joint.curves(progress[rows], [0.05, 0.5, 0.95], {"age": train.X["age"][rows]})
    for name in ("hippocampus", "ventricles", "ADAS13"):
        values = train.X[name][rows].to_numpy()
        below = (values[:, None] < curves[name].to_numpy())[~np.isnan(values)].mean(axis=0)
        assert_allclose(below, [0.05, 0.5, 0.95], atol=0.05)


def test_the_curves_stay_monotone_ordered_and_bounded_at_any_progress(model):
    curves = model.curves([-1e6, *np.linspace(-30, 30, 61), 1e6], [0.01, 0.5, 0.99])
    assert curves["MMSE"].stack().between(0, 30).all()
    assert (np.diff(curves["hippocampus"], axis=1) > 0).all()
    assert (np.diff(curves["hippocampus"], axis=0) <= 1e-9).all()
    assert (np.diff(curves["ADAS13"], axis=0) >= -1e-9).all()


def test_a_tenth_of_the_tolerance_moves_progress_far_less_than_another_cohort_does(fitted, joint, small, new):
    finer = clone(fitted).set_params(tol=fitted.tol / 10).fit(small.X, small.y, converted=small.converted)
    assert fitted.converged_
    assert fitted.n_iter_ < finer.n_iter_ < finer.max_iter
    progress = fitted.transform(new.X)["progress"]
    by_stopping = (finer.transform(new.X)["progress"] - progress).abs().mean()
    by_sampling = (joint.transform(new.X)["progress"] - progress).abs().mean()
    assert by_stopping < by_sampling / 3  # which adds 5% to the error


@pytest.mark.parametrize("estimator", [lambda stager: stager, BoostedForecaster], ids=["joint", "boosted"])
def test_too_few_rounds_give_a_warning_and_a_worse_fit(fitted, small, new, estimator):
    with pytest.warns(ConvergenceWarning, match="Raise `max_iter`"):
        hasty = estimator(clone(fitted).set_params(max_iter=2)).fit(
            small.X, small.y, converted=small.converted
        )
    assert hasty.n_iter_ == 2
    assert not getattr(hasty, "stager_", hasty).converged_
    assert hasty.score_samples(new.X).mean() < fitted.score_samples(new.X).mean() - 0.1


def test_the_order_of_the_columns_changes_nothing(fitted, small, new):
    other = clone(fitted).fit(small.X.iloc[:, ::-1], small.y, converted=small.converted)
    assert_allclose(other.transform(new.X.iloc[:, ::-1]), fitted.transform(new.X), atol=0.01)
    assert_allclose(other.risk(new.X.iloc[:, ::-1], 3), fitted.risk(new.X, 3), atol=0.002)


def test_the_order_of_many_columns_changes_nothing(wide, small):
    X, model = wide
    other = clone(model).fit(X.iloc[:, ::-1], small.y)
    assert_allclose(other.transform(X.iloc[:, ::-1]), model.transform(X), atol=0.01)


def test_one_of_a_thousand_subjects_hardly_moves_a_risk(population):
    study = population(1000, 0)
    rest = study.X.index.get_level_values("subject") != study.y.query("event == 1").index[0][0]
    whole, without = (clone(study.stager).fit(study.X[rows], study.y[rows]) for rows in (slice(None), rest))
    assert_allclose(without.risk(study.X, [1, 3, 5]), whole.risk(study.X, [1, 3, 5]), atol=0.03)


def records(counts, seed):
    """Eight years of three markers with little noise, in as many visits as each subject is given."""
    rng = np.random.default_rng(seed)
    who, time = (
        np.repeat(np.arange(len(counts)), counts),
        np.concatenate([np.linspace(0, 8, n) for n in counts]),
    )
    progress = time - rng.uniform(1, 7, len(counts))[who]
    level, wave, phase = rng.normal(size=(3, len(counts), 3))[:, who]
    values = (
        3 * expit((progress[:, None] + [-1, 0, 1]) / 2)
        + 0.4 * level
        + 0.2 * wave * np.sin(time[:, None] + phase)
    )
    index = pd.MultiIndex.from_arrays([who, time], names=["subject", "time"])
    return pd.DataFrame(values + rng.normal(0, 0.05, values.shape), index, list("abc")), pd.Series(
        progress, index
    )


def errors_of(model, X, y):
    """Of staging, and of forecasts two years ahead."""
    time = X.index.get_level_values("time")
    future = X[(time > 5.9) & (time < 6.1)]
    median = model.forecast(X[time <= 4], future.index, 0.5).to_numpy()
    return np.array(
        [(model.predict(X, onset_seen=True) - y).abs().mean(), (median - future).abs().mean(axis=None)]
    )


def test_more_visits_do_not_make_errors_larger():
    def walks(n, seed):
        """The same people, whose levels follow the same random walks, seen `n` times."""
        X, y = records([401] * 60, seed)
        steps = np.random.default_rng(seed).normal(0, 0.2 * (8 / 400) ** 0.5, (60, 401, 3))
        rows = np.tile(np.isin(np.arange(401), np.linspace(0, 400, n).round()), 60)
        return (X + steps.cumsum(axis=1).reshape(-1, 3))[rows], y[rows]

    (X, y), errors = walks(21, 1), []
    for n in 61, 401:
        model, seen = TimeWarpRegressor().fit(*walks(n, 0)), walks(n, 1)[0]
        time = X.index.get_level_values("time")
        future, staged = X[time > 5.9], pd.Series(model.predict(seen, onset_seen=True), seen.index)
        median = model.forecast(seen[seen.index.get_level_values("time") <= 4], future.index, 0.5).to_numpy()
        errors.append([(staged[X.index] - y).abs().mean(), (median - future).abs().mean(axis=None)])
    assert (np.array(errors[1]) < 1.03 * np.array(errors[0])).all(), errors


def test_one_very_long_record_among_ordinary_ones_does_no_harm():
    without, beside = (
        errors_of(TimeWarpRegressor().fit(*records([9] * 100 + extra, 0)), *records([9] * 300, 1))
        for extra in ([9], [1600])
    )
    assert (beside < 1.1 * without).all(), (without, beside)


def test_misfit_is_uniform_for_people_like_those_in_training(model, new):
    p = model.misfit(new.X)
    assert stats.kstest(p, "uniform").statistic < 0.05
    assert (p < 0.01).mean() < 0.03
