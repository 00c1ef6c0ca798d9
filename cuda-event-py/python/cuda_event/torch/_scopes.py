"""Scopes and waypoints on PyTorch's current stream."""

from collections.abc import Mapping

from .. import _pytorch
from .._native import Profiler, Track, Waypoint
from . import _device

COLLECTIVES = "collectives"
"""The argument that says whether a span holds a collective, "yes" or "no"."""

_MAX_NAMES = 4096


def current_track(profiler: Profiler, device: int) -> Track:
    handle = _device.current_handle(device)
    name = f"cuda:{device} stream {handle:#x}" if handle else f"cuda:{device}"
    return profiler.track(name, _device.current_stream(device), device=device)


class OpenScope:
    """A scope that has started. It ends at `end`, on any thread, or when it is collected.

    A graph's replay does not count its collectives, so a name that has held one is added to
    `waiting_names`, and stays marked.
    """

    __slots__ = ("_collectives", "_waiting_names", "name", "native")

    def __init__(
        self, track: Track, name: str, args: Mapping[str, object], waiting_names: set[str]
    ) -> None:
        self.name, self._waiting_names = name, waiting_names
        self._collectives = _pytorch.count_collectives()
        self.native = track.scope(name, **args)
        self.native.__enter__()

    def end(self, exception: type[BaseException] | None = None) -> None:
        if self._collectives is not None:
            holds_one = self._collectives != _pytorch.count_collectives()
            if holds_one and len(self._waiting_names) < _MAX_NAMES:
                self._waiting_names.add(self.name)
            is_marked = holds_one or self.name in self._waiting_names
            self.native.arg(COLLECTIVES, "yes" if is_marked else "no")
        self.native.__exit__(exception)


class Waypoints(dict[str | None, Waypoint]):
    """One track's waypoints, by name. That of `None` ends the stretch that the last one named."""

    def __init__(self, track: Track, device: int, handle: int) -> None:
        self.track, self.device, self.handle = track, device, handle

    def __missing__(self, name: str | None) -> Waypoint:
        self[name] = Waypoint(self.track, name)
        return self[name]


class Streams:
    """The streams that a model has run on."""

    def __init__(self, profiler: Profiler) -> None:
        self.profiler = profiler
        self._waiting_names: set[str] = set()
        self._known: dict[tuple[int, int], Waypoints] = {}

    def current(self, device: int) -> Waypoints:
        key = device, _device.current_handle(device)
        known = self._known.get(key)
        if known is None:
            known = self._known[key] = Waypoints(current_track(self.profiler, device), *key)
        return known

    def open_block(self, name: str, device: int) -> OpenScope:
        scope = self.open(name, device)
        # The table stars such a row if some of the passes around it lack it.
        scope.native.mark_sampled()
        return scope

    def open(self, name: str, device: int, **args: object) -> OpenScope:
        return OpenScope(self.current(device).track, name, args, self._waiting_names)

    def open_gap(self, name: str, device: int) -> OpenScope:
        # Logging puts a collective in a few gaps, which says nothing of the rest.
        return OpenScope(self.current(device).track, name, {}, set())
