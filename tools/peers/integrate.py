"""Times `airy integrate` beside its peers, all from files to file, and compares their curves."""

import argparse
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fabio
import h5py
import hdf5plugin
import integrate_geometries
import numexpr
import numpy as np
import pyFAI
from bslz4_to_sparse import chunk2sparseCSC
from integrate_geometries import on_cores, print_race, shared_array
from pyFAI.containers import ErrorModel
from pyFAI.integrator.azimuthal import AzimuthalIntegrator
from pyFAI.utils.mathutil import rwp
from race import parser_for, race, time_airy
from scipy.sparse import csc_array
from threadpoolctl import threadpool_limits

Array = Any
POLARIZATION, DISTINCT_FRAMES, FRAMES_PER_FILE = 0.99, 8, 200
MOST_RWP = 0.01
SPARSE_CUT, MOST_INVALID = 1 << 30, 1 << 14
METHODS = ("histogram", "lut", "csr")


@dataclass
class Job:
    detector: str
    dtype: type
    suffix: str
    frames: int
    goal: float
    bins: int = 2000
    sectors: int = 0
    split: str = "bbox"
    errors: str = "no"
    gzipped: bool = False
    sparse_goal: float = 0  # beside bslz4_to_sparse, which reads only such chunks

    @property
    def invalid(self) -> int:
        return -2 if self.dtype is np.int32 else int(np.iinfo(self.dtype).max)

    def files(self) -> list[str]:
        numbered = [f"{i:05}{self.suffix}" for i in range(self.frames)]
        return ["master.h5"] if self.suffix == ".h5" else numbered


JOBS = {
    "eiger": Job("Eiger2_4M", np.uint32, ".h5", 800, 10, sparse_goal=6),
    "eiger9": Job("Eiger2_9M", np.uint32, ".h5", 400, 10, sparse_goal=6),
    "lambda": Job("Lambda2M", np.int32, ".h5", 400, 4, gzipped=True),
    "cake": Job("Eiger2_4M", np.uint16, ".h5", 320, 7, bins=1000, sectors=360),
    "cbf": Job("Pilatus6M", np.int32, ".cbf", 320, 12, split="full", errors="poisson"),
    "single": Job("FReLoN", np.uint16, ".edf", 1, 5),
}


def write_spline(path: Path) -> None:
    """Smooth shifts of a few pixels, over 2048 by 2048."""

    def fields(values: Array) -> str:
        rows = (values[i : i + 5] for i in range(0, len(values), 5))
        return "".join("".join(f"{value:14.7E}" for value in row) + "\n" for row in rows)

    knots = np.r_[0, 0, 0, np.linspace(0, 2048, 6), 2048, 2048, 2048]
    text = "SPATIAL DISTORTION SPLINE INTERPOLATION COEFFICIENTS\n\n  VALID REGION\n"
    text += fields([0, 0, 2048, 2048]) + "\n  GRID SPACING, X-PIXEL SIZE, Y-PIXEL SIZE\n"
    text += fields([2500, 47, 48])
    for seed, axis in enumerate("XY"):
        text += f"\n  {axis}-DISTORTION\n{len(knots):6}{len(knots):6}\n" + 2 * fields(knots)
        text += fields(np.random.default_rng(seed).normal(0, 5, (len(knots) - 4) ** 2))
    path.write_text(text)


def write_master(job: Job, images: list[Array]) -> None:
    with h5py.File("packed.h5", "w", driver="core", backing_store=False) as file:
        packing = {"compression": "gzip"} if job.gzipped else hdf5plugin.Bitshuffle(cname="lz4")
        layout = {"chunks": (1, *images[0].shape), **packing}
        packed = file.create_dataset("data", data=images, **layout)
        chunks = [packed.id.read_direct_chunk((i, 0, 0))[1] for i in range(len(images))]
    with h5py.File("master.h5", "w") as master:
        for number, first in enumerate(range(0, job.frames, FRAMES_PER_FILE), 1):
            name, count = f"data_{number:06}", min(FRAMES_PER_FILE, job.frames - first)
            master[f"entry/data/{name}"] = h5py.ExternalLink(f"{name}.h5", "entry/data/data")
            with h5py.File(f"{name}.h5", "w") as file:
                shape = (count, *images[0].shape)
                data = file.create_dataset("entry/data/data", shape, job.dtype, **layout)
                for i in range(count):
                    data.id.write_direct_chunk((i, 0, 0), chunks[(first + i) % len(chunks)])


