"""The device tests fail on the stand-in when the CUDA back end has a fault."""

import os
import subprocess

import pytest
from planting import BUILD, plant

FAULTS = {
    "no wait for the stream": ("CU(cuEventSynchronize, q->idle);", ""),
    "no wait for another stream": ("CU(cuStreamWaitEvent, q->stream, event, 0);", ""),
    "no context for a launch": ("ENTER(q);\n  CU(cuLaunchKernel", "CU(cuLaunchKernel"),
    "no context for a copy": ("ENTER(q);\n  CU(cuMemcpyDtoHAsync", "CU(cuMemcpyDtoHAsync"),
    "new memory is not zeroed": ("CU(cuMemsetD8Async, address(buf), 0, bytes, q->stream);", ""),
    "a buffer is too short": ("&buffer, bytes)", "&buffer, bytes - 8)"),
    "an offset is lost": ("(uintptr_t)buf.handle + buf.offset", "(uintptr_t)buf.handle"),
    "a buffer is never freed": ("cuMemFree(address((airy_buf){handle, 0}));", ""),
    "a plan is never freed": ("case AIRY_MADE_FFT: free_transform(handle);", "default:"),
    "the grid's axes are swapped": ("groups[0], groups[1], groups[2]", "groups[1], groups[0], 1"),
    "a kernel gets a host pointer": ("&args[i].buf->handle", "(const void *)&args[i].buf"),
    "events are not timed": ("CU_EVENT_DEFAULT", "CU_EVENT_DISABLE_TIMING"),
    "the precisions are swapped": ("&module, program->fatbin[", "&module, program->fatbin[1 - "),
    "cuBLAS has no stream": ("TRY(check_blas(cublasSetStream(q->blas, q->stream), err));", ""),
    "cuFFT has no stream": (
        "rc = check_fft(cufftSetStream(t->plan[inverse], q->stream), err);",
        "",
    ),
    "an adjoint is not conjugated": ("= CUBLAS_OP_C", "= CUBLAS_OP_T"),
    "a product overwrites its sum": ("kept = {g->add, 0}", "kept = {0, 0}"),
    "an FFT has the wrong sign": ("inverse ? CUFFT_INVERSE", "!inverse ? CUFFT_INVERSE"),
    "real rows are not padded": ("shape->real && side == inverse ? 2 : 1", "1"),
}


def passes():
    variables = os.environ | {"LD_LIBRARY_PATH": f".:{os.environ['LD_LIBRARY_PATH']}"}
    return not any(
        subprocess.run([BUILD / "tests" / program, "cuda"], env=variables, timeout=60).returncode
        for program in ("test_gpu", "test_fft")
    )


def test_a_back_end_that_is_built_so_passes_without_a_fault():
    plant(".", "#include", "#include")
    assert passes()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found(fault):
    plant(".", *FAULTS[fault])
    assert not passes()
