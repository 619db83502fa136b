"""Brings the reloads to code that comes later: modules that are imported, spawned children, and Ray's workers.

A forked child needs nothing, since it has its parent's functions.
"""

from __future__ import annotations

import json
import os
from typing import Any

from .....protocol.codec import build, to_json
from .....protocol.features.rescue import Reload
from ....integrations import spawn_adapter
from ....integrations.ray import adapter, reloads_key
from ....runtime import on_import
from . import history, live_code
from .history import Applied

_followed: set[str] = set()


def follow() -> None:
    """From now on, apply the reloads to whatever code arrives, and hand them to children."""
    if not _followed:
        _followed.add("")
        on_import.before_each(_before_import)
        for patch in [*spawn_adapter.hand_to_children(_as_text), *adapter.after_loading_code(history.catch_up)]:
            patch.register()


def publish() -> None:
    reloads_key.put(to_json([record.reload for record in history.applied if record.reload.is_for_whole_job]))


def take_up(text: str) -> None:
    """Make these the reloads that are in effect, beside any that were meant for only some processes."""
    reloads = build(list[Reload], json.loads(text))
    with history.lock.value:
        ids = {reload.id for reload in reloads}
        while history.applied and (last := history.applied[-1]).reload.is_for_whole_job and last.reload.id not in ids:
            history.undo(last, history.plan_to_undo(last, live_code.running_frames()))
        if new := [Applied(reload) for reload in reloads if history.find(reload.id) is None]:
            history.applied.extend(new)
            follow()
            history.catch_up()


def _as_text() -> str:
    return to_json([record.reload for record in history.applied]) if history.applied else ""


def _before_import(name: str, path: Any) -> None:
    if name not in _followed and any(
        _may_be(name, file.path) for record in history.applied for file in record.reload.files
    ):
        _followed.add(name)
        on_import.call(name, lambda _: history.catch_up(), is_library=False)


def _may_be(module: str, path: str) -> bool:
    return os.path.basename(path.removesuffix("/__init__.py").removesuffix(".py")) == module.rpartition(".")[2]
