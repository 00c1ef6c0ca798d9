"""Benchmarks of PyTorch's kernels, captured through PyTorch."""

import pytest
import torch
from cuda.bindings import runtime

import cuda_event


@pytest.mark.parametrize(
    "make", [torch.cuda.Stream, torch.cuda.default_stream, torch.accelerator.current_stream]
)
def test_a_function_that_allocates_and_draws_numbers_is_captured(make):
    x, stream = torch.ones(1 << 22, device="cuda"), make()
    torch.cuda.synchronize()
    result = cuda_event.benchmark(
        lambda: x + torch.rand_like(x), stream, graph=True, time_limit=0.2
    )
    assert result.method == "Graph" and result.is_cold and 5e-6 < result.median < 200e-6


def test_a_comparisons_graphs_share_their_memory_and_replay_the_setup():
    x = torch.zeros(1 << 20, device="cuda")
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    functions = [lambda: x.add_(1) * 2, lambda: x.add_(1).sin().cos()]
    stream = torch.cuda.current_stream()
    found = cuda_event.compare(functions, stream, graph=True, setup=x.zero_, time_limit=0.3)
    assert found.ratios[0].verdict == "Slower"
    assert x.max().item() <= 1
    assert torch.cuda.memory_reserved() - before < 100 << 20


def test_an_exception_ends_the_capture():
    x, stream = torch.ones(8, device="cuda"), torch.cuda.current_stream()

    def fail_when_captured():
        x.add_(1)
        if torch.cuda.is_current_stream_capturing():
            raise KeyError

    with pytest.raises(KeyError):
        cuda_event.benchmark(fail_when_captured, stream, graph=True)
    assert torch.cuda.current_stream() == stream and x[0].item() == 2


def test_a_persisting_window_does_not_make_a_cold_figure_warm():
    rows, stream = torch.ones(4, 1 << 19, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()

    def measure():
        with torch.cuda.stream(stream):
            return cuda_event.benchmark(lambda: rows.sum(1), stream, time_limit=0.2)

    plain = measure()
    value = runtime.cudaStreamAttrValue()
    value.accessPolicyWindow.base_ptr = rows.data_ptr()
    value.accessPolicyWindow.num_bytes = rows.nbytes
    value.accessPolicyWindow.hitRatio = 1.0
    value.accessPolicyWindow.hitProp = runtime.cudaAccessProperty.cudaAccessPropertyPersisting
    window = runtime.cudaStreamAttrID.cudaLaunchAttributeAccessPolicyWindow
    assert runtime.cudaStreamSetAttribute(stream.cuda_stream, window, value) == (0,)
    try:
        persisting = measure()
    finally:
        value.accessPolicyWindow.num_bytes = 0
        runtime.cudaStreamSetAttribute(stream.cuda_stream, window, value)
        runtime.cudaCtxResetPersistingL2Cache()
    assert plain.median > 1.15 * plain.warm_median
    assert persisting.median > (plain.median + plain.warm_median) / 2
