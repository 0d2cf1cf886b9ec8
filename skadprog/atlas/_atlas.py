"""Kernel regression of images on progress."""

import os
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from joblib import delayed
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_scalar

from skadprog._files import replace_when_complete
from skadprog._fitting import all_or_nothing
from skadprog._numerics.tolerances import SLACK
from skadprog._numerics.workers import in_order
from skadprog._table.visits import as_visits
from skadprog.atlas._deformation import MIN_SIZE, invert, register, warp
from skadprog.atlas._images import UNNAMED_SPACE, Scan, as_image, brightness, common_space

QUIET_SECONDS = 5  # until a progress bar appears
FEWEST_NEIGHBORS = 6  # by default; a local line through fewer images follows single people


class ProgressionAtlas(BaseEstimator):
    """A 4D atlas: the mean image at any progress.

    Every image is registered to the cohort's mean shape with a symmetric diffeomorphism. Adaptive kernel
    regression then gives the mean deformation and the mean aligned image at each progress, and the one
    is applied to the other. Anatomy is thus averaged by moving it, and stays sharp.

    Parameters
    ----------
    n_neighbors : int, optional
        At each progress, the Gaussian kernel holds this many images within two SDs, so it widens where
        images are scarce. More give a smoother course. By default n ** (2 / 3) of n, and at least 6.
    n_points : int, default=7
        The regression is stored at this many quantiles of progress, and interpolated between them.
        Each takes the memory of four images.
    n_iter : int, default=2
        Rounds of registration. Each registers every image once. With 0 the atlas is a plain weighted mean.
    normalize : bool, default=True
        Scale the images to one brightness, since MRI has no unit. Set it to False for quantitative
        images, such as uptake ratios or tissue probabilities.
    n_jobs : int, optional
        Images registered at a time; -1 uses every core.
    verbose : bool, default=True
        Show a progress bar once a round has taken five seconds.

    Attributes
    ----------
    progress_ : ndarray of shape (points,)
        Where the regression is stored. Its ends are the range of the atlas.
    appearance_ : ndarray of shape (points, x, y, z)
        The mean image at each point, in the cohort's mean shape.
    displacement_ : ndarray of shape (points, x, y, z, 3)
        How far each voxel of the cohort's mean shape has moved at each point, in voxels.
    affine_ : ndarray of shape (4, 4)
        The images' grid.
    space_ : dict
        Their NIfTI codes ``sform`` and ``qform``, such as "mni", and their ``unit`` of length.

    References
    ----------
    Schmidt-Richberg et al. (2016), PLoS ONE 11(4): e0153040. Serag et al. (2012), NeuroImage 59: 2255.

    Examples
    --------
    >>> import nibabel
    >>> import numpy as np
    >>> from skadprog.atlas import ProgressionAtlas
    >>> distance = np.linalg.norm(np.indices((16, 16, 16)) - 7.5, axis=0)
    >>> balls = [nibabel.Nifti1Image(np.clip(r - distance, 0, 1), np.eye(4)) for r in (6, 5, 4)]
    >>> atlas = ProgressionAtlas().fit(balls, [-2, 0, 2])
    >>> atlas.predict(1.5).shape, atlas.predict([-1, 1]).shape
    ((16, 16, 16), (16, 16, 16, 2))
    """

    space_ = UNNAMED_SPACE  # for a saved atlas that has none

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        n_points: int = 7,
        n_iter: int = 2,
        normalize: bool = True,
        n_jobs: int | None = None,
        verbose: bool = True,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_points = n_points
        self.n_iter = n_iter
        self.normalize = normalize
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Sequence, y: ArrayLike) -> Self:
        """Build the atlas. Images are read as needed, so memory does not grow with their number.

        Parameters
        ----------
        X : list or Series of paths or nibabel images
            3D images on one grid, already aligned rigidly or affinely. Each counts once.
        y : array-like
            The progress of each image. Images with NaN are left out.

        Returns
        -------
        self : ProgressionAtlas
            The fitted atlas.
        """
        check_scalar(self.n_points, "n_points", Integral, min_val=2)
        check_scalar(self.n_iter, "n_iter", Integral, min_val=0)
        scans, progress = _open(X, y)
        n_neighbors = self.n_neighbors
        if n_neighbors is None:
            n_neighbors = max(FEWEST_NEIGHBORS, round(len(scans) ** (2 / 3)))
        check_scalar(n_neighbors, "n_neighbors", Integral, min_val=2)
        points = np.unique(np.quantile(progress, np.linspace(0, 1, self.n_points), method="nearest"))
        local = _kernel_weights(progress, points, n_neighbors)
        uniform = np.full((1, len(scans)), 1 / len(scans))

        template = None
        for step in range(self.n_iter):
            appearance, displacement = self._average(scans, uniform, template, step)
            template = warp(appearance[0], invert(displacement[0]))
        self.appearance_, self.displacement_ = self._average(scans, local, template, self.n_iter)
        self.progress_ = points
        self.affine_ = np.array(scans[0].image.affine)
        self.space_ = common_space(scans)
        return self

    def predict(self, progress: ArrayLike, path: str | os.PathLike | None = None) -> Any:
        """Give the population's mean image at a progress.

        Parameters
        ----------
        progress : float or list of floats
            Within the range of the training images.
        path : path, optional
            Also write the image to this ``.nii`` or ``.nii.gz`` file, which is replaced only when complete.

        Returns
        -------
        image : nibabel.Nifti1Image
            3D for one number; 4D for a list, with a volume for each entry. It is in the space of the
            training images.
        """
        check_is_fitted(self)
        at = np.asarray(progress, dtype=float)
        low, high = self.progress_[[0, -1]]
        if at.ndim > 1 or at.size == 0 or not ((low <= at) & (at <= high)).all():
            raise ValueError(
                f"`progress` must be a number or a list of numbers from {low} to {high}, the range of the "
                f"atlas's images; got {progress!r}."
            )
        volumes = np.stack([self._volume(point) for point in at.ravel()], axis=-1)
        image = as_image(volumes if at.ndim else volumes[..., 0], self.affine_, self.space_)
        if path is not None:
            if not os.fspath(path).lower().endswith((".nii", ".nii.gz")):
                raise ValueError(f"`path` must end in .nii or .nii.gz; got {os.fspath(path)!r}.")
            with replace_when_complete(path) as draft:
                image.to_filename(draft)
            image.set_filename(os.fspath(path))
        return image

    def _volume(self, progress: float) -> NDArray:
        """Between two of the atlas's points, each has a share that falls with its distance."""
        points = np.arange(len(self.progress_))
        position = np.interp(progress, self.progress_, points)
        shares = np.maximum(1 - np.abs(position - points), 0).astype(np.float32)
        appearance = np.tensordot(shares, self.appearance_, 1)
        displacement = np.tensordot(shares, self.displacement_, 1)
        return warp(appearance, invert(displacement))

    def _average(
        self, scans: list[Scan], weights: NDArray, template: NDArray | None, step: int
    ) -> tuple[NDArray, NDArray]:
        """The mean aligned image and the mean field under each row of `weights` (means, images)."""
        from tqdm.auto import tqdm

        appearance = np.zeros((len(weights), *scans[0].shape), dtype=np.float32)
        displacement = np.zeros((*appearance.shape, 3), dtype=np.float32)
        # Workers that only read would outrun the sums, and their images would pile up.
        calls = (delayed(_align)(scan, template) for scan in scans)
        aligned = in_order(calls, 1 if template is None else self.n_jobs, batch_size=1)
        title = f"Round {step} of {self.n_iter}" if step else "Reading"
        bar = tqdm(aligned, title, len(scans), unit="image", delay=QUIET_SECONDS, disable=not self.verbose)
        levels = []
        for (image, field, level), column in zip(bar, weights.T.astype(np.float32), strict=True):
            levels.append(level if self.normalize else 1.0)
            for mean, weight in enumerate(column):
                appearance[mean] += weight / levels[-1] * image
                displacement[mean] += weight * field
        appearance *= np.mean(levels)
        return appearance, displacement


