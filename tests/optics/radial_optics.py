"""Round systems, by Hankel integrals on Gauss-Legendre nodes. Lengths are in metres."""

import numpy as np
from scipy import special

WAVELENGTH = 1e-6


def nodes(low, high, count=400):
    """Radii, and the areas of their rings."""
    x, weights = special.roots_legendre(20)
    edges = np.linspace(low, high, count // 20 + 1)
    half = (edges[1] - edges[0]) / 2
    radii = (edges[:-1, None] + half * (1 + x)).ravel()
    return radii, 2 * np.pi * radii * half * np.tile(weights, len(edges) - 1)


def travel(distance):
    return np.array([[1, distance], [0, 1]])


def lens(focal_length):
    return np.array([[1, 0], [-1 / focal_length, 1]])


TO_FOCUS = travel(1) @ lens(1) @ travel(1)  # where a length is an angle


def collins(field, rings, rays, radii):
    """The field at some radii behind a ray matrix."""
    (a, b), (_, d) = rays
    r, areas = rings
    rate = np.pi / (WAVELENGTH * b)
    sums = special.j0(2 * rate * np.outer(radii, r)) @ (
        field * areas * np.exp(1j * rate * a * r**2)
    )
    return sums * np.exp(1j * rate * d * np.asarray(radii) ** 2) / (1j * WAVELENGTH * b)


def image(field, rings, rays, count, pitch, middle, samples=1):
    """Each pixel's light, from so many samples a side."""
    x = ((np.arange(count * samples) - (samples - 1) / 2) / samples - middle) * pitch
    radii = np.hypot(x, x[:, None])
    table = np.linspace(0, radii.max(), 3000)
    found = np.interp(radii, table, abs(collins(field, rings, rays, table)) ** 2)
    return found.reshape(count, samples, count, samples).mean((1, 3)) * pitch**2


def behind_a_spot(radius, spot, factor, radii):
    """The next pupil of a clear circle, behind a focal spot that multiplies by a factor."""
    rings, patch = nodes(0, radius), nodes(0, spot)
    focus = collins(1, rings, TO_FOCUS, patch[0])
    return (radii < radius) + (1 - factor) * collins(focus, patch, TO_FOCUS, radii)
