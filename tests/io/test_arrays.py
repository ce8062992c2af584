"""One stack gives the same result in every format, in each command that reads arrays."""

import gzip
import json
import os
from pathlib import Path

import fabio
import h5py
import hdf5plugin
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from conftest import airy
from integrating import results, write_poni
from test_named_files import COMMANDS, attempt

STACK = np.random.default_rng(5).integers(1, 60000, (5, 22, 27), "u2")
TILES = {"image": ["--tile", "2x7x10", "--threads", 2]}  # which cut across every kind of chunk


def save_h5(path="in.h5", data=STACK, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=data, **options)
    return f"{path}:/x"


def save_virtual(axis, **options):
    """In two files, each with whole frames or with a part of each frame."""
    layout = h5py.VirtualLayout(STACK.shape, STACK.dtype)
    for i, part in enumerate([slice(0, 3), slice(3, None)]):
        index = (slice(None),) * axis + (part,)
        save_h5(f"part{i}.h5", STACK[index], **options)
        layout[index] = h5py.VirtualSource(f"part{i}.h5", "x", STACK[index].shape)
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    return "in.h5::/x"


def save_npy(data):
    np.save("in.npy", data)
    return "in.npy"


def save_tiff(**options):
    tifffile.imwrite("in.tif", STACK, photometric="minisblack", **options)
    return "in.tif"


def save_fits(*units):
    fits.HDUList(list(units)).writeto("in.fits", overwrite=True)
    return "in.fits"


def save_edf():
    image = fabio.edfimage.EdfImage(STACK[0])
    for frame in STACK[1:]:
        image.append_frame(data=frame)
    image.write("in.edf")
    return "in.edf"


def zipped(path):
    Path(f"{path}.gz").write_bytes(gzip.compress(Path(path).read_bytes(), 1))
    return f"{path}.gz"


FORMS = {
    "npy in Fortran's order": lambda: save_npy(np.asfortranarray(STACK.astype(">u2"))),
    "gzipped npy": lambda: zipped(save_npy(STACK)),
    "TIFF": save_tiff,
    "TIFF in tiles": lambda: save_tiff(compression="zlib", tile=(16, 16)),
    "FITS": lambda: save_fits(fits.PrimaryHDU(STACK.astype("i4"))),
    "gzipped FITS with a BZERO": lambda: zipped(save_fits(fits.PrimaryHDU(STACK))),
    "FITS in tiles": lambda: save_fits(fits.PrimaryHDU(), fits.CompImageHDU(STACK)),
    "EDF": save_edf,
    "HDF5": save_h5,
    "HDF5 with two colons": lambda: save_h5().replace(":", "::"),
    "gzipped HDF5": lambda: save_h5(chunks=(2, 8, 11), compression=1, shuffle=True, dtype=">u2"),
    "bitshuffled HDF5": lambda: save_h5(chunks=(1, 22, 27), **hdf5plugin.Bitshuffle()),
    "Zstandard": lambda: save_h5(chunks=(2, 8, 11), **hdf5plugin.Bitshuffle(cname="zstd")),
    "Blosc": lambda: save_h5(chunks=(1, 22, 27), data=STACK.astype("f4"), **hdf5plugin.Blosc()),
    "virtual frames": lambda: save_virtual(0, chunks=(1, 22, 27), compression=1),
    "virtual parts": lambda: save_virtual(1, **hdf5plugin.LZ4()),
}


@pytest.fixture(autouse=True)
def calibration(folder):
    write_poni()


def result(command, name, *options, **launch):
    arguments = [*COMMANDS[command][1], *TILES.get(command, []), *options]
    airy(command, name, *arguments, "-o", "out.h5", "--overwrite", **launch)
    if command == "integrate":
        return results()["intensity"]
    with h5py.File("out.h5") as file:
        return file[COMMANDS[command][0]][:].squeeze()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_format_gives_the_same_result(command):
    expected = result(command, save_npy(STACK))
    if command in ("image", "relax"):  # which has no op, or no free node
        np.testing.assert_array_equal(expected, STACK)
    assert np.nanstd(expected) > 0
    for form, save in FORMS.items():
        np.testing.assert_array_equal(result(command, save()), expected, form)


