"""Keys and formats that the reference cases lack, each run through pyuvsim too."""

from pathlib import Path

import numpy as np
import pytest
import pyuvsim
from astropy.coordinates import SkyCoord
from conftest import (
    DIPOLE,
    JD,
    error,
    header,
    open_strictly,
    random_sources,
    simulate,
    use_our_earth_orientation,
    write_beam,
    write_catalog,
    write_healpix_beam,
    write_obsparam,
    write_sky,
    write_telescope,
)

pytestmark = pytest.mark.filterwarnings("ignore")
CHANNELS_HZ = [1.12e8, 1.27e8, 1.42e8]


def assert_same_as_pyuvsim(*options, limit=1e-8):
    simulate(*options)
    ours = open_strictly()
    use_our_earth_orientation()
    theirs = pyuvsim.run_uvsim(str(Path("obsparam.yaml").resolve()), return_uv=True, quiet=True)
    for name in ("ant_1_array", "ant_2_array", "time_array", "polarization_array"):
        assert np.array_equal(getattr(ours, name), getattr(theirs, name)), name
    for name in ("freq_array", "channel_width", "integration_time", "lst_array", "uvw_array"):
        assert np.allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-9, atol=1e-8), name
    assert np.allclose(ours.telescope.feed_angle, theirs.telescope.feed_angle)
    assert list(ours.telescope.mount_type) == list(theirs.telescope.mount_type)
    assert ours.phase_center_catalog[0]["cat_name"] == theirs.phase_center_catalog[0]["cat_name"]
    assert error(ours.data_array, theirs.data_array) < limit


@pytest.mark.parametrize(
    "sections",
    [
        {"select": {"bls": "[(16, 1), (1, 4), (9, 9), (9, 4)]"}},
        {
            "select": {"bls": "[(16, 1), (1, 4)]"},
            "ordering": {"conjugation_convention": "ant2<ant1"},
        },
        {"select": {"bls": "[(1, 4), (1, 9), (4, 4)]", "antenna_nums": [1, 4], "no_autos": True}},
        {
            "select": {"redundant_threshold": 0.5},
            "ordering": {"conjugation_convention": "ant2<ant1"},
        },
        {"cat_name": "field 1"},
        {"select": {"antenna_names": ["A4", "A16"], "frequencies": [1.42e8], "freq_chans": [0]}},
        {"select": {"ant_str": "auto,(1,4)_9,16,-16_4", "times": [JD + 0.0625]}},
        {"select": {"blt_inds": [1, 2, 7, 11, 19]}, "ordering": {"blt_order": "baseline"}},
        {"ordering": {"conjugation_convention": "u<0", "blt_order": ["ant2", "time"]}},
        {"ordering": {"conjugation_convention": "v>0", "blt_order": ["time", "ant2"]}},
        {"time": {"time_offset": 2459122, "time_array": [0.25, 0.5]}},
        {"time": {"time_offset": 2459122, "start_time": 0.25, "end_time": JD + 0.5, "Ntimes": 2}},
        {"freq": {"end_freq": 1.5e8, "bandwidth": 3e7, "Nfreqs": 3}},
        {"freq": {"start_freq": 1.1e8, "end_freq": 1.5e8, "channel_width": 2e7}},
        {"freq": {"freq_array": [1.1e8, 1.2e8, 1.5e8], "channel_width": [1e6, 2e6, 3e6]}},
        {"time": {"end_time": JD, "duration_days": 0.25, "integration_time": 10800.0}},
        {"time": {"time_array": [JD, JD + 0.125, JD + 0.25]}},
        {"sources": {"catalog": "sky.txt", "min_flux": 1.0, "max_flux": 2.5}},
    ],
    ids=str,
)
def test_obsparam_keys(sections):
    write_telescope(write_beam())
    write_obsparam(**sections)
    assert_same_as_pyuvsim()


def test_polarization_array_picks_and_orders_products():
    """pyuvsim fills only the default order, so that is what the others are held against."""
    write_telescope(write_beam())
    assert_same_as_pyuvsim()
    everything = simulate()
    for codes in ([-6], [-8, -5], [-7], [-8, -7, -6, -5]):
        write_obsparam(polarization_array=codes)
        assert error(simulate(), everything[:, :, [-5 - code for code in codes]]) < 1e-14
        assert list(open_strictly().polarization_array) == codes


@pytest.mark.parametrize(
    "settings",
    [
        "spline_interp_opts: {kx: 1, ky: 1}",
        "freq_interp_kind: linear",
        "freq_interp_kind: nearest",
        "select: {freq_buffer: 9000000.0}",
        "select: {freq_range: [105000000.0, 150000000.0]}",
    ],
)
def test_beam_interpolation(settings):
    write_telescope(write_beam(channels=9), DIPOLE, settings)
    assert_same_as_pyuvsim()


def test_feeds_in_ant_str_pick_products():
    write_telescope(write_beam())
    everything = simulate()
    write_obsparam(select={"ant_str": "1x_4,-1x_4x"})
    assert error(simulate(), everything[1::10, :, [2]]) < 1e-14
    assert list(header("polarization_array")) == [-7]


@pytest.mark.parametrize(("nside", "order"), [(1, "ring"), (4, "nested")])
def test_healpix_beam(nside, order):
    """Of a beam that is smooth at the zenith in the file's basis, which pyuvsim always keeps."""
    write_catalog("RA_ICRS Dec_ICRS Flux", *random_sources(400))
    write_telescope(write_healpix_beam(nside, order), DIPOLE)
    assert_same_as_pyuvsim()


