"""Times `airy vis`, from files to file, beside matvis's warm simulate_vis in memory."""

import argparse
import copy
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import matvis
import numpy as np
from astropy import units
from astropy.coordinates import AltAz, EarthLocation, SkyCoord
from astropy.time import Time
from astropy.utils import iers
from pyradiosky import SkyModel
from pyuvdata import AiryBeam, BeamInterface, ShortDipoleBeam, UVBeam, utils
from pyuvdata.data import DATA_PATH

Array = Any
AIRY = Path(__file__).resolve().parents[2] / "build" / "airy"
SITE = (-30.72152612, 21.42830383, 1051.69)
LOCATION = EarthLocation.from_geodetic(SITE[1], SITE[0], SITE[2])
LIGHT_SPEED = 299792458.0
GOAL, MOST_ERROR = 3, 1e-8


@dataclass
class Job:
    enu_m: Array
    beams: list[Any]
    sources: int
    channels: int
    times: int
    # matvis interpolates a gridded beam by another spline.
    most_difference: float

    def __post_init__(self) -> None:
        rng = np.random.default_rng(1)
        self.ra = rng.uniform(0, 2 * np.pi, self.sources)
        self.dec = np.arcsin(rng.uniform(-1, 1, self.sources))
        self.flux_jy = rng.uniform(0, 1, self.sources) ** 4
        self.index = rng.normal(-0.8, 0.2, self.sources)
        self.frequency_hz = np.linspace(140e6, 160e6, self.channels)
        self.utc_jd = 2459122.25 + np.arange(self.times) / 1024
        self.beam_of: Array = np.arange(len(self.enu_m)) % len(self.beams)
        self.polarised = isinstance(self.beams[0], UVBeam)
        self.peer_beams = copy.deepcopy(self.beams)
        for beam in self.peer_beams if self.polarised else []:
            beam.data_array = beam.data_array.conj()  # matvis conjugates ant1's beam, not ant2's
        self.spectra_jy = self.flux_jy[:, None] * (self.frequency_hz / 150e6) ** self.index[:, None]


def hera_enu_m() -> Array:
    table = Path(DATA_PATH) / "hera_ant_pos.csv"
    offsets = np.loadtxt(table, delimiter=",", skiprows=1, usecols=(2, 3, 4))
    centre = units.Quantity(LOCATION.geocentric).to_value("m")
    return utils.ENU_from_ECEF(offsets + centre, center_loc=LOCATION)


def disc_enu_m(antennas: int) -> Array:
    rng = np.random.default_rng(2)
    radius, angle = 500 * np.sqrt(rng.uniform(0, 1, antennas)), rng.uniform(0, 2 * np.pi, antennas)
    return np.c_[radius * np.cos(angle), radius * np.sin(angle), rng.uniform(-3, 3, antennas)]


def gridded_beam(number: int) -> UVBeam:
    """A tapered, complex dipole on a 2 degree grid. Its peak is 1, as matvis does not normalise."""
    zenith = np.radians(np.arange(0, 181, 2))
    beam = ShortDipoleBeam().to_uvbeam(
        freq_array=np.linspace(130e6, 170e6, 5),
        beam_type="efield",
        axis1_array=np.radians(np.arange(0, 360, 2)),
        axis2_array=zenith,
    )
    width = (0.45 + 0.02 * number) * 150e6 / beam.freq_array[:, None, None]
    beam.data_array *= np.exp(-((zenith[:, None] / width) ** 2) * (0.5 + 0.03j * (number + 1)))
    beam.peak_normalize()
    return beam


JOBS: dict[str, Callable[[], Job]] = {
    "hera350": lambda: Job(hera_enu_m(), [AiryBeam(diameter=14.0)], 100_000, 4, 2, 1e-8),
    "beams256": lambda: Job(
        disc_enu_m(256), [gridded_beam(i) for i in range(4)], 30_000, 4, 2, 1e-5
    ),
}


