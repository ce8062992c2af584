"""The benchmarks of `tools/compare integrate` whose geometry is not that of one flat detector.

Both sides go from files to a file. pyFAI has a process on each core where it has several frames.
"""

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fabio
import h5py
import numexpr
import numpy as np
import pyFAI
from pyFAI.detectors.sensors import SensorConfig
from pyFAI.goniometer import GeometryTransformation, Goniometer
from pyFAI.integrator.azimuthal import AzimuthalIntegrator
from pyFAI.integrator.fiber import FiberIntegrator
from pyFAI.multi_geometry import MultiGeometry
from pyFAI.units import get_unit_fiber
from race import race, time_airy, verdict
from threadpoolctl import threadpool_limits

Array = Any
DISTINCT_FRAMES, MOST_DIFFERENCE = 4, 1e-4
Q_MAP = (
    "--poni geometry.poni --unit qip_nm^-1 --bins 500 --radial-range -25,25 "
    "--azimuth-unit qoop_nm^-1 --azimuth-bins 500 --azimuth-range -5,45"
)


def shared_array(kind: str, *shape: int) -> Array:
    memory = multiprocessing.RawArray(kind, int(np.prod(shape)))
    return np.ctypeslib.as_array(memory).reshape(shape)


def on_cores(work: Callable[[Array], None], items: int, cores: int) -> None:
    """Gives each of so many forked processes a share of the items."""
    first, *shares = np.array_split(np.arange(items), cores)
    fork = multiprocessing.get_context("fork")
    others = [fork.Process(target=work, args=(share,)) for share in shares]
    for process in others:
        process.start()
    work(first)
    for process in others:
        process.join()


def print_race(name: str, times: tuple[float, float], differ: float, goal: float) -> bool:
    ours, theirs = times
    print(f"{name:10} {ours:7.3f} {theirs:8.3f} {theirs / ours:6.1f}x {differ:11.1e}", end="")
    print(f"  {verdict(differ <= MOST_DIFFERENCE, theirs / ours, goal)}", flush=True)
    return differ <= MOST_DIFFERENCE


def frame(i: int) -> Array:
    return fabio.open(f"{i:05}.cbf").data


def pattern(frames: int, cores: int) -> Array:
    """Each process has a MultiGeometry of its own positions, and their sums are added."""
    goniometer, positions = Goniometer.sload("arm.json"), np.loadtxt("log.txt")[:, 0]
    sums = shared_array("d", frames, 2, 10000)

    def work(share: Array) -> None:
        places = [goniometer.get_ai(position) for position in positions[share]]
        geometry = MultiGeometry(places, "2th_deg", (0, 115), threadpoolsize=0)
        method = ("bbox", "histogram", "cython")
        found = geometry.integrate1d([frame(i) for i in share], 10000, method=method)
        sums[share[0]] = found.sum_signal, found.sum_normalization

    on_cores(work, frames, cores)
    signal, norm = sums.sum(0)
    return np.divide(signal, norm, out=np.zeros_like(norm), where=norm > 0)[None]


def q_map(film: FiberIntegrator, i: int, angle_deg: float, method: str) -> Array:
    units = {
        f"unit_{axis}": get_unit_fiber(f"q{axis}_nm^-1", incident_angle=np.radians(angle_deg))
        for axis in ("ip", "oop")
    }
    axes = {"npt_ip": 500, "npt_oop": 500, "ip_range": (-25, 25), "oop_range": (-5, 45)}
    return film.integrate2d_grazing_incidence(
        frame(i), method=("no", method, "cython"), **units, **axes
    ).intensity


def q_maps(angles_deg: Array, method: str, cores: int) -> Array:
    film = pyFAI.load("geometry.poni", "pyFAI.integrator.fiber.FiberIntegrator")
    maps = shared_array("f", len(angles_deg), 500, 500)
    if method == "csr":  # the processes inherit its matrix
        q_map(film, 0, angles_deg[0], method)

    def work(share: Array) -> None:
        for i in share:
            maps[i] = q_map(film, i, angles_deg[i], method)

    on_cores(work, len(maps), cores)
    return maps


