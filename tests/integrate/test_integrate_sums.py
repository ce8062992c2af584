"""The numbers of `airy integrate` on a device, against plain NumPy, pyFAI and closed forms."""

import os
import re
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from integrating import PONI, SHAPE, counts, integrate, plain_results, run, write_poni

UNITS = [
    "q_nm^-1",
    "q_A^-1",
    "2th_deg",
    "2th_rad",
    "r_mm",
    "r_m",
    "d_A",
    "d_nm",
    "d*2_A^-2",
    "d*2_nm^-2",
    "log10(q.m)_None",
]
EXAMPLE = Path(os.environ["AIRY_EXAMPLES"]) / "integrate"
CERIA = (EXAMPLE / "ceria_master.h5", "--poni", EXAMPLE / "ceria.poni")


def random_options(seed, rng):
    """The seed's residues cover each splitting with each kind of result, and each unit."""
    kind = ("curve", "cake", "sector", "cake range", "clip", "median", "cake")[seed % 7]
    o = {
        "split": "no" if kind == "clip" else ("no", "bbox", "full")[seed % 3],
        "unit": UNITS[seed % len(UNITS)],
        "bins": int(rng.choice([7, 16, 45])),
        "orientation": int(rng.integers(1, 5)),
        "normalization": 2.5,
        "empty": -7,
        "chi-zero": rng.random() < 0.4,
        "no-solid-angle": rng.random() < 0.3,
        "median": kind == "median",
    }
    if rng.random() < 0.6:
        o["polarization"] = rng.uniform(-1, 1)
    if "cake" in kind:
        o["azimuth-bins"] = int(rng.choice([1, 5, 12]))
    if kind in ("sector", "cake range"):
        o["azimuth-range"] = [(150, -150), (-40, 100), (10, 370), (300, 20)][seed // 7 % 4]
    if kind == "clip":
        o |= {"sigma-clip": 1.5, "clip-iterations": int(rng.integers(1, 5))}
    if kind != "median":
        o["errors"] = ("poisson", "azimuthal", "variance", "no")[seed // 7 % (3 + (kind != "clip"))]
    if o["unit"] in ("2th_deg", "r_mm", "d_A"):
        o["radial-range"] = (2.2, 14)
    return o


@pytest.mark.parametrize("seed", range(42))
def test_random_set_ups_give_the_plain_sums(seed):
    rng = np.random.default_rng(seed)
    o = random_options(seed, rng)
    poni = PONI | {"Poni1": rng.uniform(-0.004, 0.02), "Rot3": rng.uniform(-3, 3)}
    write_poni(**poni)
    frames = counts(2, dtype=np.float32, seed=seed) * rng.choice([1, 1, 1, 3, 0], (2, *SHAPE))
    frames.flat[rng.integers(0, frames.size, 90)] = rng.choice([np.nan, np.inf, -5.5, 900], 90)
    darks, flat = rng.uniform(0, 3, (2, *SHAPE)), rng.uniform(0.8, 1.2, SHAPE)
    flat[5, 5:8] = 0, -1, np.nan
    masked, variances = rng.random(SHAPE) < 0.1, rng.uniform(20, 60, frames.shape)
    for name, image in {"dark": darks, "flat": flat, "mask": masked, "var": variances}.items():
        np.save(name, image)
    with h5py.File("in.h5", "w") as file:
        layout = {"chunks": (1, *SHAPE), **hdf5plugin.Bitshuffle(nelems=256, cname="lz4")}
        file.create_dataset("frames", data=frames, dtype="f4", **layout)

    flags = [
        "--dark",
        "dark.npy",
        "--flat",
        "flat.npy",
        "--mask",
        "mask.npy",
        "--sums",
        "--saturation",
        "900",
    ]
    flags += [
        "--dummy",
        -5,
        "--delta-dummy",
        0.5,
        "--precision",
        ("single", "double")[seed % 5 == 0],
    ]
    for key, value in o.items():
        if value == "variance":
            flags += ["--variance", "var.npy"]
        elif value is not False:
            words = ",".join(map(str, np.ravel(value)))
            flags.append(f"--{key}" if value is True else f"--{key}={words}")
    levels = ("plain", "v2", "v3") if "avx2" in Path("/proc/cpuinfo").read_text() else ()
    level = {"AIRY_CPU_LEVEL": levels[seed % 4]} if seed % 4 < len(levels) else {}
    found = integrate("in.h5", *flags, env=os.environ | level)

    frames[(frames == -5.5) | (frames >= 900)] = np.nan
    variances = variances if o.get("errors") == "variance" else np.maximum(frames, 1)
    expected = plain_results(o | {"masked": masked}, poni, frames, darks.mean(0), flat, variances)
    assert ("intensity_errors" in found) == (o.get("errors", "no") != "no")
    assert (expected["count"] > 0).any()
    assert np.array_equal(found["intensity"] == -7, expected["count"] == 0)
    for name, values in found.items():
        tolerance = 1e-12 if values.ndim == 1 else 2e-6
        np.testing.assert_allclose(
            values, expected[name], 0, tolerance * np.abs(expected[name]).max(), err_msg=name
        )


@pytest.mark.parametrize("split", ["no", "bbox", "full"])
def test_rings_lie_where_braggs_law_puts_them(split):
    found = integrate(*CERIA, "--split", split, "--unit", "2th_deg", "--radial-range", "5,22")
    angles, curve = found["radial"], found["intensity"].sum(0)
    for square in (3, 4, 8, 11, 19, 24):
        bragg = 2 * np.degrees(np.arcsin(0.4 / 2 * square**0.5 / 5.4116))
        near = np.abs(angles - bragg) < 0.2
        assert np.average(angles[near], weights=curve[near]) == pytest.approx(bragg, abs=0.003)


def write_spline(path="shifts.spline"):
    text = "  VALID REGION\n" + "".join(f"{x:14.7E}" for x in (0, 0, *SHAPE[::-1]))
    text += "\n\n  GRID SPACING, X-PIXEL SIZE, Y-PIXEL SIZE\n"
    text += "".join(f"{x:14.7E}" for x in (2500, 1100, 1000)) + "\n"
    for seed, axis in enumerate("XY"):
        text += f"\n  {axis}-DISTORTION\n     9    10\n"
        x, y = np.linspace(0, SHAPE[1], 3), np.linspace(0, SHAPE[0], 4)
        shifts = np.random.default_rng(seed).normal(0, 0.7, 30)
        for values in (np.pad(x, 3, "edge"), np.pad(y, 3, "edge"), shifts):
            for row in np.split(values, range(5, len(values), 5)):
                text += "".join(f"{value:.{7 + int(value >= 0)}E}" for value in row) + "\n"
    Path(path).write_text(text)


def test_a_spline_reads_alike_in_free_format_and_not_when_cut():
    write_poni(config={"splineFile": "shifts.spline"})
    write_spline()
    np.save("in", counts(1))
    path = Path("shifts.spline")
    text, expected = path.read_text(), integrate("in.npy")["intensity"]
    spaced = re.sub(r"E([-+]\d\d)", r"D\1 ", text)
    # These lines are as long as whole fields, but not made of them.
    path.write_text(re.sub(r"(?m)^.*D[-+].*$", lambda line: line[0].strip().rjust(84), spaced))
    assert np.array_equal(integrate("in.npy")["intensity"], expected)
    path.write_text(text[:-2])
    assert "ends inside its section Y-DISTORTION" in run("in.npy", code=2).stderr


@pytest.mark.parametrize(
    ("detector", "config", "split", "sectors"),
    [
        ("FReLoN", {"splineFile": "shifts.spline"}, "full", 0),
        (
            "Detector",
            {"pixel1": 1e-3, "pixel2": 1e-3, "max_shape": SHAPE, "orientation": 4},
            "bbox",
            8,
        ),
        ("Pilatus200k", {"orientation": 2}, "full", 24),
        ("Maxipix2x2", {"orientation": 1}, "no", 0),
    ],
)
def test_pyfai_agrees_away_from_its_edges(detector, config, split, sectors):
    import pyFAI

    write_spline()
    write_poni(detector, config)
    peer = pyFAI.load("cal.poni")
    frame = counts(1, peer.detector.max_shape, np.int32)[0]
    frame[3::7, 2::5] = -2 if detector == "Pilatus200k" else 9
    np.save("in", frame)
    options = ["--split", split, "--bins", 30, "--errors", "poisson", "--polarization", 0.9]
    found = integrate("in.npy", *options, *(["--azimuth-bins", sectors] if sectors else []))
    theirs = (peer.integrate2d if sectors else peer.integrate1d)(
        frame,
        *((30, sectors) if sectors else (30,)),
        method=(split, "csr", "cython"),
        error_model="poisson",
        polarization_factor=0.9,
    )
    np.testing.assert_allclose(found["radial"], theirs.radial, 0, 2e-6 * theirs.radial.max())
    inner = np.pad(np.ones(np.subtract(theirs.count.shape, 2), bool), 1) & (theirs.count > 0.05)
    inner[..., :2] = False  # the pixel that holds the beam
    for name, values in (("intensity", theirs.intensity), ("intensity_errors", theirs.sigma)):
        np.testing.assert_allclose(
            found[name][0][inner], values[inner], 0, 1e-4 * values[inner].max()
        )


@pytest.mark.parametrize(
    ("dtype", "detector", "invalid", "valid"),
    [
        ("u4", "Detector", [2**32 - 3, 2**32 - 1], [2**32 - 4, 65535]),
        ("u2", "Detector", [], [65535]),
        ("i4", "Detector", [], [-1, -2]),
        ("u2", "Eiger1M", [65533, 65535], [65532]),
        ("u1", "eiger 1m", [253, 255], [252]),
        ("u8", "Eiger1M", [2**64 - 1], [2**32 - 1]),
        ("i4", "Eiger1M", [-3, -1], [-4, 0]),
        ("i2", "Eiger1M", [-3, -1], [-4, 0]),
        ("f8", "Eiger1M", [-2, np.nan, -np.inf, 1e300], [-0.5, -1.5]),
    ],
)
def test_invalid_values_follow_the_type_and_the_detector(dtype, detector, invalid, valid):
    write_poni(detector, {"pixel1": 1e-3, "pixel2": 1e-3, "max_shape": SHAPE})
    frames = np.array(invalid + valid, dtype)[:, None, None] * np.ones(SHAPE, dtype)
    with h5py.File("in.h5", "w") as file:
        layout = {"chunks": (1, *SHAPE), **hdf5plugin.Bitshuffle(cname="lz4")}
        file.create_dataset("frames", data=frames, **layout)
    found = integrate("in.h5", "--bins", 5, "--no-solid-angle", "--empty", "nan")["intensity"]
    expected = np.array([np.nan] * len(invalid) + valid)[:, None] * np.ones(5)
    np.testing.assert_allclose(found, expected, 1e-6)


@pytest.mark.parametrize("errors", ["poisson", "azimuthal"])
def test_clipping_keeps_an_even_ring_and_drops_its_spots(errors):
    write_poni()
    frames = np.full((2, *SHAPE), 100, np.uint16)
    frames[1, 3, 4] = frames[1, 15, 20] = 9000
    np.save("in", frames)
    options = ["--bins", 2, "--no-solid-angle", "--normalization", 3, "--sums"]
    found = integrate(
        "in.npy", *options, "--sigma-clip", 30 if errors == "poisson" else 4, "--errors", errors
    )
    np.testing.assert_allclose(found["intensity"], 100 / 3, 1e-6)
    assert found["count"].sum(1).tolist() == [frames[0].size, frames[0].size - 2]


@pytest.mark.parametrize(
    "options",
    ["--errors poisson", "--split full", "--azimuth-bins 9 --errors azimuthal", "--median"],
)
def test_a_frames_bits_depend_on_nothing_else(options):
    write_poni(config={"pixel1": 2e-4, "pixel2": 2e-4})
    frames = counts(37, (90, 101))
    frames[np.random.default_rng(2).random(frames.shape) < 0.01] = 7
    np.save("in", frames)
    job = ["in.npy", "--bins", 50, "--dummy", 7, "--sums", *options.split()]
    expected = integrate(*job, "--threads", 1)
    splits = [("::", 3, None), ("30:4:-5", 2, None), ("-1:", 1, None), ("::", 2, 3)]
    for rows, threads, ranks in splits[: 4 if "poisson" in options else 3]:
        found = integrate(*job, "--frames", rows, "--threads", threads, ranks=ranks)
        chosen = slice(*(int(x) if x else None for x in rows.split(":")))
        for name, values in found.items():
            assert values.ndim == 1 or values.tobytes() == expected[name][chosen].tobytes(), name


def test_a_corrupt_block_is_named_or_skipped():
    write_poni()
    with h5py.File("in.h5", "w") as file:
        layout = {"chunks": (1, *SHAPE), **hdf5plugin.Bitshuffle(cname="lz4")}
        frames = file.create_dataset("frames", data=counts(), **layout)
    sound = integrate("in.h5", "--sums")
    with h5py.File("in.h5", "r+") as file:
        frames = file["frames"].id
        chunk = frames.read_direct_chunk((1, 0, 0))[1]
        frames.write_direct_chunk((1, 0, 0), chunk[:16] + b"\x0f\xff\xff" + chunk[19:])
    Path("out.h5").unlink()
    assert run("in.h5", code=2, ranks=3).stderr.count("in.h5::/frames: frame 1 is corrupt") == 1
    assert not list(Path().glob("out*"))
    found = integrate("in.h5", "--sums", "--skip-bad")
    for name in ("intensity", "count"):
        assert np.isnan(found[name][1]).all()
        assert np.array_equal(found[name][::2], sound[name][::2])
