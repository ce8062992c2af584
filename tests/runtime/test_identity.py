"""A run knows which inputs and settings are its own, and that they stay so."""

import os
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
import yaml
from astropy.io import fits
from conftest import airy, command, marked_units, report, snapshot, write_obsparam, write_sky
from integrating import write_poni
from long_jobs import output_of, stored
from small_jobs import JOBS, assert_result, meddling, stop, unbroken

WHEN = (1.7e9, 1.7e9)


def save(path, value, shape=(10, 512, 512)):
    """Over 4 MiB, and of one size and time whatever the value."""
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".tif":
        tifffile.imwrite(path, np.full(shape, value, np.uint16), imagej=True)
    elif path.suffix == ".fits":
        header = fits.Header({"PIXELSCL": 0.002, "BUNIT": "nm"})
        fits.writeto(path, np.full((800, 800), value / 1000), header, overwrite=True)
    elif path.name.startswith("grid"):
        np.save(path, np.pad(np.full((400, 400), float(value)), 200))
    else:
        np.save(path, np.full(shape, value, np.uint16))
    os.utime(path, WHEN)
    return path


def on_map(path):
    system = {
        "wavelength": "1 um",
        "planes": [
            {"optic": "FITSOpticalElement", "transmission": str(path)},
            {"optic": "Detector", "pixelscale": "50 mas", "fov_pixels": 4},
        ],
    }
    Path("in.yaml").write_text(yaml.safe_dump(system))
    return ["optics", "in.yaml"]


def on_frames(*words):
    write_poni(config={"pixel1": 5e-5, "pixel2": 5e-5})
    return ["integrate", *words, "--poni", "cal.poni", "--bins", 5]


LARGE = {
    "image": ("in.tif", lambda path: ["image", path, "--op", "project"]),
    "deconvolve": (
        "in.tif",
        lambda path: ["deconvolve", path, "--psf", "gaussian", "--sigma", 1, "--iterations", 1],
    ),
    "frames": ("in.npy", on_frames),
    "dark": ("dark.npy", lambda path: on_frames(save("frames.npy", 1000), "--dark", path)),
    "relax": ("grid.npy", lambda path: ["relax", path, "--iterations", 1]),
    "optics": ("map.fits", on_map),
}


@pytest.mark.parametrize("kind", LARGE)
def test_a_large_input_counts_by_its_contents_and_its_time(kind):
    name, job = LARGE[kind]
    words = [*job(save(name, 100)), "-o", "out.h5", "--resume"]
    airy(*words)
    assert "found finished" in airy(*words).stderr
    os.utime(name, (1.8e9, 1.8e9))
    assert "from other inputs" in airy(*words, code=2).stderr
    save(name, 900)
    assert "from other inputs" in airy(*words, code=2).stderr
    assert "wrote" in airy(*words, "--overwrite").stderr


def test_a_large_input_counts_by_its_name_but_not_its_folder(monkeypatch):
    words = ["image", save("here/a.tif", 100), "--op", "project", "-o", "here/out.tif", "--resume"]
    airy(*words)
    airy("image", save("here/b.tif", 100), *words[2:], code=2)
    Path("here").rename("moved")
    monkeypatch.chdir("moved")
    assert "found finished" in airy("image", "a.tif", *words[2:5], "out.tif", "--resume").stderr


def test_a_long_list_is_sampled_and_so_is_each_list_after_it():
    frames = [save(f"{i}.npy", 100, (128, 128)) for i in range(600)]
    corrections = {name: save(f"{name}.npy", 1, (128, 128)) for name in ("dark", "flat")}
    options = [word for name, path in corrections.items() for word in (f"--{name}", path)]
    words = [*on_frames(*frames, *options), "-o", "out.h5", "--resume"]
    airy(*words)
    airy(*words, "--report", "report.json")
    assert report()["traffic"]["read_bytes"] < 0.6 * 600 * frames[0].stat().st_size  # headers
    for path, value in ((frames[0], 100), (frames[-1], 100), (corrections["dark"], 1)):
        save(path, 7, (128, 128))
        airy(*words, code=2)
        save(path, value, (128, 128))


