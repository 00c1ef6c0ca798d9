"""The profiler that `instrument` returns, and the scopes that users add to it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager

import torch

from .._native import Profiler
from .._profile import Profile
from . import _device
from ._scopes import OpenScope, current_track

_waiting_names: set[str] = set()


class ModelProfiler(Profiler):
    """The `Profiler` that `instrument` has put on a model."""

    _undo: list[Callable[[], None]]
    _after_drain: list[Callable[[], None]]
    _devices: list[int]

    def drain(self) -> Profile:
        """Return what has been collected, and start again."""
        for action in self._after_drain:
            action()
        return super().drain()

    def remove(self) -> None:
        """Take it off the model and the optimiser, and stop watching. Its spans can still be read."""
        while self._undo:
            self._undo.pop()()


class _Block:
    def __init__(self, profiler: Profiler, name: str, args: Mapping[str, object]) -> None:
        self._profiler, self._name, self._args = profiler, name, args
        self._open: list[OpenScope] = []

    @torch.compiler.disable
    def __enter__(self) -> None:
        profiler, device = self._profiler, _device.current_index()
        if isinstance(profiler, ModelProfiler) and device not in profiler._devices:
            device = profiler._devices[0]
        track = current_track(profiler, device)
        self._open.append(OpenScope(track, self._name, self._args, _waiting_names))

    @torch.compiler.disable
    def __exit__(self, kind: type[BaseException] | None, *_details: object) -> None:
        self._open.pop().end(kind)


def scope(profiler: Profiler, name: str, /, **args: object) -> AbstractContextManager[None]:
    """Return a context manager for the work that its block queues in PyTorch's current stream.

    That is the current device's, unless the profiler's model is elsewhere. Keyword arguments are
    attached as text. Under `torch.cuda.graph`, each replay gives a span. Inside a compiled function
    it breaks the graph, so put it around the call instead.
    """
    return _Block(profiler, name, args)
