"""For an idle or new worker of Ray's, which no client has listed. It loads nothing unless the job has a reload."""

from __future__ import annotations

from ....integrations.ray import reloads_key


def catch_up() -> None:
    if text := reloads_key.get():
        from . import later

        later.take_up(text)
