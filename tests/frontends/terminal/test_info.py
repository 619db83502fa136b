"""What `info` says of an array's values, and of a module's parameters."""

import pytest

from tests.support import hangs, models


def test_a_histogram_and_where_the_nans_and_infs_are(world, broker):
    source = """
        import numpy
        x = numpy.arange(3_000_000.0).reshape(3, 1000, 1000) % 800
        x[2, 5:7] = numpy.nan
        x[0, 1, 2] = -numpy.inf
        labels, wide = numpy.arange(30) % 3 // 2, numpy.array([-1.7e308, 1.7e308] * 8)
        breakpoint()
    """
    _, session = world.session(source)
    head, nans, infs, *bars = session.run("info x").splitlines()
    assert head.endswith("min=0 max=799 nan=2000 inf=1")
    assert (nans, infs) == ("  First NaN at [2, 5, 0]; all 2,000 lie within [2, 5:7, :]", "  Inf at [0, 1, 2]")
    assert sum(int(bar.split()[-1].replace(",", "")) for bar in bars) == 3_000_000 - 2001
    assert bars[0].startswith("     0 to 99.9 |####")
    assert session.run("info labels").splitlines()[1:] == [f"  0 |{'#' * 30} 20", f"  1 |{'#' * 15} 10"]
    assert [bar.split()[-1] for bar in session.run("info wide").splitlines()[1:]] == [*"80000008"]
    assert len(session.run("info [x, labels]").splitlines()) == 3


@pytest.mark.torch
def test_a_modules_suspicious_parameters_come_first_live_and_in_a_snapshot(world, broker):
    source = """
        import raydbg
        model = nn.Sequential(*(nn.Linear(4, 4) for _ in range(20))).to(DEVICE)
        for parameter in model.parameters():
            parameter.grad = torch.ones_like(parameter)
        model[3].bias.grad, model[5].bias.grad[0], model[7].weight.grad[0, 0] = None, 1e6, float("inf")
        model[19].weight.data[1] = float("nan")
        model[0].requires_grad_(False).zero_grad()
        x = torch.linspace(0, 1, 64, device=DEVICE).bfloat16()
        model.register_buffer("mean", torch.full((2,), float("nan")))
        raydbg.snapshot()
        breakpoint()
    """
    _, session = world.session(hangs.write(world, models.PRELUDE, source), **models.ON_DEVICE)
    table = session.run("info model")
    head, _, *rows = table.splitlines()
    assert head == "Sequential with 40 parameters, 4 suspicious"
    assert [(row.split()[0], row.rpartition("  ")[2]) for row in rows[:5]] == [
        ("19.weight", "4 NaN"),
        ("7.weight", "1 Inf in gradient"),
        ("5.bias", "huge gradient"),
        ("3.bias", "no gradient"),
        ("0.weight", "frozen"),
    ]
    assert rows[-2:] == ["  ... and 10 more; ask for a part of it", "  The buffer mean holds 2 NaN"]
    assert world.client().open().run("info model") == table
    assert world.client().open().run("info x") == session.run("info x")
    assert session.run("info x").count("|#") == 8
    session.run(f"save x {world.folder}/x.npy")
