"""Usage, and what a run says of itself."""

import json
import os
import re
import resource
import shlex
from pathlib import Path

import h5py
import pytest
from conftest import JD, airy, error, simulate, snapshot, write_obsparam

STAGES = {"read", "coordinates", "beam", "phasor", "product", "spread", "fft", "write"}


def test_help_version_and_devices_are_printed_once():
    assert airy("--help", ranks=2).stdout.count("Usage:") == 1
    assert airy("--version").stdout.startswith("airy 0.")
    assert "level plain" in airy("devices", env=os.environ | {"AIRY_CPU_LEVEL": "plain"}).stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "a command is missing"),
        ("viz", "did you mean 'vis'?"),
        ("vis obsparam.yaml", "the output is missing"),
        ("vis -o a.uvh5", "OBSPARAM.yaml is missing"),
        ("vis gone.yaml -o a.uvh5", "gone.yaml: No such file"),
        ("vis obsparam.yaml -o a.uvfits", "expected a name ending in .uvh5"),
        ("vis obsparam.yaml -o gone/a.uvh5", "cannot write in the folder gone/"),
        ("vis obsparam.yaml -o a.uvh5 --thread 2", "did you mean 'threads'?"),
        ("vis obsparam.yaml -o a.uvh5 --threads=0", "--threads is '0'"),
        ("vis obsparam.yaml -o a.uvh5 --plot", "--plot needs a value"),
        ("vis obsparam.yaml -o a.uvh5 --precision half", "expected double or single"),
        ("vis obsparam.yaml -o a.uvh5 --device tpu", "the device is 'tpu'"),
        ("bench vis ant=3", "did you mean 'ants'?"),
    ],
)
def test_bad_usage(line, message):
    before = snapshot()
    assert message in airy(*line.split(), code=2).stderr
    assert snapshot() == before


def test_odd_names_stay_on_one_line():
    name = "a\n\x1b[31m%s é"
    shown = r"a\x0A\x1B[31m%s é"
    assert airy("vis", name, "-o", "a.uvh5", code=2).stderr.startswith(f"airy: error: {shown}: No")
    assert f"wrote {shown}.uvh5" in airy("vis", "obsparam.yaml", "-o", f"{name}.uvh5").stderr


@pytest.mark.skipif(bool(os.environ["AIRY_SANITIZE"]), reason="ASan needs more addresses")
def test_huge_inputs_are_refused_under_a_cap():
    os.truncate("sky.txt", 3 << 30)
    capped = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30,) * 2)}
    assert (
        "sky.txt holds zero bytes"
        in airy("vis", "obsparam.yaml", "--dry-run", code=2, **capped).stderr
    )
    Path("scene.yaml").write_text("grid: {nodes: [20000, 20000]}")
    assert "needs" in airy("relax", "scene.yaml", "--dry-run", code=2, **capped).stderr


def test_it_runs_without_drivers_and_never_falls_back():
    hidden = os.environ | {"OCL_ICD_VENDORS": str(Path.cwd()), "CUDA_VISIBLE_DEVICES": ""}
    assert airy("devices", env=hidden).stdout.count("unavailable: ") == 2
    for device in ("cuda", "opencl"):
        result = airy(
            "vis", "obsparam.yaml", "-o", "a.uvh5", "--device", device, code=2, env=hidden
        )
        assert f"the device {device} is unavailable" in result.stderr


def test_auto_takes_no_opencl_device_but_a_gpu():
    listed = airy("devices").stdout.splitlines()[1:]
    has_gpu = any("unavailable" not in line and "not a GPU" not in line for line in listed)
    write_obsparam(time={"start_time": JD, "integration_time": 1, "Ntimes": 10**6})
    plan = airy("vis", "obsparam.yaml", "--dry-run").stdout
    assert has_gpu or re.search(r"device: +cpu", plan)


def test_a_dry_run_prints_the_plan_and_writes_nothing():
    before = snapshot()
    lines = airy(
        "vis", "obsparam.yaml", "-o", "a.uvh5", "--plot", "a.png", "--dry-run"
    ).stdout.splitlines()
    plan = dict(map(str.strip, line.split(":")) for line in lines)
    assert (plan["baselines"], plan["sources"], plan["method"]) == ("10", "30", "matrix")
    assert {"working memory", "output"} <= set(plan)
    assert snapshot() == before


def test_the_report_and_the_header_describe_the_run():
    arguments = [
        "vis",
        "obsparam.yaml",
        "-o",
        "it's.uvh5",
        "--report",
        "a.json",
        "--threads",
        "1",
        "--quiet",
    ]
    assert airy(*arguments, ranks=2).stderr == ""
    report = json.loads(Path("a.json").read_text())
    expected = {"command": "vis", "ranks": 2, "threads": 1, "device": "cpu", "precision": "double"}
    assert (
        report.items() >= (expected | {"method": "matrix", "resumed_from": 0, "times": 2}).items()
    )
    assert set(report["stages"]) == STAGES
    assert report["stages"]["product"]["calls"] > 0
    assert report["peak_memory_bytes"] > 10**6
    with h5py.File("it's.uvh5") as file:
        assert shlex.split(file.attrs["airy_command"].decode()) == ["airy", *arguments]
        assert file.attrs["airy_version"].decode() == report["version"]
        assert "layout.csv" in file["Header/history"][()].decode()
        assert file["Data/flags"].id.get_storage_size() == 0  # on MPI-IO too
        assert (file["Data/nsamples"][:] == 1).all()


def test_a_lower_cpu_level_agrees():
    plain = simulate("--report", "a.json", env=os.environ | {"AIRY_CPU_LEVEL": "plain"})
    assert json.loads(Path("a.json").read_text())["cpu_level"] == "plain"
    assert error(plain, simulate()) < 1e-13


def test_bench_times_each_precision():
    sizes = ["ants=9", "sources=300", "freqs=3", "times=2", "beams=2", "beam-step=5"]
    assert (
        "product"
        in airy("bench", "vis", *sizes, "--device", "cpu", "-o", "times.json", ranks=2).stdout
    )
    runs = json.loads(Path("times.json").read_text())
    assert [run["precision"] for run in runs] == ["double", "single"]
    assert all(
        run["benchmark"] == "vis" and run["baselines"] == 45 and set(run["stages"]) == STAGES
        for run in runs
    )
