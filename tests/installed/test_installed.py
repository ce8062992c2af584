"""What cmake --install gives, after the prefix has been moved to a path with a space."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT, open_strictly

EXAMPLES = re.findall(r"(?s)```c\n(.*?)```", (ROOT / "docs/library.md").read_text())
PRINTED = [
    "2 objects, and the first has 3 voxels.",
    "is 1.5 Jy.",
    "is at 2 V.",
    "gives 7.",
    "step leaves 0.5.",
    "mean 9.",
    "4 hundred",
]


def output(*words, **options):
    return subprocess.check_output(list(map(str, words)), text=True, **options)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    first = tmp_path_factory.mktemp("installed") / "first"
    output("cmake", "--install", Path(os.environ["AIRY"]).parent, "--prefix", first)
    return first.rename(first.with_name("new user é"))


def test_the_program_runs_its_example_and_finds_its_back_ends(prefix, folder):
    example = "share/airy/inputs/vis/obsparam.yaml"
    output("bin/airy", "vis", example, "-o", folder / "out.uvh5", cwd=prefix)
    assert open_strictly().Nbls == 31 * 32 // 2
    listed, built = (output(path, "devices") for path in (prefix / "bin/airy", os.environ["AIRY"]))
    assert ("opencl:0" in listed) == ("opencl:0" in built)
    assert os.access(prefix / "share/airy/jobs/airy.sbatch", os.R_OK)


def test_the_library_examples_build_with_pkg_config_alone(prefix):
    found = os.environ | {"PKG_CONFIG_PATH": str(next(prefix.glob("**/pkgconfig")))}
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "airy"], env=found)
    for source, words in zip(EXAMPLES, PRINTED, strict=True):
        Path("example.c").write_text(source)
        subprocess.run(b"cc example.c " + flags, shell=True, check=True)  # as make reads them
        assert words in output("./a.out")


def test_cmake_finds_the_library(prefix):
    Path("example.c").write_text(EXAMPLES[0])
    (lines,) = re.findall(r"(?s)```cmake\n(.*?)```", (ROOT / "docs/library.md").read_text())
    Path("CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(a C)\n{lines}"
    )
    output("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", "build")
    assert PRINTED[0] in output("build/example")


def test_the_man_page_has_every_option(prefix):
    page = (prefix / "share/man/man1/airy.1").read_text().replace("\\-", "-")
    for command in re.findall(r"(?m)^  (\w+)", output(os.environ["AIRY"], "--help"))[:-2]:
        assert f".SS {command}\n" in page
        for option in re.findall(r"(?m)^  (--\S+)", output(os.environ["AIRY"], command, "--help")):
            assert re.search(rf"(?m)^\.TP\n\.B {option}\b", page)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("de", "deconvolve devices"),
        ("bench r", "relax"),
        ("vis a.yaml --se", "--sefd --sefd-index --seed"),
        ("relax --method ", "multigrid jacobi sor"),
        ("bench vis an", "ants="),
        ("vis obs", ""),
    ],
)
def test_bash_completes(prefix, typed, offered):
    script = (
        'compopt() { :; }; source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1));'
        '_airy "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo -n "${COMPREPLY[@]}"'
    )
    completions = prefix / "share/bash-completion/completions/airy"
    assert (
        output("bash", "-c", script, completions, prefix / "bin/airy", *typed.split(" ")) == offered
    )
