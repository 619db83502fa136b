"""One row of each output is kept, and with it the whole output. A hook on a layer does that."""

import time

import torch

HOLDER = "model[1].first_rows"
MUST_SAY = "list of .* items that only grew"

model = torch.nn.Sequential(torch.nn.Linear(64, 500), torch.nn.ReLU(), torch.nn.Linear(500, 5000))
model[1].first_rows = []
model[1].register_forward_hook(lambda layer, _, output: layer.first_rows.append(output[0]))
print("ready", flush=True)
with torch.no_grad():
    for _ in range(3000):
        model(torch.ones(128, 64))
        time.sleep(0.02)
