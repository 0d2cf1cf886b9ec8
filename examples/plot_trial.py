"""
Plan and analyse a trial
========================

Size a two-year trial in patients with mild impairment, then simulate it and estimate the treatment's effect.
This is for research: a real trial needs its own statistician and analysis plan.
"""

# %%
import matplotlib.pyplot as plt

from skadprog import TimeWarpRegressor
from skadprog.cohort import label_onset
from skadprog.datasets import make_cohort
from skadprog.plotting import EnrichmentDisplay, TreatmentEffectDisplay
from skadprog.trials import sample_size

cohort = make_cohort(600, random_state=0)
columns = ["age", *cohort.scores, "hippocampus", "dx"]
stager = TimeWarpRegressor(covariates=["age"], bounds=cohort.bounds)
stager.fit(cohort.visits[columns], label_onset(cohort.visits))

# %%
# The model's forecast, as a covariate, saves patients. Enrolling those who should decline most saves more.
# The intervals say how surely a cohort of this size fixes the plan.
candidates = make_cohort(1000, max_visits=1, random_state=1).visits.query("dx == 'MCI'")[columns]
print(sample_size(stager, candidates, "CDRSB", duration=2, dropout=0.15, coverage=0.9))
EnrichmentDisplay.from_estimator(stager, candidates, "CDRSB", duration=2, dropout=0.15)

# %%
# In the trial, patients come about every six months, and some leave. The doses truly save 0.3 and 0.7 years.
arms = {"Placebo": 0, "Low dose": 0.15, "High dose": 0.35}
trial = make_cohort(3000, max_visits=5, interval=0.5, jitter=0.1, slowing=arms, random_state=2).visits
trial = trial[trial["dx"].eq("MCI").groupby("subject").transform("first")]
display = TreatmentEffectDisplay.from_estimator(
    stager, trial[columns], trial["arm"], "CDRSB", "Placebo", duration=2, time_unit="years"
)
print(display.effects.T.round(3))
plt.show()
