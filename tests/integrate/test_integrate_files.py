"""The files that `airy integrate` reads. Each must give the bits of the same frames in a .npy."""

import gzip
import json
import os
from pathlib import Path

import fabio
import h5py
import hdf5plugin
import numpy as np
import pytest
import tifffile
from conftest import report
from integrating import PIXEL_M, PONI, SHAPE, counts, integrate, results, run, write_poni

FRAMES = counts(4, dtype=np.int32) * np.random.default_rng(3).choice([1, 1, 1, 9, 3000], SHAPE)
FRAMES = FRAMES.astype(np.int32)
WHOLE = {"chunks": (1, *SHAPE)}
BITSHUFFLE = hdf5plugin.Bitshuffle(cname="lz4")
ZSTD = hdf5plugin.Bitshuffle(cname="zstd")


@pytest.fixture(autouse=True)
def calibration(folder):
    write_poni()
    np.save("in", FRAMES)


def curves(*arguments, **launch):
    return integrate(*arguments, "--bins", 30, **launch)["intensity"]


def assert_reads_as(frames, *inputs):
    np.save("plain", np.ascontiguousarray(frames, "<f8"))
    found = curves("plain.npy", *inputs)
    assert len(found) == 2 * len(frames)
    assert np.array_equal(*np.split(found, 2))


def edf(frame, ending="\n", **keys):
    order = "HighByteFirst" if frame.dtype.byteorder == ">" else "LowByteFirst"
    names = {"i4": "SignedLong", "i8": "SignedLong"}
    names |= {"u2": "UnsignedShort", "f4": "FloatValue", "f8": "DoubleValue"}
    keys = {"ByteOrder": order, "DataType": names[frame.dtype.str[1:]], "Size": frame.nbytes} | keys
    keys = {"Dim_1": frame.shape[1], "Dim_2": frame.shape[0]} | keys
    lines = ["{", *(f"{key} = {value} ;" for key, value in keys.items() if value != ""), "}", ""]
    return ending.join(lines).encode() + frame.tobytes()


def edf_with_defaults():
    """As ESRF's SAXS programs write it, with a block of variances after each frame."""
    general = "{\nEDF_DataFormatVersion = 2.42 ;\nByteOrder = HighByteFirst ;\nDim_1 = 27 ;\n}\n"
    blocks = (
        edf(frame.astype(">i4"), ByteOrder="", Dim_1="", EDF_DataBlockID=f"{i}.Image.{kind}")
        for i, frame in enumerate(FRAMES, 1)
        for kind in ("Psd", "Error")
    )
    return write("in.edf", general.encode() + b"".join(blocks) + bytes(100))


def edf_stack(path, frames, **keys):
    return write(path, edf(frames[0], **keys) + frames[1:].tobytes())


def write(path, data):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(data)
    return path


def zipped(path):
    return write(f"{path}.gz", gzip.compress(Path(path).read_bytes()))


def edited(path, old, new):
    return write(path, Path(path).read_bytes().replace(old, new))


def hdf5(path, frames=FRAMES, name="frames", file={}, **layout):  # noqa: B006
    Path(path).parent.mkdir(exist_ok=True)
    with h5py.File(path, "a", **file) as opened:
        opened.create_dataset(name, data=frames, **layout)
    return path


def cbfs(frames=FRAMES):
    for i, frame in enumerate(frames):
        fabio.cbfimage.CbfImage(frame).write(f"{i}.cbf")
    return [f"{i}.cbf" for i in range(len(frames))]


def tiff(path="in.tif", frames=FRAMES, **options):
    tifffile.imwrite(path, frames, photometric="minisblack", **options)
    return path


def virtual(path, mappings, shape=FRAMES.shape):
    layout = h5py.VirtualLayout(shape, FRAMES.dtype)
    for place, source in mappings:
        layout[place] = source
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset("entry/data/data", layout, fillvalue=0)
    return path


def source(path, name="frames", shape=FRAMES.shape):
    return h5py.VirtualSource(path, name, shape)


def master(parts=2):
    with h5py.File(write("run é/master.h5", b""), "w") as file:
        for i, part in enumerate(np.split(FRAMES, parts), 1):
            hdf5(f"run é/data_{i}.h5", part, "entry/data/data", **WHOLE, **BITSHUFFLE)
            file[f"entry/data/data_{i:06}"] = h5py.ExternalLink(f"data_{i}.h5", "entry/data/data")
    return "run é/master.h5"


