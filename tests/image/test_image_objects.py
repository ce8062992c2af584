"""The watershed, the ops on labels and all columns of measure, beside their definitions."""

import os

import numpy as np
import pytest
import tifffile
from conftest import airy, report
from imaging import blobs, image, refused, save_hyperstack
from scipy import ndimage

DEVICE = ["--device", os.environ["AIRY_DEVICE"]]
ON_CPU = os.environ["AIRY_DEVICE"] == "cpu"
VOXEL = np.array([0.3, 0.125, 0.13])
SPLITS = [([], None), (["--tile", "2x3x9", "--threads", 2], 3 if ON_CPU else None)]


def save(path, volume):
    tifffile.imwrite(path, volume, photometric="minisblack")


def plain_watershed(volume, above, tolerance=0, seeds=None):
    """Every pair of neighbours, in the manual's order."""
    values = volume.astype(float).ravel()
    order = [i for i in np.argsort(-values, kind="stable") if values[i] > above]
    rank = {i: place for place, i in enumerate(order)}
    parent, peak = list(range(values.size)), list(values)
    seed = list(np.zeros(values.size, int) if seeds is None else seeds.ravel())
    indices = np.pad(np.arange(values.size).reshape(volume.shape), 1, constant_values=-1)

    def root(i):
        while parent[i] != i:
            parent[i] = i = parent[parent[i]]
        return i

    for low in order:
        z, y, x = np.unravel_index(low, volume.shape)
        around = indices[z : z + 3, y : y + 3, x : x + 3].ravel().tolist()
        for high in sorted((i for i in around if rank.get(i, np.inf) < rank[low]), key=rank.get):
            a, b = root(low), root(high)
            stand_out = min(peak[a], peak[b]) - values[low] > tolerance
            if not (stand_out if seeds is None else seed[a] and seed[b]):
                parent[a], peak[b], seed[b] = b, max(peak[a], peak[b]), max(seed[a], seed[b])
    labels, numbers = np.zeros(values.size, np.uint32), {}
    for i in sorted(order):
        number = numbers.setdefault(root(i), len(numbers) + 1)
        labels[i] = number if seeds is None else seed[root(i)]
    return labels.reshape(volume.shape)


