"""Asks for profiles, and knows what each case of `training.py` must give."""

import json
import re
import shutil
import sys
from pathlib import Path

from tests.support import hangs
from tests.support.seccomp import SECCOMP

# The ranks that are suspected, and what the text must say.
SLOWDOWNS = {
    "one_rank": ([2], r"held up by rank 2.*In rank 2, \d+% of the time goes to augment \(job.py:\d+\).*against 0%"),
    "one_node": ([2, 3], r"held up by (node n2, with )?ranks 2-3.*goes to forward_pass"),
    "workers": ([0, 1, 2, 3], r"starved of data.*In their workers, \d+% of the time goes to decode_image"),
    "no_workers": ([0, 1, 2, 3], r"starved of data.*in the same thread: \d+% goes to decode_image"),
    "checkpoints": ([0], r"goes to write_checkpoint .*That is input and output"),
    "garbage": ([1], r"In rank 1, garbage collection takes"),
    "gil": ([3], r"In rank 3, the thread MainThread waits for the GIL.*tokenizer runs meanwhile, in tokenize_ahead"),
    "threads": ([], r"more threads than cores.*OMP_NUM_THREADS"),
}
BALANCED = {
    "even": ([], r"forward_pass"),
    "loader_keeps_up": ([], r"forward_pass"),
    "pipeline": ([], r"goes to collectives.*a pipeline's other stages"),
    "taking_turns": ([], r"forward_pass"),
}
CASES = {**SLOWDOWNS, **BALANCED}


def profile(world, *arguments, seconds=2, may_read=True):
    """Without `may_read`, py-spy is forbidden to read the job."""
    command = ["raydbg", "profile", "--json", "--for", seconds, *arguments]
    if not may_read:
        command[:0] = [sys.executable, world.write(SECCOMP, "seccomp.py"), "no-reading"]
    found = json.loads(world.run(*command).stdout)
    print(found["text"])
    return found


def share_of(function, process):
    return sum(row["share"] for row in process["functions"] if row["function"] == function)


def copy_training(world):
    return shutil.copy(Path(__file__).with_name("training.py"), world.folder / "job.py")


def check_each(cases, job, *, asker, owner):
    """`owner` is where the job runs. It must have been told to hold these cases."""
    for case in cases:
        hangs.is_up(job, f"up {case}", 4)
        found = profile(asker, seconds=4)
        suspects, pattern = CASES[case]
        assert [suspect["rank"] for suspect in found["suspects"]] == suspects, case
        assert re.search(pattern, found["text"], re.DOTALL), case
        (owner.folder / f"hold-{case}").unlink()


def results_in(output):
    """For each case and rank, the digests that its repetitions have ended with."""
    return sorted(re.findall(r"result of .*", output))
