"""Stored values that are not what they seem: odd types, gaps, and failed checksums."""

import base64
import gzip
import hashlib
import os
import subprocess
from pathlib import Path

import conftest
import fabio
import h5py
import numpy as np
import pytest
from conftest import airy, write_obsparam, write_sky
from integrating import counts, integrate, run, write_poni
from test_named_files import COMMANDS, attempt, same_curves

FRAMES = counts()


@pytest.fixture(autouse=True)
def calibration(folder):
    write_poni()


def result(command, path, *options):
    airy(command, path, *COMMANDS[command][1], *options, "-o", "out.h5", "--overwrite")
    with h5py.File("out.h5") as file:
        return file[COMMANDS[command][0]][:].squeeze()


def odd_integer(base, precision, offset, size=None):
    stored = base.copy()
    stored.set_precision(precision)
    stored.set_offset(offset)
    stored.set_size(size or base.get_size())
    return stored


def odd_float(size, exponent, bias):
    stored, mantissa = h5py.h5t.IEEE_F32LE.copy(), 8 * size - 1 - exponent
    stored.set_fields(8 * size - 1, mantissa, exponent, 0, mantissa)
    stored.set_size(size)
    stored.set_ebias(bias)
    return stored


@pytest.mark.parametrize("layout", ["contiguous", "chunks", "deflate", "nbit"])
@pytest.mark.parametrize(
    "stored",
    [
        odd_integer(h5py.h5t.STD_U16LE, 12, 4),
        odd_integer(h5py.h5t.STD_I32BE, 16, 3),
        odd_integer(h5py.h5t.STD_I32LE, 24, 0, size=3),
        odd_float(2, 8, 127),
        odd_float(4, 8, 120),
    ],
    ids=["12 of 16 bits", "16 of 32 bits", "3 bytes", "bfloat16", "another bias"],
)
def test_odd_hdf5_types_give_their_values(stored, layout):
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    if layout != "contiguous":
        creation.set_chunk((2 if layout == "deflate" else 1, *FRAMES.shape[1:]))
    if layout == "deflate":
        creation.set_deflate(1)
    if layout == "nbit":
        creation.set_filter(h5py.h5z.FILTER_NBIT)
    with h5py.File("in.h5", "w") as file:
        space = h5py.h5s.create_simple(FRAMES.shape)
        dataset = h5py.h5d.create(file.id, b"data", stored, space, creation)
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, FRAMES)
        file["potential"] = h5py.SoftLink("data")
    same_curves(integrate("in.h5"))
    np.testing.assert_array_equal(result("image", "in.h5"), FRAMES)
    np.testing.assert_array_equal(result("relax", "in.h5"), FRAMES)  # all its nodes are fixed


@pytest.mark.parametrize("command", ["image", "deconvolve", "relax"])
def test_unwritten_chunks_need_a_fill_value_or_sparse(command):
    name = COMMANDS[command][0]

    def save(**options):
        with h5py.File("in.h5", "w") as file:
            dataset = file.create_dataset(name, (5, 22, 27), "u2", chunks=(2, 8, 27), **options)
            dataset[:2] = FRAMES[:2]

    def expected(fill):
        with h5py.File("whole.h5", "w") as file:
            file[name] = np.r_[FRAMES[:2], np.full((3, 22, 27), fill, "u2")]
        return result(command, "whole.h5")

    tiles = ["--tile", "2x8x27", "--threads", 1] if command == "image" else []
    for options in {}, {"fill_time": "never", "fillvalue": 7}:
        save(**options)
        assert "never written, and no fill value; --sparse" in attempt(command, "in.h5")
        np.testing.assert_array_equal(result(command, "in.h5", "--sparse", *tiles), expected(0))
    for fill in 0, 7:
        save(fillvalue=fill)
        np.testing.assert_array_equal(result(command, "in.h5"), expected(fill))
    with h5py.File("in.h5", "w") as file:
        file.create_dataset(name, (5, 22, 27), "u2")
    assert "never written" in attempt(command, "in.h5")


@pytest.mark.parametrize("name", ["Data/stokes", "Header/skycoord/ra"])
def test_vis_refuses_a_sky_that_was_never_written(name):
    write_obsparam(sources=write_sky(np.ones((4, 1, 3))))
    with h5py.File("sky.skyh5", "a") as file:
        shape, attributes = file[name].shape, dict(file[name].attrs)
        del file[name]
        file.create_dataset(name, shape, "f8").attrs.update(attributes)
    assert "never written" in airy("vis", "obsparam.yaml", "-o", "out.uvh5", code=2).stderr


