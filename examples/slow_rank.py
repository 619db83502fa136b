"""Rank 1 spends most of each step in an augmentation that the others do not need.

torchrun --standalone --nproc-per-node 2 examples/slow_rank.py
raydbg profile        # in another terminal
"""

import torch
import torch.distributed as dist


def augment(batch):
    return torch.tensor([[min(max(value, -2.0), 2.0) for value in row] for row in batch.tolist()])


def train(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(20_000):
        batch = torch.randn(512, 256)
        if dist.get_rank() == 1:
            batch = augment(batch)
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        if step % 100 == 0 and dist.get_rank() == 0:
            print(f"step {step}", flush=True)


dist.init_process_group("gloo")
train(torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256)))
dist.destroy_process_group()