@pytest.mark.parametrize(
    ("shape", "dtype", "step", "above", "tolerance"),
    [
        ((9, 19, 23), "float32", 0, 25.5, 0),
        ((9, 19, 23), "float64", 0, 20, 9.5),
        ((7, 12, 40), "uint8", 12, 0, 0),  # of plateaus
        ((10, 17, 21), "int16", 6, -1, 2),
        ((1, 11, 290), "uint16", 30, -1, 0),
    ],
)
def test_the_watershed_is_its_definition(shape, dtype, step, above, tolerance):
    volume = blobs(shape, "float32")
    volume = (volume // step if step else volume).astype(dtype)
    save("in.tif", volume)
    expected = plain_watershed(volume, above, tolerance).squeeze()
    assert expected.max() > 5
    op = f"watershed:above={above},tolerance={tolerance}"
    for options, ranks in [*SPLITS, (["--memory", "400K"], None)][: 3 if ON_CPU else 2]:
        found = image("in.tif", *options, *DEVICE, ops=[op], ranks=ranks)
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("above", [None, 4])
def test_seeds_grow(above):
    volume = blobs((8, 18, 25)) // 8
    seeds = np.zeros(volume.shape, np.int16)
    seeds.flat[::311] = np.arange(12) % 9 * 100 + 7
    seeds[2:5, 3:9, 4:8] = 2
    save("in.tif", volume)
    save("seeds.tif", seeds)
    expected = plain_watershed(volume, -1 if above is None else above, seeds=seeds)
    op = "watershed:seeds=seeds.tif" + (f",above={above}" if above else "")
    for options, ranks in SPLITS:
        found = image("in.tif", *options, *DEVICE, ops=[op], ranks=ranks)
        np.testing.assert_array_equal(found, expected)
    assert "either seeds or a tolerance" in refused("in.tif", "--op", op + ",tolerance=1")
    save("seeds.tif", -seeds)
    assert "seeds.tif: watershed meets the value -" in refused("in.tif", "--op", op)


def test_touching_balls_are_parted_and_levels_are_reported():
    z, y, x = np.ogrid[:20, :22, :36]
    balls = sum((z - 10) ** 2 + (y - 11) ** 2 + (x - centre) ** 2 < 64 for centre in (11, 24)) > 0
    save_hyperstack("in.tif", np.uint16([[balls * 100 + 3], [balls * 50 + 7]]))
    options = ["in.tif", "--voxel", 1, "--report", "report.json", *DEVICE]
    assert image(*options, ops=["threshold", "label"]).max() == 1
    labels = image(*options, ops=["threshold", "distance", "watershed:tolerance=0.5"])
    np.testing.assert_array_equal(labels, [balls * (1 + (x > 17))] * 2)
    ops = ["gaussian:sigma=3", "watershed:above=otsu", "threshold:method=triangle"]
    assert image(*options, ops=ops[:2]).max() == 2
    smooth = report()["threshold_levels"]
    image(*options, ops=["threshold", "multiply:value=100", "add:value=3", *ops], ranks=2)
    np.testing.assert_allclose(report()["threshold_levels"][1::3], smooth[0], rtol=1e-5)
    assert report()["threshold_levels"][::3] == [3, 7] and smooth[1] < smooth[0]


def scattered_labels(shape):
    labels = ndimage.label(blobs(shape) > 52)[0]
    return np.where(labels, labels * 37 % 1009, 0).astype(np.uint16)


@pytest.mark.parametrize("border", ["keep", "drop", "drop_xy"])
def test_labels_are_filtered(border):
    labels = scattered_labels((9, 40, 45))
    save("in.tif", labels)
    counts = np.bincount(labels.ravel())
    kept = (counts >= 2) & (counts <= 9)
    for axis in {"keep": [], "drop": [0, 1, 2], "drop_xy": [1, 2]}[border]:
        kept[labels.take([0, -1], axis)] = False
    op = f"filter_labels:min_size=2,max_size=9,border={border}"
    options, ranks = SPLITS[border == "drop"]
    found = image("in.tif", *options, *DEVICE, ops=[op], ranks=ranks)
    np.testing.assert_array_equal(found, labels * kept[labels], strict=True)
    assert 0 < kept.sum() < (counts > 0).sum() - 5


@pytest.mark.parametrize(("voxel", "distance"), [((13, 13, 13), 65), ((30, 10, 15), 61)])
def test_labels_expand_to_the_lowest_of_the_nearest(voxel, distance):
    """Lengths are in hundredths of a um, so that ties are exact here."""
    labels = np.zeros((9, 24, 27), np.int16)
    rng = np.random.default_rng(2)
    labels.flat[rng.choice(labels.size, 25)] = rng.permutation(25) + 1
    save("in.tif", labels)
    places = np.indices(labels.shape).reshape(3, -1).T * voxel
    own = np.flatnonzero(labels)[np.argsort(labels[labels > 0])]
    squares = ((places[:, None] - places[own]) ** 2).sum(2)
    expected = np.where(squares.min(1) <= distance**2, labels.flat[own[squares.argmin(1)]], 0)
    size = "x".join(str(side / 100) for side in voxel)
    for options in [], ["--tile", "4x5x11"]:
        ops = [f"expand_labels:distance={distance / 100}"]
        found = image("in.tif", "--voxel", size, *options, *DEVICE, ops=ops)
        np.testing.assert_array_equal(found, expected.reshape(labels.shape), strict=True)


@pytest.mark.parametrize(("depth", "dtype"), [(9, "uint32"), (1, "float32")])
def test_all_columns(depth, dtype):
    labels = scattered_labels((depth, 50, 45))
    values = (blobs(labels.shape, float) + (4e9 if dtype == "uint32" else -20)).astype(dtype)
    save_hyperstack("in.tif", labels[None, None])
    save("values.tif", values)
    expected = []
    for label in np.unique(labels)[1:]:
        at, own = np.argwhere(labels == label), values[labels == label].astype(float)
        spread = np.linalg.eigvalsh(np.cov((at * VOXEL).T, bias=True))[::-1].clip(0)
        axes = np.sqrt(20 * spread) if depth > 1 else np.sqrt(16 * spread[[0, 1, 1]])
        centre = np.average(at * VOXEL, 0, own)
        expected.append([own.std(), *centre, *at.min(0), *at.max(0) + 1, *axes])
    texts = []
    for options, ranks in SPLITS:
        ops = ["measure:file=all.csv,intensity=values.tif,columns=all", "measure:file=few.csv"]
        airy("image", "in.tif", *options, *DEVICE, *(f"--op={op}" for op in ops),
             "-o", "out.tif", "--overwrite", ranks=ranks)  # fmt: skip
        with open("all.csv") as file:
            texts.append(file.read())
    heading = "mean,min,max,sum,std,wz,wy,wx,z0,y0,x0,z1,y1,x1,major,middle,minor\n"
    assert texts[0] == texts[1] and heading in texts[0]
    rows, few = (np.loadtxt(name, delimiter=",", skiprows=1) for name in ("all.csv", "few.csv"))
    np.testing.assert_allclose(rows[:, 12:], expected, rtol=1e-6, atol=1e-7)
    np.testing.assert_array_equal(rows[:, :8], few[:, :8])
