"""Subtypes are counted only where the cohort has a gap between them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from skadprog import DiseaseCourseMixture, TimeWarpRegressor
from skadprog.metrics import subtype_replication

N_CONTROLS = 150
ORDERS = np.array([np.roll(np.linspace(0.2, 0.8, 6), shift) for shift in (0, 2, 4)])


def scans(n_patients=300, shares=(1.0,), tilt=None, skewed=False):
    """One visit each, and who the controls are. `tilt` draws how deep each marker goes in each person."""
    rng, n = np.random.default_rng(0), N_CONTROLS + n_patients
    healthy = np.arange(n) < N_CONTROLS
    stage = ~healthy[:, None] * rng.random((n, 1))
    middles = ORDERS[rng.choice(len(shares), n, p=shares)]
    depth = 4 * np.exp(0 if tilt is None else 0.3 * tilt(rng, n))
    noise = (rng.gamma(2, size=(n, 6)) - 2) / 2**0.5 if skewed else rng.normal(size=(n, 6))
    values = depth * (expit((stage - middles) / 0.12) - expit(-middles / 0.12)) + noise
    return pd.DataFrame(values).add_prefix("region "), healthy


def along_one_axis(rng, n):
    return rng.normal(size=(n, 1)) * np.resize([1, -1], 6)


def evenly_along_one_axis(rng, n):
    return rng.uniform(-1.7, 1.7, (n, 1)) * np.resize([1, -1], 6)


def each_its_own(rng, n):
    return rng.normal(size=(n, 6))


def fitted(n_subtypes, **design):
    X, healthy = scans(**design)
    return DiseaseCourseMixture(n_subtypes, n_init=3).fit(X, reference=healthy)


@pytest.mark.parametrize(
    "design",
    [
        {"tilt": along_one_axis},
        {"tilt": evenly_along_one_axis},
        {"tilt": each_its_own},
        {"skewed": True, "n_patients": 1000},
    ],
    ids=["continuum", "plateau", "scattered", "skewed"],
)
def test_one_course_is_not_split(design):
    assert fitted("auto", **design).n_subtypes_ == 1


def test_three_subtypes_are_counted_and_are_those_of_that_number():
    shares = [0.5, 0.3, 0.2]
    counted, told = (fitted(n_subtypes, n_patients=400, shares=shares) for n_subtypes in ("auto", 3))
    assert counted.n_subtypes_ == 3
    assert_allclose(counted.weights_, shares, atol=3 * np.sqrt(0.25 / 400))
    assert_allclose(counted.weights_, told.weights_)


def test_the_halves_of_a_continuum_are_said_to_be_so():
    with pytest.warns(UserWarning, match='not distinct: 0 and 1.*n_subtypes="auto"'):
        assert fitted(2, tilt=along_one_axis).n_subtypes_ == 2


def test_only_the_subtypes_that_split_a_real_one_are_named():
    X, healthy = scans(shares=[0.7, 0.3])
    with pytest.warns(UserWarning, match=r"not distinct: \d and \d\. ") as caught:
        model = DiseaseCourseMixture(3, n_init=3).fit(X, reference=healthy)
    rare = model.predict(pd.DataFrame([4 * expit((0.5 - ORDERS[1]) / 0.12)], columns=X.columns)).item()
    assert str(rare) not in str(caught[0].message)


@pytest.mark.parametrize("seed", [0, 7])  # in these, noise in the last rounds could sway the held-out curves
def test_the_stager_counts_them_too(seed):
    rng = np.random.default_rng(seed)
    stage = rng.random(300)
    values = 4 * expit((stage[:, None] - ORDERS[rng.integers(2, size=300)]) / 0.12) + rng.normal(
        size=(300, 6)
    )
    assert TimeWarpRegressor(n_subtypes="auto", n_init=3).fit(values, 10 * stage - 5).n_subtypes_ == 2


def test_other_words_and_replication_of_an_unknown_number_are_refused():
    with pytest.raises(ValueError, match="whole number or \"auto\"; got 'best'"):
        fitted("best")
    X, healthy = scans()
    with pytest.raises(ValueError, match="`n_subtypes_` that it found"):
        subtype_replication(DiseaseCourseMixture("auto"), X, reference=healthy)
