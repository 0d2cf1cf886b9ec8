"""
Explain one patient
===================

Put a patient's record, stage, risk and forecast on one page, with the markers behind them. This is for
research: it is no diagnosis.
"""

# %%
import matplotlib.pyplot as plt

from skadprog import TimeWarpRegressor
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort
from skadprog.plotting import PatientDisplay

cohort = make_cohort(600, random_state=0)
columns = ["age", "dx", *cohort.scores, "hippocampus", "ventricles", "caudate"]
stager = TimeWarpRegressor(covariates=["age"], bounds=cohort.bounds)
stager.fit(cohort.visits[columns], label_onset(cohort.visits))

# %%
# A new patient with three visits, who has never had the FAQ.
new = make_cohort(50, max_visits=3, dropout=0, missing=0, random_state=2)
last_progress = new.truth["progress"].groupby("subject").last()
subject = (last_progress + 2.5).abs().idxmin()  # the nearest to 2.5 years before onset
patient = new.visits.loc[[subject], columns].assign(FAQ=float("nan"))
labels = {"time_unit": "years", "units": {"hippocampus": "ml"}, "event_name": "dementia"}
markers = ["dx", "MMSE", "hippocampus"]
PatientDisplay.from_estimator(stager, patient, markers=markers, horizon=3, **labels)

# %%
# If a healthy person's results are filed under the last visit, the model notices.
slip = patient.copy()
healthy = new.visits.query("dx == 'CN'").iloc[0]
results = columns[2:]  # all but age and the diagnosis
slip.loc[slip.index[-1], results] = healthy[results].astype(float)
print(stager.misfit(slip).round(4))
PatientDisplay.from_estimator(stager, slip, markers=markers, horizon=3, **labels)
plt.show()
