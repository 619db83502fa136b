"""The commands of the how-tos that begin on a laptop: with real Slurm and sshd, and with pods behind kubectl."""

# ruff: noqa: F811

import json
import subprocess

import pytest

from tests.clusters import test_pods, test_site
from tests.support.editor import Editor
from tests.support.pods import built_pods, pods  # noqa: F401
from tests.support.site import built_site, site  # noqa: F401
from tests.support.world import BIN, eventually

from .page import Page

pytestmark = pytest.mark.site

OWN_NAMES = {"me@login.example.org": "login", "me@login": "login", "~/venv/bin": str(BIN)}


def test_slurm(site):
    page = Page(site.laptop, "slurm.md", OWN_NAMES)
    site.login.write(test_site.RANK, "train.py")
    page.run("raydbg connect")
    page.run("template srun.sbatch", "Submitted batch job", on=site.login)
    page.run("raydbg ls", "train.py:5")
    site.laptop.ls(wait=4)
    page.run("raydbg attach", "13", typing=["p total"])
    page.run("raydbg continue", "continued +ranks 0-3")
    eventually(lambda: "rank 3 got 13" in site.login.run("sh", "-c", "cat slurm-*.out").stdout)
    page.run("broker start", on=site.login)
    page.run("--role uplink", on=site.login)
    assert (site.login.folder / "uplink.address").read_text().startswith("raydbg://uplink.")
    # The first two are lines of the reader's own script. tests/clusters/test_site.py runs Ray's, with an uplink too.
    assert page.is_done("export ", "srun --export", "ray.sbatch")


def test_an_editor(site):
    page = Page(site.laptop, "editors.md", OWN_NAMES)
    page.run("raydbg vscode")
    (configuration,) = json.loads((site.laptop.folder / ".vscode/launch.json").read_text())["configurations"]
    page.start("raydbg dap").says("Editors can attach")
    job = test_site.one_rank(site)
    relay = "exec 3<>/dev/tcp/{host}/{port}; cat <&3 & cat >&3".format(**configuration["connect"])
    editor = Editor.through(site.laptop.start("bash", "-c", relay, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    assert editor.attach(configuration).stop() == ("step", 5)
    editor.go()
    job.says("rank 0 got 10")
    assert page.is_done()


def test_kubernetes(pods):
    page = Page(pods.laptop, "containers.md")
    test_pods.go(pods)
    for job in test_pods.ranks(pods):
        job.says("Attach with")
    pods.declare(["p1", "p2"])
    page.run("connect --pods job-name")
    page.run("raydbg ls", "p1.*p2")
    page.run("raydbg attach rank", "11", typing=["p total"])
    page.run("raydbg template")
    assert "kind: RayCluster" in (pods.laptop.folder / "raycluster.yaml").read_text()
