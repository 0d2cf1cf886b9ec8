"""Metrics and scorers for repeated visits."""

from skadprog.metrics._curves import density_area, mean_curve_error
from skadprog.metrics._forecasts import forecast_coverage, forecast_error, forecast_pinball_loss
from skadprog.metrics._lead_time import LeadTime, lead_time
from skadprog.metrics._report import risk_report
from skadprog.metrics._risk import risk_auc, risk_brier_score
from skadprog.metrics._scorer import scorer
from skadprog.metrics._staging import staging_coverage, staging_error
from skadprog.metrics._subtypes import subtype_replication

__all__ = [
    "LeadTime",
    "density_area",
    "forecast_coverage",
    "forecast_error",
    "forecast_pinball_loss",
    "lead_time",
    "mean_curve_error",
    "risk_auc",
    "risk_brier_score",
    "risk_report",
    "scorer",
    "staging_coverage",
    "staging_error",
    "subtype_replication",
]
