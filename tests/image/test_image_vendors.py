"""Microscopes' own files get their axes and calibration, or are refused by name."""

import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
import vendors
from conftest import airy
from imaging import converted, refused
from scipy import ndimage

DATA = np.random.default_rng(5).integers(1, 60000, (2, 3, 2, 4, 5, 7), "u2")  # PTCZYX
STACK, VOLUME = DATA[0], DATA[0, 0, 0]
SERIES = VOLUME[:, None, None]
VOXEL, PIXEL = (0.5, 0.25, 0.125), (1, 0.25, 0.125)
CHANNELS = {"hChannels.channelSave": "[1;3]"}
FAST = CHANNELS | {"hFastZ.enable": "true", "hRoiManager.scanVolumeRate": 4}


def pages(order, stack=STACK):
    """With the axes in this order, the slowest first."""
    return stack.transpose([*map("TCZ".index, order), 3, 4]).reshape(-1, 5, 7)


def check(name, expected, voxel=(), interval_s=None, *options):
    data, attributes = converted(name, *options)
    np.testing.assert_array_equal(data, expected, strict=True)
    np.testing.assert_allclose(attributes.get("element_size_um", ()), voxel, rtol=1e-12)
    assert attributes.get("time_increment_s") == interval_s


def test_a_filter_keeps_channels_and_times_apart():
    vendors.write_lsm("lsm.lsm", DATA[:1])
    vendors.write_lsm("movie.lsm", SERIES[None])
    vendors.write_stk("stk.stk", VOLUME, [0] * 4)
    frames = STACK[:, :, :1]
    settings = CHANNELS | {"hStackManager.framesPerSlice": "Inf"}
    vendors.write_scanimage("si.tif", pages("TZC", frames), settings)
    vendors.write_imaris("ims.ims", VOLUME, (8, 8, 8))
    with h5py.File("bdv.h5", "w") as file:
        file["t00000/s00/0/cells"] = VOLUME.view("i2")
    files = {"lsm.lsm": STACK, "movie.lsm": SERIES, "stk.stk": SERIES, "si.tif": frames}
    for name in f"ims.ims:{vendors.IMARIS_DATA}", "bdv.h5:/t00000/s00/0/cells":
        files[name] = VOLUME[None, None]
    device = os.environ["AIRY_DEVICE"]
    airy("image", *files, "--op", "erode:radius=1", "--device", device, "-o", "{name}-out.h5")
    for name, data in files.items():
        with h5py.File(f"{name.split('.')[0]}-out.h5") as file:
            expected = ndimage.minimum_filter(data, (1, 1, 3, 3, 3), mode="nearest")
            np.testing.assert_array_equal(file["data"], expected, strict=True, err_msg=name)


def test_lsm():
    for channels in 1, 2:
        vendors.write_lsm("in.lsm", DATA[:, :, :channels])
        peer = tifffile.imread("in.lsm").reshape(2, 3, 4, channels, 5, 7).swapaxes(2, 3)
        check("in.lsm", peer[1], VOXEL, 2.5, "--series", 1)
        assert "2 positions; pass --series with 0 to 1" in refused("in.lsm")
    vendors.write_lsm("in.lsm", SERIES[None])
    check("in.lsm", SERIES, PIXEL, 2.5)
    for channels, claimed, words in (
        (1, (1, 1, 1, 1, 5, 7), "12 pages do not match"),
        (2, (1, 1, 2, 4, 5, 7), "Zeiss LSM, and has more pages"),
        (1, (1, 12, 1, 5, 1, 7), "Zeiss LSM, and has pages that are not of y and x"),
    ):
        vendors.write_lsm("in.lsm", DATA[:1, :, :channels], claimed=claimed)
        assert words in refused("in.lsm")


def test_an_lsms_offsets_wrap_round_at_4_gib():
    vendors.write_lsm("sparse.lsm", SERIES[None], gap=3 << 29)
    check("sparse.lsm", SERIES, PIXEL, 2.5)
    Path("sparse.lsm").unlink()


def test_scanimage_slow_stacks_and_time_series():
    vendors.write_scanimage("in.tif", pages("ZTC"), CHANNELS | {"hStackManager.framesPerSlice": 3})
    check("in.tif", STACK)
    slow = CHANNELS | {"hStackManager.framesPerSlice": 6, "hScan2D.logAverageFactor": 2}
    slow |= {"hStackManager.numSlices": 9, "hStackManager.actualNumSlices": 4}
    slow |= {"hRoiManager.scanFrameRate": 8}
    twice = np.concatenate([pages("ZTC", stack) for stack in DATA])
    vendors.write_scanimage("in.tif", twice, slow)
    check("in.tif", np.concatenate(DATA))
    vendors.write_scanimage("in.tif", twice[:18], slow)  # broken off after three slices
    check("in.tif", STACK[:, :, :3])
    vendors.write_scanimage("in.tif", twice, slow | {"hStackManager.enable": "false"})
    check("in.tif", twice.reshape(-1, 2, 1, 5, 7), (), 0.25)


