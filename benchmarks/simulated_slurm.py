"""Stands in for Slurm's commands, for one job of many nodes. Its `srun` writes what the node agents would.

Usage: python -m benchmarks.simulated_slurm PROGRAM RANKS [ARGUMENT...]
"""

import hashlib
import json
import sys

WAITED = 1234.5
program = sys.argv[1]
nodes = [f"n{number}" for number in range(int(sys.argv[2]) // 8)]


def agents():
    from raydbg.protocol import codec, fold, node_agent
    from raydbg.protocol.cipher import Cipher, KeyPair
    from raydbg.protocol.features.stuck.samples import SAMPLE, Collective, Place, Sample, SampledThread
    from raydbg.protocol.ls_entry import PROCESS_ID_LENGTH, Entry, id_from
    from raydbg.protocol.stacks import Frame, Thread

    def entry(node, rank):
        key = id_from(hashlib.sha256(str(rank).encode()).digest(), PROCESS_ID_LENGTH)
        labels = {"slurm.job_id": "7", "slurm.step_id": "0", "slurm.node": node, "local_rank": str(rank % 8)}
        place = {"host": node, "pid": 1000 + rank, "rank": rank, "world": 8 * len(nodes)}
        return Entry(key, "train.py", "running", labels=labels, process=key, job="7", **place)

    def frames(line):
        libraries = [Frame(f"/env/site-packages/torch/module{depth}.py", depth, "call", True) for depth in range(30)]
        return [Frame("/home/me/project/train.py", line, "main"), *libraries]

    def stacks(is_odd):
        return json.dumps([Thread("MainThread", False, frames(90 if is_odd else 128))], default=vars)

    def sample(is_odd):
        """Rank 19 reads a pipe, and the others wait for it."""
        place = Place(frames(90 if is_odd else 128), 1.0, asleep=True)
        if is_odd:
            thread = SampledThread("MainThread", [place], ran=False, waits_on="io", wait="reads the pipe /data/in")
            return json.dumps(Sample([thread]), default=vars)
        place.frames.append(Frame("/env/site-packages/torch/distributed/distributed_c10d.py", 1, "all_reduce", True))
        thread = SampledThread("MainThread", [place], ran=False, waits_on="lock", wait="waits on a lock")
        call = Collective(
            "0", f"0-{8 * len(nodes) - 1}", 7, "all_reduce", back_end="gloo", is_done=False, waited=WAITED
        )
        return json.dumps(Sample([thread], collectives=[call]), default=vars)

    def send(report):
        sender, cipher = keys[report.node]
        sys.stdout.buffer.writelines(node_agent.to_lines(sender, cipher.encrypt(node_agent.pack(report))))

    def node_requests():
        sender, cipher = keys[nodes[0]]
        key_prefix = node_agent.KEY_FOR + sender.encode() + b" "
        shared = None
        waiting = []
        for line in sys.stdin.buffer:
            if line.startswith(key_prefix):
                shared = Cipher(cipher.decrypt(line.removeprefix(key_prefix)))
            elif not line.startswith(node_agent.KEY_FOR):
                waiting.append(line)
            while shared and waiting:
                yield codec.decode(shared.decrypt(waiting.pop(0)))

    dispatchers_key = json.loads(sys.argv[-1])["public_key"]
    pairs = {node: KeyPair() for node in nodes}
    keys = {node: (pair.public, pair.cipher_with(dispatchers_key)) for node, pair in pairs.items()}
    entries = {node: [entry(node, 8 * index + local) for local in range(8)] for index, node in enumerate(nodes)}
    for node, own in entries.items():
        send(node_agent.NodeReport("job 7", node, entries=own))
    sys.stdout.flush()
    for node_request in node_requests():
        usual, odd = map(sample if node_request.op == SAMPLE.name else stacks, (False, True))
        for number, (node, own) in enumerate(entries.items()):
            of_node = fold.Outcome(usual.replace(str(WAITED), str(60 + number / 1000)))  # No two nodes answer alike.
            groups = fold.fold(
                fold.answer([process], fold.Outcome(odd) if process.rank == 19 else of_node) for process in own
            )
            send(node_agent.NodeReport("job 7", node, node_request.round, groups=groups))
        sys.stdout.flush()


if program == "squeue":
    print(f"7 7 n[0-{len(nodes) - 1}] train")
elif program == "scontrol":
    print(*nodes, sep="\n")
else:
    agents()
