"""Whether an error that nothing catches should pause: for RAYDBG_POST_MORTEM, or for an editor's "uncaught" filter."""

from __future__ import annotations

from . import settings
from .fork import PerProcess

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

installers: list[Callable[[], None]] = []  # The top layer's: they put the hooks for such errors in place.
_editors: PerProcess[list[str]] = PerProcess(list)


def is_wanted() -> bool:
    return bool(_editors.value) or settings.post_mortem()


def editor() -> str | None:
    """The one that such a pause is for, unless the job itself has asked for it."""
    return None if settings.post_mortem() else next(iter(_editors.value), None)


def want_for(editors: list[str]) -> None:
    """These, and no others."""
    for install in installers if editors and not _editors.value else ():
        install()
    _editors.value = editors
