"""The same DAP scripts, against stock debugpy and against raydbg. Each script yields what an editor would show."""

import contextlib
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.editor import Editor, Gateway
from tests.support.world import HOOK, ROOT, eventually, free_port

PROGRAM = Path(__file__).with_name("program.py")
LINES = {text.partition("# ")[2]: n for n, text in enumerate(PROGRAM.read_text().splitlines(), 1) if "# " in text}
NAMES = {number: name for name, number in LINES.items()}


def breakpoint_at(name, **more):
    return {"line": LINES[name], **more}


def place(editor, command=None, **arguments):
    """Send the step command, if there is one, and describe the next stop."""
    function, line = editor.step(command, **arguments) if command else editor.stop()
    return f"{function} at {NAMES.get(line, line)} ({editor.stopped['reason']})"


def script(function, *breakpoints, filters=(), **configuration):
    def note(run):
        run.setup = function, list(breakpoints), list(filters), configuration
        return run

    return note


@script("steps", breakpoint_at("nested"), showReturnValue=True)
def stepping(editor):
    yield "a breakpoint", place(editor)
    own = [editor.breakpoints[0]["id"]]
    yield "its id", editor.stopped.get("hitBreakpointIds", own) == own  # An older debugpy sends none.
    yield "F11", place(editor, "stepIn")
    yield "Step Out", place(editor, "stepOut")
    yield "the return value", editor.variables()["(return) h"]["value"]
    yield "F11 enters the outer call", place(editor, "stepIn")
    reached = place(editor, "next")
    yield "F10 or F11 at a function's end", reached
    if "nested" in reached:
        editor.step("next")
    yield "F11 passes a dataclass's __init__", place(editor, "stepIn")
    moves = 1
    while "comprehension" in place(editor, "next"):
        moves += 1
    yield "F10 over a comprehension", moves
    yield "F10 over a print", place(editor, "next")
    yield "F11 passes a library", place(editor, "stepIn")
    yield "the variables", {name: row["value"] for name, row in editor.variables().items() if name.isidentifier()}


@script(
    "steps",
    breakpoint_at("nested"),
    showReturnValue=True,
    variablePresentation={"protected": "hide"},
    redirectOutput=True,
)
def targets_and_jumps(editor):
    editor.stop()
    yield "variablePresentation", sorted(editor.variables())
    targets = editor.ask("stepInTargets", frameId=editor.frames[0]["id"])["targets"]
    by_name = {target["label"].partition("(")[0]: target["id"] for target in targets}
    yield "the targets", sorted(by_name.keys() & {"g", "h"})
    yield "Step Into Target's list", len(by_name) > 2
    yield "Step Into Target", place(editor, "stepIn", targetId=by_name["g"])
    editor.step("stepOut")
    yield "on to the next line", place(editor, "next")
    (target,) = editor.ask("gotoTargets", source={"path": str(PROGRAM)}, line=LINES["steps"])["targets"]
    yield "jump to cursor", place(editor, "goto", targetId=target["id"])
    yield "on from there", place(editor, "next")
    editor.step("next")
    yield "the values that a line's calls return", sorted(name for name in editor.variables() if "(return)" in name)
    editor.set_breakpoints(PROGRAM, [breakpoint_at("prints")])
    editor.step("continue")
    editor.step("next")
    editor.says("printed")
    for form in ({"module": True}, {"line": True}):
        frames = editor.ask("stackTrace", threadId=editor.stopped["threadId"], format=form)["stackFrames"]
        yield f"the stack with {form}", [frame["name"] for frame in frames]
    yield "modules", str(PROGRAM) in [module.get("path") for module in editor.ask("modules")["modules"]]
    yield "an expression", editor.value("{'sum': sum(squares)}")


@script(
    "loop",
    breakpoint_at("body", hitCondition="2"),
    breakpoint_at("after", logMessage="{index} is { {'k': index}['k'] } and {({index})}"),
)
def counting_and_logging(editor):
    yield "a hit count", (place(editor), editor.value("index"))
    editor.says("0 is 0 and {0}")
    editor.set_breakpoints(PROGRAM, [breakpoint_at("body", hitCondition="2")])
    yield "it starts again", (place(editor, "continue"), editor.value("index"))
    editor.set_breakpoints(PROGRAM, [breakpoint_at("body", condition="index == 5")])
    yield "a condition", (place(editor, "continue"), editor.value("index"))
    yield "a missing file", editor.set_breakpoints(PROGRAM.with_name("missing.py"), [{"line": 1}])
    editor.set_breakpoints(PROGRAM, [breakpoint_at("a comment")])
    yield "A breakpoint on a comment", NAMES.get(editor.breakpoints[0]["line"], "the line before")


