"""No release of a library can break a job through raydbg's patches, and with the hook off there are none."""

import inspect
import sys
import types

import pytest

from raydbg.worker_hook.runtime.patching import Patch
from raydbg.worker_hook.startup import boot, patches
from tests.support import inside


def test_the_start_up_code_knows_every_library_of_the_table():
    assert set(boot._PATCHED_LIBRARIES) == {*patches.ALWAYS, *patches.FOR_BREAKPOINTS}


def test_every_wrapper_passes_on_arguments_that_it_has_never_heard_of(world):
    """This runs in a job, since patches have effects. A patch that replaces a debugger would pause, so is skipped."""
    log = world.job(f"""
        table = {inside.module("raydbg.worker_hook.startup.patches")}
        rows = [row for make in table.ALWAYS.values() for row in make() if row.name != "_post_mortem"]
        for row in rows:
            wrapper = row.wrap(lambda *arguments, **options: (arguments, options))
            for arguments, options in [((), {{}}), ((1, None) * 4, {{"new": 1}}), ((), {{"self": 1, "timeout": 2}})]:
                assert wrapper(*arguments, **options) == (arguments, options), row.name
        print("checked", len(rows))
    """).finish()
    assert int(log.split()[-1]) > 30


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_fault_in_a_callback_costs_a_warning_and_undoes_its_changes(capfd, when):
    def callback(call):
        call.arguments[0], call.result = 0, "changed"
        raise KeyError("ours")

    def double(number):
        """Twice as much."""
        return 2 * number

    wrapper = Patch("library", f"double_{when}", **{when: callback}).wrap(double)
    assert (wrapper(4), wrapper(5), inspect.signature(wrapper)) == (8, 10, inspect.signature(double))
    assert capfd.readouterr().err.count("the job goes on") == 1


def test_the_librarys_own_error_comes_through_and_the_patch_can_be_taken_back():
    seen, library = [], types.ModuleType("library")
    original = library.divide = lambda number: 1 / number
    undo = Patch("library", "divide", after=lambda call: seen.append(call.has_returned)).apply(library)
    with pytest.raises(ZeroDivisionError):
        library.divide(0)
    undo()
    assert (seen, library.divide) == ([False], original)


def test_with_the_hook_off_nothing_of_raydbgs_is_in_place(world):
    source = """
        import os, pdb, signal, sys, multiprocessing.pool
        os.environ["PYTHONBREAKPOINT"] = "raydbg.set_trace"
        functions = [type(os.environ).__setitem__, signal.set_wakeup_fd, pdb.Pdb.set_trace, sys.excepthook]
        print([hasattr(func, "__wrapped__") for func in functions], sys.breakpointhook is sys.__breakpointhook__)
        print([name for name in sys.modules if name.startswith("raydbg")])
    """
    assert world.run(sys.executable, world.write(source)).stdout == "[False, False, False, False] True\n[]\n"
