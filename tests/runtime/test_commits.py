"""Ranks that work together record their finished units as they go, so that a kill loses few."""

import signal

import small_jobs
from conftest import airy, marked_units, report
from small_jobs import assert_result, meddling, unbroken


def test_a_killed_solver_keeps_the_units_before_its_last_commit():
    """Each of the job's nine solutions looks for a stop about ten times. A pause in the first makes
    a commit due, and the kill, which leaves no time to save, comes several solutions later."""
    words = small_jobs.relax()
    expected = unbroken(words)
    env = meddling("sleep 1.1", writes=0, looks=4) | {"MEDDLE_LAST_LOOK": "40"}
    airy(*words, "--threads", 1, env=env, code=-signal.SIGKILL)
    assert marked_units("out.h5") >= 1
    airy(*words, "--resume", "--report", "report.json")
    assert report()["resumed_from"] == report()["iterations"] > 0  # the potential was kept
    assert_result(words, expected)
