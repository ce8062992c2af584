"""Files as other programs save them, ours as those read them, and what is refused."""

import json
import os
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
import tifffile
from conftest import airy
from imaging import blobs, converted, image, refused, save_hyperstack
from lxml import etree
from scipy import ndimage

DATA = blobs((2, 3, 4, 37, 41))
VOLUME = DATA[0, 0]
VOXEL = (0.3, 0.125, 0.13)


def save(path, data, **options):
    tifffile.imwrite(path, data, photometric="minisblack", **options)


def save_ome(path, planes, pixels, inside="", root=""):
    sizes = 'SizeT="2" SizeC="3" SizeZ="4" SizeY="37" SizeX="41"'
    xml = f"<OME {root}><Image><Pixels {sizes} {pixels}>{inside}</Pixels></Image></OME>"
    save(path, planes.reshape(-1, 37, 41), description=xml.encode(), metadata=None)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("uint8", {}),
        ("int8", {"compression": "zlib", "rowsperstrip": 5}),
        ("uint16", {"byteorder": ">", "bigtiff": True}),
        ("int16", {"compression": "zlib", "predictor": True, "tile": (16, 16), "byteorder": ">"}),
        ("uint32", {"tile": (32, 16)}),
        ("int32", {"compression": "lzma"}),
        ("float32", {"rowsperstrip": 3, "resolution": (72, 72)}),
        ("float64", {"byteorder": ">"}),
    ],
)
def test_plain_tiffs_give_their_values_in_any_tile(dtype, options):
    save("in.tif", VOLUME.astype(dtype), **options)
    for more in ([], ["--tile", "3x11x19", "--memory", "8M"]):
        data, attributes = converted("in.tif", *more)
        assert (data.dtype, attributes) == (dtype, {})
        np.testing.assert_array_equal(data[0, 0], VOLUME.astype(dtype))


@pytest.mark.parametrize(
    ("unit", "um"), [("micron", 1), ("\\u00B5m", 1), ("nm", 1e-3), ("cm", 1e4), ("pixel", None)]
)
def test_imagej_units_and_a_lone_directory(unit, um):
    blank = "?" * len(unit)  # as tifffile may escape a backslash
    metadata = {"axes": "TZCYX", "unit": blank, "spacing": 0.3, "finterval": 2.5}
    save_hyperstack("in.tif", DATA, metadata=metadata, truncate=unit == "nm", byteorder=">")
    stored = Path("in.tif").read_bytes()
    Path("in.tif").write_bytes(stored.replace(f"unit={blank}".encode(), f"unit={unit}".encode()))
    data, attributes = converted("in.tif")
    np.testing.assert_array_equal(data, DATA)
    assert attributes.pop("time_increment_s") == 2.5
    if um:
        np.testing.assert_allclose(attributes.pop("element_size_um"), np.multiply(VOXEL, um))
    assert not attributes


@pytest.mark.parametrize("order", ["ZCT", "ZTC", "CZT", "CTZ", "TZC", "TCZ"])
def test_ome_orders_and_units(order):
    planes = DATA.transpose([*("TCZ".index(axis) for axis in order[::-1]), 3, 4])
    sizes = 'PhysicalSizeX="130" PhysicalSizeXUnit="nm" PhysicalSizeY="0.125" PhysicalSizeZ="0.3"'
    more = 'PhysicalSizeZUnit="µm" TimeIncrement="250" TimeIncrementUnit="ms"'
    save_ome("in.ome.tif", planes, f'DimensionOrder="XY{order}" {sizes} {more}')
    data, attributes = converted("in.ome.tif")
    np.testing.assert_array_equal(data, DATA)
    np.testing.assert_allclose(attributes["element_size_um"], VOXEL)
    assert attributes["time_increment_s"] == 0.25


