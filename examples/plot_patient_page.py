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
columns = ["age", *cohort.scores, "hippocampus", "ventricles", "caudate"]
stager = TimeWarpRegressor(covariates=["age"], bounds=cohort.bounds)
stager.fit(cohort.visits[columns], label_onset(cohort.visits))

# %%
# A new patient with three visits, who has never had the FAQ.
new = make_cohort(50, max_visits=3, dropout=0, missing=0, random_state=2)
subject = (new.truth["progress"].groupby("subject").last() + 2.5).abs().idxmin()
patient = new.visits.loc[[subject], columns].assign(FAQ=float("nan"))
labels = {"time_unit": "years", "units": {"hippocampus": "ml"}}
PatientDisplay.from_estimator(stager, patient, markers=["CDRSB", "MMSE", "hippocampus"], horizon=3, **labels)

# %%
# If a healthy person's results are filed under the last visit, the model notices.
slip = patient.copy()
slip.iloc[-1, 1:] = new.visits.query("dx == 'CN'")[columns].iloc[0, 1:]
print(stager.misfit(slip).round(4))
PatientDisplay.from_estimator(stager, slip, markers=["CDRSB", "MMSE", "hippocampus"], horizon=3, **labels)
plt.show()
