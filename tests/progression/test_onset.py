"""`predict` and `risk` tell one story of onset, from whichever form the labels and settings take."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score

from skadprog import QuantileProgressionModel, SubjectKFold, TimeWarpRegressor
from skadprog.metrics import risk_brier_score, staging_error
from skadprog.model_selection import out_of_fold
from skadprog.progression import ProgressClassifier


def table(study):
    return pd.DataFrame({"progress": study.y, "converted": study.converted})


@pytest.fixture(scope="module")
def stager(small):
    return TimeWarpRegressor(covariates=["age"], bounds=small.curves.bounds).fit(small.X, table(small))


def test_the_stagers_own_settings_and_the_table_of_labels_give_the_same_model(stager, small):
    other = TimeWarpRegressor(small.curves).fit(small.X, small.y, converted=small.converted)
    assert_array_equal(stager.risk(small.X, 3), other.risk(small.X, 3))
    assert stager.model_.covariates == ["age"]


def test_the_table_of_labels_is_a_y_everywhere(stager, small):
    X, y, quick = small.X, table(small), TimeWarpRegressor(covariates=["age"], method="independent")
    assert_array_equal(*(cross_val_score(quick, X, each, cv=SubjectKFold(2)) for each in (y, small.y)))
    assert_array_equal(*(out_of_fold(quick, X, each, "predict", 2) for each in (y, small.y)))
    assert staging_error(stager, X, y) == staging_error(stager, X, small.y)
    with_column = risk_brier_score(stager, X, small.y, horizon=2, converted=small.converted)
    assert risk_brier_score(stager, X, y, horizon=2) == with_column
    classifiers = (ProgressClassifier(quick).fit(X, small.dx, **given) for given in ({"progress": y}, y))
    assert_array_equal(*(each.thresholds_ for each in classifiers))


def test_a_setting_or_a_label_that_is_given_twice_is_an_error(small):
    with pytest.raises(ValueError, match="`covariates` is given both"):
        TimeWarpRegressor(QuantileProgressionModel(["age"]), covariates=["age"]).fit(small.X, small.y)
    with pytest.raises(ValueError, match="leave out the argument"):
        TimeWarpRegressor().fit(small.X, table(small), converted=small.converted)


def test_for_someone_free_of_onset_the_quantiles_are_those_of_the_risk(model, new):
    X = new.X[new.converted == 0][:300]
    ends = model.predict_interval(X, 0.6, converted=0)
    assert (ends < 0).all(axis=None)
    for wait, risk in (-ends["upper"], 0.2), (-model.predict(X, 0), 0.5), (-ends["lower"], 0.8):
        rows = np.asarray(wait < model.longest_horizon_)
        assert rows.sum() > 20
        assert_allclose(np.diag(model.risk(X, wait[rows]).to_numpy()[rows]), risk, atol=1e-6)


def test_intervals_reach_beyond_follow_up_for_those_who_are_further_from_onset(joint, new):
    truth, free = new.truth["progress"] / new.truth["rate"], new.converted == 0
    far = free & truth.between(-3 * joint.longest_horizon_, -joint.longest_horizon_)
    ends = joint.predict_interval(new.X, converted=new.converted)
    assert truth.between(ends["lower"], ends["upper"])[far].mean() > 0.8


def test_what_is_known_so_far_bounds_the_onset(model, new):
    first_ill = new.X.index.get_level_values("time").to_series(new.X.index).where(new.converted == 1)
    time = new.X.index.get_level_values("time")
    last_free = time.to_series(new.X.index).where(new.converted == 0).groupby("subject").ffill()
    ill = (new.converted == 1) & last_free.notna()
    for seen in False, True:
        ends = model.predict_interval(new.X, converted=table(new), onset_seen=seen)[ill]
        assert (ends["lower"] >= (time - first_ill.groupby("subject").cummin())[ill] - 1e-9).all()
        assert (ends["upper"] <= (time - last_free)[ill] + 1e-9).all()
    assert (model.predict(new.X[:100], converted=1) >= 0).all()


def test_an_answer_uses_no_later_diagnosis(joint, new):
    early = new.visit < 2
    assert_allclose(joint.predict(new.X, new.converted)[early], joint.predict(new.X[early], new.converted))


def test_the_published_method_refuses_what_it_cannot_use(independent, small):
    with pytest.raises(ValueError, match="can use `converted`"):
        independent.predict(small.X, converted=0)
    with pytest.raises(ValueError, match="has subtypes"):
        clone(independent).set_params(n_subtypes=2).fit(small.X, small.y)


def test_predict_reaches_as_far_back_as_the_markers_do():
    """A deposit grows steadily in half of the people. Three scans in four years see few of them pass 20."""
    rng, index = np.random.default_rng(0), pd.MultiIndex.from_product([range(500), [0.0, 2, 4]])
    since = np.where(np.arange(500) % 2, rng.uniform(-6, 18, 500), -50).repeat(3) + index.get_level_values(1)
    level = np.maximum(20 + 4 * rng.lognormal(0, 0.15, 500).repeat(3) * since, 0)
    X = pd.DataFrame({"deposit": level + rng.normal(0, 4, 1500)}, index.set_names(["subject", "time"]))
    since = pd.Series(since, X.index)
    seen = since.groupby("subject").transform("first").between(-4, 0)
    model = TimeWarpRegressor().fit(X, since.where(seen), converted=since > 0)
    long_ago, ends = since > 8, model.predict_interval(X)
    assert (model.predict(X) - since)[long_ago].abs().mean() < 0.2 * since[long_ago].mean()
    assert since.between(ends["lower"], ends["upper"])[long_ago].mean() > 0.8


def two_subtypes(n, seed):
    """Markers a and b move long before onset, and c and d around it. In a third of people they swap."""
    rng, time = np.random.default_rng(seed), np.tile(np.arange(4.0), n)
    subtype, onset = (rng.random(n) < 0.35).repeat(4), rng.uniform(0.5, 9, n).repeat(4)
    progress = rng.lognormal(0, 0.25, n).repeat(4) * (time - onset)
    middles = np.where(subtype[:, None], [1, 0, -5, -7], [-7, -5, 0, 1])
    values = 4 * expit((progress[:, None] - middles) / 1.5) + rng.normal(0, 0.4, (4 * n, 4))
    index = pd.MultiIndex.from_arrays([np.arange(n).repeat(4), time], names=["subject", "time"])
    X = pd.DataFrame(values + rng.normal(0, 0.5, (n, 4)).repeat(4, axis=0), index, list("abcd"))
    return (
        X,
        pd.DataFrame({"event": 1 * (onset < 6), "duration": np.minimum(onset, 6) - time}, index),
        subtype,
    )


def test_the_stager_finds_subtypes_and_its_risks_use_them():
    (X, y, _), (X_new, y_new, subtype) = two_subtypes(300, 0), two_subtypes(1000, 1)
    one, two = (TimeWarpRegressor(n_subtypes=k, n_init=3).fit(X, y) for k in (1, 2))
    assert adjusted_rand_score(subtype[3::4], two.predict_subtype_proba(X_new)[3::4].argmax(axis=1)) > 0.8
    assert_allclose(two.weights_, [0.65, 0.35], atol=3 * np.sqrt(0.65 * 0.35 / 300))
    assert [set(two.ordering().loc[k].index[:2]) for k in (0, 1)] == [{"a", "b"}, {"c", "d"}]
    assert two.curves(-3, 0.5, subtype=1)["d", 0.5].item() > two.curves(-3, 0.5)["d", 0.5].item() + 2
    assert_allclose(two.posterior(X_new[:8]).sum(axis=1), 1)
    assert risk_brier_score(two, X_new, y_new, horizon=2) <= risk_brier_score(one, X_new, y_new, horizon=2)


@pytest.mark.parametrize("factor", [10, 0.1])
@pytest.mark.parametrize("visit", [0, 2])
def test_a_typing_slip_is_forgotten_by_the_later_visits(joint, new, visit, factor):
    slipped = new.X.assign(hippocampus=new.X["hippocampus"] * np.where(new.visit == visit, factor, 1))
    chosen = new.X.index.get_level_values("subject") % 5 == 0
    slipped = slipped.where(pd.Series(chosen, new.X.index), new.X, axis=0)
    moved = (joint.risk(slipped, 3) - joint.risk(new.X, 3))[chosen & (new.visit > visit + 1)]
    assert moved.abs().mean() < 0.05


def test_one_slip_in_a_hundred_hardly_worsens_the_risks(population):
    study, others = population(500, 0), population(3000, 1)
    model = study.stager.fit(study.X, study.y)
    slips = np.random.default_rng(0).choice([1, 10, 0.1], len(others.X), p=[0.99, 0.005, 0.005])
    tables = others.X, others.X.assign(late=others.X["late"] * slips)
    clean, slipped = (risk_brier_score(model, X, others.y, horizon=3) for X in tables)
    assert slipped < 1.03 * clean
