"""Has Python load the user's own files rewritten: imported modules, and a script that a spawned child runs again."""

from __future__ import annotations

import sys
import tokenize
from types import CodeType
from typing import Any

from ....core.inspection import frames
from ....integrations.torch import dynamo_adapter
from ....runtime import guard, rewritten
from ....runtime.patching import Patch, WrappedCall
from . import offers, rewriting

_IMPORTER = "_frozen_importlib_external"


def install() -> None:
    rewritten.compilers.append(rewriting.compile_text)
    vars(sys.modules["sys"]).update(offers.BY_NAME)
    vars(sys.modules["builtins"]).update(rewriting.GLOBALS)  # For code that the job runs with other globals.
    Patch(_IMPORTER, "SourceFileLoader.get_code", after=_after_loading_module).apply(sys.modules[_IMPORTER])
    Patch("runpy", "_get_code_from_file", after=_after_loading_script).register()
    dynamo_adapter.before_compiling(_use_plain_bodies).register()


def rewrite(code: CodeType) -> CodeType:
    """The rewritten form of a module that Python has just compiled, if that is the user's own."""
    file = code.co_filename
    if not file.endswith(".py") or not frames.is_users_file(file) or file.startswith(frames.RAYDBG_FOLDER):
        return code
    with guard.Contained(f"cannot rewrite {file}, so its statements cannot be retried"):
        with tokenize.open(file) as stream:
            text = stream.read()
        if "numba" in code.co_names:  # It may translate any function's bytecode.
            return code
        code = rewriting.compile_text(text, file)
        rewritten.texts[file] = text
    return code


def _after_loading_module(call: WrappedCall) -> None:
    # A subclass may have made changes of its own, as a type checker's does.
    if call.has_returned and type(call.arguments[0]) is vars(sys.modules[_IMPORTER])["SourceFileLoader"]:
        call.result = rewrite(call.result)


def _after_loading_script(call: WrappedCall) -> None:
    if call.has_returned and isinstance(call.result, tuple):  # Older Pythons give the file's name too.
        call.result = rewrite(call.result[0]), *call.result[1:]
    elif call.has_returned:
        call.result = rewrite(call.result)


def _use_plain_bodies(is_compiling: Any) -> None:
    """Until a job compiles something, its functions do not even ask whether it is compiling."""
    from .. import functions

    for function in functions.of_the_job():
        if rewriting.IS_COMPILING in function.__globals__:
            function.__globals__[rewriting.IS_COMPILING] = is_compiling
