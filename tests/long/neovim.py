"""Real Neovim, with the configuration of docs/editors.md. No registry has nvim-dap, so CI cannot run this."""

import os
import re
import shutil

from tests.support.editor import Gateway
from tests.support.world import ROOT, eventually, need

JOB = """
    import os, threading
    def work(name):
        value = 1
        print("worked", name)
    thread = threading.Thread(target=work, args=("thread",))
    if os.environ["RANK"] == "2":
        thread.start()
    work("main")
"""
STOPPED = """(function()
  local session = require('dap').session()
  local frame = session and not session.closed and session.stopped_thread_id and session.current_frame
  return frame and session.config.name .. ' ' .. frame.line or ''
end)()"""


def test_a_breakpoint_stops_each_rank_and_the_focus_moves_on(world, broker):
    need(shutil.which("nvim") and os.environ.get("NVIM_DAP"), "nvim, and NVIM_DAP set to a checkout of nvim-dap")
    gateway, file, socket = Gateway(world), world.write(JOB), world.folder / "nvim"
    documented = re.search(r"```lua\n(.*?)```", (ROOT / "docs/editors.md").read_text(), re.DOTALL)[1]
    start = f"vim.opt.runtimepath:append({os.environ['NVIM_DAP']!r})\n{documented.replace('5678', str(gateway.port))}"
    world.start("nvim", "--headless", "--listen", socket, "-u", world.write(start, "init.lua"), "+3", file)
    eventually(socket.exists)

    def lua(expression):
        quoted = " ".join(expression.split()).replace("'", "''")
        return world.run("nvim", "--headless", "--server", socket, "--remote-expr", f"luaeval('{quoted}')").stdout

    def do(command):
        lua(f"vim.schedule(function() {command} end)")

    def paused():
        return sorted((entry["rank"], entry["line"]) for entry in world.ls())

    eventually(lambda: lua("vim.v.vim_did_enter") == "1")
    do("vim.cmd('DapToggleBreakpoint') vim.cmd('DapContinue')")
    eventually(lambda: "job.py:3" in world.cli("breakpoints"))
    jobs = [world.job(file, RANK=str(rank)) for rank in range(2)]
    eventually(lambda: [entry["state"] for entry in world.ls()] == ["attached"] * 2)
    seen = []
    for _ in jobs:
        eventually(lambda: lua(STOPPED).endswith(" 3") and lua(STOPPED)[5] not in seen)
        rank = lua(STOPPED)[5]
        seen.append(rank)
        do("require('dap').restart()")
        do("vim.cmd('DapStepOver')")
        eventually(lambda rank=rank: (int(rank), 4) in paused() and lua(STOPPED).endswith(" 4"))
        do("vim.cmd('DapContinue')")
        jobs[int(rank)].finish()
    eventually(lambda: lua("require('dap').session().config.name") == "raydbg", "the focus to return to the parent")

    job = world.job(file, RANK="2")
    eventually(lambda: paused() == [(2, 3), (2, 3)] and lua(STOPPED).startswith("rank 2"))
    count_stopped = "#vim.tbl_filter(function(thread) return thread.stopped end, require('dap').session().threads)"
    eventually(lambda: lua(count_stopped) == "2")
    assert paused() == [(2, 3), (2, 3)]
    do("vim.cmd('DapDisconnect')")
    assert job.finish().count("worked") == 2
