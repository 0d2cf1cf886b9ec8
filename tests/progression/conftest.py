from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from skadprog import BoostedForecaster, QuantileProgressionModel, TimeWarpRegressor
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort


def _study(n_subjects, seed):
    cohort = make_cohort(n_subjects, random_state=seed)
    onset = label_onset(cohort.visits)
    return SimpleNamespace(
        X=cohort.visits[["age", "hippocampus", "ventricles", *cohort.scores]],
        y=onset["progress"],
        converted=onset["converted"],
        dx=cohort.visits["dx"],
        truth=cohort.truth,
        visit=cohort.visits.groupby("subject").cumcount(),
        curves=QuantileProgressionModel(covariates=["age"], bounds=cohort.bounds),
    )


@pytest.fixture(scope="session")
def train():
    return _study(500, 10)


@pytest.fixture(scope="session")
def new():
    return _study(600, 11)


@pytest.fixture(scope="session")
def small():
    return _study(140, 12)


@pytest.fixture(scope="session")
def boosted(train):
    return BoostedForecaster(TimeWarpRegressor(train.curves)).fit(train.X, train.y, converted=train.converted)


@pytest.fixture(scope="session")
def joint(boosted):
    return boosted.stager_


@pytest.fixture(scope="session")
def independent(train):
    return TimeWarpRegressor(train.curves, method="independent").fit(train.X, train.y)


def _population(n_subjects, seed, *, delay=0.0, death=0.0):
    """A study in which follow-up outlasts the visits, and people may die before their onset.

    Each unit of `gene` brings onset 1.5 years sooner. `school` only shifts a marker. `noise` tells nothing.
    """
    rng = np.random.default_rng(seed)
    gene, school = rng.binomial(2, 0.4, n_subjects), rng.normal(size=n_subjects)
    onset, rate = delay + 3 + rng.gamma(2, 4, n_subjects) - 1.5 * gene, rng.gamma(12, 1 / 12, n_subjects)
    dies, leaves = rng.exponential(1 / (death + 1e-12), n_subjects), rng.uniform(4, 14, n_subjects)
    ends = np.array([leaves, onset, dies])
    schedule = 1.5 * np.arange(5) + np.c_[np.zeros(n_subjects), rng.uniform(-0.3, 0.3, (n_subjects, 4))]
    who, visit = np.nonzero(schedule < ends.min(axis=0)[:, None])
    time = schedule[who, visit]
    course = 4 * expit(((rate[who] * (time - onset[who]))[:, None] + [5, 2]) / 2.5)
    values = course + rng.normal(0, 0.35, (n_subjects, 2))[who] + 0.25 * rng.standard_t(6, course.shape)
    index = pd.MultiIndex.from_arrays([who, time], names=["subject", "time"])
    markers = {"early": values[:, 0] + 0.5 * school[who], "late": np.exp(values[:, 1] / 2)}
    X = pd.DataFrame(markers, index).assign(
        noise=rng.normal(size=len(who)), gene=gene[who], school=school[who]
    )
    return SimpleNamespace(
        X=X,
        y=pd.DataFrame({"event": ends.argmin(axis=0)[who], "duration": ends.min(axis=0)[who] - time}, index),
        # What comes first, and when, had nobody left.
        event=pd.Series(1 + (dies < onset)[who], index),
        wait=pd.Series(np.minimum(onset, dies)[who] - time, index),
        first=visit == 0,
        stager=TimeWarpRegressor(QuantileProgressionModel(covariates=["gene", "school"])),
    )


@pytest.fixture(scope="session")
def population():
    return _population


@pytest.fixture(params=["joint", "boosted"])
def model(request):
    return request.getfixturevalue(request.param)
