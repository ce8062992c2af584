"""Whole commands through airy_job_*, beside the program."""

import ctypes as c
import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
from astropy.io import fits
from conftest import airy, marked_units, needs, report, snapshot, write_large_job
from examples import COMMANDS, example
from integrating import SHAPE, counts, write_poni
from pictures import read_png

KINDS = "uifcS"  # NumPy's letters, in the order of airy_element_kind
STOP = c.CFUNCTYPE(c.c_bool, c.c_void_p)


class Element(c.Structure):
    _fields_ = (("kind", c.c_int), ("bytes", c.c_int), ("big_endian", c.c_bool))


class Array(c.Structure):
    _fields_ = (
        ("type", Element),
        ("rank", c.c_int),
        ("shape", c.c_int64 * 8),
        ("strides", c.c_int64 * 8),
        ("data", c.c_void_p),
    )


class Settings(c.Structure):
    _fields_ = (
        ("warn", c.c_void_p),
        ("progress", c.c_void_p),
        ("stop", STOP),
        ("user", c.c_void_p),
        ("full_report", c.c_bool),
    )


LIB = c.CDLL(str(Path(os.environ["AIRY"]).with_name("libairy.so")))
LIB.airy_job_result.restype = c.POINTER(Array)
for function in ("airy_job_result_name", "airy_job_report", "airy_job_summary", "airy_describe"):
    getattr(LIB, function).restype = c.c_char_p
DESCRIPTION = json.loads(LIB.airy_describe())


class Refused(Exception):
    pass


def call(name, *arguments):
    err = c.create_string_buffer(1024)
    words = [word.encode() if isinstance(word, str) else word for word in arguments]
    if code := getattr(LIB, f"airy_job_{name}")(*words, err):
        raise Refused(f"{code}: {err.value.decode()}")


def copy_of(array):
    order = ">" if array.type.big_endian else "<"
    layout = {
        "typestr": f"{order}{KINDS[array.type.kind]}{array.type.bytes}",
        "shape": tuple(array.shape[: array.rank]),
        "strides": tuple(array.strides[: array.rank]),
        "data": (array.data, True),
        "version": 3,
    }
    return np.array(type("View", (), {"__array_interface__": layout})())


class Job:
    def __init__(self, command, *words, held=None, stop=None):
        """`words` are as the program takes them, and `held` has arrays and texts by their names."""
        self.handle, self.held = c.c_void_p(), held or {}
        self.settings = Settings(stop=STOP(stop) if stop else STOP(), full_report=True)
        call("create", command, c.byref(self.settings), c.byref(self.handle))
        own = next(entry for entry in DESCRIPTION["commands"] if entry["name"] == command)
        flags = [o["name"] for o in own["options"] + DESCRIPTION["options"] if o["type"] == "flag"]
        words = iter(map(str, words))
        for word in words:
            if word.startswith("--"):
                call("set", self.handle, word[2:], None if word[2:] in flags else next(words))
            else:
                call("add_input", self.handle, word)
        for name, value in self.held.items():
            self.put(name, value)

    def put(self, name, value):
        if isinstance(value, str):
            return call("put_text", self.handle, name, value)
        kind, order = KINDS.index(value.dtype.kind), value.dtype.byteorder
        element = Element(kind, value.itemsize, order == ">")
        array = Array(element, value.ndim, value.shape, value.strides, value.ctypes.data)
        return call("put_array", self.handle, name, c.byref(array))

    def run(self):
        call("run", self.handle)
        self.report = json.loads(LIB.airy_job_report(self.handle))
        results = {}
        while name := LIB.airy_job_result_name(self.handle, c.c_int64(len(results))):
            results[name.decode()] = copy_of(LIB.airy_job_result(self.handle, name).contents)
        return results

    def __del__(self):
        LIB.airy_job_free(self.handle)


def datasets(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, at: found.update({name: at[()]} if "shape" in dir(at) else {}))
    return found


def example_words(command):
    words = example(command)
    for option in ("-o", "--plot"):
        if option in words:
            del words[words.index(option) : words.index(option) + 2]
    return words


def assert_as_the_program(words, held=None, file_words=None):
    """Returns the job and its results."""
    before = set(Path().rglob("*"))
    job = Job(*words, held=held)
    found = job.run()
    assert set(Path().rglob("*")) == before
    output = "out.uvh5" if words[0] == "vis" else "out.h5"
    airy(*(file_words or words), "-o", output, "--report", "report.json", "--overwrite")
    expected = datasets(output)
    assert {name for name in found if "@" not in name} == set(expected)
    for name, values in expected.items():
        if not re.search("history|process/(command|inputs|sources)", name):
            np.testing.assert_array_equal(found[name], values, name)
            assert isinstance(values, bytes) or found[name].itemsize == values.itemsize
    return job, found


