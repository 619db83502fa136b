"""Each rank subsamples the data with a different seed, so rank 0 gets fewer batches than rank 1.
Rank 0 goes on to the end-of-epoch checkpoint while rank 1 waits for it at the start of another training step.

After: https://github.com/Lightning-AI/pytorch-lightning/issues/9851
"""

import os
import random

import lightning
import torch
from torch.utils.data import DataLoader

RANKS = 2
MUST_SAY = [
    (
        r"uneven|(fewer|more|number of|numbers of|extra) (\w+ )?(batches|steps|iterations)|r[au]n out of|end.of.epoch|"
        r"epoch.end|left the (\w+ )?loop"
    ),
    r"checkpoint|epoch.end|end.of.(the.)?epoch|ranks? ?0\b",
]


class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, batch_index):
        if batch_index == 1:
            print("ready", flush=True)
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def subsample(rows, seed):
    generator = random.Random(seed)
    return [row for row in rows if generator.random() < 0.5]


def main():
    rows = subsample(torch.randn(100, 4), seed=int(os.environ["RANK"]))
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=RANKS,
        strategy="ddp",
        max_epochs=1,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )
    trainer.fit(Regressor(), DataLoader(rows, batch_size=4))


if __name__ == "__main__":
    main()
