"""`airy export` and `airy dirty`, on the files of a tracked field."""

import os
import shutil
import subprocess
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from conftest import (
    JD,
    airy,
    error,
    has_casacore,
    header,
    open_strictly,
    report,
    simulate,
    visibilities,
    write_telescope,
)
from tracking import CENTRE, LIGHT_SPEED, field_sources, observe, write_layout, write_sources

EXPORT = ["export", "out.uvh5", "-o", "out.ms"]
with_casacore = pytest.mark.skipif(not has_casacore(), reason="this build has no casacore")


@pytest.fixture(autouse=True)
def tracked_field():
    write_layout(np.random.default_rng(1).uniform(-300, 300, (12, 3)) * [1, 1, 0.02])
    write_telescope("uniform")
    write_sources(field_sources(6, 1, polarised=True))
    observe(time={"start_time": JD, "integration_time": 1800, "Ntimes": 5})


def rewrite_with_pyuvdata(convention="sum"):
    """With flags and samples, which it compresses."""
    data = open_strictly()
    rng = np.random.default_rng(2)
    data.flag_array = rng.uniform(size=data.flag_array.shape) < 0.1
    data.nsample_array = rng.integers(1, 4, data.flag_array.shape).astype(float)
    data.pol_convention = convention
    data.reorder_blts("baseline")
    data.reorder_pols([3, 1, 0, 2])
    data.write_uvh5("out.uvh5", clobber=True)
    return data


@with_casacore
@pytest.mark.parametrize("convention", ["sum", "avg"])
def test_a_measurement_set_has_its_own_conventions_and_reads_back(convention):
    from casacore.tables import table
    from pyuvdata import UVData

    rows = Path("layout.csv").read_text().replace("A3 3", "A3 20")
    Path("layout.csv").write_text(rows)
    simulate()
    ours = rewrite_with_pyuvdata(convention)
    airy(*EXPORT)
    order = [list(ours.polarization_array).index(code) for code in (-5, -7, -8, -6)]
    factor = 2 if convention == "sum" else 1
    with table("out.ms", ack=False) as main:
        assert error(main.getcol("DATA"), factor * ours.data_array[..., order].conj()) < 1e-7
        assert np.array_equal(main.getcol("FLAG"), ours.flag_array[..., order])
        assert np.array_equal(main.getcol("WEIGHT"), ours.nsample_array[..., order].mean(1))
        assert np.array_equal(main.getcol("UVW"), -ours.uvw_array)
        assert np.array_equal(main.getcol("ANTENNA2"), ours.ant_2_array)
        assert np.array_equal(main.getcol("TIME"), (ours.time_array - 2400000.5) * 86400)
        assert set(main.getcol("INTERVAL")) == {1800}
        assert set(main.getcol("SCAN_NUMBER")) == {1}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        back = UVData.from_file("out.ms", ignore_single_chan=False)
    back.reorder_pols([list(back.polarization_array).index(c) for c in ours.polarization_array])
    assert error(back.data_array, factor * ours.data_array) < 1e-7
    assert np.array_equal(back.baseline_array, ours.baseline_array)
    assert np.array_equal(back.freq_array, ours.freq_array)
    # pyuvdata keeps the rows that no antenna has.
    places = back.telescope.antenna_positions[ours.telescope.antenna_numbers]
    assert np.abs(places - ours.telescope.antenna_positions).max() < 1e-6


def place_source(size, scale_arcsec, x, y):
    """4 Jy on a pixel, counted from 0."""
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---SIN", "DEC--SIN"], [*CENTRE.values()]
    wcs.wcs.crpix, wcs.wcs.cdelt = [size / 2 + 1] * 2, np.array([-1, 1]) * scale_arcsec / 3600
    place = wcs.wcs_pix2world([[x, y]], 0)[0]
    write_sources([[*place, 4]])
    simulate()
    return place


def brightest(path):
    with fits.open(path) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        image = file[0].data.squeeze()
        y, x = np.unravel_index(image.argmax(), image.shape)
        return WCS(file[0].header).celestial.wcs_pix2world([[x, y]], 0)[0], image.max()


@with_casacore
@pytest.mark.skipif(not shutil.which("wsclean"), reason="WSClean is not installed")
def test_wsclean_finds_a_source_at_its_place_and_flux():
    place = place_source(128, 100, 40, 95)
    airy(*EXPORT)
    line = "wsclean -j 1 -quiet -size 128 128 -scale 100asec -weight natural -name w out.ms"
    alone = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(line.split(), check=True, capture_output=True, env=alone)
    found, flux = brightest("w-dirty.fits")
    found[0] %= 360
    assert np.allclose(found, place, rtol=0, atol=1e-7)
    assert flux == pytest.approx(4, rel=5e-3)


@with_casacore
def test_an_export_replaces_only_a_measurement_set_and_only_if_asked():
    simulate()
    airy(*EXPORT, "--dry-run")
    assert not list(Path().glob("out.ms*"))
    airy(*EXPORT, "--report", "report.json", ranks=2)
    assert report()["rows"] == 5 * 78
    assert "--overwrite" in airy(*EXPORT, code=2).stderr
    Path("out.ms/old").touch()
    Path("out.ms.partial/killed").mkdir(parents=True)
    airy(*EXPORT, "--overwrite")
    assert [path.name for path in Path().glob("out.ms*")] == ["out.ms"]
    assert not Path("out.ms/old").exists()
    with h5py.File("out.uvh5", "r+") as file:
        file["Data/visdata"][7, 0, 0] = np.nan
    assert "row 7" in airy(*EXPORT, "--overwrite", code=2).stderr
    assert [path.parent.name for path in Path().glob("out.ms*/table.dat")] == ["out.ms"]
    Path("notes.ms").mkdir()
    assert "is no Measurement Set" in airy(*EXPORT[:3], "notes.ms", "--overwrite", code=2).stderr
    assert "--resume" in airy(*EXPORT, "--resume", code=2).stderr


