"""An expression gives in a snapshot what it gives in the job, or is refused. SNAPSHOT_SEEDS chooses other values."""

import ast
import json
import os
import re
import sys

import pytest

from tests.features.snapshots import generated
from tests.support.snapshots import without
from tests.support.world import ROOT

pytestmark = pytest.mark.torch
LIBRARIES, SEEDS = ("torch", "pandas"), os.environ.get("SNAPSHOT_SEEDS", "1").split()
# Each expression is first tried without the libraries, unless an earlier one may have changed something.
READER = """
    import json, sys, warnings, raydbg
    warnings.simplefilter("ignore")
    if "torch" not in sys.argv:
        __import__("torch").set_num_threads(1)
    with raydbg.Client() as client, client.open(sys.argv[1]) as first, client.open(sys.argv[1]) as second:
        from raydbg.client.features.snapshots.expressions import Expression
        def answer(text):
            return (first if Expression(text).is_read_only else second).run(f"p repr({text})").strip()
        json.dump({text: answer(text) for text in json.load(open(sys.argv[2]))}, open("read.json", "w"))
"""


def compare(world, snapshot, answers, lacking):
    """Check that the snapshot gives no wrong answer, and return the share of the job's values that it gave too."""
    world.start(
        sys.executable, world.write(READER, "reader.py"), snapshot, answers, *lacking, env=without(world, *lacking)
    ).finish()
    live, read = json.loads(answers.read_text()), json.loads((world.folder / "read.json").read_text())
    given = {text: answer if answer.startswith("***") else value_of(answer) for text, answer in read.items()}
    wrong = [
        f"{text}\n    the job: {live[text][:300]}\n    the snapshot: {answer[:300]}"
        for text, answer in given.items()
        if comparable(answer) != comparable(live[text])
        and not answer.startswith("*** Not saved: ")
        and not is_marked(answer)
    ]
    assert not wrong, "\n".join(wrong[:40])
    with_a_value = [text for text, answer in live.items() if not answer.startswith("***")]
    share = sum(given[text] == live[text] for text in with_a_value) / len(with_a_value)
    print(f"lacking {lacking}: {share:.0%} of {len(with_a_value)} values, and no wrong answer among {len(live)}")
    return share


def is_marked(answer):
    return "[Output is cut" in answer or "grad_fn=<NotSaved>" in answer


def comparable(text):
    """The text without addresses, and without the module that an error names for a class that is written in C."""
    return re.sub(r" at 0x\w+|(?<=type object ')torch\.", "", text)


def value_of(answer):
    return answer if "[Output is cut" in answer else ast.literal_eval(answer.partition("\n")[0])


def run_job(world, seed, **sizes):
    source, asked = generated.job(int(seed), **sizes)
    world.write(json.dumps(asked), "asked.json")
    world.start(sys.executable, world.write(source)).finish()
    return world.folder / "made.snapshot", world.folder / "answers.json"


@pytest.mark.parametrize("seed", SEEDS)
def test_made_up_values_and_expressions(world, seed):
    saved = run_job(world, seed, values=300, large=5, expressions_per_value=20)
    assert compare(world, *saved, lacking=()) > 0.75
    assert compare(world, *saved, lacking=LIBRARIES) > 0.4


@pytest.mark.parametrize("seed", SEEDS)
def test_the_answers_are_the_same_where_large_values_have_left_little_room_for_the_rest(world, seed):
    saved = run_job(world, seed, values=400, large=100, expressions_per_value=8)
    assert compare(world, *saved, lacking=()) > 0.4
    assert "had no room" in (world.folder / "read.json").read_text()


@pytest.mark.parametrize(("version", "lacking", "least"), [(1, (), 0.5), (1, LIBRARIES, 0.3), (2, (), 0.8)])
def test_the_answers_are_the_same_in_a_stored_file_of_each_format(world, version, lacking, least):
    """Format 1 cannot tell of a class that hides a stored attribute, so its file has no `Sly` and no `Shadowed`."""
    folder = ROOT / f"tests/data/v{version}"
    assert compare(world, folder / "values.snapshot", folder / "values.json", lacking) > least
