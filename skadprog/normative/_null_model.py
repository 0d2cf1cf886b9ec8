"""The null models of healthy ageing of Gavidia-Bovadilla et al. (2017)."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, check_scalar

from skadprog._arguments import MOST_SHOWN, check_choice
from skadprog._numerics.ageing.mixed import MixedModels, fit_mixed, reciprocal
from skadprog._numerics.ageing.pls import PLS, fit_pls
from skadprog._numerics.ageing.reml import MAX_ITER
from skadprog._numerics.records import Records
from skadprog._table.columns import Columns
from skadprog.normative._base import ReferenceTransformer, Training, batches
from skadprog.normative._summary import age_p, summarise

LEVELS = ("inferred", "published", "population")
FEWEST_SUBJECTS_FOR_PLS = 10  # with fewer, cross-validation cannot choose its components


@dataclass(frozen=True)
class NullModel:
    """The model of one stratum. `pls` works in SDs of the markers, and is None where it does not help."""

    lines: MixedModels
    variant: NDArray
    pls: PLS | None

    @property
    def n_components(self) -> int:
        return 0 if self.pls is None else len(self.pls.rotations)


class NullModelResidualTransformer(ReferenceTransformer):
    """How far is each marker from what healthy ageing would give?

    For each marker, a linear mixed model of age and covariates, with a random intercept per subject, is
    fitted to the reference rows by REML (Gavidia-Bovadilla et al. 2017). Markers that change with age are
    *variant*, the others *quasi-variant*. A residual is the value less its prediction, in the marker's
    own unit. `level` says whether that prediction is the population's or the subject's.

    Parameters
    ----------
    age : str, int or None, default=None
        The column with the age at each visit, in years. By default the one called age; in an array, the
        first.
    covariates : list of str or int, default=None
        Other columns with a fixed effect, numeric or categorical.
    by : str, int or None, default=None
        A column, such as sex, for each of whose values separate models are fitted.
    passthrough : list of str or int, default=None
        Columns to append to the output unchanged. They are not markers.
    reference_label : label or list of labels, default=None
        The value of `y` that marks the reference rows. It is needed where `y` holds diagnoses.
    level : {"inferred", "published", "population"}, default="inferred"
        The healthy level from which a subject is measured.

        - "inferred": for variant markers the subject's own, which partial least squares infers from
          their first value of each quasi-variant marker. For quasi-variant markers the population's.
        - "published": as in the paper. A quasi-variant marker is measured from its first value, so that
          residual is 0 for anyone seen once.
        - "population": the population's for every marker, so each row stands alone.

        Variant markers are also measured from the population where there is no quasi-variant marker,
        where there are fewer than ten reference subjects, or where cross-validation finds no gain.
    min_change : float, default=0.01
        A variant marker changes by more than this many of its SDs per year of age...
    alpha : float, default=0.05
        ...with a p-value of at most this.
    random_slope : bool, default=False
        Let reference subjects differ in their rate of ageing too. Residuals use the population's rate.

    Attributes
    ----------
    n_components_ : ndarray of shape (n_strata,)
        Components of the partial least squares, from 0 to 10, in the order of the strata in `summary`.
    n_iter_ : int
        The most iterations that a marker took.

    Examples
    --------
    >>> from skadprog.datasets import make_cohort
    >>> visits = make_cohort(200, random_state=0).visits
    >>> X = visits[["age", "sex", "hippocampus", "caudate"]]
    >>> null = NullModelResidualTransformer(covariates=["sex"], reference_label="CN")
    >>> residuals = null.fit_transform(X, visits["dx"])
    >>> null.summary()["variant"].to_dict()
    {'hippocampus': True, 'caudate': False}
    >>> residuals["hippocampus"].groupby(visits["dx"]).mean().sort_values().index.tolist()
    ['AD', 'MCI', 'CN']
    """

    def __init__(
        self,
        *,
        age: Any = None,
        covariates: Any = None,
        by: Any = None,
        passthrough: Any = None,
        reference_label: Any = None,
        level: str = "inferred",
        min_change: float = 0.01,
        alpha: float = 0.05,
        random_slope: bool = False,
    ) -> None:
        self.age = age
        self.covariates = covariates
        self.by = by
        self.passthrough = passthrough
        self.reference_label = reference_label
        self.level = level
        self.min_change = min_change
        self.alpha = alpha
        self.random_slope = random_slope

    def summary(self, *, coverage: float | None = None, correction: str | None = None) -> pd.DataFrame:
        """The population's model of each marker, in the marker's own unit.

        Tests and intervals use Student's t with Satterthwaite's degrees of freedom.

        Parameters
        ----------
        coverage : float, default=None
            Add confidence intervals at this level, such as 0.95: ``age_lower``, ``age_upper``, and
            likewise for the intercept and each covariate.
        correction : str, default=None
            Add ``age_p_adjusted``, corrected for testing all markers of a stratum. ``"fdr_bh"`` controls
            the false-discovery rate; any method of statsmodels' ``multipletests`` will do.

        Returns
        -------
        summary : DataFrame
            A row per marker, or per stratum and marker. The columns are ``intercept`` (at age 0), ``age``,
            one per covariate, ``age_se``, ``age_p``, ``subject_var``, ``residual_var`` and ``variant``.
            A random slope adds ``slope_var`` and ``subject_slope_cov``. A coefficient is NaN, and plays
            no part in the residuals, if its column is constant or follows from earlier ones.
        """
        check_is_fitted(self)
        if coverage is not None:
            check_scalar(coverage, "coverage", Real, min_val=0, max_val=1, include_boundaries="neither")
        roles = self._roles
        tables = [
            summarise(roles, model.lines, model.variant, coverage, correction) for model in self._models
        ]
        return tables[0] if roles.by is None else pd.concat(tables, keys=roles.strata, names=[roles.by])

    def _fit(self, X: Any, y: Any, reference: Any) -> Training:
        check_choice(self.level, "level", LEVELS)
        check_scalar(self.min_change, "min_change", Real, min_val=0)
        check_scalar(self.alpha, "alpha", Real, min_val=0, max_val=1)
        check_scalar(self.random_slope, "random_slope", (bool, np.bool_))
        training = super()._fit(X, y, reference)
        n_iter = np.max([model.lines.n_iter for model in self._models], axis=0)
        self.n_iter_ = int(n_iter.max())
        self.n_components_ = np.array([model.n_components for model in self._models])
        stuck = [self._roles.markers[k] for k in np.flatnonzero(n_iter == MAX_ITER)]
        if stuck:
            message = (
                f"REML did not converge for {stuck[:MOST_SHOWN]}. "
                "Use more reference visits or a simpler model."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return training

    def _fit_stratum(self, sample: Records, roles: Columns, whole: NullModel | None = None) -> NullModel:
        lines, levels = fit_mixed(sample.x.T, sample.values.T, sample.counts, bool(self.random_slope))
        # A fold keeps the choices of the whole, so that a column means the same thing in every row.
        if whole is None:
            changes_enough = np.abs(lines.coef[:, 1]) > self.min_change * lines.sd
            variant = changes_enough & (age_p(lines) <= self.alpha)
            infer = self.level != "population" and len(sample.counts) >= FEWEST_SUBJECTS_FOR_PLS
        else:
            variant = whole.variant
            infer = whole.pls is not None
        if not infer or variant.all() or not variant.any():
            return NullModel(lines, variant, None)
        if self.level == "published":
            inputs = levels[~variant]
        else:  # learn from what `transform` will see: one noisy value, not a level shrunk over all visits
            every_row = np.ones(len(sample.time), dtype=bool)
            parts = (sample.select(batch) for batch in batches(sample, every_row))
            inputs = np.hstack([_first_residuals(lines, ~variant, part) for part in parts])
        per_sd = reciprocal(lines.sd)[:, None]
        n_components = None if whole is None else whole.n_components
        pls = fit_pls(inputs * per_sd[~variant], levels[variant] * per_sd[variant], n_components)
        return NullModel(lines, variant, pls if len(pls.rotations) else None)

    def _apply(self, model: NullModel, sample: Records) -> NDArray:
        residuals = model.lines.residuals(sample.x.T, sample.values.T)
        if model.pls is None and self.level != "published":
            return residuals.T
        variant = model.variant
        sd = model.lines.sd[:, None]
        first = _first_so_far(residuals[~variant], sample)
        if self.level == "published":
            residuals[~variant] -= first
        if model.pls is not None:
            first *= reciprocal(sd[~variant])
            residuals[variant] -= model.pls.predict(first) * sd[variant]
        return residuals.T

    def _unfitted(self, model: NullModel) -> NDArray:
        return np.isnan(model.lines.residual_var)


def _first_residuals(lines: MixedModels, markers: NDArray, sample: Records) -> NDArray:
    """Each subject's first measured residual: (markers, subjects)."""
    residuals = lines.residuals(sample.x.T, sample.values.T)[markers]
    return _first_so_far(residuals, sample)[:, sample.last]


def _first_so_far(residuals: NDArray, sample: Records) -> NDArray:
    """At each visit, the subject's first measured residual; until there is one, the population's 0."""
    first = residuals.T.copy()
    for visit in range(1, sample.counts.max()):
        rows = sample.first[sample.counts > visit] + visit
        earlier = first[rows - 1]
        first[rows] = np.where(np.isnan(earlier), first[rows], earlier)
    np.putmask(first, np.isnan(first), 0)
    return first.T
