"""The RAYDBG_* variables of a job. A bad value gives one warning, and the default applies."""

from __future__ import annotations

import os

from ...common import formats, limits
from .. import OUR_VARIABLES, SETTINGS, done
from .guard import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    from ...common.locations import Location

    T = TypeVar("T")

DEFAULT_MAX_PAUSES = 64
_OF_A_KUBERNETES_SERVICE = r"_SERVICE_(HOST|PORT)|_PORT($|_\d)"  # Each pod gets these for a service named raydbg.


def _read(name: str, parse: Callable[[str], T], default: T) -> T:
    text = os.environ.get(name, "")
    if not text.strip():
        return default
    try:
        return parse(text)
    except ValueError as error:
        warn(f"{name} is ignored: {error}")
        return default


def warn_of_unknown_names() -> None:
    """Warn of each RAYDBG_* variable that is not a setting, once for a process and all that it starts."""
    import difflib
    import re

    warned = os.environ.get("RAYDBG_WARNED", "").split()
    for name in sorted(os.environ):
        if "KUBERNETES_SERVICE_HOST" in os.environ and re.search(_OF_A_KUBERNETES_SERVICE, name):
            continue
        if name.startswith("RAYDBG_") and name[7:] not in SETTINGS + OUR_VARIABLES and name not in warned:
            near = difflib.get_close_matches(name[7:].upper(), SETTINGS, 1)
            hint = f"did you mean RAYDBG_{near[0]}?" if near else "docs/reference.md lists them"
            warn(f"{ascii(name)[1:-1]} is ignored, since it is not a setting; {hint}")
            warned.append(name)
            os.environ["RAYDBG_WARNED"] = " ".join(warned)


def takes_breakpoints() -> bool:
    """False where another setting has turned the hook on, and PYTHONBREAKPOINT names something else."""
    return "breakpoints" in done


def address() -> str:
    return os.environ.get("RAYDBG_ADDRESS", "").strip()


def timeout() -> float:
    return _read("RAYDBG_TIMEOUT", formats.parse_duration, 3600.0)


def peer_grace() -> float:
    """How much longer torch.distributed waits for a rank that may be paused, in a job that has a grace."""
    if not timeout():
        return 0.0
    return min(_read("RAYDBG_PEER_GRACE", formats.parse_duration, max(timeout(), 3600.0)), 7 * 86400.0)


def hang(time_out: float) -> float:
    """After how long a collective with this time-out is reported. Infinite for never."""
    return _read("RAYDBG_HANG", formats.parse_duration, 0.8 * time_out) or float("inf")


def breakpoints() -> list[Location]:
    if os.environ.get("RAYDBG_BREAK", "0") == "0":
        return []
    from ...common import locations

    return _read("RAYDBG_BREAK", locations.parse_list, [])


def nan() -> str:
    """The level of the NaN check, or "" for none."""
    if os.environ.get("RAYDBG_NAN", "0") == "0":
        return ""
    from ...protocol import armed

    return _read("RAYDBG_NAN", armed.parse_nan_level, "")


def saves_snapshots() -> bool:
    """Whether snapshots are saved automatically."""
    return formats.switch_or_folder(os.environ.get("RAYDBG_SNAPSHOTS", "")) is not False and snapshot_quota() > 0


def snapshot_quota() -> int:
    return _read("RAYDBG_SNAPSHOT_QUOTA", formats.parse_size, limits.QUOTA_BYTES)


def notify() -> str:
    """The shell command that gets each alert, or "" for none."""
    command = os.environ.get("RAYDBG_NOTIFY", "").strip()
    return "" if command != "false" and formats.switch_or_folder(command) is False else command


def ptrace() -> bool:
    return _read("RAYDBG_PTRACE", formats.parse_switch, False)


def post_mortem() -> bool:
    return _read("RAYDBG_POST_MORTEM", formats.parse_switch, False)


def retry() -> bool:
    return _read("RAYDBG_RETRY", formats.parse_switch, False)


def watch() -> bool:
    return _read("RAYDBG_WATCH", formats.parse_switch, False)


def allows_rank(rank: int | None) -> bool:
    """Whether RAYDBG_RANKS lets this rank pause. A process with no rank, such as a driver, may always pause."""
    ranges = _read("RAYDBG_RANKS", formats.parse_ranks, None)
    return ranges is None or rank is None or any(rank in ranks for ranks in ranges)


def max_pauses(rank: int | None) -> int:
    """The cap on pauses, or 0 for none.

    Ranks have none by default, since a rank that passed a breakpoint would only wait for the rest.
    """
    return _read("RAYDBG_MAX_PAUSES", formats.parse_count, DEFAULT_MAX_PAUSES if rank is None else 0)
