"""The batches that a DataLoader's worker makes are in /dev/shm, and stay there while they are kept."""

import time

import torch

HOLDER = "seen"
MUST_SAY = "/dev/shm"


class Noise(torch.utils.data.Dataset):
    def __len__(self):
        return 800

    def __getitem__(self, index):
        return torch.ones(250_000)


seen = []
for batch in torch.utils.data.DataLoader(Noise(), num_workers=1):
    batch.sum()
    seen.append(batch)
    if len(seen) == 3:
        print("ready", flush=True)
    time.sleep(0.1)
