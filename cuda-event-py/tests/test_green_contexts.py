"""Green contexts, which have streams of their own but share the primary context's events."""

import contextlib
from collections.abc import Callable, Iterator
from types import SimpleNamespace

import pytest

import cuda_event
import driver
from cuda_event import Event, Profiler, StreamLike, Timer, mark
from driver import PATIENCE, GreenContext, Stream
from helpers import WITH_A_STREAM, on_new_thread, raises, run_script

# As PyTorch's default stream does, this names its device.
DEFAULT = SimpleNamespace(cuda_stream=0, device_index=0)


@pytest.fixture
def green() -> Iterator[GreenContext]:
    with contextlib.closing(GreenContext()) as context:
        yield context


@pytest.mark.parametrize("is_current", [False, True])
def test_its_stream_is_waited_for_and_timed(green: GreenContext, is_current: bool) -> None:
    stream, profiler = green.stream(), Profiler()
    with green.current() if is_current else contextlib.nullcontext():
        before, events = driver.current_context(), [Event(), Event(device=0)]
        with profiler.track("green", stream).scope("step"), Timer(stream) as timer:
            done = stream.work(0.05)
        for event in events:
            event.record(stream)
        work = [mark(stream), on_new_thread(lambda: mark(stream)), *events]
        assert cuda_event.wait_any(work, PATIENCE) is not None
        assert (done.value, driver.current_context()) == (1, before)
    assert cuda_event.wait_all(work, PATIENCE) and profiler.wait_for_stream_scopes(PATIENCE)
    assert timer.wait_elapsed() >= 0.045
    assert profiler.drain().summary[0].mean >= 0.045


def test_a_stream_created_while_it_is_current_is_waited_for(green: GreenContext) -> None:
    with green.current():
        handle = driver.create("cuStreamCreate", driver.NON_BLOCKING).value
    with contextlib.closing(Stream(handle)) as stream:
        done = stream.work(0.05)
        assert mark(stream).wait(PATIENCE)
        assert done.value == 1


def test_its_streams_and_others_wait_for_each_other(green: GreenContext, stream: Stream) -> None:
    greens = green.stream()
    for first, second in [(greens, stream), (stream, greens)]:
        done = first.work(0.05)
        cuda_event.stream_wait(second, mark(first))
        assert mark(second).wait(PATIENCE)
        assert done.value == 1


def test_its_stream_is_benchmarked(green: GreenContext) -> None:
    stream = green.stream()
    assert cuda_event.benchmark(lambda: stream.spin(200e-6), stream, time_limit=0.1).median >= 19e-5


def test_its_stream_works_where_the_older_call_refuses_it() -> None:
    script = """
        import ctypes
        stream, version = driver.GreenContext().stream(), ctypes.c_int()
        driver.call("cuDriverGetVersion", ctypes.byref(version))
        code = driver.library.cuStreamGetCtx(stream.raw, ctypes.byref(ctypes.c_void_p()))
        assert code == (801 if version.value < 13_000 else 0), code
        done = stream.work(0.05)
        print(cuda_event.mark(stream).wait(), done.value)
    """
    assert run_script(WITH_A_STREAM, script, SIM_DRIVER_VERSION="12080") == "True 1"


def test_streams_work_on_a_driver_without_the_newer_call() -> None:
    script = """
        if hasattr(driver.library, "simSet"):
            symbol_not_found = 302
            driver.library.simSet(b"cuStreamGetCtx_v2", driver.c_uint64(symbol_not_found))
        with driver.GreenContext().current():
            handle = driver.create("cuStreamCreate", driver.NON_BLOCKING).value
        greens = driver.Stream(handle)
        for each in [stream, greens]:
            done = each.work(0.05)
            print(cuda_event.mark(each).wait(), done.value)
    """
    assert run_script(WITH_A_STREAM, script, SIM_DRIVER_VERSION="12040") == "True 1\nTrue 1"


def test_markers_and_events_outlive_it(stream: Stream) -> None:
    stale = driver.stale_handles()
    with contextlib.closing(GreenContext()) as green:
        greens = green.stream()
        with green.current():
            marker, event = mark(greens), Event()
        assert marker.wait(PATIENCE)
    event.record(stream)
    assert cuda_event.wait_all([marker, event], PATIENCE)
    del marker, event
    assert driver.stale_handles() == stale


@pytest.mark.parametrize(
    "use",
    [
        mark,
        lambda stream: mark(stream, device=0),
        lambda stream: Event().record(stream),
        lambda stream: cuda_event.stream_wait(stream, Event()),
        lambda stream: Profiler().track("compute", stream),
        Timer,
        lambda stream: cuda_event.benchmark(print, stream),
        lambda stream: cuda_event.compare([print, print], stream),
    ],
)
def test_default_streams_are_refused_while_it_is_current(
    green: GreenContext, use: Callable[[StreamLike], object]
) -> None:
    bare = map(cuda_event.unchecked_stream, [0, 1])
    for default in [DEFAULT, *bare, cuda_event.per_thread_stream()]:
        with green.current(), raises("WrongContext", "GreenContext.Stream()"):
            use(default)


def test_the_default_stream_works_on_other_threads_and_afterwards(green: GreenContext) -> None:
    with Stream(0).held():
        with green.current():
            elsewhere = on_new_thread(lambda: mark(DEFAULT))
        markers = [elsewhere, mark(DEFAULT)]
        assert cuda_event.wait_any(markers, 0.01) is None
    assert cuda_event.wait_all(markers, PATIENCE)


def test_an_earlier_timer_or_track_of_the_default_stream_is_refused(green: GreenContext) -> None:
    track, running = Profiler().track("compute", DEFAULT), Timer(DEFAULT).__enter__()
    for enter in [Timer(DEFAULT).__enter__, track.scope("step").__enter__]:
        with green.current(), raises("WrongContext", "green context"):
            enter()
    with green.current(), raises("WrongContext", "green context"):
        running.__exit__(None, None, None)
