"""What a profiler has collected, as data that can be pickled."""

import bisect
import functools
import json
import math
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from ._errors import Error

SpanFields: TypeAlias = tuple[str, str | None, int, int | None, dict[str, str], float, float, bool]
# The version of a pickled profile. A later one must still read every earlier one.
_FORMAT = 1
_COLUMNS = ("name", "track", "id", "parent", "start", "duration", "is_replayed")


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

    def __repr__(self) -> str:
        return f"<Span {self.name!r}: {self.duration * 1e6:.2f}µs>"


@dataclass(frozen=True, eq=False)
class Summary:
    """The totals of the scopes with one name, in seconds."""

    name: str
    """The scopes' name."""
    on_device: bool
    """Whether these are device scopes rather than host ones."""
    count: int
    """How many there were."""
    total: float
    """Their total time."""
    _percentile: Callable[[float], float] = field(repr=False)

    @property
    def mean(self) -> float:
        """Their mean time."""
        return self.total / self.count

    def percentile(self, percent: float) -> float:
        """Return a time by nearest rank, to within 0.5%. 0 is the shortest, and 100 the longest."""
        return self._percentile(percent)


class _Source(Protocol):
    def spans(self) -> list[SpanFields]: ...
    def summary(self) -> list[tuple[str, bool, int, float]]: ...
    def percentile(self, row: int, percent: float) -> float: ...
    def counts(self) -> tuple[int, int]: ...
    def error(self) -> Error | None: ...
    def table(self) -> str: ...
    def trace(self) -> bytes: ...


class Profile:
    """What a `Profiler` has collected. `str` gives its summary as a table. It can be pickled."""

    def __init__(self, source: _Source) -> None:
        self._source = source

    @property
    def spans(self) -> list[Span]:
        """The finished scopes, in the order that they were collected."""
        return [Span(*fields) for fields in self._source.spans()]

    @property
    def summary(self) -> list[Summary]:
        """The totals for each name: device scopes first, and the longest first."""
        return [
            Summary(*row, functools.partial(self._source.percentile, index))
            for index, row in enumerate(self._source.summary())
        ]

    @property
    def dropped(self) -> int:
        """How many scopes are missing from `spans`, because of a limit or an error."""
        return self._source.counts()[0]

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
        spans = self.spans
        inherited: dict[int | None, dict[str, str]] = {}
        # A span starts after its parent, so it has the greater id.
        for span in sorted(spans, key=lambda span: span.id):
            own = {f"arg_{key}" if key in _COLUMNS else key: it for key, it in span.args.items()}
            inherited[span.id] = inherited.get(span.parent, {}) | own
        return [{key: getattr(it, key) for key in _COLUMNS} | inherited[it.id] for it in spans]

    def write_chrome_trace(
        self, path: str | PathLike[str], *, process_name: str | None = None
    ) -> None:
        """Write Chrome trace JSON, for Perfetto. With a `process_name` for each, such as "rank 3",
        the traces of several processes can be joined."""
        if process_name is None:
            Path(path).write_bytes(self._source.trace())
        else:
            write_joint_trace(path, {process_name: self})

    def __str__(self) -> str:
        return self._source.table()

    def __getstate__(self) -> dict[str, Any]:
        source, error = self._source, self.error
        return {
            "format": _FORMAT,
            "spans": source.spans(),
            "summary": source.summary(),
            "steps": [_steps(row) for row in self.summary],
            "counts": source.counts(),
            "error": error and (str(error), error.kind, error.call, error.code),
            "table": source.table(),
            "trace": source.trace(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] != _FORMAT:
            raise ValueError("this profile was pickled by a later cuda-event; upgrade to read it")
        self._source = _Unpickled(state)


def _steps(row: Summary) -> list[tuple[int, float]]:
    """Return each time that `percentile` can give, with the last rank that gives it."""

    def at(rank: int) -> float:
        return row.percentile(100 * (rank - 0.5) / row.count)

    steps, rank = [], 0
    while rank < row.count:
        time = at(rank + 1)
        rank = bisect.bisect_right(range(1, row.count + 1), time, lo=rank + 1, key=at)
        steps.append((rank, time))
    return steps


@dataclass(frozen=True)
class _Unpickled:
    state: dict[str, Any]

    def spans(self) -> list[SpanFields]:
        return list(self.state["spans"])

    def summary(self) -> list[tuple[str, bool, int, float]]:
        return list(self.state["summary"])

    def percentile(self, row: int, percent: float) -> float:
        steps: list[tuple[int, float]] = self.state["steps"][row]
        rank = math.ceil(min(percent, 100) * steps[-1][0] / 100) if percent > 0 else 0
        return next(time for last_rank, time in steps if last_rank >= rank)

    def counts(self) -> tuple[int, int]:
        dropped, pending = self.state["counts"]
        return dropped, pending

    def error(self) -> Error | None:
        return Error(*self.state["error"]) if self.state["error"] else None

    def table(self) -> str:
        return str(self.state["table"])

    def trace(self) -> bytes:
        return bytes(self.state["trace"])


def write_joint_trace(path: str | PathLike[str], profiles: Mapping[str, Profile]) -> None:
    """Write one trace of several processes, each under its name and with ids of its own."""
    traces = {name: json.loads(profile._source.trace()) for name, profile in profiles.items()}
    base = min(trace["baseTimeNanoseconds"] for trace in traces.values())
    events: list[dict[str, Any]] = []
    for name, trace in traces.items():
        events += _renamed(trace["traceEvents"], name, (trace["baseTimeNanoseconds"] - base) / 1e3)
    notes = {
        "dropped": sum(profile.dropped for profile in profiles.values()),
        "pending": sum(profile.pending for profile in profiles.values()),
    }
    joint = {"traceEvents": events, "baseTimeNanoseconds": base, "otherData": notes}
    Path(path).write_text(json.dumps(next(iter(traces.values())) | joint))


def _renamed(events: list[dict[str, Any]], name: str, delay: float) -> Iterable[dict[str, Any]]:
    # Viewers read a process's number as 31 bits, and an arrow's id as 53.
    first = zlib.crc32(name.encode(errors="replace")) >> 2
    offsets = {"pid": first, "tid": first, "id": first << 22, "ts": delay}
    for event in events:
        if event["ph"] == "M" and event["name"] == "process_name":
            event["args"]["name"] = f"{name}: {event['args']['name']}"
        yield event | {key: event[key] + offset for key, offset in offsets.items() if key in event}
