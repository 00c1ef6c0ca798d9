"""Scopes, profiles and stall reports."""

import ctypes
import dataclasses
import gc
import io
import json
import pickle
import queue
import sys
import threading
import time
from pathlib import Path

import pytest

import driver
from cuda_event import Marker, Profiler, Stall, mark
from driver import PATIENCE, Stream
from helpers import WITH_A_STREAM, eventually, raises, run_script


def test_scopes_give_nested_spans_a_summary_and_a_trace(stream: Stream, tmp_path: Path) -> None:
    profiler, awkward = Profiler(), 'say "hi"\n<b>'
    track = profiler.track("compute", stream)
    with stream.held(), profiler.host_scope("request"), track.scope("step", name=awkward, batch=8):
        stream.spin(0.004)
        with track.scope(awkward):
            stream.spin(0.01)
    assert profiler.wait_for_stream_scopes(PATIENCE)

    profile = profiler.snapshot()
    spans = {span.name: span for span in profile.spans}
    step, inner = spans["step"], spans[awkward]
    assert (step.track, step.args) == ("compute", {"name": awkward, "batch": "8"})
    assert (inner.parent, spans["request"].track) == (step.id, None)
    assert (step.duration, inner.duration) == pytest.approx((0.014, 0.01), rel=0.1)
    assert inner.start > step.start
    longest = profile.summary[0]
    assert (longest.name, longest.count, longest.on_device) == ("step", 1, True)
    assert longest.total == longest.mean == longest.percentile(99) == step.duration
    assert (profile.dropped, profile.pending) == (0, 0)
    assert "step" in str(profile)

    profile.write_chrome_trace(tmp_path / "trace.json", process_name="rank 3")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["name"] for event in events} >= set(spans)
    with pytest.raises(FileNotFoundError, match="missing"):
        profile.write_chrome_trace(tmp_path / "missing" / "trace.json")
    assert (len(profiler.drain().spans), len(profiler.drain().spans)) == (3, 0)


def test_an_exception_ends_the_scope_and_passes_through(stream: Stream) -> None:
    profiler = Profiler()
    with pytest.raises(KeyError), profiler.track("compute", stream).scope("step"):
        raise KeyError
    assert profiler.wait_for_stream_scopes(PATIENCE)
    assert [span.name for span in profiler.drain().spans] == ["step"]


def test_a_scope_captured_while_off_gives_a_span_for_each_later_replay(stream: Stream) -> None:
    profiler = Profiler()
    track = profiler.track("compute", stream)
    profiler.enabled = False
    with track.scope("unseen"):
        pass
    with stream.capturing() as replay, track.scope("layer"):
        stream.spin(0.002)
    profiler.enabled = True
    for _ in range(3):
        replay()
    mark(stream).wait()
    spans = profiler.drain().spans
    assert [(span.name, span.is_replayed) for span in spans] == [("layer", True)] * 3
    assert [span.duration for span in spans] == pytest.approx([0.002] * 3, rel=0.1)


def test_a_wait_ends_though_another_thread_keeps_queueing_scopes(stream: Stream) -> None:
    profiler, stop = Profiler(), threading.Event()
    track = profiler.track("compute", stream)

    def step() -> Marker:
        with track.scope("step"):
            stream.spin(0.03)
        return mark(stream)

    def keep_ahead() -> None:
        while not stop.is_set():
            markers.append(step())
            markers.pop(0).wait()

    markers = [step() for _ in range(8)]
    last, thread = markers[-1], threading.Thread(target=keep_ahead)
    thread.start()
    finished = profiler.wait_for_stream_scopes(PATIENCE), last.is_complete()
    stop.set()
    thread.join()
    assert finished == (True, True)
    with stream.held():
        step()
        assert not profiler.wait_for_stream_scopes(0.1)
    assert profiler.wait_for_stream_scopes()


