"""The source that ran, which is not always the file that is on this node now."""

from __future__ import annotations

import dis
import linecache
import os
import tokenize
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ....common import code_paths
from ....common.text import excerpt
from ...integrations.cloudpickle import sent_code
from ...integrations.ray import sources
from ...integrations.torch import dynamo_adapter
from ...runtime import job, job_warnings, rewritten


class Source(NamedTuple):
    lines: list[str]
    warning: str = ""  # Why these lines may not be what runs.

    def excerpt(self, line: int, around: int) -> str:
        warning = f"*** {self.warning}\n" if self.warning else ""
        return excerpt(self.lines, line, around) + warning


# By file: the code objects that its source has been checked against, their ids, and that source.
_known: dict[str, tuple[set[int], list[CodeType], Source]] = {}


def of(code: CodeType, module_globals: dict[str, Any] | None = None) -> Source:
    """The source of this code. It also goes into our linecache, so that pdb and our tracebacks show the same lines."""
    code = dynamo_adapter.original_of(code) or code
    if code.co_filename == sent_code.NO_FILE:
        return _of_sent(code)
    file = code.co_filename
    ids, codes, source = _known.get(file, (set(), [], Source([])))
    if id(code) not in ids:
        found = _find(code, source.lines, module_globals)
        if found != source:
            ids, codes, source = set(), [], found
        ids.add(id(code))
        codes.append(code)
        _known[file] = ids, codes, source
    if source.lines:
        for name in {file, file if file.startswith("<") else os.path.abspath(file)}:
            linecache.cache[name] = (0, None, source.lines, name)  # checkcache leaves an entry with no mtime.
        if not os.path.exists(file):  # For `inspect.getsource` at the prompt.
            _jobs_cache().setdefault(file, linecache.cache[file])
    return source


def _of_sent(code: CodeType) -> Source:
    """The source of code that cloudpickle sent. All such code has one file name, so pdb sees the latest lines."""
    sent = sent_code.find(code)
    linecache.cache.pop(sent_code.NO_FILE, None)
    if sent is None:
        return Source(
            [], "cloudpickle sent this code without its source; its sender needs the hook, and this RAYDBG_HOME"
        )
    lines = [line if line.endswith("\n") else f"{line}\n" for line in sent.lines]
    for name in (sent_code.NO_FILE, sent.file):
        linecache.cache[name] = (0, None, lines, name)
    is_same = code_paths.is_cell(sent.file) or _fingerprint(code) in _compiled("".join(lines), sent.file)
    source = Source(lines, "" if is_same else f"{sent.file} had changed when this was sent; the lines may be wrong")
    _known.setdefault(sent.file, (set(), [], source))
    return source


def of_frame(frame: FrameType) -> Source:
    return of(frame.f_code, frame.f_globals)


def of_file(file: str) -> list[str]:
    return _known[file][2].lines if file in _known else _on_disk(file) or sources.fetch(file)


def as_loaded(
    file: str, codes: Sequence[CodeType], *, ask_ray: bool, earlier: Sequence[str] = ()
) -> tuple[list[str], bool]:
    """The file's lines, and whether this code came from them. Unlike `of`, it leaves nothing in the job's cache.

    `earlier` is a text that the file is known to have had.
    """
    cached = _jobs_cache().get(file, ())
    sent = next(filter(None, (sent_code.find(code) for code in codes if code.co_filename == sent_code.NO_FILE)), None)
    shown = _known[file][2].lines if file in _known else []
    texts = [sent.lines if sent else [], sources.fetch(file) if ask_ray else [], _as_rewritten(file), _on_disk(file)]
    texts = list(filter(None, [*texts, cached[2] if len(cached) == 4 else [], shown, list(earlier)]))
    # IPython and pytest rewrite code, and keep its lines.
    wanted = {_fingerprint(code) for code in codes if not (code_paths.is_cell(file) or "@pytest_ar" in code.co_names)}
    fitting = (lines for lines in texts if not wanted or wanted <= _compiled("".join(lines), file))
    return next(((lines, True) for lines in fitting), (texts[0] if texts else [], False))


def _jobs_cache() -> dict[str, Any]:
    cache = job.peek("linecache", "cache")
    return cache if type(cache) is dict else {}


def _find(code: CodeType, known: list[str], module_globals: dict[str, Any] | None) -> Source:
    file = code.co_filename
    cached: Any = _jobs_cache().get(file) or linecache.cache.get(file, ())
    if len(cached) == 4 and cached[1] is None and not known:
        return Source(cached[2])  # A notebook or a library cached these lines; no file can have changed.
    doubtful: list[str] = []
    for lines in _candidates(code, known, cached[2] if len(cached) == 4 else [], module_globals):
        if lines and _fingerprint(code) in _compiled("".join(lines), file):
            return Source(lines)
        doubtful = doubtful or lines
    if not doubtful:
        return Source([], "" if file.startswith("<") else f"{file} is not on this node, or was deleted")
    # IPython, pytest and Dynamo rewrite code.
    if code_paths.is_cell(file) or "@py_builtins" in (module_globals or ()) or dynamo_adapter.is_continuation(code):
        return Source(doubtful)
    return Source(doubtful, f"{file} has changed since the job loaded it; these lines may not be what runs")


def _candidates(
    code: CodeType, known: list[str], cached: list[str], module_globals: dict[str, Any] | None
) -> Iterator[list[str]]:
    file = code.co_filename
    yield known
    yield cached
    yield _as_rewritten(file)
    yield _on_disk(file)
    yield sources.fetch(file)
    yield sent.lines if (sent := sent_code.find(code)) else []
    yield linecache.getlines(file, module_globals)


def _as_rewritten(file: str) -> list[str]:
    return lines_in(rewritten.texts[file]) if file in rewritten.texts else []


def lines_in(text: str) -> list[str]:
    """The lines as Python counts them, each with its ending. `splitlines` would also break at a form feed."""
    return [f"{line}\n" for line in text.rstrip("\n").split("\n")]


def _on_disk(file: str) -> list[str]:
    try:
        with tokenize.open(file) as stream:
            return [line if line.endswith("\n") else f"{line}\n" for line in stream]
    except (OSError, SyntaxError, ValueError):
        return []


@lru_cache(maxsize=16)
def _compiled(text: str, file: str) -> frozenset[int]:
    try:
        with job_warnings.ignored():
            pending = [compile(text, file, "exec", dont_inherit=True)]
            pending += [rewrite(text, file) for rewrite in rewritten.compilers]
    except (SyntaxError, ValueError, RecursionError):
        return frozenset()
    for code in pending:
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return frozenset(map(_fingerprint, pending))


def _fingerprint(code: CodeType) -> int:
    constants = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
    shown = repr(
        [sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant for constant in constants]
    )
    lines = tuple(dis.findlinestarts(code))
    return hash((code.co_name, code.co_code, code.co_names, code.co_varnames, shown, lines))
