"""What `airy deconvolve` asks of a card, and when `--device auto` takes one."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import airy
from counting import all_launches, counts_of_bench

WIDEFIELD = "deconvolve nz=64 ny=300 nx=340 pz=127 py=61 px=61"


# The depths and rows of tools/gpu-check's jobs, in thin slices. The second is twice as deep, and
# its transfer function is complex.
@pytest.mark.parametrize(
    ("job", "budget"),
    [
        ("nz=64 nx=1024 pz=127 px=181 psf=widefield", 150),
        ("nz=300 nx=800 pz=35 px=27 psf=lightsheet", 160),
    ],
)
def test_instructions_of_an_iteration(job, budget):
    line = f"deconvolve {job} ny=6 py=3 iterations=3 -o times.json"
    kernels = counts_of_bench(line, "single")["kernels"]
    voxels = json.loads(Path("times.json").read_text())[0]["padded_voxels"]
    columns = kernels["filter_columns"]
    assert columns["instructions"] / columns["launches"] / (voxels / 2) <= budget
    assert kernels["update_estimate"]["instructions"] / 3 / voxels <= 50


def test_an_iteration_only_transforms_and_computes():
    short, long = (counts_of_bench(f"{WIDEFIELD} iterations={n}", null=True) for n in (2, 3))
    more = {
        name: kernel["launches"] - short["kernels"][name]["launches"]
        for name, kernel in long["kernels"].items()
    }
    batches = more["find_ratio"] + more["update_estimate"]
    assert batches > 4
    assert all_launches(long) - all_launches(short) == 3 * batches + 2  # with two FFTs; columns
    for name in ("waits", "pinned_uploads", "pinned_downloads", "pageable_uploads"):
        assert long[name] == short[name], name


def test_only_the_image_and_the_result_are_pinned_and_cross_the_bus():
    counts = counts_of_bench(f"{WIDEFIELD} iterations=2 volumes=1", "single", null=True)
    result_bytes = 64 * 300 * 340 * 4
    assert counts["pinned_download_bytes"] == counts["pinned_upload_bytes"] == result_bytes
    assert counts["peak_pinned_bytes"] == result_bytes
    assert counts["pageable_downloads"] == 0


@pytest.mark.parametrize(
    ("shape", "iterations", "device"),
    [
        ((32, 256, 256), 10, "cpu"),  # over before a card has started
        ((32, 256, 256), 10000, "cuda"),
        ((4, 32, 32), 10**6, "cpu"),  # all launches
    ],
)
def test_auto_takes_a_card_only_to_gain(shape, iterations, device):
    volume = np.ones(shape, np.uint16)
    tifffile.imwrite("in.tif", volume, imagej=True, metadata={"axes": "ZYX"})
    words = ["in.tif", "--psf", "gaussian", "--sigma", 1, "--iterations", iterations]
    assert re.search(rf"device: +{device}", airy("deconvolve", *words, "--dry-run").stdout)