def test_ome_tiff_data_and_series():
    pages = np.random.default_rng(1).permutation(24)
    planes = np.empty((24, 37, 41), DATA.dtype)
    planes[pages] = DATA.reshape(planes.shape)
    inside = "".join(
        f'<TiffData IFD="{page}" FirstT="{t}" FirstC="{c}" FirstZ="{z}">'
        '<UUID FileName="before renaming.tif">urn:a</UUID></TiffData>'
        for page, (t, c, z) in zip(pages, np.ndindex(2, 3, 4), strict=True)
    )
    save_ome("in.tif", planes, 'DimensionOrder="XYZCT"', inside, 'UUID="urn:a"')
    np.testing.assert_array_equal(converted("in.tif")[0], DATA)
    save_ome("in.tif", planes, 'DimensionOrder="XYZCT"', inside, 'UUID="urn:b"')
    assert "multi-file" in refused("in.tif")
    with tifffile.TiffWriter("two.ome.tif") as file:
        file.write(VOLUME[0])
        file.write(VOLUME[:, :9], photometric="minisblack", metadata={"axes": "ZYX"})
    assert "2 series; pass --series" in refused("two.ome.tif")
    np.testing.assert_array_equal(image("two.ome.tif", "--series", 1), VOLUME[:, :9])


def test_ome_series_beside_thumbnails_colour_and_other_files():
    def write(first, second):
        pixels = 'DimensionOrder="XYZCT" SizeT="1" SizeC="1" SizeZ="2" SizeY="37" SizeX="41"'
        images = (f"<Image><Pixels {pixels}>{x}</Pixels></Image>" for x in (first, second))
        with tifffile.TiffWriter("in.tif") as file:
            file.write(VOLUME[0], description=f"<OME>{''.join(images)}</OME>", metadata=None)
            file.write(np.zeros((4, 4, 3), "uint8"), metadata=None)
            file.write(VOLUME[0, ::2, ::2], subfiletype=1, metadata=None)
            file.write(VOLUME[1:], photometric="minisblack", metadata=None)

    # As Micro-Manager does, with a file for each position and no UUID on the root.
    data = '<TiffData IFD="3" NumPlanes="2"><UUID FileName="{0}">urn:{0}</UUID></TiffData>'
    write(data.format("other.tif"), data.format("in.tif"))
    np.testing.assert_array_equal(image("in.tif", "--series", 1), VOLUME[1:3])
    assert "multi-file" in refused("in.tif", "--series", 0)
    write('<TiffData IFD="1" PlaneCount="2"/>', "<TiffData/>" * 17)
    assert "not those of its pages" in refused("in.tif", "--series", 0)
    assert "each plane over 16 times" in refused("in.tif", "--series", 1)


@pytest.mark.parametrize(
    ("axes", "description", "voxel"),
    [
        ("CTZ", '{"shape": [3, 2, 4, 37, 41, 1], "axes": "CTZYXS"}', ()),
        ("ZTC", "ImageJ=1.51\nchannels=3\nslices=4\nframes=2\norder=ctz\n", ()),
        (
            "TCZ",
            "SCIFIO=0.45\naxes=X,Y,Z,Channel,Time\nlengths=41,37,4,3,2\n"
            "scales=130,0.125,0.3,1,1\nunits=nm,um,um,null,null\n",
            VOXEL,
        ),
    ],
    ids=["tifffile", "Micro-Manager", "ImageJ2"],
)
def test_descriptions_that_name_their_axes(axes, description, voxel):
    planes = DATA.transpose([*map("TCZ".index, axes), 3, 4]).reshape(-1, 37, 41)
    save("in.tif", planes, description=description, metadata=None)
    data, attributes = converted("in.tif")
    np.testing.assert_array_equal(data, DATA)
    np.testing.assert_allclose(attributes.get("element_size_um", ()), voxel)


def test_imagej_signed_values_and_pixels_per_centimetre():
    signed = VOLUME.astype("int16") - 30
    text = "ImageJ=1.53t\nimages=4\nunit=um\ncf=0\nc0=-32768.0\nc1=1.0\nfinterval=NaN\n"
    options = {"resolution": (8e4, 5e4), "resolutionunit": "CENTIMETER", "metadata": None}
    save("in.tif", (signed.astype(int) + 32768).astype("u2"), description=text, **options)
    data, attributes = converted("in.tif")
    np.testing.assert_array_equal(data[0, 0], signed, strict=True)
    assert tuple(attributes.pop("element_size_um")) == (1, 0.2, 0.125) and not attributes


