"""--like, thermal noise, and a sky in one file for each channel."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import (
    JD,
    RUN,
    airy,
    error,
    header,
    open_strictly,
    simulate,
    write_catalog,
    write_obsparam,
    write_sky,
    write_telescope,
)
from pictures import assert_vis_plot

ROWS = ("ant_1_array", "ant_2_array", "time_array", "integration_time")
CHANNELS_HZ = [1.12e8, 1.27e8, 1.42e8]


def observe(change=lambda data: None):
    """The usual job's output as pyuvdata writes it. The obsparam file then loses its axes."""
    simulate()
    data = open_strictly()
    change(data)
    data.write_uvh5("real.uvh5", run_check=False)
    with h5py.File("real.uvh5", "a") as file:
        del file["Data"]
    write_obsparam(freq=None, time=None)
    return data


def make_ragged(data):
    data.conjugate_bls(np.flatnonzero(data.ant_2_array == 9))
    data.reorder_blts(np.random.default_rng(1).permutation(data.Nblts))
    data.select(blt_inds=range(15), freq_chans=[0, 2], polarizations=[-6, -7], warn_spacing=False)
    data.integration_time[::3] = 7


@pytest.mark.parametrize("change", [lambda data: None, make_ragged])
def test_like_repeats_a_files_rows_and_channels(change):
    real = observe(change)
    found = simulate("--like", "real.uvh5", "--plot", "out.png")
    assert_vis_plot("out.png", "out.uvh5")
    ours = open_strictly()
    for name in (*ROWS, "freq_array", "channel_width", "polarization_array"):
        assert np.array_equal(getattr(ours, name), getattr(real, name)), name
    assert np.allclose(ours.uvw_array, real.uvw_array, rtol=0, atol=1e-8)
    assert list(ours.telescope.antenna_names) == list(real.telescope.antenna_names)
    assert error(found, real.data_array) < 1e-8
    assert np.array_equal(simulate("--like", "real.uvh5", ranks=3), found)


def test_like_takes_old_files_and_selections():
    write_telescope("uniform", "uniform")
    real = observe().select(antenna_nums=[1, 9], inplace=False)
    with h5py.File("real.uvh5", "a") as file:
        old = {"freq_array": [CHANNELS_HZ], "channel_width": 1.5e7, "integration_time": 5400.0}
        for name, value in old.items():
            del file["Header"][name]
            file["Header"][name] = value
    layoutless = {"telescope_config_name": "telescope.yaml"}
    write_obsparam(freq=None, time=None, telescope=layoutless, select={"antenna_nums": [1, 9]})
    refusal = airy(*RUN, "--overwrite", "--like", "real.uvh5", code=2).stderr
    assert "an array_layout must give a BeamID for A1" in refusal
    Path("telescope.yaml").write_text("beam_paths: {0: uniform}")
    assert error(simulate("--like", "real.uvh5"), real.data_array) < 1e-8


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("ant_1_array", 3, 77, "ant_1_array holds 77, which antenna_numbers lacks"),
        ("ant_2_array", 1, 1, "the baseline (1, 1) comes twice"),
        ("antenna_positions", (0, 0), np.nan, "antenna_positions holds nan"),
        ("Nblts", (), 7, "time_array has 20 values, but Header/Nblts is 7"),
        ("polarization_array", 0, -1, "polarization_array holds -1"),
    ],
)
def test_like_refuses_a_damaged_header(name, index, value, message):
    simulate()
    Path("out.uvh5").rename("real.uvh5")
    with h5py.File("real.uvh5", "a") as file:
        file["Header"][name][index] = value
    assert message in airy(*RUN, "--like", "real.uvh5", code=2).stderr


@pytest.mark.parametrize("old", [False, True])
def test_like_turns_dipoles_as_the_file_has_them_unless_they_are_told_otherwise(old):
    write_telescope(more="x_orientation: north")
    expected = simulate()
    Path("out.uvh5").rename("real.uvh5")
    if old:
        with h5py.File("real.uvh5", "a") as file:
            del file["Header/feed_angle"]
            file["Header/x_orientation"] = np.bytes_("NORTH")
    run = ["vis", "obsparam.yaml", "--like", "real.uvh5", "--dry-run"]
    assert "warning" not in airy(*run).stderr
    write_telescope()
    assert "warning" not in airy(*run).stderr
    assert error(simulate("--like", "real.uvh5"), expected) < 1e-8
    assert not header("feed_angle")[:, 0].any()
    write_telescope(more="x_orientation: east")
    assert "feed x at 90 degrees from north, but real.uvh5 at 0" in airy(*run).stderr


