"""The built-in table of Earth orientation, and the IERS's own format."""

import hashlib
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, airy, header, simulate, snapshot, visibilities, write_obsparam

MJD_0 = 2400000.5
LAST_MEASURED, LAST_ROW = 61391, 61763


def at(*mjds):
    write_obsparam(time={"time_array": [MJD_0 + mjd for mjd in mjds], "integration_time": 1.0})


def finals(first, measured, predicted):
    """Days as readme.finals2000A lays them out. The first has Bulletin B's values too."""
    lines = []
    for day in range(measured + predicted):
        flag = "I" if day < measured else "P"
        line = f"23 225 {first + day:8.2f} {flag} {0.1:9.6f}{0:9.6f} {0.3:9.6f}{0:9.6f}"
        line += f"  {flag}{-0.25:10.7f}{0:10.7f}"
        lines.append(line.ljust(134) + ("" if day else "   .110000   .310000  -.2600000"))
    lines.append(f"23 225 {first + len(lines):8.2f}")
    return "".join(line.ljust(187) + "\n" for line in lines)


def said(*options, code=0):
    return airy("vis", "obsparam.yaml", "--dry-run", *options, code=code).stderr


def test_sidereal_times_of_recent_dates_are_astropy_s():
    from astropy import units
    from astropy.time import Time
    from astropy.utils import iers

    at(61330.5, 61390.5, 61409.5)
    simulate()
    with iers.earth_orientation_table.set(iers.IERS_A.open(iers.IERS_A_FILE)):
        times = Time(header("time_array"), format="jd")
        expected = times.sidereal_time("apparent", header("longitude") * units.deg).radian
    assert abs(header("lst_array") - expected).max() < 1e-4 * 2 * np.pi / 86164  # 0.1 ms


def test_the_iers_s_file_gives_what_astropy_reads_in_it():
    from astropy.utils import iers

    table = iers.IERS_A.open(iers.IERS_A_FILE)
    np.savetxt(
        "eop.txt", np.transpose([table[c].value for c in ("MJD", "PM_x", "PM_y", "UT1_UTC")])
    )
    at(45000.3, 57753.9, 59122.25, 61385.5, 61420.7)  # the second ends with a leap second
    assert np.array_equal(simulate("--eop", iers.IERS_A_FILE), simulate("--eop", "eop.txt"))


def test_distant_predictions_get_a_warning():
    at(LAST_MEASURED + 60)
    assert said() == ""
    at(LAST_MEASURED + 59, LAST_MEASURED + 60.01, LAST_ROW)
    assert "2 of the times lie over 60 days past the last measured" in said()


@pytest.mark.parametrize("mjd", [51543.99, LAST_ROW + 0.01])
def test_a_time_outside_the_table_needs_another_or_none(mjd):
    at(60000, mjd)
    assert f"(MJD {mjd:.2f}) lies outside the Earth orientation table" in said(code=2)
    assert said("--eop", "none") == ""
    Path("zeros.txt").write_text("40000 0 0 0\n70000 0 0 0\n")
    assert np.array_equal(simulate("--eop", "none"), simulate("--eop", "zeros.txt"))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_newer_file_moves_the_warning(line_end):
    at(61500)
    for measured, warns in ((40, True), (41, False)):
        Path("finals.all").write_text(finals(61400, measured, 70), newline=line_end)
        assert ("past the last measured" in said("--eop", "finals.all")) == warns


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: 188 + 64], "finals.all:2: it is cut off after 64 bytes"),
        (lambda text: text[:188], "has one day"),
        (lambda text: text[:188] + text[376:], ":2: the MJD is 60002, expected 60001"),
        (lambda text: text.replace(".310000", ".31x000"), ":1: bytes 145 to 154 are '.31x000'"),
        (lambda text: text.replace("P-0.2500000", "P       nan"), "expected UT1-UTC in seconds"),
        (lambda text: text.replace("P", "?"), ":3: expected I or P"),
    ],
)
def test_a_damaged_file_is_refused(spoil, message):
    Path("finals.all").write_text(spoil(finals(60000, 2, 2)))
    assert message in said("--eop", "finals.all", code=2)


def test_a_huge_file_is_refused():
    Path("finals.all").write_text(finals(60000, 30, 2))
    os.truncate("finals.all", 65 << 20)
    assert "expected at most 64" in said("--eop", "finals.all", code=2)


def test_the_settled_rows_are_those_of_version_0_1():
    """Its stopped runs at these times resume. If the IERS revises a row, lower LAST_SETTLED_MJD."""
    rows = (ROOT / "src/vis/sky/eop.txt").read_text().splitlines(keepends=True)[1:]
    settled = "".join(row for row in rows if int(row.split()[0]) <= 61253)
    assert hashlib.sha256(settled.encode()).hexdigest().startswith("7b3d716c2a4b98ad")


@pytest.mark.parametrize("state", ["stopped", "finished"])
@pytest.mark.parametrize(("mjd", "renewed"), [(61253, False), (61253.01, True), (61763, True)])
def test_version_0_1_s_files_are_continued_only_at_times_that_have_not_changed(state, mjd, renewed):
    """The archive has what that version wrote, for a settled time and one at the MJD."""
    shutil.unpack_archive(ROOT / "tests/released/earth_orientation_0_1.tar.xz")
    airy("vis", f"{mjd}.yaml", "-o", "today.uvh5")
    today, earlier = visibilities("today.uvh5"), visibilities(f"finished-{mjd}.uvh5")
    assert (abs(today - earlier).max() > 1e-11) == renewed

    words, before = ["vis", f"{mjd}.yaml", "-o", f"{state}-{mjd}.uvh5", "--resume"], snapshot()
    if renewed:
        assert "Earth orientation table has been renewed" in airy(*words, code=2).stderr
        assert snapshot() == before
        words.append("--overwrite")
    assert ("found finished" in airy(*words).stderr) == (state == "finished" and not renewed)
    assert abs(visibilities(f"{state}-{mjd}.uvh5") - today).max() < 1e-11


@pytest.mark.parametrize("state", ["stopped", "finished"])
def test_nor_are_they_continued_without_the_table_that_they_used(state):
    shutil.unpack_archive(ROOT / "tests/released/earth_orientation_0_1.tar.xz")
    words = ["vis", "61763.01.yaml", "-o", f"{state}-61763.01.uvh5", "--resume"]
    assert "lies outside" in airy(*words, code=2).stderr
    assert "stand in for the Earth orientation" in airy(*words, "--eop", "none", code=2).stderr
