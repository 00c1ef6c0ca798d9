"""The threads that run Python code for Rust's threads, which never take the GIL.

They are daemons, so work in flight does not keep the interpreter from ending.
"""

import functools
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from typing import Any

from ._native import Stall, Subscription, next_released
from ._profile import Span

_MAX_FRAMES = 30


def start_releasing() -> None:
    """Start dropping the objects that were given to `keep_alive`, as their work finishes."""

    def release() -> None:
        while True:
            next_released()

    threading.Thread(target=release, name="cuda-event-release", daemon=True).start()


def _print_stack(stall: Stall) -> None:
    """Follow a report, which was printed without the GIL, with the stack of the thread it blames."""
    for thread in threading.enumerate():
        if thread.native_id == stall.thread_id and thread.ident in (
            frames := sys._current_frames()
        ):
            stack = "".join(traceback.format_stack(frames[thread.ident], limit=_MAX_FRAMES))
            title = f"cuda-event: thread {stall.thread_id} ({thread.name!r}) is at:"
            print(f"{title}\n{stack}", end="", file=sys.stderr, flush=True)


def start_reporting(
    subscription: Subscription, handler: Callable[[Stall], object] | None, handlers: set[object]
) -> None:
    """Start giving `handler` the stalls."""
    chosen = handler if handler is not None else _print_stack
    _start("cuda-event-stall", subscription, chosen, handlers)


def start_delivering(
    subscription: Subscription, handler: Callable[[list[Span]], object], handlers: set[object]
) -> Callable[[], None]:
    """Start giving `handler` the spans. Return a function that waits until it has had the last."""
    thread = _start("cuda-event-spans", subscription, handler, handlers)

    def finish() -> None:
        # A daemon thread does not run again once the interpreter is ending.
        if thread is not threading.current_thread() and not sys.is_finalizing():
            thread.join()

    return finish


def _start(
    name: str, subscription: Subscription, handler: Callable[[Any], object], handlers: set[object]
) -> threading.Thread:
    """Start a thread that calls `handler` until the subscription ends.

    `handlers` is the profiler's. The thread holds only weak references, since a handler often
    leads back to its profiler, which could then never be collected.
    """
    # Unlike some handlers, a partial can always be hashed and weakly referred to.
    entry = functools.partial(handler)
    weak_entry, weak_handlers = weakref.ref(entry), weakref.ref(handlers)

    def deliver(news: object) -> None:
        try:
            if (call := weak_entry()) is not None:
                call(news)
        except BaseException:
            # A handler that fails once, or calls sys.exit, must still hear later news.
            traceback.print_exc()

    def run() -> None:
        for news in iter(subscription._next, None):
            deliver(news)
        if (remaining := weak_handlers()) is not None:
            remaining.discard(weak_entry())

    handlers.add(entry)
    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread
