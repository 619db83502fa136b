"""The prompt and the editor on a snapshot of format 1, and files that are not what they should be."""

import json
import os
import pickle
import shutil
import sys
import zipfile

import numpy as np
import pytest

from raydbg.client.features.snapshots.contents import Contents
from raydbg.client.features.snapshots.session import SnapshotSession
from raydbg.client.features.snapshots.stand_ins import SAVED_HINT
from raydbg.protocol.features import snapshots
from tests.support.editor import Gateway
from tests.support.snapshots import ask, listed, members_of, without, write_members
from tests.support.world import ROOT, eventually

SAMPLE = ROOT / "tests/data/v1/crash.snapshot"
ANSWERS = {
    "p batch['x'][3].tolist()": "[9.0, nan, 11.0]",
    "self.layer.weight.shape": "torch.Size([2, 3])",
    "[SCALE * number for number in batch['ids'].tolist() if number < len(batch)]": "[0.0, 2.5, 5.0]",
    "info batch['x']": "Tensor shape=(4, 3) dtype=torch.float32 device=cpu min=0 max=11 nan=1 inf=0",
    "p batch['shard'], batch['shard'].rows": "(<Shard of ('part-7', 4)>, 4)",
    "p [name for name, _ in self.named_parameters()]": "['layer.weight', 'layer.bias']",
    "whatis self": "<class '__main__.Model'>",
    "p api_key": "<left out: its name is that of a credential>",
    "p $_exception.args": "('no labels in part-7',)",
    "mine = 3;; p mine": "3",
    "losses": "*** NameError: name 'losses' is not defined in this frame, but is in train(); "
    "`up` and `down` move there",
    "up": "> /job/train.py(33)train()\n-> return model.forward(batch)",
    "p len(losses), losses[-1]": "(20000, 19999.0)",
    "l 30, 0": " 30  \t    losses = [float(step) for step in range(20_000)]",
    "exceptions": "    0 KeyError: 'y'\n>   1 ValueError: no labels in part-7",
    "exceptions 0": '> /job/train.py(19)forward()\n-> return batch["y"]',
    "switch loader": "> /job/train.py(26)load()\n-> time.sleep(60 * waited)",
    "waited": "1",
}


@pytest.fixture
def sample(world):
    (world.home / "snapshots").mkdir(parents=True)
    return shutil.copy(SAMPLE, world.home / "snapshots/m23pdjz.snapshot")  # The name of a file has its id.


def test_a_file_of_format_1_gives_the_same_answers(world):
    commands = [*ANSWERS, "switch 0", "save batch['x'] x.npy", "save batch['shard'] shard"]
    said = world.script(
        "open", SAMPLE, *(word for command in commands for word in ("-c", command)), env=without(world, "torch")
    )
    assert "ValueError: no labels in part-7\n> /job/train.py(21)forward()\n" in said
    where = "  NaN at [3, 1]\n"
    assert where in said
    assert "\n".join(ANSWERS.values()) in said.replace(where, "")
    assert np.array_equal(np.load(world.folder / "x.npy")[3], [9, np.nan, 11], equal_nan=True)
    assert pickle.loads((world.folder / "shard").read_bytes()) == ("part-7", 4)


def test_what_would_move_is_refused_by_name_and_what_was_cut_is_not_saved_in_part(world):
    names = {"n": "next", "s": "step", "c": "continue", "r": "return", "j 3": "jump", "b 3": "break", "abort": "abort"}
    assert [answer.split("`")[1] for answer in ask(world, *names, which=SAMPLE)] == list(names.values())
    assert "Not saved" in ask(world, "up", f"save losses {world.folder}/out", which=SAMPLE)[1]
    assert list(world.folder.glob("out*")) == []


def test_at_a_terminal(world, sample):
    terminal = world.terminal("raydbg", "open")
    terminal.enter("up")
    terminal.shows("train.py(33)train()")
    terminal.prompts()
    terminal.type("p batch['sh\t")
    terminal.shows("p batch['shard']")
    terminal.type(".na\t")
    terminal.shows("p batch['shard'].name")
    terminal.type("\r")
    terminal.shows("'part-7'")
    terminal.enter("open('busy', 'w'), [0 for _ in iter(int, 1) if _]")
    eventually((world.folder / "busy").exists, "the expression to start")
    terminal.type("\x03")
    terminal.shows("KeyboardInterrupt")
    terminal.prompts()
    terminal.type("\x04")
    terminal.finish()


