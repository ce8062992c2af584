"""What `airy integrate` writes, and how it resumes."""

import os
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import airy, report, run_until_a_commit, wait_after_kill
from integrating import counts, integrate, results, run, write_poni
from pictures import assert_integrate_plot

EXAMPLE = Path(os.environ["AIRY_EXAMPLES"]) / "integrate"
JOB = ("integrate", "in.npy", "--poni", "cal.poni", "--bins", 20)


@pytest.fixture(autouse=True)
def inputs(folder):
    write_poni()
    np.save("in", counts())


@pytest.mark.parametrize("sectors", [(), (6,)])
def test_silx_finds_the_default_plot(sectors):
    from silx.io import nxdata

    options = ["--azimuth-bins", *sectors] if sectors else []
    run("in.npy", "in.npy", "--frames", "1:5", "--errors", "poisson", "--plot", "out.png", *options)
    assert_integrate_plot("out.png", "out.h5")
    with h5py.File("out.h5") as file:
        plot = nxdata.get_default(file)
        assert (plot.is_valid, plot.is_image, plot.is_curve) == (True, bool(sectors), not sectors)
        assert plot.signal.shape == plot.errors.shape == (4, *sectors, 1000)
        assert plot.signal.dtype == np.float32
        assert plot.axes_dataset_names == [None, *["azimuth"] * len(sectors), "radial"]
        assert plot.axes[-1].attrs["units"] == b"nm^-1"
        assert plot.axes[-1].attrs["unit"] == b"q_nm^-1"
        assert not sectors or plot.axes[1].attrs["units"] == b"degree"
        assert file["entry/results"].attrs["radial_indices"] == 1 + len(sectors)
        process = file["entry/process"]
        assert process["poni"][()] == Path("cal.poni").read_bytes()
        assert b"errors=poisson" in process["settings"][()]
        assert process["sources"][:].tolist() == [b"in.npy"] * 2
        assert process["frame_source"][:].tolist() == [0, 0, 1, 1]
        assert process["frame_index"][:].tolist() == [1, 2, 0, 1]


def test_the_example_in_the_help_runs():
    Path("inputs").symlink_to(EXAMPLE.parent)
    example = airy("integrate", "--help").stdout.splitlines()[-1].split()
    assert airy(*example[1:]).stderr.startswith("airy: wrote ceria.h5 (3 frames of 512 x 512")


def test_a_very_long_command_line_is_recorded():
    name = Path("in.npy").rename(200 * "e" + ".npy")
    run(*[name] * 400, "--frames", 0, "--bins", 5)
    with h5py.File("out.h5") as file:
        assert file["entry/process/command"][()].count(b".npy") == 400
        assert file.attrs["airy_command"].endswith(b"--bins 5")


def test_text_holds_the_same_numbers():
    Path("in.npy").rename("a\nb.npy")
    expected = integrate("a\nb.npy", "--errors", "poisson")
    options = ("--errors", "poisson", "--unit", "q_nm^-1", "--plot", "out.png")
    run("a\nb.npy", *options, output="1%_%03d.xye", ranks=2)
    assert sorted(map(str, Path().glob("1*"))) == [f"1%_00{i}.xye" for i in range(3)]
    for i in range(3):
        columns = expected["radial"], expected["intensity"][i], expected["intensity_errors"][i]
        np.testing.assert_allclose(np.loadtxt(f"1%_00{i}.xye").T, columns, 6e-8)
    cake = ("a\nb.npy", "--azimuth-bins", 4, "--frames", "2")
    expected = integrate(*cake)
    run(*cake, output="cake.dat")
    columns = [expected["radial"], *expected["intensity"][0]]
    np.testing.assert_allclose(np.loadtxt("cake.dat").T, columns, 6e-8)


@pytest.mark.parametrize("output", ["out.h5", "out_%d.xy"])
def test_a_finished_output_is_kept_and_guarded(output):
    Path("in.npy").write_bytes(Path("in.npy").read_bytes()[:-1])
    job = (*JOB, "-o", output, "--skip-bad", "--report", "report.json", "--frames", "::-1")
    airy(*job, "--resume", "--plot", "nan.png")
    before = {path: path.stat().st_mtime_ns for path in Path().glob("out*")}
    assert "found finished" in airy(*job, "--resume").stderr
    assert (report()["resumed_from"], report()["bad_frames"]) == (3, 1)
    Path("report.json").unlink()
    for change in ([], ["--resume", "--dummy", 0], ["--resume", "--polarization", 0]):
        assert "exists" in airy(*job, *change, code=2).stderr
    assert before == {path: path.stat().st_mtime_ns for path in Path().glob("out*")}


def test_the_fingerprint_covers_which_dataset_is_read():
    with h5py.File("in.h5", "w") as file:
        file["a"] = file["b"] = counts()
    options = ("--poni", "cal.poni", "-o", "out.h5", "--resume")
    airy("integrate", "in.h5::/a", *options)
    assert "other inputs" in airy("integrate", "in.h5::/b", *options, code=2).stderr


@pytest.mark.parametrize(("first", "second"), [(None, 2), (2, None)])
def test_a_killed_run_resumes_to_the_same_bits(first, second):
    Path("empty").touch()
    files = ["empty", *[EXAMPLE / "ceria_master.h5"] * (12 if os.environ["AIRY_SANITIZE"] else 60)]
    job = ("integrate", *files, "--poni", EXAMPLE / "ceria.poni", "--skip-bad", "--median")
    airy(*job, "-o", "whole.h5", "--frames", ":4")
    with run_until_a_commit(*job, "-o", "out.h5", ranks=first) as (process, workers):
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
        wait_after_kill(process)
    assert not Path("out.h5").exists()
    resume = (*job, "-o", "out.h5", "--resume")
    assert "other inputs or settings" in airy(*resume, "--bins", 999, code=2).stderr
    assert "empty is empty" in airy(*resume, "--report", "report.json", ranks=second).stderr
    assert 0 < report()["resumed_from"] < report()["frames"]
    assert report()["bad_frames"] == 1
    found, expected = results()["intensity"], results("whole.h5")["intensity"]
    assert np.isnan(found[0]).all()
    assert (found[1:].reshape(-1, 3, 1000) == expected[1:]).all()


def test_a_memory_cap_shrinks_batches_and_keeps_the_bits():
    np.save("in", counts(40))
    cake = ("in.npy", "--azimuth-bins", 10, "--sums", "--threads", 1, "--report", "report.json")
    expected = integrate(*cake)["intensity"]
    batch = report()["frames_per_batch"]
    assert np.array_equal(integrate(*cake, "--memory", "8M")["intensity"], expected)
    assert report()["frames_per_batch"] < batch
    assert "needs" in run(*cake, "--memory", "1M", code=2).stderr


def test_the_benchmark_needs_no_files():
    keys = ("rows=90", "columns=70", "frames=20", "azimuth-bins=4")
    airy("bench", "integrate", *keys, "--device", "cpu", "-o", "report.json")
    assert [(run["precision"], run["frames"]) for run in report()] == [
        ("double", 20),
        ("single", 20),
    ]
    assert all(run["stages"]["product"]["seconds"] > 0 for run in report())
