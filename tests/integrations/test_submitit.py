"""A submitit job array on real Slurm, from the laptop."""

# ruff: noqa: F811

import json
import re

import pytest

from tests.support.site import built_site, site  # noqa: F401

pytestmark = pytest.mark.site

SUBMITTER = """
    import submitit
    def train(rate):
        if rate:
            breakpoint()  # A comment that only the source has.
        return 1 / rate
    executor = submitit.AutoExecutor("logs")
    executor.update_parameters(timeout_min=10)
    jobs = executor.map_array(train, [1, 2, 0])
    print("submitted", *(job.job_id for job in jobs))
    print("results", [job.result() for job in jobs[:2]], type(jobs[2].exception()).__name__)
"""


def test_an_array(site):
    site.close_compute_nodes()
    submitter = site.login.job(SUBMITTER, RAYDBG_POST_MORTEM="1")
    first, second, third = re.search("submitted (.*)", submitter.says("submitted"))[1].split()
    (site.login.folder / "job.py").unlink()
    laptop = site.laptop
    laptop.cli("connect", "--ssh", "login")
    laptop.ls(wait=3)
    rows = sorted(line.split()[1:3] for line in laptop.cli("ls").splitlines()[1:] if " paused " in line)
    assert rows == [["train", first], ["train", second], ["train", third]]
    assert laptop.cli("eval", "all", "rate > 0") == (
        f"True   job {first} rank 0; job {second} rank 0\nFalse  job {third} rank 0\n"
    )
    assert json.loads(laptop.cli("eval", "all", "rate > 0", "--json"))[1]["jobs"] == {third: [0]}
    assert re.search(rf"<- job {third} rank 0\n +train  job.py:5\n", laptop.cli("stacks"))
    assert len(laptop.ls(f"job={first.partition('_')[0]}")) == 3
    assert laptop.ls(f"job={third}")[0]["exception"].startswith("ZeroDivisionError")
    assert "only the source has" in laptop.attach(f"job={second}", "ll", "rate = 8", "c")
    laptop.cli("continue", "all")
    assert "results [1.0, 0.125] FailedJobError" in submitter.finish()
