"""Each planted NaN stops on its line, and nothing else does."""

import importlib.util
import re

import pytest

from tests.support import hangs, loops, models
from tests.support.loops import at
from tests.support.world import ROOT, eventually, line_of, need

pytestmark = pytest.mark.torch

# For each planted NaN, the texts that the banner of its pause must have.
SAYS = {
    "log": [
        "A NaN is made by aten.mul in Net.layers.1 (Entropy), from inputs that have none.",
        "$inputs[0]: float32 (4, 8) min=0 max=",
        "The last Inf from finite values was made by aten.log at ",
    ],
    "division": ["aten.div in Net.layers.1 (Normalised)", "$inputs[1]: float32 (4, 1) min=0 max=0 nan=0 inf=0"],
    "overflow": ["aten.div", "made by aten.exp at job.py:", "grown = torch.exp(x.abs() * 1000)"],
    "masked_row": ["aten._softmax", "nan=8 inf=0; the first NaN is at [2, 0]", "made by aten.masked_fill"],
    "in_place": ["aten.sqrt_", "$inputs[0]: float32 (4, 8) min=-2 max=-2 nan=0 inf=0"],
    "large_in_place": ["$inputs[0]: float32 (2000000,) min=-3 max=5; overwritten"],
    "half": ["aten.sub", "made by aten._to_copy", "small = (x.abs() * 1e7).half()"],
    "backward": [
        "in the backward pass (MulBackward0) in Net.layers.1 (Distance)",
        "Its forward pass is at job.py:",
        "return (gap * gap).sqrt()",
        "made by aten.div in the backward pass (SqrtBackward0)",
    ],
    "data": ["first used by aten.addmm in Net.layers.0 (Linear). It came in with the data", "first NaN is at [2, 3]"],
    "optimizer": ["aten._foreach_addcdiv_", "$inputs[2]: float32 (8, 8) min=0 max=0"],
}


def start(world, *parts, **variables):
    return loops.start(world, models.PRELUDE, *parts, **models.ON_DEVICE, **variables)


def next_pause(client, job):
    """Wait for the job's next pause and return it, or return None once the job has ended."""
    found = eventually(lambda: client.ls() or job.poll() is not None, lambda: job.output)
    return None if found is True else found[0]


def test_each_planted_nan_stops_once_on_its_line(world, broker):
    job = start(world, models.PLANTED, f"say('up')\nfor case in {[*SAYS]}:\n    play(case)", RAYDBG_NAN="1")
    client = world.client()
    for case, parts in SAYS.items():
        pause = next_pause(client, job)
        assert (pause.reason, pause.where) == ("nan", at(world, f"  # {case}")), job.output
        session = client.attach(pause)
        assert [part for part in parts if part not in session.banner] == [], session.banner
        assert session.run("p bool($result.isnan().any())") == "True\n"
        if case == "log":
            assert session.run("p torch.equal(p, $inputs[0])") == "True\n"
            assert client.ls("reason=nan")
        session.close()
        client.resume(pause.id)
        job.says(f"{case} is over")
    assert "A NaN is made by aten.mul in Net.layers.1" in loops.finish(world, job)


def test_healthy_models_never_stop_and_end_with_the_same_weights_and_random_state(world, broker):
    source = """
        import raydbg
        say("up")
        for name, make in MODELS.items():
            found = [fingerprint(make)]
            for fast in (False, True):
                with raydbg.catch_nan(fast=fast):
                    found.append(fingerprint(make))
            say(f"{name}: {len(set(found))}")
        with raydbg.catch_nan():
            torch.zeros(1, device=DEVICE) / 0  # The check was able to stop it.
    """
    need(importlib.util.find_spec("transformers"), "Transformers: pip install transformers")
    job, client = start(world, models.HEALTHY, source), world.client()
    assert next_pause(client, job).where == at(world, "# The check was able"), job.output
    client.resume("all")
    assert re.findall(r"(?m)^\w+: (\d)$", loops.finish(world, job)) == ["1"] * 7


def test_only_the_guilty_rank_of_four_stops_and_its_peers_wait(world, broker):
    source = """
        class Scaled(nn.Linear):
            def forward(self, x):
                return super().forward(x / x.max())  # Here.
        def work(rank):
            model = nn.parallel.DistributedDataParallel(nn.Sequential(Scaled(4, 4), nn.Linear(4, 1)))
            optimizer = torch.optim.Adam(model.parameters())
            for step in range(5):
                loss = model(torch.rand(2, 4) * ((rank, step) != (2, 2))).mean()
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                dist.all_reduce(torch.tensor(loss.item()) / 4)
                say(f"rank {rank} has done step {step}")
        say("up")
        launch(work, 4)
    """
    job, client = start(world, models.RANKS, source, RAYDBG_NAN="1", GLOO_SOCKET_IFNAME="lo"), world.client()
    pause = next_pause(client, job)
    assert (pause.rank, pause.where) == (2, at(world, "# Here."))
    hangs.is_up(job, "has done step 1", times=4)
    assert hangs.why(world)[:2] == ("paused", [2])
    assert [entry.rank for entry in client.ls()] == [2]
    assert "done step 2" not in job.output
    client.resume("all")
    assert next_pause(client, job) is None, "the NaN that it has passed on stops nobody"


