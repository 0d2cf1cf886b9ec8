"""A model moved to a cohort that is further from onset, and whose instruments read differently."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skadprog import BoostedForecaster, load
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort


@pytest.fixture(scope="module")
def boosted(population):
    study = population(500, 0)
    return BoostedForecaster(study.stager).fit(study.X, study.y)


@pytest.fixture(scope="module")
def joint(boosted):
    return boosted.stager_


@pytest.fixture(scope="module")
def halves(population):
    halves = [population(n, seed, delay=3, death=0.04) for n, seed in ((800, 1), (2000, 2))]
    for half in halves:
        half.X["early"] += 1
    return halves


def test_adapted_risks_come_true_in_the_new_cohort(model, halves):
    known, held = halves
    X, within = held.X[held.first], held.wait[held.first] <= 5
    onset, death = ((within & (held.event[held.first] == event)).mean() for event in (1, 2))
    assert model.risk(X, 5).mean() > onset + 0.1
    adapted = deepcopy(model).adapt(known.X, known.y)
    assert adapted.risk(X, 5).mean() == pytest.approx(onset, abs=0.02)
    assert adapted.risk(X, 5, event=2).mean() == pytest.approx(death, abs=0.03)


def test_levels_are_learned_without_onsets(model, halves, population):
    known, held = halves
    blank = held.X[held.first].assign(early=np.nan, late=np.nan, noise=np.nan)
    before, after = (
        each.forecast_mean(blank, 0)[["early", "late"]].mean()
        - held.X.loc[held.first, ["early", "late"]].mean()
        for each in (model, deepcopy(model).adapt(known.X))
    )
    study = population(500, 0)
    trained_on = study.X.loc[study.first, "early"]
    gap = trained_on.mean() - held.X.loc[held.first, "early"].mean()
    assert before["early"] == pytest.approx(gap, abs=3 * trained_on.sem())
    assert (after.abs() < 0.3 * abs(before["early"])).all()


def test_adapting_to_more_of_the_same_cohort_changes_little(joint, population):
    more = population(600, 3)
    moved = deepcopy(joint).adapt(more.X, more.y).risk(more.X, 5) - joint.risk(more.X, 5)
    assert moved.abs().mean() < 0.04


def test_a_failed_adapt_leaves_the_model_as_it_was(model, halves):
    copy, known = deepcopy(model), halves[0]
    with pytest.raises(ValueError, match="must be 0 for censored"):
        copy.adapt(known.X, known.y.assign(event=-1))
    pd.testing.assert_series_equal(copy.risk(known.X[:50], 3), model.risk(known.X[:50], 3))


@pytest.mark.parametrize("name", ["stager", "boosted"])
def test_a_model_of_the_first_format_adapts(name):
    model = load(Path(__file__).parents[1] / f"saving/models/format_1/{name}.skops")
    known, held = (make_cohort(n, random_state=n) for n in (400, 1500))
    X, X_held = (
        each.visits[model.feature_names_in_].eval("hippocampus = 0.8 * hippocampus") for each in (known, held)
    )
    onset, free = label_onset(known.visits), label_onset(held.visits)["converted"] == 0
    truth = (-held.truth["progress"] / held.truth["rate"] <= 3)[free]
    before = model.risk(X_held, 3)[free]
    after = model.adapt(X, onset["progress"], onset["converted"]).risk(X_held, 3)[free]
    waiting, happened = onset["converted"] == 0, -known.truth["progress"] / known.truth["rate"] <= 3
    assert model.risk(X, 3)[waiting].mean() == pytest.approx(happened[waiting].mean(), abs=0.025)
    assert ((after - truth) ** 2).mean() < 0.9 * ((before - truth) ** 2).mean()


@pytest.mark.parametrize(("n_subjects", "death"), [(1, 0.04), (5, 0), (20, 0.04)])
def test_a_few_people_move_the_risks_little_and_lose_no_event(mortal, population, n_subjects, death):
    model, X = mortal
    few = population(n_subjects, 5, death=death)
    for y in None, few.y:
        adapted = deepcopy(model).adapt(few.X, y)
        assert adapted.longest_horizon_ == model.longest_horizon_
        for event in 1, 2:
            assert adapted.risk(X, 5, event).mean() == pytest.approx(model.risk(X, 5, event).mean(), rel=0.2)


@pytest.fixture(scope="module")
def mortal(population):
    study = population(300, 0, death=0.04)
    return study.stager.fit(study.X, study.y), study.X[study.first]
