"""Inputs for `airy relax` that several folders of tests use."""

import struct
from pathlib import Path

import numpy as np


def write_pa(name, values, most=20000, flags=1600, symmetry=1, spacing=()):
    nodes = [*values.shape[::-1], 1][:3]
    header = struct.pack("<iid4i", -2 if spacing else -1, symmetry, most, *nodes, flags)
    Path(name).write_bytes(header + np.array([*spacing, *values.ravel()], "<f8").tobytes())
    return name


def write_surfaces(name, along=((), (), ()), version=1):
    """A .pa-surf, from pairs of a node and a distance along each axis. XOFF has a long length."""
    content = b"SIMEXP\xff\x7f" + struct.pack("<I4si4x", 4, b"FHDR", version)
    for tag, pairs in zip((b"XOFF", b"YOFF", b"ZOFF"), along, strict=False):
        data = b"".join(struct.pack("<Qd", *pair) for pair in pairs)
        long = struct.pack("<IQ", 2**32 - 1, len(data))
        content += (
            (long if tag == b"XOFF" else struct.pack("<I", len(data))) + tag + data + bytes(4)
        )
    Path(name).write_bytes(content)
    return name
