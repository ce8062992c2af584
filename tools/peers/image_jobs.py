"""The jobs that airy image is timed on, and their peers.

As a program it is a script of a user: image_jobs.py JOB PEER CORES makes peer.tif or peer.zarr. So
each library but NumPy, OpenCV and tifffile is imported only by the peers that use it.
"""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import cv2
import numpy as np
import tifffile

Array = Any
Peer = Callable[[Array], Array]
EDGE = {"borderType": cv2.BORDER_REPLICATE}
KERNEL = np.random.default_rng(2).random((3, 5, 5), np.float32)
WIDE_KERNEL = np.random.default_rng(2).random((1, 41, 41), np.float32)
TURN = np.array([[0.96, 0.28, -60], [-0.28, 0.96, 80]])


@dataclass
class Job:
    ops: str
    peers: list[Peer]
    goal: float = 3  # from file to file
    shape: tuple[int, ...] = (100, 512, 640)
    kind: str = "uint16"  # or another type, mask, labels or smooth
    memory_goal: float = 0
    source: str = "in.tif"
    voxel_um: tuple[float, float, float] = (0, 0, 0)


def sitk() -> Array:
    itk = import_module("SimpleITK")
    itk.ProcessObject.SetGlobalDefaultNumberOfThreads(cv2.getNumThreads())
    return itk


def diplib() -> Array:
    dip = import_module("diplib")
    dip.SetNumberOfThreads(cv2.getNumThreads())
    return dip


def each(fill: Callable[..., Any], dtype: Array, *arrays: Array, shape: Array = None) -> Array:
    """Calls fill(plane..., dst=plane of the result) on threads, which OpenCV lets run at once."""
    out = np.empty((len(arrays[0]), *(shape or arrays[0].shape[1:])), dtype)
    with ThreadPoolExecutor(cv2.getNumThreads()) as pool:
        list(pool.map(lambda i: fill(*(a[i] for a in arrays), dst=out[i]), range(len(out))))
    return out


def planes(
    fill: Callable[..., Any], dtype: Array = None, shape: Array = None, **keys: object
) -> Peer:
    return lambda a: each(partial(fill, **keys), dtype or a.dtype, a, shape=shape)


def along_z(fill: Callable[..., Any], a: Array) -> Array:
    """In place, on each row's z-x section."""
    each(lambda section, dst: fill(section, dst=section), bool, a.swapaxes(0, 1), shape=(0,))
    return a


def separable(a: Array, z: Array, y: Array, x: Array) -> Array:
    def in_plane(plane: Array, dst: Array) -> None:  # quicker from floats than from uint16
        cv2.sepFilter2D(plane.astype(np.float32), -1, x, y, dst, **EDGE)

    flat = each(in_plane, np.float32, a)
    return along_z(
        partial(cv2.sepFilter2D, ddepth=-1, kernelX=np.ones(1, z.dtype), kernelY=z, **EDGE), flat
    )


def gaussian(a: Array, sigma: float) -> Array:
    bell = cv2.getGaussianKernel(2 * int(4 * sigma + 0.5) + 1, sigma, cv2.CV_32F)
    return separable(a, bell, bell, bell)


def morph(fill: Callable[..., Any], radius: int) -> Peer:
    side = 2 * radius + 1
    flat = planes(fill, kernel=np.ones((side, side), np.uint8))
    return lambda a: along_z(partial(fill, kernel=np.ones((side, 1), np.uint8)), flat(a))


def mean(a: Array, side: int) -> Array:
    flat = planes(cv2.boxFilter, np.float32, ddepth=cv2.CV_32F, ksize=(side, side), **EDGE)(a)
    return along_z(partial(cv2.blur, ksize=(1, side), **EDGE), flat)


def simple(name: str, *arguments: object, real: bool = False) -> Peer:
    def run(a: Array) -> Array:
        itk = sitk()
        source = itk.GetImageFromArray(a.astype(np.float32) if real else a)
        return itk.GetArrayFromImage(getattr(itk, name)(source, *arguments))

    return run


def components(a: Array) -> Array:
    return import_module("cc3d").connected_components(a, out_dtype=np.uint32, binary_image=True)


def watershed(a: Array) -> Array:
    flags = {"high first", "labels"}
    return np.asarray(diplib().Watershed(a, connectivity=3, maxDepth=0, flags=flags))


def measure_all(a: Array) -> Array:
    features = ["Size", "Center", "Gravity", "Minimum", "Maximum", "Inertia", "Statistics"]
    diplib().MeasurementTool.Measure(a, a, [*features, "MinVal", "MaxVal", "Mass"])
    return a


