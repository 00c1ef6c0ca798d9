"""Awaiting, on asyncio's loop and on uvloop."""

import asyncio
import gc
import os
import sys
import weakref
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
import uvloop

import cuda_event
from cuda_event import mark
from driver import PATIENCE, Stream
from helpers import WITH_A_STREAM, eventually, run_script, until_woken

NewLoop = Callable[[], asyncio.AbstractEventLoop]
Run = Callable[[Coroutine[Any, Any, None]], None]


@pytest.fixture(params=[asyncio.new_event_loop, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
def new_loop(request: pytest.FixtureRequest) -> NewLoop:
    factory: NewLoop = request.param
    return factory


@pytest.fixture
def run(new_loop: NewLoop) -> Iterator[Run]:
    loop, complaints = new_loop(), []
    loop.set_exception_handler(lambda _, context: complaints.append(context))
    yield lambda main: loop.run_until_complete(asyncio.wait_for(main, PATIENCE))
    loop.close()
    assert complaints == []


def test_an_await_ends_after_the_work_whatever_was_learned(run: Run, stream: Stream) -> None:
    async def main() -> None:
        for milliseconds in [2] * 20 + [15, 0, 4]:
            done = stream.work(milliseconds / 1000)
            await mark(stream, key=8)
            assert done.value == 1

    run(main())


def test_gather_takes_markers_events_and_repeats(run: Run, stream: Stream) -> None:
    async def main() -> None:
        event, loop = cuda_event.Event(), asyncio.get_running_loop()
        with stream.held() as release:
            markers = [mark(stream) for _ in range(300)]
            done = stream.work(0.01)
            event.record(stream)
            # This runs only if the loop is free meanwhile.
            loop.call_later(0.02, release)
            await asyncio.gather(*markers, markers[0], event)
        assert done.value == 1

    run(main())


def test_cancelling_one_waiter_leaves_the_others(run: Run, stream: Stream) -> None:
    async def main() -> None:
        with stream.held():
            marker = mark(stream)
            other = asyncio.ensure_future(marker)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(marker, 0.02)
            assert not other.done()
        await other
        await marker
        assert marker.is_complete()

    run(main())


def test_cancelling_after_the_wake_up_was_sent(run: Run, stream: Stream) -> None:
    async def main() -> None:
        with stream.held():
            marker = mark(stream)
            task = asyncio.ensure_future(marker)
            await asyncio.sleep(0)
        marker.wait()
        until_woken(asyncio.get_running_loop())
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    run(main())


def test_awaiting_a_timer_gives_its_seconds(run: Run, stream: Stream) -> None:
    async def main() -> None:
        with cuda_event.Timer(stream) as timer:
            stream.spin(0.02)
        assert await timer == timer.elapsed()
        assert timer.wait_elapsed() >= 0.0199

    run(main())


def test_loops_on_several_threads_await_one_marker(new_loop: NewLoop, stream: Stream) -> None:
    done = stream.work(0.1)
    marker = mark(stream)

    def in_own_loop(_: int) -> int:
        loop = new_loop()
        loop.run_until_complete(asyncio.wait_for(marker, PATIENCE))
        loop.close()
        return done.value

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(in_own_loop, range(3))) == [1, 1, 1]


@pytest.mark.parametrize("step", ["take", "poll"])
def test_ctrl_c_loses_no_wake_up(new_loop: NewLoop, stream: Stream, step: str) -> None:
    def interrupt(_frame: object, event: str, function: object) -> None:
        if event == "c_return" and getattr(function, "__qualname__", "") in names:
            raise KeyboardInterrupt

    loop, names = new_loop(), [f"Wakeups.{step}", f"PendingWait.{step}"]
    with stream.held():
        tasks = [asyncio.ensure_future(mark(stream), loop=loop) for _ in range(3)]
        loop.run_until_complete(asyncio.sleep(0))
    assert mark(stream).wait(PATIENCE)
    until_woken(loop)
    with pytest.raises(KeyboardInterrupt):
        sys.setprofile(interrupt)
        loop.run_forever()
    loop.run_until_complete(asyncio.wait_for(asyncio.gather(*tasks), PATIENCE))
    loop.close()


def open_eventfds() -> int:
    entries = [entry.path for entry in os.scandir("/proc/self/fd")]
    return sum("eventfd" in os.readlink(path) for path in entries if os.path.lexists(path))


def test_a_loop_closed_with_a_wait_pending_is_freed(new_loop: NewLoop, stream: Stream) -> None:
    gc.collect()
    before, loop = open_eventfds(), new_loop()
    loop.set_exception_handler(lambda *_: None)
    with stream.held():
        marker = mark(stream)
        task = asyncio.ensure_future(marker, loop=loop)
        loop.run_until_complete(asyncio.sleep(0))
        loop.close()
    assert marker.wait(PATIENCE)
    assert not task.done()
    closed = weakref.ref(loop)
    del loop, task
    eventually(lambda: gc.collect() >= 0 and closed() is None and open_eventfds() <= before)


@pytest.mark.parametrize("runner", ["asyncio", "uvloop"])
def test_a_lone_await_needs_no_thread_of_ours(runner: str) -> None:
    script = f"""
        import {runner}
        async def main():
            for _ in range(30):
                done = stream.work(0.002)
                await cuda_event.mark(stream)
                assert done.value == 1
        {runner}.run(main())
        names = [open(f"/proc/self/task/{{id}}/comm") for id in os.listdir("/proc/self/task")]
        print([name for name in map(next, names) if name.startswith("cuda-event")])
    """
    assert run_script(WITH_A_STREAM, script) == "[]"
