"""The `kernels` section: the benchmark's defaults on PyTorch's and Triton's kernels."""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
import triton.testing
from torch.profiler import ProfilerActivity

import cuda_event.torch
from lines import verdict

Work = Callable[[], object]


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


def run_length() -> None:
    x = torch.ones(1 << 22, device="cuda")
    work = functools.partial(torch.neg, x, out=torch.empty_like(x))

    def seconds(measure: Work) -> float:
        began = time.perf_counter()
        measure()
        return time.perf_counter() - began

    ours = functools.partial(cuda_event.benchmark, work, torch.cuda.current_stream())
    theirs = functools.partial(triton.testing.do_bench, work)
    rounds = [(seconds(ours), seconds(theirs)) for _ in range(5)]
    our_time, their_time = map(statistics.median, zip(*rounds, strict=True))
    target = f"a default run of a {ours().median * 1e6:.0f} µs kernel: at most 3 times do_bench's"
    verdict(our_time <= 3 * their_time, target, f"{our_time:.3f} s", f"{their_time:.3f} s")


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


def autotuning() -> None:
    size = 2048
    a, b, c = torch.randn(3, size, size, device="cuda", dtype=torch.bfloat16)
    tiles = [(64, 64), (64, 128), (128, 64), (128, 128), (128, 256)]
    tiled = [triton.Config({"m": m, "n": n}, num_warps=warps) for m, n in tiles for warps in (4, 8)]
    cases: list[tuple[Any, Any, tuple[object, ...], list[Any]]] = [
        (matmul, lambda it: (size // it["m"], size // it["n"]), (a, b, c, size), tiled),
        (softmax, (size,), (a, c, size), [triton.Config({}, num_warps=1 << it) for it in range(5)]),
    ]
    picks = []
    for kernel, grid, args, configs in cases:
        tuned = triton.autotune(configs, key=[], do_bench=cuda_event.torch.do_bench)(kernel)
        tuned[grid](*args)
        picks.append(configs.index(tuned.best_config))
    # CUPTI slows launches once it has started, so all the tuning comes first.
    for (kernel, grid, args, configs), pick in zip(cases, picks, strict=True):
        works = (functools.partial(kernel[grid], *args, **it.all_kwargs()) for it in configs)
        times = [cupti_cold(work, kernel.__name__) for work in works]
        target = f"Triton's autotuner on a {kernel.__name__}: picks within 2% of CUPTI's best"
        found = f"{times[pick]:.2f} µs", f"{min(times):.2f} to {max(times):.2f}"
        verdict(times[pick] <= 1.02 * min(times), target, *found)


if __name__ == "__main__":
    print("\n[kernels]")
    for section in (bandwidth, run_length, autotuning):
        section()
