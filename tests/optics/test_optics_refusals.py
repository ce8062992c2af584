"""Bad systems exit 2, name their line, and leave nothing."""

from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from conftest import airy, snapshot

SYSTEM = """npix: 32
wavelength: [1 um, 2 um]
# more
planes:
  - {optic: CircularAperture, name: pupil, radius: 1 m}
  - {optic: ScalarTransmission}
  - {optic: Detector, pixelscale: 50 mas, fov_pixels: 16}
"""
KEY, MIDDLE, LAST = "# more", "ScalarTransmission", "Detector, pixelscale: 50 mas, fov_pixels: 16"


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        (KEY, "oversampling: 2", 3, "did you mean 'oversample'"),
        ("radius", "raduis", 5, "did you mean 'radius'"),
        ("CircularAperture", "CircularApperture", 5, "did you mean 'CircularAperture'"),
        ("radius: 1 m", "radius: 1", 5, "a length with its unit"),
        ("50 mas", "50 um", 7, "an angle with its unit"),
        ("radius: 1 m", "radius: -1 m", 5, "a positive value"),
        ("radius: 1 m", "inclination_x: 3 deg", 5, "not supported"),
        (MIDDLE, "FITSOpticalElement, opd: gone.fits", 6, "gone.fits: No such file"),
        (MIDDLE, "FITSOpticalElement, opd: bare.fits, opdunits: nm", 6, "no positive scale"),
        (MIDDLE, "FITSOpticalElement, opd: bare.fits, pixelscale: 0.1 m", 6, "has no unit"),
        (MIDDLE, "FITSOpticalElement, transmission: nan.fits", 6, "not finite at x = 2, y = 1"),
        (MIDDLE, "FITSOpticalElement, transmission: cut.fits", 6, "cut.fits"),
        (MIDDLE, "FITSOpticalElement, transmission: bare.fits, transmission_index: 1", 6, "layer"),
        (MIDDLE, "FITSOpticalElement, transmission: sky.fits", 6, "PIXUNIT 'arcsec'"),
        (
            MIDDLE,
            "FITSOpticalElement, plane: image, transmission: sky.fits, opd: nm.fits",
            6,
            "has the scale 0.2, but the transmission has 0.1",
        ),
        ("fov_pixels: 16", "fov_pixels: '1,024'", 7, "a number with no comma"),
        (KEY, "weight: [1, 2, 3]", 3, "one for each of 2 wavelengths"),
        (KEY, "sweep: [{pupil.radius: [1 m, 0.9 m], pupil.shift_x: [0 m]}]", 3, "expected 2"),
        (KEY, "sweep: [pupli.radius: [1 m]]", 3, "names no optic"),
        (KEY, "sweep: [pupil.radius: [1 m, 2 deg]]", 3, "a length with its unit"),
        (KEY, "sweep: [pupil.radius: {start: 1 m, stop: 0 m, count: 9999999}]", 3, "positive"),
        (MIDDLE, "FITSOpticalElement, transmission: huge.fits", 6, "huge.fits is cut short"),
        ("fov_pixels: 16", "fov_pixels: 16, oversample: 1e15", 7, "over 2^24 samples"),
        ("fov_pixels: 16", "fov_pixels: 16, oversample: 1e6", 1, "more memory than there is"),
        ("fov_pixels: 16", "fov_pixels: 67", 7, "alias"),
        (KEY, "source_offset_r: 1.7 arcsec", 3, "alias"),
        (LAST, "ScalarTransmission, plane: image", 7, "varies with the wavelength"),
        ("radius: 1 m", "radius: 1 mm, gray_pixel: false, pad_factor: 900", 5, "pupil is dark"),
        (MIDDLE, "CircularAperture, shift_x: 2.5 m", 6, "the pupil is dark"),
        (MIDDLE, "HexagonAperture, side: 1 m, diameter: 1 m", 6, "more than one of side"),
        (MIDDLE, "SecondaryObscuration, support_width: -1 cm", 6, "0 or more"),
        (MIDDLE, "FITSOpticalElement, opd: bare.fits, rotation: 3 deg", 6, "not supported"),
        (MIDDLE, "FITSOpticalElement, transmission: bare.fits, opdunits: nm", 6, "but no opd"),
        (MIDDLE, "InverseTransmission, opticslist: [{optic: ThinLens, plane: image}]", 6, "holds"),
        (KEY, "sweep: [oversample: [2, 3]]", 7, "oversample fixed"),
        (MIDDLE, "QuadraticLens", 6, "needs 'propagation: fresnel'"),
        (MIDDLE, "CircularOcculter", 7, "pupil"),
        (KEY, "propagation: fresnel", 7, "a length with its unit"),
        ("npix: 32", "npix: 0", 1, "2 to 1048576"),
    ],
)
def test_a_bad_system(old, new, line, message):
    values = np.ones((40, 40))
    fits.writeto("bare.fits", values)
    Path("cut.fits").write_bytes(Path("bare.fits").read_bytes()[:6000])
    huge = Path("bare.fits").read_bytes().replace(b"%20d" % 40, b"%20d" % 2**31)
    Path("huge.fits").write_bytes(huge)
    fits.writeto("sky.fits", values, fits.Header({"PIXELSCL": 0.1, "PIXUNIT": "arcsec"}))
    fits.writeto("nm.fits", values, fits.Header({"PIXELSCL": 0.2, "BUNIT": "nm"}))
    values[1, 2] = np.nan
    fits.writeto("nan.fits", values, fits.Header({"PIXELSCL": 0.1}))
    Path("in.yaml").write_text(SYSTEM.replace(old, new))
    before = snapshot()
    found = airy("optics", "in.yaml", "-o", "out.fits", code=2).stderr
    assert f"in.yaml:{line}" in found and message in found and found.count("\n") == 1
    assert snapshot() == before


