"""Validation keeps each loss with its graph, and so with its activations."""

import time

import torch

HOLDER = "losses"
MUST_SAY = "with their autograd graphs"


def validate(model):
    losses = []
    print("ready", flush=True)
    for _ in range(3000):
        losses.append(model(torch.randn(256, 128)).pow(2).mean())
        time.sleep(0.03)


validate(torch.nn.Sequential(torch.nn.Linear(128, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1)))
