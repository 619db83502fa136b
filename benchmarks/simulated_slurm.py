"""Stands in for Slurm's commands, for one job of many nodes. Its `srun` writes what a scout on each node would.

Usage: python -m benchmarks.simulated_slurm PROGRAM RANKS [ARGUMENT...]
"""

import hashlib
import json
import sys

program, nodes = sys.argv[1], [f"n{number}" for number in range(int(sys.argv[2]) // 8)]


def scouts():
    from raydbg.protocol import codec, fold, scouting
    from raydbg.protocol.ls_entry import Entry, id_from
    from raydbg.protocol.stacks import Frame, Thread

    def entry(node, rank):
        key = id_from(hashlib.sha256(str(rank).encode()).digest())
        labels = {"slurm.job_id": "7", "slurm.step_id": "0", "slurm.node": node, "local_rank": str(rank % 8)}
        return Entry(
            key, "train.py", "running", host=node, pid=1000 + rank, rank=rank, labels=labels, process=key, job="7"
        )

    def stack(line):
        frames = [Frame("/home/me/project/train.py", line, "main")]
        frames += [Frame(f"/env/site-packages/torch/module{each}.py", each, "call", True) for each in range(30)]
        return json.dumps([Thread("MainThread", False, frames)], default=vars)

    def send(findings):
        sys.stdout.buffer.writelines(scouting.to_lines(findings.node, findings))

    entries = {node: [entry(node, 8 * index + each) for each in range(8)] for index, node in enumerate(nodes)}
    for node, own in entries.items():
        send(scouting.Findings("job 7", node, entries=own))
    sys.stdout.flush()
    usual, odd = stack(128), stack(90)
    for inquiry in map(codec.decode, sys.stdin.buffer):
        for node, own in entries.items():
            groups = fold.fold(fold.answer([each], odd if each.rank == 19 else usual) for each in own)
            send(scouting.Findings("job 7", node, inquiry.round, groups=groups))
        sys.stdout.flush()


if program == "squeue":
    print(f"7 7 n[0-{len(nodes) - 1}] train")
elif program == "scontrol":
    print(*nodes, sep="\n")
else:
    scouts()
