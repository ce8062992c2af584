"""airy deconvolve as people run it: results, PSFs, ranks, tiles, memory, resume and refusals."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from conftest import airy, command, report, workers_of
from deconvolving import deconvolve, distance, save
from pictures import assert_projections
from scipy import ndimage, special

GAUSSIAN = ["--psf", "gaussian", "--sigma", "1x1.5x1.5"]
WIDEFIELD = ["--psf", "widefield", "--NA", 1.3, "--ni", 1.5]
REPORT = ["--report", "report.json"]


def noise(*shape):
    return np.random.default_rng(2).poisson(50, shape).astype("u2")


def slanted_psf(path="psf.tif", voxel=None):
    z, y, x = np.mgrid[-2:3, -3:4, -4:5]
    return save(path, np.exp(-(z**2 + y**2 + (x - z) ** 2) / 3).astype("f4"), voxel)


def test_a_specimen_that_crosses_the_edges_is_recovered():
    specimen = np.full((36, 64, 72), 20.0)
    specimen[12:20, :30, 20:26] = specimen[22:, 40:46, 30:] = 400
    specimen = ndimage.gaussian_filter(specimen, 1)
    inside = np.s_[8:-8, 12:-12, 12:-12]
    blurred = ndimage.gaussian_filter(specimen, (1, 1.5, 1.5))[inside]
    save("in.tif", (blurred + 100).astype("f4"))
    found = deconvolve("in.tif", *GAUSSIAN, "--background", 100, "--iterations", 60, *REPORT)
    assert distance(found, specimen[inside]) < 0.03 < distance(blurred, specimen[inside]) / 5
    assert distance(found[:, 0], specimen[inside][:, 0]) < 0.05
    divergence = report()["i_divergence"]
    assert len(divergence) == 60 and divergence[-1] < 1e-4 * divergence[0]


def test_far_from_the_edges_plain_richardson_lucy_is_the_textbooks():
    image, psf = noise(30, 40, 50), tifffile.imread(slanted_psf()).astype(float)
    psf, estimate = psf / psf.sum(), np.ones(image.shape)
    for _ in range(3):
        estimate *= ndimage.correlate(image / ndimage.convolve(estimate, psf), psf)
    found = deconvolve(
        save("in.tif", image), "--psf", "psf.tif", "--method", "rl", "--iterations", 3
    )
    inside = np.s_[10:-10, 15:-15, 20:-20]
    assert distance(found[inside], estimate[inside]) < 1e-6


def test_flux_is_kept():
    image = noise(9, 20, 23)
    found = deconvolve(save("in.tif", image), "--psf", slanted_psf(), "--edge", "periodic")
    assert found.sum(dtype=float) == pytest.approx(image.sum(), rel=2e-6)
    image = np.pad(image, 9)  # with free edges, if no light is near them
    found = deconvolve(save("in.tif", image), "--psf", "psf.tif")
    assert found.sum(dtype=float) == pytest.approx(image.sum(), rel=1e-3)


def test_the_widefield_psf_is_born_and_wolfs():
    save("in.tif", noise(3, 2, 9, 12)[None], (0.4, 0.11, 0.09))
    deconvolve("in.tif", *WIDEFIELD, "--lambda", "450,650", "--size", 19, "--save-psf", "psf.tif")
    found = tifffile.imread("psf.tif")
    assert found.shape == (5, 2, 17, 19)
    (q, dq), (t, dt) = special.roots_sh_legendre(80), special.roots_legendre(5)
    y, x = ((np.arange(-r, r + 1)[:, None] + t / 2) * um for r, um in ((8, 0.11), (9, 0.09)))
    radius, z = np.hypot(y[:, :, None, None], x), np.arange(-2, 3)[:, None] * 0.4
    for channel, k in enumerate(2 * np.pi / np.array([0.45, 0.65])):
        defocus = np.exp(-1j * k * q**2 * z * 1.3**2 / 3) * q * dq
        field = special.j0(k * 1.3 * radius[..., None] * q) @ defocus.T
        expected = np.einsum("yjxiz,j,i->zyx", abs(field) ** 2, dt, dt)
        assert distance(found[:, channel], expected / expected.sum()) < 1e-5


def test_a_measured_psf_is_prepared():
    bead = np.full((6, 9, 12), 100, "u2")
    bead[1, 3, 8] = bead[4, 3, 8] = 500  # the first is the origin, and the second out of reach
    bead[2, 3, 6], bead[1, 4, 8] = 200, 90
    options = ["--psf", save("bead.tif", bead), "--psf-background", "auto", "--save-psf", "psf.h5"]
    deconvolve(save("in.tif", noise(3, 8, 8)), *options)
    expected = np.zeros((5, 1, 5))
    expected[2, 0, 2], expected[3, 0, 0] = 0.8, 0.2
    with h5py.File("psf.h5") as file:
        np.testing.assert_allclose(file["data"][0, 0], expected, rtol=1e-7)


def test_slabs_agree_with_one_rank():
    options = ["--psf", slanted_psf(), "--tv", 0.004, "--iterations", 6, *REPORT]
    for planes in (11, 1):  # with one, ranks are idle
        save("in.tif", noise(planes, 40, 50))
        alone, divergence = deconvolve("in.tif", *options), report()["i_divergence"]
        np.testing.assert_array_equal(deconvolve("in.tif", *options, ranks=3), alone)
        assert report()["split"] == "slabs"
        np.testing.assert_allclose(report()["i_divergence"], divergence, rtol=1e-5)


def test_volumes_and_tiles_have_the_same_bits_on_any_ranks():
    data = noise(2, 10, 2, 60, 70) + (300 + 200 * np.sin(np.arange(70) / 3)).astype("u2")
    save("a.tif", data, (0.3, 0.1, 0.1)), save("b.tif", data[1, :, 1], (0.3, 0.1, 0.1))
    results = []
    for tile in ([], ["--tile", "7x31x24"]):
        line = ["a.tif", "b.tif", "--psf", slanted_psf(), "-o", "{name}-out.tif", "--overwrite"]
        airy("deconvolve", *line, *tile, "--threads", 3)
        results.append(tifffile.imread("a-out.tif"))
        airy("deconvolve", *line, *tile, "--threads", 1, ranks=2)
        np.testing.assert_array_equal(tifffile.imread("a-out.tif"), results[-1])
        np.testing.assert_array_equal(tifffile.imread("b-out.tif"), results[-1][1, :, 1])
    assert 0 < distance(*results) < 5e-3
    chosen = ["--channel", 1, "--time", 1, "--psf", slanted_psf("unused.tif"), "--psf", "psf.tif"]
    np.testing.assert_array_equal(deconvolve("a.tif", *chosen), results[0][1, :, 1])


@pytest.mark.skipif(bool(os.environ["AIRY_SANITIZE"]), reason="ASan has memory of its own")
def test_memory_is_bounded():
    def peak(*options):
        # A process starts with the peak of the one that forked it.
        line = command("deconvolve", "--psf", "psf.tif", "--iterations", 2, *options, *REPORT)
        subprocess.run(["sh", "-c", '"$@" -o out.tif --overwrite; exit', "-", *line], check=True)
        return report()["peak_memory_bytes"]

    slanted_psf(), save("in.tif", noise(40, 250, 300))
    base = peak(save("tiny.tif", noise(2, 4, 4)))
    assert peak("in.tif", "--tv", 0.002) - base < 32 * report()["padded_voxels"]
    assert peak("in.tif", "--memory", "16M") - base < 16 << 20
    tile, found = report()["tile"], tifffile.imread("out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert tile.startswith("40x") and tile in file.imagej_metadata["airy_settings"]
    peak("in.tif", "--tile", tile)
    np.testing.assert_array_equal(tifffile.imread("out.tif"), found)


@pytest.mark.parametrize(("volumes", "stopped_on", "resumed_on"), [(1, 2, None), (2, 2, 3)])
def test_a_run_stopped_in_mid_volume_resumes(volumes, stopped_on, resumed_on):
    save("in.tif", noise(volumes, 14, 1, 90, 100))
    iterations = 60 if os.environ["AIRY_SANITIZE"] else 400
    options = ["in.tif", "--psf", slanted_psf(), "--iterations", iterations, "--threads", 1]
    line = ["deconvolve", *options, "-o", "resumed.tif", *REPORT]
    pause, checkpoints = 0.02, Path("resumed.tif.partial.checkpoint")
    while len(list(checkpoints.glob("*"))) < volumes:  # a signal may precede the first iteration
        Path("resumed.tif.partial").unlink(missing_ok=True)
        started = command(*line, "--overwrite", ranks=stopped_on)
        with subprocess.Popen(started, stderr=subprocess.PIPE) as process:
            while not Path("resumed.tif.partial").exists():
                assert process.poll() is None
                time.sleep(0.001)
            time.sleep(pause := 2 * pause)
            os.kill(workers_of(process)[-1], signal.SIGUSR1)
            assert process.wait() == 75, process.stderr.read()
    line.append("--resume")
    saved = (checkpoints / "0").read_bytes()
    (checkpoints / "0").write_bytes(saved[:-1] + bytes([saved[-1] ^ 1]))
    assert "damaged" in airy(*line, code=2).stderr
    (checkpoints / "0").write_bytes(saved)
    airy(*line, ranks=resumed_on)
    assert 0 < report()["resumed_from"] < volumes * iterations
    assert not list(Path().glob("*.partial*"))
    np.testing.assert_array_equal(tifffile.imread("resumed.tif").squeeze(), deconvolve(*options))


def test_the_op_in_a_chain_gives_the_commands_bits():
    save("in.tif", noise(2, 7, 2, 30, 34), (0.3, 0.1, 0.1))
    airy("image", "in.tif", "--op", "flip", "-o", "flipped.tif")
    line = ["--psf", slanted_psf(), "--background", "10,20", "--tv", 0.002, "--iterations", 5]
    expected = deconvolve("flipped.tif", *line)[:, ::-1]
    op = "deconvolve:psf=psf.tif,background=10,20,tv=0.002,iterations=5"
    chain = ["image", "in.tif", "--op", "flip", "--op", op, "--op", "flip", "--overwrite"]
    airy(*chain, "-o", "chain.tif")
    np.testing.assert_array_equal(tifffile.imread("chain.tif"), expected)
    airy(*chain, "--time", 1, "--channel", 1, "-o", "chain.tif", ranks=2)
    np.testing.assert_array_equal(tifffile.imread("chain.tif"), expected[1, :, 1])

    keys = "psf: widefield, NA: 1.3, ni: 1.5, lambda: [450, 600], size: 9, tile: [7, 16, 20]"
    Path("chain.yaml").write_text(f"ops:\n- deconvolve: {{{keys}}}")
    airy("image", "in.tif", "--pipeline", "chain.yaml", "-o", "chain.tif", "--overwrite")
    line = [*WIDEFIELD, "--lambda", "450,600", "--size", 9, "--tile", "7x16x20"]
    np.testing.assert_array_equal(tifffile.imread("chain.tif"), deconvolve("in.tif", *line))
    refusal = airy("image", "in.tif", "--op", f"{op},edge=round", "--dry-run", code=2).stderr
    assert "edge is 'round'" in refusal


def test_the_example_runs_and_is_plotted():
    example = airy("deconvolve", "--help").stdout.split("airy deconvolve ")[-1]
    words = [word.replace("inputs", os.environ["AIRY_EXAMPLES"]) for word in example.split()]
    airy("deconvolve", *words, "--plot", "plot.png")
    with tifffile.TiffFile("sharp.tif") as file:
        assert file.asarray().max() > 5 * tifffile.imread(words[0]).max()
        assert file.imagej_metadata["spacing"] == 0.25
    assert_projections("plot.png", tifffile.imread(words[0]), tifffile.imread("sharp.tif"))


def test_bad_input_is_refused_with_its_cause():
    image = noise(4, 10, 12).astype("f4")
    save("in.tif", image, (0.3, 0.1, 0.1)), save("plain.tif", image), slanted_psf()
    save("dark.tif", -image), save("several.tif", noise(2, 3, 1, 3, 3))
    slanted_psf("coarse.tif", (0.3, 0.1, 0.103))
    sizes = {"axes": "ZYX", "PhysicalSizeX": 0.1, "PhysicalSizeY": 0.1}
    tifffile.imwrite("flat.ome.tif", image, photometric="minisblack", metadata=sizes)
    image[2, 3, 4] = np.nan
    save("nan.tif", image)
    save("large.tif", noise(20, 100, 100))
    model = "--psf widefield --NA 1.4 --lambda 500 --ni"
    before = set(Path().iterdir())
    for line, cause in {
        "in.tif": "PSF is missing",
        "nan.tif --psf psf.tif": "nan.tif has NaN at t=0 c=0 z=2 y=3 x=4",
        "in.tif --psf nan.tif": "nan.tif has NaN",
        "in.tif --psf dark.tif": "dark.tif: the PSF has no value above 0",
        "in.tif --psf several.tif": "several.tif has 2 volumes",
        "in.tif --psf psf.tif --psf psf.tif": "1 channel, but there are 2 PSFs",
        "in.tif --psf coarse.tif": "0.103 um along x.*--ignore-psf-voxel",
        "in.tif --psf plain.tif": "background of 49,.*--psf-background",
        f"in.tif {model} 1.33": "NA is 1.4.*1.33",
        f"in.tif {model} 1.5 --size 20": "size is 20, expected an odd",
        f"plain.tif {model} 1.5": "calibrated.*--voxel",
        "plain.tif --psf gaussian --sigma 0.2um": "sigma in um needs a calibrated.*--voxel",
        f"flat.ome.tif {model} 1.5": "size along z is unknown.*--voxel",
        "flat.ome.tif --psf psf.tif --tv 0.002": "total variation.*along z.*--voxel",
        "in.tif --psf widefield --NA 1.4 --ni 1.5": "needs --lambda",
        "in.tif --psf psf.tif --sigma 2": "--sigma applies only to --psf gaussian",
        "in.tif --psf psf.tif --background -1": "--background is '-1'",
        "in.tif --psf psf.tif --background 1,2": "2 backgrounds",
        "in.tif --psf psf.tif --tv -0.1": "tv is '-0.1'",
        "in.tif --psf psf.tif --tv 0.22": "0.22, expected below 0.2143",
        "in.tif --psf psf.tif --iterations 0": "iterations is '0'",
        "in.tif --psf psf.tif --edge periodic --tile 4": "tiles need free edges",
        "in.tif --psf psf.tif --save-psf psf.tif": "would replace the input",
        "in.tif --psf psf.tif --memory 10K": "even in tiles of .* needs",
        "large.tif --psf psf.tif --memory 3M --edge periodic": r"\d ranks .* would do",
        "large.tif --psf psf.tif --memory 3M --tile 100": r"--tile 20x\d+x\d+ would do",
    }.items():
        message = airy("deconvolve", *line.split(), "-o", "out.tif", code=2).stderr
        assert re.search(cause, message) and message.count("\n") == 1, message
        assert set(Path().iterdir()) == before
    deconvolve("in.tif", "--psf", "coarse.tif", "--ignore-psf-voxel")
    deconvolve("in.tif", "--psf", "plain.tif", "--psf-background", 0, "--psf-origin", "peak")