def resample(a: Array) -> Array:
    def in_plane(plane: Array, dst: Array) -> None:
        cv2.resize(plane.astype(np.float32), (480, 384), dst)

    flat = each(in_plane, np.float32, a, shape=(384, 480))
    return cv2.resize(flat.reshape(len(a), -1), (384 * 480, 250)).reshape(250, 384, 480)


def turn_upright(a: Array) -> Array:
    """For each row's z-x section, in one bilinear step, which is coarser than airy's."""
    sine, cosine, step = np.sin(np.radians(32.8)), np.cos(np.radians(32.8)), 0.3 / 0.13
    size = int((a.shape[2] - 1) * cosine + (len(a) - 1) * step) + 1, int(639 * sine) + 1
    matrix = np.array([[cosine, step, 0], [sine, 0, 0]])

    def turn(section: Array, dst: Array) -> None:
        cv2.warpAffine(section.astype(np.float32), matrix, size, dst)

    return each(turn, np.float32, a.swapaxes(0, 1), shape=size[::-1]).swapaxes(0, 1)


def to_counts(a: Array) -> Array:
    return each(lambda p, dst: cv2.add(p, 0.0, dst, None, cv2.CV_16U), np.uint16, a)


def segment(a: Array) -> Array:
    smooth = gaussian(a, 2)
    return components(smooth > import_module("skimage.filters").threshold_otsu(smooth))


def otsu(a: Array) -> Array:
    return (
        cv2.threshold(a.reshape(-1, a.shape[2]), 0, 1, cv2.THRESH_OTSU)[1]
        .astype(np.uint8)
        .reshape(a.shape)
    )


def sobel_of_plane(plane: Array, dst: Array) -> None:
    along_y, along_x = (cv2.Sobel(plane, cv2.CV_32F, d, 1 - d, **EDGE) for d in (0, 1))
    cv2.magnitude(along_y, along_x, dst)


def deskew(a: Array) -> Array:
    size = (a.shape[2] + int(np.ceil(1.5 * (len(a) - 1))), a.shape[1])

    def shift(plane: Array, z: int, dst: Array) -> None:
        cv2.warpAffine(plane.astype(np.float32), np.array([[1, 0, 1.5 * z], [0, 1, 0]]), size, dst)

    return each(shift, np.float32, a, np.arange(len(a)), shape=size[::-1])


def turn_plane(plane: Array, dst: Array) -> None:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    matrix = TURN[::-1, [1, 0, 2]]
    cv2.warpAffine(
        plane.astype(np.float32), matrix, plane.shape[::-1], dst, flags, cv2.BORDER_REPLICATE
    )


def measure(a: Array) -> Array:
    itk = sitk()
    labels = itk.ConnectedComponent(itk.GetImageFromArray(a), True)
    itk.LabelStatisticsImageFilter().Execute(itk.GetImageFromArray(a), labels)
    return itk.GetArrayFromImage(labels)


def distance(a: Array) -> Array:
    return np.maximum(simple("SignedMaurerDistanceMap", False, False)((a == 0).view(np.uint8)), 0)


def project(a: Array) -> Array:
    return cv2.reduce(a.reshape(len(a), -1), 0, cv2.REDUCE_MAX).reshape(a.shape[1:])


def filter_by(kernel: Array) -> Peer:
    return planes(
        cv2.filter2D, np.float32, ddepth=cv2.CV_32F, kernel=kernel[0, ::-1, ::-1].copy(), **EDGE
    )


def opening(a: Array, radius: int) -> Array:
    return morph(cv2.dilate, radius)(morph(cv2.erode, radius)(a))


