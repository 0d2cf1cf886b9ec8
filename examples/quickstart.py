"""
Quickstart
==========

On a simulated cohort: tune a classifier on residuals from healthy ageing, stage patients that the model
has not seen, and forecast one of them.
"""

from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skadprog import (
    NullModelResidualTransformer,
    SubjectShuffleSplit,
    TimeWarpRegressor,
)
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort
from skadprog.metrics import staging_coverage, staging_error

cohort = make_cohort(500, random_state=0)
visits = cohort.visits  # one row per visit, indexed by (subject, time)

# %%
# How far is each brain from healthy ageing? No person is ever in both a training and a test set.
scans = visits[visits["dx"] != "MCI"].dropna(subset=cohort.volumes)
null = NullModelResidualTransformer(
    covariates=["education"], by="sex", passthrough=["age"], reference_label="CN"
)
search = GridSearchCV(
    make_pipeline(null, StandardScaler(), SVC()),
    {"svc__C": [0.3, 1, 3]},
    cv=SubjectShuffleSplit(5, test_size=0.4, random_state=0),
)
search.fit(scans[["age", "sex", "education", *cohort.volumes]], scans["dx"])
print(f"AD against controls: accuracy {search.best_score_:.2f} in the search, with {search.best_params_}")

# %%
# Where is each person in the disease? The stager learns from everyone, also from those who did not convert.
X = visits[["age", *cohort.volumes, *cohort.scores]]
onset = label_onset(visits)
train, test = next(SubjectShuffleSplit(1, test_size=0.3, random_state=0).split(X, onset))
stager = TimeWarpRegressor(covariates=["age"], bounds=cohort.bounds)
stager.fit(X.iloc[train], onset.iloc[train])

X_test = X.iloc[test]
y_test = onset["progress"].iloc[test]
error = staging_error(stager, X_test, y_test)
coverage = staging_coverage(stager, X_test, y_test)
print(
    f"Held-out converters: time from onset is off by {error:.2f} years, "
    f"and {coverage:.0%} lie within their 90% interval"
)

# %%
# What comes next for one of them, from three visits that end a year or two before onset?
at_third_visit = y_test.groupby("subject").nth(2).droplevel("time")
subject = (at_third_visit + 1.5).abs().idxmin()
record = X_test.loc[[subject]].head(3)
print(f"\nSubject {subject}:")
print(stager.transform(record).assign(risk_in_3_years=stager.risk(record, 3)).round(2))
print(stager.forecast(record, at=[1, 2, 3])[["MMSE", "hippocampus"]].round(1))
