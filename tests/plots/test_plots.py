"""Each command's --plot shows its output, the right way up, from inputs that have no symmetry."""

import numpy as np
import pytest
from conftest import airy, simulate, write_obsparam
from deconvolving import deconvolve, save
from imaging import image
from integrating import counts, run, write_poni
from pictures import (
    assert_integrate_plot,
    assert_optics_plot,
    assert_projections,
    assert_relax_plot,
    assert_vis_plot,
    read_panels,
)
from propagating import optic, run_system, write_system

PLOT = ["--plot", "out.png"]


def noise(*shape):
    return np.random.default_rng(2).uniform(10, 83, shape).astype("f4")


def test_x_runs_right_and_y_runs_up():
    """Needs no colour bar: the colours grow lighter with the value."""
    volume = np.zeros((2, 5, 8), "f4")
    volume[1, 4, 1] = 1
    image(save("in.tif", volume), *PLOT, ops=["clip:max=2"])
    (panel,) = read_panels("out.png")
    lightness = panel.pixels.sum(axis=-1)
    rows, columns = np.nonzero(lightness > lightness.min())
    centre = panel.x[columns].mean() / panel.size[0], panel.y[rows].mean() / panel.size[1]
    assert centre == pytest.approx((1.5 / 8, 4.5 / 5), abs=0.01)
    assert panel.bar[-1].sum() > panel.bar[0].sum()


@pytest.mark.parametrize("products", [["xx", "yy"], ["yx", "yy", "xx"], ["xy", "yy"]])
def test_vis(products):
    write_obsparam(polarization_array=products)
    simulate(*PLOT)
    assert_vis_plot("out.png", "out.uvh5")


@pytest.mark.parametrize("nodes", [[31, 20], [17, 12, 7]])
def test_relax(nodes):
    axes = len(nodes)
    with open("scene.yaml", "w") as scene:
        print(f"grid: {{nodes: {nodes}}}\nelectrodes:", file=scene)
        print(f"- {{potential: 7, point: {[4, 8, 3][:axes]}}}", file=scene)
        print(f"- {{potential: -2, point: {[13, 2, 2][:axes]}}}", file=scene)
    airy("relax", "scene.yaml", "-o", "out.npy", *PLOT)
    assert_relax_plot("out.png", np.load("out.npy"))


@pytest.mark.parametrize("sectors", [[], ["--azimuth-bins", 7]])
def test_integrate(sectors):
    write_poni()
    np.save("in", counts())
    run("in.npy", "--bins", 19, *sectors, *PLOT)
    assert_integrate_plot("out.png", "out.h5")


def test_optics():
    write_system(
        optic("CircularAperture", radius="1 m"),
        optic("Detector", pixelscale="50 mas", fov_pixels=12),
        source_offset_r="0.17 arcsec",
        source_offset_theta="25 deg",
    )
    assert_optics_plot("out.png", run_system(*PLOT)[0].data)


def test_deconvolve():
    blurred = noise(4, 9, 14)
    sharp = deconvolve(save("in.tif", blurred), "--psf", "gaussian", "--sigma", 0.8, *PLOT)
    assert_projections("out.png", blurred, sharp)


def test_image():
    smooth = image(save("in.tif", noise(3, 9, 14)), *PLOT, ops=["gaussian:sigma=0.5"])
    assert_projections("out.png", smooth)
