"""What counts as a stream."""

import functools
import operator
from collections.abc import Callable
from typing import Any, Protocol, SupportsIndex, TypeAlias


class _HasProtocol(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


class _HasCudaStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


class _HasPtr(Protocol):
    @property
    def ptr(self) -> int: ...


class _HasNativeHandle(Protocol):
    @property
    def native_handle(self) -> int: ...


StreamLike: TypeAlias = _HasProtocol | _HasCudaStream | _HasPtr | _HasNativeHandle
"""A stream object of PyTorch, CuPy, cuda.core or another library, or from `unchecked_stream`."""

_OTHER_NOUNS = "alloc array buffer descriptor event function graph memory module pointer surface tensor texture"


@functools.lru_cache(maxsize=64)
def may_be_stream(kind: type) -> bool:
    """Return whether a `.ptr` or `.native_handle` on this class can be taken for a stream's."""
    for base in kind.__mro__:
        name = base.__name__.lower()
        # The last word is the noun: a `MemoryStream` is a stream, and a `StreamPool` is not.
        if name.endswith("stream"):
            return True
        if any(noun in name for noun in _OTHER_NOUNS.split()):
            return False
    # A record with no methods is the caller's own wrapper. Anything else is some library's object.
    return not any(callable(getattr(kind, name, None)) for name in dir(kind) if name[0] != "_")


def is_pytorchs(stream: object) -> bool:
    return any(it.__module__ == "torch" and it.__name__ == "Stream" for it in type(stream).__mro__)


def is_pytorchs_own_class(kind: type) -> bool:
    return (kind.__module__, kind.__qualname__) == ("torch.cuda.streams", "Stream")


def read_pytorchs(stream: Any) -> tuple[Callable[[], int] | None, bool]:  # noqa: ANN401
    """For one of PyTorch's streams, return a function that gives the current stream's handle on its
    device, and whether it is a stream that PyTorch made, and so never destroys."""
    if not is_pytorchs(stream):
        return None, False
    from ._pytorch import stream_handle_reader

    # For a stream that PyTorch has only borrowed, the id is the handle.
    is_its_own = stream.stream_id == 0 or stream.stream_id % 2 == 1
    return functools.partial(stream_handle_reader(), stream.device_index), is_its_own


class _UncheckedStream:
    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return (0, self._handle)


def unchecked_stream(handle: SupportsIndex) -> StreamLike:
    """Wrap a bare `CUstream` or `cudaStream_t`, for use wherever a stream is taken.

    Nothing can check that it is a live stream, and a wrong one may crash the process. 0 and 1 are
    the legacy default stream, and for the per-thread one there is `per_thread_stream`.
    """
    number = operator.index(handle)
    if isinstance(handle, bool):
        raise TypeError(f"a stream's handle is an integer, not {handle}")
    if not 0 <= number < 2**64:
        raise ValueError(f"a stream's handle is an address, which {number} cannot be")
    return _UncheckedStream(number)
