"""The child of a fork starts with none of what its parent's threads and pauses held."""

import os
import re

from raydbg.worker_hook.runtime.fork import PerProcess
from tests.support.world import ROOT, TIMEOUT


def test_a_child_gets_a_new_value_and_what_was_handed_down():
    state = PerProcess(dict, lambda in_parent, in_child: in_child.update(kept=in_parent["kept"]))
    state.value.update(kept=1, dropped=2)
    if (pid := os.fork()) == 0:
        os._exit(0 if state.value == {"kept": 1} else 1)
    assert os.waitpid(pid, 0)[1] == 0
    assert state.value == {"kept": 1, "dropped": 2}


def test_no_module_of_the_hook_rebinds_a_global_or_makes_a_lock_of_its_own():
    own_state = re.compile(r"^\s+global \w|^\w.*= threading\.R?Lock\(", re.MULTILINE)
    assert [file.name for file in ROOT.glob("worker_hook/**/*.py") if own_state.search(file.read_text())] == []


def test_a_child_has_none_of_its_parents_breakpoints(world, broker):
    job, parent = world.session("""
        import os
        def shared():
            return 1
        breakpoint()
        if os.fork() == 0:
            breakpoint()
            shared()
            os._exit(0)
        print("child ended with", os.wait()[1])
    """)
    parent.run("b 3")
    parent.send("c")
    client = world.client()
    child = client.attach(client.ls("job.py:6", wait=1, timeout=TIMEOUT)[0])
    assert child.run("b") == ""
    assert child.run("b 8").startswith("Breakpoint 1 at")
    assert "job.py(8)" in child.run("c")
    child.run("c")
    assert "child ended with 0" in job.finish()


def test_a_watched_process_has_watched_children(world, broker):
    job = world.job("import os, signal\nos.fork()\nsignal.pause()", RAYDBG_WATCH="1")
    pids = {entry["pid"] for entry in world.ls("--running", wait=2)}
    assert (len(pids), job.pid in pids) == (2, True)
