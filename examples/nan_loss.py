"""A model whose loss turns into NaN after a while. docs/nan.md walks through it. It needs: pip install torch numpy

raydbg run --nan python examples/nan_loss.py
"""

import torch
from torch import nn


class Router(nn.Module):
    """Weighs four experts, and gives the entropy of those weights too."""

    def __init__(self):
        super().__init__()
        self.scores = nn.Linear(16, 4)

    def forward(self, x, temperature):
        weights = (self.scores(x) / temperature).softmax(-1)
        entropy = -(weights * torch.log(weights)).sum(-1)
        return weights, entropy.mean()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.router, self.experts = Router(), nn.Linear(16, 4)

    def forward(self, x, temperature):
        weights, entropy = self.router(x, temperature)
        return (weights * self.experts(x)).sum(-1), entropy


def train():
    torch.manual_seed(0)
    model = Model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for step in range(60):
        x = torch.randn(32, 16)
        guess, entropy = model(x, temperature=0.9**step)
        loss = nn.functional.mse_loss(guess, x[:, 0]) - 0.01 * entropy
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 10 == 0:
            print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    train()