def write_inputs(job: Job, folder: Path) -> None:
    rows = [f"A{i} {i} {job.beam_of[i]} {e} {n} {u}\n" for i, (e, n, u) in enumerate(job.enu_m)]
    (folder / "layout.csv").write_text("Name Number BeamID E N U\n" + "".join(rows))
    telescope = f"telescope_name: bench\ntelescope_location: {SITE}\nbeam_paths:\n"
    for i, beam in enumerate(job.beams):
        if job.polarised:
            beam.write_beamfits(folder / f"{i}.beamfits")
            telescope += f"  {i}: !UVBeam {{filename: {i}.beamfits}}\n"
        else:
            telescope += f"  {i}: !AnalyticBeam {{class: AiryBeam, diameter: {beam.diameter}}}\n"
    (folder / "telescope.yaml").write_text(telescope)
    stokes = np.zeros((4, 1, job.sources))
    stokes[0, 0] = job.flux_jy
    SkyModel(
        name=np.arange(job.sources).astype(str),
        skycoord=SkyCoord(job.ra, job.dec, unit="rad"),
        stokes=stokes * units.Jy,
        spectral_type="spectral_index",
        reference_frequency=np.full(job.sources, 150e6) * units.Hz,
        spectral_index=job.index,
    ).write_skyh5(folder / "sky.skyh5")
    (folder / "obsparam.yaml").write_text(
        f"freq: {{freq_array: {job.frequency_hz.tolist()}, channel_width: 100000.0}}\n"
        f"time: {{time_array: {job.utc_jd.tolist()}, integration_time: 10.0}}\n"
        "sources: {catalog: sky.skyh5}\n"
        "telescope: {array_layout: layout.csv, telescope_config_name: telescope.yaml}\n"
    )
    # Both sides use astropy's Earth orientation, which the IERS revises now and then.
    table = iers.earth_orientation_table.get()
    eop = np.c_[tuple(table[name].value for name in ("MJD", "PM_x", "PM_y", "UT1_UTC"))]
    np.savetxt(folder / "eop.txt", eop[np.abs(eop[:, 0] + 2400000.5 - job.utc_jd[0]) < 30])


def run_airy(folder: Path, cores: int) -> float:
    (folder / "out.uvh5").unlink(missing_ok=True)
    options = ["--eop", "eop.txt", "--threads", str(cores), "--quiet"]
    began = time.perf_counter()
    subprocess.run(
        [AIRY, "vis", "obsparam.yaml", "-o", "out.uvh5", *options], cwd=folder, check=True
    )
    return time.perf_counter() - began


# The peer's processes inherit this when they fork.
peer_job: Job


def simulate_with_matvis(channels: Array, chunks: int) -> Array:
    job = peer_job
    return matvis.simulate_vis(
        ants=dict(enumerate(job.enu_m)),
        fluxes=job.spectra_jy[:, channels],
        ra=job.ra,
        dec=job.dec,
        freqs=job.frequency_hz[channels],
        times=Time(job.utc_jd, format="jd"),
        beams=job.peer_beams,
        beam_idx=job.beam_of,
        telescope_loc=LOCATION,
        polarized=job.polarised,
        precision=2,
        coord_method="CoordinateRotationERFA",
        beam_spline_opts={"order": 3},
        source_buffer=0.55,  # it computes on the whole buffer, and half of the sky is up
        min_chunks=chunks,
    )


def time_matvis(channels: Array, chunks: int) -> float:
    began = time.perf_counter()
    simulate_with_matvis(channels, chunks)
    return time.perf_counter() - began


