"""The parts of a cohort that a study treats apart: the healthy reference, and age groups."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from skadprog._arguments import MOST_SHOWN
from skadprog._table.covariates import labels
from skadprog.cohort._stages import ever, read_column

OLDEST = 130  # years; a higher age is a code for missing, or in another unit


def reference_mask(
    visits: Any, diagnosis: Hashable = "dx", *, healthy: Hashable = "CN", csf: Any = None
) -> pd.Series:
    """Select the subjects who stayed healthy, as the reference of a null model.

    Parameters
    ----------
    visits : visit table, or Series of diagnoses indexed by (subject, time)
        Each subject's whole record.
    diagnosis : str, default="dx"
        The column of diagnoses.
    healthy : label, default="CN"
        A reference subject has this diagnosis, and never another.
    csf : Series, optional
        The result of :func:`csf_profile`. If given, a reference subject must also be "normal" in it.

    Returns
    -------
    reference : boolean Series with the index of `visits`
        True at all visits of the reference subjects.

    Examples
    --------
    >>> import pandas as pd
    >>> from skadprog.cohort import reference_mask
    >>> visits = pd.DataFrame({"subject": [1, 1, 2], "time": [0, 1, 0], "dx": ["CN", "MCI", "CN"]})
    >>> reference_mask(visits).tolist()
    [False, False, True]
    """
    table, diagnoses = read_column(visits, diagnosis, "diagnosis")
    well = diagnoses.isin([healthy]).to_numpy()
    if not well.any():
        raise ValueError(
            f"No diagnosis is {healthy!r}. Set `healthy` to one of {labels(diagnoses)[:MOST_SHOWN]}."
        )
    excluded = diagnoses.notna().to_numpy() & ~well
    if csf is not None:
        profile = pd.Series(table.per_row(csf, "csf"))
        if not profile.dropna().isin(["normal", "abnormal"]).all():
            raise ValueError("`csf` must hold 'normal', 'abnormal' or NaN. Pass the result of `csf_profile`.")
        excluded |= ~profile.isin(["normal"]).to_numpy()
    return pd.Series(ever(table, well) & ~ever(table, excluded), index=diagnoses.index, name="reference")


def age_groups(visits: Any, age: Hashable = "age", *, width: int = 5) -> pd.Series:
    """Put each visit into an age group, such as "70-74".

    Parameters
    ----------
    visits : visit table, or Series of ages
        The visits.
    age : str, default="age"
        The column of ages at the visit, in years.
    width : int, default=5
        Years in a group. Groups start at its multiples.

    Returns
    -------
    group : ordered categorical Series with the index of `visits`
        NaN where the age is missing.

    Examples
    --------
    >>> import pandas as pd
    >>> from skadprog.cohort import age_groups
    >>> age_groups(pd.Series([69.9, 70, 81])).tolist()
    ['65-69', '70-74', '80-84']
    """
    if not isinstance(width, Integral) or width < 1:
        raise ValueError(f"`width` must be a whole number of years, 1 or more; got {width!r}.")
    table, column = read_column(visits, age, "age")
    years = table.numeric([column.name])[:, 0]
    impossible = (years < 0) | (years > OLDEST)
    if impossible.any():
        row = int(np.argmax(impossible))
        raise ValueError(
            f"The age is {years[row]:g} for {table.describe(row)}. Give years, with NaN where unknown."
        )
    codes, starts = pd.factorize(years // width * width, sort=True)
    names = [f"{start:.0f}-{start + width - 1:.0f}" for start in starts]
    groups = pd.Categorical.from_codes(codes, names, ordered=True)
    return pd.Series(groups, column.index, name="age_group")
