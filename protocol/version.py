"""This release's number, and the version of the protocol that it speaks."""

__version__ = "0.3.0"

# Both ends of a link, a pipe or a wake socket must have the same. Raise it with each release that changes a message.
PROTOCOL_VERSION = 2


def describe_mismatch(other_side: str, their_version: int) -> str:
    """The one refusal for a peer that speaks another version."""
    return (
        f"{other_side} speaks version {their_version} of raydbg's protocol, and this side version {PROTOCOL_VERSION}; "
        "install the same raydbg on both"
    )