def test_hdf5_axistags_links_and_layouts():
    with h5py.File("in.h5", "w") as file:
        for axes in "tzyxc", "ztcyx", "tcxyz":
            file[axes] = DATA.transpose([*map("tczyx".index, axes)])
            tags = [{"key": key, "description": "." * 100} for key in axes]
            file[axes].attrs["axistags"] = json.dumps({"axes": tags}, indent=2)
        file.create_dataset("lzf", data=DATA, compression="lzf")
        file.create_dataset("bzip2", data=np.zeros((30, 30), "u2"), **hdf5plugin.BZip2())
        layout = h5py.VirtualLayout((5, 6), "u2")
        layout[:] = h5py.VirtualSource("lost.h5", "data", (5, 6))
        file.create_virtual_dataset("virtual", layout)
        file["large"] = np.ones((2, 1000, 1000), "u1")
    for axes in "tzyxc", "ztcyx":
        np.testing.assert_array_equal(converted(f"in.h5:/{axes}")[0], DATA)
    assert "has the axes tcxyz" in refused("in.h5:/tcxyz")
    np.testing.assert_array_equal(converted("in.h5:/lzf")[0], DATA)
    assert "filter 307 (bzip2)" in refused("in.h5:/bzip2")
    assert "virtual source lost.h5, which is missing" in refused("in.h5:/virtual")
    with h5py.File("link.h5", "w") as file:
        file["data"] = h5py.ExternalLink("in.h5", "large")
    assert image("link.h5").sum() == 2e6
    assert "would replace the input" in refused("link.h5", "-o", "in.h5", "--overwrite")


def test_hdf5_output_takes_a_long_command_line():
    save("in.tif", VOLUME[0])
    airy("image", "in.tif", *["--quiet"] * 9000, "-o", "out.h5")
    with h5py.File("out.h5") as file:
        np.testing.assert_array_equal(file["data"][0, 0, 0], VOLUME[0])
        assert b" ... " in file.attrs["airy_command"]


def test_hdf5_datasets_and_selections():
    with h5py.File("in.h5", "w", userblock_size=512) as file:
        file["data"] = DATA.astype(">u2")
        file["data"].attrs.update(element_size_um=VOXEL, time_increment_s=2)
        file.create_dataset("a/b", data=DATA[1], chunks=(2, 3, 8, 9), compression="gzip")
        file["mask"] = VOLUME[0] > 30
    data, attributes = converted("in.h5", "--channel", "2,0", "--time", 1)
    np.testing.assert_array_equal(data, DATA[1:, [2, 0]])
    assert tuple(attributes["element_size_um"]) == VOXEL
    data, attributes = converted("in.h5:/a/b", "--tile", "2x20x30", "--voxel", "3x2x1")
    np.testing.assert_array_equal(data, DATA[1:])
    assert tuple(attributes["element_size_um"]) == (3, 2, 1)
    np.testing.assert_array_equal(image("in.h5:/mask"), VOLUME[0] > 30)
    with h5py.File("link.h5", "w") as file:
        file["data"] = h5py.ExternalLink("in.h5", "mask")
    np.testing.assert_array_equal(image("link.h5"), VOLUME[0] > 30)
    assert "no dataset /c" in refused("in.h5:/c")


