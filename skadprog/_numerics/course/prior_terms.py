"""The parameters of the prior over states, by name. `prior` has the formulas."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Terms(NamedTuple):
    """Times are in timescales, and covariates in SDs from their mean."""

    centre: NDArray  # μ
    log_scale: NDArray  # of σ
    log_enrolment: NDArray  # how much more readily those past onset are enrolled
    log_rate: NDArray  # its mean: 0, unless the model was adapted to another cohort
    log_spread: NDArray  # of s, beyond `LEAST_RATE_SD`
    stable: NDArray  # the log-odds of being stable
    steadier: NDArray  # what each covariate adds to those
    stable_centre: NDArray  # the mean start of the stable
    stable_log_scale: NDArray  # the log of the SD of their starts
    sooner: NDArray  # β
    faster: NDArray  # γ
    healthy: NDArray  # the log-odds of being healthy: a constant, and each covariate's effect
    subtypes: NDArray  # W, flattened
    bumps: NDArray  # the log of how much more readily people are enrolled around some starts
    untied: NDArray  # 1 − α, without onsets: a start is rate^α times the time since onset

    @classmethod
    def filled(cls, n_covariates: int, n_subtypes: int, values: dict[str, float], n_bumps: int) -> "Terms":
        """With these `values`, and 0 in the terms that they do not name."""
        sizes = dict.fromkeys(cls._fields, 1) | {
            "steadier": n_covariates,
            "sooner": n_covariates,
            "faster": n_covariates,
            "healthy": 1 + n_covariates,
            "subtypes": (1 + n_covariates) * n_subtypes,
            "bumps": n_bumps,
            "untied": 1 if n_bumps else 0,
        }
        return cls(*(np.full(size, values.get(name, 0.0), dtype=float) for name, size in sizes.items()))
