"""The tag under which each of our classes is saved. A file can make no other object of ours.

A class may move or be renamed, and gain a field that has a default: its tag stays. For any other change,
raise the number in its tag and give the old tag a function in `migrations`.
"""

from skadprog._numerics.ageing.change import Change
from skadprog._numerics.ageing.mixed import MixedModels
from skadprog._numerics.ageing.norms import Norms
from skadprog._numerics.ageing.pls import PLS
from skadprog._numerics.ageing.sites import Sites
from skadprog._numerics.curves import Curves
from skadprog._numerics.scales import Scales
from skadprog._numerics.splines import Spline
from skadprog._numerics.staging.calibration import QuantileMap, RiskMap
from skadprog._numerics.staging.independent import IndependentWarps
from skadprog._numerics.staging.joint.answers import JointWarps
from skadprog._numerics.staging.joint.blocks import Blocks
from skadprog._numerics.staging.joint.filter import Dynamics
from skadprog._numerics.staging.joint.forecast_map import ForecastMap
from skadprog._numerics.staging.joint.model import JointModel
from skadprog._numerics.staging.joint.onset_times import OnsetTimes
from skadprog._numerics.staging.joint.scores import NormalScores
from skadprog._numerics.staging.runner import Runner
from skadprog._numerics.staging.warps import WarpGrid
from skadprog._table.columns import Columns
from skadprog._table.covariates import Covariates
from skadprog._table.drift import Drift
from skadprog._table.units import Sizes
from skadprog.atlas import ProgressionAtlas
from skadprog.metrics._scorer import Scorer
from skadprog.model_selection import SubjectKFold, SubjectShuffleSplit
from skadprog.normative import AgeCorrection, NormativeModel, NullModelResidualTransformer
from skadprog.normative._null_model import NullModel
from skadprog.progression import (
    BoostedForecaster,
    ProgressClassifier,
    QuantileProgressionModel,
    TimeWarpRegressor,
)
from skadprog.progression._boosting.corrections import ForecastCorrection, RiskCorrection, StagingCorrection
from skadprog.progression._boosting.stack import Stack

CLASSES: dict[str, type] = {
    # Estimators, and what a search holds
    "AgeCorrection/1": AgeCorrection,
    "BoostedForecaster/1": BoostedForecaster,
    "NormativeModel/1": NormativeModel,
    "NullModelResidualTransformer/1": NullModelResidualTransformer,
    "ProgressClassifier/1": ProgressClassifier,
    "ProgressionAtlas/1": ProgressionAtlas,
    "QuantileProgressionModel/1": QuantileProgressionModel,
    "Scorer/1": Scorer,
    "SubjectKFold/1": SubjectKFold,
    "SubjectShuffleSplit/1": SubjectShuffleSplit,
    "TimeWarpRegressor/1": TimeWarpRegressor,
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
    # Staging
    "Blocks/1": Blocks,
    "Dynamics/1": Dynamics,
    "ForecastMap/1": ForecastMap,
    "IndependentWarps/1": IndependentWarps,
    "JointModel/1": JointModel,
    "JointWarps/1": JointWarps,
    "NormalScores/1": NormalScores,
    "OnsetTimes/1": OnsetTimes,
    "QuantileMap/1": QuantileMap,
    "RiskMap/1": RiskMap,
    "Runner/1": Runner,
    "WarpGrid/1": WarpGrid,
    # Boosting
    "ForecastCorrection/1": ForecastCorrection,
    "RiskCorrection/1": RiskCorrection,
    "Stack/1": Stack,
    "StagingCorrection/1": StagingCorrection,
}
