"""Each subtype's order of markers, and its curves."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skadprog.plotting._base import AS_TYPED, GUIDE, Display, label, legend, line_style, wrap
from skadprog.plotting._inputs import choose, inner
from skadprog.progression._base import Forecaster
from skadprog.progression._course import CourseEstimator, view_of


@dataclass(eq=False, repr=False)
class SubtypeDisplay(Display):
    """A column for each subtype: when its markers turn abnormal, and below that their curves.

    A marker turns abnormal where its median has moved one standard deviation from health. A hollow arrow
    stands for one that does not do so within the range drawn.

    Parameters
    ----------
    ordering : DataFrame
        As from `DiseaseCourseMixture.ordering`.
    curves : DataFrame
        The standard deviations moved, with a row per (subtype, progress) and a column per marker.
    weights : ndarray of shape (n_subtypes,)
        Each subtype's share of the patients.
    timed : bool, default=True
        Whether progress is in the unit of time.
    from_onset : bool, default=False
        Whether it is 0 at onset.

    Examples
    --------
    >>> from skadprog import DiseaseCourseMixture
    >>> from skadprog.datasets import make_cohort
    >>> cohort = make_cohort(300, max_visits=1, n_subtypes=2, random_state=0)
    >>> X, dx = cohort.visits[cohort.volumes], cohort.visits["dx"]
    >>> course = DiseaseCourseMixture(2, reference_label="CN", n_init=3).fit(X, dx)
    >>> len(SubtypeDisplay.from_estimator(course).axes_)
    4
    """

    ordering: pd.DataFrame
    curves: pd.DataFrame
    weights: NDArray
    timed: bool = True
    from_onset: bool = False

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, markers: Any = None, coverage: float = 0.9, **options: Any
    ) -> Self:
        """Draw the order and the curves of every subtype.

        Parameters
        ----------
        estimator : DiseaseCourseMixture or TimeWarpRegressor, or a search or pipeline that ends with one
            Fitted.
        markers : name or list of names, default=None
            By default the ten that move furthest.
        coverage : float, default=0.9
            Of the intervals.
        **options
            `ax`, `time_unit` and `event_name`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        model = inner(estimator, CourseEstimator)
        view = view_of(model)
        if not view.is_joint:
            raise ValueError('This display needs a stager with method="joint".')
        best = view.moving_most()
        names = choose(markers, best, best[:10])
        first, last = view.progress_range
        ordering = model.ordering(coverage)
        ordering = ordering[ordering.index.isin(names, level="marker")]
        progress = np.linspace(min(first, ordering["lower"].min()), last, 80)
        moved = view.departures(progress)
        keys = pd.MultiIndex.from_product([range(len(moved)), progress], names=["subtype", "progress"])
        curves = pd.DataFrame(moved.reshape(len(keys), -1), keys, model.markers_)[names]
        from_onset = isinstance(model, Forecaster)
        return cls(ordering, curves, model.weights_, view.timed, from_onset).plot(**options)

    @property
    def _n_panels(self) -> int:
        return 2 * len(self.weights)

    @property
    def _columns(self) -> int:
        return len(self.weights)

    @property
    def _panel_size(self) -> tuple[float, float]:  # type: ignore[override]
        width = 3.8 + 1.4 / len(self.weights)  # the columns share the room for the legend
        height = max(2.8, 0.9 + 0.2 * self.curves.shape[1])
        return width, height

    def _draw(self) -> None:
        styles = {name: line_style(k) for k, name in enumerate(self.curves)}
        clock = self._time_from_event() if self.from_onset else self._stage(self.timed)
        for subtype, (above, below) in enumerate(self.axes_.reshape(2, -1).T):
            curves = self.curves.loc[subtype]
            first, last = curves.index[[0, -1]]
            self._order(above, self.ordering.loc[subtype], styles, last)
            above.set_title(f"Subtype {subtype}: {self.weights[subtype]:.0%} of patients", fontsize="medium")
            below.axhline(1, **GUIDE)
            entries = [(name, below.plot(curves[name], **style)[0]) for name, style in styles.items()]
            below.set_ylim(0, 1.05 * max(self.curves.max(axis=None), 1))
            for ax, meaning in (above, "Turns abnormal"), (below, "Change from health (SD)"):
                ax.set_xlim(first, last + 0.03 * (last - first))
                label(ax, clock, meaning if subtype == 0 else "")
        legend(below, entries, beside=True)

    @staticmethod
    def _order(ax: Any, turns: pd.DataFrame, styles: dict, last: float) -> None:
        places = -np.arange(len(turns))
        for place, name, (at, lower, upper) in zip(places, turns.index, turns.to_numpy(), strict=True):
            colour = styles[name]["color"]
            ax.hlines(place, min(lower, last), min(upper, last), color=colour, linewidth=2, alpha=0.5)
            if at <= last:
                ax.plot(at, place, "o", color=colour)
            else:
                ax.plot(last, place, ">", color=colour, markerfacecolor="white")
        ax.set_yticks(places, [wrap(name) for name in turns.index], fontsize="small", **AS_TYPED)
        ax.set_ylim(places[-1] - 0.6, 0.6)
