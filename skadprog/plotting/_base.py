"""What every display shares: panels, colours, labels and the fan."""

import math
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from skadprog._extras import require

# The palette of Okabe and Ito, without its yellow. Lines differ in their dashes too.
BLUE = "#0072B2"
RED = "#D55E00"
INK = "#222222"
GREY = "#8C8C8C"
COLOURS = (BLUE, RED, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", INK)
DASHES = ("-", "--", "-.", ":")
SYMBOLS = "os^vD"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": ":"}  # a line to read values against
FAN = (0.05, 0.25, 0.5, 0.75, 0.95)
EVERYONE = (np.arange(200) + 0.5) / 200  # quantiles that stand for the whole population
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}  # or a$b_c$ would be a formula
MOST_PANELS = 60
MOST_VECTOR_POINTS = 5000  # more are drawn as an image, to keep a PDF small


class Display(ABC):
    """Holds the numbers behind a figure, and draws them."""

    _panel_size = (3.6, 3.0)

    def plot(
        self,
        ax: Any = None,
        *,
        time_unit: str | None = None,
        units: Mapping | None = None,
        event_name: str | None = None,
    ) -> Self:
        """Draw the figure. It is kept as `figure_`, its panels as `axes_`, and the first of them as `ax_`.

        Parameters
        ----------
        ax : Axes or list of Axes, default=None
            Where to draw: one for each panel, or one to divide among them. By default, a new figure.
        time_unit : str, default=None
            The unit of the visits' times, such as "years", for the labels. A model does not know it.
        units : dict, default=None
            The unit of each marker, such as ``{"hippocampus": "ml"}``, for the labels.
        event_name : str, default=None
            What the labels call the event, such as "dementia" or "death". By default, "onset".

        Returns
        -------
        display : object
            This display.
        """
        if not isinstance(event_name, str | None):
            raise ValueError(f'`event_name` must be one name, such as "death"; got {event_name!r}.')
        self._time_unit = time_unit
        self._units = dict(units or {})
        self._event_name = event_name
        self.axes_ = _panels(ax, self._n_panels, self._panel_size, self._columns)
        self.ax_ = self.axes_[0]
        self.figure_ = self.ax_.figure
        for panel in self.axes_:
            panel.spines[["top", "right"]].set_visible(False)
        self._draw()
        return self

    @abstractmethod
    def _draw(self) -> None: ...

    @property
    def _n_panels(self) -> int:
        return 1

    @property
    def _columns(self) -> int:
        return self._n_panels if self._n_panels < 4 else math.ceil(math.sqrt(self._n_panels))

    def _time(self, label: str) -> str:
        return f"{label} ({self._time_unit or 'unit of visit times'})"

    def _event(self, code: int = 1) -> str:
        return self._event_name or ("onset" if code == 1 else f"event {code}")

    def _time_from_event(self) -> str:
        return self._time(f"Time from {self._event()}")

    def _span(self, length: float) -> str:
        """A length of time, with its unit."""
        unit = self._time_unit or "units of time"
        if math.isclose(length, 1) and unit in ("years", "months", "weeks", "days"):
            unit = unit.removesuffix("s")
        return f"{length:g} {unit}"

    def _risk_title(self, event: int, horizon: float) -> str:
        return wrap(f"Risk of {self._event(event)} within {self._span(horizon)}", 36)

    def _stage(self, timed: bool) -> str:
        """The label of a mixture's progress."""
        return self._time("Progress") if timed else "Progress (share of patients less far on)"

    def _marker(self, name: Hashable) -> str:
        return f"{name} ({self._units[name]})" if name in self._units else str(name)


def _panels(ax: Any, n: int, size: tuple[float, float], columns: int) -> np.ndarray:
    rows = math.ceil(n / columns)
    if ax is None:
        width = size[0] * columns
        height = size[1] * rows
        if n == 1:  # a lone panel needs room for its legend
            width += 0.8
            height += 0.4
        figure = require("matplotlib.pyplot", "plot").figure(figsize=(width, height), layout="constrained")
        return np.array([figure.add_subplot(rows, columns, k + 1) for k in range(n)])
    axes = np.ravel(ax)
    if len(axes) == n:
        return axes
    if len(axes) != 1 or axes[0].get_subplotspec() is None:
        raise ValueError(f"There are {n} panels to draw, but `ax` has {len(axes)}. Give {n}, or one subplot.")
    figure = axes[0].figure
    grid = axes[0].get_subplotspec().subgridspec(rows, columns)
    axes[0].remove()
    return np.array([figure.add_subplot(grid[k]) for k in range(n)])


