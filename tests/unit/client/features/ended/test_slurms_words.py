"""Reads what Slurm 22.05 has printed. The lines on cgroups are as users of other sites have reported them."""

import pytest

from raydbg.client.features.ended import job_log, slurm_records
from raydbg.protocol.features.ended import LogFacts, SlurmRecord
from raydbg.transport import slurm

SACCT = """\
3|3|wrap|FAILED|1798882410|1798882410|1798882416|365-00:00:00|n1|/home|9:0||
3.batch|3.batch|batch|FAILED|1798882410|1798882410|1798882416||n1||9:0|10788864|n1
3.0|3.0|python|CANCELLED by 0|1798882411|1798882411|1798882416||n1||0:9|358948864|n1
3.1|3.1|raydbg|COMPLETED|1798882412|1798882412|1798882413||n1||0:0|1|n1
6|6|wrap|REQUEUED|1798882410|1798882410|1798882418|00:01:00|n1|/home|0:0||
""".replace("|", "\x1f")
SQUEUE = """\
3|3|a b|FAILED|1798882410|1798882410|1798882416|365-00:00:00|n1|/home|35072|NonZeroExitCode|(null)|0|/home/o|
6|6|wrap|PENDING|1798882418|1798882539|NONE|UNLIMITED||/home|0|BeginTime|(null)|1|/home/o|
""".replace("|", "\x1f")


def test_squeue_and_sacct_are_joined_attempt_by_attempt():
    failed, requeued, pending = slurm_records.joined(
        slurm_records.parse_squeue(SQUEUE), slurm_records.parse_sacct(SACCT)
    )
    assert (failed.name, failed.status, failed.is_status_exact, failed.ended_at) == ("a b", 137, True, 1798882416)
    assert [(step.id, step.signal, step.peak_bytes) for step in failed.steps] == [
        ("batch", 0, 10788864),
        ("0", 9, 358948864),
    ]
    assert (requeued.state, requeued.time_limit) == ("REQUEUED", 60)
    assert (pending.state, pending.restarts, pending.ended_at, pending.dependency) == ("PENDING", 1, None, "")


@pytest.mark.parametrize(
    ("job", "number", "named", "not_named"),
    [
        ("47", "47", ["47"], ["4", "47_0", "470"]),
        ("47_3", "52", ["47", "47_3", "52"], ["47_4", "3"]),
        ("47_[4-9,12%2]", "47", ["47", "47_4", "47_12"], ["47_2", "47_10"]),
        ("47+1", "48", ["47", "47+1", "48"], ["47+0"]),
    ],
)
def test_the_ids_that_name_a_job(job, number, named, not_named):
    record = SlurmRecord(job, number, "", "")
    assert [given for given in named + not_named if slurm_records.is_named(record, given)] == named


def test_lists_of_nodes():
    assert slurm.host_names("gpu[08-10,13],login,r[1-2]n[1-2]") == [
        *("gpu08", "gpu09", "gpu10", "gpu13", "login"),
        *("r1n1", "r1n2", "r2n1", "r2n2"),
    ]


def test_a_logs_pattern():
    record = SlurmRecord("47_3", "52", "fit", "", log_pattern="logs/%x-%A_%3a-%j%%.err")
    assert job_log.expanded(record) == "logs/fit-47_003-52%.err"


CANCEL = "slurmstepd-n1: error: *** STEP 3.0 ON n1 CANCELLED AT 2027-01-02T09:33:36 ***\n"
LOGS = {
    "a kill": ("srun: error: n2: task 1: Killed\n", {"killed_on": "n2", "killed_tasks": "1", "signal": 9}),
    "a fault": (
        "srun: error: n2: tasks 4-5: Segmentation fault (core dumped)\n",
        {"killed_on": "n2", "killed_tasks": "4-5", "signal": 11},
    ),
    "an abort after an error": (
        "srun: error: n1: task 0: Exited with exit code 1\nsrun: error: n2: task 1: Aborted",
        {},
    ),
    "a kill after a cancel": (CANCEL + "srun: error: n1: task 0: Killed", {}),
    "polled memory": ("error: StepId=3.0 exceeded memory limit (358948864 > 314572800)", {"out_of_memory": ["0"]}),
    "a cgroup": ("error: Detected 1 oom-kill event(s) in StepId=3.batch. Some of", {"out_of_memory": ["batch"]}),
    "another job's cgroup": ("error: Detected 1 oom-kill event(s) in StepId=31.0. Some of", {}),
    "a node": ("srun: error: Node failure on n2\n", {"failed_node": "n2"}),
    "an earlier attempt": (
        "srun: error: n2: task 1: Killed\n*** JOB 3 ON n1 CANCELLED AT 9 DUE TO JOB REQUEUE ***",
        {},
    ),
}


@pytest.mark.parametrize("case", LOGS)
def test_what_a_log_shows(case):
    text, facts = LOGS[case]
    assert job_log.facts_in(text, SlurmRecord("3", "3", "", "FAILED", nodes="n[1-2]"), "3.log") == LogFacts(
        "3.log", **facts
    )


@pytest.mark.parametrize(("status", "nodes", "signal"), [(139, "n2", 11), (3, "n2", 0), (139, "n1", 0)])
def test_a_death_in_a_log_that_jobs_share_must_fit_the_job(status, nodes, signal):
    record = SlurmRecord("3", "3", "", "FAILED", nodes=nodes, status=status)
    assert job_log.facts_in("srun: error: n2: task 0: Segmentation fault", record, "train.log").signal == signal
