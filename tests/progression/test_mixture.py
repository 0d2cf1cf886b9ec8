"""Staging and subtypes with no onsets, against the truth of simulations."""

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import expit
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import Bunch

from skadprog import DiseaseCourseMixture, NormativeModel, SubjectKFold, TimeWarpRegressor, load, save
from skadprog.datasets import make_cohort
from skadprog.metrics import subtype_replication
from skadprog.plotting import AbnormalityDisplay, SubtypeDisplay

MIDDLES = np.array([[0.25, 0.4, 0.6, 0.75], [0.75, 0.6, 0.4, 0.25]])
HEIGHT, YEARS = 5, 10


def mean(stage, middles):
    return HEIGHT * (expit((stage[:, None] - middles) / 0.1) - expit(-middles / 0.1))


def simulate(seed, n=450, n_visits=1, second=0.35, copies=1, head=0.0):
    """A third are controls. Markers a to d rise in that order, or in the `second` subtype the other way."""
    rng, who, time = np.random.default_rng(seed), np.arange(n).repeat(n_visits), np.tile(range(n_visits), n)
    ill, subtype = who % 3 > 0, (rng.random(n) < second)[who] * 1
    stage = ill * (rng.random(n)[who] + time / YEARS)
    values = np.tile(mean(stage, MIDDLES[subtype]), copies)
    values += np.sqrt(0.5) * (rng.normal(size=(n, 4 * copies))[who] + rng.normal(size=values.shape))
    values += head * rng.normal(size=(n, 1))[who]
    names = [letter * (k + 1) for k in range(copies) for letter in "abcd"]
    X = pd.DataFrame(values, pd.MultiIndex.from_arrays([who, time], names=["subject", "time"]), names)
    middle = (stage > 0.25) & (stage < 0.75)
    return Bunch(X=X, dx=np.where(ill, "ill", "well"), ill=ill, subtype=subtype, stage=stage, middle=middle)


def mixture(n_subtypes=2, **settings):
    return DiseaseCourseMixture(n_subtypes, reference_label="well", n_init=3, **settings)


def accuracy(model, new, X=None):
    return (model.predict(new.X if X is None else X) == new.subtype)[new.middle].mean()


TRAIN, NEW = simulate(0), simulate(1, 900)


@pytest.fixture(scope="module")
def scanned():
    return mixture().fit(TRAIN.X, TRAIN.dx)


@pytest.fixture(scope="module")
def followed():
    train = simulate(2, 240, n_visits=3)
    return DiseaseCourseMixture(2, n_init=2).fit(train.X[train.ill])


def test_one_scan_each_gives_subtypes_their_shares_and_stages(scanned):
    assert accuracy(scanned, NEW) > 0.93
    assert_allclose(scanned.weights_, [0.65, 0.35], atol=0.08)
    assert np.abs(scanned.transform(NEW.X)["progress"] - NEW.stage)[NEW.ill].mean() < 0.08


def test_the_order_of_markers_is_found_with_intervals_around_the_truth(scanned):
    ordering, grid = scanned.ordering(), np.linspace(0, 1, 1001)
    assert ["".join(ordering.loc[k].index) for k in (0, 1)] == ["abcd", "dcba"]
    truth = np.tile(grid[(mean(grid, MIDDLES[0]) > 1).argmax(axis=0)], 2)
    assert_allclose(ordering["progress"], truth, atol=0.08)
    assert ((ordering["lower"] < truth) & (truth < ordering["upper"])).sum() >= 6
    narrow = scanned.ordering(0.5)
    assert (narrow["upper"] - narrow["lower"] < ordering["upper"] - ordering["lower"]).all()


def test_curves_are_each_subtypes_own(scanned):
    stages = np.array([0, 0.3, 0.5, 0.7])
    for subtype, middles in enumerate(MIDDLES):
        assert_allclose(scanned.curves(stages, 0.5, subtype=subtype), mean(stages, middles), atol=0.7)
    with pytest.raises(ValueError, match="subtype"):
        scanned.curves(0, 0.5, subtype=2)


def test_one_row_and_an_empty_row_are_answered(scanned):
    assert_allclose(scanned.predict_proba(NEW.X[5:6]), scanned.predict_proba(NEW.X)[5:6])
    assert_allclose(scanned.predict_proba(NEW.X[:1] * np.nan)[0], scanned.weights_, atol=0.03)


def test_a_model_of_single_visits_does_not_look_ahead(scanned):
    with pytest.raises(ValueError, match="Fit it on repeated visits"):
        scanned.forecast(NEW.X, 1)


def test_a_cohort_with_no_order_in_it_is_an_error_that_names_the_remedy():
    with pytest.raises(ValueError, match="nothing tells early from late"):
        DiseaseCourseMixture().fit(TRAIN.X)
    with pytest.raises(ValueError, match="DiseaseCourseMixture"):
        TimeWarpRegressor().fit(TRAIN.X, np.full(len(TRAIN.X), np.nan))


