"""What each release stopped or finished is still known. tests/released/make.py stored it."""

import json
import shutil
import struct
import tarfile
import tempfile
import zlib
from pathlib import Path

import pytest
from conftest import ROOT, airy, marked_units, report
from long_jobs import output_of
from small_jobs import FURTHER_JOBS, JOBS, assert_result, result_of, stop, write_large_frames

every_job = pytest.mark.parametrize("name", JOBS | FURTHER_JOBS)
TOLERANCE = 1e-5  # processors differ in last bits


@pytest.fixture(
    params=sorted((ROOT / "tests/released").glob("version_*.tar.xz")), ids=lambda path: path.name
)
def unpack(request, monkeypatch):
    def unpack_job(name):
        with tarfile.open(request.param) as tar:
            tar.extractall(
                ".", [item for item in tar if item.name.startswith(f"{name}/")], filter="data"
            )
        monkeypatch.chdir(name)
        words = json.loads(Path("words.json").read_text())
        if "large.npy" in words:
            write_large_frames()
        return words

    return unpack_job


def finished_result(words, monkeypatch):
    with monkeypatch.context() as inside:
        inside.chdir("finished")
        return result_of(words)


def drop_stopped_run():
    for path in Path().glob("*.partial*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@every_job
@pytest.mark.parametrize("ranks", [None, 2])
def test_a_stopped_run_resumes_with_its_work(name, ranks, unpack, monkeypatch):
    words = unpack(name)
    airy(*words, "--resume", "--report", "report.json", ranks=ranks)
    if name == "relax_iteration":
        assert report()["iterations"] > 0
    else:
        assert report()["resumed_from"] > 0
    assert_result(words, finished_result(words, monkeypatch), TOLERANCE)
    assert "found finished" in airy(*words, "--resume").stderr


@every_job
def test_a_finished_output_is_found_finished(name, unpack):
    words = unpack(name)
    drop_stopped_run()
    shutil.copytree("finished", ".", dirs_exist_ok=True)
    assert "found finished" in airy(*words, "--resume").stderr


def test_it_can_be_stopped_again_and_is_then_checked(unpack, monkeypatch):
    words = unpack("integrate")
    before = marked_units("out.h5")
    stop(*words, "--resume", writes=1)
    assert marked_units("out.h5") > before
    assert "damaged" not in airy(*words, "--resume").stderr
    assert_result(words, finished_result(words, monkeypatch), TOLERANCE)


def test_another_large_input_of_the_same_size_and_time_is_not_taken_for_its_own(unpack):
    words = unpack("integrate_large")
    write_large_frames("other.npy", 900)
    words[1] = "other.npy"
    assert "other.npy" in airy(*words, "--resume", code=2).stderr
    drop_stopped_run()
    shutil.copy("finished/out.h5", ".")
    assert "other.npy" in airy(*words, "--resume", code=2).stderr


def test_nor_is_it_when_no_unit_was_finished(unpack):
    words = unpack("integrate_large")
    state = bytearray(Path("out.h5.partial.state").read_bytes()[:-8])
    state[120:] = bytes(len(state) - 120)
    Path("out.h5.partial.state").write_bytes(state + struct.pack("<Q", zlib.crc32(state)))
    write_large_frames("other.npy", 900)
    assert "other.npy" in airy(words[0], "other.npy", *words[2:], "--resume", code=2).stderr
    airy(*words, "--resume")


def test_a_refusal_names_the_setting(unpack):
    words = unpack("image")
    assert "--op was 'gaussian:sigma=1'" in airy(*words, "--op", "label", "--resume", code=2).stderr


def test_work_that_was_begun_beside_a_link_ends_where_that_leads(unpack, monkeypatch):
    words = unpack("optics")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        Path(scratch, "psf.fits").write_text("an earlier result")
        output_of(words).symlink_to(Path(scratch, "psf.fits"))
        airy(*words, "--resume", "--overwrite", "--report", "report.json")
        assert report()["resumed_from"] > 0 and output_of(words).is_symlink()
        assert_result(words, finished_result(words, monkeypatch), TOLERANCE)


def test_rows_in_a_linked_work_folder_are_found(unpack, monkeypatch):
    words = unpack("image_table")
    Path("out.h5.partial.work").rename("scratch")
    Path("out.h5.partial.work").symlink_to("scratch")
    airy(*words, "--resume")
    Path("out.h5.partial.work").unlink()
    assert_result(words, finished_result(words, monkeypatch))
