"""What a CUDA library would do, through ctypes. It works on the simulated driver and on a GPU."""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Callable, Iterator
from ctypes import byref, c_char_p, c_uint32, c_uint64, c_void_p
from pathlib import Path

# Seconds for something that must happen. Only a failing test waits this long.
PATIENCE = 10.0
NON_BLOCKING = 1
PORTABLE_AND_MAPPED = 3

library = ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    code = getattr(library, name)(*arguments)
    assert code == 0, f"{name} gave {code}"


def create(name: str, *arguments: object) -> c_void_p:
    """Make a call whose first parameter receives a handle."""
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def start() -> c_void_p:
    """Make device 0's primary context current."""
    call("cuInit", 0)
    context = create("cuDevicePrimaryCtxRetain", 0)
    call("cuCtxSetCurrent", context)
    # The words must belong to this context, which outlives any other.
    _unused_words()
    return context


def stale_handles() -> int:
    """Return how many dead handles the simulated driver was given. A GPU's cannot say."""
    kinds = (b"stale handles", b"events used after their context")
    return sum(map(library.simCount, kinds)) if hasattr(library, "simCount") else 0


def current_context() -> int | None:
    return create("cuCtxGetCurrent").value


@contextlib.contextmanager
def entered(context: c_void_p) -> Iterator[None]:
    call("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        create("cuCtxPopCurrent_v2")


def _context_id() -> int:
    """Unlike a handle, this is not reused after its context is destroyed."""
    number = c_uint64()
    call("cuCtxGetId", None, byref(number))
    return number.value


@functools.cache
def _kernel(_context: int, name: str) -> c_void_p:
    ptx = Path(__file__).with_name("kernels.ptx").read_bytes()
    return create("cuModuleGetFunction", create("cuModuleLoadData", ptx), c_char_p(name.encode()))


@functools.cache
def _unused_words() -> Iterator[int]:
    size = 1 << 16
    start = create("cuMemHostAlloc", c_uint64(size), PORTABLE_AND_MAPPED).value or 0
    ctypes.memset(start, 0, size)
    return iter(range(start, start + size, 4))


def new_word() -> c_uint32:
    """Return a zero that the host and the device share."""
    return c_uint32.from_address(next(_unused_words()))


class Stream:
    """A new stream of the current context, or the default stream with the given handle."""

    def __init__(self, handle: int | None = None) -> None:
        self.raw = create("cuStreamCreate", NON_BLOCKING) if handle is None else c_void_p(handle)
        # Loading can wait for the device, so it must not happen behind a hold.
        self._spin = _kernel(_context_id(), "spin")

    def __cuda_stream__(self) -> tuple[int, int]:
        return (0, self.raw.value or 0)

    def _launch(self, kernel: c_void_p, *values: c_uint32 | c_uint64) -> None:
        parameters = (c_void_p * len(values))(*map(ctypes.addressof, values))
        call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, self.raw, parameters, None)

    def spin(self, seconds: float, then_set: c_uint32 | None = None) -> None:
        address = 0 if then_set is None else ctypes.addressof(then_set)
        self._launch(self._spin, c_uint64(round(seconds * 1e9)), c_uint64(address), c_uint32(1))

    def work(self, seconds: float) -> c_uint32:
        """Keep the stream busy, and return a word that becomes 1 as the work ends."""
        word = new_word()
        self.spin(seconds, word)
        return word

    def fault(self, after: float = 0.0) -> None:
        kernel = _kernel(_context_id(), "fault")
        self.spin(after)
        self._launch(kernel)

    @contextlib.contextmanager
    def held(self) -> Iterator[Callable[[], None]]:
        """Hold later work until the block ends, the result is called, or patience runs out."""
        word = new_word()

        def release() -> None:
            word.value = 1

        limit = threading.Timer(PATIENCE, release)
        limit.start()
        try:
            call("cuStreamWaitValue32_v2", self.raw, c_uint64(ctypes.addressof(word)), 1, 0)
            yield release
        finally:
            release()
            limit.cancel()

    @contextlib.contextmanager
    def held_before_a_fault(self) -> Iterator[None]:
        """Queue a fault, which comes only once the block has ended."""
        kernel = _kernel(_context_id(), "fault")
        with self.held():
            self._launch(kernel)
            yield

    @contextlib.contextmanager
    def capturing(self) -> Iterator[Callable[[], None]]:
        """Capture the block's work. Afterwards, the result replays it."""
        graph, executable = c_void_p(), c_void_p()
        call("cuStreamBeginCapture_v2", self.raw, 0)
        try:
            yield lambda: call("cuGraphLaunch", executable, self.raw)
        finally:
            call("cuStreamEndCapture", self.raw, byref(graph))
        call("cuGraphInstantiateWithFlags", byref(executable), graph, c_uint64(0))

    def close(self) -> None:
        call("cuStreamDestroy_v2", self.raw)
        self.raw = c_void_p()


class GreenContext:
    """A share of device 0's multiprocessors."""

    def __init__(self) -> None:
        multiprocessors, default_stream = 1, 1
        # Each has room for a `CUdevResource`.
        whole, share = (c_uint64 * 64)(), (c_uint64 * 64)()
        call("cuDeviceGetDevResource", 0, whole, multiprocessors)
        call("cuDevSmResourceSplitByCount", share, byref(c_uint32(1)), whole, None, 0, 8)
        description = create("cuDevResourceGenerateDesc", share, 1)
        self._raw = create("cuGreenCtxCreate", description, 0, default_stream)
        self._streams: list[Stream] = []

    def current(self) -> contextlib.AbstractContextManager[None]:
        return entered(create("cuCtxFromGreenCtx", self._raw))

    def stream(self) -> Stream:
        handle = create("cuGreenCtxStreamCreate", self._raw, NON_BLOCKING, 0)
        self._streams.append(Stream(handle.value))
        return self._streams[-1]

    def close(self) -> None:
        for stream in self._streams:
            stream.close()
        call("cuGreenCtxDestroy", self._raw)
