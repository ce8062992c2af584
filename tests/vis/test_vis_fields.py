"""Tracked fields, smearing, Gaussians, stations, images, gains and screens, on each device."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import (
    RUN,
    airy,
    error,
    header,
    open_strictly,
    report,
    simulate,
    write_telescope,
)
from tracking import (
    CENTRE,
    DEVICE,
    DISH,
    ENU_M,
    HZ,
    LIGHT_SPEED,
    ON_DEVICE,
    TIMES,
    WIDTH_HZ,
    beam,
    feeds_of,
    field_sources,
    observe,
    plain_sum,
    seen,
    write_folder,
    write_gains,
    write_image,
    write_layout,
    write_screen,
    write_sources,
)

BOTH = ["time", "frequency"]
# A GPU's NUFFT is slow to compile, so it gets only the tests that reach its own code.
METHODS = ["matrix", "nufft"] if DEVICE == "cpu" else ["matrix"]
on_the_cpu = pytest.mark.skipif(DEVICE != "cpu", reason="this is the host's work on every device")


@pytest.fixture(autouse=True)
def tracked_field():
    write_layout()
    write_telescope("uniform")
    observe()


def run(method="matrix", *options, **launch):
    return simulate(*ON_DEVICE, "--method", method, "--report", "report.json", *options, **launch)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("smearing", [[], BOTH])
def test_a_dish_reads_half_of_a_source_at_the_centre(method, smearing):
    write_telescope(DISH)
    write_sources([[*CENTRE.values(), 3]])
    observe(smearing=smearing)
    found = run(method)
    assert np.abs(found[..., :2] - 1.5).max() < 1e-8
    assert np.abs(found[..., 2:]).max() < 1e-15


@pytest.mark.parametrize(
    ("method", "kind", "mount", "smearing"),
    [
        ("matrix", "airy", "alt-az", BOTH),
        ("matrix", "half_wave_dipole", "equatorial", ["time"]),
        ("matrix", "uniform", "fixed", []),
        ("nufft", "short_dipole", "alt-az", BOTH),
        *([("nufft", "airy", "equatorial", ["frequency"])] if DEVICE == "cpu" else []),
    ],
)
def test_a_polarised_field_with_gaussians(method, kind, mount, smearing):
    size = ", diameter: 6" if kind == "airy" else ""
    write_telescope(f"{{type: {kind}, mount_type: {mount}{size}}}")
    rows = write_sources(field_sources(200, polarised=True, gaussians=30))
    observe(smearing=smearing)
    # The plain sum turns each source's north by aberration, which is up to 1e-4 rad.
    assert error(run(method), plain_sum(rows, beam(kind, mount), smearing)) < 2e-5
    rows = write_sources(field_sources(200))
    assert error(run(method), plain_sum(rows, beam(kind, mount), smearing)) < 2e-8


@pytest.mark.parametrize("method", METHODS)
def test_a_smeared_drift_scan_of_the_whole_sky(method):
    write_telescope("short_dipole")
    write_layout(ENU_M / 10)
    rows = field_sources(60)
    rows[:, :2] = np.random.default_rng(4).uniform([0, -89], [360, 40], (60, 2))
    write_sources(rows)
    observe(phase_center=None, smearing=BOTH)
    found = run(method)
    assert error(found, plain_sum(rows, beam("short_dipole"), BOTH, False, ENU_M / 10)) < 2e-8


def test_beams_on_different_mounts_and_behind_a_dish():
    write_layout(beams=2)
    write_telescope("{type: uniform, mount_type: alt-az}", "uniform")
    rows = write_sources([*field_sources(5)[:, :3], [340, 50, 9], [240, -10, 7], [50, -20, 5]])
    beams = [beam("uniform", "alt-az"), beam()]
    assert error(run(), plain_sum(rows, lambda i, *rest: beams[i % 2](i, *rest))) < 1e-8


def test_a_beam_file_that_follows_may_stop_short_of_the_horizon():
    from test_vis_physics import sample_beam

    sample_beam(hz=HZ, zeniths=np.arange(0, 21, 2))
    write_telescope("{filename: beam.fits, mount_type: alt-az}", more="peak_normalize: false")
    rows = write_sources([*field_sources(8)[:, :3], [CENTRE["ra"], CENTRE["dec"] + 21, 100]])
    assert error(run(), plain_sum(rows[:-1], beam("short_dipole", "alt-az"))) < 1e-6


@on_the_cpu
def test_smearing_is_the_mean_of_finer_channels():
    write_sources(field_sources())
    observe(smearing="frequency", freq={"freq_array": HZ[:1], "channel_width": WIDTH_HZ})
    smeared = run()[:, 0]
    nodes, weights = np.polynomial.legendre.leggauss(8)
    observe(freq={"freq_array": (HZ[0] + nodes * WIDTH_HZ / 2).tolist(), "channel_width": 1})
    finer = run()
    assert error(smeared, np.tensordot(finer, weights / 2, (1, 0))) < 1e-11
    assert error(smeared, finer[:, 3]) > 1e-3


@on_the_cpu
@pytest.mark.parametrize("order", ["time", "baseline"])
def test_pyuvdata_phases_a_drift_scan_to_the_same(order):
    write_telescope("short_dipole")
    write_sources(field_sources())
    observe(phase_center=None, ordering={"blt_order": [order]})
    run()
    theirs = open_strictly()
    theirs.phase(ra=np.radians(CENTRE["ra"]), dec=np.radians(CENTRE["dec"]), cat_name="field")
    observe(ordering={"blt_order": [order]})
    run()
    ours = open_strictly()
    field = np.array([seen(*CENTRE.values(), jd) for jd in ours.time_array])
    baselines = ENU_M[ours.ant_2_array] - ENU_M[ours.ant_1_array]
    assert np.abs(ours.uvw_array - np.einsum("rkx,rx->rk", field, baselines)).max() < 1e-7
    assert error(ours.uvw_array, theirs.uvw_array) < 1e-4
    assert error(ours.data_array, theirs.data_array) < 1e-3
    entry = ours.phase_center_catalog[0]
    assert (entry["cat_type"], entry["cat_frame"], entry["cat_epoch"]) == ("sidereal", "icrs", 2000)
    written = ours.uvw_array.copy()
    ours.set_uvws_from_antenna_positions(update_vis=False)
    assert np.abs(ours.uvw_array - written).max() < 1e-9


@pytest.mark.parametrize("method", METHODS)
def test_like_takes_the_centre_the_mounts_and_each_rows_integration(method):
    write_telescope(DISH)
    rows = write_sources(field_sources())
    run()
    Path("out.uvh5").rename("real.uvh5")
    with h5py.File("real.uvh5", "r+") as file:
        file["Header/integration_time"][:] = np.resize([100, 400, 250], 20)
    write_telescope("{type: airy, diameter: 6}")
    observe(phase_center="file", smearing=["time"])
    found = run(method, "--like", "real.uvh5")
    assert error(found, plain_sum(rows, beam("airy", "alt-az"), ["time"])) < 2e-8


def station_beam(stations, kind="half_wave_dipole"):
    def response(antenna, field, s, hz):
        offsets, weights, turn = stations[antenna]
        cos, sin = np.cos(np.radians(turn)), np.sin(np.radians(turn))
        frame = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        factor = np.exp(-2j * np.pi * hz / LIGHT_SPEED * (s - field[2]) @ offsets.T) @ weights
        at_centre = feeds_of(kind, frame, field[2:], hz) * weights.sum()
        return (
            feeds_of(kind, frame, s, hz) * factor[:, None, None] / np.sqrt((at_centre**2).sum() / 2)
        )

    return response


@pytest.mark.parametrize(
    ("method", "smearing"), [*((method, []) for method in METHODS), ("matrix", BOTH)]
)
def test_stations_with_tapers_turns_and_tiles(method, smearing):
    rng = np.random.default_rng(8)
    enu_m = rng.uniform(-100, 100, (6, 3)) * [1, 1, 0.01]
    offsets, weights = rng.uniform(-9, 9, (6, 5, 3)), rng.uniform(0.3, 1, (6, 5))
    stations = [(offsets[i], weights[i], 20.0 * i) for i in range(6)]
    files = [
        {"layout.txt": r, "apodisation.txt": w, "feed_angle.txt": [a] * 5} for r, w, a in stations
    ]
    tile, taper = rng.uniform(-2, 2, (2, 3)), np.array([1, 0.5])
    files[0] |= {"tile/layout.txt": tile, "tile/apodisation.txt": taper}
    stations[0] = (
        (offsets[0][:, None] + tile).reshape(-1, 3),
        np.outer(weights[0], taper).ravel(),
        0,
    )
    files[5], stations[5] = files[2], stations[2]
    rows = write_sources(field_sources(160))
    observe(telescope=write_folder(files, enu_m), smearing=smearing)
    found = run(method)
    assert error(found, plain_sum(rows, station_beam(stations), smearing, enu_m=enu_m)) < 2e-8
    assert report()["beams"] == 5
    assert np.allclose(header("feed_angle")[1], np.radians([70, -20]))


def test_one_element_is_an_antenna_moved_and_a_row_has_its_grating():
    write_sources(field_sources())
    step = np.array([7.0, -3, 0.5])
    element = {"element": {"type": "airy", "diameter": 6, "mount_type": "alt-az"}}
    files = [{"layout.txt": [step * (i == 1)]} for i in range(4)]
    observe(telescope=write_folder(files) | element)
    found = run()
    write_layout(ENU_M + np.outer([0, 1, 0, 0], step))
    write_telescope(DISH)
    observe()
    assert error(found, run()) < 1e-12

    write_sources([[CENTRE["ra"] + 2, CENTRE["dec"] + 1, 2]])
    row = [{"layout.txt": np.outer(np.arange(5), step)}]
    observe(telescope=write_folder(row, folder="row.tm") | {"element": "uniform"})
    offset = (
        seen(CENTRE["ra"] + 2, CENTRE["dec"] + 1, TIMES[0])[2] - seen(*CENTRE.values(), TIMES[0])[2]
    )
    x = np.pi * np.array(HZ) / LIGHT_SPEED * (step @ offset)
    assert np.allclose(run()[0, :, 0], (np.sin(5 * x) / (5 * np.sin(x))) ** 2, rtol=1e-8)


def pixels_as_rows(cards, plane):
    from astropy.wcs import WCS

    y, x = np.indices(plane.shape).reshape(2, -1)
    rows = np.zeros((plane.size, 9))
    rows[:, :3] = np.c_[*WCS(cards).celestial.wcs_pix2world(x, y, 0), plane.ravel()]
    l = np.radians(cards["CDELT1"]) * (x + 1 - cards["CRPIX1"])  # noqa: E741
    m = np.radians(cards["CDELT2"]) * (y + 1 - cards["CRPIX2"])
    area_sr = np.radians(0.3) * np.radians(0.4) / np.sqrt(1 - l**2 - m**2)
    return rows, area_sr


@pytest.mark.filterwarnings("ignore::astropy.wcs.FITSFixedWarning")
@pytest.mark.parametrize("method", METHODS)
def test_a_list_of_a_cube_an_image_in_kelvin_and_sources(method):
    rng = np.random.default_rng(9)
    plane = rng.uniform(-1, 2, (37, 35)) * (rng.uniform(size=(37, 35)) < 0.2)
    spectrum = {1.5e8: 1, 1.2e8: -2, 0.9e8: 5}
    cube = np.multiply.outer(list(spectrum.values()), plane)[None]
    axes = {"CTYPE3": "FREQ", "CRVAL3": 120, "CRPIX3": 2, "CDELT3": -30, "CUNIT3": "MHz"}
    cards = write_image(cube, "cube.fits", **axes, CTYPE4="STOKES", CRVAL4=1)
    write_image(plane.astype(">f8"), "warm.fits", BUNIT="K")
    pixels, area_sr = pixels_as_rows(cards, plane)
    rows = write_sources(field_sources())
    observe(["cube.fits", "sky.txt", "warm.fits"])
    found = run(method)

    def flux(hz):
        return spectrum[hz] + area_sr * 2 * 1.380649e3 * (hz / LIGHT_SPEED) ** 2

    assert error(found, plain_sum(rows) + plain_sum(pixels, flux=flux)) < 2e-8
    assert report()["sources"] == 2 * np.count_nonzero(plane) + len(rows)


@on_the_cpu
@pytest.mark.parametrize("seed", range(6))
def test_a_nufft_the_size_of_a_field_that_may_be_setting(seed):
    rng = np.random.default_rng(seed)
    write_telescope("short_dipole")
    write_layout(rng.uniform(-1, 1, (7, 3)) * [1500, 900, 30])
    write_sources(field_sources(300, rng.uniform(0.01, 3), seed=seed))
    times = TIMES[0] + np.array([0, 0.2, 0.41 + 0.003 * seed])
    observe(phase_center=None, time={"time_array": times.tolist(), "integration_time": 1})
    assert error(run("nufft"), run()) < 1e-8
    run("nufft")
    assert report()["grid_cells"] < 5e6  # the whole sky would take 1e8


@on_the_cpu
def test_auto_transforms_a_field_and_sums_a_few_sources_round_it():
    write_layout(np.random.default_rng(2).uniform(-4000, 4000, (150, 3)) * [1, 1, 0.001])
    write_image(np.ones((200, 200)), CDELT1=-0.002, CDELT2=0.002)
    write_sources([[300, 0, 500], [150, -80, 900], [40, -30, 700]])
    observe(["sky.txt", "sky.fits"], time={"time_array": TIMES[:1], "integration_time": 1})
    found = run("auto")
    assert report()["method"] == "nufft"
    assert error(found, run()) < 1e-8


def test_gains_multiply_each_product_before_the_noise():
    rng = np.random.default_rng(10)
    x, y = rng.normal(size=(2, 2, 3, 4, 2)) @ [1, 1j]
    write_sources(field_sources(polarised=True))
    plain = run()
    noise = run("matrix", "--sefd", 1e4) - plain
    for gains in ([x, y], [x[:1]]):
        observe(gains=write_gains(*gains))
        found = run("matrix", "--sefd", 1e4)
        g = np.array([gains[0], gains[-1]])[:, np.repeat([0, -1], 10)][:, :, 1:]
        one, two = (g[:, np.arange(20), :, header(f"ant_{end}_array")] for end in "12")
        factor = one[:, [0, 1, 0, 1]].conj() * two[:, [0, 1, 1, 0]]
        assert error(found, plain * factor.transpose(0, 2, 1) + noise) < 1e-12


@pytest.mark.parametrize("smearing", [[], BOTH])
def test_a_screen_is_interpolated_for_each_antenna_and_repeats_its_edge(smearing):
    from scipy.ndimage import map_coordinates

    tec = np.random.default_rng(11).normal(0, 0.05, (3, 9, 12))
    rows = write_sources(field_sources())
    observe(ionosphere=write_screen(tec, step_s=6000), smearing=smearing)
    said = airy(*RUN, *ON_DEVICE).stderr
    assert said.count("beyond its edge") == 1
    first = seen(*CENTRE.values(), TIMES[0])[2]

    def screened(antenna, field, s, hz):
        x, y = field[:2] @ (ENU_M[antenna] + 3e5 * s).T / 4000
        plane = tec[0 if np.allclose(field[2], first) else 2]
        seen_tec = map_coordinates(plane, [y + 4, x + 6], order=1, mode="nearest")
        phasor = np.exp(-8.44797245e9j * seen_tec / hz)
        return beam()(antenna, field, s, hz) * phasor[:, None, None]

    assert error(run(), plain_sum(rows, screened, smearing)) < 2e-8


@on_the_cpu
def test_an_even_screen_does_nothing_and_a_slope_moves_a_source_towards_more_tec():
    write_sources([[*CENTRE.values(), 2]])
    plain = run()
    observe(ionosphere=write_screen(np.full((2, 8, 8), 30.0)))
    assert error(run(), plain) < 1e-12
    per_m = 1e-6
    observe(ionosphere=write_screen(np.zeros((2, 8, 1)) + np.arange(8) * 4000 * per_m))
    found, hz = run()[..., 0], np.array(HZ)
    eastward = 8.44797245e9 * per_m * LIGHT_SPEED / (2 * np.pi * hz**2)
    turns = np.outer(header("uvw_array")[:, 0], eastward * hz / LIGHT_SPEED)
    assert error(found, np.exp(2j * np.pi * turns)) < 1e-10
