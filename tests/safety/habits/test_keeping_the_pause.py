"""A fault of raydbg's, a value that blocks, or a deep stack does not cost the user the pause."""

import pytest

from tests.support import inside
from tests.support.editor import Gateway
from tests.support.world import TIMEOUT

from .test_looking import expand, locals_of

BLOCKS = """
    import threading, time
    class Lazy:
        def __repr__(self):
            {block}
    class Holder:
        @property
        def remote(self):
            {block}
    def main():
        first, second, holder, plain = Lazy(), [Lazy()], Holder(), 7
        breakpoint()
        print("ok")
    {start}
"""
PLACES = {
    "main thread": {"block": "time.sleep(600)", "start": "main()"},
    "other thread": {
        "block": "threading.Event().wait()",
        "start": "t = threading.Thread(target=main); t.start(); t.join()",
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("place", PLACES)
def test_a_repr_that_blocks_in_an_editors_pane_is_cut_short(world, mode, place):
    job = world.job(BLOCKS.format(**PLACES[place]), **mode)
    editor = Gateway(world).editor().attach()
    editor.stop()
    shown = locals_of(editor)
    assert ("cut short" in shown["first"]["value"], shown["plain"]["value"]) == (True, "7")
    editor.send("variables", variablesReference=shown["holder"]["variablesReference"])
    world.cli("attach", "--steal", "-c", "c")
    assert job.finish().endswith("ok\n")


@pytest.mark.slow
@pytest.mark.parametrize("place", PLACES)
def test_a_repr_that_blocks_at_the_prompt_is_cut_short(world, broker, place):
    job, session = world.session(BLOCKS.format(**PLACES[place]))
    assert "cut short after 5s" in session.run("p second")
    session.send("first")
    session.close()
    world.cli("continue", "all")
    assert job.finish().endswith("ok\n")


def test_a_value_that_works_only_on_its_own_thread_is_still_shown(world, broker):
    world.job("""
        import threading
        class Bound(threading.local):
            def __repr__(self):
                return self.text
            @property
            def length(self):
                return len(self.text)
        def main():
            bound = Bound()
            bound.text = "mine"
            breakpoint()
        thread = threading.Thread(target=main)
        thread.start()
        thread.join()
    """)
    world.ls(wait=1)
    assert world.attach("all", "p bound").endswith("mine\n")
    editor = Gateway(world).editor().attach()
    editor.stop()
    bound = locals_of(editor)["bound"]
    assert (bound["value"], expand(editor, bound["variablesReference"])["length"]["value"]) == ("mine", "4")


RECURSES = """
    def walk():
        {call}
    def after():
        return 1
    def main():
        breakpoint()
        try:
            walk()
        except RecursionError:
            caught = True
        after()
    main()
    print("ok")
"""


@pytest.mark.parametrize("call", ["walk()", "list(map(lambda _: walk(), 'a'))"], ids=["in Python", "through C"])
def test_a_step_over_a_caught_recursion_error_stops(visit, call):
    job = visit(RECURSES.format(call=call), "n", "n", "n", "n", "n", "n", "s")
    assert ("RecursionError" in job.answers[2], "job.py(3)after()" in job.answers[-1]) == (True, True)
    assert job.printed == "ok\n"


def test_a_breakpoint_outlasts_a_caught_recursion_error(visit):
    assert "job.py(4)after()" in visit(RECURSES.format(call="walk()"), "b 4", "c").answers[1]


def test_a_pause_close_to_the_recursion_limit(visit):
    job = visit(
        """
        import sys
        def dive(depth):
            dive(depth - 1) if depth else breakpoint()
        dive(sys.getrecursionlimit() - 70)
        print(sys.getrecursionlimit())
        """,
        "p depth",
    )
    assert (job.answers, job.printed) == (["0\n"], "1000\n")


@pytest.mark.provokes_faults
def test_a_fault_of_ours_is_called_ours_and_keeps_the_pause(world, broker):
    job, session = world.session("value = 1\nbreakpoint()\nprint('value', value)")
    capture = inside.module("raydbg.worker_hook.core.inspection.capture")
    session.run(f"ours = {capture}; start = ours.start")
    session.run("ours.start = lambda *_: [setattr(ours, 'start', start), {}['a bug']]")
    assert session.run("p value") == "*** raydbg failed inside the job (KeyError: a bug); the task stays paused\n"
    session.run("value = 2;; c")
    assert job.finish().endswith("value 2\n")


@pytest.mark.provokes_faults
def test_a_fault_that_does_lose_the_pause_is_called_ours_too(world, broker):
    job, session = world.session("breakpoint()\nprint('on')")
    session.run(f"{inside.module('raydbg.worker_hook.core.pausing.pause')}.Pause._depart = lambda *_: {{}}['a bug']")
    session.run("n")
    assert session.ended.text == "raydbg failed inside the job (KeyError: a bug), and <module> runs on"
    assert job.finish().endswith("on\n")


@pytest.mark.parametrize("failure", ["raise self", "raise SystemExit(9)", "return None"])
@pytest.mark.provokes_faults
def test_an_error_that_cannot_be_put_into_words(world, broker, failure):
    job = world.job(f"""
        import raydbg
        class Odd(Exception):
            def __str__(self):
                {failure}
        with {inside.module("raydbg.worker_hook.runtime.guard")}.Contained("testing"):
            raise Odd
        try:
            raise Odd
        except Odd:
            raydbg.post_mortem()
        print("ok")
    """)
    assert world.client().ls(wait=1, timeout=TIMEOUT)[0].exception == "Odd"
    world.attach("all", "raise Odd", "c")
    assert ("raydbg: testing (Odd" in job.finish(), job.output.endswith("ok\n")) == (True, True)
