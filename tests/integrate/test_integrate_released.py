"""Jobs of airy 0.1.0 go on if their numbers have stayed, and never otherwise.

tests/released/make_integrate.py stored them.
"""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, airy, report
from integrating import results

CHANGED = {
    "description": "a frame's own file marks as invalid",
    "limits": "a frame's own file marks as invalid",
    "dummy": "a frame's own file marks as invalid",
    "jungfrau": "a Jungfrau's values",
    "floats": "values between -3, -2 and -1",
    "dark": "invalid pixels of a dark",
    "variance": "invalid pixels of a dark, flat or variance",
    "master": "master file",
    "gap": "a virtual dataset's gaps",
    "binned": "gaps are binned",
    "monitors": "--monitor was 'time', and is now 'i0;time'",
}
UNCHANGED = ["uint32", "detector", "limits", "flat", "masked_dark", "master", "monitor"]


def unpack(name, monkeypatch):
    with tarfile.open(ROOT / "tests/released/integrate_0_1.tar.xz") as tar:
        tar.extractall(".", [m for m in tar if m.name.startswith(f"{name}/")], filter="data")
    monkeypatch.chdir(name)
    return json.loads(Path("words.json").read_text())


def take_finished_output():
    for path in Path().glob("*.partial*"):
        path.unlink()
    shutil.copy("finished/out.h5", ".")


@pytest.mark.parametrize("name", CHANGED)
def test_a_changed_job_is_refused_by_name(name, monkeypatch):
    words = unpack(name, monkeypatch)
    before = Path("out.h5.partial").read_bytes()
    assert CHANGED[name] in airy(*words, "--resume", code=2).stderr
    assert Path("out.h5.partial").read_bytes() == before
    take_finished_output()
    assert CHANGED[name] in airy(*words, "--resume", code=2).stderr


@pytest.mark.parametrize("name", UNCHANGED)
def test_an_unchanged_job_goes_on(name, monkeypatch):
    words = unpack(f"same_{name}", monkeypatch)
    airy(*words, "--resume", "--report", "report.json")
    assert 0 < report()["resumed_from"] < report()["frames"]
    expected = results("finished/out.h5")["intensity"]
    np.testing.assert_allclose(results()["intensity"], expected, 1e-6)
    take_finished_output()
    assert "found finished" in airy(*words, "--resume").stderr
