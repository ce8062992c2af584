"""Set-ups of a tracked field, and their sums written plainly with astropy."""

import os
from pathlib import Path

import numpy as np
from conftest import JD, SITE, header, use_our_earth_orientation, write_obsparam

DEVICE = os.environ.get("AIRY_DEVICE", "cpu")
ON_DEVICE = ["--device", DEVICE]
LIGHT_SPEED = 299792458.0
CENTRE = {"ra": 330.0, "dec": -48.0}
POLE = np.array([0, np.cos(np.radians(SITE[0])), np.sin(np.radians(SITE[0]))])
ENU_M = np.array([[0, 0, 0], [140, -35, 0.5], [-80, 210, 2], [31, 12, -1.5]], float)
HZ = [1.2e8, 1.5e8]
TIMES = [JD, JD + 0.125]
WIDTH_HZ, SECONDS = 2e6, 200.0
DISH = "{type: airy, diameter: 6, mount_type: alt-az}"
FORMAT = "Format = RaD, DecD, I, Q, U, V, MajorAxis, MinorAxis, Orientation"


def observe(catalog="sky.txt", **sections):
    usual = {
        "freq": {"freq_array": HZ, "channel_width": WIDTH_HZ},
        "time": {"time_array": TIMES, "integration_time": SECONDS},
        "phase_center": CENTRE,
        "sources": {"catalog": catalog},
    }
    write_obsparam(**(usual | sections))


def write_layout(enu_m=ENU_M, beams=1):
    rows = [f"A{i} {i} {i % beams} {e} {n} {u}\n" for i, (e, n, u) in enumerate(enu_m)]
    Path("layout.csv").write_text("Name Number BeamID E N U\n" + "".join(rows))


def field_sources(count=20, radius_deg=5, polarised=False, gaussians=0, seed=3):
    """Rows of FORMAT."""
    rng = np.random.default_rng(seed)
    rows = np.zeros((count, 9))
    rows[:, :2] = np.array([*CENTRE.values()]) + rng.uniform(-radius_deg, radius_deg, (count, 2))
    rows[:, 2] = rng.uniform(1, 3, count)
    rows[:, 3:6] = polarised * rng.uniform(-0.5, 0.5, (count, 3))
    rows[:gaussians, 6:] = rng.uniform([900, 100, -90], [2000, 800, 90], (gaussians, 3))
    return rows


def write_sources(rows, path="sky.txt"):
    padded = np.zeros((len(rows), 9))
    padded[:, : np.shape(rows)[1]] = rows
    np.savetxt(path, padded, "%.17g", ", ", header=FORMAT, comments="")
    return padded


def unit(v):
    return v / np.linalg.norm(v, axis=-1, keepdims=True)


def seen(ra_deg, dec_deg, jd):
    """Each place's east, north and direction, in the site's east, north, up."""
    from astropy.coordinates import AltAz, EarthLocation, SkyCoord
    from astropy.time import Time

    use_our_earth_orientation()
    frame = AltAz(
        obstime=Time(jd, format="jd"), location=EarthLocation.from_geodetic(*SITE[1::-1], SITE[2])
    )
    steps = np.add.outer([-1e-3, 0, 1e-3], dec_deg)
    at = SkyCoord(ra_deg + 0 * steps, steps, unit="deg").transform_to(frame)
    az, alt = at.az.rad, at.alt.rad
    s = np.stack([np.cos(alt) * np.sin(az), np.cos(alt) * np.cos(az), np.sin(alt)], -1)
    north = unit(s[2] - s[0])
    return np.cross(north, s[1]), north, s[1]


def mount_frame(mount, centre):
    if mount == "fixed":
        return np.eye(3)
    top = np.array([0, 0, 1]) if mount == "alt-az" else POLE
    top = unit(top - (top @ centre) * centre)
    return np.array([np.cross(top, centre), top, centre])


def feeds_of(kind, frame, s, hz):
    """[source, feed, 3]: each feed's response as a vector in space."""
    from scipy.special import j1

    x, y, z = (s @ frame.T).T
    sine, phi = np.hypot(x, y), np.arctan2(y, x)
    outward = np.outer(np.cos(phi), frame[0]) + np.outer(np.sin(phi), frame[1])
    theta_hat = z[:, None] * outward - np.outer(sine, frame[2])
    phi_hat = np.cross(s, theta_hat)
    if "dipole" in kind:
        along = s @ frame[:2].T
        gain = np.cos(np.pi / 2 * along) / (1 - along**2) if "half" in kind else 1 + 0 * along
        return gain[..., None] * (frame[:2] - along[..., None] * s[:, None])
    a = np.pi * 6 * hz / LIGHT_SPEED * sine + 1e-300
    v = 2 * j1(a) / a if kind == "airy" else 1 + 0 * a
    cos, sin = np.cos(phi)[:, None], np.sin(phi)[:, None]
    rows = np.stack([cos * theta_hat - sin * phi_hat, sin * theta_hat + cos * phi_hat], 1)
    return (v * (z >= 0))[:, None, None] * rows


