"""Input files like the jobs that `airy bench` makes up, from the same keys.

A GPU node may have only NumPy and h5py, so FITS files and compressed chunks are written by hand.
Each function writes into the working folder, and returns the words that follow the command.
"""

import ctypes
import json
import os
import struct
from pathlib import Path
from typing import Any

import h5py
import numpy as np

Array = Any
Keys = dict[str, str]
FITS_BLOCK_BYTES = 2880
BITSHUFFLE, BITSHUFFLE_BLOCK_BYTES = 32008, 8192
FRAMES_IN_A_FILE = 40


def generator() -> np.random.Generator:
    return np.random.default_rng(1)


def write_fits(path: str, values: Array, cards: dict[str, str | float]) -> None:
    shape = {f"NAXIS{axis}": size for axis, size in enumerate(values.shape[::-1], 1)}
    lines = [f"{'SIMPLE':8}= {'T':>20}"]
    for key, value in ({"BITPIX": -64, "NAXIS": values.ndim} | shape | cards).items():
        lines.append(f"{key:8}= '{value:8}'" if isinstance(value, str) else f"{key:8}= {value:>20}")
    header = "".join(line.ljust(80) for line in [*lines, "END"]).encode()
    with open(path, "wb") as file:
        for part, padding in ((header, b" "), (values.astype(">f8").tobytes(), b"\0")):
            file.write(part + padding * (-len(part) % FITS_BLOCK_BYTES))


def write_beam(path: str, step_deg: float, taper: float) -> None:
    """A tapered dipole whose phase turns with the zenith angle."""
    azimuth = np.radians(np.arange(0, 360, step_deg))
    zenith = np.radians(np.arange(0, 90 + 2 * step_deg, step_deg))[:, None]
    flat, slant = np.ones_like(zenith), np.cos(zenith)
    dipole = np.array(
        [
            [-flat * np.sin(azimuth), flat * np.cos(azimuth)],
            [slant * np.cos(azimuth), slant * np.sin(azimuth)],
        ]
    )
    by_channel = np.exp(1j * zenith - zenith**2 * (taper + 0.1 * np.arange(4)[:, None, None]))
    field = dipole[:, None, :, None] * by_channel
    cards: dict[str, str | float] = {
        "BTYPE": "efield",
        "NORMSTD": "physical",
        "COORDSYS": "az_za",
        "FEEDLIST": "[x, y]",
        "FEEDANG": f"[{np.pi / 2}, 0.0]",
    }
    axes = [("AZIMUTH", 0.0, step_deg, "deg"), ("ZENANGLE", 0.0, step_deg, "deg")]
    axes += [("FREQ", 135e6, 10e6, "Hz")]
    axes += [(name, 1, 1, "Integer") for name in ("FEEDIND", "IF", "VECIND", "COMPLEX")]
    for axis, (name, first, step, unit) in enumerate(axes, 1):
        cards |= {f"CTYPE{axis}": name, f"CRVAL{axis}": first, f"CRPIX{axis}": 1}
        cards |= {f"CDELT{axis}": step, f"CUNIT{axis}": unit}
    write_fits(path, np.array([field.real, field.imag]), cards)


def write_sky(path: str, sources: int) -> None:
    rng = generator()
    with h5py.File(path, "w") as file:
        file["Header/component_type"] = np.bytes_("point")
        file["Header/spectral_type"] = np.bytes_("spectral_index")
        file["Header/skycoord/frame"] = np.bytes_("icrs")
        file["Header/spectral_index"] = rng.uniform(-1.1, -0.5, sources)
        for name, values, unit in (
            ("Header/skycoord/ra", rng.uniform(0, 2 * np.pi, sources), "rad"),
            ("Header/skycoord/dec", np.arcsin(rng.uniform(-1, 1, sources)), "rad"),
            ("Header/reference_frequency", np.full(sources, 150e6), "Hz"),
            ("Data/stokes", np.pad(rng.random((1, 1, sources)), ((0, 3), (0, 0), (0, 0))), "Jy"),
        ):
            file.create_dataset(name, data=values).attrs["unit"] = unit


def place_antennas(keys: Keys) -> Array:
    count, rng = int(keys["ants"]), generator()
    if keys.get("array") == "lattice":
        row, column = np.divmod(np.arange(count), int(np.ceil(np.sqrt(count))))
        return np.transpose([14.6 * column + 7.3 * row, 7.3 * np.sqrt(3) * row, 0 * row])
    radius = float(keys.get("width", 1000)) / 2 * np.sqrt(rng.random(count))
    angle = rng.uniform(0, 2 * np.pi, count)
    up = rng.uniform(-3, 3, count) * (keys.get("array") != "flat")
    return np.transpose([radius * np.cos(angle), radius * np.sin(angle), up])


