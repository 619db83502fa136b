"""The feature's handlers. Each loads its own part at its first call."""

from __future__ import annotations

from typing import Any

from ....protocol.features import rescue
from ....protocol.operations import Op
from ...core.process.handler import Handler
from ...runtime import registry


def _handler(op: Op[Any, Any], path: str) -> Handler[Any, Any]:
    return Handler(op, lambda argument, context: registry.load(f"features.rescue.{path}")(argument, context))


HANDLERS = [
    _handler(rescue.PREPARE, "reload.answers:prepare"),
    _handler(rescue.COMMIT, "reload.answers:commit"),
    _handler(rescue.KEEP, "reload.answers:keep"),
    _handler(rescue.READ_STATE, "checkpoint.answers:read_state"),
    _handler(rescue.MAKE_FOLDER, "checkpoint.answers:make_folder"),
    _handler(rescue.WRITE, "checkpoint.answers:write"),
    _handler(rescue.STAY, "checkpoint.answers:stay"),
    _handler(rescue.FINISH, "checkpoint.answers:finish"),
]
