"""Other libraries' streams, graphs and events. These need a GPU."""

import asyncio
import subprocess
import sys
import weakref
from collections.abc import Callable

import cupy
import pytest
import torch
from cuda import core

import cuda_event
import driver
from cuda_event import Event, EventFlags, StreamLike, mark
from driver import PATIENCE
from helpers import eventually, on_new_thread, raises

# About a millisecond of `torch.cuda._sleep`.
CYCLES = 2_000_000


def core_device() -> core.Device:
    device = core.Device(0)
    device.set_current()
    return device


@pytest.mark.parametrize(
    ("make", "names_its_device"),
    [
        (torch.cuda.Stream, True),
        (torch.cuda.default_stream, True),
        (lambda: cupy.cuda.Stream(non_blocking=True), True),
        (lambda: cupy.cuda.Stream.null, False),
        (lambda: core_device().create_stream(), True),
        (lambda: core_device().default_stream, False),
    ],
)
def test_each_librarys_streams(make: Callable[[], StreamLike], names_its_device: bool) -> None:
    theirs = make()
    device = None if names_its_device else 0
    with driver.Stream(theirs.__cuda_stream__()[1]).held():  # type: ignore[union-attr]
        markers = [mark(theirs), on_new_thread(lambda: mark(theirs, device=device))]
        assert cuda_event.wait_any(markers, timeout=0.01) is None
    assert cuda_event.wait_all(markers, PATIENCE)


def test_pytorchs_accelerator_streams() -> None:
    for theirs in [torch.accelerator.current_stream(), torch.Stream(device="cuda")]:
        with driver.Stream(theirs.native_handle).held():
            markers = [mark(theirs), on_new_thread(lambda: mark(theirs))]  # noqa: B023
            assert cuda_event.wait_any(markers, timeout=0.01) is None
        assert cuda_event.wait_all(markers, PATIENCE)
    with pytest.raises(TypeError, match="expected a CUDA stream.*cpu"):
        mark(torch.Stream(device="cpu"))


def test_cupys_per_thread_stream_is_refused_and_ours_covers_its_work() -> None:
    with raises("InvalidArgument", "per_thread_stream()"):
        mark(cupy.cuda.Stream.ptds)
    with driver.Stream(cupy.cuda.Stream.ptds.ptr).held():
        marker = mark(cuda_event.per_thread_stream())
        assert not marker.wait(0.01)
    assert marker.wait(PATIENCE)


def test_each_librarys_devices() -> None:
    default = cuda_event.unchecked_stream(0)
    for device in [torch.device("cuda:0"), cupy.cuda.Device(0), core.Device(0)]:
        assert on_new_thread(lambda: mark(default, device=device)).wait(PATIENCE)  # noqa: B023
    with pytest.raises(TypeError, match="cpu"):
        mark(default, device=torch.device("cpu"))


def test_other_objects_of_theirs_are_refused() -> None:
    array = cupy.empty(4)
    for given in [array, array.data, array.data.mem, cupy.cuda.Event(), torch.cuda.Event()]:
        with pytest.raises(TypeError, match="expected a CUDA stream"):
            mark(given)


def test_each_librarys_events_can_be_wrapped():
    streams = [torch.cuda.Stream(), cupy.cuda.Stream(True), core_device().create_stream()]
    for stream, record in zip(streams, ["record_event", "record", "record"], strict=True):
        with driver.Stream(stream.__cuda_stream__()[1]).held():
            ours = cuda_event.wrap(getattr(stream, record)())
            assert not ours.wait(0.01)
        assert ours.wait(PATIENCE)
    with raises("Unrecorded"):
        cuda_event.wrap(torch.cuda.Event())


def test_a_scope_on_a_stream_that_is_not_pytorchs_current_one_is_refused():
    stream = torch.cuda.Stream()
    track = cuda_event.Profiler().track("side", stream)
    with raises("InvalidArgument", "cuda_event.torch.scope"), track.scope("reads zero"):
        pass
    with torch.cuda.stream(stream), track.scope("right"):
        pass


