"""airy relax on each device, against direct solves and closed forms."""

import os
from pathlib import Path

import numpy as np
import pytest
import yaml
from conftest import airy, error, report
from plain_relax import EPSILON, laplacian, range_error, relax, solve_directly, write_h5

ON_CPU = os.environ["AIRY_DEVICE"] == "cpu"
KINDS = ["dirichlet", "neumann", "periodic"]


def plain_field(u, fixed, spacing, edges):
    """Edges and spacings are in array order, and the result in x, y, z."""
    components = []
    for axis, (h, ends) in enumerate(zip(spacing, edges, strict=True)):
        v, free = np.moveaxis(u, axis, 0), np.moveaxis(~fixed, axis, 0)
        n = len(v)
        low, high = np.arange(n) - 1, np.arange(n) + 1
        low[0] = n - 1 if ends[0] == "periodic" else 0
        high[-1] = 0 if ends[1] == "periodic" else n - 1
        takes_low, takes_high = free | free[low], free | free[high]
        drop = takes_low * (v[low] - v) + takes_high * (v - v[high])
        if ends[0] != "periodic":
            drop[[0, -1]] *= ~free[[0, -1]]
        components.append(
            np.moveaxis(drop / h / np.maximum(1, 1 * takes_low + takes_high), 0, axis)
        )
    return np.array(components[::-1])


