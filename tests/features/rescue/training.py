"""Training jobs with a planted typo. Each ends by printing a digest of its weights."""

DIGEST = """
import hashlib, torch
torch.set_num_threads(1)
def digest(model):
    tensors = [getattr(tensor, "full_tensor", tensor.detach)() for tensor in model.state_dict().values()]
    return hashlib.sha1(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()
"""

# The job trains twice, and only the second run comes to the typo. So one start of torch gives both digests.
RANKS = """
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

def leave():  # If Python ends just after a collective, gloo's thread aborts now and then, with no hook too.
    dist.barrier()
    os._exit(0)

def build(kind):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 15), nn.Dropout(0.2), nn.Linear(15, 1))
    if kind == "ddp":
        model = nn.parallel.DistributedDataParallel(model)
    else:
        mesh = init_device_mesh("cpu", (dist.get_world_size(),))
        for part in (model[0], model[2], model):
            fully_shard(part, mesh=mesh)
    return model, torch.optim.Adam(model.parameters(), lr=0.01)

def train_step(model, optimizer, step, report):
    torch.manual_seed(100 * step + dist.get_rank())
    loss = model(torch.randn(4, 8)).square().mean()
    report(step, loss)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
"""
TYPO = """
def report(step, loss):
    if step == 3 and dist.get_rank() == 1:
        say(f"loss {loss.itme():.1f}")

def train(report):
    model, optimizer = build(sys.argv[1])
    for step in range(6):
        train_step(model, optimizer, step, report)
    say(f"weights {digest(model)}")

dist.init_process_group("gloo")
try:
    train(lambda step, loss: None)
    train(report)
    leave()
finally:
    dist.destroy_process_group()
"""
CRASH = """
def report(step, loss):
    if step == 3 and dist.get_rank() == 1:
        raise ValueError("bad batch")

def train(report, first=0, folder=None):
    model, optimizer = build(sys.argv[1])
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    if folder:
        import torch.distributed.checkpoint as dcp
        train_step(model, optimizer, 0, report)  # An optimizer has no state to load into before its first step.
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        dcp.load(state, checkpoint_id=folder)
        optimizer.load_state_dict(state["optimizer"])
    for step in range(first, 6):
        train_step(model, optimizer, step, report)
    say(f"weights {digest(model)}")

dist.init_process_group("gloo")
try:
    train(lambda step, loss: None)
    train(lambda step, loss: None, 3, sys.argv[2]) if sys.argv[2:] else train(report)
    leave()
finally:
    dist.destroy_process_group()
"""
TRAINER = """
import transformers
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments
transformers.logging.set_verbosity_error()

class Report(TrainerCallback):
    def on_step_end(self, args, state, control, **others):
        if state.global_step == 3:
            say(f"step {state.global_stpe}")

def train(callbacks):
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_head=1, n_embd=8, vocab_size=16, n_positions=8))
    data = [dict(input_ids=row, labels=row) for row in torch.randint(16, (24, 8))]
    arguments = TrainingArguments("out", max_steps=6, use_cpu=True, report_to=[], save_strategy="no", disable_tqdm=True)
    Trainer(model, arguments, train_dataset=data, callbacks=callbacks).train()
    say(f"weights {digest(model)}")

train([])
train([Report()])
"""
