"""Scenes on each device, against closed forms and the laws that any scene must keep."""

import numpy as np
import pytest
from conftest import error, report
from plain_relax import range_error, relax
from scenes import ON_CPU, box, electrode, seeds, solve, sphere, write_scene

on_cpu = pytest.mark.skipif(not ON_CPU, reason="the host makes the equations")
FAR = 99


def layer(dimensions, axis, low, high):
    along = np.arange(dimensions) == axis
    return box(np.where(along, low, -FAR), np.where(along, high, FAR))


@pytest.mark.parametrize("seed", seeds(24))
def test_layers_are_exact_wherever_they_lie_and_however_thin(seed):
    """Three conductors, of which the middle one may be a sheet, with four materials between."""
    rng = np.random.default_rng(seed)
    dimensions = 3 - seed % 2
    axis, nodes = rng.integers(dimensions), rng.integers(3, 12, dimensions)
    spacing = rng.uniform(0.5, 2, dimensions)
    nodes[axis] = [30, 14, 5][seed % 3]  # the last leaves gaps within one link
    faces = np.sort(rng.uniform(0, nodes[axis] - 1, 8))
    if seed % 12 in (3, 6):
        faces = np.sort(rng.choice(nodes[axis], 8, replace=False))
    faces = faces * spacing[axis]
    faces[4] = faces[3] + (faces[4] - faces[3]) * rng.choice([0, 0.01, 1])
    k, volts = np.exp(rng.normal(0, 2, 4)), rng.normal(0, 9, 3)
    spans = [(-1, faces[0]), faces[3:5], (faces[7], FAR)]
    starts = [-1, faces[1], faces[2], faces[6]]
    edges = {name: "periodic" if seed % 4 == 2 else "neumann" for name in "xyz"[:dimensions]}
    write_scene(
        nodes,
        [electrode(f"e{i}", volts[i], layer(dimensions, axis, *spans[i])) for i in range(3)],
        [{"coefficient": k[i]} | layer(dimensions, axis, starts[i], FAR) for i in range(4)],
        edges | {"xyz"[axis]: "neumann"},
        spacing=spacing,
    )
    found = solve(seed, "in.yaml", "--capacitance", "--tolerance", 1e-8)
    depth = np.r_[0, np.cumsum(np.diff(faces) / k[[0, 1, 2, 2, 2, 2, 3]])]  # as a resistance
    area = np.prod(np.delete((nodes - (seed % 4 != 2)) * spacing, axis))
    low, high = area / depth[3], area / (depth[7] - depth[4])
    maxwell = np.array([[low, -low, 0], [-low, low + high, -high], [0, -high, high]])
    assert error(found["capacitance"], maxwell) < 1e-8
    assert error(found["charge"], maxwell @ volts) < 1e-6
    place = np.indices(nodes[::-1])[-1 - axis] * spacing[axis]
    u = np.interp(np.interp(place, faces, depth), depth[[0, 3, 4, 7]], volts[[0, 1, 1, 2]])
    assert np.abs(found["potential"] - u).max() < 1e-7 * np.ptp(volts)


@pytest.mark.parametrize("seed", seeds(9, 0))
def test_layers_along_the_flow_are_exact_too(seed):
    """Bars in 3-D, and tubes about an axis."""
    rng = np.random.default_rng(seed)
    rings, dimensions = seed % 3 == 2, 2 if seed % 3 else 3
    low = np.c_[[-FAR] * 3, rng.uniform(0, 1, (3, dimensions - 1)) + np.c_[[0, 3, 6]]]
    high = np.c_[[FAR] * 3, low[:, 1:] + 10 ** rng.uniform(-2, 0.3, (3, dimensions - 1))]
    high[:, 2:] = low[:, 2:] + 1.7  # or a bar might meet no link
    k, (near, far) = 10 ** rng.uniform(-3, 3, 3), rng.uniform([0, 5], [2, 7])
    write_scene(
        [8, 10, 10][:dimensions],
        [
            electrode("hot", 1, layer(dimensions, 0, -1, near)),
            electrode("cold", 0, layer(dimensions, 0, far, FAR)),
        ],
        [{"coefficient": k[i]} | box(low[i], high[i]) for i in range(3)],
        coordinates="cylindrical" if rings else "cartesian",
    )
    areas = np.pi * (high**2 - low**2)[:, 1] if rings else np.prod((high - low)[:, 1:], axis=1)
    whole = np.pi * 81 if rings else 9 ** (dimensions - 1)
    flow = solve(seed, "in.yaml", "--tolerance", 1e-8)["charge"][0]
    assert flow == pytest.approx((whole + areas @ (k - 1)) / (far - near), 1e-6)


