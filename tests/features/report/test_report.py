"""`raydbg report`, read in a real browser."""

import json
import re

import pytest
from markdown_it import MarkdownIt

from tests.support import browser, hangs

NASTY = "</pre><img src=http://127.0.0.1:9/x onerror=document.title='taken'> ``` @octocat {{ 7 * 7 }} \x1b[31m"
SECRET = "hunter2hunter2-x91"
RANKS = f"""
    import numpy as np
    def scale(batch, divisor):
        caption, password = {NASTY!r}, os.environ["KEY"]
        if divisor == 0:
            wait_for_go()
        try:
            return batch * (1 / divisor)
        except ZeroDivisionError as error:
            raise ValueError(caption) from error
    def train(rank):
        lengths = [4, 4, 0, 4, 4]
        batch = np.linspace(0, 1, 64)
        batch[5] = np.nan
        say("up")
        scale(batch, lengths[rank])
        read_the_gate()
    train(int(os.environ["RANK"]))
"""


def start(world):
    variables = {"KEY": SECRET, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}
    script = hangs.write(world, RANKS)
    ranks = [world.job(script, RANK=str(rank), WORLD_SIZE="5", **variables) for rank in range(5)]
    for rank in ranks:
        hangs.is_up(rank)
    return ranks


@pytest.fixture
def crashed(world):
    ranks = start(world)
    hangs.release(world)
    ranks[2].finish(1)
    for rank in ranks:
        rank.kill(), rank.wait()


def opened(page, world, name):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: requests.append(message.text))
    page.goto((world.folder / name).as_uri())
    assert requests == [page.url] and SECRET not in page.content()


def test_the_page_of_a_crash_can_be_read_searched_and_unfolded(world, crashed):
    assert json.loads(world.cli("report", "--output", "crash.html", "--json"))["verdict"] == "ended"
    with browser.new_page() as page:
        opened(page, world, "crash.html")
        text = page.inner_text("body")
        assert page.title().endswith("ended") and not page.locator("img").count()
        assert "The first failure: rank 2" in text and "ValueError: </pre><img src=" in text and "{{ 7 * 7 }}" in text
        assert "ZeroDivisionError" in text and "job.py" in text and "nan=1" in text and "left no snapshot" in text
        assert page.locator(".current:visible").inner_text().endswith("raise ValueError(caption) from error")
        assert page.locator(".histogram:visible tr").count() == 8 and "lengths" not in page.inner_text(
            "dl:visible >> nth=0"
        )
        page.keyboard.press("Tab")
        page.keyboard.type("lengths")
        assert page.locator("dt.match:visible").all_inner_texts() == ["lengths"]
        assert page.inner_text("output") == f"{page.text_content('main').count('lengths')} found"
        assert "def train(rank):" in page.text_content("section:has(h2:text('The source'))")
        page.keyboard.press("Enter")
        page.keyboard.press("Enter")  # The focus is on the first match, which this folds.
        assert page.locator("details.match").first.get_attribute("open") is None
        page.fill("input", "")
        assert page.inner_text("body") == text
        backgrounds = set()
        page.set_viewport_size({"width": 360, "height": 700})
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert len(backgrounds) == 2


def test_the_text_for_a_ticket_keeps_the_jobs_text_in_code(world, crashed):
    world.cli("export", "rank=2", "copy.snapshot")
    for which in ((), ("copy.snapshot",)):
        world.cli("report", *which, "--output", "crash.md")
        text = (world.folder / "crash.md").read_text()
        assert "divisor = 0" in text and "->" in text and "numpy==" in text and "|#" in text and SECRET not in text
        outside_code = re.sub(r"<code.*?</code>", "", MarkdownIt().render(text), flags=re.DOTALL)
        assert "octocat" in text and "octocat" not in outside_code and "<img" not in outside_code and "\x1b" not in text


def test_in_a_running_job_the_odd_rank_stands_out(world):
    start(world)
    world.cli("report", "--output", "live.html")
    with browser.new_page() as page:
        opened(page, world, "live.html")
        assert (page.locator(".grid > *").count(), page.locator(".grid a").all_inner_texts()) == (5, ["2"])
        page.click(".grid a")
        assert "wait_for_go" in page.inner_text("details[open] .stack")
        assert all(part in page.inner_text("body") for part in ("In full: rank 2", "ranks 0-1,3-4", "Memory", "python"))
    assert world.cli("snapshots", "--json") == "[]\n"


def test_a_huge_failure_still_fits_in_a_ticket(world):
    names = ", ".join(f"name_{number}=['word ' * 50] * 50" for number in range(80))
    world.job(f"def down(depth, {names}):\n    return down(depth - 1) if depth else 1 / depth\ndown(300)").finish(1)
    world.cli("report", "--output", "deep.md")
    text = (world.folder / "deep.md").read_text()
    assert len(text) < 65_536 and "depth = 0" in text


def test_a_bad_output_is_refused_at_once(world):
    assert ".html for a page" in world.error("report", "--output", "crash.pdf", status=2)
    assert "there is no folder" in world.error("report", "--output", "absent/crash.md", status=2)
    assert "no running job" in world.error("report", "--output", "crash.md", status=3)
