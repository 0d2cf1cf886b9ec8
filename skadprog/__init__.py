"""scikit-learn estimators for modelling slow diseases from repeated visits."""

from skadprog._saving import load, save
from skadprog.model_selection import SubjectKFold, SubjectShuffleSplit
from skadprog.normative import AgeCorrection, NormativeModel, NullModelResidualTransformer
from skadprog.preprocessing import HistoryFeatures
from skadprog.progression import (
    BoostedForecaster,
    DiseaseCourseMixture,
    ProgressClassifier,
    QuantileProgressionModel,
    TimeWarpRegressor,
)

__all__ = [
    "AgeCorrection",
    "BoostedForecaster",
    "DiseaseCourseMixture",
    "HistoryFeatures",
    "NormativeModel",
    "NullModelResidualTransformer",
    "ProgressClassifier",
    "QuantileProgressionModel",
    "SubjectKFold",
    "SubjectShuffleSplit",
    "TimeWarpRegressor",
    "load",
    "save",
]
__version__ = "0.3.0"
