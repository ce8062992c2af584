"""Films, moving and several detectors, parallax and pixel corners, on a device."""

import json
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from integrating import (
    PIXEL_M,
    PONI,
    SHAPE,
    counts,
    integrate,
    radius_and_azimuth,
    refused,
    write_corners,
    write_goniometer,
    write_poni,
)
from scipy.optimize import brentq

ON_THE_CPU = pytest.mark.skipif(os.environ["AIRY_DEVICE"] != "cpu", reason="no device matters")
CONFIG = {"pixel1": PIXEL_M[0], "pixel2": PIXEL_M[1], "orientation": 3}
WAVENUMBER = 20 * np.pi  # in 1/nm
CENTRES = np.indices(SHAPE) + 0.5


@pytest.fixture(autouse=True)
def inputs():
    write_poni(config=CONFIG)
    np.save("in.npy", counts(4))


def assert_same(found, expected, tolerance=2e-6):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, 0, tolerance * np.abs(values).max(), name)


def plain_coordinates(incidence, tilt, orientation):
    q, chi, angle, solid_angle = radius_and_azimuth(*CENTRES, "q_nm^-1", PONI)
    x, y = np.sin(angle) * np.cos(np.radians(chi)), np.sin(angle) * np.sin(np.radians(chi))
    turned = [(x, y), (-x, y), (-x, -y), (x, -y), (-y, -x), (-y, x), (y, x), (y, -x)]
    b, h, v = WAVENUMBER * np.array([np.cos(angle) - 1, *turned[orientation - 1]])
    eta, tau = np.radians([incidence, tilt])
    w, along = v * np.cos(eta) - b * np.sin(eta), b * np.cos(eta) + v * np.sin(eta)
    across, out = h * np.cos(tau) + w * np.sin(tau), w * np.cos(tau) - h * np.sin(tau)
    inside = np.hypot(along, across) * np.where(across > 0, 1, -1)
    np.testing.assert_allclose(inside**2 + out**2, q**2)
    return solid_angle, {
        "q_nm^-1": q,
        "2th_deg": np.degrees(angle),
        "chi_deg": chi,
        "chigi_deg": np.degrees(np.arctan2(inside, out)),
        "qip_nm^-1": inside,
        "qoop_nm^-1": out,
        "qip_A^-1": inside / 10,
        "qoop_A^-1": out / 10,
    }


@pytest.mark.parametrize("seed", range(8))
def test_any_pair_of_axes_gives_the_plain_histogram(seed):
    """Odd seeds have an angle for each frame, and the default limits then cover them all."""
    rng = np.random.default_rng(seed)
    pairs = [
        ("qip_nm^-1", "qoop_nm^-1"),
        ("qoop_A^-1", "qip_A^-1"),
        ("q_nm^-1", "chigi_deg"),
        ("chigi_deg", "2th_deg"),
        ("qip_nm^-1", "chi_deg"),
        ("chi_deg", "qoop_nm^-1"),
    ]
    units, tilt = pairs[seed % len(pairs)], rng.uniform(-20, 20)
    angles = rng.uniform(0, 9, 4) if seed % 2 else np.full(4, 3.5)
    np.savetxt("log.txt", angles, header="eta")
    words = f"--unit {units[0]} --azimuth-unit {units[1]} --bins 7 --azimuth-bins 5 --tilt {tilt!r}"
    found = integrate(
        "in.npy", *words.split(), "--incidence", "log.txt::eta", "--sample-orientation", seed + 1
    )
    frames = [plain_coordinates(angle, tilt, seed + 1) for angle in angles]
    edges = []
    for unit, name, bins in zip(units, ("radial", "azimuth"), (7, 5), strict=True):
        low, high = (extreme([at[unit] for _, at in frames]) for extreme in (np.min, np.max))
        edges.append(np.linspace(low - 1e-11, high + abs(high) * 2**-23, bins + 1))
        np.testing.assert_allclose(found[name], (edges[-1][1:] + edges[-1][:-1]) / 2, 0, 1e-9)
    for row, frame, (norm, at) in zip(found["intensity"], counts(4), frames, strict=True):
        signal, total = (
            np.histogram2d(*(at[u].ravel() for u in units), edges, weights=x.ravel())[0].T
            for x in (frame, norm)
        )
        np.testing.assert_allclose(row, signal / np.where(total, total, np.inf), 2e-6)


