"""Stores stopped and finished jobs of airy 0.1, which $AIRY names, for test_vis_released.py.

    python tests/released/make_vis.py tests/released/vis_0_1.tar.xz

Run it in the environment that CTest gives that test.
"""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in (".", "common", "vis")]
from conftest import (
    DIPOLE,
    JD,
    airy,
    random_sources,
    write_catalog,
    write_obsparam,
    write_sky,
    write_telescope,
)
from small_jobs import stop
from test_vis_physics import ONCE, sample_beam, write_map, write_pair
from test_vis_released import JOBS, words_of

AXES = ONCE | {"time": {"start_time": JD, "integration_time": 600.0, "Ntimes": 64}}


def beam(**sampling):
    if "nside" not in sampling:
        sampling = {"azimuths": np.arange(0, 360, 30), "zeniths": np.arange(0, 91, 15)} | sampling
    return lambda: write_telescope(sample_beam(**sampling), DIPOLE)


def sky_map(first_k, **cuts):
    kelvin = np.linspace(1, 9, 192)[None]
    kelvin[0, ::5] = first_k
    return lambda: write_obsparam(**AXES, sources=write_map(kelvin) | cuts)


def gaps():
    stokes, bands = np.zeros((4, 6, 30)), np.linspace(1e8, 2.1e8, 6)
    stokes[0] = np.random.default_rng(1).uniform(1, 2, (6, 30))
    stokes[0, :2, ::3] = stokes[0, 3, ::2] = np.nan
    model = {"freq_array": bands, "freq_edge_array": [bands - 1, bands + 1]}
    write_obsparam(**AXES, sources=write_sky(stokes, spectral_type="subband", **model))


def like():
    write_telescope(more="x_orientation: north")
    airy("vis", "obsparam.yaml", "-o", "real.uvh5")
    write_telescope()


WRITERS = {
    "whole grid": beam(),
    "closed grid": beam(azimuths=np.arange(0, 361, 30)),
    "short seam": beam(azimuths=np.linspace(0, 350, 12)),
    "short grid": beam(zeniths=np.arange(0, 76, 15)),
    "pixels": beam(nside=2),
    "scalar pixels": beam(nside=2, kind="UniformBeam"),
    "coarse map": lambda: (sky_map(3)(), write_pair(50)),
    "blanks": sky_map(-1.6375e30, non_nan="any"),
    "blanks cut": sky_map(-1.6375e30, non_negative=True),
    "gaps": gaps,
    "like": like,
    "far date": lambda: write_obsparam(**AXES | {"time": AXES["time"] | {"start_time": 2470000.0}}),
}


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


archive = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as top, tarfile.open(archive, "w:xz") as tar:
    for name in JOBS:
        Path(top, name).mkdir()
        os.chdir(Path(top, name))
        write_pair(2)
        write_telescope()
        write_obsparam(**AXES)
        write_catalog("RA_ICRS Dec_ICRS Flux", *random_sources())
        WRITERS[name]()
        airy(*words_of(name, "finished.uvh5"), "--threads", 1)
        stop(*words_of(name, "stopped.uvh5"))
        tar.add(Path(top, name), name, filter=without_owner)