@pytest.mark.parametrize("command", COMMANDS)
def test_each_example_gives_the_commands_datasets_and_report(command):
    job, _ = assert_as_the_program(example_words(command))
    expected = report()
    assert list(job.report) == list(expected)
    for key in set(expected) - {"seconds", "peak_memory_bytes", "stages", "traffic"}:
        value = expected[key]  # which the file has to six digits
        is_exact = isinstance(value, str | None)
        assert job.report[key] == (value if is_exact else pytest.approx(value, rel=1e-5)), key


@pytest.mark.parametrize(
    "line",
    [
        "optics inputs/optics/coronagraph.yaml",
        "optics inputs/optics/relay.yaml --intermediates",
        "relax inputs/relax/heat_sink.yaml --precision single",
        "relax inputs/relax/plates.txt",
        "image inputs/image/nuclei.tif --op median:radius=1 --op convert:type=uint8",
        "vis obsparam.yaml --sefd 300 --seed 4 --precision single",
    ],
)
def test_further_examples_and_options(line):
    if "inputs/" in line:
        example("vis")  # which brings that folder
    assert_as_the_program(line.split())


def test_attributes_are_results_too():
    example("relax")
    found = Job("relax", "inputs/relax/plates.txt", "--spacing", "0.5,0.25").run()
    assert found["@spacing"].tolist() == [0.5, 0.25]
    assert found["@physics"] == b"electrostatic"


def test_a_batch_has_its_tables_as_columns():
    stacks = np.zeros((2, 3, 5, 7), "u2")
    stacks[0, 1, 1:3, 2] = stacks[1, 0, 0, :4] = 9
    stacks[1, 2, 4, 6] = 5
    for name, stack in zip("ab", stacks, strict=True):
        with h5py.File(f"{name}.h5", "w") as file:
            file["data"] = stack
    found = Job("image", "a.h5", "b.h5", "--op", "label", "--op", "measure").run()
    assert found["1/data"].shape == (1, 1, 3, 5, 7)
    assert found["0/tables/0/voxels"].tolist() == [2]
    assert [found[f"0/tables/0/{axis}"][0] for axis in "zyx"] == [1, 1.5, 2]
    assert found["1/tables/0/label"].tolist() == [1, 2]
    assert found["1/tables/0/sum"].tolist() == [36, 5]


def test_set_up_files_may_be_texts_that_name_each_other():
    texts = {path.name: path.read_text() for path in Path().iterdir()}
    airy("vis", "obsparam.yaml", "-o", "out.uvh5")
    for name in texts:
        Path(name).unlink()
    Path("sky.txt").write_text("a file that the text stands before")
    found = Job("vis", "obsparam.yaml", held=texts).run()
    np.testing.assert_array_equal(found["Data/visdata"], datasets("out.uvh5")["Data/visdata"])


SYSTEM = """npix: 32
wavelength: 1 um
planes:
- {optic: CircularAperture, radius: 1 m}
- {optic: FITSOpticalElement, opd: map.fits, opdunits: nm, pixelscale: 6.25 cm}
- {optic: Detector, pixelscale: 30 mas, fov_pixels: 8}
"""


def uneven_map():
    return np.random.default_rng(2).integers(-90, 90, (40, 64)).astype(">i2")[::-1, ::2].T


def test_a_map_of_optics_may_be_an_array_of_any_type_and_strides():
    fits.writeto("other.fits", uneven_map().astype("f8"))
    Path("file.yaml").write_text(SYSTEM.replace("map.fits", "other.fits"))
    held = {"system": SYSTEM, "map.fits": uneven_map()}
    assert_as_the_program(["optics", "system"], held, ["optics", "file.yaml"])


def test_frames_and_a_mask_may_be_arrays_and_a_poni_file_a_text():
    write_poni()
    frames, mask = counts(3).astype(">u2")[::-1], np.eye(*SHAPE, 3, dtype="u1")
    np.save("frames.npy", frames)
    np.save("mask.npy", mask)
    held = {"frames": frames, "mask": np.asfortranarray(mask), "poni": Path("cal.poni").read_text()}
    words = ["integrate", "frames", "--poni", "poni", "--mask", "mask", "--bins", 20]
    files = ["integrate", "frames.npy", "--poni", "cal.poni", "--mask", "mask.npy", "--bins", 20]
    assert_as_the_program(words, held, files)


def test_a_stack_and_its_psf_may_be_arrays():
    stack = np.random.default_rng(3).uniform(1, 9, (14, 12, 6)).T
    psf = np.pad(np.arange(1, 4.0).reshape(1, 1, 3), 1)
    np.save("stack.npy", stack)
    np.save("psf.npy", psf)
    words = ["deconvolve", "stack", "--psf", "psf", "--iterations", 3]
    files = ["deconvolve", "stack.npy", "--psf", "psf.npy", "--iterations", 3]
    assert_as_the_program(words, {"stack": stack, "psf": psf}, files)


