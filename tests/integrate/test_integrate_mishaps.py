"""What goes wrong at a beamline, on a device: lost files and beams, live files and slips."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import fabio
import h5py
import numpy as np
import pytest
from integrating import (
    PIXEL_M,
    PONI,
    SHAPE,
    integrate,
    radius_and_azimuth,
    results,
    run,
    write_nexus,
    write_poni,
)

EVEN = ("--bins", 4, "--no-solid-angle")
NAN = np.nan


@pytest.fixture(autouse=True)
def calibration(folder):
    write_poni()


def even_frames(levels):
    return np.array(levels, "u4")[:, None, None] * np.ones(SHAPE, "u4")


def assert_rows(levels):
    np.testing.assert_allclose(results()["intensity"], np.outer(levels, np.ones(4)), 1e-6)


def write_run(sizes, missing, first_image=None, planned=None):
    """Frame i is even at i + 1. The missing files do not exist, or are cut short."""
    keys = {"detectorSpecific/nimages": planned, "detectorSpecific/ntrigger": 1} if planned else {}
    ends = np.cumsum([0, *sizes])
    with h5py.File(write_nexus("master.h5", None, **keys), "a") as master:
        master["i0"] = np.full(ends[-1], 0.5)
        for i in range(len(sizes)):
            name = write_nexus(f"{i}.h5", even_frames(range(ends[i] + 1, ends[i + 1] + 1)))
            master[f"entry/data/data_{i + 1:06}"] = h5py.ExternalLink(name, "entry/data/data")
            with h5py.File(name, "a") as file:
                if first_image:
                    file["entry/data/data"].attrs["image_nr_low"] = first_image + ends[i]
                    file["entry/data/data"].attrs["image_nr_high"] = first_image + ends[i + 1] - 1
            if i in missing:
                Path(name).unlink() if i % 2 else Path(name).write_bytes(
                    Path(name).read_bytes()[:900]
                )
    return "master.h5"


@pytest.mark.parametrize(
    ("layout", "rows"),
    [
        (([2, 2, 2], [1, 2]), [1, 2]),
        (([2, 3, 1, 2], [1, 3], 101), [1, 2, NAN, NAN, NAN, 6]),
        (([2, 2, 1], [0, 1], 1), [NAN, NAN, NAN, NAN, 5]),
        (([2, 2, 1], [1], None, 5), [1, 2, NAN, NAN, 5]),
    ],
)
def test_missing_files_cost_only_their_own_frames(layout, rows):
    name, lost = write_run(*layout), f"links to {layout[1][0]}.h5"
    message = run(name, code=2).stderr
    assert lost in message and "--skip-bad" in message
    assert lost in run(name, *EVEN, "--skip-bad", "--monitor", "i0").stderr
    assert_rows(np.multiply(rows, 2))


@pytest.mark.parametrize(
    "layout",
    [
        ([2, 2, 2], [1]),
        ([2, 2, 2], [0], 101),
        ([2, 2, 1], [1], None, 6),
        ([2] * 4, [1, 3], None, 8),
    ],
)
def test_a_gap_of_unknown_length_is_refused(layout):
    assert "nothing tells how many frames" in run(write_run(*layout), "--skip-bad", code=2).stderr


@pytest.mark.parametrize("kind", ["frames", "links", "modules"])
def test_a_missing_virtual_source_gives_rows_of_nan(kind):
    write_run([1, 2, 1], [1])
    layout = h5py.VirtualLayout((4, *SHAPE), "u4")
    for i, rows in enumerate([np.s_[:1], np.s_[1:3], np.s_[3:]]):
        where = (
            (".", f"entry/data/data_{i + 1:06}")
            if kind == "links"
            else (f"{i}.h5", "entry/data/data")
        )
        source = h5py.VirtualSource(*where, (1 + i % 2, *SHAPE))
        for part in [np.s_[:9], np.s_[9:]] if kind == "modules" else [np.s_[:]]:
            layout[rows, part] = source[:, part]
    with h5py.File("master.h5", "a") as file:
        file.create_virtual_dataset("all", layout, fillvalue=7)
    assert "1.h5" in run("master.h5::/all", code=2).stderr
    assert "is missing or damaged; row 2" in run("master.h5::/all", *EVEN, "--skip-bad").stderr
    assert_rows([1, NAN, NAN, 4])


def test_monitors_multiply_and_a_lost_beam_is_a_bad_frame():
    monitors = {"i0": [2, 0, -1, NAN, np.inf, -2, 4, 1], "time": [3, 1, 1, 1, 1, -2, 0.5, 0]}
    frames = even_frames([12] * 8)
    with h5py.File(write_nexus("in.h5", frames), "a") as file:
        file.update(monitors)
    names = ["in.h5"]
    for i, frame in enumerate(frames):
        names.append(f"{i}.edf")
        fabio.edfimage.EdfImage(frame, {k: v[i] for k, v in monitors.items()}).write(names[-1])
    job = (*names, *EVEN, "--monitor", "i0", "--monitor", "time")
    assert "frame 1: the monitor i0 is missing or 0" in run(*job, code=2).stderr
    log = run(*job, "--skip-bad").stderr
    assert "7.edf: frame 0: the monitor time is missing or 0" in log
    assert_rows([2, NAN, NAN, NAN, NAN, NAN, 6, NAN] * 2)
    with h5py.File("out.h5") as file:
        assert file["entry/process/frame_fault"][:3].tolist() == [0, 4, 4]
    assert "monitor io" in run(*names[1:], "--monitor", "io", "--skip-bad", code=2).stderr


WRITER = """
import select, sys
import h5py, numpy as np
mode, shape = sys.argv[1], tuple(map(int, sys.argv[2:]))
file = h5py.File("live.h5", "w", libver=("v110", "v110"))
layout = dict(maxshape=(None, *shape), chunks=(1, *shape), fletcher32=mode == "busy")
frames = file.create_dataset("entry/data/data", (0, *shape), "u4", **layout)
i0 = file.create_dataset("i0", data=np.full(9999, 2.0))
if mode != "alone":
    file.swmr_mode = True
