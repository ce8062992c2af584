"""Extreme but finite input gives finite results, or a message and no output."""

import itertools
import os

import pytest
from extremes import FRAME, INTEGRATE, JOBS, SCENE, STACK, optics, run_checked, variants

DEVICE = os.environ["AIRY_DEVICE"]
EXTREMES = [
    "1e308",
    "-1e308",
    "1e160",
    "3e38",
    "1e20",
    "1e-45",
    "1e-308",
    "5e-324",
    "9223372036854775807",
    "2147483647",
]
IMAGE = "image in.h5 -o out.h5 --op "
LABELS = IMAGE + "threshold:value=80 --op label --op measure:file=out.csv"
VIS = JOBS["vis"][1]


def changed(job, name, old, new):
    assert old in job[1][name]
    return job[0], job[1] | {name: job[1][name].replace(old, new)}


@pytest.mark.skipif(DEVICE != "cpu", reason="a GPU's libraries start too slowly")
@pytest.mark.parametrize("name", JOBS)
def test_every_number(name):
    """Each gets one of the extremes, or with $AIRY_ALL_EXTREMES all of them."""
    trials = list(itertools.product(EXTREMES, ("single", "double")))
    in_turn = itertools.cycle(trials)
    for job in JOBS[name]:
        assert run_checked({"": job[0]} | job[1]).returncode == 0
        for vary in variants(job):
            for value, precision in (
                trials if "AIRY_ALL_EXTREMES" in os.environ else [next(in_turn)]
            ):
                run_checked(vary(value), "--precision", precision)


@pytest.mark.parametrize(
    ("job", "precision"),
    [
        (changed(VIS, "sky.txt", "<2>", "3e38"), "single"),
        (
            (
                "relax in.yaml -o out.h5 --physics heat",
                {"in.yaml": SCENE.replace("<5>", "3e38") % "cylindrical"},
            ),
            "single",
        ),
        ((INTEGRATE + "--bins 5 --normalization 0.5", FRAME | {"in.npy": "3e38 1"}), "single"),
        ((INTEGRATE + "--bins 5 --empty nan --normalization 1e-45", FRAME), "double"),
        ((INTEGRATE + "--bins 5 --median --normalization 1e-45", FRAME), "single"),
        (
            optics("{optic: CircularAperture}", "{optic: ScalarTransmission, transmission: 1e160}"),
            "double",
        ),
        (("deconvolve in.h5 -o out.h5 --psf gaussian --sigma 1", {"in.h5": "1e36 3e38"}), "single"),
        ((IMAGE + "convert:type=uint8 --op multiply:value=3e38", STACK), "single"),
        ((IMAGE + "sobel --op convert:type=uint8", {"in.h5": "3e38 1"}), "single"),
        ((IMAGE + "sobel --op threshold:value=1", {"in.h5": "3e38 1"}), "single"),
        ((IMAGE + "project:method=sum", {"in.h5": "1e308 1"}), "double"),
        ((IMAGE + "sobel --op threshold", {"in.h5": "3e38 1"}), "single"),
        (
            (
                IMAGE + "threshold:value=60 --op distance --op multiply:value=3e38",
                {"in.h5": "100 0 2"},
            ),
            "single",
        ),
        ((LABELS, {"in.h5": "100 1 1e200"}), "single"),
        ((LABELS, {"in.h5": "1e308 1"}), "double"),
    ],
)
def test_an_overflow_exits_1(job, precision):
    run = run_checked({"": job[0]} | job[1], "--precision", precision, "--device", DEVICE)
    assert run.returncode == 1
    assert "overflow" in run.stderr


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (changed(VIS, "in.yaml", "<1e8>", "1e-308"), "a channel at 1e-308 Hz"),
        (changed(VIS, "in.yaml", "<1e6>", "3e38"), "a channel is at 3e+38 Hz"),
        (changed(VIS, "in.yaml", "threshold: <0.1>", "threshold: 1e-308"), "is too small"),
        ((INTEGRATE + "--empty 1e308", FRAME), "the empty value"),
        ((IMAGE + "distance", {"in.h5": "1 0 1e20"}), "um long"),
        ((IMAGE + "bin:factor=2", {"in.h5": "1 0 1e308"}), "the voxel's size overflows"),
    ],
)
def test_some_are_refused_before_the_work(job, cause):
    run = run_checked({"": job[0]} | job[1])
    assert run.returncode == 2
    assert cause in run.stderr
