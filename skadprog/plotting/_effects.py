"""What the covariates do to the course of the disease."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from skadprog.plotting._base import AS_TYPED, BLUE, GREY, Display, label, wrap
from skadprog.plotting._inputs import stager_of

COLUMNS = [f"{effect}{end}" for effect in ("onset", "rate") for end in ("", "_lower", "_upper")]


@dataclass(eq=False, repr=False)
class CovariateEffectsDisplay(Display):
    """A forest plot: how much sooner onset comes, and how much faster the disease runs, per covariate.

    Effects are per unit of each covariate. To show one per decade of age, rescale that column before `fit`.

    Parameters
    ----------
    summary : DataFrame
        A row per covariate, with ``onset`` and ``rate``, and the ``_lower`` and ``_upper`` end of each.
    coverage : float, default=0.95
        That of the intervals, for the labels.

    Examples
    --------
    >>> import pandas as pd
    >>> onset = {"onset": 2.1, "onset_lower": 1.2, "onset_upper": 3.0}
    >>> rate = {"rate": 1.1, "rate_lower": 0.9, "rate_upper": 1.3}
    >>> len(CovariateEffectsDisplay(pd.DataFrame(onset | rate, ["APOE4"])).plot().axes_)
    2
    """

    summary: pd.DataFrame
    coverage: float = 0.95

    def __post_init__(self) -> None:
        if absent := [name for name in COLUMNS if name not in self.summary]:
            raise ValueError(f"The summary lacks the columns {absent}. Give that of a TimeWarpRegressor.")
        if self.summary.empty:
            raise ValueError("There is nothing to draw: the model has no `covariates`.")

    @classmethod
    def from_estimator(cls, estimator: Any, *, coverage: float = 0.95, **options: Any) -> Self:
        """Draw the estimator's `summary`.

        Parameters
        ----------
        estimator : TimeWarpRegressor, or an estimator that holds one
            Fitted, with covariates.
        coverage : float, default=0.95
            Of the intervals.
        **options
            `ax` and `time_unit`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        return cls(stager_of(estimator).summary(coverage), coverage).plot(**options)

    @property
    def _n_panels(self) -> int:
        return 2

    @property
    def _panel_size(self) -> tuple[float, float]:  # type: ignore[override]
        return 4.0, 1.2 + 0.35 * len(self.summary)

    def _draw(self) -> None:
        (onset, rate), places = self.axes_, -np.arange(len(self.summary))
        for ax, effect, no_effect in (onset, "onset", 0), (rate, "rate", 1):
            ends = self.summary[[f"{effect}_lower", f"{effect}_upper"]].to_numpy().T
            ax.axvline(no_effect, color=GREY, linewidth=0.8, linestyle=":")
            ax.hlines(places, *ends, color=BLUE)
            ax.plot(self.summary[effect].to_numpy(), places, "o", color=BLUE)
            ax.set_ylim(places[-1] - 0.6, 0.6)
        onset.set_yticks(places, [wrap(name) for name in self.summary.index], **AS_TYPED)
        rate.set_yticks(places, [""] * len(places))
        label(onset, self._time("Onset sooner by"), "Per unit of")
        label(rate, f"Rate (ratio; bars are {100 * self.coverage:g}% intervals)", "")
