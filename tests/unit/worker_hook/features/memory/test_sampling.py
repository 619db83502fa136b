"""Which items stand for a container."""

import pytest

from raydbg.worker_hook.features.memory import sampling


@pytest.mark.parametrize("fields", [9, 11, 16, 21, 60])
@pytest.mark.parametrize("containers_between", [0, 1, 4])
def test_each_field_of_many_records_counts_once_for_each_record(fields, containers_between):
    plan, counted = sampling.Plan(), [0.0] * fields
    for identity in range(256 * (containers_between + 1)):
        parts = plan.parts(identity, fields, 8, is_nested=True)
        if identity % (containers_between + 1) == 0:
            for field, weight in sampling.by_index(parts, range(fields).__getitem__):
                counted[field] += weight
    assert counted == pytest.approx([256] * fields, rel=0.1)