def test_the_specular_ray_lies_on_the_normal():
    eta, (row, column) = np.radians(5), (15, 9)
    centre = (row + 0.5) * PIXEL_M[0] - 0.02 * np.tan(2 * eta), (column + 0.5) * PIXEL_M[1]
    write_poni(config=CONFIG, Poni1=centre[0], Poni2=centre[1], Rot1=0, Rot2=0, Rot3=0)
    np.save("in.npy", np.arange(np.prod(SHAPE)).reshape(SHAPE))
    out = 2 * WAVENUMBER * np.sin(eta)
    words = "--unit qip_nm^-1 --bins 1 --radial-range -1e-6,1e-6 --azimuth-unit qoop_nm^-1"
    band = f"{out - 1e-6},{out + 1e-6}"
    found = integrate("in.npy", *words.split(), "--azimuth-range", band, "--incidence", 5, "--sums")
    assert (found["count"], found["sum_signal"]) == (1, row * SHAPE[1] + column)


def test_a_rings_azimuths_may_cross_the_seam():
    words = "--unit chi_deg --radial-range 120,-100 --bins 4 --azimuth-unit q_nm^-1 --sums"
    found = integrate("in.npy", *words.split(), "--azimuth-range", "9,30")
    at = plain_coordinates(0, 0, 1)[1]
    band = (at["q_nm^-1"] >= 9) & (at["q_nm^-1"] < 30)
    expected = np.histogram(at["chi_deg"][band] % 360, 4, (120, 260), weights=counts(4)[0][band])
    assert np.array_equal(found["sum_signal"][0], expected[0])
    with h5py.File("out.h5") as file:
        attributes = file["entry/results/radial"].attrs
        assert (attributes["unit"], attributes["units"]) == (b"chi_deg", b"degree")


@ON_THE_CPU
def test_pyfais_fiber_worker_gives_what_its_flags_do():
    from pyFAI.io.integration_config import WorkerFiberConfig
    from pyFAI.units import get_unit_fiber

    film = {"incident_angle": np.radians(3), "tilt_angle": np.radians(-7), "sample_orientation": 5}
    units = {
        "unit_ip": get_unit_fiber("qtot_nm^-1"),
        "unit_oop": get_unit_fiber("qoop_A^-1", **film),
    }
    keys = WorkerFiberConfig(npt_ip=6, npt_oop=4, ip_range=[2, 30], **units).as_dict()
    Path("fiber.json").write_text(json.dumps(keys))
    words = "--bins 6 --radial-range 2,30 --azimuth-unit qoop_A^-1 --azimuth-bins 4 --incidence 3"
    expected = integrate("in.npy", *words.split(), "--tilt", -7, "--sample-orientation", 5)
    worker = ["in.npy", "--config", "fiber.json", "--poni", "cal.poni"]
    assert_same(integrate(*worker), expected)
    Path("fiber.json").write_text(json.dumps(keys | {"integration_1d": True}))
    assert "--azimuth-range for its band" in refused(*worker)


@pytest.mark.parametrize(
    "more",
    [
        "--split full --errors counts",
        "--median",
        "--azimuth-bins 3 --variance in.npy --dark flat.npy",
    ],
)
def test_each_position_of_a_goniometer_gives_its_calibrations_result(more):
    arm, lift = np.array([0, 10, 10, 120.0]), np.array([1, 2, 3, 4.0])
    np.savetxt("log.txt", np.c_[arm, lift], header="arm lift")
    write_goniometer()
    np.save("flat.npy", np.random.default_rng(1).uniform(1, 2, SHAPE))
    words = ["in.npy", "--unit", "2th_deg", "--radial-range", "3,50", "--bins", 9, *more.split()]
    words += ["--flat", "flat.npy", "--azimuth-range", "-170,170", "--polarization", 0.9]
    motors = ["--position", "log.txt::arm", "--position", "log.txt::lift"]
    found = integrate(*words, "--goniometer", "arm.json", *motors)
    for i in range(3):
        distance = 0.02 + 1e-3 * lift[i] ** 2
        rot1, rot3 = -((arm[i] / 100) ** 2), np.arctan2(np.log(lift[i]), 9)
        write_poni(config=CONFIG, Distance=distance, Rot1=rot1, Rot2=np.radians(arm[i]), Rot3=rot3)
        steradians = np.prod(PIXEL_M) / distance**2
        expected = integrate(*words, "--frames", i, "--normalization", steradians)
        assert_same({k: x[i : i + 1] if x.ndim > 1 else x for k, x in found.items()}, expected)
    assert not found["intensity"][3].any()  # it has left the range


