"""airy optics against closed forms, above all where POPPY is wrong or has no such element."""

import numpy as np
import pytest
from astropy.io import fits
from conftest import error, report
from propagating import optic, propagate, run_system, write_system
from scipy import optimize, special

ARCSEC = np.radians(1 / 3600)
LAMBDA_OVER_D = 1e-6 / 2 / ARCSEC
CIRCLE, IMAGE = optic("CircularAperture", radius="1 m"), optic("ScalarTransmission", plane="image")
BEAM = {"propagation": "fresnel", "npix": 128, "pupil_diameter": "8 mm", "beam_ratio": 0.25}


def detector(pixels, step=0.25):
    return optic(
        "Detector", pixelscale=f"{step * LAMBDA_OVER_D} arcsec", fov_pixels=pixels, oversample=1
    )


def places(count, middle=None):
    x = np.arange(count) - ((count - 1) / 2 if middle is None else middle)
    return x + 1j * x[:, None]


def test_a_circle_gives_the_airy_pattern_and_its_figures():
    star = {"source_offset_r": f"{LAMBDA_OVER_D / 4} arcsec", "source_offset_theta": "90 deg"}
    write_system(CIRCLE, detector(400, 0.1), npix=512, **star)
    psf = run_system("--report", "report.json")[0].data
    v = np.pi * abs(places(400) * 0.1 + 0.25)
    assert error(psf, np.pi / 4 * 0.1**2 * (2 * special.j1(v) / v) ** 2) < 3e-3

    def radius_holding(share):
        return optimize.brentq(
            lambda v: 1 - special.j0(v) ** 2 - special.j1(v) ** 2 - share, 0, 3.8
        )

    figures = {
        key: value[0] / LAMBDA_OVER_D for key, value in report().items() if type(value) is list
    }
    expected = {f"ee{n}_radius": radius_holding(n / 100) / np.pi for n in (50, 80)}
    expected |= {"fwhm": 1.029, "centroid_x": -0.25, "centroid_y": 0}
    assert figures == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("npix", "oversample"), [(64, 2), (45, 3), (37, 1), (50, 4)])
@pytest.mark.parametrize("mask", [optic("IdealFQPM", wavelength="1.3 um"), IMAGE])
def test_a_phase_mask_conserves_energy(npix, oversample, mask):
    ripple = optic("SineWaveWFE", amplitude="0.1 um", spatialfreq="2.3 1/m", rotation="20 deg")
    planes = [CIRCLE, ripple, mask, optic("ScalarTransmission", transmission=0.5), IMAGE]
    assert propagate(*planes, npix=npix, oversample=oversample).sum() == pytest.approx(0.25, 1e-12)


def test_an_odd_grid_comes_back_from_an_image_where_it_was():
    shape = optic(
        "RectangleAperture", width="1 m", height="0.6 m", shift_x="0.3 m", rotation="9 deg"
    )
    stop = optic("RectangularFieldStop", width="99 arcsec", height="99 arcsec")
    there_and_back = propagate(shape, stop, optic("ScalarTransmission"), npix=45, oversample=3)
    assert error(there_and_back, propagate(shape, npix=45)) < 1e-13


@pytest.mark.parametrize("charge", [2, 4, -6])
def test_a_vortex_nulls_a_star_and_passes_a_planet(charge):
    vortex, stop = optic("VortexMask", charge=charge), optic("CircularAperture", radius="0.9 m")
    offsets = [{"source_offset_r": ["0 mas", f"{12 * LAMBDA_OVER_D} arcsec"]}]
    keys = {"npix": 256, "oversample": 4, "sweep": offsets}
    star, planet = propagate(CIRCLE, vortex, stop, detector(128), **keys)
    clear = propagate(CIRCLE, stop, detector(128), **keys).max()
    assert star.max() < 1e-9 * clear and planet.max() == pytest.approx(clear, 0.15)


