"""One class has a single example, so the search for a different example of that class never ends.
One DataLoader worker spins in pick_positive and the training loop waits for its batch.

After: https://github.com/pytorch/pytorch/issues/14307
"""

import random

import torch
from torch.utils.data import DataLoader, Dataset

MUST_SAY = [r"pick_positive", r"(endless|infinite|busy|tight|same|while).loop|spin|looping|loops\b|never (ends|exits)"]


class Triplets(Dataset):
    def __init__(self, labels):
        self.labels = labels
        self.features = torch.randn(len(labels), 8)
        self.members = {label: [i for i, other in enumerate(labels) if other == label] for label in set(labels)}

    def __len__(self):
        return len(self.labels)

    def pick_positive(self, anchor):
        while True:
            candidate = random.choice(self.members[self.labels[anchor]])
            if candidate != anchor:
                return candidate

    def __getitem__(self, anchor):
        negative = random.choice([i for i, label in enumerate(self.labels) if label != self.labels[anchor]])
        return self.features[[anchor, self.pick_positive(anchor), negative]]


def main():
    labels = ["cat", "dog", "horse"] * 20
    labels[21] = "okapi"
    for step, batch in enumerate(DataLoader(Triplets(labels), batch_size=4, num_workers=2)):
        if step == 0:
            print("ready", flush=True)
        torch.nn.functional.triplet_margin_loss(*batch.unbind(1))


if __name__ == "__main__":
    main()
