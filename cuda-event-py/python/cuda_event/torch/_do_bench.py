"""A stand-in for `triton.testing.do_bench`."""

import statistics
from collections.abc import Callable, Iterable, Sequence

import torch

from .._benchmark import Options, run
from . import _device

_MODES: dict[str, Callable[[list[float]], float | list[float]]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "all": list,
}


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[torch.Tensor] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
    *,
    graph: bool = False,
    strict: bool = True,
) -> float | list[float]:
    """Return the milliseconds of one call of `fn` on the current stream, with a cold L2 cache.

    The arguments and the result are those of `triton.testing.do_bench`. `warmup` and `rep` are limits,
    in milliseconds: the warm-up ends once the device's clock is up, and sampling once the median is
    known within 1% or 0.15 µs. Each sample is the mean of a batch of calls. With `graph=True` the
    calls are captured, which leaves out the microsecond between launches.

    A figure that is known to be wrong raises `Error`, as in `benchmark`. With `strict=False` it is
    returned, with a `RuntimeWarning`.
    """
    if return_mode not in _MODES:
        raise ValueError(f"return_mode is one of {', '.join(_MODES)}, not {return_mode!r}")
    if quantiles is not None and not all(0 <= share <= 1 for share in quantiles):
        raise ValueError(f"quantiles are from 0 to 1, not {quantiles}")
    tensors = list(grad_to_none or ())

    def clear_gradients() -> None:
        for tensor in tensors:
            tensor.grad = None

    device = _device.current_index()
    stream = _device.current_stream(device)
    # The first call may compile for seconds, which should come before the looks for other work.
    fn()
    options = Options(
        setup=clear_gradients,
        time_limit=rep / 1e3,
        tuning=warmup / 1e3,
        strict=strict,
        device=device,
    )
    result = run(fn, stream, options, graph=graph)
    times = [1e3 * seconds for seconds in result.device_times]
    if quantiles is None:
        return _MODES[return_mode](times)
    found = [_quantile(times, share) for share in quantiles]
    return found[0] if len(found) == 1 else found


def _quantile(ordered: list[float], share: float) -> float:
    index, fraction = divmod(share * (len(ordered) - 1), 1)
    low, high = ordered[int(index)], ordered[min(int(index) + 1, len(ordered) - 1)]
    return low + fraction * (high - low)
