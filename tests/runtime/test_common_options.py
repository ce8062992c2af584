"""Each command, on the example in its help, honours the options that all of them have."""

import json
import os
import shlex
from pathlib import Path

import h5py
import pytest
import tifffile
from astropy.io import fits
from conftest import ROOT, airy, report
from pictures import (
    assert_integrate_plot,
    assert_labels,
    assert_optics_plot,
    assert_projections,
    assert_relax_plot,
    assert_vis_plot,
)

COMMANDS = ["vis", "relax", "integrate", "optics", "deconvolve", "image"]
KEYS = {"version", "command", "ranks", "threads", "device", "precision", "seconds", "stages"}


@pytest.fixture(params=COMMANDS)
def line(request, folder):
    """Without its plot, and ending with the output's name."""
    for path in list(folder.iterdir()):
        path.unlink()  # a path is tried as given first
    Path("inputs").symlink_to(ROOT / "inputs")
    words = shlex.split(airy(request.param, "--help").stdout.splitlines()[-1])[1:]
    if "--plot" in words:
        words = words[: words.index("--plot")]
    return [*words, "-o", words[words.index("-o") + 1]]


def written():
    return {path.name: path.stat().st_mtime_ns for path in Path().iterdir() if path.is_file()}


def assert_drawn(png, command, source, output):
    if command == "vis":
        assert_vis_plot(png, output)
    elif command == "relax":
        with h5py.File(output) as file:
            assert_relax_plot(png, file["potential"][:])
    elif command == "integrate":
        assert_integrate_plot(png, output, log=True)
    elif command == "optics":
        assert_optics_plot(png, fits.getdata(output))
    elif command == "deconvolve":
        assert_projections(png, tifffile.imread(source), tifffile.imread(output))
    else:
        assert_labels(png, tifffile.imread(output)[:, 0])  # of ZCYX


def test_a_run_draws_reports_and_guards_its_files(line):
    assert "working memory" in airy(*line, "--dry-run").stdout
    assert not written()
    assert airy(*line, "--plot", "a.png", "--report", "report.json", "--threads", 3).stderr
    assert_drawn("a.png", command=line[0], source=line[1], output=line[-1])
    assert report().keys() >= KEYS | {"peak_memory_bytes", "resumed_from"}
    assert (report()["command"], report()["threads"]) == (line[0], 3)
    before = written()
    assert before.keys() == {line[-1], "a.png", "report.json"}
    assert "pass --overwrite" in airy(*line, code=2).stderr
    assert "found finished" in airy(*line, "--resume").stderr
    assert written() == before
    assert airy(*line, "--overwrite", "--quiet").stderr == ""
    assert written()[line[-1]] > before[line[-1]]


def test_limits_hold(line):
    assert "--memory" in airy(*line, "--memory", "100", code=2).stderr
    assert "--resume" in airy(*line, "--time-limit", "0.001s", "--memory", "1G", code=75).stderr
    assert line[-1] not in written()
    airy(*line, "--resume", "--memory", "1G")
    assert written().keys() == {line[-1]}


def test_the_precision_is_taken(line):
    for precision in ("single", "double"):
        airy(*line, "--precision", precision, "--overwrite", "--report", "report.json")
        assert report()["precision"] == precision


def test_a_device_that_is_named_or_that_won_must_be_there(line):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert "cuda is unavailable" in airy(*line, "--device", "cuda", code=2, env=hidden).stderr
    runs = [
        {"benchmark": name, "device": device, "precision": precision, "seconds": seconds}
        for name in (*COMMANDS, "fft", "coronagraph", "fresnel")
        for device, seconds in (("cpu", 2), ("cuda", 1))
        for precision in ("single", "double")
    ]
    Path("times.json").write_text(json.dumps(runs))
    assert "the winner in" in airy(*line, "--tuning", "times.json", code=2, env=hidden).stderr
