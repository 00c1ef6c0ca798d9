"""What counts as a stream, and which context it leads to."""

import weakref
from collections.abc import Callable, Iterator
from ctypes import byref, c_void_p
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

import cuda_event
import driver
from driver import PATIENCE, Stream
from helpers import WITH_A_STREAM, on_new_thread, raises, run_script


def stream_object(**attributes: object) -> Any:  # noqa: ANN401
    return SimpleNamespace(**attributes)


class Index:
    """An integer of another library's type, as NumPy's are."""

    def __init__(self, value: int) -> None:
        self.value = value

    def __index__(self) -> int:
        return self.value


class TorchDevice:
    def __init__(self, kind: str) -> None:
        self.type, self.index = kind, 0

    def __repr__(self) -> str:
        return f"{self.type}:0"


class AcceleratorStream:
    """Has the members of `torch.Stream`."""

    def __init__(self, handle: int, kind: str) -> None:
        self.native_handle, self.device, self.device_index = handle, TorchDevice(kind), 0

    def synchronize(self) -> None: ...


@pytest.mark.parametrize(
    "wrap",
    [
        lambda handle: stream_object(__cuda_stream__=lambda: (0, handle)),
        lambda handle: stream_object(__cuda_stream__=(0, handle)),
        lambda handle: stream_object(cuda_stream=handle),
        lambda handle: stream_object(ptr=handle),
        lambda handle: type("GraphStream", (), {"ptr": handle})(),
        lambda handle: type("Wrapper", (), {"ptr": handle})(),
        lambda handle: stream_object(native_handle=handle),
        lambda handle: stream_object(cuda_stream=Index(handle)),
        lambda handle: AcceleratorStream(handle, "cuda"),
        cuda_event.unchecked_stream,
    ],
)
def test_each_form_of_stream_is_marked(
    stream: Stream, wrap: Callable[[int | None], cuda_event.StreamLike]
) -> None:
    with stream.held():
        marker = on_new_thread(lambda: cuda_event.mark(wrap(stream.raw.value)))
        assert not marker.is_complete()
    assert marker.wait(PATIENCE)


class MemoryPointer:
    ptr = 0xDEAD0


NOT_STREAMS = [
    MemoryPointer(),
    type("Batch", (MemoryPointer,), {})(),
    *(type(name, (), {"ptr": 0xDEAD0})() for name in ["DeviceAllocation", "StreamBuffer"]),
    *(type(name, (), {"ptr": 0xDEAD0, "close": print})() for name in ["Comm", "StreamPool"]),
    type("Event", (), {"native_handle": 0xDEAD0})(),
]


@pytest.mark.parametrize(
    "given", [0, 0xDEAD0, None, "stream", object(), stream_object(ptr="1"), *NOT_STREAMS]
)
def test_anything_else_is_a_type_error_that_lists_what_works(given: Any) -> None:  # noqa: ANN401
    with pytest.raises(TypeError, match=r"__cuda_stream__.*cuda_stream.*ptr.*unchecked_stream"):
        cuda_event.mark(given)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (AcceleratorStream(0xDEAD0, "xpu"), ".device is xpu:0"),
        (AcceleratorStream(0, "cpu"), ".device is cpu:0"),
        (stream_object(cuda_stream=True), ".cuda_stream is True"),
        (stream_object(cuda_stream=-1), ".cuda_stream is -1"),
        (stream_object(ptr=0.0), ".ptr is 0.0"),
        (stream_object(native_handle=2**64), f".native_handle is {2**64}"),
        (Stream, "is a class"),
    ],
)
def test_a_near_miss_is_refused_with_its_cause(given: Any, cause: str) -> None:  # noqa: ANN401
    with pytest.raises(TypeError, match=f"expected a CUDA stream.*{cause}"):
        cuda_event.mark(given)


def test_an_accelerators_default_stream_names_its_device() -> None:
    with Stream(0).held():
        marker = on_new_thread(lambda: cuda_event.mark(AcceleratorStream(0, "cuda")))
        assert not marker.is_complete()
    assert marker.wait(PATIENCE)


@pytest.mark.parametrize(
    ("handle", "error"), [(True, TypeError), (-1, ValueError), (2**64, ValueError)]
)
def test_a_bare_handle_must_be_an_address(handle: int, error: type[Exception]) -> None:
    with pytest.raises(error, match="a stream's handle"):
        cuda_event.unchecked_stream(handle)