for count in range(1, 9999):
    frames.resize(count + 1, 0)  # with room for the next
    frames[count - 1] = count
    file.flush()
    if count == 3:
        print(flush=True)
    if count >= 3 and select.select([sys.stdin], [], [], 0.005 if mode == "busy" else None)[0]:
        break
"""


@contextmanager
def writer(mode):
    """Holds live.h5, whose frame i is even at i + 1. It has three, and if it is busy adds more."""
    words = [sys.executable, "-c", WRITER, mode, *map(str, SHAPE)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield "live.h5"


def test_a_live_file_gives_the_frames_flushed_so_far():
    with writer("waiting") as name:
        assert "is still being written" in run(name, *EVEN, "--monitor", "i0").stderr
        assert_rows([0.5, 1, 1.5])
        layout = h5py.VirtualLayout((3, *SHAPE), "u4")
        layout[:] = h5py.VirtualSource(name, "entry/data/data", (3, *SHAPE))
        with h5py.File("outer.h5", "w") as file:
            file["link"] = h5py.ExternalLink(name, "entry/data/data")
            file.create_virtual_dataset("virtual", layout)
        run("outer.h5::/link", *EVEN)
        assert_rows([1, 2, 3])
        assert "still being written; give that" in run("outer.h5::/virtual", code=2).stderr


def test_ranks_agree_on_a_file_that_grows_during_the_run():
    np.save("last", even_frames([0]))
    with writer("busy") as name:
        count = len(integrate(name, "last.npy", *EVEN, ranks=2)["intensity"])
    assert count > 3
    assert_rows([*range(1, count), 0])


def test_a_file_that_its_writer_does_not_share_is_refused_without_harmful_advice():
    with writer("alone") as name:
        message = run(name, code=2).stderr
    assert "is open for writing" in message and "h5clear" not in message


def test_an_option_that_could_mean_both_takes_one_value():
    np.save("in", even_frames([6]))
    write_poni(path="far.poni", Distance=0.3)
    for option, *values in [
        ("--poni", "cal.poni", "far.poni"),
        ("--config", "a.json", "b.json"),
        ("--dummy", -1, -2),
        ("--normalization", 2, 3),
        ("--radial-range", "1,2", "3,4"),
        ("--azimuth-range", "0,10", "180,190"),
        ("--frames", 0, 1),
    ]:
        message = run("in.npy", option, values[0], option, values[1], code=2).stderr
        assert f"{option} is given as" in message
    twice = ["--poni", "cal.poni", "--poni", "./cal.poni"]
    run("in.npy", *EVEN, *twice, "--normalization", 2, "--normalization", "2.0")
    assert_rows([3])


def test_a_calibration_without_an_orientation_is_refused_if_it_fits_upside_down():
    rng = np.random.default_rng(3)
    job = ("--bins", 50, "--dummy", -1)
    for shape in (90, 110), (150, 301), (411, 160):
        beam = rng.uniform(0.2, 0.4, 2) * shape * PIXEL_M
        poni = PONI | {"Distance": 0.2, "Poni1": beam[0], "Poni2": beam[1], "Rot2": -0.02}
        write_poni(**poni)
        angle = radius_and_azimuth(*np.indices(shape) + 0.5, "2th_deg", poni)[0]
        frame = rng.poisson(10 + 90 * np.cos(angle / 2) ** 8)
        frame[rng.random(shape) < 0.002] = 10**6  # spots
        frame[30:37] = -1
        np.save("pyfai", frame)
        np.save("dioptas", frame[::-1])
        np.save("sparse", rng.poisson(0.002, shape))
        assert "pass --orientation 2" in run("dioptas.npy", *job, code=2).stderr
        run("sparse.npy", *job)
        expected = integrate("pyfai.npy", *job)["intensity"]
        found = integrate("dioptas.npy", *job, "--orientation", 2)["intensity"]
        np.testing.assert_allclose(found, expected, 1e-5)
    run("dioptas.npy", *job, "--orientation", 3)
    run("dioptas.npy", *job, code=2, ranks=2)


def test_text_whose_readers_assume_a_unit_needs_one_chosen():
    np.save("in", even_frames([6]))
    assert "pass --unit 2th_deg" in run("in.npy", output="a.xye", code=2).stderr
    assert not list(Path().glob("a.*"))
    for name in "a.dat", "a.xy":
        assert "--unit q_A^-1 for SasView" in run("in.npy", output=name).stderr
    worker = ["--poni", "cal.poni", "--config", "worker.json"]
    Path("worker.json").write_text(json.dumps({"version": 5}))
    run("in.npy", *worker, output="a.xye", code=2)
    Path("worker.json").write_text(json.dumps({"version": 5, "unit": "q_nm^-1"}))
    assert "--unit" not in run("in.npy", *worker, output="a.xye").stderr
    assert "--unit" not in run("in.npy", "--unit", "q_nm^-1", output="a.dat").stderr
