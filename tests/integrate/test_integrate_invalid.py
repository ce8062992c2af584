"""Which pixels `airy integrate` leaves out, on a device: marked values, gaps and masks."""

from pathlib import Path

import fabio
import h5py
import hdf5plugin
import numpy as np
import pytest
import tifffile
from integrating import SHAPE, counts, integrate, run, write_nexus, write_poni

SUMS = ("--bins", 7, "--split", "no", "--no-solid-angle", "--sums", "--radial-range", "0,99")
RNG_SEED = 7


@pytest.fixture(autouse=True)
def calibration(folder):
    write_poni()


def name_detector(name):
    write_poni(name, {"pixel1": 1e-3, "pixel2": 1e-3, "max_shape": SHAPE})


def sprinkled(dtype, invalid, valid=()):
    """A frame with these values here and there, and a copy with NaN for the invalid ones."""
    frame = counts(1, dtype=dtype)[0]
    places = np.random.default_rng(RNG_SEED).permutation(frame.size)
    values = np.repeat(np.array([*invalid, *valid], dtype), 9)
    frame.flat[places[: len(values)]] = values
    judged = frame.astype(float)
    judged.flat[places[: 9 * len(invalid)]] = np.nan
    return frame, judged


def assert_sums(inputs, expected, *options):
    """Each input's pixels that count, and their sum, are those of its expected frame."""
    found = integrate(*inputs, *SUMS, *options, "--precision", "double")
    for name, count, total, frame in zip(
        inputs, found["count"], found["sum_signal"], expected, strict=True
    ):
        assert count.sum() == np.isfinite(frame).sum(), name
        assert total.sum() == pytest.approx(np.nansum(frame), rel=1e-7), name


def tiff(model):
    def write(name, frame):
        tifffile.imwrite(name, frame, extratags=[(272, "s", 0, model)], compression="zlib")

    return write


def cbf(detector):
    def write(name, frame):
        fabio.cbfimage.CbfImage(frame).write(name)
        comment = f"_array_data.header_contents\r\n;\r\n# Detector: {detector}\r\n"
        comment += "# Detector_distance 0.1 m\r\n# Image_path: /pilatus/\r\n;\r\n_array_data.data"
        Path(name).write_bytes(
            Path(name).read_bytes().replace(b"_array_data.data", comment.encode())
        )

    return write


def edf(**keys):
    return lambda name, frame: fabio.edfimage.EdfImage(frame, keys).write(name)


def nexus(**keys):
    return lambda name, frame: write_nexus(name, [frame], **keys)


def wrapped(write):
    """The frames and what is said of them lie in a file that the input only links to."""

    def write_both(name, frame):
        write(f"{name}.inner", frame)
        with h5py.File(name, "w") as file:
            file["scan/frames"] = h5py.ExternalLink(f"{name}.inner", "entry/data/data")

    return write_both


DECTRIS = [-3, -2, -1]
MARKS = [
    (tiff("PILATUS 300K, S/N 3"), "i4", DECTRIS, [-4, 0]),
    (tiff("Dectris Eiger2"), "u2", [65533, 65535], [65532]),
    (tiff("Pilatus3"), "f4", DECTRIS, [-2.5, -1.5, -1.0000001, -4]),
    (tiff("XRD 1621"), "i4", [], DECTRIS),
    (cbf("Dectris EIGER 16M"), "i4", DECTRIS, [-4]),
    (cbf("pilatus 6M"), "i2", DECTRIS, [-4]),
    (cbf("ADSC Q315"), "i4", [], DECTRIS),
    (nexus(description="Dectris EIGER2 Si 4M"), "u2", [65533, 65535], [65532]),
    (nexus(description=np.bytes_("Dectris Eiger 1M")), "u1", [253, 255], [252]),
    (nexus(description="PILATUS4"), "f8", DECTRIS, [-2.5, -1 - 1e-9]),
    (nexus(description="JUNGFRAU 4M"), "i2", [], DECTRIS),
    (nexus(description=7), "u2", [], [65535]),
    (nexus(underload_value=-900, saturation_value=900), "i2", [-32768, -901, 901], [-900, 900]),
    (nexus(underload_value=-9.5), "i4", [-(2**31), -10], [-9, 2**20]),
    (nexus(saturation_value=[200, 200]), "u1", [201, 255], [200, 0]),
    (nexus(saturation_value=2**24), "u4", [2**24 + 1], [2**24]),
    (nexus(saturation_value=2**33), "u4", [2**32 - 3], []),
    (nexus(saturation_value=900.1, underload_value=-0.1), "f4", [900.2, -0.2], [900.1, -0.1]),
    (nexus(saturation_value=900, description="eiger"), "i8", [901, -2], [900, -4]),
    (nexus(saturation_value=0), "u2", [], [65535]),
    (
        nexus(group="entry1/instrument/detector", data="entry1/a", saturation_value=99),
        "u2",
        [100],
        [],
    ),
    (nexus(group="a/eiger", data="a/eiger/data", description="EIGER"), "u2", [65535], []),
    (wrapped(nexus(description="EIGER", underload_value=1)), "u2", [0, 65535], [1]),
    (edf(Dummy=-10), "f4", [-10, -10.09], [-10.2, -1]),
    (edf(Dummy=-10, DDummy=2), "i4", [-12, -8], [-13, -7]),
    (edf(Dummy=0, DDummy=0.1), "u2", [], [0]),
]


