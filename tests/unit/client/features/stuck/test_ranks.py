"""What `why` says of ranks that wait for each other, or only seem to."""

import pytest

from raydbg.protocol import node_agent
from raydbg.protocol.collective import CallSite, Collective
from raydbg.protocol.features.stuck.samples import Place, SampledThread

from .inputs import (
    c10d,
    check,
    child_of_rank,
    code,
    computing,
    holding_the_gil,
    in_collective,
    joining,
    library,
    moving_collective,
    on_a_lock,
    polling,
    process,
    rank,
    reading,
    stepping,
    unfinished,
    why,
)


def waiting(numbers, op="all_reduce", *, line=24, **call):
    """Ranks with the hook on, each in the same collective."""
    return [rank(number, in_collective(op, line), calls=[unfinished(op, **call)]) for number in numbers]


def waiting_with_no_hook(numbers, op="all_reduce"):
    return [rank(number, in_collective(op), from_inside=False) for number in numbers]


def training(shares_waiting, *, from_inside=True):
    calls = [moving_collective()] if from_inside else []
    return [
        rank(number, stepping(share), calls=calls, from_inside=from_inside)
        for number, share in enumerate(shares_waiting)
    ]


def loading(share):
    in_loader = Place(
        [code("main", 30), library("torch/utils/data/dataloader.py", "_try_get_data")], share, asleep=True
    )
    places = sorted([in_loader, Place([code("main", 31)], 1 - share)], key=lambda place: -place.share)
    return [
        rank(number, SampledThread("MainThread", places), calls=[moving_collective()], world=2) for number in (0, 1)
    ]


def after_async_calls(calls_by_rank):
    """Each rank has begun its calls without waiting for them, and has gone on to poll."""
    return [rank(number, polling(), calls=calls) for number, calls in enumerate(calls_by_rank)]


def in_group(group, op, inputs=""):
    return unfinished(op, group=group, inputs=inputs)


def with_facts(number, op, **facts):
    return rank(number, on_a_lock(code("main", 36), c10d(op), **facts), calls=[unfinished(op, members="0-1")])


def after(numbers, *sites, op="all_reduce", **call):
    """Ranks that wait in their ninth collective, and have made the earlier ones at these places."""
    return waiting(numbers, op, number=9, sites=list(sites), **call)


def in_groups(number, *members):
    """A rank that waits in its first group. `members` has those of groups 1 and 2, or None where it is no member."""
    calls = [Collective(str(name), ranks) for name, ranks in enumerate(members, 1) if ranks]
    calls[0] = unfinished("all_reduce", group=calls[0].group, members=calls[0].members)
    return rank(number, in_collective("all_reduce"), calls=calls, world=3)


def spinning(*lines):
    """A busy thread on these lines. On a single line, it looks like a thread that waits for a GPU."""
    return SampledThread("MainThread", [Place([code("main", line)], 1 / len(lines)) for line in lines], busy=True)


NARROW, WIDE = in_group("2", "broadcast", "Float[4, 8]"), in_group("2", "broadcast", "Float[4, 16]")
REDUCE, BARRIER = in_group("1", "all_reduce", "Float[2]"), in_group("1", "barrier")
IN_BACKWARD = on_a_lock(code("main", 31), library("torch/autograd/graph.py", "_engine_run_backward"))
IN_ITEM = SampledThread("MainThread", [Place([code("main", 33)], 1.0)], busy=True, source="total += loss.item()")
SAVING = SampledThread("MainThread", [Place([code("save", 60)], 1.0, asleep=True)], moves_bytes=True)
TRAINED, LOGGED = CallSite("job.py:9 in step", "all_reduce", 8, 9), CallSite("job.py:4 in log", "all_reduce", 1, 3)
ONE_STEP_SHORT = CallSite("job.py:9 in step", "all_reduce", 7, 8)
LOADER_AT_REST = on_a_lock(code("main", 20), library("multiprocessing/queues.py", "get"))

