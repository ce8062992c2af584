"""Builds the CUDA back end with a fault in it."""

import json
import os
import shlex
import subprocess
from pathlib import Path

from conftest import ROOT

BUILD = Path(os.environ["AIRY"]).parent


def plant(folder, right, wrong):
    """Leaves a libairy-cuda.so in the folder, whose source has `wrong` in place of `right`."""
    source = (ROOT / "gpu/cuda.c").read_text()
    assert right in source
    Path("planted.c").write_text(source.replace(right, wrong, 1))
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    line = next(entry["command"] for entry in commands if entry["file"].endswith("gpu/cuda.c"))
    words = shlex.split(line)
    sources = [Path("planted.c").resolve(), ROOT / "gpu/module.c", ROOT / "src/core/error.c"]
    module = Path(folder, "libairy-cuda.so").resolve()
    words[words.index("-o") :] = ["-O0", "-w", "-shared", "-o", module, *sources]
    subprocess.run([*words, BUILD / "tests/stand-in/libcuda.so.1"], check=True)
