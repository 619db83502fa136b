"""The libraries that catch a program's error themselves, so that it reaches Python's hooks late or never.

Each function gives rows for the table of patches. None wraps the user's function, which would show in its traceback.
"""

from __future__ import annotations

import sys

from .. import CAPTURE
from ..runtime import job, on_import
from ..runtime.patching import Patch, WrappedCall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    OnError = Callable[[BaseException], None]  # It is called while the error is being handled.
    Capture = Callable[[BaseException], "bytes | None"]  # Gives the variables that are to travel with a task's error.

# By module: the class in which a pool's worker wraps an error for its parent, and what runs before any worker starts.
_POOLS = {
    "concurrent.futures.process": ("_ExceptionWithTraceback", "ProcessPoolExecutor.__init__"),
    "joblib.externals.loky.process_executor": ("_ExceptionWithTraceback", "ProcessPoolExecutor.__init__"),
    "multiprocessing.pool": ("ExceptionWithTraceback", "Pool.Process"),
}


def when_given_the_error(on_error: OnError) -> Callable[[WrappedCall], None]:
    """A callback for a method that a library calls with the error that it is handling."""

    def before(call: WrappedCall) -> None:
        error = sys.exc_info()[1]
        if error is not None and any(value is error for value in (*call.arguments, *call.options.values())):
            on_error(error)

    return before


def _when_called_by(function: str, on_error: OnError) -> Callable[[WrappedCall], None]:
    def before(call: WrappedCall) -> None:
        error = sys.exc_info()[1]
        if error is not None and call.caller is not None and call.caller.f_code.co_name == function:
            on_error(error)

    return before


def _keep_capture(capture: Capture) -> Callable[[WrappedCall], None]:
    """A callback for the `__init__` of the object in which a worker sends an error on, perhaps with no traceback."""

    def before(call: WrappedCall) -> None:
        error = sys.exc_info()[1]
        if error is not None and (captured := capture(error)) is not None:
            setattr(call.arguments[0], CAPTURE, captured)

    return before


def of_pool(module: str, capture: Capture, before_workers: Callable[[], None]) -> list[Patch]:
    def send_capture(call: WrappedCall) -> None:
        """The sixth item of a reduction is a function that pickle calls with the rebuilt error and the third."""
        captured = getattr(call.arguments[0], CAPTURE, None)
        if captured is not None and call.has_returned and len(call.result) == 2:
            attach = job.peek("raydbg.worker_hook.startup.boot", "attach_capture")
            if attach:
                call.result = (*call.result, captured, None, None, attach)

    carrier, starter = _POOLS[module]

    def in_spawned_worker(_: object) -> None:
        if getattr(job.peek("multiprocessing.process", "_current_process"), "_inheriting", False):
            before_workers()

    on_import.call(module, in_spawned_worker)
    return [
        Patch(module, starter, before=lambda call: before_workers()),
        Patch(module, f"{carrier}.__init__", before=_keep_capture(capture)),
        Patch(module, f"{carrier}.__reduce__", after=send_capture),
    ]


def of_child(on_error: OnError) -> list[Patch]:
    """A child of multiprocessing reads its own name in order to print its traceback."""
    return [Patch("multiprocessing.process", "BaseProcess.name", before=_when_called_by("_bootstrap", on_error))]


def of_torch(on_error: OnError, capture: Capture, before_workers: Callable[[], None]) -> list[Patch]:
    """A rank of `spawn` opens a file for its traceback, and exits. A DataLoader's worker sends its error on."""

    def open(*arguments: Any, **options: Any) -> Any:
        return sys.modules["builtins"].open(*arguments, **options)

    return [
        Patch("torch.multiprocessing.spawn", "open", before=_when_called_by("_wrap", on_error), default=open),
        Patch("torch._utils", "ExceptionWrapper.__init__", before=_keep_capture(capture)),
        Patch(
            "torch.utils.data.dataloader",
            "_MultiProcessingDataLoaderIter.__init__",
            before=lambda call: before_workers(),
        ),
    ]


def of_hydra(on_error_in_sweep: OnError, on_error: OnError) -> list[Patch]:
    """Hydra keeps the error as the run's result. In a sweep, the same process then goes on to the next run."""

    def before(call: WrappedCall) -> None:
        caller = call.caller
        while caller is not None and caller.f_code.co_name != "multirun":
            caller = caller.f_back
        when_given_the_error(on_error if caller is None else on_error_in_sweep)(call)

    return [Patch("hydra.core.utils", "JobReturn.return_value", before=before, of_setter=True)]


def of_submitit(on_error: OnError) -> list[Patch]:
    """Once submitit has written the error to a file, the submitter takes the job for ended."""
    return [Patch("submitit.core.utils", "temporary_save_path", before=_when_called_by("process_job", on_error))]
