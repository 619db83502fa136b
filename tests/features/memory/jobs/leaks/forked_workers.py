"""A DataLoader's workers read a long list of Python strings, and so copy it."""

import time

import torch

HOLDER = "dataset.captions"
MUST_SAY = "parent's pages are copied .* numpy array"


class Captions(torch.utils.data.Dataset):
    def __init__(self):
        self.captions = [f"caption {number} " * 30 for number in range(600_000)]

    def __len__(self):
        return len(self.captions)

    def __getitem__(self, index):
        return len(self.captions[index])


dataset = Captions()
for step, _ in enumerate(torch.utils.data.DataLoader(dataset, batch_size=500, num_workers=2)):
    if step == 4:
        print("ready", flush=True)
    time.sleep(0.05)