@pytest.mark.parametrize("handle", [None, 0])
def test_a_wait_covers_a_scope_that_began_while_off(handle: int | None) -> None:
    profiler, stream = Profiler(), Stream(handle)
    track = profiler.track("compute", stream)
    profiler.enabled = False
    with stream.held():
        with track.scope("off"):
            done = stream.work(0.001)
        assert not profiler.wait_for_stream_scopes(0.02)
    assert profiler.wait_for_stream_scopes(PATIENCE) and done.value == 1


def test_a_wait_covers_a_replay(stream: Stream) -> None:
    profiler = Profiler()
    track = profiler.track("compute", stream)
    with stream.capturing() as replay, track.scope("layer"):
        stream.spin(0.001)
    replay()
    assert profiler.wait_for_stream_scopes(PATIENCE)
    with stream.held():
        replay()
        assert not profiler.wait_for_stream_scopes(0.02)
    assert profiler.wait_for_stream_scopes(PATIENCE)
    assert len(profiler.drain().spans) == 2


def test_a_wait_refuses_a_closed_stream_only_if_it_needs_it() -> None:
    profiler, streams = Profiler(), {"marked": Stream(), "unmarked": Stream()}
    tracks = {name: profiler.track(name, stream) for name, stream in streams.items()}
    with tracks["marked"].scope("on"):
        pass
    profiler.enabled = False
    with tracks["unmarked"].scope("off"):
        pass
    streams["marked"].close()
    assert profiler.wait_for_stream_scopes(PATIENCE)
    streams["unmarked"].close()
    with raises("InvalidArgument", '"unmarked"'):
        profiler.wait_for_stream_scopes(PATIENCE)


def test_a_wait_covers_a_replay_on_pytorchs_current_stream() -> None:
    script = """
        import types
        class Stream(driver.Stream):
            __module__, stream_id, device_index = "torch", 1, 0
        side, default = Stream(), Stream(0)
        current = side
        raw = types.SimpleNamespace(_cuda_getCurrentRawStream=lambda _: current.raw.value or 0)
        cuda = sys.modules["torch.cuda"] = types.SimpleNamespace(current_stream=lambda _: current)
        sys.modules["torch"] = types.SimpleNamespace(_C=raw, cuda=cuda, __version__="2.0.1")

        profiler = cuda_event.Profiler()
        track = profiler.track("side", side)
        with side.capturing() as replay, track.scope("layer"):
            pass
        del track
        replay()
        print(profiler.wait_for_stream_scopes(driver.PATIENCE))
        current = default
        for held in [side, default]:
            # The graph is launched on whichever stream this names.
            side.raw, kept = held.raw, side.raw
            with held.held():
                replay()
                side.raw = kept
                print(profiler.wait_for_stream_scopes(0.02))
            print(profiler.wait_for_stream_scopes(driver.PATIENCE), len(profiler.snapshot().spans))
    """
    assert run_script(WITH_A_STREAM, script).split() == "True False True 2 False True 3".split()


def test_misused_scopes_are_refused(stream: Stream) -> None:
    track = Profiler().track("compute", stream)
    with (scope := track.scope("once")):
        pass
    with raises("InvalidArgument", "new scope"), scope:
        pass
    with raises("InvalidArgument", "closed"), track.scope("closed inside"):
        stream.close()
    with raises("InvalidArgument", "closed"), track.scope("closed before"):
        pass


def test_a_scope_whose_stream_is_closed_under_it_is_counted_and_runs_no_longer(stream) -> None:
    profiler = Profiler()
    with raises("InvalidArgument", "closed"), profiler.track("compute", stream).scope("cut short"):
        eventually(profiler.running)
        stream.close()
    gc.collect()
    assert (profiler.running(), profiler.drain().dropped) == ([], 1)


