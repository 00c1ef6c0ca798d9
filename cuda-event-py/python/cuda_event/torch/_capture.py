"""Captures a benchmark's batches through PyTorch, so that its allocator and generators know."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .._streams import StreamLike


@contextlib.contextmanager
def capturable(stream: Any) -> Iterator[StreamLike]:  # noqa: ANN401
    """Make `stream` current, or a stand-in for it if it is the default, which cannot be captured."""
    ids = {name: getattr(stream, name) for name in ("stream_id", "device_index", "device_type")}
    given = torch.cuda.Stream(**ids)
    chosen = given if given.cuda_stream else torch.cuda.Stream(given.device)
    chosen.wait_stream(given)
    try:
        with torch.cuda.device(given.device), torch.cuda.stream(chosen):
            yield chosen
    finally:
        given.wait_stream(chosen)


class Capturer:
    """Its graphs share one pool of memory, so that a comparison's hundreds take no more than one."""

    def __init__(self) -> None:
        # Earlier graphs' pools are freed only here, and cannot be during a capture.
        torch.cuda.empty_cache()
        self._pool = torch.cuda.graph_pool_handle()
        self._latest: Any = None
        self._previous: object = None

    def begin(self) -> None:
        # A pool ends with its last graph, and none may be destroyed during a capture.
        self._previous, self._latest = self._latest, torch.cuda.CUDAGraph()
        self._latest.capture_begin(pool=self._pool, capture_error_mode="thread_local")

    def end(self) -> Callable[[], object]:
        self._latest.capture_end()
        replay: Callable[[], object] = self._latest.replay
        return replay
