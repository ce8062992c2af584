"""tools/gpu-check, from a bundle, on the stand-in."""

import ctypes
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from conftest import ROOT
from planting import BUILD, plant

QUICK_TESTS = ("test_gpu", "test_fft", "test_optics_kernels")


@pytest.fixture(autouse=True)
def bundle():
    """Test programs that CTest runs anyway, and that take long, are left as stubs."""
    for folder in ("bin", "lib"):
        Path("node", folder).mkdir(parents=True)
    for program in (BUILD / "airy", BUILD / "libairy-cuda.so"):
        shutil.copy(program, "node/bin")
    for program in (BUILD / "tests").glob("test_*"):
        real = program if program.name in QUICK_TESTS else shutil.which("true")
        Path("node/bin", program.name).symlink_to(real)
    ctypes.CDLL("liblz4.so.1")
    lz4 = re.search(r"/.*liblz4\.so.*", Path("/proc/self/maps").read_text())[0]
    Path("node/lib/liblz4.so.1").symlink_to(lz4)


def gpu_check(*words, code=0, **variables):
    done = subprocess.run(
        [ROOT / "tools/gpu-check", "node", "cuda", *words, "--logs", "my logs"],
        env=os.environ | {"GPU_CHECK_SIZE": "small"} | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return dict(re.findall(r"(?m)^(\S+) +cuda +(.*)$", done.stdout))


def log(name):
    with tarfile.open("my logs/gpu-check.tar.gz") as archive:
        return archive.extractfile(f"gpu-check/{name}").read().decode()


def test_the_tests_run_and_each_example_is_compared():
    rows = gpu_check("tests")
    assert rows["fft"] == "passed" and "PASSED" in log("fft.cuda.log")
    assert sum("differs by" in row for row in rows.values()) == 6


def test_each_benchmark_is_compared_with_the_cpu():
    rows = gpu_check("bench")
    assert len(rows) == 7 and all("differs by" in row for row in rows.values())
    assert json.loads(log("plates.cuda.json"))["device"] == "cuda"


def test_a_wrong_result_fails():
    plant("node/bin", "one = {1, 0}", "one = {1.000001, 0}")
    rows = gpu_check("bench", "tiny", "plates", code=1)
    assert rows.keys() == {"tiny", "plates"}
    assert "FAILED" in rows["tiny"] and "FAILED" not in rows["plates"]
    assert "Data/visdata may differ by" in log("tiny.cuda.log")


def test_the_sanitizers_verdict_counts():
    sanitizer = Path("compute-sanitizer").resolve()
    sanitizer.write_text('#!/bin/sh\n[ "$2" = memcheck ] && shift 4 && exec "$@"\n')
    sanitizer.chmod(0o755)
    rows = gpu_check("sanitize", code=1, PATH=f"{sanitizer.parent}:{os.environ['PATH']}")
    assert all(("FAILED" in row) == name.startswith("racecheck") for name, row in rows.items())
    assert "PASSED" in log("memcheck-optics_kernels.cuda.log")


def test_a_peer_is_timed_beside_us():
    Path("cupy.py").write_text(
        "from types import SimpleNamespace as Group\n"
        "from numpy import *\n"
        "fuse = lambda: lambda function: function\n"
        "asnumpy = asarray\n"
        "cuda = Group(Device=lambda: Group(synchronize=lambda: None))\n"
    )
    rows = gpu_check("peers", "plates", PYTHONPATH=str(Path.cwd()))
    assert re.fullmatch(r"[\d.]+ s, beside CuPy [\d.]+ s: [\d.]+x", rows["plates-in-memory"])


def test_a_part_that_overruns_fails_and_a_wrong_word_is_refused():
    rows = gpu_check("bench", "tiny", code=1, GPU_CHECK_SECONDS="0")
    assert rows == {"tiny": "FAILED: out of time"}
    gpu_check("benches", code=2)
