"""What it takes to look at a GPU without harming the job that uses it. Nothing here sets CUDA up."""

from __future__ import annotations

import contextlib
import os
import time
from functools import cache

from ...runtime import job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_THREAD_LOCAL_CAPTURE = 1  # CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
_IS_MAPPED = 13  # CU_POINTER_ATTRIBUTE_MAPPED
_DRAINING_SECONDS = 10.0


def spare_graph_captures() -> None:
    """Call this on a thread of ours. By default, a query from any thread breaks a graph that the job is capturing."""
    if is_set_up() and (driver := _driver()) is not None:
        import ctypes

        driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(ctypes.c_int(_THREAD_LOCAL_CAPTURE)))


def use_jobs_device() -> None:
    """Give a thread of ours the job's device, in place of the first. If the job uses several, do nothing."""
    if is_set_up():
        cuda, has_context = job.load("torch").cuda, job.peek("torch._C", "_cuda_hasPrimaryContext")
        with_context = [index for index in range(cuda.device_count()) if has_context(index)]
        used = [index for index in with_context if cuda.memory_reserved(index)] or with_context
        if len(used) == 1:
            cuda.set_device(used[0])


def is_mapped(first: int, last: int) -> bool:
    """Whether both addresses are mapped.

    vLLM's sleep mode unmaps live tensors, and one bad read ruins all later work on the GPU.
    """
    if (driver := _driver()) is None:  # As with ROCm.
        return True
    import ctypes

    for address in (first, last):
        mapped = ctypes.c_int(0)
        if driver.cuPointerGetAttribute(ctypes.byref(mapped), _IS_MAPPED, ctypes.c_uint64(address)) or not mapped.value:
            return False
    return True


def stays_busy(device: str, seconds: float) -> bool:
    """Whether the work queued on the device so far is still not done after so long. One that trains is never idle."""
    kind = device.partition(":")[0]
    if kind not in ("cuda", "xpu"):
        return False
    back_end = getattr(job.load("torch"), kind)
    if kind == "cuda" and back_end.is_current_stream_capturing():  # An event would become part of the job's graph.
        return True
    so_far = back_end.current_stream(device).record_event()
    deadline = time.monotonic() + seconds
    while not so_far.query():
        if time.monotonic() > deadline:
            return True
        time.sleep(0.01)
    return False


def on_own_stream() -> contextlib.AbstractContextManager[object]:
    """The job's stream may be waiting for a collective that never ends, and a copy behind it would too."""
    if not is_set_up():
        return contextlib.nullcontext()
    cuda = job.load("torch").cuda
    stays_busy("cuda", _DRAINING_SECONDS)  # What the job has queued, such as an update, comes first if it can.
    on_stream: contextlib.AbstractContextManager[object] = cuda.stream(cuda.Stream())
    return on_stream


def is_set_up() -> bool:
    return job.peek("torch.cuda", "_initialized") is True


@cache
def _driver() -> Any:
    import ctypes

    try:
        return ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return None
