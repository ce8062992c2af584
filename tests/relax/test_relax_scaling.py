"""The model of `airy relax` on many ranks, and the counts that it stands on."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, airy

sys.path.insert(0, str(ROOT / "tools"))
from relax_model import count_iteration


def traffic(shape, ranks, contrast, iterations):
    keys = [f"n{axis}={nodes}" for axis, nodes in zip("xyz", shape, strict=False)]
    keys += [f"contrast={contrast}", f"iterations={iterations}"]
    options = ["--device", "cpu", "--precision", "double", "-o", "run.json", "--overwrite"]
    airy("bench", "relax", *keys, *options, ranks=ranks)
    return json.loads(Path("run.json").read_text())[0]["traffic"]


# The second's tiles are cut both ways, and the last one's coarse tiles are thinner than ghosts.
@pytest.mark.parametrize(
    ("shape", "ranks", "contrast"),
    [([901, 701], 3, 1), ([70, 67, 63], 6, 1), ([70, 67, 63], 4, 1000), ([14000, 37], 7, 1000)],
)
def test_the_model_counts_what_an_iteration_sends(shape, ranks, contrast):
    one, two = (traffic(shape, ranks, contrast, iterations) for iterations in (1, 2))
    cost = count_iteration(shape, ranks, islands=contrast > 1)
    assert {
        name: two[name] - one[name] for name in ("messages", "message_bytes", "collectives")
    } == {
        "messages": cost.messages,
        "message_bytes": cost.message_bytes,
        "collectives": cost.collectives * ranks,
    }


@pytest.mark.parametrize("grid", ["32768 32768", "31623 31623", "1024 1024 1024", "1000 1000 1000"])
def test_a_billion_nodes_keep_60_per_cent_from_64_to_1024_cores(grid):
    words = [sys.executable, ROOT / "tools/scaling", "--relax", *grid.split()]
    rows = [line.split() for line in subprocess.check_output(words, text=True).splitlines()[2:]]
    assert [row[0] for row in rows] == ["64", "256", "1024"]
    assert float(rows[-1][6].rstrip("%")) >= 60
    assert float(rows[0][5]) < 1.2 * float(rows[0][1])  # and not by being slow on 64
