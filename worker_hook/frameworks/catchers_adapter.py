"""The libraries that catch a program's error themselves, so that it reaches Python's hooks late or never."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    OnError = Callable[[BaseException], None]

# By module: the class in which a worker wraps an error for its parent.
_ERROR_CARRIERS = {
    "concurrent.futures.process": "_ExceptionWithTraceback",
    "joblib.externals.loky.process_executor": "_ExceptionWithTraceback",
    "multiprocessing.pool": "ExceptionWithTraceback",
    "torch._utils": "ExceptionWrapper",
}
OF_CHILDREN = ("multiprocessing.process", *_ERROR_CARRIERS)


def patch(module: Any, on_error: OnError) -> None:
    """`on_error` is called while the error is being handled, before the library has acted on it."""
    by_library = {"hydra": _patch_hydra, "submitit": _patch_submitit, "torch": _patch_spawn}
    by_library[module.__name__.partition(".")[0]](module, on_error)


def patch_for_children(module: Any, on_error: OnError) -> None:
    """The same for an error that leaves a child process, or a task of a pool or a data loader."""
    if module.__name__ in _ERROR_CARRIERS:
        before(getattr(module, _ERROR_CARRIERS[module.__name__]), "__init__", on_error)
    else:
        _patch_process(module, on_error)


def before(owner: Any, name: str, on_error: OnError) -> None:
    """For a method that a library calls with the error. Wrapping the user's function would show in its traceback."""
    method = getattr(owner, name)

    def patched(self: Any, *arguments: Any, **options: Any) -> Any:
        error = sys.exc_info()[1]
        if error is not None and (not arguments or any(each is error for each in arguments)):
            on_error(error)
        return method(self, *arguments, **options)

    setattr(owner, name, patched)


def _patch_hydra(utils: Any, on_error: OnError) -> None:
    """Hydra keeps the error as the run's result."""
    result = utils.JobReturn.return_value

    def keep(self: Any, value: Any) -> None:
        if isinstance(value, BaseException) and value is sys.exc_info()[1]:
            on_error(value)
        result.fset(self, value)

    utils.JobReturn.return_value = result.setter(keep)


def _patch_submitit(utils: Any, on_error: OnError) -> None:
    """Once submitit has written the error to a file, the submitter takes the job for ended."""
    save_path = utils.temporary_save_path

    def temporary_save_path(*arguments: Any, **options: Any) -> Any:
        if sys._getframe(1).f_code.co_name == "process_job" and (error := sys.exc_info()[1]) is not None:
            on_error(error)
        return save_path(*arguments, **options)

    utils.temporary_save_path = temporary_save_path


def _patch_process(process: Any, on_error: OnError) -> None:
    """A child reads its own name in order to print its traceback. Any other way would add a frame to its stack."""
    name = process.BaseProcess.name

    def get_name(self: Any) -> Any:
        error = sys.exc_info()[1]
        if error is not None and error.__traceback__ and error.__traceback__.tb_frame.f_code.co_name == "_bootstrap":
            on_error(error)
        return name.fget(self)

    process.BaseProcess.name = name.getter(get_name)


def _patch_spawn(spawn: Any, on_error: OnError) -> None:
    """A rank opens a file for its traceback, and exits."""

    def open_file(*arguments: Any, **options: Any) -> Any:
        if sys._getframe(1).f_code.co_name == "_wrap" and (error := sys.exc_info()[1]) is not None:
            on_error(error)
        return sys.modules["builtins"].open(*arguments, **options)

    spawn.open = open_file
