import pytest

from tests.support.scripted_pause import ScriptedPause


@pytest.fixture
def pause():
    scripted = ScriptedPause()
    with scripted.client:
        yield scripted
