"""Times `airy vis`, from files to file, beside matvis's or fftvis's warm simulate_vis in memory."""

import copy
import itertools
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.pool import Pool
from pathlib import Path
from typing import Any

import fftvis
import h5py
import matvis
import numpy as np
import vis_fields
from astropy import units
from astropy.coordinates import AltAz, EarthLocation, SkyCoord
from astropy.time import Time
from astropy.utils import iers
from astropy_healpix import HEALPix
from pyradiosky import SkyModel
from pyuvdata import AiryBeam, BeamInterface, ShortDipoleBeam, UVBeam, utils
from pyuvdata.data import DATA_PATH
from race import parser_for, race, time_airy, verdict

Array = Any
SITE = (-30.72152612, 21.42830383, 1051.69)
LOCATION = EarthLocation.from_geodetic(SITE[1], SITE[0], SITE[2])
LIGHT_SPEED = 299792458.0
MOST_ERROR = 1e-8


@dataclass
class Job:
    enu_m: Array
    beams: list[Any]
    channels: int
    times: int
    sources: int = 0
    nside: int = 0  # of a map, in place of sources
    unique: bool = False  # one baseline of each redundant group
    order: int = 3  # of the beam's spline
    peer: Any = matvis
    goal: int = 3
    most_difference: float = 1e-8  # the peers interpolate a gridded beam by another spline
    # The peer runs with whichever of these settings is quickest on this machine.
    tunings: list[dict[str, Any]] = field(default_factory=lambda: chunked(1, 4, 12))

    def __post_init__(self) -> None:
        rng = np.random.default_rng(1)
        if self.nside:
            self.sources = 12 * self.nside**2
            centres = HEALPix(self.nside).healpix_to_lonlat(np.arange(self.sources))
            self.ra, self.dec = (angle.rad for angle in centres)
        else:
            self.ra = rng.uniform(0, 2 * np.pi, self.sources)
            self.dec = np.arcsin(rng.uniform(-1, 1, self.sources))
        self.flux_jy = rng.uniform(0, 1, self.sources) ** 4
        self.index = rng.normal(-0.8, 0.2, self.sources)
        self.frequency_hz = np.linspace(140e6, 160e6, self.channels)
        self.utc_jd = 2459122.25 + np.arange(self.times) / 1024
        self.beam_of: Array = np.arange(len(self.enu_m)) % len(self.beams)
        self.gridded = isinstance(self.beams[0], UVBeam)
        self.polarised = not isinstance(self.beams[0], AiryBeam)
        self.peer_beams = copy.deepcopy(self.beams)
        for beam in self.peer_beams if self.gridded else []:
            beam.data_array = beam.data_array.conj()  # peers conjugate ant1's beam, not ant2's
        self.spectra_jy = self.flux_jy[:, None] * (self.frequency_hz / 150e6) ** self.index[:, None]
        self.pairs: Array = np.transpose(np.triu_indices(len(self.enu_m)))
        if self.unique:
            cells = np.rint(np.diff(self.enu_m[self.pairs], axis=1)[:, 0, :2] * np.pi) @ [1, 1e6]
            self.pairs = self.pairs[np.sort(np.unique(np.abs(cells), return_index=True)[1])]


def chunked(*counts: int, **more: float) -> list[dict[str, Any]]:
    return [{"min_chunks": count, **more} for count in counts]


def hera_enu_m() -> Array:
    table = Path(DATA_PATH) / "hera_ant_pos.csv"
    offsets = np.loadtxt(table, delimiter=",", skiprows=1, usecols=(2, 3, 4))
    centre = units.Quantity(LOCATION.geocentric).to_value("m")
    return utils.ENU_from_ECEF(offsets + centre, center_loc=LOCATION)


def ideal_hera_enu_m() -> Array:
    """HERA, moved to the nearest points of the tilted lattice that its three sectors share."""
    real = hera_enu_m()
    cells = np.array([[1, 2], [2, 1]]) / 3 @ np.array([[14.6, 0], [-7.3, 12.644]])
    steps = np.rint((real - real[0])[:, :2] @ np.linalg.inv(cells))
    design = np.c_[steps, np.ones(len(real))]
    return design @ np.linalg.lstsq(design, real, rcond=None)[0]


