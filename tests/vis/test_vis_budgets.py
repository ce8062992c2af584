"""What `airy vis` asks of a card, and when `--device auto` takes one."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import airy, write_large_job
from counting import all_launches, counts_of
from tracking import HZ, TIMES, field_sources, observe, write_folder, write_sources

HERA = "ants=350 beams=1 beam-step=0 method=matrix"
LATTICE = "ants=350 beams=1 beam-step=5 array=lattice method=nufft"
FLAT = "beams=1 beam-step=5 array=flat method=nufft"


def bench(keys, sources, channels=1, times=1, **how):
    """Gives the counts and the report."""
    words = [*keys.split(), f"sources={sources}", f"freqs={channels}", f"times={times}"]
    Path("run.json").unlink(missing_ok=True)
    counts = counts_of(
        "bench", "vis", *words, "--precision", "double", "--cold", "-o", "run.json", **how
    )
    return counts, json.loads(Path("run.json").read_text())[0]


@pytest.fixture
def bench_at_full_size(monkeypatch):
    """No kernel runs, so each of the catalogue's batches is told that half of it has risen."""

    def run(keys, sources, batches, **sizes):
        monkeypatch.setenv("STAND_IN_NULL_COUNT", str(sources // batches // 2))
        counts, report = bench(keys, sources, null=True, **sizes)
        rising = counts["kernels"]["count_risen"]
        assert rising["items"] / rising["launches"] == pytest.approx(sources / batches, rel=0.01)
        return counts, report

    return run


def instructions(counts, *kernels):
    return sum(counts["kernels"][name]["instructions"] for name in kernels)


@pytest.mark.parametrize(
    ("keys", "sources", "window_cells", "budget"),
    [
        (LATTICE, 60000, 9, 5000),
        # Windows of 10 to 13 cells reach three tiles, and miss the aim of 5,000.
        (f"{FLAT} ants=30 width=30", 40000, 11, 5400),
        (f"{FLAT} ants=30 width=37", 60000, 12, 5400),
    ],
)
def test_spreading_a_source(keys, sources, window_cells, budget):
    counts, report = bench(keys, sources)
    risen = counts["kernels"]["find_bins"]["items"]
    assert report["window_cells"] == window_cells
    assert counts["kernels"]["spread_tiles"]["launches"] == 1
    assert instructions(counts, "spread_tiles") / risen < budget
    assert instructions(counts, "find_bins", "count_digits", "move_entries") / risen < 1200


def test_a_cell_with_no_source():
    counts, report = bench(f"{FLAT} ants=8 width=100", 2)
    assert counts["kernels"]["spread_tiles"]["launches"] == 1
    assert instructions(counts, "spread_tiles", "find_starts") / report["grid_cells"] < 100


def test_the_launches_of_a_nufft(bench_at_full_size):
    counts, _ = bench_at_full_size(LATTICE, 12_000_000, batches=2, channels=8, times=2)
    assert counts["ffts"] == 2 * 16
    assert all_launches(counts) / 16 <= 40


def test_the_bytes_moved_for_one_beam(bench_at_full_size):
    few = bench(HERA, 512)[0]
    sources = few["product_flops"] / 8 / few["product_sums"] * 2  # in two splits
    kernels = few["kernels"]
    operand_bytes = kernels["find_jones"]["global_bytes"] + kernels["find_phasors"]["global_bytes"]
    assert set(kernels) == {"count_risen", "pack_risen", "find_jones", "find_phasors", "collect"}
    counts, _ = bench_at_full_size(HERA, 3_000_000, batches=2)
    # After each batch, four products read each sum, and it is cleared.
    sums = counts["product_sums"] / counts["kernels"]["find_phasors"]["launches"]
    summing_bytes = counts["product_bytes"] + 2 * 5 * 16 * sums
    assert 2 * 350 * 16 < operand_bytes / sources < 30_000 - summing_bytes / 1_500_000
    assert counts["product_flops"] / 8 / counts["product_sums"] >= 2048  # the mean inner size


def test_the_products_of_a_block_with_a_beam_for_each_antenna(bench_at_full_size):
    counts, report = bench_at_full_size("ants=350 beams=350 beam-step=5 method=matrix", 30000, 1)
    assert report["scheme"] == "by antenna"
    assert 0 < counts["products"] <= 6 * counts["kernels"]["find_jones"]["launches"]


@pytest.mark.parametrize(("times", "device"), [(300, "cuda"), (1, "cpu")])
def test_auto_takes_a_card_only_for_a_job_that_gains(times, device):
    write_large_job(100, 20000, times, channels=100)
    assert re.search(rf"device: +{device}", airy("vis", "obsparam.yaml", "--dry-run").stdout)


def test_auto_opens_no_card_for_a_job_that_the_bus_would_lose():
    write_large_job(200, 4, 20000, channels=100)
    counts = Path("counts.json").resolve()
    variables = os.environ | {"STAND_IN_COUNTS": str(counts)}
    said = airy("vis", "obsparam.yaml", "--dry-run", env=variables).stdout
    assert float(re.search(r"estimated core seconds: +(\S+)", said)[1]) > 100
    assert not counts.exists()


def test_the_direct_sum_and_a_stations_elements():
    rng = np.random.default_rng(1)
    stations = [{"layout.txt": rng.uniform(-9, 9, (64, 2))} for _ in range(2)]
    write_sources(field_sources(256, gaussians=256))
    telescope = write_folder(stations * 16, rng.uniform(-500, 500, (32, 3)))
    observe(telescope=telescope, smearing=["time", "frequency"], select={"times": TIMES[:1]})
    counts = counts_of("vis", "obsparam.yaml", "-o", "out.uvh5")
    samples, baselines = 256 * len(HZ), 32 * 33 // 2
    assert instructions(counts, "add_pairs") / (samples * baselines) < 220
    assert instructions(counts, "find_ends") / (samples * 32) < 560
    assert instructions(counts, "find_jones") / (samples * 2 * 64) < 72
    assert counts["kernels"]["add_pairs"]["launches"] == len(HZ)
