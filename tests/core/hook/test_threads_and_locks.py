"""What docs/architecture.md says of the hook's threads and locks is true of a real job."""

import json
import re
import sys

import pytest

from raydbg.protocol import operations
from tests.support import inside
from tests.support.editor import Gateway
from tests.support.world import ROOT, TIMEOUT

# Records which of our locks are made, which is taken inside which, and where the job's code and Ray's run.
SPY = """
    import json, sys, threading, raydbg.worker_hook.startup.boot
    held, made, nested, ran = threading.local(), set(), set(), set()

    def holding():
        return vars(held).setdefault("names", [])

    class Lock:
        def __init__(self, lock, name):
            self.lock, self.name = lock, name
        def acquire(self, *arguments):
            nested.update((outer, self.name) for outer in holding() if outer != self.name)
            return self.lock.acquire(*arguments) and not holding().append(self.name)
        def release(self, *_):
            holding().remove(self.name)
            self.lock.release()
        __enter__, __exit__ = acquire, release
        def locked(self):
            return self.lock.locked()
        def _is_owned(self):
            return self.lock._is_owned()
        def _release_save(self):
            return self.lock._release_save()
        def _acquire_restore(self, state):
            self.lock._acquire_restore(state)

    def spying(make):
        def made_here():
            module = sys._getframe(1).f_globals["__name__"]
            if not module.startswith("raydbg."):
                return make()
            name = module.removeprefix("raydbg.").removeprefix("worker_hook.").replace(".", "/") + ".py"
            made.add(name)
            return Lock(make(), name)
        return made_here
    ours = OUR_THREADING
    ours.Lock, ours.RLock = spying(ours.Lock), spying(ours.RLock)

    def note(what):
        frame, names = sys._getframe(), set()
        while frame := frame.f_back:
            names.add((frame.f_globals["__name__"].rpartition(".")[2], frame.f_code.co_name))
        is_link, is_background = ("broker_link", "_run_thread") in names, ("background", "_run") in names
        ran.add((what, "link" if is_link else "background" if is_background else "other", tuple(holding())))

    class Nosy:
        def __repr__(self): return note("repr") or "nosy"
        def __del__(self): note("del")
        @property
        def __class__(self): return note("class") or Nosy

    class Error(Exception):
        def __str__(self): return note("str") or "it failed"

    def report(file):
        json.dump({"made": sorted(made), "nested": sorted(nested), "ran": sorted(ran)}, open(file, "w"))
""".replace("OUR_THREADING", inside.module("threading"))
LINK_THREAD, PROCESS_DEBUGGER_LOCK, ARMED_ITEMS_LOCK = "link", "transport/reactor.py", "core/armed/armed_items.py"


def misplaced(seen):
    """The recorded calls that ran on the link thread, or under one of our locks."""
    return [(what, thread, locks) for what, thread, locks in seen["ran"] if thread == LINK_THREAD or locks]


@pytest.fixture(scope="module")
def documented_locks():
    section = (ROOT / "docs" / "architecture.md").read_text().partition("| Lock")[2].partition("\n\n")[0]
    return set(re.findall(r"^\| `(\S+)`", section, re.MULTILINE))


def test_the_locks_their_order_and_where_the_jobs_code_runs(world, broker, documented_locks):
    world.write(SPY, "spy.py")
    job = world.job("""
        import spy, raydbg
        def work(value):
            breakpoint()
            for index in range(3):
                value = spy.Nosy()
            raise spy.Error
        try:
            work(spy.Nosy())
        except spy.Error:
            raydbg.post_mortem()
        spy.report("seen")
    """)
    world.ls(wait=1)
    assert "value = <Nosy>" in world.cli("stacks", "--locals")
    assert "nosy" in world.cli("eval", "all", "value")
    assert "job.py(5)" in world.attach("all", "b 5, repr(value)", "c")
    editor = (
        Gateway(world).editor().attach(breakpoints={world.folder / "job.py": [{"line": 5, "logMessage": "{value}"}]})
    )
    editor.stop()
    assert editor.value("spy.Nosy()") == "nosy"
    assert (editor.step("continue"), editor.stopped["text"]) == (("work", 6), "Error: it failed")
    assert editor.ask("exceptionInfo", threadId=editor.stopped["threadId"])["description"] == "it failed"
    editor.value("spy.Nosy()")
    editor.ask("disconnect")
    job.finish()
    seen = json.loads((world.folder / "seen").read_text())
    assert {what for what, _, _ in seen["ran"]} == {"repr", "str", "del", "class"}
    assert misplaced(seen) == []
    assert set(seen["made"]) == documented_locks
    assert {outer for outer, _ in seen["nested"]} == {PROCESS_DEBUGGER_LOCK, ARMED_ITEMS_LOCK}
    assert [PROCESS_DEBUGGER_LOCK, ARMED_ITEMS_LOCK] not in seen["nested"]


