"""Inputs for `airy relax` that several folders of tests use."""

import struct
from pathlib import Path

import numpy as np


def write_pa(name, values, most=20000, flags=1600, symmetry=1, spacing=()):
    nodes = [*values.shape[::-1], 1][:3]
    header = struct.pack("<iid4i", -2 if spacing else -1, symmetry, most, *nodes, flags)
    Path(name).write_bytes(header + np.array([*spacing, *values.ravel()], "<f8").tobytes())
    return name
