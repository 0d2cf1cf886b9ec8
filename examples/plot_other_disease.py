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

rng, n = np.random.default_rng(0), 900
pace, death, leaves = rng.gamma(8, 1 / 8, n), rng.gamma(4, 6, n), rng.uniform(12, 60, n)
schedule = 3 * np.arange(20) + np.c_[np.zeros(n), rng.uniform(-0.5, 0.5, (n, 19))]
who, visit = np.nonzero(schedule < np.minimum(death, leaves)[:, None])
month = schedule[who, visit]
severity = np.exp(pace[who] * (month - death[who]) / 22)  # 1 at death


def noise(between, within):
    return rng.normal(0, between, n)[who] + rng.normal(0, within, len(who))


markers = {
    "ALSFRS-R": (48 - 30 * severity + noise(2.5, 1.5)).round().clip(0, 48),
    "FVC": 100 - 60 * severity**1.5 + noise(8, 5),
    "Weight change": -12 * severity + noise(2, 1.5),
}
X = pd.DataFrame(markers, pd.MultiIndex.from_arrays([who, month], names=["subject", "time"]))

# %%
# The outcome says whether follow-up ended in death, and how long after each visit.
died, followed, train = death < leaves, np.minimum(death, leaves), who < 500
outcome = pd.DataFrame({"event": died[who], "duration": followed[who] - month}, X.index)
stager = TimeWarpRegressor(bounds={"ALSFRS-R": (0, 48)})
stager.fit(X[train], outcome[train])

labels = {"time_unit": "months", "units": {"ALSFRS-R": "points", "FVC": "% predicted", "Weight change": "%"}}
for ax in QuantileFanDisplay.from_estimator(stager, X[train], outcome[train], **labels).axes_:
    ax.set_xlabel("Time from death (months)")

# %%
# A new patient's next year, from their first four visits.
patient = who[~train & (visit == 7)][0]
ForecastDisplay.from_estimator(stager, X.loc[[patient]][:8], n_visits=4, horizon=12, **labels)

# %%
# Does the risk of death within 18 months of the first visit come true in new patients?
risk = stager.risk(X[~train & (visit == 0)], horizon=18)
RiskCalibrationDisplay.from_predictions(risk, followed[500:], died[500:], horizon=18, time_unit="months")
plt.show()
