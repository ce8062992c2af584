"""Small inputs for `airy integrate`, and its sums written plainly from docs/integrate.md."""

import json
import os
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
from conftest import airy, snapshot

SHAPE = (22, 27)
PONI = {
    "Distance": 0.02,
    "Poni1": 0.0093,
    "Poni2": 0.0141,
    "Rot1": 0.08,
    "Rot2": -0.05,
    "Rot3": 0.3,
    "Wavelength": 1e-10,
}
PIXEL_M = (1e-3, 1.1e-3)


def write_poni(detector="Detector", config=None, path="cal.poni", **numbers):
    config = {"pixel1": PIXEL_M[0], "pixel2": PIXEL_M[1]} if config is None else config
    keys = {"poni_version": 2.1, "Detector": detector, "Detector_config": json.dumps(config)}
    lines = [f"{key}: {value}\n" for key, value in (keys | PONI | numbers).items() if value != ""]
    Path(path).write_text("".join(lines))


def counts(frames=3, shape=SHAPE, dtype=np.uint16, seed=1):
    return np.random.default_rng(seed).poisson(40, (frames, *shape)).astype(dtype)


def write_nexus(path, frames, data="entry/data/data", group=None, packing=None, **detector):
    """Frames may be None. The other keys become the datasets of the NXdetector."""
    with h5py.File(path, "w") as file:
        described = file.require_group(group or "entry/instrument/detector")
        described.attrs["NX_class"] = "NXdetector"
        described.update(detector)
        if frames is not None:
            packing = hdf5plugin.Bitshuffle(cname="lz4") if packing is None else packing
            chunks = (1, *np.shape(frames)[1:]) if packing else None
            file.create_dataset(data, data=frames, chunks=chunks, **packing)
    return path


def write_goniometer(path="arm.json", motors=("arm", "lift"), **formulas):
    names = {"param_names": ["d", "scale"], "pos_names": motors}
    transformation = names | {
        "dist_expr": "d + scale * lift**2",
        "poni1_expr": str(PONI["Poni1"]),
        "poni2_expr": "across",
        "rot1_expr": "-(arm / 100)**2",
        "rot2_expr": "arm * pi / 180",
        "rot3_expr": "arctan2 (log(lift), 9)",
        "constants": {"pi": np.pi, "across": PONI["Poni2"]},
    }
    keys = names | {
        "content": "Goniometer calibration v2",
        "detector": "Detector",
        "detector_config": {"pixel1": PIXEL_M[0], "pixel2": PIXEL_M[1]},
        "wavelength": PONI["Wavelength"],
        "param": [0.02, 1e-3],
        "trans_function": transformation | formulas,
    }
    Path(path).write_text(json.dumps(keys, indent=2))


def write_corners(corners=None, path="grid.h5", **keys):
    """A NexusDetector, by default of the plain grid. Returns its corners."""
    if corners is None:
        steps = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
        places = (np.moveaxis(np.indices(SHAPE), 0, -1)[:, :, None] + steps) * PIXEL_M
        corners = np.insert(places, 0, 0, axis=-1)
    keys = {"pixel_size": PIXEL_M, "shape": SHAPE, "pixel_corners": corners} | keys
    write_nexus(path, None, group="entry/pyFAI/Detector", **keys)
    return corners


def run(*arguments, output="out.h5", **launch):
    device = ["--device", os.environ["AIRY_DEVICE"]]
    poni = (
        []
        if {"--poni", "--config", "--goniometer", "--detectors"} & set(arguments)
        else ["--poni", "cal.poni"]
    )
    return airy("integrate", *poni, *device, "-o", output, "--overwrite", *arguments, **launch)


def refused(*arguments, **launch):
    """The message of a run that exits 2 and changes no file."""
    before = snapshot()
    said = run(*arguments, code=2, **launch).stderr
    assert snapshot() == before
    return said


def results(path="out.h5"):
    with h5py.File(path) as file:
        return {name: dataset[:] for name, dataset in file["entry/results"].items()}


def integrate(*arguments, **launch):
    run(*arguments, **launch)
    return results()


