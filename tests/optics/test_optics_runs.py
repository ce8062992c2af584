"""airy optics on ranks, across a kill, and in its files."""

import os
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import ROOT, airy, error, marked_units, report, run_until_a_commit, wait_after_kill
from pictures import assert_optics_plot
from propagating import open_verified, optic, run_system, write_system

PUPIL = [
    optic("CircularAperture", radius="1 m"),
    optic("ZernikeWFE", name="wfé", radius="1 m", coefficients=["0 nm", "9 nm", "0 nm", "70 nm"]),
]
STOP, BAND = (
    optic("CircularAperture", radius="0.8 m"),
    {"start": "1 um", "stop": "2 um", "count": 5},
)
DETECTOR = optic("Detector", pixelscale="70 mas", fov_pixels=[19, 22], oversample=3)
RELAY = [
    optic("QuadraticLens", f_lens="20 m"),
    optic("CircularOcculter", radius="0.2 arcsec", distance="20 m"),
    optic("Detector", pixelscale="5 um", fov_pixels=40, distance="0.1 mm"),
]
SYSTEMS = {
    "image": ([optic("ScalarTransmission", plane="image")], {"npix": 75, "normalize": "last"}),
    "quadrants": ([optic("IdealFQPM", wavelength="1.5 um"), STOP, DETECTOR], {"wavelength": BAND}),
    "vortex": ([optic("VortexMask", charge=2), STOP, DETECTOR], {"normalize": "exit_pupil"}),
    "sweep": (
        [DETECTOR],
        {"sweep": [{"wfé.shift_x": {"start": "0 m", "stop": "1 cm", "count": 9}}]},
    ),
    "fresnel": (RELAY, {"propagation": "fresnel", "wavelength": ["1 um", "1.1 um"]}),
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_ranks_and_threads_give_the_same_bits_and_slabs_agree(name):
    write_system(*PUPIL, *SYSTEMS[name][0], **SYSTEMS[name][1])
    expected = run_system("--threads", 1)
    for found in (run_system("--threads", 3), run_system(ranks=3)):
        assert [hdu.data.tobytes() for hdu in found] == [hdu.data.tobytes() for hdu in expected]
    for found, hdu in zip(run_system("--slabs", ranks=3), expected, strict=True):
        assert not hdu.is_image or error(found.data, hdu.data) < 1e-11


@pytest.mark.parametrize(("output", "ranks"), [("out.fits", (None, 3)), ("out.h5", (2, None))])
def test_a_killed_sweep_resumes_on_another_rank_count(output, ranks):
    sweep = [{"source_offset_r": {"start": "0 mas", "stop": "90 mas", "count": 1200}}]
    write_system(*PUPIL, DETECTOR | {"fov_pixels": 4}, npix=200, sweep=sweep)
    run = ["optics", "in.yaml", "-o", output, "--resume", "--report", "report.json"]
    with run_until_a_commit(*run, ranks=ranks[0]) as (process, workers):
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
        wait_after_kill(process)
    saved = marked_units(output)
    airy(*run, ranks=ranks[1])
    assert 0 < saved == report()["resumed_from"] < 1200
    assert "found finished" in airy(*run).stderr
    found = h5py.File(output)["psf"][:] if output == "out.h5" else open_verified(output)[0].data
    assert np.array_equal(found, run_system()[0].data)


def test_a_sweep_equals_its_points_and_both_formats_list_them():
    rows, bands = [["5 nm"], ["0 nm", "0.1 um"]], ["1 um", ["1.5 um", "2 um"], "3 um"]
    write_system(*PUPIL, DETECTOR, sweep=[{"wfé.coefficients": rows}, {"wavelength": bands}])
    found = run_system()
    airy("optics", "in.yaml", "-o", "out.h5")
    with h5py.File("out.h5") as file:
        assert np.array_equal(file["psf"], found[0].data)
        assert np.array_equal(file["det_samp"], found["DET_SAMP"].data)
        assert file.attrs["FOV_X"] == found[0].header["FOV_X"] == pytest.approx(22 * 0.07)
        expected = np.repeat([[5e-9, 0], [0, 1e-7]], 3, axis=0)
        assert file["sweep/wfé.coefficients"][:] == pytest.approx(expected, abs=1e-20)
        assert np.array_equal(found["SWEEP"].data.field(1), file["sweep/wavelength"])
    assert error(found["DET_SAMP"].data, found[0].data.reshape(6, 19, 3, 22, 3).sum((2, 4))) < 1e-14
    for point, psf in enumerate(found[0].data):
        wfe = PUPIL[1] | {"coefficients": rows[point // 3]}
        write_system(PUPIL[0], wfe, DETECTOR, wavelength=bands[point % 3])
        assert error(run_system()[0].data, psf) < 1e-14


def test_a_system_as_an_editor_saves_it_gives_the_same_result():
    write_system(*PUPIL, DETECTOR)
    expected, text = run_system()[0].data, Path("in.yaml").read_text()
    text = text.replace("1 um", "1µm").replace("70 mas", "7e1 mas / pix").replace("\n", "\r\n")
    Path("my système.yaml").write_text(text, encoding="utf-8-sig")
    assert np.array_equal(run_system(system="my système.yaml")[0].data, expected)


@pytest.mark.skipif("os.environ['AIRY_SANITIZE']")
def test_memory_is_under_two_wavefronts_a_thread_however_long_the_sweep():
    def peak_bytes(npix, points):
        sweep = [{"source_offset_r": {"start": "0 mas", "stop": "90 mas", "count": points}}]
        write_system(*PUPIL, optic("BandLimitedCoron"), STOP, DETECTOR, npix=npix, sweep=sweep)
        run_system("--threads", 2, "--report", "report.json")
        return report()["peak_memory_bytes"]

    least = peak_bytes(64, 4)
    wavefront, mask = 16 * 1024**2, 8 * 1024**2
    assert peak_bytes(512, 4) - least < 2 * 2 * wavefront + mask
    assert peak_bytes(64, 400) - least < 2e6


@pytest.mark.parametrize("name", ["telescope", "coronagraph", "relay"])
def test_an_example_runs_and_plots(name):
    found = run_system("--plot", "out.png", system=ROOT / "inputs" / "optics" / f"{name}.yaml")
    assert 0.5 < found[0].data.sum(axis=(-1, -2)).max() < 1
    assert_optics_plot("out.png", found[0].data)


def test_bench_times_three_systems():
    printed = airy("bench", "optics", "npix=128", "wavelengths=1", "--device", "cpu").stdout
    assert all(printed.count(f"{name} on cpu") == 2 for name in ("fft", "coronagraph", "fresnel"))


def test_a_long_band_is_quick_to_list_in_hdf5():
    write_system(PUPIL[0], npix=4, wavelength=BAND | {"count": 1500})
    airy("optics", "in.yaml", "-o", "out.h5", "--report", "report.json")
    with h5py.File("out.h5") as file:
        assert file.attrs["NWAVES"] == 1500 and file["psf"].attrs["WAVE1499"] == pytest.approx(2e-6)
    assert report()["seconds"] < 15
