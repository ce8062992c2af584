"""The files of `airy integrate` for Rietveld and small-angle programs."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import airy
from integrating import counts, integrate, refused, run, write_poni
from pictures import assert_picture, read_panels

WORDS = ["--bins", 30, "--errors", "counts"]


@pytest.fixture(autouse=True)
def inputs():
    write_poni()
    np.save("in.npy", counts(1))


def filled_bins(unit, limits):
    """The range starts before the data and ends after it."""
    found = integrate("in.npy", *WORDS, "--unit", unit, "--radial-range", limits, "--sums")
    filled = found["count"][0] > 0
    assert not filled[0] and not filled[-1]
    return np.c_[found["radial"], found["intensity"][0], found["intensity_errors"][0]][filled]


def test_bare_columns_have_no_comment_or_empty_bin_and_resume():
    expected = filled_bins("2th_deg", "-9,90")
    words = ["integrate", "in.npy", "--poni", "cal.poni", *WORDS, "--unit", "2th_deg", "--bare"]
    words += ["--radial-range", "-9,90", "-o", "%s_%d.xye"]
    airy(*words)
    np.testing.assert_allclose(np.loadtxt("in_0.xye", comments=None), expected, 1e-7)
    airy(*words, "--resume")
    assert "in_0.xye exists" in airy(*words, "--resume", "--normalization", 2, code=2).stderr


@pytest.mark.parametrize(
    ("unit", "limits", "factor"),
    [("2th_deg", "-9,90", 100), ("2th_rad", "-0.2,1.6", 18000 / np.pi)],
)
def test_fxye_has_centidegrees_after_its_bank(unit, limits, factor):
    expected = filled_bins(unit, limits) * (factor, 1, 1)
    run("in.npy", *WORDS, "--unit", unit, "--radial-range", limits, output="out.fxye")
    title, *lines = Path("out.fxye").read_text().splitlines()
    bank, *rows = (line for line in lines if not line.startswith("#"))
    assert title == "airy: in.npy"
    words, count = bank.split(), str(len(expected))
    assert words[:5] + words[7:] == ["BANK", "1", count, count, "CONS", "0", "0", "FXYE"]
    first, second = expected[:2, 0]
    assert [float(x) for x in words[5:7]] == pytest.approx([first, second - first])
    np.testing.assert_allclose(np.loadtxt(rows), expected, 1e-7)


@pytest.mark.parametrize(
    ("unit", "limits", "factor"), [("q_nm^-1", "-9,90", 0.1), ("q_A^-1", "-0.9,9", 1)]
)
def test_sasview_reads_the_xml_whatever_its_frame_is_called(unit, limits, factor):
    from sasdata.dataloader.loader import Loader

    expected = filled_bins(unit, limits) * (factor, 1, 1)
    Path("in.npy").rename("<a&b>\x01é.npy")
    run("<a&b>\x01é.npy", *WORDS, "--unit", unit, "--radial-range", limits, output="out.xml")
    (curve,) = Loader().load("out.xml")
    np.testing.assert_allclose(np.c_[curve.x, curve.y, curve.dy], expected, 1e-7)
    assert ElementTree.parse("out.xml").findtext(".//{urn:cansas1d:1.1}ID") == "<a&b>?é"


@pytest.mark.parametrize(("ending", "unit"), [("xml", "q_nm^-1"), ("fxye", "2th_deg")])
def test_files_of_long_rows_are_drawn_and_found_finished(ending, unit):
    np.save("in.npy", counts(210) * np.repeat([1, 3, 2], 70)[:, None, None])
    words = ["in.npy", "--bins", 9, "--errors", "counts", "--unit", unit, "--merge", 70]
    expected = integrate(*words)["intensity"]
    words = ["integrate", *words, "--poni", "cal.poni", "-o", f"%d.{ending}", "--plot", "out.png"]
    airy(*words)
    assert_picture(*read_panels("out.png"), expected)
    assert "found finished" in airy(*words, "--resume").stderr


@pytest.mark.parametrize(
    ("arguments", "output", "message"),
    [
        ("--errors counts", "out.fxye", "out.fxye holds 2 theta, but the unit is q_nm^-1"),
        ("--unit 2th_deg", "out.fxye", "out.fxye needs errors"),
        ("--unit 2th_deg", "out.xml", "out.xml holds q, but the unit is 2th_deg"),
        ("--azimuth-bins 3", "out.xml", "out.xml cannot hold a cake"),
        ("--azimuth-bins 3 --bare", "out.dat", "--bare holds curves only"),
        ("--bare", "out.xy", "pass --unit 2th_deg"),
        ("--bare", "out.h5", "--bare needs an output that ends in"),
        ("in.npy", "%s.xml", "gives two rows the name in.xml"),
        ("in.npy --scan-shape 1,2", "%d.xml", "cannot hold --scan-shape"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(arguments, output, message):
    assert message in refused("in.npy", *arguments.split(), output=output)
