"""Finds the credentials of one process. It remembers each that it has met, and finds that again under any name."""

from __future__ import annotations

import bisect
import itertools
import os
import re
import sys
from _blake2 import blake2b

from ....common import credential_rules as rules
from ...cpython import variables
from ...runtime import job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import FrameType
    from typing import Any

    from ....common.credential_rules import Span

_MOST_KNOWN, _LONGEST_NAME, _LONGEST_VALUE = 200, 100, 10_000
_MOST_FRAMES = 50
_ARRAYS = (("numpy", "ndarray"), ("numpy", "generic"), ("torch", "Tensor"))
_UNUSUAL = r"(?s)(?!/)((?=.*\d).{8,}|.{16,})"  # Only such a secret is searched for in other texts.


class Credentials:
    def __init__(self) -> None:
        self._known: set[str] = set()
        for name, text in list(os.environ.items()):
            self.is_named_as_one(name, text)
        self.places_in(command_line(), is_sequence=True)

    @property
    def number_known(self) -> int:
        return len(self._known)

    def is_named_as_one(self, name: str, value: Any) -> bool:
        if not (meaning := rules.meaning_of(name[-_LONGEST_NAME:])):
            return False
        if (text := text_of(value)) is not None:
            is_credential = rules.fits(meaning, text)
        else:
            is_data = type(value) is float or any(issubclass(type(value), job.peek(*kind) or ()) for kind in _ARRAYS)
            is_credential = meaning == rules.ANY_VALUE and not (is_data or callable(value) or type(value) is type(os))
            if meaning == rules.IF_RANDOM:  # As under `openai_keys`.
                for part in _texts_in(value):
                    if rules.fits(meaning, part):
                        self._remember(part)
        if is_credential:
            for part in _texts_in(value):
                self._remember(part)
        return is_credential

    def note_those_in(self, source: str) -> None:
        self._spans_in(source, is_source=True)

    def digests(self) -> list[bytes]:
        """Digests of the known credentials, so that another process can mask them without being told them."""
        return list(map(_digest, self._known))

    def note_literals_in(self, source: str, digests: list[bytes]) -> None:
        literals = re.findall(r"""(?=["']([^"'\n]{8,2000})["'])""", source) if digests else ()
        self._known.update(text for text in literals if _digest(text) in digests)

    def are_in(self, text: str) -> bool:
        return bool(self._spans_in(text))

    def places_in(self, texts: list[str], *, is_sequence: bool) -> set[int]:
        """The indexes of the texts with a credential. In a sequence, such as a command, an item may name the next."""
        spans = self._spans_in((rules.NEXT_ITEM if is_sequence else rules.UNRELATED).join(texts))
        ends = list(itertools.accumulate(len(text) + 1 for text in texts)) if spans else []
        places: set[int] = set()
        for start, end in spans:
            places.update(range(bisect.bisect_right(ends, start), bisect.bisect_right(ends, end - 1) + 1))
        return places

    def masked(self, text: str, *, is_source: bool = False) -> str:
        """The text with its credentials masked. The lines keep their numbers."""
        return rules.masked(text, self._spans_in(text, is_source=is_source))

    def _spans_in(self, text: str, *, is_source: bool = False) -> list[Span]:
        spans = list(rules.spans_in(text, is_source=is_source))
        for start, end in spans[:_MOST_KNOWN]:
            self._remember(text[start:end])
        for known in filter(text.__contains__, self._known):
            start = text.find(known)
            while start >= 0:
                spans.append((start, start + len(known)))
                start = text.find(known, start + len(known))
        return spans

    def _remember(self, secret: str) -> None:
        """Remember a secret. Of a header such as "Token 1a2b", the last word may appear elsewhere alone."""
        for text in {secret, secret.rpartition(" ")[2]}:
            if len(self._known) < _MOST_KNOWN and re.fullmatch(_UNUSUAL, text):
                self._known.add(text)


def masked(text: str, stack: Sequence[FrameType] = ()) -> str:
    """The text without the credentials of the environment, or of these frames' variables."""
    credentials = Credentials()
    for frame in stack[-_MOST_FRAMES:]:
        for name, value in list(variables.read(frame).items()):
            named = list(itertools.islice(dict.items(value), _MOST_KNOWN)) if type(value) is dict else []
            for key, part in [(name, value), *named]:
                credentials.is_named_as_one(text_of(key) or "", part)
    return credentials.masked(text)


def command_line() -> list[str]:
    words = getattr(sys, "argv", None)
    return [word[:_LONGEST_VALUE] for word in words[:200] if type(word) is str] if type(words) is list else []


def text_of(value: Any) -> str | None:
    """The start of a string or of bytes, and None for any other value."""
    if issubclass(type(value), str):
        return str.__getitem__(value, slice(_LONGEST_VALUE))
    for kind in (bytes, bytearray):
        if issubclass(type(value), kind):
            return kind.__getitem__(value, slice(_LONGEST_VALUE)).decode("latin-1")
    return None


def _texts_in(value: Any) -> list[str]:
    """The value as a text, or the texts that a plain container holds."""
    kind = type(value)
    if kind is dict:
        parts: Any = dict.values(value)
    elif kind is list or kind is tuple:
        parts = value
    else:
        parts = [value]
    return list(filter(None, map(text_of, list(itertools.islice(parts, _MOST_KNOWN)))))


def _digest(text: str) -> bytes:
    return blake2b(text.encode("utf-8", "replace"), digest_size=4).digest()
