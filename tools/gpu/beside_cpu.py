"""Runs a whole command on a device and on the CPU, and prints their times and their difference.

    beside_cpu.py AIRY DEVICE REPORT.json COMMAND KEY=VALUE...   a made-up job, as in jobs.py
    beside_cpu.py AIRY DEVICE REPORT.json COMMAND                the command's example, from --help

The device's report is kept. It exits 1 if a dataset differs by more than the manual allows.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from jobs import JOBS, Array

ROOT = Path(__file__).resolve().parents[2]
SLAB_VALUES = 1 << 24

# Of the largest value, in each command's default precision.
TOLERANCES = {
    "vis": 1e-8,
    "relax": 1e-5,
    "integrate": 1e-5,
    "optics": 1e-7,
    "deconvolve": 1e-3,
    "image": 1e-5,
}


def slabs(shape: tuple[int, ...]) -> list[tuple[Any, ...]]:
    """Indices that cover an array in parts which fit in memory."""
    axes = next(axis for axis in range(len(shape) + 1) if np.prod(shape[axis + 1 :]) <= SLAB_VALUES)
    if axes == len(shape):
        return [()]
    step = SLAB_VALUES // max(int(np.prod(shape[axes + 1 :])), 1)
    return [
        (*outer, slice(start, start + step))
        for outer in np.ndindex(shape[:axes])
        for start in range(0, shape[axes], step)
    ]


def difference_of(found: Array, expected: Array) -> float:
    """The largest, over the largest value. NaNs must lie in the same places."""
    if found is None or found.shape != expected.shape:
        return np.inf
    worst = peak = 0.0
    for slab in slabs(expected.shape):
        kind = np.result_type(expected.dtype, np.float32)
        ours, theirs = np.asarray(found[slab], kind), np.asarray(expected[slab], kind)
        known = ~np.isnan(theirs)
        if (np.isnan(ours) == known).any():
            return np.inf
        worst = max(worst, np.abs(ours - theirs).max(initial=0, where=known))
        peak = max(peak, np.abs(theirs).max(initial=0, where=known))
    return float(worst / (peak or 1))


def compare(found_path: str, expected_path: str) -> tuple[float, str]:
    """The difference of the dataset that differs most, and its name."""
    differences = []
    with h5py.File(found_path) as found, h5py.File(expected_path) as expected:

        def visit(name: str, item: Array) -> None:
            if isinstance(item, h5py.Dataset) and item.dtype.kind in "iufc":
                differences.append((difference_of(found.get(name), item), name))

        expected.visititems(visit)
    return max(differences)


def example_of(airy: str, command: str) -> list[str]:
    """Without its outputs, and with its inputs where this checkout has them."""
    text = subprocess.run([airy, command, "--help"], capture_output=True, text=True).stdout
    line = re.sub(r" (-o|--plot) \S+", "", text.split("Example:")[1])
    return [str(ROOT / w) if w.startswith("inputs/") else w for w in shlex.split(line)[2:]]


def run(words: list[str], device: str, output: str, report: Path) -> float:
    outputs = ["-o", output, "--report", str(report), "--overwrite", "--quiet"]
    subprocess.run([*words, "--device", device, *outputs], check=True)
    return float(json.loads(report.read_text())["seconds"])


def estimate_s(words: list[str], device: str) -> float:
    plan = subprocess.check_output([*words, "--device", device, "--dry-run"], text=True)
    return float(plan.split("estimated gpu seconds:")[1])


def main(airy: str, device: str, report_name: str, command: str, *keys: str) -> int:
    report, ending = Path(report_name).resolve(), ".uvh5" if command == "vis" else ".h5"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        settings = {key: value for key, _, value in (word.partition("=") for word in keys)}
        words = [airy, command, *(JOBS[command](settings) if keys else example_of(airy, command))]
        cpu_s = run(words, "cpu", f"cpu{ending}", Path("cpu.json"))
        cores = json.loads(Path("cpu.json").read_text())["threads"]
        seconds = run(words, device, f"device{ending}", report)
        difference, name = compare(f"device{ending}", f"cpu{ending}")
        print(
            f"{seconds:.3f} s (estimate {estimate_s(words, device):.3g}), beside {cores} cores "
            f"{cpu_s:.3f} s: {cpu_s / seconds:.1f}x; differs by {difference:.0e}"
        )
    if difference <= TOLERANCES[command]:
        return 0
    print(f"{name} may differ by {TOLERANCES[command]:.0e} at most", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
