"""Looking keeps no value alive and alters none, and the job's own tracer misses nothing."""

import json
import sys

import pytest

from tests.support.editor import Gateway
from tests.support.world import HOOK, TIMEOUT, eventually

FREES = """
    import gc, os, time, weakref
    class Weights:
        pass
    def inner(shared):
        weights = Weights()
        alive = weakref.ref(weights)
        {wait}
        first = 1
        second = 2
        del weights, shared
        return alive() is None
    def outer():
        weights = Weights()
        alive = weakref.ref(weights)
        freed = inner(lambda: weights)
        del weights
        return freed, alive() is None
    gc.disable()
    print(*outer())
"""


@pytest.mark.parametrize(
    "commands",
    [
        (),
        ("p weights", "a", "u", "p weights", "[weights for _ in 'a']", "weights.nothing", "(lambda: 1 / 0)()"),
        ("n", "display weights", "n", "first = 5", "info weights"),
        ("b 9, weights", "c"),
        ("debug str(weights)", "c"),
    ],
    ids=["nothing", "looking", "stepping", "a condition", "debug"],
)
def test_a_value_that_was_looked_at_is_freed_by_del(visit, commands):
    assert visit(FREES.format(wait="breakpoint()"), *commands).printed == "True True\n"


def test_a_value_that_other_commands_have_looked_at_is_freed(world, mode):
    job = world.job(FREES.format(wait="breakpoint()"), **mode)
    world.ls(wait=1)
    assert "weights = <Weights>" in world.cli("stacks", "--locals")
    assert "Weights" in world.cli("eval", "all", "weights")
    with world.client().attach("all") as session:
        assert session.complete("weights.__cl")[1] == ["__class__"]
    world.cli("continue", "all")
    assert job.finish().endswith("True True\n")


def test_a_value_of_a_thread_that_was_running_is_freed(world, broker):
    job = world.job(FREES.format(wait="while not os.path.exists('go'): time.sleep(0.01)"), RAYDBG_WATCH="1")
    world.ls("--running", wait=1)
    eventually(lambda: "weights = <Weights>" in world.cli("stacks", "--locals"))
    (world.folder / "go").touch()
    assert job.finish() == "True True\n"


def expand(editor, reference):
    return {row["name"]: row for row in editor.ask("variables", variablesReference=reference)["variables"]}


def locals_of(editor, frame=0):
    return expand(editor, editor.ask("scopes", frameId=editor.frames[frame]["id"])["scopes"][0]["variablesReference"])


def test_a_value_that_an_editor_has_shown_is_freed(world, mode):
    job = world.job(FREES.format(wait="breakpoint()"), **mode)
    editor = Gateway(world).editor().attach()
    editor.stop()
    editor.step()
    for frame in (0, 1):
        assert "special variables" in expand(editor, locals_of(editor, frame)["weights"]["variablesReference"])
        assert "Weights" in editor.value("[weights]", frame=frame) + editor.value("weights", "hover", frame)
        for expression in ("weights.nothing", "weights +"):
            editor.take(
                request_seq=editor.send(
                    "evaluate", expression=expression, context="watch", frameId=editor.frames[frame]["id"]
                )
            )
    editor.go()
    assert job.finish().endswith("True True\n")


def test_a_returned_value_and_an_error_are_let_go(visit):
    job = visit(
        """
        import gc, weakref, raydbg
        class Weights:
            pass
        def make():
            weights = Weights()
            breakpoint()
            return weights
        def fail(weights):
            raise ValueError
        gc.disable()
        weights = make()
        alive = weakref.ref(weights)
        try:
            fail(weights)
        except ValueError:
            raydbg.post_mortem()
        del weights
        print(alive() is None)
        """,
        "p weights",
        pauses=2,
    )
    assert job.printed.endswith("True\n")


def test_the_dict_that_locals_gave_the_job_stays_as_it_was(world, visit):
    job = visit(
        """
        def build(width):
            settings = locals()
            width, later = 2, 3
            breakpoint()
            print(settings)
        build(1)
        """,
        "p later",
        "later = 4",
    )
    assert job.printed == "{'width': 1}\n"


