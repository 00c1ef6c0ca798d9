"""The per-thread default stream: other libraries' handle, and our own object."""

from collections.abc import Callable

import pytest

import cuda_event
from cuda_event import Event, Profiler, StreamLike, Timer, mark, per_thread_stream
from driver import PATIENCE, Stream
from helpers import on_new_thread, raises

PER_THREAD = 2

NEED_THE_THREAD: list[Callable[[StreamLike], object]] = [
    lambda stream: mark(stream, device=0),
    lambda stream: mark(stream, key=1, device=0),
    lambda stream: Event().record(stream, device=0),
    lambda stream: cuda_event.stream_wait(stream, Event(), device=0),
    lambda stream: Profiler().track("compute", stream, device=0),
]
LAUNCH_AND_MARK: list[Callable[[StreamLike], object]] = [
    lambda stream: Timer(stream, device=0),
    lambda stream: cuda_event.benchmark(print, stream, device=0),
    lambda stream: cuda_event.compare([print, print], stream, device=0),
]


@pytest.mark.parametrize("use", NEED_THE_THREAD)
def test_the_bare_handle_is_refused_with_the_cures(use: Callable[[StreamLike], object]) -> None:
    for theirs in [Stream(PER_THREAD), cuda_event.unchecked_stream(PER_THREAD)]:
        with pytest.raises(cuda_event.Error, match=r"per_thread_stream\(\).*Timer.*created stream"):
            use(theirs)


@pytest.mark.parametrize("use", NEED_THE_THREAD + LAUNCH_AND_MARK)
def test_our_object_is_refused_on_another_thread(use: Callable[[StreamLike], object]) -> None:
    # That thread has ended, so the system may give its number to the next.
    ours = on_new_thread(per_thread_stream)
    with raises("InvalidArgument", "another stream on this thread"):
        on_new_thread(lambda: use(ours))


def test_our_object_gives_other_libraries_its_handle_only_on_its_thread() -> None:
    ours = per_thread_stream()
    assert ours.__cuda_stream__() == (0, PER_THREAD)
    with raises("InvalidArgument", "another stream on this thread"):
        on_new_thread(ours.__cuda_stream__)


def test_our_object_covers_this_threads_work_and_no_others() -> None:
    ours, event, profiler = per_thread_stream(), Event(), Profiler()
    track = profiler.track("compute", ours)
    with Stream(PER_THREAD).held():
        marker = mark(ours)
        event.record(ours)
        with track.scope("step"):
            pass
        assert on_new_thread(lambda: mark(per_thread_stream(), device=0)).wait(PATIENCE / 2)
        assert on_new_thread(lambda: cuda_event.wait_any([marker, event], 0.01)) is None
        assert not profiler.wait_for_stream_scopes(0)
    assert cuda_event.wait_all([marker, event], PATIENCE)
    assert profiler.wait_for_stream_scopes(PATIENCE)


def test_our_object_waits_on_the_device(stream: Stream) -> None:
    with stream.held():
        cuda_event.stream_wait(per_thread_stream(), mark(stream))
        later = mark(per_thread_stream())
        assert not later.wait(0.01)
    assert later.wait(PATIENCE)


def test_a_track_stays_on_its_thread() -> None:
    profiler = Profiler()
    track = profiler.track("compute", per_thread_stream())
    with raises("InvalidArgument", "per-thread"):
        on_new_thread(track.scope("entered elsewhere").__enter__)
    (scope := track.scope("left elsewhere")).__enter__()
    with raises("InvalidArgument", "per-thread"):
        on_new_thread(lambda: scope.__exit__(None, None, None))
    assert mark(per_thread_stream()).wait(PATIENCE)
    assert profiler.drain().spans == []


def test_the_timer_and_the_benchmark_take_the_bare_handle() -> None:
    theirs = Stream(PER_THREAD)
    timer = on_new_thread(lambda: Timer(theirs, device=0))
    with timer:
        theirs.spin(0.01)
    assert timer.wait_elapsed() >= 0.009
    assert cuda_event.benchmark(lambda: theirs.spin(200e-6), theirs, time_limit=0.1).median >= 19e-5


def test_a_timer_must_end_on_its_thread(stream: Stream) -> None:
    per_thread, created = Timer(Stream(PER_THREAD)).__enter__(), Timer(stream).__enter__()
    on_new_thread(lambda: created.__exit__(None, None, None))
    with raises("InvalidArgument", "per-thread"):
        on_new_thread(lambda: per_thread.__exit__(None, None, None))
