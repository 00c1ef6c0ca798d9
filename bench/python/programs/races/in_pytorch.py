"""Races in PyTorch."""

import torch
from rounds import CYCLES, IS_MENDED, do_host_work, run

main, side = torch.cuda.current_stream(), torch.cuda.Stream()
data, result, scratch = (torch.zeros(256, dtype=torch.int32, device="cuda") for _ in range(3))
pinned = torch.zeros(256, dtype=torch.int32, pin_memory=True)
on_host = pinned.numpy()


def last_result() -> int:
    torch.cuda.synchronize()
    return int(result[0].item())


def missing_wait(value: int) -> int:
    with torch.cuda.stream(side):
        scratch.neg_()
        data.fill_(value)  # unawaited: missing_wait
        scratch.neg_()
    if IS_MENDED:
        main.wait_stream(side)
    torch.cuda._sleep(CYCLES)
    torch.abs(data, out=result)
    return last_result()


def missing_record_stream(value: int) -> int:
    temporary = torch.full_like(data, value)
    side.wait_stream(main)
    with torch.cuda.stream(side):
        torch.abs(temporary, out=result)  # unawaited: missing_record_stream
    if IS_MENDED:
        temporary.record_stream(side)
    del temporary
    torch.cuda._sleep(CYCLES)
    torch.full_like(data, 1000)
    return last_result()


def overwritten_input(value: int) -> int:
    data.fill_(value)
    side.wait_stream(main)
    torch.abs(data, out=result)  # unawaited: overwritten_input
    if IS_MENDED:
        side.wait_stream(main)
    with torch.cuda.stream(side):
        torch.cuda._sleep(CYCLES)
        data.copy_(pinned, non_blocking=True)
    return last_result()


def early_read(value: int) -> int:
    data.fill_(value)
    too_early = main.record_event()
    pinned.copy_(data, non_blocking=True)  # unawaited: early_read
    (main if IS_MENDED else too_early).synchronize()
    do_host_work()
    return int(on_host[0])


def early_reuse(value: int) -> int:
    on_host[0] = value
    too_early = main.record_event()
    result.copy_(pinned, non_blocking=True)  # unawaited: early_reuse
    (main if IS_MENDED else too_early).synchronize()
    do_host_work()
    on_host[0] = 0
    return last_result()


graph = torch.cuda.CUDAGraph()


def missing_edge(value: int) -> int:
    if value == 0:
        with torch.cuda.graph(graph):
            origin = torch.cuda.current_stream()
            side.wait_stream(origin)
            with torch.cuda.stream(side):
                torch.abs(scratch, out=data)  # unawaited: missing_edge
            if IS_MENDED:
                origin.wait_stream(side)
            torch.cuda._sleep(CYCLES)
            torch.abs(data, out=result)
            origin.wait_stream(side)
    scratch.fill_(value)
    graph.replay()
    return last_result()


run(
    [missing_wait, missing_record_stream, overwritten_input, early_read, early_reuse, missing_edge],
    torch.cuda.synchronize,
)
