"""
Healthy, MCI, dementia or dead
==============================

The chance of each stage over the next eight years, by the diagnosis at entry. The diagnosis is a graded
marker, and the onset is death. The cohort is invented, and is no guide to real patients.
"""

# %%
# People die some years into dementia, or of something else. A register follows them for ten years.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skadprog import TimeWarpRegressor
from skadprog.datasets import make_cohort
from skadprog.plotting import StageDisplay

rng = np.random.default_rng(0)
cohort = make_cohort(300, random_state=0)
entry = cohort.truth.groupby("subject").first()
progress_at_death = rng.gamma(8, 0.6, len(entry))
of_dementia = (progress_at_death - entry["progress"]) / entry["rate"]
death = np.minimum(of_dementia, rng.exponential(60, len(entry)))

visits = cohort.visits.join(death.rename("death")).query("time < death")
duration = visits["death"].clip(upper=10) - visits.eval("time")
outcome = pd.DataFrame({"event": visits["death"] < 10, "duration": duration})
X = visits[["age", "dx", "MMSE", "hippocampus"]]
stager = TimeWarpRegressor(covariates=["age"], bounds={"MMSE": (0, 30)}).fit(X, outcome)

# %%
# Each panel is the mean of a group of new people, from one visit each. A band's area is its mean time.
new = make_cohort(200, max_visits=1, random_state=1).visits[X.columns]
options = {"horizon": 8, "events": {1: "dead"}, "time_unit": "years"}
figure, axes = plt.subplots(1, 3, figsize=(12, 3.2), layout="constrained")
years = {}
for ax, (dx, group) in zip(axes, new.groupby("dx", observed=True), strict=True):
    years[dx] = StageDisplay.from_estimator(stager, group, "dx", ax=ax, **options).time_spent
    ax.set_title(f"{dx} at entry")
print(pd.DataFrame(years).round(1))

# %%
# Two people with the same diagnosis can have very different outlooks, since every marker counts.
risk = stager.risk(new[new["dx"] == "MCI"], horizon=8).droplevel("time")
figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
for ax, subject in zip(axes, [risk.idxmin(), risk.idxmax()], strict=True):
    StageDisplay.from_estimator(stager, new, "dx", subject=subject, ax=ax, **options)
    person = new.loc[subject].iloc[0]
    ax.set_title(f"MCI, MMSE {person['MMSE']:.0f}, hippocampus {person['hippocampus']:.1f} ml", fontsize=10)
plt.show()
