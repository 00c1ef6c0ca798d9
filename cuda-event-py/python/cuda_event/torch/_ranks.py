"""The profiles of all of a job's ranks, and which rank holds the others up."""

import statistics
from collections.abc import Mapping
from os import PathLike
from typing import Any

import torch.distributed

from .._profile import Profile, write_joint_trace
from ._own_work import Durations, Times, own_work
from ._steps import BETWEEN_STEPS

# The version of a pickle. A later one must still read every earlier one, and one with no version.
_FORMAT = 1
# Healthy GPUs of one model differ by a few percent.
_MIN_LAG = 1.05


class Ranks:
    """A profile for each rank. `str` gives a table that names the straggler. It can be pickled.

    A slow rank makes the others wait in their collectives, so only spans that hold none are judged.
    """

    profiles: dict[int, Profile]
    """Each rank's profile."""
    work: dict[int, float]
    """Each rank's seconds in the spans that are judged, from the median for each name."""

    def __init__(self, profiles: Mapping[int, Profile]) -> None:
        self.profiles = dict(profiles)
        self._judge(own_work({rank: Durations(it) for rank, it in profiles.items()}))

    def _judge(self, times: Times) -> None:
        self._times = times
        self.work = {rank: sum(it.values()) for rank, it in times.items()}

    def __getstate__(self) -> dict[str, Any]:
        return {"format": _FORMAT, "profiles": self.profiles, "times": self._times}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format", 0) > _FORMAT:
            raise ValueError("these ranks were pickled by a later cuda-event; upgrade to read them")
        self.profiles = state["profiles"]
        self._judge(state["times" if "format" in state else "_times"])

    @property
    def straggler(self) -> int | None:
        """The slowest rank, if it takes at least 5% longer than the median of the others."""
        return straggler(self.work)

    def records(self) -> list[dict[str, object]]:
        """Return every rank's `Profile.records`, with a column for the rank.

        An argument of that name becomes `arg_rank`.
        """
        records = []
        for rank, profile in self.profiles.items():
            for row in profile.records():
                given = {"arg_rank": row["rank"]} if "rank" in row else {}
                records.append(row | given | {"rank": rank})
        return records

    def write_chrome_trace(self, path: str | PathLike[str]) -> None:
        """Write one trace of all the ranks, for Perfetto."""
        write_joint_trace(path, {f"rank {rank}": it for rank, it in self.profiles.items()})

    def __str__(self) -> str:
        if not any(self.work.values()):
            return "no rank can be judged: no device span is free of collectives"
        rows = [f"{'rank':>6}  {'own work':>12}  {'against the others':>18}"]
        for rank, work in self.work.items():
            rows.append(f"{rank:>6}  {work * 1e3:>10.2f}ms  {lag(self.work, rank):>18.2f}")
        rows += self._unjudged_gap()
        slow = self.straggler
        if slow is None:
            return "\n".join([*rows, "no straggler"])
        return "\n".join([*rows, f"straggler: rank {slow}, most of all in {self._worst(slow)!r}"])

    def _unjudged_gap(self) -> list[str]:
        names = {row.name for it in self.profiles.values() for row in it.summary}
        if BETWEEN_STEPS not in names or any(BETWEEN_STEPS in it for it in self._times.values()):
            return []
        return [f"{BETWEEN_STEPS!r} holds collectives, so loading is judged only if it has a scope"]

    def _worst(self, rank: int) -> str:
        def excess(name: str) -> float:
            others = (times.get(name, 0.0) for other, times in self._times.items() if other != rank)
            return self._times[rank][name] - statistics.median(others)

        return max(self._times[rank], key=excess)


def lag(work: Mapping[int, float], rank: int) -> float:
    """Return a rank's own work, over the median of the others'."""
    others = [it for other, it in work.items() if other != rank]
    usual = statistics.median(others) if others else 0.0
    return work[rank] / usual if usual else 1.0


def straggler(work: Mapping[int, float]) -> int | None:
    slowest = max(work, key=work.__getitem__)
    return slowest if lag(work, slowest) >= _MIN_LAG else None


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
