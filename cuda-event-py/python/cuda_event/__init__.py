"""Order, wait for and time GPU work, whichever library queued it.

    marker = cuda_event.mark(stream)
    marker.wait(timeout=5.0)  # or `await marker`

Times are in seconds. The CUDA driver is loaded on first use.
"""

from ._benchmark import benchmark, compare
from ._errors import Error
from ._flags import EventFlags
from ._native import (
    Comparison,
    Completion,
    CounterReader,
    CounterWriter,
    Event,
    Marker,
    Measurement,
    Profiler,
    Ratio,
    Running,
    Scope,
    Stall,
    Subscription,
    Timer,
    Track,
    clear_broken_waits,
    mark,
    per_thread_stream,
    stream_wait,
    wait_all,
    wait_any,
    wrap,
)
from ._native import __version__ as __version__
from ._profile import Profile, Span, Summary
from ._streams import StreamLike, unchecked_stream

__all__ = [
    "Comparison",
    "Completion",
    "CounterReader",
    "CounterWriter",
    "Error",
    "Event",
    "EventFlags",
    "Marker",
    "Measurement",
    "Profile",
    "Profiler",
    "Ratio",
    "Running",
    "Scope",
    "Span",
    "Stall",
    "StreamLike",
    "Subscription",
    "Summary",
    "Timer",
    "Track",
    "benchmark",
    "clear_broken_waits",
    "compare",
    "mark",
    "per_thread_stream",
    "stream_wait",
    "unchecked_stream",
    "wait_all",
    "wait_any",
    "wrap",
]
