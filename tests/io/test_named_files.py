"""Files and settings that are named inside other files: the right one is taken, or none."""

import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import RUN, airy, simulate, visibilities, write_obsparam, write_sky
from integrating import PIXEL_M, PONI, counts, integrate, run, write_poni

FRAMES = counts()
COMMANDS = {  # the dataset that each reads, and its other arguments
    "image": ("data", []),
    "deconvolve": ("data", ["--psf", "gaussian", "--sigma", 1, "--iterations", 1]),
    "relax": ("potential", []),
    "integrate": ("entry/data/data_000001", ["--poni", "cal.poni"]),
}


@pytest.fixture(autouse=True)
def subfolder(folder):
    write_poni()
    os.mkdir("sub")


def save(path, name, value):
    with h5py.File(path, "w") as file:
        file[name] = value


def attempt(command, path, code=2):
    options = [*COMMANDS[command][1], "-o", "out.h5", "--overwrite"]
    return airy(command, path, *options, code=code).stderr


def same_curves(found, frames=FRAMES):
    np.save("plain.npy", frames)
    np.testing.assert_array_equal(found["intensity"], integrate("plain.npy")["intensity"])


@pytest.mark.parametrize("name", ["sky.txt", "layout.csv", "telescope.yaml"])
def test_vis_refuses_a_name_that_fits_two_different_files(name):
    expected = simulate()
    for path in "obsparam.yaml", "sky.txt", "layout.csv", "telescope.yaml":
        shutil.copy(path, "sub")
    airy("vis", "sub/obsparam.yaml", "-o", "twins.uvh5")
    np.testing.assert_array_equal(visibilities("twins.uvh5"), expected)
    Path(name).write_text(Path(name).read_text().replace("1", "2", 1))
    message = airy("vis", "sub/obsparam.yaml", "-o", "other.uvh5", code=2).stderr
    assert f"both {name} in the working folder and sub/{name}" in message


def test_vis_refuses_a_pattern_that_fits_two_sets_of_files():
    write_obsparam(sources={"catalog": "band*.skyh5"})
    shutil.move("obsparam.yaml", "sub")
    write_sky(np.ones((4, 1, 3)), path="band1.skyh5")
    write_sky(np.ones((4, 1, 4)), path="sub/band1.skyh5")
    arguments = ["vis", "sub/obsparam.yaml", "-o", "out.uvh5"]
    assert "and sub/band1.skyh5 exist" in airy(*arguments, code=2).stderr
    shutil.copy("band1.skyh5", "band2.skyh5")
    assert "2 files in the working folder and 1 beside" in airy(*arguments, code=2).stderr


def test_a_spline_that_fits_two_files_is_refused():
    np.save("in.npy", FRAMES)
    write_poni(config={"splineFile": "a.spline"}, path="sub/cal.poni")
    Path("a.spline").write_text("one")
    Path("sub/a.spline").write_text("two")
    assert "and sub/a.spline exist" in run("in.npy", "--poni", "sub/cal.poni", code=2).stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_links_lead_only_beside_their_file(command):
    save("sub/in.h5", COMMANDS[command][0], h5py.ExternalLink("values.h5", "x"))
    save("values.h5", "x", FRAMES)
    assert "links to values.h5::x, which is missing" in attempt(command, "sub/in.h5")
    Path("sub/values.h5").write_bytes(Path("values.h5").read_bytes()[:-9])
    assert "truncated" in attempt(command, "sub/in.h5")
    os.remove("sub/values.h5")
    os.mkfifo("sub/values.h5")
    assert "sub/values.h5 is a pipe" in attempt(command, "sub/in.h5")
    os.replace("values.h5", "sub/values.h5")
    attempt(command, "sub/in.h5", code=0)


def test_chains_of_links_and_linked_groups():
    save("in.h5", "entry", h5py.ExternalLink("sub/middle.h5", "/soft"))
    with h5py.File("sub/middle.h5", "w") as file:
        file["soft"] = h5py.SoftLink("scan")
        file["scan/data/data"] = h5py.ExternalLink("/moved/away/values.h5", "x")
        file["loop"] = h5py.SoftLink("/loop")
    save("values.h5", "x", FRAMES + 1)
    save("sub/values.h5", "x", FRAMES)
    same_curves(integrate("in.h5"))
    os.mkdir("elsewhere")
    os.symlink("../in.h5", "elsewhere/in.h5")
    same_curves(integrate("elsewhere/in.h5"))
    assert "over 16 links" in run("sub/middle.h5::/loop", code=2).stderr
    os.remove("sub/middle.h5")
    os.mkfifo("sub/middle.h5")
    assert "is a pipe" in run("in.h5", code=2).stderr
    assert "is a pipe" in attempt("image", "in.h5:/entry/data/data")


def test_vis_refuses_links_into_pipes():
    os.mkfifo("pipe")
    simulate()
    write_obsparam(sources=write_sky(np.ones((4, 1, 3))))
    for path, name in ("sky.skyh5", "Data"), ("out.uvh5", "Header/time_array"):
        with h5py.File(path, "a") as file:
            del file[name]
            file[name] = h5py.ExternalLink("pipe", name)
    assert "is a pipe" in airy(*RUN[:3], "new.uvh5", code=2).stderr
    write_obsparam()
    assert "is a pipe" in airy(*RUN[:3], "new.uvh5", "--like", "out.uvh5", code=2).stderr


