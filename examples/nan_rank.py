"""One rank has a NaN. Find it with one command. It needs: pip install torch numpy

PYTHONBREAKPOINT=raydbg.set_trace torchrun --nproc-per-node 4 examples/nan_rank.py
# Then, in another terminal:
raydbg eval all 'loss.item()'
raydbg attach all --group       # `n`, twice, steps every rank over the all_reduce; `c` ends the job
"""

import torch
import torch.distributed as dist


def train_step(rank, world):
    batch = torch.full((4,), 0.5)
    if rank == world * 19 // 32:
        batch[2] = float("nan")
    loss = batch.mean()
    breakpoint()
    dist.all_reduce(loss)
    return loss / world


if __name__ == "__main__":
    dist.init_process_group("gloo")
    mean = train_step(dist.get_rank(), dist.get_world_size())
    print(f"rank {dist.get_rank()}: mean loss {mean.item()}")
    dist.destroy_process_group()
