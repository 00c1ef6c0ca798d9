"""The `spans` section: what scopes cost and read in graphs of PyTorch's kernels."""

import statistics
from collections.abc import Callable

import torch

import cuda_event
from lines import verdict

CALLS = 64
Work = Callable[[], object]


def capture(work: Work, profiler: cuda_event.Profiler | None = None) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        track = profiler and profiler.track("graph", torch.cuda.current_stream())
        for _ in range(CALLS):
            if track:
                with track.scope("kernel"):
                    work()
            else:
                work()
    return graph


def micros_a_call(*graphs: torch.cuda.CUDAGraph) -> list[float]:
    """Time the graphs in turn, each behind a replay of its own so that the device is never idle."""
    rounds = []
    for _ in range(15):
        timers = []
        for graph in graphs:
            graph.replay()
            with cuda_event.Timer(torch.cuda.current_stream()) as timer:
                graph.replay()
            timers.append(timer)
        rounds.append([timer.wait_elapsed() * 1e6 / CALLS for timer in timers])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def kernels() -> dict[str, Work]:
    def on(size: tuple[int, ...], operation: Callable[[torch.Tensor], object]) -> Work:
        tensor = torch.randn(size, device="cuda", dtype=torch.bfloat16)
        operation(tensor)
        return lambda: operation(tensor)

    return {
        "add, 2M": on((1 << 21,), lambda x: x + x),
        "add, 16M": on((1 << 24,), lambda x: x + x),
        "add, 128M": on((1 << 27,), lambda x: x + x),
        "GELU, 4M": on((1 << 22,), torch.nn.functional.gelu),
        "softmax, 1024 by 1024": on((1024, 1024), lambda x: x.softmax(-1)),
        "layer norm, 4096 by 4096": on((4096, 4096), lambda x: torch.layer_norm(x, [4096])),
        "row sums, 4096 by 4096": on((4096, 4096), lambda x: x.sum(-1)),
        "matmul, 256": on((256, 256), lambda x: x @ x),
        "matmul, 1024": on((1024, 1024), lambda x: x @ x),
        "8 rows by 8192 squared": on((8192, 8192), lambda x: x[:8] @ x),
    }


def main() -> None:
    print("\n[spans]")
    works = kernels()
    plain = {name: capture(work) for name, work in works.items()}
    unscoped = plain["add, 2M"]
    (before,) = micros_a_call(unscoped)
    profiler, added = cuda_event.Profiler(), []
    for name, work in works.items():
        without, scoped = micros_a_call(plain[name], capture(work, profiler))
        added.append(scoped - without)
        reads = profiler.drain().summary[0].percentile(50) * 1e6
        verdict(
            abs(reads - without) <= 0.3 + 0.03 * without,
            f"{name}, in a scope: reads within 0.3 µs plus 3% of its time with none",
            f"{reads:.2f} µs, and adds {added[-1]:.2f}",
            f"{without:.2f} µs",
        )
    typical = statistics.median(added)
    target = (
        "scopes that follow each other in a graph of PyTorch's kernels: each adds at most 1.3 µs"
    )
    verdict(typical <= 1.3, target, f"{typical:.2f} µs", f"{min(added):.2f} to {max(added):.2f}")
    (after,) = micros_a_call(unscoped)
    target = "a graph with no scopes, after profiling others: within 0.5% of its time before"
    verdict(after <= 1.005 * before, target, f"{after:.3f} µs a kernel", f"{before:.3f}")


if __name__ == "__main__":
    main()
