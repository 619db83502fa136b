"""Rank 0 alone validates through the DDP wrapper, whose forward pass broadcasts the BatchNorm buffers.
The other rank is already in the barrier and never joins that broadcast.

After: https://github.com/pytorch/pytorch/issues/54059
"""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

RANKS = 2
MUST_SAY = [r"\bvalidate\b", r"broadcast|buffers", r"barrier"]
SUSPECT_RANKS = [0]


def train_epoch(model, optimizer):
    for _ in range(4):
        optimizer.zero_grad()
        model(torch.randn(16, 8)).square().mean().backward()
        optimizer.step()


def validate(model):
    model.eval()
    with torch.no_grad():
        return model(torch.randn(16, 8)).square().mean().item()


def main():
    dist.init_process_group("gloo")
    model = DistributedDataParallel(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Linear(8, 1)))
    train_epoch(model, torch.optim.SGD(model.parameters(), lr=0.01))
    print("ready", flush=True)
    if dist.get_rank() == 0:
        print("held-out loss", validate(model))
    dist.barrier()


if __name__ == "__main__":
    main()
