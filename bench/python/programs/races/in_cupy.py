"""Races in CuPy."""

import cupy
import cupyx
from rounds import CYCLES, IS_MENDED, do_host_work, run

side = cupy.cuda.Stream(non_blocking=True)
data, result = cupy.zeros(256, "int32"), cupy.zeros(256, "int32")
pinned = cupyx.zeros_pinned(256, "int32")
slow_copy = cupy.ElementwiseKernel(
    "raw int32 source",
    "int32 copied",
    f"for (long long began = clock64(); clock64() - began < {CYCLES};) {{}}"
    "copied = *(volatile const int *)&source[i];",
    "slow_copy",
)


def non_blocking_stream(value: int) -> int:
    with side:
        data.fill(value)  # unawaited: non_blocking_stream
    if IS_MENDED:
        cupy.cuda.Stream.null.wait_event(side.record())
    slow_copy(data, result)
    return int(result[0])


def early_get(value: int) -> int:
    with side:
        data.fill(value)
        too_early = side.record()
        data.get(out=pinned, blocking=False)  # unawaited: early_get
    (side if IS_MENDED else too_early).synchronize()
    do_host_work()
    return int(pinned[0])


run([non_blocking_stream, early_get], cupy.cuda.Device().synchronize)
