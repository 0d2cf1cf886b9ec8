"""
A drug in a registry
====================

Does a drug slow the disease, or only lift the score? Here it does both, and it is the sick who start it.
The registry is invented. In a real one, reasons for treatment that were not recorded would bias the answer.
"""

# %%
# The drug lowers the rate to 0.6, and lifts the score by one point.
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skadprog import DiseaseCourseMixture

rng = np.random.default_rng(0)
n = 200
progress = rng.normal(-2, 2, n)
rate = rng.lognormal(0, 0.3, n)
own_score = rng.normal(28, 1, n)
own_volume = rng.normal(7, 0.4, n)
drug = np.zeros(n)
rows = []
for time in range(6):
    decline = 20 / (1 + np.exp(1.5 - progress / 2.5))
    score = own_score - decline + drug + rng.normal(0, 1, n)
    volume = own_volume - 0.2 * progress + rng.normal(0, 0.15, n)
    rows.append(pd.DataFrame({"score": score, "volume": volume, "drug": drug, "time": time}))
    starts = rng.random(n) < np.where(score < 25, 0.4, 0.05)
    drug = np.maximum(drug, starts)  # from now to the next visit
    progress = progress + rate * np.where(drug, 0.6, 1)
X = pd.concat(rows).rename_axis("subject").set_index("time", append=True).sort_index()

change = X["score"].groupby("subject").diff()
print("Mean yearly change, off and on the drug:", change.groupby(X["drug"]).mean().round(2).tolist())

# %%
# That plain comparison mixes the slowing, the lift, and who was treated. The model parts them.
model = DiseaseCourseMixture(covariates=["drug"]).fit(X)
print(model.summary().round(2))
print(model.summary(of="markers").round(2))

# %%
# What if everyone had started at entry, or nobody ever had?
first = X.groupby("subject").head(1)
at = pd.MultiIndex.from_product([range(n), np.arange(0.5, 5.5, 0.5)], names=X.index.names)
figure, axes = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
for label, taken, colour in ("never", 0, "#D55E00"), ("from entry", 1, "#0072B2"):
    means = model.forecast_mean(first, pd.DataFrame({"drug": taken}, at)).groupby("time").mean()
    for ax, marker in zip(axes, means, strict=True):
        ax.plot(means[marker], color=colour, label=label)
        ax.set(xlabel="Years from entry", ylabel=f"Mean {marker}")
axes[0].legend(title="Drug", frameon=False)
plt.show()
