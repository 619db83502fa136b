"""How `stacks` merges the threads of many processes into one tree."""

import pytest

from raydbg.protocol.stacks import RayDemand, Thread

from .inputs import (
    c10d,
    child_of_rank,
    code,
    computing,
    launcher,
    library,
    rank,
    ray_process,
    ray_tables,
    reading,
    stacks,
    stepping,
)


def thread(*frames, paused=False, **fields):
    return Thread("MainThread", paused, list(frames), **fields)


TOP = code("<module>", 30)
IN_MAIN = thread(code("main", 5))
IN_BARRIER = thread(TOP, code("main", 24), library("torch/distributed/c10d_logger.py", "wrapper"), c10d("barrier"))
LATE = thread(TOP, code("main", 23), code("wait_for_data", 18))

# The processes, and the lines of the tree.
TREES = {
    "the example in the docs": (
        [rank(0, IN_BARRIER), rank(1, IN_BARRIER), rank(2, LATE), rank(3, IN_BARRIER)],
        "4 processes",
        "`- <module>  job.py:30  <- ranks 0-3",
        "   |- main  job.py:24  <- ranks 0-1,3",
        "   |  [wrapper in c10d_logger.py ... barrier in distributed_c10d.py]",
        "   `- main  job.py:23  <- rank 2",
        "      wait_for_data  job.py:18",
    ),
    "ranks at one place are named once": (
        [rank(0, LATE), rank(1, LATE)],
        "2 processes",
        "`- <module>  job.py:30  <- ranks 0-1",
        "   main  job.py:23",
        "   wait_for_data  job.py:18",
    ),
    "a rank that is deeper than the others is named again": (
        [rank(0, thread(TOP)), rank(1, thread(TOP, code("main", 23)))],
        "2 processes",
        "`- <module>  job.py:30  <- ranks 0-1",
        "   `- main  job.py:23  <- rank 1",
    ),
    "the holder of the GIL is marked, and the larger group comes first": (
        [rank(0, thread(code("hold_the_gil", 12), holds_gil=True)), rank(1, IN_MAIN), rank(2, IN_MAIN)],
        "3 processes",
        "|- main  job.py:5  <- ranks 1-2",
        "`- hold_the_gil  job.py:12  <- rank 0",
        "   (holds the GIL)",
    ),
    "a pause is marked": (
        [rank(0, thread(code("main", 5), paused=True))],
        "1 process",
        "`- main  job.py:5  <- rank 0",
        "   (paused)",
    ),
    "threads of libraries come last": (
        [rank(0, thread(library("threading.py", "run")), IN_MAIN)],
        "1 process",
        "|- main  job.py:5  <- rank 0",
        "`- (threads with none of your code)  <- rank 0",
        "   [run in threading.py]",
    ),
    "only a variable that differs names its ranks": (
        [rank(number, thread(code("main", 5, step="7", ready=str(number != 2)))) for number in range(3)],
        "3 processes",
        "`- main  job.py:5  <- ranks 0-2",
        "       step = 7",
        "       ready = True (ranks 0-1); False (rank 2)",
    ),
    "a variable with many values is cut short": (
        [rank(number, thread(code("main", 5, seed=str(number)))) for number in range(6)],
        "6 processes",
        "`- main  job.py:5  <- ranks 0-5",
        "       seed = 0 (rank 0); 1 (rank 1); 2 (rank 2); 3 (rank 3); and 2 more",
    ),
    "children and launchers are named apart": (
        [rank(0, IN_MAIN), rank(1, IN_MAIN), child_of_rank(1, 201, IN_MAIN), launcher(IN_MAIN)],
        "4 processes",
        "`- main  job.py:5  <- ranks 0-1 and 1 child of rank 1 and 1 launcher",
    ),
    "a rank that does not answer is named": (
        [rank(0, IN_MAIN), rank(1, error="Yama forbids reading it")],
        "2 processes",
        "`- main  job.py:5  <- rank 0",
        "Not answering: rank 1: Yama forbids reading it",
    ),
}


@pytest.mark.parametrize("case", TREES)
def test_tree(case):
    processes, *lines = TREES[case]
    assert stacks(processes).render().splitlines() == lines


def test_the_branch_with_most_ranks_comes_first_although_their_stacks_part_later():
    scattered = [rank(number, thread(TOP, code("step", number))) for number in (2, 3, 4)]
    tree = stacks([rank(0, IN_MAIN), rank(1, IN_MAIN), *scattered]).render()
    assert tree.splitlines()[1] == "|- <module>  job.py:30  <- ranks 2-4"


def test_a_silent_node_is_named():
    report = stacks([rank(0, IN_MAIN)], left_out=["n2 of job 4711: no answer in time"])
    assert report.render().endswith("<- rank 0\nLeft out: n2 of job 4711: no answer in time\n")


def test_a_sample_tells_stuck_from_slow():
    assert stacks([rank(0, reading()), rank(1, computing())], seconds=1).render().splitlines() == [
        "2 processes, over 1s",
        "|- read_the_gate  job.py:10  <- rank 0 (100%)",
        "|  (never woke)",
        "|- busy  job.py:50  <- rank 1 (60%)",
        "`- busy  job.py:51  <- rank 1 (40%)",
    ]


def test_a_sample_names_ranks_apart_whose_shares_are_far_apart():
    processes = [rank(number, stepping(share)) for number, share in enumerate([0.9, 0.8, 0.1])]
    assert "steps  job.py:41  <- ranks 0-1 (80-90%), rank 2 (10%)" in stacks(processes, seconds=1).render()


def test_json_has_one_group_for_ranks_with_equal_stacks():
    found = stacks([rank(0, IN_BARRIER), rank(1, LATE), rank(2, IN_BARRIER)]).to_json()
    assert [(group["ranks"], group["error"]) for group in found["processes"]] == [([0, 2], None), ([1], None)]


def test_what_waits_on_ray_follows_the_tree_with_the_paused_actor_that_holds_it():
    worker = ray_process(2, "Worker", IN_MAIN, actor="a1", state="paused", labels={"tune.trial_id": "t_0"})
    demands = [
        RayDemand("placement group", "ab12", True, {"CPU": 7}),
        RayDemand("actor", "Worker", False, {"CPU": 3}, detail="on n1", actor_id="a1"),
        RayDemand("actor", "Other", False, {"GPU": 1}, actor_id="a2"),
    ]
    assert stacks([worker], ray=ray_tables(demands=demands)).render().splitlines()[2:] == [
        "",
        "Waiting for resources on Ray:",
        "  placement group ab12: 7 CPU",
        "",
        "Held by:",
        "  actor Worker: 3 CPU (on n1, paused as p2, trial t_0)",
    ]