@pytest.mark.parametrize("output", ["out.tif", "out.ome.tif"])
def test_tifffile_reads_our_axes_calibration_and_text(output):
    name = "é <a&b>\nimages=9 \\u 🔬.tif"
    save_hyperstack(name, DATA)
    image(name, ops=["bin:factor=2x1x1"], output=output)
    expected = (DATA[:, :, ::2] + DATA[:, :, 1::2]) / 2
    with tifffile.TiffFile(output) as file:
        series, page = file.series[0], file.pages.first
        order = [series.axes.index(axis) for axis in "TCZYX"]
        np.testing.assert_array_equal(series.asarray().transpose(order), expected)
        np.testing.assert_allclose(page.resolution, (1 / 0.13, 8))
        if file.is_ome:
            root = etree.fromstring(page.description.encode())
            assert name in root.findtext(".//{*}Description")
            pixels = root.find(".//{*}Pixels").attrib
            keys = ["PhysicalSizeZ", "PhysicalSizeY", "PhysicalSizeX", "TimeIncrement"]
            assert file.is_bigtiff and [float(pixels[k]) for k in keys] == [0.6, 0.125, 0.13, 2.5]
        else:
            found = [
                file.imagej_metadata[key] for key in ("images", "unit", "spacing", "finterval")
            ]
            assert found == [12, "um", 0.6, 2.5]
            assert "\\u00E9 <a&b>\\u000Aimages" in page.description
    data, attributes = converted(output)
    np.testing.assert_array_equal(data, expected)
    assert tuple(attributes["element_size_um"]) == (0.6, 0.125, 0.13)


def test_a_pipeline_as_people_save_it_equals_its_options():
    save_hyperstack("in.tif", DATA)
    os.mkdir("a, b")
    save("a, b/flat.tif", VOLUME[0] + 1)
    text = "\ufeffops:\n- Median: {radius: 0x1x1}\n- sobel\n- divide: {image: flat.tif}\n"
    text += "- gaussian: {sigma: 0.3 µm}\n- erode:\n    radius: [1, 0, 2]\n"
    Path("a, b/chain.yaml").write_bytes(text.replace("\n", "\r\n").encode())
    found = image("in.tif", "--pipeline", "a, b/chain.yaml")
    ops = ["median:radius=0x1x1", "sobel", "divide:image=a, b/flat.tif", "gaussian: sigma = 300nm"]
    np.testing.assert_array_equal(found, image("in.tif", ops=[*ops, "erode:radius=.3x0x.25um"]))
    a = ndimage.median_filter(DATA[1, 2], (1, 3, 3), mode="nearest").astype(float)
    a = ndimage.generic_gradient_magnitude(a, ndimage.sobel, mode="nearest") / (VOLUME[0] + 1)
    a = ndimage.gaussian_filter(a, 0.3 / np.array(VOXEL), mode="nearest")
    a = ndimage.minimum_filter(a, (3, 1, 5), mode="nearest")
    np.testing.assert_allclose(found[1, :, 2], a, rtol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--op gausian:sigma=1", "unknown op 'gausian'; did you mean 'gaussian'"),
        ("--op gaussian:sigm=1", "no key 'sigm'; did you mean 'sigma'"),
        ("--op gaussian", "gaussian needs sigma"),
        ("--op gaussian:2", "has '2', expected key=value"),
        ("--op gaussian:sigma=0,5", "sigma is '0,5'"),
        ("--op median:radius=-1", "radius is '-1'"),
        ("--op median:radius=1x2", "radius is '1x2'"),
        ("--op median:radius=1e7", "expected at most"),
        ("--op gaussian:sigma=1,Sigma=2", "gaussian has Sigma twice"),
        ("--op add:value=inf", "value is 'inf', expected a number"),
        ("--op label:min_size=1.5", "min_size is '1.5', expected a whole number"),
        ("--op threshold:method=otsu,value=1", "either method or value"),
        ("--op deconvolve:psf=gaussian,save_psf=a.tif", "no key 'save_psf'"),
        ("--op deconvolve:psf=gaussian,ignore_psf_voxel=yes", "expected false or true"),
        ("--op add", "either value or image"),
        ("--op add:image=small.tif", "small.tif has 4x9x41 voxels, expected 4x37x41"),
        ("--op project --op measure:file=a.csv,intensity=in.tif", "4x37x41 voxels, expected 1x37"),
        ("--op measure", "measure needs file"),
        ("--op measure:file=a.csv,channel=1", "channel is 1, expected 0 to 0"),
        ("--op divide:value=7 --op measure:file=a.csv", "expected labels"),
        ("--op measure:file=in.tif", "would replace the input"),
        ("--op bin:factor=5", "factor is 5x5x5"),
        ("--op crop:start=2,size=3", "do not lie within"),
        ("--op affine:matrix=0,5;0;0;1,5", "with decimal points"),
        ("--op clip:min=2,max=1", "min is 2"),
        ("--op add:value=1 --op distance --op threshold", "infinite"),
        ("--op add:value=1 --op distance --op multiply:value=0", "gives NaN"),
        ("--op distance --memory 100", "--memory is"),
        ("--pipeline bad.yaml", "bad.yaml:3"),
        ("--channel 1", "from 0 to 0"),
        ("--voxel 0x1x1", "--voxel is '0x1x1'"),
        ("--tile 1.5", "--tile is '1.5'"),
        ("small.tif", "put {name} in that path"),
        ("./in.tif -o {name}.h5", "would both go to in.h5"),
        ("--op measure:file=a.csv --op measure:file=./a.csv", "would both go to"),
        ("--op measure:file=r.json --report ./r.json", "would both go to r.json"),
        ("small.tif -o {name}.tif --overwrite", "would replace the input"),
    ],
)
def test_bad_requests_are_refused(arguments, words):
    save("in.tif", VOLUME)
    save("small.tif", VOLUME[:, :9])
    Path("bad.yaml").write_text("ops:\n- sobel\n- mean: {radius: wide}\n")
    assert words in refused("in.tif", *arguments.split())


