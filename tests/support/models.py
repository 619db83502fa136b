"""Training jobs for the NaN check: some with a planted NaN, and some that are healthy. DEVICE says where they run."""

import os

PRELUDE = """
import torch, torch.nn.functional as F
from torch import nn
torch.set_num_threads(1)
DEVICE = os.environ.get("DEVICE", "cpu")
"""
ON_DEVICE = {"DEVICE": os.environ.get("TEST_DEVICE", "cpu")}

# Each line that ends in a case's name is where that case must stop.
PLANTED = """
class Entropy(nn.Module):
    def forward(self, x):
        p = x.relu()
        return p * torch.log(p)  # log

class Normalised(nn.Module):
    def forward(self, x):
        centred = x - x
        return centred / centred.std(dim=-1, keepdim=True)  # division

class NaiveSoftmax(nn.Module):
    def forward(self, x):
        grown = torch.exp(x.abs() * 1000)
        return grown / grown.sum(-1, keepdim=True)  # overflow

class Masked(nn.Module):
    def forward(self, x):
        hidden = torch.zeros_like(x, dtype=torch.bool)
        hidden[2] = True
        scores = x.masked_fill(hidden, float("-inf"))
        return scores.softmax(-1)  # masked_row

class InPlace(nn.Module):
    def forward(self, x):
        y = x.detach() * 0 - 2
        y.sqrt_()  # in_place
        return x + y

class LargeInPlace(nn.Module):
    def forward(self, x):
        y = torch.linspace(-3, 5, 2_000_000, device=DEVICE)
        y.log_()  # large_in_place
        return x

class Distance(nn.Module):
    def forward(self, x):
        gap = x - x.detach()
        return (gap * gap).sqrt()

class Halved(nn.Module):
    def forward(self, x):
        small = (x.abs() * 1e7).half()
        return (small - small).float()  # half

class Net(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 8), middle, nn.Linear(8, 1))
    def forward(self, x):
        return self.layers(x)  # data

def train(middle, spoil=False, **options):
    torch.manual_seed(0)
    model = Net(middle).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), **options)
    rows = torch.randn(12, 8).tolist()
    rows[6][3] = float("nan") if spoil else 0.0
    for step, batch in enumerate(torch.utils.data.DataLoader(torch.tensor(rows), batch_size=4)):
        loss = model(batch.to(DEVICE)).square().mean()
        loss.backward()  # backward
        optimizer.step()  # optimizer
        optimizer.zero_grad()
        torch.tensor(loss.item()).mean()
        if options or isinstance(middle, (InPlace, LargeInPlace, Masked)):
            break

class Dead(nn.Module):
    def forward(self, x):
        return x * 0

CASES = dict(log=Entropy, division=Normalised, overflow=NaiveSoftmax, masked_row=Masked, in_place=InPlace,
             large_in_place=LargeInPlace, backward=Distance, half=Halved)
def play(case):
    if case == "optimizer":
        train(Dead(), eps=0.0, foreach=True)
    else:
        train(CASES.get(case, nn.Identity)(), spoil=case == "data")
    say(f"{case} is over")
"""

