"""Damage to a stopped run's files never reaches a result, and a run says if it gets nowhere."""

import os
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
import small_jobs
from conftest import airy, marked_units, report, run_until_a_commit, snapshot, write_obsparam
from long_jobs import JOBS as LONG_JOBS
from long_jobs import output_of
from small_jobs import JOBS, assert_result, stop, unbroken

every_job = pytest.mark.parametrize("name", JOBS)


def flip_bit(path, at):
    with open(path, "r+b") as file:
        file.seek(at)
        byte = file.read(1)[0]
        file.seek(at)
        file.write(bytes([byte ^ 4]))


def first_stored_byte(path, values):
    """Where the array's first values lie in the file, in either byte order."""
    start, data = values.ravel()[:12], Path(path).read_bytes()
    found = (data.find(start.astype(start.dtype.newbyteorder(order)).tobytes()) for order in "<>")
    return next(at for at in found if at >= 0)


def place_of(path, dataset):
    with h5py.File(path) as file:
        stored_id = file[dataset].id
        return stored_id.get_offset() or stored_id.get_chunk_info(0).byte_offset


@every_job
@pytest.mark.parametrize("ranks", [None, 3])
def test_sound_work_is_kept_whole(name, ranks):
    words = JOBS[name]()
    expected = unbroken(words)
    stop(*words)
    kept = marked_units(output_of(words))
    assert "damaged" not in airy(*words, "--resume", "--report", "report.json", ranks=ranks).stderr
    assert 0 < kept < report()["units"] and report()["resumed_from"] >= kept
    assert_result(words, expected)


@pytest.mark.parametrize(
    ("name", "dataset"),
    [
        ("vis", "Data/visdata"),
        ("vis", "Header/lst_array"),
        ("relax", "potential"),
        ("relax", "field"),
        ("relax", "charge"),
        ("relax", "basis"),
        ("relax", "scratch"),
        ("integrate", "entry/results/intensity"),
        ("integrate", "entry/process/frame_fault"),
        ("optics", "PRIMARY"),
        ("optics", "DET_SAMP"),
        ("optics_h5", "psf"),
        ("image", "data"),
        ("image_table", "data"),
        ("image_sweeps", "data"),
        ("deconvolve", "data"),
    ],
)
@pytest.mark.parametrize("ranks", [None, 2])
def test_a_damaged_unit_is_done_again(name, dataset, ranks):
    words = JOBS[name]()
    expected, partial = unbroken(words), f"{output_of(words)}.partial"
    stop(*words)
    if dataset == "scratch":
        flip_bit(f"{partial}.scratch", 8 * 500 + 6)
    elif h5py.is_hdf5(partial):
        flip_bit(partial, place_of(partial, dataset))
    else:
        flip_bit(partial, first_stored_byte(partial, expected[dataset]) + 2)
    assert "doing 1 unit again" in airy(*words, "--resume", ranks=ranks).stderr
    assert_result(words, expected)


def test_listed_rows_are_checked_too():
    words = small_jobs.vis()
    airy(*words)
    order = np.random.default_rng(1).permutation(320)[:250]
    with h5py.File("out.uvh5", "a") as file:
        for name, item in list(file["Header"].items()):
            if getattr(item, "shape", ())[:1] == (320,):
                values = item[()][order]
                del file["Header"][name]
                file["Header"][name] = values
        file["Header/Nblts"][()] = 250
        del file["Data"]
    Path("out.uvh5").rename("real.uvh5")
    write_obsparam(freq=None, time=None)
    words = [*words[:-2], "--like", "real.uvh5", *words[-2:]]
    expected = unbroken(words)
    stop(*words, writes=60)
    saved = {path: path.read_bytes() for path in Path().glob("*.partial*")}
    assert marked_units() and "damaged" not in airy(*words, "--resume").stderr
    Path("out.uvh5").unlink()
    for path, data in saved.items():
        path.write_bytes(data)
    first_row = expected["Data/visdata"][np.argmin(order)].view(float)
    flip_bit("out.uvh5.partial", first_stored_byte("out.uvh5.partial", first_row[0]))
    assert "doing 1 unit again" in airy(*words, "--resume").stderr
    assert_result(words, expected)


@pytest.mark.parametrize(
    ("name", "mark"),
    [
        ("vis", "Header/antenna_positions"),
        ("relax", b"cartesian"),
        ("integrate", "entry/results/radial"),
        ("optics", b"arcsec per sample"),
        ("optics_h5", "sweep/source_offset_r"),
        ("image", b"slices=2"),
        ("deconvolve", b"SizeT"),
    ],
)
def test_a_damaged_header_is_refused(name, mark):
    words = JOBS[name]()
    stop(*words)
    partial = Path(f"{output_of(words)}.partial")
    is_dataset = isinstance(mark, str)
    flip_bit(partial, place_of(partial, mark) if is_dataset else partial.read_bytes().index(mark))
    before = {name: data for name, (data, _) in snapshot().items()}
    assert "its header is damaged" in airy(*words, "--resume", code=2).stderr
    assert {name: data for name, (data, _) in snapshot().items()} == before


@pytest.mark.skipif(bool(os.environ["AIRY_SANITIZE"]), reason="its jobs would take minutes")
@pytest.mark.parametrize("name", ["vis", "relax", "image"])
def test_the_checksums_of_several_ranks_are_those_of_one(name):
    words = LONG_JOBS[name](1.5)
    with run_until_a_commit(*words, ranks=3) as (process, workers):
        os.kill(workers[0], signal.SIGTERM)
        assert process.wait(60) == 75
    assert "damaged" not in airy(*words, "--resume", "--report", "report.json").stderr
    assert report()["resumed_from"] > 0


def idle_runs(result):
    before, found, _ = result.stderr.partition(" in a row ha")
    return int(before.split("; ")[-1].split()[0]) if found else 0


def test_runs_in_a_row_that_save_nothing_are_counted():
    words = [*JOBS["image_sweeps"](), "--resume"]
    counts = [
        idle_runs(stop(*words, writes=writes)) for writes in (0, 0, 0, small_jobs.SWEEP_WRITES, 0)
    ]
    assert counts == [1, 2, 3, 0, 1]


@pytest.mark.parametrize(("name", "more"), [("relax", []), ("deconvolve", ["--iterations", 50])])
def test_a_checkpoint_that_moves_on_is_progress(name, more):
    words = [*JOBS[name](), *more, "--resume"]
    if name == "deconvolve":
        small_jobs.write_stack(1, (3, 8, 8))
    assert [idle_runs(stop(*words, writes=0, looks=4)) for _ in range(3)] == [0, 0, 0]
