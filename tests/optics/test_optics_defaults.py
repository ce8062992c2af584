"""Systems that leave their grids to airy, against radial integrals and closed forms."""

import numpy as np
import pytest
import radial_optics as radial
from astropy.io import fits
from conftest import airy, error, report
from propagating import optic, run_system, write_bare
from radial_optics import TO_FOCUS, lens, nodes, travel
from scipy import special

CIRCLE = optic("CircularAperture", radius="1 m")
UNIT = 0.5e-6  # lambda / D, in radians
FRESNEL = {"propagation": "fresnel"}


def circle(radius, **more):
    return optic("CircularAperture", radius=f"{radius} m", **more)


def angle(units):
    return f"{units * UNIT} rad"


def detector(pixels, step=0.25):
    return optic("Detector", pixelscale=angle(step), fov_pixels=pixels, oversample=1)


def camera(pixels, pitch, distance):
    return optic("Detector", pixelscale=f"{pitch} m", fov_pixels=pixels, distance=f"{distance} m")


def propagate(*planes, options=(), **keys):
    write_bare(*planes, **keys)
    return run_system(*options)[0].data


def said(*planes, code=0, **keys):
    write_bare(*planes, **keys)
    return airy("optics", "in.yaml", "-o", "dry.fits", "--dry-run", code=code).stderr


def places(count, step=1.0):
    x = (np.arange(count) - (count - 1) / 2) * step
    return x + 1j * x[:, None]


def airy_pattern(units):
    v = np.pi * np.maximum(abs(units), 1e-9)
    return np.pi / 4 * (2 * special.j1(v) / v) ** 2


CLEAR_PEAK = np.pi / 4 * 0.25**2


