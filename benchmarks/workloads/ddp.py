"""Two ranks train a small model under torchrun."""

import hashlib

import torch
import torch.distributed as dist
import torch.distributed.nn  # Imported later, as by the optimizer, its default arguments would keep the group alive.

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
layers = [torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 1)]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizer = torch.optim.Adam(model.parameters())
for _ in range(300):
    batch = torch.randn(128, 256)
    loss = (model(batch) - batch.sum(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
dist.barrier()
if dist.get_rank() == 0:
    weights = b"".join(parameter.detach().numpy().tobytes() for parameter in model.parameters())
    print("result", hashlib.sha256(weights).hexdigest())
del model, loss  # These keep the group too, and its threads can abort the process as Python ends.
dist.destroy_process_group()
