"""Normal and abnormal cerebrospinal fluid."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog._numerics.workers import one_thread
from skadprog._table.visits import Visits, as_visits
from skadprog.cohort._stages import ever

# pg/ml. AlzBio3: Shaw et al. (2009). Elecsys: the values in use for ADNI.
ASSAYS = {
    "AlzBio3": {"abeta": 192.0, "tau": 93.0, "ptau": 23.0},
    "Elecsys": {"abeta": 980.0, "tau": 266.0, "ptau": 24.0},
}
MIN_SUBJECTS = 30  # fewer say little about a cohort's distribution
OTHER_ASSAY = 3  # a median this many times off the cut-off is from another assay, or in another unit
NORMAL_SHARE = 0.95  # of the people without amyloid, who lie below a cut-off for tau


def csf_profile(
    visits: Any,
    cutoffs: str | Mapping[str, float],
    *,
    abeta: Hashable | None = "abeta",
    tau: Hashable | None = "tau",
    ptau: Hashable | None = None,
) -> pd.Series:
    """Call each subject's cerebrospinal fluid normal or abnormal.

    It is normal if Aβ is at or above its cut-off, and tau at or below, in every sample. One value on
    the wrong side makes it abnormal. Otherwise it is unknown if an analyte was never measured.

    Parameters
    ----------
    visits : visit table
        Each subject's whole record.
    cutoffs : {"AlzBio3", "Elecsys"} or dict
        The assay, for values in pg/ml; or a cut-off under each of the keys "abeta", "tau" and "ptau"
        that is used, such as :func:`estimate_csf_cutoffs` gives. There is no default, because the
        scales of assays differ fivefold.
    abeta, tau, ptau : str or None, default="abeta", "tau" and None
        The columns of Aβ1-42, total tau and phosphorylated tau. None leaves one out.

    Returns
    -------
    profile : categorical Series with the index of `visits`
        "normal", "abnormal" or NaN, the same at all visits of a subject.

    Examples
    --------
    >>> import pandas as pd
    >>> from skadprog.cohort import csf_profile
    >>> visits = pd.DataFrame({"abeta": [250, 140, None], "tau": [60, 60, 60]})
    >>> csf_profile(visits, "AlzBio3").tolist()
    ['normal', 'abnormal', nan]
    """
    table = as_visits(visits)
    values = _analytes(table, abeta=abeta, tau=tau, ptau=ptau)
    limits = ASSAYS.get(cutoffs, {}) if isinstance(cutoffs, str) else cutoffs
    if not all(limits.get(name, np.nan) > 0 for name in values):
        raise ValueError(
            f"`cutoffs` must be one of the assays {list(ASSAYS)}, or a dict with a positive cut-off for "
            f"each of {list(values)}; got {cutoffs!r}."
        )
    abnormal = np.zeros(len(table), dtype=bool)
    complete = np.ones(len(table), dtype=bool)
    for name, column in values.items():
        typical = column.groupby(table.subject).mean().dropna()
        ratio = typical.median() / limits[name] if len(typical) >= MIN_SUBJECTS else 1.0
        if not 1 / OTHER_ASSAY < ratio < OTHER_ASSAY:
            raise ValueError(
                f"The median {name} is {typical.median():.4g}, far from the cut-off {limits[name]:.4g}. "
                "Check the assay and the unit, or use `estimate_csf_cutoffs`."
            )
        beyond = column < limits[name] if name == "abeta" else column > limits[name]
        abnormal |= ever(table, beyond)
        complete &= ever(table, column.notna())
    codes = np.select([abnormal, complete], [1, 0], default=-1)
    profile = pd.Categorical.from_codes(codes, ["normal", "abnormal"])
    return pd.Series(profile, index=table.data.index, name="csf")


@one_thread()
def estimate_csf_cutoffs(
    visits: Any, *, abeta: Hashable = "abeta", tau: Hashable | None = "tau", ptau: Hashable | None = None
) -> dict[str, float]:
    """Estimate cut-offs from a cohort that has people with and without amyloid.

    Gavidia-Bovadilla et al. (2017) checked their cut-offs against two modes in Aβ and one in healthy
    tau. Here the Aβ cut-off is where the two parts of a log-normal mixture are equally probable, and
    a tau cut-off is the 95th centile of the subjects with normal Aβ. Each subject counts once.

    Parameters
    ----------
    visits : visit table
        At least 30 subjects with each analyte.
    abeta, tau, ptau : str or None, default="abeta", "tau" and None
        The columns of Aβ1-42, total tau and phosphorylated tau. None leaves a tau out.

    Returns
    -------
    cutoffs : dict
        For :func:`csf_profile`, in the unit of the data.

    Examples
    --------
    >>> from skadprog.cohort import estimate_csf_cutoffs
    >>> from skadprog.datasets import make_cohort
    >>> cutoffs = estimate_csf_cutoffs(make_cohort(random_state=0).visits)
    >>> 140 < cutoffs["abeta"] < 245  # between the two simulated modes
    True
    """
    table = as_visits(visits)
    subjects = _analytes(table, abeta=abeta, tau=tau, ptau=ptau).groupby(table.subject).mean()
    complete = len(subjects.dropna())
    if abeta is None or complete < MIN_SUBJECTS:
        raise ValueError(
            f"Estimating cut-offs takes Aβ, and {MIN_SUBJECTS} subjects with every analyte; there are "
            f"{complete}. Name the assay in `csf_profile` instead."
        )
    cutoff = _between_modes(subjects["abeta"].dropna().to_numpy(), abeta)
    healthy = subjects[subjects["abeta"] >= cutoff].drop(columns="abeta")
    others = {str(name): float(column.quantile(NORMAL_SHARE)) for name, column in healthy.items()}
    return {"abeta": cutoff} | others


def _between_modes(values: NDArray, name: Hashable) -> float:
    from sklearn.mixture import GaussianMixture

    level = np.log(np.sort(values))[:, None]
    if np.ptp(level) > 0:
        one = GaussianMixture(1).fit(level)
        two = GaussianMixture(2, covariance_type="tied", tol=1e-5, max_iter=2000, random_state=0).fit(level)
        means = two.means_[:, 0]
        variance = two.covariances_.item()
        gap = means[1] - means[0]
        bimodal = gap**2 > 4 * variance  # parts that lie under two SDs apart have one mode between them
        if bimodal and two.bic(level) < one.bic(level):
            log_odds = np.log(two.weights_[0] / two.weights_[1])
            equally_likely = means.mean() + variance * log_odds / gap
            return float(np.exp(equally_likely))
    raise ValueError(
        f"Column {name!r} does not have two modes, so the data give no cut-off. Include patients as "
        "well as controls, or name the assay in `csf_profile`."
    )


def _analytes(table: Visits, **columns: Hashable | None) -> pd.DataFrame:
    named = {name: table.find([column], name)[0] for name, column in columns.items() if column is not None}
    if not named:
        raise ValueError("Name a column in at least one of `abeta`, `tau` and `ptau`.")
    values = table.numeric(list(named.values()))
    if (values <= 0).any():
        row, column = np.argwhere(values <= 0)[0]
        raise ValueError(
            f"Column {list(named.values())[column]!r} is {values[row, column]:g} for {table.describe(row)}, "
            "but a concentration is positive. Replace codes for missing values with NaN."
        )
    return pd.DataFrame(values, columns=list(named))
