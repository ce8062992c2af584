"""Stores stopped and finished jobs of airy 0.1.0, in $AIRY, for test_image_changes.py.

    python tests/released/make_image_changes.py tests/released/image_changes_0_1.tar.xz

Run it in the environment that CTest gives that test.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import h5py
import numpy as np
import tifffile

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in (".", "common")]
import small_jobs
import vendors
from conftest import airy

DATA = np.random.default_rng(1).integers(0, 4, (8, 3, 6, 6), "u2") * 13000  # TZYX
VOLUME = DATA.reshape(-1, 6, 6)
MEASURE = "--op threshold --op label --op measure:file=t.csv"
TILES = "--op mean:radius=1 --tile 1x3x6"


def write_inputs():
    def ome(name, **sizes):
        metadata = {"axes": "TZYX", "PhysicalSizeX": 0.2, "PhysicalSizeY": 0.2} | sizes
        tifffile.imwrite(name, DATA, photometric="minisblack", metadata=metadata)

    ome("in.ome.tif", PhysicalSizeZ=0.5, Channel={"Name": "DAPI"})
    ome("flat.ome.tif")
    for unit in "um", "nm":
        tifffile.imwrite(f"{unit}.tif", VOLUME, imagej=True, metadata={"axes": "TYX", "unit": unit})
    vendors.write_lsm("movie.lsm", VOLUME[None, :, None, None])
    vendors.write_stk("in.stk", VOLUME, [0.5] * len(VOLUME))
    vendors.write_imaris("in.ims", VOLUME, (24, 8, 8))
    with h5py.File("bdv.h5", "w") as file:
        file["t00000/s00/0/cells"] = VOLUME.view("i2")
    for name, row in {"even": [1, 4, 4, 1], "odd": [1, 4, 9, 4, 1]}.items():
        tifffile.imwrite(f"{name}.tif", np.pad(np.outer(row, [1, 4, 1]), 1).astype("u2"))


JOBS = {
    "moved": f"image in.ome.tif --op flip:axis=y {MEASURE}",
    "moved_file": f"image in.ome.tif --op flip:axis=y {MEASURE},intensity=in.ome.tif",
    "scaled": f"image in.ome.tif --op affine:matrix=0.5,0,0,1 {TILES}",
    "drifted": f"image in.ome.tif --op affine:matrix=1,0,0.5,0,1,2 --op project {TILES}",
    "flat": f"image flat.ome.tif {TILES}",
    "flat_voxel": f"image flat.ome.tif --voxel 0.5x0.2x0.2 {TILES}",
    "plane_nm": f"image nm.tif {MEASURE}",
    "plane_um": f"image um.tif {MEASURE}",
    "lsm": f"image movie.lsm {TILES}",
    "stk": f"image in.stk {TILES}",
    "stk_voxel": f"image in.stk --voxel 0.5x0.2x0.2 {TILES}",
    "imaris": ["image", f"in.ims:{vendors.IMARIS_DATA}", *TILES.split()],
    "bdv": f"image bdv.h5:/t00000/s00/0/cells {TILES}",
    "even_psf": "deconvolve in.ome.tif --psf even.tif",
    "odd_psf": "deconvolve in.ome.tif --psf odd.tif",
    "even_op": "image in.ome.tif --op deconvolve:psf=even.tif",
    "even_iteration": "deconvolve in.ome.tif --time 0 --psf even.tif",
}


def store(name, words):
    """Leaves the stopped run in stopped/NAME, and the whole result in finished/NAME."""

    def move_away(folder):
        Path(folder, name).mkdir(parents=True)
        for path in [*Path().glob("out.*"), *Path().glob("t.csv*")]:
            shutil.move(path, Path(folder, name))

    airy(*words, "--threads", 1)
    move_away("finished")
    iterates = name.endswith("_iteration")
    small_jobs.stop(*words, writes=0 if iterates else 4, looks=4 if iterates else 0)
    move_away("stopped")


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


archive = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as top, tarfile.open(archive, "w:xz") as tar:
    os.chdir(top)
    write_inputs()
    lines = {
        name: [*(line.split() if isinstance(line, str) else line), "-o", "out.ome.tif"]
        for name, line in JOBS.items()
    }
    for name, words in lines.items():
        store(name, words)
    Path("jobs.json").write_text(json.dumps(lines))
    tar.add(top, ".", filter=without_owner)
