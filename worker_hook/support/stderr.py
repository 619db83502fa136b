"""Writes to the job's stderr, at once and past any buffer, and never to the job's cost."""

import _signal  # type: ignore[import-not-found,unused-ignore]
import os
import sys

# A write can raise these: to a pipe with no reader, to a terminal from the background, or past the size limit.
_FATAL = {_signal.SIGPIPE, _signal.SIGTTOU, _signal.SIGXFSZ}


def write(text: str) -> None:
    data = text.encode("utf-8", "replace")
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
    pending = _signal.sigpending()
    try:
        _signal.pthread_sigmask(_signal.SIG_BLOCK, _FATAL)
        while data and _is_stderr():
            data = data[os.write(2, data) :]
    except OSError:
        for number in _FATAL & _signal.sigpending() - pending:
            _signal.sigwait({number})
    finally:
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


def _is_stderr() -> bool:
    """Whether descriptor 2 is that still. Once it is closed, the next file that the job opens gets its number.

    Such a file is not inheritable, while one that the job has put there on purpose, with dup2, is.
    """
    return os.get_inheritable(2) and not (sys.__stderr__ is None and sys.stderr is None)
