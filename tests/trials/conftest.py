import pytest

from skadprog import QuantileProgressionModel, TimeWarpRegressor
from skadprog.cohort import label_onset


@pytest.fixture(scope="package")
def stager(cohort):
    curves = QuantileProgressionModel(covariates=["age"], bounds={"MMSE": (0, 30)})
    X = cohort.visits[["age", "ADAS13", "MMSE", "hippocampus"]]
    return TimeWarpRegressor(curves).fit(X, **label_onset(cohort.visits))