def dirty(size, scale_arcsec, *options, output="out.fits", **launch):
    words = ["out.uvh5", "-o", output, "--size", size, "--scale", scale_arcsec, "--overwrite"]
    result = airy("dirty", *words, *options, **launch)
    if launch.get("code"):
        return result.stderr
    if output.endswith(".fits"):
        return fits.getdata(output, memmap=False)
    with h5py.File(output) as file:
        return file["image"][:]


def direct_image(size, scale_arcsec, halved=False):
    """And the mean amplitude, against which the tolerance counts."""
    xx, yy = (list(header("polarization_array")).index(code) for code in (-5, -6))
    with h5py.File("out.uvh5") as file:
        flags, samples = file["Data/flags"][:], file["Data/nsamples"][:]
    crosses = header("ant_1_array") != header("ant_2_array")
    weight = (samples[..., xx] * ~flags[..., xx] * ~flags[..., yy] * crosses[:, None]).ravel()
    values = weight * visibilities()[..., [xx, yy]].sum(-1).ravel() / weight.sum() / (1 + halved)
    uvw = np.multiply.outer(header("freq_array") / LIGHT_SPEED, header("uvw_array")).swapaxes(0, 1)
    north, west = (np.indices((size, size)) - size // 2) * np.radians(scale_arcsec / 3600)
    square = 1 - north**2 - west**2
    lmn = np.stack([-west, north, np.sqrt(np.maximum(square, 0)) - 1], -1)
    image = (np.exp(-2j * np.pi * lmn @ uvw.reshape(-1, 3).T) @ values).real
    return image * (square >= 0), np.abs(values).sum()


@pytest.mark.parametrize(
    ("size", "scale_arcsec", "tolerance", "precision"),
    [
        (50, 200, 1e-5, "single"),
        (38, 9000, 1e-3, "single"),
        (2, 60, 1e-4, "single"),
        (44, 1500, 2e-7, "double"),
    ],
)
def test_a_dirty_image_is_the_direct_sum(size, scale_arcsec, tolerance, precision):
    simulate()
    rewrite_with_pyuvdata("avg" if size == 38 else "sum")
    found = dirty(size, scale_arcsec, "--tolerance", tolerance, "--precision", precision)
    expected, amplitude = direct_image(size, scale_arcsec, halved=size == 38)
    assert found.dtype == ">f4"
    assert np.abs(found - expected).max() < tolerance * amplitude
    assert np.array_equal(found == 0, expected == 0)


@pytest.mark.parametrize("level", ["plain", "v3"])
def test_other_cpu_levels(level):
    simulate()
    launch = {"env": os.environ | {"AIRY_CPU_LEVEL": level}}
    expected, amplitude = direct_image(20, 900)
    assert np.abs(dirty(20, 900, **launch) - expected).max() < 1e-5 * amplitude


def test_a_source_shows_at_its_place_and_flux():
    place = place_source(128, 100, 40, 95)
    image = dirty(128, 100)
    found, flux = brightest("out.fits")
    assert np.allclose(found, place, rtol=0, atol=1e-9)
    assert flux == pytest.approx(4, rel=1e-3)
    assert fits.getval("out.fits", "BUNIT") == "JY/BEAM"
    assert np.array_equal(dirty(128, 100, output="out.h5"), image)
    words = ["out.uvh5", "-o", "out.fits", "--size", 128, "--scale", 100, "--resume"]
    assert "found finished" in airy("dirty", *words).stderr


def test_ranks_give_the_same_bits_and_slabs_the_same_image():
    simulate()
    alone = dirty(90, 600, "--threads", 2)
    assert np.array_equal(dirty(90, 600, "--threads", 1, ranks=3), alone)
    expected, amplitude = direct_image(90, 600)
    assert np.abs(dirty(90, 600, "--slabs", ranks=3) - expected).max() < 1e-5 * amplitude


def test_rows_go_in_batches_when_memory_is_short():
    observe(
        time={"start_time": JD, "integration_time": 60, "Ntimes": 60},
        freq={"start_freq": 1e8, "channel_width": 1e6, "Nfreqs": 10},
    )
    simulate()
    found = dirty(8, 300, "--memory", "2M", "--report", "report.json")
    assert report()["batches"] > 1
    expected, amplitude = direct_image(8, 300)
    assert np.abs(found - expected).max() < 1e-5 * amplitude


def test_what_a_dirty_image_refuses():
    simulate()
    assert "--size" in dirty(31, 60, code=2)
    assert "--slabs" in dirty(4096, 1, "--memory", "50M", code=2)
    assert "--precision double" in dirty(32, 60, "--tolerance", 1e-7, code=2)
    if "mpirun" in os.environ.get("AIRY_LACKS", ""):
        assert "without MPI" in dirty(32, 60, "--slabs", code=2)
    observe(polarization_array=["xx"])
    simulate()
    assert "out.uvh5: Header/polarization_array" in dirty(32, 60, code=2)
    observe(phase_center=None, sources={"catalog": "sky.txt"})
    write_sources(field_sources())
    simulate()
    assert "out.uvh5 is not phased" in dirty(32, 60, code=2)
    assert "out.uvh5 is not phased" in airy(*EXPORT, code=2).stderr
