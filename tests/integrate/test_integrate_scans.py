"""Sources, merged frames, maps and the errors of few counts, on a device."""

import os
from pathlib import Path

import fabio
import h5py
import numpy as np
import pytest
from conftest import airy, report
from integrating import (
    PONI,
    SHAPE,
    counts,
    integrate,
    plain_weights,
    refused,
    results,
    run,
    write_poni,
)
from pictures import assert_picture, read_panels
from small_jobs import stop

ON_THE_CPU = pytest.mark.skipif(os.environ["AIRY_DEVICE"] != "cpu", reason="no device matters")


@pytest.fixture(autouse=True)
def calibration():
    write_poni(config={"pixel1": 1e-3, "pixel2": 1.1e-3, "orientation": 3})


def dataset(name):
    with h5py.File("out.h5") as file:
        return file[name][:]


@ON_THE_CPU
def test_each_kind_of_source_gives_a_number_for_each_input_frame():
    frames, values = counts(6), np.random.default_rng(1).uniform(1, 2, (4, 6))
    with h5py.File("run.h5", "w") as file:
        for scan, half in (("1.1", np.s_[:4]), ("2.1", np.s_[4:])):
            file[f"{scan}/measurement/eiger"] = frames[half]
            file[f"{scan}/measurement/i0"] = values[0, half]
            file[f"{scan}/measurement/samx"] = values[1, half] - 1.5
        file["i0"], file["flux"] = 99.0, values[2].reshape(2, 3)
    rows = "".join(f"{i};{value!r}\r\n" for i, value in enumerate(values[3].tolist()))
    Path("log.csv").write_bytes(f"\ufeff# Point;Seconds\r\n{rows}".encode())
    words = ["run.h5::/1.1/measurement/eiger", "run.h5::/2.1/measurement/eiger", "--bins", 5]
    plain = integrate(*words)["intensity"]
    words += ["--frames", "::-2", "--keep", "x=samx", "--keep", "t=log.csv::Seconds"]
    for source in ("i0", "log.csv::seconds", "2.5", "run.h5::/flux"):
        words += ["--monitor", source]
    expected = plain / (2.5 * values[[0, 2, 3]].prod(0))[:, None]
    np.testing.assert_allclose(integrate(*words)["intensity"], expected[::-2], 1e-6)
    assert np.array_equal(dataset("entry/scan/x"), values[1, ::-2] - 1.5)
    assert np.array_equal(dataset("entry/scan/t"), values[3, ::-2])


@ON_THE_CPU
def test_a_headers_key_is_kept_whatever_its_sign_and_is_a_comment_in_text():
    for i, frame in enumerate(counts(3)):
        fabio.edfimage.EdfImage(frame, {"motor_mne": "a z", "motor_pos": f"7 {i - 1}"}).write(
            f"{i}.edf"
        )
    run("0.edf", "1.edf", "2.edf", "--keep", "z=motor/z", "--unit", "r_mm", output="%s.xy")
    for i in range(3):
        assert f"\n# z = {i - 1}\n" in Path(f"{i}.xy").read_text()
    assert "0.edf: frame 0 has no such number" in refused("0.edf", "--keep", "z=motor/y")


@pytest.mark.parametrize("copies", [4, 100])
def test_copies_of_a_frame_merge_to_its_curve_with_smaller_errors(copies):
    np.save("in.npy", np.repeat(counts(1), copies, 0))
    words = ["in.npy", "--bins", 9, "--errors", "poisson"]
    one, merged = integrate(*words, "--frames", 0), integrate(*words, "--merge", "all")
    np.testing.assert_allclose(merged["intensity"], one["intensity"], 1e-6)
    np.testing.assert_allclose(
        merged["intensity_errors"], one["intensity_errors"] / copies**0.5, 1e-6
    )


