"""Figures, as scikit-learn `Display` objects (extra: plot)."""

from skadprog.plotting._abnormality import AbnormalityDisplay
from skadprog.plotting._ageing import AgeingDisplay
from skadprog.plotting._atlas import AtlasDisplay
from skadprog.plotting._calibration import IntervalCalibrationDisplay, RiskCalibrationDisplay
from skadprog.plotting._curves import MarkerRankingDisplay, QuantileFanDisplay
from skadprog.plotting._decision import DecisionCurveDisplay
from skadprog.plotting._effects import CovariateEffectsDisplay
from skadprog.plotting._forecast import ForecastDisplay
from skadprog.plotting._groups import ProgressByGroupDisplay
from skadprog.plotting._patient import PatientDisplay
from skadprog.plotting._posterior import PosteriorDisplay
from skadprog.plotting._stages import StageDisplay
from skadprog.plotting._subtypes import SubtypeDisplay
from skadprog.plotting._trials import EnrichmentDisplay, TreatmentEffectDisplay
from skadprog.plotting._worm import WormDisplay

__all__ = [
    "AbnormalityDisplay",
    "AgeingDisplay",
    "AtlasDisplay",
    "CovariateEffectsDisplay",
    "DecisionCurveDisplay",
    "EnrichmentDisplay",
    "ForecastDisplay",
    "IntervalCalibrationDisplay",
    "MarkerRankingDisplay",
    "PatientDisplay",
    "PosteriorDisplay",
    "ProgressByGroupDisplay",
    "QuantileFanDisplay",
    "RiskCalibrationDisplay",
    "StageDisplay",
    "SubtypeDisplay",
    "TreatmentEffectDisplay",
    "WormDisplay",
]