def test_the_fast_check_stops_at_the_module_or_before_the_step_with_clean_weights(world, broker):
    source = """
        def with_closure():
            model = Net(Distance()).to(DEVICE)
            optimizer = torch.optim.SGD(model.parameters())
            optimizer.step(closure=lambda: model(torch.ones(1, 8, device=DEVICE)).sum().backward())  # closure
        say("up")
        play("log"), play("data"), play("backward"), train(nn.Identity()), with_closure()
    """
    job, client = start(world, models.PLANTED, source, RAYDBG_NAN="fast"), world.client()
    clean = "all(bool(weight.isfinite().all()) for weight in {}.parameters())"
    for line, model, said in (
        ("# data", "self", "The output of Net.layers.1 (Entropy) holds a NaN; its inputs have none."),
        ("# data", "self", "The output of Net.layers.0 (Linear) holds a NaN; so does its input"),
        ("# optimizer", "model", "2 of 4 gradients are not finite, and the optimizer has yet to step."),
        ("# closure", "model", "layers.0.weight: float32 (8, 8)"),
    ):
        pause = next_pause(client, job)
        assert pause.where == at(world, line)
        assert client.eval(pause.id, clean.format(model))[0].value == "True"
        assert said in world.attach(pause.id, "detach")
        client.resume(pause.id)
    assert next_pause(client, job) is None


def test_a_gradient_that_no_smaller_scale_fixes_is_reported_under_gradscaler(world, broker):
    source = """
        model = Net(Distance()).to(DEVICE)
        optimizer, scaler = torch.optim.SGD(model.parameters()), torch.amp.GradScaler(DEVICE)
        say("up")
        for step in range(40):
            scaler.scale(model(torch.ones(1, 8, device=DEVICE)).sum()).backward()  # scaled
            scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
    """
    job, client = start(world, models.PLANTED, source, RAYDBG_NAN="1"), world.client()
    assert next_pause(client, job).where == at(world, "# scaled")
    assert client.eval("all", "step")[0].value == "26"
    client.resume("all", mute=True)
    assert re.search(r"job.py:\d+ \d+ times \(muted\)", loops.finish(world, job))


def test_the_example(world):
    example = ROOT / "examples/nan_loss.py"
    said = world.run("raydbg", "run", "--nan", "python", example, input="p weights.min().item()\nq\n", status=1).stdout
    assert "A NaN is made by aten.mul in Model.router (Router)" in said
    assert f"nan_loss.py({line_of(example, 'torch.log')})forward()" in said
    assert "\n0.0\n" in said


def test_what_torch_does_otherwise_for_a_dispatch_mode_does_not_show(world, broker):
    source = """
        import raydbg, torchmetrics, warnings
        warnings.simplefilter("ignore")
        def traced():
            return "0.5" in str(torch.jit.trace(lambda x: x * 0.5, torch.ones(2)).graph)
        def versions():
            weight = torch.ones(2, requires_grad=True, device=DEVICE)
            weight.grad = torch.ones_like(weight)
            torch.optim.AdamW([weight], foreach=True).step()
            return weight._version
        def conjugates():
            return torch.linalg.pinv(torch.tensor([[1, 2j], [3j, 4 + 1j]], device=DEVICE)).tolist()
        def branches():
            x = torch.ones(2, requires_grad=True)
            torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,)).sum().backward()
            return x.grad.tolist()
        def exported():
            return torch.export.export(nn.Tanh(), (torch.ones(2),), strict=True).module()(torch.ones(2)).tolist()
        def freed():
            part = (whole := torch.ones(9))[2:]
            whole.untyped_storage().resize_(0)
            return nn.Identity()(part).shape
        def masked():
            labels, infinite = torch.tensor([0, 1]), torch.full((1,), torch.inf)
            odds = torch.distributions.Categorical(logits=torch.tensor([0.0, -torch.inf]))
            found = [torchmetrics.F1Score("multiclass", num_classes=3, average="macro")(labels, labels)]
            found += [torch.isclose(infinite, infinite), torch.distributions.kl_divergence(odds, odds)]
            return [result.item() for result in (*found, F.poisson_nll_loss(torch.ones(1), torch.zeros(1), full=True))]
        say("up")
        for case in (traced, versions, conjugates, branches, exported, freed, masked):
            for fast in (False, True):
                with raydbg.catch_nan(fast=fast):
                    checked = case()
                assert checked == case(), (case, fast)
        with raydbg.catch_nan():
            x = torch.zeros(1, requires_grad=True, device=DEVICE)
            torch.autograd.grad(x.sqrt() * 0, x)  # The last node.
            say("too late")
    """
    job, client = start(world, source), world.client()
    pause = next_pause(client, job)
    assert pause and pause.where == at(world, "# The last node."), job.output
    client.resume("all")
    loops.finish(world, job)
