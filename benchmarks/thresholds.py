"""The date of amyloid positivity by `time_to` and by SILA's method, in simulated studies.

Run: python benchmarks/thresholds.py   (a minute)
"""

import time

import numpy as np
import pandas as pd
from _common import show
from protocols import sila

from skadprog import DiseaseCourseMixture

THRESHOLD = 21
EARLIEST = -40
YEARS = np.array([0.0, 2.0, 4.0])
SEEDS = range(100, 110)
STUDIES = {
    "usual": {},
    "twice the noise": {"noise": 10},
    "paces vary twice as much": {"spread": 0.4},
    "a plateau at 120": {"plateau": 120},
    "300 people": {"n_subjects": 300},
}


def study(seed, n_subjects=500, noise=5, spread=0.2, plateau=None):
    """Scans, and the true time from each subject's last one to the threshold. 40% accumulate."""
    rng = np.random.default_rng(seed)
    crossing = np.where(rng.random(n_subjects) < 0.4, rng.uniform(-20, 5, n_subjects), np.inf)
    pace = rng.lognormal(np.log(5), spread, n_subjects)
    healthy = rng.normal(0, 5, n_subjects)
    who, scan = np.nonzero(np.arange(len(YEARS)) < rng.integers(2, 4, (n_subjects, 1)))
    rise = pace[who] * (YEARS[scan] - crossing[who])
    if plateau is not None:
        rise = (plateau - THRESHOLD) * np.tanh(rise / (plateau - THRESHOLD))
    values = np.maximum(THRESHOLD + rise, healthy[who]) + rng.normal(0, noise, len(who))
    index = pd.MultiIndex.from_arrays([who, YEARS[scan]], names=["subject", "time"])
    last = pd.Series(YEARS[scan]).groupby(who).max().to_numpy()
    return pd.Series(values, index, name="centiloids"), crossing - last


def error(estimates, truth):
    """Among the positive. An estimate counts as no later than today, and no earlier than `EARLIEST`."""
    return np.abs(estimates.clip(EARLIEST, 0) - truth)[truth < 0].mean()


def compare(scans, truth):
    start = time.process_time()
    theirs = sila.time_to(scans, THRESHOLD).to_numpy()
    between = time.process_time()
    times = DiseaseCourseMixture().fit(scans.to_frame()).time_to(scans.to_frame(), scans.name, THRESHOLD)
    seconds = time.process_time() - between
    low, median, high = times.groupby("subject").tail(1).to_numpy().T
    covered = ((low <= truth) & (truth <= high))[truth < 0].mean()
    alarms = (median[np.isinf(truth)] < 5).mean()
    found = {
        "SILA": {"error": error(theirs, truth), "CPU s": between - start},
        "ours": {"error": error(median, truth), "covered": covered, "false alarms": alarms, "CPU s": seconds},
    }
    return pd.concat({who: pd.Series(figures) for who, figures in found.items()})


if __name__ == "__main__":
    compare(*study(0))  # so that no time includes compiling
    runs = {
        name: pd.DataFrame([compare(*study(seed, **how)) for seed in SEEDS]) for name, how in STUDIES.items()
    }
    show(
        f"Means of {len(SEEDS)} studies",
        pd.DataFrame({name: each.mean() for name, each in runs.items()}).T,
        2,
    )
    gains = {
        name: (each["ours", "error"] - each["SILA", "error"]).agg(["mean", "sem"])
        for name, each in runs.items()
    }
    show("Our error less SILA's", pd.DataFrame(gains).T, 2)
