"""The course of the disease: curves, staging, forecasts and risk."""

from skadprog.progression._boosting.forecaster import BoostedForecaster
from skadprog.progression._classifier import ProgressClassifier
from skadprog.progression._curves import QuantileProgressionModel
from skadprog.progression._mixture import DiseaseCourseMixture
from skadprog.progression._naive import naive_forecast
from skadprog.progression._time_warp import TimeWarpRegressor
from skadprog.progression._timeline import Timeline, join_onsets

__all__ = [
    "BoostedForecaster",
    "DiseaseCourseMixture",
    "ProgressClassifier",
    "QuantileProgressionModel",
    "TimeWarpRegressor",
    "Timeline",
    "join_onsets",
    "naive_forecast",
]
