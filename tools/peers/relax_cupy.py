"""airy relax's methods in CuPy, on the grid that `airy bench relax` makes. Prints its seconds.

    relax_cupy.py nx=X ny=Y nz=Z [contrast=K] [method=jacobi iterations=N] [arrays=numpy]

As in airy, the cycle is float and u is double. Each half-sweep is one fused kernel. The set-up is
timed, and the result ends on the host. `arrays=numpy` checks this script without a GPU.
"""

import importlib
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = Any
KEYS = dict(word.split("=") for word in sys.argv[1:])
ON_GPU = KEYS.get("arrays", "cupy") == "cupy"
xp: Any = importlib.import_module("cupy" if ON_GPU else "numpy")
SHAPE = tuple(int(KEYS[key]) for key in ("nz", "ny", "nx") if int(KEYS.get(key, 1)) > 1)
AXES, CONTRAST = range(len(SHAPE)), float(KEYS.get("contrast", 1))
INSIDE = (slice(1, -1),) * len(SHAPE)
TOLERANCE = float(KEYS.get("tolerance", 1e-8))


def fused(function: Callable[..., Array]) -> Callable[..., Array]:
    return xp.fuse()(function) if ON_GPU else function


def make_grid() -> tuple[Array, Array, Array]:
    """The potential, the free nodes and k, with a layer of fixed nodes around them."""
    u, k = np.zeros(SHAPE), np.ones(SHAPE)
    free: Array = np.zeros(SHAPE, bool)
    free[INSIDE] = True
    sides, grid = np.array(SHAPE[::-1]), np.ogrid[tuple(map(slice, SHAPE))][::-1]
    for i in range(36):
        at = (0.1 + 0.6 * ((i + 1) * np.array([0.8191725134, 0.6710436067, 0.5497004779]) % 1))[
            AXES
        ] * sides
        if i < 12:
            squares = sum((g - c) ** 2 for g, c in zip(grid, at + sides / 10, strict=True))
            k[squares <= (sides[-1] / 16) ** 2] = CONTRAST
            continue
        wide = [i < 20 and a != i % len(SHAPE) for a in AXES]
        low = np.where(wide, np.ceil(at), np.floor(at + 0.5)).astype(int)
        high = np.where(wide, at + sides / 4, low).astype(int) + 1
        box = tuple(map(slice, low, high))[::-1]
        u[box], free[box] = 100 * np.cos(2.4 * i), False
    return u, free, k


def neighbours(padded: Array) -> list[Array]:
    ends = (slice(None, -2), slice(2, None))
    return [padded[(*INSIDE[:a], end, *INSIDE[a + 1 :])] for a in AXES for end in ends]


