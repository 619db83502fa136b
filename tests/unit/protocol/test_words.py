"""What people type: selectors, join strings, durations and rank lists."""

import math
import re
from pathlib import Path

import pytest

from raydbg.common import code_paths, formats
from raydbg.common.errors import BadInput
from raydbg.protocol import states
from raydbg.protocol.address import Address, Endpoint, parse_address
from raydbg.protocol.ls_entry import Entry
from raydbg.protocol.selectors import Selector

ENTRIES = [
    Entry("k3x9bbb", "Actor.step", host="n1.site", pid=7, rank=0, file="/a/train.py", line=42, function="step"),
    Entry("k3y2ccc", "load", host="n2", rank=3, file="/a/pretrain.py", line=42, labels={"slurm.job_id": "7"}),
    Entry("bbbbbbb", "k3", labels={"ray.task_id": "abcdef0123456789", "tune.trial_id": "t1"}),
]
ADDRESS = Address((Endpoint("n1", 1), Endpoint("fd00::1", 2)), "client." + "a" * 64, "b" * 64, "/under/here")


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        *[(text, [0, 1, 2]) for text in ("all", "ALL", "*")],
        *[(text, [0]) for text in ("k3x", "K3X9BBB", "step", "Actor.*", "train.py:42", "host=n1", "pid=7", "train.py")],
        *[(text, [1]) for text in ("job=7", "slurm.job_id=7", "rank=1-3,7", " 'load' ", "host=n2,n9")],
        *[(text, [2]) for text in ("k3", "abcdef01", "trial_id=t*")],
        *[(text, []) for text in ("abc", "train.py:4", "other=1", "[")],
    ],
)
def test_selectors(text, chosen):
    assert Selector(text).choose(ENTRIES) == [ENTRIES[index] for index in chosen]


def test_only_the_start_of_an_id_can_be_ambiguous():
    assert [Selector(text).is_ambiguous(Selector(text).choose(ENTRIES)) for text in ("k", "all", "*.py:42")] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("text", ["", "rank=", "rank=x", "rank=3-1", "x" * 5000], ids=range(5))
def test_bad_selectors(text):
    with pytest.raises(BadInput):
        Selector(text)


@pytest.mark.parametrize("form", ["{}", " '{}'\r\n", '\ufeff"{}"', "\u201c{}\u201d"])
def test_join_strings_as_pasted(form):
    assert parse_address(form.format(ADDRESS.reveal())) == ADDRESS


def test_no_part_of_a_join_string_is_taken_for_the_whole_or_quoted_back():
    text = ADDRESS.reveal()
    for end in range(len(text)):
        with pytest.raises(BadInput) as caught:
            parse_address(text[:end])
        assert "aaaa" not in str(caught.value)
    assert "aaaa" not in f"{ADDRESS} {ADDRESS!r}"


def test_a_join_string_narrows_but_never_widens():
    worker = ADDRESS.for_role("worker")
    assert len({ADDRESS.token[-64:], worker.token[-64:], ADDRESS.for_role("uplink").token[-64:]}) == 3
    with pytest.raises(BadInput, match="--role client"):
        worker.for_role("client")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("90s", 90),
        ("15M", 900),
        ("2 hours", 7200),
        ("1h30m", 5400),
        ("1-00:00:10", 86410),
        ("Never", math.inf),
    ],
)
def test_durations(text, seconds):
    assert formats.parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["-1", "nan", "1,5h", "10:30", "5 parsecs"])
def test_unclear_durations_are_refused(text):
    with pytest.raises(BadInput, match="not a duration"):
        formats.parse_duration(text)


@pytest.mark.parametrize("text", ["0,4-7", "[0, 4 - 7]", "4..7 0", "7,6,5,4,0,"])
def test_rank_lists(text):
    assert formats.format_ranges(formats.parse_ranks(text)) == "0,4-7"


def test_the_documented_states_are_those_of_the_table():
    text = (Path(__file__).parents[3] / "docs" / "protocol.md").read_text()
    table = {(a.value, b.value, c.value) for (a, b), c in states.TRANSITIONS.items() if b is not states.Event.END}
    assert set(re.findall(r"^\| `(\w+)` \| (\w+) \| `(\w+)` \|$", text, re.MULTILINE)) == table


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("job=7,rank=1", "b"),
        ("rank=0,1,job=8", "c"),
        ("job=7,8 rank=0", "ac"),
        ("work, rank=0", "a"),
        ("trial_name=lr=0.1,depth=2", "c"),
    ],
)
def test_a_selector_of_several_parts(text, chosen):
    entries = [Entry("a", "work", job="7", rank=0), Entry("b", "work", job="7", rank=1)]
    entries.append(Entry("c", job="8", rank=0, labels={"tune.trial_name": "lr=0.1,depth=2"}))
    assert "".join(entry.id for entry in Selector(text).choose(entries)) == chosen


@pytest.mark.parametrize(
    ("words", "is_helper"),
    [
        (["train.py", "ray.workers=2"], False),
        (["raydbg_demo.py"], False),
        (["-X", "dev", "-um", "ray.util.client.server"], True),
        (["-m", "raydbg", "ls"], True),
        (["/env/bin/ray", "start"], True),
        (["-B", "-c", "from multiprocessing.resource_tracker import main;main(3)"], True),
        (["-c", "from multiprocessing.spawn import spawn_main"], False),
    ],
)
def test_only_the_program_says_whether_a_process_is_part_of_the_job(words, is_helper):
    assert code_paths.is_helper_program(["python", *words]) == is_helper