@pytest.mark.parametrize("answer", [None, 0, (1, 0), (0, None), (0, -1), (0, True), (0, 0, 0)])
def test_a_broken_protocol_is_named(answer: object) -> None:
    with pytest.raises(TypeError, match="version 0 and a handle"):
        cuda_event.mark(stream_object(__cuda_stream__=lambda: answer))


@pytest.mark.parametrize(
    ("attributes", "device"),
    [
        ({}, 0),
        ({}, " CUDA:0 "),
        ({}, SimpleNamespace(id=0)),
        ({}, SimpleNamespace(device_id=0)),
        ({}, Index(0)),
        ({}, TorchDevice("cuda")),
        ({}, SimpleNamespace(platform="gpu", id=8, local_hardware_id=0)),
        ({"device_index": Index(0)}, None),
        ({"device_index": 0}, None),
        ({"device_index": 0}, "cuda"),
        ({"device_id": 0}, None),
        ({"device": "cuda:0"}, None),
        ({"device_index": 99}, 0),
    ],
)
def test_a_default_stream_needs_no_context_if_its_device_is_named(
    attributes: dict[str, object], device: object
) -> None:
    default = stream_object(cuda_stream=0, **attributes)
    with Stream(0).held():
        marker, left_current = on_new_thread(
            lambda: (cuda_event.mark(default, device=device), driver.current_context())
        )
        assert (marker.is_complete(), left_current) == (False, None)
    assert marker.wait(PATIENCE)


def test_a_default_stream_of_no_device_uses_the_current_context_or_raises() -> None:
    default = stream_object(ptr=0, device_id=-1)
    with Stream(0).held():
        assert not cuda_event.mark(default).is_complete()
    with raises("InvalidArgument", "pass device="):
        on_new_thread(lambda: cuda_event.mark(default))


@pytest.mark.parametrize("named", [{}, {"device_id": 0}, {"device_index": 0}])
@pytest.mark.parametrize("device", [None, 0])
def test_a_closed_stream_does_not_pass_for_the_default_one(
    device: int | None, named: dict[str, int]
) -> None:
    with raises("InvalidArgument", "closed"):
        cuda_event.mark(stream_object(ptr=0, is_closed=True, **named), device=device)


def test_pytorchs_own_class_is_read_from_its_fields_and_a_subclass_is_asked() -> None:
    # A new process, since the class is remembered.
    script = """
        class Stream:
            __module__ = "torch.cuda.streams"
            cuda_stream, device_index = 0, 99

            def __cuda_stream__(self):
                print("asked")
                return (0, stream.raw.value)

        try:
            cuda_event.mark(Stream())
        except cuda_event.Error as error:
            print(error.kind)
        cuda_event.mark(Stream(), device=0)
        cuda_event.mark(type("Stream", (Stream,), {"__module__": Stream.__module__})())
    """
    assert run_script(WITH_A_STREAM, script).split() == ["NoSuchDevice", "asked"]


def test_the_objects_device_comes_before_the_current_context() -> None:
    with raises("NoSuchDevice", "no device 99"):
        cuda_event.mark(stream_object(cuda_stream=0, device_index=99))


@pytest.mark.parametrize(
    ("device", "error"),
    [
        *((device, ValueError) for device in [-1, "cpu", "cuda:", "cuda0", "cuda:-1"]),
        *((device, TypeError) for device in [0.5, [], False, Path("0"), TorchDevice("xpu")]),
        (SimpleNamespace(platform="cpu", id=0), TypeError),
        (SimpleNamespace(device_id=-1, id=0), TypeError),
    ],
)
def test_a_bad_device_is_named(device: object, error: type[Exception]) -> None:
    with pytest.raises(error, match="cuda:0"):
        cuda_event.mark(Stream(0), device=device)


@pytest.mark.parametrize(
    "attributes", [{"device_index": "1"}, {"device_id": -2}, {"device": TorchDevice("xpu")}]
)
def test_a_streams_unreadable_device_is_not_taken_for_the_current_one(
    attributes: dict[str, object],
) -> None:
    with pytest.raises(TypeError, match="device"):
        cuda_event.mark(stream_object(cuda_stream=0, **attributes))


