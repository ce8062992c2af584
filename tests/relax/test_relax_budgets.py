"""What `airy relax` asks of a card, and when `--device auto` takes one."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from conftest import airy
from counting import counts_of, counts_of_bench, counts_of_ranks
from plain_relax import datasets, range_error

CYCLE = ("prepare_nodes", "sweep_nodes", "restrict_nodes", "run_ops")


def instructions(counts, kernel):
    return counts["kernels"][kernel]["instructions"]


# One iteration has two cycles. Each has seven half-sweeps on every level above the tail.
@pytest.mark.parametrize("contrast", [1, 1.5])
def test_instructions_of_a_3d_node_update(contrast):
    counts = counts_of_bench(f"relax nx=128 ny=128 nz=128 iterations=1 contrast={contrast}")
    assert counts["kernels"]["sweep_nodes"]["launches"] == 2 * 7 * 3
    updates = 2 * 7 * (128**3 + 64**3 + 32**3) / 2
    assert instructions(counts, "sweep_nodes") / updates <= 40


# Doing an iteration takes two cycles and two residuals. The sums, of which one is needed only once,
# are counted in full.
def test_instructions_of_a_2d_node_in_an_iteration():
    counts = counts_of_bench("relax nx=1200 ny=1200 iterations=1")
    twice = sum(instructions(counts, kernel) for kernel in (*CYCLE, "find_residual"))
    assert (counts["instructions"] - twice / 2) / 1200**2 <= 600


def test_instructions_of_a_node_in_a_jacobi_sweep():
    counts = counts_of_bench("relax nx=1500 ny=1500 method=jacobi iterations=4")
    assert counts["instructions"] / (4 * 1500**2) <= 25


def test_no_kernel_needs_over_64_registers_or_spills_many():
    ptx = Path(os.environ["AIRY"]).parent / "tests/generated/airy_relax_program.double.ptx"
    cache = (ptx.parents[2] / "CMakeCache.txt").read_text()
    ptxas = Path(re.search(r"NVCC_EXECUTABLE:\w+=(.*)", cache)[1]).with_name("ptxas")
    words = [ptxas, "-arch=sm_90", "-v", "-o", "relax.cubin", ptx]
    said = subprocess.check_output(words, stderr=subprocess.STDOUT, text=True)
    assert max(map(int, re.findall(r"Used (\d+) registers", said))) <= 64
    assert max(map(int, re.findall(r"(\d+) bytes spill stores", said))) <= 128


@pytest.fixture
def null_run(monkeypatch):
    """Gives each rank's counts. No kernel runs, so all sums are made up."""
    monkeypatch.setenv("STAND_IN_NULL_SUM", "1")

    def run(keys, iterations, **launch):
        words = ["bench", "relax", *keys.split(), f"iterations={iterations}", "--cold"]
        return counts_of_ranks(*words, "--precision", "double", null=True, **launch)

    return run


# These are the least grids that have as many levels above the tail as 8000² and 300³ have.
@pytest.mark.parametrize(
    ("keys", "levels", "budget"),
    [
        ("nx=5800 ny=5800", 7, 100),
        ("nx=162 ny=162 nz=162", 4, 100),
        # Islands of high k need a W-cycle, and miss the aim of 100.
        ("nx=162 ny=162 nz=162 contrast=1000", 4, 300),
    ],
)
def test_launches_of_an_iteration(keys, levels, budget, null_run):
    (counts,) = null_run(keys, 1)
    once = 2  # the energy and the step
    assert 10 * levels < (counts["launches"] + once) / 2 <= budget


@pytest.mark.parametrize(("keys", "axes"), [("nx=500 ny=500", 1), ("nx=100 ny=100 nz=100", 2)])
def test_an_exchange_makes_two_pinned_copies_for_each_split_axis(keys, axes, null_run):
    one, two = (null_run(keys, iterations, ranks=4) for iterations in (1, 2))

    def copies(kind):
        names = [f"{kind}_uploads", f"{kind}_downloads"]
        before, after = (sum(rank[name] for rank in run for name in names) for run in (one, two))
        return (after - before) / 4

    # Each of two shared levels has three exchanges. The next is gathered, and five sums come down.
    exchanges, others = 2 * 3, 2 + 5
    assert copies("pinned") == 2 * axes * exchanges + others
    assert copies("pageable") == 0


def test_tests_of_convergence_leave_the_potential_on_the_card():
    Path("in.yaml").write_text("""
        grid: {nodes: [400, 300]}
        materials: [{source: 1.0e-13, box: {from: [0, 0], to: [399, 299]}}]
        electrodes:
          - {name: disc, potential: 5, sphere: {center: [100.3, 90.2], radius: 20}}
          - {name: plate, potential: -2, box: {from: [250, 50], to: [250, 200]}}""")
    counts = counts_of("relax", "in.yaml", "-o", "card.h5")
    assert counts["kernels"]["find_most"]["launches"] and counts["kernels"]["copy_runs"]["launches"]
    assert counts["pageable_downloads"] == 1
    assert counts["pinned_download_bytes"] < 0.1 * counts["pageable_download_bytes"]
    airy("relax", "in.yaml", "-o", "cpu.h5", "--device", "cpu")
    found, expected = datasets("card.h5"), datasets("cpu.h5")
    assert range_error(found["potential"], expected["potential"]) < 2e-6
    assert found["charge"] == pytest.approx(expected["charge"], rel=2e-5, abs=0)


# The bus and the host's set-up cost a multigrid solution as much as the cores' iterations do.
@pytest.mark.parametrize(
    ("options", "device"),
    [
        ("", "cpu"),
        ("--method jacobi --iterations 2000", "cpu"),
        ("--method jacobi --iterations 200000", "cuda"),
    ],
)
def test_auto_takes_a_card_only_for_a_job_that_gains(options, device):
    Path("in.yaml").write_text("""
        grid: {nodes: [2000, 2000]}
        electrodes: [{potential: 1, box: {from: [9, 9], to: [99, 99]}}]""")
    said = airy("relax", "in.yaml", "--dry-run", *options.split()).stdout
    assert re.search(rf"device: +{device}", said)
