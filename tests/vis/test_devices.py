"""The program on the GPU back end that $AIRY_DEVICE names, held against the CPU."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import (
    DIPOLE,
    JD,
    RUN,
    airy,
    command,
    error,
    marked_units,
    open_strictly,
    random_sources,
    report,
    simulate,
    snapshot,
    write_beam,
    write_catalog,
    write_obsparam,
    write_sky,
    write_telescope,
)

DEVICE = os.environ["AIRY_DEVICE"]
ON_DEVICE = ["--device", DEVICE, "--report", "report.json"]


@pytest.mark.parametrize(("precision", "limit"), [("double", 1e-12), ("single", 1e-5)])
def test_a_streamed_polarised_sky_agrees_with_the_cpu(precision, limit):
    stokes = np.random.default_rng(1).uniform(-1, 2, (4, 3, 3000))
    sources = write_sky(stokes, spectral_type="full", freq_array=[1.42e8, 1.12e8, 1.27e8])
    write_obsparam(sources=sources, polarization_array=[-8, -5])
    write_telescope(write_beam(), DIPOLE)
    expected = simulate("--device", "cpu")
    for memory in ("1G", "600K"):
        assert (
            error(simulate(*ON_DEVICE, "--precision", precision, "--memory", memory), expected)
            < limit
        )
    assert report()["units"] > 1
    assert report()["device"] == DEVICE
    assert report()["device_name"] in airy("devices").stdout
    assert all(
        report()["stages"][name]["seconds"] > 0
        for name in ("coordinates", "beam", "phasor", "product")
    )
    open_strictly()


@pytest.mark.parametrize("sky_interpolation", [1, 3])
def test_many_channels_of_a_rough_beam_agree_with_the_cpu(sky_interpolation):
    write_telescope(write_beam(), more=f"spline_interp_opts: {{order: {sky_interpolation}}}")
    write_obsparam(freq={"start_freq": 1e8, "end_freq": 1.6e8, "Nfreqs": 9})
    assert error(simulate(*ON_DEVICE), simulate("--device", "cpu")) < 1e-12


def test_ranks_give_the_same_bits_and_a_resume_keeps_to_its_device():
    write_catalog("RA_ICRS Dec_ICRS Flux", *random_sources(2000))
    write_obsparam(time={"start_time": JD, "integration_time": 600, "Ntimes": 40})
    expected = simulate(*ON_DEVICE)
    assert report()["units"] > 1
    assert np.array_equal(simulate(*ON_DEVICE, ranks=3), expected)
    assert "other inputs or settings" in airy(*RUN, "--resume", "--device", "cpu", code=2).stderr


def test_a_device_that_is_not_there_is_refused():
    before = snapshot()
    result = airy(*RUN, "--device", f"{DEVICE}:99", "--threads", 1, ranks=2, code=2)
    assert result.stderr.startswith(
        f"airy: error: the device {DEVICE}:99 is unavailable: its devices are numbered"
    )
    assert len(result.stderr.splitlines()) == 1
    assert snapshot() == before


def test_auto_keeps_a_small_job_on_the_cpu_unless_tuning_says_otherwise():
    airy("bench", "vis", "ants=4", "sources=100", "--precision", "double", "-o", "times.json")
    runs = json.loads(Path("times.json").read_text())
    assert {"cpu", DEVICE} <= {run["device"] for run in runs}
    simulate("--report", "report.json")
    assert report()["device"] == "cpu"
    for winner in ("cpu", DEVICE):
        Path("times.json").write_text(
            json.dumps([run | {"seconds": 1 + (run["device"] != winner)} for run in runs])
        )
        simulate("--report", "report.json", "--tuning", "times.json")
        assert report()["device"] == winner
    result = airy(*RUN, "--overwrite", "--tuning", "times.json", "--precision", "single", code=2)
    assert "times.json has no times of vis in single precision" in result.stderr


def test_a_signal_stops_a_run_whose_driver_has_compiled_kernels():
    """LLVM takes SIGUSR1 for itself when it first compiles."""
    write_catalog("RA_ICRS Dec_ICRS Flux", *random_sources(2000))
    write_obsparam(time={"start_time": JD, "integration_time": 1, "Ntimes": 200000})
    cold = os.environ | {"POCL_CACHE_DIR": str(Path("cache").resolve())}
    with subprocess.Popen(command(*RUN, *ON_DEVICE), env=cold) as process:
        try:
            while not marked_units():
                assert process.poll() is None
                time.sleep(0.05)
            process.send_signal(signal.SIGUSR1)
            assert process.wait(30) == 75
        finally:
            process.kill()