def test_in_an_editor(world, sample):
    gateway = Gateway(world)
    editor = gateway.editor().attach({"snapshot": listed(world)[0]["id"]}, breakpoints={"/job/train.py": [{"line": 9}]})
    assert (editor.verdicts, editor.stop(), editor.stopped["reason"]) == ([[False]], ("forward", 21), "exception")
    assert editor.ask("source", **editor.frames[0]["source"])["content"].startswith("import collections\n")
    assert editor.ask("exceptionInfo", threadId=1)["description"] == "no labels in part-7"
    x = editor.variables(editor.variables()["batch"]["variablesReference"])["'x'"]
    assert "nan=1" in x["value"]
    row = editor.variables(x["variablesReference"])["3"]
    assert editor.value(f"{row['evaluateName']}.tolist()") == "[9.0, nan, 11.0]"
    assert editor.value("len(losses)", frame=1) == "20000"
    assert [thread["name"] for thread in editor.ask("threads")["threads"]] == [
        "MainThread",
        "loader",
        "earlier: KeyError: 'y'",
    ]
    assert "next is refused" in editor.take(request_seq=editor.send("next", threadId=1))["message"]
    other = gateway.editor()
    assert "matches 'zzz'" in other.take(request_seq=other.send("attach", snapshot="zzz"))["message"]


def test_through_a_pipe_by_id_and_by_path(world, sample):
    laptop = {"RAYDBG_HOME": str(world.folder / "laptop")}
    route = ("--via", f"env --chdir={world.home} RAYDBG_HOME={world.home}")
    (row,) = listed(world, *route, env=laptop)
    for which in ([], [row["id"]], [f"snapshots/{sample.name}"]):
        assert world.script("open", *which, *route, "-c", "p SCALE", env=laptop).endswith("\n2.5\n")
    assert "cannot read absent.snapshot" in world.error("open", "absent.snapshot", *route, env=laptop)


def test_a_fetch_shows_its_progress_and_is_not_repeated(world, sample, monkeypatch):
    monkeypatch.setenv("RAYDBG_HOME", str(world.folder / "laptop"))
    client, shown = world.client(via=f"env RAYDBG_HOME={world.home} PATH={world.env['PATH']}"), []
    client.on_progress = shown.append
    for _ in range(2):
        client.open().close()
    assert [progress.count("#") for progress in shown] == [0, 24, 0]


def write_bad_file(kind, path):
    data, members = SAMPLE.read_bytes(), members_of(SAMPLE)
    if kind in ("truncated", "flipped", "a pickle", "empty"):
        flipped = data.replace(b"part-7", b"part-8")
        path.write_bytes(
            {"truncated": data[:-100], "flipped": flipped, "a pickle": pickle.dumps(1), "empty": b""}[kind]
        )
    elif kind == "oversized":
        os.truncate(shutil.copy(SAMPLE, path), snapshots.FILE_BYTES + 1)
    elif kind == "a pipe":
        os.mkfifo(path)
    elif kind == "compressed":
        write_members(path, members, zipfile.ZIP_DEFLATED)
    elif kind == "crowded":
        write_members(path, {**members, **{f"{number:0200}": b"" for number in range(6000)}})
    else:
        write_members(path, {**members, snapshots.HEADER: json.dumps({"format": snapshots.FORMAT + 1})})


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        *((kind, "cut short or damaged") for kind in ("truncated", "flipped", "compressed", "crowded")),
        *((kind, "is not a snapshot") for kind in ("a pickle", "empty")),
        ("oversized", "over 256 MiB"),
        ("a pipe", "not a plain file"),
        ("newer", "upgrade raydbg here"),
    ],
)
def test_a_bad_file_is_refused_with_the_reason(world, kind, words):
    write_bad_file(kind, world.folder / "bad.snapshot")
    assert words in world.error("open", "bad.snapshot", "-c", "where")


def test_a_bad_file_does_not_hide_the_others(world, sample):
    write_bad_file("truncated", world.home / "snapshots/bad.snapshot")
    done = world.run("raydbg", "snapshots")
    assert ("train.py:21" in done.stdout, "bad.snapshot is cut short" in done.stderr) == (True, True)


