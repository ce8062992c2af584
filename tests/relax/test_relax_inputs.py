"""What airy relax reads and writes, and what it refuses."""

import os
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import airy, snapshot
from pictures import assert_relax_plot
from plain_relax import range_error, relax, write_h5
from relaxing import write_pa, write_surfaces

GRID = np.zeros((7, 9))
GRID[2, 2:6], GRID[5, 3], GRID[0] = 12.5, -3, 1
TEXT = "\n".join(" ".join(f"{value:g}" for value in row) for row in GRID) + "\n"
SCENE = "grid: {nodes: [9, 7]}\nelectrodes:\n  - {name: a, potential: 1, point: [3, 3]}\n"
TEXTS = {
    "windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "commas": "# in volts\n\n" + TEXT.replace(" ", ", ").replace("\n", " # a row\n"),
    "spreadsheet": "Potentials\n" + TEXT.replace(" ", ";").replace(".", ",") + ";;;\n",
    "titled": "Run 3 of 2 plates\n" + TEXT,
    "tabs": TEXT.replace(" ", "\t").replace("12.5", "1.25D1").rstrip(),
}


def write(name, text):
    Path(name).write_bytes(text.encode())
    return name


def save(array):
    np.save("in.npy", array)
    return "in.npy"


def cut_short(name):
    Path(name).write_bytes(Path(name).read_bytes()[:-9])
    return name


def with_node(value, array=GRID):
    changed = array.copy()
    changed[4, 6] = value
    return changed


def test_every_form_of_a_grid_gives_one_result():
    expected = relax(write("in.txt", TEXT))["potential"]
    assert np.array_equal(expected[GRID != 0], GRID[GRID != 0]) and not expected[-1].any()
    for text in TEXTS.values():
        assert np.array_equal(relax(write("in.dat", text))["potential"], expected)
    for array in (
        GRID.astype(">f4"),
        GRID.astype("f2"),
        np.asfortranarray(GRID),
        np.where(GRID, GRID, np.nan),
    ):
        assert np.array_equal(relax(save(array))["potential"], expected)
    assert np.array_equal(relax(save((2 * GRID).astype("i2")))["potential"], 2 * expected)
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("potential", data=GRID, chunks=(2, 4), compression="gzip")
        file["notes"] = GRID
    assert "'notes' is not read" in relax("in.h5", output="out.npy").stderr
    assert np.array_equal(np.load("out.npy"), expected)


def test_tiles_take_their_part_of_any_order_and_write_any_format():
    rng = np.random.default_rng(1)
    solid = rng.normal(size=(5, 41, 37)) * (rng.random((5, 41, 37)) < 0.1)
    expected = relax(save(solid))["potential"]
    relax(save(np.asfortranarray(solid)), "--precision", "single", output="out.npy", ranks=4)
    assert np.load("out.npy").tobytes() == expected.astype("f4").tobytes()
    np.savetxt("in.txt", solid[2])
    relax("in.txt", output="out.txt", ranks=3)
    assert np.array_equal(np.loadtxt("out.txt"), relax("in.txt")["potential"])


def test_with_a_nan_zeros_are_electrodes():
    grid = np.full((5, 11), np.nan)
    grid[:, 0], grid[:, 5] = 10, 0
    found = relax(save(grid), "--edges", "neumann")["potential"]
    assert range_error(found, np.tile(np.maximum(10 - 2 * np.arange(11.0), 0), (5, 1))) < 2e-6


def test_an_hdf5_input_s_attributes_are_settings():
    """Between coaxial cylinders, rings' resistances go as 1 / (r + 1/2)."""
    grid = np.full((9, 3), np.nan)
    grid[0], grid[-1] = 0, 1
    with h5py.File("in.h5", "w") as file:
        file["potential"], file["fixed"] = grid, ~np.isnan(grid)
        file.attrs.update(coordinates="cylindrical", edges="x=neumann", physics="heat")
    steps = np.cumsum(1 / (np.arange(8) + 0.5))
    assert range_error(relax("in.h5")["potential"][1:, 0], steps / steps[-1]) < 4e-6
    with h5py.File("out.h5") as file:
        assert file.attrs["physics"] == b"heat"


