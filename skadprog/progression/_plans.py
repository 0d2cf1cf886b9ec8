"""The covariates' later values, where `at` is a table of them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._arguments import MOST_SHOWN
from skadprog._numerics.tolerances import SLACK
from skadprog._table.columns import Columns
from skadprog._table.visits import as_visits


def planned(columns: Columns, at: Any) -> NDArray:
    """The design (rows of `at`, covariates), with NaN for those that it leaves out. Or one row of NaN."""
    known = columns.covariates
    if not isinstance(at, pd.DataFrame) or at.empty:
        return np.full((1, len(known.columns)), np.nan)
    unknown = [name for name in at.columns if name not in known.names]
    if unknown:
        raise ValueError(
            f"`at` has the columns {unknown[:MOST_SHOWN]}, but the model's covariates are {known.names}. "
            "Drop those columns, or pass `at.index` to ask for its times alone."
        )
    gappy = at.columns[at.isna().any()].tolist()
    if gappy:
        raise ValueError(f"`at` has gaps in the columns {gappy}. Give a value at each time, or drop them.")
    plan = as_visits(at)
    given = replace(known, names=list(at.columns))
    design = np.full((len(at), len(known.columns)), np.nan)
    design[:, [known.columns.index(name) for name in given.columns]] = given.design(plan)
    if columns.covariate_sizes is not None:
        columns.covariate_sizes.check(design, plan.subject, known.columns, covariates=True)
    differs = np.abs(design - columns.mean) > SLACK * np.abs(columns.mean)
    fixed = np.isinf(columns.spread) & differs.any(axis=0)
    if fixed.any():
        raise ValueError(
            f"`at` changes {known.columns[fixed.argmax()]!r}, which was the same at every visit in `fit`, so "
            "its effect is unknown. Fit on data in which it varies."
        )
    return columns.standardise(design)
