"""Times airy image beside OpenCV, SimpleITK, cc3d and DIPlib, once both are seen to agree.

Without names it runs the three benchmarks. `ops` stands for each other op, beside the faster peer.
From file to file the peer is a fresh Python, which does not sync its file as airy does. In memory
both sides are warm, and go from an array to a new one.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import cv2
import h5py
import image_jobs
import numpy as np
import tifffile
from image_jobs import BENCHMARKS, JOBS, KERNEL, OPS, WIDE_KERNEL, Array, Job, Peer
from libairy import run_chain
from race import parser_for, race, time_airy, verdict

MEDIAN_GOAL = 4


def write_inputs(job: Job) -> None:
    """Bright blobs of about ten voxels on a noisy background."""
    rng = np.random.default_rng(1)
    count, height, width = job.shape[0], *job.shape[-2:]
    keys = [
        cv2.resize(rng.random((height // 12, width // 12), np.float32), (width, height))
        for _ in range(count // 8 + 2)
    ]
    masks = job.kind in ("mask", "labels")
    dtype = "uint8" if masks else "uint16" if job.kind == "smooth" else job.kind
    stack: Array = np.empty((count, height, width), dtype)
    for z in range(count):
        bright = cv2.addWeighted(keys[z // 8], 1 - z % 8 / 8, keys[z // 8 + 1], z % 8 / 8, 0) > 0.72
        noisy = bright * np.uint16(1500) + rng.integers(200, 700, bright.shape, np.uint16)
        stack[z] = bright if masks else noisy // 10 if job.kind == "uint8" else noisy
    if job.kind in ("labels", "smooth"):
        stack = image_jobs.components(stack) if masks else image_jobs.gaussian(stack, 2)
    axes = "ZYX" if len(job.shape) == 3 else "TYX"
    tifffile.imwrite("in.tif", stack, photometric="minisblack", metadata={"axes": axes})
    if job.source == "in.ome.zarr":
        time_airy("image", "in.tif", "--levels=1", output=job.source, cores=1)
    if job.source == "in.h5":
        with h5py.File(job.source, "w") as file:
            file.create_dataset("data", data=stack, chunks=(32, 128, 128), compression="gzip")
    tifffile.imwrite("kernel.tif", KERNEL, photometric="minisblack")
    tifffile.imwrite("wide.tif", WIDE_KERNEL)
    os.sync()


def run_airy(job: Job, cores: int) -> float:
    Path("objects.csv").unlink(missing_ok=True)
    shutil.rmtree("airy.zarr", ignore_errors=True)
    words = [job.source, *(f"--op={op}" for op in job.ops.split())]
    if any(job.voxel_um):
        words += ["--voxel", "x".join(map(str, job.voxel_um))]
    if job.source == "in.ome.zarr":
        return time_airy("image", *words, "--levels=1", output="airy.zarr", cores=cores)
    return time_airy("image", *words, output="airy.tif", cores=cores)


def remove_peers_files() -> None:
    Path("peer.tif").unlink(missing_ok=True)
    shutil.rmtree("peer.zarr", ignore_errors=True)


def run_peer(name: str, cores: int, peer: int, keep: bool = False) -> float:
    """Its file is removed before the disk would have to take it."""
    began = time.perf_counter()
    subprocess.run([sys.executable, image_jobs.__file__, name, str(peer), str(cores)], check=True)
    seconds = time.perf_counter() - began
    if not keep:
        remove_peers_files()
    return seconds


def read_results(job: Job) -> list[Array]:
    if job.source == "in.ome.zarr":
        return [
            image_jobs.open_store(path).read().result() for path in ("airy.zarr/0", "peer.zarr")
        ]
    return [tifffile.imread(path).squeeze() for path in ("airy.tif", "peer.tif")]


def agree(name: str) -> bool:
    found, expected = read_results(JOBS[name])
    remove_peers_files()
    if name in ("segment", "watershed"):  # Otsu's level may be a bin off, and DIPlib leaves a rim
        same = name == "watershed" or np.mean((found > 0) != (expected > 0)) < 5e-3
        inner = (slice(3, -3),) * 3
        counts = [len(np.unique(labels[inner])) for labels in (found, expected)]
        return bool(same and abs(counts[0] / counts[1] - 1) < (0.05 if name == "segment" else 0.25))
    if name == "upright":
        return bool(np.corrcoef(found[::7].ravel(), expected[::7].ravel())[0, 1] > 0.95)
    if JOBS[name].source != "in.tif":  # a sum may round the other way
        return bool(abs(found.astype(np.int32) - expected).max() <= 1)
    if found.dtype.kind != "f":
        return bool(np.array_equal(found, expected))
    # OpenCV rounds places to 1/32 of a pixel, or to single precision.
    tolerance = {"affine": 0.04, "resample": 1e-3}.get(name, 2e-5)
    return bool(abs(found - expected).max() <= tolerance * abs(expected).max())


def race_in_memory(job: Job, peer: Peer, options: argparse.Namespace) -> tuple[float, float, bool]:
    stack = tifffile.imread("in.tif")
    shape = (-1, 1, job.shape[-3], *job.shape[-2:])
    ops = [op.removesuffix("file=objects.csv").rstrip(":,") for op in job.ops.split()]
    ours = partial(run_chain, ops, stack.reshape(shape), options.cores, job.voxel_um)
    same = np.array_equal(ours().squeeze(), tifffile.imread("airy.tif").squeeze())
    peer(stack)
    sides = [partial(timeit.timeit, side, number=1) for side in (ours, partial(peer, stack))]
    our_s, peer_s = race(sides[0], sides[1], options.runs)
    return our_s, peer_s, same or job.ops.endswith("wide.tif")  # by FFT, on other tiles


def compare(name: str, options: argparse.Namespace) -> tuple[bool, float]:
    job, run = JOBS[name], partial(run_peer, name, options.cores)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_inputs(job)
        peer = min(range(len(job.peers)), key=run) if len(job.peers) > 1 else 0
        run_airy(job, options.cores)
        run(peer, keep=True)
        right = agree(name)
        ours, theirs = race(partial(run_airy, job, options.cores), partial(run, peer), options.runs)
        line = f"{ours:7.3f} {theirs:7.3f} {theirs / ours:6.1f}x  "
        line += f"{verdict(right, theirs / ours, job.goal):10}"
        if job.source == "in.tif":
            our_s, peer_s, same = race_in_memory(job, job.peers[peer], options)
            right &= same
            line += f" {our_s:7.3f} {peer_s:7.3f} {peer_s / our_s:6.1f}x  "
            line += (
                verdict(same, peer_s / our_s, job.memory_goal)
                if job.memory_goal or not same
                else ""
            )
    print(f"{name:12} {line}".rstrip(), flush=True)
    return right, theirs / ours


def main() -> int:
    options = parser_for("image", __doc__, [*JOBS, "ops"]).parse_args()
    cv2.setNumThreads(options.cores)
    names = [one for name in options.names for one in (OPS if name == "ops" else [name])]
    columns = " airy s  peer s   ratio  goal      "
    print(f"{'':14}{'from file to file':36}in memory\nbenchmark    {columns} {columns}", flush=True)
    results = {name: compare(name, options) for name in names or BENCHMARKS}
    if "ops" in options.names:
        median = statistics.median(results[name][1] for name in OPS)
        print(f"the median of the ops: {median:.1f}x  {verdict(True, median, MEDIAN_GOAL)}")
    return 0 if all(right for right, _ in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
