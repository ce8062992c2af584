"""A run publishes only what it wrote, and replaces or removes only what it may."""

import os
import shutil
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
import small_jobs
import tifffile
from conftest import airy, command, marked_units, report, snapshot
from long_jobs import output_of
from relaxing import write_pa
from small_jobs import JOBS, assert_result, in_shell, meddling, result_of, stop, unbroken

every_job = pytest.mark.parametrize("name", JOBS)
THEIRS = "someone else's work"


def run_meddled(words, shell, code=0, **more):
    return airy(*words, "--threads", 1, code=code, env=meddling(shell, **more)).stderr


def other_log():
    return Path("other.log").read_text()


@every_job
def test_a_job_submitted_twice_is_refused_and_the_first_finishes(name):
    words = JOBS[name]()
    expected = unbroken(words)
    run_meddled(words, in_shell(*words, "--resume"))
    assert "another run is writing" in other_log() and "exit 2" in other_log()
    assert_result(words, expected)


@every_job
@pytest.mark.parametrize("second", [["--resume"], ["--overwrite", "--precision", "single"]])
def test_without_locks_the_run_that_is_taken_over_fails_and_spoils_nothing(name, second):
    words = JOBS[name]()
    if "single" in second and words[0] in ("integrate", "image", "deconvolve"):
        second = [*second[:-1], "double"]
    expected = unbroken([*words, *second])
    rival = in_shell(*words, *second, "--time-limit", "0.001s")
    assert "no longer this run's" in run_meddled(words, rival, code=1, lacks="locks")
    assert "exit 75" in other_log() and not output_of(words).exists()
    airy(*words, *second, "--resume")
    assert_result(words, expected)


@every_job
@pytest.mark.parametrize("spoil", ["rm {0}", "sleep 0.02; cp {0} copy; mv copy {0}", ": >{0}"])
def test_a_partial_file_that_was_swapped_is_not_published(name, spoil):
    words = JOBS[name]()
    partial = f"{output_of(words)}.partial"
    assert partial in run_meddled(words, spoil.format(partial), code=1)
    assert not output_of(words).exists()


def series():
    """The second input is 900 everywhere."""
    for name, value in (("a", 100), ("b", 900), ("c", 5)):
        tifffile.imwrite(f"{name}.tif", np.full((6, 8, 8), value, np.uint16), imagej=True)
    Path("out").mkdir()
    return ["image", "a.tif", "b.tif", "c.tif", "--op", "add:value=1", "-o", "out/{name}.tif"]


@pytest.mark.parametrize("inputs", [["b.tif"], ["d.tif", "b.tif"]])
def test_every_output_of_a_series_is_claimed(inputs):
    words = series()
    shutil.copy("a.tif", "d.tif")
    rival = ["image", *inputs, "--op", "add:value=5", "-o", "out/{name}.tif", "--overwrite"]
    run_meddled(words, in_shell(*rival))
    assert "b.tif.partial.lock is locked" in other_log() and "exit 2" in other_log()
    assert np.all(tifffile.imread("out/b.tif") == 901)
    assert sorted(os.listdir("out")) == ["a.tif", "b.tif", "c.tif"]


def test_without_locks_a_series_does_not_write_into_another_runs_file():
    words = series()
    rival = ["image", "b.tif", "--op", "add:value=5", "-o", "out/b.tif", "--overwrite"]
    failure = run_meddled(words, in_shell(*rival), code=1, writes=1, lacks="locks")
    assert "b.tif.partial" in failure and "exit 0" in other_log()
    assert np.all(tifffile.imread("out/b.tif") == 905) and not Path("out/a.tif").exists()


def test_thousands_of_outputs_take_few_descriptors():
    tifffile.imwrite("0.tif", np.ones((4, 4), np.uint8))
    names = [shutil.copy("0.tif", f"{i}.tif") for i in range(1, 300)]
    arguments = command("image", *names, "-o", "{name}.out.tif", "--threads", 1)
    subprocess.run(["prlimit", "--nofile=32", *arguments], check=True)
    assert len(list(Path().glob("*.out.tif"))) == len(names)


@pytest.mark.parametrize(
    ("name", "shared"),
    [("image_table", "t.csv"), ("deconvolve", "psf.tif"), ("vis", "r.json"), ("vis", "p.png")],
)
def test_two_jobs_cannot_share_a_further_file(name, shared):
    words = [*JOBS[name](), "--overwrite"]
    words += {"r.json": ["--report", shared], "p.png": ["--plot", shared]}.get(shared, [])
    run_meddled(words, in_shell(*words, "-o", f"second.{output_of(words)}"))
    assert f"{shared}.partial.lock is locked" in other_log()


