"""What the tests of airy image share."""

from pathlib import Path

import h5py
import numpy as np
import tifffile
from conftest import airy
from scipy import ndimage

SEGMENT = ["gaussian:sigma=1", "threshold:method=otsu", "label", "measure:file=objects.csv"]


def as_options(ops):
    return [word for op in ops for word in ("--op", op)]


def image(*arguments, ops=(), output="out.tif", **launch):
    """The result, without its axes of length 1."""
    airy("image", *arguments, *as_options(ops), "-o", output, "--overwrite", **launch)
    return tifffile.imread(output).squeeze()


def converted(name, *options):
    """The TCZYX data, and its attributes."""
    airy("image", name, *options, "-o", "out.h5", "--overwrite")
    with h5py.File("out.h5") as file:
        return file["data"][:], dict(file["data"].attrs)


def refused(*arguments, **launch):
    """The message, once it is seen that nothing was left behind."""
    before = set(Path().rglob("*"))
    output = [] if "-o" in arguments else ["-o", "refused.tif"]
    message = airy("image", *arguments, *output, code=2, **launch).stderr
    assert set(Path().rglob("*")) == before
    assert message.count("\n") == 1, message
    return message


def blobs(shape, dtype="uint16"):
    rng = np.random.default_rng(3)
    smooth = ndimage.uniform_filter(rng.random(shape, np.float32), [1] * (len(shape) - 3) + [3] * 3)
    return (250 * smooth**3).astype(dtype)


def save_hyperstack(path, data, **options):
    """TCZYX, with voxels of 0.3 x 0.125 x 0.13 um and frames 2.5 s apart."""
    metadata = {"axes": "TZCYX", "unit": "um", "spacing": 0.3, "finterval": 2.5}
    options = {"resolution": (1 / 0.13, 8), "metadata": metadata} | options
    tifffile.imwrite(path, data.swapaxes(1, 2), imagej=True, **options)


def table(path="objects.csv"):
    assert Path(path).read_text().startswith("t,c,label,voxels,volume,z,y,x,mean,min,max,sum\n")
    return np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)