def test_a_scope_whose_exit_is_skipped_or_interrupted_ends_when_dropped() -> None:
    class Interrupted(Stream):
        armed = False

        def __cuda_stream__(self) -> tuple[int, int]:
            if self.armed:
                self.armed = False
                raise KeyboardInterrupt
            return super().__cuda_stream__()

    profiler, stream = Profiler(), Interrupted()
    track = profiler.track("compute", stream)
    track.scope("skipped").__enter__()
    profiler.host_scope("on the host").__enter__()
    with pytest.raises(KeyboardInterrupt), track.scope("interrupted"):
        stream.armed = True
    assert profiler.wait_for_stream_scopes(PATIENCE)
    assert [span.parent for span in profiler.drain().spans] == [None] * 3


def test_any_number_of_keywords_can_be_used() -> None:
    profiler = Profiler()
    for number in range(5000):
        with profiler.host_scope("scope", **{f"key{number}": 1}):
            pass
    assert [span.args for span in profiler.drain().spans] == [{f"key{n}": "1"} for n in range(5000)]


def test_arguments_past_the_eighth_are_counted_and_ours_is_kept() -> None:
    profiler, kept = Profiler(), {f"key{number}": "1" for number in range(8)}
    with profiler.host_scope("scope", **kept, ninth=9, tenth=10) as scope:
        scope.arg("collectives", "yes")
    [span] = pickle.loads(pickle.dumps(profiler.drain())).spans
    assert span.args == kept | {"dropped_args": "2", "collectives": "yes"}


@pytest.fixture
def stall_threads():
    """Lists those that the test has started. Other tests' profilers may not be collected yet."""
    before = set(threading.enumerate())
    return lambda: [
        it for it in set(threading.enumerate()) - before if it.name == "cuda-event-stall"
    ]


@pytest.mark.parametrize("error", [KeyError, SystemExit])
def test_a_handler_hears_of_each_stall_even_after_it_raised(
    stream: Stream, error: type[BaseException], capsys: pytest.CaptureFixture[str], stall_threads
) -> None:
    profiler, stalls = Profiler(), queue.Queue[Stall]()
    track = profiler.track("compute", stream)

    def handler(stall: Stall) -> None:
        stalls.put(stall)
        raise error("in the handler")

    profiler.on_stall(0.05, handler)  # The result need not be kept.
    for name in ["attention", "sampling"]:
        with track.scope(name), stream.held():
            while (stall := stalls.get(timeout=PATIENCE)).scope is None:
                pass
            assert (stall.track, stall.scope.name, stall.error) == ("compute", name, None)
            assert stall.scope.age >= 0.05
            assert name in str(stall)
            assert [scope.name for scope in profiler.running()] == [name]
        assert profiler.wait_for_stream_scopes(PATIENCE)
    del profiler, track
    eventually(lambda: not stall_threads())
    assert "in the handler" in capsys.readouterr().err


def test_without_a_handler_stalls_are_printed_until_closed(
    stream: Stream, capfd: pytest.CaptureFixture[str], stall_threads
) -> None:
    profiler = Profiler()
    track = profiler.track("compute", stream)
    with profiler.on_stall(0.02), track.scope("attention"), stream.held():
        eventually(lambda: "attention" in capfd.readouterr().err)
    eventually(lambda: not stall_threads())
    with raises("InvalidArgument", "above zero"):
        profiler.on_stall(0)


def test_a_fault_is_reported_with_its_scope() -> None:
    script = """
        import queue
        profiler, stalls = cuda_event.Profiler(), queue.Queue()
        track = profiler.track("compute", stream)
        profiler.on_stall(1, stalls.put)
        with track.scope("before"):
            pass
        with track.scope("attention"):
            stream.fault(after=0.5)
        while (stall := stalls.get(timeout=driver.PATIENCE)).error is None:
            pass
        profile = profiler.drain()
        print(stall.error.kind, "attention" in str(stall), profile.error.kind, *profile.spans)
    """
    assert run_script(WITH_A_STREAM, script).startswith("DeviceFault True DeviceFault <Span")


