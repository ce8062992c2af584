"""Times the inner loops of wavefront control, on one thread.

A mirror's sweep runs beside HCIPy, and the library's call beside prysm's method in NumPy. The
seconds of a call are those of a thousand.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import hcipy
import numpy as np
from astropy.io import fits
from libairy import Optics
from optics_arrays import Array, grey_circle
from race import race, time_airy, verdict

GOALS = {"mirror": 4, "call64": 2, "call256": 4}
WAVELENGTH, DIAMETER = 1e-6, 2.0
UNIT = WAVELENGTH / DIAMETER
Sides = tuple[Callable[[], float], Callable[[], float], Callable[[], float]]


def places(count: int, pitch: float) -> Array:
    return (np.arange(count) - (count - 1) / 2) * pitch


def difference(found: Array, expected: Array) -> float:
    return float(abs(found - expected).max() / expected.max())


def mirror(npix: int = 256, actuators: int = 32, points: int = 128, samples: int = 96) -> Sides:
    """HCIPy's matrices are made beforehand. Both sides sample the occulter alike."""
    surfaces = np.random.default_rng(1).normal(0, 5e-9, (points, actuators, actuators))
    spacing, x = DIAMETER / (actuators - 1), places(npix, DIAMETER / npix)
    fits.writeto("surfaces.fits", surfaces)
    Path("system.yaml").write_text(f"""npix: {npix}
wavelength: {WAVELENGTH} m
planes:
- {{optic: CircularAperture, radius: 1 m}}
- {{optic: ContinuousDeformableMirror, name: dm, radius: 1.1 m, actuator_spacing: {spacing} m,
    surface: surfaces.fits, include_factor_of_two: true}}
- {{optic: CircularOcculter, radius: {3 * UNIT} rad}}
- {{optic: CircularAperture, radius: 0.8 m}}
- {{optic: Detector, pixelscale: {UNIT / 4} rad, fov_pixels: {samples}, oversample: 1}}
sweep: [dm.surface_index: {list(range(points))}]
""")
    pupil, patch = (
        hcipy.make_pupil_grid(npix, DIAMETER),
        hcipy.make_uniform_grid([99] * 2, [99 * UNIT / 16] * 2),
    )
    image = hcipy.make_uniform_grid([samples] * 2, [samples * UNIT / 4] * 2)
    aperture = hcipy.Field(grey_circle(np, x, 1).ravel(), pupil)
    spot = hcipy.Field(1 - grey_circle(np, places(99, UNIT / 16), 3 * UNIT).ravel(), patch)
    stop = hcipy.Field(grey_circle(np, x, 0.8).ravel(), pupil)
    influences = hcipy.make_gaussian_influence_functions(pupil, actuators, spacing, 0.15, cutoff=3)
    deformable, coronagraph = (
        hcipy.DeformableMirror(influences),
        hcipy.LyotCoronagraph(pupil, spot, stop),
    )
    focus = hcipy.FraunhoferPropagator(pupil, image)
    light = hcipy.Wavefront(aperture, WAVELENGTH)
    light.total_power = 1

    def theirs() -> float:
        began, images = time.perf_counter(), []
        for surface in fits.getdata("surfaces.fits"):
            deformable.actuators = surface.ravel().astype(float)
            images.append(focus(coronagraph(deformable(light))).power.shaped[::-1, ::-1])
        fits.writeto("peer.fits", np.array(images), overwrite=True)
        return time.perf_counter() - began

    return (
        lambda: time_airy("optics", "system.yaml", output="airy.fits", cores=1),
        theirs,
        lambda: difference(fits.getdata("airy.fits"), fits.getdata("peer.fits")),
    )


def call(npix: int) -> Sides:
    """Both sides take T and an OPD in memory to an image of half as many samples, at lambda/2D."""
    samples, pitch = npix // 2, DIAMETER / npix
    t = grey_circle(np, places(npix, pitch), 1)
    opd = np.random.default_rng(1).normal(0, 2e-8, t.shape)
    system = f"""wavelength: {WAVELENGTH} m
planes:
- {{optic: FITSOpticalElement, transmission: t, opd: opd, pixelscale: {pitch} m}}
- {{optic: Detector, pixelscale: {UNIT / 2} rad, fov_pixels: {samples}, oversample: 1}}
"""
    optics, flux = Optics(system, {"t": t, "opd": opd}, (samples, samples), 1), (t * t).sum()

    matrix = (
        np.exp(2j * np.pi * np.outer(places(samples, 0.5), places(npix, 1 / npix)))
        / (2 * npix) ** 0.5
    )

    def by_prysm() -> Array:
        field = matrix @ (t * np.exp(2j * np.pi / WAVELENGTH * opd)) @ matrix.T
        return (field.real**2 + field.imag**2) / flux

    def timed(propagate: Callable[[], Array]) -> float:
        calls, began = 2**23 // npix**2, time.perf_counter()
        for _ in range(calls):
            propagate()
        return (time.perf_counter() - began) / calls * 1000

    return (
        lambda: timed(optics.propagate),
        lambda: timed(by_prysm),
        lambda: difference(optics.propagate(), by_prysm()),
    )


def compare(name: str, options: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        *sides, differ = mirror() if name == "mirror" else call(int(name.removeprefix("call")))
        race(sides[0], sides[1], 1)
        ours, theirs = race(sides[0], sides[1], options.runs)
        found = differ()
    agree = found < 1e-5
    result = verdict(agree, theirs / ours, GOALS[name])
    print(
        f"{name:12} {ours:7.3f} {theirs:7.3f} {theirs / ours:6.1f}x {found:10.1e}  {result}",
        flush=True,
    )
    return agree