@pytest.mark.parametrize(
    "settings",
    [
        {"hStackManager.framesPerSlice": 50, "hFastZ.numDiscardFlybackFrames": 1},
        {
            "hStackManager.framesPerSlice": 1,
            "hStackManager.numFramesPerVolumeWithFlyback": 5,
            "hStackManager.numFramesPerVolume": 4,
        },
    ],
    ids=["2016", "2020"],
)
def test_scanimage_fast_volumes_lose_their_flyback(settings):
    settings = FAST | {"hStackManager.numSlices": 4} | settings
    planes = pages("TZC", np.pad(STACK, [(0, 0), (0, 0), (0, 1), (0, 0), (0, 0)]))
    vendors.write_scanimage("in.tif", planes[:-2], settings, first_frame=11)
    check("in.tif", STACK, (), 0.25)
    vendors.write_scanimage("in.tif", planes[:-4], settings)
    assert "leaving out its last 6 pages" in airy("image", "in.tif", "-o", "short.tif").stderr
    np.testing.assert_array_equal(tifffile.imread("short.tif").swapaxes(1, 2), STACK[:2])
    vendors.write_scanimage("in.tif", planes, settings, first_frame=9)
    assert "ScanImage, and has a first frame in the middle" in refused("in.tif")
    vendors.write_scanimage("in.tif", planes, settings | {"hRoiManager.mroiEnable": "true"})
    assert "several regions" in refused("in.tif")


@pytest.mark.parametrize(
    "text",
    [
        "state.acq.numberOfZSlices=4\rstate.acq.numberOfFrames=3\rstate.acq.numberOfChannelsSave=2",
        "Frame Number = 1\nscanimage.SI4.channelsSave = [1;2]\nscanimage.SI4.acqNumFrames = 3\n"
        "scanimage.SI4.stackNumSlices = 4\nscanimage.SI4.fastZEnable = 0\n",
    ],
    ids=["3", "4"],
)
def test_early_scanimage(text):
    vendors.write_pages("in.tif", pages("ZTC"), description=text)
    check("in.tif", STACK)
    vendors.write_pages("in.tif", pages("ZTC")[:12], description=text)
    assert "do not match its settings" in refused("in.tif")


def test_metamorph():
    vendors.write_stk("in.stk", VOLUME, [-0.5] * 4)
    with tifffile.TiffFile("in.stk") as file:
        assert file.series[0].axes == "ZYX" and file.stk_metadata["YCalibration"] == 0.25
    check("in.stk", VOLUME[None, None], VOXEL)
    vendors.write_stk("in.stk", VOLUME, [0] * 4)
    check("in.stk", SERIES, PIXEL)
    vendors.write_stk("in.stk", VOLUME, [0] * 4, [488, 561] * 2)
    assert "MetaMorph STK, and has planes of several wavelengths" in refused("in.stk")
    vendors.write_metaseries("in.tif", VOLUME, [7, 7.51, 7.99, 8.5])
    check("in.tif", VOLUME[None, None], VOXEL)
    vendors.write_metaseries("in.tif", VOLUME, [7] * 4)
    check("in.tif", SERIES, PIXEL)
    vendors.write_metaseries("in.tif", VOLUME, [7, 7.5, 8, 10])
    assert "size along z is unknown" in refused("in.tif", "--op", "distance")
    vendors.write_metaseries("in.tif", VOLUME, [7, 8, 7, 8])
    assert "neither rest nor move one way" in refused("in.tif")
    vendors.write_metaseries("in.tif", VOLUME, [7] * 4, ["GFP", "RFP"] * 2)
    assert "several wavelengths" in refused("in.tif")


def test_olympus():
    axes = [("Z", 4, 0.5, "\xb5m"), ("XY", 2, 0, ""), ("Time", 3, 250, "ms"), ("Ch", 2, 1, "")]
    vendors.write_fluoview("in.tif", DATA.transpose(2, 1, 0, 3, 4, 5).reshape(-1, 5, 7), axes)
    with tifffile.TiffFile("in.tif") as file:
        assert file.series[0].axes == "CTRZYX"
    check("in.tif", DATA[1], VOXEL, 0.25, "--series", 1)
    vendors.write_fluoview("in.tif", VOLUME, [("Exposure", 4, 1, "")])
    assert "FluoView, and has the unknown axis 'Exposure'" in refused("in.tif")
    vendors.write_sis("in.tif", pages("TCZ"), {"Time": 3, "Band": 2, "Z": 4})
    check("in.tif", tifffile.imread("in.tif"))


