"""A caller's array may stand wherever a command names one, however it lies in memory."""

import h5py
import numpy as np
import pytest
from integrating import SHAPE, counts, write_poni
from test_jobs import Job, Refused

STACK = np.random.default_rng(7).integers(1, 99, (2, 4, 9, 11)).astype("f4")


def unaligned(values):
    return np.frombuffer(b"." + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


@pytest.mark.parametrize(
    "stack",
    [
        STACK,
        STACK[::-1, ::2],
        STACK[:, ::-1],
        STACK[..., 1:-2],
        STACK[0, 1].T,
        STACK.astype(">f4"),
        unaligned(STACK),
        np.broadcast_to(STACK[:, :1], STACK.shape),
    ],
)
def test_a_stack_and_an_ops_image(stack):
    other = np.asfortranarray(stack**2)
    words = ["image", "a", "--op", "subtract:image=b", "--tile", "2x4x5"]
    found = Job(*words, held={"a": stack, "b": other}).run()["data"]
    np.testing.assert_array_equal(found.reshape(stack.shape), stack - other)


def test_variances_darks_flats_and_a_monitor():
    write_poni()
    rng, frames = np.random.default_rng(8), counts(3)
    held = {"frames": unaligned(frames), "flux": np.array([9.0, 2, 9, 5, 9, 3])[1::2]}
    held["variance"] = rng.uniform(1, 9, frames.shape[::-1]).T
    held |= {name: rng.uniform(1, 2, SHAPE)[::-1] for name in ("dark", "flat")}
    with h5py.File("in.h5", "w") as file:
        for name, values in held.items():
            file[name] = values

    def run(prefix, held):
        words = [word for n in ("variance", "dark", "flat") for word in (f"--{n}", prefix + n)]
        words += ["--poni", "cal.poni", "--monitor", "flux", "--frames", "1:", "--bins", 20]
        return Job("integrate", f"{prefix}frames", *words, held=held).run()

    found, expected = run("", held), run("in.h5:/", {})
    for name in "intensity", "intensity_errors":
        key = f"entry/results/{name}"
        np.testing.assert_array_equal(found[key], expected[key])
    with pytest.raises(Refused, match="has 2 values, expected 1 or one for each of 3"):
        run("", held | {"flux": np.ones(2)})
