"""The `python` section of `cargo xtask bench`. It needs PyTorch and uvloop."""

import asyncio
import itertools
import os
import random
import signal
import statistics
import threading
import time
import timeit
from collections.abc import Awaitable, Callable, Iterator
from typing import NamedTuple

import torch
import uvloop

import cuda_event
from lines import note, verdict

ROUNDS = 5
STEPS = 50
WARM_UP_STEPS = 10
CALLS_IN_A_GRAPH = 64

stream = torch.cuda.Stream()
Wait = Callable[[int], Awaitable[object] | object]


def capture(queue_work: Callable[[], object], calls: int = 1) -> torch.cuda.CUDAGraph:
    queue_work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        for _ in range(calls):
            queue_work()
    return graph


def marking() -> None:
    cases = [("a stream", stream, 0.5), ("the default stream", torch.cuda.default_stream(), 0.4)]
    for name, marked, limit in cases:
        names = {"mark": cuda_event.mark, "Event": torch.cuda.Event, "stream": marked}
        timers = [
            timeit.Timer(statement, globals=names)
            for statement in ["mark(stream)", "Event().record(stream)"]
        ]
        rounds = [[timer.timeit(2000) / 2000 * 1e9 for timer in timers] for _ in range(15)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        target = f"mark on {name}: at most {limit} of torch.cuda.Event"
        figure = f"{ours:.0f} ns ({ours / theirs:.2f})"
        verdict(ours <= limit * theirs, target, figure, f"torch {theirs:.0f}")


class Step:
    """A graph that keeps the GPU busy for about `seconds`."""

    def __init__(self, seconds: float, cycles_a_second: float) -> None:
        self.graph = capture(lambda: torch.cuda._sleep(round(seconds * cycles_a_second)))
        self.seconds = cuda_event.benchmark(
            self.graph, stream, time_limit=0.2, cold_l2=False
        ).median


class Cost(NamedTuple):
    """What a way to wait costs: the GPU's idle microseconds a step, and the share of a core."""

    idle: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.idle:.0f} µs idle, {self.cpu:.1%} of a core"


async def loop_cost(steps: Iterator[tuple[int, Step]], wait: Wait, awaited: bool) -> Cost:
    """Idle time is each period of the loop, less the length of its graph."""
    for count in [WARM_UP_STEPS, STEPS]:
        idle = []
        cpu_before = time.process_time()
        began = last = time.perf_counter()
        for key, step in itertools.islice(steps, count):
            step.graph.replay()
            waiting = wait(key)
            if awaited:
                await waiting  # type: ignore[misc]
            now = time.perf_counter()
            idle.append(now - last - step.seconds)
            last = now
    return Cost(statistics.median(idle) * 1e6, (time.process_time() - cpu_before) / (last - began))


def in_a_thread(_key: int) -> Awaitable[object]:
    event = torch.cuda.Event(blocking=True)
    event.record(stream)
    return asyncio.to_thread(event.synchronize)


async def by_polling(_key: int) -> None:
    event = torch.cuda.Event()
    event.record(stream)
    while not event.query():
        await asyncio.sleep(0.001)


def loop_costs(steps: list[Step], keyed: bool) -> dict[str, Cost]:
    """Run each way to wait in turn, and return the medians of its rounds."""

    def mark(key: int) -> cuda_event.Marker:
        return cuda_event.mark(stream, key if keyed else None)

    ways: dict[str, tuple[Wait, bool]] = {
        "synchronize()": (lambda _: stream.synchronize(), False),
        "wait()": (lambda key: mark(key).wait(), False),
        "await on asyncio": (mark, True),
        "await on uvloop": (mark, True),
        "to_thread on a blocking event": (in_a_thread, True),
        "polling with 1 ms sleeps": (by_polling, True),
    }
    chooser, numbered = random.Random(1), list(enumerate(steps))
    chosen = (chooser.choice(numbered) for _ in itertools.count())
    rounds: dict[str, list[Cost]] = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, (wait, awaited) in ways.items():
            work = loop_cost(chosen, wait, awaited)
            rounds[name].append(uvloop.run(work) if "uvloop" in name else asyncio.run(work))
    return {
        name: Cost(*map(statistics.median, zip(*costs, strict=True)))
        for name, costs in rounds.items()
    }


