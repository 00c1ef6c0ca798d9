"""`do_bench` takes and returns what Triton's does."""

import pytest
import torch

import cuda_event
import driver
from cuda_event.torch import do_bench
from models import HAS_GPU, current_stream


def test_each_mode_has_tritons_shape_in_milliseconds():
    stream = current_stream()

    def measure(**options):
        return do_bench(lambda: stream.spin(200e-6), 1, 30, **options)

    assert measure(return_mode="median") == pytest.approx(0.2, rel=0.05)
    assert isinstance(measure(), float) and isinstance(measure(quantiles=[0.5]), float)
    middle, low, high = measure(quantiles=(0.5, 0.2, 0.8))
    assert low <= middle <= high and middle == pytest.approx(0.2, rel=0.05)
    assert len(measure(return_mode="all")) > 1
    with pytest.raises(ValueError, match="median"):
        measure(return_mode="mode")
    with pytest.raises(ValueError, match="0 to 1"):
        measure(quantiles=[50])


def test_warmup_and_rep_are_only_limits():
    stream = current_stream()
    samples = do_bench(lambda: stream.spin(200e-6), warmup=5000, rep=5000, return_mode="all")
    # A real device has noise, and may be shared. The whole limit would give thousands.
    assert len(samples) <= (600 if HAS_GPU else 8)


def test_gradients_are_cleared_before_each_call():
    stream, x, grads = current_stream(), torch.ones(1, requires_grad=True), []

    def work():
        stream.spin(50e-6)
        grads.append(x.grad)
        x.grad = torch.ones(1)

    do_bench(work, warmup=0, rep=10, grad_to_none=[x])
    assert len(grads) > 10 and set(grads) == {None}


def test_a_figure_that_is_known_to_be_wrong_is_refused_unless_asked_for():
    stream, side = current_stream(), driver.Stream()

    def on_both():
        side.spin(200e-6)
        stream.spin(20e-6)

    with pytest.raises(cuda_event.Error, match="another stream"):
        do_bench(on_both, warmup=0, rep=10)
    with pytest.warns(RuntimeWarning, match="another stream") as caught:
        assert do_bench(on_both, warmup=0, rep=10, strict=False) < 0.2
    assert caught[0].filename == __file__
