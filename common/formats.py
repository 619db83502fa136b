"""Durations, switches and rank lists, as people type them and as raydbg prints them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from . import limits
from .errors import BadInput

_NEVER = {"never", "none", "inf", "infinite", "infinity", "forever", "unlimited", "off"}
_UNITS = {
    name: seconds
    for names, seconds in (
        ("ms msec", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
    )
    for name in names.split()
}
_SHORTEST_SAMPLE, _LONGEST_SAMPLE = 0.1, 300.0
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)"
_SWITCHES = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "on"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", "off", ""), False),
}
_OFF_WORDS = ("never", "none", "null", "nil", "nothing", "nowhere", "disable", "disabled", "skip", "-1", "/dev/null")
_ON_WORDS = ("", "always", "all", "auto", "default", "enable", "enabled")


def unwrap(text: str) -> str:
    """Drop what copying and editors put around a value: a BOM, white space and quotes."""
    return text.lstrip("\ufeff").strip().strip("'\"`\u2018\u2019\u201c\u201d").strip()


def parse_duration(text: str) -> float:
    """The duration in seconds, or infinity for `never`."""
    word = unwrap(text).lower()
    if word in _NEVER:
        return math.inf
    if re.fullmatch(_NUMBER, word):
        return float(word)
    if clock := re.fullmatch(r"(?:([0-9]{1,4})-)?([0-9]{1,4}):([0-5][0-9]):([0-5][0-9])", word):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return float(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
    part = rf"({_NUMBER})\s*([a-z]+)\s*"
    parts = re.findall(part, word)
    if parts and not re.sub(part, "", word) and all(unit in _UNITS for _, unit in parts):
        return sum(float(number) * _UNITS[unit] for number, unit in parts)
    raise BadInput(f"{text!r} is not a duration; write 90, 90s, 15m, 2h, 01:30:00 or never")


def check_sample(seconds: float, option: str = "--sample") -> None:
    if not _SHORTEST_SAMPLE <= seconds <= _LONGEST_SAMPLE:
        raise BadInput(f"{option} takes from {_SHORTEST_SAMPLE:g}s to {_LONGEST_SAMPLE / 60:g}m, such as 5s")


def checked_max_chars(number: int) -> int:
    if not 0 < number <= limits.MOST_CHARS:
        raise BadInput(
            f"--max-chars goes from 1 to {limits.MOST_CHARS:,}; for more, use `save EXPR FILE` at the prompt"
        )
    return number


def format_duration(seconds: float) -> str:
    whole = max(0, round(seconds))
    for size, unit, small_size, small_unit in (
        (86400, "d", 3600, "h"),
        (3600, "h", 60, "m"),
        (60, "m", 1, "s"),
    ):
        if whole >= size:
            rest = whole % size // small_size
            return f"{whole // size}{unit}" + (f"{rest}{small_unit}" if rest else "")
    return f"{whole}s"


def parse_switch(text: str) -> bool:
    word = unwrap(text).lower()
    if word not in _SWITCHES:
        raise BadInput(f"{text!r} is neither on nor off; write 1 or 0")
    return _SWITCHES[word]


def switch_or_folder(text: str) -> bool | str:
    """Parse a setting that is a switch or a folder, and on by default. `never` is a switch; `./never` is a folder."""
    word = unwrap(text).lower()
    if word in _OFF_WORDS or (word and word in _SWITCHES):
        return _SWITCHES.get(word, False)
    return word in _ON_WORDS or unwrap(text)


def parse_size(text: str) -> int:
    """The size in bytes. As for Slurm, each letter stands for a power of 1,024."""
    word = unwrap(text).lower()
    if word in ("unlimited", "inf", "infinite", "infinity"):
        return 1 << 60
    if not (found := re.fullmatch(rf"({_NUMBER}) *(?:([kmgt])(?:i?b)?|b|bytes)?", word)):
        raise BadInput(f"{text!r} is not a size; write 500M, 2G or 0")
    return int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))


def parse_count(text: str) -> int:
    """A whole number; 0 for `none` and its like."""
    word = unwrap(text).lower()
    if word in _NEVER:
        return 0
    if not re.fullmatch(r"[0-9]{1,9}", word):
        raise BadInput(f"{text!r} is not a count; write a whole number, or none")
    return int(word)


def parse_ranks(text: str) -> list[range]:
    word = unwrap(text).lower().strip("[](){}")
    if word in ("all", "*"):
        return [range(limits.RANK + 1)]
    ranges = []
    for part in re.split(r"[,;\s]+", re.sub(r" ?(-|\u2013|\.\.) ?", "-", " ".join(word.split())).strip(",; ")):
        found = re.fullmatch(r"([0-9]{1,8})(?:-([0-9]{1,8}))?", part)
        if not found or not int(found[1]) <= int(found[2] or found[1]) <= limits.RANK:
            raise BadInput(f"{text!r} is not a list of ranks; write it like 0,4-7")
        ranges.append(range(int(found[1]), int(found[2] or found[1]) + 1))
    return ranges


def format_ranges(ranges: Iterable[range]) -> str:
    merged: list[list[int]] = []
    for span in sorted(filter(None, ranges), key=lambda span: span.start):
        if merged and span.start <= merged[-1][1] + 1:
            merged[-1][1] = max(merged[-1][1], span[-1])
        else:
            merged.append([span.start, span[-1]])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in merged)


def format_ranks(ranks: Iterable[int | None]) -> str:
    return format_ranges(range(rank, rank + 1) for rank in ranks if rank is not None)


def name_ranks(ranks: str) -> str:
    return f"rank {ranks}" if ranks.isdigit() else f"ranks {ranks}"


def count(number: int, noun: str) -> str:
    if number == 1:
        return f"{number:,} {noun}"
    ending = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


def format_size(size: float) -> str:
    """A number of bytes, such as "9.5 GB". Each unit is a thousand of the one before."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(size) >= 0.9995 * scale:
            return f"{size / scale:.{1 if abs(size) < 99.95 * scale else 0}f} {unit}"
    return f"{size:.0f} B"
