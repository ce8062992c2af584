"""Ranks, threads, tiles, short memory, several inputs and stopped runs."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import airy, marked_units, report, run_until_a_commit
from imaging import SEGMENT, as_options, blobs, image, refused, save_hyperstack, table
from pictures import assert_labels
from scipy import ndimage

EXAMPLES = Path(os.environ["AIRY_EXAMPLES"]) / "image"
REPORT = ["--report", "report.json"]


def leftovers():
    return [*Path().rglob("*partial*")]


@pytest.mark.parametrize(
    ("volumes", "ops", "split"),
    [
        (1, ["median:radius=1", "dog:sigma1=1,sigma2=2", "deskew:shift=-0.7"], "tiles"),
        (1, [*SEGMENT, "fill_holes", "distance"], "sweeps"),
        (4, ["convert:type=float32", *SEGMENT], "sweeps"),
    ],
)
def test_results_do_not_depend_on_ranks_threads_or_tiles(volumes, ops, split):
    data = blobs((volumes, 1, 20, 60, 70)) * np.float32(1.1)
    save_hyperstack("in.tif", data)
    Path("objects.csv").touch()
    expected = image("in.tif", "--threads", 1, ops=ops)
    rows = Path("objects.csv").read_text()
    assert expected.max() > 0 and (rows.count("\n") > 5 or split == "tiles")
    for options, ranks in (
        (["--memory", "300K" if split == "sweeps" else "2M", "--threads", 3], None),
        (["--tile", "7x13x50", "--threads", 2], 3),
    ):
        found = image("in.tif", *options, *REPORT, ops=ops, ranks=ranks)
        assert report()["split"] == split
        assert ranks or split == "tiles" or report()["spill_bytes"]
        np.testing.assert_array_equal(found, expected)
        assert Path("objects.csv").read_text() == rows and not leftovers()


@pytest.mark.parametrize("shape", [(8, 512, 640), (4, 1301, 1103)])
@pytest.mark.parametrize("tile", ["7x9999x9999", "2x1000x9999"])
def test_large_writes_land_in_place(shape, tile):
    """These go past the page cache, but for their ends if those lie within a page."""
    data = np.random.default_rng(5).integers(0, 60000, shape, np.uint16)
    tifffile.imwrite("in.tif", data, photometric="minisblack")
    np.testing.assert_array_equal(image("in.tif", "--tile", tile, ops=["add:value=1"]), data + 1)
    airy("image", "in.tif", "--tile", tile, "-o", "out.h5")
    np.testing.assert_array_equal(image("out.h5"), data)


def test_double_precision_keeps_the_digits_of_wide_samples():
    data = 4_000_000_000 + blobs((9, 30, 40)).astype(np.uint32)
    tifffile.imwrite("in.tif", data, photometric="minisblack")
    found = image("in.tif", "--precision", "double", ops=["gaussian:sigma=1", "laplace"])
    smooth = ndimage.gaussian_filter(data - 4e9, 1, mode="nearest")
    assert found.dtype == np.float64
    np.testing.assert_allclose(found, ndimage.laplace(smooth, mode="nearest"), atol=2e-5)


def test_the_example_has_twelve_nuclei_of_which_four_are_marked():
    options = [EXAMPLES / "nuclei.tif", "--channel", 0]
    labels = image(*options, "--pipeline", EXAMPLES / "segment.yaml", "--plot", "labels.png")
    assert labels.max() == 12
    assert_labels("labels.png", labels)
    image(
        "out.tif",
        ops=[f"measure:file=objects.csv,intensity={options[0]},channel=1"],
        output="again.tif",
    )
    marker = tifffile.imread(options[0])[:, 1]
    rows = table()
    np.testing.assert_allclose(rows[:, 8], ndimage.mean(marker, labels, range(1, 13)), rtol=1e-9)
    centres = ndimage.center_of_mass(labels > 0, labels, range(1, 13))
    np.testing.assert_allclose(rows[:, 5:8], np.multiply(centres, (0.5, 0.2, 0.2)), rtol=1e-9)
    assert (rows[:, 8] > 50).sum() == 4


def test_several_inputs_get_their_own_files():
    os.mkdir("out")
    stacks = {"a.ome": blobs((3, 2, 4, 20, 30)), "b.c": blobs((1, 2, 1, 50, 9), "float32")}
    for name, data in stacks.items():
        save_hyperstack(f"{name}.tif", data, ome=False)
    ops = as_options(["threshold:value=40", "label", "measure:file=out/{name}.csv,channel=0"])
    run = ["image", "a.ome.tif", "b.c.tif", "--channel", 1, *ops, "-o", "out/{name}.ome.tif"]
    airy(*run, ranks=2)
    for name, data in zip(("a", "b.c"), stacks.values(), strict=True):
        labels = np.array([ndimage.label(a > 40, np.ones((3, 3, 3)))[0] for a in data[:, 1]])
        np.testing.assert_array_equal(tifffile.imread(f"out/{name}.ome.tif"), labels.squeeze())
        sums = [
            (t, 1, label, data[t, 0][volume == label].sum(dtype=float))
            for t, volume in enumerate(labels)
            for label in range(1, volume.max() + 1)
        ]
        np.testing.assert_allclose(table(f"out/{name}.csv")[:, [0, 1, 2, 11]], sums, rtol=1e-9)
    assert "found finished" in airy(*run, "--resume").stderr and not leftovers()
    os.unlink("out/a.ome.tif")
    assert "out/b.c.ome.tif exists" in refused(*run[1:])


@pytest.mark.parametrize(("ops", "number"), [([], signal.SIGTERM), (SEGMENT[1:], signal.SIGKILL)])
def test_a_killed_run_resumes(ops, number):
    """The first input is done, or partly so, long before the second."""
    ops = as_options(["median:radius=2x5x5", *(op.replace("objects", "{name}") for op in ops)])
    save_hyperstack("a.tif", blobs((2, 1, 5, 30, 40)))
    save_hyperstack("b.tif", blobs((10, 1, 6, 50, 128), "float32"))
    run = ["image", "a.tif", "b.tif", *ops, "-o", "{name}.out.tif", *REPORT]
    airy(*run)
    expected = {path: path.read_bytes() for path in Path().glob("?.csv")}
    arrays = {path: tifffile.imread(path) for path in Path().glob("*.out.tif")}
    for path in [*expected, *arrays, Path("report.json")]:
        path.unlink()
    with run_until_a_commit(*run, output="a.out.tif") as (process, workers):
        os.kill(workers[0], number)
        assert process.wait() == (75 if number == signal.SIGTERM else -number)
    marked = marked_units("a.out.tif")
    assert not Path("b.out.tif").exists()
    airy(*run, "--resume", ranks=2 if expected else None)
    assert 0 < report()["resumed_from"] == marked < report()["units"] and not leftovers()
    assert all(path.read_bytes() == text for path, text in expected.items())
    for path, array in arrays.items():
        np.testing.assert_array_equal(tifffile.imread(path), array)


def test_a_dry_run_and_a_benchmark_write_no_result():
    plan = airy("image", EXAMPLES / "nuclei.tif", "--op", "project", "--dry-run").stdout
    assert "planes:1rows:80columns:96type:uint8" in "".join(plan.split())
    airy("bench", "image", "nz=9", "ny=99", "--memory", "1M", "--device", "cpu", "-o", "times.json")
    times = json.loads(Path("times.json").read_text())
    assert [run["precision"] for run in times] == ["double", "single"]
    assert all(run["stages"]["label"]["calls"] > 1 for run in times)