def test_pytorch_waits_for_cupy_and_the_host_awaits_the_result() -> None:
    producer, consumer = cupy.cuda.Stream(non_blocking=True), torch.cuda.Stream()
    data, result = torch.zeros(1024, device="cuda"), torch.zeros(1024).pin_memory()
    shared = cupy.from_dlpack(data)
    shared.fill(1)
    torch.cuda.synchronize()
    driver.Stream(producer.ptr).spin(0.05)
    with producer:
        shared.fill(7)
    cuda_event.stream_wait(consumer, mark(producer))
    with torch.cuda.stream(consumer):
        result.copy_(data, non_blocking=True)

    async def main() -> None:
        await mark(consumer)

    asyncio.run(main())
    assert result.eq(7).all()


def test_a_pinned_tensor_is_kept_for_its_upload() -> None:
    stream, source = torch.cuda.Stream(), torch.ones(1024).pin_memory()
    target, kept = torch.zeros(1024, device="cuda"), weakref.ref(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), driver.Stream(stream.cuda_stream).held():
        target.copy_(source, non_blocking=True)
        mark(stream).keep_alive(source)
        del source
        assert kept() is not None
    eventually(lambda: kept() is None)
    assert target.sum() == 1024


def test_scopes_under_torch_cuda_graph() -> None:
    profiler, graph = cuda_event.Profiler(), torch.cuda.CUDAGraph()
    data = torch.ones(1024, device="cuda")
    expected = data + data
    with torch.cuda.graph(graph):
        # PyTorch captures on a stream of its own unless it is given one.
        track = profiler.track("model", torch.cuda.current_stream())
        with track.scope("step"):
            with track.scope("sleep"):
                torch.cuda._sleep(CYCLES)
            result = data + data
    for _ in range(5):
        graph.replay()
    torch.cuda.synchronize()
    step, sleep = profiler.drain().summary
    assert [(row.name, row.count) for row in [step, sleep]] == [("step", 5), ("sleep", 5)]
    assert 0.0005 < sleep.mean < step.mean
    assert result.equal(expected)


def test_benchmarking_a_cuda_graph_agrees_with_benchmarking_its_function() -> None:
    stream, graph = torch.cuda.current_stream(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(4):
            torch.cuda._sleep(CYCLES)
    replayed = cuda_event.benchmark(graph, stream, repeats=4, time_limit=0.2)
    launched = cuda_event.benchmark(lambda: torch.cuda._sleep(CYCLES), stream, time_limit=0.2)
    assert replayed.median == pytest.approx(launched.median, rel=0.1)


TORCH_PEER = """
import sys, torch
theirs = torch.cuda.Event(interprocess=True)
handle = theirs.ipc_handle()
print("ready", flush=True)
ours = torch.cuda.Event.from_ipc_handle(0, bytes.fromhex(input()))
stream = torch.cuda.Stream()
stream.wait_event(ours)
theirs.record(stream)
print(handle.hex(), flush=True)
sys.stdin.read()
"""


def test_pytorch_in_another_process_waits_for_our_event_and_we_for_its() -> None:
    stream, ours = driver.Stream(), Event(EventFlags.INTERPROCESS | EventFlags.DISABLE_TIMING)
    handle, pipe = ours.ipc_handle(), subprocess.PIPE
    command = [sys.executable, "-c", TORCH_PEER]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as peer:
        assert peer.stdin and peer.stdout
        assert peer.stdout.readline() == "ready\n"
        with stream.held():
            ours.record(stream)
            print(handle.hex(), file=peer.stdin, flush=True)
            theirs = Event.open_ipc_unchecked(bytes.fromhex(peer.stdout.readline()))
            assert not theirs.wait(0.05)
        assert theirs.wait(PATIENCE)
        del theirs
    assert peer.returncode == 0
