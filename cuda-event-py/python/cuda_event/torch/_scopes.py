"""Scopes on PyTorch's current stream."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

import torch

from .. import _pytorch
from .._native import Profiler, Track
from . import _device

COLLECTIVES = "collectives"
"""The argument that says whether a span holds a collective, "yes" or "no"."""

# A graph's replay does not count its collectives, so a name that has held one stays marked.
_names_with_collectives: set[str] = set()
_MAX_NAMES = 4096


def current_track(profiler: Profiler, device: int) -> Track:
    handle = _device.current_handle(device)
    name = f"cuda:{device} stream {handle:#x}" if handle else f"cuda:{device}"
    return profiler.track(name, _device.current_stream(device), device=device)


class OpenScope:
    """A scope that has started. It ends at `end`, on any thread, or when it is collected."""

    __slots__ = ("_collectives", "_name", "_scope")

    def __init__(self, track: Track, name: str, args: Mapping[str, object]) -> None:
        self._name = name
        self._collectives = _pytorch.count_collectives()
        self._scope = track.scope(name, **args)
        self._scope.__enter__()

    def end(self, exception: type[BaseException] | None = None) -> None:
        if self._collectives is not None:
            holds_one = self._collectives != _pytorch.count_collectives()
            if holds_one and len(_names_with_collectives) < _MAX_NAMES:
                _names_with_collectives.add(self._name)
            is_marked = holds_one or self._name in _names_with_collectives
            self._scope.arg(COLLECTIVES, "yes" if is_marked else "no")
        self._scope.__exit__(exception)


class _Block:
    def __init__(self, profiler: Profiler, name: str, args: Mapping[str, object]) -> None:
        self._profiler, self._name, self._args = profiler, name, args
        self._open: list[OpenScope] = []

    @torch.compiler.disable
    def __enter__(self) -> None:
        track = current_track(self._profiler, _device.current_index())
        self._open.append(OpenScope(track, self._name, self._args))

    @torch.compiler.disable
    def __exit__(self, kind: type[BaseException] | None, *_details: object) -> None:
        self._open.pop().end(kind)


def scope(profiler: Profiler, name: str, /, **args: object) -> AbstractContextManager[None]:
    """Return a context manager for the work that its block queues in PyTorch's current stream.

    Keyword arguments are attached as text. Under `torch.cuda.graph`, each replay gives a span.
    Inside a compiled function it breaks the graph, so put it around the call instead.
    """
    return _Block(profiler, name, args)
