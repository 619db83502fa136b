"""What `why` keeps of a frame while it looks for waits."""

import sys
import types

import numpy as np

from raydbg.worker_hook.features.stuck import static


def test_it_keeps_no_array_which_the_job_then_could_not_resize():
    own, owner, items = np.ones(3), types.SimpleNamespace(array=np.ones(3), step=1), [np.ones(3), "last"]
    before = sys.getrefcount(own), sys.getrefcount(owner.array), sys.getrefcount(items[0])
    named = dict(static.with_items(static.used_by(sys._getframe())))
    after = sys.getrefcount(own), sys.getrefcount(owner.array), sys.getrefcount(items[0])
    assert after == before
    assert (named["owner.step"], named["items[1]"]) == (owner.step, "last")