@pytest.mark.parametrize(
    ("merge", "more"),
    [
        (3, ["--azimuth-bins", 3, "--errors", "poisson"]),
        (7, ["--sigma-clip", 2, "--errors", "poisson"]),
        (21, ["--variance", "in.npy", "--dark", "dark.npy"]),
        (70, ["--errors", "poisson", "--precision", "double"]),
    ],
)
def test_merged_rows_divide_the_sums_of_their_sound_frames(merge, more):
    rng = np.random.default_rng(merge)
    frames, monitor, motor = counts(210, dtype=np.float32), rng.uniform(1, 3, 210), rng.random(210)
    frames[rng.random(frames.shape) < 0.05] = np.nan
    monitor[[1, 100]] = monitor[-merge:] = 0
    with h5py.File("in.h5", "w") as file:  # only the main thread could fetch such chunks
        file.create_dataset("frames", data=frames, chunks=(4, 8, 8), compression="gzip")
        file.update(i0=monitor, x=motor)
    np.save("in.npy", frames)
    np.save("dark.npy", rng.random(SHAPE))
    words = [
        "in.h5",
        "--bins",
        6,
        "--sums",
        "--monitor",
        "i0",
        "--skip-bad",
        "--keep",
        "x=x",
        *more,
    ]
    each, merged = integrate(*words), integrate(*words, "--merge", merge)
    each["variance"] = (each["intensity_errors"] * each["sum_normalization"]) ** 2
    total = {
        name: np.nansum(values.reshape(-1, merge, *values.shape[1:]), 1)[:-1]
        for name, values in each.items()
        if values.ndim > 1
    }
    norm = np.where(total["count"] > 0, total["sum_normalization"], np.inf)
    total["intensity"] = total["sum_signal"] / norm
    total["intensity_errors"] = total.pop("variance") ** 0.5 / norm
    for name, values in total.items():
        np.testing.assert_allclose(merged[name][:-1], values, 1e-6, err_msg=name)
        assert np.isnan(merged[name][-1]).all()
    sound = (monitor > 0).reshape(-1, merge)[:-1]
    kept = np.average(motor.reshape(-1, merge)[:-1], 1, sound)
    np.testing.assert_allclose(dataset("entry/scan/x")[:-1], kept, 1e-14)
    assert np.array_equal(dataset("entry/process/frame_fault"), 4 * (monitor == 0))


@ON_THE_CPU
@pytest.mark.parametrize(("shape", "more"), [((3, 4), []), ((2, 3, 2), ["--azimuth-bins", 2])])
def test_a_map_has_its_rows_in_place_and_silx_finds_its_plot(shape, more):
    from silx.io.nxdata import get_default

    np.save("in.npy", counts(24) * np.arange(1, 25)[:, None, None])
    np.savetxt("log.txt", np.arange(24), header="step")
    words = ["in.npy", "--bins", 5, "--merge", 2, "--keep", "n=log.txt::step", *more]
    rows = integrate(*words)["intensity"]
    words += ["--scan-shape", ",".join(map(str, shape))]
    order = np.arange(12).reshape(-1, shape[-1])
    assert np.array_equal(integrate(*words)["intensity"], rows[order.reshape(shape)])
    order[1::2] = order[1::2, ::-1]
    found = integrate(*words, "--zigzag")
    assert np.array_equal(found["intensity"], rows[order.reshape(shape)])
    assert np.array_equal(dataset("entry/scan/n"), 2 * order.reshape(shape) + 0.5)
    with h5py.File("out.h5") as file:
        plot = get_default(file)
        assert plot.is_valid and plot.signal.shape == found["intensity"].shape
        assert np.array_equal(plot.axes[-1], found["radial"])
    run(*words, "--zigzag", "--plot", "out.png")
    sums = found["intensity"].reshape(-1, *shape[-2:], rows[0].size)[0].sum(-1)
    assert_picture(*read_panels("out.png"), sums)


@ON_THE_CPU
@pytest.mark.parametrize(
    "more",
    [
        "--merge 3 --scan-shape 10,12 --zigzag",
        "--merge 180",
        "--merge 30 --unit qoop_nm^-1 --incidence log.txt::x",
        "--unit qoop_nm^-1 --incidence log.txt::x",
    ],
)
def test_ranks_threads_and_a_stop_leave_the_bits_alone(more):
    np.save("in.npy", counts(360))
    np.savetxt("log.txt", np.random.default_rng(1).uniform(1, 2, 360), header="x")
    line = "integrate in.npy --poni cal.poni --bins 7 --sums --errors counts --keep x=log.txt::x"
    words = [*line.split(), *more.split(), "--monitor", "log.txt::x", "-o", "out.h5"]

    def bits():
        found = {name: x.tobytes() for name, x in results().items()}
        return found | {"x": dataset("entry/scan/x").tobytes()}

    airy(*words, "--threads", 1)
    expected = bits()
    Path("out.h5").unlink()
    stop(*words, writes=12)
    airy(*words, "--resume", "--threads", 2, "--report", "report.json")
    assert 0 < report()["resumed_from"] < 360
    assert bits() == expected
    assert "found finished" in airy(*words, "--resume").stderr
    airy(*words, "--overwrite", ranks=3)
    assert bits() == expected
    assert not list(Path().glob("*.partial*"))