def test_bad_files_are_refused():
    save("axes.tif", DATA)
    assert "5 axes in an unknown order" in refused("axes.tif")
    for dtype, value, words in ("f4", np.nan, "NaN"), ("f8", -np.inf, "an infinite value"):
        values = VOLUME.astype(dtype)
        values[3, 20, 40] = value
        save("nan.tif", values)
        assert f"{words} at t=0 c=0 z=3 y=20 x=40" in refused("nan.tif", "--op", "label")
    save_hyperstack("unit.tif", DATA, metadata={"axes": "TZCYX", "unit": "ell"})
    assert "'ell'" in refused("unit.tif")
    assert converted("unit.tif", "--voxel", 2)[1]["element_size_um"][0] == 2
    save("depth.tif", VOLUME, volumetric=True, metadata=None)
    assert "ImageDepth" in refused("depth.tif")
    save("last.ome.tif", DATA)  # whose XML ends the file
    os.truncate("last.ome.tif", os.path.getsize("last.ome.tif") - 20)
    assert "truncated" in refused("last.ome.tif")
    save("link.tif", VOLUME, metadata=None)
    with tifffile.TiffFile("link.tif") as file:
        link = file.pages[1].offset + 2 + 12 * len(file.pages[1].tags)
    os.truncate("link.tif", link + 2)
    assert "truncated after frame 1" in refused("link.tif")
    save("deep.tif", VOLUME, description="<OME>" + "<a>" * 64, metadata=None)
    assert "over 64 levels" in refused("deep.tif")
    save("labels.tif", VOLUME.astype("int64"))
    assert "samples of int64" in refused("labels.tif")
    save("claim.tif", VOLUME[0], compression="zlib", metadata=None)
    with tifffile.TiffFile("claim.tif", mode="r+") as file:
        for tag in "ImageWidth", "ImageLength", "RowsPerStrip":
            file.pages.first.tags[tag].overwrite(30000)
    assert "truncated" in refused("claim.tif", "--dry-run")
    assert "of an unknown format" in refused("layout.csv")

    save_hyperstack("pages.tif", DATA)
    save_hyperstack("lone.tif", DATA, truncate=True)
    save("packed.tif", VOLUME, compression="zlib")
    airy("image", "pages.tif", "-o", "ours.ome.tif")
    for name in "pages.tif", "lone.tif", "packed.tif", "ours.ome.tif", "out.h5":
        os.truncate(name, os.path.getsize(name) * 2 // 3)
        assert "truncated" in refused(name)
