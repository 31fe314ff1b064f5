"""Dividing a framework's graph, on graphs whose values are the positions of their operations."""

import random

import pytest

from lamina._partition import Operation, Part, Role, describe, partition

ROLES = dict(zip("xafvs", Role, strict=True))


def graph(*rows):
    """Each row is a role's letter, and what the operation reads."""
    return [
        Operation(f"op{i}", ("model.py", i + 1), tuple(reads), (i,), ROLES[letter])
        for i, (letter, *reads) in enumerate(rows)
    ]


def test_followers_go_with_an_anchor_and_otherwise_stay():
    operations = graph(("f", "in"), ("a", 0), ("f", 1), ("f", "in"))
    assert partition(operations, [2, 3]) == [Part((0, 1, 2), ("in",), (2,)), 3]


def test_a_path_through_the_framework_divides_a_part():
    operations = graph(("a", "in"), ("x", 0), ("a", 0, 1))
    first, second = Part((0,), ("in",), (0,)), Part((2,), (0, 1), (2,))
    assert partition(operations, [2]) == [first, 1, second]


def test_work_waits_for_the_one_part_that_reads_it():
    operations = graph(("a", "in"), ("f", "in"), ("x", 1), ("f", "in"), ("a", 0, 2, 3))
    assert partition(operations, [4]) == [1, 2, Part((0, 3, 4), ("in", 2), (4,))]


def test_a_view_is_repeated_and_does_not_join_its_readers():
    operations = graph(("v", "in"), ("a", 0), ("a", 0))
    assert partition(operations, [1, 2]) == [Part((0, i), ("in",), (i,)) for i in (1, 2)]


def test_no_part_gives_a_spread():
    operations = graph(("a", "in"), ("s", 0), ("v", 1), ("f", 2))
    assert partition(operations, [2, 3]) == [Part((0, 1, 2, 3), ("in",), (0, 3)), 1, 2]


@pytest.mark.parametrize("seed", range(200))
def test_a_split_computes_each_value_before_it_is_read(seed):
    draw = random.Random(seed)
    rows = []
    for i in range(draw.randint(1, 25)):
        letter = draw.choice("xaffvs")
        count = 1 if letter in "vs" else draw.randint(0, 3)
        rows.append((letter, *draw.choices(["in", *range(i)], k=count)))
    operations, results = graph(*rows), draw.choices(range(len(rows)), k=3)

    known = {"in"}
    for step in partition(operations, results):
        part = step if isinstance(step, Part) else Part((step,), operations[step].reads, (step,))
        assert known >= set(part.reads)
        within = set(part.reads)
        for i in part.operations:
            assert within >= set(operations[i].reads)
            assert step == i or operations[i].role is not Role.FOREIGN
            within.add(i)
        assert within >= set(part.gives)
        known.update(part.gives)
    assert known >= {*results, *(i for i, row in enumerate(rows) if row[0] == "x")}


def test_a_description_names_each_line_under_its_reason():
    anchor, follower, foreign = graph(("a",), ("f",), ("x",))
    left = [follower, foreign._replace(reason="it draws random numbers")]
    assert describe("XLA", [([anchor], "in one region")], left).splitlines() == [
        "Lamina takes 1 operation, in one region",
        "    model.py:1: op0",
        "XLA keeps 1 operation, as no work on small matrices is connected",
        "    model.py:2: op1",
        "XLA keeps 1 operation, as it draws random numbers",
        "    model.py:3: op2",
    ]
