"""Jobs of many small units, for each command and kind of output, and ways to interrupt them."""

import os
import shlex
from pathlib import Path

import h5py
import numpy as np
import tifffile
import yaml
from astropy.io import fits
from conftest import airy, command, write_large_job
from integrating import counts, write_poni
from long_jobs import output_of, stored, write_stack
from propagating import optic, write_system

SWEEP_WRITES = 200  # more than one volume of image_sweeps takes, with its spills


def vis():
    write_large_job(4, 40, 32, channels=4)
    return ["vis", "obsparam.yaml", "--memory", "100K", "-o", "out.uvh5"]


def relax(output="out.h5"):
    points = [[5 + 4 * i, 9 + 7 * (i % 3)] for i in range(8)]
    scene = {
        "grid": {"nodes": [44, 30]},
        "electrodes": [{"potential": i + 1, "point": at} for i, at in enumerate(points)],
    }
    Path("scene.yaml").write_text(yaml.safe_dump(scene))
    more = ["--basis", "--capacitance", "--field"] if output.endswith(".h5") else []
    return ["relax", "scene.yaml", "--tolerance", 1e-10, *more, "-o", output]


def integrate(output="out.h5"):
    write_poni()
    np.save("frames.npy", counts(200))
    return ["integrate", "frames.npy", "--poni", "cal.poni", "--bins", 12, "-o", output]


def optics(output="out.fits"):
    write_system(
        optic("CircularAperture", radius="1 m"),
        optic("Detector", pixelscale="50 mas", fov_pixels=6),
        npix=16,
        sweep=[{"source_offset_r": {"start": "0 deg", "stop": "0.1 arcsec", "count": 16}}],
    )
    return ["optics", "in.yaml", "-o", output]


def optics_h5():
    return optics("out.h5")


def image():
    write_stack(4, (2, 12, 14))
    return ["image", "in.tif", "--op", "gaussian:sigma=1", "--tile", "1x6x14", "-o", "out.tif"]


def image_table():
    write_stack(16, (2, 8, 9))
    ops = ["threshold:value=2000", "label", "measure:file=t.csv"]
    return ["image", "in.tif", *(word for op in ops for word in ("--op", op)), "-o", "out.h5"]


def image_sweeps():
    words = image_table()
    write_stack(12, (6, 16, 16))
    return [*words[:-2], "--memory", "8K", *words[-2:]]


def deconvolve():
    write_stack(16, (3, 8, 8))
    options = ["--psf", "gaussian", "--sigma", 0.6, "--iterations", 4, "--save-psf", "psf.tif"]
    return ["deconvolve", "in.tif", *options, "-o", "out.ome.tif"]


JOBS = {
    job.__name__: job
    for job in (
        vis,
        relax,
        integrate,
        optics,
        optics_h5,
        image,
        image_table,
        image_sweeps,
        deconvolve,
    )
}


def result_of(words):
    """The numbers in the output and in any table, by name."""
    path = output_of(words)
    if path.suffix == ".xy":
        found = {str(curve): np.loadtxt(curve) for curve in Path().glob("*.xy")}
    elif path.suffix == ".npy":
        found = {"potential": np.load(path)}
    elif h5py.is_hdf5(path):
        found = stored(path)
    elif path.suffix == ".fits":
        found = {name: fits.getdata(path, name) for name in ("PRIMARY", "DET_SAMP")}
    else:
        found = {"data": tifffile.imread(path)}
    if "measure:file=t.csv" in words:
        found["table"] = np.loadtxt("t.csv", delimiter=",", skiprows=1)
    return found


def unbroken(words):
    """The result of one undisturbed run, which leaves no file."""
    before = set(Path().iterdir())
    airy(*words, "--threads", 1)
    found = result_of(words)
    for path in set(Path().iterdir()) - before:
        path.unlink()
    return found


def assert_result(words, expected, tolerance=0):
    """Conjugate gradients restart at a checkpoint, so relax agrees only to its tolerance."""
    found, tolerance = result_of(words), max(tolerance, 1e-8 * (words[0] == "relax"))
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        scale = np.abs(np.nan_to_num(values)).max()
        np.testing.assert_allclose(found[name], values, 0, tolerance * scale, err_msg=name)
    assert not list(Path().glob("*.partial*"))


def meddling(shell=None, writes=3, looks=0, lacks="", full=None):
    """An environment in which tests/common/meddle.c does these things."""
    wanted = {"COMMAND": shell, "WRITES": writes, "LOOKS": looks, "LACKS": lacks, "FULL": full}
    library = Path(os.environ["AIRY_MEDDLE"])
    return os.environ | {
        "LD_PRELOAD": library.name,  # which cannot hold a space
        "LD_LIBRARY_PATH": f"{library.parent}:{os.environ.get('LD_LIBRARY_PATH', '/none')}",
        "ASAN_OPTIONS": "verify_asan_link_order=0",
        **{f"MEDDLE_{key}": str(value) for key, value in wanted.items() if value is not None},
    }


def in_shell(*words):
    """A run of airy for such a command. It leaves its exit code and messages in other.log."""
    line = shlex.join(command(*words, "--threads", 1))
    return f"{line} 2>other.log; echo exit $? >>other.log"


def stop(*words, writes=None, looks=0, **options):
    """Runs a job until some of its units are written, and stops it."""
    if writes is None:
        writes = SWEEP_WRITES if "8K" in words else {"relax": 12, "vis": 9}.get(words[0], 5)
    env = meddling("kill -TERM $PPID", writes, looks)
    return airy(*words, "--threads", 1, code=75, env=env, **options)


def write_large_frames(path="large.npy", value=100):
    """Over 4 MiB, and of one size and time whatever the value."""
    np.save(path, np.full((3600, 22, 27), value, np.uint16))
    os.utime(path, (1.7e9, 1.7e9))


def integrate_large():
    write_poni()
    write_large_frames()
    return ["integrate", "large.npy", "--poni", "cal.poni", "--bins", 2, "-o", "out.h5"]


def integrate_text():
    words = integrate("%03d.xy")
    np.save("frames.npy", counts(150))
    return words


def relax_iteration():
    return relax("out.npy")


def deconvolve_iteration():
    words = deconvolve()
    write_stack(1, (3, 8, 8))
    return [*words[:-2], "--iterations", 20, *words[-2:]]


FURTHER_JOBS = {
    job.__name__: job
    for job in (integrate_large, integrate_text, relax_iteration, deconvolve_iteration)
}