def test_each_frame_is_judged_by_the_marks_of_its_own_file():
    names, expected = [f"{i}.in" for i in range(len(MARKS))], []
    for name, (write, *values) in zip(names, MARKS, strict=True):
        frame, judged = sprinkled(*values)
        write(name, frame)
        expected.append(judged)
    assert_sums(names, expected)


@pytest.mark.parametrize("dtype", ["i4", "f4", "f8"])
def test_all_rules_hold_at_once(dtype):
    name_detector("Pilatus100k")
    frame, judged = sprinkled(dtype, [*DECTRIS, -10, -20, 500], [-4, -11, -19, 499])
    edf(Dummy=-10)("in.edf", frame)
    assert_sums(["in.edf"], [judged], "--dummy", -20, "--saturation", 500)


@pytest.mark.parametrize("detector", ["Jungfrau1M", "Jungfrau4M"])
def test_a_jungfraus_noise_is_data(detector):
    name_detector(detector)
    frame, judged = sprinkled("i2", [], DECTRIS)
    assert_sums([write_nexus("in.h5", [frame])], [judged])


def test_limits_that_make_no_sense_are_refused():
    for message, keys in {
        "holds both 5 and 6": {"saturation_value": [5, 6]},
        "has the underload_value 9": {"saturation_value": 5, "underload_value": 9},
    }.items():
        assert message in run(write_nexus("in.h5", counts(1), **keys), code=2).stderr


@pytest.mark.parametrize("option", ["--dark", "--flat"])
def test_a_pixel_that_is_invalid_in_any_dark_or_flat_is_left_out(option):
    images = [np.full(SHAPE, 2, kind) for kind in ("u4", "u2", "i2", "f4", "u1")]
    for i, value in enumerate([2**32 - 1, 65535, 901, -2, 2]):
        images[i][i, 2 * i + 1] = value
    np.save("0", images[0])
    np.save("1", images[1])  # of the frames' detector
    write_nexus("2.npy", images[2], saturation_value=900)
    np.save("3", images[3])
    write_nexus("4.npy", images[4], pixel_mask=np.eye(*SHAPE, 5, "u4") * (np.arange(27) == 9))
    write_nexus("in.h5", [np.full(SHAPE, 10, "u4")], description="EIGER")
    for count, files in ((5, range(5)), (1, [1])):
        found = integrate("in.h5", *SUMS, *(f"{option}={i}.npy" for i in files), "--dummy", 2)
        assert found["count"].sum() == images[0].size - count
        filled = found["intensity"][found["count"] > 0]
        np.testing.assert_allclose(filled, 8 if option == "--dark" else 5, 1e-6)


def test_the_calibrations_detector_judges_darks_and_variances():
    name_detector("Eiger1M")
    frames, dark = counts(2), np.zeros(SHAPE, "i4")
    dark[3, 4:7] = -1, -3, -4
    variances = frames.copy()
    variances[1, 5, 6] = 65535
    for name, values in {"in": frames, "dark": dark, "variances": variances}.items():
        np.save(name, values)
    found = integrate("in.npy", *SUMS, "--dark", "dark.npy", "--variance", "variances.npy")
    assert found["count"].sum(1).tolist() == [dark.size - 2, dark.size - 3]


def test_a_data_file_takes_its_masters_mask_and_marks():
    frame, judged = sprinkled("u2", [65535])
    mask = np.eye(*SHAPE, 3, "u4")
    write_nexus("a_master.h5", None, description="EIGER", pixel_mask=mask)
    names = [write_nexus(name, [frame]) for name in ("a_data_000001.h5", "b_data_000001.h5")]
    assert_sums(names, np.where(mask, np.nan, [judged, frame]))
    assert "would replace the input" in run(names[0], output="a_master.h5", code=2).stderr


@pytest.mark.parametrize("first", [1, 2])
def test_a_detectors_further_masks_are_joined(first):
    frame, masks = counts(1)[0], [np.eye(*SHAPE, k, "u4") for k in (1, 4, -3)]
    names = "pixel_mask", f"pixel_mask_{first}", f"pixel_mask_{first + 1}"
    write_nexus("in.h5", [frame], **dict(zip(names, masks, strict=True)))
    assert_sums(["in.h5"], [np.where(sum(masks), np.nan, frame)])


