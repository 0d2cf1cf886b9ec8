"""
Subtypes from one scan each
===========================

Patients and controls were scanned once. In some of the simulated patients, the cortex shrinks before the
hippocampus does.
"""

# %%
# Norms remove age and sex. The likelihood of held-out subjects then chooses the number of subtypes.
import matplotlib.pyplot as plt
import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skadprog import DiseaseCourseMixture, NormativeModel, SubjectKFold
from skadprog.datasets import make_cohort
from skadprog.metrics import subtype_replication
from skadprog.plotting import SubtypeDisplay

cohort = make_cohort(1200, max_visits=1, missing=0, n_subtypes=2, random_state=0)
X, dx = cohort.visits[["age", "sex", *cohort.volumes[:7]]], cohort.visits["dx"]
pipeline = make_pipeline(
    NormativeModel(covariates=["sex"], reference_label="CN"),
    DiseaseCourseMixture(reference_label="CN", n_init=3),
)
search = GridSearchCV(pipeline, {"diseasecoursemixture__n_subtypes": [1, 2, 3]}, cv=SubjectKFold(3)).fit(
    X, dx
)
print(search.best_params_)

# %%
# Each subtype's order, with 90% intervals, and its curves.
SubtypeDisplay.from_estimator(search)

# %%
# Do two halves of the cohort find the same subtypes? And are they the true ones?
print(subtype_replication(search.best_estimator_, X, dx, n_splits=2).round(2))
ill = dx != "CN"
print(pd.crosstab(cohort.truth["subtype"][ill], search.predict(X[ill]), colnames=["found"]))
plt.show()
