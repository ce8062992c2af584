"""Runs the program under test, which CTest names in $AIRY, on small set-ups in a scratch folder."""

import contextlib
import copy
import json
import os
import re
import signal
import struct
import subprocess
import time
import warnings
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

ROOT = Path(__file__).resolve().parents[1]
SITE = (-30.72152612, 21.42830383, 1051.69)
JD = 2459122.25
RUN = ["vis", "obsparam.yaml", "-o", "out.uvh5"]

OBSPARAM = {
    "freq": {"start_freq": 1.12e8, "channel_width": 1.5e7, "Nfreqs": 3},
    "time": {"start_time": JD, "integration_time": 5400.0, "Ntimes": 2},
    "sources": {"catalog": "sky.txt"},
    "telescope": {"array_layout": "layout.csv", "telescope_config_name": "telescope.yaml"},
}
LAYOUT = """Name Number BeamID E N U
A1 1 0 0.0 0.0 0.0
A4 4 1 14.6 0.25 0.5
A9 9 0 29.2 0.5 1.0
A16 16 1 -20.5 33.0 -1.5
"""
DIPOLE = "!AnalyticBeam {class: ShortDipoleBeam}"


def needs(*words):
    """Skips a test whose words or scripts ask for what this build lacks: mpirun, or --plot."""
    for part in os.environ.get("AIRY_LACKS", "").split():
        if any(part in str(word) for word in words):
            pytest.skip(f"this build has no {part}")


def has_casacore():
    return Path(os.environ["AIRY"]).with_name("libairy-casacore.so").exists()


def command(*arguments, ranks=None):
    """Open MPI leaks, so ranks are not checked for that."""
    needs(*arguments, "mpirun" if ranks else "")
    launcher = ["env", "ASAN_OPTIONS=detect_leaks=0", os.environ["AIRY_MPIRUN"], "-n", ranks]
    return [*map(str, [*(launcher if ranks else []), os.environ["AIRY"], *arguments])]


def airy(*arguments, ranks=None, code=0, **options):
    options.setdefault("env", os.environ)  # without what pyuvsim's MPI_Init adds
    result = subprocess.run(
        command(*arguments, ranks=ranks), capture_output=True, text=True, timeout=200, **options
    )
    assert result.returncode == code, result.stderr
    if ranks:  # the launcher's own notice of an exit code, and its log
        result.stderr = re.sub(r"(?ms)^-{20,}$.*?^-{20,}\n|^\[.*?\n", "", result.stderr)
    return result


def visibilities(path="out.uvh5"):
    with h5py.File(path) as file:
        return file["Data/visdata"][:]


def header(name, path="out.uvh5"):
    with h5py.File(path) as file:
        return file["Header"][name][()]


def report():
    return json.loads(Path("report.json").read_text())


def error(found, expected):
    assert found.shape == expected.shape
    return np.abs(found - expected).max() / np.abs(expected).max()


def simulate(*options, **launch):
    airy(*RUN, "--overwrite", *options, **launch)
    return visibilities()


def snapshot():
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path().iterdir()}


def marked_units(output="out.uvh5"):
    """Reads the state file as docs/architecture.md lays it out."""
    with contextlib.suppress(FileNotFoundError):
        state = Path(f"{output}.partial.state").read_bytes()
        if state:
            magic, version, _, units = struct.unpack_from("<8sq16sq", state)
            assert magic == b"airystat"
            bits = state[{1: 120, 2: 160}[version] :][: (units + 7) // 8]
            return int.from_bytes(bits, "little").bit_count()
    return 0


def workers_of(process):
    """The airy processes that `process` is or has started."""
    if Path(f"/proc/{process.pid}/comm").read_text() == "airy\n":
        return [process.pid]
    tasks = Path(f"/proc/{process.pid}/task").iterdir()
    return sorted(int(pid) for task in tasks for pid in (task / "children").read_text().split())


def wait_after_kill(process):
    """Once its ranks are killed, Open MPI's launcher now and then deadlocks in its own exit."""
    try:
        return process.wait(15)
    except subprocess.TimeoutExpired:
        for pid in workers_of(process):
            assert "zombie" in Path(f"/proc/{pid}/status").read_text()
        process.kill()
        return process.wait()


@contextlib.contextmanager
def run_until_a_commit(*options, ranks=None, output=None):
    """Holds a run back with SIGSTOP, so that on any machine it commits long before its end."""
    arguments = command(*options, "--threads", 1, ranks=ranks)
    output = output or options[options.index("-o") + 1]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not Path(f"{output}.partial").exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.002)
            workers = workers_of(process)
            while not marked_units(output):
                assert process.poll() is None, process.stderr.read()
                for number, seconds in ((signal.SIGSTOP, 0.4), (signal.SIGCONT, 0.02)):
                    for pid in workers:
                        os.kill(pid, number)
                    time.sleep(seconds)
            yield process, workers
        finally:
            process.terminate()
            wait_after_kill(process)


def write_obsparam(**sections):
    Path("obsparam.yaml").write_text(yaml.safe_dump(copy.deepcopy(OBSPARAM) | sections))


