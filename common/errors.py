"""Errors that a user sees. Each text says what happened, then what to do."""


class RaydbgError(Exception):
    """The request failed, or nothing matched."""

    exit_status = 1


class BadInput(RaydbgError, ValueError):
    """Something that the user typed cannot be understood."""

    exit_status = 2


class Unreachable(RaydbgError):
    """No broker was reached, or it refused. `hop` names the step that failed."""

    exit_status = 3

    def __init__(self, text: str, hop: str = "record") -> None:
        super().__init__(text)
        self.hop = hop


class ProtocolError(RaydbgError):
    """The peer broke the protocol. The link cannot go on."""
