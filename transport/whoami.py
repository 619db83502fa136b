"""The name by which a process or a client is known to others."""

import getpass
import socket


def whoami() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError, ImportError):  # A container may run under a uid that has no name.
        user = "someone"
    return f"{user}@{socket.gethostname()}"
