"""Times the kernels that we keep by hand on one core, beside FFTW and OpenBLAS."""

import subprocess
import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from race import AIRY
from scipy.linalg.blas import zherk

ROOT = AIRY.parents[1]
KERNELS = AIRY.with_name("kernels")
Array = Any


def build() -> None:
    hdf5 = subprocess.check_output(["pkg-config", "--cflags", "hdf5-openmpi"], text=True).split()
    flags = ["-O3", "-march=native", "-ffp-contract=fast", "-fopenmp", "-DLEVEL=native", *hdf5]
    flags += ["-ffunction-sections", "-fdata-sections", f"-I{ROOT}", f"-I{ROOT}/src"]
    lines = KERNELS.with_suffix(".o")
    subprocess.run(
        ["mpicc", *flags, "-DREAL=float", "-c", f"{ROOT}/src/num/simd/lines.c", "-o", str(lines)],
        check=True,
    )
    parts = [str(Path(__file__).with_suffix(".c")), f"{ROOT}/src/num/lines.c", str(lines)]
    link = ["-Wl,--gc-sections", "-lfftw3f", "-lm", "-o", str(KERNELS)]
    subprocess.run(["mpicc", *flags, "-DREAL=double", *parts, *link], check=True)


def best_nanoseconds(*words: object) -> list[float]:
    line = [str(word) for word in (KERNELS, *words)]
    runs = [[float(time) for time in subprocess.check_output(line).split()] for _ in range(3)]
    return [min(times) for times in zip(*runs, strict=True)]


def blas_nanoseconds(rows: int, columns: int, lines: int) -> float:
    """For each complex line, which is two real ones."""
    left, matrix = np.ones((2 * lines, rows)), np.ones((rows, columns))
    out = np.empty((2 * lines, columns))
    seconds = min(timeit.repeat(lambda: np.matmul(left, matrix, out=out), number=20, repeat=5))
    return 1e9 * seconds / 20 / lines


def zherk_nanoseconds(antennas: int, sources: int) -> float:
    """For each source of a block."""
    voltages: Array = np.ones((antennas, sources), np.complex128, order="F")
    sums: Array = np.zeros((antennas, antennas), np.complex128, order="F")
    add_block = partial(zherk, 1, voltages, beta=1, c=sums, overwrite_c=True)
    return 1e9 * min(timeit.repeat(add_block, number=5, repeat=5)) / 5 / sources


def main() -> None:
    build()
    print("Nanoseconds for each line")
    for length in (64, 120, 360, 512, 1080, 2048):
        ours, fftw = best_nanoseconds("fft", length)
        print(f"FFT of {length} and back: ours {ours:.0f}, FFTW {fftw:.0f}, {fftw / ours:.1f}x")
    for rows, columns in ((128, 32), (256, 64), (512, 160), (1024, 256)):
        (ours,) = best_nanoseconds("matrix", rows, columns)
        blas = min(blas_nanoseconds(rows, columns, lines) for lines in (16, 64, 256, 1024))
        print(f"Matrix of {rows}x{columns}: ours {ours:.0f}, BLAS {blas:.0f}, {blas / ours:.1f}x")
    blas = min(zherk_nanoseconds(350, sources) for sources in (128, 512, 2048))
    print(f"zherk of 350 antennas, to set beside `airy bench vis`: {blas:.0f} for each source")


if __name__ == "__main__":
    main()
