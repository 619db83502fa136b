"""`raydbg reload`, on plain processes."""

import json

import pytest

from tests.support import loops
from tests.support.world import eventually, line_of, variant

from .support import edit, failures

MODEL = """
    SCALE = 1
    def word():
        return "old"
    def check():
        return None
"""
LOOP = """
    import model
    def main():
        said = None
        while not is_free():
            if said != (word := model.word()):
                say(said := word)
            model.check()
            time.sleep(0.01)
    say("up")
    main()
"""


def test_a_reload_is_shown_logged_listed_and_taken_back(world):
    world.write(MODEL, "model.py")
    job = loops.start(world, LOOP)
    before = (world.folder / "model.py").read_text()
    edited = edit(world, "model.py", '"old"', '"new"', "SCALE = 1", "SCALE = 2\nprint('top level')")
    _, file, *rows = world.cli("reload", edited).splitlines()
    assert file == f"  file     {world.folder}/model.py"
    assert rows == ["  changed  word", "Not applied:", "  model.py:1: the global SCALE", "  model.py:2: top-level code"]
    job.says("new\n")
    assert "has reloaded model.py" in job.output and "changed word" in job.output
    (listed,) = json.loads(world.cli("breakpoints", "--json"))
    assert (listed["kind"], listed["location"]) == ("reload", "model.py")
    assert "raydbg reload --undo" in world.error("clear", listed["id"])
    world.cli("clear", "all")
    assert f"Reload {listed['id']} of model.py" in world.cli("breakpoints")
    assert "restored word" in world.cli("reload", "--undo")
    eventually(lambda: job.output.count("old\n") == 2)
    assert world.cli("breakpoints", "--json") == "[]\n"
    assert "no reload to take back" in world.error("reload", "--undo")
    eventually(lambda: loops.is_at_rest(job))
    assert "top level" not in loops.finish(world, job)
    assert (world.folder / "model.py").read_text() == before


def test_bad_input_changes_nothing(world):
    world.write(MODEL, "model.py")
    job = loops.start(world, LOOP)
    assert "name the file" in world.error("reload", status=2)
    assert "cannot read" in world.error("reload", "absent.py", status=2)
    assert "is no Python file" in world.error("reload", world.write("a: 1", "laptop/config.yaml"), status=2)
    (world.folder / "laptop/latin.py").write_bytes(b"x = 1\ny = 1\nz = '\xe9'")
    assert "save it as UTF-8" in world.error("reload", "laptop/latin.py", status=2)
    assert "has no other.py" in world.error("reload", world.write("x = 1", "../elsewhere/other.py"))
    assert "is left as it is" in world.cli("reload", "model.py")
    assert "model.py:5: SyntaxError" in world.error("reload", edit(world, "model.py", '"old"', '"new"', "None", "("))
    other = loops.start(world, LOOP)
    fixed = edit(world, "model.py", "return (", "return None")
    assert "2 jobs match; say which one to reload" in world.error("reload", fixed)
    fixed.write_bytes(b"\xef\xbb\xbf" + fixed.read_bytes().replace(b"\n", b"\r\n"))  # As Windows saves it.
    world.cli("reload", fixed, "--on", f"pid={other.pid}")
    other.says("new\n")
    assert "new\n" not in loops.finish(world, job)


def test_a_file_that_is_edited_in_place_and_a_frame_that_runs_on(world):
    world.write(MODEL, "model.py")
    job = loops.start(world, LOOP, PYTHONDONTWRITEBYTECODE="")
    files = (
        edit(world, "model.py", "= 1", "= int('2')", in_place=True),
        edit(world, "job.py", "0.01", "0.02", in_place=True),
    )
    assert json.loads(world.cli("reload", *files, "--json"))["not_applied"] == [
        "model.py:1: the global SCALE",
        "main is running, and that call keeps the old code until it returns",
    ]
    files = edit(world, "model.py", "word()", "word(x)", in_place=True), edit(world, "job.py", ".word()", ".word(1)")
    assert "parameters change while main is running" in world.error("reload", *files)
    loops.finish(world, job)


def test_old_code_never_calls_new(world):
    source = """
        def helper():
            return 1
        def step():
            time.sleep(0.2)
            return helper() + 1
        say("up")
        while not is_free():
            last = step()
        say(last)
    """
    job = loops.start(world, source)
    edited = edit(world, "job.py", "def helper():\n    return 1", "def helper(x):\n    return x, x", "() + 1", "(3)[0]")
    assert "Not applied" not in world.cli("reload", edited)
    assert loops.finish(world, job).endswith("3\n")


def test_breakpoints_snapshots_and_tracebacks_show_the_new_source(world, broker):
    world.write(MODEL, "model.py")
    job, client = loops.start(world, LOOP), world.client()
    model = edit(world, "model.py", "SCALE = 1\n", "SCALE = 1\n\n\n", "return None", "fresh = 1\n    return 1 / SCALE")
    script = edit(world, "job.py", "import model\n", "import model\n\n\n\n")
    client.reload(model, script)
    for file, text in ((model, "return 1 / SCALE"), (script, "model.check()")):
        assert text in world.cli("break", f"{file.name}:{line_of(file, text)}")
        loops.pauses(client)
        assert f"-> {text}" in world.attach("all", "w")
        if file is model:
            world.cli("snapshot", "all")
            assert "fresh = 1" in world.cli("open", "-c", "ll")
        else:
            world.attach("all", "model.SCALE = 0")
        world.cli("continue", "all")
    assert ", line 8, in check\n    return 1 / SCALE\n" in job.finish(1)


@pytest.mark.parametrize("method", ["fork", "spawn", variant("forkserver")])
def test_children_and_later_imports_get_the_new_code(world, method):
    world.write(MODEL, "model.py")
    world.write("def word():\n    return 'old'", "lazy.py")
    source = f"""
        import multiprocessing, model
        def own():
            return "old"
        def words():
            import lazy
            return model.word(), own(), lazy.word()
        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            with context.Pool(1) as early:
                early.apply(own)
                say("up")
                wait_for_go()
                with context.Pool(1) as late:
                    say((early.apply(words), late.apply(words), words()))
    """
    job = loops.start(world, source)
    world.cli("reload", *(edit(world, name, "old", "new") for name in ("model.py", "job.py", "lazy.py")))
    assert loops.finish(world, job).endswith(f"{(('new',) * 3,) * 3}\n")


def test_functions_that_the_collector_has_set_aside_and_generators_under_way(world):
    source = """
        import gc
        def word(): return "old"
        def words():
            while True:
                yield "old"
        gc.freeze()
        stream = words()
        next(stream)
        say("up")
        wait_for_go()
        say(word() + next(stream) + next(words()))
    """
    job = loops.start(world, source)
    assert "words is running, and that call keeps" in world.cli("reload", edit(world, "job.py", "old", "new"))
    assert loops.finish(world, job).endswith("newoldnew\n")


@pytest.mark.parametrize("place", ["5", "double"])
def test_a_prompts_breakpoint_follows_its_line_into_reloaded_code(world, broker, place):
    source = "def main():\n    breakpoint()\n    print(double(4))\ndef double(x):\n    return x * 2\nmain()\n"
    job = world.job(world.write(source, "job.py"))
    copy = edit(world, "job.py", "def double", "# More.\ndef double", "x * 2", "x * 3")
    failures(world)
    assert "job.py(6)double()" in world.attach("all", f"b {place}", f"reload {copy}", "continue", "continue")
    assert job.finish().endswith("12\n")
