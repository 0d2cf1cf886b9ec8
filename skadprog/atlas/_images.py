"""NIfTI images on one grid, read one at a time."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skadprog._extras import require

UNNAMED_SPACE = {"sform": "aligned", "qform": "unknown", "unit": "unknown"}  # as nibabel writes a new image
SAME_AFFINE = 1e-3  # headers hold their affines in single precision
BRIGHTEST = 0.9  # the quantile of the foreground that stands for the brightest tissue


@dataclass(frozen=True)
class Scan:
    """An image whose header has been read, and whose voxels stay on disk until they are needed."""

    name: str
    image: Any

    @classmethod
    def open(cls, source: Any, position: int) -> "Scan":
        nibabel = require("nibabel", "atlas")
        if isinstance(source, str | os.PathLike):
            scan = cls(f"Image {position} ({source})", nibabel.load(source))
        else:
            scan = cls(f"Image {position}", source)
        if getattr(scan.image, "affine", None) is None:
            raise ValueError(
                f"{scan.name} must be a path, or a nibabel image with an affine; got {type(source).__name__}."
            )
        if len(scan.shape) != 3 or np.prod(scan.image.shape[3:]) != 1:
            raise ValueError(f"{scan.name} has shape {scan.image.shape}. Give one 3D volume for each scan.")
        return scan

    @property
    def shape(self) -> tuple[int, ...]:
        return self.image.shape[:3]

    def check_grid(self, other: "Scan") -> None:
        if self.shape != other.shape:
            difference = f"its shape is {self.shape}, not {other.shape}"
        elif not _same_affine(self.image.affine, other.image.affine):
            difference = f"its affine is\n{self.image.affine}\nand not\n{other.image.affine}"
        else:
            return
        raise ValueError(
            f"{self.name} is on another grid than {other.name}: {difference}. Align all images to one "
            "template and resample them to its grid first."
        )

    def space(self) -> dict[str, str]:
        """What a NIfTI header says of the affine, where it says anything."""
        header = self.image.header
        if not hasattr(header, "get_xyzt_units"):
            return {}
        space = {form: header.get_value_label(f"{form}_code") for form in ("sform", "qform")}
        if space["qform"] != "unknown" and not _same_affine(header.get_qform(), self.image.affine):
            space["qform"] = "unknown"  # it leads to this scan's own space, and not to the grid
        unit, _ = header.get_xyzt_units()
        return space if unit == "unknown" else space | {"unit": unit}

    def voxels(self) -> NDArray:
        # Through `dataobj`, because `get_fdata` would keep a copy in the image.
        voxels = np.asarray(self.image.dataobj, dtype=np.float32).reshape(self.shape)
        if not np.isfinite(voxels).all():
            raise ValueError(f"{self.name} has NaN or infinite voxels. Set the background to 0.")
        if np.ptp(voxels) == 0:
            raise ValueError(f"{self.name} is blank. Replace it, or leave it out.")
        return voxels


def _same_affine(first: NDArray, second: NDArray) -> bool:
    return np.allclose(first, second, atol=SAME_AFFINE)


def common_space(scans: list[Scan]) -> dict[str, str]:
    """The space codes and the unit of length on which the scans agree."""
    told = [scan.space() for scan in scans]
    labels = {name: {space[name] for space in told if name in space} for name in UNNAMED_SPACE}
    agreed = {name: found.pop() for name, found in labels.items() if len(found) == 1}
    if "qform" not in agreed and agreed.get("sform") == "unknown":  # one of the two must hold the affine
        del agreed["sform"]
    return UNNAMED_SPACE | agreed


def as_image(voxels: NDArray, affine: NDArray, space: dict[str, str]) -> Any:
    image = require("nibabel", "atlas").Nifti1Image(voxels, affine)
    image.header.set_sform(affine, space["sform"])
    image.header.set_qform(affine, space["qform"])
    image.header.set_xyzt_units(space["unit"])
    return image


def brightness(voxels: NDArray) -> float:
    """The level of the brightest tissue, which hardly depends on how much of that tissue is left."""
    magnitude = np.abs(voxels)
    foreground = magnitude[magnitude >= magnitude.mean()]
    return float(np.quantile(foreground, BRIGHTEST))
