"""Selectors: the words by which a user names entries."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable
from typing import Callable

from ..common import limits
from ..common.errors import BadInput
from ..common.formats import parse_ranks, unwrap
from . import jobs
from .ls_entry import ID_ALPHABET, PROCESS_ID_LENGTH, Entry

# How well a selector fits an entry. Only the best fit that occurs counts, so an id beats a name, and a
# name beats the start of an id.
_NO, _PREFIX, _NAME, _EXACT = range(4)
_FIELDS = ("id", "name", "state", "reason", "host", "pid", "thread", "function", "file", "process")
_RAY_IDS = ("ray.task_id", "ray.actor_id")
_SHORTEST_RAY_ID = 8
_BEFORE_A_KEY = re.compile(r"(?<=[^=, ]) ?[, ] ?(?=[\w.\-/]{1,100} ?=)")


class Selector:
    def __init__(self, text: str | None) -> None:
        self.text = "all" if text is None else unwrap(text)
        if not self.text:
            raise BadInput("the selector is empty; give an id, a name, file.py:42, key=value or all")
        if len(self.text) > limits.SELECTOR_CHARS:
            raise BadInput(f"a selector has at most {limits.SELECTOR_CHARS} characters; use a range or a glob")
        self.may_be_id = len(self.text) <= PROCESS_ID_LENGTH and all(char in ID_ALPHABET for char in self.text.lower())
        self.parts = _BEFORE_A_KEY.split(self.text)  # An entry must match them all.
        fits = list(map(_fit_for, self.parts))
        self._fit = fits[0]
        if len(fits) > 1:
            # A value may itself look like several parts, as a trial's name "lr=0.1,depth=2" does.
            key, _, value = (part.strip() for part in self.text.partition("="))
            is_whole = _glob(value)

            def as_one(entry: Entry) -> int:
                return _NAME if entry.name == self.text or any(map(is_whole, _values(entry, key))) else _NO

            self._fit = lambda entry: min(fit(entry) for fit in fits) or as_one(entry)

    def only(self, key: str) -> Selector | None:
        """The part of this selector that has this key, such as job."""
        return next((Selector(part) for part in self.parts if part.partition("=")[0].strip().lower() == key), None)

    def matches(self, entry: Entry) -> bool:
        return bool(self._fit(entry))

    def choose(self, entries: Iterable[Entry]) -> list[Entry]:
        fits = [(fit, entry) for entry in entries if (fit := self._fit(entry))]
        best = max((fit for fit, _ in fits), default=_NO)
        return [entry for fit, entry in fits if fit == best]

    def is_ambiguous(self, chosen: list[Entry]) -> bool:
        """Whether these were chosen by the start of an id that more than one has."""
        return len(chosen) > 1 and self._fit(chosen[0]) == _PREFIX


def _fit_for(text: str) -> Callable[[Entry], int]:
    test = _compile(text)
    if test is None:
        return _by_word(text)
    return lambda entry: _NAME if test(entry) else _NO


def _compile(text: str) -> Callable[[Entry], bool] | None:
    """A test of entries for one part of a selector. None for a bare word, which may be a name or an id."""
    if text.lower() == "all":
        return lambda entry: True
    if pair := re.fullmatch(r"([\w.\-/]+) *= *(.*)", text, re.DOTALL):
        return _by_key(pair[1], pair[2])
    if place := re.fullmatch(r"(.+):([0-9]{1,9})", text):
        in_file, line = _in_file(place[1]), int(place[2])
        return lambda entry: (entry.line == line and in_file(entry)) or entry.name == text
    return None


def _glob(pattern: str) -> Callable[[str], bool]:
    try:
        match = re.compile(fnmatch.translate(pattern)).match
    except re.error:
        return pattern.__eq__
    return lambda value: value == pattern or match(value) is not None


def _in_file(path: str) -> Callable[[Entry], bool]:
    path = path.removeprefix("./")
    whole, tail = _glob(path), _glob("*/" + path)
    return lambda entry: whole(entry.file) or tail(entry.file) or entry.file.endswith("/" + path)


def _by_key(key: str, value: str) -> Callable[[Entry], bool]:
    if not value:
        raise BadInput(f"the selector {key}= has no value; write it like rank=0-3 or host=n2")
    field = key.lower()
    if field in ("rank", "ranks"):
        ranges = parse_ranks(value)
        return lambda entry: entry.rank is not None and any(entry.rank in span for span in ranges)
    if field == "file":
        return _in_file(value)
    globs = [_glob(pattern) for pattern in {value, *(part.strip() for part in value.split(","))}]
    return lambda entry: any(glob(text) for text in _values(entry, key) for glob in globs)


def _values(entry: Entry, key: str) -> list[str]:
    field = key.lower()
    if field == "job":
        return jobs.selecting_ids(entry)
    if field in ("host", "node"):
        return [entry.host, entry.host.partition(".")[0]]
    if field in _FIELDS:
        return [str(getattr(entry, field))]
    return [text for label, text in entry.labels.items() if key in (label, label.rpartition(".")[2])]


def _by_word(word: str) -> Callable[[Entry], int]:
    glob, lower = _glob(word), word.lower()
    in_file = _in_file(word) if word.endswith(".py") else None

    def fit(entry: Entry) -> int:
        ray_ids = [entry.labels[label] for label in _RAY_IDS if label in entry.labels]
        if lower in (entry.id, entry.process, *ray_ids):
            return _EXACT
        actor = (entry.labels.get("ray.actor_class"), entry.labels.get("ray.actor_name"))
        names = (entry.name, entry.function, entry.name.rpartition(".")[2], *actor)
        if any(name and glob(name) for name in names) or (in_file and in_file(entry)):
            return _NAME
        ids = [entry.id, *(ray_ids if len(lower) >= _SHORTEST_RAY_ID else ())]
        return _PREFIX if any(full_id.startswith(lower) for full_id in ids) else _NO

    return fit
