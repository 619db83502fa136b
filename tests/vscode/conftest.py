"""Real VS Code: code-server, shown in a headless Chromium."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.browser import new_page
from tests.support.world import free_port, need

SETTINGS = {
    "chat.disableAIFeatures": True,
    "debug.toolBarLocation": "docked",
    "editor.minimap.enabled": False,
    "extensions.autoCheckUpdates": False,
    "extensions.ignoreRecommendations": True,
    "git.enabled": False,
    "telemetry.telemetryLevel": "off",
    "workbench.enableExperiments": False,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}
# Only in its last phase, seconds after the window shows, does VS Code learn to show a source that a debugger sends.
HAS_STARTED = "() => performance.getEntriesByName('code/didCreateWorkbenchContributions/4').length"
SERVER_FLAGS = ["--auth=none", "--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"]


@pytest.fixture
def open_in_vscode(world):
    """Opens a folder, and gives the Playwright page once the Run and Debug view shows."""
    server = shutil.which("code-server")
    need(server, "code-server")
    data, extensions, port = world.folder / "code", world.folder / "extensions", free_port()
    world.write(json.dumps(SETTINGS), "code/User/settings.json")
    shutil.copytree(Path(__file__).with_name("stand_in"), extensions / "raydbg.stand-in-0.0.1")
    places = [f"--bind-addr=127.0.0.1:{port}", f"--user-data-dir={data}", f"--extensions-dir={extensions}"]
    # Its launcher takes the first `node` on the PATH, and its extension host fails on an older one than its own.
    variables = {"EXTENSIONS_GALLERY": "{}", "PATH": f"{Path(server).parent}:{world.env['PATH']}"}
    process = world.start(server, *SERVER_FLAGS, *places, env=variables)

    with new_page() as page:

        def open_folder(folder):
            process.says("HTTP server listening")
            page.goto(f"http://127.0.0.1:{port}/?folder={folder}")
            page.locator(".debug-call-stack").wait_for()
            page.wait_for_function(HAS_STARTED)
            return page

        yield open_folder
        page.screenshot(path=world.folder / "last.png")
        print(f"--- the window at the end: {world.folder / 'last.png'}")
