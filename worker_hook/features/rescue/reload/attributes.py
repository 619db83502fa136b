"""Refuses new code that reads an attribute which the job's objects lack, since an old `__init__` has made them."""

from __future__ import annotations

import ast
import dis
import gc
from collections.abc import Iterator
from types import CodeType

from .....common import outline
from .....common.errors import RaydbgError
from ..retry.rewriting import FUNCTIONS
from . import new_names

_SETTERS = ("add_module", "register_buffer", "register_parameter")
_INITIALISERS = ("__init__", "__post_init__")


def needed_by(code: CodeType) -> set[str]:
    """The attributes that it reads, but neither sets nor asks for by name, as with `hasattr`."""
    if code.co_name in _INITIALISERS:
        return set()
    steps = [step for inner in outline.with_inner([code]) for step in dis.get_instructions(inner)]
    spared = {step.argval for step in steps if step.opname in ("LOAD_CONST", "STORE_ATTR") and type(step.argval) is str}
    return {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")} - spared


def check_objects_have(readers: dict[str, str], tree: ast.Module, module: object) -> None:
    """`readers` has the name of a function for each attribute. Raises RaydbgError."""
    for node in [node for node in tree.body if isinstance(node, ast.ClassDef)]:
        always_set = dict(_always_set_by(node))
        of_objects = [name for name, is_of_class in always_set.items() if not is_of_class]
        for name in sorted(always_set.keys() & readers.keys()):
            for kind in new_names.classes_named(node.name, module):
                if not hasattr(kind, name) and (always_set[name] or _do_objects_lack(name, kind, of_objects)):
                    raise RaydbgError(
                        f"{readers[name]} would fail, since it uses .{name}, which the job's {node.name} objects were "
                        f'made without; write getattr(self, "{name}", DEFAULT), or set it first with raydbg eval'
                    )


def _always_set_by(node: ast.ClassDef) -> Iterator[tuple[str, bool]]:
    """The attributes that every object gets, each with whether it is the class that must have it."""
    for member in node.body:
        if isinstance(member, (ast.Assign, ast.AnnAssign)):
            names = [target.id for target in _targets_of(member) if isinstance(target, ast.Name)]
            yield from ((name, isinstance(member, ast.Assign)) for name in names)
        for statement in member.body if isinstance(member, FUNCTIONS) and member.name in _INITIALISERS else ():
            for target in _targets_of(statement):
                if isinstance(target, ast.Attribute) and ast.unparse(target.value) == "self":
                    yield target.attr, False
            call = getattr(statement, "value", None)
            if isinstance(call, ast.Call) and getattr(call.func, "attr", "") in _SETTERS:
                yield from ((str(first.value), False) for first in call.args[:1] if isinstance(first, ast.Constant))


def _targets_of(statement: ast.stmt) -> list[ast.AST]:
    targets = [statement.target] if isinstance(statement, ast.AnnAssign) else getattr(statement, "targets", [])
    return [part for target in targets for part in getattr(target, "elts", [target])]


def _do_objects_lack(name: str, kind: type, all_names: list[str]) -> bool:
    """An object of a subclass may never have run this `__init__`, as with Ray's stand-in for an actor's class."""
    kinds = new_names.with_subclasses(kind)
    lacking = [
        value for value in gc.get_referrers(*kinds) if issubclass(type(value), kind) and not hasattr(value, name)
    ]
    return any(type(value) is kind or any(hasattr(value, other) for other in all_names) for value in lacking)
