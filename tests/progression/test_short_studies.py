"""The scale of time is the disease's, however briefly a study watches it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from skadprog import DiseaseCourseMixture, TimeWarpRegressor
from skadprog._numerics.course.severity import shared_variance
from skadprog._numerics.records import Records
from skadprog.cohort import label_onset

MIDDLES = np.array([-3, -1.5, 0, 1.5, 3])


def study(n, times, seed, onsets=(2, 4)):
    """Five markers of a disease that takes decades, and each visit's time since onset."""
    rng = np.random.default_rng(seed)
    since = np.array(times) - rng.normal(*onsets, (n, 1))
    values = 4.5 * expit((since[..., None] - MIDDLES) / 2.5)
    values += rng.normal(0, 0.8, (n, 1, 5)) + rng.normal(0, 0.3, values.shape)
    index = pd.MultiIndex.from_product([range(n), times], names=["subject", "time"])
    return pd.DataFrame(values.reshape(-1, 5), index).add_prefix("m"), pd.Series(since.ravel(), index)


def years_per_unit(model, X, since):
    return np.polyfit(model.transform(X)["progress"], since, 1)[0]


@pytest.mark.parametrize("times", [(0, 1.0), (0, 0.5, 1.0)])
def test_a_stager_of_one_year_counts_progress_in_years(times):
    X, since = study(800, times, 0)
    stager = TimeWarpRegressor().fit(X, label_onset(since.gt(0).map({False: "MCI", True: "AD"})))
    X, since = study(2000, times, 1)
    assert years_per_unit(stager, X, since) == pytest.approx(1, abs=0.15)
    assert since.between(*stager.predict_interval(X).to_numpy().T).mean() > 0.87


def population(n, times, seed):
    """People who enter free of a rare onset, with their outcome at the last visit."""
    X, since = study(n, times, seed, onsets=(12, 8))
    free = since.groupby("subject").transform("first") < 0
    at_end = since.groupby("subject").transform("last")
    outcome = pd.DataFrame({"event": (at_end > 0).astype(int), "duration": at_end.clip(upper=0) - since})
    return X[free], outcome[free], since[free]


@pytest.mark.parametrize("times", [(0, 1.0, 2.0), (0, 4.0)])
def test_people_whose_onset_lies_far_beyond_the_study_are_placed_there(times):
    X, outcome, _ = population(1600, times, 0)
    stager = TimeWarpRegressor().fit(X, outcome)
    X, _, since = population(2000, times, 1)
    assert years_per_unit(stager, X, since) == pytest.approx(1, abs=0.2)
    assert since.between(*stager.predict_interval(X).to_numpy().T).mean() > 0.87


def test_a_mixture_of_half_a_year_counts_progress_in_years():
    X, since = study(1000, (0, 0.5), 0)
    assert years_per_unit(DiseaseCourseMixture().fit(X), X, since) == pytest.approx(1, abs=0.2)


def test_what_markers_do_not_share_is_not_taken_for_the_disease():
    """Each of five markers is the disease plus a level with 9 times its variance. Their mean has 1 + 9/5."""
    n, rng = 20_000, np.random.default_rng(0)
    time = np.tile([0.0, 0.1], n)
    disease = rng.normal(size=n).repeat(2) + time
    z = (disease[:, None] + rng.normal(0, 3, (n, 5)).repeat(2, axis=0)) / np.sqrt(10)
    records = Records(z, np.empty((2 * n, 0)), time, counts=np.full(n, 2))
    shared = shared_variance(records, z, guide=np.full(2 * n, np.nan))
    assert shared == pytest.approx(1 / (1 + 9 / 5), abs=0.03)
    assert shared_variance(records, z[:, :1], guide=np.full(2 * n, np.nan)) == 1
