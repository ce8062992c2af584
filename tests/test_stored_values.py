"""Stored values that are not what they seem: odd types, gaps, and failed checksums."""

import os
from pathlib import Path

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
def test_a_layout_that_is_too_new_is_called_so(command):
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