def write_inputs(job: Job) -> None:
    """Powder rings on a few counts a pixel, with one pixel in 20,000 invalid in each frame."""
    rng = np.random.default_rng(1)
    detector = pyFAI.detector_factory(job.detector)
    if job.detector == "FReLoN":
        write_spline(Path("shifts.spline"))
        detector = pyFAI.detector_factory(job.detector, {"splineFile": "shifts.spline"})
    height, width = np.multiply(detector.shape, (detector.pixel1, detector.pixel2))
    ai = AzimuthalIntegrator(
        width, 0.47 * height, 0.52 * width, 0.02, -0.03, detector=detector, wavelength=1e-10
    )
    q = ai.center_array(unit="q_nm^-1")
    rings = sum(200 / n * np.exp(-(((q - 7 * n**0.5) / 0.06) ** 2)) for n in range(1, 30))
    mean: Array = 2 + 30 / (1 + q) + rings
    gaps = detector.mask != 0
    # pyFAI's mask replaces the detector's gaps, so it must hold them.
    np.save("mask.npy", gaps | (q < 0.8) | (rng.random(q.shape) < 1e-3))
    draws: Array = (rng.poisson(mean) for _ in range(min(DISTINCT_FRAMES, job.frames)))
    images = [draw.astype(job.dtype) for draw in draws]
    for image in images:
        image[gaps | (rng.random(q.shape) < 5e-5)] = job.invalid
    if job.suffix == ".h5":
        write_master(job, images)
    else:
        writer = fabio.cbfimage.CbfImage if job.suffix == ".cbf" else fabio.edfimage.EdfImage
        for i, name in enumerate(job.files()):
            if i < len(images):
                writer(images[i]).write(name)
            else:
                Path(name).write_bytes(Path(job.files()[i % len(images)]).read_bytes())
    ai.save("geometry.poni")
    os.sync()


def run_airy(job: Job, cores: int, device: str, *more: str) -> float:
    options = (
        f"--poni geometry.poni --mask mask.npy --polarization {POLARIZATION} --dummy {job.invalid} "
        f"--bins {job.bins} --split {job.split} --errors {job.errors}"
    ) + (f" --azimuth-bins {job.sectors}" if job.sectors else "")
    words = [*job.files(), *options.split(), *more]
    return time_airy("integrate", *words, output="airy.h5", cores=cores, device=device)


