"""What a reload applies, names and refuses, on a module that this process imports."""

import importlib.util
import os
import sys
import textwrap
import traceback

import pytest

from raydbg.common.errors import RaydbgError
from raydbg.protocol.features.rescue import Reload, SentFile
from raydbg.worker_hook.core.inspection import reloaded
from raydbg.worker_hook.features.rescue.reload import history, matching
from raydbg.worker_hook.features.rescue.retry import rewriting
from raydbg.worker_hook.runtime import rewritten


class Job:
    def __init__(self, folder, is_rewritten):
        self.file, self.is_rewritten, self.reloads = folder / "edited.py", is_rewritten, 0

    def load(self, source, *, keeps_text=True):
        self.text = textwrap.dedent(source)
        self.file.write_text(self.text)
        if keeps_text:
            os.utime(self.file, (0, 0))
        self.module = sys.modules["edited"] = importlib.util.module_from_spec(
            importlib.util.spec_from_file_location("edited", self.file)
        )
        plain = compile(self.text, str(self.file), "exec")
        exec(rewriting.compile_text(self.text, str(self.file)) if self.is_rewritten else plain, vars(self.module))
        return self.module

    def reload(self, *edits):
        for old, new in zip(edits[::2], edits[1::2]):
            assert old in self.text
            self.text = self.text.replace(old, new)
        self.reloads += 1
        reload = Reload(str(self.reloads), [SentFile("/laptop/project/edited.py", self.text)])
        plan = history.plan_for(reload, [])
        history.apply(reload, plan)
        return plan.changes

    def undo(self):
        history.undo(history.applied[-1], history.plan_to_undo(history.applied[-1], []))


