"""
Another disease: ALS, in months
===============================

Nothing in the estimators is about Alzheimer's disease. Here time is in months and the onset is death, so
nobody is seen after it. The cohort is invented, and its numbers are no guide to real patients.
"""

# %%
# Patients come every three months or so, until they die or leave the study.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skadprog import TimeWarpRegressor
from skadprog.plotting import ForecastDisplay, QuantileFanDisplay, RiskCalibrationDisplay

rng = np.random.default_rng(0)
n = 900
pace = rng.gamma(8, 1 / 8, n)
death = rng.gamma(4, 6, n)
leaves = rng.uniform(12, 60, n)
followed = np.minimum(death, leaves)
delays = np.column_stack([np.zeros(n), rng.uniform(-0.5, 0.5, (n, 19))])
schedule = 3 * np.arange(20) + delays
subject, visit = np.nonzero(schedule < followed[:, None])
month = schedule[subject, visit]
severity = np.exp(pace[subject] * (month - death[subject]) / 22)  # 1 at death


def noise(between, within):
    return rng.normal(0, between, n)[subject] + rng.normal(0, within, len(subject))


markers = {
    "ALSFRS-R": (48 - 30 * severity + noise(2.5, 1.5)).round().clip(0, 48),
    "FVC": 100 - 60 * severity**1.5 + noise(8, 5),
    "Weight change": -12 * severity + noise(2, 1.5),
}
X = pd.DataFrame(markers, pd.MultiIndex.from_arrays([subject, month], names=["subject", "time"]))

# %%
# The outcome says whether follow-up ended in death, and how long after each visit.
died = death < leaves
train = subject < 500
outcome = pd.DataFrame({"event": died[subject], "duration": followed[subject] - month}, X.index)
stager = TimeWarpRegressor(bounds={"ALSFRS-R": (0, 48)})
stager.fit(X[train], outcome[train])

units = {"ALSFRS-R": "points", "FVC": "% predicted", "Weight change": "%"}
labels = {"time_unit": "months", "units": units, "event_name": "death"}
QuantileFanDisplay.from_estimator(stager, X[train], outcome[train], **labels)

# %%
# A new patient's next year, from their first four visits.
patient = subject[~train & (visit == 7)][0]
ForecastDisplay.from_estimator(stager, X.loc[[patient]][:8], n_visits=4, horizon=12, **labels)

# %%
# Does the risk of death within 18 months of the first visit come true in new patients?
risk = stager.risk(X[~train & (visit == 0)], horizon=18)
RiskCalibrationDisplay.from_predictions(risk, followed[500:], died[500:], horizon=18, **labels)
plt.show()
