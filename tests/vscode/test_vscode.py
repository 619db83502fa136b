"""F5 in real VS Code. TEST_SCREENSHOT=docs/vscode.png saves the picture that the docs show."""

import os
import re

import pytest

from tests.support.editor import Gateway
from tests.support.world import eventually, line_of

pytestmark = [pytest.mark.vscode, pytest.mark.timeout(600)]

JOB = """
    import os


    def train(rank):
        batch = [rank, 10, 20]
        loss = 100 + rank
        breakpoint()
        loss /= len(batch)
        print("loss", round(loss))


    train(int(os.environ["RANK"]))
"""
NOTE_WHEN_EMPTY = """view => new MutationObserver(() => window.emptied ||= !view.textContent.includes("rank"))
    .observe(view, {subtree: true, childList: true, characterData: true})"""


def rows(page, view):
    return [" ".join(text.split()) for text in page.locator(f"{view} .monaco-list-row").all_inner_texts()]


def shows(page, view, pattern):
    def find():
        return next(filter(None, (re.search(pattern, row) for row in rows(page, view))), None)

    return eventually(find, lambda: f"{pattern!r} among {rows(page, view)}")


def make_room(page):
    """VS Code draws only the rows that fit, so give the call stack the room of the Watch view, and widen it."""
    page.locator(".pane-header", has_text="Watch").click()
    box = page.locator(".part.sidebar").bounding_box()
    page.mouse.move(box["x"] + box["width"], 300)
    page.mouse.down()
    page.mouse.move(520, 300, steps=2)
    page.mouse.up()
    page.mouse.move(800, 400)


def click_on_parent(page, action):
    parent = page.locator(".debug-call-stack .monaco-list-row", has_text="raydbg").first
    parent.hover()
    parent.locator(f".codicon-debug-{action}").click()


def test_f5_shows_every_paused_task_and_f10_steps_one(world, broker, open_in_vscode):
    own = world.write(JOB, "project/train.py")
    deployed = world.write(JOB, "cluster/train.py")
    gateway = Gateway(world)
    world.cli("vscode", own.parent, "--port", gateway.port)
    jobs = [world.job(deployed, RANK=str(rank)) for rank in range(3)]
    world.ls(wait=3)

    page = open_in_vscode(own.parent)
    make_room(page)
    page.keyboard.press("F5")
    page.locator(".debug-top-stack-frame-line").first.wait_for()
    for rank in range(3):
        shows(page, ".debug-call-stack", rf"(?i)rank {rank}\b.*paused")
    assert page.locator(".editor-instance .monaco-editor").first.get_attribute("data-uri").endswith(str(own))

    rank = int(shows(page, ".debug-variables", r"^rank ?[=:] ?(\d)$")[1])  # Whichever stopped first has the focus.
    shows(page, ".debug-variables", rf"^loss ?[=:] ?{100 + rank}$")

    paused = line_of(own, "breakpoint()")
    for line in (paused + 1, paused + 2):
        page.keyboard.press("F10")
        shows(page, ".debug-call-stack", rf"^train train\.py {line}\b")
    shows(page, ".debug-variables", rf"^loss ?[=:] ?{(100 + rank) / 3}$")
    assert sorted(entry["line"] for entry in world.ls()) == [paused, paused, paused + 2]
    if picture := os.environ.get("TEST_SCREENSHOT"):
        page.screenshot(path=picture)

    page.keyboard.press("F5")
    assert f"loss {round((100 + rank) / 3)}" in jobs[rank].finish()
    eventually(lambda: f"rank {rank}" not in str(rows(page, ".debug-call-stack")), "the finished task to go")
    assert len(world.ls()) == 2

    jobs.append(world.job(deployed, RANK="3"))
    shows(page, ".debug-call-stack", r"(?i)rank 3\b.*paused")

    page.locator(".debug-call-stack").evaluate(NOTE_WHEN_EMPTY)  # Polling could miss that moment.
    click_on_parent(page, "restart")
    eventually(lambda: page.evaluate("window.emptied"), "the old sessions to go")
    for other in {0, 1, 2, 3} - {rank}:
        shows(page, ".debug-call-stack", rf"(?i)rank {other}\b.*paused")

    click_on_parent(page, "disconnect")
    for job in jobs:
        assert "loss" in job.finish()
    page.locator(".statusbar.debugging").wait_for(state="detached")
    page.locator(".debug-top-stack-frame-line").first.wait_for(state="detached")


RAY_JOB = """
    import ray


    @ray.remote(num_cpus=1)
    def square(number):
        result = number * number
        return result


    ray.init(num_cpus=3, include_dashboard=False)
    print("squares", ray.get([square.remote(number) for number in range(3)]))
"""


def test_an_editors_breakpoint_set_before_a_ray_job_starts_stops_all_its_tasks(world, open_in_vscode):
    own = world.write(RAY_JOB, "project/squares.py")
    gateway = Gateway(world)
    world.cli("vscode", own.parent, "--port", gateway.port)
    page = open_in_vscode(own.parent)
    make_room(page)
    page.locator(".activitybar .codicon-explorer-view-icon").first.click()
    page.locator(".explorer-folders-view .monaco-list-row", has_text=own.name).click()
    page.locator(".view-line", has_text="return result").click()
    page.keyboard.press("F9")
    page.locator(".monaco-editor .codicon-debug-breakpoint").first.wait_for()
    page.locator(".activitybar .codicon-run-view-icon").first.click()
    page.keyboard.press("F5")
    client = world.client()
    eventually(lambda: (world.home / "armed/editors").exists() and client.breakpoints()[0].location.count(":7"))

    job = world.job(world.write(RAY_JOB, "cluster/squares.py"))
    stopped = r"(?i)square on .*paused on breakpoint"
    eventually(lambda: sum(bool(re.search(stopped, row)) for row in rows(page, ".debug-call-stack")) == 3)
    shows(page, ".debug-variables", r"^result ?[=:] ?[014]$")
    assert [entry["line"] for entry in world.ls()] == [line_of(own, "return result")] * 3
    click_on_parent(page, "disconnect")
    assert "squares [0, 1, 4]" in job.finish()


def test_f5_opens_a_snapshot_whose_source_has_gone(world, open_in_vscode):
    project, gateway = world.folder / "project", Gateway(world)
    project.mkdir()
    world.job(JOB.replace("breakpoint()", "raise ValueError('too high')"), "train.py", RANK="2").finish(1)
    (world.folder / "train.py").unlink()
    world.cli("vscode", project, "--port", gateway.port)
    launch = project / ".vscode/launch.json"
    launch.write_text(launch.read_text().replace('"request"', '"snapshot": "", "request"'))

    page = open_in_vscode(project)
    make_room(page)
    page.keyboard.press("F5")
    # A new editor sets up its part of debugging when idle or at a first click, and can miss a stop that comes before.
    page.locator(".view-line", has_text="import").click()
    page.locator(".debug-call-stack .monaco-list-row", has_text="<module>").click()
    shows(page, ".debug-variables", r"^train ?[=:]")
    page.locator(".debug-call-stack .monaco-list-row", has_text="7:1").click()
    page.locator(".exception-widget", has_text="too high").wait_for()
    page.locator(".view-line", has_text="ValueError").wait_for()
    shows(page, ".debug-variables", r"^loss ?[=:] ?102$")
