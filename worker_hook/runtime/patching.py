"""Applies a row of the table in `startup/patches.py`. Every change that raydbg makes to a library goes through here."""

from __future__ import annotations

import sys

from ..wrapping import WrappedCall as WrappedCall
from ..wrapping import wrap
from . import guard, on_import
from .entry_point_registry import entry_point

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    from ..wrapping import Callback


class Patch:
    """A change to one function. `name` is as "connect" or "Worker.start". For a property, it means the getter.

    - `before` and `after` each get the `WrappedCall`. A fault in them costs one warning, and the call goes on.
    - `replace` takes the place of the original altogether. It must take any arguments.
    - `of_setter` wraps a property's setter.
    - `default` is wrapped where the module has no such name, as for a builtin that it uses.
    - `optional` is for a name that only some releases of the library have.
    """

    def __init__(
        self,
        module: str,
        name: str,
        *,
        before: Callback = None,
        after: Callback = None,
        replace: object = None,
        of_setter: bool = False,
        default: Callable[..., Any] | None = None,
        optional: bool = False,
    ) -> None:
        self.module, self.name = module, name
        self.before, self.after, self.replace = before, after, replace
        self.of_setter, self.default, self.optional = of_setter, default, optional

    def register(self) -> None:
        """Apply it now if the job has the module, and otherwise as its import ends."""
        on_import.call(self.module, self.apply)

    def apply(self, module: ModuleType) -> Callable[[], None]:
        """Patch the module. Returns a function that undoes the patch, for one that is wanted only for a while."""
        *path, name = self.name.split(".")
        try:
            owner: Any = module
            for part in path:
                owner = getattr(owner, part)
            original = _stored_value(owner, name, self.default)
        except AttributeError:
            if self.optional:
                return lambda: None
            raise
        patched = self._wrap_any_kind(original) if self.replace is None else self.replace
        owners = [owner]
        package = sys.modules.get(self.module.rpartition(".")[0])
        if not path and getattr(package, "__dict__", {}).get(name) is original:
            owners.append(package)  # The package had imported the name before the hook was turned on.
        for target in owners:
            setattr(target, name, patched)

        def undo() -> None:
            for target in owners:
                if vars(target).get(name) is patched:
                    setattr(target, name, original)

        return undo

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def contain(fault: Exception) -> bool:
            what = f"a feature is off, since {self.module}.{self.name} is not as raydbg knows it"
            return not guard.is_abort(fault) and guard.contain(fault, what)

        return entry_point(wrap(function, self.before, self.after, contain))

    def _wrap_any_kind(self, original: Any) -> Any:
        if isinstance(original, property):
            if self.of_setter:
                return original.setter(self.wrap(original.fset or original.__set__))
            return original.getter(self.wrap(original.fget or original.__get__))
        if isinstance(original, (staticmethod, classmethod)):
            return type(original)(self.wrap(original.__func__))
        if not callable(original):
            raise TypeError(f"{self.name} is no function")
        return self.wrap(original)


def _stored_value(owner: Any, name: str, default: object) -> Any:
    """The value as the class or the module stores it, so that a property or a static method shows as one."""
    for base in getattr(owner, "__mro__", [owner]):
        if name in vars(base):
            return vars(base)[name]
    if default is None:
        raise AttributeError(name)
    return default
