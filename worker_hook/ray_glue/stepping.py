"""`remote` has an actor call `_trap_in_actor`, so that the actor stops in its next call."""

from ..hooks.boot import trap_in_actor as _trap_in_actor

__all__ = ["_trap_in_actor"]
