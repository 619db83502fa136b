"""The job gets the modules that it would get without raydbg, and none of its own files takes the place of ours."""

import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.editor import Gateway


@pytest.fixture
def shadowed(world):
    """A project that has a file of its own for every name in the standard library, and for our dependency."""
    library = Path(sysconfig.get_path("stdlib"))
    files = (*library.iterdir(), *(library / "lib-dynload").iterdir())
    names = {file.name.partition(".")[0] for file in files if file.name[0] != "_"} | {"websockets"}
    for name in filter(str.isidentifier, names - {"sitecustomize"}):
        world.write(f"print('loaded the project\\'s {name}')\nLABEL = 'mine'", f"project/{name}.py")


NAMES = "secrets token random email json socket select math ssl typing enum threading logging keyword"
JOB = f"""
    import sys
    def main(value):
        breakpoint()
        return value
    print("value", main(1))
    for name in {NAMES!r}.split():
        print(name, getattr(__import__(name), "LABEL", "was there before the project's folder"))
"""


def without_raydbg(world):
    printed = world.start(sys.executable, "project/job.py", env={"PYTHONBREAKPOINT": "0"}).finish()
    assert "secrets mine" in printed
    return printed


def test_a_project_may_use_any_name_of_the_standard_library(world, shadowed, visit):
    job = visit(JOB, "ll", "pp {'a': value}", "b 4", "value = 2", "w", name="project/job.py")
    assert job.printed == without_raydbg(world).replace("value 1", "value 2")
    assert not any("***" in answer for answer in job.answers)


def test_a_project_in_an_editor_may_use_any_name_of_the_standard_library(world, shadowed, mode):
    job = world.job(JOB, "project/job.py", **mode)
    editor = Gateway(world).editor().attach()
    assert (editor.stop(), editor.value("value + 1")) == (("main", 3), "2")
    editor.ask("disconnect")
    assert job.finish().partition("\n")[2] == without_raydbg(world)


def test_an_import_at_the_prompt_gets_the_jobs_module(world, visit):
    world.write("LABEL = 'mine'", "secrets.py")
    job = visit(
        "def f(): breakpoint()\nf()", "import secrets; secrets.LABEL", "[__import__('secrets').LABEL for _ in 'a']"
    )
    assert job.answers == ["'mine'\n", "['mine']\n"]


def test_a_pause_adds_no_module_that_a_file_could_stand_for(visit):
    job = visit(
        """
        import sys
        before, path = set(sys.modules), list(sys.path)
        breakpoint()
        print(set(sys.modules) - before - set(sys.builtin_module_names), sys.path == path)
        """,
        "l",
        "pp path",
    )
    assert job.printed == "set() True\n"


def test_what_the_job_has_set_up_in_c_modules_stays(visit):
    job = visit(
        """
        import atexit, copyreg, ctypes, pickle, random, struct, warnings
        class Own: pass
        atexit.register(print, "at exit")
        pointer, filters, state = ctypes.POINTER(ctypes.c_int), list(warnings.filters), random.getstate()
        breakpoint()
        copyreg.pickle(Own, lambda own: (str, ("registered",)))
        try:
            struct.pack("b", 999)
        except struct.error:
            print(pointer is ctypes.POINTER(ctypes.c_int), filters == warnings.filters, state == random.getstate())
        print(pickle.loads(pickle.dumps(Own())))
        """,
        "ll",
    )
    assert job.printed == "True True True\nregistered\nat exit\n"


def test_the_prompt_knows_the_jobs_classes_from_the_standard_library(world, visit):
    source = """
        import collections, dataclasses, pprint
        @dataclasses.dataclass
        class Config:
            name: str
            sizes: list
        long = {str(n) * 9: n for n in range(9)}
        values = [Config("x" * 70, [1] * 9), collections.Counter(long), collections.UserDict(long)]
        values.append(collections.deque(long))
        breakpoint()
        pprint.pprint(values)
    """
    job = visit(source, "pp values", "info values")
    assert job.answers[0] == job.printed
    assert all(text in job.answers[1] for text in ("sizes: list of 9", "UserDict of 9"))


def test_a_projects_file_with_the_name_of_a_module_that_we_patch_is_left_as_it_is(world, visit):
    for name in ("pdb", "ipdb"):
        world.write("ATOMS = 3", f"{name}.py")
    job = visit("import pdb, ipdb\nbreakpoint()\nprint([name for name in dir(pdb) + dir(ipdb) if name[0] != '_'])")
    assert job.printed == "['ATOMS', 'ATOMS']\n"
