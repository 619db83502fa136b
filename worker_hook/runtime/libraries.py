"""Tells a library's files from the user's own."""

import os
import sys

from ...common import code_paths

STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_KNOWN_ANYWHERE = ("numpy", "ray", "torch")  # As after `pip install --target`, or from a site's module.


def is_library(file: str) -> bool:
    return code_paths.is_library(file, STANDARD_LIBRARY) or file.startswith(_known_folders())


def _known_folders() -> "tuple[str, ...]":
    modules = [sys.modules.get(name) for name in _KNOWN_ANYWHERE]
    files = [vars(module).get("__file__") for module in modules if type(module) is type(os)]
    return tuple(file.removesuffix("__init__.py") for file in files if str(file).endswith("/__init__.py"))  # type: ignore[union-attr]