def test_a_mask_and_more_jobs_give_the_same_model(scanned):
    other = DiseaseCourseMixture(2, n_init=3, n_jobs=2)
    with parallel_config("threading"):
        other.fit(TRAIN.X, reference=~TRAIN.ill)
    assert_array_equal(other.predict_proba(NEW.X), scanned.predict_proba(NEW.X))
    assert_frame_equal(other.ordering(), scanned.ordering())
    assert not mixture(random_state=1).fit(TRAIN.X, TRAIN.dx).ordering().equals(scanned.ordering())


def test_a_saved_model_keeps_its_order(scanned, tmp_path):
    save(scanned, tmp_path / "model")
    assert_frame_equal(load(tmp_path / "model").ordering(), scanned.ordering())


@pytest.mark.parametrize(("second", "expected"), [(0.0, 1), (0.35, 2)])
@pytest.mark.filterwarnings("ignore:These subtypes are not distinct")
def test_a_search_counts_the_subtypes_and_takes_neither_severity_nor_head_size_for_one(second, expected):
    train = simulate(3, second=second, head=1.5)
    search = GridSearchCV(mixture(), {"n_subtypes": [1, 2]}, cv=SubjectKFold(3), refit=False)
    assert search.fit(train.X, train.dx).best_params_ == {"n_subtypes": expected}


def test_subtypes_are_not_grades_of_severity_or_head_size():
    train, new = simulate(4, head=2.0), simulate(5, 900, head=2.0)
    model = mixture().fit(train.X, train.dx)
    assert accuracy(model, new) > 0.9
    size = (new.X - mean(new.stage, MIDDLES[new.subtype])).mean(axis=1)
    for nuisance in (size, new.stage):
        assert abs(np.corrcoef(model.predict(new.X)[new.middle], nuisance[new.middle])[0, 1]) < 0.15


def test_grades_bounds_gaps_and_covariates_together():
    def measured(study):
        rng = np.random.default_rng(len(study.X))
        age, X = rng.uniform(50, 90, len(study.X)), study.X
        grades = pd.cut(X["a"], [-np.inf, 1, 2.5, 4, np.inf], labels=["none", "mild", "marked", "severe"])
        X = X.assign(
            a=grades, b=(20 - 3 * X["b"]).round().clip(0, 20), c=X["c"] + 0.2 * age, d=np.exp(X["d"])
        )
        return X.mask(rng.random(X.shape) < 0.1).assign(age=age)

    model = mixture(covariates=["age"], bounds={"b": (0, 20)}).fit(measured(TRAIN), TRAIN.dx)
    assert accuracy(model, NEW, X := measured(NEW)) > 0.88
    assert abs(np.corrcoef(model.transform(X)["progress"] - NEW.stage, X["age"])[0, 1]) < 0.15
    young, old = (model.curves(0, [0.5, 0.99], {"age": age}) for age in (60, 80))
    assert (old - young)["c", 0.5].item() == pytest.approx(4, abs=0.6)
    assert old["b", 0.99].item() == 20


def test_many_markers_tell_more():
    train, new = simulate(6, copies=8), simulate(7, copies=8)
    model = mixture().fit(train.X, train.dx)
    assert accuracy(model, new) > 0.98
    assert [name[0] for name in model.ordering().loc[1].index[[0, -1]]] == ["d", "a"]


def test_it_follows_a_normative_model_in_a_pipeline():
    cohort = make_cohort(900, max_visits=1, n_subtypes=2, random_state=0)
    X, dx = cohort.visits[["age", "sex", *cohort.volumes]], cohort.visits["dx"]
    norms = NormativeModel(covariates=["sex"], reference_label="CN")
    pipeline = make_pipeline(norms, DiseaseCourseMixture(2, reference_label="CN", n_init=3)).fit(X, dx)
    clear = (cohort.truth["progress"] > -4) & X["cortex"].notna()
    assert adjusted_rand_score(cohort.truth["subtype"][clear], pipeline.predict(X)[clear]) > 0.4
    assert subtype_replication(pipeline, X, dx, n_splits=1)["adjusted_rand"].item() > 0.3


def test_repeated_visits_alone_give_a_clock_and_surer_subtypes(followed):
    new = simulate(8, 600, n_visits=3)
    progress = followed.transform(new.X)["progress"]
    assert np.polyfit(YEARS * new.stage[new.middle], progress[new.middle], 1)[0] == pytest.approx(1, abs=0.3)
    assert abs(progress[new.ill].xs(0, level="time").median()) < 0.7
    right = followed.predict_proba(new.X)[np.arange(len(new.X)), new.subtype][new.ill].reshape(-1, 3)
    assert right[:, 2].mean() > right[:, 0].mean() > 0.75


def test_with_controls_and_repeated_visits_the_turns_lie_on_the_true_clock():
    train = simulate(11, 600, n_visits=3, second=0)
    model, grid = mixture(1).fit(train.X, train.dx), np.linspace(0, 1, 1001)
    truth = YEARS * (grid[(mean(grid, MIDDLES[0]) > 1).argmax(axis=0)] - 0.5)
    # The median patient of 400 is known to 0.25 years.
    assert_allclose(model.ordering()["progress"], truth, atol=3 * 0.25)
    # Everyone has the same rate, so none may seem twice as fast as another.
    rates = model.transform(train.X[train.ill])["rate"]
    assert rates.quantile(0.95) < 2 * rates.quantile(0.05)


