import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import label, zoom
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from skadprog.atlas import ProgressionAtlas

nibabel = pytest.importorskip("nibabel")
pytest.importorskip("dipy")

SPACING = np.array([2.0, 2.0, 2.5])
AFFINE = nibabel.affines.from_matvec(np.diag(SPACING * [-1, 1, 1]), [30, -20, 5])
SHAPE = (28, 28, 22)
MM = (np.moveaxis(np.indices(SHAPE), 0, -1) - (np.array(SHAPE) - 1) / 2) * SPACING
GRID = np.linspace(-4, 4, 9)


def radius(progress):
    """Of the ventricle, whose volume grows threefold, and faster late in the disease."""
    return 9 * np.exp(0.045 * progress + 0.002 * progress**2)


def phantom(progress, shift=0, stretch=1):
    """A bright brain around a dark ventricle, under a deformation that keeps volumes."""
    distance = np.linalg.norm((MM - shift) * stretch, axis=-1)
    voxels = expit((21 - distance) / 0.6) - 0.8 * expit((radius(progress) - distance) / 0.6)
    return (100 * voxels).astype(np.float32)


def ventricle_volume(voxels):
    """Voxels near the centre that are nearer to fluid (20) than to tissue (100), on a finer grid."""
    parts = label(zoom(voxels, 3, order=2, grid_mode=True, mode="nearest") < 60)[0]
    return (parts == parts[tuple(np.array(parts.shape) // 2)]).sum() * SPACING.prod() / 27


def sharpness(voxels):
    return np.sum(np.square(np.gradient(voxels, *SPACING)))


def nifti(voxels, affine=AFFINE):
    return nibabel.Nifti1Image(voxels, affine)


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("scans")
    progress = np.r_[-4, 4, rng.triangular(-4, 0, 4, 14)]
    paths = [folder / f"{k}.nii.gz" for k in range(len(progress))]
    gains = rng.permutation(np.linspace(0.7, 1.3, len(paths)))  # mean 1, as `ventricle_volume` assumes
    for path, point, gain in zip(paths, progress, gains, strict=True):
        stretch = rng.lognormal(0, 0.05, 3)
        voxels = phantom(point, rng.normal(0, 1.2, 3), stretch / stretch.prod() ** (1 / 3))
        nifti(gain * (voxels + rng.normal(0, 1, SHAPE))).to_filename(path)
    return paths, progress


@pytest.fixture(scope="module")
def atlas(scans):
    return ProgressionAtlas().fit(*scans)


@pytest.fixture
def few():
    return [nifti(phantom(point)[::2, ::2, ::2]) for point in (-4, 0, 4)], [-4, 0, 4]


def test_the_true_volume_is_recovered_along_progress(atlas):
    volumes = [ventricle_volume(atlas.predict(point).get_fdata()) for point in GRID]
    assert_allclose(volumes, 4 / 3 * np.pi * radius(GRID) ** 3, rtol=0.05)


def test_the_atlas_is_sharper_than_the_weighted_mean(atlas, scans):
    plain = ProgressionAtlas(n_iter=0).fit(*scans)
    for point in (-2, 0, 2):
        ours, mean = (sharpness(model.predict(point).get_fdata()) for model in (atlas, plain))
        assert ours > 1.05 * mean
        assert ours == pytest.approx(sharpness(phantom(point)), rel=0.07)


def test_a_list_gives_a_4d_image_on_the_same_grid(atlas):
    series = atlas.predict([3, -1])
    assert_allclose(series.affine, AFFINE)
    assert_array_equal(series.get_fdata()[..., 1], atlas.predict(-1).get_fdata())


@pytest.mark.parametrize("progress", [[0, 0.1, 0.3, 2, 5, 9, 9.5, 10], [0] * 7 + [4] * 7 + [10]])
@pytest.mark.parametrize("unit", [1, 365.25])
def test_a_linear_change_is_exact_up_to_the_ends(progress, unit):
    voxels = phantom(0)
    images = [nifti(voxels * (1 + point)) for point in progress]
    atlas = ProgressionAtlas(n_iter=0, normalize=False).fit(images, unit * np.array(progress))
    for point in (0, 3.3, 10):
        assert_allclose(atlas.predict(unit * point).get_fdata(), voxels * (1 + point), atol=0.01)


def test_a_bright_scan_does_not_dominate(few):
    images, progress = few
    bright = [nifti(1000 * images[0].get_fdata()), *images[1:]]
    one, other = (
        ProgressionAtlas(n_iter=0).fit(x, progress).predict(0).get_fdata() for x in (images, bright)
    )
    assert_allclose(one / one.max(), other / other.max(), atol=1e-5)


def test_parallel_work_and_unknown_progress_change_nothing(few):
    images, progress = few
    atlas = ProgressionAtlas(n_iter=1).fit(images, progress)
    index = pd.MultiIndex.from_product([["a", "b"], [0, 1]])
    with parallel_config("threading"):
        other = clone(atlas).set_params(n_jobs=2)
        other.fit(pd.Series([*images, None], index), pd.Series([*progress, None], index))
    assert_array_equal(other.displacement_, atlas.displacement_)
    assert_array_equal(other.appearance_, atlas.appearance_)


def test_memory_does_not_grow_with_the_number_of_images(scans):
    peaks = []
    for copies in (1, 6):
        tracemalloc.start()
        ProgressionAtlas(n_iter=0).fit(scans[0] * copies, np.tile(scans[1], copies))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 0.25 * 80 * phantom(0).nbytes


@pytest.mark.parametrize("verbose", [True, False])
def test_long_runs_show_progress(few, capsys, monkeypatch, verbose):
    monkeypatch.setattr("skadprog.atlas._atlas.QUIET_SECONDS", 0)
    ProgressionAtlas(n_iter=1, verbose=verbose).fit(*few)
    assert ("Round 1 of 1: 100%" in capsys.readouterr().err) == verbose


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (nifti(phantom(0)[1:]), r"Image 1 is on another grid than Image 0: its shape is \(27, 28, 22\)"),
        (nifti(phantom(0), np.eye(4)), "another grid than Image 0: its affine"),
        (nifti(np.ones((*SHAPE, 2))), "one 3D volume"),
        (nifti(np.full(SHAPE, np.nan)), "Image 1 has NaN"),
        (nifti(np.zeros(SHAPE)), "Image 1 is blank"),
        (phantom(0), "Image 1 must be a path"),
    ],
)
def test_a_bad_image_is_named(image, message):
    with pytest.raises(ValueError, match=message):
        ProgressionAtlas().fit([nifti(phantom(0)), image], [0, 1])


def test_bad_arguments_are_refused(few, atlas):
    images, progress = few
    for X, y, message in [
        (images, [1, 1, np.nan], "two or more"),
        (images, [0, 1], "2 values"),
        (images, ["CN", "MCI", "AD"], "must hold numbers"),
        ("scan.nii", progress, "list of images"),
        ([image.slicer[:, :, 4:7] for image in images], progress, "5 voxels"),
    ]:
        with pytest.raises(ValueError, match=message):
            ProgressionAtlas().fit(X, y)
    for point in (4.1, np.nan, []):
        with pytest.raises(ValueError, match=r"from -4\.0 to 4\.0"):
            atlas.predict(point)
    with pytest.raises(NotFittedError):
        ProgressionAtlas().predict(0)


def test_a_missing_extra_names_the_install_command(few, monkeypatch):
    monkeypatch.setitem(sys.modules, "dipy.align", None)
    with pytest.raises(ImportError, match=r'dipy.*pip install "\.\[atlas\]"'):
        ProgressionAtlas().fit(*few)


def in_space(sform, qform, unit, gain=1):
    image = nifti(gain * phantom(0))
    image.set_sform(AFFINE, sform)
    image.set_qform(AFFINE, qform)
    image.header.set_xyzt_units(unit)
    return image


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        ((4, 4, "mm"), (4, 4, "mm"), (4, 4, "mm")),
        ((0, 1, "micron"), (0, 1, "unknown"), (0, 1, "micron")),
        ((4, 1, "mm"), (3, 0, "mm"), (2, 0, "mm")),
        ((0, 1, "mm"), (0, 4, "mm"), (2, 0, "mm")),
    ],
)
def test_the_file_keeps_the_space_and_the_unit_of_the_images(tmp_path, first, second, kept):
    atlas = ProgressionAtlas(n_iter=0).fit([in_space(*first), in_space(*second, gain=2)], [0, 1])
    atlas.predict([0, 1], tmp_path / "course.nii.gz")
    image = nibabel.load(tmp_path / "course.nii.gz")
    assert (image.header["sform_code"], image.header["qform_code"], image.header.get_xyzt_units()[0]) == kept
    assert_allclose(image.affine, AFFINE)


def test_a_failed_write_leaves_the_old_image(atlas, tmp_path, monkeypatch):
    def fail(image, path):
        path.write_text("half")
        raise OSError("No space left")

    (path := tmp_path / "onset.nii").write_text("old")
    monkeypatch.setattr(nibabel.Nifti1Image, "to_filename", fail)
    with pytest.raises(OSError, match="No space"):
        atlas.predict(0, path)
    assert path.read_text() == "old"
