"""Blocking waits, and order between streams."""

import math
import os
import resource
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

import pytest

import cuda_event
from cuda_event import mark
from driver import PATIENCE, Stream
from helpers import raises


@pytest.mark.parametrize("timeout", [None, PATIENCE, math.inf, 1e300, timedelta(minutes=1)])
def test_a_wait_ends_after_the_work(stream: Stream, timeout: float | timedelta | None) -> None:
    done = stream.work(0.06)
    assert mark(stream).wait(timeout) is True
    assert done.value == 1


def test_learning_the_length_of_steps_never_ends_a_wait_early(stream: Stream) -> None:
    for step, milliseconds in enumerate([1] * 20 + [10, 0, 3]):
        done = stream.work(milliseconds / 1000)
        assert mark(stream, key=("decode", step % 2)).wait()
        assert done.value == 1


@pytest.mark.parametrize("timeout", [0, -1.0, 0.01, 0.1])
def test_a_timeout_gives_false_and_not_before_its_time(stream: Stream, timeout: float) -> None:
    with stream.held():
        marker, began = mark(stream), time.monotonic()
        assert marker.wait(timeout=timeout) is False
        assert time.monotonic() - began >= timeout


def test_bad_arguments_are_named(stream: Stream) -> None:
    marker = mark(stream)
    wrong: Any = ["5"]
    with pytest.raises(ValueError, match="NaN"):
        marker.wait(math.nan)
    with pytest.raises(TypeError, match="seconds"):
        marker.wait(wrong)
    with pytest.raises(TypeError, match="unhashable"):
        mark(stream, key=wrong)
    with pytest.raises(TypeError, match="markers or events"):
        cuda_event.wait_all(wrong)


class Scalar:
    """Converts to a float, as NumPy's scalars and physical quantities do."""

    def __init__(self, **attributes: object) -> None:
        vars(self).update(attributes)

    def __float__(self) -> float:
        return 0.02


class Milliseconds(float):
    def total_seconds(self) -> float:
        return self / 1000


@pytest.mark.parametrize(
    "timeout",
    [
        Fraction(1, 50),
        Decimal("0.02"),
        Scalar(dtype=SimpleNamespace(kind="f")),
        timedelta(milliseconds=20),
        Milliseconds(20),
    ],
)
def test_other_types_of_time_are_read_as_seconds(stream: Stream, timeout: float) -> None:
    with stream.held():
        marker, began = mark(stream), time.monotonic()
        assert marker.wait(timeout) is False
        assert time.monotonic() - began >= 0.02


@pytest.mark.parametrize(
    ("timeout", "cause"),
    [
        (True, "not True"),
        ("5", "not '5'"),
        (Scalar(dtype=SimpleNamespace(kind="b")), "expected seconds"),
        (Scalar(dtype=SimpleNamespace(kind="m")), "unit of its own"),
        (Scalar(units="ms"), "unit of its own"),
    ],
)
def test_what_only_converts_to_a_float_is_refused(
    stream: Stream, timeout: float, cause: str
) -> None:
    with pytest.raises(TypeError, match=cause):
        mark(stream).wait(timeout)


def test_markers_are_hashable(stream: Stream) -> None:
    first, second = mark(stream), mark(stream)
    assert {first: 1, second: 2}[first] == 1


def test_lists(stream: Stream) -> None:
    with stream.held() as release:
        markers = [mark(stream), mark(Stream())]
        assert cuda_event.wait_any(markers) == 1
        assert cuda_event.wait_any(markers[:1], timeout=0.05) is None
        assert cuda_event.wait_all(reversed(markers), timeout=0.05) is False
        threading.Timer(0.06, release).start()
        assert cuda_event.wait_all(marker for marker in markers) is True
        assert all(marker.is_complete() for marker in markers)
    assert cuda_event.wait_all([]) is True
    with raises("EmptyList"):
        cuda_event.wait_any([])


def test_a_stream_waits_for_a_marker_on_the_device(stream: Stream) -> None:
    later = Stream()
    with stream.held():
        cuda_event.stream_wait(later, mark(stream))
        marker = mark(later)
        assert not marker.wait(0.01)
    assert marker.wait(PATIENCE)


def test_waiting_threads_let_this_one_run(stream: Stream) -> None:
    with ThreadPoolExecutor(12) as pool, stream.held() as release:
        waits = [pool.submit(mark(stream).wait) for _ in range(12)]
        time.sleep(0.05)
        assert not any(wait.done() for wait in waits)
        release()
        assert all(wait.result(PATIENCE) for wait in waits)


def wait_for_event(stream: Stream) -> None:
    event = cuda_event.Event(cuda_event.EventFlags.BLOCKING_SYNC)
    event.record(stream)
    event.wait()


def wait_for_timer(stream: Stream) -> None:
    with cuda_event.Timer(stream) as timer:
        pass
    timer.wait_elapsed()


def wait_for_profiler(stream: Stream) -> None:
    profiler = cuda_event.Profiler()
    with profiler.track("compute", stream).scope("step"):
        pass
    profiler.wait_for_stream_scopes()


@pytest.mark.parametrize(
    "wait",
    [
        lambda stream: mark(stream).wait(),
        lambda stream: cuda_event.wait_all([mark(stream)]),
        lambda stream: cuda_event.wait_any([mark(stream)], timeout=2 * PATIENCE),
        wait_for_event,
        wait_for_timer,
        wait_for_profiler,
    ],
)
def test_ctrl_c_ends_a_wait(stream: Stream, wait: Callable[[Stream], object]) -> None:
    with stream.held():
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
            wait(stream)
        assert not mark(stream).is_complete()


def test_a_long_first_wait_wakes_ever_less_often(stream: Stream) -> None:
    def wake_ups() -> int:
        return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw

    with stream.held():
        marker, before = mark(stream), wake_ups()
        assert not marker.wait(1)
        assert wake_ups() - before < 2500
