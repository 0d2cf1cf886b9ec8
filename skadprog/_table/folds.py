"""Folds for cross-fitting inside `fit`, which depend on neither row order, subject names nor units."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._numerics.scales import varies
from skadprog._table.visits import Visits

MOST_COLUMNS = 16  # enough to tell any two subjects apart
RESOLUTION = 2**20  # steps to a unit, in a sum that is taken over whole numbers


def subject_folds(visits: Visits, n_folds: int, values: NDArray, strata: NDArray | None = None) -> NDArray:
    """A fold for each subject, balanced over per-subject `strata`.

    Subjects are dealt out by the ranks of their `values` (rows, columns).
    """
    columns = values[visits.order, :MOST_COLUMNS]
    ranks = pd.DataFrame(columns).rank().fillna(0).to_numpy()
    weights = np.sqrt(np.arange(ranks.shape[1]) + np.pi)  # irrational, so that unlike rows do not tie
    row_signature = (ranks * weights).sum(axis=1)
    signature = np.bincount(visits.subject[visits.order], row_signature)
    dealt = np.lexsort((signature,) if strata is None else (signature, strata))
    return np.argsort(dealt) % n_folds


def blend(values: NDArray) -> NDArray:
    """One number per row for `subject_folds`, which depends on neither the order nor the units of columns."""
    table = pd.DataFrame(np.asfortranarray(values))
    varying = table.loc[:, varies(table.min(), table.max())]
    ranks = varying.rank().fillna(0).to_numpy()
    return np.rint(np.sqrt(ranks) * RESOLUTION).sum(axis=1)  # sums of whole numbers are exact in any order
