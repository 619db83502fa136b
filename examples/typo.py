"""A run with a typo in its evaluation. Mend it with no restart. It needs: pip install torch

torchrun --nproc-per-node 2 -m raydbg.retry examples/typo.py
# Once it has failed, in another terminal:
raydbg checkpoint all rescued       # keeps the weights, whatever happens next
sed 's/[.]itme/.item/' examples/typo.py > /tmp/typo.py
raydbg reload /tmp/typo.py
raydbg retry all
"""

import torch
import torch.distributed as dist


def batch(size):
    inputs = torch.randn(size, 8)
    return inputs, inputs.sum(1, keepdim=True)


def evaluate(model, step):
    inputs, targets = torch.ones(1, 8), 8.0
    with torch.no_grad():
        error = (model(inputs) - targets).abs()
    print(f"step {step}: off by {error.itme():.4f}", flush=True)


def train():
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for step in range(1, 301):
        inputs, targets = batch(16)
        loss = (model(inputs) - targets).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0 and dist.get_rank() == 0:
            evaluate(model.module, step)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    try:
        train()
    finally:
        dist.destroy_process_group()
