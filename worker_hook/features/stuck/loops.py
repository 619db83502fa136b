"""Tells from its source whether a loop only sleeps and looks, and which file or port it looks at."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import socket
import time
from types import FrameType
from typing import Any, NamedTuple

from ....common.formats import format_duration
from ....common.text import clip
from ....protocol.features.stuck.samples import Loop
from ...core.inspection import frames
from ...runtime import libraries
from . import other_processes, static

# Calls that are no work, wherever in a loop they stand.
_NO_WORK = re.compile(
    r"sleep|wait|print|debug|info|warn(ing)?|error|log|flush|close|settimeout|socket|time|monotonic|min|max|len"
    r"|choice|randint|randrange"
)
_ASK_OF_AN_OBJECT = re.compile(r"is_alive|poll|done|ready|empty|full|qsize|is_set|locked")
_ASK_OF_A_FILE = re.compile(r"l?exists|is_?(file|dir)|l?stat|getsize|getmtime|access|i?glob|listdir|iterdir|open|mkdir")
_ASK_OF_A_PORT = ("connect", "connect_ex", "create_connection", "bind")
_URL = re.compile(r"https?://([\w.-]+):(\d{1,5})\b")


class Found(NamedTuple):
    loop: Loop
    holders: list[int]  # The pids that hold the file or the port that it looks at.
    asked: list[Any]  # The objects whose methods its tests call, as in `while thread.is_alive()`.


def around(stack: list[FrameType], trees: static.Trees) -> Found | None:
    """The innermost loop of these frames, of which the innermost comes first.

    A library's loop that has called the user's code, as a DataLoader's worker does, is at work and does not count.
    """
    for depth, frame in enumerate(stack):
        if frames.is_ours(frame) or _is_in_standard_library(frame):
            continue
        line = frames.line_of(frame)
        loops = [node for node in trees.nodes_of(frame) if isinstance(node, (ast.While, ast.For))]
        if inside := [node for node in loops if node.lineno <= line <= (node.body[-1].end_lineno or 0)]:
            has_called_back = not frames.is_users(frame) and any(map(frames.is_users, stack[:depth]))
            return None if has_called_back else _describe(inside[-1], frame)
    return None


def _is_in_standard_library(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return file.startswith(libraries.STANDARD_LIBRARY) and "-packages/" not in file


def _describe(node: ast.While | ast.For, frame: FrameType) -> Found:
    has_test = isinstance(node, ast.For) or not isinstance(node.test, ast.Constant)
    if not (has_test or any(isinstance(inner, (ast.Break, ast.Return)) for inner in ast.walk(node))):
        return Found(Loop(has_exit=False, only_looks=False, is_bare=_do_no_work(node.body, set())), [], [])
    tests = [
        part for inner in ast.walk(node) if isinstance(inner, (ast.If, ast.While)) for part in ast.walk(inner.test)
    ]
    tested = {ast.unparse(part) for part in tests if isinstance(part, (ast.Name, ast.Attribute))}
    loop = Loop(True, not frames.is_users(frame) or _do_no_work(node.body, tested), _do_no_work(node.body, set()))
    if isinstance(node, ast.While) and has_test:
        loop.condition = clip(ast.unparse(node.test), 80)
    loop.target, holders = _target_of(node, frame)
    if isinstance(node, ast.For) and not loop.target:  # Unlike a loop of retries, it goes through items.
        loop.only_looks = False
    methods = [part.func for part in tests if isinstance(part, ast.Call) and isinstance(part.func, ast.Attribute)]
    asked = [static.value_of(method.value, frame) for method in methods if _ASK_OF_AN_OBJECT.fullmatch(method.attr)]
    return Found(loop, holders, [value for value in asked if value is not static.UNKNOWN])


def _do_no_work(statements: list[ast.stmt], tested: set[str]) -> bool:
    """Whether these statements only sleep, count and look. `tested` are the names that the loop's tests read."""
    if statements and isinstance(statements[-1], (ast.Break, ast.Return, ast.Raise)):
        return True  # This is the way out, or a try at it.
    for statement in statements:
        calls = [node for node in ast.walk(statement) if isinstance(node, ast.Call)]
        if isinstance(statement, (ast.If, ast.Try, ast.With)):
            parts = [statement.body, getattr(statement, "orelse", [])]
            is_a_try_at_leaving = isinstance(statement, ast.Try) and any(
                isinstance(last, (ast.Break, ast.Return)) for last in statement.orelse[-1:]
            )
            if not (is_a_try_at_leaving or all(_do_no_work(part, tested) for part in parts)):
                return False
        elif isinstance(statement, (ast.Assign, ast.AugAssign, ast.AnnAssign)):
            stored = [node for node in ast.walk(statement) if isinstance(getattr(node, "ctx", None), ast.Store)]
            if not (all(map(_is_no_work, calls)) or tested.intersection(map(ast.unparse, stored))):
                return False
        elif isinstance(statement, ast.Expr):
            if not (calls and _is_no_work(calls[0])):
                return False
        elif not isinstance(statement, (ast.Pass, ast.Continue, ast.Assert)):
            return False
    return True


def _is_no_work(call: ast.Call) -> bool:
    return bool(_NO_WORK.fullmatch(static.name_called(call)))


def _target_of(node: ast.AST, frame: FrameType) -> tuple[str, list[int]]:
    for call in (inner for inner in ast.walk(node) if isinstance(inner, ast.Call)):
        name = static.name_called(call)
        first = call.args[0] if call.args else None
        text = static.text_of(first, frame) if first else None
        if text and (url := _URL.match(text)):
            return _port(url[1], int(url[2]))
        if name in _ASK_OF_A_PORT and first and type(address := static.value_of(first, frame)) is tuple:
            host, port = [*address, None, None][:2]
            if type(host) is str and type(port) is int:
                return _port(host, port)
        elif _ASK_OF_A_FILE.fullmatch(name):
            receiver = static.text_of(call.func.value, frame) if isinstance(call.func, ast.Attribute) else None
            if path := os.path.join(receiver, text or "").rstrip("/") if receiver else text:
                return _file(path)
    # A library's lock, such as filelock's, is tried in a function of its own.
    locks = [static.plain_text(value) for name, value in static.own_variables(frame).items() if "lock" in name.lower()]
    for lock in locks:
        if lock and os.path.isfile(lock):
            return _file(lock)
    return "", []


def _file(path: str) -> tuple[str, list[int]]:
    try:
        path = os.path.abspath(path)
        age = format_duration(max(0.0, time.time() - os.stat(path).st_mtime))
        holders = other_processes.lockers_of(path) or other_processes.openers_of(path)
    except FileNotFoundError:
        return clip(f"the file {path}, which does not exist", 300), []
    except (OSError, ValueError):
        return clip(f"the file {path}", 300), []
    if holders:
        return f"the file {path}, which {_name_all(holders)} holds", holders
    return f"the file {path}, which is {age} old, and which no process of yours on this host has open", []


def _port(host: str, port: int) -> tuple[str, list[int]]:
    place = clip(f"port {port} of {host or 'this host'}", 300)
    with contextlib.suppress(OSError):
        if host in ("", "localhost", "0.0.0.0", "::1", socket.gethostname()) or host.startswith("127."):
            if (holders := other_processes.listeners_on(port)) is None:
                return f"{place}, on which nothing listens", []
            return f"{place}, which {_name_all(holders) or 'another user'} holds", holders
    return place, []


def _name_all(pids: list[int]) -> str:
    names = [
        "this process itself" if pid == os.getpid() else f"{other_processes.name_of(pid)} (pid {pid})" for pid in pids
    ]
    return " and ".join(names[:2])