def test_a_fresnel_detector_must_fit_the_grid():
    Path("in.yaml").write_text(
        SYSTEM.replace("50 mas", "1 m") + "propagation: fresnel\nbeam_ratio: 0.5"
    )
    found = airy("optics", "in.yaml", "-o", "out.fits", code=2, ranks=2).stderr
    assert "in.yaml:7" in found and "the grid there spans 4 m" in found and found.count("\n") == 1


def test_intermediates_need_one_wavelength():
    Path("in.yaml").write_text(SYSTEM)
    assert (
        "one wavelength"
        in airy("optics", "in.yaml", "-o", "a.h5", "--intermediates", code=2).stderr
    )


@pytest.mark.parametrize(
    ("middle", "message"),
    [
        ("ThinLens, nwaves: 9", "phase steps"),
        ("FITSOpticalElement, opd: a.fits, opdunits: rad, pixelscale: 6.25 cm", "steps of 1.5 pi"),
        (
            "CircularOcculter, method: semianalytic, occulter_box: 0.5 arcsec}\n  - {optic: "
            + MIDDLE,
            "cut off",
        ),
    ],
)
def test_doubtful_sampling_gets_a_warning(middle, message):
    fits.writeto("a.fits", np.indices((32, 32))[0] * 1.5 * np.pi)
    Path("in.yaml").write_text(SYSTEM.replace(MIDDLE, middle))
    assert message in airy("optics", "in.yaml", "-o", "out.fits").stderr


@pytest.mark.parametrize("packed", [False, True])
def test_an_undefined_pixel_is_not_taken_for_a_number(packed):
    values = np.random.default_rng(1).uniform(1, 9, (40, 40)).astype("f4" if packed else "i2")
    values[3, 5] = np.nan if packed else -99
    image = (
        fits.CompImageHDU(values) if packed else fits.ImageHDU(values, fits.Header({"BLANK": -99}))
    )
    image.writeto("map.fits")
    element = "FITSOpticalElement, transmission: map.fits, pixelscale: 5 cm"
    Path("in.yaml").write_text(SYSTEM.replace(MIDDLE, element))
    assert "not finite at x = 5, y = 3" in airy("optics", "in.yaml", "-o", "a.h5", code=2).stderr


@pytest.mark.parametrize("key", [b"ZTILE1", b"ZTILE2"])
def test_a_compressed_map_with_an_empty_tile_is_refused(key):
    fits.CompImageHDU(np.ones((40, 40), "i2")).writeto("map.fits")
    data = bytearray(Path("map.fits").read_bytes())
    at = data.index(key) + 10
    data[at : at + 20] = b"0".rjust(20)
    Path("map.fits").write_bytes(data)
    element = "FITSOpticalElement, transmission: map.fits, pixelscale: 5 cm"
    Path("in.yaml").write_text(SYSTEM.replace(MIDDLE, element))
    assert f"{key.decode()} is 0" in airy("optics", "in.yaml", "-o", "a.h5", code=2).stderr
