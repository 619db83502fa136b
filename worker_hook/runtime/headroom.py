"""Raises the recursion limit while a thread that is deep in its stack is stopped, so that a pause has room."""

import sys

_FRAMES = 1000
_borrowers: "list[object]" = []
_jobs_limit: "list[int]" = []  # Empty unless the limit is raised.


class Headroom:
    def __enter__(self) -> None:
        limit = _jobs_limit[0] if _jobs_limit else sys.getrecursionlimit()
        try:
            sys._getframe(limit // 3)  # Before Python 3.12, calls through C count too, and have no frames.
        except ValueError:
            return
        _borrowers.append(self)
        _jobs_limit[:] = [limit]
        sys.setrecursionlimit(limit + _FRAMES)

    def __exit__(self, *_: object) -> None:
        if self in _borrowers:
            _borrowers.remove(self)
            restore_limit()


def restore_limit() -> None:
    if _borrowers:
        return
    for limit in list(_jobs_limit):
        try:
            if sys.getrecursionlimit() == limit + _FRAMES:
                sys.setrecursionlimit(limit)
        except RecursionError:  # Python 3.9 refuses within 50 frames of it. The link thread calls this again.
            return
        _jobs_limit.clear()
