"""With more than one job in sight, each row and rank says whose it is."""

import re
import time

from raydbg import Entry
from raydbg.client.core.formatting import table
from raydbg.protocol import jobs
from raydbg.protocol.selectors import Selector


def ray_entry(key, **labels):
    return Entry("bcd", job=key, labels={"ray.job_id": key.partition("@")[0], **labels})


def test_each_job_gets_the_best_known_id_that_is_its_alone():
    entries = [
        ray_entry("01@a", **{"slurm.job_id": "7"}),
        ray_entry("02@a", **{"slurm.job_id": "7", "ray.submission_id": "raysubmit_x"}),
        ray_entry("03@b", **{"slurm.job_id": "8"}),
        ray_entry("03@c"),
    ]
    names = jobs.names_among(entries)
    assert list(names.values()) == ["01", "raysubmit_x", "8", "03@c"]
    assert [Selector(f"job={name}").choose(entries) for name in names.values()] == [[entry] for entry in entries]
    assert jobs.names_among(entries[:1]) == {}


def test_launches_with_no_scheduler_are_told_apart_by_where_their_ranks_meet(world, broker):
    for port in ("1111", "2222"):
        for rank in "01":
            world.job("breakpoint()", f"{port}{rank}.py", RANK=rank, MASTER_ADDR="head", MASTER_PORT=port)
    world.ls(wait=4)
    assert world.cli("eval", "all", "1") == "1  job head:1111 ranks 0-1; job head:2222 ranks 0-1\n"
    assert world.cli("eval", "job=head:2222", "1") == "1  ranks 0-1\n"
    assert "[job head:1111 rank 0; job head:2222 rank 0]" in world.cli("attach", "rank=0", "--group", "-c", "p 1")
    assert ("JOB" in world.cli("ls"), "JOB" in world.cli("ls", "job=head:1111")) == (True, False)


def test_a_long_name_keeps_its_end():
    name = "ServeReplica:default:" + "pipelines.ranking." * 5 + "Ranker.score"
    header, row = table.render([Entry("bcd", name, host="n1", file="a.py", line=1)]).splitlines()
    assert (len(header) <= 80, row.split()[1][0], "Ranker.score " in row) == (True, "~", True)


def test_the_jobs_own_end_shows_when_it_comes_first(world, broker):
    job = world.job("breakpoint()", SLURM_JOB_ID="9", SLURM_JOB_END_TIME=str(int(time.time()) + 1200))
    assert re.search(r"Slurm ends the job in (20|1\d)m", job.says("Attach with"))
    assert "job ends in" in world.cli("ls")
    longer = world.job("breakpoint()", "b.py", SLURM_JOB_ID="10", SLURM_JOB_END_TIME=str(int(time.time()) + 9000))
    assert "resumes by itself in 1h" in longer.says("Attach with")
