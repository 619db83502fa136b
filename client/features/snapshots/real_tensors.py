"""Builds real tensors from the saved data. This module is imported only once torch has been."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any

import torch

from .arrays import WIDEST_SPAN
from .nodes import Node
from .stand_ins import Loader, NotSaved

# These operations give the same result on any device, bit for bit.
_EXACT_ANYWHERE = """
    __get__ __getitem__ __len__ __iter__ __bool__ __int__ __float__ __index__ __hash__ tolist item size dim numel stride
    is_contiguous detach view reshape flatten squeeze unsqueeze transpose permute unbind isnan isinf isfinite any all
    nonzero abs clone contiguous cpu eq ne lt le gt ge __eq__ __ne__ __lt__ __le__ __gt__ __ge__ __invert__
""".split()  # noqa: SIM905
_NEED_THE_DEVICE = ("numpy", "__array__", "cuda", "pin_memory", "type", "__reduce_ex__", "__deepcopy__")
_set_class = vars(object)["__class__"].__set__


def build(node: Node, numbers: Any, values: Loader) -> Any:
    """A real tensor with these numbers. Raises TypeError if this torch lacks its dtype."""
    dtype = vars(torch).get(node.dtype.removeprefix("torch."))
    if not isinstance(dtype, torch.dtype):
        raise TypeError(node.dtype)
    tensor = _laid_out(torch.from_numpy(numbers.copy()).to(dtype), node.strides, values)
    if node.grad_fn:
        with torch.enable_grad():
            tensor = _origin_named(node.grad_fn).apply(torch.zeros((), requires_grad=True), [tensor])
    elif node.type.endswith("Parameter"):
        tensor = torch.nn.Parameter(tensor, bool(node.requires_grad))
    else:
        tensor.requires_grad_(bool(node.requires_grad))
    if node.device != "cpu":
        _set_class(tensor, _class_for(node.device, tensor.__class__, values.libraries))
    return values.remember(tensor, node)


@contextlib.contextmanager
def default_dtype(name: str) -> Iterator[None]:
    before = torch.get_default_dtype()
    if re.fullmatch(r"torch\.(b?float16|float32|float64)", name):
        torch.set_default_dtype(getattr(torch, name.removeprefix("torch.")))
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _laid_out(tensor: Any, strides: list[int] | None, values: Loader) -> Any:
    span = 1 + sum(max(size - 1, 0) * step for size, step in zip(tensor.shape, strides or ()))
    if strides is None or span * tensor.element_size() > WIDEST_SPAN:
        values.lacks_strides |= tensor.ndim > 0
        return tensor
    if list(tensor.stride()) == strides:
        return tensor
    copy = torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype)
    once = tuple(slice(None) if step else slice(1) for step in strides)  # An expanded axis holds one element.
    copy[once] = tensor[once]
    return copy


@functools.cache
def _origin_named(name: str) -> Any:
    """A step of autograd that prints as the job's did, and leads nowhere."""

    class Origin(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, anchor: Any, held: list[Any]) -> Any:
            return held[0]

        @staticmethod
        def backward(context: Any, gradient: Any) -> Any:
            raise NotSaved("a snapshot does not have the graph that made a tensor")

    plain_name = re.sub(r"\W", "", name)[:100]
    step = Origin._backward_cls
    step.__name__ = plain_name
    step.name = lambda _: plain_name
    step.__repr__ = lambda _: f"<{plain_name} object>"
    return Origin


@functools.cache
def _class_for(device: str, plain: Any, libraries: Any) -> Any:
    """The class for a tensor that was on a GPU. The tensor lives on this CPU, and operations on it add a note."""

    class SavedOnDevice(plain):  # type: ignore[misc]
        __class__ = property(lambda tensor: plain)
        is_cpu = False
        is_cuda = device.startswith("cuda")

        @classmethod
        def __torch_function__(cls, function: Any, kinds: Any, arguments: Any = (), options: Any = None) -> Any:
            name = function.__name__
            options = options or {}
            if name == "__get__" and function.__self__.__name__ == "device":
                return torch.device(device)
            given = _tensors_in([arguments, list(options.values())])
            is_mixed = name != "__getitem__" and any(
                tensor.dim() for tensor in given if not hasattr(type(tensor), "is_saved")
            )
            is_moved = name == "to" and not all(
                isinstance(argument, torch.dtype) for argument in (*arguments[1:], *options.values())
            )
            if name in (*_NEED_THE_DEVICE, "get_device") or is_mixed or is_moved:
                raise NotSaved(f"that tensor was on {device}, and is on this machine's CPU; call its .cpu() first")
            with torch._C.DisableTorchFunction():
                if name in ("__repr__", "__str__", "__format__"):
                    libraries.notes[f"In the job it was on {device}."] = None
                    return _as_plain(function, *arguments, **options)
                result = arguments[0].clone() if name == "cpu" else function(*arguments, **options)
            if name not in _EXACT_ANYWHERE:
                libraries.notes[f"Computed on this machine's CPU; on {device} the last bits may differ."] = None
            if name == "cpu":
                return result
            for made in _tensors_in([result]):
                if type(made) is torch.Tensor:
                    _set_class(made, _class_for(device, made.__class__, libraries))
            return result

    SavedOnDevice.is_saved = True
    return SavedOnDevice


def _as_plain(function: Any, tensor: Any, *arguments: Any, **options: Any) -> Any:
    kind = type(tensor)
    _set_class(tensor, tensor.__class__)
    try:
        return function(tensor, *arguments, **options)
    finally:
        _set_class(tensor, kind)


def _tensors_in(nested: Any) -> list[Any]:
    if issubclass(type(nested), (list, tuple)):
        return [tensor for part in nested for tensor in _tensors_in(part)]
    return [nested] if issubclass(type(nested), torch.Tensor) else []
