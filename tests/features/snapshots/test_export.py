"""`raydbg export`, and snapshots in a folder that a group shares."""

import shutil
import stat
from pathlib import Path

import pytest

from raydbg.storage import sharing
from tests.support import snapshots
from tests.support.world import ROOT

# The values come from outside, since the source stays in the copy.
JOB = """
    import collections, dataclasses, decimal, os, pathlib, sys, types
    import numpy as np, pandas as pd
    word, number = sys.argv[1], int(sys.argv[2])
    @dataclasses.dataclass
    class Row:
        text: str
        default = word
    def train():
        batch = {"ids": np.arange(100.0), "text": [word] * 3, word: number, number: word * 100}
        row, others = Row(word), (word.encode(), {word}, pathlib.Path(word))
        numbers = decimal.Decimal(number), number**9, range(number)
        arrays = np.array([word]), np.array([number]), np.float64(number), np.array([1, number, 10**9])
        table = pd.DataFrame({word: [word, "b"], "when": [number, number]}, index=[word, "x"])
        table = table.astype({word: "category"})
        named, constant = types.SimpleNamespace(**{word: 1, f"id{number}": 2}), np.full(9, number)
        raise KeyError(word)
    train()
"""


def test_a_copy_opens_whole_and_one_without_data_has_no_value(world):
    world.start(
        "python", world.write(JOB), "patient-zed", "73519", env={"PYTHONBREAKPOINT": "raydbg.set_trace"}
    ).finish(1)
    (listed,) = snapshots.listed(world)
    world.cli("export", listed["id"], "whole.snapshot")
    assert (world.folder / "whole.snapshot").read_bytes() == Path(listed["path"]).read_bytes()
    world.cli("export", listed["id"], "bare.snapshot", "--no-data")
    members = snapshots.members_of(world.folder / "bare.snapshot")
    assert sorted(members) == ["header.json", "state.json", "values.json"]
    assert not [name for name, data in members.items() if b"patient-zed" in data or b"73519" in data]
    commands = "ll", "info batch['ids']", "whatis row", "p row.text", "info batch", "info table", "info arrays"
    source, ids, kind, text, *others = snapshots.ask(world, *commands, which=world.folder / "bare.snapshot")
    assert "raise KeyError(word)" in source and "shape=(100,) dtype=float64 min=0 max=99" in ids and "Row" in kind
    assert "exported without data" in text and not any(answer.startswith("***") for answer in others)
    assert "is no snapshot" in world.error("export", listed["id"], "job.py", status=2)
    assert "is the snapshot itself" in world.error("export", "whole.snapshot", "whole.snapshot", "--no-data", status=2)
    assert "there is no folder" in world.error("export", listed["id"], "absent/", status=2)


@pytest.mark.parametrize("stored", sorted((ROOT / "tests/data").rglob("*.snapshot")), ids=lambda file: file.parent.name)
def test_stored_snapshots_can_be_exported_and_reported(world, stored):
    shutil.copy(stored, world.folder / "old.snapshot")
    world.cli("export", "old.snapshot", "bare.snapshot", "--no-data")
    for name in ("old", "bare"):
        world.cli("report", f"{name}.snapshot", "--output", f"{name}.md")
    assert snapshots.ask(world, "w", which=world.folder / "bare.snapshot") == snapshots.ask(world, "w", which=stored)


@pytest.mark.parametrize(
    ("folder", "file"),
    [(0o700, 0o600), (0o755, 0o600), (0o1777, 0o600), (0o2775, 0o664), (0o2750, 0o640), (0o770, 0o660), (0o775, 0o660)],
    ids=oct,
)
def test_who_may_read_a_file(folder, file):
    assert sharing.mode_in(folder) == file


def test_in_a_shared_folder_snapshots_take_its_permissions(world):
    (team := world.folder / "team").mkdir()
    team.chmod(0o2770)
    world.job("import os\nos.umask(0o077)\n1 / 0", RAYDBG_SNAPSHOTS=str(team)).finish(1)
    world.cli("export", "all", team)
    world.cli("export", "all", "own.snapshot")
    assert [stat.S_IMODE(file.stat().st_mode) for file in (*team.iterdir(), world.folder / "own.snapshot")] == [
        0o660,
        0o660,
        0o600,
    ]