def test_a_grid_and_its_fixed_nodes_may_be_arrays():
    ramp, fixed = np.zeros((4, 9)), np.zeros((4, 9), "u1")
    ramp[:, 6], fixed[:, [0, 6]] = 3, 1
    words = ["relax", "u", "--edges", "x=neumann,y=neumann", "--tolerance", 1e-12]
    found = Job(*words, held={"u": ramp, "u:/fixed": fixed}).run()["potential"]
    np.testing.assert_allclose(found, [[0, 0.5, 1, 1.5, 2, 2.5, 3, 3, 3]] * 4, atol=1e-9)


def test_a_virtual_dataset_of_parts_needs_no_setting_of_the_programs():
    values = np.arange(48, dtype="f4").reshape(2, 4, 6)
    layout = h5py.VirtualLayout(values.shape, values.dtype)
    for name, columns in (("left.h5", slice(0, 2)), ("right.h5", slice(2, 6))):
        with h5py.File(name, "w") as file:
            layout[..., columns] = h5py.VirtualSource(
                file.create_dataset("data", data=values[..., columns])
            )
    with h5py.File("whole.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    np.testing.assert_array_equal(Job("image", "whole.h5").run()["data"][0, 0], values)


def test_the_fingerprint_covers_an_arrays_values_and_not_its_strides():
    def run(values):
        words = ["optics", "system", "--output", "out.h5", "--resume"]
        job = Job(*words, held={"system": SYSTEM, "map.fits": values})
        assert job.run() == {}
        return LIB.airy_job_summary(job.handle).decode()

    assert run(uneven_map()).startswith("wrote out.h5")
    packed = np.ascontiguousarray(uneven_map())
    assert run(packed).startswith("found finished")
    packed[17, 3] += 1
    with pytest.raises(Refused, match=r"2: out\.h5 exists, from other inputs"):
        run(packed)


def test_a_stopped_job_runs_again_and_resumes_its_file():
    def stop(_):
        """The job is held back until it has saved a unit."""
        time.sleep(0.15 * stops[0])
        return stops[0] and marked_units("a.uvh5") > 0

    stops = [True]
    write_large_job(antennas=20, sources=100, times=400)
    words = ["vis", "obsparam.yaml", "--memory", "2M", "--threads", 1]
    expected = Job(*words).run()["Data/visdata"]
    job = Job(*words, "--output", "a.uvh5", "--resume", stop=stop)
    with pytest.raises(Refused, match="75: stopped"):
        job.run()
    assert Path("a.uvh5.partial").exists()
    stops[0] = False
    job.run()
    assert job.report["resumed_from"] > 0
    np.testing.assert_array_equal(datasets("a.uvh5")["Data/visdata"], expected)
    with h5py.File("a.uvh5") as file:
        line = b"airy vis obsparam.yaml --memory=2M --threads=1 --output=a.uvh5 --resume"
        assert file.attrs["airy_command"] == line


def test_a_crash_leaves_nothing_on_disk(folder):
    example("relax")
    before = set(Path().rglob("*"))
    script = (
        "import os, test_jobs\n"
        "test_jobs.Job('relax', 'inputs/relax/trap.yaml', '--capacitance',"
        " stop=lambda _: os.kill(os.getpid(), 9)).run()"
    )
    variables = os.environ | {"TMPDIR": str(folder), "PYTHONPATH": os.pathsep.join(sys.path)}
    ended = subprocess.run([sys.executable, "-c", script], env=variables)
    assert ended.returncode == -signal.SIGKILL
    assert set(Path().rglob("*")) == before


@pytest.mark.parametrize("command", COMMANDS)
def test_a_job_in_memory_draws_the_programs_plot(command):
    needs("--plot")
    words = example_words(command)
    Job(*words, "--plot", "a.png").run()
    airy(*words, "-o", "b.uvh5" if command == "vis" else "b.h5", "--plot", "b.png")
    below_title = slice(-45)  # rows run upwards, and relax's title tells its time
    np.testing.assert_array_equal(read_png("a.png")[below_title], read_png("b.png")[below_title])


def test_further_files_that_a_job_in_memory_names_are_written_and_guarded():
    psf = np.pad(np.arange(1, 4.0).reshape(1, 1, 3), 1)
    words = ["deconvolve", "a", "--psf", "psf", "--save-psf", "psf.h5", "--report", "report.json"]
    job = Job(*words, held={"a": np.ones((5, 6, 7)), "psf": psf})
    assert job.run()["data"].shape == (1, 1, 5, 6, 7)
    saved = datasets("psf.h5")["data"]
    np.testing.assert_allclose(saved[saved > 0], [1 / 6, 2 / 6, 3 / 6], rtol=1e-6)
    assert report()["columns"] == 7
    assert not list(Path().glob("*.partial*"))
    with pytest.raises(Refused, match="exists; pass --overwrite"):
        job.run()


def test_jobs_run_on_many_threads_and_keep_no_descriptor():
    lines = [["vis", "obsparam.yaml"], ["image", "a.h5", "--op", "flip:axis=x"]]
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("data", data=np.arange(600.0).reshape(5, 10, 12), compression="gzip")

    def run(line):
        found = Job(*line, "--threads", 2).run()
        return found.get("data", found.get("Data/visdata")).tobytes()

    expected, descriptors = list(map(run, lines)), os.listdir("/proc/self/fd")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, lines * 30)) == expected * 30
    assert len(os.listdir("/proc/self/fd")) == len(descriptors)