def hexagon_enu_m() -> Array:
    steps = [(i, j) for j in range(-10, 11) for i in range(-10, 11) if abs(i + j) <= 10]
    return np.array(steps) @ np.array([[14.6, 0, 0], [7.3, 7.3 * np.sqrt(3), 0]])


def disc_enu_m(antennas: int, width_m: float, height_m: float) -> Array:
    rng = np.random.default_rng(2)
    radius = width_m / 2 * np.sqrt(rng.uniform(0, 1, antennas))
    angle, up = rng.uniform(0, 2 * np.pi, antennas), rng.uniform(-height_m, height_m, antennas)
    return np.c_[radius * np.cos(angle), radius * np.sin(angle), up]


def gridded_beam(number: int, step_deg: int, frequency_hz: Array) -> UVBeam:
    """A tapered, complex dipole. Its peak is 1, as the peers do not normalise."""
    zenith = np.radians(np.arange(0, 181, step_deg))
    beam = ShortDipoleBeam().to_uvbeam(
        freq_array=frequency_hz,
        beam_type="efield",
        axis1_array=np.radians(np.arange(0, 360, step_deg)),
        axis2_array=zenith,
    )
    width = (0.45 + 0.02 * number) * 150e6 / beam.freq_array[:, None, None]
    beam.data_array *= np.exp(-((zenith[:, None] / width) ** 2) * (0.5 + 0.03j * (number + 1)))
    beam.peak_normalize()
    return beam


BEAM_HZ = np.linspace(130e6, 170e6, 5)
DISH = AiryBeam(diameter=14.0)
JOBS: dict[str, Callable[[], Job]] = {
    "hex331": lambda: Job(
        hexagon_enu_m(),
        [gridded_beam(0, 1, BEAM_HZ)],
        channels=8,
        times=6,
        nside=128,
        unique=True,
        peer=fftvis,
        goal=5,
        most_difference=1e-4,
        tunings=chunked(1, 4),
    ),
    "hera350": lambda: Job(hera_enu_m(), [DISH], channels=4, times=2, sources=100_000),
    "flat256": lambda: Job(
        disc_enu_m(256, 300, 0),
        [ShortDipoleBeam()],
        channels=6,
        times=4,
        sources=400_000,
        peer=fftvis,
        most_difference=1e-7,
        tunings=chunked(1, upsample_factor=1.25),
    ),
    "beams256": lambda: Job(
        disc_enu_m(256, 1000, 3),
        [gridded_beam(i, 2, BEAM_HZ) for i in range(4)],
        channels=4,
        times=2,
        sources=30_000,
        most_difference=1e-5,
    ),
    "h6c": lambda: Job(
        ideal_hera_enu_m(),
        [gridded_beam(0, 1, BEAM_HZ)],
        channels=1,
        times=4,
        nside=1024,
        unique=True,
        order=1,
        peer=fftvis,
        most_difference=1e-4,
        tunings=chunked(1, 4, upsample_factor=1.25) + chunked(1, upsample_factor=2),
    ),
    "times3600": lambda: Job(
        hera_enu_m()[:4], [DISH], channels=2, times=3600, sources=2000, tunings=chunked(1)
    ),
    "channels10k": lambda: Job(
        hera_enu_m()[:4], [DISH], channels=10_000, times=1, sources=2000, tunings=chunked(1)
    ),
}


def write_sky(job: Job, path: Path) -> None:
    """A map holds each channel, as HERA's do. Points hold a power law."""
    if job.nside:
        stokes = np.zeros((4, job.channels, job.sources))
        stokes[0] = job.spectra_jy.T * job.sources / (4 * np.pi)
        model = SkyModel(
            nside=job.nside,
            hpx_inds=np.arange(job.sources),
            frame="icrs",
            stokes=stokes * units.Jy / units.sr,
            spectral_type="full",
            freq_array=job.frequency_hz * units.Hz,
        )
    else:
        stokes = np.zeros((4, 1, job.sources))
        stokes[0, 0] = job.flux_jy
        model = SkyModel(
            name=np.arange(job.sources).astype(str),
            skycoord=SkyCoord(job.ra, job.dec, unit="rad"),
            stokes=stokes * units.Jy,
            spectral_type="spectral_index",
            reference_frequency=np.full(job.sources, 150e6) * units.Hz,
            spectral_index=job.index,
        )
    model.write_skyh5(path)


