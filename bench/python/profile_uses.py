"""The `profile-uses` section: what each use of a profile costs, beside Python's own work."""

import ctypes
import json
import os
import pickle
import resource
import sys
import tempfile
import time
import timeit
from collections.abc import Callable

import cuda_event
from cuda_event._profile import write_joint_trace
from lines import note, verdict

Work = Callable[[], object]
BLOCKS = 19
RANKS = 4


def filled(spans: int) -> cuda_event.Profiler:
    profiler = cuda_event.Profiler(capacity=spans)
    track = profiler.track("stream", cuda_event.unchecked_stream(0), device=0)
    names = [f"forward/layers.{index}" for index in range(BLOCKS)]
    for step in range(spans // (BLOCKS + 1)):
        with track.scope("step", step=step):
            for name in names:
                with track.scope(name):
                    pass
        if step % 500 == 499:
            profiler.wait_for_stream_scopes()
    profiler.wait_for_stream_scopes()
    return profiler


def cpu_seconds(work: Work, rounds: int) -> float:
    """The collector of cycles stays on, as it is in a program."""
    return min(timeit.repeat(work, "gc.enable()", time.thread_time, rounds, number=1))


def peak_megabytes(work: Work) -> int:
    """A child of a fork starts with no peak of its own, and no freed memory that could hide one."""
    ctypes.CDLL(None).malloc_trim(0)
    readable, writable = os.pipe()
    if (child := os.fork()) == 0:
        try:
            before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            work()
            added = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
            os.write(writable, b"%d" % (added >> 10))
        finally:
            os._exit(0)
    os.close(writable)
    os.waitpid(child, 0)
    with os.fdopen(readable) as pipe:
        return int(pipe.read())


def measure(spans: int, path: str) -> None:
    rounds, began = (20 if spans <= 10_000 else 1), time.thread_time()
    profiler = filled(spans)
    recording, began = time.thread_time() - began, time.thread_time()
    profile = profiler.drain()
    draining = time.thread_time() - began
    table = cpu_seconds(lambda: str(profile), rounds)
    for what, seconds in [("draining", draining), ("the table", table)]:
        target = f"{spans:,} spans, {what}: at most a tenth of their scopes' time"
        verdict(seconds <= recording / 10, target, ms(seconds), ms(recording))

    records = profile.records()
    assert len(records) == spans
    ours, theirs, text = pickle.dumps(profile), pickle.dumps(records), json.dumps(records)
    baselines: dict[str, Work] = {
        "unpickling the records": lambda: pickle.loads(theirs),
        "the records as JSON": lambda: json.dumps(records),
        "the records from JSON": lambda: json.loads(text),
    }
    costs = {name: (cpu_seconds(it, rounds), peak_megabytes(it)) for name, it in baselines.items()}
    ranks = {f"rank {rank}": profile for rank in range(RANKS)}
    cases: list[tuple[str, Work, float, str]] = [
        # A pickle holds JSON, which Rust programs can load too.
        ("pickling", lambda: pickle.dumps(profile), 0.25, "the records as JSON"),
        ("unpickling", lambda: pickle.loads(ours), 0.5, "the records from JSON"),
        ("records()", profile.records, 2, "unpickling the records"),
        ("spans", lambda: profile.spans, 2, "unpickling the records"),
        ("a trace", lambda: profile.write_chrome_trace(path), 1, "the records as JSON"),
        (f"joining {RANKS}", lambda: write_joint_trace(path, ranks), RANKS, "the records as JSON"),
    ]
    for what, work, limit, baseline in cases:
        seconds, peak = cpu_seconds(work, rounds), peak_megabytes(work)
        their_seconds, their_peak = costs[baseline]
        # The allocator takes memory a few megabytes at a time.
        met = seconds <= limit * their_seconds and peak <= 2 * their_peak + 4
        target = f"{spans:,} spans, {what}: at most {limit} times {baseline}, 2 in memory"
        figure = f"{ms(seconds)} ({seconds / their_seconds:.2f}), {peak} MB"
        verdict(met, target, figure, f"{ms(their_seconds)}, {their_peak} MB")
    note(f"{spans:,} spans, pickled", f"{len(ours) // spans} bytes each")


def ms(seconds: float) -> str:
    return f"{1e3 * seconds:.2f} ms"


if __name__ == "__main__":
    print("\n[profile-uses]")
    with tempfile.TemporaryDirectory() as folder:
        for size in map(int, sys.argv[1:] or ["1000", "1000000"]):
            measure(size, f"{folder}/trace.json")
