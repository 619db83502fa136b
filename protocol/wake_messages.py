"""The two lines of JSON that a node agent and the process that it has woken exchange: a call, and its outcome."""

from __future__ import annotations

from typing import Any

from ..common.errors import RaydbgError
from . import codec, fold
from .fold import Outcome
from .messages import Call, Group
from .version import PROTOCOL_VERSION, describe_mismatch


def write_call(call: Call) -> bytes:
    return _line({"call": call})


def read_call(line: bytes) -> Call:
    """Parse a line from `write_call`. Raises RaydbgError."""
    return codec.build(Call, _fields(line, "the client").get("call"))


def write_outcome(outcome: Outcome) -> bytes:
    return _line(outcome._asdict())


def read_outcome(line: bytes) -> Outcome:
    """Parse a line from `write_outcome`. Raises RaydbgError."""
    return fold.outcome_of(codec.build(Group, _fields(line, "the job")))


def _line(fields: dict[str, Any]) -> bytes:
    return codec.to_json({"version": PROTOCOL_VERSION, **fields}).encode() + b"\n"


def _fields(line: bytes, sender: str) -> dict[str, Any]:
    fields = codec.load_object(line)
    version = fields.get("version", 1)  # The first version gave no number.
    if version != PROTOCOL_VERSION:
        raise RaydbgError(describe_mismatch(sender, version))
    return fields
