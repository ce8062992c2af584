"""Times airy deconvolve beside the same iteration in float32 on threaded scipy.fft and numexpr.

Both go from a uint16 TIFF and a PSF's file to a float32 TIFF, in 20 iterations. The peer is warm,
its imports are not counted, and it does not sync its output.

`wiener` times that method beside the default one, and `periodic` those edges beside RedLionfish.
"""

import argparse
import os
import sys
import tempfile
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import numexpr
import numpy as np
import scipy.fft
import scipy.signal
import tifffile
from deconvolve_arrays import PSFS, Array, Shape, Solver
from race import parser_for, race, time_airy, verdict

GOAL, MOST_DIFFERENCE, ITERATIONS = 5, 1e-4, 20

# The image, the kind of PSF and its sides. Only the first two run unless others are named.
BENCHMARKS: dict[str, tuple[Shape, str, Shape]] = {
    "widefield": ((32, 300, 340), "widefield", (63, 101, 101)),
    "lightsheet": ((90, 330, 370), "lightsheet", (35, 23, 27)),
    "small": ((12, 61, 47), "widefield", (23, 33, 33)),
    "plane": ((1, 2048, 2048), "widefield", (1, 65, 65)),
    "deep": ((701, 67, 83), "lightsheet", (41, 15, 17)),
    "wide": ((21, 1024, 1344), "widefield", (21, 61, 61)),
}
METHODS: dict[str, tuple[Shape, str, Shape]] = {
    "wiener": ((100, 512, 640), "lightsheet", (35, 23, 27)),
    "periodic": ((101, 201, 201), "widefield", (101, 101, 101)),
}


def write_inputs(shape: Shape, kind: str, sides: Shape) -> None:
    """Beads on a dim background, blurred, with photon noise."""
    rng, psf = np.random.default_rng(1), PSFS[kind](sides).astype("f4")
    beads = np.where(rng.random(shape, "f4") < 2e-4, np.float32(2e4), np.float32(0))
    light = scipy.signal.fftconvolve(beads, psf / psf.max() / 10, "same").clip(0, 6e4) + 50
    tifffile.imwrite("image.tif", np.array(rng.poisson(light), "u2"), photometric="minisblack")
    tifffile.imwrite("psf.tif", psf, photometric="minisblack")
    os.sync()


def run_airy(cores: int) -> float:
    return time_airy("deconvolve", "image.tif", "--psf", "psf.tif", output="airy.tif", cores=cores)


def ratio(y: Array, f: Array, e: float) -> Array:
    return numexpr.evaluate("y / where(f > e, f, e)", {"y": y, "f": f, "e": e})


def update(x: Array, p: Array, w: Array, c: Array, e: float, k: float) -> tuple[Array, Array]:
    """Each result replaces an array that has served."""
    names = {"x": x, "p": p, "w": w, "c": c, "e": e, "k": k}
    numexpr.evaluate("where(p * w * c > e, p * w * c, e)", names, out=p)
    numexpr.evaluate("where(p + k * (p - x) > e, p + k * (p - x), e)", names, out=x)
    return p, x


def run_peer(cores: int) -> float:
    Path("peer.tif").unlink(missing_ok=True)
    numexpr.set_num_threads(cores)
    with scipy.fft.set_workers(cores):
        began = time.perf_counter()
        image, solver = tifffile.imread("image.tif"), Solver(np, scipy.fft, ratio, update)
        solver.prepare(tifffile.imread("psf.tif"), image.shape)
        tifffile.imwrite("peer.tif", solver.run(image, ITERATIONS), photometric="minisblack")
        seconds = time.perf_counter() - began
    os.sync()
    return seconds


def print_row(name: str, ours: float, theirs: float, differ: float, result: str) -> None:
    times = f"{ours:7.3f} {theirs:7.3f} {theirs / ours:6.1f}x"
    print(f"{name:12} {times} {differ:10.1e}  {result}", flush=True)


def compare(name: str, options: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_inputs(*BENCHMARKS[name])
        sides = (lambda: run_airy(options.cores), lambda: run_peer(options.cores))
        race(*sides, 1)
        ours, theirs = race(*sides, options.runs)
        found, expected = (tifffile.imread(f"{side}.tif").ravel() for side in ("airy", "peer"))
        differ = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    print_row(name, ours, theirs, differ, verdict(differ < MOST_DIFFERENCE, theirs / ours, GOAL))
    return differ < MOST_DIFFERENCE


def run_method(cores: int, *options: str) -> float:
    words = ["image.tif", "--psf", "psf.tif", *options]
    return time_airy("deconvolve", *words, output="airy.tif", cores=cores)


def run_redlionfish(cores: int) -> float:
    """Its transforms wrap round at the image's own size."""
    module = import_module("RedLionfishDeconv.RLDeconv3DScipy")
    with scipy.fft.set_workers(cores):
        began = time.perf_counter()
        image, psf = (tifffile.imread(f"{name}.tif") for name in ("image", "psf"))
        result = module.doRLDeconvolution_DL2_4(image, psf, niter=ITERATIONS)
        result = result[..., : image.shape[-1]]  # an odd width gains a column
        tifffile.imwrite("peer.tif", result, photometric="minisblack")
        return time.perf_counter() - began


def compare_method(name: str, options: argparse.Namespace) -> bool:
    """The two sides are other iterations, so their results need only be alike."""
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_inputs(*METHODS[name])
        if name == "wiener":
            goal, words, peer = 3, ["--method=wiener"], partial(run_airy, options.cores)
            peer()
            os.rename("airy.tif", "peer.tif")
        else:
            goal, words = 2, ["--method=rl", "--edge=periodic"]
            peer = partial(run_redlionfish, options.cores)
            peer()
        theirs, ours = race(peer, partial(run_method, options.cores, *words), options.runs)
        found, expected = (tifffile.imread(f"{side}.tif").ravel() for side in ("airy", "peer"))
        differ = 1 - float(np.corrcoef(found, expected)[0, 1])
    print_row(name, ours, theirs, differ, verdict(differ < 0.2, theirs / ours, goal))
    return differ < 0.2


def main() -> int:
    options = parser_for("deconvolve", __doc__, BENCHMARKS | METHODS).parse_args()
    print("benchmark     airy s  peer s   ratio difference  goal", flush=True)
    results = [
        (compare_method if name in METHODS else compare)(name, options)
        for name in options.names or list(BENCHMARKS)[:2]
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
