"""Names the usual reasons for which a variable holds too much."""

from __future__ import annotations

from ..formats import count, format_size
from .report import HOST, OBJECT_STORE, Holder

_MANY_GRAPHS = 8
_CACHES = ("dict", "defaultdict", "OrderedDict", "_lru_cache_wrapper")


def is_variable(holder: Holder) -> bool:
    return not holder.path.startswith("(")


def rate(bytes_per_second: float) -> str:
    return f"{format_size(bytes_per_second)}/s"


def size_of(holder: Holder) -> str:
    if holder.is_partial:
        return f"at least {format_size(holder.bytes)}"
    return ("about " if holder.is_estimate else "") + format_size(holder.bytes)


def scope_of(holder: Holder) -> str:
    """Such as "in main". Empty for a global or an actor."""
    thread = f" of the thread {holder.thread}" if holder.thread else ""
    return f"in {holder.function}{thread}" if holder.function else ""


def statement(holder: Holder) -> str:
    """Such as "`cache` holds 9.5 GB and grows by 25.0 MB/s"."""
    scope = f" {scope_of(holder)}".rstrip()
    place = {HOST: "", OBJECT_STORE: " in Ray's object store"}.get(holder.place, f" on {holder.place}")
    growth = f" and grows by {rate(holder.growth_per_second)}" if holder.growth_per_second else ""
    return f"`{holder.path}`{scope} holds {size_of(holder)}{place}{growth}"


def mistake_in(holder: Holder) -> str:
    """Sentences on what the holder keeps that is seldom meant, and what to do. Or else empty."""
    if holder.is_running_sum:
        return "It is a running sum that keeps the autograd graph of every term. Add `loss.item()` instead."
    if holder.in_tracebacks > holder.bytes / 2:
        return (
            "It keeps an exception's traceback, whose frames keep all their variables alive. "
            "Keep `traceback.format_exc()` or `repr(error)` instead."
        )
    if holder.graphs >= _MANY_GRAPHS:
        tensors = count(holder.graphs, "tensor")
        return f"It keeps {tensors} with their autograd graphs. Keep `.item()` or `.detach()` of each instead."
    return ""


def why_it_grows(holder: Holder) -> str:
    if holder.room is not None:
        return f"It is only filling up, and will stop at about {format_size(holder.bytes + holder.room)}."
    if mistake := mistake_in(holder):
        return mistake
    if holder.place == OBJECT_STORE:
        return "Ray pins each object while a reference to it, or an array that was read from it, is kept."
    if holder.in_shared_memory > holder.bytes / 2:
        return "Its data is in /dev/shm, as that of a DataLoader's batches is. Keep a `.clone()` of what you need."
    kind, _, length = holder.what.rpartition(" of ")
    if kind in _CACHES:
        return f"It is a cache of {length} entries that only grew. Give it a bound."
    if length.replace(",", "").isdecimal():
        return f"It is a {kind} of {length} items that only grew."
    return ""