HEALTHY = """
import hashlib, random, numpy

def fit(model, loss_of, optimizer=None, steps=3):
    model.to(DEVICE)
    optimizer = optimizer or torch.optim.AdamW(model.parameters())
    for _ in range(steps):
        loss_of(model).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return model

def language_model(model):
    def batch():
        tokens = torch.randint(50, (3, 9), device=DEVICE)
        mask = torch.ones_like(tokens)
        mask[0, :3] = mask[1, -2:] = 0
        return tokens, mask
    def loss_of(model):
        tokens, mask = batch()
        return model(tokens, attention_mask=mask, labels=tokens.masked_fill(mask == 0, -100)).loss
    tokens, mask = batch()
    fit(model, loss_of).eval().generate(
        tokens, attention_mask=mask, max_new_tokens=2, do_sample=True, top_k=3, top_p=0.9, pad_token_id=0
    )
    return model

def gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel
    sizes = dict(n_layer=2, n_embd=32, n_head=2, vocab_size=50, bos_token_id=0, eos_token_id=0)
    return language_model(GPT2LMHeadModel(GPT2Config(**sizes, attn_implementation="eager")))

def llama():
    from transformers import LlamaConfig, LlamaForCausalLM
    sizes = dict(num_hidden_layers=2, hidden_size=32, intermediate_size=32, num_attention_heads=2, vocab_size=50)
    model = LlamaForCausalLM(LlamaConfig(**sizes))
    model.gradient_checkpointing_enable()
    return language_model(model)

def encoder():
    causal = nn.Transformer.generate_square_subsequent_mask(5, device=DEVICE)
    padding = torch.tensor([[0, 0, 0, 0, 0], [0, 0, 0, -torch.inf, -torch.inf]], device=DEVICE)
    model = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    fit(model, lambda layer: layer(torch.randn(2, 5, 16, device=DEVICE), causal, padding).square().mean())
    with torch.inference_mode():
        model.eval()(torch.randn(2, 5, 16, device=DEVICE), causal, padding)
    return model

def convolutions():
    def loss_of(model):
        torch.full((3 * 4 * 8 * 8,), float("nan"), device=DEVICE)  # The allocator hands its memory out again.
        images = torch.empty(4, 3, 8, 8, device=DEVICE).clone()
        for index in range(4):
            images[index] = torch.randn(3, 8, 8, device=DEVICE)
        return F.cross_entropy(model(images), torch.randint(5, (4,), device=DEVICE), label_smoothing=0.1)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout()
    return fit(nn.Sequential(*layers, nn.Linear(36, 5)), loss_of)

def recurrent():
    # torch's formulas for the gradients of a norm and of a deviation divide zero by zero here, and mask that.
    def loss_of(model):
        vectors = model["words"](torch.tensor([[0, 1, 2], [3, 0, 0]], device=DEVICE))
        labels = torch.tensor([1.0, float("nan")], device=DEVICE)
        errors = (model["cell"](F.normalize(vectors, dim=-1))[0].sum((1, 2))[labels.isfinite()] - 1) ** 2
        return errors.sum() + vectors.norm(dim=-1).sum() + vectors.std(-1).sum()
    return fit(nn.ModuleDict(dict(words=nn.Embedding(4, 6, padding_idx=0), cell=nn.LSTM(6, 6))), loss_of)

def scaled(fused=False):
    model = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 8)).to(DEVICE)
    optimizer, scaler = torch.optim.Adam(model.parameters(), fused=fused), torch.amp.GradScaler(DEVICE, 2.0**20)
    for _ in range(12):
        with torch.autocast(DEVICE, torch.float16):
            loss = model(torch.randn(4, 8, device=DEVICE)).float().square().sum()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    assert 2**9 < scaler.get_scale() < 2**19, "some steps must overflow, and some must not"
    return model

def fingerprint(make):
    torch.manual_seed(0), random.seed(0), numpy.random.seed(0)
    weights = [tensor.cpu().numpy().tobytes() for tensor in make().state_dict().values()]
    states = torch.rand(1, device=DEVICE).item(), torch.rand(1).item(), random.random(), numpy.random.random()
    return hashlib.sha256(repr((weights, states)).encode()).hexdigest()

MODELS = dict(gpt2=gpt2, llama=llama, encoder=encoder, convolutions=convolutions, recurrent=recurrent, scaled=scaled,
              fused=lambda: scaled(True))
"""

# One process forks the ranks, since importing torch takes longer than all that they do.
RANKS = """
import torch.distributed as dist
def launch(work, size):
    torch.optim.SGD([torch.ones(1)])  # It imports much.
    for rank in range(size):
        if os.fork() == 0:
            os.environ.update(RANK=str(rank), WORLD_SIZE=str(size))
            dist.init_process_group("gloo", f"file://{os.getcwd()}/rendezvous", rank=rank, world_size=size)
            work(rank)
            dist.barrier()
            os._exit(0)
    for _ in range(size):
        assert os.wait()[1] == 0
"""
