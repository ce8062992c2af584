"""Stores jobs of `airy relax` 0.1.0, in $AIRY, for test_relax_released.py.

    python tests/released/make_relax.py tests/released/relax_0_1.tar.xz

Each folder holds a stopped run, and its whole result in finished/. Run this in the environment that
CTest gives that test.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in (".", "common", "relax")]
from conftest import airy
from scenes import box, electrode, sphere, write_scene

BLOCK = box([3, 3], [7, 7])


def scene(*shapes, materials=(), edges="dirichlet", options="", output="out.h5"):
    electrodes = [electrode(f"e{i}", i + 1, *shape) for i, shape in enumerate(shapes)]
    write_scene([15, 12], electrodes, materials, edges)
    return ["in.yaml", *options.split(), "-o", output]


def array(*options):
    np.save("in.npy", np.diag(np.arange(12.0) % 3))
    return ["in.npy", *options, "-o", "out.h5"]


JOBS = {
    "sphere": lambda: scene([sphere([6, 6], 3)]),
    "npy": lambda: scene([sphere([6, 6], 3)], output="out.npy"),
    "hole": lambda: scene([BLOCK, box([4, 0], [6, 5])]),
    "gap": lambda: scene([BLOCK], [box([8, 3], [10, 7])]),
    "buried_plate": lambda: scene([BLOCK], [box([5.2, 4], [5.3, 6])], output="out.npy"),
    "material": lambda: scene([BLOCK], materials=[{"coefficient": 3} | box([9, 2], [12, 9])]),
    "source": lambda: scene([BLOCK], materials=[{"source": 3} | box([0, 0], [14, 11])]),
    "spacing": lambda: scene([BLOCK], options="--spacing 0.5"),
    "field": lambda: array("--edges", "neumann", "--field"),
    "same_boxes": lambda: scene([BLOCK], [box([10, 2], [10, 9])], options="--field --capacitance"),
    "same_period": lambda: scene(
        [box([0, 2], [14, 3])], [{"point": [4.3, 8]}], edges={"x": "periodic", "y": "neumann"}
    ),
    "same_filled": lambda: scene([BLOCK], materials=[{"coefficient": 3} | box([0, 0], [14, 11])]),
    "same_array": lambda: array("--edges", "neumann", "--spacing", "0.5,2"),
}

archive = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as top, tarfile.open(archive, "w:xz") as tar:
    for name, job in JOBS.items():
        Path(top, name, "finished").mkdir(parents=True)
        os.chdir(Path(top, name))
        words = ["relax", *job()]
        airy(*words)
        shutil.move(words[-1], "finished")
        airy(*words, "--max-iterations", 1, code=1)
        Path("words.json").write_text(json.dumps(words))
        tar.add(".", name, filter=lambda m: m.replace(uid=0, gid=0, uname="", gname="", deep=False))
