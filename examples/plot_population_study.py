"""
A population study, with death and risk factors
===============================================

Older people are tested every two years, and a register tells who became demented and who died first.
Find what a gene does to the disease, and give each person a risk of dementia that allows for death.
"""

# %%
# The study is simulated. The gene brings onset three years sooner. Schooling only raises the test score.
# Everyone declines at the same rate.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skadprog import TimeWarpRegressor
from skadprog.cohort import label_outcome
from skadprog.model_selection import out_of_fold
from skadprog.plotting import CovariateEffectsDisplay, RiskCalibrationDisplay

rng = np.random.default_rng(0)
n = 800
age = rng.uniform(65, 85, n)
gene = rng.binomial(1, 0.3, n)
school = rng.binomial(1, 0.5, n)
onset = 12 - 0.4 * (age - 75) - 3 * gene + rng.normal(0, 5, n)  # years from entry
death = rng.exponential(25 * np.exp(-0.08 * (age - 75)))
ends = pd.DataFrame({"dementia": onset, "died": death, "well": rng.uniform(8, 14, n)})
people = pd.DataFrame({"age": age, "gene": gene, "school": school, "onset": onset})
people = people.assign(status=ends.idxmin(axis=1), futime=ends.min(axis=1), level=rng.normal(0, 1, n))

visits = people.reset_index(names="subject").merge(pd.DataFrame({"time": range(0, 14, 2)}), how="cross")
visits = visits.query("time < futime").eval("age = age + time")
decline = 12 / (1 + np.exp((visits["onset"] - visits["time"]) / 3))
visits["memory"] = 25 + 2 * visits["school"] + visits["level"] - decline + rng.normal(0, 1, len(visits))
visits = visits.set_index(["subject", "time"])

# %%
# The outcome says how each person's follow-up ended, and when. Death competes with dementia.
X = visits[["age", "gene", "school", "memory"]]
y = label_outcome(visits, "status", "futime", onset="dementia", competing="died")
stager = TimeWarpRegressor(covariates=["age", "gene", "school"]).fit(X, y)
print(stager.summary().round(2))
CovariateEffectsDisplay.from_estimator(stager, time_unit="years", event_name="dementia")

# %%
# Do the risks come true? Each person's risks at entry come from a model that was fitted without them.
entry = X.index.get_level_values("time") == 0
risk = out_of_fold(stager, X, y, cv=3, horizon=8)
RiskCalibrationDisplay.from_predictions(
    risk[entry], y["duration"][entry], y["event"][entry], horizon=8, time_unit="years", event_name="dementia"
)
plt.show()
