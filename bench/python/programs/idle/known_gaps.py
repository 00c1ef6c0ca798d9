"""Leaves gaps of known lengths on known lines, and prints the microseconds that each has had."""

import json
import queue
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable

from cuda_calls import Stream, enter

totals: dict[str, float] = defaultdict(float)


def work_for(seconds: float) -> float:
    began = time.perf_counter()
    while (now := time.perf_counter()) < began + seconds:
        pass
    return now - began


def gap(milliseconds: float) -> Callable[[], None]:
    """Returns a function whose name, such as `gap_of_0.2_ms`, shows in a profile's stacks."""
    name = f"gap_of_{milliseconds}_ms"

    def pause() -> None:
        totals[name] += work_for(milliseconds / 1e3) * 1e6

    pause.__code__ = pause.__code__.replace(co_name=name)
    return pause


def overlapped() -> None:
    work_for(0.3e-3)


def repeat(step: Callable[[], None]) -> None:
    began = time.perf_counter()
    while time.perf_counter() - began < float(sys.argv[2]):
        step()


def after_a_kernel(stream: Stream, *gaps: Callable[[], None], seconds: float = 3e-3) -> None:
    stream.spin(seconds)
    overlapped()
    stream.synchronize()
    for pause in gaps:
        pause()


def short_gaps() -> None:
    stream, gaps = Stream(), [gap(0.6), gap(0.2)]
    repeat(lambda: after_a_kernel(stream, *gaps, seconds=1e-3))


def long_gaps() -> None:
    stream, gaps = Stream(), [gap(50), gap(5), gap(1)]
    repeat(lambda: after_a_kernel(stream, *gaps, seconds=20e-3))


def in_step() -> None:
    """Each step starts on a whole millisecond, which is about the samples' mean period."""
    stream, pause = Stream(), gap(0.2)

    def step() -> None:
        work_for(-time.perf_counter() % 1e-3)
        after_a_kernel(stream, pause, seconds=0.5e-3)

    repeat(step)


def threads() -> None:
    """Three threads take turns, while one that has launched too only sleeps."""

    def take_turns(pause: Callable[[], None], turns: queue.SimpleQueue[None]) -> None:
        enter()
        stream = Stream()
        while True:
            turns.get()
            pause()
            after_a_kernel(stream, seconds=0.5e-3)
            done.put(None)

    def logger() -> None:
        enter()
        Stream().spin()
        while True:
            time.sleep(0.05)

    def step() -> None:
        for turns in all_turns:
            turns.put(None)
            done.get()

    done, *all_turns = (queue.SimpleQueue[None]() for _ in range(4))
    threading.Thread(target=logger, daemon=True).start()
    for pair in zip([gap(0.2), gap(0.5), gap(2)], all_turns, strict=True):
        threading.Thread(target=take_turns, args=pair, daemon=True).start()
    repeat(step)


globals()[sys.argv[1]]()
print(json.dumps(totals))
