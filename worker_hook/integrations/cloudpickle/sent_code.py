"""Source for functions that cloudpickle sends to other processes, as submitit, Dask and joblib have it do.

They arrive with no source, and from cloudpickle 3.1.3 on without their file's name. Putting either into the pickle
would change what the job stores and hashes. So the sender leaves both in RAYDBG_HOME/sources: a file for each text,
whose first line is its name, and a link to that for each function, named after its code.
"""

from __future__ import annotations

import contextlib
import os
import time
from _blake2 import blake2b
from types import CodeType
from typing import NamedTuple

from ...runtime import guard, job, settings

NO_FILE = "<dynamic-code>"
_LARGEST_TEXT = 2_000_000
_MOST_FUNCTIONS = 2000
_KEPT_SECONDS = 30 * 86400
_BYTES_FOR_LINKS = 16_384  # What each text is counted as taking beyond its own size.
_SUFFIX = ".source"  # Earlier releases wrote ".txt". Those still open, and the quota neither counts nor removes them.


class Sent(NamedTuple):
    file: str
    lines: list[str]


_saved: dict[tuple[str, CodeType], None] = {}
_texts: dict[str, Sent] = {}  # By the name that each has in the folder.
_found: dict[CodeType, Sent | None] = {}


def file_of(code: CodeType) -> str:
    """The name of the code's file. Use this in place of `co_filename`."""
    sent = find(code) if code.co_filename == NO_FILE else None
    return code.co_filename if sent is None else sent.file


def text_of(file: str) -> str:
    """A file's text in the sender. Empty for a library's, which the receiver has too, and for one that is too large."""
    if "-packages/" in file:
        return ""
    import linecache

    cached = (job.peek("linecache", "cache") or {}).get(file, ())  # A notebook keeps its cells there.
    text = "".join(cached[2] if len(cached) == 4 else linecache.getlines(file))
    return text if len(text) < _LARGEST_TEXT else ""


def save_source(code: CodeType) -> None:
    """Leave the code's source for the receiver. If the folder cannot be written, that will say that it has none."""
    file = code.co_filename
    if (file, code) in _saved or len(_saved) >= _MOST_FUNCTIONS or file == NO_FILE:
        return
    with guard.Contained("cannot share source with other processes"), contextlib.suppress(OSError):
        _saved[file, code] = None
        if text := text_of(file):
            _save(code, f"{file}\n{text}".encode("utf-8", "surrogateescape"))


def find(code: CodeType) -> Sent | None:
    if code not in _found and len(_found) < _MOST_FUNCTIONS:
        _found[code] = None
        with contextlib.suppress(OSError):
            name = os.readlink(_path(_key(code)))
            if name not in _texts:
                with open(_path(name), encoding="utf-8", errors="surrogateescape") as stream:
                    _texts[name] = Sent(stream.readline()[:-1], stream.readlines())
            _found[code] = _texts[name]
    return _found.get(code)


def _save(code: CodeType, data: bytes) -> None:
    from ....storage import atomic, home

    name = f"{blake2b(data, digest_size=16).hexdigest()}{_SUFFIX}"
    if os.path.exists(_path(name)):
        os.utime(_path(name))
    elif _make_room(len(data)):
        with atomic.replacing(_path(name)) as temporary, open(temporary, "xb", opener=home.open_private) as out:
            out.write(data)
    else:
        return
    functions = [code]
    for function in functions:
        functions += [inner for inner in function.co_consts if isinstance(inner, CodeType)]
        # Two files may have the same function. The latest sender wins.
        with atomic.replacing(_path(_key(function))) as temporary:
            os.symlink(name, temporary)


def _make_room(size: int) -> bool:
    """Remove the oldest texts, and the links to them. False if a text of this size cannot fit."""
    from ....storage import home, quota

    if size > settings.snapshot_quota() * quota.FOR_SOURCE:
        return False
    home.make_folder(_path())
    texts = []
    for name in os.listdir(_path()):
        if name.endswith(_SUFFIX):
            with contextlib.suppress(OSError):  # Another process may be at it too.
                status = os.stat(_path(name))
                texts.append((status.st_mtime, status.st_size + _BYTES_FOR_LINKS, name))
    used, needed = sum(text[1] for text in texts), size + _BYTES_FOR_LINKS
    room = quota.room(_path(), settings.snapshot_quota(), used, quota.FOR_SOURCE)
    if needed > room:
        return False
    removed = set()
    for used_at, taken, name in sorted(texts):
        if used + needed > room or used_at < time.time() - _KEPT_SECONDS:
            home.remove(_path(name))
            removed.add(name)
            used -= taken
    if removed:
        for name in os.listdir(_path()):
            with contextlib.suppress(OSError):  # It is no link.
                if os.readlink(_path(name)) in removed:
                    os.unlink(_path(name))
    return True


def _key(code: CodeType) -> str:
    """A name for the code that is the same in every process of one Python version."""
    import dis

    plain = [constant for constant in code.co_consts if type(constant) in (str, bytes, float)]
    facts = (code.co_name, code.co_code, code.co_names, code.co_varnames, plain, list(dis.findlinestarts(code)))
    numbers = [hex(constant) for constant in code.co_consts if type(constant) is int]  # `repr` refuses a very long one.
    return blake2b(ascii((code.co_firstlineno, facts, numbers)).encode(), digest_size=16).hexdigest()


def _path(*name: str) -> str:
    from ....storage import home

    return home.path("sources", *name)
