"""The catalogues and folders of tracked fields: how they are read, refused, shared and resumed."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from conftest import (
    JD,
    RUN,
    SITE,
    airy,
    error,
    run_until_a_commit,
    simulate,
    visibilities,
    write_telescope,
)
from tracking import (
    ENU_M,
    FORMAT,
    field_sources,
    observe,
    plain_sum,
    write_folder,
    write_gains,
    write_image,
    write_layout,
    write_screen,
    write_sources,
)

ROWS = np.array(
    [[330.5, -47.25, 2, 0, 0, 0, 0, 0, 0], [328.75, -49.5125, 3, 0, 0, 0, 900, 300, 30]], float
)
ELEMENTS = {"layout.txt": [[0, 0], [3, 1], [-1, 2.5]]}


@pytest.fixture(autouse=True)
def tracked_field():
    write_layout()
    write_telescope("uniform")
    write_sources(ROWS)
    observe()


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())


def write_lobes(**changes):
    columns = {
        "NAME": ["a", "b"],
        "RA": ROWS[:, 0],
        "DEC": ROWS[:, 1],
        "MAJOR_DC": [np.nan, 0.25],
        "MINOR_DC": [np.nan, 1 / 12],
        "PA_DC": [np.nan, 30],
        "COMP_TYPE": ["P", "G"],
        "MOD_TYPE": ["pl", "cpl"],
        "NORM_COMP_PL": [2, np.nan],
        "ALPHA_PL": [-0.7, np.nan],
        "NORM_COMP_CPL": [np.nan, 3],
        "ALPHA_CPL": [np.nan, 0.4],
        "CURVE_CPL": [np.nan, -0.9],
    }
    kept = {name: value for name, value in (columns | changes).items() if value is not None}
    Table(kept).write("sky.txt", format="fits", overwrite=True)


def flat(hz):
    return 1


def curved(hz):
    x = hz / 1e8
    return np.array([x ** (-0.7 + 0.2 * np.log10(x)), 1 + (0.6 * (x - 1) - 0.9 * (x - 1) ** 2) / 3])


SPELLINGS = [
    (
        "\ufeff# a model\r\nFORMAT = Name, Type, Patch, Ra, Dec, I, ReferenceFrequency = '1e8', "
        "SpectralIndex='[-0.7, 0.2]', LogarithmicSI, MajorAxis, MinorAxis, Orientation, "
        "Extra\r\n\r\n"
        " , , one, 22:02:00, -47.15.00\r\n"
        "3C 1, POINT, one, 22:02:00.0, -47.15.00, 2, , , , 500, 500\r\n"
        '"b",gaussian,one,21:55:00,-49.30.45.0,3,,[0.6,-0.9],false,900,300,30,0\r\n',
        curved,
    ),
    (
        "# (Ra Dec I SpectralIndex MajorAxis MinorAxis Orientation) = format\n"
        "330.5deg\t-47.25deg 2 -0.7\n"
        f"{np.radians(328.75)} {np.radians(-49.5125)}rad 3 [] 900 300 30",
        flat,
    ),
    (
        "# RA Dec I\n330.5 -47.25 2\n\n328.75, -49.5125, 3, 0,0,0, 1e8, -2, 0, 900, 300, 30 # b\n",
        lambda hz: np.array([1, (hz / 1e8) ** -2]),
    ),
    ("330.5;-47.25;2;;\r\n328.75 -49.5125 3 0 0 0 0 -2 900 300 30\r\n", flat),
]


@pytest.mark.parametrize(("text", "flux"), SPELLINGS)
def test_text_models_as_people_save_them(text, flux):
    write("sky.txt", text)
    assert error(simulate(), plain_sum(ROWS, flux=flux)) < 2e-5


def test_a_linear_spectrum_may_start_from_nothing():
    heading = "Format = RaD DecD I ReferenceFrequency SpectralIndex LogarithmicSI"
    write("sky.txt", f"{heading}\n330.5 -47.25 0 1e8 [2] false")
    assert error(simulate(), plain_sum(ROWS[:1], flux=lambda hz: hz / 1e8 - 1)) < 1e-8


def test_a_lobes_table():
    write_lobes()

    def flux(hz):
        x = hz / 2e8
        return np.array([x**-0.7, x**0.4 * np.exp(-0.9 * np.log(x) ** 2)])

    assert error(simulate(), plain_sum(ROWS, flux=flux)) < 2e-5
    write_lobes(COMP_TYPE=["P", "S"])
    observe(sources={"catalog": "sky.txt", "skip_unsupported": True})
    assert "1 shapelet and 0 flux lists are dropped" in airy(*RUN, "--overwrite").stderr
    assert error(visibilities(), plain_sum(ROWS[:1], flux=lambda hz: flux(hz)[0])) < 1e-8


def test_geocentric_and_geodetic_layouts_and_a_type_map():
    from astropy.coordinates import EarthLocation
    from pyuvdata.utils import ECEF_from_ENU

    other = {"layout.txt": [[1, 1], [-2, 0]]}
    observe(telescope=write_folder([other, ELEMENTS, ELEMENTS, other], folder="each.tm"))
    expected = simulate()
    observe(telescope=write_folder([ELEMENTS, other]))
    write("site.tm/station_type_map.txt", "\ufeff# types\r\n1\r\n0\r\n0\r\n1\r\n\r\n")
    write("site.tm/.DS_Store", "")
    write("site.tm/station001/layout.txt", "1.0, 1.0, 0, 0, 0, 0\n-2\t0 # last")
    assert np.array_equal(simulate(), expected)
    xyz = ECEF_from_ENU(ENU_M, center_loc=EarthLocation.from_geodetic(*SITE[1::-1], SITE[2]))
    Path("site.tm/layout.txt").unlink()
    np.savetxt("site.tm/layout_ecef.txt", xyz)
    assert error(simulate(), expected) < 1e-8
    Path("site.tm/layout_ecef.txt").unlink()
    at = EarthLocation.from_geocentric(*xyz.T, unit="m")
    np.savetxt("site.tm/layout_wgs84.txt", np.c_[at.lon.deg, at.lat.deg, at.height.value])
    assert error(simulate(), expected) < 1e-8
    write_gains(np.full((1, 3, 4), 2j, "c8"), path="site.tm/gain_model.h5")
    assert error(simulate(), 4 * expected) < 1e-8


def in_folder(name, text):
    def prepare():
        observe(telescope=write_folder([ELEMENTS]))
        write(f"site.tm/{name}", text)

    return prepare


def model(text):
    return lambda: write("sky.txt", text)


def image(pixels=None, **cards):
    return lambda: write_image(np.ones((3, 4)) if pixels is None else pixels, "sky.txt", **cards)


def screen(tec, **sections):
    return lambda: observe(ionosphere=write_screen(tec), **sections)


REFUSALS = [
    (lambda: observe(phase_center={"ra": 150, "dec": 60}), "phase_center is .* below the horizon"),
    (lambda: observe(phase_center={"ra": 1, "dec": 91}), "obsparam.yaml:.*phase_center.dec"),
    (lambda: observe(phase_center="file"), "phase_center is 'file', which needs --like"),
    (lambda: observe(smearing=["band"]), "obsparam.yaml:.*smearing"),
    (lambda: write_telescope("{type: uniform, mount_type: x-y}"), "telescope.yaml:4.*x-y"),
    (model("Format = Ra, Dec, I\n1, -47:15:00, 2"), "sky.txt:2: Dec is '-47:15:00'"),
    (model("Format = Ra, Dec, I\n330, -0.8, 2"), "sky.txt:2: Ra is '330'"),
    (model("Format = RaD DecD I\n1 2 3 4"), "sky.txt:2: has more cells"),
    (model("Format = RaD DecD I RotationMeasure\n1 2 3 0\n1 2 3 4"), "sky.txt:3: RotationMeasure"),
    (model(f"{FORMAT}\n1, 2, 3, , , , -5"), "sky.txt:2: the axes"),
    (model("Format = Type RaD DecD I\nSHAPELET 1 2 3\nPOINT 1 2 3"), "sky.txt has 1 shapelet"),
    (model("1 2 3\n1 2 3 0 0 0 1e8 0 5"), "sky.txt:2: the rotation measure"),
    (model("1 2 3 0 0 0 1e8 0 0 7"), "sky.txt:1: has 10 numbers"),
    (model("330,5 -47,25 2,5"), "sky.txt:1: its commas"),
    (lambda: write_lobes(MOD_TYPE=["nan", "cpl"]), "sky.txt has .* 1 flux list"),
    (lambda: write_lobes(PA_DC=None), "sky.txt: row 2: .*PA_DC"),
    (image(BUNIT="Jy/beam", BMAJ=0.1), "sky.txt: BUNIT is JY/BEAM"),
    (image(BUNIT=None), "sky.txt: BUNIT"),
    (image(CTYPE1="RA---TAN"), "sky.txt: CTYPE1"),
    (image(CROTA2=3), "sky.txt: CROTA2"),
    (image(CDELT2=30), "sky.txt: pixel .* off the sphere"),
    (image(np.array([[1, 2], [np.nan, 3]])), r"sky.txt: pixel \(1, 2\): a flux is NaN"),
    (image(np.ones((4, 3, 3)), CTYPE3="STOKES", CRVAL3=1), "sky.txt: its STOKES axis"),
    (in_folder("position.txt", "-26.8 116.7"), "position.txt: .*longitude and then latitude"),
    (in_folder("station000/gain_phase.txt", "1 0"), "gain_phase.txt is not supported"),
    (in_folder("station000/layout.txt", "0 0\n1 2 0 0.1"), "layout.txt:2: column 4"),
    (in_folder("station000/apodisation.txt", "1\n1 1\n1"), "apodisation.txt:2: .*complex"),
    (in_folder("station000/apodisation.txt", "1\n1"), "apodisation.txt has 2 rows"),
    (in_folder("station000/feed_angle.txt", "1\n1\n2"), "feed_angle.txt: .*mixed angles"),
    (in_folder("station001/layout.txt", "0 0"), "site.tm/ has 2 subfolders"),
    (in_folder("station_type_map.txt", "0\n0\n1\n0"), "station_type_map.txt: row 3"),
    (lambda: observe(gains=write_gains(np.ones((1, 3, 5), "c8"))), "gains.h5: .*5 antennas"),
    (lambda: observe(gains=write_gains(np.ones((1, 3, 4)))), "gains.h5: gain_xpol .*complex"),
    (lambda: observe(gains=write_gains(np.full((1, 3, 4), np.nan * 1j))), r"gain_xpol\[0, 1, 0\]"),
    (screen(np.zeros((1, 4, 4))), "tec.fits: NAXIS3 is 1"),
    (screen(np.full((2, 4, 4), np.inf)), r"tec.fits: pixel \(1, 1, 1\)"),
    (screen(np.zeros((2, 4, 4)), phase_center=None), "ionosphere needs a phase_center"),
]


@pytest.mark.parametrize(("prepare", "message"), REFUSALS, ids=[case[1] for case in REFUSALS])
def test_a_refusal_names_the_file_and_the_place(prepare, message):
    prepare()
    assert re.search(message, airy(*RUN, code=2).stderr)
    assert not list(Path().glob("out.*"))


def test_warnings_and_a_screen_by_nufft():
    write("sky.txt", f"{FORMAT}, OrientationIsAbsolute='false'\n" + "330,-48,1,,,,9,9\n" * 2)
    write_telescope("{type: airy, diameter: 6}")
    said = airy(*RUN).stderr
    assert said.count("OrientationIsAbsolute") == said.count("stays at the zenith") == 1
    observe(telescope=write_folder([ELEMENTS], ENU_M * 500))
    assert "station 2 is 112 km from the site" in airy(*RUN, "--overwrite").stderr
    observe(ionosphere=write_screen(np.zeros((2, 4, 4))))
    assert "--method nufft" in airy(*RUN, "--overwrite", "--method", "nufft", code=2).stderr


def test_everything_at_once_keeps_its_bits_on_any_ranks_and_after_a_kill():
    rng = np.random.default_rng(1)
    times, hz = 60, 1e8 + 1e6 * np.arange(4)
    write_sources(field_sources(2000, polarised=True, gaussians=500))
    write_image(rng.uniform(size=(4, 9, 9)), CTYPE3="FREQ", CRVAL3=1e8, CDELT3=1e6, CRPIX3=1)
    observe(
        ["sky.txt", "sky.fits"],
        freq={"freq_array": hz.tolist(), "channel_width": 1e6},
        time={"start_time": JD, "integration_time": 30, "Ntimes": times},
        telescope=write_folder([ELEMENTS], rng.uniform(-300, 300, (24, 3))),
        smearing=["time", "frequency"],
        gains=write_gains(rng.normal(size=(times, 3, 24, 2)) @ [1, 1j]),
        ionosphere=write_screen(rng.normal(0, 0.1, (times, 40, 40)), step_s=30),
    )
    whole = simulate("--threads", 1, ranks=3)
    with run_until_a_commit(*RUN, "--overwrite") as (process, workers):
        os.kill(workers[0], signal.SIGKILL)
        process.wait()
    Path("out.uvh5").unlink()
    with fits.open("tec.fits") as file:
        original = file[0].data.copy()
    write_screen(2 * original, step_s=30)
    assert "tec.fits" in airy(*RUN, "--resume", code=2).stderr
    write_screen(original, step_s=30)
    airy(*RUN, "--resume")
    assert np.array_equal(visibilities(), whole)
