"""What a snapshot makes of the values of torch, pandas, transformers and OmegaConf, and when it imports which."""

import json
import sys

import pytest

from raydbg.protocol.features import snapshots
from tests.support.snapshots import ask, listed, members_of, without, write_members

REFUSED = "*** Not saved: "


@pytest.mark.torch
def test_torch_and_pandas_are_imported_only_for_an_expression_that_needs_them(world):
    world.job("""
        import pandas, torch
        batch, model = {"x": torch.ones(2, 3), "table": pandas.DataFrame({"a": [1]}), "step": 4}, torch.nn.Linear(2, 2)
        1 / 0
    """).finish(1)
    source = """
        import sys, raydbg
        with raydbg.Client().open() as session:
            for line in sys.argv[1:]:
                assert "***" not in session.run(line), session.run(line)
                print(*sorted({"torch", "pandas"} & set(sys.modules)))
    """
    light = ["len(batch), batch['step']", "batch['x'].shape, batch['table'].shape", "info batch", "info model", "model"]
    said = world.start(sys.executable, world.write(source, "reader.py"), *light, "model.bias", "batch").finish()
    assert said.splitlines() == [""] * len(light) + ["torch", "pandas torch"]


@pytest.mark.torch
def test_a_tensor_from_a_gpu_keeps_its_device_and_says_where_it_was_computed(world):
    """No GPU is needed: the test edits the snapshot's file to say that the tensors were on one."""
    world.job(
        "import torch\nx, w, host = torch.ones(2), torch.nn.Parameter(torch.ones(2)), torch.ones(2)\n1 / 0"
    ).finish(1)
    members = members_of(listed(world)[0]["path"])
    nodes = json.loads(members[snapshots.VALUES])
    for node in [node for node in nodes if node["kind"] == "array"][:2]:
        node["device"] = "cuda:1"
    file = write_members(world.folder / "gpu.snapshot", {**members, snapshots.VALUES: json.dumps(nodes)})
    answers = {
        "x.device, (x * w)[0].is_cuda, x.cpu().device.type": "(device(type='cuda', index=1), True, 'cpu')\n(Comp",
        "x[:1].tolist(), type(w).__name__, isinstance(w, torch.nn.Parameter)": "([1.0], 'Parameter', True)",
        "x": "tensor([1., 1.])\n(In the job it was on cuda:1.)",
        "(x @ w).item()": "2.0\n(Computed on this machine's CPU; on cuda:1 the last bits may differ.)",
        "(x.cpu() + host).numpy().tolist()": "[2.0, 2.0]",
        **dict.fromkeys(("x + host", "x.numpy()", "torch.cuda.is_available()", "torch.get_rng_state()"), REFUSED),
        "info x * 2": "Tensor shape=(2,) dtype=torch.float32 device=cuda:1 min=2 max=2",
    }
    given = ask(world, *answers, which=str(file))
    assert [answer[: len(start)] for answer, start in zip(given, answers.values())] == list(answers.values())


@pytest.mark.torch
def test_the_jobs_default_dtype_holds(world):
    world.job("import torch\ntorch.set_default_dtype(torch.float64)\nids = torch.tensor([1])\n1 / 0").finish(1)
    assert ask(world, "p (ids / 3).item()") == [repr(1 / 3)]


def test_a_table_that_was_cut_gives_its_first_rows_and_its_whole_columns(world):
    world.job("""
        import pandas as pd
        table = pd.DataFrame({"n": range(50_000), "text": [f"row {n}" for n in range(50_000)], "password": "hunter2"})
        texts = table[["n", "text"]].set_axis(range(7, 50_007))
        1 / 0
    """).finish(1)
    assert b"hunter2" not in b"".join(members_of(listed(world)[0]["path"])[name] for name in [snapshots.VALUES])
    same = ["table.n.sum().item(), list(table.columns), len(table)", "texts.head(2).to_dict(), texts.iloc[3].name"]
    assert ask(world, *same) == [
        "(1249975000, ['n', 'text', 'password'], 50000)",
        "({'n': {7: 0, 8: 1}, 'text': {7: 'row 0', 8: 'row 1'}}, 10)",
    ]
    refused = ask(world, "texts.iloc[20_000]", "texts['text'].nunique()", "table.head()", "texts.tail()")
    assert [answer[: len(REFUSED)] for answer in refused] == [REFUSED] * 4
    commands = [
        "-c",
        "table['n'].values[-1].item(), $saved(texts)['text'][1]",
        "-c",
        "info table",
        "-c",
        "table.n.sum()",
    ]
    said = world.script("open", *commands, env=without(world, "pandas"))
    assert "(49999, 'row 1')\nDataFrame shape=(50000, 3)\n  'n': shape=(50000,) dtype=int64 min=0 max=49999" in said
    assert "that needs pandas on this machine" in said


def test_a_config_gives_its_values_but_resolves_no_interpolation(world):
    world.job("""
        from omegaconf import OmegaConf
        config = OmegaConf.create({"model": {"layers": [8, 16], "lr": 0.1}, "lr": "${model.lr}", "seed": "???"})
        1 / 0
    """).finish(1)
    given = ask(world, "p config.model.lr, list(config['model'].layers), len(config)", "config.lr", "config.seed")
    assert given[0] == "(0.1, [8, 16], 3)"
    assert given[1:] == [f"{REFUSED}OmegaConf works that value out from {text!r}" for text in ("${model.lr}", "???")]


@pytest.mark.torch
@pytest.mark.slow
def test_a_crash_of_hugging_faces_trainer_is_explained_with_torch_and_without(world):
    source = """
        import torch, transformers
        config = transformers.GPT2Config(vocab_size=50, n_positions=8, n_embd=8, n_layer=1, n_head=1)
        rows = [{"input_ids": [1, 2, 3 + 60 * (row == 5)], "labels": [1, 2, 3]} for row in range(8)]
        def collate(rows):
            return transformers.BatchEncoding({key: torch.tensor([row[key] for row in rows]) for key in rows[0]})
        arguments = transformers.TrainingArguments("out", per_device_train_batch_size=8, report_to=[], use_cpu=True)
        trainer = transformers.Trainer(transformers.GPT2LMHeadModel(config), arguments, collate, rows)
        trainer.train()
    """
    world.job(source, HF_HUB_OFFLINE="1").finish(1)
    commands = ["p input.max().item(), weight.shape[0], input[input >= 50].tolist()", "up 100"]
    commands += ["p trainer.model.config.vocab_size, trainer.state.global_step, trainer.args.learning_rate"]
    for lacking in ((), ("torch",)):
        arguments = [word for command in commands for word in ("-c", command)]
        said = world.script("open", *arguments, env=without(world, *lacking))
        assert "IndexError: index out of range in self" in said
        assert "(63, 50, [63])" in said
        assert said.endswith("(50, 0, 5e-05)\n")