def write_telescope(first=DIPOLE, second="!AnalyticBeam {class: AiryBeam, diameter: 3.0}", more=""):
    Path("telescope.yaml").write_text(
        f"telescope_name: Test\ntelescope_location: {SITE}\n"
        f"beam_paths:\n  0: {first}\n  1: {second}\n{more}\n"
    )


def random_sources(count=30):
    """Right ascensions and declinations in degrees, and fluxes."""
    rng = np.random.default_rng(5)
    declinations = np.degrees(np.arcsin(rng.uniform(-1, 0.7, count)))
    return rng.uniform(0, 360, count), declinations, rng.uniform(0.5, 3, count)


def write_catalog(heading, *columns):
    rows = [f"s{i} " + " ".join(map(str, row)) for i, row in enumerate(zip(*columns, strict=True))]
    Path("sky.txt").write_text("\n".join([f"SOURCE_ID {heading}", *rows, ""]))


def write_large_job(antennas, sources, times, channels=3):
    positions = np.random.default_rng(1).uniform(-200, 200, (antennas, 2))
    rows = [f"A{i} {i} {i % 2} {e} {n} 0\n" for i, (e, n) in enumerate(positions)]
    Path("layout.csv").write_text("Name Number BeamID E N U\n" + "".join(rows))
    write_catalog("RA_ICRS Dec_ICRS Flux", *random_sources(sources))
    write_obsparam(
        time={"start_time": JD, "integration_time": 10, "Ntimes": times},
        freq={"start_freq": 1e8, "channel_width": 1e5, "Nfreqs": channels},
    )


def write_beam(path="beam.fits", channels=5, change=lambda beam: None):
    """A complex, leaky beam on a 10 degree grid, from 100 to 160 MHz."""
    from pyuvdata import ShortDipoleBeam

    beam = ShortDipoleBeam().to_uvbeam(
        freq_array=np.linspace(1e8, 1.6e8, channels),
        beam_type="efield",
        axis1_array=np.radians(np.arange(0, 360, 10)),
        axis2_array=np.radians(np.arange(0, 101, 10)),
    )
    rng = np.random.default_rng(6)
    beam.data_array += rng.normal(0, 0.2, (*beam.data_array.shape, 2)) @ [1, 1j]
    change(beam)
    beam.write_beamfits(path, clobber=True, run_check=False)
    return f"!UVBeam {{filename: {path}}}"


def write_healpix_beam(nside, order):
    """Of random values, so that any wrong pixel or weight shows."""
    from pyuvdata import UVBeam

    values = np.random.default_rng(7).normal(2, 1, (2, 2, 5, 12 * nside**2, 2)) @ [1, 1j]
    UVBeam.new(
        telescope_name="Test",
        data_normalization="physical",
        freq_array=np.linspace(1e8, 1.6e8, 5),
        feed_array=["x", "y"],
        feed_angle=[np.pi / 2, 0],
        nside=nside,
        ordering=order,
        data_array=values,
    ).write_beamfits("pixels.fits", clobber=True)
    return "!UVBeam {filename: pixels.fits}"


def write_sky(stokes, unit="Jy", path="sky.skyh5", **model):
    """`stokes` is [IQUV][band][component]. Without a map's arguments, the sources are points."""
    from astropy import units
    from astropy.coordinates import SkyCoord
    from pyradiosky import SkyModel

    count = stokes.shape[-1]
    if "nside" not in model:
        model.setdefault("skycoord", SkyCoord(*random_sources(count)[:2], unit="deg"))
        model["name"] = [f"s{i}" for i in range(count)]
    for key in {"freq_array", "freq_edge_array", "reference_frequency"} & set(model):
        model[key] = np.array(model[key]) * units.Hz
    model.setdefault("spectral_type", "flat")
    sky = SkyModel(stokes=stokes * units.Unit(unit), **model, run_check=False)
    sky.write_skyh5(path, clobber=True, run_check=False)
    return {"catalog": path}


def use_our_earth_orientation():
    """The IERS revises its values, so astropy gets those of the built-in table."""
    from astropy.utils import iers

    iers.conf.auto_download = False
    ours, table = np.loadtxt(ROOT / "src/vis/sky/eop.txt"), iers.earth_orientation_table.get()
    _, theirs, rows = np.intersect1d(table["MJD"].value, ours[:, 0], return_indices=True)
    for column, name in enumerate(("PM_x", "PM_y", "UT1_UTC"), 1):
        table[name][theirs] = ours[rows, column] * table[name].unit


def open_strictly(path="out.uvh5"):
    from pyuvdata import UVData

    use_our_earth_orientation()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return UVData.from_file(
            path, strict_uvw_antpos_check=True, check_autos=True, fix_autos=False
        )


def pytest_sessionstart():
    device = os.environ["AIRY_DEVICE"]
    if device != "cpu" and f"\n{device}:0" not in airy("devices").stdout:
        pytest.exit(f"there is no {device} device", 77)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test starts in a folder with a small, valid set-up."""
    monkeypatch.chdir(tmp_path)
    write_obsparam()
    write_telescope()
    Path("layout.csv").write_text(LAYOUT)
    write_catalog("RA_ICRS Dec_ICRS Flux", *random_sources())
    return tmp_path