def streamed_sky():
    words = JOBS["vis"]()
    channels = 1e8 + 1e5 * np.arange(4)
    stokes = np.zeros((4, 4, 30))
    stokes[0] = 1
    sources = write_sky(stokes, spectral_type="full", freq_array=channels)
    write_obsparam(**yaml.safe_load(Path("obsparam.yaml").read_text()) | {"sources": sources})
    return words


def swept_maps():
    for i in range(12):
        header = fits.Header({"PIXELSCL": 0.1, "BUNIT": "nm"})
        fits.writeto(f"{i}.fits", np.full((16, 16), 1 / (1 + i)), header)
    words = on_map("0.fits")
    system = yaml.safe_load(Path("in.yaml").read_text())
    system["planes"][0]["name"] = "pupil"
    system["sweep"] = [{"pupil.transmission": [f"{i}.fits" for i in range(12)]}]
    Path("in.yaml").write_text(yaml.safe_dump(system))
    return [*words, "-o", "out.h5"]


READ_DURING_THE_WORK = {
    "in.tif": JOBS["image"],
    "./in.tif": JOBS["deconvolve"],
    "frames.npy": JOBS["integrate"],
    "sky.skyh5": streamed_sky,
    "11.fits": swept_maps,
}
CHANGES = {
    "written over": "sleep 0.02; cp {0} copy; cat copy 1<>{0}",
    "renamed over": "sleep 0.02; cp -p {0} copy; mv copy {0}",
    "cut short": "truncate -s 300 {0}",
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("path", READ_DURING_THE_WORK)
def test_an_input_that_changes_during_the_run_is_named(path, change):
    words = READ_DURING_THE_WORK[path]()
    env = meddling(CHANGES[change].format(path))
    failure = airy(*words, "--threads", 1, code=1, env=env).stderr
    assert f"{Path(path).name} changed during the run" in failure
    assert not list(Path().glob("out*"))


def test_new_contents_under_the_old_time_are_seen_and_new_permissions_are_not():
    words = [*on_frames(save("in.npy", 100, (200, 22, 27))), "-o", "out.h5", "--threads", 1]
    save("other.npy", 900, (200, 22, 27))
    airy(*words, env=meddling("sleep 0.02; chmod 600 in.npy; ln in.npy second.npy"))
    env = meddling("sleep 0.02; cp -p other.npy in.npy")
    assert "in.npy changed" in airy(*words, "--overwrite", code=1, env=env).stderr


def test_units_from_a_changed_input_are_not_saved():
    words = JOBS["integrate"]()
    env = meddling("sleep 0.02; touch frames.npy; kill -TERM $PPID")
    airy(*words, "--threads", 1, code=1, env=env)
    assert not marked_units("out.h5")


def with_a_dark():
    np.save("dark.npy", np.ones((22, 27)))
    return [*JOBS["integrate"](), "--dark", "dark.npy"]


def with_a_kernel():
    tifffile.imwrite("kernel.tif", np.ones((3, 3), np.float32))
    return [*JOBS["image"](), "--op", "convolve:kernel=kernel.tif"]


@pytest.mark.parametrize(
    ("job", "files"),
    [
        (JOBS["vis"], "obsparam.yaml layout.csv sky.txt"),
        (JOBS["relax"], "scene.yaml"),
        (JOBS["optics"], "in.yaml"),
        (with_a_dark, "cal.poni dark.npy"),
        (with_a_kernel, "kernel.tif"),
    ],
)
def test_files_that_were_read_whole_may_be_edited(job, files):
    words = job()
    expected = unbroken(words)
    airy(*words, "--threads", 1, env=meddling(f"truncate -s 1 {files}"))
    assert_result(words, expected)


def launch(*ranks):
    """Each rank is a folder and the words of its command."""
    launcher = command(ranks=1)[:-3]
    parts = [
        [":", "-n", "1", "-wdir", str(Path(at).resolve()), *command(*own)] for at, own in ranks
    ]
    arguments = [*launcher, *(word for part in parts for word in part)]
    arguments.remove(":")
    return subprocess.run(arguments, capture_output=True, text=True, timeout=60)


def change_last_byte(path):
    data = Path(path).read_bytes()
    Path(path).write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def change_text(old, new):
    return lambda path: Path(path).write_text(Path(path).read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("name", "file", "spoil"),
    [
        ("vis", "layout.csv", change_text("A3 3 1", "#3 3 1")),
        ("relax", "scene.yaml", change_text("44", "45")),
        ("optics", "in.yaml", change_text("50 mas", "60 mas")),
        ("integrate", "cal.poni", change_text("0.02", "0.025")),
        ("integrate", "frames.npy", change_last_byte),
        ("image", "in.tif", lambda path: save(path, 9, (8, 12, 14))),
        ("deconvolve", "in.tif", lambda path: save(path, 9, (3, 20, 20))),
    ],
)
def test_a_stale_copy_on_one_rank_is_refused_and_a_true_one_is_not(name, file, spoil, tmp_path):
    words = [word for word in JOBS[name]() if word not in ("--save-psf", "psf.tif")]
    expected = unbroken(words)
    files = list(Path().iterdir())
    Path("node").mkdir()
    for path in files:
        shutil.copy(path, "node")
    shared = [*words[:-1], tmp_path / output_of(words)]
    assert launch((".", shared), ("node", shared)).returncode == 0
    assert_result(words, expected)
    output_of(words).unlink()
    spoil(Path("node", file))
    result = launch((".", shared), ("node", shared))
    assert result.returncode == 2 and f"{file} has" in result.stderr and "rank 1" in result.stderr
    assert not list(Path().glob("out*"))


def test_ranks_may_differ_only_in_their_threads():
    words = JOBS["optics"]()
    for other, word in (([*words[:-1], "b.fits"], "b.fits"), (JOBS["relax"](), "relax")):
        result = launch((".", words), (".", words), (".", other))
        assert result.returncode == 2 and f"rank 2 has '{word}'" in result.stderr
    assert launch((".", words), (".", [*words, "--threads", 1])).returncode == 0


@pytest.mark.parametrize(
    ("name", "option", "file"),
    [
        ("vis", ["--pol-angle", "pyuvsim"], "sky.txt"),
        ("relax", ["--method", "sor"], "scene.yaml"),
        ("integrate", ["--bins", "13"], "cal.poni"),
        ("optics", ["--precision", "single"], "in.yaml"),
        ("image", ["--op", "flip:axis=x"], "in.tif"),
        ("deconvolve", ["--background", "3"], "in.tif"),
    ],
)
def test_a_refusal_names_the_setting_or_the_file(name, option, file):
    words = JOBS[name]()
    stop(*words)
    whole = Path(file).read_bytes()
    Path(file).write_bytes(whole + b"\n")
    before = snapshot()
    assert f"({file} differs)" in airy(*words, "--resume", code=2).stderr
    assert snapshot() == before
    Path(file).write_bytes(whole)
    for _ in ("stopped", "finished"):
        failure = airy(*words, *option, "--resume", code=2).stderr
        assert f"({option[0]} was " in failure and option[1] in failure
        airy(*words, "--resume")


def test_an_output_of_a_batch_names_its_own_input_alone():
    tifffile.imwrite("first.tif", np.ones((4, 4), np.uint8))
    names = [shutil.copy("first.tif", f"stack_{i}.tif") for i in range(700)]
    airy("image", *names, "--op", "add:value=1", "-o", "{name}.out.tif")
    assert Path("stack_5.out.tif").stat().st_size < 8192
    with tifffile.TiffFile("stack_5.out.tif") as file:
        assert "airy_command=airy image stack_5.tif --op add" in file.pages[0].description
    airy("image", *names[:2], "-o", "{name}.h5")
    with h5py.File("stack_1.h5") as file:
        assert file.attrs["airy_command"] == b"airy image stack_1.tif -o '{name}.h5'"
    airy(*on_frames(*names), "-o", "%d.xy")
    header = Path("5.xy").read_text()
    assert "stack_5.tif" in header and header.count("stack_") == 1
    assert stored("stack_1.h5")["data"].max() == 1


def test_a_refusal_names_an_option_in_capitals():
    words = ["deconvolve", JOBS["deconvolve"]()[1], "--voxel", "0.3x0.1x0.1", "--psf", "widefield"]
    words += ["--ni", 1.5, "--lambda", 520, "--iterations", 1, "-o", "out.tif", "--resume"]
    airy(*words, "--NA", 1.2)
    assert "--NA was '1.2', and is now '1.3'" in airy(*words, "--NA", 1.3, code=2).stderr
