"""Jobs that 0.1.0 stopped or finished go on only if they still have the same numbers."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from conftest import ROOT, airy, report
from small_jobs import assert_result, result_of

CHANGED = {
    "moved": "measure moves the intensities",
    "scaled": "affine gives its result the voxel",
    "flat": "an unknown side of the voxel",
    "plane_nm": "a side of the voxel that ImageJ's TIFF lacks",
    "lsm": "the axes and calibration of Zeiss LSM",
    "stk": "the axes and calibration of MetaMorph STK",
    "imaris": "Imaris's files",
    "bdv": "BigDataViewer's samples",
    "even_psf": "a PSF's origin is its centroid",
    "even_op": "a PSF's origin is its centroid",
    "even_iteration": "a PSF's origin is its centroid",
}
SAME = ["moved_file", "drifted", "flat_voxel", "plane_um", "stk_voxel", "odd_psf"]


def unpack(stage, name):
    """Gives the job's words. tests/released/make_image_changes.py stored it."""
    with tarfile.open(ROOT / "tests/released/image_changes_0_1.tar.xz") as tar:
        wanted = [m for m in tar if m.name.count("/") == 1 or f"/{name}/" in f"{m.name}/"]
        tar.extractall(".", wanted, filter="data")
    shutil.copytree(Path(stage, name), ".", dirs_exist_ok=True)
    return json.loads(Path("jobs.json").read_text())[name]


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("stage", ["stopped", "finished"])
@pytest.mark.parametrize("name", CHANGED)
def test_a_changed_job_is_refused_and_left_alone(name, stage):
    words = unpack(stage, name)
    before = contents()
    assert (
        f"since the airy that wrote it, {CHANGED[name]}" in airy(*words, "--resume", code=2).stderr
    )
    assert contents() == before


@pytest.mark.parametrize("name", SAME)
def test_any_other_resumes(name, monkeypatch):
    words = unpack("stopped", name)
    airy(*words, "--resume", "--report", "report.json")
    assert report()["resumed_from"] > 0
    with monkeypatch.context() as inside:
        inside.chdir(Path("finished", name))
        expected = result_of(words)
    shutil.rmtree("stopped")
    assert_result(words, expected, 1e-5)