def test_the_lock_of_the_armed_items_comes_first_and_their_expressions_run_under_none(world, broker):
    world.write(SPY, "spy.py")
    job = world.job("""
        import spy, os, time
        print("up")
        while not os.path.exists("go"):
            time.sleep(0.01)
        spy.report("seen")
    """)
    job.says("up")
    assert world.cli("log", "job.py:4", "{spy.Nosy()!r}", "--hits", "1").count("  nosy") == 1
    (world.folder / "go").touch()
    job.finish()
    seen = json.loads((world.folder / "seen").read_text())
    assert (misplaced(seen), {what for what, _, _ in seen["ran"]}) == ([], {"repr", "del"})
    assert {outer for outer, _ in seen["nested"]} <= {PROCESS_DEBUGGER_LOCK, ARMED_ITEMS_LOCK}
    assert (
        [ARMED_ITEMS_LOCK, PROCESS_DEBUGGER_LOCK] in seen["nested"],
        [PROCESS_DEBUGGER_LOCK, ARMED_ITEMS_LOCK] in seen["nested"],
    ) == (True, False)


@pytest.mark.provokes_faults
def test_an_error_whose_text_blocks_holds_up_no_other_pause(world, broker):
    job = world.job("""
        import threading, raydbg
        gate = threading.Event()
        class Slow(Exception):
            def __str__(self):
                print("asked")
                return gate.wait() and "at last"
        def fail():
            try:
                raise Slow
            except Slow:
                raydbg.post_mortem()
        threading.Thread(target=fail).start()
        breakpoint()
    """)
    job.says("asked")
    world.ls(wait=1)
    assert world.attach("function=<module>", "p 6 * 7").endswith("42\n")
    assert "Slow" in [entry["exception"] for entry in world.ls(wait=2)]


@pytest.mark.ray
def test_ray_is_never_called_on_the_link_thread_or_under_a_lock_that_it_takes(on_ray):
    on_ray.write(SPY, "spy.py")
    file = on_ray.write("""
        import os, spy, time, raydbg, ray
        from ray.experimental import internal_kv
        ray.init()
        for module, name in ((ray, "get_runtime_context"), (internal_kv, "_internal_kv_get")):
            def spied(*arguments, real=getattr(module, name), name=name, **options):
                return spy.note(name) or real(*arguments, **options)
            setattr(module, name, spied)
        os.environ["RAYDBG_WATCH"] = "1"
        raydbg.install()
        os.unlink(__file__)  # So its source is looked for on Ray.
        going = True
        while going:
            time.sleep(0.01)
        spy.report("seen")
    """)
    job, client = on_ray.start(sys.executable, file), on_ray.client()
    client.ls(f"pid={job.pid}", running=True, wait=1, timeout=TIMEOUT)
    client.pause(f"pid={job.pid}")
    client.ls(wait=1, timeout=TIMEOUT)
    assert "was deleted" in client.call(operations.PREVIEW, None, "all")[0].value
    editor = Gateway(on_ray).editor().attach(breakpoints={on_ray.write("other = 1", "laptop/job.py"): [{"line": 1}]})
    editor.stop()
    editor.value("going = False", "repl")
    editor.ask("disconnect")
    job.finish()
    seen = json.loads((on_ray.folder / "seen").read_text())
    assert {what for what, thread, _ in seen["ran"] if thread == "background"} == {
        "get_runtime_context",
        "_internal_kv_get",
    }
    forbidden = [
        (what, thread, locks)
        for what, thread, locks in misplaced(seen)
        if thread == LINK_THREAD or set(locks) != {ARMED_ITEMS_LOCK}
    ]
    assert forbidden == []