def parallax(frames: int, cores: int) -> Array:
    numexpr.set_num_threads(cores)
    with threadpool_limits(cores):
        ai, method = pyFAI.load("parallax.poni"), ("bbox", "histogram", "cython")
        return ai.integrate1d(frame(frames - 1), 2000, method=method).intensity[None]


@dataclass
class Job:
    detector: str
    frames: int
    goal: float
    options: str
    peer: Callable[[int, int], Array]


JOBS = {
    "arm": Job(
        "Pilatus300kw",
        51,
        4,
        "--goniometer arm.json --position log.txt::arm --merge all --unit 2th_deg --bins 10000 "
        "--radial-range 0,115",
        pattern,
    ),
    "film": Job(
        "Pilatus2M",
        200,
        6,
        f"{Q_MAP} --incidence 0.2",
        lambda frames, cores: q_maps(np.full(frames, 0.2), "csr", cores),
    ),
    "rocking": Job(
        "Pilatus2M",
        200,
        5,
        f"{Q_MAP} --incidence log.txt::incidence",
        lambda _, cores: q_maps(np.loadtxt("log.txt")[:, 1], "histogram", cores),
    ),
    "parallax": Job("Pilatus2M", 1, 10, "--poni parallax.poni --bins 2000", parallax),
}


def write_inputs(job: Job) -> None:
    rng, detector = np.random.default_rng(1), pyFAI.detector_factory(job.detector)
    ai = AzimuthalIntegrator(0.3, 0.02, 0.125, 0.01, 0.02, detector=detector, wavelength=1e-10)
    mean = 2 + 30 * np.cos(ai.center_array(unit="q_nm^-1")) ** 20
    for i in range(job.frames):
        if i < DISTINCT_FRAMES:
            image = np.where(detector.mask, -1, rng.poisson(mean)).astype(np.int32)
            fabio.cbfimage.CbfImage(image).write(f"{i:05}.cbf")
        else:
            Path(f"{i:05}.cbf").write_bytes(Path(f"{i % DISTINCT_FRAMES:05}.cbf").read_bytes())
    steps = np.arange(job.frames)
    np.savetxt("log.txt", np.c_[5 + 2 * steps, 0.1 + 0.01 * steps], header="arm incidence")
    formulas = {"dist_expr": "d", "poni1_expr": "0.016", "poni2_expr": "0.104", "rot3_expr": "0"}
    arm = GeometryTransformation(
        **formulas,
        rot1_expr="-0.06",
        rot2_expr="arm * pi / 180",
        param_names=["d"],
        pos_names=["arm"],
    )
    Goniometer([0.918], arm, detector, wavelength=1e-10).save("arm.json")
    ai.save("geometry.poni")
    detector.sensor = SensorConfig.from_dict({"material": "Si", "thickness": 1e-3})
    ai.enable_parallax(True)
    ai.save("parallax.poni")
    os.sync()


def run_pyfai(job: Job, cores: int) -> float:
    began = time.perf_counter()
    numexpr.set_num_threads(1)
    with h5py.File("pyfai.h5", "w") as file:
        file["intensity"] = job.peer(job.frames, cores)
    return time.perf_counter() - began


def difference() -> float:
    """Over the peak, in 99% of the bins: rounding moves a whole pixel to the next bin."""
    with h5py.File("airy.h5") as ours, h5py.File("pyfai.h5") as theirs:
        pairs = zip(ours["entry/results/intensity"], theirs["intensity"], strict=True)
        return max(float(np.quantile(np.abs(a - b)[a > 0], 0.99) / a.max()) for a, b in pairs)


def compare_times(name: str, options: argparse.Namespace) -> bool:
    """In a folder of its own. The host finds these weights on any device, so it takes the CPU."""
    job = JOBS[name]
    if not Path("parallax.poni").exists():
        write_inputs(job)
    words = [*(f"{i:05}.cbf" for i in range(job.frames)), *job.options.split()]

    def run_airy() -> float:
        return time_airy("integrate", *words, output="airy.h5", cores=options.cores)

    run_airy()
    times = race(run_airy, lambda: run_pyfai(job, options.cores), options.runs)
    return print_race(name, times, difference(), job.goal)