def test_shapes_cover_the_nodes_that_the_manual_says():
    write(
        "in.yaml",
        """
        units: µm
        grid: {nodes: [21, 17, 13], spacing: [0.1, 0.1, 0.2], origin: [-1, -0.8, 0]}
        edges: {x: neumann, x+: dirichlet, y: neumann, z: periodic}
        electrodes:
          - {name: ball, potential: 1, sphere: {center: [0, 0, 1], radius: 0.5},
             minus: [{cylinder: {center: [0, 0, 1], axis: x, radius: 0.2, length: 0.6}}]}
          - {name: foil, potential: 2, box: {from: [0.3, -9, 1.39], to: [-0.3, 0.2, 1.43]}}
          - {name: ball, potential: 1, point: [-0.96, 0.74, 2.45]}
          - {potential: 3, point: [0.8, 0, 0]}""",
    )
    k, j, i = np.indices((13, 17, 21))
    x, y, z = i - 10, j - 8, 2 * k - 10
    foil = (abs(x) <= 3) & (y <= 2) & (k == 7)
    ball = (x**2 + y**2 + z**2 <= 25) & ~((y**2 + z**2 < 4) & (abs(x) < 3)) & ~foil
    ball[12, 15, 0] = True
    found = relax("in.yaml", "--basis", "--potential", "foil=-7", "--physics", "heat")
    assert list(found["names"]) == [b"ball", b"foil", b"electrode 4"]
    assert np.array_equal(found["basis"][0] == 1, ball) and np.array_equal(
        found["potential"] == -7, foil
    )
    with h5py.File("out.h5") as file:
        assert file.attrs["edges"].startswith(b"x-=neumann,x+=dirichlet,y-=neumann")
        assert file.attrs["physics"] == b"heat"
        assert np.allclose(file.attrs["spacing"], [1e-7, 1e-7, 2e-7], atol=0)
        assert np.allclose(file.attrs["origin"], [-1e-6, -0.8e-6, 0], atol=0)


def test_a_simion_family_adds_up():
    numbers = np.zeros((6, 11))
    numbers[:, 0], numbers[:, 10] = 40001, 40003
    trailer = struct.pack("<id32i", 2, 1e4, -1, 0, -1, 10, *[-1] * 28)
    write_pa("lens.pa#", numbers, spacing=(2, 0.5, 1))
    relax("lens.pa#", "--potential", "3=-50", output="lens.pa0", ranks=2)
    ramp, header = np.tile(np.linspace(0, 1, 11), (6, 1)), Path("lens.pa#").read_bytes()[:56]
    for name, volts in {"pa0": -50 * ramp, "pa1": 1e4 * (1 - ramp), "pa3": 1e4 * ramp}.items():
        stored = Path(f"lens.{name}").read_bytes()
        assert stored[:56] == header and stored[56 + 8 * 66 :] == trailer * (name == "pa0")
        values = np.frombuffer(stored, "<f8", 66, 56).reshape(6, 11)
        assert range_error(values - 40000 * (numbers > 0), volts) < 2e-6
    assert len(list(Path().glob("lens*"))) == 4
    assert range_error(relax("lens.pa0")["potential"], -50 * ramp) < 2e-6
    Path("lens.pa0").unlink()
    assert "lens.pa1 exists" in airy("relax", "lens.pa#", "-o", "lens.pa0", code=2).stderr
    write("lens.pa-surf", "")
    assert "lens.pa-surf is truncated" in relax("lens.pa#", code=2).stderr
    assert list(relax("lens.pa#", "--ignore-surfaces")["names"]) == [b"1", b"3"]