def radius_and_azimuth(a, b, unit, poni):
    (c1, c2, c3), (s1, s2, s3) = (f([poni[f"Rot{k}"] for k in "123"]) for f in (np.cos, np.sin))
    p1, p2 = a * PIXEL_M[0] - poni["Poni1"], b * PIXEL_M[1] - poni["Poni2"]
    length = poni["Distance"]
    y = p1 * c2 * c3 + p2 * (c3 * s1 * s2 - c1 * s3) - length * (c1 * c3 * s2 + s1 * s3)
    x = p1 * c2 * s3 + p2 * (c1 * c3 + s1 * s2 * s3) - length * (c1 * s2 * s3 - c3 * s1)
    z = p1 * s2 - p2 * c2 * s1 + length * c1 * c2
    angle = np.arctan2(np.hypot(x, y), z)
    q = 4 * np.pi * np.sin(angle / 2) / poni["Wavelength"]
    radius = {
        "q_nm^-1": q / 1e9,
        "q_A^-1": q / 1e10,
        "2th_deg": np.degrees(angle),
        "2th_rad": angle,
        "r_mm": np.hypot(x, y) * 1e3,
        "r_m": np.hypot(x, y),
        "d_A": 2 * np.pi / q * 1e10,
        "d_nm": 2 * np.pi / q * 1e9,
        "d*2_A^-2": (q / 2e10 / np.pi) ** 2,
        "d*2_nm^-2": (q / 2e9 / np.pi) ** 2,
        "log10(q.m)_None": np.log10(q),
    }[unit]
    solid_angle = (length**2 / (length**2 + p1**2 + p2**2)) ** 1.5
    return radius, np.degrees(np.arctan2(y, x)), angle, solid_angle


def overlap(low, high, edges):
    """[pixel, bin], as a share of each interval. A point lies in one bin."""
    low, high = low[:, None], high[:, None]
    inside = np.clip(np.minimum(high, edges[1:]) - np.maximum(low, edges[:-1]), 0, None)
    point = (low >= edges[:-1]) & (low < edges[1:])
    return np.where(high > low, inside / np.where(high > low, high - low, 1), point)


def quadrilateral_shares(u, chi, radial_edges, azimuth_edges):
    """[pixel, sector, bin] from corners as [corner, pixel]."""
    area, shares = 0, 0
    for one, two in zip(range(4), (1, 2, 3, 0), strict=True):
        area += (u[two] - u[one]) * (chi[one] + chi[two]) / 2
        start, end = (
            np.clip(u[c, :, None], radial_edges[:-1], radial_edges[1:]) for c in (one, two)
        )
        slope = ((chi[two] - chi[one]) / (u[two] - u[one]))[:, None]
        level = (chi[one, :, None] + slope * ((start + end) / 2 - u[one, :, None]))[:, None]
        low, high = azimuth_edges[:-1, None], azimuth_edges[1:, None]
        shares += (end - start)[:, None] * (np.clip(level, low, high) - low)
    return shares / area[:, None, None]