def test_external_storage_lies_beside_its_file():
    with h5py.File("sub/in.h5", "w") as file:
        file.create_dataset("data", FRAMES.shape, "u2", external=[("raw", 0, h5py.h5f.UNLIMITED)])
    (FRAMES + 1).tofile("raw")
    assert "sub/raw: No such file" in run("sub/in.h5", code=2).stderr
    FRAMES.tofile("sub/raw")
    same_curves(integrate("sub/in.h5"))
    os.truncate("sub/raw", FRAMES.nbytes - 1)
    assert "sub/raw is truncated" in run("sub/in.h5", code=2).stderr
    os.remove("sub/raw")
    os.mkfifo("sub/raw")
    assert "sub/raw is a pipe" in run("sub/in.h5", code=2).stderr


@pytest.mark.parametrize("pattern", [b"part0.h5", b"part%b.h5"])
def test_sources_of_a_growing_virtual_dataset_lie_beside_it(pattern):
    frame, unlimited = FRAMES.shape[1:], h5py.h5s.UNLIMITED
    numbered = b"%" in pattern
    space, source = (h5py.h5s.create_simple(FRAMES.shape, (unlimited, *frame)) for _ in "12")
    block = FRAMES.shape if numbered else (1, *frame)
    space.select_hyperslab((0, 0, 0), (unlimited, 1, 1), (block[0], 1, 1), block)
    source.select_hyperslab((0, 0, 0), (1 if numbered else unlimited, 1, 1), None, block)
    layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    layout.set_virtual(space, pattern, b"x", source)
    with h5py.File("sub/in.h5", "w") as file:
        h5py.h5d.create(file.id, b"data", h5py.h5t.STD_U16LE, space, layout)
    os.mkfifo("part0.h5")
    assert "virtual source part0.h5, which is missing" in run("sub/in.h5", code=2).stderr
    os.rename("part0.h5", "sub/part0.h5")
    assert "is a pipe" in run("sub/in.h5", code=2).stderr
    assert "is a pipe" in attempt("image", "sub/in.h5")
    os.remove("sub/part0.h5")
    save("sub/part0.h5", "x", FRAMES)
    same_curves(integrate("sub/in.h5"))


def test_a_virtual_monitor_lies_beside_its_file():
    layout = h5py.VirtualLayout((3,), "f8")
    layout[:] = h5py.VirtualSource("monitor.h5", "x", (3,))
    with h5py.File("sub/in.h5", "w") as file:
        file["data"] = FRAMES * 2
        file.create_virtual_dataset("flux", layout)
    save("monitor.h5", "x", np.full(3, 2.0))
    assert "virtual source monitor.h5" in run("sub/in.h5", "--monitor", "flux", code=2).stderr
    os.rename("monitor.h5", "sub/monitor.h5")
    same_curves(integrate("sub/in.h5", "--monitor", "flux"))


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        ("polarisation_factor", "polarization_factor"),
        ("Mask_File", "mask_file"),
        ("npt_rad", "nbpt_rad"),
        ("uint", "unit"),
    ],
)
def test_a_worker_key_that_is_nearly_known_is_refused(slip, meant):
    np.save("in.npy", FRAMES)
    Path("a.json").write_text(json.dumps({"version": 5, "poni": "cal.poni", slip: 0.9}))
    assert f"did you mean '{meant}'" in run("in.npy", "--config", "a.json", code=2).stderr


def test_a_worker_may_hold_foreign_keys_but_no_slip_in_its_calibration():
    np.save("in.npy", FRAMES)
    poni = PONI | {
        "dist": PONI["Distance"],
        "detector_config": {"pixel1": PIXEL_M[0], "pixel2": PIXEL_M[1]},
    }
    foreign = {"application": "x", "shape": None, "do_OpenCL": False, "unit_ip": None}
    Path("a.json").write_text(json.dumps({"version": 3} | poni | foreign))
    same_curves(integrate("in.npy", "--config", "a.json"))
    poni["wavelenght"] = poni.pop("Wavelength")
    Path("a.json").write_text(json.dumps({"version": 5, "poni": poni}))
    assert "did you mean 'Wavelength'" in run("in.npy", "--config", "a.json", code=2).stderr


@pytest.mark.parametrize(
    ("command", "kind", "slip", "meant"),
    [
        ("relax", "dataset", "coefficients", "coefficient"),
        ("relax", "dataset", "Fixed", "fixed"),
        ("relax", "dataset", "soruce", "source"),
        ("relax", "dataset", "field", None),
        ("relax", "dataset", "potential2", None),
        ("relax", "attribute", "spacings", "spacing"),
        ("image", "attribute", "element_size_nm", "element_size_um"),
    ],
)
def test_an_hdf5_name_that_is_nearly_known_is_refused(command, kind, slip, meant):
    with h5py.File("in.h5", "w") as file:
        file[COMMANDS[command][0]] = FRAMES
        owner = file["data" if command == "image" else "/"]
        (owner if kind == "dataset" else owner.attrs)[slip] = 1
    words = f"unknown {kind} '{slip}'; did you mean '{meant}'" if meant else f"'{slip}' is not read"
    assert words in attempt(command, "in.h5", code=2 if meant else 0)


def test_paths_in_uvh5_and_fits_headers_keep_to_their_standards():
    from astropy.io import fits

    airy(*RUN[:3], "é.uvh5")
    with h5py.File("é.uvh5") as file:
        history = file["Header/history"]
        assert history.id.get_type().get_cset() == h5py.h5t.CSET_ASCII
        assert "\\xc3\\xa9.uvh5" in history.asstr()[()]
    name = "long" * 20 + ".fits"
    airy("optics", Path(os.environ["AIRY_EXAMPLES"], "optics/telescope.yaml"), "-o", name)
    assert b"CONTINUE" in Path(name).read_bytes() and fits.getheader(name)["LONGSTRN"] == "OGIP 1.0"
