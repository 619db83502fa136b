"""Reads the JSON that a process gives as its answer. What cannot be read counts as no answer."""

from __future__ import annotations

import json
from typing import TypeVar

from ....common.errors import ProtocolError
from ....protocol.codec import build

T = TypeVar("T")


def many(kind: type[T], text: str | None) -> list[T]:
    try:
        return [build(kind, each) for each in json.loads(text or "[]")]
    except (ValueError, TypeError, RecursionError, ProtocolError):
        return []


def one(kind: type[T], text: str | None) -> T | None:
    return next(iter(many(kind, text and f"[{text}]")), None)
