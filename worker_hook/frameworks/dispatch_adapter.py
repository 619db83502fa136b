"""Puts a function of ours in the way of each operator that one thread gives to torch, and takes it out again.

That is a dispatch mode, but not one that a `with` block enters: it must come and go while the job runs, wherever the
thread happens to be. So it lies beneath any modes of the job's own, and this module mends what that would upset.
"""

from __future__ import annotations

import _thread
import sys
from functools import cache
from types import FrameType, MethodType, ModuleType
from typing import Any, Callable

from ..support import job, on_import
from ..support.entry_points import entry_point

_REARRANGE_MODES = ("torch._dynamo", "torch._inductor", "torch._functorch", "torch._subclasses", "torch.export")
_ENGINE = ("torch.autograd", "torch.autograd.graph")
_of_this_thread = _thread._local()


class Interception:
    """For the thread that makes it. `handler` is called as `__torch_dispatch__` is, and must be an entry point."""

    def __init__(self, handler: Callable[..., Any]) -> None:
        core = self._core = sys.modules["torch"]._C
        self._mode = _mode_class()()
        self._mode.__torch_dispatch__ = MethodType(handler, self._mode)
        self._used_device_threads = core._is_multithreading_enabled() or core.is_inference_mode_enabled()
        self._put_beneath([self._mode])
        # The backward pass of CUDA tensors would run on a thread that has none of the user's frames.
        core._set_multithreading_enabled(False)
        _of_this_thread.interception = self
        self._is_on = True

    @property
    def can_end(self) -> bool:
        """False while torch holds the mode aside, as it does around each call of the handler."""
        return any(each is self._mode for each in self._stack())

    def end(self) -> None:
        self._is_on = False
        self._put_beneath([])
        self.mend()

    def mend(self) -> None:
        """Leaving inference mode puts the thread's flags back as they were. If they then ask for a mode, and there is
        none, torch's next operator fails."""
        core = self._core
        for key in (core.DispatchKey.Python, core.DispatchKey.PythonTLSSnapshot):
            core._dispatch_tls_set_dispatch_key_included(key, core._len_torch_dispatch_stack() > 0)
        if not core.is_inference_mode_enabled():
            core._set_multithreading_enabled(self._used_device_threads and not self._is_on)

    def _stack(self) -> list[Any]:
        return [self._core._get_dispatch_stack_at(at) for at in range(self._core._len_torch_dispatch_stack())]

    def _put_beneath(self, ours: list[Any]) -> None:
        core = self._core
        popped = [core._pop_torch_dispatch_stack(None) for each in self._stack() if not each.is_infra_mode()]
        for mode in ours + [each for each in reversed(popped) if each is not self._mode]:
            core._push_on_torch_dispatch_stack(mode)


def may_change_modes(frame: FrameType | None) -> bool:
    """False where torch has put the calling thread's modes aside, or will put them back as they were."""
    if sys.modules["torch"]._C._current_graph_task_id() != -1:
        return False
    while frame is not None:
        is_inside = frame.f_code.co_name in ("__torch_dispatch__", "_engine_run_backward")
        if is_inside or str(frame.f_globals.get("__name__")).startswith(_REARRANGE_MODES):
            return False
        frame = frame.f_back
    return True


class Dispatcher:
    """What a handler needs to know of torch's state. Each of these is cheap enough to call for every operator."""

    def __init__(self) -> None:
        core = sys.modules["torch"]._C
        self.modes_beneath: Callable[[], int] = core._len_torch_dispatch_stack  # Those of a compiler that is tracing.
        self.backward_node: Callable[[], Any] = core._current_autograd_node
        self.next_node_number: Callable[[], int] = core._autograd._get_sequence_nr
        self.without_overrides: Callable[[], Any] = core.DisableTorchFunction


def number_of(node: Any) -> int:
    return int(node._sequence_nr())


def is_in_torchs_own_formula(frame: FrameType | None) -> bool:
    """In a backward pass: whether no Python code but torch's lies between this frame and the engine."""
    while frame is not None and (module := str(frame.f_globals.get("__name__"))) not in _ENGINE:
        if not module.startswith(("torch.", "raydbg.")):
            return False
        frame = frame.f_back
    return True


def scales_a_loss(frame: FrameType) -> bool:
    return frame.f_code.co_name in ("scale", "apply_scale") and frame.f_code.co_filename.endswith("grad_scaler.py")


@cache
def _mode_class() -> Any:
    core = sys.modules["torch"]._C
    leave = core._InferenceMode.__exit__

    def leave_and_mend(*arguments: Any) -> None:
        leave(*arguments)
        if (interception := getattr(_of_this_thread, "interception", None)) is not None:
            interception.mend()

    core._InferenceMode.__exit__ = leave_and_mend
    on_import.call("torch._dynamo.eval_frame", _run_compiled_code_as_written)
    members = {
        "supports_higher_order_operators": True,
        "ignore_compile_internals": classmethod(lambda cls: True),  # Or Dynamo would give up on a function for good.
        "_should_skip_dynamo": classmethod(lambda cls: False),  # That would import Dynamo.
    }
    return type("NanCheck", (job.peek("torch.utils._python_dispatch", "TorchDispatchMode"),), members)


def _run_compiled_code_as_written(eval_frame: ModuleType) -> None:
    """On a thread that is intercepted. `set_stance` would apply to all threads, and the job may call that itself."""

    @entry_point
    def read(stance: Any) -> Any:
        interception = getattr(_of_this_thread, "interception", None)
        return "force_eager" if interception is not None and interception._is_on else vars(stance)["stance"]

    eval_frame.DynamoStance.stance = property(read, lambda stance, name: vars(stance).update(stance=name))
