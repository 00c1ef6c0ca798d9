"""The types and the documentation of the names that are written in Rust.

A call that fails raises `cuda_event.Error`, and a docstring names such an error by its `kind`.
Times are in seconds, and an argument may also be a `timedelta`. Beside a stream, `device` says
whose default stream is meant, and is ignored for any other stream.
"""

from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from datetime import timedelta
from os import PathLike
from socket import socket
from typing import Any, Literal, TypeAlias, final, overload

from typing_extensions import Self, disjoint_base

from ._benchmark import Options
from ._errors import Error
from ._profile import Profile, Span, SummaryFields
from ._streams import StreamLike

_Seconds: TypeAlias = float | timedelta
# A number, a string such as "cuda:0", or another library's device object.
_Device: TypeAlias = object

__version__: str

@disjoint_base
class Completion:
    """GPU work that can be waited for or awaited: a `Marker`, an `Event` or a counter's value.

    If the device has faulted, asking about the work raises `Error` of kind "DeviceFault".
    """

    def is_complete(self) -> bool:
        """Return whether the work has finished, without waiting."""

    def wait(self, timeout: _Seconds | None = None) -> bool:
        """Block until the work has finished and return `True`, or `False` after `timeout` seconds.

        Other threads run meanwhile, and Ctrl-C ends the wait. A timeout leaves the work queued.
        """

    def __await__(self) -> Generator[Any, None, None]:
        """Wait for the work while the event loop runs other tasks. The wait can be cancelled."""

@final
class Marker(Completion):
    """One point in one stream, made by `mark`. Any number of threads and tasks may wait for it."""

    def keep_alive(self, obj: object) -> None:
        """Hold a reference to `obj`, such as a pinned tensor, until the work has finished.

        It is held even if this marker is deleted, and is released on a background thread once the
        work has finished or the device has faulted. If that thread has fallen behind, this call
        waits up to 10 ms for it, so that unreleased objects do not pile up. The thread uses CUDA's
        relaxed capture mode, so a finalizer that frees memory breaks no graph capture.

        Free-threaded Python finalizes an object's contents on the thread that made them, so there
        keep each buffer itself, and not a list of them.
        """

@final
class Event(Completion):
    """A reusable CUDA event, which stands for the work before its latest `record`.

    `flags` are `EventFlags`. The event belongs to `device`, or else to the current context, or else
    to device 0. Until it is first recorded, it is complete.

    If a green context is current, the event belongs to the device's primary context, so it serves
    all of that device's green contexts.
    """

    def __new__(cls, flags: int = 0, *, device: _Device = None) -> Self: ...
    def record(self, stream: StreamLike, *, device: _Device = None) -> None:
        """Make the event stand for the work so far in `stream`, replacing any earlier record.

        A wait for an earlier record that is unfinished goes on to the new one if both are in the
        same stream. Otherwise that wait raises `Error` of kind "RecordedAgain".
        """

    def elapsed_since(self, start: Event) -> float:
        """Return the seconds on the device from `start` to this event, without waiting.

        It raises `Error` of kind "Unrecorded", "NotFinished" or "Untimed" if either event has no
        time yet or keeps none, and "Swapped" if this event came first.
        """

    def elapsed_ms_since(self, start: Event) -> float:
        """Return `elapsed_since` in milliseconds, but negative if this event came first."""

    def ipc_handle(self) -> bytes:
        """Return the 64 bytes with which another process opens this event, in PyTorch too.

        Without the flags `INTERPROCESS | DISABLE_TIMING`, it raises `Error` of kind "NotShareable".
        """

    @staticmethod
    def open_ipc_unchecked(handle: Sequence[int], *, device: _Device = None) -> Event:
        """Open an event from the bytes that `ipc_handle` gave in another process.

        That process must keep its event for as long as this one is used. Nothing can check that,
        and CUDA leaves any later use undefined. Bad bytes raise `Error` of kind "MalformedHandle",
        and those of this process's own event raise "OwnHandle".
        """

    @property
    def handle(self) -> int:
        """The address of the driver's `CUevent`, which is valid while this object lives."""

