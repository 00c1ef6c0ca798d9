"""Plants hangs or faults at random lines of a step, and says which before each.

Usage: planted.py PyTorch|Triton|CuPy hangs|faults SEED COUNT
"""

import contextlib
import itertools
import os
import random
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

LINES = 120
HANG_NANOSECONDS = 450_000_000
KINDS = ["address", "assertion", "trap", "misaligned"]
HOSTS = ["waiting", "launching", "asleep"]
Launch = Callable[[], object]


class Library(NamedTuple):
    innocents: Sequence[Launch]
    # Each takes whether to do its harm.
    harms: dict[str, Callable[[bool], object]]
    new_stream: Callable[[], Any]
    entered: Callable[[Any], contextlib.AbstractContextManager[object]]
    join: Callable[[Any, Any], object]
    synchronize: Launch


def on_torchs_streams(
    innocents: Sequence[Launch], harms: dict[str, Callable[[bool], object]]
) -> Library:
    cuda = torch.cuda
    join = cuda.Stream.wait_stream
    return Library(innocents, harms, cuda.Stream, cuda.stream, join, cuda.synchronize)


def at_address(address: int) -> "torch.Tensor":
    storage = torch._C._construct_storage_from_data_pointer(address, torch.device("cuda:0"), 1024)
    return torch.empty(0, device="cuda").set_(storage)


def pytorch() -> Library:
    x = torch.randn(512, 512, device="cuda")
    indices = [torch.full([8], index, device="cuda") for index in [0, 1 << 20]]
    nowhere, misaligned = at_address(x.data_ptr() + (1 << 44)), at_address(x.data_ptr() + 1)
    source = 'template <typename T> T trap(T x, T harm) { if (harm) asm("trap;"); return x; }'
    trap = torch.cuda.jiterator._create_jit_fn(source, harm=0.0)
    functional = torch.nn.functional
    innocents: list[Launch] = [lambda: x @ x, lambda: x + 1, lambda: x.softmax(1), x.sum]
    harms: dict[str, Callable[[bool], object]] = {
        "hang": lambda harm: torch.cuda._sleep(2 * HANG_NANOSECONDS * harm),
        "address": lambda harm: (nowhere if harm else x).neg(),
        "assertion": lambda harm: functional.embedding(indices[harm], x),
        "trap": lambda harm: trap(x, harm=float(harm)),
        "misaligned": lambda harm: (misaligned if harm else x).abs(),
    }
    return on_torchs_streams(innocents, harms)


def in_triton() -> Library:
    x = torch.zeros(1024, device="cuda")

    def launch(kind: int) -> Callable[[bool], object]:
        return lambda harm: misbehave[(4,)](x, kind * harm, HANG_NANOSECONDS)

    harms = {name: launch(kind) for kind, name in enumerate(["hang", *KINDS], 1)}
    return on_torchs_streams([lambda: harms["hang"](False), lambda: x + 1], harms)


def in_cupy() -> Library:
    source = """extern "C" __global__ void spin(long long nanoseconds) {
        for (long long began = clock64(); clock64() - began < 2 * nanoseconds;);
    }"""
    spin, x = cupy.RawKernel(source, "spin"), cupy.ones((256, 256), cupy.float32)

    def hang(harm: bool) -> None:
        spin((1,), (1,), (cupy.int64(HANG_NANOSECONDS * harm),))

    def join(stream: "cupy.cuda.Stream", other: "cupy.cuda.Stream") -> None:
        stream.wait_event(other.record())

    innocents: list[Launch] = [lambda: x + 1, lambda: x @ x, lambda: hang(False)]
    cuda = cupy.cuda
    device = cuda.Device()
    return Library(innocents, {"hang": hang}, cuda.Stream, lambda it: it, join, device.synchronize)


def run_step(library: Library, streams: list[Any], harm: Launch, title: str) -> None:
    """Each launch has a line of its own, in a file that reports call step.py."""
    launches = [random.choice(library.innocents) for _ in range(LINES)]
    planted = random.randrange(LINES)
    launches[planted] = harm
    used = random.choices(streams, k=LINES // 10)

    def in_stream(index: int) -> contextlib.AbstractContextManager[object]:
        if index % 10 == 0 and random.random() < 0.5:
            library.join(used[index // 10], random.choice(streams))
        return library.entered(used[index // 10])

    lines = (f"with in_stream({index}): launches[{index}]()\n" for index in range(LINES))
    os.write(2, f"planted: step.py:{planted + 1} {title}\n".encode())
    exec(compile("".join(lines), "step.py", "exec"), {"in_stream": in_stream, "launches": launches})


def start(make: Callable[[], Library], harm: str, count: int) -> tuple[Library, list[Any]]:
    """Loading a kernel waits for the device, so each runs once in each stream beforehand."""
    library = make()
    streams = [library.new_stream() for _ in range(count)]
    for stream in streams:
        with library.entered(stream):
            for launch in library.innocents:
                launch()
            library.harms[harm](False)
    library.synchronize()
    return library, streams


def plant_hangs(make: Callable[[], Library], count: int) -> None:
    library, streams = start(make, "hang", 3)
    for used in itertools.islice(itertools.cycle([streams[:1], streams]), count):
        run_step(library, used, lambda: library.harms["hang"](True), f"{len(used)} streams")
        library.synchronize()


def plant_fault(make: Callable[[], Library], kind: str, host: str) -> None:
    library, streams = start(make, kind, 1)
    run_step(library, streams, lambda: library.harms[kind](True), f"{kind}, {host}")
    with library.entered(streams[0]):
        for _ in range(200_000 if host == "launching" else 0):
            random.choice(library.innocents)()
    time.sleep(0.3 if host == "asleep" else 0)
    library.synchronize()


def plant_faults(make: Callable[[], Library], count: int) -> None:
    """A fault ends a process's use of the device, so each is in a child."""
    ways = list(itertools.product(KINDS, HOSTS))
    random.shuffle(ways)
    for kind, host in itertools.islice(itertools.cycle(ways), count):
        seed = random.random()
        if os.fork() == 0:
            random.seed(seed)
            try:
                plant_fault(make, kind, host)
            except RuntimeError as error:
                os.write(2, f"error: {str(error)[:100]!r}\n".encode())
            os._exit(0)
        os.wait()


name, trouble, seed, count = sys.argv[1:]
if name == "CuPy":
    import cupy
else:
    import torch
if name == "Triton":
    from misbehaving import misbehave
random.seed(seed)
plant = plant_hangs if trouble == "hangs" else plant_faults
plant({"PyTorch": pytorch, "Triton": in_triton, "CuPy": in_cupy}[name], int(count))