def test_surfaces_are_copied_beside_a_simion_output():
    numbers = np.zeros((3, 9))
    numbers[:, 0], numbers[:, 8] = 40001, 40002
    write_pa("lens.pa#", numbers)
    content = Path(write_surfaces("lens.pa-surf", [[(0, 0.5), (9, 0.5), (18, 0.5)]])).read_bytes()
    for name in ("lens.pa0", "other.pa0", "one.pa"):
        relax("lens.pa#", "--potential", "2=7.5", output=name)
        assert Path(name).with_suffix(".pa-surf").read_bytes() == content
    assert range_error(relax("one.pa")["potential"][1, 1:], np.arange(8) + 0.5) < 2e-6
    resume = ["relax", "lens.pa#", "--potential", "2=7.5", "-o", "one.pa", "--resume"]
    assert "found finished" in airy(*resume, ranks=2).stderr
    write_surfaces("one.pa-surf", [[(0, 0.5), (9, 0.5), (19, 0.5)]])
    assert "one.pa-surf exists" in airy(*resume, code=2).stderr
    relax("lens.pa#")
    assert (
        "inputs"
        in airy(*resume[:2], "-o", "out.h5", "--resume", "--ignore-surfaces", code=2).stderr
    )


def scene(old, new):
    return lambda: write("in.yaml", SCENE.replace(old, new))


def shaped(shape):
    return scene("point: [3, 3]", shape)


def arrays(**more):
    return lambda: write_h5(**{"potential": GRID} | more)


def surfaces(*pairs, **more):
    return lambda: write_surfaces("in.pa-surf", *pairs, **more) and write_pa("in.pa", GRID)


