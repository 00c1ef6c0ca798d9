"""Objects of ours that hold Python objects are collected from reference cycles."""

import gc
import queue
import weakref
from collections.abc import Callable, Iterator

import pytest

from cuda_event import Profiler, Stall, Timer
from driver import PATIENCE, Stream, call, stale_handles
from helpers import WITH_A_STREAM, eventually, raises, run_script


class Server:
    """Owns a profiler, and gives it a method of its own."""

    def __init__(self) -> None:
        self.profiler, self.stalls = Profiler(), queue.Queue[Stall]()
        self.subscription = self.profiler.on_stall(0.01, self.stalled)
        self.held: object = None

    def stalled(self, stall: Stall) -> None:
        self.stalls.put(stall)


def is_collected(reference: Callable[[], object]) -> bool:
    gc.collect()
    return reference() is None


def suspended_in_a_scope(profiler: Profiler, stream: Stream) -> Iterator[None]:
    def steps() -> Iterator[None]:
        with profiler.track("compute", stream).scope("step"):
            yield

    next(generator := steps())
    return generator


@pytest.mark.parametrize(
    "hold",
    [
        lambda profiler, stream: None,
        lambda profiler, stream: profiler.track("compute", stream),
        lambda profiler, stream: profiler.track("compute", stream).scope("step"),
        lambda profiler, stream: profiler.host_scope("request"),
        suspended_in_a_scope,
    ],
)
def test_a_profilers_owner_is_collected(
    stream: Stream, hold: Callable[[Profiler, Stream], object]
) -> None:
    server = Server()
    server.held, owner = hold(server.profiler, stream), weakref.ref(server)
    del server
    eventually(lambda: is_collected(owner))


def test_forgotten_profilers_threads_end() -> None:
    script = """
        import gc, helpers, test_cycles

        def threads():
            return len(os.listdir("/proc/self/task"))

        before = threads()
        for _ in range(30):
            server = test_cycles.Server()
            server.held = server.profiler.track("compute", stream)
        del server
        gc.collect()
        # A GPU's driver may have started a few threads of its own.
        helpers.eventually(lambda: threads() < before + 10)
        helpers.eventually(lambda: threading.active_count() == 1)
    """
    assert run_script(WITH_A_STREAM, script) == ""


def test_a_track_keeps_the_handler_and_a_report_does_not(stream: Stream) -> None:
    server = Server()
    track, stalls = server.profiler.track("compute", stream), server.stalls
    owner = weakref.ref(server)
    del server
    assert not is_collected(owner)
    with track.scope("step"), stream.held():
        assert stalls.get(timeout=PATIENCE).track == "compute"
    del track
    eventually(lambda: is_collected(owner))


def test_closing_lets_go_of_the_handler() -> None:
    server = Server()
    profiler, owner = server.profiler, weakref.ref(server)
    server.subscription.close()
    del server
    eventually(lambda: owner() is None)
    assert profiler.enabled


@pytest.mark.parametrize(
    "make",
    [
        Timer,
        lambda stream: Timer(stream).__enter__(),
        lambda stream: Profiler().track("compute", stream),
        lambda stream: Profiler().track("compute", stream).scope("step"),
    ],
)
def test_a_stream_object_that_holds_its_user_is_collected(make: Callable[[Stream], object]) -> None:
    stream = Stream()
    vars(stream)["user"], reference = make(stream), weakref.ref(stream)
    del stream
    assert is_collected(reference)


def test_an_open_scope_ends_before_its_stream_is_finalized() -> None:
    profiler, stream, before = Profiler(), Stream(), stale_handles()
    finalizer = weakref.finalize(stream, call, "cuStreamDestroy_v2", stream.raw)
    cycle: list[object] = [scope := profiler.track("compute", stream).scope("step")]
    cycle.append(cycle)
    scope.__enter__()
    del stream, scope, cycle
    gc.collect()
    assert profiler.wait_for_stream_scopes(PATIENCE)
    assert [span.name for span in profiler.drain().spans] == ["step"]
    assert (finalizer.alive, stale_handles()) == (False, before)


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize("arguments", [{}, {"step": 1}])
def test_a_scope_never_gives_a_closed_stream_to_the_driver(stream, enabled, arguments) -> None:
    profiler, before = Profiler(), stale_handles()
    track = profiler.track("compute", stream)
    profiler.enabled = enabled
    stream.close()
    with raises("InvalidArgument", "closed"), track.scope("step", **arguments):
        pass
    assert stale_handles() == before


def test_a_scope_whose_stream_was_closed_lets_go_of_its_profiler(stream: Stream) -> None:
    server, before = Server(), stale_handles()
    with (
        raises("InvalidArgument", "closed"),
        server.profiler.track("compute", stream).scope("step"),
    ):
        stream.close()
    owner = weakref.ref(server)
    del server
    eventually(lambda: is_collected(owner))
    assert stale_handles() == before