def wrap(name: Any, width: int = 32) -> str:
    return "\n".join(textwrap.fill(line, width, break_on_hyphens=False) for line in str(name).splitlines())


def label(ax: Any, x: str, y: str) -> None:
    ax.set_xlabel(wrap(x, 48), **AS_TYPED)
    ax.set_ylabel(wrap(y), **AS_TYPED)


def name_grades(ax: Any, grades: list | None) -> None:
    """Put the labels of a graded marker at their positions."""
    if grades:
        ax.set_yticks(range(len(grades)), [wrap(grade, 14) for grade in grades], **AS_TYPED)
        ax.set_ylim(-0.3, len(grades) - 0.7)


def probability_axis(ax: Any, name: Hashable, grade: Any, no: float = 0, yes: float = 1) -> None:
    """For a marker with two grades, which lie at `no` and `yes`. The second is `grade`."""
    ax.set_yticks(np.linspace(no, yes, 5), ["0%", "25%", "50%", "75%", "100%"])
    margin = 0.06 * (yes - no)
    ax.set_ylim(no - margin, yes + margin)
    outcome = name if grade is True else f"{name} = {grade}"
    ax.set_ylabel(wrap(f"Probability of {outcome}"), **AS_TYPED)


def legend(ax: Any, entries: Sequence[tuple[Any, Any]], beside: bool = False) -> None:
    """Of (name, artist) pairs: above the panel or beside it, where it covers nothing."""
    above = {
        "loc": "lower left",
        "bbox_to_anchor": (0, 1),
        "ncols": 3,
        "columnspacing": 1,
        "handlelength": 1.4,
        "borderaxespad": 0,
    }
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else above
    artists = [artist for _, artist in entries]
    box = ax.legend(artists, ["?"] * len(entries), fontsize="small", frameon=False, **place)
    # Names are set afterwards, since matplotlib leaves out those that start with an underscore.
    for text, (name, _) in zip(box.get_texts(), entries, strict=True):
        text.set(text=wrap(name), **AS_TYPED)


def mark_onset(ax: Any, progress: pd.Index) -> None:
    if progress.min() <= 0 <= progress.max():
        ax.axvline(0, **GUIDE)


def line_style(k: int) -> dict[str, str]:
    return {"color": COLOURS[k % len(COLOURS)], "linestyle": DASHES[k % len(DASHES)]}


def symbol(k: int) -> str:
    return SYMBOLS[k % len(SYMBOLS)]


def share_time_axis(axes: np.ndarray, end: float) -> None:
    """Let every panel run from time 0 to `end`."""
    margin = 0.05 * (end or 1)
    for ax in axes:
        ax.set_xlim(-margin, end + margin)


def fan(ax: Any, quantiles: pd.DataFrame, name: str = "Median") -> list[tuple[str, Any]]:
    """Draw the columns `FAN` over the index, and return the legend's entries."""
    x = quantiles.index
    lowest, low, median, high, highest = quantiles[list(FAN)].to_numpy().T
    outer = ax.fill_between(x, lowest, highest, color=BLUE, alpha=0.15, linewidth=0)
    inner = ax.fill_between(x, low, high, color=BLUE, alpha=0.27, linewidth=0)
    (line,) = ax.plot(x, median, color=BLUE, linewidth=2, zorder=3)
    return [(name, line), ("50%", inner), ("90%", outer)]


def cloud(ax: Any, x: Any, y: Any, colour: str = INK) -> Any:
    """Points that fade as they grow in number."""
    n = max(int(np.count_nonzero(~np.isnan(x + y))), 1)
    alpha = float(np.clip(9 / np.sqrt(n), 0.04, 0.7))
    return ax.scatter(x, y, s=7, color=colour, alpha=alpha, linewidths=0, rasterized=n > MOST_VECTOR_POINTS)
