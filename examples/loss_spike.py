"""A long run whose loss jumps now and then. Find the cause with no edit and no restart. It needs: pip install torch

PYTHONBREAKPOINT=raydbg.set_trace torchrun --nproc-per-node 2 examples/loss_spike.py
# Then, in another terminal, in the same folder:
raydbg log loss_spike.py:41 'step {step} loss {loss.item():.1f}' --if 'loss > 50'       # Ctrl-C ends it
raydbg break Block.forward --on rank=1 --if 'x.abs().max() > 100'
raydbg attach                   # `info x`, then `where`, then `c`, then Ctrl-D
touch stop                      # ends the job
"""

import time
from pathlib import Path

import torch
import torch.distributed as dist


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 1)

    def forward(self, x):
        return self.linear(x)


def load_batch(step, rank):
    batch = torch.randn(16, 8)
    if rank == 1 and step % 25 == 0:
        batch[3, 5] = -9999.0  # One shard marks a missing value this way.
    return batch


def train(rank):
    model = torch.nn.parallel.DistributedDataParallel(Block())
    optimizer, stop = torch.optim.Adam(model.parameters(), 1e-3), torch.zeros(1)
    for step in range(100_000):
        loss = (model(load_batch(step, rank)) - 1).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(0.05)
        stop += Path("stop").exists()
        dist.all_reduce(stop)
        if stop:
            break
    if rank == 0:
        Path("stop").unlink(missing_ok=True)
    return step


if __name__ == "__main__":
    torch.manual_seed(0)
    dist.init_process_group("gloo")
    print(f"rank {dist.get_rank()} is training", flush=True)
    print(f"rank {dist.get_rank()} ended at step {train(dist.get_rank())}")
    dist.destroy_process_group()
