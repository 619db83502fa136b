"""DataLoader workers read from slow storage, so the training loop spends nearly all its time waiting for a batch."""

import time

import torch
from torch.utils.data import DataLoader, Dataset

IS_STARVED = True


class ColdArchive(Dataset):
    def __len__(self):
        return 2000

    def __getitem__(self, index):
        time.sleep(1.5)  # Stands in for the storage latency.
        return torch.randn(32)


def main():
    torch.set_num_threads(1)
    model = torch.nn.Linear(32, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    print("ready", flush=True)
    for batch in DataLoader(ColdArchive(), batch_size=8, num_workers=2):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()


if __name__ == "__main__":
    main()
