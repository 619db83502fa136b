"""Who may read a new file: its owner alone, unless it is in a folder that a group shares."""

from __future__ import annotations

import contextlib
import os
import stat

from . import home

_PRIVATE = 0o600


def mode_in(folder_mode: int) -> int:
    """The permissions of a file in a folder of this mode.

    A folder is shared if its group can write to it, or can read it and is handed down to new files, as with 2750.
    Others get in only there, since 775 is what any new folder has under a common umask. /tmp is nobody's.
    """
    is_handed_down = folder_mode & stat.S_ISGID
    if (
        folder_mode & stat.S_IWOTH
        or not folder_mode & stat.S_IRGRP
        or not (is_handed_down or folder_mode & stat.S_IWGRP)
    ):
        return _PRIVATE
    return _PRIVATE | folder_mode & (0o064 if is_handed_down else 0o060)


def set_permissions(file: str) -> None:
    """Give the file its permissions, whatever the umask. Nothing in RAYDBG_HOME is shared."""
    folder = os.path.dirname(os.path.abspath(file))
    status = os.stat(folder)
    os.chmod(file, _PRIVATE)
    if (mode := mode_in(status.st_mode)) != _PRIVATE and not f"{folder}/".startswith(f"{home.path().rstrip('/')}/"):
        with contextlib.suppress(OSError, AttributeError):  # The user is not in that group, or the system has none.
            if os.stat(file).st_gid != status.st_gid:
                os.chown(file, -1, status.st_gid)
            os.chmod(file, mode)
