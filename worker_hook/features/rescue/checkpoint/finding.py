"""Finds the variables to save."""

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
    """`stack` has the oldest frame first. A name means what it does in the newest that has it, and may be dotted."""
    found = {}
    for name in names:
        first, *attributes = name.split(".")
        for scope in _scopes(stack[::-1]):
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
    """The models, optimizers and schedulers in variables, and in the attributes of objects such as a trainer.

    The oldest frame comes first, since all ranks have that, wherever each stands.
    """
    scopes = _scopes(stack)
    in_variables = [pair for scope in scopes for pair in scope.items()]
    owners = [value for _, value in in_variables]
    owners += [variables.first_argument(frame) for frame in stack if frame.f_code.co_varnames[:1] == ("self",)]
    in_attributes = [(name.lstrip("_"), value) for owner in owners for name, value in _attributes_of(owner)]
    candidates = [
        (name, value) for name, value in in_variables + in_attributes if checkpoint_adapter.is_worth_saving(value)
    ]
    modules = filter(training_adapter.is_module, checkpoint_adapter.members_of([value for _, value in candidates]))
    seen = {id(inner) for module in modules for inner in module.modules() if inner is not module}
    found: dict[str, Any] = {}
    for name, value in sorted(candidates, key=lambda pair: checkpoint_adapter.is_container(pair[1])):
        members = {id(_unwrapped(member)) for member in checkpoint_adapter.members_of(value)}
        if not members <= seen:
            seen |= members
            found[name if name not in found else f"{name}_{len(found)}"] = value
    if not found:
        raise RaydbgError("no model, optimizer or scheduler is in reach; give their names after the folder")
    return found


def _unwrapped(value: Any) -> Any:
    return vars(value).get("optimizer", value) if training_adapter.is_optimizer(value) else value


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
