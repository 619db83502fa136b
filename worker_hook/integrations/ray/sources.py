"""Carries source from a driver to its workers: a function of `__main__` or a notebook arrives without it."""

from __future__ import annotations

import sys

from ...runtime import guard
from ..cloudpickle import sent_code
from . import adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

_published: set[tuple[str, str | None]] = set()


def publish(code: CodeType) -> None:
    """Publish the code's file, once for each job. The first copy stays: a worker that pickles it has no better one."""
    file = code.co_filename
    if "-packages/" in file:
        return
    with guard.Contained("cannot share source with Ray's workers"):
        if (key := (file, adapter.job_key())) not in _published and adapter.is_connected():
            _published.add(key)
            if text := sent_code.text_of(file):
                adapter.kv_put(_key(file), text, overwrite=False)


def fetch(file: str) -> list[str]:
    if "ray" in sys.modules and adapter.is_connected():
        with guard.Contained("cannot fetch source from Ray"):
            return [f"{line}\n" for line in (adapter.kv_get(_key(file)) or "").split("\n")[:-1]]
    return []


def published() -> list[str]:
    """The files of this job that `fetch` has."""
    if "ray" in sys.modules and adapter.is_connected():
        import ast

        with guard.Contained("cannot fetch source from Ray"):
            start = _key("").removesuffix("''")
            return [ast.literal_eval(key.removeprefix(start)) for key in adapter.kv_keys(start)]
    return []


def _key(file: str) -> str:
    return f"source:{adapter.job_id()}:{file!a}"