@pytest.mark.parametrize("merge", [1, 2])
def test_a_frame_cut_in_two_gives_the_whole_frames_curve(merge):
    frames, cut = counts(4), 9
    Path("parts").mkdir()
    mask, dark = np.random.default_rng(1).random((2, *SHAPE))
    for name, image in {"in": frames, "mask": mask > 0.9, "dark": dark}.items():
        np.save(name, image)
        np.save(f"parts/top_{name}", image[..., :cut, :])
        np.save(f"parts/foot_{name}", image[..., cut:, :])
    write_poni(config=CONFIG, path="parts/top.poni")
    write_poni(config=CONFIG, path="parts/foot.poni", Poni1=PONI["Poni1"] - cut * PIXEL_M[0])
    item = "- {frames: [X_in.npy], poni: X.poni, mask: X_mask.npy, dark: X_dark.npy"
    item += ", normalization: 2}\n"
    Path("parts/both.yaml").write_text(item.replace("X", "top") + item.replace("X", "foot"))
    words = ["--bins", 15, "--errors", "counts", "--sums", "--merge", merge]
    images = ["in.npy", "--mask", "mask.npy", "--dark", "dark.npy"]
    steradians = np.prod(PIXEL_M) / PONI["Distance"] ** 2
    expected = integrate(*images, *words, "--normalization", 2 * steradians)
    assert_same(integrate("--detectors", "parts/both.yaml", *words), expected)
    with h5py.File("out.h5") as file:
        assert list(file["entry/process/frame_source"]) == [0, 1] * 4


@ON_THE_CPU
@pytest.mark.parametrize("thickness", [4.5e-4, None])
def test_parallax_moves_a_pixel_to_where_its_ray_met_the_sensor(thickness):
    """Silicon at 12.5 keV is halfway between two rows of the table."""
    mu, length, pixel = (7892.98 + 2408.19) / 2, PONI["Distance"], (2, 25)
    sensor = {"material": "Si"} | ({"thickness": thickness} if thickness else {})
    upright = {"Rot1": 0, "Rot2": 0, "Rot3": 0, "Wavelength": 12.398419843e-10 / 12.5}
    write_poni(config=CONFIG | {"sensor": sensor}, Parallax=True, **upright)
    seen = np.hypot(*((np.add(pixel, 0.5) * PIXEL_M) - (PONI["Poni1"], PONI["Poni2"])))

    def miss(radius):
        angle = np.arctan(radius / length)
        u = mu * (thickness or 0.05) / np.cos(angle)
        return radius + np.sin(angle) / mu * (1 - u / np.expm1(u)) - seen

    words = [
        "in.npy",
        "--unit",
        "r_m",
        "--split",
        "no",
        "--bins",
        1,
        "--sums",
        "--mask",
        "mask.npy",
    ]
    np.save("mask.npy", np.arange(np.prod(SHAPE)).reshape(SHAPE) != pixel[0] * SHAPE[1] + pixel[1])
    found, moved = integrate(*words, "--polarization", 0), brentq(miss, 0, seen, xtol=1e-15)
    assert found["radial"][0] == pytest.approx(moved, rel=1e-7) and seen - moved > 5e-5
    pol = (1 + length**2 / (length**2 + moved**2)) / 2
    solid_angle = (length / np.hypot(length, seen)) ** 3
    assert found["sum_normalization"][0, 0] == pytest.approx(pol * solid_angle, rel=1e-6)
    assert integrate(*words, "--ignore-parallax")["radial"][0] == pytest.approx(seen, rel=1e-7)


@pytest.mark.parametrize("split", ["no", "bbox", "full"])
def test_a_regular_grid_of_corners_gives_the_plain_detectors_result(split):
    """The grid stands 1 mm further off, and has a masked pixel and one without corners."""
    mask = np.zeros(SHAPE, bool)
    mask[3, 4] = True
    corners = write_corners(mask=mask)
    corners[..., 0], corners[7, 8, 2, 1] = 1e-3, np.nan
    write_corners(corners, mask=mask)
    mask[7, 8] = True
    np.save("mask.npy", mask)
    words = ["in.npy", "--split", split, "--bins", 8, "--azimuth-bins", 3, "--polarization", 0.9]
    words += ["--radial-range", "1,40", "--azimuth-range", "-180,180"]
    expected = integrate(*words, "--mask", "mask.npy")
    write_poni("NexusDetector", {"filename": "/gone/grid.h5"}, Distance=PONI["Distance"] - 1e-3)
    assert_same(integrate(*words), expected, 1e-5)


