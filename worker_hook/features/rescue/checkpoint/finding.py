"""Finds the variables to save. The outermost frame comes first, since all ranks have that, wherever each stands."""

from __future__ import annotations

from collections.abc import Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any

from .....common.errors import RaydbgError
from ....core.inspection import frames, namespaces
from ....cpython import variables
from ....integrations.torch import checkpoint_adapter, training_adapter

_ABSENT = object()


def named(names: list[str], stack: list[FrameType]) -> dict[str, Any]:
    """`stack` has the oldest frame first. A name may be dotted, as trainer.model is."""
    found = {}
    for name in names:
        first, *attributes = name.split(".")
        for scope in _scopes(stack):
            value = scope.get(first, _ABSENT)
            for attribute in attributes:
                value = value if value is _ABSENT else getattr(value, attribute, _ABSENT)
            if value is not _ABSENT:
                found[name] = value
                break
        else:
            raise RaydbgError(f"no frame of yours has {name}")
    return found


def in_reach(stack: list[FrameType]) -> dict[str, Any]:
    """The models, optimizers and schedulers in variables, and in the attributes of objects such as a trainer."""
    scopes = _scopes(stack)
    in_variables = [pair for scope in scopes for pair in scope.items()]
    owners = [value for _, value in in_variables]
    owners += [variables.first_argument(frame) for frame in stack if frame.f_code.co_varnames[:1] == ("self",)]
    in_attributes = [pair for owner in owners for pair in _attributes_of(owner)]
    candidates = [
        (name, value) for name, value in in_variables + in_attributes if checkpoint_adapter.is_worth_saving(value)
    ]
    parts = {
        id(inner)
        for _, value in candidates
        if training_adapter.is_module(value)
        for inner in value.modules()
        if inner is not value
    }
    found: dict[str, Any] = {}
    seen: set[int] = set()
    for name, value in candidates:
        inner = vars(value).get("optimizer", value) if training_adapter.is_optimizer(value) else value  # A wrapper's.
        if id(value) not in parts and id(inner) not in seen:
            seen.add(id(inner))
            found[name if name not in found else f"{name}_{len(found)}"] = value
    if not found:
        raise RaydbgError("no model, optimizer or scheduler is in reach; give their names after the folder")
    return found


def _scopes(stack: list[FrameType]) -> list[dict[str, Any]]:
    users = list(filter(frames.is_users, stack))
    actor = [] if namespaces.actor() is None else [{"self": namespaces.actor()}]
    return [*(dict(variables.read(frame)) for frame in users), *actor, *(dict(frame.f_globals) for frame in users)]


def _attributes_of(value: object) -> Iterator[tuple[str, Any]]:
    if not (issubclass(type(value), (type, FunctionType, ModuleType)) or training_adapter.is_module(value)):
        try:
            attributes = object.__getattribute__(value, "__dict__")
        except AttributeError:
            return
        yield from (pair for pair in list(attributes.items()) if type(pair[0]) is str)
