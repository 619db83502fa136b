"""Ranks that train until the fault that the first argument names. A test copies this file as its job."""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist

fault = sys.argv[1]
rank = int(os.environ.get("RANK") or os.environ["SLURM_PROCID"])
world = int(os.environ.get("WORLD_SIZE") or os.environ["SLURM_NTASKS"])
replay_buffer = []


def read_shard():
    time.sleep(3600)


def load_batch(step):
    if rank == 1 and step > 2:
        if fault == "crash":
            raise ValueError(f"batch {step} is empty")
        if fault == "sigkill":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "leak":
            replay_buffer.append(torch.ones(2_500_000))
    if rank == world - 1 and step > 2 and fault == "stall":
        read_shard()
    time.sleep(0.1)
    return torch.ones(4)


def train():
    for step in range(3000):
        dist.all_reduce(load_batch(step))
        if step == 2:
            os.write(1, b"up\n")


dist.init_process_group("gloo", rank=rank, world_size=world)
train()