def test_a_hostile_file_runs_nothing_imports_nothing_and_prints_no_control_code(world, monkeypatch):
    world.write("open('ran', 'w')", "planted.py")
    members = members_of(SAMPLE)
    state, nodes = json.loads(members[snapshots.STATE]), []
    address = {"kind": "dict", "length": 1, "keys": ["data"], "items": [1]}
    nodes += [{"kind": "object", "type": "planted.Evil", "module": "planted", "text": "\x1b[2Jboo"}, address]
    nodes += [{"kind": "object", "type": "x", "attributes": {"__array_interface__": [1], "__class__": [0]}}]
    nodes += [{"kind": "array", "shape": [1], "stored_as": "|O8", "kept": 1, "data": "pickled"}]
    nodes += [{"kind": "tuple", "length": 2, "items": [[node + 1], [node + 1]]} for node in range(4, 90)]
    nodes += [{"kind": "tuple"}, {"kind": "set", "length": 1, "items": [[4]]}]
    names = {"module": [0], "array_like": [2], "objects": [3], "bomb": [len(nodes) - 1], "__builtins__": [0]}
    state["scopes"] = [{"names": names}] * len(state["scopes"])
    members.update({snapshots.STATE: json.dumps(state), snapshots.VALUES: json.dumps(nodes)})
    members["pickled"] = b"cplanted\nEvil\n."
    write_members(world.folder / "evil.snapshot", members)
    commands = "info locals()\nmodule\nmodule.Evil\nnp.asarray(array_like)\nobjects\nlen(bomb)\n"
    said = world.script("open", "evil.snapshot", input=commands, env={"PYTHONPATH": str(world.folder)})
    assert said.splitlines()[-5:] == [
        "<boo>",
        "*** Not saved: planted.Evil is the job's own; `import planted` gives this machine's",
        f"*** Not saved: this snapshot does not say what x.__getattr__ does; {SAVED_HINT}",
        "<left out: it is damaged in the file>",
        "1",
    ]
    assert not (world.folder / "ran").exists()


def test_the_source_that_ran_outlives_an_edit_and_an_edit_before_the_failure_is_named(world):
    world.job("x = 1 / 0  # as it ran").finish(1)
    world.write("x = 2")
    assert "as it ran" in ask(world, "list")[0]
    world.job("open(__file__, 'w').write('y = 2')\n1 / 0").finish(1)
    assert "had changed since the job loaded it" in ask(world, "list")[0]
    about = ask(world, "info")[0]
    assert f"python: {sys.version.split()[0]} at " in about
    assert f"numpy=={np.__version__}" in about


def test_a_person_passes_over_libraries_frames_and_a_script_does_not(world):
    world.job("import json\ndef parse(text):\n    return json.loads(text)\nparse('{')").finish(1)
    with SnapshotSession(Contents(listed(world)[0]["path"]), interactive=True) as session:
        assert "`up` goes to your code" in session.banner
        assert "[2 frames in json; `where all` shows them]" in session.run("where")
        assert session.run("up;; p text").endswith("parse()\n-> return json.loads(text)\n'{'\n")
    assert "decode()" in ask(world, "up")[0]


def test_an_expression_gives_the_jobs_answer_or_says_that_it_cannot(world):
    same = ["paths[path]", "path in paths", "len([key for key in paths])", "bool(~finite)", "bool(tenth == 0.1)"]
    same += ["words.tolist()", "isinstance(long, str)", "config.__class__.__name__", "type(config) is Config"]
    same += ["isinstance(config, (list, Config))", "Mode.TRAIN == 'train'", "mode.name", "level + 1"]
    same += ["other in paths", "path in {'/a': 1}", "words == 'a'", "counts['z']", "callable(config)"]
    refused = ["'END' in str(long)", "repr(config)", "id(config)", "path.exists()", "open(path)", "numpy.random.rand()"]
    log = world.job(f"""
        import collections, enum, pathlib, numpy
        class Config: pass
        class Mode(str, enum.Enum):
            TRAIN = "train"
        paths, path, other = {{pathlib.Path("/a"): 1}}, pathlib.Path("/a"), pathlib.Path("/b")
        finite, tenth, words = numpy.isfinite(numpy.nan), numpy.float32(0.1), numpy.array(["a", "b"])
        long, config, counts, mode = "x" * 200_000 + "END", Config(), collections.Counter("a"), Mode.TRAIN
        level = enum.IntEnum("Level", "LOW").LOW
        for text in {same}:
            print(repr(eval(text)))
        1 / 0
    """).finish(1)
    assert ask(world, *(f"p {text}" for text in same)) == log.splitlines()[: len(same)]
    assert [answer[:15] for answer in ask(world, *refused)] == ["*** Not saved: "] * len(refused)
