"""The interactive prompt, in a real pseudo-terminal."""

import re
import stat
from pathlib import Path

import pytest

from raydbg.common import commands
from tests.support.world import ROOT, eventually

JOB = """
    import threading, time, types
    def spin():
        while True:
            pass
    def train():
        config = {"learning_rate": 0.1, "layers": 2}
        model = types.SimpleNamespace(weights=[1], width=3)
        going = False
        breakpoint()
        while going:
            time.sleep(0.01)
        print("result", config["layers"])
    {start}
"""
IN_MAIN = JOB.replace("{start}", "train()")
IN_THREAD = JOB.replace("{start}", "(thread := threading.Thread(target=train)).start(); thread.join()")


def attach(world, *arguments, **options):
    terminal = world.terminal("raydbg", "attach", *arguments, **options)
    terminal.prompts()
    return terminal


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("longl", "longlist"),
        ("p confi", "p config"),
        ("model.wei", "model.weights"),
        ("config['le", "config['learning_rate']"),
    ],
)
def test_tab_completes(world, broker, typed, completed):
    world.job(IN_MAIN)
    terminal = attach(world)
    terminal.type(f"{typed}\t")
    terminal.prompts(f"(Pdb) {completed}")


def test_typing_continues_while_a_completion_is_slow(world, broker):
    job = world.job("""
        import os, time
        class Slow:
            def __dir__(self):
                os.write(1, b"completing\\n")
                time.sleep(600)
        slow = Slow()
        breakpoint()
    """)
    terminal = attach(world)
    terminal.type("slow.\t")
    job.says("completing")
    terminal.type("more")
    terminal.prompts("(Pdb) slow.more")


def test_keys_typed_before_the_prompt_appears_arrive(world, broker):
    world.job(IN_MAIN)
    terminal = world.terminal("raydbg", "attach")
    terminal.type("p model.width * 111\rp model.width * 222\rp confi")
    terminal.shows("\n333\n")
    terminal.shows("\n666\n")
    terminal.prompts("(Pdb) p confi")


def test_ctrl_c_before_the_prompt_appears_gives_no_traceback(world, broker):
    terminal = world.terminal("raydbg", "attach")
    terminal.shows("Nothing is paused yet")
    terminal.type("\x03")
    assert "Traceback" not in terminal.finish(130)


def test_history_is_private_kept_and_searchable(world, broker):
    world.job(IN_MAIN)
    first = attach(world)
    for line in ("p model.width * 111", "p 1", "q"):
        first.enter(line)
    first.finish()
    assert stat.S_IMODE((world.home / "history").stat().st_mode) == 0o600
    second = attach(world)
    second.type("\x12width\r")
    second.prompts("(Pdb) p model.width * 111")
    second.type("\r")
    second.shows("\n333\n")


def test_blocks_typed_and_pasted(world, broker):
    job = world.job(IN_MAIN)
    terminal = attach(world)
    terminal.type("for key in 'ab':\rconfig['layers'] += 1\r\r")
    pasted = "    def more(n):\n        n *= 10\n\n        return n\n    config['layers'] = more(config['layers'])"
    terminal.type(f"\x1b[200~{pasted}\x1b[201~\r")
    terminal.type("c\r")
    assert "result 40" in job.finish()


def test_a_stop_shows_context_a_status_bar_and_colour_unless_told_not_to(world, broker):
    for rank in "01":
        world.job(IN_MAIN, name=f"job{rank}.py", RANK=rank)
    entry = world.ls("rank=1", wait=1)[0]
    terminal = attach(world, "rank=1")
    screen = terminal.shows(f"train ({entry['id']}) | {entry['host']} | rank 1 | 1 more waiting")
    assert "   8        going = False\n   9 ->     breakpoint()\n  10        while going:" in screen
    colours = rb"\x1b\[(?:\d+;)*(?:[349][0-7][;m]|38;)"
    assert re.search(colours + rb"while", terminal.raw)
    plain = attach(world, "rank=0", env={"NO_COLOR": "1"})
    plain.enter("ll")
    plain.shows("def train")
    assert not re.search(colours, plain.raw)


@pytest.mark.parametrize(
    ("source", "expression"), [(IN_MAIN, "spin()"), (IN_THREAD, "spin()"), (IN_MAIN, "time.sleep(600)")], ids=range(3)
)
def test_ctrl_c_interrupts_an_expression_and_pauses_after_c(world, broker, source, expression):
    job = world.job(source)
    terminal = attach(world)
    terminal.enter(f"print('be' + 'gun'); {expression}")
    terminal.shows("begun")
    terminal.type("\x03")
    terminal.shows("*** KeyboardInterrupt")
    terminal.enter("going = True")
    terminal.enter("c")
    terminal.shows("Running")
    terminal.type("\x03")
    terminal.enter("going = False")
    assert world.ls()[0]["reason"] == "interrupt"
    terminal.enter("c")
    terminal.finish()
    assert "result 2" in job.finish()


