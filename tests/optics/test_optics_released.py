"""Jobs of airy 0.1 go on only if their numbers stand. tests/released/make_optics.py stored them."""

import shutil

import pytest
from astropy.io import fits
from conftest import ROOT, airy, error, report, snapshot

UNCHANGED = ["all defaults", "given grid", "method", "pilot beam", "smooth map"]
CHANGED = {
    "shifted": "pupil_diameter holds the whole aperture",
    "shifted later": "pupil_diameter holds the whole aperture",
    "steep": "the default npix follows the system",
    "coarse pixels": "coarse pixels are integrated",
    "fresnel": "Fresnel light no longer wraps",
    "occulter": "focal masks are sampled finely",
    "vortex": "a vortex's grids are centred on it",
    "rotation": "a Rotation keeps the corners",
    "square": "edges are drawn by area",
    "fine map": "an OPD map is resampled",
}


def words_of(output):
    return ["optics", "in.yaml", "-o", output]


@pytest.fixture(autouse=True)
def unpack(name, monkeypatch, folder):
    shutil.unpack_archive(ROOT / "tests/released/optics_0_1.tar.xz", filter="data")
    monkeypatch.chdir(name)


@pytest.mark.parametrize("name", UNCHANGED)
def test_an_unchanged_job_is_finished(name):
    airy(*words_of("stopped.fits"), "--resume", "--report", "report.json")
    assert 0 < report()["resumed_from"] < report()["units"]
    assert error(fits.getdata("stopped.fits"), fits.getdata("finished.fits")) < 1e-12
    assert "found finished" in airy(*words_of("finished.fits"), "--resume").stderr


@pytest.mark.parametrize(
    ("name", "ranks"), [*((name, None) for name in CHANGED), ("shifted later", 3)]
)
def test_a_changed_job_is_refused_and_left_as_it_is(name, ranks):
    before = snapshot()
    for output in ("stopped.fits", "finished.fits"):
        assert CHANGED[name] in airy(*words_of(output), "--resume", code=2, ranks=ranks).stderr
    assert snapshot() == before