# The processes, the verdict, the suspects, and phrases of the text.
CASES = {
    "absent": (
        [*waiting([0, 1, 3], inputs="Float[2]"), rank(2, polling())],
        "collective",
        [2],
        "Rank 2 has not arrived",
        "Ranks 0-1,3 have waited 12s in all_reduce of Float[2] at job.py",
    ),
    "absent, with no hook": (
        [*waiting_with_no_hook([0, 1, 3]), rank(2, polling(), from_inside=False)],
        "collective",
        [2],
        "Rank 2 has not arrived",
        "This was read from outside",
    ),
    "gil": (
        [*waiting([0, 2, 3]), rank(1, holding_the_gil(), from_inside=False)],
        "collective",
        [1],
        "Rank 1 holds the GIL at job.py:12 in hold_the_gil",
    ),
    "gil, with no hook": (
        [*waiting_with_no_hook([0, 2, 3]), rank(1, holding_the_gil(), from_inside=False)],
        "collective",
        [1],
        "Rank 1 holds the GIL at job.py:12 in hold_the_gil",
    ),
    "straggler": (training([0.95, 0.95, 0.95, 0.05]), "straggler", [3], "ranks 0-2 spend 95% of the time waiting"),
    "straggler, with no hook": (
        training([0.95, 0.95, 0.95, 0.05], from_inside=False),
        "straggler",
        [3],
        "ranks 0-2 spend",
    ),
    "a straggler leads on to profile": (training([0.95, 0.05]), "straggler", [1], "Next: raydbg profile job=4711"),
    "starved": (
        loading(0.9),
        "starved",
        [0, 1],
        "About 90% of its time goes to getting the next batch",
        "raydbg profile",
    ),
    "a loader that takes a little of the time": (loading(0.2), "healthy", []),
    "healthy": (training([0.05] * 4), "healthy", [], "looks healthy", "Its collectives end"),
    "all spend their time in collectives": (training([0.9] * 4), "healthy", []),
    "only one is ahead of the others": (training([0.9, 0.1, 0.1, 0.1]), "healthy", []),
    "one waits somewhat less than the others": (training([0.7, 0.7, 0.7, 0.5]), "healthy", []),
    "shapes": (
        after_async_calls([[], [NARROW], [NARROW], [WIDE]]),
        "collective",
        [0, 3],
        "tensors differ in shape or type",
    ),
    "mismatch": (
        after_async_calls([[REDUCE], [REDUCE], [BARRIER], [REDUCE]]),
        "collective",
        [2],
        "These are different collectives",
    ),
    "mismatch, while the shapes still differ": (
        after_async_calls([[REDUCE], [REDUCE, NARROW], [BARRIER, NARROW], [REDUCE, WIDE]]),
        "collective",
        [2, 3],
        "These are different collectives",
    ),
    "mismatch, with no hook": (
        [*waiting_with_no_hook([0, 1, 3]), *waiting_with_no_hook([2], "barrier")],
        "collective",
        [2],
        "These are different collectives",
    ),
    "died": (waiting([0, 1, 3]), "collective", [], "Rank 2 has died, or never started"),
    "the last rank died, with no hook": (waiting_with_no_hook([0, 1, 2]), "collective", [], "Rank 3 has died"),
    "overlap": (
        [*(rank(number, computing(), calls=[unfinished("all_reduce")]) for number in range(3)), rank(3, computing())],
        "healthy",
        [],
    ),
    "threads that spin on one line wait for their GPUs": (
        [
            *(rank(number, spinning(33), calls=[unfinished("all_reduce", back_end="nccl")]) for number in range(3)),
            rank(3, reading()),
        ],
        "collective",
        [3],
    ),
    "threads that move between lines compute beside their GPUs": (
        [rank(number, spinning(33, 34), calls=[unfinished("all_reduce", back_end="nccl")]) for number in range(4)],
        "healthy",
        [],
    ),
    "a call that is caught in passing": (
        [rank(number, stepping(0.3), calls=[unfinished("all_reduce", has_moved=True)]) for number in range(4)],
        "healthy",
        [],
    ),
    "asleep in the backward pass, with no record of a collective": (
        [*(rank(number, IN_BACKWARD, from_inside=False) for number in range(3)), rank(3, reading())],
        "blocked",
        [3],
    ),
    "all are asleep in the backward pass": ([rank(number, IN_BACKWARD) for number in range(4)], "unknown", []),
    "DDP waits inside backward": (
        [*(rank(number, IN_BACKWARD, calls=[unfinished("all_reduce")]) for number in range(3)), rank(3, reading())],
        "collective",
        [3],
        "Ranks 0-2 have waited 12s in all_reduce at job.py:31",
    ),
    "with the recorder off, ranks wait in .item()": (
        [*(rank(number, IN_ITEM, is_recorder_off=True) for number in range(3)), rank(3, reading())],
        "collective",
        [3],
        "Ranks 0-2 wait in a call that needs its GPU",
        "TORCH_FR_BUFFER_SIZE=2000",
    ),
    "all wait in .item(), and nothing says for what": ([rank(number, IN_ITEM) for number in range(4)], "unknown", []),
    "a rank that writes a checkpoint": (
        [rank(0, SAVING), *waiting([1, 2, 3], "barrier")],
        "healthy",
        [],
        "Rank 0 has not arrived, but is at work",
    ),
    "a rank that never started": (
        waiting([0, 1, 2], "init_process_group", members="", number=0),
        "collective",
        [],
        "Rank 3 has died, or never started",
    ),
    "two ranks both send, and the others only look on": (
        [*waiting([0], "send", sends_to=[1]), *waiting([1], "send", sends_to=[0]), *waiting([2, 3], "barrier")],
        "collective",
        [0, 1],
        "Ranks 0-1 wait for each other",
        "Rank 0 waits at job.py:24 in main to send to rank 1",
    ),
    "a recv misses only its sender": (
        [*waiting([0], "recv", receives_from=[2]), rank(1, polling()), rank(2, reading()), rank(3, polling())],
        "collective",
        [2],
        "Rank 2 has not arrived",
    ),
    "an earlier call that only one rank made": (
        [*after([0], TRAINED, LOGGED, op="barrier"), *after([1, 2, 3], TRAINED)],
        "collective",
        [0],
        "Only rank 0 called all_reduce at job.py:4 in log (collective 3)",
    ),
    "an earlier call that one rank skipped": (
        [*after([0, 1, 2], TRAINED, LOGGED), *after([3], TRAINED, op="barrier")],
        "collective",
        [3],
        "Rank 3 has skipped all_reduce at job.py:4 in log",
    ),
    "a rank has left the loop early": (
        [*after([0], TRAINED, members="0-1"), *after([1], ONE_STEP_SHORT, op="barrier", members="0-1")],
        "collective",
        [1],
        "Rank 1 has called all_reduce at job.py:9 in step 7 times, and rank 0 8 times",
    ),
    "a rank cleans up after an exception": (
        [*waiting([0], members="0-1"), with_facts(1, "barrier", handling="MemoryError at job.py:20 in allocate")],
        "collective",
        [1],
        "collective. Rank 1 is still handling MemoryError at job.py:20 in allocate.",
    ),
    "a collective under a test of the rank": (
        [with_facts(0, "broadcast", rank_test="`if rank == 0` at job.py:35"), *waiting([1], "barrier", members="0-1")],
        "collective",
        [0],
        "Only rank 0 made this call, under `if rank == 0` at job.py:35",
    ),
    "groups made in another order": (
        [in_groups(0, "0,2", "0-1"), in_groups(1, "0-1", None), in_groups(2, None, "0,2")],
        "collective",
        [0],
        "Rank 0 has made groups in a different order",
    ),
    "all have arrived, one from another line": (
        [*waiting([0, 1, 2]), *waiting([3], line=77)],
        "collective",
        [3],
        "Every rank has arrived",
    ),
    "only the members of a group are missed": (
        [*waiting([0], group="1", members="0-1"), rank(1, reading()), rank(2, computing()), rank(3, computing())],
        "collective",
        [1],
        "of the group of ranks 0-1",
    ),
    "a wait that has ended several times before": (
        [*waiting([0, 1, 3], waited=50, usual_gap=60), rank(2, reading())],
        "straggler",
        [2],
        "Waits of 1m have ended several times before",
    ),
    "a wait far longer than any before": (
        [*waiting([0, 1, 3], waited=300, usual_gap=60), rank(2, reading())],
        "collective",
        [2],
    ),
    "a rank that computes while the others wait": (
        [*waiting([0, 1, 3], waited=300), rank(2, computing())],
        "straggler",
        [2],
        "Rank 2 has not arrived, but is at work",
    ),
    "a usual wait for a rank that has died": (waiting([0, 1, 3], waited=50, usual_gap=60), "collective", []),
    "the late rank's loader is stuck, and its other loader rests": (
        [
            *waiting([0, 1, 3]),
            rank(2, LOADER_AT_REST),
            child_of_rank(2, 201, reading()),
            child_of_rank(2, 202, LOADER_AT_REST),
        ],
        "collective",
        [2, 2],
        "Rank 2's child (pid 201) reads the pipe /data/gate",
    ),
    "spawned ranks whose numbers only torch knows": (
        [
            process(1, joining(), name="parent"),
            process(2, in_collective("barrier"), from_inside=False),
            process(3, in_collective("barrier"), from_inside=False),
            process(4, polling(), from_inside=False),
        ],
        "collective",
        ["job.py"],
        "waits in barrier",
        "in wait_for_go",
        "Suspect: job.py (pid 4 on n1)",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_verdict(case):
    processes, *expected = CASES[case]
    check(why(processes), *expected)


def test_ranks_in_recv_are_the_suspects_since_a_stack_does_not_name_their_peer():
    receivers = [rank(number, on_a_lock(code("run", 30), c10d("recv")), world=3) for number in (0, 1)]
    answer = why([*receivers, rank(2, polling(), world=3)])
    check(answer, "collective", [0, 1], "No rank has made the matching call")
    assert "not arrived" not in answer.text


def test_a_rank_on_a_silent_node_is_not_called_dead():
    answer = why(waiting([0, 1]), left_out=["n2 of job 4711: no answer in time"])
    check(answer, "collective", [], "Only 2 of 4 ranks were seen, and not ranks 2-3.", "Left out: n2 of job 4711")
    assert "died" not in answer.text


def test_ranks_are_judged_beside_those_that_they_meet():
    first_step = [*waiting([0], members="0-1"), rank(1, reading())]
    second_step = [process(200 + number, computing(), rank=number) for number in (0, 1)]
    for member in second_step:
        member.entry.labels[node_agent.MEETING] = "elsewhere"
    check(why([*second_step, *first_step]), "collective", [1], "Suspect: rank 1 (pid 101 on n1)")


def test_a_straggler_that_has_stopped_by_the_second_sample_is_stuck():
    stopped = [*waiting([0, 1, 2]), rank(3, reading())]
    check(why(training([0.95, 0.95, 0.95, 0.05]), then=stopped), "collective", [3], "Rank 3 has not arrived")


def test_the_text_leads_with_the_cause():
    processes = [*waiting([0, 1, 3], "barrier", waited=52 * 60), process(20417, polling(), rank=2, host="n2")]
    assert why(processes).text.splitlines() == [
        "Job 4711 is stuck in a collective. Rank 2 has not arrived.",
        "Rank 2 polls at job.py:8 in wait_for_go for the file /data/go, which does not exist.",
        "Ranks 0-1,3 have waited 52m in barrier at job.py:24 in main (collective 1).",
        "Suspect: rank 2 (pid 20417 on n2)",
        "Next: raydbg stacks job=4711,rank=2 --locals",
    ]


def with_host_ranks(processes, text):
    for member in processes:
        member.entry.labels[node_agent.HOST_RANKS] = text
    return processes


def test_outside_slurm_and_ray_a_missing_rank_is_dead_only_if_its_host_was_seen():
    unseen = "Only 3 of 4 ranks were seen, and not rank 2; for other hosts or pods, give --pods"
    answer = why(waiting([0, 1, 3]), in_pods=True)
    check(answer, "collective", [], unseen)
    assert "died" not in answer.text
    answer = why(with_host_ranks(waiting([0, 1]), "0-2"), in_pods=True)
    check(answer, "collective", [], "Rank 2 has died", "Only 2 of 4 ranks were seen, and not rank 3")


def test_a_rank_that_has_made_fewer_groups_is_blamed_and_not_the_one_that_went_on():
    def making_a_group(number, made):
        call = unfinished("new_group", group="set-up", members="", inputs="ranks 1-2", groups_made=made)
        return rank(number, in_collective("new_group"), calls=[call], world=3)

    went_on = rank(0, in_collective("barrier"), calls=[unfinished("barrier", members="0-2")], world=3)
    answer = why([went_on, making_a_group(1, 3), making_a_group(2, 2)])
    check(answer, "collective", [2], "Rank 2 has made fewer groups than rank 1.")