def beam(kind="uniform", mount="fixed"):
    return lambda antenna, field, s, hz: feeds_of(kind, mount_frame(mount, field[2]), s, hz)


def plain_sum(rows, antenna_beam=None, smearing=(), tracked=True, enu_m=ENU_M, flux=None):
    """For the rows of out.uvh5. `flux` gives each source's factor at a frequency."""
    antenna_beam = antenna_beam or beam()
    columns = [header(name) for name in ("time_array", "integration_time")]
    columns += [header("ant_1_array"), header("ant_2_array")]
    places = {jd: seen(rows[:, 0], rows[:, 1], jd) for jd in set(columns[0])}
    fields = {jd: np.array(seen(*CENTRE.values(), jd)) for jd in places}
    i, q, u, v = rows[:, 2:6].T / 2
    coherency = np.array([[i + q, u + 1j * v], [u - 1j * v, i - q]])
    major, minor = np.radians(rows[:, 6:8].T / 3600)
    cos, sin = np.cos(np.radians(rows[:, 8:])), np.sin(np.radians(rows[:, 8:]))
    result = np.zeros((len(columns[0]), len(header("freq_array")), 4), complex)
    for row, (jd, seconds, one, two) in enumerate(zip(*columns, strict=True)):
        (east, north, s), field = places[jd], fields[jd]
        b, d = enu_m[two] - enu_m[one], s - tracked * field[2]
        size = (major * ((north * cos + east * sin) @ b)) ** 2
        size += (minor * ((east * cos - north * sin) @ b)) ** 2
        for channel, hz in enumerate(header("freq_array")):
            k = hz / LIGHT_SPEED
            weight = (s[:, 2] > 0) * np.exp(2j * np.pi * k * (d @ b)) * (flux(hz) if flux else 1)
            weight *= np.exp(-((np.pi * k) ** 2) * size / (4 * np.log(2)))
            if "frequency" in smearing:
                weight *= np.sinc(WIDTH_HZ / LIGHT_SPEED * (d @ b))
            if "time" in smearing:
                weight *= np.sinc(k * seconds * (d @ np.cross(7.292115e-5 * POLE, b)))
            left, right = (
                np.einsum("sfx,asx->sfa", antenna_beam(end, field, s, hz), [north, east])
                for end in (one, two)
            )
            matrix = np.einsum("s,spa,abs,sqb->pq", weight, left, coherency, right.conj())
            result[row, channel] = matrix.ravel()[[0, 3, 1, 2]]
    return result


def write_folder(stations, enu_m=ENU_M, folder="site.tm"):
    """Each station is a dict from its files' names to their rows."""
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "position.txt").write_text(f"{SITE[1]} {SITE[0]} {SITE[2]}\n")
    np.savetxt(f"{folder}/layout.txt", enu_m)
    for index, files in enumerate(stations):
        for name, rows in files.items():
            path = Path(folder, f"station{index:03}", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savetxt(path, rows)
    return {"oskar_model": folder}


def write_image(pixels, path="sky.fits", **cards):
    from astropy.io import fits

    usual = {"CTYPE1": "RA---SIN", "CTYPE2": "DEC--SIN", "BUNIT": "JY/PIXEL"}
    usual |= {"CRVAL1": CENTRE["ra"] + 1, "CRVAL2": CENTRE["dec"] - 0.5, "CRPIX1": 3, "CRPIX2": 5.5}
    usual |= {"CDELT1": -0.3, "CDELT2": 0.4}
    hdu = fits.PrimaryHDU(pixels)
    hdu.header.update({key: value for key, value in (usual | cards).items() if value is not None})
    hdu.writeto(path, overwrite=True)
    return hdu.header


def write_screen(tec, pixel_m=4000.0, step_s=10800.0):
    from astropy.io import fits

    hdu = fits.PrimaryHDU(tec)
    hdu.header.update({"CDELT1": pixel_m, "CDELT2": pixel_m, "CDELT3": step_s})
    hdu.writeto("tec.fits", overwrite=True)
    return {"tec_screen": "tec.fits", "height_km": 300}


def write_gains(x, y=None, hz=(1e8, 1.25e8, 1.6e8), path="gains.h5"):
    import h5py

    with h5py.File(path, "w") as file:
        file["freq (Hz)"], file["gain_xpol"] = hz, x
        if y is not None:
            file["gain_ypol"] = y
    return path
