"""The chunk store serves reads from an event loop on a background thread, started in the parent.
Forked DataLoader workers inherit the loop but not its thread, so their reads are never run.

After: https://github.com/czbiohub-sf/iohub/issues/416
"""

import asyncio
import threading

import torch
from torch.utils.data import DataLoader, Dataset

MUST_SAY = [r"\bfork", r"read_chunk|chunk-io|event loop|run_forever"]


class ChunkStore:
    def __init__(self):
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, name="chunk-io", daemon=True).start()

    async def fetch(self, index):
        await asyncio.sleep(0.001)
        return [float(index)] * 8

    def read_chunk(self, index):
        return asyncio.run_coroutine_threadsafe(self.fetch(index), self.loop).result()


class Volumes(Dataset):
    def __init__(self, store):
        self.store = store
        self.width = len(store.read_chunk(0))

    def __len__(self):
        return 64

    def __getitem__(self, index):
        return torch.tensor(self.store.read_chunk(index))


def main():
    loader = DataLoader(Volumes(ChunkStore()), batch_size=4, num_workers=2, multiprocessing_context="fork")
    print("ready", flush=True)
    for batch in loader:
        print(batch.mean())


if __name__ == "__main__":
    main()
