"""Times `airy optics` beside prysm's methods in warm NumPy, both from FITS to FITS."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numexpr
import numpy as np
import optics_loops
import scipy.fft
import yaml
from astropy.io import fits
from optics_arrays import Array, Propagator, System
from race import parser_for, race, time_airy, verdict
from scipy import ndimage
from threadpoolctl import threadpool_limits

ARCSEC, MOST_DIFFERENCE = np.radians(1 / 3600), 1e-7
GOALS = {"imaging": 6, "survey": 6, "coronagraph": 5, "fresnel": 4, "fft": 2, "rough": 2}
MAPS = {"optic": "FITSOpticalElement", "transmission": "pupil.fits", "opd": "opd.fits"}


def optic(kind: str, **parameters: object) -> System:
    return {"optic": kind, **parameters}


def system(npix: int, diameter: float, band_um: Array, *planes: System, **more: object) -> System:
    light = {"wavelength": (np.linspace(*band_um) * 1e-6).tolist()}
    return {"npix": npix, "pupil_diameter": diameter, "planes": list(planes)} | light | more


def detector(arcsec: float, pixels: int) -> System:
    return optic("Detector", pixelscale=arcsec * ARCSEC, fov_pixels=pixels)


ROWS = np.random.default_rng(1).normal(0, 12e-9, (100, 22)).round(11).tolist()
SYSTEMS = {
    "imaging": system(1024, 6.5, (1.8, 2.3, 60), MAPS, detector(0.032, 80), oversample=4),
    "survey": system(
        512,
        2.36,
        (1.1, 1.4, 5),
        optic("CircularAperture", radius=1.18),
        optic("SecondaryObscuration", secondary_radius=0.38, n_supports=6, support_width=0.05),
        optic("ZernikeWFE", name="wfe", radius=1.18, coefficients=ROWS[0]),
        detector(0.11, 32),
        oversample=4,
        sweep=[{"wfe.coefficients": ROWS}],
    ),
    "coronagraph": system(
        512,
        6.5,
        (11.1, 11.7, 20),
        MAPS,
        optic("IdealFQPM", wavelength=11.4e-6),
        optic("CircularAperture", radius=2.5),
        detector(0.11, 64),
        oversample=4,
    ),
    "fresnel": system(
        512,
        0.018,
        (0.62, 0.68, 6),
        MAPS,
        optic("CircularAperture", radius=0.011, distance=0.15),
        optic("QuadraticLens", f_lens=0.45),
        optic("CircularOcculter", radius=30 * ARCSEC, distance=0.45),
        optic("CircularAperture", radius=0.011, distance=0.45),
        optic("QuadraticLens", f_lens=0.45),
        optic("CircularAperture", radius=0.007, distance=0.75),
        optic("QuadraticLens", f_lens=0.35, distance=0.12),
        optic("Detector", pixelscale=4.5e-6, fov_pixels=128, distance=0.35),
        propagation="fresnel",
        beam_ratio=0.25,
    ),
    "fft": system(
        2048, 6.5, (2.1, 2.1, 1), MAPS, optic("ScalarTransmission", plane="image"), oversample=2
    ),
}
SYSTEMS["rough"] = SYSTEMS["fresnel"] | {"npix": 212}  # 4 x 53


def with_units(node: object, unit: str = "m") -> object:
    if isinstance(node, dict):
        angles = {"CircularOcculter": "radius", "Detector": "distance" not in node and "pixelscale"}
        units = {"beam_ratio": "", angles.get(node.get("optic", "")): "rad"}
        return {key: with_units(value, units.get(key, "m")) for key, value in node.items()}
    if isinstance(node, list):
        return [with_units(item) for item in node]
    return f"{float(node)!r} {unit}" if isinstance(node, float) and unit else node


def write_inputs(job: System) -> None:
    """18 hexagons, and a rough OPD."""
    count, diameter = job["npix"], job["pupil_diameter"]
    x = (np.arange(count) - (count - 1) / 2) / count
    turns = np.exp(1j * np.pi * (np.arange(6) / 3 + 0.5))
    lit: Array = np.zeros((count, count), bool)
    for centre in 0.199 * np.r_[turns, 2 * turns, turns + np.roll(turns, 1)]:
        z = x + 1j * x[:, None] - centre
        lit |= np.all([abs((z / turn).real) <= 0.197 / 2 for turn in turns[:3]], axis=0)
    opd = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=lit.shape), 5)
    header = fits.Header({"PIXELSCL": diameter / count, "BUNIT": "meter"})
    fits.writeto("pupil.fits", lit.astype("f4"), header)
    fits.writeto("opd.fits", (lit * opd / opd.std() * 8e-9 * diameter).astype("f4"), header)
    Path("system.yaml").write_text(yaml.safe_dump(with_units(job)))
    os.sync()


def run_airy(cores: int) -> float:
    return time_airy("optics", "system.yaml", output="airy.fits", cores=cores)


def phasor(t: Array, opd: Array, k: float) -> Array:
    names = {"t": t, "opd": opd, "k": k}
    return numexpr.evaluate("complex(t * cos(k * opd), t * sin(k * opd))", names)


def run_peer(propagator: Propagator, job: System, cores: int) -> float:
    Path("peer.fits").unlink(missing_ok=True)
    numexpr.set_num_threads(cores)
    with threadpool_limits(cores), scipy.fft.set_workers(cores):
        began = time.perf_counter()
        fits.writeto("peer.fits", propagator.run(job))
        seconds = time.perf_counter() - began
    os.sync()
    return seconds


def compare(name: str, options: argparse.Namespace) -> bool:
    job, propagator = SYSTEMS[name], Propagator(np, scipy.fft, phasor, fits.getdata)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_inputs(job)
        sides = (lambda: run_airy(options.cores), lambda: run_peer(propagator, job, options.cores))
        race(*sides, 1)
        ours, theirs = race(*sides, options.runs)
        found, expected = fits.getdata("airy.fits"), fits.getdata("peer.fits")
        differ = float(abs(found - expected).max() / expected.max())
    result = verdict(differ < MOST_DIFFERENCE, theirs / ours, GOALS[name])
    print(
        f"{name:12} {ours:7.3f} {theirs:7.3f} {theirs / ours:6.1f}x {differ:10.1e}  {result}",
        flush=True,
    )
    return differ < MOST_DIFFERENCE


def main() -> int:
    names = [*GOALS, *optics_loops.GOALS]
    options = parser_for("optics", __doc__, names).parse_args()
    print("benchmark     airy s  peer s   ratio difference  goal", flush=True)
    results = [
        (compare if name in GOALS else optics_loops.compare)(name, options)
        for name in options.names or names
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
