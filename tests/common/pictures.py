"""Reads a --plot back, from its frames, colour bars and ticks, and compares it with the output.

Text is not read. A scale is fitted between the data and what is drawn, and then each tick must
stand at a round value of that scale.
"""

import colorsys
from dataclasses import dataclass

import h5py
import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree


@dataclass
class Panel:
    """Places count pixels from the frame's bottom left corner, with y rising."""

    pixels: np.ndarray  # [y][x][rgb], inside the frame
    x: np.ndarray  # [x], the places of those pixels' centres
    y: np.ndarray
    size: tuple  # the frame's width and height
    x_ticks: np.ndarray
    y_ticks: np.ndarray
    bar: np.ndarray | None = None  # [row][rgb], rising
    bar_ticks: np.ndarray | None = None  # as levels

    def levels(self):
        """Each pixel's height on the colour bar from 0 to 1, or NaN for white and for lines."""
        colours, which = np.unique(self.bar, axis=0, return_inverse=True)
        heights = (np.arange(len(self.bar)) + 1) / (len(self.bar) + 1)
        middles = np.bincount(which, heights) / np.bincount(which)
        _, nearest = KDTree(colours).query(self.pixels, distance_upper_bound=3)
        return np.append(middles, np.nan)[nearest]


def read_png(path):
    """[y][x][rgb], with the bottom row first."""
    with Image.open(path, formats=["PNG"]) as image:
        return np.asarray(image.convert("RGB"), int)[::-1]


def read_panels(path):
    pixels = read_png(path)
    black = pixels.max(axis=-1) == 0
    upright = ndimage.minimum_filter1d(black, 101, axis=0)
    panels = []
    for left, right in np.flatnonzero(upright.any(axis=0)).reshape(-1, 2):
        rows = np.flatnonzero(black[:, left + 1 : right].all(axis=1))
        bottom, top = rows[0], rows[-1]
        inside = pixels[bottom + 1 : top, left + 1 : right]

        def ticks(column, bottom=bottom, top=top):
            return np.flatnonzero(black[bottom : top + 1, column]) - 0.5

        if right - left < 50:
            panels[-1].bar = inside[:, 0]
            panels[-1].bar_ticks = ticks(right + 3) / (top - bottom)
            continue
        panels.append(
            Panel(
                pixels=inside,
                x=np.arange(1, right - left) + 0.5,
                y=np.arange(1, top - bottom) - 0.5,
                size=(right - left, top - bottom),
                x_ticks=np.flatnonzero(black[bottom - 3, left : right + 1]) + 0.5,
                y_ticks=ticks(left - 3),
            )
        )
    return panels


def assert_round(ticks, log=False):
    """Ticks are at decades, or at multiples of 1, 2 or 5 times a power of ten."""
    assert len(ticks) >= (1 if log else 2)
    step = 1
    if not log:
        spacing = np.diff(ticks).mean()
        steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(spacing))
        step = steps[np.abs(steps - spacing).argmin()]
    assert np.abs(ticks / step - np.round(ticks / step)).max() < 0.05, ticks


def assert_picture(panel, values, log=False, contours=False):
    """`values` is [y][x], with row 0 at the bottom, and NaN where the picture is white."""
    values = np.log10(values) if log else np.asarray(values, float)
    places = [
        at / side * (count - 1) if contours else at / side * count - 0.5
        for at, side, count in zip((panel.y, panel.x), panel.size[::-1], values.shape, strict=True)
    ]
    grid = np.array(np.meshgrid(*places, indexing="ij"))
    expected = ndimage.map_coordinates(values, grid, order=int(contours), mode="nearest")
    levels = panel.levels()
    if contours:
        judged = np.isfinite(levels)  # not the lines between bands
    else:
        clear = (np.abs(grid % 1 - 0.5) > 1e-6).all(axis=0)  # of the edge between two cells
        np.testing.assert_array_equal(np.isnan(levels[clear]), np.isnan(expected[clear]))
        judged = clear & np.isfinite(expected)
    assert judged.mean() > 0.3
    expected, levels = expected[judged], levels[judged]
    slope, offset = np.polyfit(expected, levels, 1)
    assert 0.8 < slope * (np.nanmax(values) - np.nanmin(values)) < 1.1
    assert np.abs(slope * expected + offset - levels).max() < (0.09 if contours else 0.01)
    if not contours:  # whose bands blur the fit
        assert_round((panel.bar_ticks - offset) / slope, log)


