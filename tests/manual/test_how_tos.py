"""Each how-to's commands, on its own example. A command that a page gains must be run here, or be named as left out."""

import pytest

from tests.support.cluster import scratch_for_ray
from tests.support.world import ROOT, TIMEOUT, eventually

from .page import Page


def ends_well(job):
    """If Python ends just after a collective, gloo's thread aborts now and then, with no hook too."""
    return job.wait(TIMEOUT) == 0 or "terminate called without an active exception" in job.output


@pytest.fixture
def page(world):
    (world.folder / "examples").symlink_to(ROOT / "examples")
    return lambda name: Page(world, name)


@pytest.mark.ray
@pytest.mark.torch
def test_a_breakpoint(world, page):
    scratch_for_ray(world)
    page = page("breakpoint.md")
    job = page.start("set_trace python examples/demo.py")
    world.ls(wait=1)
    page.run("raydbg ls", "mean .*demo.py:12")
    page.run("raydbg attach mean")
    job.finish()
    page.start("nan_rank.py")
    world.ls(wait=4)
    page.run("loss.item()", "0.5  ranks 0-1,3\nnan  rank 2")
    page.run("isnan", "True +rank 2")
    assert page.is_done("raydbg run")  # tests/frontends/run has that in a terminal.


@pytest.mark.torch
def test_a_stuck_job(world, page):
    page = page("stuck.md")
    job = page.start("skipped_barrier.py")
    eventually(lambda: "wait_for_data" in world.run("raydbg", "stacks", status=None).stdout)
    page.run("raydbg jobs", " on ")
    page.run("raydbg why", "Rank 2 has not arrived")
    page.run("raydbg stacks", "<- rank 2")
    page.run("raydbg eval", "False")
    page.run("raydbg pause")
    page.run("raydbg attach")
    assert ends_well(job)
    assert page.is_done()


@pytest.mark.exhaustive
@pytest.mark.torch
def test_a_slow_job(world, page):
    page = page("slow.md")
    page.start("slow_rank.py")
    eventually(lambda: "augment" in world.run("raydbg", "stacks", status=None).stdout)
    page.run("profile job=", "held up by rank 1.*augment")
    page.run("--torch", "aten::")
    assert page.is_done()


def test_a_leak(world, page):
    page = page("memory.md")
    page.start("leak.py")
    eventually(lambda: "main" in world.run("raydbg", "stacks", status=None).stdout)
    page.run("raydbg memory", r'trainer.history\["loss"\]')
    page.run("raydbg eval", r"None  leak.py \(pid \d+\)")
    assert page.is_done()


def test_a_crash(page):
    page = page("crashed.md")
    page.start("crash.py").finish(1)
    page.run("raydbg why", "train_step.*ZeroDivisionError")
    page.run("raydbg snapshots", "crash.py:13")
    page.run("raydbg open", r"\(0, 4\).*\n23\n")
    assert page.is_done("export ")


def test_sharing(world, page):
    page = page("sharing.md")
    page.start("crash.py").finish(1)
    page.run("raydbg report", "Wrote")
    page.run("raydbg export", "It holds no values")
    page.run("raydbg open -c", r'"output": "23\\n"')
    assert "train_step" in (world.folder / "crash.html").read_text() and page.is_done("pip install")


@pytest.mark.exhaustive
@pytest.mark.torch
def test_a_nan(world, page):
    page = page("nan.md")
    command, typed = page.take("run --nan")
    said = world.run("sh", "-c", f"exec 2>&1; {command}", input="\n".join([*typed, ""]), status=1).stdout
    assert all(part in said for part in ("made by aten.mul", "(0.0, 0.02", "Inf at [28, 1]", "Router with 2"))
    job = page.start("drifting_rank.py")
    job.says("training")
    page.run("raydbg diff", "2.weight differs on rank 0")
    page.run("catch nan")
    page.run("raydbg clear")
    page.run("touch stop")
    assert ends_well(job)
    assert page.is_done("export ", "raydbg attach", "raydbg continue")  # They need a running job that makes a NaN.


@pytest.mark.torch
def test_no_restart(world, page):
    page = page("no-restart.md")
    job = page.start("examples/loss_spike.py")
    job.says("rank 0 is training"), job.says("rank 1 is training")
    logging = page.start("raydbg log")
    logging.says("rank 1  step")
    logging.kill()
    page.run("raydbg break Block", "rank 1: set at")
    page.run("raydbg attach", r"tensor\(-9999")
    page.run("raydbg breakpoints")
    page.run("raydbg clear")
    page.run("touch stop")
    assert ends_well(job) and not (world.folder / "stop").exists()
    assert page.is_done("train.py")  # That is the reader's own.


@pytest.mark.torch
def test_a_fix(world, page):
    page = page("fix.md")
    job = page.start("raydbg.retry")
    job.says("Attach with")
    page.run("raydbg checkpoint", "Saved model, optimizer from rank 0")
    page.run("sed ")
    page.run("raydbg reload", "changed  evaluate")
    page.run("raydbg retry", r"Calling evaluate\(\) again")
    assert ends_well(job)
    assert page.is_done()
