"""Simulated cohorts with known subtypes. The markers are z-scores that rise along a stage from 0 to 1.

"events" is SuStaIn's own model: each marker passes 1, 2 and 3 SD in the subtype's order, with independent
noise. "smooth" has sigmoids of unequal height, and noise with a common factor, as volumes share head size.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import expit
from scipy.stats import spearmanr

KINDS = ("events", "smooth")
SHARES = (0.5, 0.3, 0.2)
N_CONTROLS = 300
N_NEW = 2000
GRID = np.linspace(0, 1, 1201)
YEARS, LASTING = 15.0, 0.5  # the whole course; the share of the noise's variance that a person keeps


@dataclass(frozen=True)
class Study:
    X: pd.DataFrame  # controls, then patients
    reference: np.ndarray
    new: pd.DataFrame
    subtype: np.ndarray  # of the new subjects
    stage: np.ndarray  # at their first visit
    curves: np.ndarray  # (subtypes, GRID, markers)

    def matching(self, found):
        """The true subtype of each label, and the accuracy in mid-disease, where subtypes differ."""
        middle = np.abs(self.stage - 0.5) < 0.35
        counts = np.zeros((max(found.max() + 1, len(self.curves)),) * 2)
        np.add.at(counts, (found[middle], self.subtype[middle]), 1)
        labels, truths = linear_sum_assignment(counts, maximize=True)
        return truths, counts[labels, truths].sum() / middle.sum()

    def staging(self, progress):
        return spearmanr(progress, self.stage).statistic

    @property
    def turns(self):
        """(subtypes, markers): the stage at which each curve has risen by 1 SD."""
        return np.array([[np.interp(1, curve, GRID) for curve in each.T] for each in self.curves])


def simulate(kind, seed, n_markers=10, n_patients=600, shares=SHARES, n_visits=1, n_new=N_NEW, axes=0):
    """Visits are a year apart. The first is the same for any `n_visits`.

    With `axes`, patients form a continuum: each marker's depth varies by 30% along one of so many axes.
    """
    rng = np.random.default_rng(seed)
    n = n_patients + n_new
    subtype = rng.choice(len(shares), n, p=shares)
    stage = rng.random(n)
    mean, loading = (_events if kind == "events" else _sigmoids)(rng, len(shares), n_markers)

    def noise(rows):
        shared = rng.normal(size=(rows, 1)) * loading
        return shared + rng.normal(size=(rows, n_markers)) * np.sqrt(1 - loading**2)

    first = np.vstack([noise(n), noise(N_CONTROLS)])
    level = LASTING * first + np.sqrt(LASTING * (1 - LASTING)) * noise(len(first))
    rate = rng.gamma(9, 1 / 9, n) / YEARS
    visits = {}
    depth = 1.0
    if axes:
        tilts = rng.normal(size=(n, axes))[:, np.arange(n_markers) % axes] * np.resize([1, -1], n_markers)
        depth = np.exp(0.3 * tilts)
    for year in range(n_visits):
        values = level + np.sqrt(1 - LASTING) * noise(len(first)) if year else first.copy()
        values[:n] += depth * mean(stage + rate * year)[subtype, np.arange(n)]
        visits[float(year)] = pd.DataFrame(values).add_prefix("marker ")
    table = pd.concat(visits, names=["time", "subject"]).swaplevel().sort_index()
    X = table.loc[[*range(n, n + N_CONTROLS), *range(n_patients)]]
    reference = X.index.get_level_values("subject") >= n
    return Study(
        X, reference, table.loc[n_patients : n - 1], subtype[n_patients:], stage[n_patients:], mean(GRID)
    )


def _events(rng, n_subtypes, n_markers):
    orders = [rng.permutation(np.arange(n_markers).repeat(3)) for _ in range(n_subtypes)]
    passes = (np.argsort(orders, kind="stable").reshape(n_subtypes, n_markers, 3) + 0.5) / (3 * n_markers)

    def mean(stage):
        return np.array(
            [[np.interp(stage, [0, *at, 1], [0, 1, 2, 3, 5]) for at in each] for each in passes]
        ).mT

    return mean, np.zeros(n_markers)


def _sigmoids(rng, n_subtypes, n_markers):
    middles = np.array([[rng.permutation(np.linspace(0.2, 0.8, n_markers))] for _ in range(n_subtypes)])
    height = rng.uniform(1.5, 4, n_markers)
    loading = rng.uniform(0.5, 0.8, n_markers)

    def mean(stage):
        return height * (expit((stage[:, None] - middles) / 0.12) - expit(-middles / 0.12))

    return mean, loading
