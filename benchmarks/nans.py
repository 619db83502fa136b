"""What the NaN check costs a training step, beside torch's anomaly mode. It uses a GPU if there is one."""

import contextlib
import time
import warnings

import torch
from torch import nn

import raydbg

from .measure import Samples

# Layers, width, rows and tokens, by how long a step takes on one core or on an H100.
SIZES = {
    "cpu": {"short step": (4, 64, 4, 32), "long step": (4, 384, 4, 128)},
    "cuda": {"short step": (4, 512, 16, 512), "long step": (16, 2048, 24, 2048)},
}
CHECKS = {
    "raydbg": raydbg.catch_nan,
    "raydbg, fast": lambda: raydbg.catch_nan(fast=True),
    "detect_anomaly": torch.autograd.detect_anomaly,
}
ROUNDS = 9
SECONDS = 0.4  # A sample lasts this long, or one step if that is longer.


def trainer(device, layers, width, rows, tokens):
    block = nn.TransformerEncoderLayer(width, max(2, width // 64), 4 * width, batch_first=True)
    body = nn.TransformerEncoder(block, layers, enable_nested_tensor=False)
    model = nn.ModuleList([nn.Embedding(1000, width), body, nn.Linear(width, 1000)]).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)
    text = torch.randint(1000, (rows, tokens), device=device)
    causal = nn.Transformer.generate_square_subsequent_mask(tokens, device)

    def step():
        with torch.autocast("cuda", torch.bfloat16) if device == "cuda" else contextlib.nullcontext():
            scores = model[2](body(model[0](text), causal, is_causal=True))
            loss = nn.functional.cross_entropy(scores.flatten(0, 1), text.roll(-1, 1).flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def seconds_for(step, check):
    with check():
        began, steps = time.perf_counter(), 0
        while time.perf_counter() < began + SECONDS:
            step()
            steps += 1
        return (time.perf_counter() - began) / steps


def run():
    warnings.filterwarnings("ignore", "Anomaly Detection")
    torch.set_num_threads(1)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    samples = Samples()
    for name, size in SIZES[device].items():
        step = trainer(device, *size)
        what = f"NaN check, {name} on {device}"
        for check in CHECKS.values():
            seconds_for(step, check)
        for _ in range(ROUNDS):
            for who, check in CHECKS.items():
                plain = seconds_for(step, contextlib.nullcontext)
                samples.add(what, "no check", "ms", 1000 * plain)
                samples.add(what, who, "x", seconds_for(step, check) / plain)
    samples.record()
