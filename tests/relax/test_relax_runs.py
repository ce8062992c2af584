"""airy relax on ranks, in little memory, and across stops."""

import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import airy, command, report
from plain_relax import datasets, range_error, relax, write_h5

CHECKPOINT = Path("out.h5.partial.checkpoint")
RESUME = ["relax", "in.yaml", "-o", "out.h5", "--resume", "--report", "report.json"]


def write_scene(nodes, more=""):
    Path("in.yaml").write_text(f"""
        grid: {{nodes: [{nodes}, {nodes}], spacing: {1 / nodes}}}
        electrodes:
          - {{name: a, potential: 5, sphere: {{center: [0.3, 0.3], radius: 0.1}}}}
          - {{name: b, potential: -2, box: {{from: [0.6, 0.2], to: [0.6, 0.9]}}}}
        {more}""")


def leftovers():
    return sorted(path.name for path in Path().glob("out.h5*"))


# Multigrid's grids have several levels that ranks share, with and without an odd seam, in V-cycles
# and W-cycles. Those of 24, 5 and 9 planes have tiles that are thinner than their ghosts.
@pytest.mark.parametrize(
    ("shape", "contrast", "options", "counts"),
    [
        ((451, 301), 30, "--edges y=periodic --tolerance 1e-3", (2, 7)),
        ((451, 301), 2, "--edges y=periodic --tolerance 1e-3", (3,)),
        ((24, 6001), 1, "--edges y=periodic --tolerance 1e-3", (5,)),
        ((67, 65, 63), 30, "--edges y=periodic,z-=neumann,x=neumann --tolerance 1e-3", (7,)),
        ((67, 65, 63), 30, "--edges neumann --iterations 2", (4,)),
        ((67, 68, 63), 1, "--edges y=periodic --iterations 2", (6,)),
        ((5, 40), 30, "--edges periodic --method sor --iterations 41", (7,)),
        ((9, 31, 6), 30, "--edges z=periodic --method jacobi --iterations 9", (6,)),
    ],
)
def test_any_rank_count_gives_the_same_bits(shape, contrast, options, counts):
    rng = np.random.default_rng(2)
    k = np.ones(shape)
    k[shape[0] // 2 :, ..., :20] = contrast
    write_h5(
        potential=rng.normal(size=shape) * (rng.random(shape) < 0.03),
        coefficient=k,
        source=k * 1e-14,
    )
    options = ["--field", *options.split()]
    expected = relax("in.h5", *options, "--threads", 2)
    for ranks in counts:
        found = relax("in.h5", *options, ranks=ranks)
        assert all(found[name].tobytes() == values.tobytes() for name, values in expected.items())


def peak_bytes(nodes, more="", ranks=None):
    write_scene(nodes, more)
    relax("in.yaml", "--iterations", 1, "--report", "report.json", output="out.npy", ranks=ranks)
    return report()["peak_memory_bytes"]


@pytest.mark.skipif("os.environ['AIRY_SANITIZE']")
def test_memory_is_within_its_bounds_and_shared_by_ranks():
    material = "materials: [{coefficient: %d, source: 1, sphere: {center: [0, 0], radius: %g}}]"
    for more, most in ((material % (1, 2), 40), (material % (9, 0.8), 90)):
        assert peak_bytes(2000, more) - peak_bytes(10, more) < most * 2000**2
    assert peak_bytes(2000, ranks=4) - peak_bytes(10, ranks=4) < 10 * 2000**2


def test_an_unconverged_run_writes_no_result_and_resumes_with_a_new_goal():
    write_scene(90)
    message = airy(*RESUME, "--max-iterations", 2, "--tolerance", 1e-9, ranks=2, code=1).stderr
    assert "after 2 iterations: the residual is" in message and "error estimate" in message
    assert leftovers() == ["out.h5.partial", CHECKPOINT.name, "out.h5.partial.state"]
    assert struct.unpack_from("<8sq16sqqq", CHECKPOINT.read_bytes())[::4] == (b"airyiter", 2)
    assert "other inputs or settings" in airy(*RESUME, "--edges", "neumann", code=2).stderr
    assert "progress stalled" in airy(*RESUME, "--tolerance", 1e-20, code=1).stderr
    airy(*RESUME, ranks=3)
    figures, found = report(), datasets()["potential"]
    assert 10 < figures["resumed_from"] == figures["iterations"] < 60 and leftovers() == ["out.h5"]
    assert "found finished" in airy(*RESUME).stderr and report()["residual"] == figures["residual"]
    assert "exists, from other" in airy(*RESUME, "--tolerance", 1e-7, code=2).stderr
    assert range_error(relax("in.yaml")["potential"], found) < 2e-6


def test_a_family_that_was_begun_over_an_old_one_resumes():
    header = struct.pack("<iid4i", -1, 1, 20000, 40, 30, 1, 0)
    Path("in.pa#").write_bytes(header + np.r_[40001, np.zeros(1198), 40002].tobytes())
    run = ["relax", "in.pa#", "-o", "out.pa0", "--potential", "1=5"]
    Path("out.pa1").write_text("old")
    airy(*run, "--overwrite", "--max-iterations", 1, code=1)
    assert Path("out.pa1").read_text() == "old"
    airy(*run, "--resume")
    assert Path("out.pa1").stat().st_size == Path("in.pa#").stat().st_size


def test_a_damaged_checkpoint_is_refused():
    write_scene(40)
    airy(*RESUME, "--max-iterations", 2, code=1)
    whole = CHECKPOINT.read_bytes()
    for damaged in (whole[:-8], whole[:999] + bytes([whole[999] ^ 1]) + whole[1000:]):
        CHECKPOINT.write_bytes(damaged)
        assert "checkpoint is damaged" in airy(*RESUME, code=2).stderr
    airy(*RESUME, "--overwrite")
    assert report()["resumed_from"] == 0 and leftovers() == ["out.h5"]


def test_a_stopped_jacobi_run_resumes_to_the_same_bits():
    write_scene(64)
    options = ["--method", "jacobi", "--iterations", 300000]
    with subprocess.Popen(
        command(*RESUME, *options, "--threads", 1), stderr=subprocess.PIPE
    ) as process:
        while not Path("out.h5.partial").exists():
            time.sleep(0.001)
        process.send_signal(signal.SIGUSR1)
        assert process.wait() == 75 and b"stopped after" in process.stderr.read()
    saved = struct.unpack_from("<q", CHECKPOINT.read_bytes(), 40)[0]
    airy(*RESUME, *options, ranks=2)
    found = datasets()["potential"]
    assert report()["resumed_from"] == saved and report()["iterations"] == 300000
    assert np.array_equal(found, relax("in.yaml", *options)["potential"])


def test_finished_solutions_are_kept_for_the_capacitance():
    write_scene(50)
    options = ["--capacitance", "--basis", "--potential", "a=0", "--potential", "b=0"]
    airy(*RESUME, *options, "--max-iterations", 3, code=1)  # the potential needs none
    assert struct.unpack_from("<qq", CHECKPOINT.read_bytes(), 32) == (1, 3)
    airy(*RESUME, *options, ranks=2)
    found = datasets()
    assert (
        report()["resumed_from"] == 3 and report()["iterations"] == 0 and leftovers() == ["out.h5"]
    )
    expected = relax("in.yaml", *options)
    assert range_error(found["basis"], expected["basis"]) < 2e-6
    assert range_error(found["capacitance"], expected["capacitance"]) < 1e-9
