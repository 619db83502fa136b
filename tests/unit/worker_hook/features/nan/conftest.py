import pytest

from .inputs import Job


@pytest.fixture
def job(monkeypatch):
    return Job(monkeypatch)