def write_inputs(job: Job, folder: Path) -> None:
    rows = [f"A{i} {i} {job.beam_of[i]} {e} {n} {u}\n" for i, (e, n, u) in enumerate(job.enu_m)]
    (folder / "layout.csv").write_text("Name Number BeamID E N U\n" + "".join(rows))
    telescope = f"telescope_name: bench\ntelescope_location: {SITE}\n"
    telescope += f"spline_interp_opts: {{order: {job.order}}}\nbeam_paths:\n"
    for i, beam in enumerate(job.beams):
        if job.gridded:
            beam.write_beamfits(folder / f"{i}.beamfits")
            telescope += f"  {i}: !UVBeam {{filename: {i}.beamfits}}\n"
        else:
            size = "" if job.polarised else f", diameter: {beam.diameter}"
            telescope += f"  {i}: !AnalyticBeam {{class: {type(beam).__name__}{size}}}\n"
    (folder / "telescope.yaml").write_text(telescope)
    write_sky(job, folder / "sky.skyh5")
    (folder / "obsparam.yaml").write_text(
        f"freq: {{freq_array: {job.frequency_hz.tolist()}, channel_width: 100000.0}}\n"
        f"time: {{time_array: {job.utc_jd.tolist()}, integration_time: 10.0}}\n"
        "sources: {catalog: sky.skyh5}\n"
        "telescope: {array_layout: layout.csv, telescope_config_name: telescope.yaml}\n"
        + (f"select: {{bls: {job.pairs.tolist()}}}\n" if job.unique else "")
    )
    # Both sides use astropy's Earth orientation, which the IERS revises now and then.
    table = iers.earth_orientation_table.get()
    eop = np.c_[tuple(table[name].value for name in ("MJD", "PM_x", "PM_y", "UT1_UTC"))]
    np.savetxt(folder / "eop.txt", eop[np.abs(eop[:, 0] + 2400000.5 - job.utc_jd[0]) < 30])


def run_airy(folder: Path, cores: int) -> float:
    inputs: list[Path | str] = [folder / "obsparam.yaml", "--eop", folder / "eop.txt"]
    inputs.append("--pixels-as-points")  # as the peers take a map
    return time_airy("vis", *inputs, output=folder / "out.uvh5", cores=cores)


# The peer's processes inherit this when they fork.
peer_job: Job


def simulate_with_peer(channels: slice, times: slice, tuning: dict[str, Any]) -> Array:
    job = peer_job
    if job.peer is matvis:
        # It computes on the whole buffer, and half of the sky is up.
        own = {"beams": job.peer_beams, "beam_idx": job.beam_of, "source_buffer": 0.55}
    else:
        pairs = list(map(tuple, job.pairs.tolist()))
        own = {"beam": job.peer_beams[0], "baselines": pairs, "eps": 1e-9, "nthreads": 1}
    return job.peer.simulate_vis(
        ants=dict(enumerate(job.enu_m)),
        fluxes=job.spectra_jy[:, channels],
        ra=job.ra,
        dec=job.dec,
        freqs=job.frequency_hz[channels],
        times=Time(job.utc_jd[times], format="jd"),
        telescope_loc=LOCATION,
        polarized=job.polarised,
        precision=2,
        coord_method="CoordinateRotationERFA",
        beam_spline_opts={"order": job.order},
        **own,
        **tuning,
    )


def time_peer(channels: slice, times: slice, tuning: dict[str, Any]) -> tuple[float, Array]:
    """The seconds, and the first time's [pair, channel, feed, feed]."""
    job = peer_job
    began = time.perf_counter()
    result = simulate_with_peer(channels, times, tuning)
    seconds, first = time.perf_counter() - began, result[:, 0]
    if job.peer is fftvis:
        return seconds, np.moveaxis(first, -1, 0)
    first = np.moveaxis(first[:, job.pairs @ [len(job.enu_m), 1]], 1, 0)
    return seconds, first if job.polarised else first[..., None, None]