def test_noise_follows_the_radiometer_equation():
    write_catalog("RA_ICRS Dec_ICRS Flux", [0], [0], [0])
    band = {"start_freq": 1e8, "channel_width": 1e5, "Nfreqs": 1000}
    write_obsparam(freq=band, time={"start_time": JD, "integration_time": 10.0, "Ntimes": 8})
    noise = simulate("--sefd", 500, "--sefd-index", -2)
    noise /= (500 * (header("freq_array") / 150e6) ** -2 / np.sqrt(1e5 * 10))[:, None]
    auto = header("ant_1_array") == header("ant_2_array")
    cross = noise[~auto]
    for part in (cross.real, cross.imag, noise[auto, :, 2].imag, noise[auto, :, :2].real / 2**0.5):
        assert abs(part.mean()) < 0.02
        assert part.var() == pytest.approx(0.5, rel=0.03)
        assert np.mean(part**4) == pytest.approx(0.75, rel=0.08)
    assert abs(np.mean(cross**2)) < 0.02
    for axis, step in ((0, 1), (0, 6), (1, 1), (2, 1)):  # baselines, times, channels, products
        assert abs(np.mean(cross * np.roll(cross, step, axis).conj())) < 0.02
    assert np.array_equal(noise[auto, :, 2], noise[auto, :, 3].conj())
    open_strictly()


def test_noise_depends_on_the_seed_and_not_on_the_split():
    noisy = ["--sefd", 1e5, "--seed", 7]
    clean, whole = simulate(), simulate(*noisy)
    assert error(whole, clean) > 0.01
    assert error(simulate("--sefd", 1e5), whole) > 0.01
    assert np.array_equal(simulate(*noisy, ranks=3), whole)
    write_obsparam(select={"bls": "[(9, 4)]", "freq_chans": [1], "times": [JD]})
    assert error(simulate(*noisy)[0, 0], whole[5, 1, [0, 1, 3, 2]].conj()) < 1e-12


def write_maps(stokes, names, pixels=range(48)):
    model = {"nside": 2, "hpx_inds": np.array(pixels), "frame": "icrs", "spectral_type": "full"}
    for name, (channels, hz) in names.items():
        write_sky(stokes[:, channels], "K", name, freq_array=hz, **model)


def test_a_pattern_streams_one_file_for_each_channel():
    stokes = np.zeros((4, 4, 48))
    stokes[0] = np.random.default_rng(1).uniform(1, 9, (4, 48))
    write_maps(stokes, {"sky.skyh5": ([0, 1, 2], CHANNELS_HZ)})
    write_obsparam(sources={"catalog": "sky.skyh5"})
    expected = simulate("--pixels-as-points")
    folder = Path("set [1]")
    folder.mkdir()
    files = {folder / f"fch{9 - i}.skyh5": ([i], [hz]) for i, hz in enumerate([*CHANNELS_HZ, 2e8])}
    write_maps(stokes, files)
    write_obsparam(sources={"catalog": "fch*.skyh5"})
    Path("obsparam.yaml").rename(folder / "obsparam.yaml")
    run = ["vis", folder / "obsparam.yaml", "-o", "out.uvh5", "--overwrite", "--pixels-as-points"]
    airy(*run, ranks=2)
    with h5py.File("out.uvh5") as file:
        assert np.array_equal(file["Data/visdata"], expected)
    write_maps(stokes, {folder / "fch8.skyh5": ([1], [1.27e8])}, pixels=range(47, -1, -1))
    assert "fch8.skyh5 has other components than" in airy(*run, code=2).stderr
    (folder / "fch8.skyh5").unlink()
    assert "none of its 3 files holds the channel freq = 127000000" in airy(*run, code=2).stderr