@final
class CounterWriter:
    """Tells a `CounterReader` in another process how far this process's GPU work has come.

    The counter starts at 0. Once the writer is deleted and its queued signals have come, the
    reader's waits for greater values raise `Error` of kind "PeerGone". They also do if the device
    faults or is reset. The interpreter's exit waits up to 10 seconds for queued signals.
    """

    @staticmethod
    def offer(sock: socket, *, device: _Device = None) -> CounterWriter:
        """Make a counter, and block until the process at the other end of `sock` accepts it.

        `sock` is a Unix stream socket. After its timeout, or 10 seconds if it has none, this raises
        `Error` of kind "TimedOut", and shuts the socket down. The counter's device is chosen as an
        `Event`'s is.
        """

    def signal(self, stream: StreamLike, value: int, *, device: _Device = None) -> None:
        """Set the counter to `value` after the work so far in `stream`, without waiting.

        It raises `Error` if `value` is not above the last one, or if the reader is gone. If a wait
        ahead of the signal breaks, the reader never takes this value: the counter ends at the one
        before, and later calls raise that wait's error.
        """

@final
class CounterReader:
    """Waits for the values that another process's `CounterWriter` signals.

    The counter ends if the writer goes or fails, or if a `stream_wait` reaches its limit. Values
    that had come stay reached, and every wait for a greater one raises `Error`.
    """

    @staticmethod
    def accept(sock: socket, *, device: _Device = None) -> CounterReader:
        """Take the counter that the process at the other end of `sock` offers.

        `sock` is a Unix stream socket. After its timeout, or 10 seconds if it has none, this raises
        `Error` of kind "TimedOut". The counter's device is chosen as an `Event`'s is.
        """

    def reaching(self, value: int) -> Completion:
        """Return a `Completion` that finishes when the counter is at `value` or more."""

    def stream_wait(
        self, stream: StreamLike, value: int, limit: _Seconds, *, device: _Device = None
    ) -> Completion:
        """Make later work in `stream` wait on the device until the counter reaches `value`.

        If the counter ends or `limit` seconds pass first, the wait is broken, and the stream runs
        on. The result, and the stream's later markers, events, timers and signals, then raise
        `Error` of kind "PeerGone" or "GateExpired", until `clear_broken_waits`. A limit is an hour
        at most.
        """

def mark(stream: StreamLike, key: Hashable = None, *, device: _Device = None) -> Marker:
    """Mark the point after all the work that is queued in `stream` so far.

    `key` is any hashable value that says what kind of step the work is, such as its batch size.
    Steps with one key should take about as long, which lets a wait be prompt on little CPU.

    `device` says whose default stream is meant, and is ignored for any other stream.
    """

def wrap(event: object) -> Completion:
    """Return a `Completion` for an event of PyTorch, CuPy or cuda.core, to wait for or await.

    A wait is for the event's latest record. A cuda.core event can be closed at any time, so for
    such an event the result stands for the record that it has now. A PyTorch event that was never
    recorded, or a closed event, raises `Error` of kind "Unrecorded".
    """

def per_thread_stream() -> PerThreadStream:
    """Return the calling thread's own default stream, for use wherever a stream is taken.

    It covers the work that this thread queued. Using it on another thread raises `Error`.
    """

def stream_wait(stream: StreamLike, work: Completion, *, device: _Device = None) -> None:
    """Make later work in `stream` wait on the device for a marker or an event.

    The host does not wait. For a counter's value, use `CounterReader.stream_wait`.
    """

def clear_broken_waits(stream: StreamLike, *, device: _Device = None) -> None:
    """Let later work in `stream` succeed again after a broken `CounterReader.stream_wait`.

    Call it on each stream that stood behind the wait, once you have discarded that work's output.
    What was queued before the call still fails, and a wait that has not ended can still break.
    """

def wait_all(work: Iterable[Completion], timeout: _Seconds | None = None) -> bool:
    """Block until all of `work` has finished and return `True`, or `False` after `timeout` seconds.

    If some of it fails, the first error is raised after waiting for the rest.
    """

@overload
def wait_any(work: Iterable[Completion], timeout: None = None) -> int:
    """Block until one item of `work` has finished, and return its index.

    It raises `Error` if `work` is empty, or if the first item to end has failed.
    """

