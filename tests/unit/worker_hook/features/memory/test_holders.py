"""Which rows a series of walks gives, and which of them grow."""

import pytest

from raydbg.worker_hook.features.memory import holders, tree

MB = 1_000_000


def walk_with(**sizes):
    """A walk that has found `trainer`, with attributes of so many megabytes, each in as many objects."""
    root, trainer = tree.Named("", ""), tree.Named("trainer", "main", "Trainer")
    root.children.append(trainer)
    for name, size in sizes.items():
        trainer.children.append(tree.Named(f"trainer.{name}", "main", "list"))
        trainer.children[-1].counts.update({"host": size * MB, tree.OBJECTS: size})
    trainer.least_share = 0.05
    root.add_up(0)
    return root


@pytest.mark.parametrize(
    ("sizes", "rate"),
    [
        ([10, 20, 30], 10),
        ([10, 10, 15, 20, 20, 30, 30], 10),
        ([10, 30, 30], 0),
        ([10, 40, 30], 0),
        ([10, 15, 5, 20, 25, 8, 30], 0),
        ([30], 0),
    ],
)
def test_a_holder_grows_only_if_it_never_fell_and_rose_in_both_halves(sizes, rate):
    rows = holders.of([walk_with(weights=100, log=size) for size in sizes], 2.0, {})
    found = [(row.path, row.bytes, row.growth_per_second) for row in rows]
    assert found == [("trainer.weights", 100 * MB, 0), ("trainer.log", 30 * MB, rate * MB)]


def test_a_small_part_has_a_row_of_its_own_only_if_it_grows():
    rows = holders.of([walk_with(weights=1000, notes=5, log=size) for size in (1, 2, 3)], 2.0, {})
    assert [(row.path, row.bytes // MB) for row in rows] == [
        ("trainer.weights", 1000),
        ("trainer", 5),
        ("trainer.log", 3),
    ]


def test_a_holder_grows_though_a_walk_has_found_it_in_another_function():
    walks = [walk_with(log=size) for size in (10, 20, 30)]
    for walk, function in zip(walks, ("consume", "main", "consume")):
        (trainer,) = walk.children
        for identity, named in enumerate((trainer, *trainer.children), 1):
            named.function, named.identity = function, identity
    assert [(row.path, row.growth_per_second) for row in holders.of(walks, 2.0, {})] == [("trainer.log", 10 * MB)]
