"""The chains and the optical systems of airy.h, on NumPy arrays."""

import ctypes as c
from typing import Any

import numpy as np
from race import AIRY

Array = Any
KINDS = "uif"


class Settings(c.Structure):
    _fields_ = (
        ("precision", c.c_int),
        ("device", c.c_char_p),
        ("threads", c.c_int),
        ("memory_bytes", c.c_int64),
        ("callbacks", c.c_void_p * 4),
    )


class Layout(c.Structure):
    _fields_ = (
        ("shape", c.c_int64 * 5),
        ("kind", c.c_int),
        ("bytes", c.c_int),
        ("big_endian", c.c_bool),
        ("voxel_um", c.c_double * 3),
    )


def run_chain(ops: list[str], stack: Array, threads: int, voxel_um: tuple[float, ...]) -> Array:
    """Plans the chain and runs it on a TCZYX array, into a new one."""
    library = c.CDLL(str(AIRY.with_name("libairy.so")))
    library.airy_chain_output.restype = Layout
    chain, message = c.c_void_p(), c.create_string_buffer(1024)
    texts = (c.c_char_p * (len(ops) + 1))(*(op.encode() for op in ops))
    layout = Layout(stack.shape, KINDS.index(stack.dtype.kind), stack.itemsize, False, voxel_um)
    arguments = map(c.byref, (layout, Settings(threads=threads), chain))
    if library.airy_chain_create(texts, *arguments, message):
        raise RuntimeError(message.value.decode())
    layout = library.airy_chain_output(chain)
    result: Array = np.empty(list(layout.shape), f"{KINDS[layout.kind]}{layout.bytes}")
    failed = library.airy_chain_run(chain, stack.ctypes, result.ctypes, message)
    library.airy_chain_free(chain)
    if failed:
        raise RuntimeError(message.value.decode())
    return result


class Map(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("width", c.c_int64),
        ("height", c.c_int64),
        ("values", c.c_void_p),
    )


class Setup(c.Structure):
    _fields_ = (("system", c.c_char_p), ("arrays", c.c_int64), ("array", c.POINTER(Map)))


class Optics:
    """A system whose maps are arrays of doubles, which the caller may change between calls."""

    def __init__(
        self, system: str, maps: dict[str, Array], shape: tuple[int, int], threads: int
    ) -> None:
        self.library, self.maps = c.CDLL(str(AIRY.with_name("libairy.so"))), maps
        self.handle, self.message = c.c_void_p(), c.create_string_buffer(1024)
        self.psf: Array = np.empty(shape)
        self.room = c.c_void_p(self.psf.ctypes.data)
        rows = [Map(name.encode(), *a.shape[::-1], a.ctypes.data) for name, a in maps.items()]
        setup = Setup(system.encode(), len(rows), (Map * len(rows))(*rows))
        arguments = map(c.byref, (setup, Settings(threads=threads), self.handle))
        if self.library.airy_optics_create(*arguments, None, self.message):
            raise RuntimeError(self.message.value.decode())

    def propagate(self) -> Array:
        if self.library.airy_optics_propagate(self.handle, self.room, self.message):
            raise RuntimeError(self.message.value.decode())
        return self.psf