def test_a_grey_circle_has_its_exact_area_however_it_is_placed():
    circle = optic("CircularAperture", radius="0.6 m", shift_x="0.21 m", rotation="33 deg")
    amplitude = np.sqrt(propagate(circle, normalize="none"))
    assert amplitude.sum() / 32**2 == pytest.approx(np.pi * 0.36, 1e-12)
    assert (amplitude * places(64)).sum() / amplitude.sum() / 32 == pytest.approx(0.21, abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_a_gaussian_beam_follows_its_own_q_through_lenses(seed):
    rng = np.random.default_rng(seed)
    planes, q = [optic("GaussianAperture", w="1 mm")], 1j * np.pi * 1e-3**2 / 1e-6
    for _ in range(seed % 3):
        distance, focal_length = rng.uniform(0.5, 3), rng.choice([-9, 3, 6]) * rng.uniform(1, 2)
        planes.append(optic("QuadraticLens", distance=f"{distance} m", f_lens=f"{focal_length} m"))
        q = 1 / (1 / (q + distance) - 1 / focal_length)
    q += (distance := rng.uniform(0, 4))
    width = np.sqrt(-1e-6 / np.pi / (1 / q).imag)
    last = optic("Detector", distance=f"{distance} m", pixelscale=f"{width / 8} m", fov_pixels=32)
    expected = 2 / np.pi / 64 * np.exp(-2 * abs(places(32, 16) / 8) ** 2)
    assert error(propagate(*planes, last, **BEAM), expected) < 1e-3


def test_a_shifted_lens_takes_its_focus_along():
    lens = optic("QuadraticLens", f_lens="0.5 m", shift_x="0.1 mm")
    last = optic("Detector", distance="0.5 m", pixelscale="25 um", fov_pixels=65)
    psf = propagate(optic("GaussianAperture", w="1 mm"), lens, last, **BEAM)
    centre = (psf * places(65)).sum() / psf.sum() * 25e-6
    assert centre == pytest.approx(-1e-4, abs=1e-7)  # a focus is turned by 180 degrees


@pytest.mark.parametrize("npix", [128, 106])
def test_a_fresnel_focus_shows_a_star_where_fraunhofer_does(npix):
    star = {"source_offset_r": "60 arcsec", "source_offset_theta": "30 deg"}
    pupil, lens = optic("GaussianAperture", w="1 mm"), optic("QuadraticLens", f_lens="0.5 m")
    last = optic("Detector", distance="0.5 m", pixelscale=f"{10 * ARCSEC * 0.5} m", fov_pixels=65)
    far = optic("Detector", pixelscale="10 arcsec", fov_pixels=65, oversample=1)
    expected = propagate(pupil, far, npix=npix, pupil_diameter="8 mm", **star)
    assert error(propagate(pupil, lens, last, **BEAM | {"npix": npix}, **star), expected) < 1e-4


@pytest.mark.parametrize(("npix", "oversample"), [(211, 1), (174, 2), (149, 3)])
@pytest.mark.parametrize(("precision", "most"), [("double", 1e-12), ("single", 1e-5)])
def test_a_grid_with_a_large_prime_factor_matches_numpy(npix, oversample, precision, most):
    t, opd = np.random.default_rng(4).uniform(0, 1, (2, npix, npix))
    header = fits.Header({"PUPLSCAL": 2 / npix, "BUNIT": "micron"})
    fits.writeto("t.fits", t, header)
    fits.writeto("opd.fits", opd, header)
    maps = optic("FITSOpticalElement", transmission="t.fits", opd="opd.fits")
    write_system(maps, IMAGE, npix=npix, oversample=oversample)
    field = np.fft.ifft2(t * np.exp(2j * np.pi * opd), [npix * oversample] * 2, norm="ortho")
    expected = np.fft.fftshift(abs(field) ** 2) / (t**2).sum()
    assert error(run_system("--precision", precision)[0].data, expected) < most


@pytest.mark.parametrize(("samples", "unit", "metres"), [(150, "nm", 1e-9), (333, "Microns", 1e-6)])
def test_a_resampled_map_gives_the_analytic_psf(samples, unit, metres):
    x = places(samples).real * 2.2 / samples
    header = fits.Header({"PUPLSCAL": 2.2 / samples, "BUNIT": unit})
    fits.writeto("opd.fits.gz", 80e-9 * np.sin(2 * np.pi * 2 * x) / metres, header)
    ripple = optic("SineWaveWFE", amplitude="80 nm", spatialfreq="2 1/m")
    found = propagate(CIRCLE, optic("FITSOpticalElement", opd="opd.fits.gz"), detector(64))
    assert error(found, propagate(CIRCLE, ripple, detector(64))) < 1e-4


def test_a_maps_scale_is_in_the_unit_and_card_of_its_plane():
    def through(plane, *, given=None, **cards):
        fits.writeto("t.fits", np.tri(16), fits.Header(cards), overwrite=True)
        mask = optic("FITSOpticalElement", transmission="t.fits", plane=plane, pixelscale=given)
        return propagate(CIRCLE, mask, CIRCLE, detector(8), npix=16)

    expected = through("pupil", given="1.25D-1 meters / pix")
    assert error(through("pupil", PIXELSCL=125, PIXUNIT="mm"), expected) < 1e-13
    expected = through("image", given="0.04 arcseconds")
    assert error(through("image", PUPLSCAL=0.1, PIXSCALE=0.04), expected) < 1e-13


def test_a_mirrors_surface_is_in_the_unit_of_its_header():
    fits.writeto("m.fits", np.eye(4) * 50e-9)
    fits.writeto("nm.fits", np.eye(4) * 50, fits.Header({"BUNIT": "nm"}))
    mirrors = (optic("ContinuousDeformableMirror", surface=f"{unit}.fits") for unit in ("m", "nm"))
    assert error(*(propagate(mirror, detector(16)) for mirror in mirrors)) < 1e-13


def test_an_mft_box_is_a_stop_even_if_its_mask_is_clear():
    box = {"method": "mft", "occulter_box": "0.3 arcsec"}
    masks = IMAGE, optic("RectangularFieldStop", width="9 arcsec", height="9 arcsec")
    assert error(*(propagate(CIRCLE, mask | box, CIRCLE) for mask in masks)) < 1e-13


def test_a_semianalytic_stop_is_dark_out_to_its_box():
    box = {"method": "semianalytic", "occulter_box": "0.4 arcsec"}
    stop = optic("RectangularFieldStop", width="0.3 arcsec", height="0.2 arcsec")
    unbounded = optic("CompoundAnalyticOptic", mergemode="or", opticslist=[stop])
    found = (propagate(CIRCLE, m | box, CIRCLE, detector(16)) for m in (stop, unbounded))
    assert error(*found) < 1e-13
