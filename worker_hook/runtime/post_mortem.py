"""Whether an error that nothing catches should pause: for RAYDBG_POST_MORTEM, or for an editor's "uncaught" filter."""

from __future__ import annotations

from . import settings
from .fork import PerProcess

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

installers: list[Callable[[], None]] = []  # From the top layer: they put the hooks for such errors in place.
_editors: PerProcess[list[str]] = PerProcess(list)


def is_wanted() -> bool:
    return bool(_editors.value) or settings.post_mortem()


def editor() -> str | None:
    """The editor that such a pause is for, unless the job itself has asked for the pause."""
    return None if settings.post_mortem() else next(iter(_editors.value), None)


def want_for(editors: list[str]) -> None:
    """Set the whole list of editors that want uncaught errors to pause."""
    if editors and not _editors.value:
        for install in installers:
            install()
    _editors.value = editors
