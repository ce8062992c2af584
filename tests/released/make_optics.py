"""Stores stopped and finished jobs of airy 0.1, which $AIRY names, for test_optics_released.py.

    python tests/released/make_optics.py tests/released/optics_0_1.tar.xz

Run it in the environment that CTest gives that test.
"""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in (".", "common", "optics")]
from conftest import airy
from propagating import optic, write_bare
from small_jobs import stop
from test_optics_released import words_of

CIRCLE = optic("CircularAperture", name="pupil", radius="1 m")
DETECTOR = optic("Detector", pixelscale="50 mas", fov_pixels=2)
OCCULTER = optic("CircularOcculter", radius="0.1 arcsec")
CAMERA = optic("Detector", pixelscale="1 cm", fov_pixels=2, distance="9 km")
MAP = optic("FITSOpticalElement", opd="opd.fits", opdunits="nm", pixelscale="0.13 m")
SMALL, FRESNEL = {"npix": 32}, {"npix": 32, "propagation": "fresnel"}
STARS = {"source_offset_r": {"start": "0 mas", "stop": "9 mas", "count": 16}}
SYSTEMS = {
    "all defaults": ([CIRCLE, DETECTOR], {}),
    "given grid": (
        [CIRCLE, OCCULTER, optic("HexagonAperture"), DETECTOR],
        SMALL | {"oversample": 2},
    ),
    "method": (
        [
            CIRCLE,
            OCCULTER | {"method": "semianalytic", "occulter_box": "0.2 arcsec"},
            CIRCLE,
            DETECTOR,
        ],
        SMALL,
    ),
    "pilot beam": ([CIRCLE, CAMERA], FRESNEL | {"beam_ratio": 0.5}),
    "smooth map": ([CIRCLE, MAP, DETECTOR], SMALL),
    "shifted": ([CIRCLE | {"shift_x": "0.1 m"}, DETECTOR], SMALL),
    "shifted later": (
        [CIRCLE, DETECTOR],
        SMALL | {"sweep": [{"pupil.shift_x": ["0 m"] * 13 + ["1 cm", "0 m", "0 m"]}]},
    ),
    "steep": ([optic("ThinLens", nwaves=20), DETECTOR], {}),
    "coarse pixels": ([CIRCLE, DETECTOR | {"pixelscale": "0.2 arcsec"}], SMALL),
    "fresnel": ([CIRCLE, CAMERA], FRESNEL),
    "occulter": ([CIRCLE, OCCULTER, CIRCLE, DETECTOR], SMALL),
    "vortex": (
        [CIRCLE, optic("VortexMask", charge=2, shift_x="9 mas"), CIRCLE, DETECTOR],
        SMALL | {"oversample": 2},
    ),
    "rotation": ([CIRCLE, optic("Rotation", angle="9 deg"), DETECTOR], SMALL),
    "square": ([optic("SquareAperture"), DETECTOR], {}),
    "fine map": ([CIRCLE, MAP, DETECTOR], {"npix": 8}),
}


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


archive = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as top, tarfile.open(archive, "w:xz") as tar:
    for name, (planes, keys) in SYSTEMS.items():
        Path(top, name).mkdir()
        os.chdir(Path(top, name))
        write_bare(*planes, **{"sweep": [STARS]} | keys)
        if MAP in planes:
            fits.writeto("opd.fits", 1 + np.indices((16, 16), "f4").sum(0))
        airy(*words_of("finished.fits"), "--threads", 1)
        stop(*words_of("stopped.fits"))
        tar.add(Path(top, name), name, filter=without_owner)