def interleaved():
    for i in (0, 1):
        hdf5(f"sub/{i}.h5", FRAMES[i::2], **WHOLE, **BITSHUFFLE)
    halves = [(np.s_[i::2], source(f"{i}.h5", shape=(2, *SHAPE))) for i in (0, 1)]
    return virtual("sub/all.h5", halves)


def modules(frames_of_first=4):
    parts = np.s_[:, :10], np.s_[:, 10:]
    for i, part in enumerate(parts):
        hdf5(
            f"sub/{i}.h5",
            FRAMES[part][: 4 if i else frames_of_first],
            chunks=(1, 10, 27),
            **BITSHUFFLE,
        )
    return virtual(
        "sub/all.h5", [(p, source(f"{i}.h5", shape=FRAMES[p].shape)) for i, p in enumerate(parts)]
    )


def numbered():
    """HDF5 puts each block's number in place of %b."""
    for i in (0, 1):
        hdf5(f"part{i}.h5", FRAMES[2 * i : 2 * i + 2])
    space = h5py.h5s.create_simple(FRAMES.shape, (h5py.h5s.UNLIMITED, *SHAPE))
    space.select_hyperslab((0, 0, 0), (h5py.h5s.UNLIMITED, 1, 1), (2, 1, 1), (2, *SHAPE))
    layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    layout.set_virtual(space, b"part%b.h5", b"frames", h5py.h5s.create_simple((2, *SHAPE)))
    with h5py.File("all.h5", "w") as file:
        h5py.h5d.create(file.id, b"frames", h5py.h5t.STD_I32LE, space, layout)
    return "all.h5"


def saved(path, array):
    np.save(path, array)
    return path


