"""The paths in `startup/features.py` are text, which neither mypy nor import-linter can check."""

import inspect

import pytest

from raydbg.worker_hook.core import events
from raydbg.worker_hook.core.armed.kind import ArmedKind
from raydbg.worker_hook.core.process import handlers
from raydbg.worker_hook.runtime import registry
from raydbg.worker_hook.startup.features import features
from tests.support.world import ROOT


def parameters_of(function):
    return list(inspect.signature(function).parameters)


def test_every_folder_of_a_feature_or_a_front_end_has_a_row():
    folders = [*ROOT.glob("worker_hook/features/*/__init__.py"), *ROOT.glob("worker_hook/frontends/*/__init__.py")]
    assert sorted(features) == sorted(file.parent.name for file in folders)


@pytest.mark.parametrize("name", [name for name, feature in features.items() if feature.operations])
def test_each_of_a_features_operations_is_found_by_its_name(name):
    own = registry.load(features[name].operations).HANDLERS
    assert [handlers.find(handler.op.name) for handler in own] == own


@pytest.mark.parametrize(("event", "path"), [row for feature in features.values() for row in feature.events.items()])
def test_a_listener_takes_the_arguments_of_its_event(event, path):
    assert parameters_of(registry.load(path)) == parameters_of(getattr(events, event))


@pytest.mark.parametrize("path", [feature.armed_kind for feature in features.values() if feature.armed_kind])
def test_an_armed_kind_is_one(path):
    assert issubclass(registry.load(path), ArmedKind)


@pytest.mark.parametrize("path", [path for feature in features.values() for path in feature.sessions.values()])
def test_a_session_opens_from_the_same_arguments_as_any_other(path):
    assert parameters_of(registry.load(path)) == ["debugger", "pause", "stream", "request"]
