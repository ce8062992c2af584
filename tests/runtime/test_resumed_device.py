"""--device auto resumes a job where it was begun."""

import os

import pytest
from conftest import airy, report
from small_jobs import JOBS, stop

DEVICE = os.environ["AIRY_DEVICE"]
NO_DEVICES = {"OCL_ICD_VENDORS": "/none", "CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.parametrize("name", ["relax", "integrate", "optics", "image"])
def test_auto_takes_the_device_that_began_the_run(name):
    words = [*JOBS[name](), "--resume"]
    stop(*words, "--device", DEVICE, writes=1)
    named = f"--device was '{DEVICE}', and is now 'cpu'"
    assert named in airy(*words, "--device", "cpu", code=2).stderr
    failure = airy(*words, code=2, env=os.environ | NO_DEVICES).stderr
    assert named in failure and "unavailable" in failure
    airy(*words, "--report", "report.json")
    assert report()["device"] == DEVICE and report()["resumed_from"] > 0
    assert "found finished" in airy(*words, env=os.environ | NO_DEVICES).stderr
