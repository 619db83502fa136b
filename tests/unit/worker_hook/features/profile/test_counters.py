"""The throttling of a cgroup, from made-up files of both versions."""

import os
import time

import pytest

from raydbg.protocol.features.profile import Recording
from raydbg.worker_hook.features.profile.counters import Counters

VERSIONS = {
    "cgroup2": ("0::/job/task", "rw", {"job/cpu.max": "150000 100000", "job/task/cpu.max": "max 100000"}),
    "cgroup": (
        "3:cpu,cpuacct:/job/task",
        "rw,cpu,cpuacct",
        {
            "job/cpu.cfs_quota_us": "150000",
            "job/cpu.cfs_period_us": "100000",
            "job/task/cpu.cfs_quota_us": "-1",
            "job/task/cpu.cfs_period_us": "100000",
        },
    ),
}


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("periods", "wanted"), [(0, (0, 0)), (15, (1.5, 0.75))])
def test_the_quota_of_a_cgroup_above_the_process(tmp_path, monkeypatch, version, periods, wanted):
    membership, options, files = VERSIONS[version]
    mount = f"30 20 0:25 / {tmp_path} rw - {version} cgroup {options}"
    files = {**files, f"proc/{os.getpid()}/cgroup": membership, "proc/self/mountinfo": mount}
    for name, text in {**files, "job/cpu.stat": "nr_periods 900\nnr_throttled 500"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    recording = Recording("", 0, 0, 2, 1, [])
    with monkeypatch.context() as clock:
        clock.setattr(time, "monotonic", lambda: 100.0)
        counters = Counters(os.getpid(), tmp_path / "proc")
        (tmp_path / "job/cpu.stat").write_text(f"nr_periods 920\nnr_throttled {500 + periods}\n")
        clock.setattr(time, "monotonic", lambda: 102.0)
        counters.stop()
    counters.add_to(recording)
    assert (recording.cores.quota, recording.cores.throttled) == wanted
