"""The lists of objects keep within --memory."""

import re

import numpy as np
import pytest
import tifffile
from conftest import report
from imaging import image, refused, save_hyperstack, table

SIDE = 1400  # 490,000 dots, whose rows alone take 45 MiB


def write_dots(side=SIDE, dtype="uint16"):
    """Returns their places and values."""
    y, x = np.mgrid[:side:2, :side:2].reshape(2, -1)
    values = 1 + (3 * y + x) % 251
    data = np.zeros((side, side), dtype)
    data[y, x] = values
    tifffile.imwrite("in.tif", data)
    return y, x, values


def peak_bytes(*options, **run):
    image("in.tif", *options, "--threads", 2, "--report", "report.json", **run)
    return report()["peak_memory_bytes"]


def test_many_labels_keep_within_the_memory():
    ops = ["label", "measure:file=objects.csv"]
    write_dots(side=8)
    bare = peak_bytes(ops=ops)
    y, x, values = write_dots()
    assert peak_bytes("--memory", "30M", ops=ops) < bare + (30 << 20)
    expected = np.transpose([1 + np.arange(len(y)), y, x, values])
    np.testing.assert_array_equal(table()[:, [2, 6, 7, 11]], expected)


@pytest.mark.parametrize(("ranks", "memory"), [(None, "2M"), (3, "2M"), (None, "9M")])
def test_measure_takes_labels_in_any_order_in_several_sweeps(ranks, memory):
    rng = np.random.default_rng(4)
    labels = rng.integers(0, 30000, (1 if ranks else 4, 1, 3, 150, 160)).astype("float32")
    save_hyperstack("in.tif", labels)
    image("in.tif", "--memory", memory, ops=["measure:file=objects.csv"], ranks=ranks)
    expected = [
        (t, label, count, label * count)
        for t, volume in enumerate(labels)
        for label, count in zip(*np.unique(volume[volume > 0], return_counts=True), strict=True)
    ]
    np.testing.assert_array_equal(table()[:, [0, 2, 3, 11]], expected)


@pytest.mark.parametrize("ranks", [None, 2])
def test_label_names_the_size_that_it_needs(ranks):
    write_dots()
    message = refused("in.tif", "--op", "label", "--memory", "8M", ranks=ranks)
    needed = re.search(r"lists of label need ([\d.]+) MiB of memory, but --memory", message)
    assert 9 < float(needed[1]) < 12  # 20 bytes each


def test_a_sparse_histogram_does_too():
    tifffile.imwrite("in.tif", np.arange(0, 1 << 30, 4096, np.uint32).reshape(512, 512))
    assert "lists of threshold need" in refused("in.tif", "--op", "threshold", "--memory", "4M")
