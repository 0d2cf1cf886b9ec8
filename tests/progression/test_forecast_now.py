import pandas as pd

from skadprog import TimeWarpRegressor
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort

COLUMNS = ["age", "dx", "hippocampus", "ADAS13", "MMSE"]


def mean_error(seed, first):
    train = make_cohort(400, random_state=seed)
    bounds = {name: train.bounds[name] for name in ("ADAS13", "MMSE")}
    stager = TimeWarpRegressor(covariates=["age"], bounds=bounds)
    stager.fit(train.visits[COLUMNS], label_onset(train.visits))
    return (stager.forecast_mean(first, 0)["ADAS13"] - first["ADAS13"]).mean()


def test_a_forecast_of_the_visit_itself_averages_what_the_visit_measured():
    first = make_cohort(2000, random_state=11).visits[COLUMNS].groupby("subject").head(1).dropna()
    errors = pd.Series([mean_error(seed, first) for seed in range(4)])
    assert abs(errors.mean()) < 3 * errors.sem()
