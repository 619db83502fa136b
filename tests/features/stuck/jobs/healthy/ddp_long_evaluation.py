"""Rank 0 alone computes a ten-minute evaluation on the unwrapped model while the other ranks wait in a barrier."""

import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

RANKS = 3
SUSPECT_RANKS = [0]


def evaluate(network, seconds):
    deadline = time.monotonic() + seconds
    total, batches = 0.0, 0
    with torch.no_grad():
        while time.monotonic() < deadline:
            total += network(torch.randn(256, 256)).square().mean().item()
            batches += 1
    return total / batches


def main():
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    model = DistributedDataParallel(torch.nn.Linear(256, 256))
    model(torch.randn(8, 256)).sum().backward()
    print("ready", flush=True)
    if dist.get_rank() == 0:
        print("loss", evaluate(model.module, seconds=600))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
