"""New voxels, and stage scans in the coverslip's frame."""

import os

import numpy as np
import pytest
import tifffile
from imaging import as_options, converted, refused
from scipy import ndimage

DEVICE = ["--device", os.environ["AIRY_DEVICE"]]
VOXEL = np.array([0.3, 0.125, 0.13])
VOLUME = np.random.default_rng(4).integers(1, 1000, (11, 37, 45), np.uint16)


def run(op, *options):
    """Whole and in tiles, which must agree in every bit."""
    tifffile.imwrite("in.tif", VOLUME)
    options = [*options, "--voxel", "x".join(map(str, VOXEL)), *DEVICE, *as_options([op])]
    whole, attributes = converted("in.tif", *options)
    np.testing.assert_array_equal(converted("in.tif", *options, "--tile", "3x7x19")[0], whole)
    return whole[0, 0], attributes["element_size_um"]


@pytest.mark.parametrize(
    ("voxel", "order", "precision"),
    [
        ((0.13, 0.17, 0.061), 1, "single"),
        ((0.71, 0.05, 0.3), 1, "double"),
        ((0.11,) * 3, 0, "single"),
    ],
)
def test_resampling(voxel, order, precision):
    op = f"resample:voxel={'x'.join(map(str, voxel))}" + ("" if order else ",interpolation=nearest")
    found, found_voxel = run(op, "--precision", precision)
    ratios = voxel / VOXEL
    lines = [
        (np.arange(round(n / r)) + 0.5) * r - 0.5 for n, r in zip(VOLUME.shape, ratios, strict=True)
    ]
    places = np.meshgrid(*lines, indexing="ij")
    expected = ndimage.map_coordinates(VOLUME.astype(float), places, order=order, mode="nearest")
    np.testing.assert_allclose(found, expected, atol=1e-9 if precision == "double" else 1e-3)
    np.testing.assert_allclose(found_voxel, voxel)
    assert order or found.dtype == np.uint16


def plain_deskew(volume, angle, s):
    volume = volume[:: int(np.sign(angle))].astype(float)
    sine, cosine = np.sin(np.radians(abs(angle))), np.cos(np.radians(angle))
    depth, _, width = volume.shape
    spans = (width - 1) * sine, (width - 1) * cosine + (depth - 1) * s
    up, along = np.indices([int(span + 1e-6) + 1 for span in spans])
    result = 0
    for z, plane in enumerate(volume):
        share = np.maximum(1 - abs((along - up * cosine / sine) / s - z), 0)
        x = along * cosine + up * sine - z * s * cosine
        result += share * [np.interp(x, np.arange(-1, width + 1), np.pad(row, 1)) for row in plane]
    return result.swapaxes(0, 1)


@pytest.mark.parametrize(
    ("angle", "axis", "precision"),
    [(31.8, "x", "single"), (-60, "x", "double"), (-30, "y", "single"), (45, "y", "double")],
)
def test_deskewing(angle, axis, precision):
    found, voxel = run(f"deskew:angle={angle},axis={axis}", "--precision", precision)
    last = 2 if axis == "x" else 1
    expected = plain_deskew(VOLUME.swapaxes(last, 2), angle, VOXEL[0] / VOXEL[last])
    tolerance = 1e-9 if precision == "double" else 1e-3
    np.testing.assert_allclose(found, expected.swapaxes(last, 2), atol=tolerance)
    np.testing.assert_allclose(voxel, VOXEL[[last, 1, 2]])


@pytest.mark.parametrize(
    ("op", "voxel", "words"),
    [
        ("resample:voxel=1", [], "--voxel"),
        ("deskew:angle=30", [], "--voxel"),
        ("resample:voxel=0", ["--voxel", 1], "would leave"),
        ("deskew:angle=90", ["--voxel", 1], "between 0 and 90"),
        ("deskew:angle=30,shift=1", ["--voxel", 1], "not both"),
    ],
)
def test_refusals(op, voxel, words):
    tifffile.imwrite("in.tif", VOLUME)
    assert words in refused("in.tif", *voxel, "--op", op)