def plain_weights(o, poni):
    """Returns w[pixel, sector, bin], each pixel's factor of n, and the two axes' edges."""
    i, j = (index.ravel() for index in np.indices(SHAPE))

    def place(down, across):
        a = SHAPE[0] - i - down if o["orientation"] in (1, 2) else i + down
        b = SHAPE[1] - j - across if o["orientation"] in (1, 4) else j + across
        return radius_and_azimuth(a, b, o["unit"], poni)

    u, chi, angle, solid_angle = place(0.5, 0.5)
    corner_u, corner_chi = np.transpose(
        [place(*c)[:2] for c in ((0, 0), (1, 0), (1, 1), (0, 1))], (1, 0, 2)
    )
    seam = 0 if o.get("chi-zero") else -180
    chi, corner_chi = (chi - seam) % 360 + seam, (corner_chi - seam) % 360 + seam
    near = chi + (corner_chi - chi + 180) % 360 - 180
    reach = [np.abs(c - m).max(0) * (o["split"] != "no") for c, m in ((corner_u, u), (near, chi))]
    box = np.array([[u - reach[0], u + reach[0]], [chi - reach[1], chi + reach[1]]])
    extent = np.array([corner_u, corner_chi]) if o["split"] == "full" else box
    seen = extent[..., ~o["masked"].ravel()]
    floor = -np.inf if "log" in o["unit"] else 0
    radial = o.get("radial-range", (max(seen[0].min(), floor), seen[0].max()))
    azimuth = o.get("azimuth-range", (max(seen[1].min(), seam), min(seen[1].max(), seam + 360)))
    azimuth = (azimuth[0], azimuth[1] + 360 * (azimuth[1] <= azimuth[0]))
    sectors = o.get("azimuth-bins", 0)
    edges = [
        np.linspace(low, high + abs(high) * 2**-23, count + 1)
        for (low, high), count in ((radial, o["bins"]), (azimuth, max(sectors, 1)))
    ]
    images = [np.minimum(edges[1], edges[1][0] + 360) + 360 * turn for turn in range(-2, 3)]
    whole = (o["split"] != "full") | (np.ptp(near, axis=0) >= 180)
    around = np.where(whole, box[1], [near.min(0), near.max(0)])
    touched = sum(overlap(*around, image) for image in images)
    if not sectors:
        images = [np.array([-1000, 1000])]
        touched = (touched > 0) | ("azimuth-range" not in o)
    w = touched[:, :, None] * overlap(*box[0], edges[0])[:, None]
    if o["split"] == "full":
        shares = sum(quadrilateral_shares(corner_u, near, edges[0], image) for image in images)
        w = np.where(whole[:, None, None], w, shares * (1 if sectors else touched[:, :, None]))
    norm = np.ones(u.shape) if o.get("no-solid-angle") else solid_angle
    if "polarization" in o:
        aligned = o["polarization"] * np.cos(2 * np.radians(chi)) * np.sin(angle) ** 2
        norm = norm * (1 + np.cos(angle) ** 2 - aligned) / 2
    return np.where(o["masked"].reshape(-1, 1, 1) | (np.abs(w) < 1e-9), 0, w), norm, edges


def plain_bin(o, w, s, n, v):
    """One bin's intensity, error and three sums, from its valid pixels."""
    for step in range(1 + o.get("clip-iterations", 0)):
        if not len(w):
            return o["empty"], o["empty"], 0, 0, 0
        sums = (w * s).sum(), (w * n).sum(), w.sum()
        mean = sums[0] / sums[1]
        v = (s - mean * n) ** 2 if o.get("errors") == "azimuthal" else v
        if step < o.get("clip-iterations", 0):
            chauvenet = np.sqrt(2 * np.log(max(3, len(w)) / np.sqrt(2 * np.pi)))
            limit = max(o["sigma-clip"], chauvenet) * np.sqrt(v.sum() / (n**2).sum())
            w, s, n, v = (x[np.abs(s / n - mean) <= limit + 1e-9] for x in (w, s, n, v))
    if o.get("median"):
        order = np.argsort(s / n)
        mean = (s / n)[order][np.argmax(np.cumsum((w * n)[order]) >= sums[1] / 2)]
    return mean, np.sqrt((w**2 * v).sum()) / sums[1], *sums


def plain_results(o, poni, frames, dark, flat, variances):
    """`o` has the options by name, and `masked`. Frames are NaN where invalid."""
    w, norm, edges = plain_weights(o, poni)
    n = (norm * flat.ravel()) * o["normalization"]
    rows = []
    for raw, v in zip(
        frames.reshape(len(frames), -1), variances.reshape(len(frames), -1), strict=True
    ):
        s, valid = raw - dark.ravel(), np.isfinite(raw) & (n > 0)
        for column in w.reshape(len(w), -1).T:
            used = np.flatnonzero(valid & (column != 0))
            rows.append(plain_bin(o, column[used], s[used], n[used], v[used]))
    shape = (len(frames), *w.shape[1 if "azimuth-bins" in o else 2 :])
    names = ("intensity", "intensity_errors", "sum_signal", "sum_normalization", "count")
    found = {name: x.reshape(shape) for name, x in zip(names, np.transpose(rows), strict=True)}
    centres = ((e[1:] + e[:-1]) / 2 for e in edges)
    return found | dict(zip(("radial", "azimuth"), centres, strict=True))
