"""OME-Zarr, beside zarr-python and tensorstore."""

import os
import signal
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import pytest
import tensorstore
import tifffile
import zarr
from conftest import airy, report
from imaging import SEGMENT, as_options, blobs, converted, image, refused, save_hyperstack
from ome_zarr_models import v04, v05
from stores import read_levels, save_group, save_zarr
from zarr import codecs

DATA = blobs((2, 3, 9, 21, 26))
DOTS = {"chunk_key_encoding": {"name": "default", "separator": "."}}
SLASHES = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}


def files(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path for path in paths}


@pytest.mark.parametrize(
    ("axes", "dtype", "version", "options"),
    [
        ("tczyx", "<u2", 2, {"compressors": numcodecs.Blosc("lz4", shuffle=2), **SLASHES}),
        ("tyx", ">i4", 2, {"compressors": numcodecs.Zlib(), "order": "F"}),
        ("czyx", "u1", 2, {"compressors": None}),
        ("yx", "<f8", 2, {"compressors": numcodecs.GZip()}),
        ("tczyx", "<f4", 3, {"shards": (2, 2, 8, 16, 14)}),
        ("zyx", "<i2", 3, {"compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()], **DOTS}),
        ("cyx", "<u4", 3, {"serializer": codecs.BytesCodec(endian="big"), **SLASHES}),
    ],
)
def test_stores_of_zarr_python_are_read(axes, dtype, version, options):
    expected = DATA[tuple(slice(None if a in axes else 1) for a in "tczyx")].astype(dtype)
    expected[..., :8, :14] = 7  # which leaves chunks out
    data = expected.reshape([n for a, n in zip("tczyx", DATA.shape, strict=True) if a in axes])
    chunks = [{"t": 1, "c": 2, "z": 4, "y": 8, "x": 7}[a] for a in axes]
    save_zarr("in.ome.zarr", data, axes, version, chunks=chunks, fill_value=7, **options)
    found, attributes = converted("in.ome.zarr/", "--tile", "3x9x11", "--threads", 3)
    np.testing.assert_array_equal(found, expected)
    assert found.dtype == expected.dtype.newbyteorder("=")
    np.testing.assert_allclose(attributes["element_size_um"][1:], (0.125, 0.13))
    assert attributes.get("time_increment_s") == (2.5 if "t" in axes else None)


@pytest.mark.parametrize("driver", ["zarr", "zarr3"])
def test_a_level_and_a_series_of_tensorstore_are_read(driver):
    version = 2 if driver == "zarr" else 3
    layout = {"bioformats2raw.layout": 3}
    zarr.create_group(
        "in", zarr_format=version, attributes={2: layout, 3: {"ome": layout}}[version]
    )
    save_zarr("in/0", DATA[0, 0], "zyx", version)
    save_group("in/1", "zyx", version, levels=["a", "b/c"])
    spec = {"driver": driver, "kvstore": {"driver": "file", "path": "in/1/b/c"}}
    if version == 3:
        sharding = {"chunk_shape": [2, 8, 8], "index_location": "start"}
        spec["metadata"] = {"codecs": [{"name": "sharding_indexed", "configuration": sharding}]}
    chunks = tensorstore.ChunkLayout(write_chunk_shape=[4, 16, 16])
    options = {"dtype": "uint16", "shape": DATA.shape[2:], "chunk_layout": chunks}
    tensorstore.open(spec, create=True, **options).result().write(DATA[1, 1]).result()
    found, attributes = converted("in", "--series", 1, "--level", 1)
    np.testing.assert_array_equal(found[0, 0], DATA[1, 1])
    np.testing.assert_allclose(attributes["element_size_um"], (0.3, 0.25, 0.26))
    assert "has 2 series" in refused("in")
    assert "--level is 2, expected 0 to 1" in refused("in", "--series", 1, "--level", 2)


@pytest.mark.parametrize("memory", [[], ["--memory", "5M"]])
def test_threads_share_chunks(memory):
    data = np.random.default_rng(1).integers(0, 9, (70, 130, 300), np.uint16)
    save_zarr("in.zarr", data, "zyx", chunks=(16, 64, 128))
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("data", data=data, chunks=(3, 20, 50), compression=1)
    for name in "in.zarr", "in.h5":
        found = image(name, "--threads", 3, "--tile", "9x50x120", *memory, ops=["flip:axis=y"])
        np.testing.assert_array_equal(found, data[:, ::-1])


def test_bad_stores_are_named():
    for options in {"shards": (8, 16, 16)}, {"compressors": codecs.BloscCodec()}, {}:
        save_zarr("in.zarr", DATA[0, 0], "zyx", chunks=(4, 8, 8), **options)
        chunk = Path("in.zarr/0/c/1/0/1")
        whole = chunk.read_bytes()
        for damaged in b"", whole[:-3], bytes(8) + whole[8:]:
            chunk.write_bytes(damaged)
            message = refused("in.zarr")
            assert str(chunk) in message and "truncated" in message
    chunk.unlink()
    chunk.symlink_to("not-fetched")
    assert str(chunk) in refused("in.zarr")
    save_zarr("in.zarr", DATA[0, 0], "zyx", 2, compressors=numcodecs.BZ2())
    assert "codec 'bz2'" in refused("in.zarr")
    save_group("out.zarr", "zyx", 3, levels=["../in.zarr/0"])
    assert "within the store" in refused("out.zarr")
    assert "no OME-Zarr image" in refused("in.zarr/0")


def halved(level, deep, labels):
    z, y, x = level.shape[2:]
    kept = level[:, :, : z // deep * deep, : y // 2 * 2, : x // 2 * 2]
    blocks = kept.reshape(*level.shape[:2], z // deep, deep, y // 2, 2, x // 2, 2)
    if labels:
        return blocks[:, :, :, 0, :, 0, :, 0]
    means = blocks.mean((3, 5, 7), dtype=float)
    return (means if level.dtype.kind == "f" else np.rint(means)).astype(level.dtype)


@pytest.mark.parametrize(
    ("version", "dtype", "ranks"),
    [("0.5", "uint16", 3), ("0.4", "float32", None), ("0.4", "uint32", None), ("0.5", "uint8", 0)],
)
def test_stores_are_written_with_their_levels(version, dtype, ranks):
    save_hyperstack("in.tif", DATA)
    options = ["--zarr", version, "--chunk", "3x4x5", "--levels", 3, "-o", "out.ome.zarr"]
    airy("image", "in.tif", "--op", f"convert:type={dtype}", *options, ranks=ranks)
    assert not [*Path().rglob("*partial*"), *Path().rglob("drafts*")]
    attributes = zarr.open_group("out.ome.zarr", mode="r").attrs.asdict()
    {"0.4": v04, "0.5": v05}[version].image.ImageAttrs(**attributes.get("ome", attributes))
    description, levels = read_levels("out.ome.zarr")
    expected = [DATA.astype(dtype)]
    for deep in 1, 2:
        expected.append(halved(expected[-1], deep, dtype == "uint32"))
    scales = np.array([(2.5, 1, 0.3, 0.125, 0.13)]) * [[1] * 5, (1, 1, 1, 2, 2), (1, 1, 2, 4, 4)]
    for i, (level, dataset) in enumerate(zip(levels, description["datasets"], strict=True)):
        np.testing.assert_array_equal(level[...], expected[i], strict=True)
        scale, *translation = dataset["coordinateTransformations"]
        np.testing.assert_allclose(scale["scale"], scales[i])
        shifts = [] if dtype == "uint32" else [(scales[i] - scales[0]) / 2]
        np.testing.assert_allclose([t["translation"] for t in translation], shifts)
    assert levels[0].chunks == (1, 1, 3, 4, 5)
    assert levels[0].shards == ((1, 1, 6, 16, 20) if version == "0.5" else None)
    spec = {"driver": "zarr3" if version == "0.5" else "zarr"}
    other = tensorstore.open(spec | {"kvstore": {"driver": "file", "path": "out.ome.zarr/1"}})
    np.testing.assert_array_equal(other.result().read().result(), expected[1])
    np.testing.assert_array_equal(converted("out.ome.zarr", "--level", 2)[0], expected[2])


def test_levels_go_on_until_planes_are_small():
    tifffile.imwrite("a.tif", blobs((1, 30, 1030))[0])
    save_zarr("b.ome.zarr", DATA[0, 0], "zyx")
    run = ["deconvolve", "a.tif", "b.ome.zarr", "--psf", "gaussian", "--sigma", 1, "-o"]
    airy(*run, "{name}.out.ome.zarr")
    airy(*run, "{name}.out.tif")
    description, levels = read_levels("a.out.ome.zarr")
    assert [level.shape[-1] for level in levels] == [1030, 515, 257]
    assert not any("unit" in axis for axis in description["axes"])
    (only,) = read_levels("b.out.ome.zarr")[1]
    np.testing.assert_array_equal(only[0, 0], tifffile.imread("b.out.tif"))
    assert "found finished" in airy(*run, "{name}.out.ome.zarr", "--resume").stderr


def test_only_a_store_is_replaced():
    save_hyperstack("in.tif", DATA)
    output = ["-o", "out.ome.zarr"]
    os.mkdir("out.ome.zarr")
    Path("out.ome.zarr/notes.txt").touch()
    assert "not a Zarr store" in refused("in.tif", *output, "--overwrite")
    save_zarr("out.ome.zarr", DATA[0, 0], "zyx", 2)
    assert "--overwrite" in refused("in.tif", *output)
    assert "replace the input" in refused("out.ome.zarr", *output, "--overwrite")
    inside = ["--report", "out.ome.zarr/report.json"]
    assert "would be lost" in refused("in.tif", *output, *inside, "--overwrite")
    assert "--levels applies only" in refused("in.tif", "--levels", 2)
    airy("image", "in.tif", *output, "--overwrite")
    np.testing.assert_array_equal(read_levels("out.ome.zarr")[1][0], DATA)
    assert ".zattrs" not in files("out.ome.zarr") and not [*Path().glob("*partial*")]


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_a_killed_run_keeps_its_files(version):
    save_hyperstack("in.tif", blobs((1, 1, 12, 40, 50)))
    chunk = "4x10x10" if version == "0.4" else "2x3x3"
    run = ["image", "in.tif", *as_options(SEGMENT), "--zarr", version, "--chunk", chunk]
    run += ["--levels", 2, "--threads", 1, "-o", "out.ome.zarr"]
    airy(*run)
    os.rename("out.ome.zarr", "unbroken")
    os.unlink("objects.csv")
    # The pause makes the run a long one, which commits before it exports.
    meddling = {"LD_PRELOAD": os.environ["AIRY_MEDDLE"], "MEDDLE_COMMAND": "sleep 1.1"}
    meddling["MEDDLE_KILLED_AT"] = "out.ome.zarr.partial.store/0"
    airy(*run, env=os.environ | meddling, code=-signal.SIGKILL)
    saved = files("out.ome.zarr.partial.store")
    saved = {name: path.stat().st_mtime_ns for name, path in saved.items()}
    assert saved and not Path("out.ome.zarr").exists()
    assert not any(name.endswith(("json", "zattrs", "zarray")) for name in saved)
    airy(*run, "--resume", "--report", "report.json", ranks=3)
    found, expected = files("out.ome.zarr"), files("unbroken")
    assert found.keys() == expected.keys() and len(saved) < len(found) / 2
    assert all(found[name].stat().st_mtime_ns == time for name, time in saved.items())
    assert all(found[n].read_bytes() == expected[n].read_bytes() for n in found if "/" in n)
    assert report()["resumed_from"] == report()["units"] and not [*Path().glob("*partial*")]