def frame_reader(job: Job) -> Callable[[int], Array]:
    if job.suffix != ".h5":
        names = job.files()
        return lambda i: fabio.open(names[i]).data
    datasets = list(h5py.File("master.h5")["entry/data"].values())
    frame = np.empty(datasets[0].shape[1:], job.dtype)

    def read(i: int) -> Array:
        datasets[i // FRAMES_PER_FILE].read_direct(frame, np.s_[i % FRAMES_PER_FILE])
        return frame

    return read


def integrate(
    ai: AzimuthalIntegrator, job: Job, frame: Array, method: tuple[str, ...], **more: object
) -> Array:
    call = ai.integrate2d if job.sectors else ai.integrate1d
    return call(
        frame,
        *((job.bins, job.sectors) if job.sectors else (job.bins,)),
        mask=np.load("mask.npy"),
        dummy=job.invalid,
        polarization_factor=POLARIZATION,
        error_model=job.errors,
        method=method,
        **more,
    )


def run_pyfai(job: Job, cores: int, device: str) -> float:
    """One frame goes by the histogram. For more, the matrix is built once and its engine called."""
    began = time.perf_counter()
    ai = pyFAI.load("geometry.poni")
    method = ("histogram" if job.frames == 1 else "csc", "cython")
    if device != "cpu":
        method = ("csr", "opencl")
    numexpr.set_num_threads(cores)
    with threadpool_limits(cores):  # its set-up may use every core
        first = integrate(ai, job, frame_reader(job)(0), (job.split, *method))
    numexpr.set_num_threads(1)
    results = shared_array("f", 1 + (job.errors != "no"), job.frames, *first.intensity.shape)
    results[0, 0] = first.intensity
    if job.frames > 1:
        engine = ai.engines[first.method].engine
        norm = (ai.solidAngleArray() * ai.polarization(factor=POLARIZATION)).astype(np.float32)
        options = {"dummy": job.invalid, "error_model": ErrorModel.parse(job.errors), "flat": norm}
        if device != "cpu":
            options["flat_checksum"] = 1  # so that it is uploaded once

        def work(share: Array) -> None:
            read = frame_reader(job)
            for i in share:
                result = engine.integrate_ng(read(i), **options)
                results[0, i] = result.intensity
                if job.errors != "no":
                    results[1, i] = result.sigma

        on_cores(work, job.frames, cores if device == "cpu" else 1)
    with h5py.File("pyfai.h5", "w") as file:
        file.update(zip(("intensity", "intensity_errors"), results, strict=False))
        file["count"] = first.count
    return time.perf_counter() - began


def run_sparse(job: Job, cores: int) -> float:
    """bslz4_to_sparse unpacks a chunk straight into pyFAI's CSC matrix.

    It lists the pixels above a cut, by which the invalid ones are taken out again.
    """
    began = time.perf_counter()
    ai = pyFAI.load("geometry.poni")
    numexpr.set_num_threads(cores)
    with threadpool_limits(cores):
        first = integrate(ai, job, frame_reader(job)(0), (job.split, "csc", "cython"))
    engine = ai.engines[first.method].engine
    norm = (ai.solidAngleArray() * ai.polarization(factor=POLARIZATION)).ravel()
    matrix = csc_array((engine.data, engine.indices, engine.indptr), (job.bins, norm.size))
    product = chunk2sparseCSC((~np.load("mask.npy")).astype(np.uint8), engine, np.dtype(job.dtype))
    product.values[:] = 0
    total, results = matrix @ norm, shared_array("f", job.frames, job.bins)

    def work(share: Array) -> None:
        datasets = list(h5py.File("master.h5")["entry/data"].values())
        for i in share:
            chunk = datasets[i // FRAMES_PER_FILE].id.read_direct_chunk((i % FRAMES_PER_FILE, 0, 0))
            _, (values, pixels), signal = product(chunk[1], SPARSE_CUT)
            count = np.argmin(values[:MOST_INVALID] > 0)  # its own count comes back as a float
            lost = matrix[:, pixels[:count]]
            kept = total - lost @ norm[pixels[:count]]
            signal -= lost @ values[:count].astype(float)
            values[:count] = 0
            np.divide(signal, kept, out=results[i], where=kept > 1e-6)

    on_cores(work, job.frames, cores)
    with h5py.File("sparse.h5", "w") as file:
        file.update(intensity=results, count=first.count)
    return time.perf_counter() - began


def interior(count: Array) -> Array:
    """pyFAI piles into its edge bins what we leave out, and a sliver of a pixel is all rounding."""
    inside = np.zeros(count.shape, bool)
    inside[(slice(1, -1),) * count.ndim] = True
    return inside & (count > 0.05)


def difference(job: Job, peer: str) -> float:
    """The largest in any frame, over that frame's peak."""
    with h5py.File("airy.h5") as ours, h5py.File(peer) as theirs:
        kept = interior(theirs["count"][:])
        pairs = (
            (a[kept], b[kept])
            for key in set(theirs) - {"count"}
            for a, b in zip(ours["entry/results"][key], theirs[key], strict=True)
        )
        # A pixel that is invalid may leave a bin empty, which pyFAI gives the dummy.
        return max(
            float(np.abs(a - b)[b != np.float32(job.invalid)].max() / a.max()) for a, b in pairs
        )


def compare_times(name: str, options: argparse.Namespace) -> bool:
    job, where = JOBS[name], (options.cores, options.device)
    run_airy(job, *where)
    ours, theirs = race(lambda: run_airy(job, *where), lambda: run_pyfai(job, *where), options.runs)
    goal = job.goal if options.device == "cpu" else 2
    agree = print_race(name, (ours, theirs), difference(job, "pyfai.h5"), goal)
    if job.sparse_goal and options.device == "cpu":
        times = race(
            lambda: run_airy(job, *where), lambda: run_sparse(job, options.cores), options.runs
        )
        agree &= print_race("  by bslz4", times, difference(job, "sparse.h5"), job.sparse_goal)
    return agree


def compare_methods(job: Job, options: argparse.Namespace) -> bool:
    """Prints pyFAI's Rwp between our curve and that of each of its methods, at equal splitting."""
    ai, frame, worst = pyFAI.load("geometry.poni"), frame_reader(job)(0), 0.0
    print("\nRwp  " + "".join(f"{method:>11}" for method in METHODS))
    for job.split in ("no", "bbox", "full"):
        run_airy(job, options.cores, options.device, "--radial-range", "1,40")
        with h5py.File("airy.h5") as file:
            ours = file["entry/results/intensity"][0]
        row = []
        for method in METHODS:
            theirs = integrate(ai, job, frame, (job.split, method, "cython"), radial_range=(1, 40))
            kept = interior(theirs.count)
            q = theirs.radial[kept]
            row.append(rwp((q, ours[kept]), (q, theirs.intensity[kept])))
        print(f"{job.split:5}" + "".join(f"{value:11.1e}" for value in row), flush=True)
        worst = max(worst, *row)
    return worst < MOST_RWP


def compare(name: str, options: argparse.Namespace) -> bool:
    job = JOBS.get(name, Job("Pilatus1M", np.int32, ".cbf", 1, 0, bins=1000))
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)) / name
        folder.mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        if name in integrate_geometries.JOBS:
            return integrate_geometries.compare_times(name, options)
        if not Path("geometry.poni").exists():
            write_inputs(job)
        return compare_times(name, options) if name in JOBS else compare_methods(job, options)


def main() -> int:
    names = [*JOBS, *integrate_geometries.JOBS, "rwp"]
    parser = parser_for("integrate", __doc__, names)
    parser.add_argument("--device", default="cpu", help="a GPU meets pyFAI's OpenCL CSR")
    parser.add_argument("--keep", type=os.path.abspath, help="a folder that keeps the inputs")
    options = parser.parse_args()
    options.keep = options.keep and Path(options.keep)
    logging.disable(logging.WARNING)
    print("benchmark   airy s   peer s   ratio   from peer  goal", flush=True)
    results = [compare(name, options) for name in options.names or names]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