def test_arguments_are_not_formatted_while_off_unless_captured(stream):
    class Tensor:
        formatted = 0

        def __str__(self):
            self.formatted += 1
            return "a tensor"

    profiler, loss = Profiler(), Tensor()
    track = profiler.track("compute", stream)
    profiler.enabled = False
    with track.scope("step", loss=loss), profiler.host_scope("step", loss=loss):
        assert loss.formatted == 0
    with stream.capturing() as replay, track.scope("layer", loss=loss):
        pass
    profiler.enabled = True
    replay()
    mark(stream).wait()
    assert [span.args for span in profiler.drain().spans] == [{"loss": "a tensor"}]


def test_a_stuck_host_is_reported_without_the_gil_and_its_stack_follows(capfd, monkeypatch):
    profiler, stack = Profiler(), io.StringIO()
    # Reading `capfd` can lose what another thread writes meanwhile.
    monkeypatch.setattr(sys, "stderr", stack)
    track = profiler.track("compute", Stream(0))

    def deadlocks_here():
        # A call through `PyDLL` keeps the GIL.
        ctypes.PyDLL(None).usleep(1_000_000)
        eventually(lambda: "is at:" in stack.getvalue())

    with profiler.on_stall(0.2), track.scope("step"):
        deadlocks_here()
    report = capfd.readouterr().err
    assert "the host is stuck" in report and f"thread {threading.get_native_id()}" in report
    assert "deadlocks_here" in stack.getvalue()


def test_the_host_and_silence_can_be_chosen():
    profiler, stalls = Profiler(), queue.Queue()
    track = profiler.track("compute", Stream(0))
    with profiler.on_stall(0.1, stalls.put, host=False), track.scope("compiles"):
        time.sleep(0.5)
    assert stalls.empty()
    with profiler.on_stall(0.1, stalls.put, silence=True):
        stall = stalls.get(timeout=PATIENCE)
    assert (stall.cause, stall.thread_id) == ("Silence", threading.get_native_id())


def profile_of_a_few_steps(stream):
    profiler = Profiler()
    track = profiler.track("compute", stream)
    for step in range(40):
        with track.scope("step", step=step, name="mine"), track.scope("layer"):
            stream.spin(0.0001 * (step % 7))
    assert profiler.wait_for_stream_scopes(PATIENCE)
    return profiler.drain()


def test_a_sleep_in_a_scope_is_bound_by_the_host_and_a_replay_is_not(stream):
    profiler = Profiler()
    track = profiler.track("compute", stream)
    with stream.capturing() as replay, track.scope("layer"):
        stream.spin(0.001)
    with track.scope("make a batch"):
        time.sleep(0.2)
    replay()
    assert profiler.wait_for_stream_scopes(PATIENCE)
    profile = profiler.drain()
    batch, layer = profile.summary
    assert batch.host_bound > 0.8 * batch.total and batch.host_mean >= 0.2
    assert (layer.host_bound, layer.host_mean) == (0, None)
    bound = {row["name"]: row["host_bound"] for row in profile.records()}
    assert bound == pytest.approx({"make a batch": batch.host_bound, "layer": 0})
    assert "busy" not in str(profile)


def test_scopes_can_be_sampled_cancelled_or_counted_as_missed(stream):
    profiler = Profiler()
    track = profiler.track("compute", stream)
    profiler.explain_if_empty("the model has not run")
    assert str(profiler.snapshot()).endswith("\nthe model has not run")
    with track.scope("taken back") as outer:
        with track.scope("block") as block:
            block.mark_sampled()
        with stream.capturing():
            outer.cancel()
    profiler.count_missed("block", "its output was replaced")
    assert profiler.wait_for_stream_scopes(PATIENCE)
    profile = profiler.drain()
    [row] = profile.summary
    assert (row.name, row.is_sampled, row.missed, profile.dropped) == ("block", True, 1, 0)
    assert profile.missed == {("block", "its output was replaced"): 1}
    assert (profiler.running(), profiler.drain().missed) == ([], {})
    with profiler.host_scope("host") as host:
        for call in [host.cancel, host.mark_sampled, outer.cancel]:
            with raises("InvalidArgument", "a track's scope"):
                call()


