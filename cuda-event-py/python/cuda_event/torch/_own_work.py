"""How much of each rank's time is its own work, and not waiting for the others."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import TypeAlias

from .._profile import Profile
from ._scopes import COLLECTIVES
from ._steps import FORWARD, STEP

_OUTSIDE = f"{FORWARD} outside a step"

Times: TypeAlias = dict[int, dict[str, float]]
"""Each rank's seconds, by the spans' name."""


class Durations:
    """What is needed of one rank's profile. It is far smaller to send."""

    def __init__(self, profile: Profile) -> None:
        spans = [it for it in profile.spans if COLLECTIVES in it.args]
        names = {it.id: it.name for it in spans}
        # A gap between steps may start inside a user's scope, and is no part of that.
        holders = profile._source.holders()
        if STEP in names.values():
            # One rank may evaluate alone, and those passes must not share a median with its steps'.
            passes = (it.id for it in spans if it.name == FORWARD)
            names |= {it: _OUTSIDE for it in passes if holders[it] is None}
        self.counts = Counter(names.values())
        self.free: dict[tuple[str | None, str], list[float]] = defaultdict(list)
        """The times of the spans with no collective, by their parent's name and their own."""
        waits: Counter[str] = Counter()
        with_blocks: dict[str, set[int | None]] = defaultdict(set)
        for span in spans:
            holder = holders[span.id]
            parent = names.get(holder) if holder is not None else None
            if span.args[COLLECTIVES] == "no":
                self.free[parent, names[span.id]].append(span.duration)
            else:
                waits[names[span.id]] += 1
            if parent == span.name.partition("/")[0]:
                with_blocks[parent].add(holder)
        self.waiting = {name for name, count in waits.items() if 2 * count >= self.counts[name]}
        """The names that usually hold a collective."""
        # Blocks may have been timed in only some passes, and in more on one rank than on another.
        self._scales = {phase: self.counts[phase] / len(it) for phase, it in with_blocks.items()}

    def outermost(self, waiting: set[str]) -> dict[str, tuple[float, float]]:
        """Return the median and the count of each name that has only `waiting` ones around it."""
        chosen: dict[str, list[float]] = defaultdict(list)
        for (parent, name), times in self.free.items():
            if name not in waiting and (parent is None or parent in waiting):
                chosen[name] += times
        return {
            name: (statistics.median(it), len(it) * self._scale(name))
            for name, it in chosen.items()
        }

    def _scale(self, name: str) -> float:
        phase, _, path = name.partition("/")
        return self._scales.get(phase, 1.0) if path else 1.0


def own_work(ranks: Mapping[int, Durations]) -> Times:
    """A pipeline's stages have different blocks, so a name need not be on every rank."""
    waiting = set[str]().union(*(it.waiting for it in ranks.values()))
    rows = {rank: it.outermost(waiting) for rank, it in ranks.items()}
    # One rank's profile may have caught a step more than another's.
    counts: dict[str, float] = {}
    for row in rows.values():
        for name, (_, count) in row.items():
            counts[name] = min(count, counts.get(name, count))
    return {
        rank: {name: median * counts[name] for name, (median, _) in sorted(row.items())}
        for rank, row in rows.items()
    }
