"""
An amyloid clock
================

When did each person pass 21 centiloids? Nobody is scanned for more than five years, yet together they show
the whole rise. No labels are needed. The cohort is invented, so the dates can be checked.
"""

# %%
# Half of the people accumulate amyloid, each at their own pace. A blood test follows it, with more noise.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skadprog import DiseaseCourseMixture

rng = np.random.default_rng(0)
n = 400
index = pd.MultiIndex.from_product([range(n), [0.0, 2.5, 5.0]], names=["subject", "time"])
subject = index.get_level_values("subject").to_numpy()
time = index.get_level_values("time").to_numpy()

accumulates = rng.random(n) < 0.5
crossing = np.where(accumulates, rng.uniform(-18, 8, n), np.inf)  # years from the first scan
pace = rng.gamma(25, 0.2, n)  # centiloids a year
baseline = rng.normal(0, 4, n)
rise = 21 + pace[subject] * (time - crossing[subject])
burden = np.maximum(rise, baseline[subject])
centiloids = burden + rng.normal(0, 4, len(index))
blood_level = rng.normal(0.2, 0.05, n)
blood = blood_level[subject] + 0.005 * burden + rng.normal(0, 0.05, len(index))
X = pd.DataFrame({"centiloids": centiloids, "p-tau217": blood}, index)

clock = DiseaseCourseMixture().fit(X)
from_last_scan = clock.time_to(X, "centiloids", 21).xs(5.0, level="time")
dates = 5 + from_last_scan  # counted from the first scan

# %%
# Those who are positive, or will be within five years of their last scan, line up on one clock.
dated = dates[0.5].between(-50, 10).to_numpy()
paths = X["centiloids"].unstack()
figure, (raw, aligned, check) = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
raw.plot(paths.columns, paths.T, color="#0072B2", alpha=0.25, linewidth=0.8)
raw.set(xlabel="Years from first scan", ylabel="Centiloids")
since = np.subtract.outer(paths.columns.to_numpy(), dates.loc[dated, 0.5].to_numpy())
aligned.plot(since, paths[dated].T, color="#0072B2", alpha=0.4, linewidth=0.8)
aligned.axhline(21, color="grey", linestyle=":")
aligned.set(xlabel="Estimated years from 21 centiloids", ylabel="Centiloids")

positive = crossing < 5
low, median, high = dates[positive].to_numpy().T
check.vlines(crossing[positive], low, high, color="#0072B2", alpha=0.25)
check.plot(crossing[positive], median, ".", color="#0072B2")
check.axline((0, 0), slope=1, color="grey", linestyle=":")
check.set(xlabel="True year of crossing", ylabel="Estimate, with 90% interval")
error = np.median(np.abs(median - crossing[positive]))
covered = (low <= crossing[positive]) & (crossing[positive] <= high)
print(f"Median error: {error:.1f} years. The intervals cover {covered.mean():.0%}.")
plt.show()
