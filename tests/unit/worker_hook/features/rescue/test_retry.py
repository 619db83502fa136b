"""Where rewritten code would pause for an error. It runs on a thread of its own, away from the handlers of pytest."""

import sys
import textwrap
import threading

import pytest

from raydbg.worker_hook.features.rescue.retry import offers, rewriting
from raydbg.worker_hook.runtime import rewritten
from raydbg.worker_hook.runtime.error_set import paused

PRELUDE = """
import asyncio, contextlib, sys, collections.abc, concurrent.futures
def fail(kind=KeyError):
    return (_ for _ in ()).throw(kind())  # in fail
class Swallows:
    def __enter__(self): pass
    def __exit__(self, kind, *_): return kind is KeyError
class Cleans:
    def __enter__(self): pass
    def __exit__(self, *_): return False
@contextlib.contextmanager
def quietly():
    try:
        yield
    except KeyError:
        pass
@contextlib.contextmanager
def timed():
    try:
        yield
    finally:
        pass
@contextlib.contextmanager
def wrapped():
    with Swallows():
        yield
class Keyless(list):
    @property
    def keys(self): return fail(AttributeError)
class Odd(collections.abc.Mapping):
    __iter__ = None
    def __len__(self): return 1
    def __getitem__(self, key): return fail(KeyError if key == "key" else IndexError)
    @property
    def lazy(self): return fail(AttributeError)
class Items:
    def __getitem__(self, index): return fail(IndexError)
    def __getattr__(self, name): return fail(AttributeError)
async def later():
    fail()
"""
HANDLED = {
    "except": "try: fail()\nexcept (OSError, KeyError): pass",
    "a bare except": "try: fail()\nexcept: pass",
    "classes in a variable": "kinds = (KeyError,)\ntry: fail()\nexcept kinds: pass",
    "computed classes": "try: fail()\nexcept tuple([KeyError]): pass",
    "only some are raised again": "for _ in 'x':\n try: fail()\n except KeyError:\n  if 1: continue\n  raise",
    "turned into another": "try:\n try: fail()\n except KeyError: raise OSError\nexcept OSError: pass",
    "raised again and caught": "try:\n try: fail()\n except KeyError: raise\nexcept LookupError: pass",
    "suppress": "with contextlib.suppress(LookupError): fail()",
    "a class that swallows": "with Swallows(): fail()",
    "an object that swallows": "manager = Swallows()\nwith manager: fail()",
    "a generator that swallows": "with quietly(): fail()",
    "a generator in a variable": "manager = quietly()\nwith manager: fail()",
    "a decorator that swallows": "quietly()(fail)()",
    "an ExitStack": "with contextlib.ExitStack() as s:\n s.enter_context(contextlib.suppress(KeyError))\n fail()",
    "a manager in an ExitStack": "with contextlib.ExitStack() as s:\n s.enter_context(Swallows())\n fail()",
    "a manager in a dict": "managers = {'a': Swallows()}\nwith managers['a']: fail()",
    "one of two managers": "with (Swallows() if sys else Cleans()): fail()",
    "a manager in a generator": "with wrapped(): fail()",
    "an exit with success": "try: fail()\nexcept Exception: sys.exit(0)",
    "an exit for an expected error": "try: fail()\nexcept KeyError: sys.exit(3)",
    "a generator that is closed": "def g():\n try: yield\n finally: 1 / 0\nfor _ in g(): break",
    "a property that C asks for": "dict(Keyless())",
    "hasattr of a property": "hasattr(Odd(), 'lazy')",
    "getattr with a default": "getattr(Items(), 'x', None)",
    "a loop over a sequence": "list(Items())",
    "Mapping.get": "Odd().get('key')",
    "the end of an iterator": "next(iter(lambda: next(iter(())), 1), None)",
    "a future": "concurrent.futures.ThreadPoolExecutor(1).submit(fail).exception()",
    "a task": "async def main(): await asyncio.gather(later(), return_exceptions=True)\nasyncio.run(main())",
    "around asyncio.run": "try: asyncio.run(later())\nexcept KeyError: pass",
}
UNHANDLED = {
    "plain": "fail()",
    "another class": "try: fail()\nexcept OSError: pass",
    "finally": "try: fail()\nfinally: print",
    "raised again": "try: fail()\nexcept Exception as error:\n print\n raise error",
    "an exit": "try: fail()\nexcept Exception:\n print\n sys.exit(1)",
    "a loop in the handler": "try: fail()\nexcept Exception:\n for _ in 'x': continue\n raise",
    "an ExitStack that cleans up": "with contextlib.ExitStack() as s:\n s.enter_context(Cleans())\n fail()",
    "in the else": "try: pass\nexcept KeyError: pass\nelse: fail()",
    "in the handler": "try: 1 / 0\nexcept Exception: fail()",
    "suppress of another class": "with contextlib.suppress(OSError): fail()",
    "a class that cleans up": "with Cleans(): fail()",
    "a generator that cleans up": "with timed(): fail()",
    "a subscript": "Items()[0]",
    "a property": "Odd().lazy",
    "asyncio.run": "asyncio.run(later())",
}


