"""
From a file to a model to share
===============================

Read a clinic's sheet, fit a model, draw it, and save it for a colleague.
"""

# %%
# A stand-in for the sheet: semicolons, decimal commas, dates with the day first, ids with leading zeros.
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import pandas as pd

import skadprog
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort, read_visits, select_markers
from skadprog.plotting import ProgressByGroupDisplay

folder = TemporaryDirectory()
sheet = Path(folder.name, "clinic.csv")
shared = Path(folder.name, "stager.skops")
rows = make_cohort(300, random_state=0).visits.reset_index()
rows["ID"] = rows["subject"].map("{:04}".format)
dates = pd.Timestamp("2012-01-16") + pd.to_timedelta(365.25 * rows["time"], "D")
rows["Date"] = dates.dt.strftime("%d.%m.%Y")
columns = ["ID", "Date", "age", "dx", "MMSE", "FAQ", "hippocampus"]
rows[columns].round(2).to_csv(sheet, sep=";", decimal=",", index=False)
print(*sheet.read_text().splitlines()[:3], sep="\n")

# %%
# From the file to a figure and a saved model.
visits = read_visits(sheet, subject="ID", time="Date")
X = select_markers(visits, keep="age")
stager = skadprog.TimeWarpRegressor(covariates=["age"], bounds={"MMSE": (0, 30), "FAQ": (0, 30)})
stager.fit(X, label_onset(visits))
ProgressByGroupDisplay.from_estimator(stager, X, visits["dx"], time_unit="years")
skadprog.save(stager, shared)
plt.show()

# %%
# The colleague opens it, and stages a patient of their own.
patient = pd.DataFrame({"age": [74], "MMSE": [25], "FAQ": [8], "hippocampus": [5.4]})
print(skadprog.load(shared).predict_interval(patient).round(1))
folder.cleanup()
