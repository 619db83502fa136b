"""Names our functions to another node, by their paths. Our isolated modules cannot be pickled by reference."""

from __future__ import annotations

from typing import Any, NamedTuple

from ...runtime import job


class ByPath(NamedTuple):
    """Unpickles as the function at this path."""

    path: str

    def __reduce__(self) -> tuple[Any, ...]:
        return job.load("pkgutil").resolve_name, (self.path,)


PUBLISH = ByPath("raydbg.worker_hook.integrations.ray.broker:publish")
TRAP_IN_ACTOR = ByPath("raydbg.worker_hook.startup.boot:trap_in_actor")
