"""The files in RAYDBG_HOME. They are private, written by rename, and never locked: Lustre may have no locks."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import time
from typing import Any

from ..common.errors import BadInput, RaydbgError
from ..common.formats import unwrap
from ..protocol.address import Address, parse_address
from .atomic import replacing

FORMAT = 1
_LARGEST_FILE = 1 << 16


class Damaged(RaydbgError):
    """A file is there, but cannot be used."""


def path(*parts: str) -> str:
    given = unwrap(os.environ.get("RAYDBG_HOME", ""))
    return os.path.join(os.path.abspath(os.path.expanduser(given)) if given else _default(), *parts)


def _default() -> str:
    """`~/.raydbg`, or a private folder in /tmp if that is empty and read-only, as in many a container."""
    usual = os.path.abspath(os.path.expanduser("~/.raydbg"))
    if os.name != "posix" or os.access(usual, os.W_OK):
        return usual
    with contextlib.suppress(OSError):
        is_usable = os.listdir(usual) if os.path.exists(usual) else os.access(os.path.dirname(usual), os.W_OK)
        if not is_usable and is_private_folder(temporary()):
            return temporary()
    return usual


def temporary() -> str:
    """What stands in for a read-only home. It is not under TMPDIR, which a job and a command may set differently."""
    return f"/tmp/raydbg-{os.getuid()}"


def is_private_folder(folder: str) -> bool:
    """Make the folder if it is missing, and say whether only this user can use it. Raises OSError."""
    os.makedirs(folder, mode=0o700, exist_ok=True)
    status = os.lstat(folder)
    return status.st_uid == os.getuid() and not status.st_mode & 0o077


def names_in(*parts: str) -> list[str]:
    try:
        return os.listdir(path(*parts))
    except OSError:
        return []


def make_folder(folder: str) -> None:
    if folder.startswith(path()):
        os.makedirs(path(), mode=0o700, exist_ok=True)
    os.makedirs(folder, mode=0o700, exist_ok=True)


def open_private(file: str, flags: int) -> int:
    """An `opener` for open() that makes the file, and its folder, readable by its owner alone."""
    make_folder(os.path.dirname(file))
    return os.open(file, flags, 0o600)


def write(file: str, fields: dict[str, Any], *, replace: bool = True) -> None:
    """Write the fields as JSON. Without `replace`, the first of several racing writers wins."""
    with (
        replacing(file, overwrite=replace) as temporary,
        open(temporary, "x", encoding="utf-8", opener=open_private) as out,
    ):
        json.dump({"format": FORMAT, **fields}, out, indent=1)


def read(file: str) -> dict[str, Any]:
    """Read the fields that `write` has written. Raises FileNotFoundError, or Damaged."""
    try:
        fields = json.loads(_read_private(file))
        if not isinstance(fields, dict) or not isinstance(fields.get("format"), int):
            raise ValueError
    except (ValueError, RecursionError):
        raise Damaged(f"{file} is cut short or damaged; delete it") from None
    if fields["format"] > FORMAT:
        raise Damaged(f"{file} was written by a newer raydbg; upgrade raydbg here")
    return fields


def remove(file: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(file)


def remove_older(folder: str, seconds: float) -> None:
    """Remove the folder's files and links that were last changed more than this long ago."""
    with contextlib.suppress(OSError):
        for file in list(os.scandir(folder)):
            with contextlib.suppress(OSError):  # Another process may have been quicker.
                if file.stat(follow_symlinks=False).st_mtime < time.time() - seconds:
                    os.unlink(file.path)


def load_address(value: str) -> Address:
    """Read a join string, or the file that holds one."""
    value = unwrap(value)
    if "://" in value or "@" in value.partition("/")[0]:
        return parse_address(value)
    file = os.path.expanduser(value)
    try:
        return parse_address(_read_private(file).decode("utf-8", "replace"))
    except FileNotFoundError:
        shown = repr(value) if len(value) < 60 or os.sep in value else "the address"  # It may be a bare token.
        raise BadInput(f"{shown} is neither a join string nor a file; get one with: raydbg broker address") from None
    except BadInput as error:
        raise BadInput(f"in {file}, {error}") from None


def _read_private(file: str) -> bytes:
    try:
        with open(file, "rb") as source:
            mode = os.fstat(source.fileno()).st_mode
            data = source.read(_LARGEST_FILE)
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(file) from None
    except (OSError, ValueError) as error:
        raise Damaged(f"cannot read {file} ({getattr(error, 'strerror', error)}); check the path") from None
    # The group may read: Kubernetes gives a mounted secret that bit whenever a pod sets fsGroup.
    shared = 0o077 if file.startswith(path()) else 0o027
    if os.name == "posix" and mode & shared:
        raise Damaged(f"other users can use {file}, which holds a secret; run: chmod 600 {shlex.quote(file)}")
    return data


def write_marker(file: str, until: float, text: str = "") -> None:
    """Write a marker file whose mtime is its expiry. After that anyone may remove it, and its folder if empty."""
    folder = os.path.dirname(file)
    temporary = os.path.join(os.path.dirname(folder), f"{os.urandom(6).hex()}.tmp")
    for tries_left in (2, 1, 0):
        try:
            with replacing(file, temporary):
                with open(temporary, "w", encoding="utf-8", errors="replace", opener=open_private) as out:
                    out.write(text)
                os.utime(temporary, (until, until))
                make_folder(folder)
            return
        except FileNotFoundError:
            if not tries_left:
                raise
