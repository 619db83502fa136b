"""What raydbg writes automatically stays within its quota, and an upgrade deletes nothing."""

import os
import time
import types

import pytest

from raydbg.common import formats
from raydbg.common.errors import BadInput
from raydbg.storage import quota, snapshot_folder
from raydbg.storage.snapshot_folder import Name
from tests.support.snapshots import ask, listed

FAILS = "import os, numpy as np\nrun, data = os.environ['RUN'], np.ones(1_000_000)\nraise ValueError"
PICKLES = """
    import cloudpickle, os, runpy
    for number in range(12):
        with open(f"candidate_{number}.py", "w") as file:
            file.write(f"TABLE = '{os.urandom(20_000).hex()}'\\ndef score(x):\\n    return x + {number}\\n")
        cloudpickle.dumps(runpy.run_path(os.path.abspath(f"candidate_{number}.py"))["score"])
"""


def bytes_in(folder):
    return sum(file.lstat().st_size for file in folder.rglob("*") if not file.is_dir())


def stored(world, kind, size, minutes_ago):
    file = world.home / "snapshots" / str(Name(snapshot_folder.stamp(time.time() - 60 * minutes_ago), "k3x9bbb", kind))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    os.truncate(file, size)
    return file


@pytest.mark.parametrize(
    ("text", "size"), [("200M", 200 << 20), (" 1.5 GiB", 3 << 29), ("'64kb'", 65536), ("0", 0), ("1000", 1000)]
)
def test_sizes_as_people_write_them(text, size):
    assert formats.parse_size(text) == size


@pytest.mark.parametrize("text", ["much", "-1M", "5%", "1,5G", "M"])
def test_what_is_no_size(text):
    with pytest.raises(BadInput, match="write 500M"):
        formats.parse_size(text)


def test_a_word_for_on_or_off_is_no_folder():
    off, on = ["never", "Disabled", "NONE", "off", '"no"', "0"], ["", "always", "enabled", "1", "default"]
    folders = ["./never", "snapshots", "~/x y"]
    assert list(map(formats.switch_or_folder, off + on + folders)) == [False] * 6 + [True] * 5 + folders


def test_the_room_is_at_most_a_twentieth_of_what_stays_free(monkeypatch):
    monkeypatch.setattr(os, "statvfs", lambda _: types.SimpleNamespace(f_blocks=1, f_bavail=2000, f_frsize=1))
    assert [quota.room("", 10**9, used, 1.0) for used in (100, 520)] == [100, 120]
    assert quota.room("", 50, 0, 0.9) == 45


def test_snapshots_and_source_together_keep_to_the_quota_and_the_newest_stay(world):
    world.job(PICKLES, RAYDBG_SNAPSHOT_QUOTA="2M").finish()
    for run in range(5):
        world.job(FAILS, RUN=str(run), RAYDBG_SNAPSHOT_QUOTA="2M").finish(1)
        assert bytes_in(world.home) <= 2 << 20
    assert (ask(world, "p run, data[5].item()"), len(listed(world)) >= 3) == (["('4', 1.0)"], True)
    texts = [file.read_text() for file in (world.home / "sources").iterdir()]  # No link is left dangling.
    assert any("x + 11" in text for text in texts)
    assert not any("x + 0" in text for text in texts)


def test_a_quota_with_no_room_says_so_and_removes_nothing(world):
    earlier = stored(world, "failure-a", 500, 5)
    assert "RAYDBG_SNAPSHOT_QUOTA" in world.job(FAILS, RUN="", RAYDBG_SNAPSHOT_QUOTA="1k").finish(1)
    assert list(earlier.parent.iterdir()) == [earlier]


def test_an_upgrade_deletes_nothing_that_was_stored(world):
    old = [stored(world, f"auto-{number}", 100 << 20, 100 - number) for number in range(4)]
    old.append(world.write("job.py\n" + "#" * 500_000, "raydbg-home/sources/0123.txt"))
    world.job(PICKLES, RAYDBG_SNAPSHOT_QUOTA="2M").finish()
    world.job(FAILS, RUN="", RAYDBG_SNAPSHOT_QUOTA="2M").finish(1)
    assert all(file.exists() for file in old)


def test_a_pause_never_displaces_a_failure_and_goes_first_for_one(world):
    failure, pause = stored(world, "failure-a", 1_200_000, 9), stored(world, "minor-b", 600_000, 5)
    world.job(FAILS, RUN="", RAYDBG_SNAPSHOT_QUOTA="2M").finish(1)
    assert (failure.exists(), pause.exists()) == (True, False)
    before = set(failure.parent.iterdir())
    for _ in range(2):
        source = FAILS.replace("raise ValueError", "breakpoint()")
        world.job(source, RUN="", RAYDBG_TIMEOUT="0", RAYDBG_SNAPSHOT_QUOTA="2M").finish()
    assert (before <= set(failure.parent.iterdir()), bytes_in(world.home) <= 2 << 20) == (True, True)
