"""The tree keeps its design: layers, no circles among the formats, and small folders."""

import collections
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = ["src/core", "gpu", "mpi", "src/num", "src/io", "src/run", "src/volume"]
TOP = ["src/api", "src/cli"]  # above the workloads, which are the other folders of src
ALLOWED = {("src/image", "src/deconvolve")}


def files(*folders):
    found = (path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file())
    return [path.relative_to(ROOT) for path in found if "__pycache__" not in path.parts]


def includes(*folders):
    """Pairs of a source and a file of ours that it includes."""
    for path in files(*folders):
        if path.suffix not in (".c", ".h", ".cl"):
            continue
        for name in re.findall(r'(?m)^\s*#\s*include "(.+?)"', (ROOT / path).read_text()):
            places = (folder / name for folder in (path.parent, Path("src"), Path()))
            target = next((place for place in places if (ROOT / place).is_file()), None)
            if target:  # the others are made by the build
                yield path, target


def layer(path):
    return "/".join(path.parts[: 2 if path.parts[0] == "src" else 1])


def height(name):
    if name == "src/airy.h":
        return -1
    if name in TOP:
        return len(LAYERS) + 1 + TOP.index(name)
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def test_code_includes_only_from_layers_below_its_own():
    pairs = list(includes("src", "gpu", "mpi"))
    assert len(pairs) > 500
    wrong = [
        f"{path} includes {target}"
        for path, target in pairs
        if layer(path) != layer(target)
        and height(layer(target)) >= height(layer(path))
        and (layer(path), layer(target)) not in ALLOWED
    ]
    assert not wrong


def test_the_modules_of_io_form_no_circle():
    needs = collections.defaultdict(set)
    for path, target in includes("src/io"):
        if path.with_suffix("") != target.with_suffix(""):
            needs[path.with_suffix("")].add(target.with_suffix(""))
    assert len(needs) > 30
    graphlib.TopologicalSorter(needs).prepare()  # its error names the circle


def test_no_folder_holds_over_25_files():
    folders = "src", "gpu", "mpi", "tests", "tools", "docs", "inputs", "cmake"
    counts = collections.Counter(path.parent for path in files(*folders))
    assert {str(folder): count for folder, count in counts.items() if count > 25} == {}
