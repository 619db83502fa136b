"""Sorts torch's operators by what they can do to a NaN, and says which of their arguments they read and write."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any


class Kind(Enum):
    PASSES = auto()  # It makes a view, or memory with nothing in it yet, or no number at all.
    MOVES = auto()  # It copies or picks elements, so it can carry a NaN but never make one.
    COMPUTES = auto()
    EXCHANGES = auto()  # A collective, whose result may arrive long after the call.


_PASSES = re.compile(
    r".*empty.*|_?resize.*|set|_efficientzerotensor|record_stream|_local_scalar_dense|_unsafe_view|unsafe_split.*"
    r"|zeros?(_like)?|ones(_like)?|new_(zeros|ones)|_foreach_zero|rand.*|(normal|uniform|bernoulli|exponential)"
)
_MOVES = re.compile(
    r"(_foreach_)?(clone|copy|abs|neg)|_to_copy|_pin_memory|.*_copy|(_chunk_)?cat|stack|where|scalar_tensor"
    r"|(new_)?full(_like)?|fill|masked_(fill|select|scatter)|_?(unsafe_)?index(_select|_put|_put_impl|_fill)?|take"
    r"|gather|scatter|.*_scatter|embedding|repeat(_interleave)?|flip|roll|tri[lu]|.*_pad(_nd|[123]d)"
    r"|(slice|select|diagonal)_backward|pixel_(un)?shuffle|sort|topk|nan_to_num"
)
_OF_COLLECTIVES = ("c10d", "symm_mem", "_dtensor")  # Parts of their namespaces' names.
_ENDS_LOSS_SCALING = "_amp_update_scale"


class Operator:
    def __init__(self, given: Any) -> None:
        """`given` is one overload of an operator, or a higher-order operator, which has no schema."""
        schema = getattr(given, "_schema", None)
        namespace, _, own_name = (schema.name if schema else f"higher_order::{given.name()}").partition("::")
        stem = own_name.removesuffix("_")
        self.given, self.name = given, f"{namespace}.{own_name}"
        self.is_torchs_own = namespace == "aten"
        self.ends_loss_scaling = stem == _ENDS_LOSS_SCALING
        self.is_for_lists = stem.startswith(("_foreach_", "_fused_"))
        # What follows the first result of a forward operator is kept for the backward pass, and may be half filled.
        self._gives_one_result = "backward" not in stem
        self.kind = self._kind_of(namespace, stem, is_view=bool(schema) and _only_changes_layout(given))
        arguments = list(enumerate(schema.arguments)) if schema and self.is_torchs_own else []
        self._written = [(index, arg.name) for index, arg in arguments if arg.alias_info and arg.alias_info.is_write]
        self._only_written = {arg.name for _, arg in arguments if arg.is_out}
        self._tensors_at = {index for index, arg in arguments if str(arg.type) == "Tensor"}
        self.overwrites_an_input = any(name not in self._only_written for _, name in self._written)
        names = [arg.name for arg in schema.arguments] if schema and self.kind is Kind.EXCHANGES else []
        self._sent = [index for index, name in enumerate(names) if "recv" not in stem and not name.startswith("out")]

    def _kind_of(self, namespace: str, stem: str, *, is_view: bool) -> Kind:
        if any(part in namespace for part in _OF_COLLECTIVES):
            return Kind.PASSES if stem in ("wait_tensor", "barrier", "_wrap_tensor_autograd") else Kind.EXCHANGES
        if is_view or namespace in ("profiler", "prim", "inductor") or (self.is_torchs_own and _PASSES.fullmatch(stem)):
            return Kind.PASSES
        return Kind.MOVES if namespace == "fsdp" or (self.is_torchs_own and _MOVES.fullmatch(stem)) else Kind.COMPUTES

    def with_tensors_for_numbers(self, arguments: Sequence[Any]) -> list[Any] | None:
        """A tensor that torch has made of a Python number reaches a mode as that number, which most operators refuse.

        None if there is no such argument.
        """
        torch = sys.modules["torch"]
        kinds = {float: torch.float64, int: torch.int64, bool: torch.bool, complex: torch.complex128}
        places = {index for index, value in enumerate(arguments) if index in self._tensors_at and type(value) in kinds}
        if not places or torch._C._should_allow_numbers_as_tensors(self.name.partition(".")[2]):
            return None
        return [
            torch.scalar_tensor(value, dtype=kinds[type(value)]) if index in places else value
            for index, value in enumerate(arguments)
        ]

    def inputs(self, arguments: Sequence[Any], options: dict[str, Any]) -> list[Any]:
        return [*arguments, *(value for name, value in options.items() if name not in self._only_written)]

    def overwritten(self, arguments: Sequence[Any]) -> list[Any]:
        return [arguments[index] for index, _ in self._written if index < len(arguments)]

    def sent(self, arguments: Sequence[Any]) -> list[Any]:
        """What a collective takes from this rank."""
        return [arguments[index] for index in self._sent if index < len(arguments)]

    def outputs(self, arguments: Sequence[Any], options: dict[str, Any], result: Any) -> list[Any]:
        if result is None:
            return [arguments[index] if index < len(arguments) else options.get(name) for index, name in self._written]
        if type(result) is tuple:
            return list(result[:1] if self._gives_one_result else result)
        return [result]


def _only_changes_layout(given: Any) -> bool:
    return bool(given.is_view) or sys.modules["torch"].Tag.inplace_view in given.tags
