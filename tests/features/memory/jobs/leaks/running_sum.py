"""`total += loss` chains the graphs of all steps."""

import time

import torch

HOLDER = "total"
MUST_SAY = "running sum"

model = torch.nn.Sequential(torch.nn.Linear(128, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))
total = 0
for step in range(3000):
    total = total + model(torch.randn(256, 128)).pow(2).mean()
    if step == 20:
        print("ready", flush=True)
    time.sleep(0.03)
