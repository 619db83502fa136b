"""`python -m raydbg.retry SCRIPT [ARG...]` runs the script so that a failed statement can be tried again.

The script must see what it would under `python SCRIPT`. So this module imports next to nothing.
"""

import os
import sys

from .worker_hook import LAUNCHER
from .worker_hook.startup import boot

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, TracebackType

_USAGE = "usage: python -m raydbg.retry SCRIPT [ARG...]\n   or: python -m raydbg.retry -m MODULE [ARG...]\n"


def _main() -> None:
    arguments = sys.argv[1:]
    is_module = arguments[:1] == ["-m"] and len(arguments) > 1
    if not is_module and not (arguments and os.path.isfile(arguments[0])):
        wants_help = arguments[:1] in (["-h"], ["--help"])
        problem = f"raydbg.retry: {arguments[0]} is no file\n" if arguments and not wants_help else ""
        sys.stderr.write(problem + _USAGE)
        sys.exit(0 if wants_help else 2)
    sys.argv[:] = ["-m", *arguments[2:]] if is_module else arguments
    if not is_module and not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = os.path.dirname(os.path.realpath(arguments[0]))
    os.environ["RAYDBG_RETRY"] = "1"  # For what the script starts.
    boot.follow_settings()
    sys.modules["__main__"] = type(sys)("__main__")
    vars(sys.modules["__main__"]).update(__builtins__=sys.modules["builtins"])
    if sys.version_info < (3, 14):
        vars(sys.modules["__main__"]).update(__annotations__={})
    try:
        if is_module:
            sys.modules["runpy"]._run_module_as_main(arguments[1])
        else:
            names, code = _load_script(os.path.join(os.getcwd(), arguments[0]))
            exec(code, names)
        return
    except Exception as error:
        failure = error
    except KeyboardInterrupt:  # Python must get it, to end by the signal.
        _report_next_error_without_our_frames()
        raise
    _end_as_python_would(failure)


def _load_script(file: str) -> "tuple[dict[str, object], CodeType]":
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader("__main__", file)
    names = vars(sys.modules["__main__"])
    names.update(__file__=file, __cached__=None, __loader__=loader)
    return names, boot.rewrite_script(compile(loader.get_data(file), file, "exec", dont_inherit=True))


def _drop_our_frames(error: BaseException) -> "TracebackType | None":
    """Leave no frame of this module in its traceback, and none of the `runpy` that has started it."""
    entry = error.__traceback__
    while entry is not None:
        if entry.tb_frame.f_globals is globals():
            error.__traceback__ = entry.tb_next
        entry = entry.tb_next
    return error.__traceback__


def _report_next_error_without_our_frames() -> None:
    def report(kind: "type[BaseException]", error: BaseException, _: object) -> None:
        sys.excepthook = jobs_hook
        jobs_hook(kind, error, _drop_our_frames(error))

    jobs_hook, sys.excepthook = sys.excepthook, report


def _end_as_python_would(error: Exception) -> None:
    traceback = _drop_our_frames(error)
    vars(sys).update(last_type=type(error), last_value=error, last_traceback=traceback)
    if sys.version_info >= (3, 12):
        sys.last_exc = error
    sys.excepthook(type(error), error, traceback)
    sys.exit(1)


if __name__ == "__main__":
    __name__ = LAUNCHER  # So that raydbg's stacks leave these frames out.
    _this_module = sys.modules["__main__"]  # Python would clear its globals if nothing held it.
    _main()