def exact_sum(job: Job, pairs: Array) -> Array:
    """The first time's [pair, channel, feed, feed], by way of astropy and pyuvdata."""
    frame = AltAz(obstime=Time(job.utc_jd[0], format="jd"), location=LOCATION)
    seen = SkyCoord(job.ra, job.dec, unit="rad").transform_to(frame)
    up = seen.alt.rad > 0
    zenith, azimuth = np.pi / 2 - seen.alt.rad[up], (np.pi / 2 - seen.az.rad[up]) % (2 * np.pi)
    toward = np.c_[
        np.sin(zenith) * np.cos(azimuth), np.sin(zenith) * np.sin(azimuth), np.cos(zenith)
    ]
    jones = [
        BeamInterface(beam).compute_response(
            az_array=azimuth, za_array=zenith, freq_array=job.frequency_hz, check_azza_domain=False
        )
        for beam in job.beams
    ]
    sums = []
    for one, two in pairs:
        turns = np.outer(job.frequency_hz / LIGHT_SPEED, toward @ (job.enu_m[two] - job.enu_m[one]))
        weight = job.spectra_jy[up].T / 2 * np.exp(2j * np.pi * turns)
        left, right = jones[job.beam_of[one]], jones[job.beam_of[two]].conj()
        sums.append(np.einsum("kpfs,kqfs,fs->fpq", left, right, weight))
    return np.array(sums)


def measure_errors(job: Job, output: Path, peer: Array) -> tuple[float, float]:
    """Over the largest visibility: our error on 200 baselines, and our difference from matvis."""
    antennas = len(job.enu_m)
    one, two = np.triu_indices(antennas)
    with h5py.File(output) as file:
        ours = file["Data/visdata"][:][..., [0, 2, 3, 1]]
    ours = ours.reshape(job.times, len(one), job.channels, 2, 2)
    rows = np.random.default_rng(3).choice(len(one), 200, replace=False)
    error = np.abs(ours[0, rows] - exact_sum(job, np.c_[one, two][rows])).max()
    theirs = np.moveaxis(peer[:, :, one * antennas + two], 0, 2)
    difference = ours - theirs if job.polarised else ours[..., 0, 0] - theirs
    peak = np.abs(ours).max()
    return float(error / peak), float(np.abs(difference).max() / peak)


def compare(name: str, cores: int, runs: int) -> bool:
    global peer_job
    job = peer_job = JOBS[name]()
    shares = np.array_split(np.arange(job.channels), min(cores, job.channels))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_inputs(job, folder)
        with multiprocessing.get_context("fork").Pool(len(shares)) as pool:

            def run_matvis(chunks: int) -> float:
                return max(pool.starmap(time_matvis, [(share, chunks) for share in shares], 1))

            peer = np.concatenate(pool.starmap(simulate_with_matvis, [(s, 1) for s in shares], 1))
            chunks = min((1, 4, 12), key=run_matvis)  # whichever suits this machine's caches
            run_airy(folder, cores)
            pairs = [(run_airy(folder, cores), run_matvis(chunks)) for _ in range(runs)]
        error, difference = measure_errors(job, folder / "out.uvh5", peer)
    ours, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
    agree = error < MOST_ERROR and difference < job.most_difference
    verdict = "WRONG" if not agree else "met" if theirs / ours >= GOAL else "missed"
    print(
        f"{name:10} {ours:7.3f} {theirs:8.3f} {theirs / ours:6.1f}x {error:9.1e} {difference:11.1e}"
        f"  {GOAL}x {verdict}",
        flush=True,
    )
    return agree


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/compare vis", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="BENCHMARK", help=", ".join(JOBS))
    parser.add_argument(
        "--runs", type=int, default=5, help="of each side, in turn; the median counts"
    )
    parser.add_argument("--cores", type=int, default=min(2, len(os.sched_getaffinity(0))))
    options = parser.parse_args()
    if unknown := set(options.names) - set(JOBS):
        parser.error(f"unknown benchmark {unknown.pop()}")
    iers.conf.auto_download = False
    print("benchmark   airy s matvis s   ratio     error from matvis  goal", flush=True)
    results = [compare(name, options.cores, options.runs) for name in options.names or JOBS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
