"""torch's tensors: real ones where this machine has torch, and otherwise the few operations that are known to agree."""

from __future__ import annotations

import dataclasses
import math
import operator
import re
from typing import Any, Callable, NoReturn

from ....protocol.features.snapshots import ELEMENTS
from .arrays import SavedArray
from .nodes import Node
from .stand_ins import Loader, NeedsLibrary, NotSaved, StandIn, is_a, is_showing

_WITHOUT_TORCH = "Without it, indexes, tolist(), isnan() and `info` work, and $saved(...) gives numpy's array"
_NAMED = ("torch.device", "torch.dtype", "torch.layout", "torch.memory_format")
_LARGEST_EXACT = 127  # Every type of tensor holds the whole numbers from 0 to this.


class SavedSize(tuple):  # type: ignore[type-arg]
    """torch.Size, without torch."""

    values: Loader

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"

    def __getitem__(self, key: Any) -> Any:
        found = tuple.__getitem__(self, key)
        return size_of(found, self.values) if type(key) is slice else found

    def numel(self) -> int:
        return math.prod(self)

    def _needs_torch(self, *_: object) -> NoReturn:
        raise NeedsLibrary("that needs torch on this machine: pip install torch. tuple(...) gives a plain shape")

    __add__ = __radd__ = __mul__ = __rmul__ = _needs_torch
    __class__ = property(_needs_torch)


class SavedName(StandIn):
    """A stand-in for a dtype, a device or a placement. The node has its `repr` and `str`, which describe it fully."""

    def _saved_refuse(self, *_: object, **__: object) -> NoReturn:
        self._saved_values.need("torch", "str(...) gives its name")
        raise NotSaved(f"a snapshot has only the name of {self._saved_node.text}")

    def __repr__(self) -> str:
        return self._saved_node.text or ""

    def __str__(self) -> str:
        return self._saved_node.string or self._saved_refuse()

    def __eq__(self, other: Any) -> bool:
        if type(other) is SavedName:
            return repr(self) == repr(other)
        if other is None:
            return False
        self._saved_refuse()

    def __ne__(self, other: Any) -> bool:
        return not self == other


