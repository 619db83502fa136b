"""Tells what looks like a credential, by its name or by its form. docs/snapshots.md says how far that goes."""

from __future__ import annotations

import itertools
import os
import re
from functools import lru_cache
from typing import Any

MASK = "<credential>"
_MOST_KNOWN = 200
# What a name ends in. The first says so whatever the value is, and the second where that is text.
_SURELY = re.compile(
    r"(password|passwd|passphrase|secret|credential|(^|_)(cred|authorization|auth|cookie)"
    r"|(api|access|private|secret|account|signing|encryption|auth)_?key)s?(_(b64|hash|str|value|\d+))?$"
)
_IF_TEXT = re.compile(
    r"(^|_)(hub|hf|auth|access|api|refresh|bearer|session|secret|git\w*|gh|slack|wandb|bot|csrf)_?token$|_(pass|pwd|pat)$"
)
# Language models have harmless tokens, and dicts harmless keys. Under those names, a text must look made up.
_MADE_UP = {
    "token": re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.:-]{8,}|[\w+/=.:-]{24,}"),
    "key": re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+/=-]{20,}"),
}
_NO_WORD = re.compile(r"(?s)(?=.*\d).{8,}|.{16,}")  # Only such a secret is searched for in other texts.
# Each starts with a literal or a small set, which is what makes a search through megabytes quick.
_FORMS = re.compile(
    r"hf_[A-Za-z0-9]{20,}|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|wandb_v1_\w{20,}"
    r"|sk-(?<![A-Za-z0-9]sk-)[\w-]{20,}|xox[abprs]-[\w-]{10,}|AKIA[0-9A-Z]{16}|ASIA[0-9A-Z]{16}|AIza[\w-]{30,}"
    r"|eyJ[\w-]{8,200}\.eyJ[\w-]{8,}\.[\w-]*|Bearer [\w.~+/=-]{16,}|raydbg://[^\s@]{16,200}@"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*|://[^\s/:@]{0,200}:[^\s/@{}]{1,200}@"
)
# In both, the name is the first group, and the value the last.
_SETTING = re.compile(
    r"""(?<![\w-])(--[\w-]{1,60}(?= )|[\w-]{1,60}(?=["']? ?[:=]))["']? ?[:=]? ?["']?(?:Basic )?([^\s&;,'"{}()<$]{4,})"""
)
_ASSIGNMENT = re.compile(
    r"""(?:(?:environ\.\w+|getenv|add_argument|option)\(["']|(?<![\w-]))([\w-]{1,60})"""
    r"""(?:["']?\]?(?:: *str)? *[:=]|["'],(?:[^()]{0,80}default *=)?) *[rb]?(?:\"{3}|'{3}|["'])([^"'\n]{1,2000})"""
)


class Credentials:
    """It remembers those that it has met under a telling name, and finds them again under any other."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        for name, text in list(os.environ.items()):
            if name not in ("PWD", "OLDPWD") and not text.startswith("/"):
                self.is_named_as_one(name, text)

    def is_named_as_one(self, name: str, value: Any) -> bool:
        if not (sign := _sign_in(name)):
            return False
        if (text := _text_of(value)) is not None:
            is_one = bool(_MADE_UP[sign].fullmatch(text) if sign in _MADE_UP else text)
        else:
            is_one = sign == "surely" and not callable(value) and type(value) is not type(os)
        for each in _texts_in(value) if is_one else ():
            if len(self._known) < _MOST_KNOWN and _NO_WORD.fullmatch(each):
                self._known.add(each)
        return is_one

    def note_those_in(self, source: str) -> None:
        self._masked_by(_ASSIGNMENT, source)

    def are_in(self, text: str) -> bool:
        is_known = any(each in text for each in self._known)
        return is_known or _FORMS.search(text) is not None or self._masked_by(_SETTING, text) != text

    def masked_message(self, text: str) -> str:
        return self.masked_source(self._masked_by(_SETTING, text))

    def masked_source(self, text: str) -> str:
        """The lines keep their numbers."""
        text = self._masked_by(_ASSIGNMENT, text)
        for each in sorted(self._known, key=len, reverse=True):
            text = text.replace(each, MASK + "\n" * each.count("\n"))
        return _FORMS.sub(lambda found: MASK + "\n" * found[0].count("\n"), text)

    def _masked_by(self, pattern: re.Pattern[str], text: str) -> str:
        def mask(found: re.Match[str]) -> str:
            is_in_a_list = found.start() == found.start(1) and found[0][len(found[1]) + 1 :][:1] == ","
            is_one = not is_in_a_list and self.is_named_as_one(found[1], found[2])
            return found[0].removesuffix(found[2]) + MASK if is_one else found[0]

        if not _may_name_one(text):
            return text
        return "\n".join(pattern.sub(mask, each) if _may_name_one(each) else each for each in text.split("\n"))


def is_option_for_one(word: str) -> bool:
    """As `--password` is in a command line."""
    return word.startswith("-") and "=" not in word and _sign_in(word.lstrip("-")) in ("surely", "text", "token")


@lru_cache(maxsize=4096)
def _sign_in(name: str) -> str:
    """How strongly a name suggests one."""
    words = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name[-100:]).lower()).strip("_")
    if " " in name:
        return ""
    if _SURELY.search(words) or _IF_TEXT.search(words):
        return "surely" if _SURELY.search(words) else "text"
    return last if (last := words.rpartition("_")[2]) in _MADE_UP and words != "key" else ""


def _texts_in(value: Any) -> list[str]:
    """Itself, or what a plain container holds."""
    kind = type(value)
    parts = dict.values(value) if kind is dict else value if kind is list or kind is tuple else [value]
    return list(filter(None, map(_text_of, list(itertools.islice(parts, _MOST_KNOWN)))))


def _text_of(value: Any) -> str | None:
    if issubclass(type(value), str):
        return str.__getitem__(value, slice(10_000))
    return bytes.__getitem__(value, slice(10_000)).decode("latin-1") if issubclass(type(value), bytes) else None


def _may_name_one(text: str) -> bool:
    lower = text.lower()
    return any(each in lower for each in ("pass", "secret", "token", "key", "auth", "cred", "cookie", "pwd", "_pat"))
