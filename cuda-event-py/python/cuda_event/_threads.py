"""The threads that run Python code for Rust's threads, which never take the GIL.

They are daemons, so work in flight does not keep the interpreter from ending.
"""

import threading
import traceback
from collections.abc import Callable

from ._native import Stall, Subscription, next_released


def start_releasing() -> None:
    """Start dropping the objects that were given to `keep_alive`, as their work finishes."""

    def release() -> None:
        while True:
            next_released()

    threading.Thread(target=release, name="cuda-event-release", daemon=True).start()


def start_reporting(subscription: Subscription, handler: Callable[[Stall], object] | None) -> None:
    """Start giving `handler` the stalls, until the subscription ends."""

    def report() -> None:
        for stall in iter(subscription._next, None):
            try:
                if handler is not None:
                    handler(stall)
            except BaseException:
                # A handler that fails once, or calls sys.exit, must still hear of later stalls.
                traceback.print_exc()

    threading.Thread(target=report, name="cuda-event-stall", daemon=True).start()
