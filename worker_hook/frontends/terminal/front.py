"""What the pdb back end is given: the prompt that it talks through, and the steps that leave the process."""

from __future__ import annotations

from typing import Protocol

from ....protocol.codec import Message
from ....protocol.ls_entry import Entry
from .transcript import Transcript

PROMPTS = "prompts"  # The owner of breakpoints. As in pdb, all the prompts of a process share theirs, and the numbers.


class Prompt(Protocol):
    """The prompt, as commands see it. They call it on the stopped thread."""

    transcript: Transcript

    @property
    def interactive(self) -> bool:
        """Whether a person reads the output, not a script."""

    def ask(self, text: str, kind: str = "text") -> str:
        """Read a line. Raises EOFError if the user leaves, or something else needs the thread."""

    def send(self, message: Message) -> None:
        """Send bulk data, at the pace that the client reads it."""

    def follow(self, selector: str) -> None:
        """Tell the client that the next stop will be another entry, which this selector matches."""

    def leave(self, reason: str) -> None:
        """End the session. The thread stays stopped."""


class RemoteSteps(Protocol):
    """Each method arranges a stop in another process and returns a selector for it, or raises RaydbgError."""

    def into_next_call(self, entry: Entry) -> str: ...
    def out_to_caller(self, entry: Entry) -> str: ...
