"""Ratios, and whether they meet a target."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median

from .bandwidth import LIMIT

Seconds = Mapping[str, float]  # of one case, by contender


@dataclass(frozen=True)
class Target:
    mean: float | None = None  # the geometric mean to reach; None only reports it
    floor: float | None = None  # the ratio that no case may fall under
    # A case at this share of the bandwidth limit is excused. With no `mean`, it is the target.
    share: float | None = None
    each: float | None = None  # the mean that no operation may fall under
    against: tuple[str, ...] = ()  # the fastest of these peers; by default, of all
    ours: str = "Lamina"
    label: str = ""  # for `against`, in place of a list

    @property
    def rival(self) -> str:
        return self.label or " or ".join(self.against)

    def ratio(self, seconds: Seconds, peers: Sequence[str]) -> float | None:
        theirs = [seconds[name] for name in self.against or peers if name in seconds]
        return min(theirs) / seconds[self.ours] if theirs and self.ours in seconds else None

    def verdict(self, cases: Mapping[str, Seconds], peers: Sequence[str]) -> str:
        """A sentence with the mean, the median, the worst case and, for a target, met or missed."""
        subject = f"{self.ours} against {self.rival or 'the fastest peer'}"
        if failed := sum(self.ours not in seconds for seconds in cases.values()):
            return f"{subject}: **missed**, with no result in {failed} of {len(cases)} cases."
        ratios = {name: r for name, s in cases.items() if (r := self.ratio(s, peers)) is not None}
        if not ratios:
            return f"{subject}: not measured."

        mean, worst = geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
        text = (
            f"{subject}: geometric mean **{mean:.2f}×** over {len(ratios)} cases; "
            f"median **{median(ratios.values()):.2f}×**; "
            f"worst {ratios[worst]:.2f}× ({worst})."
        )
        if self.mean is None and self.share is not None:
            shares = [s for s in map(share, cases.values()) if s] or [math.nan]
            text += f" Of the limit: {geometric_mean(shares):.0%}, and at least {min(shares):.0%}."
            met = geometric_mean(shares) >= self.share
            return f"{text} {judge(f'a mean of {self.share:.0%} of the limit', met)}"
        if self.mean is None:
            return text

        goal = f"{self.mean:g}×"
        met, unexcused = mean >= self.mean, list(ratios.values())
        if self.share is not None:
            goal += f", or {self.share:.0%} of the bandwidth limit"
            unexcused = [r for name, r in ratios.items() if (share(cases[name]) or 0) < self.share]
            text += f" {len(ratios) - len(unexcused)} reach {self.share:.0%} of the limit"
            text += f"; the others' mean is {geometric_mean(unexcused):.2f}×." if unexcused else "."
            met = met or not unexcused or geometric_mean(unexcused) >= self.mean
        if self.floor is not None:
            goal += f", no case under {self.floor:g}×"
            met = met and all(ratio >= self.floor for ratio in unexcused)
        if self.each is not None:
            goal += f", no operation under {self.each:g}×"
            met = met and min(means_by_operation(ratios).values()) >= self.each
        return f"{text} {judge(goal, met)}"


def means_by_operation(ratios: Mapping[str, float]) -> dict[str, float]:
    """A case's label begins with its operation."""
    groups: dict[str, list[float]] = {}
    for label, ratio in ratios.items():
        groups.setdefault(label.lstrip("`").split()[0], []).append(ratio)
    return {operation: geometric_mean(group) for operation, group in groups.items()}


def share(seconds: Seconds) -> float | None:
    """Lamina's speed as a share of the bandwidth limit."""
    return seconds[LIMIT] / seconds["Lamina"] if {LIMIT, "Lamina"} <= seconds.keys() else None


def judge(goal: str, met: bool) -> str:
    return f"Target {goal}: **{'met' if met else 'missed'}**."
