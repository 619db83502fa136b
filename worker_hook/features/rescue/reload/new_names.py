"""Makes what a file's new code needs and the process lacks, where that takes none of the file's top level.

That is a function, a method, a plain value, or the name of a module that is imported already.
"""

from __future__ import annotations

import ast
import dis
import sys
from collections import Counter
from collections.abc import Iterator
from importlib.util import resolve_name
from types import CellType, CodeType, FunctionType
from typing import Any

from .....common import outline
from ....core.inspection import namespaces
from ..retry.rewriting import FUNCTIONS, Function, first_line
from . import pairing, signatures
from .signatures import Definition, NeedsTopLevel

_DESCRIPTORS = {"classmethod": classmethod, "property": property, "staticmethod": staticmethod}


class NewFile:
    def __init__(self, tree: ast.Module, module: CodeType) -> None:
        self.tree = tree
        self.functions = list(pairing.functions_in(module))
        self._definitions: dict[tuple[str, int], list[Definition]] = {}
        for node in ast.walk(tree):
            if isinstance(node, ast.Lambda):
                self._definitions.setdefault(("<lambda>", node.lineno), []).append(node)
            elif isinstance(node, FUNCTIONS):
                self._definitions.setdefault((node.name, first_line(node)), []).append(node)
        self._bindings = Counter(
            instruction.argval
            for code in outline.with_inner([module])
            for instruction in dis.get_instructions(code)
            if instruction.opname == "STORE_GLOBAL" or (instruction.opname == "STORE_NAME" and code is module)
        )
        self._set_by_functions = {
            name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names
        }

    def definition_of(self, code: CodeType) -> Definition | None:
        found = self._definitions.get((code.co_name, code.co_firstlineno), [])
        return found[0] if len(found) == 1 else None

    def plain_functions(self) -> Iterator[tuple[str, Function]]:
        """Each function that the file defines whatever happens, with the name of its class or ""."""
        pending: list[tuple[str, list[ast.stmt]]] = [("", self.tree.body)]
        for owner, body in pending:
            for node in body:
                if isinstance(node, ast.ClassDef):
                    pending.append((f"{owner}.{node.name}".lstrip("."), node.body))
                elif isinstance(node, FUNCTIONS):
                    yield owner, node

    def constants(self) -> Iterator[tuple[str, ast.expr]]:
        """The globals that the file sets once, each with its expression."""
        for node in self.tree.body:
            if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value is not None:
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                if isinstance(target, ast.Name) and self._bindings[target.id] == 1:
                    yield target.id, node.value

    def make_function(
        self, node: Function, names: dict[str, Any], owner: type | None = None
    ) -> tuple[Any, FunctionType]:
        """What the definition binds, and the function inside that. Raises NeedsTopLevel."""
        name, code = next(
            function
            for function in self.functions
            if (function.code.co_name, function.code.co_firstlineno) == (node.name, first_line(node))
        )
        decorators = [_DESCRIPTORS.get(ast.unparse(decorator)) for decorator in node.decorator_list]
        if None in decorators or set(code.co_freevars) - {"__class__"}:
            raise NeedsTopLevel("it has a decorator or a type parameter")
        defaults = signatures.for_new_function(node)
        function = FunctionType(code, names, node.name, defaults.positional, (CellType(owner),) * len(code.co_freevars))
        function.__kwdefaults__, function.__qualname__ = defaults.by_keyword, name
        value: Any = function
        for decorator in filter(None, reversed(decorators)):
            value = decorator(value)
        return value, function

    def may_be_unset(self, name: str, names: dict[str, Any]) -> bool:
        """Whether the file leaves this global unset on purpose: until a function sets it, or in a script's workers."""
        is_imported_script = names.get("__name__") == "__mp_main__" and "__cached__" in names
        is_conditional = self._bindings[name] and not any(_binds(node, name) for node in self.tree.body)
        return name in self._set_by_functions or bool(is_imported_script and is_conditional)

    def value_of_global(self, name: str, names: dict[str, Any]) -> Any:
        """Raises NeedsTopLevel."""
        if not self._bindings[name]:
            raise NeedsTopLevel("the file does not define it")
        for node in self.tree.body:
            if isinstance(node, (ast.Import, ast.ImportFrom)) and _binds(node, name):
                return _imported(node, name, names)
            if isinstance(node, FUNCTIONS) and node.name == name and self._bindings[name] == 1:
                return self.make_function(node, names)[0]
        if (expression := dict(self.constants()).get(name)) is not None:
            return signatures.literal(expression, "it")
        raise NeedsTopLevel("only the file's top level would make it")


def globals_read_by(code: CodeType) -> set[str]:
    return {
        instruction.argval
        for inner in outline.with_inner([code])
        if not inner.co_name.startswith("__annotate")
        for instruction in dis.get_instructions(inner)
        if instruction.opname == "LOAD_GLOBAL"
    }


def with_subclasses(base: type) -> list[type]:
    every, seen = [base], {id(base)}
    for kind in every:
        subclasses: list[type] = type.__subclasses__(kind)
        every += [subclass for subclass in subclasses if id(subclass) not in seen]
        seen.update(map(id, subclasses))
    return every


def classes_named(name: str, module: object) -> list[type]:
    """The job's classes of that qualified name. Ray gives an actor's class a subclass of the same name."""
    found = [
        kind
        for kind in with_subclasses(object)
        if type.__dict__["__qualname__"].__get__(kind) == name and vars(kind).get("__module__") == module
    ]
    return [kind for kind in found if not any(base is other for base in kind.__mro__[1:] for other in found)]


def _binds(node: ast.stmt, name: str) -> bool:
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        return any(_name_of(alias) == name for alias in node.names)
    if isinstance(node, (ast.Assign, ast.AnnAssign)):
        return any(isinstance(part, ast.Name) and part.id == name for part in ast.walk(node))
    return getattr(node, "name", None) == name


def _name_of(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _imported(node: ast.Import | ast.ImportFrom, name: str, names: dict[str, Any]) -> Any:
    alias = next(alias for alias in node.names if _name_of(alias) == name)
    modules = namespaces.of_modules()
    if isinstance(node, ast.Import):
        if alias.name in modules:
            return sys.modules[alias.name if alias.asname else name]
    elif not node.level or names.get("__package__"):
        module = resolve_name("." * node.level + (node.module or ""), names.get("__package__"))
        if alias.name in modules.get(module, ()):
            return modules[module][alias.name]
    raise NeedsTopLevel("the process has not imported it; import it inside the function")
