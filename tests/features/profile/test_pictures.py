"""The files of `profile --output`, in a real browser."""

import functools
import http.server
import os
import shutil
import sys
import threading

import pytest

from tests.support import hangs
from tests.support.browser import new_page
from tests.support.world import need

from .support import profile

# The functions' names and the file's are text that must stay text.
SCRIPT = "a<b>&$x.py"
FILL = r"path => getComputedStyle(path).fill.match(/\d+/g).slice(0, 3)"
QUERY = "async sql => (await app.trace.engine.query(sql)).iter({}).get('found')"
RANKS = """
    def augment():
        time.sleep(0.08)
    def forward():
        time.sleep(0.02)
    def wait_for_others():
        time.sleep(0.08)
    wait_for_others.__code__ = wait_for_others.__code__.replace(
        co_name="all_reduce", co_filename="/site-packages/torch/distributed/distributed_c10d.py"
    )
    names = dict.fromkeys(["co_name", "co_qualname"][: 1 + (sys.version_info >= (3, 11))], "</script><b>forward")
    forward.__code__ = forward.__code__.replace(**names)
    say("up")
    while True:
        forward()
        augment() if os.environ["RANK"] == "1" else wait_for_others()
"""


@pytest.fixture
def ranks(world):
    script = hangs.write(world, RANKS, name=SCRIPT)
    for rank in range(3):
        variables = {"RANK": str(rank), "WORLD_SIZE": "3", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}
        hangs.is_up(world.start(sys.executable, script, env=variables))


def serve_viewer(world, variable):
    """The address of a copy of the viewer, which has trace.json beside it."""
    need(os.environ.get(variable), f"{variable}, the folder of that viewer; .ci/install shows how to get it")
    folder = shutil.copytree(os.environ[variable], world.folder / variable, copy_function=os.symlink)
    shutil.copy(world.folder / "trace.json", folder)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    server = world.cleanup.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    world.cleanup.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


def test_the_flame_graph_sets_one_rank_against_the_rest_and_fetches_nothing(world, ranks):
    profile(world, "--output", "flames.html")
    with new_page() as page:
        fetched, errors = [], []
        page.on("request", lambda request: fetched.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((world.folder / "flames.html").as_uri())

        def box(graph, name):
            return page.locator(f"#{graph} .slice", has_text=name)

        def width_of(graph, name):
            return box(graph, name).locator("path").bounding_box()["width"]

        assert "is held up by rank 1" in page.locator("h1").inner_text()
        assert page.locator("#first-title").inner_text() == "rank 1"
        assert width_of("first", "augment") / width_of("first", "<module>") == pytest.approx(0.8, abs=0.15)
        assert (box("first", "</script><b>forward").count(), box("second", "augment").count()) == (1, 0)
        red, _, blue = map(int, box("first", "augment").locator("path").evaluate(FILL))
        assert red > blue + 50
        page.locator("#choice").select_option(index=0)
        assert page.locator("#first-title").inner_text() == "ranks 0-2"
        assert width_of("first", "augment") / width_of("first", "<module>") == pytest.approx(0.8 / 3, abs=0.08)
        assert page.locator("#second").is_hidden()
        assert (len(fetched), errors) == (1, [])


def test_the_trace_opens_in_speedscope_and_in_perfetto(world, ranks):
    profile(world, "--output", "trace.json")
    speedscope, perfetto = serve_viewer(world, "SPEEDSCOPE"), serve_viewer(world, "PERFETTO_UI")
    with new_page() as page:
        page.goto(f"{speedscope}/index.html#profileURL={speedscope}/trace.json")
        page.get_by_text("(1/3)").wait_for()
        page.keyboard.press("n")
        page.get_by_text("(2/3)").wait_for()
        page.get_by_text("Sandwich").click()
        page.get_by_text("augment").wait_for()
        assert "rank 1 on" in page.locator("body").inner_text()

        page.goto(f"{perfetto}/index.html#!/?url={perfetto}/trace.json")
        for rank in range(3):
            page.get_by_text(f"rank {rank} on").first.wait_for()

        slow = "select group_concat(distinct process_name) as found from thread_slice where name = 'augment'"
        faults = "select coalesce(group_concat(name), '') as found from stats where severity != 'info' and value > 0"
        answers = [
            page.evaluate(QUERY, f"include perfetto module slices.with_context; {sql}") for sql in (slow, faults)
        ]
        assert (answers[0].partition(" on ")[0], answers[1]) == ("rank 1", "")