@pytest.fixture(params=[False, True], ids=["plain", "rewritten"])
def job(request, tmp_path, monkeypatch):
    monkeypatch.setenv("RAYDBG_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setattr(history, "applied", [])
    monkeypatch.setattr(rewritten, "texts", {})
    monkeypatch.setattr(reloaded, "copies", {})
    monkeypatch.setattr(reloaded, "successors", {})
    job = Job(tmp_path, request.param)
    yield job
    vars(sys.modules.pop("edited")).clear()
    del job.module
    __import__("gc").collect()


KINDS = """
    import functools
    def traced(function):
        @functools.wraps(function)
        def wrapper(*arguments):
            return function(*arguments)
        return wrapper
    def hiding(function):
        return lambda *arguments: function(*arguments)
    def plain(): return "old"
    @traced
    def decorated(): return "old"
    @hiding
    def hidden(): return "old"
    def maker(end):
        def closure(): return "old" + end
        return closure
    class Base:
        def method(self): return ""
    class Thing(Base):
        def method(self): return super().method() + "old"
        def __private(self): return "old"
        @staticmethod
        def static(): return "old"
        @classmethod
        def of_class(cls): return "old"
        @property
        def value(self): return "old"
        @value.setter
        def value(self, given): self.given = "old"
    def generator(): yield "old"
    table = {"first": lambda: "old", "second": lambda: "same"}
"""


def test_every_kind_of_function_changes_and_changes_back(job):
    module = job.load(KINDS)
    thing, closure = module.Thing(), module.maker("")
    bound = thing.method

    def results():
        thing.value = 1
        functions = module.plain, module.decorated, module.hidden, closure, module.maker(""), bound, thing.static
        functions += thing._Thing__private, thing.of_class, module.table["first"]
        return {*(function() for function in functions), thing.value, thing.given, *module.generator()}

    changes = job.reload('"old"', '"new"')
    assert (results(), module.table["second"](), changes.not_applied) == ({"new"}, "same", [])
    assert {"plain", "maker.<locals>.closure", "Thing.value"} <= set(changes.changed)
    assert not {"traced", "maker", "Base.method"} & set(changes.changed)
    job.reload('"new"', '"newer"')
    assert results() == {"newer"}
    job.undo()
    assert results() == {"new"}
    job.undo()
    assert results() == {"old"}


FILE = """
    import math
    RATE = 0.1
    def cache(function): return function
    class Net:
        width = 4
        def forward(self, x, scale=2):
            return x * scale
    def maker(a, b):
        def inner(): return a
        return inner
    made = maker(1, 2)
    @cache
    def run():
        return Net().forward(RATE)
    count = len("x")
"""
NOT_APPLIED = {
    "a global": ("RATE = 0.1", "RATE = 0.2", "edited.py:3: the global RATE"),
    "a computed global": ('len("x")', 'len("xy")', "edited.py:16: the global count"),
    "a class's body": ("width = 4", "width = 8", "edited.py:6: Net.width, in the body of its class"),
    "a base class": ("class Net:", "class Net(dict):", "edited.py:5: the global Net"),
    "a default": ("scale=2", "scale=3", "edited.py:7: Net.forward keeps its old default for scale"),
    "a computed default": ("scale=2", "scale=RATE", "edited.py:7: the defaults or annotations of Net.forward"),
    "a decorator": ("@cache\n", "@cache\n@cache\n", "edited.py:13: the decorators of run"),
    "a statement": ("RATE = 0.1\n", "RATE = 0.1\nos._exit(1)\n", "edited.py:4: top-level code"),
    "a removed global": ('count = len("x")', "", "edited.py: the removal of the global count, which was on line 16"),
    "a closure": (
        "return a\n",
        "return a + b\n",
        "edited.py:10: maker.<locals>.inner keeps its old code, since its use of b changes its closure",
    ),
    "a generator": (
        "return x *",
        "yield x *",
        "edited.py:7: Net.forward keeps its old code, since it would become, or cease to be, a generator "
        "or a coroutine",
    ),
    "a removed function": (
        "def cache(function): return function\n",
        "",
        "edited.py: cache is no longer in the file, but the job keeps it",
    ),
}


@pytest.mark.parametrize("case", NOT_APPLIED)
def test_what_cannot_be_applied_is_named(job, case):
    old, new, sentence = NOT_APPLIED[case]
    module = job.load(FILE)
    assert job.reload(old, new).not_applied == [sentence]
    assert (module.run(), module.made(), module.Net.width) == (0.2, 1, 4)


def test_moved_lines_and_comments_are_no_change_but_tracebacks_follow_them(job):
    module = job.load(FILE)
    changes = job.reload("import math\n", '"""Text."""\n# More.\n\nimport math\n', "x * scale", "x * scale  # Here.")
    assert (changes.changed, changes.not_applied, changes.has_work) == ([], [], True)
    with pytest.raises(TypeError) as raised:
        module.Net().forward(None)
    last = traceback.extract_tb(raised.tb)[-1]
    assert (os.path.basename(last.filename), last.lineno, last.line) == ("edited.py", 11, "return x * scale  # Here.")


def test_with_no_old_text_the_top_level_is_not_passed_over(job):
    module = job.load(FILE, keeps_text=False)
    changes = job.reload("0.1", "0.5", "x * scale", "x + scale")
    assert (module.run(), changes.changed) == (2.1, ["Net.forward"])
    assert changes.not_applied[0] == "edited.py:3: the global RATE"
    assert "no longer has the old text" in changes.not_applied[1]


def test_what_the_new_code_needs_is_added_and_taken_back(job):
    module = job.load(FILE)
    changes = job.reload(
        "math\n", "math\nfrom os import path\nLIMIT = 3\ndef helper(x, by=1): return min(x + by, LIMIT)\n",
        "width = 4\n", "width = 4\n    @property\n    def name(self): return path.basename(super().__repr__())[0]\n",
        "scale=2):", "scale=2, shift=1):",
        "return x * scale", "return helper(x * scale + shift), self.name",
    )  # fmt: skip
    assert (sorted(changes.added), changes.not_applied) == (["LIMIT", "Net.name", "helper", "path"], [])
    assert (module.run(), changes.changes_parameters) == ((2.2, "<"), False)
    assert job.reload("by, LIMIT", "by + 1, LIMIT").not_applied == []
    job.undo(), job.undo()
    assert (module.run(), hasattr(module, "helper"), hasattr(module.Net, "name")) == (0.2, False, False)


REFUSED = {
    "a syntax error": ("x * scale", "x *", "edited.py:8: SyntaxError"),
    "a name that is nowhere": ("x * scale", "x * scal", "it uses scal, and the file does not define it"),
    "a new object": ("x * scale\n", "x * table\ntable = dict()\n", "it uses table, and it is no plain value"),
    "a new class": ("x * scale\n", "Other()\nclass Other: pass\n", "only the file's top level would make it"),
    "a new import": ("x * scale\n", "this.s\nimport this\n", "import it inside the function"),
    "a new decorated function": ("x * scale\n", "new()\n@cache\ndef new(): pass\n", "uses new, which cannot be added"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_reload_that_would_fail_the_job_changes_nothing(job, case):
    old, new, reason = REFUSED[case]
    module = job.load(FILE)
    with pytest.raises(RaydbgError, match=reason):
        job.reload(old, new, "forward(RATE)", "forward(1)")
    assert module.run() == 0.2


LAMBDAS = {
    "one is gone": ("second = lambda: 3", (1, 3)),
    "both move and change": ("second = lambda: 4\nfirst = lambda: 3", (3, 4)),
    "they change places": ("first = lambda: 2\nsecond = lambda: 1", (2, 1)),
    "one gets the other's code": ("first = lambda: 2\nsecond = lambda: 3", (2, 3)),
    "one makes way for another": ("third = lambda: 3\nsecond = lambda: 2", (1, 2)),
}


@pytest.mark.parametrize("case", LAMBDAS)
def test_a_lambda_gets_the_code_that_is_in_its_place(job, case):
    old, (new, results) = "first = lambda: 1\nsecond = lambda: 2", LAMBDAS[case]
    module = job.load(f"def keep(): pass\n{old}\n")
    changes = job.reload(old, new)
    assert (module.first(), module.second()) == results
    assert bool(changes.not_applied) == ("first" not in new)


ATTRIBUTES = """
    class Net:
        def __init__(self):
            self.width = 2
        def forward(self):
            return self.width
    net = Net()
"""


@pytest.mark.parametrize("made", [("= 2\n", "= 2\n        self.scale = 3\n"), ("Net:\n", "Net:\n    scale = 3\n")])
def test_new_code_may_not_read_what_old_objects_lack(job, made):
    module = job.load(ATTRIBUTES)
    with pytest.raises(RaydbgError, match=r"Net.forward would fail, since it uses \.scale"):
        job.reload(*made, "return self.width", "return self.width * self.scale")
    assert module.net.forward() == 2
    module.Net.scale = 3
    job.reload()
    assert module.net.forward() == 6


def test_what_was_made_from_the_old_code_is_named(job):
    source = """
        import dataclasses, functools
        @functools.lru_cache(None)
        def size(): return 1
        @dataclasses.dataclass
        class Options:
            rate: int = 0
    """
    job.load(source)
    assert job.reload("return 1", "return 2", "= 0\n", "= 0\n    def __post_init__(self): pass\n").not_applied == [
        "edited.py:3: the results that size has cached already",
        "edited.py:8: Options.__post_init__ is not called, since its class was made without it",
    ]


def test_another_file_of_the_same_name_is_refused(job):
    job.load("def one(): pass\n")
    with pytest.raises(RaydbgError, match="is it the right file"):
        job.reload("one", "other")


LIBRARY = "/env/site-packages"
MATCHES = {
    "in another folder": ("/mac/x/train.py", ["/job/train.py"], ["/job/train.py"]),
    "by its package": ("/mac/data/utils.py", ["/job/utils.py", "/job/data/utils.py"], ["/job/data/utils.py"]),
    "by no package": ("/mac/x/utils.py", ["/job/utils.py", "/job/data/utils.py"], ["/job/utils.py"]),
    "copied alone": ("/mac/net.py", ["/job/models/net.py"], ["/job/models/net.py"]),
    "not a library's": ("/mac/trainer.py", [f"{LIBRARY}/lib/trainer.py", f"{LIBRARY}/trainer.py"], []),
    "a library's": ("/mac/lib/trainer.py", [f"{LIBRARY}/lib/trainer.py"], [f"{LIBRARY}/lib/trainer.py"]),
    "Ray's two copies": ("/job/train.py", ["/job/train.py", "/ray/train.py"], ["/job/train.py", "/ray/train.py"]),
}


@pytest.mark.parametrize("case", MATCHES)
def test_which_file_is_meant(monkeypatch, case):
    path, known, meant = MATCHES[case]
    monkeypatch.setattr(sys, "path", ["/job", LIBRARY])
    assert matching.files_meant(path, known) == meant


def test_an_ambiguous_file_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "path", ["/job"])
    with pytest.raises(RaydbgError, match=r"may mean /job/a/net\.py and /job/b/net\.py"):
        matching.files_meant("/mac/net.py", ["/job/a/net.py", "/job/b/net.py"])