@pytest.mark.parametrize(
    ("name", "newcomer"),
    [*((name, None) for name in JOBS), ("image_table", "t.csv"), ("deconvolve", "psf.tif")],
)
def test_a_file_that_appears_during_the_run_stays_and_so_does_the_work(name, newcomer):
    words = JOBS[name]()
    expected, newcomer = unbroken(words), Path(newcomer or output_of(words))
    failure = run_meddled(words, f'echo "{THEIRS}" >{newcomer}', code=1)
    assert f"{newcomer} has appeared" in failure and newcomer.read_text() == f"{THEIRS}\n"
    airy(*words, "--resume", code=2)
    assert newcomer.read_text() == f"{THEIRS}\n"
    kept = marked_units(output_of(words))
    newcomer.unlink()
    airy(*words, "--resume", "--report", "report.json")
    assert kept == report()["units"]
    assert_result(words, expected)


@pytest.mark.parametrize("lacks", ["", "noreplace", "noreplace link"])
def test_no_file_system_lets_a_rename_replace_a_newcomer(lacks):
    words = [*JOBS["vis"](), "--report", "report.json"]
    failure = run_meddled(words, f'echo "{THEIRS}" >report.json', code=1, lacks=lacks)
    assert "report.json has appeared" in failure
    assert Path("report.json").read_text() == f"{THEIRS}\n"
    assert output_of(words).exists() and not list(Path().glob("*.partial*"))


@every_job
@pytest.mark.parametrize("link", [False, True])
def test_only_airys_own_files_leave_a_working_folder(name, link):
    words = JOBS[name]()
    expected, suffixes = unbroken(words), ["work", "checkpoint", "scratch"]
    theirs = ["thesis.tex", *["1", "rows-theirs", "spill-0-1"] * link]
    folders = [Path(f"{output_of(words)}.partial.{suffix}") for suffix in suffixes]
    if not link:  # a solver's file cannot have the name of a folder
        folders = folders[: 1 if name == "relax" else 3]
    for folder in folders:
        if link:
            Path("scratch").mkdir(exist_ok=True)
            folder.symlink_to("scratch")
        else:
            folder.mkdir()
        for file in theirs:
            (folder / file).write_text(THEIRS)
    stop(*words)
    airy(*words, "--resume")
    for folder in folders:
        assert sorted(os.listdir(folder)) == sorted(theirs)
        folder.rename(f"kept{folder.suffix}")
    assert_result(words, expected)


def test_two_jobs_can_share_a_linked_work_folder():
    words = JOBS["image_sweeps"]()
    expected = unbroken(words)
    Path("scratch").mkdir()
    for output in ("out.h5", "second.h5"):
        Path(f"{output}.partial.work").symlink_to("scratch")
    second = ["image", "in.tif", "--op", "label", "--op", "measure:file=u.csv", "-o", "second.h5"]
    run_meddled(words, in_shell(*second, "--memory", "8K"), writes=small_jobs.SWEEP_WRITES)
    assert "exit 0" in other_log() and not os.listdir("scratch")
    assert np.array_equal(result_of(words)["table"], expected["table"])


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@every_job
def test_a_private_output_stays_private_in_all_its_working_files(name):
    words = [*JOBS[name](), "--overwrite", "--report", "report.json"]
    further = {"image_table": ["t.csv"], "deconvolve": ["psf.tif"]}.get(name, [])
    modes = {output_of(words): 0o600, "report.json": 0o440} | dict.fromkeys(further, 0o640)
    for path, mode in modes.items():
        Path(path).write_text(THEIRS)
        Path(path).chmod(mode)
    stop(*words, umask=0o022)
    working = [path for path in Path().rglob("*") if f"{output_of(words)}.partial" in str(path)]
    assert {mode_of(path) for path in working if path.is_file()} == {0o600}
    airy(*words, "--resume", umask=0o022)
    assert {path: mode_of(path) for path in modes} == modes


@pytest.mark.skipif(os.geteuid() != 0, reason="it gives a file away")
def test_a_replaced_output_keeps_its_owner_and_group():
    words = JOBS["optics"]()
    output_of(words).write_text(THEIRS)
    os.chown(output_of(words), 1234, 5678)
    airy(*words, "--overwrite")
    assert (output_of(words).stat().st_uid, output_of(words).stat().st_gid) == (1234, 5678)


@every_job
def test_a_linked_output_is_written_on_the_disk_that_it_leads_to(name):
    words = JOBS[name]()
    expected = unbroken(words)
    further = {"image_table": ["t.csv"], "deconvolve": ["psf.tif"]}.get(name, [])
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        for file in (output_of(words), *further):
            Path(scratch, file).write_text(THEIRS)
            Path(file).symlink_to(Path(scratch, file))
        stop(*words, "--overwrite")
        assert Path(scratch, f"{output_of(words)}.partial").exists()
        airy(*words, "--resume", ranks=2)
        assert all(Path(file).is_symlink() for file in (output_of(words), *further))
        assert_result(words, expected)
        assert len(os.listdir(scratch)) == 1 + len(further)


def test_two_names_of_one_file_are_refused():
    words = series()
    Path("out/c.tif").symlink_to("b.tif")
    assert "two results would both go" in airy(*words, "--overwrite", code=2).stderr


def test_a_working_file_never_replaces_an_input():
    words = small_jobs.integrate()
    Path("frames.npy").rename("out.h5.partial.scratch")
    Path("frames.npy").symlink_to("out.h5.partial.scratch")
    before = snapshot()
    assert "would replace the input" in airy(*words, "--overwrite", code=2).stderr
    assert snapshot() == before