@pytest.mark.parametrize("seed", range(12 if ON_CPU else 2))
def test_a_random_problem_matches_a_direct_solve(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(3, 14, 3) if seed % 2 else rng.integers(3, 50, 2)
    spacing = rng.uniform(1e-3, 4e-3, len(shape))
    lows = rng.choice(KINDS, len(shape))
    edges = [(low, low if low == "periodic" else rng.choice(KINDS[:2])) for low in lows]
    given = rng.random(shape) < 0.03
    given.flat[1] = True
    k, values = np.exp(rng.normal(0, 1.5, shape)), rng.normal(0, 50, shape)
    q = rng.normal(0, 1e-5, shape)
    write_h5(potential=values, fixed=given, coefficient=k, source=q, spacing=spacing[::-1])
    fixed, names = given.copy(), []
    for axis, ends in enumerate(edges):
        for end, sign, kind in zip((0, -1), "-+", ends, strict=True):
            np.moveaxis(fixed, axis, 0)[end] |= kind == "dirichlet"
            names.append(f"{'xyz'[len(shape) - 1 - axis]}{sign}={kind}")
    matrix, volume = laplacian(fixed, k, spacing, lows == "periodic")
    expected = solve_directly(EPSILON * matrix, fixed, values, q * volume)
    found = relax("in.h5", "--field", "--edges", ",".join(names), ranks=3 if seed % 6 < 2 else None)
    assert range_error(found["potential"], expected) < 2e-6
    assert np.array_equal(found["potential"][fixed], values[fixed])
    assert error(found["field"], plain_field(expected, fixed, spacing, edges)) < 2e-5


def test_charges_bases_and_capacitances_match_direct_solves():
    boxes = {
        "pin": ([0, 0], [3, 1], 40),
        "ring µ": ([8, 5], [10, 7], -25),
        "cap": ([20, 0], [20, 6], 5),
    }
    everywhere = {"from": [0, 0], "to": [25, 9]}
    cells = {"from": [4.5, 0], "to": [14.5, 4.25]}  # whole ones, as the matrix has q by nodes
    scene = {
        "units": "mm",
        "grid": {"nodes": [25, 19], "spacing": [1, 0.5], "coordinates": "cylindrical"},
        "edges": {"x": "periodic"},
        "materials": [
            {"coefficient": 12, "box": everywhere},
            {"coefficient": 12, "source": 1e-4, "box": cells},
        ],
        "electrodes": [
            {"name": name, "potential": volts, "box": {"from": low, "to": high}}
            for name, (low, high, volts) in boxes.items()
        ],
    }
    Path("scene.yaml").write_text(yaml.safe_dump(scene))
    r, x = np.indices((19, 25)) * np.array([0.5, 1])[:, None, None]
    masks = np.array(
        [(x >= a) & (x <= c) & (r >= b) & (r <= d) for (a, b), (c, d), _ in boxes.values()]
    )
    fixed, inside = masks.any(axis=0) | (r == 9), (x >= 5) & (x <= 14) & (r <= 4)
    matrix, volume = laplacian(fixed, np.full(x.shape, 12), [5e-4, 1e-3], [False, True], True)
    matrix *= EPSILON
    u = solve_directly(matrix, fixed, np.tensordot([40, -25, 5], masks, 1), 1e-4 * inside * volume)
    bases = np.array([solve_directly(matrix, fixed, mask) for mask in masks])
    found = relax("scene.yaml", "--basis", "--capacitance", "--report", "report.json", ranks=2)
    assert [name.decode() for name in found["names"]] == list(boxes)
    assert max(range_error(found["potential"], u), range_error(found["basis"], bases)) < 2e-6
    assert error(found["charge"], masks.reshape(3, -1) @ (matrix @ u.ravel())) < 2e-5
    maxwell = masks.reshape(3, -1) @ (matrix @ bases.reshape(3, -1).T)
    assert error(found["capacitance"], maxwell) < 1e-9
    assert np.array_equal(found["capacitance"], found["capacitance"].T)
    assert report()["method"] == "multigrid" and 0 < report()["iterations"] < 20
    assert max(report()["residual"], report()["error_estimate"]) <= 1e-6


@pytest.mark.skipif(not ON_CPU, reason="the levels are the host's")
@pytest.mark.parametrize("seed", range(6))
def test_a_thin_strip_of_mixed_materials_converges(seed):
    rng = np.random.default_rng(seed)
    shape = (rng.choice([3, 4, 8]), rng.choice([1000, 3000]))
    k, values = np.where(rng.random(shape) < 0.4, rng.choice([30, 80]), 1.0), np.full(shape, np.nan)
    values[:, 0], values[:, -1] = 1, 0
    found = relax(write_h5(potential=values, coefficient=k), "--edges", "neumann")["potential"]
    matrix, _ = laplacian(~np.isnan(values), k, [1, 1], [False, False])
    assert range_error(found, solve_directly(matrix, ~np.isnan(values), values)) < 2e-6


@pytest.mark.skipif(not ON_CPU, reason="the stopping rule is the host's")
@pytest.mark.parametrize(("contrast", "share", "tolerance"), [(1e4, 0.3, 3e-2), (1e5, 0.1, 1e-3)])
def test_islands_of_high_k_do_not_hide_the_error(contrast, share, tolerance):
    """The residual and a cycle's correction are both far below the error here."""
    k = np.where(np.random.default_rng(1).random((41, 57)) < share, contrast, 1.0)
    values = np.full(k.shape, np.nan)
    values[:, 0], values[:, -1] = 1, 0
    options = ["--edges", "neumann", "--tolerance", tolerance, "--report", "report.json"]
    found = relax(write_h5(potential=values, coefficient=k), *options)["potential"]
    matrix, _ = laplacian(~np.isnan(values), k, [1, 1], [False, False])
    true_error = range_error(found, solve_directly(matrix, ~np.isnan(values), values))
    assert true_error <= report()["error_estimate"] <= tolerance


@pytest.mark.skipif(not ON_CPU, reason="the stopping rule is the host's")
@pytest.mark.parametrize(("length", "method"), [(20000, "multigrid"), (300, "sor")])
def test_the_small_flux_along_a_long_bar_is_right(length, method):
    Path("bar.yaml").write_text(f"""
        physics: heat
        grid: {{nodes: [{length + 1}, 9]}}
        edges: neumann
        electrodes:
          - {{name: hot, potential: 1, box: {{from: [0, 0], to: [0, 8]}}}}
          - {{name: cold, potential: 0, box: {{from: [{length}, 0], to: [{length}, 8]}}}}""")
    assert error(relax("bar.yaml", "--method", method)["charge"], np.array([8, -8]) / length) < 2e-5


def test_plates_and_a_coaxial_line_have_their_textbook_capacitance():
    Path("plates.yaml").write_text("""
        grid: {nodes: [9, 7, 11], spacing: [0.01, 0.02, 0.001]}
        edges: neumann
        materials: [{coefficient: 4, box: {from: [0, 0, 0], to: [1, 1, 1]}}]
        electrodes:
          - {name: low, potential: 1000000000, box: {from: [0, 0, 0], to: [1, 1, 0]}}
          - {name: high, potential: 1000000002, box: {from: [0, 0, 0.01], to: [1, 1, 0.01]}}""")
    found, farads = (
        relax("plates.yaml", "--capacitance", "--field"),
        4 * EPSILON * 0.08 * 0.12 / 0.01,
    )
    assert error(found["capacitance"], farads * np.array([[1, -1], [-1, 1]])) < 1e-10
    assert error(found["charge"], farads * np.array([-2, 2])) < 2e-5
    assert np.allclose(found["field"][:, 1:-1].T, [0, 0, -200], atol=4e-3)
    Path("coax.yaml").write_text("""
        grid: {nodes: [3, 401], spacing: 0.5, coordinates: cylindrical}
        edges: {x: neumann}
        electrodes: [{name: core, potential: 1, box: {from: [0, 0], to: [1, 50]}}]""")
    assert relax("coax.yaml")["charge"] / EPSILON == pytest.approx(2 * np.pi / np.log(4), 1e-5)


def test_the_benchmark_solves_its_grid():
    keys = ["nx=70", "ny=50", "contrast=100", "--precision", "double", "-o", "report.json"]
    airy("bench", "relax", *keys, "--device", os.environ["AIRY_DEVICE"])
    (run,) = report()
    assert run["benchmark"] == "relax" and run["residual"] < 1e-8
    assert 100 <= run["contrast"] < 200  # a link may carry its neighbour's share of a sphere
    assert run["stages"]["cycle"]["calls"] == run["iterations"] + 1