class SavedTensor(SavedArray):
    def __init__(self, *arguments: Any, numbers: Any = None) -> None:
        super().__init__(*arguments)
        self._saved_numbers = numbers  # Set for a tensor that was computed at the prompt.

    def _saved_refuse(self, *_: object, **__: object) -> NoReturn:
        if self._saved_is_whole and self._saved_check().requires_grad is not None:
            self._saved_values.need("torch", _WITHOUT_TORCH)
        raise NotSaved(self._saved_lack())

    def _saved_description(self) -> str:
        node, values = self._saved_node, self._saved_values
        if not self._saved_is_whole:
            return super()._saved_description()
        if is_showing("exactly") and not values.uses_libraries:
            values.need("torch")
        numpy = values.libraries.numpy()
        device = "" if node.device == "cpu" else f" on {node.device}"
        numbers = numpy.array2string(self._saved_array(), separator=", ", prefix=f"<{node.name} ")
        return f"<{node.name} {numbers} of {node.dtype}{device}>"

    def _saved_elements(self) -> Any:
        return super()._saved_elements() if self._saved_numbers is None else self._saved_numbers.reshape(-1)

    def _saved_array(self) -> Any:
        return self._saved_elements().reshape(self._saved_node.shape) if self._saved_is_whole else self._saved_refuse()

    def _saved_rebuilt(self) -> Any:
        node = self._saved_node
        is_plain = node.type in ("torch.Tensor", "torch.nn.parameter.Parameter") and node.requires_grad is not None
        if not (is_plain and self._saved_is_whole and self._saved_values.library("torch")):
            return self
        from . import real_tensors

        return real_tensors.build(node, self._saved_array(), self._saved_values)

    def _saved_facts_of_a_row(self) -> dict[str, Any]:
        return {"type": "torch.Tensor", "grad_fn": "SelectBackward0" if self._saved_node.requires_grad else ""}

    def _saved_result(self, numbers: Any, dtype: str = "", *, keeps_grad: bool = False) -> Any:
        node, values = self._saved_node, self._saved_values
        numbers = values.libraries.numpy().asarray(numbers)
        needs_grad = node.requires_grad and keeps_grad
        result = Node("array", "torch.Tensor", values.nodes.class_named("torch.Tensor"), shape=list(numbers.shape))
        result.dtype = dtype or node.dtype
        result.device = node.device
        result.requires_grad = needs_grad
        result.stored_as = numbers.dtype.str
        result.kept = numbers.size
        result.grad_fn = "NotSaved" if needs_grad else ""
        return SavedTensor(result, values, numbers=numbers)._saved_rebuilt()

    def _saved_supported_array(self) -> Any:
        """The tensor's numbers. Refuses a dtype for which torch lacks many operations."""
        if re.search(r"complex|float8|uint(16|32|64)", self._saved_check().dtype):
            self._saved_refuse()
        return self._saved_array()

    @property
    def shape(self) -> Any:
        return size_of(self._saved_check().shape, self._saved_values)

    @property
    def dtype(self) -> Any:
        return _named("torch.dtype", self._saved_check().dtype, self._saved_values)

    @property
    def device(self) -> Any:
        return _named("torch.device", self._saved_check().device, self._saved_values)

    @property
    def requires_grad(self) -> bool:
        flag = self._saved_check().requires_grad
        return self._saved_refuse() if flag is None else flag

    def size(self, dim: int | None = None) -> Any:
        is_valid = type(dim) is int and -self.ndim <= dim < self.ndim
        if dim is None:
            return self.shape
        return self.shape[dim] if is_valid else self._saved_refuse()

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return self._saved_check().size

    def tolist(self) -> Any:
        self._saved_check()
        return self._saved_array().tolist()

    def item(self) -> Any:
        return self._saved_array().item() if self.numel() == 1 else self._saved_refuse()

    def detach(self) -> Any:
        node = dataclasses.replace(self._saved_check(), type="torch.Tensor", requires_grad=False, grad_fn="")
        node.attributes = None
        node.of_class = self._saved_values.nodes.class_named("torch.Tensor")
        return type(self)(node, self._saved_values, self._saved_whole, self._saved_first, numbers=self._saved_numbers)

    def __hash__(self) -> int:
        return id(self)

    def __bool__(self) -> bool:
        self._saved_supported_array()
        return bool(self.item())

    def __float__(self) -> float:
        self._saved_supported_array()
        return float(self.item())

    def __getitem__(self, key: Any) -> Any:
        if not self._saved_is_whole:
            return super().__getitem__(key)
        self._saved_check()
        parts = key if type(key) is tuple else (key,)
        if len(parts) == 1 and type(key) is SavedTensor and key._saved_node.dtype == "torch.bool":
            is_plain = key._saved_node.shape == self._saved_node.shape[: max(key.ndim, 1)]
            key = key._saved_array()
        else:
            is_plain = all(map(_is_plain_index, parts)) and sum(part is ... for part in parts) < 2
        try:
            return self._saved_result(self._saved_array()[key], keeps_grad=True) if is_plain else self._saved_refuse()
        except IndexError:
            self._saved_refuse()

    def nonzero(self) -> Any:
        return self._saved_result(
            self._saved_values.libraries.numpy().argwhere(self._saved_supported_array()), "torch.int64"
        )

    def sum(self, *arguments: object, **options: object) -> Any:
        """Sum whole numbers. Refuses floats, whose sum depends on the order of the additions."""
        if arguments or options or self._saved_supported_array().dtype.kind == "f":
            self._saved_refuse()
        return self._saved_result(self._saved_array().sum(dtype="int64"), "torch.int64")

    def _saved_extreme(self, name: str, *arguments: object, **options: object) -> Any:
        node, known = self._saved_check(), self._saved_node.statistics
        if arguments or options or not node.size or re.search(r"complex|float8|uint(16|32|64)", node.dtype):
            self._saved_refuse()
        if self._saved_is_whole:
            found = getattr(self._saved_array(), name)()
        elif known is not None and known.seen == node.size and not (known.nan or known.inf):
            found = self._saved_values.libraries.numpy().array(getattr(known, name), node.stored_as)
        else:
            self._saved_refuse()
        if found == 0 and found.dtype.kind == "f":  # Which of 0.0 and -0.0 it is depends on the order.
            numbers = self._saved_array()
            if len(set(self._saved_values.libraries.numpy().signbit(numbers[numbers == 0]).tolist())) > 1:
                self._saved_refuse()
        return self._saved_result(found, keeps_grad=True)

    def min(self, *arguments: object, **options: object) -> Any:
        return self._saved_extreme("min", *arguments, **options)

    def max(self, *arguments: object, **options: object) -> Any:
        return self._saved_extreme("max", *arguments, **options)


def _test(name: str) -> Callable[..., Any]:
    def method(self: SavedTensor, *arguments: object, **options: object) -> Any:
        if arguments or options or self._saved_node.dtype == "torch.uint8":  # Its `any` gives no bool.
            self._saved_refuse()
        return self._saved_result(
            getattr(self._saved_values.libraries.numpy(), name)(self._saved_supported_array()), "torch.bool"
        )

    return method


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def method(self: SavedTensor, other: Any) -> Any:
        """Compare only with a whole number that the dtype holds, since numpy and torch round others differently."""
        is_wide = self._saved_node.dtype in ("torch.int32", "torch.int64")
        if type(other) is not int or not (abs(other) < 2**31 if is_wide else 0 <= other <= _LARGEST_EXACT):
            self._saved_refuse()
        return self._saved_result(compare(self._saved_supported_array(), other), "torch.bool")

    return method


