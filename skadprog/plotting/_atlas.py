"""Slices of the mean brain along the disease."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from skadprog._arguments import check_choice
from skadprog._extras import require
from skadprog.plotting._base import AS_TYPED, MOST_PANELS, Display, label, wrap

# The axis that is cut, then those that run across and up the page.
PLANES = {"sagittal": (0, 1, 2), "coronal": (1, 0, 2), "axial": (2, 0, 1)}
AXES = ("Left to right", "Back to front", "Bottom to top")


@dataclass(eq=False, repr=False)
class AtlasDisplay(Display):
    """One slice of an atlas at several points of progress, on one grey scale. Left is on the left.

    Parameters
    ----------
    slices : ndarray of shape (n_points, up, across)
        The images.
    progress : ndarray of shape (n_points,)
        Where each one is.
    extent : tuple of float
        The left, right, lower and upper edge, in mm.
    plane : {"axial", "coronal", "sagittal"}
        The direction of the cut.

    Examples
    --------
    >>> import nibabel
    >>> import numpy as np
    >>> from skadprog.atlas import ProgressionAtlas
    >>> distance = np.linalg.norm(np.indices((16, 16, 16)) - 7.5, axis=0)
    >>> balls = [nibabel.Nifti1Image(np.clip(r - distance, 0, 1), np.eye(4)) for r in (6, 5, 4)]
    >>> AtlasDisplay.from_estimator(ProgressionAtlas(n_iter=0).fit(balls, [-2, 0, 2]), [-1, 1]).slices.shape
    (2, 16, 16)
    """

    slices: NDArray
    progress: NDArray
    extent: tuple
    plane: str = "axial"
    _panel_size = (2.5, 2.9)

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        progress: ArrayLike | None = None,
        *,
        plane: str = "axial",
        position: float | None = None,
        **options: Any,
    ) -> Self:
        """Draw a panel for each progress.

        Parameters
        ----------
        estimator : ProgressionAtlas
            Fitted. An oblique grid is cut along its own nearest axes.
        progress : float or list of floats, default=None
            By default five even steps over the atlas's range.
        plane : {"axial", "coronal", "sagittal"}, default="axial"
            The direction of the cut.
        position : float, default=None
            Where to cut, in the images' world coordinates (mm). By default the middle.
        **options
            `ax`, `time_unit` and `event_name`, as in `plot`.

        Returns
        -------
        display : object
            It keeps the numbers and the figure.
        """
        check_is_fitted(estimator)
        check_choice(plane, "plane", list(PLANES))
        first, last = estimator.progress_[[0, -1]]
        points = np.linspace(first, last, 5) if progress is None else np.ravel(progress)
        if len(points) > MOST_PANELS:
            raise ValueError(f"`progress` has {len(points)} values. One figure takes at most {MOST_PANELS}.")
        image = require("nibabel", "atlas").as_closest_canonical(estimator.predict(points))
        cut, across, up = PLANES[plane]
        origin = image.affine[:3, 3]
        step = np.diag(image.affine)[:3]
        shape = np.array(image.shape[:3])
        low = origin - step / 2
        high = origin + step * (shape - 0.5)
        if position is not None and not low[cut] <= position < high[cut]:
            raise ValueError(f"`position` must lie from {low[cut]:g} to {high[cut]:g} mm; got {position!r}.")
        index = shape[cut] // 2 if position is None else int((position - low[cut]) / step[cut])
        slices = np.asarray(image.dataobj).take(index, axis=cut).T
        extent = (low[across], high[across], low[up], high[up])
        return cls(slices, points, extent, plane).plot(**options)

    @property
    def _n_panels(self) -> int:
        return len(self.progress)

    @property
    def _columns(self) -> int:
        return min(self._n_panels, 6)

    def _draw(self) -> None:
        _, across, up = PLANES[self.plane]
        darkest, brightest = np.quantile(self.slices, [0, 0.999])
        for k, (ax, image, point) in enumerate(zip(self.axes_, self.slices, self.progress, strict=True)):
            ax.imshow(image, cmap="gray", vmin=darkest, vmax=brightest, origin="lower", extent=self.extent)
            length = float(f"{abs(point):.3g}")
            side = "after" if point > 0 else "before"
            title = f"{self._span(length)} {side} {self._event()}" if point else f"At {self._event()}"
            ax.set_title(wrap(title, 26), fontsize="medium", **AS_TYPED)
            label(ax, f"{AXES[across]} (mm)", "" if k % self._columns else f"{AXES[up]} (mm)")
