"""Where the user's globals are: in modules, and in what Ray has sent to this worker with no module."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from ...integrations.ray import adapter
from . import frames

Globals = dict[str, Any]
_DEEPEST_WRAPPING = 10
_GLOBALS_OF = vars(ModuleType)["__dict__"].__get__  # Past a lazy module's `__getattribute__`.


def of_modules() -> dict[str, Globals]:
    """The globals of every module that the job has imported, by its name."""
    modules = sys.modules.copy().items()
    return {name: _GLOBALS_OF(module) for name, module in modules if issubclass(type(module), ModuleType)}


def is_users(module_globals: Globals) -> bool:
    file = module_globals.get("__file__")
    if type(file) is not str:
        return module_globals.get("__name__") == "__main__"  # As in a notebook.
    return not frames.is_library(file) and not str(module_globals.get("__name__")).startswith("raydbg")


def actor() -> object:
    return adapter.actor() if "ray" in sys.modules else None


def of_actor(instance: object) -> Globals | None:
    """The globals of the actor's methods, if the user wrote any. A class that Ray has pickled has no module."""
    return next(
        iter(_of_functions(method for kind in type(instance).__mro__ for method in vars(kind).copy().values())), None
    )


def sent_by_ray() -> list[Globals]:
    """The globals of this worker's actor, and of the tasks that it has run."""
    found = [of_actor(actor()), *_of_functions(adapter.task_functions() if "ray" in sys.modules else [])]
    return list({id(names): names for names in found if names is not None}.values())


def _of_functions(functions: Iterable[object]) -> list[Globals]:
    found = []
    for function in functions:
        for _ in range(_DEEPEST_WRAPPING):
            if type(function) is not FunctionType:
                break
            if not frames.is_library(function.__code__.co_filename):
                found.append(function.__globals__)
                break
            function = vars(function).get("__wrapped__")
    return found
