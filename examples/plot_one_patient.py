"""
One patient
===========

Learn the course of the disease from a simulated cohort. Then take three visits of a new patient, and ask
where they are, how fast they move and what comes next.
"""

# %%
import matplotlib.pyplot as plt

from skadprog import TimeWarpRegressor
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort
from skadprog.plotting import AbnormalityDisplay, ForecastDisplay, PosteriorDisplay, QuantileFanDisplay

cohort = make_cohort(800, random_state=0)
columns = ["age", "ADAS13", "MMSE", "FAQ", "hippocampus", "ventricles", "cortex"]
X = cohort.visits[columns]
onset = label_onset(cohort.visits)
bounds = {name: cohort.bounds[name] for name in ["ADAS13", "MMSE", "FAQ"]}
stager = TimeWarpRegressor(covariates=["age"], bounds=bounds).fit(X, onset)

# %%
# The patient is the first in another cohort who reaches dementia after their third visit, of eight.
new = make_cohort(50, missing=0, random_state=1).visits
diagnoses = new["dx"].groupby("subject").agg(list)
subject = next(who for who, dx in diagnoses.items() if len(dx) == 8 and (dx[2], dx[-1]) == ("MCI", "AD"))
patient = new.loc[[subject], columns]
print(stager.transform(patient[:3]).round(1))
print(stager.risk(patient[:3], horizon=[1, 3, 5]).round(2))

# %%
# The top row shows the cohort, and the bottom row the patient. The model has not seen the later visits.
figure = plt.figure(figsize=(10.5, 6), layout="constrained")
rows = figure.subfigures(2)
top, bottom = (row.subplots(1, 3) for row in rows)
for row, title in zip(rows, ["The cohort's course", "A new patient, from three visits"], strict=True):
    row.suptitle(title, x=0.005, ha="left", fontweight="bold")
shown = ["ADAS13", "hippocampus"]
units = {"ADAS13": "points", "hippocampus": "ml"}
labels = {"time_unit": "years", "units": units, "event_name": "dementia"}
QuantileFanDisplay.from_estimator(stager, X, onset["progress"], markers=shown, ax=top[:2], **labels)
AbnormalityDisplay.from_estimator(stager, ax=top[2], **labels)
ForecastDisplay.from_estimator(stager, patient, n_visits=3, markers=shown, ax=bottom[:2], **labels)
PosteriorDisplay.from_estimator(stager, patient[:3], ax=bottom[2], **labels)
plt.show()