@script("errors", filters=["raised", "uncaught"])
def raised(editor):
    yield "where it is raised", place(editor)
    details = editor.ask("exceptionInfo", threadId=editor.stopped["threadId"])
    yield "what it is", (details["exceptionId"], details["description"], editor.value("key"))
    yield "the caller", place(editor, "continue")
    yield "into the handler", place(editor, "next")
    editor.ask("setExceptionBreakpoints", filters=["uncaught"])
    yield "uncaught", place(editor, "continue")
    yield "its variables", editor.value("key")
    yield "its stack", [frame["name"] for frame in editor.frames]


@script("errors", breakpoint_at("caught"), filters=["uncaught"])
def stepping_over_errors(editor):
    editor.stop()
    yield "one that is caught", place(editor, "next")
    editor.step("next")
    yield "on to the next", place(editor, "next")
    yield "one that is not", place(editor, "next")
    details = editor.ask("exceptionInfo", threadId=editor.stopped["threadId"])
    yield "its traceback", (details["breakMode"], "fail" in details["details"]["stackTrace"])


@script("threads", breakpoint_at("threads"))
def other_threads(editor):
    editor.stop()
    threads = {thread["name"]: thread["id"] for thread in editor.ask("threads")["threads"]}
    yield "they are listed", (len(threads), "worker" in threads)
    yield "Other threads", editor.stopped["allThreadsStopped"]
    editor.ask("setFunctionBreakpoints", breakpoints=[{"name": "h"}])
    editor.go()
    function, line = editor.stop()
    yield "a function breakpoint", (function, editor.stopped["reason"], editor.stopped["threadId"] == threads["worker"])
    yield "A function breakpoint's line", NAMES.get(line, "def")


@script("called_back", breakpoint_at("callback"))
def libraries(editor):
    yield "a stop in a callback", place(editor)
    shown = [frame["name"] for frame in editor.frames if frame.get("presentationHint") != "subtle"]
    yield "the user's frames", shown
    yield "Libraries' frames", len(editor.frames) > len(shown)


# What differs, by the words with which the docs name it: debugpy's answer, if it is the same on each Python, and ours.
DIFFERENT = {
    "F10 or F11 at a function's end": (..., "steps at generated (step)"),
    "F10 over a comprehension": (..., 1),
    "A breakpoint on a comment": ("the line before", "body"),
    "Step Into Target's list": (..., False),
    "Other threads": (True, False),
    "A function breakpoint's line": ("def", "h"),
    "Libraries' frames": (False, True),
}


def under_debugpy(world, function, attach):
    port = free_port()
    job = world.start(sys.executable, "-m", "debugpy", "--listen", port, "--wait-for-client", PROGRAM, function)

    def has_heard_from_its_adapter():
        return any(connection.status == "ESTABLISHED" for connection in psutil.Process(job.pid).net_connections())

    # debugpy's adapter takes editors before it listens for its job. One that attaches in between has it open a second
    # port, to which the job never connects.
    eventually(has_heard_from_its_adapter)

    def connect():
        with contextlib.suppress(ConnectionRefusedError):
            return Editor.at(port)

    return job, attach(world.cleanup.enter_context(contextlib.closing(eventually(connect))))


def under_raydbg(world, function, attach):
    editor = attach(Gateway(world).editor())
    return world.start(sys.executable, PROGRAM, function, env=HOOK), editor


@pytest.mark.parametrize(
    "run",
    [
        stepping,
        targets_and_jumps,
        counting_and_logging,
        raised,
        stepping_over_errors,
        other_threads,
        libraries,
    ],
)
def test_the_editor_shows_the_same(world, broker, run):
    function, breakpoints, filters, configuration = run.setup

    def attach(editor):
        return editor.attach(
            {"justMyCode": True, **configuration},
            breakpoints={PROGRAM: breakpoints},
            filters=filters,
            pathFormat="path",
        )

    seen = []
    for start in (under_debugpy, under_raydbg):
        job, editor = start(world, function, attach)
        seen.append(dict(run(editor)))
        print(seen[-1])
        job.kill()
    theirs, ours = seen
    for name in DIFFERENT.keys() & ours.keys():
        assert name in (ROOT / "docs/comparison.md").read_text()
        debugpys, expected = DIFFERENT[name]
        assert (ours.pop(name), debugpys in (theirs.pop(name), ...)) == (expected, True), name
    assert ours == theirs
