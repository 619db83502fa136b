"""Whether an error that nothing catches should pause: for RAYDBG_POST_MORTEM, or for an editor's "uncaught" filter."""

from __future__ import annotations

from . import settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

installers: list[Callable[[], None]] = []  # The top layer's: they put the hooks for such errors in place.
_editors: list[str] = []


def is_wanted() -> bool:
    return bool(_editors) or settings.post_mortem()


def editor() -> str | None:
    """The one that such a pause is for, unless the job itself has asked for it."""
    return None if settings.post_mortem() else next(iter(_editors), None)


def want_for(editors: list[str]) -> None:
    """These, and no others."""
    for install in installers if editors and not _editors else ():
        install()
    _editors[:] = editors