REFUSALS = [
    (lambda: write("in.txt", TEXT + "1 2\n"), "", "in.txt:8: 2 values, expected 9"),
    (lambda: write("in.txt", TEXT.replace("-3", "volts")), "", "in.txt:6: column 4 is 'volts'"),
    (lambda: write("in.txt", "x" + TEXT), "", "in.txt:1: column 1 is 'x1'"),
    (lambda: write("in.txt", TEXT.replace("-3", "-inf")), "", "in.txt:6: column 4 is '-inf'"),
    (lambda: write("in.txt", "5V " * 9 + "\n" + TEXT), "", "in.txt:1: column 1 is '5V'"),
    (lambda: write("in.txt", "0" + " GND" * 8 + "\n" + TEXT), "", "in.txt:1: has a cell for each"),
    (lambda: write("in.txt", "#N/A" + TEXT[1:]), "", "in.txt:1: has the spreadsheet's error #N/A"),
    (lambda: write("in.txt", "GND " * 9 + "\n" + TEXT), "", "start a title with #"),
    (
        lambda: write("in.csv", "0,1,2\n" + "0.0,1.5,0.0\n" * 3),
        "",
        "in.csv:1: could be the numbers",
    ),
    (
        lambda: write("in.txt", "".join(f"{x} {y} {v}\n" for (y, x), v in np.ndenumerate(GRID))),
        "",
        "in.txt lists x, y and a value",
    ),
    (lambda: write_pa("in.pa", GRID), "-o out.pa0", "needs a .pa# array"),
    (lambda: write("IN.PA-SURF", "") and write_pa("IN.PA", GRID), "", "IN.PA-SURF is truncated"),
    (lambda: write("in.pa-surf", TEXT) and write_pa("in.pa", GRID), "", "start with SIMEXP"),
    (surfaces(version=2), "", "in.pa-surf has version 2, expected 1"),
    (surfaces([[(63, 0.5)]]), "", "at node 63, but the array has 63 nodes"),
    (surfaces([[(3, np.nan)]]), "", "nan cells from node 3"),
    (surfaces([[(3, 1.5)]]), "", "1.5 cells from node 3"),
    (surfaces([[], [(11, 0.5)]]), "", "along y from the node x = 2, y = 1, where the array has no"),
    (lambda: surfaces()() and cut_short("in.pa-surf") and "in.pa", "", "in.pa-surf is truncated"),
    (
        lambda: write("out.pa-surf", "") and write_pa("in.pa", GRID),
        "-o out.pa",
        "surfaces of out.pa",
    ),
    (lambda: save(GRID * 1e-300), "", "span only 1.55e-299"),
    (lambda: save(GRID), "--iterations 3 --tolerance 1e-3", "cannot go with --tolerance"),
    (lambda: save(GRID * 0), "--edges neumann --method jacobi", "jacobi cannot converge"),
    (lambda: write("in.txt", "# nothing\n"), "", "no rows of numbers"),
    (lambda: write("in.txt", "1 2 3\n4 5 6\n"), "", "2 nodes along y, expected at least 3"),
    (lambda: write("in.xls", TEXT), "", "expected a name ending in .txt"),
    (lambda: save(with_node(np.inf)), "", "inf at the node x = 6, y = 4"),
    (lambda: cut_short(save(GRID)), "", "truncated"),
    (lambda: save(GRID[0]), "", "1 axes, expected 2 or 3"),
    (lambda: save(GRID + 1j), "", "type '<c16'"),
    (lambda: save(GRID * 1e40), "--precision single", "single precision ends at"),
    (lambda: save(np.ones((3, 3, 3))), "-o out.txt", "cannot hold a 3-D grid"),
    (lambda: save(GRID), "-o out.npy --field", "out.npy cannot hold --field"),
    (lambda: save(GRID), "--capacitance", "needs electrodes"),
    (lambda: save(GRID), "-o out.pa", "needs a SIMION array"),
    (lambda: save(GRID), "--edges x-=periodic", "x- is periodic and x+ is dirichlet"),
    (lambda: save(GRID), "--edges z=neumann", "no edge z"),
    (lambda: save(GRID), "--edges x=neuman", "did you mean 'neumann'"),
    (lambda: save(GRID), "--spacing 1,0", "--spacing is '1,0'"),
    (lambda: save(GRID), "--spacing 1,2,3", "--spacing is '1,2,3'"),
    (lambda: save(GRID), "--memory 1K", "--memory is 1 KiB"),
    (lambda: cut_short(write_h5(potential=GRID)), "", "not a whole HDF5 file"),
    (lambda: write_h5(fixed=GRID), "", "has no dataset potential"),
    (arrays(source=GRID.T), "", "source has 7 x 9 nodes, expected the shape of potential, 9 x 7"),
    (
        arrays(coefficient=with_node(0, GRID * 0 + 1)),
        "",
        "coefficient is 0 at the node x = 6, y = 4",
    ),
    (arrays(source=with_node(np.nan)), "", "source is nan at the node x = 6, y = 4"),
    (arrays(potential=with_node(np.nan), fixed=with_node(1)), "", "NaN at the fixed node x = 6"),
    (arrays(spacing=[1, -1]), "", "spacing along y is -1"),
    (arrays(spacing="1 mm"), "", "attribute spacing"),
    (arrays(fixed=GRID * 0, source=GRID), "--edges neumann", "no node is fixed"),
    (
        scene("point", "piont"),
        "",
        "in.yaml:3: electrodes.piont is an unknown key; did you mean 'point'",
    ),
    (scene("[3, 3]", "[3, 7]"), "", "in.yaml:3: electrodes has an entry that covers no node"),
    (shaped("box: {from: [3.2, 3.2], to: [3.8, 3.8]}"), "", "covers no node and cuts no link"),
    (shaped("sphere: {center: [3, 3], radius: 0.4}"), "", "in.yaml:3: electrodes has a radius"),
    (shaped("sphere: {center: [3, 3], radius: 1}"), "--spacing 3", "half the spacing of 2.6"),
    (shaped("box: {from: [2.9, 2.9], to: [3.1, 3.1]}"), "", "has a wire 0.2 across"),
    (
        shaped("box: {from: [2, 2], to: [5, 5]}, minus: [{box: {from: [3, 0], to: [3, 9]}}]"),
        "",
        "a hole with no thickness along x",
    ),
    (
        scene("elec", "materials: [{coefficient: 2, box: {from: [0, 1], to: [9, 1]}}]\nelec"),
        "",
        "in.yaml:2: materials has an entry with no thickness along y",
    ),
    (scene("elec", "physics: heat\nedges: {x: neumann}\nelec"), "", "edges leaves out y-"),
    (
        shaped("box: {from: [0, 0], to: [8, 0]}"),
        "--physics heat --edges x=dirichlet",
        "in.yaml: edges leaves out y+",
    ),
    (scene("[3, 3]", "[3, 3, 3]"), "", "expected [x, y]"),
    (scene("point", "sphere: {center: [1, 1], radius: 1}, point"), "", "2 shapes"),
    (
        scene("3]}", "3]}\n  - {name: a, potential: 2, point: [4, 4]}"),
        "",
        "in.yaml:4: electrodes.potential is 2",
    ),
    (scene("7]", "7], spacing: 0"), "", "in.yaml:1: grid.spacing is '0'"),
    (scene("7]", "7], origin: [0, 1], coordinates: cylindrical"), "", "grid.origin has y = 1"),
    (
        scene("7]", "7], coordinates: cylindrical"),
        "--edges y-=dirichlet",
        "cylindrical grid's axis",
    ),
    (scene("[9, 7]", "[1e9, 1e9]"), "", "of memory"),
    (scene("", ""), "--potential b=1", "no electrode 'b'"),
    (lambda: write_pa("in.pa", GRID, flags=1608), "", "magnetic"),
    (lambda: cut_short(write_pa("in.pa", GRID)), "", "truncated"),
    (
        lambda: write_pa("in.pa#", with_node(40001)),
        "-o out.pa0 --potential 1=3e4",
        "header ends at 20000",
    ),
]


