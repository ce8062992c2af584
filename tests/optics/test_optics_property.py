"""Random systems with no key of the grid are right to 1% of their peak, or are refused."""

import os
import subprocess

import numpy as np
import pytest
import radial_optics as radial
from conftest import airy, command, error
from propagating import open_verified, optic, write_bare
from radial_optics import lens, nodes, travel

WAVELENGTH = radial.WAVELENGTH


def between(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def metres(**sizes):
    return {key: f"{float(size)} m" for key, size in sizes.items()}


def radians(**sizes):
    return {key: f"{float(size)} rad" for key, size in sizes.items()}


def run(planes, **keys):
    """None if it is refused for its grid."""
    write_bare(*planes, **keys)
    words = [
        "optics",
        "in.yaml",
        "-o",
        "out.fits",
        "--overwrite",
        "--device",
        os.environ["AIRY_DEVICE"],
    ]
    done = subprocess.run(command(*words), capture_output=True, text=True, check=False)
    if done.returncode == 2 and "samples across the pupil for" in done.stderr:
        return None
    assert done.returncode == 0, done.stderr
    return open_verified("out.fits")[0].data


def draw_pupil(rng, radius):
    """Its straight edges are grey on any grid, as they are by default on airy's."""
    grey = {"gray_pixel": True}
    placed = metres(shift_x=rng.choice([0, 0.3]) * radius) | radians(rotation=rng.choice([0, 0.4]))
    shape = [
        optic("CircularAperture", **metres(radius=radius)),
        optic("HexagonAperture", **metres(side=radius), **grey),
        optic("RectangleAperture", **metres(width=radius * 1.6, height=radius), **grey),
        optic(
            "MultiHexagonAperture",
            rings=2,
            **metres(flattoflat=0.38 * radius, gap=radius / 400),
            **grey,
        ),
        optic("MultiCircularAperture", **metres(segment_radius=radius / 9, gap=radius * 0.6)),
        optic("GaussianAperture", **metres(w=radius / 2)),
    ][rng.integers(6)]
    planes = [shape | placed]
    if rng.random() < 0.5:
        sizes = metres(secondary_radius=radius / 4, support_width=radius * between(rng, 1e-3, 0.03))
        planes.append(optic("SecondaryObscuration", n_supports=3, **sizes, **grey))
    if rng.random() < 0.6:
        terms = rng.normal(0, between(rng, 3e-9, 2e-7), 15)
        planes.append(
            optic(
                "ZernikeWFE", coefficients=[f"{c} m" for c in terms], **metres(radius=1.5 * radius)
            )
        )
    if rng.random() < 0.3:
        planes.append(
            optic(
                "SineWaveWFE", amplitude="30 nm", spatialfreq=f"{between(rng, 1, 200) / radius} 1/m"
            )
        )
    return planes


def draw_mask(rng, unit):
    """A mask, and the oversample that is much finer than airy's for it."""
    size, grey = between(rng, 0.5, 8) * unit, {"gray_pixel": True}
    mask, oversample = [
        (optic("CircularOcculter", **radians(radius=size)), 64),
        (optic("AnnularFieldStop", **radians(radius_inner=size, radius_outer=3 * size)), 48),
        (optic("CircularPhaseMask", retardance=0.3, **radians(radius=size / 2), **grey), 64),
        (optic("BarOcculter", **radians(width=size, height=20 * unit, rotation=0.3), **grey), 48),
        (optic("RectangularFieldStop", **radians(width=size, height=30 * unit), **grey), 48),
        (optic("VortexMask", charge=int(rng.choice([1, 2, 6]))), 4),
        (optic("BandLimitedCoron", sigma=f"{np.radians(1 / 3600) / size} 1/arcsec"), 3),
    ][rng.integers(7)]
    return mask | radians(shift_y=rng.choice([0, 0.4]) * unit), oversample


def fraunhofer_error(rng):
    radius = between(rng, 0.01, 15)
    unit, planes = WAVELENGTH / (2 * radius), draw_pupil(rng, radius)
    fine = {"npix": 3072, **metres(pupil_diameter=3 * radius * 1.001)}
    if rng.random() < 0.5:
        mask, oversample = draw_mask(rng, unit)
        planes += [mask, optic("CircularAperture", **metres(radius=radius * rng.uniform(0.6, 1.5)))]
        fine |= {"oversample": oversample, "npix": 3072 if oversample > 4 else 1536}
    pixel = radians(pixelscale=between(rng, 0.1, 1) * unit)
    planes.append(optic("Detector", fov_pixels=int(rng.integers(20, 64)), oversample=1, **pixel))
    star = radians(
        source_offset_r=rng.choice([0, 1, 1]) * between(rng, 0.1, 15) * unit,
        source_offset_theta=rng.uniform(0, 6),
    )
    found = run(planes, **star)
    return None if found is None else error(found, run(planes, **star, **fine))


def draw_way(rng, radius, curvature=0):
    """A lens and a distance, after which a beam has a Fresnel number of 0.03 to 12."""
    zones = between(rng, 0.03, 12) * rng.choice([-1, 1])
    distance = radius**2 / WAVELENGTH / between(rng, 0.3, 100)
    power = 1 / distance + curvature - zones * WAVELENGTH / radius**2
    return (
        optic("QuadraticLens", **metres(f_lens=1 / power)),
        distance,
        travel(distance) @ lens(1 / power),
    )


def round_fresnel_error(rng):
    """An aperture, perhaps a stop or an obstacle farther on, and a Detector."""
    radius = between(rng, 5e-4, 0.02)
    planes, rings = [optic("CircularAperture", **metres(radius=radius))], nodes(0, radius, 1000)
    first, distance, rays = draw_way(rng, radius)
    planes.append(first)
    terms, beam = [(1 / np.sqrt(np.pi) / radius, rings, rays)], radius
    if rng.random() < 0.6:
        width = abs(rays[0, 0]) * radius + WAVELENGTH * distance / radius
        stops = rng.random() < 0.6
        edge = width * rng.uniform(0.3, 1.2) * (1 if stops else 0.5)
        near, hole = nodes(0, edge, 1000), optic("CircularAperture", **metres(radius=edge))
        field = radial.collins(*terms[0], near[0])
        last, onward, after = draw_way(rng, edge, rays[1, 1] / rays[0, 1])
        if stops:
            terms, beam = [(field, near, after)], edge
        else:
            hole = optic("InverseTransmission", opticslist=[hole])
            terms, beam = [(terms[0][0], rings, after @ rays), (-field, near, after)], 2 * width
        planes += [hole | metres(distance=distance), last]
        distance = onward
    pitch = WAVELENGTH * distance / (2 * beam) * between(rng, 0.1, 0.4)
    planes.append(optic("Detector", fov_pixels=41, **metres(pixelscale=pitch, distance=distance)))
    found = run(planes, propagation="fresnel")
    if found is None:
        return None
    samples = int(
        airy("optics", "in.yaml", "-o", "a.h5", "--dry-run")
        .stdout.split("detector oversample:")[1]
        .split()[0]
    )
    x = ((np.arange(41 * samples) - (samples - 1) / 2) / samples - 20) * pitch
    radii, table = np.hypot(x, x[:, None]), np.linspace(0, 30 * pitch, 600)
    profile = abs(sum(radial.collins(*term, table) for term in terms)) ** 2
    expected = np.interp(radii, table, profile).reshape(41, samples, 41, samples).mean((1, 3))
    return error(found, expected * pitch**2)


def fresnel_error(rng):
    """Any pupil and star, perhaps relayed through a focal mask, and then seen near a focus."""
    radius = between(rng, 1e-3, 0.02)
    planes, focal_length = draw_pupil(rng, radius), radius * between(rng, 20, 100)
    relay = optic("QuadraticLens", **metres(f_lens=focal_length, distance=focal_length))
    if rng.random() < 0.5:
        mask = draw_mask(rng, WAVELENGTH / (2 * radius))[0] | metres(distance=focal_length)
        planes += [relay, mask, relay]
    stop = metres(
        radius=radius * rng.uniform(0.6, 1.1), distance=focal_length * rng.choice([1, 1.5])
    )
    last, distance, _ = draw_way(rng, radius)
    pitch = WAVELENGTH * distance / (2 * radius) * between(rng, 0.1, 0.3)
    planes += [optic("CircularAperture", **stop), last]
    planes.append(optic("Detector", fov_pixels=64, **metres(pixelscale=pitch, distance=distance)))
    keys = {
        "propagation": "fresnel",
        **radians(source_offset_r=rng.choice([0, 1]) * WAVELENGTH / radius),
    }
    found = run(planes, **keys)
    return None if found is None else error(found, run(planes, npix=2048, **keys))


@pytest.mark.parametrize(
    ("draw", "seeds"),
    [
        (fraunhofer_error, range(6)),
        (round_fresnel_error, range(20, 40)),
        (fresnel_error, range(1, 3)),
    ],
)
def test_a_random_system_is_right_or_is_refused(draw, seeds):
    errors = {seed: draw(np.random.default_rng(seed)) for seed in seeds}
    assert sum(found is None for found in errors.values()) <= len(seeds) // 20
    assert {seed: found for seed, found in errors.items() if found and not found < 0.01} == {}