@overload
def wait_any(work: Iterable[Completion], timeout: _Seconds) -> int | None:
    """Return the index of the first item of `work` to finish, or `None` after `timeout` seconds.

    It raises `Error` if `work` is empty, or if the first item to end has failed.
    """
@final
class Timer:
    """Times the work that one `with` block queues in `stream`. Leaving the block does not wait.

    Asking for the time before the block has ended raises `Error` of kind "Unrecorded". A timer
    cannot be used for a second block. For short kernels, use `benchmark`.
    """

    def __new__(cls, stream: StreamLike, *, device: _Device = None) -> Self: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: type[BaseException] | None, /, *_details: object) -> None: ...
    def elapsed(self) -> float | None:
        """Return the seconds that the work took, or `None` if it is unfinished. It never blocks."""

    @overload
    def wait_elapsed(self, timeout: None = None) -> float:
        """Block until the work has finished, and return the seconds that it took."""

    @overload
    def wait_elapsed(self, timeout: _Seconds) -> float | None:
        """Block and return the seconds that the work took, or `None` after `timeout` seconds."""

    def __await__(self) -> Generator[Any, None, float]:
        """Wait for the work on the event loop, and give the seconds that it took."""

@disjoint_base
class Profiler:
    """Times named scopes on streams, in graphs and on host threads.

    Each finished scope becomes a `Span`, and the latest `capacity` spans are kept.
    """

    enabled: bool
    """Whether scopes give spans. It starts as `True`, and switching it off changes nothing else."""

    def __new__(cls, capacity: int = 100_000) -> Self: ...
    def track(self, name: str, stream: StreamLike, *, device: _Device = None) -> Track:
        """Give `stream` a track, on which to open scopes.

        The same name and stream give the same track of the profile again.
        """

    def host_scope(self, name: str, /, **args: object) -> Scope:
        """Return a context manager that times its block on the host.

        Keyword arguments are attached to the span as text.
        """

    def count_missed(self, name: str, reason: str) -> None:
        """Count a span that should have had this name, but could not be timed.

        The table gives the count and the reason. Nothing is counted while the profiler is off.
        """

    def explain_if_empty(self, text: str) -> None:
        """Set a line that the table shows whenever it has no row for the device."""

    def wait_for_stream_scopes(self, timeout: _Seconds | None = None) -> bool:
        """Block until the device has finished the work of every scope whose block has ended.

        Return `True` then, or `False` after `timeout` seconds. It covers scopes from while the
        profiler was off, and graphs launched on a track's stream or PyTorch's current one. If it
        needs a stream that is closed, another thread's or being captured, it raises `Error`.
        """

    def snapshot(self) -> Profile:
        """Return a copy of the profile so far, without waiting for unfinished work."""

    def drain(self) -> Profile:
        """Return the profile so far and start a new one, without waiting for unfinished work."""

    def running(self) -> list[Running]:
        """Return the scopes that have started on the device and not ended."""

    def on_stall(
        self,
        limit: _Seconds,
        handler: Callable[[Stall], object] | None = None,
        *,
        host: bool = True,
        silence: bool = False,
    ) -> Subscription:
        """Report each hang and each device fault once, until the result is closed.

        A hang is a track with unfinished scopes, on which none has started or ended for `limit`
        seconds. A second report follows if the hang ends. With `host=False`, a thread may keep a
        scope open for any time while its stream has no work. With `silence=True`, it is also a hang
        if no track has any scope for that long.

        `handler` gets a `Stall`, on a thread of its own. Without a handler, the report is written
        to standard error, even while another thread holds the GIL. If the host may be to blame, the
        stuck thread's stack follows.
        """

    def on_spans(self, handler: Callable[[list[Span]], object]) -> Subscription:
        """Give `handler` every span that finishes from now on, until the result is closed.

        It gets them in lists, on a thread of its own. The spans still go to the profile too.
        """

@final
class Waypoint:
    """Each call names the track's work that follows, for a report of a hang. It times nothing."""

    def __new__(cls, track: Track, name: str | None) -> Waypoint: ...
    def __call__(self) -> None: ...