LARGE, FRAMES, BOX = (200, 512, 640), (30, 1, 1024, 1024), 2  # SimpleITK's sitkBox
BENCHMARKS = {
    "gaussian": Job("gaussian:sigma=3", [partial(gaussian, sigma=3)], 3, LARGE),
    "median": Job("median:radius=1", [simple("Median", [1] * 3)], 10, (100, 512, 576)),
    "segment": Job("gaussian:sigma=2 threshold:method=otsu label", [segment], 2, LARGE),
}
OPS = {
    "dog": Job("dog:sigma1=1,sigma2=2", [lambda a: gaussian(a, 1) - gaussian(a, 2)]),
    "convolve": Job(
        "convolve:kernel=kernel.tif",
        [lambda a: simple("Convolution", sitk().GetImageFromArray(KERNEL), real=True)(a)],
        shape=(20, 512, 640),
    ),
    "convolve2d": Job("convolve:kernel=wide.tif", [filter_by(WIDE_KERNEL)], shape=FRAMES),
    "laplace": Job("laplace", [simple("Laplacian", real=True)]),
    "laplace2d": Job(
        "laplace", [planes(cv2.Laplacian, np.float32, ddepth=cv2.CV_32F, **EDGE)], shape=FRAMES
    ),
    "sobel2d": Job("sobel", [planes(sobel_of_plane, np.float32)], shape=FRAMES),
    "mean": Job("mean:radius=2", [partial(mean, side=5)], memory_goal=2),
    "mean20": Job("mean:radius=20", [partial(mean, side=41)], memory_goal=2),
    "median2d": Job(
        "median:radius=2", [planes(cv2.medianBlur, ksize=5)], shape=FRAMES, memory_goal=1
    ),
    "median15": Job(
        "median:radius=15", [planes(cv2.medianBlur, ksize=31)], shape=FRAMES, kind="uint8"
    ),
    "erode": Job("erode:radius=1", [morph(cv2.erode, 1), simple("GrayscaleErode", [1] * 3, BOX)]),
    "dilate": Job("dilate:radius=10", [morph(cv2.dilate, 10)], kind="uint8"),
    "open": Job("open:radius=2", [partial(opening, radius=2)], kind="float32"),
    "close": Job("close:radius=2", [lambda a: morph(cv2.erode, 2)(morph(cv2.dilate, 2)(a))]),
    "tophat": Job("tophat:radius=5", [lambda a: a - opening(a, 5)]),
    "add": Job(
        "add:value=3",
        [lambda a: each(lambda p, dst: cv2.add(p, 3.0, dst, None, cv2.CV_32F), np.float32, a)],
        memory_goal=1,
    ),
    "clip": Job("clip:min=400,max=900", [lambda a: np.clip(a, 400, 900, dtype=np.float32)]),
    "convert": Job("convert:type=uint8", [planes(cv2.convertScaleAbs, np.uint8)], memory_goal=1),
    "project": Job("project", [project, simple("MaximumProjection", 2)], memory_goal=1),
    "bin": Job("bin:factor=2", [simple("BinShrink", [2] * 3, real=True)]),
    "deskew": Job("deskew:shift=1.5", [deskew]),
    "otsu": Job("threshold", [otsu], memory_goal=1),
    "fill_holes": Job("fill_holes", [simple("BinaryFillhole")], kind="mask"),
    "distance": Job("distance", [distance], shape=(50, 512, 640), kind="mask"),
    "distance2d": Job(
        "distance",
        [
            planes(
                cv2.distanceTransform,
                np.float32,
                distanceType=cv2.DIST_L2,
                maskSize=cv2.DIST_MASK_PRECISE,
            )
        ],
        shape=FRAMES,
        kind="mask",
    ),
    "label": Job("label", [components], kind="mask", memory_goal=3),
    "measure": Job("label measure:file=objects.csv", [measure], kind="mask"),
    "flip": Job("flip:axis=x", [planes(cv2.flip, flipCode=1)], memory_goal=1),
    "transpose": Job("transpose", [planes(cv2.transpose, shape=(640, 512))], memory_goal=1),
    "affine": Job(
        "affine:matrix=" + ",".join(map(str, TURN.flat)),
        [planes(turn_plane, np.float32)],
        memory_goal=2,
    ),
    "watershed": Job("watershed", [watershed], 3, (50, 256, 640), "smooth", memory_goal=5),
    "columns": Job(
        "measure:columns=all,file=objects.csv", [measure_all], kind="labels", memory_goal=4
    ),
    "resample": Job("resample:voxel=0.4x4x4", [resample], memory_goal=2, voxel_um=(1, 3, 3)),
    "upright": Job(
        "deskew:angle=32.8",
        [turn_upright],
        3,
        (100, 128, 640),
        memory_goal=1,
        voxel_um=(0.3, 0.13, 0.13),
    ),
}
BLUR = "gaussian:sigma=2 convert:type=uint16"
PACKED = {
    name: Job(BLUR, [lambda a: to_counts(gaussian(a, 2))], 2, source=source)
    for name, source in {"zarr": "in.ome.zarr", "hdf5": "in.h5"}.items()
}
JOBS = BENCHMARKS | OPS | PACKED


def open_store(path: str, **options: object) -> Array:
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": path}}
    return import_module("tensorstore").open(spec, **options).result()


def load(source: str) -> Array:
    if source == "in.h5":
        return import_module("h5py").File(source)["data"][...]
    if source == "in.ome.zarr":
        return open_store(f"{source}/0")[0, 0].read().result()
    return np.asarray(tifffile.memmap(source, mode="c"))  # cc3d takes no read-only array


def main(name: str, peer: str, cores: str) -> None:
    job = JOBS[name]
    cv2.setNumThreads(int(cores))
    result = job.peers[int(peer)](load(job.source))
    if job.source == "in.ome.zarr":
        schema = open_store(f"{job.source}/0").schema
        open_store("peer.zarr", schema=schema, create=True)[0, 0].write(result).result()
    else:
        tifffile.imwrite("peer.tif", result, photometric="minisblack")


if __name__ == "__main__":
    main(*sys.argv[1:])