def vis(keys: Keys) -> list[str]:
    beams, step_deg = int(keys["beams"]), float(keys["beam-step"])
    rows = [
        f"A{i} {i} {i % beams} {east} {north} {up}\n"
        for i, (east, north, up) in enumerate(place_antennas(keys))
    ]
    Path("layout.csv").write_text("".join(["Name Number BeamID E N U\n", *rows]))
    telescope = "telescope_name: Made up\ntelescope_location: (-30.7, 21.4, 1050)\nbeam_paths:\n"
    for beam in range(beams):
        if step_deg:
            write_beam(f"beam{beam}.fits", step_deg, 2 + 0.1 * beam)
            telescope += f"  {beam}: !UVBeam {{filename: beam{beam}.fits}}\n"
        else:
            telescope += f"  {beam}: !AnalyticBeam {{class: AiryBeam, diameter: {14 - beam}}}\n"
    Path("telescope.yaml").write_text(telescope)
    write_sky("sky.skyh5", int(keys["sources"]))
    channels = int(keys["freqs"])
    obsparam = {
        "freq": {"start_freq": 140e6, "channel_width": 20e6 / channels, "Nfreqs": channels},
        "time": {"start_time": 2460000, "integration_time": 10, "Ntimes": int(keys["times"])},
        "telescope": {"array_layout": "layout.csv", "telescope_config_name": "telescope.yaml"},
        "sources": {"catalog": "sky.skyh5"},
    }
    Path("obsparam.yaml").write_text(json.dumps(obsparam))
    return ["obsparam.yaml", "--method", keys["method"]]