@final
class Track:
    """A stream that a `Profiler` follows under a name. `Profiler.track` makes one."""

    def scope(self, name: str, /, **args: object) -> Scope:
        """Return a context manager that times the work that its block queues in this stream.

        Keyword arguments are attached to the span as text. While the stream is being captured, the
        scope becomes part of the graph, and each replay gives a span.

        If the stream is PyTorch's, it must be the current one, or entering the block raises `Error`.
        """

@final
class Scope:
    """A named stretch of a track's work or of a thread's time, for one `with` block."""

    def __enter__(self) -> Self: ...
    def arg(self, key: str, value: object) -> None:
        """Attach an argument, as text, that is known only inside the block.

        Outside the block it raises `Error`.
        """

    def mark_sampled(self) -> None:
        """Say that this scope of a track stands for others that were not opened, to save their cost.

        The table then takes its share from just those spans around it that hold such scopes.
        """

    def cancel(self) -> None:
        """Take back an open scope of a track, with no use of its stream. It gives no span."""

    def __exit__(self, kind: type[BaseException] | None, /, *_details: object) -> None: ...

@final
class Subscription:
    """Calls a handler until it is closed, its `with` block ends, or its profiler is collected.

    You need not keep it: deleting it does not stop the calls.
    """

    def close(self) -> None:
        """Stop, once the handler has had the finished spans. A stall may still come later.

        So do not call it while holding a lock that a handler of spans needs.
        """

    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...
    @property
    def missed(self) -> int:
        """How many spans the handler was not given.

        A span is missed if the handler is 262,144 spans behind, or if the profiler drops its scope.
        """

    def _next(self) -> Stall | list[Span] | None:
        """Block until the next stall or list of spans' fields, or return `None` after the last."""

@final
class Stall:
    """A hang or a fault that `Profiler.on_stall` found. `str` gives the whole report."""

    @property
    def cause(
        self,
    ) -> Literal[
        "LongScope", "NoProgress", "StuckHost", "StuckHostOrDevice", "Silence", "Fault", "Ended"
    ]:
        """Why the report was made.

        - "LongScope": the device has not finished the work in a scope.
        - "NoProgress": the device is stuck between scopes, and the track has more queued.
        - "StuckHost": the device has finished the track's work, but a thread has not ended its scope.
        - "StuckHostOrDevice": a scope is open, and its stream cannot be asked whether it has work.
        - "Silence": no track has had a scope within the limit.
        - "Fault": the device has faulted.
        - "Ended": a hang that was reported is over.
        """

    @property
    def thread_id(self) -> int | None:
        """The `native_id` of the thread that may be stuck, if the host may be to blame."""

    @property
    def track(self) -> str | None:
        """The name of the stuck track. A fault or a silence may have none."""

    @property
    def scope(self) -> Running | None:
        """The innermost scope that is stuck, or that was running at a fault, if there is one."""

    @property
    def waiting(self) -> list[str]:
        """The names of the scopes that were queued on the track and had not started."""

    @property
    def error(self) -> Error | None:
        """The device's fault, if that is the cause."""

@final
class Running:
    """A scope that has started on the device and not ended."""

    @property
    def name(self) -> str:
        """The scope's name."""

    @property
    def track(self) -> str:
        """The name of the scope's track."""

    @property
    def age(self) -> float:
        """How many seconds the scope had been running when it was seen, at the least."""

@final
class Measurement:
    """What `benchmark` found. Times are in seconds for one call, and `str` gives a summary."""

    @property
    def median(self) -> float:
        """The median time on the device, with a cold L2 cache if `is_cold` is true."""

    @property
    def is_cold(self) -> bool:
        """Whether the L2 cache was emptied before each call."""

    @property
    def warm_median(self) -> float:
        """The median time on the device when each call finds the cache as the last one left it."""

    @property
    def device_times(self) -> list[float]:
        """Each sample's time on the device, shortest first. A sample is a batch of calls' mean."""

    @property
    def bytes_per_second(self) -> float | None:
        """The throughput at the median, if `bytes` was given."""

    @property
    def flops_per_second(self) -> float | None:
        """The floating-point operations a second at the median, if `flops` was given."""

    @property
    def noise(self) -> float:
        """The standard deviation of the samples, as a share of their mean."""

    @property
    def host_time(self) -> float:
        """The median time that the host spent in the function."""

    @property
    def method(self) -> Literal["Held", "Unheld", "Graph"]:
        """How the calls were timed.

        - "Held": the stream was held back while they were queued, so the host's delays are left out.
        - "Unheld": the stream was running, so the host's delays count. This is the method for a
          function that outlasts the hold, as one that waits for the device does.
        - "Graph": they were replayed as a graph, so the gaps between launches are left out too.
        """

    @property
    def warnings(self) -> list[str]:
        """The reasons to doubt the figures. Each was also issued as a `RuntimeWarning`."""

