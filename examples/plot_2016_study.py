"""
Staging as in the 2016 study
============================

The study of Schmidt-Richberg et al. (2016) on simulated data: learn each marker's course from those who
convert to dementia, place everyone else on that course, then classify and forecast.
"""

# %%
# First, markers whose true curves are known. How well are they recovered?
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skadprog import AgeCorrection, QuantileProgressionModel, TimeWarpRegressor
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort, make_known_curves
from skadprog.metrics import density_area
from skadprog.progression import ProgressClassifier, join_onsets, naive_forecast

for sampling in ["uniform", "triangular", "longitudinal"]:
    study = make_known_curves(1000, sampling=sampling, random_state=0)
    fitted = QuantileProgressionModel().fit(study.visits, study.progress)
    distances = density_area(fitted, study.curves, np.linspace(-1500, 1500, 20))
    print(sampling, distances.round(2).to_dict())

# %%
# Now a clinic's cohort. Correct for the ageing of controls, align converters on their onset, rank markers.
cohort = make_cohort(450, random_state=0)
visits = cohort.visits
onset = label_onset(visits)
train = visits.index.get_level_values("subject") < 300
raw = visits[["age", *cohort.scores, *cohort.volumes]]
dx = visits["dx"]
X = AgeCorrection().fit(raw[train & (dx == "CN")]).transform(raw)
curves = QuantileProgressionModel().fit(X[train], onset["progress"][train])
print(curves.discriminability_.head(6).round(2))

# %%
# Stage new subjects from three yearly visits, and forecast the fourth.
visit = X.groupby("subject").cumcount()
past = X[~train & (visit < 3)]
future = X[~train & (visit == 3) & (dx != "CN")]
forecasts = {"naive": naive_forecast(past, future.index, X[train & (dx != "CN")])}
stagers = {
    "translation": TimeWarpRegressor(method="independent", warp="translation"),
    "affine": TimeWarpRegressor(method="independent"),
    "joint": TimeWarpRegressor(),
}
for name, stager in stagers.items():
    stager.fit(X[train], onset[train])
    forecasts[name] = stager.forecast(past, future.index, 0.5).droplevel("quantile", axis=1)
errors = pd.DataFrame({name: (forecast - future).abs().mean() for name, forecast in forecasts.items()})
print(errors.loc[["CDRSB", "MMSE", "FAQ", "hippocampus"]].round(2))
stages = stagers["joint"].transform(past).join(dx).groupby("subject").last()
print(stages.groupby("dx").median().round(2))

# %%
# Diagnose by thresholds on the progress that volumes alone point to.
classifier = ProgressClassifier(stagers["translation"])
classifier.fit(X.loc[train, cohort.volumes], dx[train], progress=onset[train])
accuracy = classifier.score(X.loc[~train, cohort.volumes], dx[~train])
print(classifier.stages_, classifier.thresholds_.round(1), f"accuracy {accuracy:.2f}")

# %%
# Those who convert from health to MCI carry the curves further back.
mci = label_onset(visits, before="CN", after="MCI")["progress"]
timeline = join_onsets(raw, mci, onset["progress"], covariates=["age"])
whole = QuantileProgressionModel().fit(X, timeline.progress)
bands = whole.quantile(np.linspace(*whole.progress_range_), [0.1, 0.5, 0.9])

figure, axes = plt.subplots(1, 3, figsize=(11, 3.5), layout="constrained")
for ax, marker in zip(axes, ["ADAS13", "hippocampus"], strict=False):
    ax.scatter(timeline.progress, X[marker], s=4, color="0.7")
    ax.fill_between(bands.index, bands[marker, 0.1], bands[marker, 0.9], alpha=0.3)
    ax.plot(bands[marker, 0.5])
    ax.axvline(-timeline.gap, color="0.3", linestyle=":", label="onset of MCI")
    ax.set(xlabel="years from onset of dementia", ylabel=marker)
axes[0].legend()
bins = np.histogram_bin_edges(stages["progress"], 20)
for label in classifier.stages_:
    axes[2].hist(stages.loc[stages["dx"] == label, "progress"], bins, alpha=0.6, label=label)
axes[2].set(xlabel="estimated progress (years)", ylabel="new subjects")
axes[2].legend()
plt.show()
