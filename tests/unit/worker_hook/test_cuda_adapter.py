"""What runs only in a job that has set CUDA up, against a stand-in for torch."""

import contextlib
from types import SimpleNamespace

from raydbg.worker_hook.integrations.torch import cuda_adapter


def test_copies_get_a_stream_of_their_own_once_the_jobs_has_drained(monkeypatch):
    waited = []
    torch = SimpleNamespace(cuda=SimpleNamespace(Stream=lambda: "new stream", stream=contextlib.nullcontext))
    monkeypatch.setattr(cuda_adapter, "job", SimpleNamespace(peek=lambda *_: True, load=lambda _: torch))
    monkeypatch.setattr(cuda_adapter, "stays_busy", lambda device, seconds: waited.append(device))
    with cuda_adapter.on_own_stream() as stream:
        assert (stream, waited) == ("new stream", ["cuda"])
