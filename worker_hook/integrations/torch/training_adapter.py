"""Hooks on all of torch's modules and optimizers, and how to reach the numbers in what those hand around."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from functools import cache
from types import FrameType
from typing import Any, Callable

from ...runtime import job
from ...runtime.patching import Patch, WrappedCall

_MODULES, _OPTIMIZERS = "torch.nn.modules.module", "torch.optim.optimizer"
_WRAPPERS = {"DistributedDataParallel": "module", "DataParallel": "module", "OptimizedModule": "_orig_mod"}
_our_module_hooks: set[int] = set()


def after_each_module(hook: Callable[..., None]) -> Callable[[], None]:
    """`hook` gets the module, its arguments, perhaps its keyword arguments, and its output. Returns what removes it."""
    names = vars(sys.modules[_MODULES])
    handle = names["register_module_forward_hook"](_unless_compiling(hook))
    hooks, with_options = names["_global_forward_hooks"], names.get("_global_forward_hooks_with_kwargs", {})
    with_options[handle.id] = True
    has_any = names.get("_has_any_global_hook")

    def has_any_of_the_jobs() -> bool:
        """A compiled module warns at each call if there is one."""
        return len(hooks) > 1 or any(
            names[f"_global_{kind}_hooks"] for kind in ("backward_pre", "backward", "forward_pre")
        )

    def remove() -> None:
        names["_has_any_global_hook"] = has_any
        _our_module_hooks.discard(handle.id)
        handle.remove()
        with_options.pop(handle.id, None)

    names["_has_any_global_hook"] = has_any_of_the_jobs
    _hide_from_export()
    _our_module_hooks.add(handle.id)
    return remove


@cache
def _hide_from_export() -> None:
    """A strict `torch.export` fails if any hook is on all modules."""

    hooks = job.peek(_MODULES, "_global_forward_hooks")

    def hide(call: WrappedCall) -> None:
        call.state = {key: hooks.pop(key) for key in list(_our_module_hooks) if key in hooks}

    def put_back(call: WrappedCall) -> None:
        hooks.update({key: hook for key, hook in call.state.items() if key in _our_module_hooks})

    Patch("torch.export._trace", "_export_to_torch_ir", before=hide, after=put_back).register()


def before_each_step(hook: Callable[..., Any]) -> None:
    """Add a hook for good: removing it would fail a step that is going through its hooks just then."""
    job.peek(_OPTIMIZERS, "register_optimizer_step_pre_hook")(_unless_compiling(hook))


def after_each_step(hook: Callable[..., None]) -> None:
    job.peek(_OPTIMIZERS, "register_optimizer_step_post_hook")(_unless_compiling(hook))


def _unless_compiling(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo traces the result, finds that it does nothing, and so keeps its graph whole. It must use no global."""
    is_compiling = sys.modules["torch"].compiler.is_compiling

    def outside_graphs(*arguments: Any) -> Any:
        return None if is_compiling() else hook(*arguments)

    return outside_graphs


def is_being_traced() -> bool:
    core = sys.modules["torch"]._C
    return bool(core._get_tracing_state()) or core._are_functorch_transforms_active()


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """Neither autograd nor any mode or subclass of the job's learns of the operators in this block."""
    core = sys.modules["torch"]._C
    with core.DisableTorchFunction(), core._DisableTorchDispatch(), core._AutoDispatchBelowAutograd():
        yield


def skips_overflows(optimizer: Any) -> bool:
    """GradScaler lets a fused optimizer take the step, and tells it whether to leave the weights alone."""
    return vars(optimizer).get("found_inf") is not None


def is_module(value: object) -> bool:
    kind = job.peek(_MODULES, "Module")
    return kind is not None and issubclass(type(value), kind)


def is_optimizer(value: object) -> bool:
    return issubclass(type(value), job.peek(_OPTIMIZERS, "Optimizer") or ())


def tensors_of(module: Any) -> list[tuple[str, Any]]:
    """A module's tensors, named as in its state dict. Asking for that dict may be a collective.

    Quantised weights stay packed.
    """
    packed = [
        (f"{path}._packed_params", layer) for path, layer in module.named_modules() if "_packed_params" in vars(layer)
    ]
    found = [*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)]
    return found + [(path.lstrip("."), layer._packed_params) for path, layer in packed]


def is_in_optimizer(innermost: FrameType) -> bool:
    return str(innermost.f_globals.get("__name__")).startswith("torch.optim.")


def is_in_update(frame: FrameType) -> bool:
    """Whether an optimizer is changing the weights here. Its `step` may only be calling a closure, or a hook."""
    return is_in_optimizer(frame) and frame.f_code.co_name.startswith(("_single_tensor_", "_multi_tensor_", "_fused_"))


def changes_to(values: list[Any]) -> list[int]:
    """How often each of the tensors among these has been changed in place."""
    tensors = [value for value in values if issubclass(type(value), job.peek("torch", "Tensor") or ())]
    with sys.modules["torch"]._C.DisableTorchFunction() if tensors else contextlib.nullcontext():
        return [tensor._version for tensor in tensors if not tensor.is_inference()]


def unwrapped(module: Any) -> Any:
    while (inner := vars(module)["_modules"].get(_WRAPPERS.get(type(module).__name__))) is not None:
        module = inner
    return module


def local_part(tensor: Any) -> Any:
    """Of a DTensor, what this rank holds. Of a sparse tensor, its values."""
    tensor = tensor._local_tensor if type(tensor).__name__ == "DTensor" else tensor
    return tensor._values() if tensor.is_sparse else tensor