@ON_THE_CPU
def test_a_tilted_grid_of_corners_gives_the_rotated_detectors_result():
    upright = {"Poni1": 0, "Poni2": 0, "Rot1": 0, "Rot3": 0}
    words = ["in.npy", "--unit", "2th_deg", "--bins", 8]
    write_poni(config=CONFIG, Rot2=0.3, **upright)
    expected = integrate(*words)
    corners, length = write_corners(), PONI["Distance"]
    down = corners[..., 1].copy()
    corners[..., 0] = down * np.sin(0.3) + length * (np.cos(0.3) - 1)
    corners[..., 1] = down * np.cos(0.3) - length * np.sin(0.3)
    write_corners(corners)
    write_poni("NexusDetector", {"filename": "grid.h5"}, Rot2=0, **upright)
    assert_same(integrate(*words), expected, 1e-5)


def parallax(sensor, **numbers):
    return lambda: write_poni(config=CONFIG | sensor, Parallax=True, **numbers)


def nexus(config=None, **keys):
    def write():
        write_corners(**keys)
        write_poni("NexusDetector", {"filename": "grid.h5"} | (config or {}))

    return write


def formula(**keys):
    return lambda: write_goniometer(**keys)


def detectors(text):
    def write():
        np.save("few.npy", counts(2))
        Path("d.yaml").write_text("- {frames: [in.npy], poni: cal.poni}\n" + text)

    return write


ARM = "in.npy --goniometer arm.json --position 1 --position 2"
SILICON = {"sensor": {"material": "Si"}}


@ON_THE_CPU
@pytest.mark.parametrize(
    ("prepare", "arguments", "message"),
    [
        (None, "in.npy --unit qip_nm^-1 --split bbox", "--split is bbox, but pixels cannot"),
        (None, "in.npy --incidence 1", "--incidence needs a unit of grazing incidence"),
        (None, "in.npy --unit qip_A^-1 --incidence nan", "--incidence nan is nan"),
        (None, "in.npy --unit chi_deg --azimuth-range 9,13", "both axes have the unit chi_deg"),
        (None, "in.npy --azimuth-unit qip_A^-1 --azimuth-range 1,-1", "the lower limit first"),
        (None, "in.npy --position 1", "--position needs --goniometer"),
        (formula(), f"{ARM} --poni cal.poni", "leave out --poni"),
        (formula(), f"{ARM} --position 3", "pos_names has 2 motors, but there are 3 of --position"),
        (formula(), f"{ARM} --radial-range 900,999", "arm.json: no pixel is in range"),
        (formula(wavelength_expr="1e-10"), ARM, "wavelength_expr is not supported"),
        (formula(rot1_expr="2 * tth"), ARM, "rot1_expr is '2 * tth': Unexpected token \"tth\""),
        (formula(rot1_expr="arcsin(lift)"), ARM, "nan at the --position of in.npy: frame 0"),
        (formula(dist_expr="-d"), ARM, "expected a positive number"),
        (formula(rot1_expr="arm ^ 2"), ARM, "with + - * / and **"),
        (formula(rot1_expr="1, 2"), ARM, "expected one formula"),
        (detectors(""), "in.npy --detectors d.yaml", "--detectors lists the frames"),
        (detectors(""), "--detectors d.yaml --mask in.npy", "give each its mask in d.yaml"),
        (detectors(""), "--detectors d.yaml --median", "--median does not allow"),
        (
            detectors("- {frames: few.npy, poni: cal.poni}"),
            "--detectors d.yaml",
            "has 2 frames, but the first has 4",
        ),
        (
            detectors("- {frames: in.npy, poni: cal.poni, mass: a}"),
            "--detectors d.yaml",
            "d.yaml:2",
        ),
        (parallax({}), "in.npy", "cal.poni: Parallax needs the sensor's material"),
        (parallax({"sensor": {"material": "Pb"}}), "in.npy", "'Pb' is unknown; expected Si, Ge"),
        (parallax(SILICON, Wavelength=""), "in.npy --unit r_mm", "Parallax needs the Wavelength"),
        (parallax(SILICON, Wavelength=1e-12), "in.npy", "parallax in Si is known from 1 to 200"),
        (nexus(corners=np.zeros((*SHAPE, 6, 3))), "in.npy", "has 6 corners of 3 numbers"),
        (nexus({"orientation": 2}), "in.npy", "need the orientation 3, but it is 2"),
        (nexus(shape=(5, 5)), "in.npy", "grid.h5 has 5 rows of 5 pixels"),
        (nexus(flatfield=np.ones(SHAPE)), "in.npy", "pass --flat"),
        (lambda: write_poni("NexusDetector", {}), "in.npy", "needs its filename"),
        (lambda: write_poni("Aarhus", {}), "in.npy", "detector2nexus"),
    ],
)
def test_bad_geometries_are_refused(prepare, arguments, message):
    if prepare:
        prepare()
    assert message in refused(*arguments.split())
