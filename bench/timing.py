"""The race: check every contender's result, then time them in interleaved rounds."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import perf_counter

from .case import Case
from .contenders import Call, Contender, summarize
from .process import wait_until_idle

BURST_SECONDS = 0.01  # a sample is the mean over consecutive calls that last about this long
LONG_SECONDS = 0.25  # a CPU call this long needs no warm-up, so the checked call is a sample too
CASE_SECONDS = 0.5  # samples beyond the minimum are taken until a CPU case has run this long
MIN_SAMPLES, MAX_SAMPLES = 3, 9
HOPELESS = 3  # a slow peer that trails the fastest by this factor gets one sample only
TRIAL_SECONDS, TRIAL_FACTOR = 0.005, 5  # a peer this slow in a trial, and this far behind, sits out


def lower_quartile(samples: Sequence[float]) -> float:
    """Interference only ever adds time, and can spoil most samples; the minimum rewards luck."""
    return sorted(samples)[len(samples) // 4]


@dataclass
class Outcome:
    samples: dict[str, list[float]]  # seconds a call, by contender, for its fastest spelling
    failures: dict[str, str]  # the reason, for a contender with a spelling that failed

    @property
    def seconds(self) -> dict[str, float]:
        return {name: lower_quartile(samples) for name, samples in self.samples.items()}


@dataclass(eq=False)
class Entry:
    """One spelling by one contender."""

    contender: Contender
    call: Call
    repeats: int = 1
    fastest: float = math.inf  # over every call so far, the first included
    samples: list[float] = field(default_factory=list)

    def take_turn(self) -> None:
        self.contender.activate()
        if self.contender.device == "cpu":
            wait_until_idle()

    def verify(self, case: Case) -> None:
        self.take_turn()
        start = perf_counter()
        result = self.call()
        self.contender.wait(result)
        self.fastest = perf_counter() - start
        self.contender.check(case, result)
        if self.contender.device == "cpu" and self.fastest > LONG_SECONDS:
            self.samples.append(self.fastest)

    def sample(self) -> None:
        self.take_turn()
        if self.fastest < 5 * BURST_SECONDS:
            self.burst(1)  # wakes the threads and fills the caches
        while (seconds := self.burst(self.repeats)) * self.repeats < BURST_SECONDS / 2:
            self.repeats = math.ceil(BURST_SECONDS / seconds)
        self.samples.append(seconds)
        self.fastest = min(self.fastest, seconds)

    def burst(self, repeats: int) -> float:
        """Seconds a call. The device is idle before and after, and is not waited for between."""
        call = self.call
        start = perf_counter()
        for _ in range(repeats - 1):
            call()
        self.contender.wait(call())
        return (perf_counter() - start) / repeats


def race(case: Case, contenders: Sequence[Contender]) -> Outcome:
    """A spelling that raises or gives a wrong result gets no time, and the others carry on."""
    failures: dict[str, str] = {}

    @contextmanager
    def surviving(contender: Contender) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            failures[contender.name] = summarize(error)

    entries = []
    for contender in _worth_racing(case, contenders):
        with surviving(contender):
            for call in contender.calls(case):
                with surviving(contender):
                    entry = Entry(contender, call)
                    entry.verify(case)
                    entries.append(entry)

    deadline = perf_counter() + (CASE_SECONDS if contenders[0].device == "cpu" else 0)
    while due := _due(entries, MAX_SAMPLES if perf_counter() < deadline else MIN_SAMPLES):
        for entry in due:
            try:
                entry.sample()
            except Exception as error:
                failures[entry.contender.name] = summarize(error)
                entries.remove(entry)
        entries.reverse()  # spreads any drift in the machine's speed evenly

    # Slowest first, so that each contender's fastest spelling is the one that stays.
    entries.sort(key=lambda entry: lower_quartile(entry.samples), reverse=True)
    return Outcome({entry.contender.name: entry.samples for entry in entries}, failures)


def _worth_racing(case: Case, contenders: Sequence[Contender]) -> list[Contender]:
    """Leaves out the peers that would take minutes, as one does that loops over a GPU's batch."""
    seconds: dict[Contender, float] = {}
    for peer in (contender for contender in contenders if contender.is_peer):
        with suppress(Exception):  # the race itself will report it
            entries = [Entry(peer, call) for call in peer.calls(case.trial)] if case.trial else []
            seconds[peer] = min(entry.burst(1) for entry in entries * 2)
    limit = max(TRIAL_SECONDS, TRIAL_FACTOR * min(seconds.values(), default=0))
    return [contender for contender in contenders if seconds.get(contender, 0) <= limit]


def _due(entries: Sequence[Entry], wanted: int) -> list[Entry]:
    """Those that take part in the next round."""
    return [e for e in entries if len(e.samples) < (wanted if _may_matter(e, entries) else 1)]


def _may_matter(entry: Entry, entries: Sequence[Entry]) -> bool:
    """Whether more samples are worth their time: they are cheap, or could change a ratio."""
    if not entry.contender.is_peer or entry.fastest < 2 * BURST_SECONDS:
        return True
    own_best = min(other.fastest for other in entries if other.contender is entry.contender)
    peer_best = min(other.fastest for other in entries if other.contender.is_peer)
    return entry.fastest == own_best and entry.fastest < HOPELESS * peer_best
