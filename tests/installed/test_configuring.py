"""CMake's first step, from an odd folder and for each form of the list of cards."""

import os
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT


def test_cmake_finds_everything_from_a_path_with_a_space(folder):
    """HDF5's compiler wrapper splits its arguments at spaces."""
    source = folder / "new user/é/airy"
    source.parent.mkdir(parents=True)
    source.symlink_to(ROOT)
    options = ["-DBUILD_TESTING=OFF", "-DAIRY_CUDA=OFF", "-DAIRY_OPENCL=OFF"]
    cache = Path(os.environ["AIRY"]).with_name("CMakeCache.txt").read_text().splitlines()
    hints = ("CMAKE_C_COMPILER:", "CMAKE_PREFIX_PATH:", "HDF5_ROOT:", "MPI_C_COMPILER:")
    hints += ("AIRY_MPI:", "AIRY_PLOTS:")
    options += [f"-D{line}" for line in cache if line.startswith(hints)]
    subprocess.run(["cmake", "-S", source, "-B", f"{source} build", *options], check=True)


def card_options(cards):
    Path("try.cmake").write_text(
        f'include("{ROOT}/cmake/cuda_cards.cmake")\n{cards}\n'
        'airy_card_options(options "${cards}")\nmessage("${options}")'
    )
    said = subprocess.run(["cmake", "-P", "try.cmake"], capture_output=True, text=True).stderr
    return said.strip().replace("-gencode;", "").replace("arch=compute_", "").replace(";", " ")


@pytest.mark.parametrize(
    ("cards", "options"),
    [
        ("native", "-arch=native"),
        ("all-major", "-arch=all-major"),
        ("OFF", ""),
        ("80-real;90a-virtual", "80,code=sm_80 90a,code=compute_90a"),
        ("120", "120,code=sm_120 120,code=compute_120"),
    ],
)
def test_each_of_cmake_s_forms_names_cards(cards, options):
    assert card_options(f"set(cards {cards})") == options


def test_another_form_is_refused():
    assert "holds sm_80" in card_options("set(cards sm_80)")


@pytest.mark.parametrize("newest", [90, 120])
def test_blackwell_is_a_default_if_nvcc_knows_it(folder, newest):
    Path("nvcc").write_text(f"#!/bin/sh\necho compute_75; echo compute_{newest}\n")
    Path("nvcc").chmod(0o755)
    options = card_options(
        f'set(CUDAToolkit_NVCC_EXECUTABLE "{folder}/nvcc")\nairy_default_cards(cards)'
    )
    assert options.endswith(f"code=sm_{newest} {newest},code=compute_{newest}")
    assert ("sm_100" in options) == (newest == 120)
