"""The example at the end of each command's help."""

import shlex
import shutil
from pathlib import Path

from conftest import ROOT, airy

COMMANDS = ["vis", "relax", "integrate", "optics", "deconvolve", "image"]


def example(command):
    """Its words, which run in the working folder."""
    if not Path("inputs").exists():
        shutil.copytree(ROOT / "inputs", "inputs")
        for name in ("layout.csv", "telescope.yaml"):  # or these would stand in for the example's
            Path(name).unlink()
    return shlex.split(airy(command, "--help").stdout.splitlines()[-1])[1:]
