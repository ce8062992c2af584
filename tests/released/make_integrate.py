"""Stores jobs of `airy integrate` 0.1.0, in $AIRY, for test_integrate_released.py.

    python tests/released/make_integrate.py tests/released/integrate_0_1.tar.xz

Each folder holds a stopped run, and its whole result in finished/. Run this in the environment that
CTest gives that test.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import fabio
import h5py
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[1] / "common"))
from conftest import airy
from integrating import SHAPE, counts, write_nexus, write_poni
from small_jobs import stop

FRAMES = np.tile(counts(2), (100, 1, 1))
MASK = np.eye(*SHAPE, 2, "u4")


def frames(dtype="u2", detector="Detector", name="in.h5", **keys):
    write_poni(detector, {"pixel1": 1e-3, "pixel2": 1e-3, "max_shape": SHAPE})
    return [write_nexus(name, FRAMES.astype(dtype), packing={}, **keys)]


def corrected(option, dtype, mark, **keys):
    np.save("image", np.where(MASK, mark, 2).astype(dtype))
    return [*frames("u4", **keys), option, "image.npy"]


def data_file(**keys):
    write_nexus("a_master.h5", None, **keys)
    return frames(name="a_data_000001.h5")


def edf_with_a_dummy():
    write_poni()
    fabio.edfimage.EdfImage(FRAMES[0], {"Dummy": 40}).write("in.edf")
    return ["in.edf"] * len(FRAMES)


def virtual_gap():
    layout = h5py.VirtualLayout(FRAMES.shape, FRAMES.dtype)
    layout[:, 3:] = h5py.VirtualSource(*frames(), "entry/data/data", FRAMES.shape)[:, 3:]
    with h5py.File("all.h5", "w") as file:
        file.create_virtual_dataset("frames", layout)
    return ["all.h5"]


def binned():
    inputs = frames()
    write_poni("Maxipix2x2", {"pixel1": 23 * 55e-6, "pixel2": 19 * 55e-6, "max_shape": SHAPE})
    return inputs


def monitored(*names):
    with h5py.File(*frames(), "a") as file:
        file.update(i0=np.arange(1, 201), time=3)
    return ["in.h5", *(f"--monitor={name}" for name in names)]


JOBS = {
    "description": lambda: frames(description="EIGER"),
    "limits": lambda: frames(saturation_value=50),
    "dummy": edf_with_a_dummy,
    "jungfrau": lambda: frames("i2", "Jungfrau1M"),
    "floats": lambda: frames("f4", "Pilatus1M"),
    "dark": lambda: corrected("--dark", "u4", 2**32 - 1),
    "variance": lambda: corrected("--variance", "u4", 2**32 - 1),
    "master": lambda: data_file(pixel_mask=MASK),
    "gap": virtual_gap,
    "binned": binned,
    "monitors": lambda: monitored("i0", "time"),
    "same_uint32": lambda: frames("u4", description="EIGER", pixel_mask=MASK),
    "same_detector": lambda: frames("i4", "Pilatus1M", description="PILATUS"),
    "same_limits": lambda: frames(underload_value=0, saturation_value=65535),
    "same_flat": lambda: corrected("--flat", "i4", -1, detector="Pilatus1M"),
    "same_masked_dark": lambda: corrected("--dark", "u4", 2**32 - 1, pixel_mask=MASK),
    "same_master": lambda: data_file(description="a camera"),
    "same_monitor": lambda: monitored("i0"),
}

archive = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as top, tarfile.open(archive, "w:xz") as tar:
    for name, job in JOBS.items():
        Path(top, name, "finished").mkdir(parents=True)
        os.chdir(Path(top, name))
        words = ["integrate", *job(), "--poni", "cal.poni", "--bins", "3", "-o", "out.h5"]
        airy(*words, "--threads", 1)
        shutil.move("out.h5", "finished")
        stop(*words)
        Path("words.json").write_text(json.dumps(words))
        tar.add(".", name, filter=lambda m: m.replace(uid=0, gid=0, uname="", gname="", deep=False))
