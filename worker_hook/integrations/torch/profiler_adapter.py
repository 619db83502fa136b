"""torch's own profiler, for one thread and the backward passes that it starts.

It is started and stopped on that thread. With `profile_all_threads`, stopping can crash a thread in an operator.
It leaves out `record_function`'s annotations: one that ends after its recording has, as those of asynchronous
collectives may, writes to memory that has been freed.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable, NamedTuple

from ...runtime import job, live_frames, native_stack
from ...runtime.patching import Patch
from . import cuda_adapter

_PROFILER = "torch.autograd.profiler"
# Beneath a frame of these, an operator may be open, or the profiler's state may be put back as the frame returns.
_INSIDE_AN_OPERATOR = tuple(
    f"torch.{name}"
    for name in ("autograd", "profiler", "futures", "jit", "_ops", "_library", "_dynamo", "_inductor", "_functorch")
)
_KINETOS_LOG_LEVEL = "_ZN9libkineto6Logger14severityLevel_E"
_SILENT = 100  # Above every level that Kineto would set itself.
_CONFIG_LOADER = "_ZN9libkineto12ConfigLoader8instanceEv"
_STOP_THREAD = "_ZN9libkineto12ConfigLoader10stopThreadEv"


class Event(NamedTuple):
    name: str
    track: str
    start_ns: int
    duration_ns: int


def is_loaded() -> bool:
    return job.peek("torch", "profiler") is not None and job.peek(_PROFILER, "profile") is not None


def is_jobs_own_in_use() -> bool:
    """Whether the job has a profiler that records, or that will on a schedule."""
    steps = getattr(job.peek(_PROFILER, "KinetoStepTracker"), "_step_dict", {})
    return bool(job.peek(_PROFILER, "_is_profiler_enabled")) or "ProfilerStep" in steps


def is_on_for_this_thread() -> bool:
    return bool(sys.modules["torch"].autograd._profiler_enabled())


def before_jobs_own_starts(callback: Callable[[], object]) -> list[Callable[[], None]]:
    """Gives the functions that undo this."""

    def before(_: object) -> None:
        callback()

    patches = [Patch(_PROFILER, name, before=before) for name in ("_prepare_profiler", "_enable_profiler")]
    patches.append(Patch(f"{_PROFILER}_legacy", "_enable_profiler_legacy", before=before, optional=True))
    return [patch.apply(sys.modules[patch.module]) for patch in patches if patch.module in sys.modules]


def is_in_torch(frame: FrameType) -> bool:
    return str(dict.get(frame.f_globals, "__name__")).startswith("torch.")


def is_between_operators(innermost: FrameType) -> bool:
    """Whether the calling thread, which is in this frame, may start or stop the profiler."""
    for frame in live_frames.outward(innermost):
        if str(dict.get(frame.f_globals, "__name__")).startswith(_INSIDE_AN_OPERATOR):
            return False
    # An operator may also call the user's own function, such as a hook for saved tensors or a `__torch_dispatch__`.
    libraries = native_stack.libraries()
    if libraries is None or any(name.startswith(("libtorch", "libc10")) for name in libraries):
        return False
    return not (cuda_adapter.is_set_up() and sys.modules["torch"].cuda.is_current_stream_capturing())


def start(*, only_scripts: bool) -> None:
    """With `only_scripts`, it records the calls of TorchScript, and no operators."""
    core = sys.modules["torch"]._C
    options = {"use_device": "cuda"} if cuda_adapter.is_set_up() and not only_scripts else {}
    settings = job.peek(_PROFILER, "profile")(use_kineto=True, **options)
    scope = core._profiler.RecordScope
    scopes = {scope.TORCHSCRIPT_FUNCTION} if only_scripts else {scope.FUNCTION, scope.BACKWARD_FUNCTION}
    with _silenced():  # Its first use sets the log's level, so the next call needs a block of its own.
        core._autograd._prepare_profiler(settings.config(), settings.kineto_activities)
    with _silenced():
        core._autograd._enable_profiler(settings.config(), settings.kineto_activities, scopes)


def stop() -> Any:
    """Gives what `events_in` reads."""
    torch = sys.modules["torch"]
    try:
        if cuda_adapter.is_set_up() and not torch.cuda.is_current_stream_capturing():
            torch.cuda.synchronize()
    finally:
        with _silenced():
            result = torch._C._autograd._disable_profiler()
        _end_kinetos_thread()
    return result


def events_in(result: Any) -> Iterator[Event]:
    on_the_host = sys.modules["torch"].autograd.DeviceType.CPU
    for event in result.events():
        is_on_host = event.device_type() == on_the_host
        resource = event.device_resource_id()
        track = f"thread {resource}" if is_on_host else f"GPU {event.device_index()}, stream {resource}"
        yield Event(event.name(), track, event.start_ns(), event.duration_ns())


def _kineto() -> Any:
    import ctypes

    return ctypes.CDLL(sys.modules["torch"]._C.__file__)


def _end_kinetos_thread() -> None:
    """That thread only waits for requests from a daemon. While it lives, a forked child hangs as it exits."""
    import ctypes

    library = _kineto()
    if "KINETO_USE_DAEMON" not in os.environ and hasattr(library, _CONFIG_LOADER) and hasattr(library, _STOP_THREAD):
        get_loader = library[_CONFIG_LOADER]
        get_loader.restype = ctypes.c_void_p
        library[_STOP_THREAD](ctypes.c_void_p(get_loader()))


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """Keep Kineto's lines out of the job's log. Its variable for that is read only once, and would last."""
    import ctypes

    try:
        level = ctypes.c_int.in_dll(_kineto(), _KINETOS_LOG_LEVEL)
    except (OSError, ValueError):  # This build does not export it.
        level = ctypes.c_int()
    before, level.value = level.value, _SILENT
    try:
        yield
    finally:
        if level.value == _SILENT:
            level.value = before
