"""
Early prediction from null models of ageing
===========================================

The study of Gavidia-Bovadilla et al. (2017) on a simulated cohort: learn healthy ageing from controls
with normal CSF, classify everyone else by how far they depart from it, and ask how early that was.
"""

# %%
# Stable controls with normal CSF are the reference. They take no further part.
from itertools import product

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skadprog import NullModelResidualTransformer, SubjectShuffleSplit
from skadprog.cohort import age_groups, csf_profile, last_diagnosis, reference_mask
from skadprog.datasets import make_cohort
from skadprog.metrics import lead_time

cohort = make_cohort(400, missing=0, random_state=0)
visits = cohort.visits.assign(current=cohort.visits["dx"], last=last_diagnosis(cohort.visits))
reference = reference_mask(visits, csf=csf_profile(visits, "AlzBio3"))
others = visits[~reference]

# %%
# One null model for each sex. F1 is the residuals and age; F2 adds two cognitive scores.
X = visits[["age", "sex", "education", *cohort.volumes]]
null = NullModelResidualTransformer(covariates=["education"], by="sex", passthrough=["age"])
F1 = null.fit(X[reference]).transform(X[~reference])
features = {"F1": F1, "F2": F1.join(others[["MMSE", "CDRSB"]])}
print(null.summary()["variant"].unstack("sex"))

# %%
# Three pairs of classes, for the current and the last diagnosis, over ten 60/40 splits of each sex.
svm = make_pipeline(StandardScaler(), SVC(C=1))
splitter = SubjectShuffleSplit(10, test_size=0.4, random_state=0)


def predictions(table, y):
    values = table.loc[y.index].to_numpy()
    for train, test in splitter.split(y, y):
        guess = svm.fit(values[train], y.iloc[train]).predict(values[test])
        yield y.iloc[test], pd.Series(guess, y.index[test])


targets = ["current", "last"]
pairs = [("CN", "AD"), ("CN", "MCI"), ("MCI", "AD")]
ages = age_groups(others)
scores = []
leads = []
for (sex, people), target, name, (mild, severe) in product(others.groupby("sex"), targets, features, pairs):
    y = people[target][people[target].isin([mild, severe])]
    for truth, guess in predictions(features[name], y):
        right = (truth == guess).to_numpy()
        ill = (truth == severe).to_numpy()
        sensitivity = right[ill].mean()
        specificity = right[~ill].mean()
        scores.append([target, f"{severe} / {mild}", name, right.mean(), sensitivity, specificity])
        if (target, name, mild) == ("last", "F2", "MCI"):
            for age, early in guess.groupby(ages, observed=True):
                result = lead_time(others["dx"], early.reindex(others.index))
                leads.append({"sex": sex, "age": age, **vars(result)})

scores = pd.DataFrame(scores, columns=["diagnosis", "pair", "set", "accuracy", "sensitivity", "specificity"])
print(scores.groupby(["diagnosis", "pair", "set"]).mean().round(2))

# %%
# How many years before the clinic was dementia predicted, and how many stable patients were alarmed?
by_age = pd.DataFrame(leads).groupby(["age", "sex"]).mean().loc["60-64":"80-84"].unstack("sex")
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
by_age["lead_time"].plot.bar(ax=left, rot=0, ylabel="lead time (years)")
by_age["false_alarms"].plot.bar(ax=right, rot=0, ylabel="share of non-converters alarmed", legend=False)
plt.show()
