"""Jobs of airy 0.1 go on only if their numbers stand. tests/released/make_vis.py stored them."""

import shutil

import pytest
from conftest import ROOT, airy, error, header, open_strictly, report, snapshot, visibilities

# The options that a job needs today, beyond those that it was begun with.
UNCHANGED = {
    "whole grid": [],
    "scalar pixels": [],
    "coarse map": ["--pixels-as-points"],
    "blanks cut": [],
    "gaps": [],
    "far date": ["--eop", "none"],
}
CHANGED = {
    "closed grid": "a beam's azimuths are wrapped",
    "short seam": "a beam's azimuths are wrapped",
    "short grid": "a beam is extrapolated",
    "pixels": "HEALPix beams are interpolated",
    "blanks": "a map's blank pixels count as NaN",
    "like": "short dipoles point as the feeds of --like's file do",
}
JOBS = [*UNCHANGED, *CHANGED]


def words_of(name, output):
    like = ["--like", "real.uvh5"] if name == "like" else []
    return ["vis", "obsparam.yaml", *like, "--memory", "90K", "-o", output]


@pytest.fixture(autouse=True)
def unpack(name, monkeypatch, folder):
    shutil.unpack_archive(ROOT / "tests/released/vis_0_1.tar.xz", filter="data")
    monkeypatch.chdir(name)


@pytest.mark.parametrize(
    ("name", "ranks"), [*((name, None) for name in UNCHANGED), ("whole grid", 2)]
)
def test_an_unchanged_job_is_finished_with_its_flux_convention(name, ranks):
    words = [*words_of(name, "stopped.uvh5"), *UNCHANGED[name], "--resume"]
    airy(*words, "--report", "report.json", ranks=ranks)
    assert 0 < report()["resumed_from"] < report()["units"]
    assert error(visibilities("stopped.uvh5"), visibilities("finished.uvh5")) < 1e-12
    assert header("pol_convention", "stopped.uvh5") == b"sum"
    again = airy(*words).stderr
    assert "found finished" in again and "pol_convention" not in again
    if ranks:
        assert open_strictly("stopped.uvh5").pol_convention == "sum"


@pytest.mark.parametrize("name", ["whole grid"])
def test_a_finished_output_is_left_as_it_is_but_gets_a_warning(name):
    before = snapshot()
    said = airy(*words_of(name, "finished.uvh5"), "--resume").stderr
    assert "found finished" in said and "set its pol_convention to 'sum'" in said
    assert snapshot() == before


@pytest.mark.parametrize("name", CHANGED)
@pytest.mark.parametrize("output", ["stopped.uvh5", "finished.uvh5"])
def test_a_changed_job_is_refused(name, output):
    earlier, before = visibilities("finished.uvh5"), snapshot()
    assert CHANGED[name] in airy(*words_of(name, output), "--resume", code=2).stderr
    assert snapshot() == before
    airy(*words_of(name, output), "--resume", "--overwrite")
    assert error(visibilities(output), earlier) > 1e-4
