"""What `airy image` asks of a card, and when `--device auto` takes one."""

import re

import numpy as np
import pytest
import tifffile
from conftest import airy
from counting import counts_of, counts_of_bench


@pytest.mark.parametrize(
    ("op", "shape", "budget"),
    [
        ("gaussian:sigma=3", (64, 64, 256), 400),
        ("median:radius=1", (4, 64, 256), 600),
        ("median:radius=0x1x1", (4, 64, 256), 200),
        ("median:radius=0x2x2", (4, 64, 256), 600),
        ("erode:radius=3", (64, 64, 256), 400),
        ("threshold:value=1000", (4, 64, 256), 30),
        ("threshold", (16, 64, 256), 100),
    ],
)
def test_instructions_of_a_voxel(op, shape, budget):
    counts = counts_of_bench("image nz={} ny={} nx={} op={}".format(*shape, op), "single")
    assert 0 < counts["instructions"] / np.prod(shape) <= budget


def test_a_voxel_crosses_the_bus_once_each_way_and_is_written_from_pinned_memory():
    volume = np.random.default_rng(1).integers(0, 4000, (24, 1, 40, 50), np.uint16)
    tifffile.imwrite("in.tif", volume, imagej=True, metadata={"axes": "TZYX"})
    words = ["image", "in.tif", "--op", "median:radius=1", "--op", "abs", "--overwrite", "-o"]
    counts = counts_of(*words, "gpu.tif")
    airy(*words, "cpu.tif", "--device", "cpu")
    found = tifffile.imread("gpu.tif")
    assert np.array_equal(found, tifffile.imread("cpu.tif"))
    assert counts["pinned_upload_bytes"] == volume.nbytes
    assert counts["pinned_download_bytes"] == found.nbytes
    assert counts["pageable_downloads"] == 0
    # Two stagings, and as many results as happened to wait for the disk
    assert counts["peak_pinned_bytes"] >= (2 + 1) * found[0].nbytes


@pytest.mark.parametrize(
    ("ops", "device"),
    [
        (["gaussian:sigma=3"], "cpu"),
        (["median:radius=1"] * 12, "cuda"),
        (["median:radius=3"], "cpu"),
    ],
)
def test_auto_takes_a_card_only_for_a_long_chain_of_quick_kernels(ops, device):
    shape = (100, 128, 1024, 1024)
    tifffile.memmap("in.tif", shape=shape, dtype=np.uint16, bigtiff=True, metadata={"axes": "TZYX"})
    words = [word for op in ops for word in ("--op", op)]
    assert re.search(rf"device: +{device}", airy("image", "in.tif", *words, "--dry-run").stdout)
