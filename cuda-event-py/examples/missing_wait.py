"""Reads a batch without waiting for the stream that fills it. It nearly always passes even so."""

import cupy

loader = cupy.cuda.Stream(non_blocking=True)
batch, state = cupy.zeros(256, "float32"), cupy.zeros(1 << 26, "float32")
cupy.cuda.Device().synchronize()

for step in range(1, 9):
    with loader:
        batch.fill(step)
    # The cure is `cupy.cuda.Stream.null.wait_event(loader.record())`.
    state += 1
    assert batch.get()[0] == step, "the batch is stale"