@final
class Comparison:
    """What `compare` found. `str` gives a summary."""

    @property
    def measurements(self) -> list[Measurement]:
        """One measurement for each function, in the order that they were given."""

    @property
    def ratios(self) -> list[Ratio]:
        """For each function after the first, its time divided by the first's."""

@final
class Ratio:
    """One function's time divided by that of the first function in a comparison."""

    @property
    def estimate(self) -> float:
        """The median of the ratios that were measured. Below 1, this function is the faster."""

    @property
    def interval(self) -> tuple[float, float]:
        """The low and high ends of the ratio's 99% confidence interval."""

    @property
    def verdict(self) -> Literal["Faster", "Slower", "NoDifferenceFound"]:
        """Whether the whole interval is below 1 ("Faster"), above 1 ("Slower"), or neither."""

# For this package's own modules.

def measure(function: Callable[[], object], stream: StreamLike, options: Options) -> Measurement:
    """Take the samples for `benchmark`."""

def measure_in_turn(
    functions: Sequence[Callable[[], object]], stream: StreamLike, options: Options
) -> Comparison:
    """Take the samples for `compare`."""
@final
class PerThreadStream:
    """One thread's default stream, from `per_thread_stream`."""

    def __cuda_stream__(self) -> tuple[int, int]: ...

@final
class Collected:
    """The data of a `Profile`."""

    def __new__(cls, saved: bytes) -> Self: ...
    def save(self) -> bytes:
        """Return what the constructor takes, in this release and every later one."""

    def summary_alone(self) -> Collected:
        """Return a copy with nothing but the summary."""

    def spans(self) -> list[Span]:
        """Return the value of `Profile.spans`."""

    def records(self) -> list[dict[str, object]]:
        """Return the result of `Profile.records`."""

    def holders(self) -> dict[int, int | None]:
        """Return the id of the innermost span that holds each one whole."""

    def summary(self) -> list[SummaryFields]:
        """Return the fields of each `Summary`."""

    def missed(self) -> dict[tuple[str, str], int]:
        """Return the value of `Profile.missed`."""

    def percentile(self, row: int, percent: float) -> float:
        """Return a percentile, in seconds, of the summary's row with that index."""

    def counts(self) -> tuple[int, int]:
        """Return the numbers of dropped and of pending scopes."""

    def error(self) -> Error | None:
        """Return the value of `Profile.error`."""

    def table(self) -> str:
        """Return the summary as a table."""

    def write_trace(self, path: str | PathLike[str], name: str | None) -> None:
        """Write the profile as Chrome trace JSON, under a process's name or none."""

    @staticmethod
    def write_joint_trace(
        path: str | PathLike[str], profiles: Sequence[tuple[str, Collected]]
    ) -> None:
        """Write one trace of several profiles, each under its name."""

@final
class Wakeups:
    """The wake-ups for one event loop. Each wait is known by a number, its ticket."""

    def __new__(cls) -> Self: ...
    def filenos(self) -> list[int]:
        """Return the file descriptors, of which one is readable when there are tickets to take."""

    def take(self) -> list[int]:
        """Return the tickets of the waits that should be polled again."""

    def wake(self, tickets: list[int]) -> None:
        """Have these waits polled again."""

    def start(self, work: Completion, ticket: int) -> PendingWait:
        """Start a wait for `work`, whose wake-ups carry `ticket`."""

@final
class PendingWait:
    """One wait on an event loop. Deleting it cancels the wait."""

    def poll(self) -> bool:
        """Return whether the work has finished. If it has not, the ticket will be woken."""

def next_released() -> object:
    """Block until the device is done with an object given to `keep_alive`, and return it."""
