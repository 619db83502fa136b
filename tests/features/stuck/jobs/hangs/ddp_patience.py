"""Each rank decides on early stopping from its own, ungathered validation loss.
Rank 1 runs out of patience, leaves the loop and enters the final barrier, while the others wait for its gradients.

After: https://github.com/huggingface/transformers/issues/17478
"""

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

RANKS = 3
MUST_SAY = [r"ranks? ?1\b", r"barrier|finish_run", r"backward|gradient|all_?reduce|train_epoch|early.stop"]
SUSPECT_RANKS = [1]

PATIENCE = 2


def train_epoch(model, optimizer):
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).square().mean().backward()
        optimizer.step()


def local_validation_loss(epoch):
    noise_floor = 0.3 if dist.get_rank() == 1 else 0.0
    return max(1 / (epoch + 1), noise_floor)


def fit(model, optimizer):
    best, stale_epochs = float("inf"), 0
    for epoch in range(20):
        train_epoch(model, optimizer)
        if epoch == 0:
            print("ready", flush=True)
        loss = local_validation_loss(epoch)
        stale_epochs = 0 if loss < best else stale_epochs + 1
        best = min(best, loss)
        if stale_epochs == PATIENCE:
            break


def finish_run():
    dist.barrier()
    dist.destroy_process_group()


def main():
    dist.init_process_group("gloo")
    model = DistributedDataParallel(torch.nn.Linear(4, 1))
    fit(model, torch.optim.SGD(model.parameters(), lr=0.01))
    finish_run()


if __name__ == "__main__":
    main()