def waiting() -> None:
    cycles = 2_000_000
    seconds = cuda_event.benchmark(lambda: torch.cuda._sleep(cycles), stream, time_limit=0.3).median
    rows = {"5 ms replays": [0.005], "1, 2 or 4 ms at random, with keys": [0.001, 0.002, 0.004]}
    # The most µs beyond synchronize(), and the most CPU in each row.
    limits = {
        "wait()": (10, [0.15, 0.15]),
        "await on asyncio": (6, [0.147, 0.168]),
        "await on uvloop": (6, [0.133, 0.154]),
    }
    for index, (row, lengths) in enumerate(rows.items()):
        costs = loop_costs([Step(length, cycles / seconds) for length in lengths], len(lengths) > 1)
        spin = costs.pop("synchronize()")
        for name, (idle, cpu) in limits.items():
            cost = costs.pop(name)
            target = f"{name}, {row}: within {idle} µs of synchronize(), at most {cpu[index]:.1%}"
            met = cost.idle <= spin.idle + idle and cost.cpu <= cpu[index]
            verdict(met, target, str(cost), f"synchronize() {spin}")
        for name, cost in costs.items():
            note(f"{name}, {row}", str(cost))


def ctrl_c() -> None:
    # A shell starts background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sent, delays = [], []

    def interrupt() -> None:
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    torch.cuda._sleep(2_000_000_000)
    marker = cuda_event.mark(stream)
    for after in [0.005, 0.025, 0.045, 0.065, 0.085]:
        try:
            threading.Timer(after, interrupt).start()
            marker.wait()
        except KeyboardInterrupt:
            delays.append(1000 * (time.perf_counter() - sent[-1]))
    marker.wait()
    worst = max(delays)
    verdict(worst <= 100, "Ctrl-C ends a wait within 100 ms", f"{worst:.0f} ms", "the worst of 5")


def cupti_micros(graph: torch.cuda.CUDAGraph) -> float:
    """Return the median over replays of all the device's activities, for one captured call."""
    replays, activities = 9, [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities, acc_events=True) as profile:
        for _ in range(replays):
            graph.replay()
        torch.cuda.synchronize()
    on_device = [event for event in profile.events() if event.device_type.name == "CUDA"]
    on_device.sort(key=lambda event: event.time_range.start)
    times, each = [event.device_time for event in on_device], len(on_device) // replays
    totals = [sum(times[start : start + each]) for start in range(0, each * replays, each)]
    return float(statistics.median(totals)) / CALLS_IN_A_GRAPH


def accuracy() -> None:
    small, large = (torch.randn(size, device="cuda") for size in [1 << 20, 32 << 20])
    square = torch.randn(1024, 1024, device="cuda", dtype=torch.bfloat16)
    operations: dict[str, Callable[[], object]] = {
        "add, 1M floats": lambda: small + small,
        "add, 32M floats": lambda: large + large,
        "matmul, 1024 bf16": lambda: square @ square,
        "softmax, 1024 x 1024": lambda: square.softmax(-1),
    }
    graphs = {name: capture(operation, CALLS_IN_A_GRAPH) for name, operation in operations.items()}
    # CUPTI slows launches once it has started, so all of ours come first.
    ours = {
        name: 1e6 * cuda_event.benchmark(g, stream, repeats=CALLS_IN_A_GRAPH, time_limit=0.5).median
        for name, g in graphs.items()
    }
    for name, graph in graphs.items():
        cupti = cupti_micros(graph)
        met = abs(ours[name] - cupti) <= max(0.3, cupti / 100)
        target = f"benchmark of a graph, {name}: within 0.3 µs or 1% of CUPTI"
        verdict(met, target, f"{ours[name]:.2f} µs", f"CUPTI {cupti:.2f}")


if __name__ == "__main__":
    print("\n[python]")
    with torch.cuda.stream(stream):
        for section in [marking, waiting, ctrl_c, accuracy]:
            section()
