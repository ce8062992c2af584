"""What `airy integrate` asks of a card, and when `--device auto` takes one."""

import re

import h5py
import hdf5plugin
import numpy as np
import pytest
from conftest import airy
from counting import all_launches, counts_of_bench
from integrating import counts, write_poni


# Each of a warp's items follows every LZ4 sequence, and 32-bit frames have more of them.
@pytest.mark.parametrize(("bits", "budget"), [(16, 120), (32, 130)])
def test_instructions_of_a_pixel(bits, budget):
    counted = counts_of_bench(f"integrate frames=32 rows=24 columns=2068 bits={bits} bins=100")
    pixels = 32 * 24 * 2068
    assert counted["kernels"]["unpack_blocks"]["instructions"] / pixels <= budget
    assert counted["kernels"]["transpose_frames"]["instructions"] / pixels <= 15


def test_frames_cross_the_bus_compressed_and_a_batch_takes_four_launches():
    few, more = (
        counts_of_bench(f"integrate frames={frames} rows=300 columns=400", null=True)
        for frames in (64, 128)
    )
    assert all_launches(more) - all_launches(few) == 2 * 4
    assert more["pinned_upload_bytes"] / (128 * 300 * 400) < 1
    assert more["pageable_upload_bytes"] == few["pageable_upload_bytes"]  # the weights
    assert more["pageable_downloads"] == 0


@pytest.mark.parametrize(
    ("filters", "frames", "device"),
    [
        (hdf5plugin.Bitshuffle(cname="lz4"), 4000, "cuda"),
        (hdf5plugin.Bitshuffle(cname="lz4"), 40, "cpu"),
        ({"compression": "gzip"}, 4000, "cpu"),
    ],
)
def test_auto_takes_a_card_only_for_many_frames_that_it_can_unpack(filters, frames, device):
    """The median makes the job dear enough with small files."""
    shape = (1500, 1500)
    write_poni(config={"pixel1": 1e-5, "pixel2": 1e-5})
    with h5py.File("frame.h5", "w") as file:
        data = counts(1, shape, np.uint32) // 60
        file.create_dataset("data", data=data, chunks=(1, *shape), **filters)
    layout = h5py.VirtualLayout((frames, *shape), np.uint32)
    for frame in range(frames):
        layout[frame : frame + 1] = h5py.VirtualSource("frame.h5", "data", (1, *shape))
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    words = ["in.h5", "--poni", "cal.poni", "--bins", 100, "--median", "--dry-run"]
    assert re.search(rf"device: +{device}", airy("integrate", *words).stdout)
