"""Lightning, which starts its own ranks and calls the user's code from deep inside."""

import importlib.util
import re

import pytest

from tests.support.world import free_port, need

pytestmark = pytest.mark.torch

PROGRAM = """
    import os, lightning, torch
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))
        def training_step(self, batch, index):
            scale = 1.0
            breakpoint()
            return (self.weight * scale).sum()
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=1.0)
    model = Model()
    options = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False)
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_steps=1, **options)
    trainer.fit(model, torch.utils.data.DataLoader(range(8)))
    os.write(1, f"weight {model.weight.item()}\\n".encode())
"""


def test_two_ddp_processes(world, broker):
    need(importlib.util.find_spec("lightning"), "Lightning: pip install lightning")
    job = world.job(PROGRAM, GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1", MASTER_PORT=str(free_port()))
    entries = world.ls(wait=2)
    assert sorted((entry["rank"], entry["world"]) for entry in entries) == [(0, 2), (1, 2)]
    assert world.cli("eval", "all", "scale") == "1.0  ranks 0-1\n"
    assert world.attach("rank=0", "w").count("\n") > 40
    terminal = world.terminal("raydbg", "attach", "rank=1")
    terminal.enter("w")
    assert re.search(r"\[fit \.\.\. \w+: \d\d frames in lightning, torch\]", terminal.shows("where all"))
    terminal.enter("up")
    terminal.shows("job.py(15)<module>()", 2)
    for line in ("down", "scale = 5.0", "c"):
        terminal.enter(line)
    world.cli("continue", "rank=0")
    assert job.finish().count("weight -3.0") == 2
