"""Readers keep within limits on memory, and survive a file that is cut short under them."""

import contextlib
import gzip
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from conftest import airy, command
from integrating import integrate, results, run, write_poni

MIB = 1 << 20


def stack(frames, side=512):
    """Quick to compress, but no two frames are alike."""
    return np.broadcast_to(np.arange(frames, dtype="u2")[:, None, None], (frames, side, side))


def limit_addresses():
    resource.setrlimit(resource.RLIMIT_AS, (600 * MIB, 600 * MIB))


def peak_of(*arguments):
    """Counts files in memory too, as a control group does."""
    options = ["--poni", "cal.poni", "-o", "out.h5", "--overwrite", "--device", "cpu"]
    peak = 0
    with subprocess.Popen(command("integrate", *arguments, *options)) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError):
                own = Path(f"/proc/{process.pid}")
                held = [fd for fd in own.glob("fd/*") if "memfd" in os.readlink(fd)]
                resident = int((own / "statm").read_text().split()[1]) * resource.getpagesize()
                peak = max(peak, resident + sum(fd.stat().st_size for fd in held))
            time.sleep(0.005)
    assert process.returncode == 0
    return peak


@pytest.mark.parametrize("name", ["in.npy.gz", "in.h5"])
def test_gzipped_stacks_and_deep_chunks_keep_within_the_memory(name):
    write_poni()
    frames = stack(200)
    np.save("in.npy", frames)
    if name == "in.h5":
        with h5py.File(name, "w") as file:
            file.create_dataset("data", data=frames, chunks=(200, 32, 32), compression=1)
    else:
        Path(name).write_bytes(gzip.compress(Path("in.npy").read_bytes(), 1))
    least = peak_of("in.npy", "--memory", "40M", "--threads", 2)
    expected = results()["intensity"]
    assert peak_of(name, "--memory", "40M", "--threads", 2) < least + 40 * MIB
    np.testing.assert_array_equal(results()["intensity"], expected)


def test_a_gzipped_stack_with_no_disk_for_it_gives_its_size():
    write_poni()
    with gzip.open("in.npy.gz", "wb", 1) as file:
        np.save(file, stack(40))
    for folder in "/dev/shm", "missing":
        environment = os.environ | {"TMPDIR": folder}
        message = run("in.npy.gz", "--memory", "40M", "--skip-bad", env=environment, code=1).stderr
        assert "in.npy.gz unzips to 20 MiB" in message and folder in message


def test_under_ulimit_v_files_are_read_and_not_mapped():
    frames = stack(150, 1024)
    tifffile.imwrite("in.tif", frames)
    options = ["--threads", 2, "--device", "cpu", "-o", "out.tif"]
    airy("image", "in.tif", "--op", "project", *options, preexec_fn=limit_addresses)
    np.testing.assert_array_equal(tifffile.imread("out.tif").squeeze(), frames[-1])
    write_poni()
    for shape in (3, 22, 27), (700, 100, 3):
        frames = np.random.default_rng(1).integers(0, 999, shape, "u2")
        np.save("c.npy", frames)
        np.save("fortran.npy", np.asfortranarray(frames))
        found = integrate("fortran.npy", "--threads", 2, preexec_fn=limit_addresses)["intensity"]
        np.testing.assert_array_equal(found, integrate("c.npy")["intensity"])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("in.tif", "image in.tif --op median:radius=3"),
        ("in.npy", "integrate in.npy --poni cal.poni"),
    ],
)
def test_a_mapped_input_that_is_cut_short_is_named(name, arguments):
    write_poni()
    if name == "in.tif":
        tifffile.imwrite(name, stack(64))
    else:
        np.save(name, np.asfortranarray(stack(200)))
    words = command(*arguments.split(), "--threads", 1, "--device", "cpu", "-o", "out.h5")
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        while name not in Path(f"/proc/{process.pid}/maps").read_text():
            assert process.poll() is None
        process.send_signal(signal.SIGSTOP)
        os.truncate(name, 0)
        process.send_signal(signal.SIGCONT)
        message = process.stderr.read()
    assert process.returncode in (1, 2) and name in message and not Path("out.h5").exists()


def test_a_chunk_that_is_larger_than_the_memory_is_refused():
    write_poni()
    with h5py.File("in.h5", "w") as file:
        data = stack(40)[:, None, None]
        file.create_dataset("data", data=data, chunks=data.shape, compression=1)
    for arguments in "integrate in.h5 --poni cal.poni", "image in.h5":
        options = [*arguments.split(), "--device", "cpu", "-o", "out.h5", "--dry-run", "--memory"]
        assert "--memory is 16 MiB" in airy(*options, "16M", code=2).stderr
        airy(*options, "64M")
