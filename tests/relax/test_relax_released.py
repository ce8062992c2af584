"""Jobs of airy 0.1.0 go on if their numbers have stayed, and never otherwise.

tests/released/make_relax.py stored them.
"""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from conftest import ROOT, airy, error, report
from plain_relax import datasets

SURFACES = "a scene's surfaces lie where they are drawn"
CHANGED = {
    **dict.fromkeys(
        ["sphere", "npy", "hole", "gap", "buried_plate", "material", "source"], SURFACES
    ),
    "spacing": "--spacing keeps a scene's extent",
    "field": "the field on an electrode at a neumann edge",
}


def unpack(name, monkeypatch):
    with tarfile.open(ROOT / "tests/released/relax_0_1.tar.xz") as tar:
        tar.extractall(".", [m for m in tar if m.name.startswith(f"{name}/")], filter="data")
    monkeypatch.chdir(name)
    return json.loads(Path("words.json").read_text())


def outputs():
    return {path: path.read_bytes() for path in Path().glob("out.*")}


def take_finished_output():
    for path in Path().glob("*.partial*"):
        path.unlink()
    shutil.copytree("finished", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name", CHANGED)
def test_a_changed_job_is_refused_by_name_and_left_alone(name, monkeypatch):
    words = unpack(name, monkeypatch)
    for _ in ("stopped", "finished"):
        before = outputs()
        assert CHANGED[name] in airy(*words, "--resume", code=2).stderr
        assert outputs() == before
        take_finished_output()


@pytest.mark.parametrize("name", ["boxes", "period", "filled", "array"])
def test_an_unchanged_job_goes_on(name, monkeypatch):
    words = unpack(f"same_{name}", monkeypatch)
    airy(*words, "--resume", "--report", "report.json")
    assert report()["resumed_from"] == 1
    found, expected = datasets(), datasets("finished/out.h5")
    assert all(error(found[name], expected[name]) < 4e-5 for name in set(expected) - {"names"})
    take_finished_output()
    assert "found finished" in airy(*words, "--resume").stderr
