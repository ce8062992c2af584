"""Scenes for the tests of airy relax. Lengths are in metres, and listed x, y, z."""

import json
import os
from pathlib import Path

import numpy as np
from plain_relax import relax

ON_CPU = os.environ["AIRY_DEVICE"] == "cpu"


def box(low, high):
    return {"box": {"from": low, "to": high}}


def sphere(centre, radius):
    return {"sphere": {"center": centre, "radius": radius}}


def electrode(name, potential, shape, *holes):
    return {"name": name, "potential": potential, "minus": holes} | shape


def write_scene(nodes, electrodes, materials=(), edges="neumann", physics="heat", **grid):
    """Heat by default, so that a charge holds no constant of nature."""
    scene = {
        "physics": physics,
        "grid": {"nodes": nodes} | grid,
        "edges": edges,
        "materials": materials,
        "electrodes": electrodes,
    }
    Path("in.yaml").write_text(json.dumps(scene, default=lambda array: array.tolist()))
    return "in.yaml"


def on_one_and_three_ranks(source, *options):
    """A device starts slowly, so it runs on three ranks alone."""
    shared = relax(source, *options, ranks=3)
    if ON_CPU:
        alone = relax(source, *options)
        assert all(np.array_equal(alone[name], shared[name]) for name in alone)
    return shared


def seeds(on_cpu, on_device=1):
    return range(on_cpu if ON_CPU else on_device)


def solve(seed, source, *options):
    """The first of a test's seeds runs on ranks too."""
    return (relax if seed else on_one_and_three_ranks)(source, *options)