@pytest.fixture
def lines_paused_at(tmp_path, monkeypatch):
    def run(body):
        def note(error, frame, offer):
            paused.add(error)
            pauses.append(text.splitlines()[error.__traceback__.tb_lineno - 1].strip())

        pauses, file = [], str(tmp_path / "job.py")
        text = f"{PRELUDE}def main():\n{textwrap.indent(body, '    ')}\n"
        monkeypatch.setattr(rewritten, "texts", {file: text})
        monkeypatch.setattr(rewritten, "compilers", [rewriting.compile_text])
        monkeypatch.setattr(offers, "_pause", note)
        monkeypatch.setattr(threading, "excepthook", lambda arguments: None)
        monkeypatch.setattr(sys, "unraisablehook", lambda arguments: None)
        for name, function in offers.BY_NAME.items():
            monkeypatch.setattr(sys, name, function, raising=False)
        names = {"__name__": "job"}
        exec(rewriting.compile_text(text, file), names)
        thread = threading.Thread(target=names["main"])
        thread.start()
        thread.join()
        return pauses

    return run


@pytest.mark.parametrize("case", HANDLED)
def test_an_error_that_the_job_handles_does_not_pause(lines_paused_at, case):
    assert lines_paused_at(HANDLED[case]) == []


@pytest.mark.parametrize("case", UNHANDLED)
def test_any_other_pauses_once_where_it_is_raised(lines_paused_at, case):
    (line,) = lines_paused_at(UNHANDLED[case])
    assert line.endswith("# in fail")


def test_an_error_that_was_in_doubt_pauses_further_out(lines_paused_at):
    body = "try:\n try:\n  fail()\n except KeyError:\n  if 0: return\n  raise\nfinally: fail(OSError)"
    assert lines_paused_at(body)[0] == "fail()"


UNCHANGED = '''
"""The module."""
from __future__ import annotations
import dataclasses, enum
total: int = 0
def count(step):
    """The function."""
    for _ in range(3):
        global total
        total += step
    return sorted(locals())
def outer():
    seen = []
    def inner():
        nonlocal seen
        seen = [*seen, (yield)]
    generator = inner()
    next(generator), next(generator, None)
    return seen
@dataclasses.dataclass
class Point:
    x: int = 1
class Colour(enum.Enum):
    RED = 1
    def shout(self): return self.name
result = __doc__, count.__doc__, count(2), total, outer(), repr(Point()), [colour.shout() for colour in Colour]
'''


def test_rewritten_code_gives_the_same_where_raydbg_is_absent(monkeypatch):
    results = []
    for code in (compile(UNCHANGED, "job.py", "exec"), rewriting.compile_text(UNCHANGED, "job.py")):
        monkeypatch.setitem(sys.modules, "job", type(sys)("job"))
        exec(code, vars(sys.modules["job"]))
        with pytest.raises(TypeError) as raised:
            sys.modules["job"].count(None)
        results.append((sys.modules["job"].result, raised.traceback[-1].lineno, len(raised.traceback)))
    assert results[0] == results[1]
    assert rewritten.is_rewritten(sys.modules["job"].count.__code__)
