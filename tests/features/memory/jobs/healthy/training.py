"""A model trains on a DataLoader's batches, and keeps each loss as a number."""

import torch

model = torch.nn.Sequential(torch.nn.Linear(256, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 1))
optimizer = torch.optim.Adam(model.parameters())
dataset = torch.utils.data.TensorDataset(torch.randn(20_000, 256), torch.randn(20_000, 1))
losses = []
for _ in range(1000):
    for inputs, targets in torch.utils.data.DataLoader(dataset, batch_size=256, num_workers=2, shuffle=True):
        loss = (model(inputs) - targets).pow(2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if len(losses) == 80:
            print("ready", flush=True)
