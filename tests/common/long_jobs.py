"""A job of each command that takes about so many seconds on one core, and its stored result."""

from pathlib import Path

import h5py
import numpy as np
import tifffile
import yaml
from conftest import write_large_job
from integrating import write_poni
from propagating import optic, write_system


def vis(seconds):
    write_large_job(24, 20000, round(200 * seconds))
    return ["vis", "obsparam.yaml", "-o", "out.uvh5"]


def relax(seconds):
    points = np.random.default_rng(1).uniform(100, 1100, (round(9 * seconds), 2)).round().tolist()
    scene = {
        "grid": {"nodes": [1200, 1200]},
        "electrodes": [{"potential": i, "point": at} for i, at in enumerate(points)],
    }
    Path("scene.yaml").write_text(yaml.safe_dump(scene))
    return ["relax", "scene.yaml", "-o", "out.h5", "--basis", "--precision", "single"]


def integrate(seconds):
    write_poni(config={"pixel1": 5e-5, "pixel2": 5e-5})
    for i in range(4):
        np.save(f"{i}.npy", np.random.default_rng(i).integers(0, 99, (25, 400, 500), np.uint16))
    files = [f"{i % 4}.npy" for i in range(round(20 * seconds))]
    return ["integrate", *files, "--poni", "cal.poni", "--median", "--bins", 200, "-o", "out.h5"]


def optics(seconds):
    write_system(
        optic("CircularAperture", radius="1 m"),
        optic("BandLimitedCoron"),
        optic("CircularAperture", radius="0.8 m"),
        optic("Detector", pixelscale="50 mas", fov_pixels=24),
        npix=256,
        sweep=[
            {"source_offset_r": {"start": "0 deg", "stop": "1 arcsec", "count": int(99 * seconds)}}
        ],
    )
    return ["optics", "in.yaml", "-o", "out.h5"]


def write_stack(times, shape):
    volume = np.random.default_rng(1).integers(0, 4000, shape, np.uint16)
    stack = (np.roll(volume, time, axis=-1) for time in range(times))
    layout = {"shape": (times, *shape), "dtype": np.uint16, "metadata": {"axes": "TZYX"}}
    tifffile.imwrite("in.tif", (plane for each in stack for plane in each), imagej=True, **layout)


def image(seconds):
    write_stack(round(8 * seconds), (24, 200, 200))
    return [
        "image",
        "in.tif",
        "--op",
        "median:radius=3",
        "--op",
        "gaussian:sigma=2",
        "-o",
        "out.h5",
    ]


def deconvolve(seconds):
    write_stack(round(8 * seconds), (24, 100, 100))
    options = ["--psf", "gaussian", "--sigma", 2, "--iterations", 80]
    return ["deconvolve", "in.tif", *options, "-o", "out.h5"]


JOBS = {job.__name__: job for job in (vis, relax, integrate, optics, deconvolve, image)}


def output_of(words):
    return Path(words[words.index("-o") + 1])


def stored(path):
    """The datasets of numbers. Text holds the command line."""
    found = {}

    def add(name, item):
        if isinstance(item, h5py.Dataset) and item.dtype.kind in "iufc":
            found[name] = item[()]

    with h5py.File(path) as file:
        file.visititems(add)
    return found


def assert_same(words, expected):
    """Conjugate gradients restart at a checkpoint, so relax agrees only to its tolerance."""
    found = stored(output_of(words))
    assert found.keys() == expected.keys() and expected
    for name, values in expected.items():
        if words[0] == "relax":
            assert abs(found[name] - values).max() <= 4e-5 * abs(values).max(), name
        else:
            assert found[name].tobytes() == values.tobytes(), name
    assert not list(Path().glob("*.partial*"))