@pytest.mark.parametrize("level", [0.01, 0.1, 30])
def test_the_errors_of_counts_are_the_scatter_at_any_level(level):
    write_poni(config={"pixel1": 2e-4, "pixel2": 2e-4, "orientation": 3})
    np.save("in.npy", np.random.default_rng(1).poisson(level, (300, 100, 130)).astype(np.uint8))
    words = ["in.npy", "--bins", 16, "--unit", "r_mm", "--radial-range", "4,12"]
    found = integrate(*words, "--errors", "counts")
    ratios = (found["intensity_errors"] ** 2).mean(0) / found["intensity"].var(0, ddof=1)
    assert ratios.mean() ** 0.5 == pytest.approx(1, abs=0.05)
    said = run(*words, "--errors", "poisson", "--frames", 0).stderr
    assert ("pass --errors counts" in said) == (level < 1)


@pytest.mark.parametrize(("merge", "more"), [(1, []), (1, ["--frames", 0]), (4, [])])
def test_a_bin_without_counts_has_the_variance_of_one(merge, more):
    rng = np.random.default_rng(2)
    frames = rng.choice([0, -4, 2, np.nan], (8, *SHAPE), p=[0.89, 0.005, 0.005, 0.1])
    np.save("in.npy", frames)
    o = {"unit": "q_nm^-1", "split": "bbox", "bins": 20, "orientation": 3}
    w, norm, _ = plain_weights(o | {"masked": np.zeros(SHAPE, bool)}, PONI)
    w, raw = w[:, 0], frames.reshape(-1, merge, len(w))
    valid, variance = np.isfinite(raw).sum(1), np.fmax(raw, 0).sum(1) @ w**2
    floor = valid @ w**2 / (valid @ w)
    assert (variance < floor).any() and (variance > floor).any()
    expected = np.maximum(variance, floor) ** 0.5 / (valid * norm @ w)
    found = integrate("in.npy", "--bins", 20, "--errors", "counts", "--merge", merge, *more)
    np.testing.assert_allclose(found["intensity_errors"], expected[: len(found["intensity"])], 1e-5)


@ON_THE_CPU
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--merge 4", "--merge 4 does not divide the 6 frames"),
        ("--merge 0", "--merge is '0'"),
        ("--merge 2 --median", "--merge adds the frames' sums, which --median"),
        ("--merge 2 --errors azimuthal", "--errors azimuthal does not allow"),
        ("--scan-shape 2,2", "--scan-shape 2,2 has 4 points, but there are 6 rows"),
        ("--scan-shape 6", "expected two or three counts"),
        ("--scan-shape 1,1,2,3", "expected two or three counts"),
        ("--zigzag", "--zigzag needs --scan-shape"),
        ("--keep x", "expected NAME=SOURCE"),
        ("--keep a/b=1", "expected NAME=SOURCE"),
        ("--keep x=1 --keep x=2", "--keep names x twice"),
        ("--keep x=samx", "--keep samx: in.npy: frame 0 has no such number"),
        ("--monitor log.txt::a --frames :2", "it has 2 values, expected 1 or one for each of 6"),
        ("--monitor log.txt::c", "log.txt has no header with the column c"),
        ("--monitor log.txt::b", "log.txt:3: b is 'x'"),
        ("--monitor none.txt::a", "none.txt"),
        ("--monitor 0", "the monitor 0 is missing or 0"),
    ],
)
def test_bad_scans_are_refused(arguments, message):
    np.save("in.npy", counts(6))
    Path("log.txt").write_text("a b\n1 2\n3 x\n")
    assert message in refused("in.npy", *arguments.split())