@pytest.mark.parametrize("feed", ["x", "y"])
def test_a_single_feed(feed):
    """pyuvsim points a lone dipole north whatever its angle, so ours is held against a pair's."""
    lone = f"feed_array: [{feed}], feed_angle: [{np.pi / 2 * (feed == 'x')}]"
    file = write_beam(channels=9, change=lambda beam: beam.select(feeds=[feed]))
    airy_beam = f"!AnalyticBeam {{class: AiryBeam, diameter: 3.0, {lone}}}"
    write_telescope(f"{file[:-1]}, freq_range: [105000000.0, 150000000.0]}}", airy_beam)
    assert_same_as_pyuvsim()
    write_telescope(DIPOLE, DIPOLE)
    both = simulate()
    write_telescope(*[f"{DIPOLE[:-1]}, {lone}}}"] * 2)
    assert error(simulate(), both[..., ["xy".index(feed)]]) < 1e-14


def test_beam_with_far_more_channels_than_the_band():
    write_telescope(write_beam(channels=121), DIPOLE)
    write_obsparam(freq={"freq_array": [1.3e8, 1.3021e8], "channel_width": 1e5})
    assert_same_as_pyuvsim()


@pytest.mark.parametrize(
    "beam",
    [
        "{class: GaussianBeam, sigma: 0.5, sigma_type: power}",
        "{class: GaussianBeam, sigma: 0.5, spectral_index: -1.5, reference_frequency: 100000000.0}",
        "{class: pyuvdata.GaussianBeam, diameter: 4.0, mount_type: alt-az}",
        "{class: ShortDipoleBeam, x_orientation: north}",
        "{class: ShortDipoleBeam, feed_array: [x, y], feed_angle: [0, 1.5707963267948966]}",
    ],
)
def test_analytic_beams(beam):
    write_telescope(f"!AnalyticBeam {beam}", DIPOLE)
    assert_same_as_pyuvsim()


def test_several_flux_columns():
    ra, dec, flux = random_sources()
    bands = (112, 127, 142)
    heading = " ".join(f"Flux_{mhz}_MHz [Jy] Flux_error_{mhz}_MHz [Jy]" for mhz in bands)
    columns = [column for mhz in bands for column in (flux ** (mhz / 100), flux / 10)]
    write_catalog(f"RA_J2000 [deg] Dec_J2000 [deg] {heading}", ra, dec, *columns)
    assert_same_as_pyuvsim()


def test_polarised_power_law_in_fk5():
    rng = np.random.default_rng(1)
    sources = write_sky(
        rng.uniform(-0.5, 0.5, (4, 1, 30)) + np.array([2, 0, 0, 0])[:, None, None],
        skycoord=SkyCoord(*random_sources()[:2], unit="deg", frame="fk5"),
        spectral_type="spectral_index",
        reference_frequency=rng.uniform(1e8, 2e8, 30),
        spectral_index=rng.normal(-0.8, 0.3, 30),
    )
    write_obsparam(sources=sources)
    write_telescope(write_beam(), DIPOLE)
    assert_same_as_pyuvsim("--pol-angle", "pyuvsim", limit=1e-4)  # aberration blurs north


def test_uneven_subbands_with_cuts():
    stokes = np.zeros((4, 6, 30))
    stokes[0] = np.random.default_rng(2).uniform(1, 2, (6, 30))
    stokes[0, 2, ::3], stokes[0, 5, 1::5] = np.nan, -1
    bands = np.array([1.0, 1.07, 1.2, 1.27, 1.45, 1.7]) * 1e8
    sources = write_sky(
        stokes,
        spectral_type="subband",
        freq_array=bands,
        freq_edge_array=[bands - 1e6, bands + 1e6],
    )
    write_obsparam(sources=sources | {"non_nan": "any", "non_negative": True})
    assert_same_as_pyuvsim()


def test_subbands_with_nan():
    rng = np.random.default_rng(2)
    stokes = np.zeros((4, 7, 60))
    stokes[0] = rng.uniform(1, 2, (7, 60))
    stokes[0, rng.uniform(0, 1, (7, 60)) < np.linspace(0, 0.8, 60)] = np.nan
    stokes[0, 0, 1::2], stokes[0, 1, ::2] = 1.2, 1.7  # each has a band below the channels
    stokes[0, 5, 1::3], stokes[0, 6, ::3], stokes[0, 6, 2::3] = 1.4, 1.1, 1.9  # and one above
    bands = np.array([1.0, 1.07, 1.2, 1.27, 1.33, 1.45, 1.7]) * 1e8
    edges = [bands - 1e6, bands + 1e6]
    sources = write_sky(stokes, spectral_type="subband", freq_array=bands, freq_edge_array=edges)
    write_obsparam(sources=sources | {"non_nan": "all"})
    assert_same_as_pyuvsim()


@pytest.mark.parametrize("unit", ["K", "Jy / sr"])
def test_partial_healpix_map(unit):
    """pyuvsim reads a nested map as a ring one, so test_vis_inputs.py covers that order."""
    pixels = np.random.default_rng(3).permutation(192)[:150]
    stokes = np.zeros((4, 3, 150))
    stokes[0] = np.random.default_rng(4).uniform(1, 9, (3, 150))
    model = {"nside": 4, "hpx_inds": pixels, "hpx_order": "ring", "frame": "icrs"}
    write_obsparam(
        sources=write_sky(stokes, unit, spectral_type="full", freq_array=CHANNELS_HZ, **model)
    )
    assert_same_as_pyuvsim("--pixels-as-points")