def test_a_dry_run_reports_the_plan():
    before = snapshot()
    job = Job("vis", "obsparam.yaml", "--dry-run")
    assert job.run() == {}
    assert (job.report["antennas"], job.report["sources"]) == (4, 30)
    assert snapshot() == before


@pytest.mark.parametrize(
    ("line", "held", "message"),
    [
        ("vis obsparam.yaml --sefd many", {}, "--sefd is 'many'"),
        ("vis obsparam.yaml --sed 1", {}, "unknown option '--sed'; did you mean"),
        ("vis", {}, "OBSPARAM.yaml is missing"),
        ("vis obsparam.yaml --resume", {}, "--resume needs an output"),
        ("image a --op label --op measure:file=t.csv", {}, "measure takes no file"),
        ("optics a", {"a": np.ones(2, "c8")}, "a holds neither integers"),
        ("optics a", {"a": np.ones((2, 0))}, "a has 0 elements along axis 1"),
        ("optics a", {"a": SYSTEM, "map.fits": np.ones(5)}, "map.fits has 1 axes"),
        ("optics a", {"a": "npix: [\n"}, "a:2"),
    ],
)
def test_bad_input_is_refused(line, held, message):
    before = snapshot()
    with pytest.raises(Refused, match=f"^2: {re.escape(message)}"):
        Job(*line.split(), held=held).run()
    assert snapshot() == before


def test_a_chain_that_would_spill_to_disk_is_refused():
    with h5py.File("a.h5", "w") as file:
        file["data"] = np.ones((40, 200, 200), "f4")
    with pytest.raises(Refused, match=r"2: .* do not fit in memory"):
        Job(
            "image", "a.h5", "--op", "gaussian:sigma=1", "--op", "threshold", "--memory", "4M"
        ).run()


def test_the_description_has_all_that_the_help_has():
    assert [command["name"] for command in DESCRIPTION["commands"]] == [
        *COMMANDS,
        "export",
        "dirty",
    ]
    for command in DESCRIPTION["commands"]:
        text = airy(command["name"], "--help").stdout
        names = [option["name"] for option in command["options"] + DESCRIPTION["options"]]
        assert [*names, "help"] == sorted(re.findall(r"(?m)^  --(\S+)", text), key="help".__eq__)
    ops = {op["name"]: {key["name"]: key for key in op["keys"]} for op in DESCRIPTION["ops"]}
    assert ops["gaussian"]["sigma"]["required"]
    assert ops["flip"]["axis"]["choices"] == ["z", "y", "x"]
    tolerance = next(o for o in DESCRIPTION["commands"][1]["options"] if o["name"] == "tolerance")
    assert (tolerance["type"], tolerance["default"], tolerance["max"]) == ("real", "1e-6", 0.5)


@pytest.mark.skipif(DESCRIPTION["plots"], reason="this build draws plots")
def test_a_build_without_plots_refuses_one_before_any_work():
    words = [os.environ["AIRY"], "vis", "gone.yaml", "-o", "a.uvh5", "--plot", "a.png"]
    result = subprocess.run(words, capture_output=True, text=True)
    assert result.returncode == 2 and "-DAIRY_PLOTS=OFF" in result.stderr


@pytest.mark.skipif(DESCRIPTION["mpi"], reason="this build has MPI")
def test_a_build_without_mpi_loads_none_and_refuses_ranks():
    assert "libmpi" not in subprocess.check_output(["ldd", LIB._name], text=True)
    launched = os.environ | {"OMPI_COMM_WORLD_SIZE": "2"}
    said = airy("vis", "obsparam.yaml", "-o", "a.uvh5", code=2, env=launched).stderr
    assert "started 2 tasks" in said and "without MPI" in said
    job = Job("vis")
    with pytest.raises(Refused, match="2: this airy was built without MPI"):
        call("set_communicator", job.handle, c.c_int64(0))