for _name in ("isnan", "isinf", "isfinite", "any", "all"):
    setattr(SavedTensor, _name, _test(_name))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(SavedTensor, f"__{_name}__", _comparison(getattr(operator, _name)))


class SavedDTensor(StandIn):
    """A stand-in for a DTensor. It has the shape of the whole, and only this rank's shard of the data."""

    def _saved_lack(self) -> str:
        return "a snapshot has only this rank's shard of a DTensor; to_local() gives that, and `info` says which it is"

    def _saved_description(self) -> str:
        node = self._saved_node
        assert node.shard is not None
        return f"<DTensor shape={tuple(node.shape)} dtype={node.dtype} {node.shard.layout}; to_local() gives its shard>"

    def _saved_data(self) -> Any:
        return self._saved_values.data_of(self._local_tensor)

    def _saved_check(self) -> Node:
        return self._saved_node

    shape, dtype, device, ndim = SavedTensor.shape, SavedTensor.dtype, SavedTensor.device, SavedTensor.ndim
    requires_grad, size, dim, numel = SavedTensor.requires_grad, SavedTensor.size, SavedTensor.dim, SavedTensor.numel

    def __hash__(self) -> int:
        return id(self)

    @property
    def placements(self) -> tuple[SavedName, ...]:
        texts = self._saved_node.shard and self._saved_node.shard.placements
        if not texts:
            raise NotSaved("the raydbg that saved this did not keep a DTensor's placements")
        nodes = [Node("object", "Placement", text=text) for text in texts]
        for node in nodes:
            if axis := re.search(r"Shard\(dim=(\d{1,2})", node.text or ""):
                node.attributes = {"dim": int(axis[1])}
        return tuple(SavedName(node, self._saved_values) for node in nodes)

    def __len__(self) -> int:
        return self._saved_node.shape[0] if self._saved_node.shape else self._saved_refuse()

    def item(self) -> Any:
        """The value of a tensor that every rank has whole, such as a gradient's norm."""
        placements = self._saved_node.shard and self._saved_node.shard.placements
        return self._local_tensor.item() if set(placements or ()) == {"Replicate()"} else self._saved_refuse()

    @property
    def _local_tensor(self) -> Any:
        return self._saved_values(self._saved_node.local)

    def to_local(self) -> Any:
        local = self._saved_values.nodes.of(self._saved_node.local)
        if local is None or local.kind != "array" or not self._saved_node.requires_grad:
            return self._local_tensor
        node = dataclasses.replace(local, requires_grad=True, grad_fn="_ToTorchTensorBackward", attributes=None)
        return SavedTensor(dataclasses.replace(node, type="torch.Tensor"), self._saved_values)._saved_rebuilt()

    def detach(self) -> SavedDTensor:
        node = dataclasses.replace(self._saved_node, requires_grad=False, grad_fn="", attributes=None)
        return SavedDTensor(node, self._saved_values)


def rebuilt(node: Node, values: Loader) -> Any:
    if not node.size and node.stored_as not in ELEMENTS:
        return SavedTensor(node, values)
    return SavedTensor(node, values)._saved_rebuilt()


def simple_value(node: Node, values: Loader) -> list[Any]:
    """A list with the torch shape, dtype, device or the like that the node describes. Empty for any other node."""
    if node.type == "torch.Size" and node.kind == "tuple" and len(node.items or ()) == node.length:
        return [size_of(node.items or [], values)] if all(type(size) is int for size in node.items or ()) else []
    return [_named(node.type, node.string or "", values)] if node.type in _NAMED and node.string else []


def size_of(shape: Any, values: Loader) -> Any:
    if torch := values.library("torch"):
        return torch.Size(shape)
    size = SavedSize(shape)
    size.values = values
    return size


def _named(kind: str, name: str, values: Loader) -> Any:
    torch = values.library("torch")
    if kind != "torch.device":
        real = torch and vars(torch).get(name.removeprefix("torch."))
        if torch and f"torch.{type(real).__name__}" == kind:
            return real
        return SavedName(Node("object", kind, text=name, string=name), values)
    if torch and re.fullmatch(r"(cpu|cuda|meta|mps|xpu)(:\d{1,2})?", name):
        return torch.device(name)
    device, _, index = name.partition(":")
    text = f"device(type={device!r}{index and f', index={index}'})"
    return SavedName(Node("object", kind, text=text, string=name, attributes={"type": device}), values)


def _is_plain_index(part: Any) -> bool:
    if type(part) is slice:
        return (
            all(type(end) in (int, type(None)) for end in (part.start, part.stop, part.step)) and (part.step or 1) > 0
        )
    return part is None or part is ... or type(part) is int


def is_dtensor(value: object) -> bool:
    return is_a(value, SavedDTensor)
