"""The experiment tracker on rank 0 finds no credentials and asks a question on a terminal that nobody watches.
The other rank waits for rank 0 in the DDP constructor.

After: https://github.com/wandb/wandb/issues/592
"""

import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

RANKS = 2
MUST_SAY = [r"stdin|standard input|terminal|prompt|keyboard|\binput\(", r"start_tracker|ranks? ?0\b"]
SUSPECT_RANKS = [0]


def attach_unattended_console():
    """Stand in for a detached tmux pane, whatever the runner passes as descriptor 0."""
    _, console = os.openpty()
    os.dup2(console, 0)


def start_tracker():
    token_file = Path("tracker_token.txt")
    if token_file.exists():
        return token_file.read_text()
    return input("No tracker account found. Paste a token: ")


def main():
    attach_unattended_console()
    dist.init_process_group("gloo")
    network = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.01)
    dist.barrier()
    print("ready", flush=True)
    if dist.get_rank() == 0:
        start_tracker()
    model = DistributedDataParallel(network)
    model(torch.randn(8, 4)).sum().backward()
    optimizer.step()


if __name__ == "__main__":
    main()
