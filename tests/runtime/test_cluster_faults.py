"""Every command under the kills, signals and failures of a shared machine. Takes minutes."""

import contextlib
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import airy, command, marked_units, run_until_a_commit, wait_after_kill, workers_of
from long_jobs import JOBS, assert_same, output_of, stored

pytestmark = pytest.mark.parametrize("name", JOBS)
OLD = "an earlier result"


results = {}


def unbroken(name, seconds):
    """A job's words, and the result of an undisturbed run, which is computed once."""
    words = JOBS[name](seconds)
    if (name, seconds) not in results:
        airy(*words)
        results[name, seconds] = stored(output_of(words))
        output_of(words).unlink()
    return words, results[name, seconds]


def only_error(stderr):
    (line,) = (line for line in stderr.splitlines() if line.startswith("airy: error"))
    assert "HDF5-DIAG" not in stderr and "Segmentation" not in stderr
    return line


def over_an_old_output(name, seconds):
    words = JOBS[name](seconds)
    output_of(words).write_text(OLD)
    return [*words, "--overwrite"]


def send(number, workers):
    for pid in workers:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def test_thirty_kills_lose_nothing(name):
    """A pause before half of the kills brings a commit forward. Some kills hit one rank alone."""
    words, expected = unbroken(name, 4)
    output, dice, kills, ranks, kept = output_of(words), random.Random(name), 0, None, 0
    while kills < 30:
        ranks = dice.choice([count for count in (None, 2, 3, 4) if count != ranks])
        arguments = command(*words, "--resume", "--threads", 1, "--quiet", ranks=ranks)
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
            patience = 1 if kept else 1 + kills / 5  # for a busy machine
            time.sleep(patience * dice.uniform(0.02, 0.8))
            while process.poll() is None and len(workers := workers_of(process)) < (ranks or 1):
                time.sleep(0.01)
            if process.poll() is None and dice.random() < 0.5:
                for number, seconds in (
                    (signal.SIGSTOP, 1),
                    (signal.SIGCONT, dice.uniform(0, 0.3)),
                ):
                    send(number, workers)
                    time.sleep(seconds)
            if process.poll() is None:
                send(signal.SIGKILL, workers if dice.random() < 0.7 else [dice.choice(workers)])
            wait_after_kill(process)
            assert "airy: error" not in process.stderr.read()
        kills += process.returncode != 0
        kept = max(kept, marked_units(output))
        if output.exists():  # however late the kill, the name means that it is whole
            airy(*words, "--resume")
            assert_same(words, expected)
            output.unlink()
    airy(*words, "--resume", ranks=5)
    assert kept
    assert_same(words, expected)


def test_signals_and_a_time_limit_exit_75_soon(name):
    words, expected = unbroken(name, 12)
    began = time.monotonic()
    assert "--resume" in airy(*words, "--time-limit", "1s", ranks=2, code=75).stderr
    assert time.monotonic() < began + 5
    for number, ranks in ((signal.SIGTERM, 3), (signal.SIGUSR1, 2), (signal.SIGUSR1, None)):
        # On a busy machine, a second may not be enough for one unit.
        seconds = 1 if ranks or marked_units(output_of(words)) else 5
        arguments = command(*words, "--resume", "--threads", 1, ranks=ranks)
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
            time.sleep(seconds)
            send(number, workers_of(process)[-1:])
            assert process.wait(5) == 75, process.stderr.read()
    assert marked_units(output_of(words))
    airy(*words, "--resume", ranks=2)
    assert_same(words, expected)


@pytest.mark.skipif(os.geteuid() != 0, reason="it mounts a small file system")
@pytest.mark.parametrize("ranks", [None, 3])
@pytest.mark.parametrize(
    ("spoil", "code", "cause"),
    [("true", 1, "No space left"), ("mount -o remount,ro disk", 2, "cannot write in the folder")],
)
def test_a_full_disk_or_an_unwritable_folder_leaves_the_old_output(name, ranks, spoil, code, cause):
    words = JOBS[name](2)
    path = Path("disk", output_of(words))
    path.parent.mkdir()
    script = (
        f"mount -t tmpfs -o size=48k none disk && echo {OLD} > {path} && {spoil} || exit 99\n"
        f'"$@"; status=$?; ls disk; cat {path}; exit $status'
    )
    arguments = command(*words, "-o", path, "--overwrite", ranks=ranks)
    result = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, "sh", *arguments],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert result.returncode == code and cause in only_error(result.stderr)
    assert result.stdout == f"{path.name}\n{OLD}\n"


@pytest.mark.parametrize("rank", range(3))
@pytest.mark.parametrize("has_inputs", [False, True])
def test_a_rank_that_sees_another_folder_stops_all(name, rank, has_inputs):
    words = over_an_old_output(name, 1)
    Path("other").mkdir()
    for path in set(Path().iterdir()) - {output_of(words)} if has_inputs else []:
        Path("other", path).symlink_to(path.absolute())
    script = f'[ "$OMPI_COMM_WORLD_RANK" != {rank} ] || cd other; exec "$@"'
    launcher, own = command(ranks=3)[:-1], command(*words)
    result = subprocess.run(
        [*launcher, "sh", "-c", script, "sh", *own], capture_output=True, text=True, timeout=60
    )
    assert result.returncode in (1, 2) and "No such file" in only_error(result.stderr)
    assert output_of(words).read_text() == OLD


@pytest.mark.parametrize("rank", range(3))
def test_a_rank_whose_writes_fail_stops_all_and_work_is_kept(name, rank):
    words, expected = unbroken(name, 4)
    output_of(words).write_text(OLD)
    with run_until_a_commit(*words, "--overwrite", ranks=3) as (process, workers):
        resource.prlimit(workers[rank], resource.RLIMIT_FSIZE, (1000, 1000))
        assert process.wait(60) == 1
        assert f"{output_of(words)}.partial" in only_error(process.stderr.read())
    assert output_of(words).read_text() == OLD and marked_units(output_of(words))
    airy(*words, "--resume", ranks=2)
    assert_same(words, expected)


def test_a_second_run_and_a_damaged_partial_file_are_refused(name):
    words = over_an_old_output(name, 4)
    with run_until_a_commit(*words, ranks=2) as (process, workers):
        send(signal.SIGSTOP, workers)
        second = subprocess.run(
            command(*words, ranks=2), capture_output=True, text=True, timeout=60
        )
        for number in (signal.SIGTERM, signal.SIGCONT):
            send(number, workers)
        assert process.wait(60) == 75
    assert second.returncode == 2 and "another run is writing" in only_error(second.stderr)
    for suffix, spoil in (
        (".partial", lambda data: data[:-4096]),
        (".partial", lambda data: bytes(4096) + data[4096:]),
        (".partial.state", lambda data: data[:120] + bytes([data[120] ^ 128]) + data[121:]),
    ):
        path = Path(f"{output_of(words)}{suffix}")
        whole = path.read_bytes()
        path.write_bytes(spoil(whole))
        assert "is damaged" in only_error(airy(*words[:-1], "--resume", ranks=3, code=2).stderr)
        path.write_bytes(whole)
    assert output_of(words).read_text() == OLD
