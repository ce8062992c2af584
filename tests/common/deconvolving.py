"""What the tests of airy deconvolve share."""

from pathlib import Path

import numpy as np
import tifffile
from conftest import airy


def deconvolve(*arguments, output="out.tif", **launch):
    """The result, without its axes of length 1."""
    airy("deconvolve", *arguments, "-o", output, "--overwrite", **launch)
    return tifffile.imread(output).squeeze()


def distance(found, expected):
    """Relative, in the L2 norm."""
    assert found.shape == expected.shape
    return np.linalg.norm(found.astype(float) - expected) / np.linalg.norm(expected.astype(float))


def save(path, data, voxel=None):
    """ZYX or TZCYX."""
    metadata = {"axes": "ZYX" if data.ndim == 3 else "TZCYX"}
    if voxel:
        metadata |= {"unit": "um", "spacing": voxel[0]}
    resolution = voxel and (1 / voxel[2], 1 / voxel[1])
    tifffile.imwrite(path, data, imagej=True, metadata=metadata, resolution=resolution)
    return Path(path)
