"""What measure finds after voxels have moved, and what a file's calibration leaves unknown."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from conftest import airy
from imaging import as_options, converted, image, refused, table
from lxml import etree
from scipy import ndimage

DEVICE = ["--device", os.environ["AIRY_DEVICE"]]
on_cpu = pytest.mark.skipif(DEVICE[1] != "cpu", reason="no device takes part")
MEASURE = ["threshold:value=500", "label", "measure:file=objects.csv"]
VOLUME_UM3, MEAN = 4, 8  # of the table's columns
PIXEL = {"PhysicalSizeY": 0.25, "PhysicalSizeX": 0.2}

BOX = np.full((6, 20, 22), 10, "u2")
BOX[1:5, 2:6, 4:10] = np.random.default_rng(4).integers(900, 1100, (4, 4, 6))
BOX_UM3 = 96 * 0.5 * 0.25 * 0.2


def save_ome(data=BOX, axes="ZYX", path="in.ome.tif", **metadata):
    tifffile.imwrite(path, data, photometric="minisblack", metadata={"axes": axes} | metadata)
    return path


def measured(path, *ops):
    image(path, *DEVICE, ops=[*ops, *MEASURE])
    return table()[0]


def pixels_of(path):
    with tifffile.TiffFile(path) as file:
        return etree.fromstring(file.pages.first.description.encode()).find(".//{*}Pixels")


@pytest.mark.parametrize(
    ("ops", "moved", "volume"),
    [
        (["flip:axis=y", "transpose:axes=xzy", "crop:start=1"], BOX, BOX_UM3),
        (["affine:matrix=1,0,-7,0,1,-9", "deskew:shift=2"], BOX, BOX_UM3),
        (["bin:factor=1x2x2"], BOX.reshape(6, 10, 2, 11, 2).mean((2, 4)), BOX_UM3),
        (["project"], BOX.max(0), 24 * 0.25 * 0.2),
    ],
)
def test_intensities_follow_the_chain(ops, moved, volume):
    row, values = measured(save_ome(PhysicalSizeZ=0.5, **PIXEL), *ops), moved[moved > 500]
    expected = [volume, values.mean(), values.min(), values.max(), values.sum()]
    np.testing.assert_allclose([row[VOLUME_UM3], *row[MEAN:]], expected, rtol=1e-7)


@on_cpu
def test_another_channel_follows_it_on_any_ranks_but_a_file_does_not():
    ramp = np.arange(BOX.size, dtype="u2").reshape(BOX.shape)
    save_ome(np.stack([BOX, ramp]), "CZYX")
    ops = [*MEASURE[:2], "flip:axis=x", f"{MEASURE[2]},channel=1"]
    image("in.ome.tif", "--channel", 0, "--tile", "2x7x22", ops=ops, ranks=2)
    assert table()[0, MEAN] == ramp[BOX > 500].mean()
    image("in.ome.tif", "--channel", 0, ops=[*ops[:3], f"{ops[3]},intensity=in.ome.tif"])
    assert table()[0, MEAN] == ramp[BOX[:, :, ::-1] > 500].mean()


@on_cpu
def test_intensities_that_overflow_on_their_way_end_the_run():
    ops = as_options([MEASURE[0], "project:method=sum", *MEASURE[1:]])
    save_ome(BOX * np.float32(3e35))
    assert "overflow" in airy("image", "in.ome.tif", *ops, "-o", "out.h5", code=1).stderr


def test_a_plane_has_its_area_in_any_unit():
    for unit, um in {"um": 1, "nm": 1e-3, "cm": 1e4}.items():
        options = {"resolution": (um / 0.2, um / 0.25), "metadata": {"unit": unit}}
        tifffile.imwrite(f"{unit}.tif", BOX[2], imagej=True, **options)
    ops = as_options([*MEASURE[:2], "measure:file={name}.csv"])
    airy("image", "um.tif", "nm.tif", "cm.tif", *DEVICE, *ops, "-o", "{name}.h5")
    for unit in "um", "nm", "cm":
        assert table(f"{unit}.csv")[0, VOLUME_UM3] == pytest.approx(24 * 0.25 * 0.2)


@on_cpu
def test_an_unknown_side_is_never_made_up():
    flat, plain = save_ome(**PIXEL), save_ome(path="plain.ome.tif")
    tifffile.imwrite("flat.tif", BOX, imagej=True, metadata={"axes": "ZYX", "unit": "um"})
    for path, ops, axis in (
        (flat, MEASURE, "z"),
        ("flat.tif", MEASURE, "z"),
        (flat, ["transpose:axes=xzy", "distance"], "y"),
        (flat, ["affine:matrix=0.6,0.8,0,-0.8,0.6,0,0,0,1", "mean:radius=0x1x1um"], "y"),
        (plain, ["gaussian:sigma=0x0x0.3um"], "x"),
    ):
        message = refused(path, *as_options(ops))
        assert f"size along {axis} is unknown; pass --voxel" in message
    assert measured(plain)[VOLUME_UM3] == 96
    assert measured(flat, "project")[VOLUME_UM3] == pytest.approx(24 * 0.25 * 0.2)
    expected = ndimage.maximum_filter(BOX, (1, 5, 3))
    np.testing.assert_array_equal(image(flat, ops=["dilate:radius=0x0.5x0.2um"]), expected)


@on_cpu
@pytest.mark.parametrize("command", [["image"], ["deconvolve", "--psf", "gaussian", "--sigma", 1]])
def test_an_unknown_side_stays_unknown_in_every_output(command):
    save_ome(**PIXEL)
    assert "warning" not in airy(*command, "in.ome.tif", "-o", "out.ome.tif").stderr
    sizes = {k: float(v) for k, v in pixels_of("out.ome.tif").items() if k.startswith("Physical")}
    assert sizes == PIXEL
    for name in "out.tif", "out.h5":
        assert f"{name} is left uncalibrated" in airy(*command, "in.ome.tif", "-o", name).stderr
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages.first.resolution == (1, 1)
        assert not {"unit", "spacing"} & file.imagej_metadata.keys()
    with h5py.File("out.h5") as file:
        assert not file["data"].attrs


def test_an_object_keeps_its_volume_when_resampled():
    finer = "affine:matrix=0.5,0,0,-0.25,0,1,0,0,0,0,1,0,size=3x0x0um,interpolation=nearest"
    path = save_ome(PhysicalSizeZ=0.5, **PIXEL)
    assert image(path, *DEVICE, ops=[finer], output="fine.tif").shape == (12, 20, 22)
    assert measured("fine.tif")[VOLUME_UM3] == pytest.approx(BOX_UM3)


@on_cpu
def test_the_voxel_of_an_affine_is_that_of_its_columns():
    def affine(matrix):
        return ["--op", "affine:matrix=" + ",".join(map(str, np.ravel(matrix)))]

    path, voxel = save_ome(PhysicalSizeZ=0.5, **PIXEL), np.array([0.5, 0.25, 0.2])
    rng = np.random.default_rng(6)
    for _ in range(3):
        turn, sides = np.linalg.qr(rng.normal(size=(3, 3)))[0], rng.uniform(0.1, 0.6, 3)
        attributes = converted(path, *affine(turn * sides / voxel[:, None]))[1]
        np.testing.assert_allclose(attributes["element_size_um"], sides, rtol=1e-12)
    for scale in -1, 1.5:
        line = ["image", path, *affine([[scale, 0.3], [0, 1]]), "-o", "out.h5", "--overwrite"]
        assert ("volume changes 1.5 times" in airy(*line).stderr) == (scale == 1.5)
        with h5py.File("out.h5") as file:
            np.testing.assert_array_equal(file["data"].attrs["element_size_um"], voxel)


@on_cpu
@pytest.mark.parametrize("command", [["image"], ["deconvolve", "--psf", "gaussian", "--sigma", 1]])
def test_the_chosen_channels_keep_their_labels(command):
    labels = {
        "Name": ["DAPI", "GFP", "NAME"],
        "Color": [65535, 16711935, -16776961],
        "EmissionWavelength": [461, 509, 0.67],
        "EmissionWavelengthUnit": ["nm", "nm", "mm"],
        "ExcitationWavelength": [405, 488, 640],
    }
    path = Path(save_ome(np.stack([BOX] * 3), "CZYX", Channel=labels))
    labels["Name"][2] = 'α "<&>'  # noqa: RUF001
    text = tifffile.tiffcomment(path).replace("NAME", "&#945; &quot;&lt;&amp;&gt;")
    tifffile.tiffcomment(path, text.encode())
    airy(*command, path, "--channel", "2,0", "-o", "out.ome.tif")
    channels = pixels_of("out.ome.tif").findall("{*}Channel")
    for key, values in labels.items():
        assert [channel.get(key) for channel in channels] == [str(values[2]), str(values[0])]
