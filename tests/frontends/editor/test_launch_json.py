"""`raydbg vscode` on launch.json files as people keep them."""

import codecs
import json

import pytest

OURS = {
    "name": "raydbg",
    "type": "debugpy",
    "request": "attach",
    "connect": {"host": "127.0.0.1", "port": 5678},
    "cwd": "${workspaceFolder}",
}
MINE = {"name": "größe", "type": "debugpy", "request": "launch", "args": ["http://x/*y*/", 'a",]']}
PLAIN = json.dumps({"version": "0.2.0", "configurations": [MINE]}, indent=4, ensure_ascii=False) + "\n"
COMMENTS = ['// "configurations": [', "/* two\n lines, ] */", "// the last, with no line end"]
FILES = {
    "plain": PLAIN,
    "line comments": PLAIN.replace("[\n", f"[ {COMMENTS[0]}\n", 1) + COMMENTS[2],
    "block comments": COMMENTS[1] + PLAIN.replace("[\n", f"[ {COMMENTS[1]}\n", 1),
    "trailing commas": PLAIN.replace("}\n    ]\n", "},\n    ],\n"),
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "BOM": "\ufeff" + PLAIN,
    "tabs": PLAIN.replace("    ", "\t"),
    "one line": json.dumps(json.loads(PLAIN)),
}


@pytest.fixture
def file(world):
    (world.folder / ".vscode").mkdir()
    return world.folder / ".vscode" / "launch.json"


def parsed(file):
    """Undoes exactly the liberties that these tests take, so as not to lean on the product's parser."""
    text = file.read_text("utf-8-sig").replace("},\n    ],\n", "}]")
    for comment in COMMENTS:
        text = text.replace(comment, "")
    return json.loads(text)


def is_one_insertion(before, after):
    same = next((at for at, (old, new) in enumerate(zip(before, after)) if old != new), len(before))
    return len(after) > len(before) and after.endswith(before[same:])


def test_a_folder_without_the_file(world):
    (world.folder / "my project").mkdir()
    assert "Run `raydbg dap`" in world.cli("vscode", "my project")
    assert parsed(world.folder / "my project/.vscode/launch.json") == {"version": "0.2.0", "configurations": [OURS]}


@pytest.mark.parametrize("kind", FILES)
def test_no_other_byte_changes_and_a_second_run_changes_nothing(world, file, kind):
    before = FILES[kind].encode()
    file.write_bytes(before)
    assert "Wrote" in world.cli("vscode")
    after = file.read_bytes()
    assert parsed(file)["configurations"] == [OURS, MINE]
    assert is_one_insertion(before, after)
    assert after.count(b"\r\n") == (after.count(b"\n") if kind == "CRLF" else 0)
    assert kind != "tabs" or b"  " not in after
    assert "already" in world.cli("vscode")
    assert file.read_bytes() == after


@pytest.mark.parametrize("text", ["", " \n", COMMENTS[2], "{}", '{\n  "inputs": []\n}', '{"configurations": []}'])
def test_a_file_with_no_configurations(world, file, text):
    file.write_text(text)
    world.cli("vscode")
    assert parsed(file)["configurations"] == [OURS]
    assert is_one_insertion(text, file.read_text())


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b'{\n"version": "0.2.0"\n"configurations": []}', "on line 3"),
        (b'{"configurations": [] /* open', "on line 1"),
        (b"[]", '"configurations"'),
        (b'{"configurations": {}}', '"configurations"'),
        (b'{"configurations": [{"name": "raydbg"}]}', "connects to no port"),
        (codecs.BOM_UTF16_LE + PLAIN.encode("utf-16-le"), "not UTF-8"),
    ],
    ids=["missing comma", "open comment", "list", "no list", "name taken", "UTF-16"],
)
def test_a_file_that_cannot_be_understood_is_left_alone(world, file, data, why):
    file.write_bytes(data)
    message = world.error("vscode")
    assert "launch.json is left as it is" in message
    assert why in message
    assert (file.read_bytes(), list(file.parent.iterdir())) == (data, [file])


def test_another_port_changes_the_port_and_keeps_the_users_keys(world, file):
    assert "raydbg dap --port 6000" in world.cli("vscode", "--port", 6000)
    edited = file.read_text().replace('"cwd"', '"task": "rank=6000", // mine\n"cwd"')
    file.write_text(edited)
    world.cli("vscode", "--port", 7000)
    assert file.read_text() == edited.replace('"port": 6000', '"port": 7000')


def test_a_link_and_the_files_mode_are_kept(world, file):
    target = world.write(PLAIN, "dotfiles/launch.json")
    target.chmod(0o640)
    file.symlink_to(target)
    world.cli("vscode")
    assert (file.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o640)
    assert parsed(target)["configurations"] == [OURS, MINE]


def test_a_file_in_the_place_of_the_folder(world):
    world.write("", ".vscode")
    assert ".vscode" in world.error("vscode")
