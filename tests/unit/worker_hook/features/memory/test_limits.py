"""Which limits a process is under, from files in the shapes of /proc and of both versions of cgroups."""

import pytest

from raydbg.worker_hook.features.memory import limits

GB = 1 << 30
NODE = ("node", 64 * GB, 4 * GB)
V1 = "30 25 0:26 {root} {folder} rw - cgroup cgroup rw,memory"
V2 = "30 25 0:26 {root} {folder} rw - cgroup2 cgroup2 rw"
SLURM_JOB = "system.slice/slurmstepd.scope/job_7"


def v2(folder, limit, used, cache=0):
    files = {"memory.max": limit, "memory.current": used, "memory.stat": f"anon 1\ninactive_file {cache}"}
    return {f"cgroup/{folder}/{name}": text for name, text in files.items()}


def v1(folder, limit, used, cache=0):
    files = {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": used}
    files["memory.stat"] = f"inactive_file 0\ntotal_inactive_file {cache}"
    return {f"cgroup/{folder}/{name}": text for name, text in files.items()}


# The mount, the part of the tree that is mounted, files beside the usual ones, and the limits before the node's own.
CASES = {
    "no limit": (V2, "/", {"1/cgroup": "0::/user", **v2("user", "max", GB)}, []),
    "a Slurm task lies below its job's limit": (
        V2,
        "/",
        {
            "1/cgroup": f"0::/{SLURM_JOB}/step_0/task_0",
            "1/environ": "SLURM_MEM_PER_NODE=8192",
            **v2(f"{SLURM_JOB}/step_0/task_0", "max", GB),
            **v2(f"{SLURM_JOB}/step_0", 8 * GB, 2 * GB),
            **v2(SLURM_JOB, 8 * GB, 5 * GB, cache=2 * GB),
        },
        [("slurm", 8 * GB, 3 * GB)],
    ),
    "version 1, where no limit is a huge number": (
        V1,
        "/",
        {
            "1/cgroup": "4:cpu:/other\n3:memory:/slurm/job_7/step_0\n0::/",
            **v1("slurm/job_7/step_0", 2**63 - 4096, GB),
            **v1("slurm/job_7", 16 * GB, 3 * GB, cache=GB),
        },
        [("slurm", 16 * GB, 2 * GB)],
    ),
    "a container that has only its own part of the tree": (
        V1,
        "/docker/ab12",
        {"1/cgroup": "3:memory:/docker/ab12", **v1(".", 2 * GB, GB)},
        [("cgroup", 2 * GB, GB)],
    ),
    "Slurm with no cgroup": (
        V2,
        "/",
        {"1/environ": "SLURM_MEM_PER_CPU=1024\0SLURM_CPUS_ON_NODE=6"},
        [("slurm_request", 6 * GB, None)],
    ),
    "Ray's threshold, as the raylet has logged it": (
        V2,
        "/",
        {
            "1/environ": "RAY_RAYLET_PID=5",
            "5/cmdline": "raylet\0--log_dir={proc}/logs",
            "logs/raylet.out": "MemoryMonitor initialized with usage threshold at 1000 bytes (0.95 system memory)",
        },
        [("ray", 1000, 4 * GB)],
    ),
    "Ray's threshold is a share of a pod's limit": (
        V2,
        "/",
        {"1/environ": "RAY_RAYLET_PID=5\0RAY_memory_usage_threshold=0.5", "1/cgroup": "0::/", **v2(".", 8 * GB, GB)},
        [("cgroup", 8 * GB, GB), ("ray", 4 * GB, GB)],
    ),
    "Ray's monitor is off": (V2, "/", {"1/environ": "RAY_RAYLET_PID=5\0RAY_memory_monitor_refresh_ms=0"}, []),
    "ulimit": (
        V2,
        "/",
        {"1/limits": f"Max address space  {GB}  unlimited  bytes", "1/status": "VmSize:  1024 kB"},
        [("ulimit", GB, 1 << 20)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_limits(tmp_path, case):
    mount, root, files, expected = CASES[case]
    usual = {
        "meminfo": f"MemTotal: {64 << 20} kB\nMemFree: 1 kB\nMemAvailable: {60 << 20} kB",
        "self/mountinfo": mount.format(root=root, folder=tmp_path / "cgroup"),
    }
    for name, text in {**usual, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(text).replace("{proc}", str(tmp_path)))
    assert [(limit.kind, limit.bytes, limit.used) for limit in limits.of_process(1, tmp_path)] == [*expected, NODE]