def test_the_intervals_of_turns_allow_for_corners():
    """As in an event-based model, each marker goes straight from one SD to the next at random times."""
    rng, inside = np.random.default_rng(0), []
    for _ in range(5):
        stage = np.append(np.zeros(200), rng.random(400))
        events = np.sort(rng.permutation(18).reshape(6, 3) + 0.5) / 18
        curves = [np.interp(stage, [0, *times, 1], [0, 1, 2, 3, 5]) for times in events]
        X = pd.DataFrame(np.transpose(curves) + rng.normal(size=(600, 6))).add_prefix("m")
        found = DiseaseCourseMixture().fit(X, reference=stage == 0).ordering().loc[0].loc[X.columns]
        inside += [*((found["lower"] < events[:, 0]) & (events[:, 0] < found["upper"]))]
    assert np.mean(inside) > 0.9 - 2 * np.sqrt(0.09 / len(inside))


def test_forecasts_and_samples_follow_the_subjects_own_subtype(followed):
    new = simulate(9, 600, n_visits=4)
    past, later = (
        new.X[new.ill].drop([2, 3], level="time"),
        new.X[new.ill].xs(3, level="time", drop_level=False),
    )
    fan = followed.forecast(past, later.index)
    low, median, high = (fan.xs(q, axis=1, level="quantile") for q in (0.05, 0.5, 0.95))
    assert (median - later).abs().mean(axis=None) < 0.75 * np.abs(past.to_numpy()[1::2] - later).mean(
        axis=None
    )
    assert 0.85 < ((low < later) & (later < high)).mean(axis=None) < 0.95
    draws, slowed = (followed.sample(past[:40], 2, 300, slowing, random_state=0) for slowing in (0, 0.5))
    assert_allclose(
        draws.groupby(["subject", "time"]).mean(), followed.forecast_mean(past[:40], 2), atol=0.25
    )
    assert slowed.mean(axis=None) < draws.mean(axis=None) - 0.2


def test_real_subtypes_replicate_and_made_up_ones_do_not():
    real = subtype_replication(mixture(), TRAIN.X, TRAIN.dx, n_splits=2)
    assert real["agreement"].min() > 0.85
    none, model = simulate(10, second=0), DiseaseCourseMixture(2, n_init=3)
    made_up = subtype_replication(model, none.X, reference=~none.ill, n_splits=2)
    assert made_up["adjusted_rand"].mean() < 0.3 < 0.6 < real["adjusted_rand"].mean()
    with pytest.raises(ValueError, match="2 or more subtypes"):
        subtype_replication(mixture(1), TRAIN.X, TRAIN.dx)


def test_the_displays_draw_each_subtypes_true_course(scanned):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    display = SubtypeDisplay.from_estimator(scanned, ax=figure.add_subplot())
    assert [text.get_text() for text in display.axes_[1].get_yticklabels()] == list("dcba")
    for subtype, middles in enumerate(MIDDLES):
        curves = display.curves.loc[subtype][list("abcd")]
        assert np.abs(curves - mean(curves.index.to_numpy(), middles)).mean(axis=None) < 0.35
        shown = AbnormalityDisplay.from_estimator(scanned, subtype=subtype, ax=figure.add_subplot())
        shares, lower, upper = (each[list("abcd")] for each in (shown.shares, shown.lower, shown.upper))
        truth = norm.cdf(mean(shares.index.to_numpy(), middles) - norm.ppf(0.95))
        assert np.abs(shares - truth).mean(axis=None) < 0.05
        assert ((lower - 1e-3 < truth) & (truth < upper + 1e-3)).mean(axis=None) > 0.85
        # No wider than for a mean of this subtype's patients in one of the curve's seven segments, at the
        # steepest point of the share: the standard error is 1 / √(patients per segment).
        error = (TRAIN.ill & (TRAIN.subtype == subtype)).sum() ** -0.5 * 7**0.5
        assert 0.02 < (upper - lower).mean(axis=None) < 2 * norm.ppf(0.95) * error * norm.pdf(0)


def test_without_controls_markers_turn_abnormal_one_sd_after_the_mildest_visits():
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(300), range(4)], names=["subject", "time"])
    progress = rng.uniform(0, 12, 300).repeat(4) + index.get_level_values("time").to_numpy()
    years_per_sd = np.array([1.0, 2.0, 4.0])
    X = pd.DataFrame(progress[:, None] / years_per_sd + rng.normal(size=(1200, 3)), index).add_prefix(
        "marker "
    )
    model = DiseaseCourseMixture().fit(X)
    mildest = model.transform(X)["progress"].quantile(0.005)
    turns = model.ordering().loc[0].loc[X.columns]
    assert (turns["lower"] <= mildest + years_per_sd).all()
    assert (turns["upper"] >= mildest + years_per_sd).all()
    assert (turns["lower"] > mildest - 1).all()
