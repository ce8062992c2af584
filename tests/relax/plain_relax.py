"""airy relax's equations as a sparse matrix, from docs/relax.md, and what its tests share."""

import os
from pathlib import Path

import h5py
import numpy as np
from conftest import airy
from scipy import sparse
from scipy.sparse.linalg import splu

EPSILON = 8.8541878188e-12


def relax(source, *options, output="out.h5", **launch):
    """The datasets of an HDF5 output, else the result of the run."""
    device = ["--device", os.environ["AIRY_DEVICE"]]
    result = airy("relax", source, "-o", output, "--overwrite", *device, *options, **launch)
    return datasets(output) if Path(output).suffix == ".h5" and not result.returncode else result


def datasets(path="out.h5"):
    with h5py.File(path) as file:
        return {name: dataset[()] for name, dataset in file.items()}


def write_h5(path="in.h5", spacing=None, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
        if spacing is not None:
            file.attrs["spacing"] = spacing
    return path


def range_error(found, expected):
    assert found.shape == expected.shape
    return np.abs(found - expected).max() / np.ptp(expected)


def laplacian(fixed, k, spacing, periodic, cylindrical=False):
    """The matrix of sum g (u[i] - u[j]), and the volumes. Spacings and periods are by index."""
    widths = []
    for axis, (n, h) in enumerate(zip(fixed.shape, spacing, strict=True)):
        faces = np.arange(n + 1) - 0.5
        faces = h * (faces if periodic[axis] else faces.clip(0, n - 1))
        widths.append(np.diff(np.pi * faces**2 if cylindrical and axis == 0 else faces))
    widths = np.meshgrid(*widths, indexing="ij")
    volume, index = np.prod(widths, axis=0), np.arange(fixed.size).reshape(fixed.shape)
    matrix = sparse.csr_array((fixed.size, fixed.size))
    for axis, h in enumerate(spacing):
        other, other_k, other_fixed = (np.roll(array, -1, axis) for array in (index, k, fixed))
        mean = np.where(fixed, other_k, np.where(other_fixed, k, 2 * k * other_k / (k + other_k)))
        place = np.indices(fixed.shape)[axis]
        ring = 2 * np.pi * (place + 0.5) * h if cylindrical and axis == 0 else 1
        linked = ~(fixed & other_fixed) & (periodic[axis] | (place < fixed.shape[axis] - 1))
        g = (mean * volume / widths[axis] * ring / h * linked).ravel()
        links = sparse.csr_array((g, (index.ravel(), other.ravel())), shape=matrix.shape)
        matrix += sparse.diags_array((links + links.T).sum(axis=0)) - links - links.T
    return matrix, volume


def solve_directly(matrix, fixed, values, load=0):
    free, u = ~fixed.ravel(), np.where(fixed, values, 0.0).ravel()
    right = (np.broadcast_to(load, fixed.shape).ravel() - matrix @ u)[free]
    u[free] = splu(matrix[free][:, free].tocsc()).solve(right)
    return u.reshape(fixed.shape)
