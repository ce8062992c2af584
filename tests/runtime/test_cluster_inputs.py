"""Ranks share the reading of large inputs, and tools/scaling reads their reports."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from conftest import (
    DIPOLE,
    ROOT,
    airy,
    random_sources,
    report,
    write_beam,
    write_catalog,
    write_telescope,
)
from integrating import write_poni
from long_jobs import output_of, stored
from pictures import read_png
from propagating import optic, write_system


def text_grid():
    np.savetxt(
        "in.txt", np.random.default_rng(1).integers(0, 2, (900, 700)), "%.8f", header="a title"
    )
    return ["relax", "in.txt", "--iterations", 1, "-o", "out.h5"]


def frames_and_darks():
    write_poni()
    for i in range(300):
        np.save(f"{i}.npy", np.random.default_rng(i).random((50, 60)))
    darks = [word for i in range(200, 300) for word in ("--dark", f"{i}.npy")]
    return [
        "integrate",
        *(f"{i}.npy" for i in range(200)),
        *darks,
        "--poni",
        "cal.poni",
        "-o",
        "out.h5",
    ]


def maps():
    header, rng = fits.Header({"PIXELSCL": 0.01, "BUNIT": "nm"}), np.random.default_rng(1)
    for i in range(20):
        fits.writeto(f"{i}.fits", rng.random((100, 100) if i else (700, 700)), header)
    write_system(
        optic("FITSOpticalElement", transmission="0.fits"),
        optic("FITSOpticalElement", name="mirror", opd="1.fits"),
        optic("Detector", pixelscale="50 mas", fov_pixels=8),
        sweep=[{"mirror.opd": [f"{i}.fits" for i in range(1, 20)]}],
    )
    return ["optics", "in.yaml", "-o", "out.h5"]


def sky_and_beam():
    write_catalog("RA_ICRS Dec_ICRS Flux", *random_sources(20000))
    write_telescope(write_beam(channels=40), DIPOLE)
    return ["vis", "obsparam.yaml", "-o", "out.uvh5"]


@pytest.mark.parametrize("make", [text_grid, frames_and_darks, maps, sky_and_beam])
def test_four_ranks_read_little_more_than_one(make):
    """Starting a rank reads some files too, which a run on a tiny job shows."""

    def bytes_read(words, ranks):
        airy(*words, "--overwrite", "--report", "report.json", "--device", "cpu", ranks=ranks)
        return report()["traffic"]["read_bytes"]

    tiny = ["relax", ROOT / "inputs/relax/plates.txt", "-o", "tiny.h5"]
    words = make()
    least = bytes_read(words, None) - bytes_read(tiny, None)
    expected = stored(output_of(words))
    assert -bytes_read(tiny, 4) + bytes_read(words, 4) < 1.3 * least
    assert report()["traffic"]["collectives"] % 4 == 0 < report()["traffic"]["messages"]
    for name, values in stored(output_of(words)).items():
        assert values.tobytes() == expected[name].tobytes()


def test_a_swept_file_is_in_the_fingerprint_and_its_fault_is_one_message():
    words = maps()
    airy(*words, ranks=3)
    fits.writeto("11.fits", np.full((9, 9), np.nan), fits.getheader("11.fits"), overwrite=True)
    message = airy(*words, "--overwrite", ranks=3, code=2).stderr
    assert "11.fits is not finite" in message and message.count("\n") == 1
    fits.writeto("11.fits", np.ones((9, 9)), fits.getheader("11.fits"), overwrite=True)
    assert "from other inputs" in airy(*words, "--resume", ranks=3, code=2).stderr


def test_scaling_gives_the_efficiencies_and_a_plot():
    airy("vis", "obsparam.yaml", "-o", "out.uvh5", "--report", "report.json", "--threads", 1)
    for kind in ("strong", "weak"):
        for ranks, seconds in ((8, 5), (2, 10)):
            run = report() | {
                "ranks": ranks,
                "seconds": seconds * (1 if kind == "strong" else ranks),
            }
            Path(f"{kind}-{ranks}.json").write_text(json.dumps([run] if kind == "weak" else run))
    files = sorted(Path().glob("*-?.json"))
    table = subprocess.check_output(
        [sys.executable, ROOT / "tools/scaling", *files, "--plot", "a.png"], text=True
    )
    rows = [line.split()[2:5] for line in table.splitlines() if line.startswith("    8")]
    assert rows == [["5.000", "2.00", "50%"], ["40.000", "2.00", "50%"]]
    pixels = read_png("a.png")
    seconds = pixels[:, : pixels.shape[1] // 2]
    for colour, slope in (((31, 119, 180), -1), ((255, 127, 14), 1)):  # strong, then weak
        y, x = (seconds == colour).all(axis=-1).nonzero()
        assert slope * (y[x.argmax()] - y[x.argmin()]) > 50