WRITERS = {
    "edf": lambda: [write("in.edf", b"".join(map(edf, FRAMES)) + b"\n")],
    "edf of all kinds": lambda: [
        write("a", edf(FRAMES[0].astype(">i4"), "\r\n") + edf(FRAMES[1].astype(">f8"))),
        zipped(write("b", edf(FRAMES[2].astype("f4"), title="{a} = b"))),
        write("c.tif", edf(FRAMES[3])),
    ],
    "edf with defaults": lambda: [edf_with_defaults()],
    "edf of areaDetector": lambda: [
        edf_stack("a", FRAMES[:2], Size="", Num_Images=2),
        edf_stack("b", FRAMES[2:], Size="", Num_Images=0),
    ],
    "edf of four axes and 64-bit longs": lambda: [
        edf_stack("a", FRAMES.astype("i8"), Dim_3=2, Dim_4=2, Size=8 * FRAMES.size)
    ],
    "zipped stack": lambda: [zipped(write("in.edf", b"".join(map(edf, FRAMES))))],
    "cbf": lambda: [
        *cbfs()[:2],
        edited(edited("2.cbf", b"conversions=", b"conversions = "), b"Number-of-", b""),
        zipped("3.cbf"),
    ],
    "tiff": lambda: [tiff()],
    "tiff big-endian": lambda: [tiff(byteorder=">", bigtiff=True, rowsperstrip=5)],
    "tiff deflated": lambda: [
        tiff(compression="zlib", predictor=True, rowsperstrip=5, byteorder=">")
    ],
    "tiff tiled": lambda: [zipped(tiff(tile=(16, 16), compression="zlib"))],
    "tiff of imagej": lambda: [tiff(frames=FRAMES.astype("f4"), imagej=True, truncate=True)],
    "npy fortran": lambda: [saved("f.npy", np.asfortranarray(FRAMES.astype(">i8")))],
    "npy 2-d": lambda: [saved(f"{i}.npy", np.asfortranarray(f)) for i, f in enumerate(FRAMES)],
    "contiguous": lambda: [hdf5("in.h5", FRAMES.astype(">f4"), file={"userblock_size": 512})],
    "user block": lambda: [hdf5("in.h5", file={"userblock_size": 512}, **WHOLE, **BITSHUFFLE)],
    "plain chunks": lambda: [hdf5("in.h5", FRAMES.reshape(2, 2, *SHAPE), chunks=(1, 1, *SHAPE))],
    "deflate": lambda: [hdf5("in.h5", **WHOLE, compression="gzip")],
    "shuffle": lambda: [hdf5("in.h5", **WHOLE, compression="gzip", shuffle=True)],
    "checksum": lambda: [hdf5("in.h5", chunks=(3, 5, 7), compression="gzip", fletcher32=True)],
    "deep chunks": lambda: [
        hdf5(
            "in.h5",
            FRAMES.astype(">i4").reshape(2, 2, *SHAPE),
            chunks=(1, 2, 8, 9),
            compression=1,
            shuffle=True,
        )
    ],
    "lz4": lambda: [hdf5("in.h5", **WHOLE, **hdf5plugin.LZ4(nbytes=100))],
    "lz4 in parts": lambda: [hdf5("in.h5", chunks=(2, 9, 27), **hdf5plugin.LZ4())],
    "small blocks": lambda: [hdf5("in.h5", **WHOLE, **hdf5plugin.Bitshuffle(40, cname="lz4"))],
    "bitshuffle in parts": lambda: [
        hdf5("in.h5", FRAMES.astype("u8"), chunks=(3, 7, 5), **BITSHUFFLE)
    ],
    "zstd with a checksum": lambda: [hdf5("in.h5", **WHOLE, **ZSTD, fletcher32=True)],
    "blosc after a shuffle": lambda: [hdf5("in.h5", shuffle=True, **hdf5plugin.Blosc(shuffle=0))],
    "beside a flat": lambda: [
        hdf5(hdf5("in.h5", FRAMES[:1]), name="entry/instrument/detector/data")
    ],
    "named dataset": lambda: [hdf5(hdf5("in.h5", FRAMES + 1), name="a/b") + "::/a/b"],
    "master": lambda: [master()],
    "virtual over links": lambda: [
        virtual(master(1), [(np.s_[:], source(".", "/entry/data/data_000001"))])
        + "::entry/data/data"
    ],
    "interleaved": lambda: [interleaved()],
    "grid": lambda: [
        virtual(
            "all.h5",
            [
                (i, source(hdf5(f"{i}.h5", part), shape=part.shape))
                for i, part in enumerate(np.split(FRAMES, 2))
            ],
            (2, 2, *SHAPE),
        )
    ],
    "a mapping each": lambda: [
        virtual(
            "all.h5",
            [
                (
                    i,
                    source(
                        hdf5(f"{i % 2}.h5", FRAMES[i % 2 :: 2]) if i < 2 else f"{i % 2}.h5",
                        shape=(2, *SHAPE),
                    )[i // 2],
                )
                for i in range(4)
            ],
        )
    ],
    "a file each": lambda: [
        virtual(
            "all.h5",
            [(i, source(hdf5(f"{i}.h5", frame), shape=SHAPE)) for i, frame in enumerate(FRAMES)],
        )
    ],
    "cropped": lambda: [
        virtual(
            "all.h5",
            [
                (
                    np.s_[:],
                    source(hdf5("a.h5", np.pad(FRAMES, 1)), shape=(6, 24, 29))[1:-1, 1:-1, 1:-1],
                )
            ],
        )
    ],
    "modules": lambda: [modules()],
    "numbered": lambda: [numbered()],
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats(name):
    assert_reads_as(FRAMES, *WRITERS[name](), "--threads", 1)


def test_a_dataset_with_several_names_is_still_the_only_one():
    with h5py.File(hdf5("in.h5", name="entry1/instrument/detector/data"), "a") as file:
        file["entry1/data/data"] = file["entry1/instrument/detector/data"]
    assert_reads_as(FRAMES, "in.h5")


def test_each_type_of_number():
    kinds = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
    frames = [(counts(1)[0].astype(int) - 45 * (kind[0] != "u")).astype(kind) for kind in kinds]
    packed = [hdf5(f"{i}.h5", [f], **WHOLE, **BITSHUFFLE) for i, f in enumerate(frames)]
    assert_reads_as(frames, *packed)
    assert_reads_as(frames[:8], *cbfs(frames[:8]))


def test_large_gzipped_frames_are_listed_from_their_start():
    frames = counts(2, (300, 300), np.int32)
    names = zipped(write("a.edf", edf(frames[0]))), zipped(cbfs(frames)[1])
    assert_reads_as(frames, *names)
    assert_reads_as(frames, zipped(write("both.edf", edf(frames[0]) + edf(frames[1]))))
    assert (
        "several gzipped files"
        in run(write("j.gz", 2 * Path(names[0]).read_bytes()), code=2).stderr
    )
    for name in names:
        data = Path(name).read_bytes()
        assert name in run(write(name, data[:-900] + b"x" + data[-899:]), code=2).stderr
        assert name in run(write(name, data[:-900]), code=2).stderr


def test_a_long_stack_is_read_through_the_library():
    frames = counts(4200, (3, 5))
    assert_reads_as(frames, hdf5("in.h5", frames, chunks=(1, 3, 5), compression="gzip"))


def cut(path, bytes_off):
    return write(path, Path(path).read_bytes()[:-bytes_off])


def spoil_cbf():
    names, data = cbfs(), Path("3.cbf").read_bytes()
    start = data.index(b"\x0c\x1a\x04\xd5") + 4
    return [*names[:3], write("3.cbf", data[:start] + 45 * b"\x80\x01\x01" + data[start + 135 :])]


def spoil_chunk(path, index=3, change=lambda chunk: chunk[:-9]):
    with h5py.File(path, "r+") as file:
        dataset, corner = file["frames"].id, (index, 0, 0)
        dataset.write_direct_chunk(corner, change(dataset.read_direct_chunk(corner)[1]))
    return path


def spoil_tiff():
    with tifffile.TiffFile(tiff(compression="zlib")) as file:
        at = file.pages[3].dataoffsets[0] + 50
    data = Path("in.tif").read_bytes()
    return write("in.tif", data[:at] + bytes(50) + data[at + 50 :])


def unwritten(path, **layout):
    with h5py.File(path, "w") as file:
        file.create_dataset("frames", FRAMES.shape, "i4", **layout)[:3] = FRAMES[:3]
    return path


BAD_LAST_FRAMES = {
    "in.edf: frame 3 is truncated": lambda: [cut(write("in.edf", b"".join(map(edf, FRAMES))), 1)],
    "its EDF header never ends": lambda: [cut(write("in.edf", b"".join(map(edf, FRAMES))), 2400)],
    "in.npy: frame 3 is truncated": lambda: [cut("in.npy", 100)],
    "b.npy: frame 0 is truncated": lambda: [
        saved("a.npy", FRAMES[:3]),
        write(
            "b.npy",
            Path("in.npy")
            .read_bytes()
            .replace(b"4, 22, 27), }" + b" " * 20, b"2, " + b"9" * 27 + b"),}"),
        ),
    ],
    "3.cbf: frame 0 is truncated": lambda: [*cbfs()[:3], cut("3.cbf", 700)],
    "3.cbf: frame 0 is corrupt": spoil_cbf,
    "3.cbf is empty": lambda: [*cbfs()[:3], write("3.cbf", b"")],
    "3.cbf.gz: frame 0 is corrupt": lambda: [*cbfs()[:3], cut(zipped("3.cbf"), 4)],
    "in.tif: frame 3 is corrupt": lambda: [spoil_tiff()],
    "in.tif: frame 3 is truncated": lambda: [cut(tiff(compression="zlib"), 100)],
    "a.h5::/frames: frame 3 is corrupt": lambda: [spoil_chunk(hdf5("a.h5", **WHOLE, **BITSHUFFLE))],
    "b.h5::/frames: frame 3 is corrupt": lambda: [
        spoil_chunk(hdf5("b.h5", **WHOLE, compression=1))
    ],
    "c.h5::/frames: frame 3 is corrupt": lambda: [
        spoil_chunk(hdf5("c.h5", chunks=(1, 9, 9), **BITSHUFFLE))
    ],
    "z.h5::/frames: frame 3 is corrupt": lambda: [
        spoil_chunk(hdf5("z.h5", **WHOLE, **ZSTD), change=lambda c: c[:17] + b"x" + c[18:])
    ],
    "y.h5::/frames: frame 3 is corrupt": lambda: [
        spoil_chunk(hdf5("y.h5", **WHOLE, **hdf5plugin.Blosc()))
    ],
    "d.h5::/frames: frame 3 was never written": lambda: [unwritten("d.h5", **WHOLE)],
    "e.h5::/frames: frame 3 was never written": lambda: [unwritten("e.h5", chunks=(3, 9, 9))],
    "f.h5::/frames: frame 3 was never written": lambda: [
        virtual("all.h5", [(np.s_[:], source(unwritten("f.h5", **WHOLE)))])
    ],
    "g.h5::/entry/data/data: frame 3 was never written": lambda: [
        virtual("g.h5", [(np.s_[:3], source(hdf5("a.h5"))[:3])])
    ],
    "all.h5::/entry/data/data: frame 3 was never written": lambda: [modules(3)],
    "h.h5::/entry/data/data: frame 3 was never written": lambda: [
        virtual("h.h5", [(np.s_[:], source(hdf5("a.h5", FRAMES[:3])))])
    ],
}


@pytest.mark.parametrize("message", BAD_LAST_FRAMES)
def test_a_bad_frame_is_named_and_never_integrated(message):
    inputs = BAD_LAST_FRAMES[message]()
    assert message in run(*inputs, code=2).stderr
    assert not list(Path().glob("out*"))
    inputs.insert(0, saved("sound.npy", FRAMES[:3]))
    log = run(*inputs, "--skip-bad", "--report", "report.json").stderr
    assert message in log
    assert "row 6 is NaN" in log
    assert (report()["frames"], report()["bad_frames"]) == (7, 1)
    found = results()["intensity"]
    assert np.array_equal(found[:3], found[3:6])
    assert np.isnan(found[6]).all()


def test_masks_of_all_kinds_are_joined():
    masks = np.random.default_rng(4).random((5, *SHAPE)) < 0.05
    fabio.fit2dmaskimage.Fit2dMaskImage(masks[0].astype("u1")).write("a.msk")
    tiff("b.mask", masks[1, ::-1].astype("u1"), compression="zlib")
    tiff("c.tif", masks[2])
    tags = np.where(masks[4], 2**31 + 4, 2**31 + 2**16).astype("u4")
    hdf5(master(), tags, "entry/instrument/detector/detectorSpecific/pixel_mask", compression=1)
    files = ["a.msk", "b.mask", "c.tif", hdf5("d.mask", masks[3])]
    job = ("run é/master.h5", "--bins", 30, *(f"--mask={name}" for name in files))
    assert "pass --orientation 2 if Dioptas made that too" in run(*job, code=2).stderr
    assert "b.mask is taken as Dioptas's" in run(*job, "--orientation", 3).stderr
    assert np.array_equal(
        results()["intensity"], curves("in.npy", "--mask", saved("all.npy", masks.any(0)))
    )
    stored = curves("in.npy", "--mask", "b.mask", "--mask-rows", "stored")
    assert np.array_equal(
        stored, curves("in.npy", "--mask", saved("b.npy", masks[1]), "--mask-rows", "flipped")
    )


def test_a_round_detector_masks_its_corners():
    write_poni("MAR 345")
    square = saved("square.npy", np.ones((20, 20)))
    inside = (np.hypot(*(np.indices((20, 20)) - 9.5)) <= 10).sum()
    assert integrate(square, "--split", "no", "--sums")["count"].sum() == inside


def test_monitors_divide_their_frames():
    values = np.array([1, 2, 0.5, 8])
    keys = [{"Mon": v, "counter_mne": "sec i0", "counter_pos": f"1 {v}"} for v in values]
    write("in.edf", b"".join(edf(frame, **k) for frame, k in zip(FRAMES, keys, strict=True)))
    hdf5(hdf5("in.h5"), values, "scan/i0")
    expected = (curves("in.npy") / values[:, None])[1:]
    for name, key in (("in.edf", "mon"), ("in.edf", "counter/i0"), ("in.h5", "/scan/i0")):
        assert np.array_equal(curves(name, "--monitor", key, "--frames", "1:"), expected)
    assert np.array_equal(
        curves(hdf5("in.h5", [2], "one"), "--monitor", "one"), curves("in.npy") / 2
    )


def test_one_variance_image_serves_all_frames_and_may_make_a_pixel_invalid():
    variance = np.full(SHAPE, 4.0)
    variance[2, 3:5] = np.nan, -1
    options = ["--split", "no", "--no-solid-angle", "--sums", "--bins", 9]
    found = integrate("in.npy", "--variance", saved("v.npy", variance), *options)
    assert (found["count"].sum(1) == variance.size - 2).all()
    np.testing.assert_allclose(found["intensity_errors"], 2 / np.sqrt(found["count"]), 1e-6)


def test_a_calibration_as_people_save_it():
    expected = curves("in.npy")
    lines = ["\ufeff# Note: version 1", "distance: 9", "", f"PIXELSIZE1:{PIXEL_M[0]}"]
    lines += [
        f"pixelsize2 :\t{PIXEL_M[1]} # measured",
        "SplineFile: None",
        "Note: CeO2",
        "Calibrant: CeO2",
    ]
    write("cal.poni", "\r\n".join(lines + [f"{k.upper()}: {v}" for k, v in PONI.items()]).encode())
    assert np.array_equal(curves("in.npy"), expected)
    write_poni(poni_version=3, Parallax=True)
    edited("cal.poni", b"poni_version", b"SplineFile: of_an_earlier_calibration\nponi_version")
    assert np.array_equal(curves("in.npy", "--ignore-parallax"), expected)


def test_a_workers_json_stands_for_flags():
    poni = {key.lower().replace("distance", "dist"): value for key, value in PONI.items()}
    poni |= {
        "detector": "Detector",
        "detector_config": {"pixel1": PIXEL_M[0], "pixel2": PIXEL_M[1]},
    }
    rng = np.random.default_rng(5)
    hdf5("sub/images.h5", rng.uniform(1, 2, SHAPE), "flat")
    darks = [saved(f"sub/dark{i}.npy", rng.uniform(0, 2, SHAPE)) for i in (0, 1)]
    mask = os.path.abspath(saved("mask.npy", rng.random(SHAPE) < 0.1))
    shared = {"nbpt_rad": 12, "nbpt_azim": 6, "unit": "2th_deg", "val_dummy": 40, "delta_dummy": 1}
    shared |= {"chi_discontinuity_at_0": True, "normalization_factor": 2, "shape": None}
    new = {
        "version": 5,
        "poni": poni,
        "method": ["full", "csr", "cython"],
        "error_model": "poisson",
    }
    new |= {"mask_file": f"fabio://{mask}", "dark_current": ["dark0.npy", "dark1.npy"]}
    new |= {"flat_field": ["silx:images.h5?path=/flat"], "radial_range": [3, 30]}
    new |= {"polarization_description": [-0.9, np.pi / 2], "correct_solid_angle": False}
    old = {"version": 3, **poni, "method": "splitpixel", "do_poisson": True, "do_2D": True}
    old |= {"mask_file": f"fabio:{mask}", "dark_current": "dark0.npy,dark1.npy", "do_dark": True}
    old |= {"flat_field": "images.h5", "radial_range_min": 3, "radial_range_max": 30}
    old |= {"polarization_factor": 0.9, "do_solid_angle": False, "do_azimuthal_range": False}
    old |= {"azimuth_range_min": 0, "azimuth_range_max": 10}
    other = {"version": 4, "poni": poni, "method": [2, "full", "csr", "opencl", "gpu"]}
    other |= {"mask_image": mask, "dark_current_image": new["dark_current"], "dummy": 40}
    other |= {"flat_field_image": "images.h5", "val_dummy": None, "radial_range": [3, 30]}
    other |= {"polarization_factor": -0.9, "polarization_offset": np.pi / 2, "do_poisson": True}
    other |= {"error_model": "no", "azimuth_range": [-np.inf, np.inf], "do_solid_angle": False}
    flags = "--unit 2th_deg --azimuth-bins 6 --dummy 40 --delta-dummy 1 --chi-zero --split full "
    flags += "--normalization 2 --errors poisson --radial-range 3,30 --polarization 0.9 "
    flags += f"--no-solid-angle --flat sub/images.h5 --dark {darks[0]} --dark {darks[1]}"
    expected = integrate("in.npy", "--bins", 9, "--mask", mask, *flags.split())
    for keys in (new, old, other):
        Path("sub/worker.json").write_text(json.dumps(shared | keys))
        found = integrate("in.npy", "--config", "sub/worker.json", "--bins", 9)
        assert found.keys() == expected.keys()
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values, 1e-6)
    with h5py.File("out.h5") as file:
        write("kept.poni", file["entry/process/poni"][()])
    assert np.array_equal(curves("in.npy", "--poni", "kept.poni"), curves("in.npy"))


@pytest.mark.parametrize(
    "keys",
    [
        {"polarization_description": [-0.9, 0.3]},
        {"polarization_factor": -0.9, "polarization_offset": 0.3},
    ],
)
def test_a_workers_polarization_axis_is_added_to_chi(keys):
    poni = PONI | {"Distance": 0.02, "Rot1": 0, "Rot2": 0, "Rot3": 0}
    write_poni(**poni)
    rows, columns = np.indices(SHAPE) + 0.5
    y, x = rows * PIXEL_M[0] - poni["Poni1"], columns * PIXEL_M[1] - poni["Poni2"]
    chi, angle = np.arctan2(y, x), np.arctan2(np.hypot(x, y), poni["Distance"])
    factor = (1 + np.cos(angle) ** 2 + 0.9 * np.cos(2 * (chi + 0.3)) * np.sin(angle) ** 2) / 2
    frame = saved("polarised.npy", 100 * factor)
    flags = ["--poni", "cal.poni", "--azimuth-bins", 12, "--bins", 4, "--no-solid-angle"]
    flags += ["--empty", 100]
    Path("worker.json").write_text(json.dumps({"version": 5, **keys}))
    found = integrate(frame, "--config", "worker.json", *flags)
    assert np.ptp(integrate(frame, *flags)["intensity"]) > 10
    np.testing.assert_allclose(found["intensity"], 100, rtol=1e-6)


def worker(**keys):
    return ["in.npy", "--config", write("w.json", json.dumps({"version": 5} | keys).encode())]


def with_poni(*arguments, **numbers):
    write_poni(*arguments, **numbers)
    return ["in.npy"]


def without(path, inputs):
    Path(path).unlink()
    return [inputs]


def claiming(path, shape, **layout):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("frames", shape, "i4", **layout)
        if layout:
            dataset.id.write_direct_chunk((0, 0, 0), bytes(20))
    return [path]


def with_broken_link():
    with h5py.File(hdf5("in.h5", FRAMES[0], "flat"), "a") as file:
        file["frames"] = h5py.ExternalLink("gone.h5", "frames")
    return ["in.h5"]


REFUSALS = {
    "a.h5 claims 60000000 frames": lambda: claiming("a.h5", (60_000_000, *SHAPE)),
    "b.h5 claims 60000000 frames": lambda: claiming("b.h5", (60_000_000, *SHAPE), **WHOLE),
    "c.h5 claims 60000000 frames": lambda: [
        virtual("c.h5", [(np.s_[-4:], source(hdf5("a.h5")))], (60_000_000, *SHAPE))
    ],
    "d.h5::/frames: frame 0 is corrupt": lambda: claiming(
        "d.h5", (1, 30000, 30000), chunks=(1, 30000, 30000), compression=1
    ),
    "groups over 64 deep": lambda: [hdf5("in.h5", name="g/" * 70 + "frames")],
    "links to gone.h5": with_broken_link,
    "a holds several images": lambda: [write("a", 2 * Path(cbfs()[0]).read_bytes())],
    "has no X-Binary-Size-Second": lambda: [edited(cbfs()[0], b"-Second", b"")],
    "the Wavelength is 1.54, expected metres": lambda: with_poni(Wavelength=1.54),
    "integrator_name is 'sigma_clip_ng'": lambda: worker(integrator_name="sigma_clip_ng"),
    "cal.poni: the detector 'Eigre4M' is unknown; did you mean 'Eiger4M'": lambda: with_poni(
        "Eigre4M"
    ),
    "Aarhus has uneven pixels": lambda: with_poni("Aarhus"),
    "Pilatus1M has 1043 rows of 981 pixels, but in.npy has 22 of 27": lambda: with_poni(
        "Pilatus1M"
    ),
    "Perkin has 2048 rows": lambda: with_poni("Perkin", {}),
    "max_shape has 9 rows": lambda: with_poni("Perkin", {"max_shape": [9, 27]}),
    "expected both pixel sizes": lambda: with_poni(config={}),
    "Detector_config.binning is not supported": lambda: with_poni(config={"binning": [2, 2]}),
    "nor ./a.spline": lambda: with_poni(config={"splineFile": "C:\\data\\a.spline"}),
    "in.txt has no section VALID": lambda: with_poni(config={"splineFile": write("in.txt", b"x")}),
    "cal.poni:1: poni_version is '4'": lambda: with_poni(poni_version=4),
    "did you mean 'SplineFile'": lambda: with_poni(SplineFlie="a.spline"),
    "Orientation belongs in Detector_config": lambda: with_poni(Orientation=2),
    "cal.poni has no Rot2": lambda: with_poni(Rot2=""),
    "Distance is '0,02', expected a number with a decimal point": lambda: with_poni(
        Distance="0,02"
    ),
    "needs a positive Wavelength": lambda: with_poni(Wavelength=""),
    "pass --ignore-parallax": lambda: with_poni(poni_version=3, Parallax=True),
    "--unit is 'q'": lambda: ["in.npy", "--unit", "q"],
    "the radial range is 5 to 5": lambda: ["in.npy", "--radial-range", "5,5"],
    "--radial-range is '1,5,2,5'": lambda: ["in.npy", "--radial-range", "1,5,2,5"],
    "span at most 360": lambda: ["in.npy", "--azimuth-range", "0,400"],
    "no pixel is in range: none": lambda: ["in.npy", "--radial-range", "500,600"],
    "all are masked": lambda: ["in.npy", "--mask", saved("m.npy", np.ones(SHAPE))],
    "b.npy: frame 0 has 27 rows of 22": lambda: ["in.npy", saved("b.npy", FRAMES[0].T)],
    "d.npy: frame 0 has 2 rows": lambda: ["in.npy", "--dark", saved("d.npy", FRAMES[0, :2])],
    "the monitor i0 is missing": lambda: ["in.npy", "--monitor", "i0"],
    "the monitor i0 is negative": lambda: [write("a", edf(FRAMES[0], i0=-1)), "--monitor", "i0"],
    "i0 has 2 values, expected 4": lambda: [hdf5(hdf5("a"), [1, 2], "i0"), "--monitor", "i0"],
    "there are 2 images of variances": lambda: ["in.npy", "--variance", saved("v.npy", FRAMES[:2])],
    "needs --sigma-clip": lambda: ["in.npy", "--clip-iterations", 2],
    "needs an error model": lambda: ["in.npy", "--sigma-clip", 3],
    "makes curves only": lambda: ["in.npy", "--median", "--azimuth-bins", 4],
    "takes none of the 4 frames": lambda: ["in.npy", "--frames", "4:"],
    "expected a slice": lambda: ["in.npy", "--frames", "::0"],
    "out.xy cannot hold a cake": lambda: ["in.npy", "--azimuth-bins", 4, "-o", "out.xy"],
    "put %05d or %s in the name": lambda: ["in.npy", "-o", "out.xy"],
    "would replace the input": lambda: [master(), "-o", "run é/data_2.h5"],
    "links to data_2.h5": lambda: without("run é/data_2.h5", master()),
    "source 1.h5, which is missing": lambda: without("sub/1.h5", interleaved()),
    "source 0.h5, which is missing": lambda: without("sub/0.h5", modules()),
    "in.h5 is not a whole HDF5 file": lambda: [cut(hdf5("in.h5"), 100)],
    "such as /frames and /more": lambda: [hdf5(hdf5("in.h5"), name="more")],
    "has no dataset /nothing": lambda: [hdf5("in.h5") + "::/nothing"],
    "needs the filter 307": lambda: [hdf5("in.h5", **hdf5plugin.BZip2())],
    "cal.poni is of an unknown format": lambda: ["cal.poni"],
    "Compression of frame 0 is 'gzip'": lambda: [write("a", edf(FRAMES[0], Compression="gzip"))],
    "Size of frame 0 is '9'": lambda: [write("a", edf(FRAMES[0], Size=9))],
    "version is '2'": lambda: worker(version=2),
    "extra_options is not supported": lambda: worker(extra_options={"thres": 3}),
    "integrator_method is 'medfilt1d_ng'": lambda: worker(integrator_method="medfilt1d_ng"),
    "w.json:1: unit: unit is 'qx'": lambda: worker(unit="qx"),
    "the calibration is missing": lambda: worker(),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    assert message in run(*REFUSALS[message](), code=2).stderr
    assert not list(Path().glob("out*"))
