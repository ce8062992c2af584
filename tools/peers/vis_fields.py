"""The benchmarks of tracked fields, for vis.py: whole commands against DP3, ducc0 and pyuvdata."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from astropy.io import fits
from race import AIRY, race, time_airy, verdict

Array = Any
LIGHT_SPEED = 299792458.0
SITE = (-26.8247, 116.7644, 350.0)
RA_DEG, DEC_DEG, FIRST_JD = 52.0, -35.0, 2451560.9
PIXELS, FIELD_DEG = 2048, 8.0
FORMAT = "Format = Name, Type, Ra, Dec, I, SpectralIndex, LogarithmicSI, ReferenceFrequency, "
FORMAT += "MajorAxis, MinorAxis, Orientation, OrientationIsAbsolute='true'"


@dataclass
class Sides:
    """Each side gives its seconds. `difference` compares their last results."""

    peer: str
    goal: float
    ours: Callable[[], float]
    theirs: Callable[[], float]
    difference: Callable[[], float]
    most_difference: float


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def disc(count: int, width_m: float, seed: int = 2) -> Array:
    rng = np.random.default_rng(seed)
    radius, angle = width_m / 2 * np.sqrt(rng.uniform(0, 1, count)), rng.uniform(0, 6.283, count)
    return np.c_[radius * np.cos(angle), radius * np.sin(angle), rng.uniform(-1, 1, count)]


def write_array(enu_m: Array, beams: list[str]) -> str:
    rows = [f"A{i} {i} {i % len(beams)} {e} {n} {u}\n" for i, (e, n, u) in enumerate(enu_m)]
    Path("layout.csv").write_text("Name Number BeamID E N U\n" + "".join(rows))
    listed = "".join(f"  {i}: {beam}\n" for i, beam in enumerate(beams))
    Path("telescope.yaml").write_text(
        f"telescope_name: bench\ntelescope_location: {SITE}\nbeam_paths:\n{listed}"
    )
    return "{array_layout: layout.csv, telescope_config_name: telescope.yaml}"


def write_sources(count: int, gaussians: int, path: str = "sky.txt") -> str:
    rng = np.random.default_rng(3)
    rows = [FORMAT]
    for i in range(count):
        ra, dec = np.array([RA_DEG, DEC_DEG]) + rng.uniform(-2, 2, 2)
        kind, shape = "POINT", ",,"
        if i < gaussians:
            axes: Array = rng.uniform([30, 10, 0], [90, 30, 180])
            kind, shape = "GAUSSIAN", ",".join(map(str, axes))
        spectrum = f"{rng.uniform(0, 1) ** 4},[{rng.normal(-0.8, 0.2)}],true,150e6"
        rows.append(f"s{i},{kind},{ra}deg,{dec}deg,{spectrum},{shape}")
    Path(path).write_text("\n".join([*rows, ""]))
    return path


def write_job(
    name: str, telescope: str, catalog: str, channels: int, times: int, more: str = ""
) -> str:
    Path(name).write_text(
        f"freq: {{start_freq: 1.5e8, channel_width: 1.0e5, Nfreqs: {channels}}}\n"
        f"time: {{start_time: {FIRST_JD}, integration_time: 8, Ntimes: {times}}}\n"
        f"telescope: {telescope}\nsources: {{catalog: {catalog}}}\n{more}\n"
    )
    return name


TRACKED = f"phase_center: {{ra: {RA_DEG}, dec: {DEC_DEG}}}\nselect: {{no_autos: true}}\n"
SMEARED = TRACKED + "smearing: [time, frequency]"


def stored(name: str, path: str = "out.uvh5") -> Array:
    with h5py.File(path) as file:
        return file[name][()]


def relative(found: Array, expected: Array) -> float:
    return float(np.abs(found - expected).max() / np.abs(expected).max())


def low512(cores: int) -> Sides:
    """OSKAR is in neither Debian nor PyPI. It took 65 times as long as airy does for the same
    sources as points, unsmeared, under 512 analytic beams, so that job stands in for it."""
    enu_m = disc(512, 40e3)
    for i in range(512):
        Path(f"low.tm/station{i:03}").mkdir(parents=True)
        np.savetxt(f"low.tm/station{i:03}/layout.txt", disc(256, 38, i)[:, :2], "%.3f")
    np.savetxt("low.tm/layout.txt", enu_m)
    Path("low.tm/position.txt").write_text(f"{SITE[1]} {SITE[0]} {SITE[2]}")
    job = write_job("job.yaml", "{oskar_model: low.tm}", write_sources(1000, 300), 1, 2, SMEARED)
    beams = [f"{{type: gaussian, sigma: {0.3 + i / 1e4}}}" for i in range(512)]
    points = write_sources(1000, 0, "points.txt")
    plain = write_job("plain.yaml", write_array(enu_m, beams), points, 1, 2)
    return Sides(
        peer="OSKAR*",
        goal=10,
        ours=lambda: time_airy("vis", job, output="out.uvh5", cores=cores),
        theirs=lambda: 20 / 0.31 * time_airy("vis", plain, output="plain.uvh5", cores=cores),
        difference=lambda: 0.0,
        most_difference=1,
    )


def meerkat(cores: int) -> Sides:
    """DP3 knows no aberration, which stretches the field by 1e-4, so only the baselines under
    300 m are compared."""
    from casacore.tables import table

    telescope = write_array(disc(64, 4000), ["uniform"])
    job = write_job("job.yaml", telescope, write_sources(2000, 1000), 32, 2, SMEARED)
    time_airy("vis", job, output="out.uvh5", cores=cores)
    subprocess.run([AIRY, "export", "out.uvh5", "-o", "in.ms", "--quiet"], check=True)
    line = f"msin=in.ms msout=dp3.ms msout.overwrite=true steps=[predict] numthreads={cores}"
    line += " predict.sourcedb=sky.txt predict.correctfreqsmearing=true"
    line += " predict.correcttimesmearing=true showprogress=false"
    Path("casarc").write_text("measures.directory: /usr/share/casacore/data\n")
    os.environ["CASARCFILES"] = str(Path("casarc").resolve())
    program = [sys.executable, str(Path(sys.executable).with_name("DP3.py"))]

    def difference() -> float:
        with table("in.ms", ack=False) as ours, table("dp3.ms", ack=False) as theirs:
            short = np.linalg.norm(ours.getcol("UVW"), axis=1) < 300
            return relative(ours.getcol("DATA")[short], theirs.getcol("DATA")[short])

    return Sides(
        peer="DP3",
        goal=6,
        ours=lambda: time_airy("vis", job, output="out.uvh5", cores=cores),
        theirs=lambda: timed(
            lambda: subprocess.run([*program, *line.split()], check=True, capture_output=True)
        ),
        difference=difference,
        most_difference=2e-3,
    )


def field(cores: int) -> Sides:
    """ducc0 takes a call for each time and channel, as a beam changes the image. It is given the
    image as it is, and stretched for aberration it would agree more closely."""
    from ducc0.wgridder import dirty2vis

    image = np.random.default_rng(4).uniform(0, 1, (PIXELS, PIXELS)).astype(np.float32)
    hdu = fits.PrimaryHDU(image)
    hdu.header.update(BUNIT="JY/PIXEL", CTYPE1="RA---SIN", CTYPE2="DEC--SIN")
    hdu.header.update(CRVAL1=RA_DEG, CRVAL2=DEC_DEG, CRPIX1=PIXELS / 2 + 1, CRPIX2=PIXELS / 2 + 1)
    hdu.header.update(CDELT1=-FIELD_DEG / PIXELS, CDELT2=FIELD_DEG / PIXELS)
    hdu.writeto("sky.fits")
    job = write_job("job.yaml", write_array(disc(368, 1e4), ["uniform"]), "sky.fits", 8, 2, TRACKED)
    pixel_rad, dirty = np.radians(FIELD_DEG / PIXELS), image.T.astype(float, order="C")
    results: list[Array] = []

    def theirs() -> float:
        uvw, hz = stored("Header/uvw_array") * [1, -1, 1], stored("Header/freq_array")
        options = {"pixsize_x": pixel_rad, "pixsize_y": pixel_rad, "epsilon": 1e-6}
        options |= {"do_wgridding": True, "divide_by_n": False, "nthreads": cores}
        seconds = 0.0
        for rows in np.split(uvw, 2):  # one channel of each time stands for its eight
            began = time.perf_counter()
            results.append(dirty2vis(uvw=rows, freq=hz[:1], dirty=dirty, **options)[:, 0])
            seconds += len(hz) * (time.perf_counter() - began)
        return seconds

    return Sides(
        peer="ducc0",
        goal=2,
        ours=lambda: time_airy("vis", job, "--tolerance", 1e-6, output="out.uvh5", cores=cores),
        theirs=theirs,
        difference=lambda: relative(
            2 * stored("Data/visdata")[:, 0, 0], np.concatenate(results[-2:])
        ),
        most_difference=2e-3,
    )


def simulate_rows(channels: int, times: int, cores: int, *options: str) -> None:
    telescope = write_array(disc(368, 1e4), ["uniform"])
    job = write_job("job.yaml", telescope, write_sources(8, 0), channels, times, TRACKED)
    time_airy("vis", job, *options, output="out.uvh5", cores=cores)


def export(cores: int) -> Sides:
    from casacore.tables import table
    from pyuvdata import UVData

    simulate_rows(4, 24, cores, "--precision", "single")
    line = [str(AIRY), "export", "out.uvh5", "-o", "out.ms", "--overwrite", "--quiet"]

    def convert() -> None:
        data = UVData.from_file("out.uvh5", run_check=False)
        data.write_ms("peer.ms", clobber=True, run_check=False)

    def difference() -> float:
        with table("out.ms", ack=False) as ours, table("peer.ms", ack=False) as theirs:
            return max(
                relative(ours.getcol("DATA", 0, 9999), 2 * theirs.getcol("DATA", 0, 9999)),
                relative(ours.getcol("UVW", 0, 9999), theirs.getcol("UVW", 0, 9999)),
            )

    return Sides(
        peer="pyuvdata",
        goal=3,
        ours=lambda: timed(lambda: subprocess.run(line, check=True)),
        theirs=lambda: timed(convert),
        difference=difference,
        most_difference=1e-6,
    )


def dirty(cores: int) -> Sides:
    """ducc0 starts from Stokes I in memory."""
    from ducc0.wgridder import vis2dirty

    simulate_rows(8, 12, cores, "--precision", "single")
    values, pixel_rad = stored("Data/visdata")[..., :2].sum(-1), np.radians(FIELD_DEG / PIXELS)
    options = {"uvw": stored("Header/uvw_array") * [1, -1, 1], "freq": stored("Header/freq_array")}
    options |= {"npix_x": PIXELS, "npix_y": PIXELS, "pixsize_x": pixel_rad, "pixsize_y": pixel_rad}
    options |= {"epsilon": 1e-5, "do_wgridding": True, "divide_by_n": False, "nthreads": cores}
    sizes = ["--size", PIXELS, "--scale", FIELD_DEG * 3600 / PIXELS]
    results: list[Array] = []
    return Sides(
        peer="ducc0",
        goal=2,
        ours=lambda: time_airy("dirty", "out.uvh5", *sizes, output="out.fits", cores=cores),
        theirs=lambda: timed(lambda: results.append(vis2dirty(vis=values, **options))),
        difference=lambda: relative(fits.getdata("out.fits"), results[-1].T / values.size),
        most_difference=1e-4,
    )


JOBS = {job.__name__: job for job in (low512, meerkat, field, export, dirty)}


def compare(name: str, cores: int, runs: int) -> bool:
    start = Path.cwd()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        sides = JOBS[name](cores)
        ours, theirs = race(sides.ours, sides.theirs, runs)
        difference = sides.difference()
        os.chdir(start)
    agree = difference < sides.most_difference
    print(
        f"{name:11} {sides.peer:6} {ours:7.3f} {theirs:7.3f} {theirs / ours:6.1f}x"
        f" {'':9} {difference:9.1e}  {verdict(agree, theirs / ours, sides.goal)}",
        flush=True,
    )
    return agree