def test_other_vendors_pages_are_channels_or_refused():
    vendors.write_pages("in.tif", VOLUME, software="PerkinElmer-QPI")
    check("in.tif", VOLUME[None, :, None])
    for name, options in {
        "Micro-Manager": {"extratags": [(51123, "s", 0, "{}", True)]},
        "Nikon EZ-C1": {"software": "Nikon EZ-C1 3.9"},
        "Improvision": {"description": "[Improvision Data]\nTotalChannels=2"},
    }.items():
        vendors.write_pages("in.tif", VOLUME, **options)
        assert f"format of {name}, and has pages in an order" in refused("in.tif")
    vendors.write_pages("in.tif", VOLUME[0], **options)
    check("in.tif", VOLUME[None, None, :1])
    vendors.write_pages("in.tif", VOLUME[0], extratags=[(33445, "I", 1, 2, True)])
    assert "square roots" in refused("in.tif")


def test_only_an_unnamed_axis_stands_for_z():
    def write(axes):
        text = json.dumps({"shape": VOLUME.shape, "axes": axes})
        vendors.write_pages("in.tif", VOLUME, description=text)
        return "in.tif"

    check(write("QYX"), VOLUME[None, None])
    check(write("EYX"), VOLUME[None, :, None])
    check(write("RYX"), VOLUME[None, None, 2:3], (), None, "--series", 2)
    assert "has the axes HYX" in refused(write("HYX"))
    text = "SCIFIO=0.45\naxes=X,Y,Lifetime\nlengths=7,5,4\n"
    vendors.write_pages("in.tif", VOLUME, description=text)
    assert "has the axis 'Lifetime'" in refused("in.tif")
    angles = VOLUME.reshape(2, 2, 5, 7)
    tifffile.imwrite("in.ome.tif", angles, photometric="minisblack", metadata={"axes": "ZAYX"})
    assert "angle folded into z" in refused("in.ome.tif")


def test_imagej_values_with_a_calibration_are_refused():
    text = "ImageJ=1.53t\nimages=4\ncf=0\nc0=-1024.0\nc1=1.0\nvunit=HU\n"
    vendors.write_pages("in.tif", VOLUME, description=text)
    assert "calibration of its values" in refused("in.tif")


@pytest.mark.parametrize(
    ("padded", "options"),
    [((8, 8, 8), {}), ((6, 5, 7), {}), ((6, 8, 8), {"chunks": (3, 4, 4), "compression": "gzip"})],
)
def test_imaris_has_no_padding(padded, options):
    vendors.write_imaris("in.ims", VOLUME, padded, **options)
    check(f"in.ims:{vendors.IMARIS_DATA}", VOLUME[None, None], VOXEL, None, "--tile", "3x3x5")
    vendors.write_imaris("in.ims", VOLUME[:1], padded, **options)
    check(f"in.ims:{vendors.IMARIS_DATA}", VOLUME[None, None, :1], VOXEL)


def test_hdf5_layouts():
    cellh5 = "sample/0/plate/P/experiment/A1/position/1/image/channel"
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("t00003/s00/1/cells", data=VOLUME.view("i2"), compression="gzip")
        file["t00003/s01/0/cells"] = VOLUME.view("i2")
        file.create_group("s01").attrs["dataType"] = "int16"
        file[cellh5] = STACK.swapaxes(0, 1)
        file["Data/Image/1f/Data"] = VOLUME.transpose(1, 2, 0)
        file["labelled"] = STACK[:, :, 0].transpose(0, 2, 3, 1)
        for dimension, label in zip(file["labelled"].dims, ["Time", "y", "x", "c"], strict=True):
            dimension.label = label
        file["lettered"] = VOLUME
        file["lettered"].attrs["axes"] = "tyx"
    check("in.h5::t00003/s00/1/cells", VOLUME[None, None])
    check("in.h5:/t00003/s01/0/cells", VOLUME[None, None].view("i2"))
    check(f"in.h5:/{cellh5}", STACK)
    check("in.h5:/Data/Image/1f/Data", SERIES)
    check("in.h5:/labelled", STACK[:, :, :1])
    check("in.h5:/lettered", SERIES)
