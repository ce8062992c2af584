"""The reference cases, with SciPy's and scikit-image's stored answers."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from conftest import airy
from imaging import converted, image, table

CASES = Path(os.environ["AIRY_CASES"]) / "image"
DEVICE = ["--device", os.environ["AIRY_DEVICE"]]


def test_ops_match():
    shutil.copy(CASES / "kernel.tif", ".")
    largest = tifffile.imread(CASES / "small.ome.tif").max()
    with h5py.File(CASES / "expected/ops.h5") as file:
        assert len(file) > 20
        for name, dataset in file.items():
            found = image(CASES / "small.ome.tif", *DEVICE, ops=name.split())
            expected = dataset[:].squeeze()
            scale = max(np.abs(expected).max(), 0 if "distance" in name else largest)
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
            tolerance = 1e-5 * scale if expected.dtype.kind == "f" else 0
            np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("options", [[], ["--tile", "17x64x50"]])
def test_the_chromatin_pipeline_matches(options):
    shutil.copy(CASES / "chromatin.yaml", ".")
    labels = image(CASES / "dapi_001.tif", "--pipeline", "chromatin.yaml", *DEVICE, *options)
    np.testing.assert_array_equal(labels, tifffile.imread(CASES / "expected/dapi_labels.tif"))
    np.testing.assert_allclose(table(), table(CASES / "expected/dapi_objects.csv"), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "shape", "voxel"),
    [
        ("hyperstack.tif", (2, 2, 12, 40, 48), (0.3, 0.13, 0.13)),
        ("small.ome.tif", (1, 1, 12, 28, 32), (0.3, 0.13, 0.13)),
        ("psfgen1.tif", (1, 1, 8, 16, 16), (0.25, 0.1, 0.1)),
    ],
)
def test_files_are_read(name, shape, voxel):
    airy("image", CASES / name, "-o", "out.h5")
    with h5py.File("out.h5") as file:
        data = file["data"]
        assert data.shape == shape
        np.testing.assert_allclose(data.attrs["element_size_um"], voxel, rtol=1e-9)
        expected = tifffile.imread(CASES / name)
        np.testing.assert_array_equal(data[:].swapaxes(1, 2).squeeze(), expected)


@pytest.mark.parametrize("name", ["small04.ome.zarr", "small05.ome.zarr"])
def test_stores_are_read(name):
    data, attributes = converted(CASES / "next" / name, *DEVICE)
    np.testing.assert_array_equal(data[0, 0], tifffile.imread(CASES / "small.ome.tif"))
    np.testing.assert_allclose(attributes["element_size_um"], (0.3, 0.13, 0.13))
    data, attributes = converted(CASES / "next" / name, "--level", 1, *DEVICE)
    assert data.shape == (1, 1, 12, 14, 16)
    np.testing.assert_allclose(attributes["element_size_um"], (0.3, 0.26, 0.26))


@pytest.mark.parametrize("options", [[], ["--tile", "3x7x99"], ["--memory", "500K"]])
@pytest.mark.parametrize(("name", "keys"), [("", ""), ("_tolerance", ",tolerance=12")])
def test_the_watershed_matches(name, keys, options):
    labels = image(CASES / "next/hills.tif", *options, *DEVICE, ops=[f"watershed:above=5{keys}"])
    expected = tifffile.imread(CASES / f"next/expected/watershed{name}.tif")
    np.testing.assert_array_equal(labels, expected)


def test_the_deskew_matches():
    found = image(CASES / "small.ome.tif", *DEVICE, ops=["deskew:angle=32"])
    expected = tifffile.imread(CASES / "next/expected/deskew_y0-28-9.tif")
    assert found.shape == (17, 28, 52)
    np.testing.assert_allclose(found[:, ::9], expected, rtol=0, atol=1e-4 * expected.max())