def place_points(panel, drawn, inset, x, y, log):
    """The places of points whose extremes are `inset` pixels within those of the drawn pixels."""
    rows, columns = np.nonzero(drawn)
    places = []
    for values, pixels, ticks, decades in (
        (x, panel.x[columns], panel.x_ticks, False),
        (np.log10(y) if log else y, panel.y[rows], panel.y_ticks, log),
    ):
        low, high = pixels.min() + inset, pixels.max() - inset
        per_pixel = np.ptp(values) / (high - low)
        assert_round(values.min() + (ticks - low) * per_pixel, decades)
        places.append(low + (values - values.min()) / per_pixel)
    return np.transpose(places), np.transpose([panel.x[columns], panel.y[rows]])


def farthest(points, others):
    """The largest distance, along any one axis, from one of the points to the nearest other."""
    return KDTree(others).query(points, p=np.inf)[0].max()


def assert_curve(panel, x, y, log=False):
    """A NaN breaks the curve."""
    joined = np.isfinite(y[:-1] + y[1:])
    ends = np.flatnonzero(joined)[:, None] + [0, 1]
    drawn = panel.pixels.min(axis=-1) < 200
    points, pixels = place_points(panel, drawn, 0, x[ends].ravel(), y[ends].ravel(), log)
    line = np.linspace(points[::2], points[1::2], 200).reshape(-1, 2)
    assert farthest(line, pixels) < 2.5 and farthest(pixels, line) < 2.5


def assert_scatter(panel, x, y, colour, log=False):
    """Each point is under a mark, and each mark is at a point of its colour."""
    levels = panel.levels()
    drawn = np.isfinite(levels)
    edges = np.flatnonzero(np.diff(drawn, prepend=False, append=False))
    half = (edges[1::2] - edges[::2]).min() / 2  # of a mark's side
    points, pixels = place_points(panel, drawn, half - 0.5, x, y, log)
    assert farthest(points, pixels) < 1.5
    assert_round(colour.min() + panel.bar_ticks * np.ptp(colour))
    weight = 100 * half  # so that a colour may be off by 1% of the bar
    coloured = np.c_[points, weight * (colour - colour.min()) / np.ptp(colour)]
    assert farthest(np.c_[pixels, weight * levels[drawn]], coloured) < half + 1


def assert_vis_plot(png, output):
    """The first time's |xx|, or its first product if it has no xx."""
    with h5py.File(output) as file:
        header = {name: file["Header"][name][()] for name in ("time_array", "uvw_array")}
        rows = header["time_array"] == header["time_array"].min()
        product = np.argmax(file["Header/polarization_array"][:] == -5)
        amplitude = np.abs(file["Data/visdata"][:][rows, :, product])
        mhz = file["Header/freq_array"][:] / 1e6
    length = np.linalg.norm(header["uvw_array"][rows], axis=1)
    (panel,) = read_panels(png)
    x, colour = np.meshgrid(length, mhz, indexing="ij")
    assert_scatter(panel, x.ravel(), amplitude.ravel(), colour.ravel(), log=True)


def assert_relax_plot(png, potential):
    (panel,) = read_panels(png)
    middle = potential[len(potential) // 2] if potential.ndim == 3 else potential
    assert_picture(panel, middle, contours=True)


def assert_integrate_plot(png, output, log=False):
    with h5py.File(output) as file:
        radial, rows = file["entry/results/radial"][:], file["entry/results/intensity"]
        curves = rows.ndim == 2 and len(rows) > 1  # they make one image
        first = rows[:] if curves else rows[0]
    first[..., ~first.any(0) if curves else first == 0] = np.nan  # an empty bin
    if curves and log:
        first = np.maximum(first, np.quantile(first[first > 0], 0.01))
    (panel,) = read_panels(png)
    if first.ndim == 1:
        assert_curve(panel, radial, first, log)
    else:
        assert_picture(panel, first, log)


def assert_optics_plot(png, psf):
    """Eight decades are shown."""
    (panel,) = read_panels(png)
    first = psf.reshape(-1, *psf.shape[-2:])[0]
    assert_picture(panel, np.maximum(first, 1e-8 * first.max()), log=True)


def assert_projections(png, *volumes):
    """A panel for each ZYX volume."""
    for panel, volume in zip(read_panels(png), volumes, strict=True):
        assert_picture(panel, volume.max(axis=0))


def assert_labels(png, volume):
    """Each label that the projection shows has a hue of its own, on a grey image."""
    pixels = np.asarray(Image.open(png).convert("RGB")).reshape(-1, 3)
    colours, counts = np.unique(pixels[np.ptp(pixels, axis=1) > 80], axis=0, return_counts=True)
    hues = np.array([colorsys.rgb_to_hsv(*colour)[0] for colour in colours / 255])
    for label in np.unique(volume.max(axis=0))[1:13]:
        assert counts[abs(hues - label * 0.6180339887 % 1) < 0.01].sum() > 10, label
    assert counts.sum() < len(pixels) / 2