def test_a_quota_among_text_files_loses_nothing():
    words = small_jobs.integrate("%03d.xy")
    np.save("frames.npy", np.tile(np.load("frames.npy"), (2, 1, 1)))
    failure = run_meddled(words, None, code=1, full="300.xy")
    written = {path: path.stat().st_mtime_ns for path in Path().glob("*.xy")}
    assert "quota" in failure and 0 < len(written) < 400
    airy(*words, "--resume", "--report", "report.json")
    assert report()["resumed_from"] == len(list(Path().glob("*.xy"))) == 400
    assert written == {path: path.stat().st_mtime_ns for path in written}
    assert np.array_equal(np.loadtxt("399.xy"), np.loadtxt("199.xy"))
    assert not list(Path().glob("*.partial*"))


def test_a_quota_among_tables_loses_nothing():
    words = [*series(), "--op", "label", "--op", "measure:file=out/{name}.csv"]
    assert "quota" in run_meddled(words, None, code=1, full="b.csv")
    airy(*words, "--resume", "--report", "report.json")
    assert report()["resumed_from"] == report()["units"]
    for name, value in (("a", 101), ("b", 901), ("c", 6)):
        assert np.genfromtxt(f"out/{name}.csv", delimiter=",", names=True)["max"].max() == value - 1
    assert len(os.listdir("out")) == 6


def test_a_run_that_ended_among_its_renames_is_finished():
    words = [*series(), "--op", "label", "--op", "measure:file=out/{name}.csv"]
    run_meddled(words, "touch out/a.tif", code=1, writes=0)
    Path("out/a.tif").unlink()
    shutil.copytree("out", "stopped")
    airy(*words, "--resume")
    whole = {path: path.read_bytes() for path in Path("out").iterdir()}
    for file in ("a.tif.partial", "a.tif.partial.state", "a.tif.partial.work", "c.tif.partial"):
        Path("stopped", file).rename(Path("out", file))
    for file in ("a.tif", "c.tif"):
        Path("out", file).unlink()
    airy(*words, "--resume")
    assert whole == {path: path.read_bytes() for path in Path("out").iterdir()}


def family():
    numbers = np.zeros((30, 41))
    numbers[10:20, 0], numbers[:, 40] = 40001, 40002
    return ["relax", write_pa("lens.pa#", numbers), "--potential", "2=50", "-o", "lens.pa0"]


@pytest.mark.parametrize("output", ["out.npy", "out.txt", "lens.pa0"])
def test_relax_knows_its_own_output_without_a_stamp(output):
    words = family() if output == "lens.pa0" else [*small_jobs.relax(output), "--tolerance", 1e-6]
    airy(*words)
    unbroken_bytes = Path(output).read_bytes()
    stop(*words, "--overwrite", writes=0, looks=3)
    airy(*words, "--resume")
    before = snapshot()
    assert before[output][0] != unbroken_bytes  # as conjugate gradients restarted
    assert "found finished" in airy(*words, "--resume").stderr
    other = ["--potential", "1=0.01"] if output == "lens.pa0" else ["--edges", "y=neumann"]
    assert "--overwrite" in airy(*words, "--resume", *other, code=2).stderr
    assert snapshot() == before


@pytest.mark.skipif(os.geteuid() != 0, reason="it mounts a small file system")
def test_a_disk_that_cannot_reserve_space_is_measured_at_the_start():
    """Each output would fit, but not all three."""
    words = series()
    for name in "abc":
        tifffile.imwrite(f"{name}.tif", np.ones((10, 100, 100), np.uint16), imagej=True)
    script = 'mount -t tmpfs -o size=1m none out && "$@"; echo $?; ls out'
    result = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, "sh", *command(*words)],
        capture_output=True,
        text=True,
        env=meddling(lacks="fallocate"),
    )
    assert result.stdout == "1\n" and "No space left on device: the job needs" in result.stderr


def test_a_link_may_lead_to_where_nothing_is_yet():
    words = JOBS["optics"]()
    expected = unbroken(words)
    Path("scratch").mkdir()
    output_of(words).symlink_to("scratch/psf.fits")
    airy(*words, "--resume")
    assert os.listdir("scratch") == ["psf.fits"]
    assert_result(words, expected)


def test_a_stopped_run_that_is_to_replace_its_own_result_goes_on():
    words = JOBS["image"]()
    airy(*words)
    expected = result_of(words)
    stop(*words, "--overwrite")
    assert "wrote" in airy(*words, "--resume").stderr
    assert_result(words, expected)


def test_a_table_that_was_written_later_is_not_taken_for_the_jobs():
    words = [*JOBS["image_table"](), "--resume"]
    airy(*words)
    expected = result_of(words)
    time.sleep(0.02)
    Path("t.csv").touch()
    airy(*words)
    time.sleep(0.02)
    Path("t.csv").write_text(THEIRS)
    assert "t.csv exists" in airy(*words, code=2).stderr
    assert Path("t.csv").read_text() == THEIRS
    airy(*words, "--overwrite")
    assert_result(words, expected)
