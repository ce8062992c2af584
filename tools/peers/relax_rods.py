"""The time to a physical error: the charge on a quadrupole's rods, beside NGSolve's elements."""

import itertools
import json
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import h5py
import ngsolve
from netgen import occ
from race import race, time_airy, verdict

EPSILON = 8.8541878188e-12
CHARGE = 3.2908e-12  # on the pair at 1 V, by NGSolve at order 4 with refined edges
WITHIN, GOAL = 2e-3, 5
RADIUS, LENGTH, CORNER = 2.9, 16, (10, 10, 12)  # in mm
RODS = [("x", 5.5, 0), ("x", -5.5, 0), ("y", 0, 5.5), ("y", 0, -5.5)]
# airy's options: none, and a grid and a tolerance chosen for the error, as the peer's are.
ROD_JOBS = {"rods": [], "rods_tuned": ["--spacing", "3.3334e-4", "--tolerance", "1e-3"]}


class Elements(NamedTuple):
    order: int
    per_radius: float  # elements along a curve, for each radius of its length
    grading: float
    rim_layers: int  # of hp-refinement towards the rods' rims, where the field is singular


FASTEST = Elements(4, 0.7, 0.5, 1)  # of TRIALS, as --tune found
TRIALS = [
    Elements(*row) for row in itertools.product((3, 4, 5), (0.7, 1, 1.5), (0.5, 0.9), (0, 1, 2))
]


def write_scene(path: Path) -> None:
    rod = {"axis": "z", "radius": RADIUS, "length": LENGTH}
    scene = {
        "units": "mm",
        "grid": {"nodes": [81, 81, 97], "spacing": 0.25, "origin": [-side for side in CORNER]},
        "electrodes": [
            {"name": name, "potential": int(name == "x"), "cylinder": rod | {"center": [x, y, 0]}}
            for name, x, y in RODS
        ],
    }
    path.write_text(json.dumps(scene))


def make_mesh(elements: Elements) -> ngsolve.Mesh:
    space = occ.Box(tuple(-side for side in CORNER), CORNER)
    space.faces.name = "wall"
    for name, x, y in RODS:
        rod = occ.Cylinder((x, y, -LENGTH / 2), occ.Z, r=RADIUS, h=LENGTH)
        rod.faces.name = name
        if name == "x":
            rod.edges.Min(occ.Z).hpref = rod.edges.Max(occ.Z).hpref = 1
        space -= rod
    geometry = occ.OCCGeometry(space)
    mesh = ngsolve.Mesh(
        geometry.GenerateMesh(curvaturesafety=elements.per_radius, grading=elements.grading)
    )
    if elements.rim_layers:
        mesh.RefineHP(elements.rim_layers, factor=0.2)
    return mesh.Curve(elements.order)


def solve_by_elements(elements: Elements) -> tuple[float, float]:
    """Its seconds, and its error. The charge comes from the energy, which squares u's error."""
    began = time.perf_counter()
    with ngsolve.TaskManager():
        mesh = make_mesh(elements)
        space = ngsolve.H1(mesh, order=elements.order, dirichlet="wall|x|y")
        u, v = space.TnT()
        form = ngsolve.BilinearForm(ngsolve.grad(u) * ngsolve.grad(v) * ngsolve.dx, symmetric=True)
        smoother = ngsolve.Preconditioner(form, "local")
        form.Assemble()
        potential = ngsolve.GridFunction(space)
        potential.Set(1, definedon=mesh.Boundaries("x"))
        inverse = ngsolve.CGSolver(form.mat, smoother.mat, tol=1e-3, maxiter=2000)
        potential.vec.data -= inverse * (form.mat * potential.vec)
        energy = ngsolve.InnerProduct(form.mat * potential.vec, potential.vec)
    return time.perf_counter() - began, abs(EPSILON * 1e-3 * energy / CHARGE - 1)


def find_fastest() -> Elements:
    seconds = {}
    for elements in TRIALS:
        took, error = solve_by_elements(elements)
        print(f"  {elements}: {took:.2f} s, off by {error:.1e}", flush=True)
        if error < WITHIN:
            seconds[elements] = took
    return min(seconds, key=lambda elements: seconds[elements])


def seconds_on(threads: int, elements: Elements) -> float:
    ngsolve.SetNumThreads(threads)
    return min(solve_by_elements(elements)[0] for _ in range(2))


def compare_rods(name: str, cores: int, runs: int, tune: bool) -> bool:
    ngsolve.SetNumThreads(cores)
    elements = find_fastest() if tune else FASTEST
    ngsolve.SetNumThreads(min({1, cores}, key=lambda threads: seconds_on(threads, elements)))
    _, peer_error = solve_by_elements(elements)
    with tempfile.TemporaryDirectory() as scratch:
        scene, output = Path(scratch, "rods.yaml"), Path(scratch, "out.h5")
        write_scene(scene)
        ours, theirs = race(
            lambda: time_airy("relax", scene, *ROD_JOBS[name], output=output, cores=cores),
            lambda: solve_by_elements(elements)[0],
            runs,
        )
        with h5py.File(output) as file:
            error = abs(file["charge"][0] / CHARGE - 1)
    agree = bool(max(error, peer_error) < WITHIN)
    print(
        f"{name:10} {ours:7.3f} {theirs:7.3f} {theirs / ours:6.1f}x {error:9.1e}"
        f" {peer_error:10.1e}  {verdict(agree, theirs / ours, GOAL)}",
        flush=True,
    )
    return agree
