"""
A registry with no onsets
=========================

Nobody here has a diagnosis or a date of onset. Repeated visits alone show which way each marker moves, and
how fast. The cohort is simulated, so the result can be checked.
"""

# %%
import matplotlib.pyplot as plt

from skadprog import DiseaseCourseMixture
from skadprog.datasets import make_cohort
from skadprog.plotting import AbnormalityDisplay, ForecastDisplay

cohort = make_cohort(400, random_state=0)
X = cohort.visits[["age", "hippocampus", "entorhinal", "ventricles", *cohort.scores]]
train = X.loc[:299]
new = X.loc[300:]
course = DiseaseCourseMixture(covariates=["age"], bounds=cohort.bounds).fit(train)

# %%
# New patients are put in nearly their true order.
# With no controls, the model may be unsure where health lies, and so when a marker turns abnormal.
_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), width_ratios=[2, 3], layout="constrained")
left.scatter(cohort.truth["progress"].loc[300:], course.transform(new)["progress"], s=6, alpha=0.5)
left.set(xlabel="True progress (years from onset)", ylabel="Learned progress (years)")
AbnormalityDisplay.from_estimator(course, ax=right, time_unit="years")

# %%
# A new patient's next years, from their first three visits.
progressing = cohort.truth.loc[300:].query("group == 'progressing'")
patient = progressing.groupby("subject").size().idxmax()
options = {"markers": ["CDRSB", "MMSE", "hippocampus"], "time_unit": "years", "units": {"hippocampus": "ml"}}
ForecastDisplay.from_estimator(course, new, subject=patient, n_visits=3, **options)
plt.show()
