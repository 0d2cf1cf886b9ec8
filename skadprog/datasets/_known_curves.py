"""The simulation of Schmidt-Richberg et al. (2016): three markers whose distributions are known."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaincinv
from sklearn.utils import Bunch, check_random_state, check_scalar

from skadprog._arguments import check_choice, check_probabilities
from skadprog._table.keys import KEYS
from skadprog._table.quantiles import quantile_table
from skadprog._table.visits import as_visits

MARKERS = ["hippocampus", "CDRSB", "MMSE"]
REACH = 2000  # days from onset, within which single visits are sampled
PAPER_YEAR = 365  # days between visits


class TrueCurves:
    """The distributions behind `make_known_curves`, with the methods of a fitted model.

    Progress is in days. Hippocampal volume is Gaussian and loses 3.5% a year. The CDR's sum of boxes and
    the points lost on the MMSE are gamma, with medians and SDs that grow exponentially.

    Examples
    --------
    >>> from skadprog.datasets import TrueCurves
    >>> TrueCurves().quantile([-1095, 1095], 0.5)["CDRSB"].round(1).to_numpy().ravel()
    array([3.2, 7.9])
    """

    def quantile(self, progress: ArrayLike, q: ArrayLike) -> pd.DataFrame:
        """Each marker's true quantiles at each progress.

        Parameters
        ----------
        progress : float or array-like
            Days from onset.
        q : float or array-like
            The quantiles.

        Returns
        -------
        curves : DataFrame
            A row per progress, with columns (marker, quantile).
        """
        at = _as_index(progress)
        q = check_probabilities(q, "q")
        values = _distribution(at.to_numpy()).ppf(q[:, None, None])
        return quantile_table(values.swapaxes(0, 1), at, MARKERS, q)

    def sample(self, progress: ArrayLike, random_state: Any = None) -> pd.DataFrame:
        """Simulate one visit at each progress value. Markers and visits are drawn independently.

        Parameters
        ----------
        progress : float or array-like
            Days from onset.
        random_state : int, RandomState or None, default=None
            Seed.

        Returns
        -------
        visits : DataFrame
            A row per progress, and a column per marker.
        """
        at = _as_index(progress)
        q = check_random_state(random_state).random((len(at), len(MARKERS)))
        return pd.DataFrame(_distribution(at.to_numpy()).ppf(q), at, MARKERS)

    def logpdf(self, X: Any, y: ArrayLike) -> pd.DataFrame:
        """The true log-density of each value.

        Parameters
        ----------
        X : visit table
            With the three markers.
        y : array-like of shape (n_visits,)
            Days from onset.

        Returns
        -------
        log_density : DataFrame
            A row per visit, and a column per marker.
        """
        visits = as_visits(X)
        values = visits.numeric(visits.find(MARKERS, "TrueCurves"))
        distribution = _distribution(visits.floats_per_row(y, "y"))
        return visits.table(distribution.logpdf(values), MARKERS)


def make_known_curves(
    n_samples: int = 1000,
    *,
    sampling: str = "longitudinal",
    n_visits: int = 6,
    alignment_noise: float = 0.0,
    rate_noise: float = 0.0,
    random_state: int | np.random.RandomState | None = None,
) -> Bunch:
    """Sample hippocampal volume, CDR-SB and MMSE as Schmidt-Richberg et al. (2016) did.

    Parameters
    ----------
    n_samples : int, default=1000
        Number of rows. The last subject may have fewer than `n_visits`.
    sampling : {"longitudinal", "uniform", "triangular"}, default="longitudinal"
        With "longitudinal", a subject enters up to `n_visits` years before onset, and keeps one quantile
        of each marker at yearly visits. Otherwise every row is another subject, within 2,000 days of
        onset: evenly spread, or densest at onset.
    n_visits : int, default=6
        Visits per subject in longitudinal sampling.
    alignment_noise : float, default=0.0
        SD, in days, of the error in each subject's recorded onset.
    rate_noise : float, default=0.0
        SD of the subjects' rates around 1.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    study : Bunch
        ``visits`` is indexed by (subject, time in days). ``progress`` is the recorded time from onset, and
        ``true_progress`` the point at which the markers were drawn. ``curves`` is a `TrueCurves`.

    Examples
    --------
    >>> from skadprog.datasets import make_known_curves
    >>> make_known_curves(600, random_state=0).visits.index.levshape
    (100, 6)
    """
    check_choice(sampling, "sampling", ["longitudinal", "uniform", "triangular"])
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(n_visits, "n_visits", Integral, min_val=1)
    check_scalar(alignment_noise, "alignment_noise", Real, min_val=0)
    check_scalar(rate_noise, "rate_noise", Real, min_val=0)
    rng = check_random_state(random_state)
    visits_each = n_visits if sampling == "longitudinal" else 1
    who, visit = np.divmod(np.arange(n_samples), visits_each)
    n = who[-1] + 1
    if sampling == "longitudinal":
        entry = rng.uniform(-n_visits * PAPER_YEAR, 0, n)
    elif sampling == "uniform":
        entry = rng.uniform(-REACH, REACH, n)
    else:
        entry = rng.triangular(-REACH, 0, REACH, n)
    recorded = entry[who] + PAPER_YEAR * visit
    rate = 1 + rate_noise * rng.standard_normal(n)
    shift = alignment_noise * rng.standard_normal(n)
    true = rate[who] * recorded + shift[who]
    own_quantiles = rng.random((n, len(MARKERS)))
    values = _distribution(true).ppf(own_quantiles[who])
    index = pd.MultiIndex.from_arrays([who, PAPER_YEAR * visit], names=KEYS)
    return Bunch(
        visits=pd.DataFrame(values, index, MARKERS),
        progress=pd.Series(recorded, index, name="progress"),
        true_progress=pd.Series(true, index, name="true_progress"),
        curves=TrueCurves(),
    )


def _as_index(progress: ArrayLike) -> pd.Index:
    return pd.Index(np.atleast_1d(np.asarray(progress, dtype=float)), name="progress")


def _distribution(progress: NDArray) -> Any:
    """Of shape (progress, markers). Pearson's type III holds the normal, the gamma and its reflection."""
    from scipy.stats import pearson3

    def growing(early: float, late: float) -> NDArray:
        """From three years before onset to three years after."""
        return early * (late / early) ** (progress / (6 * PAPER_YEAR) + 0.5)

    # The skew, mean and SD of each marker.
    volume = np.broadcast_arrays(0.0, 3693 * 0.965 ** (progress / PAPER_YEAR), 572.0)
    cdrsb = _gamma(median=growing(3.2, 7.9), sd=growing(0.9, 2.6))
    skew, points_lost, sd = _gamma(median=growing(6.8, 11.6), sd=growing(2.6, 4.0))
    mmse = [-skew, 30 - points_lost, sd]
    return pearson3(*np.stack([volume, cdrsb, mmse], axis=-1))


def _gamma(median: NDArray, sd: NDArray) -> list[NDArray]:
    """The skew, mean and SD of a gamma distribution. Its shape follows from median / SD."""
    shapes = np.geomspace(0.1, 1000, 1000)
    medians_in_sds = gammaincinv(shapes, 0.5) / np.sqrt(shapes)
    root_shape = np.interp(median / sd, medians_in_sds, np.sqrt(shapes))
    return [2 / root_shape, root_shape * sd, sd]
