"""Runs airy optics on systems that are given as Python values."""

import os
import warnings
from pathlib import Path

import yaml
from astropy.io import fits
from conftest import airy


def optic(kind, **parameters):
    return {"optic": kind, **parameters}


def write_system(*planes, **keys):
    system = {"npix": 64, "pupil_diameter": "2 m", "wavelength": "1 um", "planes": list(planes)}
    Path("in.yaml").write_text(yaml.safe_dump(system | keys, sort_keys=False))


def write_bare(*planes, **keys):
    """With only those keys of the grid that are named."""
    write_system(*planes, **{"npix": None, "pupil_diameter": None} | keys)


def open_verified(path):
    with warnings.catch_warnings(action="error"), fits.open(path, memmap=False) as hdus:
        hdus.verify("exception")
        return fits.HDUList([hdu.copy() for hdu in hdus])


def run_system(*options, system="in.yaml", **launch):
    device = ["--device", os.environ["AIRY_DEVICE"]]
    airy("optics", system, "-o", "out.fits", "--overwrite", *device, *options, **launch)
    return open_verified("out.fits")


def propagate(*planes, **keys):
    write_system(*planes, **keys)
    return run_system()[0].data
