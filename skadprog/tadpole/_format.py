"""The columns of a submission."""

from skadprog.cohort._stages import ALZHEIMER

MONTHS = 60
CLASSES = list(ALZHEIMER)
SUBMISSION_KEYS = ["RID", "Forecast Month", "Forecast Date"]
PROBABILITIES = [f"{name} relative probability" for name in CLASSES]
TARGETS = {
    name: [name, f"{name} 50% CI lower", f"{name} 50% CI upper"] for name in ("ADAS13", "Ventricles_ICV")
}
FORECASTS = [*PROBABILITIES, *TARGETS["ADAS13"], *TARGETS["Ventricles_ICV"]]
