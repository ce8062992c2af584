"""imagej/Airy.ijm, in ImageJ itself."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import tifffile
from conftest import ROOT


def test_the_macro_passes_its_words_as_data(folder):
    image = np.zeros((9, 12), np.uint8)
    image[1:3, 1:4] = image[6, 8] = 50
    tifffile.imwrite("in.tif", image, imagej=True)
    shutil.copy(ROOT / "imagej/Airy.ijm", folder)  # ImageJ reads a macro's text as Latin-1
    Path("other.csv").touch()  # for the * to match
    bare, quoted = "a$(touch${IFS}x);`id`*.csv", "it's $(touch y) *.csv"
    Path("arguments").write_text(
        f'image  --op label --op measure:file={bare} --op "measure:file={quoted}"'
    )
    Path("caller.ijm").write_text(
        f"""open("{folder}/in.tif");
        runMacro("{folder}/Airy.ijm", File.openAsString("{folder}/arguments"));
        saveAs("Tiff", "{folder}/out.tif");"""
    )
    java = ["java", f"-Duser.home={folder}", "-jar", os.environ["IMAGEJ_JAR"]]
    subprocess.run(["xvfb-run", "-a", *java, "-batch", folder / "caller.ijm"], timeout=60)
    assert not Path("x").exists() and not Path("y").exists()
    assert Path(bare).exists() and Path(quoted).exists()
    labels = tifffile.imread("out.tif")
    assert np.array_equal(labels > 0, image > 0) and len(np.unique(labels)) == 3
