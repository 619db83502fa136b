"""Names our functions to another node, by the module paths that every release keeps in `ray_glue/`."""

from __future__ import annotations

from typing import Any, NamedTuple

from ...support import job


class ByPath(NamedTuple):
    """Unpickles as the function at this path."""

    path: str

    def __reduce__(self) -> tuple[Any, ...]:
        return job.load("pkgutil").resolve_name, (self.path,)


PUBLISH = ByPath("raydbg.worker_hook.ray_glue.locate:_publish")
TRAP_IN_ACTOR = ByPath("raydbg.worker_hook.ray_glue.stepping:_trap_in_actor")
