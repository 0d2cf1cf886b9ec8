"""What the covariates do to the course of the disease."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog.plotting._base import AS_TYPED, BLUE, GREY, GUIDE, Display, label, wrap
from skadprog.plotting._inputs import inner
from skadprog.progression._course import CourseEstimator

ENDS = ("", "_lower", "_upper")
NO_EFFECT = {"onset": 0, "rate": 1}


@dataclass(eq=False, repr=False)
class CovariateEffectsDisplay(Display):
    """A forest plot: how much sooner onset comes, and how much faster the disease runs, per covariate.

    Effects are per unit of each covariate. To show one per decade of age, rescale that column before `fit`.

    Parameters
    ----------
    summary : DataFrame
        A row per covariate, with ``onset`` and ``rate``, and the ``_lower`` and ``_upper`` end of each.
        A mixture's has no ``onset``.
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
        needed = [name + end for name in self._effects for end in ENDS]
        if absent := [column for column in needed if column not in self.summary]:
            raise ValueError(f"The summary lacks the columns {absent}. Give what `summary()` returns.")
        if self.summary.empty:
            raise ValueError("There is nothing to draw: the model has no `covariates`.")

    @classmethod
    def from_estimator(cls, estimator: Any, *, coverage: float = 0.95, **options: Any) -> Self:
        """Draw the estimator's `summary`.

        Parameters
        ----------
        estimator : TimeWarpRegressor, DiseaseCourseMixture, or an estimator that holds one
            Fitted, with covariates.
        coverage : float, default=0.95
            Of the intervals.
        **options
            `ax`, `time_unit` and `event_name`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        return cls(inner(estimator, CourseEstimator).summary(coverage), coverage).plot(**options)

    @property
    def _effects(self) -> list[str]:
        return ["onset", "rate"] if "onset" in self.summary else ["rate"]

    @property
    def _n_panels(self) -> int:
        return len(self._effects)

    @property
    def _panel_size(self) -> tuple[float, float]:  # type: ignore[override]
        return 4.0, 1.2 + 0.35 * len(self.summary)

    def _draw(self) -> None:
        places = -np.arange(len(self.summary))
        titles = {
            "onset": self._time(f"How much sooner {self._event()} comes"),
            "rate": f"Rate (ratio; bars are {100 * self.coverage:g}% intervals)",
        }
        for ax, effect in zip(self.axes_, self._effects, strict=True):
            first = ax is self.axes_[0]
            figures = self.summary[[effect + end for end in ENDS]].to_numpy().T
            _draw_effect(ax, places, figures, NO_EFFECT[effect])
            names = [wrap(name) if first else "" for name in self.summary.index]
            ax.set_yticks(places, names, **AS_TYPED)
            label(ax, titles[effect], "Covariate\n(effect per unit)" if first else "")


def _draw_effect(ax: Any, places: NDArray, figures: NDArray, no_effect: float) -> None:
    """An open interval runs to the edge of the panel."""
    values, lower, upper = figures
    known = ~np.isnan(values)
    shown = np.append(figures[:, known], no_effect)
    shown = shown[np.isfinite(shown)]
    margin = 0.08 * (np.ptp(shown) or 1)
    left = shown.min() - margin
    right = shown.max() + margin
    ax.axvline(no_effect, **GUIDE)
    ax.hlines(places[known], lower[known].clip(left, right), upper[known].clip(left, right), color=BLUE)
    ax.plot(values, places, "o", color=BLUE)
    middle = (left + right) / 2
    for place in places[~known]:
        ax.text(middle, place, "not known", color=GREY, ha="center", va="center", backgroundcolor="w")
    ax.set_xlim(left, right)
    ax.set_ylim(places[-1] - 0.6, 0.6)
