"""What the settings ask for before any breakpoint: hooks for exceptions, watching, and ptrace."""

from __future__ import annotations

import os
import sys

from .. import LAUNCHER, NO_HOOK_YET, PROJECT_RUNNERS, UNDER_RUN, done
from ..runtime import guard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

# A job that closes every descriptor, as daemons do, does it first thing. So we look for the broker before the job
# starts, and in a forked child only after this long. Most children have ended or called exec by then.
_SETTLE_SECONDS = 0.25
_PR_SET_PTRACER, _ANY_PROCESS = 0x59616D61, -1


def apply_settings() -> None:
    """Do what the settings ask for. This runs again if the program changes one of them."""
    if "RAYDBG_RETRY" in os.environ and "retry" not in done:
        _prepare_for_retries()
    if UNDER_RUN in os.environ and "under run" not in done:
        done["under run"] = None
        _end_quietly_on_abort()
        _tell_run_that_we_are_here()
    if "RAYDBG_PTRACE" in os.environ and "ptrace" not in done:
        done["ptrace"] = None
        _allow_ptrace()
    if ("RAYDBG_BREAK" in os.environ or "RAYDBG_NAN" in os.environ) and _runs_the_jobs_code():
        from . import job_breakpoints

        job_breakpoints.follow_setting()
    if "RAYDBG_POST_MORTEM" not in os.environ and "RAYDBG_WATCH" not in os.environ:
        return
    from ...common import code_paths
    from ..runtime import settings

    if not (settings.post_mortem() or settings.watch()):
        return
    if not _runs_the_jobs_code():
        return
    if settings.post_mortem():
        from . import entry_points

        entry_points.pause_on_errors()
    if settings.watch() and "watch" not in done:
        done["watch"] = None
        if code_paths.is_fork_server(_command()):
            _watch_only_children()
        else:
            watch()


def follow_marker() -> None:
    """Fetch what a marker file says may be armed for this process's job."""
    if _runs_the_jobs_code():
        from . import job_breakpoints

        job_breakpoints.follow_marker()


def follow_marker_in_children() -> None:
    from ...common import code_paths

    if code_paths.is_fork_server(_command()):
        from . import job_breakpoints

        job_breakpoints.follow_marker_in_children()


def save_programs_failure(error: BaseException | None, began: float) -> None:
    from . import entry_points

    if _runs_the_jobs_code():
        entry_points.save_failure(error, began, is_main_program=True)


def _prepare_for_retries() -> None:
    """Rewrite the user's files from now on. Only the launcher can rewrite a script, so Python starts anew with it."""
    from ..runtime import libraries, settings

    if not settings.retry():
        return
    done["retry"] = None
    script = "".join(getattr(sys, "argv", ())[:1])
    has_begun = hasattr(sys.modules.get("__main__"), "__file__")
    is_users_script = (
        script.endswith(".py") and os.path.isfile(script) and not libraries.is_library(os.path.abspath(script))
    )
    if is_users_script and not has_begun:
        options = _command()[1 : -len(sys.argv)]
        os.execv(sys.executable, [sys.executable, *options, "-m", LAUNCHER, *sys.argv])
    with guard.Contained("cannot prepare for retries"):
        from ..features.rescue.retry import loading

        # Imported for its effect: a pause needs the registry of features.
        from . import entry_points as entry_points

        loading.install()


def rewrite_script(code: CodeType) -> CodeType:
    from ..features.rescue.retry import loading

    return loading.rewrite(code)


def _runs_the_jobs_code() -> bool:
    """False in a helper program, and in a Ray worker, which is set up later, when it connects."""
    from ...common import code_paths

    command = _command()
    return not code_paths.is_helper_program(command) or code_paths.is_fork_server(command)


def watch() -> None:
    """Link this process to the broker, and each child that it forks too."""
    with guard.Contained("cannot watch this process"):
        from ..core.process import current
        from ..runtime import threads

        # Imported for its effect: the debugger needs the registry of features, and the hooks for uncaught errors.
        from . import entry_points as entry_points
        from . import resting

        if threads.in_main_interpreter():
            current.debugger().watch(delay=0.0)
            resting.begin(is_starting=True)
            # Registered last, so that in a child it runs once our own state has been replaced.
            os.register_at_fork(after_in_child=_watch_child)
            current.debugger().await_first_dial(_SETTLE_SECONDS)


def _watch_only_children() -> None:
    """Link each child of this fork server. The server's own import of `multiprocessing` loads `entry_points`."""
    # Imported for its effect: its fork handlers, which replace our state in a child, must run before the one below.
    from ..core.process import current as current

    os.register_at_fork(after_in_child=_watch_child)


def _watch_child() -> None:
    with guard.Contained("cannot watch this process"):
        from ..core.process import current

        current.debugger().watch(delay=_SETTLE_SECONDS)


def _allow_ptrace() -> None:
    """Have Yama let the user's other processes read this one. A child does not inherit that."""
    from ..runtime import settings

    if settings.ptrace() and sys.platform == "linux":
        import ctypes

        def allow() -> None:
            ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(_ANY_PROCESS), 0, 0, 0)  # Without Yama it fails.

        allow()
        os.register_at_fork(after_in_child=allow)


def _command() -> list[str]:
    if sys.version_info >= (3, 10):
        return sys.orig_argv
    try:
        with open("/proc/self/cmdline") as source:
            return source.read().split("\0")[:-1]
    except (OSError, ValueError):
        return ["python", *getattr(sys, "argv", ())]


def _tell_run_that_we_are_here() -> None:
    """Tell `raydbg run` that the job has the hook, by removing the file that it made. Another host has no such file."""
    file = os.environ[UNDER_RUN]
    # A project's runner may itself have raydbg, and so may each Python that it asks about.
    is_project_runner = os.path.basename(sys.argv[0]) in PROJECT_RUNNERS or (sys.flags.isolated and sys.argv[0] == "-c")
    if file.endswith(NO_HOOK_YET) and not is_project_runner:
        try:  # noqa: SIM105 (contextlib is too heavy for start-up)
            os.unlink(file)
        except OSError:
            pass


def _end_quietly_on_abort() -> None:
    """Print no traceback when the user types `q` under `raydbg run`, nor for Ray's copy of that error."""
    program_hook = sys.excepthook

    def in_program(kind: Any, error: BaseException, traceback: Any) -> None:
        if guard.is_abort(error) and guard.ABORTED in str(error):
            import signal

            guard.say("the job was ended from the prompt")
            # `raydbg run` sends a slow job one SIGINT, which would cut exit handlers such as Ray's short.
            signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.default_int_handler))
        else:
            program_hook(kind, error, traceback)

    sys.excepthook = in_program