@pytest.mark.parametrize("command", ["integrate", "image"])
@pytest.mark.parametrize("packing", [hdf5plugin.BZip2(), hdf5plugin.Bitshuffle(cname="none")])
def test_another_filter_is_read_by_its_plugin(command, packing):
    expected = result(command, save_npy(STACK))
    name = save_h5(data=STACK.astype("f4"), **packing)
    assert "set HDF5_PLUGIN_PATH" in attempt(command, name)
    plugins = os.environ | {"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH}
    np.testing.assert_array_equal(result(command, name, env=plugins), expected)


def test_blank_planes_may_shrink_more_than_deflate_could():
    blank = np.zeros((6, 1024, 2048), "u1")
    blank[3, 5, 7] = 9
    name = save_h5(data=blank, chunks=(1, 1024, 2048), **hdf5plugin.Blosc("zstd", 9))
    assert Path("in.h5").stat().st_size < blank.size / 1100
    airy("image", name, "-o", "out.h5")
    with h5py.File("out.h5") as file:
        np.testing.assert_array_equal(file["data"][:].squeeze(), blank)
    assert result("integrate", name).any(1).tolist() == blank.any((1, 2)).tolist()


def test_fits_values_are_scaled_and_blanks_are_nan():
    stored = (STACK // 2).astype("i2")
    stored[2, 9, 13] = -7
    unit = fits.PrimaryHDU(stored)
    unit.header.update(BSCALE=0.25, BZERO=3, BLANK=-7)
    assert "NaN at t=0 c=0 z=2 y=9 x=13" in attempt("image", save_fits(unit))
    expected = stored * 0.25 + 3
    around = expected[1:4, 8:11, 12:15]
    mean = (around[::2, 1, 1] + around[1, ::2, 1] + around[1, 1, ::2]).sum() / 6
    expected[2, 9, 13] = mean  # the one free node
    np.testing.assert_allclose(result("relax", "in.fits"), expected, rtol=1e-6)


@pytest.mark.parametrize("order", "CF")
def test_five_axes_are_tczyx(order):
    data = np.random.default_rng(6).integers(0, 999, (2, 3, 4, 9, 11), "u2")
    for name in save_npy(data.copy(order)), save_fits(fits.PrimaryHDU(data)):
        np.testing.assert_array_equal(result("image", name), data)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_file_that_is_cut_short_is_refused(command):
    for form in "npy in Fortran's order", "gzipped npy", "FITS", "FITS in tiles":
        path = Path(FORMS[form]())
        path.write_bytes(path.read_bytes()[:-3000])
        message = attempt(command, path)
        assert "truncated" in message or "cut short" in message or "corrupt" in message, form


@pytest.mark.parametrize("command", ["image", "relax"])
def test_a_virtual_frame_with_no_source_needs_sparse(command):
    save_h5("part.h5", STACK[:4])
    layout = h5py.VirtualLayout(STACK.shape, STACK.dtype)
    layout[:4] = h5py.VirtualSource("part.h5", "x", STACK[:4].shape)
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    assert "frame 4 was never written; --sparse" in attempt(command, "in.h5:/x")
    found = result(command, "in.h5:/x", "--sparse")
    np.testing.assert_array_equal(found, result(command, save_npy(np.r_[STACK[:4], STACK[4:] * 0])))


@pytest.mark.parametrize("command", ["image", "relax"])
def test_the_fingerprint_covers_virtual_sources(command):
    name = save_virtual(0)
    result(command, name)
    save_h5("part1.h5", STACK[3:] + 1)
    airy(command, name, *TILES.get(command, []), "-o", "out.h5", "--resume", code=2)


def test_a_corrupt_chunk_is_refused():
    name = save_h5(chunks=(2, 8, 11), compression=1)
    with h5py.File("in.h5", "a") as file:
        file["x"].id.write_direct_chunk((2, 8, 11), b"not deflate")
    assert "in.h5: /x" in attempt("image", name)


def test_relax_takes_one_volume_of_a_tiff_and_wide_floats():
    assert "5 channels, expected one volume" in attempt("relax", save_tiff(imagej=True))
    found = result("relax", save_h5(data=STACK.astype(np.longdouble)))
    np.testing.assert_array_equal(found, STACK)


def test_axes_come_from_the_top_of_the_json():
    decoy = {"note": {"axes": "ZYX", "shape": [1]}, "gain": float("nan")}
    description = json.dumps(decoy | {"shape": STACK.shape, "axes": "CYX"})
    name = save_tiff(description=description, metadata=None)
    np.testing.assert_array_equal(result("image", name, "--channel", 3), STACK[3])
    assert "is damaged" in attempt("image", save_tiff(description=description[:-1], metadata=None))
    save_h5()
    with h5py.File("in.h5", "a") as file:
        tags = {"note": {"key": "t"}, "axes": [{"key": key} for key in "yxc"]}
        file["x"].attrs["axistags"] = json.dumps(tags)
    np.testing.assert_array_equal(result("image", "in.h5:/x", "--channel", 3), STACK[..., 3])


def test_gzipped_arrays_have_one_limit():
    with gzip.open("a.npy.gz", "wb", 1) as file:
        np.save(file, np.zeros((129, 1024, 1024), "u1"))
    Path("b.npy.gz").write_bytes(Path("a.npy.gz").read_bytes())
    message = airy("image", "a.npy.gz", "b.npy.gz", "-o", "{name}.h5", "--dry-run", code=2).stderr
    assert "b.npy.gz unzips to over 256 MiB" in message


def test_ranks_share_the_listing_of_frames_that_a_library_decodes():
    names = [f"{i}.{'fits' if i % 3 else 'tif'}" for i in range(len(STACK))]
    for name, frame in zip(names, STACK, strict=True):
        if name.endswith("tif"):
            tifffile.imwrite(name, frame, compression="zlib")
        else:
            fits.writeto(name, frame)
    airy("integrate", *names, "--poni", "cal.poni", "-o", "ranks.h5", ranks=2)
    expected = result("integrate", save_npy(STACK))
    np.testing.assert_array_equal(results("ranks.h5")["intensity"], expected)


@pytest.mark.parametrize("stored", ["i4", "u2"])
@pytest.mark.parametrize("command", ["image", "integrate"])
def test_a_fits_header_that_claims_too_much_or_nothing_is_refused(command, stored):
    sound = Path(save_fits(fits.PrimaryHDU(STACK.astype(stored)))).read_bytes()
    for key, value in ("NAXIS1", 2**62), ("NAXIS3", 2**40), ("NAXIS2", 0), ("NAXIS3", 0):
        at = sound.index(key.encode()) + 10
        Path("in.fits").write_bytes(sound[:at] + b"%20d" % value + sound[at + 20 :])
        assert "in.fits" in attempt(command, "in.fits")
