"""The RAYDBG_* variables of a job. A bad value gives one warning, and the default applies."""

from __future__ import annotations

import os

from .guard import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

DEFAULT_MAX_PAUSES = 64
UNDER_RUN = "RAYDBG_UNDER_RUN"  # Set by `raydbg run`, whose terminal is the prompt's.
# What a driver hands to its Ray workers. Addresses hold tokens, so they travel another way.
SHARED = (
    "RAYDBG_TIMEOUT",
    "RAYDBG_POST_MORTEM",
    "RAYDBG_RANKS",
    "RAYDBG_WATCH",
    "RAYDBG_MAX_PAUSES",
    "RAYDBG_PEER_GRACE",
)


def _read(name: str, parser: str, default: Any) -> Any:
    text = os.environ.get(name, "")
    if not text.strip():
        return default
    from ..protocol import spelling

    try:
        return getattr(spelling, parser)(text)
    except ValueError as error:
        warn(f"{name} is ignored: {error}")
        return default


def timeout() -> float:
    return float(_read("RAYDBG_TIMEOUT", "parse_duration", 3600.0))


def peer_grace() -> float:
    """How much longer torch.distributed waits for a rank, since that rank may be paused."""
    return min(float(_read("RAYDBG_PEER_GRACE", "parse_duration", max(timeout(), 3600.0))), 7 * 86400.0)


def post_mortem() -> bool:
    return bool(_read("RAYDBG_POST_MORTEM", "parse_switch", False))


def watch() -> bool:
    return bool(_read("RAYDBG_WATCH", "parse_switch", False))


def allows_rank(rank: int | None) -> bool:
    """A process with no rank, such as a driver, is not held back."""
    ranges = _read("RAYDBG_RANKS", "parse_ranks", None)
    return ranges is None or rank is None or any(rank in each for each in ranges)


def max_pauses(rank: int | None) -> int:
    """0 is no cap. Ranks have none by default: one that passes a breakpoint only waits for the others."""
    return int(_read("RAYDBG_MAX_PAUSES", "parse_count", DEFAULT_MAX_PAUSES if rank is None else 0))
