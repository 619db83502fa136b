"""One rank's weights drift from the others'. It trains until a file named `stop` is there. docs/nan.md uses it.

PYTHONBREAKPOINT=raydbg.set_trace torchrun --nproc-per-node 4 examples/drifting_rank.py
"""

import os

import torch
import torch.distributed as dist
from torch import nn


def train(rank):
    model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1)))
    optimizer, stop = torch.optim.SGD(model.parameters(), lr=0.01), torch.zeros(1)
    for step in range(10**9):
        x = torch.randn(32, 16)
        nn.functional.mse_loss(model(x), x[:, :1]).backward()
        optimizer.step()
        optimizer.zero_grad()
        if rank == 0 and step == 5:  # The mistake: this was meant for every rank.
            model.module[2].weight.data.clamp_(-0.1, 0.1)
            print("training", flush=True)
        dist.all_reduce(stop.fill_(os.path.exists("stop")))
        if stop:
            break
    if rank == 0:
        os.remove("stop")


if __name__ == "__main__":
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    train(dist.get_rank())
    dist.destroy_process_group()
