"""What a profiler has collected. Rust holds the data, and this gives it the shape of Python's.

Pickles refer to the classes here and to `_load` and `_load_row` by name, so those never move.
"""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, TypeAlias

from ._errors import Error
from ._native import Collected

SummaryFields: TypeAlias = tuple[str, bool, int, float, float | None, float | None, bool, int]


@dataclass(frozen=True, repr=False)
class Span:
    """One finished scope, or one replay of a scope in a graph."""

    name: str
    """The scope's name."""
    track: str | None
    """Its track's name, or `None` for a host scope."""
    id: int
    """A number that no other span in its process has."""
    parent: int | None
    """The `id` of the span that this one started in."""
    args: dict[str, str] = field(hash=False)
    """The scope's keyword arguments, as text."""
    start: float
    """When the work started, in seconds since the profiler was made."""
    duration: float
    """How many seconds the work took."""
    is_replayed: bool
    """Whether it is from a graph's replay."""
    host_bound: float | None = None
    """The seconds of `duration` for which the device had caught up with the host, which was slow or
    was waiting for the device. It is `None` for a host scope, and where it cannot be told."""

    def __repr__(self) -> str:
        return f"<Span {self.name!r}: {self.duration * 1e6:.2f}µs>"


# src/profiler/spans.rs sets the fields.
blank_span = functools.partial(object.__new__, Span)


@dataclass(frozen=True, eq=False)
class Summary:
    """The totals of the scopes with one name, in seconds. It can be pickled."""

    name: str
    """The scopes' name."""
    on_device: bool
    """Whether these are device scopes rather than host ones."""
    count: int
    """How many there were."""
    total: float
    """Their total time."""
    host_bound: float | None
    """The part of `total` that was bound by the host, as `Span.host_bound` has it."""
    host_mean: float | None
    """The mean time that the host spent in their blocks, or `None` for replays."""
    is_sampled: bool
    """Whether some steps may leave them untimed, so that `count` and `total` can fall short."""
    missed: int
    """How many more were counted as missed. `Profile.missed` has the reasons."""
    _table: "Profile" = field(repr=False)
    _index: int = field(repr=False)

    @property
    def mean(self) -> float:
        """Their mean time."""
        return self.total / self.count

    def percentile(self, percent: float) -> float:
        """Return a time by nearest rank, to within 0.5%. 0 is the shortest, and 100 the longest."""
        return self._table._source.percentile(self._index, percent)

    def __reduce__(self) -> tuple[object, ...]:
        return _load_row, (self._table, self._index)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only a pickle of format 1 has a state, and `_Unpickled` finds the row in it."""
        vars(self).update(vars(state["_percentile"]()))


class Profile:
    """What a `Profiler` has collected. `str` gives it as a table. It can be pickled."""

    def __init__(self, source: Collected) -> None:
        self._source = source

    @property
    def spans(self) -> list[Span]:
        """The finished scopes, in the order that they were collected."""
        return self._source.spans()

    @property
    def summary(self) -> list[Summary]:
        """The totals for each name: device scopes first, and the longest first."""
        return list(self._rows)

    @functools.cached_property
    def _rows(self) -> list[Summary]:
        # A row that is kept or pickled does not take the spans with it.
        table, rows = Profile(self._source.summary_alone()), self._source.summary()
        return [Summary(*row, table, index) for index, row in enumerate(rows)]

    @property
    def dropped(self) -> int:
        """How many scopes are missing from `spans`, because of a limit or an error."""
        return self._source.counts()[0]

    @property
    def missed(self) -> dict[tuple[str, str], int]:
        """How many spans could not be timed, for each name and reason."""
        return self._source.missed()

    @property
    def pending(self) -> int:
        """How many scopes had ended on the host, but not yet on the device."""
        return self._source.counts()[1]

    @property
    def error(self) -> Error | None:
        """The device's fault, or else the first error that cost a span since the last drain."""
        return self._source.error()

    def records(self) -> list[dict[str, object]]:
        """Return a flat dictionary for each span, as `pandas.DataFrame` takes them.

        A span has its own arguments as columns, and those of the spans around it. An argument with
        the name of one of the span's fields gets the prefix `arg_`.
        """
        return self._source.records()

    def write_chrome_trace(
        self, path: str | PathLike[str], *, process_name: str | None = None
    ) -> None:
        """Write Chrome trace JSON, for Perfetto. A `process_name`, such as "rank 3", titles its
        rows, and gives it ids that other processes' traces do not have."""
        self._source.write_trace(path, process_name)

    def __str__(self) -> str:
        return self._source.table()

    def __reduce__(self) -> tuple[object, ...]:
        return _load, (self._source.save(),)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Only a pickle of format 1 has a state."""
        self._source = Collected(json.dumps(state, default=bytes.decode).encode())


class _Unpickled(Profile):
    """In format 1, a row holds this class's `percentile`, which is bound to the row's index."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state["state"])

    def percentile(self, index: int) -> Summary:
        return self._rows[index]


def _load(saved: bytes) -> Profile:
    return Profile(Collected(saved))


def _load_row(table: Profile, index: int) -> Summary:
    return table._rows[index]


def write_joint_trace(path: str | PathLike[str], profiles: Mapping[str, Profile]) -> None:
    """Write one trace of several processes, each under its name."""
    Collected.write_joint_trace(path, [(name, it._source) for name, it in profiles.items()])
