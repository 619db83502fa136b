"""Tells what looks like a credential, by its name or by its form. docs/crashed.md says how far that goes."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from typing import Any

MASK = "<credential>"
_SHORTEST = 8  # A shorter secret is not searched for, since ordinary words would match.
_MOST_KNOWN = 200
_SURELY = re.compile(
    r"(^|_)(pass(word|wd|phrase)s?|secrets?|credentials?|creds|authorization|auth|cookies?"
    r"|(api|access|private|secret|account|signing|encryption|auth)_?keys?)(_|$)|(password|secret|apikey)$"
)
_ABOUT_ONE = re.compile(r"_(file|path|dir|name|env|var|len|length|count|type|mode|required|enabled)$")
_TOKEN = re.compile(r"(^|_)(token|pat|pwd|dsn)$")
_WORD_OF_A_TEXT = re.compile(r"(eos|bos|pad|unk|sep|cls|mask|next|last|first|prev|new|stop|end|start|image)_token$")
_MADE_UP = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.-]{20,}")
# Each starts with a literal or a small set, which is what makes a search through megabytes quick.
_FORMS = re.compile(
    r"hf_[A-Za-z0-9]{20,}|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|wandb_v1_\w{20,}"
    r"|sk-(?<![A-Za-z0-9]sk-)[\w-]{20,}|xox[abprs]-[\w-]{10,}|AKIA[0-9A-Z]{16}|ASIA[0-9A-Z]{16}|AIza[\w-]{30,}"
    r"|eyJ[\w-]{8,200}\.eyJ[\w-]{8,}\.[\w-]*|Bearer [\w.~+/=-]{16,}|raydbg://[^\s@]{16,200}@"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*|://[^\s/:@]{0,200}:[^\s/@{}]{1,200}@"
)
_SETTING = re.compile(r"(?i)(?:password|passwd|secret|[_-]token|api[_-]?key|signature)=([^\s&;,'\"{}()]{4,})")
_ASSIGNMENT = re.compile(r"""(\w{1,60})["']?\]?(?:: *str)? *[:=] *[rb]?(["'])([^"'\n]{1,2000})\2""")


class Credentials:
    """It remembers those that it has met under a telling name, and finds them again under any other."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        for name, text in list(os.environ.items()):
            if name not in ("PWD", "OLDPWD") and not text.startswith("/"):
                self.is_named_as_one(name, text)

    def is_named_as_one(self, name: str, value: object) -> bool:
        if not (sign := _sign_in(name)):
            return False
        if (text := _text_of(value)) is None:
            return sign == "surely" and not callable(value) and type(value) is not type(os)
        is_one = {"surely": bool(text), "token": bool(text), "bare": len(text) >= _SHORTEST and text[0] not in "<[/"}
        if not is_one.get(sign, _MADE_UP.fullmatch(text)):
            return False
        if len(text) >= _SHORTEST and len(self._known) < _MOST_KNOWN:
            self._known.add(text)
        return True

    def are_in(self, text: str) -> bool:
        return bool(any(each in text for each in self._known) or _FORMS.search(text) or _settings_in(text))

    def masked(self, text: str) -> str:
        """The lines keep their numbers."""
        for each in sorted(self._known, key=len, reverse=True):
            text = text.replace(each, MASK + "\n" * each.count("\n"))
        return _FORMS.sub(lambda found: MASK + "\n" * found[0].count("\n"), text)

    def masked_message(self, text: str) -> str:
        return _SETTING.sub(lambda found: found[0].removesuffix(found[1]) + MASK, self.masked_source(text))

    def masked_source(self, text: str) -> str:
        def mask(found: re.Match[str]) -> str:
            is_one = self.is_named_as_one(found[1], found[3])
            return f"{found[0][: found.start(3) - found.start()]}{MASK}{found[2]}" if is_one else found[0]

        lines = (_ASSIGNMENT.sub(mask, each) if _may_name_one(each) else each for each in text.split("\n"))
        return self.masked("\n".join(lines))


def is_option_for_one(word: str) -> bool:
    """As `--password` is in a command line."""
    return word.startswith("-") and "=" not in word and _sign_in(word.lstrip("-")) in ("surely", "token", "bare")


@lru_cache(maxsize=4096)
def _sign_in(name: str) -> str:
    """How strongly a name suggests one. Language models have harmless tokens, and dicts harmless keys."""
    words = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name[:100]).lower()).strip("_")
    if _ABOUT_ONE.search(words) or _WORD_OF_A_TEXT.search(words) or " " in name:
        return ""
    if _SURELY.search(words):
        return "surely"
    if _TOKEN.search(words):
        return "token" if "_" in words else "bare"
    return "key" if words.endswith("_key") else ""


def _text_of(value: Any) -> str | None:
    if issubclass(type(value), str):
        return str.__getitem__(value, slice(10_000))
    return bytes.__getitem__(value, slice(10_000)).decode("latin-1") if issubclass(type(value), bytes) else None


def _settings_in(text: str) -> bool:
    return "=" in text and _may_name_one(text) and _SETTING.search(text) is not None


def _may_name_one(text: str) -> bool:
    lower = text.lower()
    return any(each in lower for each in ("pass", "secret", "token", "key", "auth", "cred", "cookie", "pwd", "signa"))
