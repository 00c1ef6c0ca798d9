"""PyTorch's and cuda.core's streams in green contexts. These need a GPU."""

import contextlib

import torch
from cuda import core
from torch.cuda.green_contexts import GreenContext

import driver
from cuda_event import Event, Profiler, Timer, mark
from driver import PATIENCE
from helpers import raises

# Over 100 ms of `torch.cuda._sleep`.
CYCLES = 300_000_000


def test_pytorchs_default_stream_is_refused_until_its_green_context_is_popped() -> None:
    torch.cuda._sleep(1)
    green = GreenContext.create(num_sms=8, device_id=0)
    green.set_context()
    try:
        torch.cuda._sleep(CYCLES)
        end = torch.cuda.Event()
        end.record()
        with raises("WrongContext", "GreenContext.Stream()"):
            mark(torch.cuda.default_stream())
    finally:
        green.pop_context()
    # Popping makes the device's default stream wait for the green context's.
    assert mark(torch.cuda.current_stream()).wait(PATIENCE)
    assert end.query()
    # The event must go before the context that it was made in.
    del end


def test_pytorchs_green_stream_is_waited_for_and_timed() -> None:
    torch.cuda._sleep(1)
    green = GreenContext.create(num_sms=8, device_id=0)
    stream, event, profiler = green.Stream(), Event(), Profiler()
    with torch.cuda.stream(stream), profiler.track("green", stream).scope("step"):
        with Timer(stream) as timer:
            torch.cuda._sleep(CYCLES)
    event.record(stream)
    marker = mark(stream)
    assert not marker.is_complete() and not event.is_complete()
    assert (
        marker.wait(PATIENCE) and event.is_complete() and profiler.wait_for_stream_scopes(PATIENCE)
    )
    assert timer.wait_elapsed() > 0.1
    assert profiler.drain().summary[0].mean > 0.1


def test_cuda_cores_streams_in_a_green_context() -> None:
    device = core.Device(0)
    device.set_current()
    with contextlib.closing(driver.GreenContext()) as green:
        stream = green.stream()
        done = stream.work(0.05)
        with contextlib.closing(core.Stream.from_handle(stream.raw.value)) as theirs:
            assert mark(theirs).wait(PATIENCE)
        assert done.value == 1
        default = device.default_stream
        with green.current(), raises("WrongContext", "green context"):
            mark(default)
