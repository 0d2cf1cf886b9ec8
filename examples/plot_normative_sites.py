"""
Centiles across sites
=====================

Learn healthy ageing at five sites, add a sixth from 20 of its controls, and see that the scanners
leave the z-scores while the disease stays.
"""

# %%
# Every scanner measures volumes with a bias of its own.
import matplotlib.pyplot as plt
import numpy as np

from skadprog import NormativeModel
from skadprog.bootstrap import confidence_bands
from skadprog.datasets import make_cohort

visits = make_cohort(1500, max_visits=3, missing=0, n_sites=6, site_effect=0.08, random_state=0).visits
X = visits[["age", "site", "hippocampus"]]
dx = visits["dx"]
known = X["site"] != "site6"
norms = NormativeModel(site="site", reference_label="CN").fit(X[known], dx[known])

# %%
# The centiles of a typical site, with 90% confidence bands from resampled subjects.
ages = np.linspace(58, 88, 31)
q = [0.05, 0.5, 0.95]
bands = confidence_bands(
    norms, X[known], dx[known], at=ages, q=q, coverage=0.9, n_resamples=40, random_state=0
)
figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
for share in q:
    band = bands["hippocampus"][share]
    ax.plot(ages, band["estimate"], label=f"{100 * share:.0f}th centile")
    ax.fill_between(ages, band["lower"], band["upper"], alpha=0.3)
ax.set(xlabel="age (years)", ylabel="hippocampus (ml)")
ax.legend()

# %%
# The new site needs no refit, and none of the training data.
controls = X[~known & (dx == "CN")].groupby("subject").head(1)
norms.adapt(controls.head(20))
blind = NormativeModel(reference_label="CN").fit(X[known].drop(columns="site"), dx[known])
scores = {"sites ignored": blind.transform(X.drop(columns="site")), "sites modelled": norms.transform(X)}

figure, panels = plt.subplots(1, 2, figsize=(9, 3.5), sharey=True, layout="constrained")
for ax, (title, z) in zip(panels, scores.items(), strict=True):
    means = z["hippocampus"].groupby([X["site"], dx]).mean().unstack()[["CN", "MCI", "AD"]]
    means.plot(ax=ax, marker="o", linestyle="", title=title, ylabel="mean z-score", legend=False)
    ax.axhline(0, color="grey", linewidth=0.8)
panels[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
plt.show()
