"""Rank 1 raises MemoryError on an oversized batch, and its finally block starts a collective clean-up.
The clean-up waits for rank 0, which waits for rank 1's gradients, so the traceback is never printed.

After: https://github.com/facebookresearch/fairchem/pull/884
"""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

RANKS = 2
MUST_SAY = [r"MemoryError|exceeds the budget", r"ranks? ?1\b"]
SUSPECT_RANKS = [1]

ROW_BUDGET = 1024


def allocate_batch(rows):
    if rows > ROW_BUDGET:
        raise MemoryError(f"a batch of {rows} rows exceeds the budget")
    return torch.randn(rows, 4)


def train(batch_sizes):
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step, rows in enumerate(batch_sizes):
        optimizer.zero_grad()
        model(allocate_batch(rows)).square().mean().backward()
        optimizer.step()
        if step == 0:
            print("ready", flush=True)


def clean_up():
    dist.barrier()
    dist.destroy_process_group()


def main():
    dist.init_process_group("gloo")
    batch_sizes = [32] * 10
    if dist.get_rank() == 1:
        batch_sizes[5] = 90_000
    try:
        train(batch_sizes)
    finally:
        clean_up()


if __name__ == "__main__":
    main()
