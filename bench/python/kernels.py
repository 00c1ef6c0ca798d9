"""The `kernels` section: the benchmark's defaults on PyTorch's and Triton's kernels."""

import functools
import statistics
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
import triton.testing
from torch.profiler import ProfilerActivity

import cuda_event.torch
from lines import verdict

Work = Callable[[], object]
DO_BENCHES: list[Callable[..., Any]] = [cuda_event.torch.do_bench, triton.testing.do_bench]
every_sample = functools.partial(DO_BENCHES[0], return_mode="all")


@triton.jit  # type: ignore[untyped-decorator]
def matmul(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, size: tl.constexpr, m: tl.constexpr, n: tl.constexpr
) -> None:
    rows = tl.program_id(0) * m + tl.arange(0, m)
    columns = tl.program_id(1) * n + tl.arange(0, n)
    total = tl.zeros((m, n), tl.float32)
    for start in range(0, size, 64):
        inner = start + tl.arange(0, 64)
        left = tl.load(a + rows[:, None] * size + inner[None, :])
        total = tl.dot(left, tl.load(b + inner[:, None] * size + columns[None, :]), total)
    tl.store(c + rows[:, None] * size + columns[None, :], total.to(tl.bfloat16))


@triton.jit  # type: ignore[untyped-decorator]
def softmax(x: tl.tensor, y: tl.tensor, size: tl.constexpr) -> None:
    places = tl.program_id(0) * size + tl.arange(0, size)
    row = tl.load(x + places).to(tl.float32)
    powers = tl.exp(row - tl.max(row))
    tl.store(y + places, (powers / tl.sum(powers)).to(tl.bfloat16))


def bandwidth() -> None:
    card = torch.cuda.get_device_properties()
    limit = 2 * card.memory_clock_rate * 1e3 * card.memory_bus_width / 8
    rates = []
    for moved in (1 << power for power in range(20, 31)):
        x = torch.ones(2, moved // 8, device="cuda")
        for work in (functools.partial(torch.neg, x[0], out=x[1]), x.sum, x.zero_):
            rates.append(
                moved
                / cuda_event.benchmark(work, torch.cuda.current_stream(), time_limit=0.05).median
            )
    target = "kernels that copy, read or write 1 MB to 1 GB: never above the memory's bandwidth"
    verdict(
        max(rates) <= limit, target, f"{max(rates) / 1e9:.0f} GB/s at most", f"{limit / 1e9:.0f}"
    )


def median_seconds(*works: Work, rounds: int = 5) -> list[float]:
    times = [[timeit.timeit(work, number=1) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def run_length() -> None:
    x = torch.ones(1 << 22, device="cuda")
    work = functools.partial(torch.neg, x, out=torch.empty_like(x))
    ours = functools.partial(cuda_event.benchmark, work, torch.cuda.current_stream())
    our_time, their_time = median_seconds(ours, functools.partial(triton.testing.do_bench, work))
    target = f"a default run of a {ours().median * 1e6:.0f} µs kernel: at most 3 times do_bench's"
    verdict(our_time <= 3 * their_time, target, f"{our_time:.3f} s", f"{their_time:.3f} s")

    def waiting() -> None:
        work()
        torch.cuda.synchronize()

    our_time, their_time = median_seconds(*(functools.partial(it, waiting) for it in DO_BENCHES))
    target = "do_bench of a function that waits for the device: no longer than Triton's"
    verdict(our_time <= their_time, target, f"{our_time:.3f} s", f"{their_time:.3f} s")


def stopping_early() -> None:
    for floats in (1 << 10, 1 << 20, 1 << 22, 1 << 26):
        x = torch.ones(floats, device="cuda")
        work = functools.partial(torch.neg, x, out=torch.empty_like(x))
        full = 1e6 * cuda_event.benchmark(work, torch.cuda.current_stream()).median
        quick = [1e3 * statistics.median(every_sample(work)) for _ in range(5)]
        met = all(abs(micros - full) <= max(0.3, 0.02 * full) for micros in quick)
        target = f"do_bench on {floats} floats, 5 times: within 0.3 µs or 2% of benchmark"
        verdict(met, target, f"{min(quick):.2f} to {max(quick):.2f} µs", f"{full:.2f}")


def cupti_cold(work: Work, name: str) -> float:
    flushed = torch.empty(
        2 * torch.cuda.get_device_properties().L2_cache_size, device="cuda", dtype=torch.int8
    )
    with torch.profiler.profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profile:
        for _ in range(100):
            flushed.zero_()
            work()
        torch.cuda.synchronize()
    return float(statistics.median(it.device_time for it in profile.events() if it.name == name))


class Case(NamedTuple):
    kernel: Any
    grid: Any
    args: tuple[object, ...]
    configs: list[Any]

    def launches(self) -> list[Work]:
        launch = self.kernel[self.grid]
        return [functools.partial(launch, *self.args, **it.all_kwargs()) for it in self.configs]

    def tune(self, do_bench: Callable[..., Any]) -> tuple[float, int]:
        """Return the seconds that the autotuner took, and the place of its choice."""
        tuned = triton.autotune(self.configs, key=[], do_bench=do_bench)(self.kernel)
        seconds = timeit.timeit(lambda: tuned[self.grid](*self.args), number=1)
        return seconds, self.configs.index(tuned.best_config)


def tuning_cases() -> list[Case]:
    size = 2048
    a, b, c = torch.randn(3, size, size, device="cuda", dtype=torch.bfloat16)
    tiles = [(64, 64), (64, 128), (128, 64), (128, 128), (128, 256)]
    tiled = [triton.Config({"m": m, "n": n}, num_warps=warps) for m, n in tiles for warps in (4, 8)]
    by_warps = [triton.Config({}, num_warps=1 << it) for it in range(5)]
    return [
        Case(matmul, lambda it: (size // it["m"], size // it["n"]), (a, b, c, size), tiled),
        Case(softmax, (size,), (a, c, size), by_warps),
    ]


def autotuning() -> None:
    cases, picks = tuning_cases(), []
    for case in cases:
        # Compiling takes as long with either, so it is left out.
        for launch in case.launches():
            launch()
        (ours, our_pick), (theirs, their_pick) = map(case.tune, DO_BENCHES)
        target = f"Triton's autotuner on a {case.kernel.__name__}: at most half as long as its own"
        verdict(
            ours <= theirs / 2, target, f"{ours:.3f} s ({ours / theirs:.2f})", f"{theirs:.3f} s"
        )
        picks.append((our_pick, their_pick))
    # CUPTI slows launches once it has started, so all the tuning comes first.
    for case, (pick, their_pick) in zip(cases, picks, strict=True):
        times = [cupti_cold(launch, case.kernel.__name__) for launch in case.launches()]
        target = f"Triton's autotuner on a {case.kernel.__name__}: picks within 2% of CUPTI's best"
        others = f"{min(times):.2f} to {max(times):.2f}; Triton's own pick {times[their_pick]:.2f}"
        verdict(times[pick] <= 1.02 * min(times), target, f"{times[pick]:.2f} µs", others)


if __name__ == "__main__":
    print("\n[kernels]")
    for section in (bandwidth, run_length, stopping_early, autotuning):
        section()
