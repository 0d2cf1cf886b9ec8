"""
Subtypes from one scan each
===========================

Patients and controls were scanned once. In some of the simulated patients, the cortex shrinks before the
hippocampus does.
"""

# %%
# Norms remove age and sex. The mixture then counts the subtypes that have a gap between them.
import matplotlib.pyplot as plt
import pandas as pd
from sklearn.pipeline import make_pipeline

from skadprog import DiseaseCourseMixture, NormativeModel
from skadprog.datasets import make_cohort
from skadprog.metrics import subtype_replication
from skadprog.plotting import SubtypeDisplay

cohort = make_cohort(1200, max_visits=1, missing=0, n_subtypes=2, random_state=0)
X = cohort.visits[["age", "sex", *cohort.volumes[:7]]]
dx = cohort.visits["dx"]
pipeline = make_pipeline(
    NormativeModel(covariates=["sex"], reference_label="CN"),
    DiseaseCourseMixture("auto", reference_label="CN", n_init=3),
)
n_subtypes = pipeline.fit(X, dx)[-1].n_subtypes_
print(n_subtypes)

# %%
# Each subtype's order, with 90% intervals, and its curves.
SubtypeDisplay.from_estimator(pipeline)

# %%
# Do two halves of the cohort find the same subtypes? And are they the true ones?
pipeline.set_params(diseasecoursemixture__n_subtypes=n_subtypes)
print(subtype_replication(pipeline, X, dx, n_splits=2).round(2))
ill = dx != "CN"
print(pd.crosstab(cohort.truth["subtype"][ill], pipeline.predict(X[ill]), colnames=["found"]))
plt.show()
