"""The job's own modules, for the few things that our copies cannot do. See `isolation/`."""

import _thread
import sys

from .. import AT_START

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def peek(module: str, name: str) -> "Any":
    """A name of a module that the job has imported, or None. It runs none of the job's code."""
    found = sys.modules.get(module)
    return object.__getattribute__(found, "__dict__").get(name) if issubclass(type(found), type(_thread)) else None


def load(module: str) -> "Any":
    """Import a module as the job would. Only for what the user has asked for, such as pdb in the job's terminal."""
    return AT_START["builtins"]["__import__"](module, fromlist=["__name__"])


def name_of_type(value: object) -> str:
    """The name of the value's class. This runs no property of a metaclass."""
    return str(vars(type)["__name__"].__get__(type(value)))
