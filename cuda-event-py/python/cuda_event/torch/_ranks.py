"""The profiles of all of a job's ranks, and which rank holds the others up."""

import statistics
from collections import defaultdict
from collections.abc import Mapping
from os import PathLike

import torch.distributed

from .._profile import Profile, write_joint_trace
from ._scopes import COLLECTIVES

# Healthy GPUs of one model differ by a few percent.
_MIN_LAG = 1.05


class Ranks:
    """A profile for each rank. `str` gives a table that names the straggler.

    A slow rank makes the others wait in their collectives, so only spans that hold none are judged.
    """

    profiles: dict[int, Profile]
    """Each rank's profile."""
    work: dict[int, float]
    """Each rank's seconds in the spans that are judged, from the median for each name."""

    def __init__(self, profiles: Mapping[int, Profile]) -> None:
        self.profiles = dict(profiles)
        durations = {rank: _own_work(profile) for rank, profile in profiles.items()}
        names = set.intersection(*map(set, durations.values()))
        counts = {name: min(len(it[name]) for it in durations.values()) for name in names}
        self._times = {
            rank: {name: statistics.median(it[name]) * counts[name] for name in sorted(names)}
            for rank, it in durations.items()
        }
        self.work = {rank: sum(times.values()) for rank, times in self._times.items()}

    @property
    def straggler(self) -> int | None:
        """The slowest rank, if it takes at least 5% longer than the median of the others."""
        slowest = max(self.work, key=self.work.__getitem__)
        return slowest if self._lag(slowest) >= _MIN_LAG else None

    def records(self) -> list[dict[str, object]]:
        """Return every rank's `Profile.records`, with a column for the rank."""
        profiles = self.profiles.items()
        return [row | {"rank": rank} for rank, profile in profiles for row in profile.records()]

    def write_chrome_trace(self, path: str | PathLike[str]) -> None:
        """Write one trace of all the ranks, for Perfetto."""
        write_joint_trace(path, {f"rank {rank}": it for rank, it in self.profiles.items()})

    def __str__(self) -> str:
        if not any(self.work.values()):
            return "no rank can be judged: they share no device span that is free of collectives"
        rows = [f"{'rank':>6}  {'own work':>12}  {'against the others':>18}"]
        for rank, work in self.work.items():
            rows.append(f"{rank:>6}  {work * 1e3:>10.2f}ms  {self._lag(rank):>18.2f}")
        slow = self.straggler
        if slow is None:
            return "\n".join([*rows, "no straggler"])
        return "\n".join([*rows, f"straggler: rank {slow}, most of all in {self._worst(slow)!r}"])

    def _lag(self, rank: int) -> float:
        others = [work for other, work in self.work.items() if other != rank]
        usual = statistics.median(others) if others else 0.0
        return self.work[rank] / usual if usual else 1.0

    def _worst(self, rank: int) -> str:
        def excess(name: str) -> float:
            others = (times[name] for other, times in self._times.items() if other != rank)
            return self._times[rank][name] - statistics.median(others)

        return max(self._times[rank], key=excess)


def _own_work(profile: Profile) -> dict[str, list[float]]:
    """Return the durations, by name, of the outermost spans that hold no collective."""
    free = {span.id: span for span in profile.spans if span.args.get(COLLECTIVES) == "no"}
    durations = defaultdict(list)
    for span in free.values():
        if span.parent not in free:
            durations[span.name].append(span.duration)
    return dict(durations)


def gather(
    profile: Profile, *, dst: int = 0, group: "torch.distributed.ProcessGroup | None" = None
) -> Ranks | None:
    """Send every rank's profile to the rank `dst`, which gets them all. The others get `None`.

    It is a collective, so every rank in `group` must call it.
    """
    if not isinstance(profile, Profile):
        raise TypeError(f"gather takes a Profile, such as profiler.drain(), not {type(profile)}")
    rank, size = torch.distributed.get_rank(), torch.distributed.get_world_size(group)
    gathered = [(rank, profile)] * size if rank == dst else None
    torch.distributed.gather_object((rank, profile), gathered, dst=dst, group=group)
    return None if gathered is None else Ranks(dict(gathered))