@pytest.mark.parametrize(("make", "options", "words"), REFUSALS, ids=[case[2] for case in REFUSALS])
def test_bad_input_is_named_and_nothing_is_written(make, options, words):
    source, before = make(), snapshot()
    message = airy("relax", source, "-o", "out.h5", *options.split(), code=2).stderr
    assert words in message and message.count("\n") == 1
    assert snapshot() == before


def test_one_rank_s_bad_node_is_one_message():
    result = relax(save(with_node(np.inf)), ranks=3, code=2)
    assert result.stderr.count("inf at the node x = 6, y = 4") == 1


@pytest.mark.parametrize("name", ["plates.txt", "trap.yaml", "heat_sink.yaml"])
def test_an_example_is_solved_and_drawn(name):
    source = Path(os.environ["AIRY_EXAMPLES"]) / "relax" / name
    assert "output:" in airy("relax", source, "--dry-run").stdout
    assert " iterations in " in relax(source, "--plot", "out.png", output="out.npy").stderr
    assert np.ptp(np.load("out.npy")) > 1
    assert_relax_plot("out.png", np.load("out.npy"))


def test_a_file_that_a_dataset_links_into_is_an_input():
    with h5py.File("in.h5", "w") as file:
        file["potential"] = h5py.ExternalLink("linked.h5", "u")
    line = ["relax", "in.h5", "-o", "out.h5", "--resume"]
    for volts, code in ((1, 0), (2, 2)):
        with h5py.File("linked.h5", "w") as file:
            file["u"] = volts * np.eye(3)
        assert ("from other inputs" in airy(*line, code=code).stderr) == bool(code)
    refusal = airy("relax", "in.h5", "-o", "linked.h5", "--overwrite", code=2).stderr
    assert "would replace the input" in refusal
