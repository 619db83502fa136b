"""The same commands, piped into this Python's own pdb and into `raydbg attach`."""

import re
import sys

import pytest

from tests.support.world import ROOT

PROGRAM = """
    import asyncio, sys
    shared = "global"

    def double(number):
        twice = number * 2
        return twice

    def numbers():
        yield 1
        yield 2

    def delegating():
        yield from numbers()
        return 3

    def inner():
        raise ValueError("no")

    def risky(depth):
        inner()

    def calls(first, *rest, flag=False):
        total, shared = 0, "local"
        breakpoint()
        total += double(first)
        for item in numbers():
            total += double(item)
        try:
            risky(1)
        except ValueError:
            total += 100
        return total

    def generators():
        breakpoint()
        for item in delegating():
            last = item
        made = numbers()
        first = next(made)
        rest = list(made)
        return last

    async def pause():
        await asyncio.sleep(0)
        return 4

    async def coroutines():
        breakpoint()
        value = await pause()
        return value

    if sys.argv[1] == "module":
        doomed = 1
        breakpoint()
        doomed = 2

    async def later():
        answer = 42
        return answer

    def decorate(function):
        return function

    @decorate
    def decorated():
        answer = 43
        return answer

    starts = dict(calls=lambda: calls(5), generators=generators, coroutines=lambda: asyncio.run(coroutines()))
    starts.get(sys.argv[1], lambda: (asyncio.run(later()), decorated()))()
    finished = True
"""
SAME = {
    "calls": [
        "s|a|n|n|retval|n|p total",
        "n|n|n|n|n|n|n|n|n|n|p total",
        "n|s|s|s|s|p item",
        "s|s|u|p total|d|d|r|p __return__",
        "n|n|until|p total|until 32|p total",
        "b 27|c|c|p item|b|cl 1|b",
        "b 27, item == 2|c|p item|condition 1|disable 1|enable 1",
        "tbreak 5|ignore 1 1|c|p number|b",
        "b double|c|c|p number",
        "b job.py:31|b 7|b 999|c|p total",
        "l|l|l 2,3|l .|ll|source double",
        "whatis total|whatis double|pp {'a': list(range(40))}|p missing|1/0|!total = 7|total",
        "alias twice p %1 * 2|twice 4|unalias twice|p 1;; p 2;; p 3|n;; p total;; n;; p item|p 4",
        "display total|n|n|n|undisplay total|n",
        "n|n|n|j 25|p total|n|n|n|p total",
        "until 29|n|w|d|p depth|d|l|d|u|u|p total|n",
        "b 27|commands|p item|end|c|c",
        "b 27|commands|p item|c|b 32|c",
        "b 27|commands|silent|p item|end|c|p 0",
    ],
    "generators": ["s|n|n|n|p last", "s|n|r|p last|n", "s|n|until|p last"],
    "coroutines": ["s|n|n|n|n|p value", "s|n|r|n|p value", "n|p value"],
    "module": ["p 'doomed' in locals(), 'doomed' in dir()|del doomed|p doomed|!made = 1|p globals()['made']"],
}
SINCE_3_12 = {
    "generators": ["s|s|s|s|n|n|n|n|p last", "s|s|s|r|n|n"],
    "calls": ["$a = 1|p $a + 1|n|p $a", "display +|display", "global shared; print(shared)|p shared"],
}
BEFORE_3_13 = {"calls": ["for i in range(2): print(i)|p 'next'"]}


def answers(text):
    """The output between the start and end marks, without prompts and addresses."""
    text = text.replace("(Pdb) ", "").replace("(com) ", "").partition("'start'\n")[2].partition("'end'\n")[0]
    return re.sub(r" at 0x[0-9a-f]+", "", text)


@pytest.fixture
def both(world, broker):
    program = world.write(PROGRAM)

    def run(part, script):
        lines = ["p 'start'", *script.split("|"), "p 'end'"]
        job = world.start(sys.executable, program, part, env={"PYTHONBREAKPOINT": "raydbg.set_trace"})
        # Before 3.13, pdb's first stop is already on the line after the breakpoint.
        first_step = ["n"] if sys.version_info >= (3, 13) else []
        typed = "\n".join([*first_step, *lines, "cl", "y", "c", ""])
        pdb = world.start("sh", "-c", 'printf %s "$0" | "$@"', typed, sys.executable, program, part)
        client.ls(f"pid={job.pid}", wait=1)
        ours = world.script("attach", f"pid={job.pid}", input="\n".join(["n", *lines, ""]))
        pdb.wait()
        assert job.poll() is None
        job.kill()
        return answers(ours), answers(pdb.output)

    client = world.client()
    return run


@pytest.mark.parametrize("part", SAME)
def test_commands_answer_as_pdb_does(both, part):
    scripts = list(SAME[part])
    if sys.version_info >= (3, 12):
        scripts += SINCE_3_12.get(part, [])
    if sys.version_info < (3, 13):
        scripts += BEFORE_3_13.get(part, [])
    pairs = {script: both(part, script) for script in scripts}
    assert all(theirs for _, theirs in pairs.values())
    different = "".join(
        f"\n--- {script}\n{ours}--- pdb\n{theirs}" for script, (ours, theirs) in pairs.items() if ours != theirs
    )
    assert not different, different


# Each difference, by its name in the docs: the part of the program, the script, and what only raydbg's answer has.
DIFFERENT = {
    "A generator that ends with no `StopIteration`": ("generators", "until 40|s|n|n|p rest", "[2]\n"),
    "The end of a task's first coroutine": ("coroutines", "n|n", "--Return--"),
    "`b NAME` for an `async def`": ("module", "b later|c|n|p answer", "42\n"),
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_each_difference_is_real_and_in_the_docs(both, name):
    part, script, only_ours = DIFFERENT[name]
    ours, theirs = both(part, script)
    print(ours, "---", theirs, sep="\n")
    assert (only_ours in ours, only_ours in theirs) == (True, False)
    assert name in (ROOT / "docs/comparison.md").read_text()
