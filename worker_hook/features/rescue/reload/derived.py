"""Names what was made from a function's old code, and so does not change with it."""

from __future__ import annotations

from ....integrations.torch import scripting_adapter
from ..retry import rewriting
from .signatures import Definition

_CACHES = {"cache", "cached_property", "lru_cache"}


def what_is_kept(name: str, definition: Definition | None) -> str:
    decorators = rewriting.decorators_of(definition)
    if decorators & _CACHES:
        return f"the results that {name} has cached already"
    if decorators & {"script", *rewriting.TRANSLATORS} or scripting_adapter.has_copy_of(name):
        return f"the compiled copy of {name}, which keeps the old code"
    return ""