@on_cpu
@pytest.mark.parametrize("k", [1e-3, 10, 1e4])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_round_material_has_its_size_and_costs_few_iterations(dimensions, k):
    """With its mirror images it is a lattice, whose conductivity Rayleigh found in 1892."""
    if dimensions == 2:
        share, t = np.pi / 16, (k + 1) / (k - 1)
        exact = 1 + 2 * share / (t - share - 0.3058 * share**4 / t)
    else:
        share, t = np.pi / 48, (k + 2) / (k - 1)
        exact = 1 + 3 * share / (t - share - 1.305 * share ** (10 / 3) * (k - 1) / (k + 4 / 3))
    plates = [electrode(f"at {x}", x / 41, layer(dimensions, 0, x, x)) for x in (41, 0)]
    ball = {"coefficient": k} | sphere([20.5] * dimensions, 10.25)
    found = relax(write_scene([42] * dimensions, plates, [ball]), "--report", "report.json")
    assert found["charge"][0] / 41 ** (dimensions - 2) == pytest.approx(
        exact, 2e-3 if k > 1 else 2e-2
    )
    assert report()["iterations"] <= 11


@pytest.mark.parametrize("seed", seeds(8, 2))
def test_a_thin_poor_layer_within_a_pair_of_nodes_costs_few_iterations(seed):
    """A heated block in glue, whose faces all part the two nodes of a coarse cell."""
    rng = np.random.default_rng(seed)
    dimensions = 3 - seed % 2
    nodes = rng.integers(26, 32, dimensions)
    low, high = (2 * rng.integers(at, at + 3, dimensions) + 0.4 for at in (2, 9))
    edges = {"xyz"[a]: "neumann" for a in range(dimensions)}
    if seed % 4 < 2:  # the block reaches round a period, which is odd for the first two seeds
        nodes[-1], low[-1], high[-1] = 27 + seed // 4, -FAR, FAR
        edges["xyz"[dimensions - 1]] = "periodic"
    materials = [
        {"coefficient": 400} | layer(dimensions, 0, -FAR, FAR),
        {"coefficient": 0.05} | box(low - 0.2, high + 0.2),
        {"coefficient": rng.choice([100, 400]), "source": 1} | box(low, high),
    ]
    write_scene(nodes, [electrode("base", 0, layer(dimensions, 0, 0, 0))], materials, edges)
    found = solve(seed // 2, "in.yaml", "--report", "report.json")
    assert found["charge"][0] == pytest.approx(-np.prod(np.minimum(high - low, nodes)), 2e-5)
    assert report()["iterations"] <= (18 if dimensions == 3 else 13)  # else about 25 and 20


def between_circles(a, b, apart):
    return 2 * np.pi / np.arccosh((a * a + b * b - apart**2) / (2 * a * b))


def between_spheres(a, b, apart):
    """The series of images: Smythe, Static and Dynamic Electricity."""
    alpha, n = np.arccosh((a * a + b * b - apart**2) / (2 * a * b)), np.arange(1, 60)
    terms = 1 / (b * np.sinh(n * alpha) - a * np.sinh((n - 1) * alpha))
    return 4 * np.pi * a * b * np.sinh(alpha) * terms.sum()


def write_round_pair(rng, kind):
    """A ball of radius 1 off the centre of a hollow one. Returns the spacings and the charge."""
    dimensions = 2 if kind in ("circles", "rings") else 3
    b = rng.uniform(1.7, 2.4)
    centre, shift = rng.uniform(-0.1, 0.1, dimensions), rng.uniform(-0.25, 0.25, dimensions)
    spacing, origin = rng.uniform(0.17, 0.25, dimensions), np.full(dimensions, -2.6)
    if kind == "rings":
        centre[1] = shift[1] = origin[1] = 0
    nodes = np.ceil((2.6 - origin) / spacing).astype(int) + 1
    shape, exact = sphere, (between_spheres if kind in ("rings", "spheres") else between_circles)
    length = 1
    if kind == "cylinders":
        axis = rng.integers(3)
        shift[axis], nodes[axis], length = 0, 3, 2 * spacing[axis]

        def shape(at, radius):
            return {"cylinder": {"center": at, "radius": radius, "axis": "xyz"[axis], "length": 9}}

    wall = rng.choice([0.01, 9])
    electrodes = [
        electrode("inner", 1, shape(centre + shift, 1)),
        electrode("outer", 0, shape(centre, b + wall), shape(centre, b)),
    ]
    coordinates = "cylindrical" if kind == "rings" else "cartesian"
    write_scene(nodes, electrodes, spacing=spacing, origin=origin, coordinates=coordinates)
    return spacing, length * exact(1, b, np.linalg.norm(shift))


@pytest.mark.parametrize("seed", seeds(12))
def test_charges_on_smooth_shapes_converge_at_second_order(seed):
    """The error wavers as the surface crosses nodes, so it is held under a parabola."""
    kind = ["spheres", "circles", "rings", "cylinders"][seed % 4]
    spacing, exact = write_round_pair(np.random.default_rng(seed), kind)
    for finer in ([1, 2, 4] if len(spacing) == 3 else [1, 4, 16]) if ON_CPU else [2]:
        h = spacing / finer
        options = ["--spacing", ",".join(map(str, h)), "--tolerance", 1e-8]
        charge = solve(seed or finer != 2, "in.yaml", *options)["charge"]
        assert charge / exact == pytest.approx([1, -1], abs=0.25 * np.mean(h * h))


@on_cpu
def test_the_greatest_field_on_a_sphere_converges():
    electrodes = [
        electrode("inner", 1, sphere([0, 0], 1)),
        electrode("outer", 0, box([-3, 0], [3, 3]), sphere([0, 0], 2)),
    ]
    write_scene([45, 23], electrodes, spacing=0.1, origin=[-2.2, 0], coordinates="cylindrical")
    for h in (0.1, 0.0125):
        field = relax("in.yaml", "--field", "--spacing", h)["field"]
        assert np.hypot(*field).max() == pytest.approx(2, rel=1.2 * h)


@pytest.mark.parametrize("seed", seeds(8))
def test_nothing_leaks_into_a_closed_can(seed):
    rng = np.random.default_rng(seed)
    dimensions = 3 - seed % 2
    centre, wall = rng.uniform(9, 11, dimensions), 10 ** rng.uniform(-4, 0)
    half = rng.uniform(3, 6, dimensions)
    if seed % 4 < 2:
        can = [sphere(centre, half[0] + grown) for grown in (wall, 0)]
    else:
        can = [box(centre - half - grown, centre + half + grown) for grown in (wall, 0)]
    electrodes = [
        electrode("plate", 1000, layer(dimensions, 0, 0, 1.3)),
        electrode("can", 0, *can),
        electrode("probe", 0, {"point": centre}),
    ]
    found = solve(seed, write_scene([21] * dimensions, electrodes), "--capacitance")
    assert np.abs(found["potential"][(slice(9, 12),) * dimensions]).max() < 2e-3
    assert abs(found["capacitance"][0, 2]) < 1e-9 * found["capacitance"][0, 0]


@on_cpu
@pytest.mark.parametrize("bore", [1.5, 1.6])
def test_a_hole_keeps_its_wall_and_leaves_no_skin(bore):
    """The holes end on the tube's faces, and on each other."""
    core, found = electrode("core", 1, box([0, 0], [5, 0.5])), []
    for tube in (
        [box([1, bore], [4, 3])],
        [box([1, 0], [4, 3]), box([1, 0], [4, bore])],
        [box([1, 0], [4, 3]), box([1, 0], [2.1, bore]), box([2.1, -1], [9, bore])],
    ):
        electrodes = [core, electrode("tube", 0, *tube)]
        write_scene([21, 17], electrodes, spacing=0.25, coordinates="cylindrical")
        found.append(relax("in.yaml", "--field"))
        assert all(np.array_equal(found[0][name], found[-1][name]) for name in found[0])


def random_shape(rng, size):
    """Its faces are often on nodes, where the rules for ties decide."""
    step, dimensions = rng.choice([1, 0.5, 1e-3]), len(size)
    centre = np.round(rng.uniform(0.2, 0.8, dimensions) * size / step) * step
    half = np.round(rng.uniform(1, 4, dimensions) / step) * step
    return rng.choice(["box", "sphere", "cylinder"][:dimensions]), centre, half


def drawn(shape, order, mirror, size):
    """With its axes in another order, and some of them reversed."""
    kind, centre, half = shape
    centre = np.where(mirror, size - centre, centre)[order]
    if kind == "box":
        return box(centre - half[order], centre + half[order])
    if kind == "sphere":
        return sphere(centre, half[0])
    axis = "xyz"[list(order).index(0)]
    return {"cylinder": {"center": centre, "axis": axis, "radius": half[1], "length": 2 * half[0]}}


@pytest.mark.parametrize("seed", seeds(12))
def test_any_scene_keeps_its_charges_when_it_is_turned_and_they_follow_from_its_matrix(seed):
    rng = np.random.default_rng(seed)
    dimensions = 3 - seed % 2
    size = rng.integers(16, 24, dimensions)
    shapes = [random_shape(rng, size) for _ in range(6)]
    holes = [(kind, centre + half, half / 2) for kind, centre, half in shapes]
    k, volts = np.exp(rng.normal(0, 1.5, 3)), rng.normal(0, 9, 3)

    def solve_turned(order, mirror):
        entries = [
            drawn(shape, order, mirror, size) | {"minus": [drawn(hole, order, mirror, size)]}
            for shape, hole in zip(shapes, holes, strict=True)
        ]
        materials = [entries[i] | {"coefficient": k[i]} for i in range(3)]
        electrodes = [entries[3 + i] | {"potential": volts[i]} for i in range(3)]
        write_scene(size[order] + 1, electrodes, materials)
        return solve(seed or any(mirror), "in.yaml", "--capacitance", "--tolerance", 1e-8)

    found = solve_turned(np.arange(dimensions), [False] * dimensions)
    maxwell = found["capacitance"]
    assert error(found["charge"], maxwell @ volts) < 1e-6
    assert np.abs(maxwell.sum(axis=0)).max() < 1e-8 * maxwell.max()
    if ON_CPU:
        turned = solve_turned(np.roll(np.arange(dimensions), 1), [True, False, True][:dimensions])
        assert error(turned["capacitance"], maxwell) < 1e-4  # a tangent is ill-conditioned


@pytest.mark.parametrize("seed", seeds(12))
def test_the_electrodes_take_all_of_a_source(seed):
    """A cloud reaches into one plate, and a sheet passes through it."""
    rng = np.random.default_rng(seed)
    rings, dimensions = seed % 3 == 2, 2 if seed % 3 else 3
    low, high = rng.uniform(0, 5, dimensions), rng.uniform(7, 12, dimensions)
    face, sheet = rng.uniform(5, 6), rng.uniform(6, 7)
    if seed % 2:
        low, high, face, sheet = np.floor(low), np.ceil(high), 5, 7
    electrodes = [
        electrode("plate", 0, layer(dimensions, 0, -1, face)),
        electrode("sheet", 0, layer(dimensions, 0, sheet, sheet)),
    ]
    cloud = {"source": 3, "coefficient": 2} | box(low, high)
    coordinates = "cylindrical" if rings else "cartesian"
    write_scene([13] * dimensions, electrodes, [cloud], coordinates=coordinates)
    area = np.pi * (high[1] ** 2 - low[1] ** 2) if rings else np.prod((high - low)[1:])
    taken = -solve(seed, "in.yaml", "--tolerance", 1e-8)["charge"]
    assert taken.sum() == pytest.approx(3 * area * (high[0] - face), 1e-6)


def test_a_cloud_between_plates_has_its_parabola_and_a_field_on_both():
    electrodes = [electrode(f"at {y}", 0, layer(2, 1, y, y)) for y in (0, 20)]
    write_scene([7, 21], electrodes, [{"source": 2} | box([0, 0], [6, 20])])
    found, y = solve(0, "in.yaml", "--field"), np.indices((21, 7))[0]
    assert range_error(found["potential"], y * (20 - y)) < 2e-6
    assert found["charge"] == pytest.approx([-120, -120], 2e-5)
    assert found["field"][1, [0, -1], 3] == pytest.approx([-20, 20], 0.051)


@on_cpu
def test_a_round_source_has_its_volume():
    for dimensions, volume in ((2, np.pi * 5.2**2), (3, 4 / 3 * np.pi * 5.2**3)):
        cloud = {"source": 1} | sphere([7.3, 7.9, 8.1][:dimensions], 5.2)
        write_scene([17] * dimensions, [electrode("base", 0, layer(dimensions, 1, 0, 0))], [cloud])
        assert relax("in.yaml")["charge"] == pytest.approx([-volume], 1e-3)


@on_cpu
@pytest.mark.parametrize(
    ("edge", "spacing", "shape"),
    [("neumann", 0.05, (101, 21)), ("neumann", 0.07, (73, 16)), ("periodic", 0.07, (73, 16))],
)
def test_another_spacing_leaves_the_walls_in_place(edge, spacing, shape):
    rod, edges = electrode("rod", 1, box([0, 0], [1, 1])), {"x": edge, "y+": "dirichlet"}
    write_scene([11, 51], [rod], edges=edges, spacing=0.1, coordinates="cylindrical")
    found, length = relax("in.yaml", "--spacing", spacing), 1.1 if edge == "periodic" else 1
    assert found["potential"].shape == shape
    assert found["charge"] == pytest.approx([2 * np.pi * length / np.log(5)], 3e-4)


@on_cpu
def test_electrodes_that_touch_get_a_warning_if_their_potentials_differ():
    left, right = box([2, 2], [4.5, 5]), box([4.5, 2], [7, 5])
    write_scene([10, 9], [electrode("a", 1, left), electrode("b", 2, right)])
    assert relax("in.yaml", output="out.npy", ranks=2).stderr.count("'a' and 'b' touch") == 1
    assert "touch" not in relax("in.yaml", "--potential", "b=1", output="out.npy").stderr