def test_a_virtual_datasets_gaps_are_masked_and_its_modules_marks_hold():
    frames = counts(3)
    frames[1, 2, 3] = 65535
    places = np.s_[:3, :9, 1:], np.s_[:2, 12:, ::2]
    layout, expected = h5py.VirtualLayout(frames.shape, frames.dtype), np.full(frames.shape, np.nan)
    for i, place in enumerate(places):
        part = expected[place] = frames[place]
        write_nexus(f"{i}.h5", part, description="EIGER", pixel_mask=0 * part[0])
        layout[place] = h5py.VirtualSource(f"{i}.h5", "entry/data/data", part.shape)
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("frames", layout, fillvalue=7)
    expected[1, 2, 3] = np.nan
    found = integrate("in.h5", *SUMS, "--skip-bad")
    assert found["count"][:2].sum(1).tolist() == np.isfinite(expected[:2]).sum((1, 2)).tolist()
    assert found["sum_signal"][:2].sum(1).tolist() == np.nansum(expected[:2], (1, 2)).tolist()
    assert np.isnan(found["intensity"][2]).all()  # it lacks a module


@pytest.mark.parametrize(
    ("detector", "factors", "config"),
    [
        ("Eiger2CdTe_500k", (2, 2), {}),
        ("Pilatus300k", (4, 3), {}),
        ("Lambda250k", (6, 12), {"max_shape": [86, 43]}),
    ],
)
def test_a_binned_pixel_that_touches_a_gap_is_masked(detector, factors, config):
    import pyFAI

    peer = pyFAI.detector_factory(detector)
    (down, across), (rows, columns) = factors, np.array(peer.shape) // factors
    gaps = peer.mask[: rows * down, : columns * across].reshape(rows, down, columns, across)
    write_poni(detector, config | {"pixel1": peer.pixel1 * down, "pixel2": peer.pixel2 * across})
    frame = counts(1, (rows, columns))[0]
    np.save("in", frame)
    assert gaps.any()
    assert_sums(["in.npy"], [np.where(gaps.any((1, 3)), np.nan, frame)], "--unit", "r_m")


def blank(shape):
    np.save("in", np.ones(shape, "u1"))
    return "in.npy"


@pytest.mark.parametrize(
    ("detector", "pixel_m", "shape", "binned_m"),
    [
        ("RayonixSx165", 39.5e-6, (512, 512), 316e-6),
        ("RayonixSx30hs", 62.5e-6, (320, 320), 93.75e-6),
        ("Eiger2_250k", 150e-6, (512, 512), 75e-6),
        ("Pilatus100k", 172e-6, (97, 243), 344e-6),
        ("Perkin", 800e-6, (1024, 1024), 400e-6),
        ("Mar345", 100e-6, (1200, 1200), 150e-6),
    ],
)
def test_pixels_of_another_binning_are_refused_and_both_remedies_work(
    detector, pixel_m, shape, binned_m
):
    job = (blank(shape), "--unit", "r_mm", "--bins", 5, "--split", "no", "--dry-run")
    write_poni(detector, {"pixel1": pixel_m, "pixel2": pixel_m})
    message = run(*job, code=2).stderr
    assert f'"pixel1": {binned_m:g}, "pixel2": {binned_m:g}' in message
    assert f'"max_shape": {list(shape)}' in message
    write_poni(detector, {"pixel1": binned_m, "pixel2": binned_m})
    run(*job)
    write_poni(detector, {"pixel1": pixel_m, "pixel2": pixel_m, "max_shape": shape})
    run(*job)


def test_a_crop_and_a_pixel_size_of_ones_own_are_taken():
    for detector, pixel_m, shape in ("Perkin", 2e-4, (700, 300)), ("HF_262k", 1.9e-4, (512, 512)):
        write_poni(detector, {"pixel1": pixel_m, "pixel2": pixel_m})
        run(blank(shape), "--dry-run")


def test_zstandard_and_blosc_give_the_plain_frames():
    kinds = ["u1", "i2", "u4", "f8"]
    frames = [counts(1, (90, 101), kind, seed)[0] for seed, kind in enumerate(kinds)]
    packings = [hdf5plugin.Bitshuffle(size, "zstd") for size in (0, 64)]
    packings += [
        hdf5plugin.Blosc(name, shuffle=i) for i, name in enumerate(["lz4", "zstd", "zlib"])
    ]
    names = [
        write_nexus(f"{i}_{j}.h5", [frame], packing=packing)
        for i, packing in enumerate(packings)
        for j, frame in enumerate(frames)
    ]
    assert_sums(names, frames * len(packings), "--unit", "r_m")
