"""What `why` says of Ray's tasks, actors and placement groups that cannot start."""

import pytest

from raydbg.protocol.node_agent import RayTask
from raydbg.protocol.stacks import RayDemand

from .inputs import (
    RAY_JOB,
    check,
    code,
    computing,
    idle_worker,
    in_ray_get,
    library,
    napping,
    on_a_lock,
    polling,
    ray_process,
    ray_tables,
    reading,
    why,
)


def demand(kind, name, *, waiting, resource="CPU", job_id=RAY_JOB, **fields):
    return RayDemand(kind, name, waiting, {resource: 1}, job_id=job_id, **fields)


DRIVER = ray_process(1, "driver.py", in_ray_get("main", 60))
POLLING_DRIVER = ray_process(1, "driver.py", polling())
READING_HOG, BUSY_HOG = ray_process(2, "hog", reading(), task="t1"), ray_process(2, "hog", computing(), task="t1")
POLLING_HOG = ray_process(2, "hog", polling(), task="t1")
IDLE_ACTOR = ray_process(3, "Store", idle_worker(), actor="a1")
HUNGRY, HOG = demand("task", "hungry", waiting=True), demand("task", "hog", waiting=False)
STORE = demand("actor", "Store", waiting=False, actor_id="a1")

# The processes, Ray's demands, the verdict, the suspects, and phrases of the text.
CASES = {
    "a task waits behind one that reads": (
        [DRIVER, READING_HOG, IDLE_ACTOR],
        [HUNGRY, HOG],
        "resources",
        ["hog"],
        "task hungry: 1 CPU",
        "task hog: 1 CPU",
    ),
    "no node is large enough": ([POLLING_DRIVER], [HUNGRY], "resources", [], "Job 4711 ", "no node may have that much"),
    "an idle actor holds the CPU": ([DRIVER, IDLE_ACTOR], [HUNGRY, STORE], "resources", ["Store"]),
    "a placement group waits": (
        [DRIVER, IDLE_ACTOR],
        [demand("placement group", "ab12", waiting=True), STORE],
        "resources",
        ["Store"],
        "placement group ab12: 1 CPU",
    ),
    "what holds another resource is no suspect": (
        [DRIVER, IDLE_ACTOR],
        [demand("task", "hungry", waiting=True, resource="GPU"), STORE],
        "resources",
        [],
        "no node may have that much",
    ),
    "another job holds the CPU": (
        [DRIVER],
        [HUNGRY, demand("actor", "Theirs", waiting=False, job_id="02000000", actor_id="a9")],
        "resources",
        [],
        "actor Theirs: 1 CPU, of job 02000000",
    ),
    "a queue behind a task that computes": ([DRIVER, BUSY_HOG], [HUNGRY, HOG], "healthy", []),
    "a queue behind a task that sleeps briefly": (
        [DRIVER, ray_process(2, "hog", napping(), task="t1")],
        [HUNGRY, HOG],
        "unknown",
        [],
        "These wait for their turn: task hungry",
    ),
    "a queue behind an actor that computes": (
        [DRIVER, ray_process(3, "Store", computing(), actor="a1", task="t1")],
        [HUNGRY, STORE],
        "healthy",
        [],
        "These wait for their turn: task hungry",
    ),
    "only another job waits": (
        [DRIVER, BUSY_HOG, IDLE_ACTOR],
        [demand("actor", "Theirs", waiting=True, job_id="02000000"), STORE],
        "healthy",
        [],
    ),
    "a task waits only for its worker to start": (
        [DRIVER],
        [demand("task", "hungry", waiting=True, is_starting=True)],
        "unknown",
        [],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_verdict(case):
    processes, demands, *expected = CASES[case]
    check(why(processes, ray=ray_tables(demands=demands)), *expected)


ON_TIME = RayTask("t1", "hog", "driver", "", "n1", 2, is_on_time=True)
QUEUE = ray_tables(demands=[HUNGRY, HOG])

# Ray's tables before the sample, and after it.
QUEUES_THAT_MOVE = {
    "a task has ended during the sample": (QUEUE, ray_tables(demands=[HUNGRY, HOG], last_end=5.0)),
    "the running task is no slower than others of its name": (
        QUEUE,
        ray_tables(demands=[HUNGRY, HOG], tasks=[ON_TIME]),
    ),
}


@pytest.mark.parametrize("case", QUEUES_THAT_MOVE)
def test_a_queue_that_moves_is_no_shortage(case):
    before, after = QUEUES_THAT_MOVE[case]
    check(why([DRIVER, POLLING_HOG], ray_before=before, ray=after), "healthy", [])


def test_a_task_that_has_only_just_been_queued_is_no_shortage():
    check(why([DRIVER, POLLING_HOG], ray_before=ray_tables(demands=[HOG]), ray=QUEUE), "blocked", ["hog"], "polls")


def test_an_actor_that_cannot_start_is_named_although_tasks_end():
    demands = [demand("actor", "Trainer", waiting=True), STORE]
    before, after = ray_tables(demands=demands), ray_tables(demands=demands, last_end=5.0)
    check(why([DRIVER, IDLE_ACTOR], ray_before=before, ray=after), "resources", ["Store"], "actor Trainer")


def test_a_failed_task_is_named_only_in_a_job_that_is_stuck():
    tables = ray_tables()
    tables.failures[RAY_JOB] = "load has failed with KeyError: 'x'"
    check(why([DRIVER, READING_HOG], ray=tables), "blocked", ["hog"], "is blocked. The Ray task load has failed with")
    assert "KeyError" not in why([DRIVER, BUSY_HOG], ray=tables).text


def test_a_reader_of_ray_data_is_starved_and_not_blocked_while_tasks_end_on_workers_that_were_not_seen():
    in_queue = library("/queue.py", "get")
    reader = on_a_lock(code("train", 8), library("ray/data/iterator.py", "_create_iterator"), in_queue, shared_with=[1])
    driver = ray_process(1, "driver.py", reader, on_a_lock(in_queue, name="iter_threaded"))
    check(why([driver], ray_before=ray_tables(), ray=ray_tables(last_end=5.0)), "starved", ["driver.py"])
    check(why([driver], ray=ray_tables()), "blocked", ["driver.py"])