TOUCHY = """
    import collections, functools, threading
    class Grows:
        def __getattr__(self, name):
            return vars(self).setdefault(name, Grows())
    class Data:
        drawn = 0
        def __getitem__(self, index):
            self.drawn += 1
    class Model:
        def __init__(self):
            self.queue, self.loads = [1, 2], 0
        @functools.cached_property
        def table(self):
            return "big"
        @property
        def lazy(self):
            self.loads += 1
        @property
        def following(self):
            return self.queue.pop()
        @property
        def size(self):
            return str(len(self.queue))
    def main():
        counts, grows, data, model = collections.defaultdict(list, seen=[1]), Grows(), Data(), Model()
        numbers = iter(range(3))
        breakpoint()
        print(dict(counts), vars(grows), data.drawn, vars(model), list(numbers))
    main()
    print([name for name in vars(threading.current_thread()) if "pydev" in name or "raydbg" in name or "info" in name])
"""
UNTOUCHED = "{'seen': [1]} {} 0 {'queue': [1, 2], 'loads': 0} [0, 1, 2]\n[]\n"
TYPED = ("counts['new'].", "counts[0][", "grows.leaf.", "data[0].", "model.table.", "model.lazy.", "model.following.")


def test_completing_alters_nothing(world, mode):
    job, session = world.session(TOUCHY, **mode)
    for text in TYPED:
        session.complete(text)
    assert (session.complete("counts['seen'].app")[1], session.complete("model.size.upp")[1]) == (["append"], ["upper"])
    session.run("c")
    assert job.finish().endswith(UNTOUCHED)


def test_an_editors_panes_hovers_and_completions_alter_nothing(world, mode):
    job = world.job(TOUCHY, **mode)
    editor = Gateway(world).editor().attach()
    editor.stop()
    inside = {name: expand(editor, row["variablesReference"]) for name, row in locals_of(editor).items()}
    assert (inside["model"]["size"]["value"], "not evaluated" in inside["model"]["table"]["value"]) == ("'2'", True)
    frame = editor.frames[0]["id"]
    for text in (*TYPED, "model."):
        editor.ask("completions", frameId=frame, text=text, column=len(text) + 1)
        editor.take(request_seq=editor.send("evaluate", expression=text[:-1], context="hover", frameId=frame))
    editor.go()
    assert job.finish().endswith(UNTOUCHED)


def test_a_child_process_has_no_attribute_of_ours(visit):
    job = visit(
        """
        import multiprocessing
        class Worker(multiprocessing.Process):
            def run(self):
                print([name for name in vars(self) if name[0] != "_"])
        if __name__ == "__main__":
            Worker().start()
        """,
        pauses=0,
    )
    assert job.printed == "[]\n"


COVERED = """
    import os, time
    def double(number):
        twice = number * 2
        return twice
    def after():
        return "after"
    def main():
        {wait}
        total = double(1)
        total += double(2)
        last = after()
        return total, last
    main()
    finished = True
"""


def missing_lines(world):
    world.run(sys.executable, "-m", "coverage", "json", "-q")
    return json.loads((world.folder / "coverage.json").read_text())["files"]["job.py"]["missing_lines"]


def under_coverage(world, core, wait, variables):
    world.write(COVERED.format(wait=wait))
    command = (sys.executable, "-m", "coverage", "run", "--include=job.py", "job.py")
    return world.start(*command, env={**HOOK, **variables, "COVERAGE_CORE": core})


@pytest.mark.parametrize("core", ["ctrace", "pytrace"])
@pytest.mark.parametrize(
    "commands", [["c"], ["n", "s", "n", "r", "n", "n", "c"], ["b 4", "c", "c", "cl 1", "c"]], ids="".join
)
def test_coverage_loses_no_line_to_a_pause(world, mode, core, commands):
    job = under_coverage(world, core, "breakpoint()", mode)
    world.ls(wait=1)
    world.attach("all", *commands)
    assert (job.finish().count("\n"), missing_lines(world)) == (1, [])


@pytest.mark.parametrize("core", ["ctrace", "pytrace"])
def test_coverage_loses_no_line_to_raydbg_pause(world, broker, core):
    world.run("mkfifo", "gate")
    job = under_coverage(world, core, "print('up'); open('gate').read()", {"RAYDBG_WATCH": "1"})
    client = world.client()
    client.ls(running=True, wait=1, timeout=TIMEOUT)
    job.says("up")
    client.pause("all", deadline=1)
    (world.folder / "gate").write_text("")
    assert client.ls(wait=1, timeout=TIMEOUT)[0].line == 9
    client.resume("all")
    assert (job.finish().count("\n"), missing_lines(world)) == (2, [])
