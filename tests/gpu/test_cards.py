"""OpenCL's limit on one buffer, and which ranks share a card. card_shim.c stands in for cards."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import airy, write_large_job
from integrating import write_poni
from long_jobs import output_of, stored
from propagating import optic, write_system


def card(**facts):
    shutil.copy(Path(os.environ["AIRY"]).with_name("tests") / "libcard_shim.so", ".")
    facts = {f"CARD_{name.upper()}": str(value) for name, value in facts.items()}
    return os.environ | facts | {"LD_PRELOAD": "./libcard_shim.so"}  # which cannot hold a space


def vis():
    write_large_job(12, 3000, 2)
    return ["vis", "obsparam.yaml"]


def relax():
    Path("in.yaml").write_text(
        "grid: {nodes: [301, 200]}\nelectrodes: [{potential: 1, point: [40, 90]}]"
    )
    return ["relax", "in.yaml"]


def integrate():
    write_poni(config={"pixel1": 1e-3, "pixel2": 1e-3})
    np.save("in", np.random.default_rng(1).integers(0, 99, (32, 40, 50), np.uint16))
    return ["integrate", "in.npy", "--poni", "cal.poni", "--bins", 20]


def optics():
    pupil = optic("CircularAperture", radius="1 m")
    write_system(pupil, optic("Detector", pixelscale="50 mas", fov_pixels=24), npix=200)
    return ["optics", "in.yaml"]


def stack(shape=(8, 60, 70)):
    volume = np.random.default_rng(1).integers(1, 4000, shape, np.uint16)
    tifffile.imwrite("in.tif", volume, imagej=True, metadata={"axes": "ZYX"})
    return "in.tif"


def deconvolve():
    return ["deconvolve", stack(), "--psf", "gaussian", "--sigma", 1, "--iterations", 2]


def image():
    return ["image", stack(), "--op", "gaussian:sigma=1"]


def labels():
    """Of a volume that outweighs the histogram, which is far smaller than any card's limit."""
    return ["image", stack((8, 200, 210)), "--op", "threshold", "--op", "label"]


def deconvolving_op():
    return ["image", stack(), "--op", "deconvolve:psf=gaussian,sigma=1,iterations=2"]


@pytest.mark.parametrize(
    ("job", "shrinks"),
    [
        (vis, True),
        (relax, False),
        (integrate, True),
        (optics, False),
        (deconvolve, False),
        (image, True),
        (labels, True),
        (deconvolving_op, False),
    ],
)
def test_a_job_keeps_within_the_largest_buffer_or_its_plan_refuses(job, shrinks):
    words = [*job(), "-o", "out.h5" if job != vis else "out.uvh5", "--device", "opencl"]
    airy(*words, env=card(log="sizes"))
    expected, largest = stored(output_of(words)), max(map(int, Path("sizes").read_text().split()))
    output_of(words).unlink()

    # optics takes an eighth more than it needs, if the card allows.
    tight = largest * 8 // 9 + 16 if job == optics else largest
    under = card(buffer_limit=tight - 32)
    if not shrinks:
        assert "in one buffer" in airy(*words, "--dry-run", code=2, env=under).stderr
    airy(*words, env=under if shrinks else card(buffer_limit=tight))
    for name, values in stored(output_of(words)).items():
        assert np.allclose(values, expected[name], rtol=1e-9, atol=1e-9, equal_nan=True), name
    output_of(words).unlink()
    assert "in one buffer" in airy(*words, "--dry-run", code=2, env=card(buffer_limit=16)).stderr


def test_the_tile_that_deconvolve_names_would_do():
    words = [*deconvolve(), "--device", "opencl", "--dry-run"]
    said = airy(*words, code=2, env=card(buffer_limit=150000)).stderr
    airy(
        *words,
        "--tile",
        re.search(r"--tile (\S+) would do", said)[1],
        env=card(buffer_limit=150000),
    )


def test_auto_tries_a_gpu_of_opencl_and_leaves_one_that_is_as_slow_as_a_cpu():
    write_large_job(100, 20000, 300, channels=100)
    variables = card(is_gpu=1, log="sizes") | {"CUDA_VISIBLE_DEVICES": ""}
    done = airy("vis", "obsparam.yaml", "--dry-run", env=variables)
    assert re.search(r"device: +cpu", done.stdout) and "not using" not in done.stderr
    assert Path("sizes").exists()


@pytest.mark.parametrize(
    ("first", "second", "free"),
    [
        ("POCL_DEVICES=pthread", "POCL_DEVICES=pthread", "461 MiB"),
        ("POCL_DEVICES=basic", "POCL_DEVICES=pthread", "922 MiB"),
        *[
            (f"CARD_ADDRESS={q} 1", f"CARD_ADDRESS={q} 2", "922 MiB")
            for q in (0x106A, 0x410F, 0x4037)
        ],
        (f"CARD_ADDRESS={0x106A} 1", f"CARD_ADDRESS={0x106A} 1", "461 MiB"),
    ],
)
def test_only_ranks_on_one_card_share_its_memory(first, second, free):
    Path("in.yaml").write_text("grid: {nodes: [9000, 9000]}")
    job = [os.environ["AIRY"], "relax", "in.yaml", "--device", "opencl", "--dry-run"]
    words = [os.environ["AIRY_MPIRUN"], "-n", "1", "env", first, *job, ":"]
    words += ["-n", "1", "env", second, *job]
    variables = card() | {"POCL_MEMORY_LIMIT": "1"}
    said = subprocess.run(words, env=variables, capture_output=True, text=True).stderr
    assert f"a rank has {free} free" in said