def test_ctrl_c_in_a_c_call_says_so_and_lets_the_user_detach(world, broker):
    job = world.job(IN_THREAD)
    world.run("mkfifo", "gate")
    terminal = attach(world)
    terminal.enter("print('be' + 'gun'); open('gate')")
    terminal.shows("begun")
    eventually(
        lambda: any(file.read_text() == "wait_for_partner" for file in Path(f"/proc/{job.pid}/task").glob("*/wchan"))
    )
    terminal.type("\x03")
    terminal.shows("in a C call")
    terminal.type("\x03")
    assert "Detached" in terminal.finish()
    (world.folder / "gate").write_text("")
    world.cli("continue", "all")
    assert "result 2" in job.finish()


def test_an_endless_print_is_cut_and_can_be_stopped(world, broker):
    world.job(IN_MAIN)
    terminal = attach(world)
    terminal.type("while True: print('é' * 5000)\r\r")
    terminal.shows("Output is cut")
    terminal.type("\x03")
    terminal.shows("*** KeyboardInterrupt")
    terminal.prompts()


def test_save_shows_a_progress_bar(world, broker):
    world.job("import numpy\nbig = numpy.arange(25_000_000)\nbreakpoint()")
    terminal = attach(world)
    terminal.enter("save big big.npy")
    terminal.shows("Saved 200,000,128 bytes")
    assert b"/200.0 MB" in terminal.raw


def test_tasks_and_switch(world, broker):
    for rank in "01":
        world.job(IN_MAIN, name=f"job{rank}.py", RANK=rank)
    other = world.ls("rank=1", wait=1)[0]
    world.ls(wait=2)
    terminal = attach(world, "rank=0")
    terminal.enter("tasks")
    terminal.shows(other["id"])
    terminal.enter("switch rank=1")
    terminal.shows("job1.py(9)")
    assert {entry["rank"]: entry["state"] for entry in world.ls()} == {0: "paused", 1: "attached"}


def test_a_held_pause_can_be_observed_and_stolen_and_its_output_is_replayed(world, broker):
    world.job(IN_MAIN)
    holder = attach(world)
    assert re.search(r"\w+@\S+ is attached to", world.error("attach", "all", "-c", "c"))
    observer = world.terminal("raydbg", "attach", "--observe")
    observer.shows("Observing train")
    holder.enter("p model.width * 111")
    observer.shows("(Pdb) p model.width * 111\n333\n")
    thief = attach(world, "--steal")
    assert "took this pause over" in holder.finish(1)
    thief.shows("p model.width * 111\n333\n")


def test_the_live_view(world, broker):
    world.job(IN_MAIN, name="job0.py", RANK="0")
    world.ls(wait=1)
    terminal = world.terminal("raydbg", "ls", "--watch")
    terminal.shows("job0.py:9 in train: 1 task, rank 0")
    terminal.shows("9 ->     breakpoint()")
    assert b"\a" not in terminal.raw
    world.job("late = 5\nbreakpoint()", name="late.py")
    terminal.shows("late.py:2")
    assert b"\a" in terminal.raw
    terminal.type("j")
    terminal.shows("late = 5")
    terminal.type("\r")
    terminal.enter("p late * 111")
    terminal.shows("555")
    terminal.prompts()
    terminal.type("q\r")
    eventually(lambda: "late" in terminal.text and b"Enter attaches" in terminal.raw.partition(b"Detached")[2])
    terminal.type("q")
    terminal.finish()


def test_shell_completion(world, broker):
    world.job(IN_MAIN)
    (entry,) = world.ls(wait=1)
    for words, wanted in (("raydbg att", "attach"), (f"raydbg attach {entry['id'][:3]}", entry["id"])):
        asked = {"_RAYDBG_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        assert world.cli(env=asked) == f"plain,{wanted}\n"


def test_the_manual_lists_the_command_table():
    text = (ROOT / "docs" / "prompt.md").read_text().partition("## Commands")[2]
    rows = [
        f"| `{spec.usage}` | {', '.join(f'`{alias}`' for alias in spec.aliases)} | {spec.summary} |"
        for spec in commands.COMMANDS
    ]
    assert [line for line in text.splitlines() if line.startswith("| `")] == rows
