"""The compiled module of a file: as it was loaded, as an earlier reload had it, or as the client has sent it."""

from __future__ import annotations

import ast
import contextlib
import marshal
import os
import sys
import tokenize
from _blake2 import blake2b
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FrameType
from typing import NamedTuple

from .....common.errors import RaydbgError
from .....storage import home
from ....core.inspection import reloaded, runs
from ....integrations.cloudpickle import sent_code
from ....integrations.ray import sources
from ....runtime import job, job_warnings, rewritten
from ..retry import rewriting
from . import pairing

_HEADER_BYTES = 16  # Of a .pyc file. The source's time is in its third word.

texts: dict[str, str] = {}  # Of this process's reloads, by the names of their copies.
_as_loaded: dict[str, Version] = {}


class Version(NamedTuple):
    plain: CodeType
    runnable: CodeType  # Under raydbg.retry, it has been rewritten.


def copy_of(file: str, text: str) -> str:
    digest = blake2b(text.encode("utf-8", "surrogatepass"), digest_size=reloaded.DIGEST_BYTES).hexdigest()
    return os.path.abspath(home.path(reloaded.FOLDER, digest, file.lstrip("/")))


@lru_cache(maxsize=16)
def compiled(text: str, file: str, is_rewritten: bool) -> Version:
    try:
        with job_warnings.ignored():
            plain = compile(text, file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError) as error:
        place = f"{os.path.basename(file)}:{getattr(error, 'lineno', None) or 1}"
        raise RaydbgError(f"{place}: {type(error).__name__}: {getattr(error, 'msg', error)}") from None
    return Version(plain, rewriting.compile_text(text, file) if is_rewritten else plain)


def tree_of(text: str) -> ast.Module:
    with job_warnings.ignored():
        return ast.parse(text)


def earlier(file: str, live: list[CodeType], running: list[FrameType], *, is_rewritten: bool) -> Version | None:
    """The module that this code came from, if that can still be had. `file` may be the copy of an earlier reload."""
    if file in _as_loaded:
        return _as_loaded[file]
    wanted = {pairing.identity(code) for code in live if pairing.is_function(code)}
    for version in _candidates(file, live, running, is_rewritten):
        if wanted <= {pairing.identity(function.code) for function in pairing.functions_in(version.runnable)}:
            _as_loaded[file] = version
            return version
    return None


def _candidates(file: str, live: list[CodeType], running: list[FrameType], is_rewritten: bool) -> Iterator[Version]:
    for frame in running:
        if frame.f_code.co_name == "<module>" and frame.f_code.co_filename == file and not is_rewritten:
            yield Version(frame.f_code, frame.f_code)
    for text in filter(None, _texts(file, live)):
        with contextlib.suppress(RaydbgError):
            yield compiled(text, file, is_rewritten)
    if (cached := _cached_module(file)) is not None:
        yield Version(cached, cached)


def _texts(file: str, live: list[CodeType]) -> Iterator[str | None]:
    yield texts.get(file)
    yield rewritten.texts.get(file)
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        if os.stat(file).st_mtime < runs.began_at() or reloaded.original_of(file) != file:
            with tokenize.open(file) as stream:
                yield stream.read()
    yield "".join(sources.fetch(file))
    for code in live[:1]:
        sent = sent_code.find(code) if code.co_filename == sent_code.NO_FILE else None
        yield sent and "".join(sent.lines)


def _cached_module(file: str) -> CodeType | None:
    """The code in `__pycache__`, unless it was made from a text that is newer than this process."""
    bootstrap = "_frozen_importlib_external"
    with contextlib.suppress(OSError, ValueError, EOFError, NotImplementedError):
        cache = job.peek(bootstrap, "cache_from_source")(file)
        with open(cache, "rb") as stream:
            header = stream.read(_HEADER_BYTES)
            is_of_this_python = header[:8] == job.peek(bootstrap, "MAGIC_NUMBER") + bytes(4)
            if is_of_this_python and int.from_bytes(header[8:12], sys.byteorder) < runs.began_at():
                code: CodeType = marshal.load(stream)
                return code
    return None
