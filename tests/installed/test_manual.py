"""The manual's commands run, its tables of options are the program's, and its links lead on."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import fabio
import h5py
import numpy as np
import pytest
import tifffile
from conftest import ROOT, airy, has_casacore, needs
from imaging import save_hyperstack
from integrating import SHAPE, counts, write_goniometer, write_poni
from relaxing import write_pa
from test_integrate_files import hdf5

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
# A test machine has neither the card nor the cores.
SMALLER = {r"-n \d+": "-n 2", "--device cuda": "", r"ants=\d+ sources=\d+": "ants=3 --device cpu"}
SMALLER["--size 4096"] = "--size 64"


def commands(page):
    blocks = "".join(re.findall(r"(?s)```sh\n(.*?)```", page.read_text())).replace("\\\n", "")
    return re.findall(r"(?m)^(?:mpirun -n \d+ )?(?:build/)?airy .*", blocks)


def write_stand_ins():
    """For the files that the manual takes the reader to have."""
    Path("inputs").symlink_to(ROOT / "inputs")
    Path("out").mkdir()
    airy("vis", "obsparam.yaml", "-o", "zen.2459122.25.uvh5")
    airy("vis", "inputs/vis/field/obsparam.yaml", "-o", "field.uvh5")
    write_pa("lens.pa#", np.pad(np.diag([40001, 40002]), 2))
    write_poni()
    hdf5("run_master.h5", counts(), "entry/data/data")
    fabio.edfimage.EdfImage(np.eye(*SHAPE, dtype="u1")).write("mask.edf")
    fabio.edfimage.EdfImage(counts()[0]).write("frame.edf")
    fabio.cbfimage.CbfImage(counts(dtype="i4")[0]).write("frame.cbf")
    shutil.copy("frame.edf", "film.edf")
    write_goniometer(motors=["arm"], dist_expr="d", rot3_expr="0")
    Path("log.csv").write_text("tth,Seconds\n10,0.1\n")
    with h5py.File("scan.h5", "w") as file:
        scan = {"eiger": np.ones((2000, *SHAPE), "u1"), "i0": 2.0, "samx": np.arange(2000)}
        file.create_group("1.1/measurement").update(scan)
    Path("worker.json").write_text(json.dumps({"version": 5, "poni": "cal.poni"}))
    save_hyperstack("cells.tif", counts(8).reshape(1, 2, 4, *SHAPE))
    save_hyperstack("a.tif", counts(4)[None, None])
    for name in ("b.tif", "stack.tif"):
        shutil.copy("a.tif", name)
    airy("image", "a.tif", "--levels", 2, "-o", "embryo.ome.zarr")
    Path("scan").mkdir()
    for z, plane in enumerate(counts(2)):
        tifffile.imwrite(f"scan/c0_z{z}.tif", plane)
    for name in ("dapi.tif", "gfp.tif"):
        tifffile.imwrite(name, np.pad(np.ones((1, 3, 3), "f4"), 2))


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_the_commands_run(page):
    write_stand_ins()
    before = set(Path().iterdir())
    for line in commands(page):
        needs(line)
        if "airy export" in line and not has_casacore():
            pytest.skip("this build has no casacore")
        if "inputs/vis/" in line:  # a path is tried as given first
            Path("layout.csv").rename("other.csv"), Path("telescope.yaml").rename("other.yaml")
        for pattern, replacement in SMALLER.items():
            line = re.sub(pattern, replacement, line)
        line = re.sub("(build/)?airy ", '"$AIRY" ', line).replace("mpirun", '"$AIRY_MPIRUN"')
        result = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
        assert result.returncode == 0 and "warning" not in result.stderr, line + result.stderr
        assert "airy: wrote" in result.stderr or result.stdout
        for path in set(Path().iterdir()) - before - {Path("times.json")}:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)


def test_the_tables_of_options_are_current():
    subprocess.run([ROOT / "tools/option-tables", "--check", os.environ["AIRY"]], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
