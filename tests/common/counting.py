"""Counts what a command asks of a card, on the stand-in of tests/gpu/stand_in."""

import json
import os
from pathlib import Path

from conftest import airy


def counts_of_ranks(*words, null=False, **launch):
    """With `null` no kernel runs, so the job may be of full size, but no instructions count."""
    path = Path("counts.json").resolve()
    path.unlink(missing_ok=True)
    variables = {"STAND_IN_COUNTS": str(path)} | ({"STAND_IN_NULL": "1"} if null else {})
    airy(*words, "--device", "cuda", env=os.environ | variables, **launch)
    return [json.loads(line) for line in path.read_text().splitlines()]


def counts_of(*words, **how):
    (counts,) = counts_of_ranks(*words, **how)
    return counts


def counts_of_bench(line, precision="double", **how):
    """`line` is a command and its keys."""
    return counts_of("bench", *line.split(), "--precision", precision, "--cold", **how)


def all_launches(counts):
    """Of our kernels and of the libraries'."""
    return counts["launches"] + counts["products"] + counts["ffts"] + counts["zeroings"]