@pytest.mark.parametrize("command", [*COMMANDS, "unnamed frames"])
def test_a_layout_that_is_too_new_is_called_so(command, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # HDF5 1.10 leaks what it cannot open
    name = COMMANDS.get(command, ["frames"])[0]
    with h5py.File("in.h5", "w", libver="v114") as file:
        file.create_dataset(name, data=FRAMES, compression="gzip")
    command = command if command in COMMANDS else "integrate"
    attempt(command, "in.h5", code=0)
    with h5py.File("in.h5", "w", libver="latest") as file:
        file.create_dataset(name, data=FRAMES, compression="gzip")
    if b"H5Dread_chunk2" in Path(os.environ["AIRY"]).read_bytes():  # a build with HDF5 2
        attempt(command, "in.h5", code=0)
    else:
        message = attempt(command, "in.h5")
        assert "needs a newer HDF5" in message and 'libver="v114"' in message


def save_cbfs(count, shape=(300, 410)):
    """Of several windows, and of lengths far apart. Returns the names and the frames."""
    rng = np.random.default_rng(2)
    frames = np.array([rng.integers(0, 3 ** (2 + i % 11), shape, "i4") for i in range(count)])
    names = [f"{i}.cbf" for i in range(count)]
    for name, frame in zip(names, frames, strict=True):
        fabio.cbfimage.CbfImage(data=frame).write(name)
    return names, frames


def flip_a_bit(path, place=0):
    """Of a first pixel that takes one byte, or further on, so that the offsets stay whole."""
    stored = bytearray(Path(path).read_bytes())
    stored[stored.index(b"\x0c\x1a\x04\xd5") + 4 + place] ^= 1
    Path(path).write_bytes(stored)


@pytest.mark.parametrize("level", ["plain", "v2", "v3", "v4"])
def test_only_the_damaged_cbfs_of_a_batch_fail_their_md5(level):
    environment = os.environ | {"AIRY_CPU_LEVEL": level}
    if subprocess.run(conftest.command("devices"), env=environment, capture_output=True).returncode:
        pytest.skip("this processor lacks the level")
    names, frames = save_cbfs(31)
    np.save("plain.npy", frames)
    expected = integrate("plain.npy", env=environment)["intensity"]
    for damaged, place in (0, 0), (11, 70000), (22, 122999):
        flip_a_bit(names[damaged], place)
        expected[damaged] = np.nan
    found = integrate(*names, "--skip-bad", "--threads", 1, env=environment)["intensity"]
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "arguments",
    [
        "0.cbf",
        "0.cbf.gz",
        "1.cbf 0.cbf --median",
        "1.cbf --dark 0.cbf",
        "1.cbf --flat 0.cbf",
        "1.cbf --mask 0.cbf",
        "1.cbf 1.cbf 1.cbf --variance 1.cbf --variance 0.cbf --variance 1.cbf --threads 1",
    ],
)
def test_every_use_of_a_cbf_checks_its_md5(arguments):
    save_cbfs(2)
    for code in 0, 2:
        Path("0.cbf.gz").write_bytes(gzip.compress(Path("0.cbf").read_bytes(), 1))
        message = run(*arguments.split(), code=code).stderr
        run(*arguments.split(), "--no-checksum")
        flip_a_bit("0.cbf")
    assert "0.cbf" in message and "frame 0 is corrupt: its MD5" in message


def test_md5_of_plain_values_of_any_length():
    for columns in 1, 55, 56, 63, 64, 119, 120:
        stored = bytes(range(columns))
        md5 = base64.b64encode(hashlib.md5(stored).digest()).decode()
        header = (
            f"###CBF\n--CIF-BINARY-FORMAT-SECTION--\nX-Binary-Size: {columns}\nContent-MD5: {md5}\n"
            'X-Binary-Element-Type: "unsigned 8-bit integer"\n'
            f"X-Binary-Size-Fastest-Dimension: {columns}\nX-Binary-Size-Second-Dimension: 1\n\n"
        )
        Path("a.cbf").write_bytes(header.encode() + b"\x0c\x1a\x04\xd5" + stored)
        run(*["a.cbf"] * 4, "--threads", 1)
        flip_a_bit("a.cbf")
        assert f"but its Content-MD5 is {md5}" in run("a.cbf", code=2).stderr


def test_sparse_and_no_checksum_stay_out_of_the_fingerprint():
    save_cbfs(1, (9, 9))
    with h5py.File("in.h5", "w") as file:
        file["data"] = file["potential"] = FRAMES
    for arguments, option in (
        ("integrate 0.cbf --poni cal.poni", "--no-checksum"),
        ("image in.h5", "--sparse"),
        ("relax in.h5", "--sparse"),
    ):
        airy(*arguments.split(), "-o", "out.h5", "--overwrite")
        airy(*arguments.split(), "-o", "out.h5", "--resume", option)
