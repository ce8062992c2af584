"""The elements and settings that the reference cases lack, beside POPPY."""

import contextlib

import numpy as np
import poppy
import pytest
import yaml
from astropy import units
from conftest import error
from propagating import propagate

poppy.conf.use_multiprocessing = False
CIRCLE = "{optic: CircularAperture, radius: 0.9 m}"
COMA = (
    "{optic: ZernikeWFE, radius: 1 m, coefficients: [0 nm, 90 nm, 0 nm, 0 nm, 40 nm, 0 nm, 70 nm]}"
)
STOP = "{optic: CircularAperture, radius: 0.8 m, shift_y: 0.05 m}"
PUPILS = [
    "{optic: HexagonAperture, side: 0.9 m, rotation: 10 deg}",
    "{optic: HexagonAperture, flattoflat: 1.3 m, shift_x: 0.1 m}",
    "{optic: HexagonAperture, diameter: 1.7 m}",
    "{optic: RectangleAperture, rotation: 25 deg, shift_y: -0.2 m}",
    "{optic: SquareAperture, size: 1.1 m}",
    "{optic: MultiCircularAperture, segment_radius: 0.3 m, gap: 0.03 m}",
    "{optic: MultiCircularAperture, segment_radius: 0.15 m, rings: 2, segmentlist: [1, 8, 15]}",
    "{optic: MultiHexagonAperture, side: 0.2 m, rings: 2, center: true, rotation: 7 deg}",
    "{optic: GaussianAperture, fwhm: 0.7 m}",
    "{optic: ThinLens, radius: 0.9 m, nwaves: 0.7, reference_wavelength: 1.5 um}",
    CIRCLE + ", {optic: AsymmetricSecondaryObscuration, secondary_radius: 0.2 m}",
    CIRCLE + ", {optic: AsymmetricSecondaryObscuration, support_angle: [10 deg, 130 deg],"
    " support_width: [0.05 m, 0.11 m], support_offset_x: [0.1 m, -0.07 m],"
    " support_offset_y: [0 m, 0.13 m], secondary_radius: 0.3 m}",
    CIRCLE + ", {optic: InverseTransmission, opticslist: [{optic: SquareAperture, size: 0.5 m}]}",
    "{optic: InverseTransmission, opticslist: [{optic: CompoundAnalyticOptic, opticslist:"
    " [{optic: SquareAperture, size: 0.5 m}, {optic: SineWaveWFE, amplitude: 0.1 um}]}]}",
    "{optic: CompoundAnalyticOptic, mergemode: or, opticslist:"
    " [{optic: SquareAperture, size: 0.5 m, shift_x: 0.4 m},"
    " {optic: HexagonAperture, side: 0.3 m, shift_x: -0.5 m}]}",
]
LATER = [
    "{optic: CircularPhaseMask, radius: 0.1 arcsec, wavelength: 1.1 um}, " + STOP,
    "{optic: AnnularFieldStop, radius_inner: 0.2 arcsec, radius_outer: 1 arcsec}, " + STOP,
    "{optic: RectangularFieldStop, width: 0.4 arcsec, height: 1 arcsec, rotation: 30 deg}, " + STOP,
    "{optic: BandLimitedCoron, kind: linear, sigma: 3 1/arcsec}, " + STOP,
    "{optic: CoordinateInversion, axis: x}, " + STOP,
    "{optic: CoordinateInversion}",
    "{optic: Rotation, angle: 90 deg}, " + STOP,
    "{optic: Rotation, angle: 25 deg}",
]


def for_poppy(key, value):
    """POPPY takes plain numbers for angles and shifts, and quantities for the rest."""
    if isinstance(value, list):
        items = [
            make_optic(item) if key == "opticslist" else for_poppy(key, item) for item in value
        ]
        return units.Quantity(items) if key == "coefficients" else items
    with contextlib.suppress(TypeError):
        if isinstance(value, str):
            quantity = units.Quantity(value)
            plain = not value.endswith("m") or key.startswith(("shift", "support"))
            return quantity.value if plain else quantity
    return value


def make_optic(plane):
    keys = {key: for_poppy(key, value) for key, value in plane.items() if key != "optic"}
    if plane["optic"] == "InverseTransmission":
        keys = {"optic": keys["opticslist"][0]}
    return (vars(poppy.poppy_core) | vars(poppy))[plane["optic"]](**keys)


def compare(text, most=1e-9, normalize="first"):
    planes = yaml.safe_load(f"[{text}]")
    system = poppy.OpticalSystem(npix=64, pupil_diameter=2 * units.m, oversample=2)
    for plane in planes:
        made = make_optic(plane)
        if plane["optic"] in ("Rotation", "CoordinateInversion"):
            system.planes.append(made)
        else:
            (system.add_image if made.planetype.name == "image" else system.add_pupil)(made)
    system.add_detector(0.05, fov_pixels=24)
    last = {"optic": "Detector", "pixelscale": "50 mas", "fov_pixels": 24}
    expected = system.calc_psf(1e-6, normalize=normalize)[0].data
    assert (
        error(propagate(*planes, last, normalize=normalize, oversample=2), np.asarray(expected))
        < most
    )


@pytest.mark.parametrize("pupil", PUPILS)
def test_a_pupil(pupil):
    compare(f"{pupil}, {COMA}")


@pytest.mark.parametrize("planes", LATER)
def test_later_planes(planes):
    compare(f"{CIRCLE}, {COMA}, {planes}")


@pytest.mark.parametrize("normalize", ["exit_pupil", "last", "none"])
def test_a_normalization(normalize):
    compare(
        f"{CIRCLE}, {{optic: CircularOcculter, radius: 0.2 arcsec}}, {STOP}", normalize=normalize
    )