def relax(keys: Keys) -> list[str]:
    """Thin plates, and with a contrast, spheres of high k."""
    rng = generator()
    shape = np.array([int(keys[key]) for key in ("nz", "ny", "nx") if key in keys])
    potential = np.zeros(shape, np.float32)
    for plate in range(8):
        start = (rng.uniform(0.1, 0.7, len(shape)) * shape).astype(int)
        sides = np.where(np.arange(len(shape)) == plate % len(shape), 1, shape // 4)
        potential[tuple(map(slice, start, start + sides))] = 100 * np.cos(2.4 * plate)
    with h5py.File("grid.h5", "w") as file:
        file["potential"] = potential
        if "contrast" in keys:
            coefficient, axes = np.ones(shape, np.float32), np.ogrid[tuple(map(slice, shape))]
            for centre in rng.uniform(0.2, 0.8, (12, len(shape))) * shape:
                squares = sum((axis - at) ** 2 for axis, at in zip(axes, centre, strict=True))
                coefficient[squares <= (shape[0] / 16) ** 2] = float(keys["contrast"])
            file["coefficient"] = coefficient
    return ["grid.h5", *(f"--{key}={keys[key]}" for key in ("method", "iterations") if key in keys)]


OPTICAL_SYSTEMS = {
    "fft": """
wavelength: 2 um
oversample: 2
sweep: [source_offset_r: {start: 0 mas, stop: 9 mas, count: COUNT}]
planes:
- {optic: CircularAperture, radius: 3 m}
- {optic: ScalarTransmission, plane: image}
""",
    "coronagraph": """
wavelength: {start: 11 um, stop: 12 um, count: COUNT}
oversample: 4
planes:
- {optic: CircularAperture, radius: 3 m}
- {optic: SineWaveWFE, amplitude: 50 nm}
- {optic: IdealFQPM, wavelength: 11.4 um}
- {optic: CircularAperture, radius: 2.5 m}
- {optic: Detector, pixelscale: 110 mas, fov_pixels: 64}
""",
    "fresnel": """
wavelength: {start: 620 nm, stop: 680 nm, count: COUNT}
propagation: fresnel
beam_ratio: 0.25
planes:
- {optic: CircularAperture, radius: 9 mm}
- {optic: QuadraticLens, f_lens: 450 mm, distance: 150 mm}
- {optic: CircularOcculter, radius: 30 arcsec, distance: 450 mm}
- {optic: QuadraticLens, f_lens: 450 mm, distance: 450 mm}
- {optic: CircularAperture, radius: 7 mm, distance: 750 mm}
- {optic: QuadraticLens, f_lens: 350 mm, distance: 120 mm}
- {optic: Detector, pixelscale: 2.5 um, fov_pixels: 128, distance: 350 mm}
""",
}


def optics(keys: Keys) -> list[str]:
    system = OPTICAL_SYSTEMS[keys["system"]].replace("COUNT", keys["wavelengths"])
    Path("system.yaml").write_text(f"npix: {keys['npix']}{system}")
    return ["system.yaml"]


def bitshuffle_chunk(frame: Array) -> bytes:
    """As HDF5's filter stores it. $GPU_CHECK_LZ4 names a bundle's library."""
    lz4 = ctypes.CDLL(os.environ.get("GPU_CHECK_LZ4", "liblz4.so.1"))
    values, room = frame.ravel(), ctypes.create_string_buffer(2 * BITSHUFFLE_BLOCK_BYTES)
    whole, step = len(values) // 8 * 8, BITSHUFFLE_BLOCK_BYTES // frame.itemsize
    parts = [struct.pack(">QI", frame.nbytes, BITSHUFFLE_BLOCK_BYTES)]
    for start in range(0, whole, step):
        block = values[start : min(start + step, whole), None].view(np.uint8)
        bits = np.unpackbits(block, axis=1, bitorder="little")
        planes = np.packbits(bits.T, axis=1, bitorder="little").tobytes()
        length = lz4.LZ4_compress_default(planes, room, len(planes), len(room))
        parts += [struct.pack(">I", length), room.raw[:length]]
    return b"".join([*parts, values[whole:].tobytes()])


def integrate(keys: Keys) -> list[str]:
    """Rings on a few counts, with some invalid pixels. One file stands for many."""
    rng, pixel_m = generator(), 75e-6
    rows, columns, kind = int(keys["rows"]), int(keys["columns"]), np.dtype(f"uint{keys['bits']}")
    y, x = np.ogrid[-0.5 : 0.5 : rows * 1j, -0.5 : 0.5 : columns * 1j]
    phase = 24 * np.hypot(x, y)
    frames = rng.poisson(2 + 60 / (1 + 1600 * (phase % 1 - 0.5) ** 2), (3, rows, columns))
    frames[rng.random(frames.shape) < 5e-5] = np.iinfo(kind).max
    chunks = [bitshuffle_chunk(frame.astype(kind)) for frame in frames]
    with h5py.File("frames.h5", "w") as file:
        data = file.create_dataset(
            "entry/data/data",
            (FRAMES_IN_A_FILE, rows, columns),
            kind,
            chunks=(1, rows, columns),
            compression=BITSHUFFLE,
            compression_opts=(0, 4, kind.itemsize, 0, 2),
            allow_unknown_filter=True,
        )
        for frame in range(FRAMES_IN_A_FILE):
            data.id.write_direct_chunk((frame, 0, 0), chunks[frame % len(chunks)])
        file["entry/instrument/detector/description"] = np.bytes_("Made-up Eiger")
    Path("detector.poni").write_text(
        f"poni_version: 2.1\nDetector: Detector\n"
        f"Detector_config: {json.dumps({'pixel1': pixel_m, 'pixel2': pixel_m})}\n"
        f"Distance: {rows * pixel_m}\nPoni1: {0.501 * rows * pixel_m}\n"
        f"Poni2: {0.498 * columns * pixel_m}\nRot1: 0.01\nRot2: 0.02\nRot3: 0\nWavelength: 1e-10\n"
    )
    options = [f"--{key}={keys[key]}" for key in ("bins", "azimuth-bins") if key in keys]
    files = ["frames.h5"] * (int(keys["frames"]) // FRAMES_IN_A_FILE)
    return [*files, "--poni", "detector.poni", "--polarization", "0.99", *options]


def write_stack(keys: Keys) -> None:
    """Balls of 2,000 on a background of 300, with 9 bits of noise."""
    shape = [int(keys[key]) for key in ("nz", "ny", "nx")]
    volume = generator().integers(300, 812, shape, np.uint16)
    y, x = np.ogrid[: shape[1], : shape[2]]
    for z, plane in enumerate(volume):
        plane[in_balls(z, y, x)] += 1700
    stack = np.lib.format.open_memmap(
        "stack.npy", "w+", np.uint16, (int(keys.get("volumes", 1)), 1, *shape)
    )
    for time, volumes in enumerate(stack):
        volumes[0] = np.roll(volume, 5 * time, axis=2)


def in_balls(z: Array, y: Array, x: Array) -> Array:
    squares = ((z + 12) % 24 - 12) ** 2 + (y % 24 - 12) ** 2 + (x % 24 - 12) ** 2
    return squares < ((7 * (x // 24) + 3 * (y // 24)) % 12) ** 2


def deconvolve(keys: Keys) -> list[str]:
    write_stack(keys)
    sides = [int(keys[key]) for key in ("pz", "py", "px")]
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in sides), indexing="ij", sparse=True)
    slant = 0.4 * (keys["psf"] == "lightsheet")
    np.save("psf.npy", np.exp(-8 * z**2 - 18 * y**2 - 18 * (x - slant * z) ** 2))
    return ["stack.npy", "--psf", "psf.npy"]


def image(keys: Keys) -> list[str]:
    """The default chain has no rounding, which could move a label."""
    write_stack(keys)
    chain = [keys["op"]] if "op" in keys else ["median:radius=1", "threshold", "label"]
    return ["stack.npy", *(f"--op={op}" for op in chain)]


JOBS = {job.__name__: job for job in (vis, relax, optics, integrate, deconvolve, image)}
