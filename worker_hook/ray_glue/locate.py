"""The broker's actor calls `_publish` with its join string."""

from ..frameworks.ray.broker import publish as _publish

__all__ = ["_publish"]