@fused
def defect(r: Array, leak: Array, v: Array, *terms: Array) -> Array:
    """The terms are the links, and then the neighbours."""
    total = r - leak * v
    for g, other in zip(terms[: len(terms) // 2], terms[len(terms) // 2 :], strict=True):
        total = total + g * (other - v)
    return total


@fused
def half_sweep(weight: Array, r: Array, v: Array, *terms: Array) -> Array:
    for g, other in zip(terms[: len(terms) // 2], terms[len(terms) // 2 :], strict=True):
        r = r + g * other
    return xp.where(weight > 0, weight * r, v)


def pair_sums(array: Array, axes: Iterable[int] = AXES) -> Array:
    for a in axes:
        array = xp.pad(array, [(0, n % 2 * (b == a)) for b, n in enumerate(array.shape)])
        array = array.reshape(*array.shape[:a], -1, 2, *array.shape[a + 1 :]).sum(a + 1)
    return array


@dataclass
class Level:
    onward: list[Array]  # links to the next node along each axis
    leak: Array

    def __post_init__(self) -> None:
        self.links = [g for a in AXES for g in (xp.roll(self.onward[a], 1, a), self.onward[a])]
        diagonal = self.leak + sum(self.links)
        self.active = diagonal > 0
        weight, black = (
            self.active / xp.maximum(diagonal, 1e-30),
            xp.indices(diagonal.shape).sum(0) % 2 == 1,
        )
        self.weights = [weight * ~black, weight * black]
        self.padded = xp.zeros([n + 2 for n in diagonal.shape], np.float32)
        self.z, self.around = self.padded[INSIDE], neighbours(self.padded)
        self.coarse: Level | None = None
        if diagonal.size > 64:
            crossing = [
                xp.take(g, xp.minimum(xp.arange(1, g.shape[a] + 1, 2), g.shape[a] - 1), a)
                for a, g in enumerate(self.onward)
            ]
            self.coarse = Level(
                [pair_sums(g, set(AXES) - {a}) / 2 for a, g in enumerate(crossing)],
                pair_sums(self.leak),
            )
            return
        columns = []
        for unit in xp.eye(diagonal.size, dtype=np.float32):
            self.z[...] = unit.reshape(diagonal.shape)
            columns.append(-self.defect(0 * self.leak).ravel())
        self.inverse = xp.linalg.pinv(xp.stack(columns).astype(float))

    def defect(self, r: Array) -> Array:
        return defect(r, self.leak, self.z, *self.links, *self.around)

    def smooth(self, r: Array, colours: tuple[int, ...]) -> None:
        for colour in colours:
            self.z[...] = half_sweep(self.weights[colour], r, self.z, *self.links, *self.around)

    def cycle(self, r: Array, visits: int) -> Array:
        if not self.coarse:
            return (self.inverse @ r.ravel()).astype(np.float32).reshape(r.shape)
        self.z[...] = 0
        for _ in range(visits):
            self.smooth(r, (0, 1, 0, 1))
            correction = self.coarse.cycle(pair_sums(self.defect(r)), 2)
            for a in AXES:
                correction = xp.repeat(correction, 2, a)
            self.z += correction[tuple(map(slice, r.shape))] * self.active
            self.smooth(r, (1, 0, 1, 0))
        return self.z


def multigrid(padded: Array, free: Array, k: Array) -> int:
    u, own, inner = padded[INSIDE], k[INSIDE], free[INSIDE]
    sides = list(zip(neighbours(k), neighbours(free), strict=True))
    links = [
        inner * xp.where(loose, 2 * own * other / (own + other), own) for other, loose in sides
    ]
    leak = sum(g * ~loose for g, (_, loose) in zip(links, sides, strict=True))
    onward = [(links[2 * a + 1] * sides[2 * a + 1][1]).astype(np.float32) for a in AXES]
    finest, low, high = (
        Level(onward, xp.asarray(leak, np.float32)),
        float(padded.min()),
        float(padded.max()),
    )
    u[...] = xp.where(inner, (low + high) / 2, u)
    p, last_rz, first_norm = 0 * finest.leak, np.inf, 0.0
    for iteration in range(500):
        r = defect(0.0, 0.0, u, *links, *neighbours(padded)).astype(np.float32)
        z, norm = finest.cycle(r, 1), float(xp.linalg.norm(r))
        first_norm = first_norm or norm
        error = (2 + CONTRAST / 30) * float(xp.abs(z).max()) / (high - low)
        if max(norm / first_norm, error) <= TOLERANCE:
            return iteration
        rz = float(xp.vdot(r, z))
        p, last_rz = z + rz / last_rz * p, rz
        finest.z[...] = p
        u -= rz / float(xp.vdot(p, finest.defect(0.0))) * p
    raise RuntimeError("no convergence")


@fused
def mean_where(free: Array, v: Array, *around: Array) -> Array:
    return xp.where(free, sum(around[1:], around[0]) * (1 / len(around)), v)


def jacobi(padded: Array, free: Array, iterations: int) -> int:
    for _ in range(iterations):
        padded[INSIDE] = mean_where(free[INSIDE], padded[INSIDE], *neighbours(padded))
    return iterations


def main() -> None:
    grid = make_grid()
    sweeps = KEYS.get("method") == "jacobi"
    real = np.float32 if sweeps and KEYS.get("precision") == "single" else np.float64
    for _ in range(2):  # the first compiles the kernels
        began = time.perf_counter()
        u, free = xp.array(grid[0], real), xp.asarray(grid[1])
        count = (
            jacobi(u, free, int(KEYS["iterations"]))
            if sweeps
            else multigrid(u, free, xp.asarray(grid[2]))
        )
        result = xp.asnumpy(u) if ON_GPU else u
        seconds = time.perf_counter() - began
    print(f"{count} iterations, mean {result.mean():.9g}", file=sys.stderr)
    print(seconds)


if __name__ == "__main__":
    main()
