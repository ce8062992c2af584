"""Stacks in numbered files, and TIFFs with several samples a pixel."""

import os

import numpy as np
import pytest
import tifffile
from conftest import airy
from imaging import blobs, converted, refused, save_hyperstack

DATA = blobs((2, 3, 11, 20, 30))


def save_planes():
    for c, wavelength in enumerate((88, 405, 561)):
        os.mkdir(f"c{wavelength}")
        for z in range(11):
            name = f"c{wavelength}/[{wavelength}]_z{2 * z + 1}.tif"
            save_hyperstack(name, DATA[:, c : c + 1, z : z + 1], compression=z % 2 and "zlib")
    return "c{c}/[{c}]_z{z}.tif"


def test_planes_are_sorted_as_numbers():
    found, attributes = converted(save_planes(), "--tile", "4x7x16")
    np.testing.assert_array_equal(found, DATA)
    np.testing.assert_allclose(attributes["element_size_um"], (0.3, 0.125, 0.13), rtol=1e-6)


def test_a_file_holds_the_other_axes():
    for t in range(2):
        save_hyperstack(f"scan{t + 9:03}.tif", DATA[t : t + 1])
    airy("image", "scan{t}.tif", "--channel", "1-2", "-o", "{name}.ome.tif", ranks=2)
    np.testing.assert_array_equal(tifffile.imread("scan.ome.tif"), DATA[:, 1:])
    assert "has 11 along z" in refused("scan{z}.tif")


def test_broken_series_are_refused():
    pattern = save_planes()
    assert "no file matches" in refused("z{z}.tif")
    tifffile.imwrite("c405/[405]_z03.tif", DATA[0, 0, 0])
    assert "the same numbers" in refused(pattern)
    os.unlink("c405/[405]_z3.tif")
    assert "c405/[405]_z03.tif is unlike" in refused(pattern)
    os.unlink("c405/[405]_z03.tif")
    assert "no file for c=405 z=3" in refused(pattern)
    assert "uneven steps in z" in refused("c405/[405]_z{z}.tif")


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("ZYXS", {"metadata": None}),
        ("ZSYX", {"planarconfig": "separate", "rowsperstrip": 7, "compression": "zlib"}),
        ("TZYXS", {"imagej": True, "metadata": {"axes": "TZYXS"}}),
        ("TZYXS", {"ome": True, "tile": (16, 16), "metadata": {"axes": "TZYXS"}}),
        ("TZSYX", {"planarconfig": "separate", "tile": (16, 16), "metadata": {"axes": "TZCYX"}}),
    ],
)
def test_samples_are_channels(axes, options):
    expected = DATA.astype("uint8" if "imagej" in options else "uint16")[: 1 + ("T" in axes)]
    stored = np.einsum(f"TSZYX->{axes}", expected)
    tifffile.imwrite("in.tif", stored, photometric="rgb", **options)
    np.testing.assert_array_equal(converted("in.tif", "--tile", "5x9x17")[0], expected)
