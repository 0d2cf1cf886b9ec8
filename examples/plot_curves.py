"""
Progression curves
==================

Align converters on their onset, fit each marker's quantiles, rank the markers and check the fit.
"""

# %%
import matplotlib.pyplot as plt

from skadprog import QuantileProgressionModel
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort
from skadprog.plotting import AbnormalityDisplay, MarkerRankingDisplay, QuantileFanDisplay, WormDisplay

cohort = make_cohort(800, random_state=0)
healthy = cohort.visits["dx"] == "CN"
X = cohort.visits[["age", *cohort.scores, *cohort.volumes]]
progress = label_onset(cohort.visits)["progress"]
curves = QuantileProgressionModel(covariates=["age"], bounds=cohort.bounds).fit(X, progress)

units = dict.fromkeys(cohort.scores, "points") | dict.fromkeys(cohort.volumes, "ml")
QuantileFanDisplay.from_estimator(curves, X, progress, time_unit="years", units=units)

# %%
# Which markers tell early from late disease, and when does each become abnormal against the controls?
_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), width_ratios=[2, 3], layout="constrained")
MarkerRankingDisplay.from_estimator(curves, ax=left)
AbnormalityDisplay.from_estimator(
    curves, X, progress, reference=healthy, n_resamples=40, ax=right, time_unit="years"
)

# %%
# Where the curves fit, a worm is flat and stays mostly within its band.
WormDisplay.from_estimator(curves, X, progress, markers=["MMSE", "hippocampus", "ventricles"])
plt.show()
