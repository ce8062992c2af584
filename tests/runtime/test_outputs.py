"""The same bits on any split, and outputs that survive signals, kills and mistakes."""

import os
import resource
import signal
import struct
import subprocess
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import (
    RUN,
    airy,
    command,
    marked_units,
    report,
    run_until_a_commit,
    simulate,
    snapshot,
    visibilities,
    wait_after_kill,
    write_large_job,
    write_obsparam,
)

PARTIAL, STATE = Path("out.uvh5.partial"), Path("out.uvh5.partial.state")


def contents(path="out.uvh5"):
    """Every dataset's bytes, but for the history's, which holds the command."""
    found = {}

    def add(name, item):
        if isinstance(item, h5py.Dataset) and name != "Header/history":
            found[name] = np.asarray(item[()]).tobytes()

    with h5py.File(path) as file:
        file.visititems(add)
    return found


@pytest.mark.parametrize(
    ("antennas", "sources", "times", "channels", "precision"),
    [(40, 60000, 1, 1, "single"), (6, 3000, 37, 23, "double"), (70, 2000, 5, 7, "double")],
)
def test_ranks_and_threads_give_the_same_bits(antennas, sources, times, channels, precision):
    write_large_job(antennas, sources, times, channels)
    simulate("--threads", 1, "--precision", precision)
    expected = contents()
    for ranks, threads in ((None, 5), (1, 2), (2, 1), (3, 2)):
        simulate("--threads", threads, "--precision", precision, ranks=ranks)
        assert contents() == expected


@pytest.fixture
def long_job():
    write_large_job(24, 20000, 60 if os.environ["AIRY_SANITIZE"] else 200)


@pytest.mark.parametrize(("first", "second"), [(None, 2), (3, None), (2, 3)])
def test_a_killed_run_resumes_on_other_ranks(long_job, first, second):
    airy("vis", "obsparam.yaml", "-o", "whole.uvh5")
    with run_until_a_commit(*RUN, "--resume", ranks=first) as (process, workers):
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
        wait_after_kill(process)
    kept = marked_units()
    Path(f"{PARTIAL}-3901126142-236.lock").touch()  # as Open MPI leaves between nodes
    assert not Path("out.uvh5").exists()
    airy(*RUN, "--resume", "--report", "report.json", ranks=second)
    assert 0 < kept == report()["resumed_from"] < report()["units"]
    assert contents() == contents("whole.uvh5")
    assert not list(Path().glob("*.partial*"))


@pytest.mark.parametrize(
    ("number", "ranks"), [(signal.SIGINT, None), (signal.SIGTERM, 2), (signal.SIGUSR1, 3)]
)
def test_a_signal_to_one_rank_saves_and_exits_75(long_job, number, ranks):
    with run_until_a_commit(*RUN, ranks=ranks) as (process, workers):
        os.kill(workers[-1], number)
        assert process.wait(60) == 75
        assert f"stopped with {marked_units()} of" in process.stderr.read()


def test_a_stopped_run_is_guarded(long_job):
    Path("out.uvh5").write_text("an earlier result")
    with run_until_a_commit(*RUN, "--overwrite") as (process, workers):
        os.kill(workers[0], signal.SIGSTOP)
        second = subprocess.run(command(*RUN, "--overwrite"), capture_output=True, text=True)
        for number in (signal.SIGTERM, signal.SIGCONT):
            os.kill(workers[0], number)
        assert process.wait(60) == 75
    assert second.returncode == 2
    assert "another run is writing" in second.stderr
    assert Path("out.uvh5").read_text() == "an earlier result"

    def assert_refused(message, *options):
        before = snapshot()
        assert message in airy(*RUN, "--resume", *options, code=2).stderr
        assert snapshot() == before

    assert_refused("other inputs or settings", "--pol-angle", "pyuvsim")
    for path, message, spoil in (
        (Path("sky.txt"), "other inputs or settings", lambda data: data + b"extra 1 2 3\n"),
        (STATE, "is damaged", lambda data: data[:120] + bytes([data[120] ^ 128]) + data[121:]),
        (PARTIAL, "is damaged", lambda data: data[:-4096]),
        (PARTIAL, "is damaged", lambda data: data.replace(b"TREE\x01", b"\0" * 5, 1)),
    ):
        whole = path.read_bytes()
        path.write_bytes(spoil(whole))
        assert_refused(message)
        path.write_bytes(whole)
    airy(*RUN, "--resume", "--report", "report.json")  # the leave to overwrite was kept
    assert report()["resumed_from"] > 0


