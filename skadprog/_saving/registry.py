"""The tag under which each of our classes is saved. A file can make no other object of ours.

A class may move or be renamed, and gain a field that has a default: its tag stays. For any other change,
raise the number in its tag and give the old tag a function in `migrations`.
"""

from skadprog._numerics.ageing.change import Change
from skadprog._numerics.ageing.mixed import MixedModels
from skadprog._numerics.ageing.norms import Norms
from skadprog._numerics.ageing.pls import PLS
from skadprog._numerics.ageing.sites import Sites
from skadprog._numerics.backtest import Backtest, Features
from skadprog._numerics.calibration.calibrated import Calibrated
from skadprog._numerics.calibration.forecasts import ForecastMap
from skadprog._numerics.calibration.grades import GradeMap
from skadprog._numerics.calibration.hazards import Hazards
from skadprog._numerics.calibration.onset_times import OnsetTimes
from skadprog._numerics.calibration.quantiles import QuantileMap
from skadprog._numerics.calibration.shift import Shift
from skadprog._numerics.calibration.stager import Stager
from skadprog._numerics.calibration.strata import Strata
from skadprog._numerics.calibration.threshold import Threshold
from skadprog._numerics.course.covariances import Covariances
from skadprog._numerics.course.dynamics import Dynamics
from skadprog._numerics.course.effects import Estimates
from skadprog._numerics.course.events import Events
from skadprog._numerics.course.factors import Factors
from skadprog._numerics.course.grid import Layout
from skadprog._numerics.course.markers import Markers
from skadprog._numerics.course.model import Course
from skadprog._numerics.course.prior import Prior
from skadprog._numerics.course.states import States
from skadprog._numerics.curves import Curves
from skadprog._numerics.fitting import Findings
from skadprog._numerics.independent import IndependentWarps
from skadprog._numerics.runner import Runner
from skadprog._numerics.scales import Scales
from skadprog._numerics.splines import Spline
from skadprog._saving.stand_ins import LogisticHazards, TabulatedPrior
from skadprog._table.columns import Columns
from skadprog._table.covariates import Covariates
from skadprog._table.drift import Drift
from skadprog._table.units import Sizes
from skadprog.atlas import ProgressionAtlas
from skadprog.metrics._scorer import Scorer
from skadprog.model_selection import SubjectKFold, SubjectShuffleSplit
from skadprog.normative import AgeCorrection, NormativeModel, NullModelResidualTransformer
from skadprog.normative._null_model import NullModel
from skadprog.preprocessing import HistoryFeatures
from skadprog.progression import (
    BoostedForecaster,
    DiseaseCourseMixture,
    ProgressClassifier,
    QuantileProgressionModel,
    TimeWarpRegressor,
)
from skadprog.progression._boosting.boosted import Boosted
from skadprog.progression._boosting.corrections import ForecastCorrection, RiskCorrection, StagingCorrection
from skadprog.progression._boosting.stack import Stack
from skadprog.progression._fitted import FittedCourse, FollowUp

CLASSES: dict[str, type] = {
    # Estimators, and what a search holds
    "AgeCorrection/1": AgeCorrection,
    "BoostedForecaster/3": BoostedForecaster,
    "DiseaseCourseMixture/2": DiseaseCourseMixture,
    "HistoryFeatures/1": HistoryFeatures,
    "NormativeModel/1": NormativeModel,
    "NullModelResidualTransformer/1": NullModelResidualTransformer,
    "ProgressClassifier/2": ProgressClassifier,
    "ProgressionAtlas/1": ProgressionAtlas,
    "QuantileProgressionModel/2": QuantileProgressionModel,
    "Scorer/1": Scorer,
    "SubjectKFold/1": SubjectKFold,
    "SubjectShuffleSplit/1": SubjectShuffleSplit,
    "TimeWarpRegressor/3": TimeWarpRegressor,
    # Columns
    "Columns/1": Columns,
    "Covariates/1": Covariates,
    "Drift/1": Drift,
    "Sizes/1": Sizes,
    # Curves
    "Curves/1": Curves,
    "Scales/1": Scales,
    "Spline/1": Spline,
    # Healthy ageing
    "Change/1": Change,
    "MixedModels/1": MixedModels,
    "Norms/1": Norms,
    "NullModel/1": NullModel,
    "PLS/1": PLS,
    "Sites/1": Sites,
    # The course of the disease
    "Course/1": Course,
    "Covariances/1": Covariances,
    "Dynamics/3": Dynamics,
    "Estimates/1": Estimates,
    "Events/1": Events,
    "Factors/1": Factors,
    "Findings/1": Findings,
    "FittedCourse/1": FittedCourse,
    "FollowUp/1": FollowUp,
    "IndependentWarps/1": IndependentWarps,
    "Layout/1": Layout,
    "Markers/2": Markers,
    "Prior/2": Prior,
    "Runner/1": Runner,
    "WarpGrid/1": States,
    # Its calibration
    "Backtest/1": Backtest,
    "BacktestFeatures/1": Features,
    "Calibrated/2": Calibrated,
    "ForecastMap/2": ForecastMap,
    "GradeMap/1": GradeMap,
    "Hazards/2": Hazards,
    "OnsetTimes/3": OnsetTimes,
    "QuantileMap/1": QuantileMap,
    "Shift/2": Shift,
    "Stager/2": Stager,
    "Strata/1": Strata,
    "Threshold/2": Threshold,
    # Boosting
    "Boosted/2": Boosted,
    "ForecastCorrection/2": ForecastCorrection,
    "RiskCorrection/1": RiskCorrection,
    "Stack/1": Stack,
    "StagingCorrection/1": StagingCorrection,
    # What stands in for parts of old models
    "LogisticHazards/1": LogisticHazards,
    "TabulatedPrior/1": TabulatedPrior,
}