def test_records_are_flat_and_inherit_arguments(stream):
    layer, step = profile_of_a_few_steps(stream).records()[-2:]
    assert (layer["name"], layer["parent"], layer["step"]) == ("layer", step["id"], "39")
    assert (step["name"], step["arg_name"]) == ("step", "mine")


def test_an_inner_argument_wins_and_does_not_reach_its_siblings():
    profiler = Profiler()
    with profiler.host_scope("outer", size=1, step=7), profiler.host_scope("plain"):
        with profiler.host_scope("first", size=2):
            pass
        with profiler.host_scope("second"):
            pass
    profile = profiler.drain()
    sizes = {row["name"]: (row["size"], row["step"]) for row in profile.records()}
    assert sizes == dict.fromkeys(["outer", "plain", "second"], ("1", "7")) | {"first": ("2", "7")}
    for span in profile.spans:
        assert vars(span) == vars(dataclasses.replace(span))


def test_an_argument_does_not_reach_a_span_that_outlasts_its_scope():
    profiler = Profiler()
    with profiler.host_scope("server", port=80):
        with profiler.host_scope("first", user="one"):
            (gap := profiler.host_scope("gap")).__enter__()
        with profiler.host_scope("second"):
            gap.__exit__(None, None, None)
    found = {row["name"]: (row["port"], row.get("user")) for row in profiler.drain().records()}
    others = dict.fromkeys(["server", "gap", "second"], ("80", None))
    assert found == others | {"first": ("80", "one")}


def test_a_handler_gets_each_span_and_may_close_its_own_subscription(stream):
    profiler, names = Profiler(), queue.Queue()
    track = profiler.track("compute", stream)

    def handler(spans):
        for span in spans:
            if span.name == "last":
                subscription.close()
            names.put(span.name)

    subscription = profiler.on_spans(handler)
    with stream.capturing():
        (unended := track.scope("dropped")).__enter__()
    del unended
    for name in ["first", "last"]:
        with track.scope(name):
            pass
        assert names.get(timeout=PATIENCE) == name
    assert (subscription.missed, len(profiler.drain().spans)) == (1, 2)


def test_a_subscription_ends_only_once_its_handler_has_had_every_span():
    profiler, names = Profiler(), []

    def slow_handler(spans):
        time.sleep(0.05)
        names.extend(span.name for span in spans)

    with profiler.on_spans(slow_handler), profiler.host_scope("last"):
        pass
    assert names == ["last"]


def test_a_with_block_gives_its_scope() -> None:
    profiler = Profiler()
    with profiler.host_scope("request") as scope:
        scope.arg("tokens", 7)
    assert [dict(span.args) for span in profiler.drain().spans] == [{"tokens": "7"}]


WITH_BLOCKED_RECORDS = """
    import signal
    profiler = cuda_event.Profiler()
    track, profiler.enabled = profiler.track("a", cuda_event.unchecked_stream(0)), False
    with track.scope("off"):
        pass
    def block_records(is_blocked):
        driver.library.simSet(b"blocked records", driver.c_uint64(is_blocked))
    block_records(True)
"""
simulated = pytest.mark.skipif(
    not hasattr(driver.library, "simSet"), reason="only the simulated driver blocks on request"
)


@simulated
def test_ctrl_c_ends_a_wait_whose_mark_is_blocked() -> None:
    script = """
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            profiler.wait_for_stream_scopes()
        except KeyboardInterrupt:
            block_records(False)
        print(profiler.wait_for_stream_scopes())
    """
    assert run_script(WITH_A_STREAM, WITH_BLOCKED_RECORDS, script) == "True"


@simulated
def test_other_threads_run_while_a_dropped_track_is_blocked_in_its_mark() -> None:
    script = """
        threading.Timer(0.05, block_records, [False]).start()
        del track
        print(profiler.wait_for_stream_scopes())
    """
    assert run_script(WITH_A_STREAM, WITH_BLOCKED_RECORDS, script) == "True"
