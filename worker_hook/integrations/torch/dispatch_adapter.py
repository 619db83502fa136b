"""Puts a function of ours in the way of each operator that one thread gives to torch, and takes it out again.

That is a dispatch mode, but not one that a `with` block enters: it must come and go while the job runs, wherever the
thread happens to be. So it lies beneath any modes of the job's own, and this module fixes what that would upset.
"""

from __future__ import annotations

import _thread
import re
import sys
from collections.abc import Sequence
from functools import cache
from types import FrameType, MethodType, ModuleType
from typing import Any, Callable

from ...runtime import job, libraries, live_frames, on_import
from ...runtime.entry_point_registry import entry_point
from ...runtime.patching import Patch, WrappedCall
from .operators_adapter import Operator

_REARRANGE_MODES = ("torch._dynamo", "torch._inductor", "torch._functorch", "torch._subclasses", "torch.export")
_ENGINE = ("torch.autograd", "torch.autograd.graph")
# These call `torch.compile` themselves, and do not work without it.
_NEED_THE_COMPILER = ("torch._higher_order_ops.", "torch.nn.attention.", "torch.export.", "torch.onnx.")
# These make NaNs on purpose, and mask them before they return.
_MASKING_MODULES = ("torchmetrics.", "torch.distributions.", "torch.testing.")
_MASKING_FUNCTIONS = re.compile(r"\b(isclose|poisson_nll_loss)\(")
_of_this_thread = _thread._local()


class Interception:
    """Intercepts the operators of the thread that makes it.

    `handler` is called as `__torch_dispatch__` is, and must be an entry point.
    """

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
        """False while torch has taken the mode off its stack, as it does around each call of the handler."""
        return any(mode is self._mode for mode in self._stack())

    def end(self) -> None:
        self._is_on = False
        self._put_beneath([])
        self.fix_flags()

    def fix_flags(self) -> None:
        """Make the thread's flags fit its modes.

        Leaving inference mode puts them back as they were. If they then ask for a mode, and there is none, torch's
        next operator fails.
        """
        core = self._core
        for key in (core.DispatchKey.Python, core.DispatchKey.PythonTLSSnapshot):
            core._dispatch_tls_set_dispatch_key_included(key, core._len_torch_dispatch_stack() > 0)
        if not core.is_inference_mode_enabled():
            core._set_multithreading_enabled(self._used_device_threads and not self._is_on)

    def _stack(self) -> list[Any]:
        return [self._core._get_dispatch_stack_at(index) for index in range(self._core._len_torch_dispatch_stack())]

    def _put_beneath(self, ours: list[Any]) -> None:
        core = self._core
        popped = [core._pop_torch_dispatch_stack(None) for mode in self._stack() if not mode.is_infra_mode()]
        for mode in ours + [mode for mode in reversed(popped) if mode is not self._mode]:
            core._push_on_torch_dispatch_stack(mode)


def may_change_modes(frame: FrameType | None) -> bool:
    """False where torch has taken the calling thread's modes off, or will put them back as they were."""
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
        self._exclude = core._dispatch_tls_set_dispatch_key_excluded
        self._keys_of_lazy_values = core.DispatchKey.Conjugate, core.DispatchKey.Negative, core.DispatchKey.ZeroTensor
        self._key_of_versions = core.DispatchKey.ADInplaceOrView

    def run(self, operator: Operator, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
        """Inside a handler: run the operator as torch would have with no mode.

        For a handler, torch turns off what many kernels rely on in their own calls: without it they would ignore that
        a tensor is conjugated, and those for lists would not count their changes.
        """
        for key in self._keys_of_lazy_values:
            self._exclude(key, False)
        if not operator.is_torchs_own:
            return operator.given(*arguments, **options)
        if operator.is_for_lists:
            self._exclude(self._key_of_versions, False)
        with self.without_overrides():
            try:
                return operator.given._op(*arguments, **options)
            except RuntimeError:
                if (fixed := operator.with_tensors_for_numbers(arguments)) is None:
                    raise
            return operator.given._op(*fixed, **options)

    def after_backward(self, work: Callable[[], None]) -> None:
        """Have `work` run when the backward pass that is under way ends."""
        sys.modules["torch"].autograd.Variable._execution_engine.queue_callback(work)


def number_of(node: Any) -> int:
    return int(node._sequence_nr())


def is_in_torchs_own_formula(frame: FrameType | None) -> bool:
    """In a backward pass: whether no Python code but torch's lies between this frame and the engine."""
    while frame is not None and (module := str(frame.f_globals.get("__name__"))) not in _ENGINE:
        if not module.startswith(("torch.", "raydbg.")):
            return False
        frame = frame.f_back
    return True


def masks_its_nans(frame: FrameType, line: str) -> bool:
    """Whether the code masks the NaNs that it makes. `frame` has called an operator, from that line of the user's."""
    is_masking_module = str(frame.f_globals.get("__name__")).startswith(_MASKING_MODULES)
    function = frame.f_code.co_name if libraries.is_library(frame.f_code.co_filename) else ""
    return is_masking_module or bool(_MASKING_FUNCTIONS.search(f"{function}( {line}"))


def scales_a_loss(frame: FrameType) -> bool:
    return frame.f_code.co_name in ("scale", "apply_scale") and frame.f_code.co_filename.endswith("grad_scaler.py")


@cache
def _mode_class() -> Any:
    def fix_flags(call: WrappedCall) -> None:
        if (interception := getattr(_of_this_thread, "interception", None)) is not None:
            interception.fix_flags()

    Patch("torch._C", "_InferenceMode.__exit__", after=fix_flags).register()
    on_import.call("torch._dynamo.eval_frame", _run_compiled_code_as_written)
    members = {
        "supports_higher_order_operators": True,
        "ignore_compile_internals": classmethod(lambda cls: True),  # Or Dynamo would give up on a function for good.
        "_should_skip_dynamo": classmethod(lambda cls: False),  # That would import Dynamo.
    }
    return type("NanCheck", (job.peek("torch.utils._python_dispatch", "TorchDispatchMode"),), members)


def _run_compiled_code_as_written(eval_frame: ModuleType) -> None:
    """Skip the compiler on an intercepted thread. `set_stance` would apply to all threads, and the job may call it."""

    @entry_point
    def read(stance: Any) -> Any:
        interception = getattr(_of_this_thread, "interception", None)
        is_eager = interception is not None and interception._is_on and not _needs_the_compiler(sys._getframe())
        return "force_eager" if is_eager else vars(stance)["stance"]

    eval_frame.DynamoStance.stance = property(read, lambda stance, name: vars(stance).update(stance=name))


def _needs_the_compiler(innermost: FrameType) -> bool:
    callers = [(str(frame.f_globals.get("__name__")), frame.f_code.co_name) for frame in live_frames.outward(innermost)]
    is_exporting = ("torch._dynamo.eval_frame", "inner") in callers
    return is_exporting or any(module.startswith(_NEED_THE_COMPILER) for module, _ in callers)