@pytest.mark.parametrize(
    ("radius", "focal_length", "distance", "pixels", "pitch", "npix"),
    [
        (5e-3, 0.2, 0.2006, 24, 2e-6, 128),
        (1e-3, None, 2, 64, 50e-6, 128),
        (5e-3, 0.2, 0.1968, 128, 2e-6, None),
        (1e-3, None, 0.045, 101, 20e-6, None),
        (1e-3, -0.3, 0.2, 65, 60e-6, None),
    ],
)
def test_fresnel_light_does_not_wrap(radius, focal_length, distance, pixels, pitch, npix):
    planes = [optic("QuadraticLens", f_lens=f"{focal_length} m")] * bool(focal_length)
    last = camera(pixels, pitch, distance)
    found = propagate(circle(radius), *planes, last, npix=npix, **FRESNEL)
    rays = travel(distance) @ lens(focal_length or np.inf)
    expected = radial.image(1, nodes(0, radius), rays, pixels, pitch, pixels // 2)
    assert error(found, expected / (np.pi * radius**2)) < 0.01


@pytest.mark.parametrize(
    "last", [camera(256, 50e-6, 0.3), optic("ScalarTransmission", distance="0.3 m")]
)
def test_a_tilted_beam_leaves_the_axis(last):
    star = {"source_offset_r": "10 mrad", "source_offset_theta": "90 deg"}
    found = propagate(circle(1e-3), last, options=["--report", "report.json"], **star, **FRESNEL)
    assert found.sum() == pytest.approx(1, abs=0.02)
    assert report()["centroid_x"][0] == pytest.approx(3e-3, 0.01)


@pytest.mark.parametrize("distance", [0.05, 0.9, 1, 1.002, 1.3])
def test_a_beam_ratio_changes_no_orientation(distance):
    shape = optic("GaussianAperture", w="1 mm", shift_x="0.5 mm", shift_y="-0.2 mm")
    planes = [shape, optic("QuadraticLens", f_lens="1 m", shift_y="0.3 mm", distance="0.1 m")]
    planes += [optic("Rotation", angle="90 deg"), camera(48, 80e-6, distance)]
    keys = {"npix": 128, "pupil_diameter": "8 mm", "source_offset_r": "0.2 mrad", **FRESNEL}
    assert error(propagate(*planes, **keys), propagate(*planes, beam_ratio=0.125, **keys)) < 2e-3


def lyot_image(spot, stop, pixels, factor=0):
    rings = np.hstack([nodes(0, min(stop, 1)), nodes(min(stop, 1), stop)])
    field = radial.behind_a_spot(1, spot * UNIT, factor, rings[0]) / np.sqrt(np.pi)
    return radial.image(field, rings, TO_FOCUS, pixels, UNIT / 4, (pixels - 1) / 2)


@pytest.mark.parametrize(("spot", "stop"), [(3, 0.8), (3, 1.5), (0.6, 0.95), (9, 0.7)])
def test_a_lyot_coronagraph_keeps_all_that_its_stop_passes(spot, stop):
    mask = optic("CircularOcculter", radius=angle(spot))
    found, expected = (
        propagate(CIRCLE, mask, circle(stop), detector(96)),
        lyot_image(spot, stop, 96),
    )
    assert error(found, expected) < 0.01 and found.sum() == pytest.approx(expected.sum(), 0.01)


@pytest.mark.parametrize(
    "between", [optic("ScalarTransmission"), optic("SineWaveWFE", amplitude="0 m")]
)
def test_with_no_stop_a_detector_sees_the_mask(between):
    mask = optic("CircularOcculter", radius=angle(3), shift_x=angle(0.3))
    found = propagate(CIRCLE, mask, between, detector([90, 96]), npix=256)
    z = places(96, 0.25)[3:-3]
    expected = airy_pattern(z) * (abs(z - 0.3) > 3) / 16
    assert found.sum() == pytest.approx(expected.sum(), 0.03)
    assert "amplitude" in between or error(found, expected) < 0.01


def test_a_phase_mask_gives_the_next_pupil():
    mask = optic("CircularPhaseMask", radius=angle(0.75), retardance=0.25)
    found = propagate(CIRCLE, mask, optic("ScalarTransmission"), normalize="none", npix=256)
    radii = abs(places(256, 2 / 256)[128, 128:250])
    expected = abs(radial.behind_a_spot(1, 0.75 * UNIT, 1j, radii)) ** 2
    assert error(found[128, 128:250], expected) < 0.01


@pytest.mark.parametrize(
    ("mask", "keys", "most"),
    [
        (optic("IdealFQPM", wavelength="1 um"), {}, 1e-6),
        (optic("IdealFQPM", wavelength="1 um", shift_y="2.6 urad"), {"npix": 512}, 1e-6),
        (optic("IdealFQPM", wavelength="1 um", rotation="30 deg"), {"npix": 256}, 1e-6),
        (optic("VortexMask", charge=6, shift_y="2.6 urad"), {"npix": 256}, 1e-8),
        (optic("VortexMask", charge=6, shift_y="2.6 urad"), {"npix": 256, "oversample": 2}, 1e-8),
    ],
)
def test_a_phase_mask_nulls_the_star_that_is_on_it(mask, keys, most):
    star = {"source_offset_r": mask.get("shift_y", "0 rad")}
    assert (
        propagate(CIRCLE, mask, circle(0.9), detector(96), **keys, **star).max() < most * CLEAR_PEAK
    )


def bench(mask, stop, *rest):
    """A pupil of radius 5 mm, relayed through a focus at f/50."""
    relay = optic("QuadraticLens", f_lens="0.5 m", distance="0.5 m")
    return [
        circle(5e-3),
        relay,
        mask | {"distance": "0.5 m"},
        relay,
        circle(stop * 5e-3, distance="0.5 m"),
        *rest,
    ]


def test_a_vortex_at_a_fresnel_focus_nulls():
    assert propagate(*bench(optic("VortexMask", charge=2), 0.9), npix=256, **FRESNEL).sum() < 1e-3


def test_a_lyot_coronagraph_on_a_bench():
    rest = optic("QuadraticLens", f_lens="0.5 m"), camera(65, 12.5e-6, 0.5)
    found = propagate(
        *bench(optic("CircularOcculter", radius="0.3 mrad"), 0.8, *rest), npix=512, **FRESNEL
    )
    assert error(found, lyot_image(3, 0.8, 65)) < 0.01


@pytest.mark.parametrize(("pixel", "pixels"), [(2.56, 31), (1.1, 8), (15.4, 6)])
def test_coarse_pixels_are_integrated(pixel, pixels):
    write_bare(CIRCLE, optic("Detector", pixelscale=angle(pixel), fov_pixels=pixels))
    found = run_system()["DET_SAMP"].data
    expected = radial.image(
        1, nodes(0, 1, 1000), TO_FOCUS, pixels, pixel * UNIT, (pixels - 1) / 2, 90
    )
    assert error(found, expected / np.pi) < 0.01


@pytest.mark.parametrize("keys", [{}, {"npix": 256, "beam_ratio": 0.25}])
def test_coarse_fresnel_pixels_are_integrated(keys):
    found = propagate(
        circle(5e-3),
        optic("QuadraticLens", f_lens="0.2 m"),
        camera(9, 60e-6, 0.2),
        **keys,
        **FRESNEL,
    )
    expected = radial.image(1, nodes(0, 5e-3), travel(0.2) @ lens(0.2), 9, 60e-6, 4, 40)
    assert error(found, expected / (np.pi * 25e-6)) < 0.01
    assert fits.getval("out.fits", "PIXELSCL") == pytest.approx(60e-6)


def test_the_points_of_a_sweep_share_the_finest_detector():
    last = optic("Detector", pixelscale=angle(0.8), fov_pixels=5)
    write_bare(CIRCLE, last, npix=256, sweep=[{"wavelength": ["1 um"] * 10 + ["0.4 um", "1 um"]}])
    found = run_system()
    assert found[0].data.shape == (12, 70, 70)
    assert np.array_equal(run_system(ranks=3)[0].data, found[0].data)


def pair(kind, **size):
    parts = [optic(kind, shift_x=f"{x} m", **size) for x in (-0.6, 0.6)]
    return optic("CompoundAnalyticOptic", mergemode="or", opticslist=parts)


@pytest.mark.parametrize(
    ("planes", "area"),
    [
        (
            [optic("SecondaryObscuration", secondary_radius="0.3 m", n_supports=0), CIRCLE],
            np.pi * 0.91,
        ),
        ([circle(1, shift_x="0.5 m")], np.pi),
        ([pair("CircularAperture", radius="0.4 m")], 2 * np.pi * 0.16),
        ([optic("MultiHexagonAperture", segmentlist=list(range(1, 19)))], 18 * np.sqrt(3) / 2),
        (
            [optic("ZernikeWFE", radius="2 m", coefficients=["9 nm"]), circle(0.5, shift_y="1 m")],
            np.pi / 4,
        ),
        (
            [
                optic("RectangleAperture", width="1 m", height="1 m", shift_x="1 m", shift_y="1 m"),
                optic("Rotation", angle="45 deg"),
            ],
            1,
        ),
        ([pair("SquareAperture", size="5 cm")], 5e-3),
    ],
)
def test_the_grid_holds_the_aperture(planes, area):
    assert propagate(*planes, detector(1, 0.01))[0, 0] == pytest.approx(
        area * (0.01 * UNIT / 1e-6) ** 2, 0.01
    )


@pytest.mark.parametrize(("radius", "keys"), [(4, {}), (6, {}), (6, {"npix": 256})])
def test_thin_supports_have_their_area(radius, keys):
    spider = optic("SecondaryObscuration", secondary_radius="0 m", support_angle_offset="0 deg")
    spider |= {"gray_pixel": True} if keys else {}
    clear, shaded = (
        np.sqrt(propagate(circle(radius), *more, normalize="none", **keys))
        for more in ([], [spider])
    )
    assert (clear - shaded).sum() * (2 * radius / len(clear)) ** 2 == pytest.approx(
        0.04 * radius, 0.01
    )


def write_map(name, values, **cards):
    fits.writeto(name, values, fits.Header({"PIXELSCL": 2 / len(values)} | cards), overwrite=True)


def test_a_fine_ripple_makes_no_false_speckles():
    write_map(
        "opd.fits", 5 * np.sin(np.pi * 246 * places(2048, 2 / 2048).real).astype("f4"), BUNIT="nm"
    )
    found, clear = (
        propagate(CIRCLE, *more, detector(96), npix=256)
        for more in ([optic("FITSOpticalElement", opd="opd.fits")], [])
    )
    assert abs(found - clear)[:, :16].max() < 1e-5 * CLEAR_PEAK
    sine = optic("SineWaveWFE", amplitude="5 nm", spatialfreq="123 1/m")
    assert "raise npix to 1024" in said(CIRCLE, sine, detector(96), npix=256, code=2)


def test_a_star_and_a_detector_alias_together():
    planes, star = [CIRCLE, detector(256, 0.5)], {"source_offset_r": angle(60)}
    assert "from the star, which would alias" in said(*planes, npix=128, code=2, **star)
    assert error(propagate(*planes, **star), airy_pattern(places(256, 0.5) - 60j) / 4) < 0.01


@pytest.mark.parametrize("ranks", [None, 3])
def test_every_point_is_checked_for_steep_phases(ranks):
    rows = [["0 m", "0 m", "0 m", f"{20 * (point == 5)} um"] for point in range(100)]
    wfe = optic("ZernikeWFE", name="wfe", radius="1 m", coefficients=rows[0])
    write_bare(CIRCLE, wfe, detector(4), npix=64, sweep=[{"wfe.coefficients": rows}])
    assert airy("optics", "in.yaml", "-o", "a.h5", ranks=ranks).stderr.count("phase steps") == 1


@pytest.mark.parametrize("npix", [256, 512, 200])
def test_a_phase_that_wraps_is_resampled_as_a_field(npix):
    z = places(256, 2 / 256)
    write_map("phase.fits", np.angle(np.exp(1j * (9 * abs(z) ** 2 + 7 * z.real))), BUNIT="radian")
    planes = [CIRCLE, optic("FITSOpticalElement", opd="phase.fits"), detector(96)]
    assert "warning" not in said(*planes, npix=npix)
    expected = radial.collins(
        np.exp(9j * nodes(0, 1)[0] ** 2),
        nodes(0, 1),
        TO_FOCUS,
        abs(places(96, 0.25) + 7 / np.pi).ravel() * UNIT,
    )
    assert (
        error(propagate(*planes, npix=npix).ravel(), abs(expected * UNIT / 4) ** 2 / np.pi) < 0.01
    )


@pytest.mark.parametrize("own_aperture", [False, True])
@pytest.mark.parametrize("npix", [100, 200])
def test_the_opd_of_dark_pixels_does_not_count(own_aperture, npix):
    lit = abs(places(128, 2 / 128)) < 0.9
    write_map("t.fits", lit * 1.0)
    maps = optic(
        "FITSOpticalElement", opd="opd.fits", transmission="t.fits" if own_aperture else None
    )
    found = []
    for piston in (0, 300.0):
        write_map("opd.fits", lit * piston, BUNIT="nm")
        found.append(propagate(*[circle(0.9)] * (not own_aperture), maps, detector(32), npix=npix))
    assert error(*found) < 1e-9


def test_a_piston_leaves_a_vortex_dark():
    piston = optic("ZernikeWFE", radius="1 m", coefficients=["200 nm"])
    assert (
        propagate(CIRCLE, piston, optic("VortexMask", charge=6), circle(0.9), detector(96)).max()
        < 1e-11 * CLEAR_PEAK
    )


DEFOCUS = optic("ZernikeWFE", radius="1 m", coefficients=["0 m", "0 m", "0 m", "300 nm"])
OCCULTER = optic("CircularOcculter", radius=angle(3))
SEGMENTS = optic(
    "HexSegmentedDeformableMirror", gap="0 m", actuators={1: ["3 um", "0 rad", "0 rad"]}
)
NEAR_FOCUS = [circle(5e-3), optic("QuadraticLens", f_lens="0.2 m"), camera(24, 2e-6, 0.2006)]


@pytest.mark.parametrize(
    ("planes", "keys", "message", "cure"),
    [
        (
            [circle(1, shift_x="0.5 m")],
            {"pupil_diameter": "2 m"},
            "give 3.00",
            {"pupil_diameter": "3.001 m"},
        ),
        ([circle(3), optic("ThinLens", nwaves=0.1)], {}, "give radius: 3 m", None),
        ([circle(3), optic("ContinuousDeformableMirror")], {}, "give radius: 3 m", None),
        ([circle(1.2), DEFOCUS], {}, "of the light passes beyond", None),
        (
            [circle(6), optic("SecondaryObscuration")],
            {"npix": 1024},
            "raise npix to 8192",
            {"npix": 8192},
        ),
        ([CIRCLE, OCCULTER, circle(0.8)], {"oversample": 2}, "oversample: 8", {"oversample": 8}),
        (
            [CIRCLE, OCCULTER, circle(1.5), detector(9)],
            {"oversample": 8},
            "leave out oversample",
            {},
        ),
        (
            [CIRCLE, optic("Detector", pixelscale=angle(2.56), fov_pixels=3)],
            {"oversample": 2},
            "oversample: 18",
            {"oversample": 18},
        ),
        (
            NEAR_FOCUS,
            {"beam_ratio": 0.5, **FRESNEL},
            "beam_ratio: 0.015625",
            {"beam_ratio": 0.015625, "npix": 128, **FRESNEL},
        ),
        (
            [circle(1e-3), camera(64, 9e-6, 0.05)],
            {"npix": 128, **FRESNEL},
            "raise npix to 1024",
            {"npix": 1024, **FRESNEL},
        ),
    ],
)
def test_a_doubtful_key_gets_a_warning_with_its_cure(planes, keys, message, cure):
    assert message in said(*planes, **keys)
    assert cure is None or "warning" not in said(*planes, **cure)


@pytest.mark.parametrize("planes", [[CIRCLE, DEFOCUS], [SEGMENTS]])
@pytest.mark.parametrize("npix", [128, None])
def test_an_edge_is_no_steep_phase(planes, npix):
    assert "warning" not in said(*planes, npix=npix)


@pytest.mark.parametrize(
    ("planes", "keys", "message"),
    [
        ([optic("SecondaryObscuration"), detector(9)], {}, "no aperture bounds the light"),
        ([CIRCLE, detector(100000)], {}, "samples across the pupil for its field of view"),
        ([circle(5e-3), camera(9, 1e-6, 0.01)], FRESNEL, "for the fringes in its last plane"),
    ],
)
def test_a_grid_that_cannot_be_chosen_is_refused(planes, keys, message):
    assert message in said(*planes, code=2, **keys)


def test_a_dry_run_shows_the_choices():
    write_bare(
        circle(1, shift_x="0.5 m"),
        OCCULTER,
        CIRCLE,
        optic("Detector", pixelscale=angle(2), fov_pixels=3),
    )
    printed = airy("optics", "in.yaml", "-o", "a.h5", "--dry-run").stdout
    run_system("--report", "report.json")
    expected = {
        "npix": 1024,
        "pupil_diameter_m": 3,
        "detector_oversample": 14,
        "mask_method": "patch",
        "mask_oversample": 16,
    }
    assert {key: report()[key] for key in expected} == expected and "npix" in report()["chosen"]
    assert "patch" in printed and "1024" in printed


@pytest.mark.parametrize("normalize", ["first", "exit_pupil", "last", "none"])
@pytest.mark.parametrize(
    "between", [[], [optic("RectangularFieldStop", width="9 deg", height="9 deg")]]
)
def test_encircled_energy_is_that_of_the_star(normalize, between):
    planes = [circle(1.2), *between, optic("ScalarTransmission", transmission=0.5), CIRCLE]
    propagate(
        *planes,
        detector(80, 0.1),
        options=["--report", "report.json"],
        npix=256,
        normalize=normalize,
    )
    assert np.radians(report()["ee80_radius"][0] / 3600) / UNIT == pytest.approx(0.897, 0.02)


def test_an_image_with_too_little_light_has_no_radius():
    propagate(CIRCLE, detector(14, 0.1), options=["--report", "report.json"], npix=256)
    assert report()["ee80_radius"] == [None] and report()["ee50_radius"][0] > 0


@pytest.mark.parametrize(
    ("planes", "keys"),
    [
        ([CIRCLE, OCCULTER, circle(1.5), detector(20)], {}),
        ([CIRCLE, OCCULTER, optic("ScalarTransmission"), detector(20)], {}),
        ([CIRCLE, optic("IdealFQPM", shift_x=angle(1)), CIRCLE, detector(20)], {}),
        (bench(optic("VortexMask", charge=2), 1.1, camera(8, 1e-3, 0.1)), FRESNEL),
        ([circle(1e-3), circle(0.7e-3, distance="0.1 m"), camera(20, 99e-6, 1)], FRESNEL),
        (
            [
                *NEAR_FOCUS[:2],
                optic("CircularOcculter", radius="0.1 mrad", distance="0.2 m"),
                optic("ScalarTransmission", transmission=0.5),
                camera(20, 2e-6, 1e-3),
            ],
            FRESNEL,
        ),
    ],
)
def test_ranks_slabs_and_records_change_no_result(planes, keys):
    write_bare(*planes, npix=64, **keys)
    expected = run_system("--threads", 1)[0].data
    assert np.array_equal(run_system(ranks=3)[0].data, expected)
    assert error(run_system("--slabs", ranks=3)[0].data, expected) < 1e-11
    found = run_system("--intermediates")
    assert error(found[0].data, expected) < 1e-11 and found[f"PLANE{len(planes) - 1}"].data.any()