def exact_sum(job: Job, pairs: Array) -> Array:
    """The first time's [pair, channel, feed, feed], by way of astropy and pyuvdata."""
    frame = AltAz(obstime=Time(job.utc_jd[0], format="jd"), location=LOCATION)
    seen = SkyCoord(job.ra, job.dec, unit="rad").transform_to(frame)
    up = seen.alt.rad > 0
    zenith, azimuth = np.pi / 2 - seen.alt.rad[up], (np.pi / 2 - seen.az.rad[up]) % (2 * np.pi)
    toward = np.c_[
        np.sin(zenith) * np.cos(azimuth), np.sin(zenith) * np.sin(azimuth), np.cos(zenith)
    ]
    spline = {
        "interpolation_function": "az_za_simple",
        "spline_opts": {"kx": job.order, "ky": job.order},
    }
    jones = [
        BeamInterface(beam).compute_response(
            az_array=azimuth,
            za_array=zenith,
            freq_array=job.frequency_hz,
            check_azza_domain=False,
            **(spline if job.gridded else {}),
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
    """Over the first time's largest visibility: our error on some baselines, the longest among
    them, and our difference from the peer on all."""
    with h5py.File(output) as file:
        ours = file["Data/visdata"][: len(job.pairs)][..., [0, 2, 3, 1]]
    ours = ours.reshape(len(job.pairs), job.channels, 2, 2)
    count = min(200, len(job.pairs), 200_000_000 // job.spectra_jy.size)
    rows = np.random.default_rng(3).choice(len(job.pairs), count, replace=False)
    rows[0] = np.linalg.norm(np.diff(job.enu_m[job.pairs], axis=1), axis=2).argmax()
    error = np.abs(ours[rows] - exact_sum(job, job.pairs[rows])).max()
    peak = np.abs(ours).max()
    return float(error / peak), float(np.abs(ours - peer).max() / peak)


def run_peer(pool: Pool, cores: int, tuning: dict[str, Any]) -> tuple[float, Array]:
    """Its processes split the channels, or the times of a lone channel."""
    job, whole = peer_job, slice(None)
    count = job.channels if job.channels > 1 else job.times
    edges = np.linspace(0, count, min(cores, count) + 1).astype(int)
    shares = [slice(*ends) for ends in itertools.pairwise(edges)]
    tasks = [(s, whole, tuning) if job.channels > 1 else (whole, s, tuning) for s in shares]
    seconds, firsts = zip(*pool.starmap(time_peer, tasks, 1), strict=True)
    return max(seconds), np.concatenate(firsts, 1) if job.channels > 1 else firsts[0]


def compare(name: str, cores: int, runs: int) -> bool:
    global peer_job
    job = peer_job = JOBS[name]()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_inputs(job, folder)
        with multiprocessing.get_context("fork").Pool(cores) as pool:
            tuning = job.tunings[0]
            peer = run_peer(pool, cores, tuning)[1]
            if len(job.tunings) > 1:
                tuning = min(job.tunings, key=lambda each: run_peer(pool, cores, each)[0])
            run_airy(folder, cores)
            ours, theirs = race(
                lambda: run_airy(folder, cores), lambda: run_peer(pool, cores, tuning)[0], runs
            )
        error, difference = measure_errors(job, folder / "out.uvh5", peer)
    agree = error < MOST_ERROR and difference < job.most_difference
    print(
        f"{name:11} {job.peer.__name__} {ours:7.3f} {theirs:7.3f} {theirs / ours:6.1f}x"
        f" {error:9.1e} {difference:9.1e}  {verdict(agree, theirs / ours, job.goal)}",
        flush=True,
    )
    return agree


def main() -> int:
    names = dict.fromkeys(JOBS, compare) | dict.fromkeys(vis_fields.JOBS, vis_fields.compare)
    options = parser_for("vis", __doc__, names).parse_args()
    iers.conf.auto_download = False
    print("benchmark   peer    airy s  peer s   ratio     error from peer  goal", flush=True)
    results = [names[name](name, options.cores, options.runs) for name in options.names or names]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