def test_a_time_limit_stops_and_other_settings_start_afresh(long_job):
    assert "--resume" in airy(*RUN, "--time-limit", "0.01s", code=75).stderr
    assert "--resume to continue" in airy(*RUN, code=2).stderr
    write_obsparam()
    airy(*RUN, "--resume", code=2)
    airy(*RUN, "--resume", "--overwrite")
    assert visibilities().shape == (600, 3, 4)


def test_the_fingerprint_is_as_stored_runs_expect_it():
    grid = (Path(os.environ["AIRY_EXAMPLES"]) / "relax/plates.txt").read_bytes()
    Path("grid.txt").write_bytes(grid)
    airy("relax", "grid.txt", "--method", "sor", "--device", "cpu", "-o", "out.h5")
    settings = b"command=relax device=cpu precision=double memory=0 method=sor"
    files = struct.pack("=q", len(grid)) + grid
    with h5py.File("out.h5") as file:
        assert (
            file.attrs["airy_fingerprint"].decode()
            == f"{zlib.crc32(settings):08x}{zlib.crc32(files):08x}"
        )


def test_resume_leaves_a_finished_output_alone():
    airy(*RUN, "--resume")
    before = snapshot()
    airy(*RUN, "--resume", "--threads", 1, ranks=2)
    assert snapshot() == before
    assert (
        "other inputs or settings" in airy(*RUN, "--resume", "--precision", "single", code=2).stderr
    )
    assert snapshot() == before


@pytest.mark.parametrize("name", ["out.uvh5", "out.png", "report.json"])
def test_existing_files_need_overwrite(name):
    Path(name).write_text("earlier work")
    before, extras = snapshot(), ["--plot", "out.png", "--report", "report.json"]
    assert f"{name} exists; pass --overwrite" in airy(*RUN, *extras, code=2).stderr
    airy(*RUN, *extras, "--resume", code=2)
    assert snapshot() == before
    airy(*RUN, *extras, "--overwrite")
    assert Path(name).read_bytes() != b"earlier work"


def test_an_input_is_never_replaced():
    Path("sky.txt").rename("out.uvh5")
    Path("sky.txt").symlink_to("out.uvh5")
    before = snapshot()
    assert "would replace the input sky.txt" in airy(*RUN, "--overwrite", code=2).stderr
    assert snapshot() == before


def test_no_room_for_the_output_leaves_the_old_one(long_job):
    Path("out.uvh5").write_text("an earlier result")
    before = snapshot()
    result = airy(
        *RUN,
        "--overwrite",
        code=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6,) * 2),
    )
    assert result.stderr == "airy: error: out.uvh5.partial: File too large\n"
    assert snapshot() == before


def test_ranks_write_to_long_and_odd_paths():
    expected = simulate()
    path = Path("a" * 200, "b" * 200, "run 12:30.uvh5")
    path.parent.mkdir(parents=True)
    airy("vis", "obsparam.yaml", "-o", path, ranks=2)
    assert np.array_equal(visibilities(path), expected)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(bool(os.environ["AIRY_SANITIZE"]), reason="sanitizers take memory of their own")
def test_memory_keeps_to_the_cap_however_many_times():
    peaks = []
    for times in (4, 40):
        write_large_job(200, 500, times)
        simulate("--memory", "16M", "--threads", 4, "--report", "report.json")
        peaks.append(report()["peak_memory_bytes"])
    write_large_job(2, 500, 1)
    simulate("--report", "report.json")
    assert max(peaks) < report()["peak_memory_bytes"] + 24 * 2**20
