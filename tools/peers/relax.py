"""Times `airy relax`, from file to file, beside hypre's PCG, a numba loop and NGSolve."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numba
import numpy as np
from race import AIRY, parser_for, race, time_airy, verdict
from relax_rods import ROD_JOBS, compare_rods

Array = Any
ROOT = Path(__file__).resolve().parents[2]
HYPRE = AIRY.with_name("relax_hypre")
TOLERANCE, SWEEPS = 1e-8, 1000
SOLVERS = [
    "pfmg:1:1:0",
    "pfmg:1:0:0",
    "pfmg:2:1:1",
    "pfmg:2:0:1",
    "pfmg:1:1:1",
    "amg:0",
    "amg:1",
    "amg:2",
]
Run = Callable[[], float]


@dataclass
class Job:
    shape: tuple[int, ...]
    contrast: float
    goal: float
    solver: str  # the fastest of SOLVERS, as --tune found; none for Jacobi


JOBS = {
    "plates2d": Job((3001, 2999), 1, 2.5, "pfmg:2:1:1"),
    "plates3d": Job((221, 219, 220), 1, 3, "pfmg:2:1:1"),
    "jumps2d": Job((2151, 2149), 1000, 2, "pfmg:1:1:0"),
    "jumps3d": Job((181, 179, 180), 1000, 2, "pfmg:2:1:1"),
    "jacobi": Job((4000, 4000), 1, 2, ""),
}
NAMES = [*JOBS, *ROD_JOBS]


def make_grid(job: Job) -> dict[str, Array]:
    """Thin plates and points in a grounded box, among spheres of high k."""
    rng, sides = np.random.default_rng(1), np.array(job.shape)
    potential = np.zeros(job.shape)
    fixed: Array = np.ones(job.shape, np.uint8)
    fixed[(slice(1, -1),) * len(sides)] = 0
    for number in range(40):
        first = (rng.uniform(0.05, 0.6, len(sides)) * sides).astype(int)
        size = (rng.uniform(0.15, 0.35, len(sides)) * sides).astype(int)
        size[number % len(sides) if number < 10 else slice(None)] = 1
        box = tuple(map(slice, first, first + size))
        potential[box], fixed[box] = rng.uniform(-100, 100), 1
    if job.contrast == 1:
        return {"potential": potential, "fixed": fixed}
    coefficient, axes = np.ones(job.shape), np.ogrid[tuple(map(slice, job.shape))]
    for _ in range(30):
        centre, radius = rng.uniform(0.1, 0.9, len(sides)) * sides, rng.uniform(0.04, 0.08)
        squares = sum((axis - at) ** 2 for axis, at in zip(axes, centre, strict=True))
        coefficient[squares < (radius * sides[0]) ** 2] = job.contrast
    return {"potential": potential, "fixed": fixed, "coefficient": coefficient}


def run_airy(source: Path, output: Path, cores: int, *options: object) -> float:
    return time_airy("relax", source, *options, output=output, cores=cores)


def build_hypre() -> None:
    hdf5 = subprocess.check_output(["pkg-config", "--cflags", "--libs", "hdf5-openmpi"], text=True)
    source = Path(__file__).with_name("relax_hypre.c")
    flags = ["-O3", "-march=native", "-I/usr/include/hypre", *hdf5.split(), "-lHYPRE"]
    subprocess.run(["mpicc", str(source), "-o", str(HYPRE), *flags], check=True)


def run_hypre(folder: Path, cores: int, solver: str, tolerance: float) -> float:
    """Its own clock, which leaves out the start and the end of MPI."""
    (folder / "peer.h5").unlink(missing_ok=True)
    launch = ["mpirun", "--allow-run-as-root", "-n", str(cores), str(HYPRE), "in.h5", "peer.h5"]
    printed = subprocess.check_output([*launch, solver, str(tolerance)], cwd=folder, text=True)
    return float(printed.split()[-1])


def read_potential(path: Path) -> Array:
    if path.suffix == ".npy":
        return np.load(path)
    with h5py.File(path) as file:
        return file["potential"][:]


def error_of(path: Path, exact: Array) -> float:
    return float(np.abs(read_potential(path) - exact).max() / np.ptp(exact))


def calibrate_hypre(folder: Path, cores: int, solver: str, exact: Array) -> tuple[float, float]:
    """Its seconds, and its loosest tolerance for an error under 2T, within a factor of two."""
    tolerance = 10 * TOLERANCE
    for _ in range(6):
        seconds = run_hypre(folder, cores, solver, tolerance)
        error = error_of(folder / "peer.h5", exact)
        if error < 2 * TOLERANCE:
            return seconds, tolerance
        tolerance *= min(2 * TOLERANCE / error, 0.6)
    return np.inf, tolerance


def beside_hypre(job: Job, folder: Path, cores: int, tune: bool) -> tuple[Run, Run, Array]:
    source = folder / "in.h5"
    with h5py.File(source, "w") as file:
        file.update(make_grid(job))
    run_airy(source, folder / "out.h5", cores, "--tolerance", 1e-11)
    exact, trials = read_potential(folder / "out.h5"), {}
    for solver in SOLVERS if tune else [job.solver]:
        trials[solver] = calibrate_hypre(folder, cores, solver, exact)
        if tune:
            print(f"  {solver}: {trials[solver][0]:.2f} s at {trials[solver][1]:.1e}", flush=True)
    best = min(trials, key=lambda solver: trials[solver])
    return (
        lambda: run_airy(source, folder / "out.h5", cores, "--tolerance", TOLERANCE),
        lambda: run_hypre(folder, cores, best, trials[best][1]),
        exact,
    )


def sweep_plainly(u: Array, fixed: Array, sweeps: int) -> Array:
    v = u.copy()
    for _ in range(sweeps):
        for y in numba.prange(1, u.shape[0] - 1):
            south, row, north, held, out = u[y - 1], u[y], u[y + 1], fixed[y], v[y]
            for x in range(u.shape[1] - 2):  # from 0, so that no index can wrap, and it vectorises
                mean = 0.25 * (row[x + 2] + row[x] + north[x + 1] + south[x + 1])
                out[x + 1] = row[x + 1] if held[x + 1] else mean
        u, v = v, u
    return u


def beside_numba(job: Job, folder: Path, cores: int) -> tuple[Run, Run, Array]:
    np.save(folder / "in.npy", make_grid(job)["potential"])
    compiled = numba.njit(parallel=True, fastmath=True)(sweep_plainly)
    numba.set_num_threads(cores)
    compiled(np.ones((3, 3)), np.ones((3, 3), bool), 1)

    def run_numba() -> float:
        began = time.perf_counter()
        u = np.load(folder / "in.npy")
        np.save(folder / "peer.npy", compiled(u, u != 0, SWEEPS))
        return time.perf_counter() - began

    run_numba()
    options = ["--method", "jacobi", "--iterations", SWEEPS]
    return (
        lambda: run_airy(folder / "in.npy", folder / "out.npy", cores, *options),
        run_numba,
        np.load(folder / "peer.npy"),
    )


def compare(name: str, cores: int, runs: int, tune: bool) -> bool:
    if name in ROD_JOBS:
        return compare_rods(name, cores, runs, tune)
    job = JOBS[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run_ours, run_peer, exact = (
            beside_hypre(job, folder, cores, tune)
            if job.solver
            else beside_numba(job, folder, cores)
        )
        ours, theirs = race(run_ours, run_peer, runs)
        errors = [error_of(next(folder.glob(f"{side}.*")), exact) for side in ("out", "peer")]
    agree = max(errors) < (2 * TOLERANCE if job.solver else 1e-13)
    print(
        f"{name:10} {ours:7.3f} {theirs:7.3f} {theirs / ours:6.1f}x {errors[0]:9.1e}"
        f" {errors[1]:10.1e}  {verdict(agree, theirs / ours, job.goal)}",
        flush=True,
    )
    return agree


def main() -> int:
    parser = parser_for("relax", __doc__, NAMES)
    parser.add_argument("--tune", action="store_true", help="try all of the peer's settings first")
    options = parser.parse_args()
    names = options.names or NAMES
    if set(names) & set(JOBS):
        build_hypre()
    print("benchmark   airy s  peer s   ratio     error peer error  goal", flush=True)
    results = [compare(name, options.cores, options.runs, options.tune) for name in names]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
