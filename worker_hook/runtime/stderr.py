"""Writes to the job's stderr, at once and past any buffer, and never to the job's cost."""

import _signal  # type: ignore[import-not-found,unused-ignore]
import os
import sys

from .. import IS_POSIX

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# A write can raise these: to a pipe with no reader, to a terminal from the background, or past the size limit.
_FATAL = {_signal.SIGPIPE, _signal.SIGTTOU, _signal.SIGXFSZ} if IS_POSIX else set()
_moved: "list[tuple[Callable[[], int], os.stat_result]]" = []


def write_to(real_stderr: "Callable[[], int]") -> None:
    """For a job that holds back what is written to descriptor 2, and keeps the real one under another number."""
    if not _moved:
        _moved.append((real_stderr, os.fstat(real_stderr())))


def write(text: str) -> None:
    data = text.encode("utf-8", "replace")
    if not IS_POSIX:
        sys.stderr.write(text)
        return
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
    pending = _signal.sigpending()
    try:
        _signal.pthread_sigmask(_signal.SIG_BLOCK, _FATAL)
        while data and (number := _descriptor()):
            data = data[os.write(number, data) :]
    except OSError:
        for number in _FATAL & _signal.sigpending() - pending:
            _signal.sigwait({number})
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


def _descriptor() -> "int | None":
    for find, status in _moved:
        if (number := find()) != 2 and os.path.samestat(os.fstat(number), status):
            return number
    return 2 if _is_stderr() else None


def _is_stderr() -> bool:
    """Whether descriptor 2 is still stderr. Once it is closed, the next file that the job opens gets its number.

    Such a file is not inheritable, while one that the job has put there on purpose, with dup2, is.
    """
    return os.get_inheritable(2) and not (sys.__stderr__ is None and sys.stderr is None)
