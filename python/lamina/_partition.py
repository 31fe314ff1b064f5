"""Dividing another framework's graph between Lamina and that framework.

A front end describes each of its operations. Lamina takes those that it runs much faster, and with
them all the neighbours that it can run, since those then cost no trip through memory.
"""

import enum
import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from lamina._tape import Location

Value = Hashable  # whatever the framework's graph calls one


class Role(enum.Enum):
    FOREIGN = enum.auto()  # it stays with the framework
    ANCHOR = enum.auto()  # it is worth a call of Lamina
    FOLLOWER = enum.auto()  # it goes with an anchor that it is connected to
    VIEW = enum.auto()  # a follower that costs nothing, so each part that reads it repeats it
    SPREAD = enum.auto()  # a view that is larger than what it reads, so no part gives it


_FREE = Role.VIEW, Role.SPREAD


class Operation(NamedTuple):
    name: str
    location: Location
    reads: tuple[Value, ...]
    gives: tuple[Value, ...]
    role: Role
    reason: str = ""  # why it is foreign, to follow "as"


class Part(NamedTuple):
    """Operations that become one program. They are positions in the graph, in order."""

    operations: tuple[int, ...]
    reads: tuple[Value, ...]
    gives: tuple[Value, ...]


Split = list[Part | int]  # what to run, in order: a part, or one of the framework's operations


class _Graph:
    def __init__(self, operations: Sequence[Operation]) -> None:
        self.operations = operations
        self.giver = {value: i for i, each in enumerate(operations) for value in each.gives}

    def sources(self, values: Iterable[Value]) -> list[int]:
        return [self.giver[value] for value in values if value in self.giver]

    def levels(self) -> list[int]:
        """How often a path to each operation can pass from Lamina to the framework. So no path
        between two of Lamina's operations on one level goes through the framework."""
        levels: list[int] = []
        for each in self.operations:
            leaves = each.role is Role.FOREIGN
            steps = (
                levels[i] + (leaves and self.operations[i].role is not Role.FOREIGN)
                for i in self.sources(each.reads)
            )
            levels.append(max(steps, default=0))
        return levels

    def clusters(self) -> list[set[int]]:
        """The connected sets of Lamina's operations on one level, the highest level first."""
        levels, neighbours = self.levels(), defaultdict(list)
        has_work = [False] * len(levels)  # a view of an argument connects nothing
        for i, each in enumerate(self.operations):
            if each.role is not Role.FOREIGN:
                near = [j for j in self.sources(each.reads) if has_work[j]]
                neighbours[i] = [j for j in near if levels[j] == levels[i]]
                for j in neighbours[i]:
                    neighbours[j].append(i)
                has_work[i] = bool(neighbours[i]) or each.role not in _FREE
        clusters: list[set[int]] = []
        seen: set[int] = set()
        for i in sorted(range(len(levels)), key=levels.__getitem__, reverse=True):
            if has_work[i] and i not in seen:
                cluster, frontier = {i}, [i]
                while frontier:
                    found = set(neighbours[frontier.pop()]) - cluster
                    cluster |= found
                    frontier += found
                clusters.append(cluster)
                seen |= cluster
        return clusters

    def groups(self, results: set[Value]) -> list[set[int]]:
        """The clusters that have an anchor, each with the earlier ones that only it reads."""
        readers = defaultdict(set)
        for i, each in enumerate(self.operations):
            for source in self.sources(each.reads):
                readers[source].add(i)
        groups: list[set[int]] = []
        for cluster in self.clusters():
            outside = {reader for i in cluster for reader in readers[i]} - cluster
            is_result = any(results.intersection(self.operations[i].gives) for i in cluster)
            if outside and not is_result and (heirs := [g for g in groups if g >= outside]):
                heirs[0] |= cluster
            elif any(self.operations[i].role is Role.ANCHOR for i in cluster):
                groups.append(cluster)
        return groups

    def without_spreads(self, group: set[int]) -> set[int]:
        """Leaves out each spread, and the views of it. Whoever reads one then repeats it."""
        spreads: set[int] = set()
        for i in sorted(group):
            each = self.operations[i]
            is_of_spread = each.role is Role.VIEW and spreads & {*self.sources(each.reads)}
            if each.role is Role.SPREAD or is_of_spread:
                spreads.add(i)
        return group - spreads

    def with_views(self, group: set[int]) -> tuple[int, ...]:
        """The group, and the views that lead to it."""
        members, frontier = set(group), list(group)
        while frontier:
            for i in self.sources(self.operations[frontier.pop()].reads):
                if i not in members and self.operations[i].role in _FREE:
                    members.add(i)
                    frontier.append(i)
        return tuple(sorted(members))

    def reads_of(self, members: Sequence[int]) -> tuple[Value, ...]:
        own = {value for i in members for value in self.operations[i].gives}
        read = (value for i in members for value in self.operations[i].reads)
        return tuple(dict.fromkeys(value for value in read if value not in own))


def _in_order(before: dict[int, set[int]]) -> list[int]:
    """A topological order that keeps the given one where it can."""
    sorter, order = TopologicalSorter(before), []
    sorter.prepare()
    ready: list[int] = []
    while sorter.is_active():
        for each in sorter.get_ready():
            heapq.heappush(ready, each)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order


def partition(operations: Sequence[Operation], results: Iterable[Value]) -> Split:
    """`operations` are in an order that they can run in. The split may change that order, so one
    with an effect must be foreign, and read a value that the effect before it gives.

    What Lamina could run and nothing needs is left out.
    """
    graph, needed = _Graph(operations), set(results)
    groups = {max(g): g for g in map(graph.without_spreads, graph.groups(needed))}
    members = {last: graph.with_views(group) for last, group in groups.items()}
    step_of = {i: i for i in range(len(operations))} | {
        i: last for last, group in groups.items() for i in group
    }
    reads = {step: graph.reads_of(members.get(step, [step])) for step in step_of.values()}
    before = {step: {step_of[i] for i in graph.sources(reads[step])} for step in reads}

    split: Split = []
    for step in reversed(_in_order(before)):
        owned = sorted(groups.get(step, [step]))
        gives = tuple(value for i in owned for value in operations[i].gives if value in needed)
        if gives or operations[step].role is Role.FOREIGN:
            split.append(Part(members[step], reads[step], gives) if step in groups else step)
            needed.update(reads[step])
    return split[::-1]


def _lines(operations: Iterable[Operation]) -> list[str]:
    """One for each line of the user's, with the names of its operations."""
    names: dict[Location, dict[str, None]] = defaultdict(dict)
    for each in operations:
        names[each.location][each.name] = None
    places = ((":".join(map(str, where)) or "no known line", names[where]) for where in names)
    return [f"    {place}: {', '.join(found)}" for place, found in places]


def _counted(count: int) -> str:
    return f"{count} operation{'s' * (count != 1)}"


def describe(
    framework: str, taken: Iterable[tuple[Sequence[Operation], str]], left: Iterable[Operation]
) -> str:
    """A split in words. Each part that was `taken` comes with a few words on how it runs."""
    lines = []
    for operations, manner in taken:
        lines += [f"Lamina takes {_counted(len(operations))}, {manner}", *_lines(operations)]
    by_reason = defaultdict(list)
    for each in left:
        by_reason[each.reason or "no work on small matrices is connected"].append(each)
    for reason, operations in by_reason.items():
        lines.append(f"{framework} keeps {_counted(len(operations))}, as {reason}")
        lines += _lines(operations)
    return "\n".join(lines)
