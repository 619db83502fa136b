"""A real Chromium, which can reach nothing but loopback."""

import contextlib
import importlib.util
import shutil

from .world import TIMEOUT, need

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]


@contextlib.contextmanager
def new_page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    need(chromium, "Chromium")
    need(importlib.util.find_spec("playwright"), "playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=_FLAGS) as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 760})
        page.set_default_timeout(TIMEOUT * 1000)
        yield page