def _open(X: Sequence, y: ArrayLike) -> tuple[list[Scan], NDArray]:
    """The scans with a known progress. Headers are checked now, ahead of hours of registration."""
    if isinstance(X, str | os.PathLike) or np.ndim(y) != 1 or not np.iterable(X):
        raise ValueError("X must be a list of images or paths, and `y` a list with the progress of each.")
    sources = list(X)
    row_per_image = as_visits(np.empty((len(sources), 1)))
    progress = row_per_image.floats_per_row(np.asarray(y), "y")
    known = np.flatnonzero(~np.isnan(progress))
    if len(np.unique(progress[known])) < 2:
        raise ValueError("An atlas needs images at two or more different values of progress.")
    scans = [Scan.open(sources[position], position) for position in known.tolist()]
    for scan in scans:
        scan.check_grid(scans[0])
    if min(scans[0].shape) < MIN_SIZE:
        raise ValueError(
            f"The images have shape {scans[0].shape}; each axis needs {MIN_SIZE} voxels or more."
        )
    return scans, progress[known]


def _align(scan: Scan, template: NDArray | None) -> tuple[NDArray, NDArray | float, float]:
    """The scan in the template's shape, the field that took it there, and its brightness."""
    image = scan.voxels()
    if template is None:
        return image, 0.0, brightness(image)
    spacing = np.linalg.norm(scan.image.affine[:3, :3], axis=0)
    field = register(template, image, spacing)
    return warp(image, field), field, brightness(image)


def _kernel_weights(progress: NDArray, points: NDArray, n_neighbors: int) -> NDArray:
    """Local linear weights (points, images). A local mean would pull both ends towards the middle."""
    offset = progress - points[:, None]
    last_neighbor = min(n_neighbors, len(progress)) - 1
    reach = np.sort(np.abs(offset), axis=1)[:, [last_neighbor]]
    width = np.maximum(reach / 2, SLACK * np.ptp(progress))  # with many ties the reach is 0
    z = offset / width
    root_weight = np.exp(-(z**2) / 4)
    # The weights of the intercept, in a line that is fitted by weighted least squares.
    design = np.stack([root_weight, root_weight * z], axis=-1)
    return np.linalg.pinv(design)[:, 0] * root_weight
