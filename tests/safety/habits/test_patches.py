"""raydbg never calls what a job has replaced, and its time-outs hold whatever the job does to the clocks."""

import sys

import pytest

from tests.support.editor import Gateway
from tests.support.world import variant

MODULES = (
    "_signal _socket _ssl _thread ast atexit base64 bdb builtins collections contextlib ctypes dataclasses dis fcntl "
    "functools getpass hashlib heapq hmac inspect io itertools json linecache logging math os os.path pdb posix pprint "
    "random re secrets select selectors signal socket ssl struct sys textwrap threading time tokenize traceback "
    "typing uuid warnings weakref zlib"
)
# Replaces every public function of those modules, and their best-known classes, with one that records its calls.
MOCKS_EVERYTHING = f"""
    import importlib, os, sys, types
    calls, targets = [], []
    classes = "Thread Lock RLock Condition socket SSLContext JSONEncoder JSONDecoder Pdb SystemRandom deque".split()
    for module in map(importlib.import_module, {MODULES!r}.split()):
        for name, value in vars(module).items():
            is_function = isinstance(value, (types.FunctionType, types.BuiltinFunctionType, types.MethodType))
            if is_function and (name == "__import__" or name[0] != "_") and "break" not in name or name in classes:
                def mock(*_, name=f"{{module.__name__}}.{{name}}", **__):
                    calls.append(name)
                targets.append((vars(module), name, value, mock))
    def main(value):
        for names, name, _, mock in targets:
            names[name] = mock
        breakpoint()
        value += 1
        for names, name, real, _ in targets:
            names[name] = real
        print(value, sorted(set(calls)))
    main(1)
"""


def test_with_the_whole_standard_library_mocked(visit):
    job = visit(MOCKS_EVERYTHING, "ll", "n", "value = 10", "pp [value]", "w", "b main", "cl 1")
    assert (job.printed, job.answers[3]) == ("11 []\n", "[10]\n")


def test_an_editor_with_the_whole_standard_library_mocked(world, mode):
    job = world.job(MOCKS_EVERYTHING, **mode)
    editor = Gateway(world).editor().attach()
    editor.stop()
    assert (editor.step()[0], editor.value("value")) == ("main", "1")
    editor.ask("disconnect")
    assert job.finish().endswith("\n2 []\n")


def test_with_the_environment_wiped(visit):
    job = visit("""
        import os
        from unittest import mock
        with mock.patch.dict(os.environ, clear=True):
            breakpoint()
            print(dict(os.environ))
    """)
    assert job.printed == "{}\n"


def test_on_a_fake_file_system(visit):
    job = visit(
        """
        from pyfakefs.fake_filesystem_unittest import Patcher
        with Patcher():
            breakpoint()  # This line is read from the real one.
        """,
        "l",
    )
    assert "from the real one" in job.answers[0]


@pytest.mark.parametrize(
    "clock",
    [
        "freezegun.freeze_time('2001-02-03')",
        "time_machine.travel(0, tick=False)",
        "mock.patch.multiple(time, time=lambda: 0, monotonic=itertools.count(0, 9999).__next__)",
    ],
    ids=["freezegun", "time-machine", "racing"],
)
def test_time_outs_hold_whatever_the_clocks_say(world, mode, clock):
    job = world.job(
        f"""
        import itertools, os, time, freezegun, time_machine
        from unittest import mock
        with {clock}:
            breakpoint()
            os.environ["RAYDBG_TIMEOUT"] = "1"
            breakpoint()
        """,
        **mode,
    )
    (entry,) = world.client().ls(wait=1, timeout=60)
    assert entry.resumes_at - entry.paused_at == pytest.approx(3600, abs=60)
    assert abs(entry.paused_at - (world.folder / "job.py").stat().st_mtime) < 600
    world.cli("continue", "all")
    assert "nobody attached to <module> at job.py:6 in 1s" in job.finish()


GREEN = {
    "gevent": "from gevent import monkey; monkey.patch_all(); from gevent import spawn; join = lambda task: task.get()",
    "eventlet": "import eventlet; eventlet.monkey_patch(); from eventlet import spawn; join = lambda task: task.wait()",
}
GREEN_JOB = """
    import warnings; warnings.simplefilter("ignore")
    {start}
    import time
    def work(value):
        time.sleep(0.01)
        {pause}
        time.sleep(0.01)
        return value
    print(join(spawn(work, 1)), join(spawn(abs, -3)))
"""


@pytest.mark.parametrize("library", GREEN)
def test_green_threads(world, visit, library):
    job = visit(GREEN_JOB.format(start=GREEN[library], pause="breakpoint()"), "n", "value = 2", "p time")
    bare = world.run(sys.executable, "job.py", env={"PYTHONBREAKPOINT": "0"})
    assert job.printed == bare.stderr + "2 3\n"


@pytest.mark.parametrize("library", GREEN)
def test_green_threads_that_were_there_before_raydbg(world, broker, library):
    file = world.write(GREEN_JOB.format(start=GREEN[library], pause="import raydbg; raydbg.set_trace()"))
    job = world.start(sys.executable, file)
    world.ls(wait=1)
    world.attach("all", "value = 2", "c")
    assert job.finish().endswith("2 3\n")


@pytest.mark.torch
@pytest.mark.parametrize("call", ["breakpoint()", variant("pdb.set_trace()")])
def test_the_prompt_inside_a_compiled_function(visit, call):
    job = visit(
        f"""
        import pdb, torch
        from torch._dynamo import convert_frame
        compiled, convert = [], convert_frame._compile
        convert_frame._compile = lambda code, *a, **k: compiled.append(code.co_filename) or convert(code, *a, **k)
        @torch.compile(backend="eager")
        def step(x):
            y = x * 2
            {call}
            z = y + 1
            print("on")
            return z
        print(step(torch.ones(2)).tolist(), set(compiled) == {{__file__}})
        """,
        "p x, y",
        "y = y * 10",
        "w",
        "ll",
        "n",
    )
    assert job.answers[0] == "(tensor([1., 1.]), tensor([2., 2.]))\n"
    assert "job.py(8)step()" in job.answers[2]
    assert not any("***" in answer for answer in job.answers)
    assert job.printed == "on\n[21.0, 21.0] True\n"