def test_a_context_that_is_neither_primary_nor_current() -> None:
    primary, other = driver.current_context(), driver.create("cuCtxCreate_v2", 0, 0)
    stream, default = Stream(), Stream(0)
    on_default = default.work(0.05)
    # As cuda.core's default stream does, this reports the current context's device.
    assert cuda_event.mark(stream_object(ptr=0, device=0)).wait(PATIENCE)
    assert on_default.value == 1
    done = stream.work(0.05)
    driver.call("cuCtxPopCurrent_v2", byref(c_void_p()))

    marker, owner = cuda_event.mark(stream), weakref.ref(stream)
    del stream
    assert marker.wait(PATIENCE)
    assert (done.value, driver.current_context()) == (1, primary)
    assert owner() is not None, "only the stream's object can keep such a context alive"
    del marker
    assert owner() is None
    driver.call("cuCtxDestroy_v2", other)


@pytest.fixture
def other_context() -> Iterator[c_void_p]:
    context = driver.create("cuCtxCreate_v2", 0, 0)
    driver.create("cuCtxPopCurrent_v2")
    yield context
    driver.call("cuCtxDestroy_v2", context)


@pytest.mark.parametrize(
    ("attributes", "device"), [({"device_index": 0}, None), ({"device_id": 0}, None), ({}, 0)]
)
def test_a_named_devices_default_stream_is_the_one_that_a_launch_uses(
    other_context: c_void_p, attributes: dict[str, int], device: int | None
) -> None:
    default = stream_object(cuda_stream=0, **attributes)
    with driver.entered(other_context):
        done = Stream(0).work(0.05)
        assert cuda_event.mark(default, device=device).wait(PATIENCE)
    assert done.value == 1


@pytest.mark.parametrize("device", [None, 0])
def test_a_timer_or_track_of_a_default_stream_stays_in_its_context(
    other_context: c_void_p, device: int | None
) -> None:
    default = cuda_event.unchecked_stream(0)
    track = cuda_event.Profiler().track("compute", default, device=device)
    for enter in [cuda_event.Timer(default, device=device).__enter__, track.scope("a").__enter__]:
        with driver.entered(other_context), raises("WrongContext", "another context is current"):
            enter()
    timer = cuda_event.Timer(default, device=device).__enter__()
    on_new_thread(lambda: timer.__exit__(None, None, None))
    assert timer.wait_elapsed(PATIENCE) is not None


def test_a_capturing_stream_is_refused_and_its_capture_is_unharmed(stream: Stream) -> None:
    done = driver.new_word()
    with stream.capturing() as replay:
        with raises("Capturing"):
            cuda_event.mark(stream)
        stream.spin(0, done)
    replay()
    assert cuda_event.mark(stream).wait(PATIENCE)
    assert done.value == 1


def test_marking_works_again_after_a_device_reset() -> None:
    script = """
        default = cuda_event.unchecked_stream(0)
        cuda_event.mark(default, device=0).wait()
        driver.call("cuDevicePrimaryCtxReset_v2", 0)
        print(cuda_event.mark(default, device=0).wait())
        new = cuda_event.unchecked_stream(driver.create("cuStreamCreate", 0).value)
        print(cuda_event.mark(new).wait())
    """
    assert run_script(WITH_A_STREAM, script).split() == ["True", "True"]


def test_events_and_markers_can_be_deleted_after_a_device_reset() -> None:
    script = """
        event, markers = cuda_event.Event(), [cuda_event.mark(stream) for _ in range(600)]
        event.record(stream)
        event.wait()
        driver.call("cuDevicePrimaryCtxReset_v2", 0)
        del event, markers
        print(driver.stale_handles())
    """
    assert run_script(WITH_A_STREAM, script) == "0"


class InterruptedStream:
    """Ctrl-C comes in each use of its members, but the first two of `ptr`."""

    reads = 0

    @property
    def ptr(self) -> int:
        self.reads += 1
        return 0 if self.reads <= 2 else self.device

    @property
    def device(self) -> int:
        raise KeyboardInterrupt

    def total_seconds(self) -> int:
        return self.device


def test_ctrl_c_in_an_objects_code_is_never_swallowed(stream: Stream) -> None:
    timeout: Any = InterruptedStream()
    with pytest.raises(KeyboardInterrupt):
        cuda_event.mark(InterruptedStream())
    with pytest.raises(KeyboardInterrupt):
        cuda_event.mark(stream).wait(timeout)
    track = cuda_event.Profiler().track("compute", InterruptedStream(), device=0)
    with pytest.raises(KeyboardInterrupt), track.scope("step"):
        raise KeyError
    with pytest.raises(KeyboardInterrupt), cuda_event.Timer(InterruptedStream(), device=0):
        raise KeyError
