"""A build with MPICH and HDF5 2, from the prefix in $AIRY_MPICH_PREFIX."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, RUN, airy, report
from examples import COMMANDS, example
from long_jobs import output_of, stored

PREFIX = Path(os.environ["AIRY_MPICH_PREFIX"])
MPIEXEC = PREFIX / "bin/mpiexec"


def run(*words, code=0):
    result = subprocess.run([*map(str, words)], capture_output=True, text=True, timeout=2000)
    assert result.returncode == code, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """The other libraries are the system's. The build is kept, so that the next one is quick."""
    build = Path(os.environ["AIRY"]).with_name("mpich")
    installed = tmp_path_factory.mktemp("installed")
    options = {
        "HDF5_ROOT": PREFIX,
        "MPI_HOME": PREFIX,
        # The system's libraries must take the prefix's OpenSSL too, which is the newer.
        "CMAKE_EXE_LINKER_FLAGS": f"-Wl,--disable-new-dtags,-rpath,{PREFIX}/lib",
        "AIRY_WERROR": "ON",
        "AIRY_CUDA": "OFF",
        "AIRY_OPENCL": "OFF",
        "BUILD_TESTING": "OFF",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPICH_CC", "cc")  # in place of conda's own compiler
        run("cmake", "-S", ROOT, "-B", build, *(f"-D{k}={v}" for k, v in options.items()))
    run("cmake", "--build", build, "--parallel", os.cpu_count())
    run("cmake", "--install", build, "--prefix", installed)
    libraries = run("ldd", installed / "bin/airy").stdout
    assert f"{PREFIX}/lib/libhdf5.so" in libraries and f"{PREFIX}/lib/libmpi.so" in libraries
    return installed / "bin/airy"


@pytest.mark.parametrize("name", COMMANDS)
def test_three_ranks_give_the_usual_build_s_result(program, name):
    words = example(name)
    words[words.index("-o") + 1] = "out.uvh5" if name == "vis" else "out.h5"
    airy(*words)
    expected = stored(output_of(words))
    run(MPIEXEC, "-n", 3, program, *words, "--overwrite", "--report", "report.json")
    found = stored(output_of(words))
    assert report()["ranks"] == 3 and found.keys() == expected.keys() and expected
    for key, values in expected.items():
        assert np.array_equal(found[key], values, equal_nan=True), key


def test_ranks_that_meet_through_a_port_are_one_job(program):
    run(MPIEXEC, "-pmi-port", "-n", 2, program, *RUN, "--report", "report.json")
    assert report()["ranks"] == 2


def test_one_task_runs_many_commands(program):
    script = '"$0" --version && "$0" "$@"'
    assert "wrote" in run(MPIEXEC, "-n", 1, "sh", "-c", script, program, *RUN).stderr


@pytest.mark.parametrize("options", [[], ["-pmi-port"]])
def test_the_open_mpi_build_refuses_mpich_s_launcher(options):
    said = run(MPIEXEC, *options, "-n", 3, os.environ["AIRY"], *RUN, code=2).stderr
    assert "3 tasks, but MPI joined only 1" in said and "Open MPI" in said
    assert not list(Path().glob("out.*"))
