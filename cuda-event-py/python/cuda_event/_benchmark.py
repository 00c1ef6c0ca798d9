"""Measuring and comparing functions."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Protocol, TypeAlias

from ._errors import Error
from ._native import Comparison, Measurement, measure, measure_in_turn
from ._streams import StreamLike, is_pytorchs

Function: TypeAlias = Callable[[], object]


class _Graph(Protocol):
    def replay(self) -> object: ...


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    setup: Function | None
    repeats: int = 1
    bytes: int | None = None
    flops: int | None = None
    time_limit: float | timedelta | None
    cold_l2: bool | None = None
    check_other_streams: bool | None = None
    tuning: float | None = None
    strict: bool
    device: object
    capture: tuple[Function, Callable[[], Function]] | None = None


def benchmark(
    fn: Function | _Graph,
    stream: StreamLike,
    *,
    graph: bool = False,
    setup: Function | None = None,
    repeats: int = 1,
    bytes: float | None = None,
    flops: float | None = None,
    time_limit: float | timedelta | None = None,
    cold_l2: bool | None = None,
    check_other_streams: bool | None = None,
    strict: bool = True,
    device: object = None,
) -> Measurement:
    """Measure the device time of the work that one call of `fn` queues in `stream`.

    The L2 cache is emptied before each call, and the result has the warm figure too. With
    `cold_l2=False` only the warm one is measured. `setup` runs before each call, and is not timed.
    Sampling ends when the noise has settled, or after `time_limit` seconds (5 by default).
    Give the `bytes` that one call moves, or the `flops` that it does, to get a throughput.

    With `graph=True`, the calls are captured through PyTorch, which leaves out the microsecond
    between launches. `fn` may also be a graph of your own with a `replay` method: give its number of
    calls as `repeats`, and the figure is then warm.

    Work that `fn` leaves on another stream, or other work that disturbs the samples, raises `Error`
    of kind "Unreliable". With `strict=False` that is only a `RuntimeWarning`. The check for such work
    waits for every stream, and `check_other_streams=False` turns it off. Ctrl-C takes effect at the
    next call of `fn`.
    """
    function = _function_of(fn)
    options = Options(
        setup=setup,
        repeats=repeats,
        bytes=_count("bytes", bytes),
        flops=_count("flops", flops),
        time_limit=time_limit,
        cold_l2=cold_l2,
        check_other_streams=check_other_streams,
        strict=strict,
        device=device,
    )
    return run(function, stream, options, graph=graph)


def run(function: Function, stream: StreamLike, options: Options, *, graph: bool) -> Measurement:
    with _prepared([function], stream, options, graph=graph) as prepared:
        result = measure(function, *prepared)
    _warn([result], stacklevel=4)
    return result


def compare(
    fns: Sequence[Function | _Graph],
    stream: StreamLike,
    *,
    graph: bool = False,
    setup: Function | None = None,
    repeats: int = 1,
    bytes: float | None = None,
    flops: float | None = None,
    time_limit: float | timedelta | None = None,
    cold_l2: bool | None = None,
    check_other_streams: bool | None = None,
    strict: bool = True,
    device: object = None,
) -> Comparison:
    """Measure two or more functions or graphs in turn, and compare each with the first.

    The options are those of `benchmark`.
    """
    functions = [_function_of(fn) for fn in fns]
    options = Options(
        setup=setup,
        repeats=repeats,
        bytes=_count("bytes", bytes),
        flops=_count("flops", flops),
        time_limit=time_limit,
        cold_l2=cold_l2,
        check_other_streams=check_other_streams,
        strict=strict,
        device=device,
    )
    with _prepared(functions, stream, options, graph=graph) as prepared:
        result = measure_in_turn(functions, *prepared)
    _warn(result.measurements, stacklevel=3)
    return result


def _count(name: str, given: float | None) -> int | None:
    """People write a count as `2e9` too."""
    if given is None:
        return None
    if not hasattr(given, "__float__"):
        raise TypeError(f"{name} is a number for one call, not {given!r}")
    if not 0 <= float(given) < 2**64:
        raise ValueError(f"{name} is a number from 0 to 2**64 for one call, not {given!r}")
    return int(given)


def _function_of(work: Function | _Graph) -> Function:
    function = work if callable(work) else getattr(work, "replay", None)
    if function is None:
        raise TypeError(f"expected a function, or a graph with replay(), not {type(work)}")
    return function


@contextlib.contextmanager
def _prepared(
    functions: list[Function], stream: StreamLike, options: Options, *, graph: bool
) -> Iterator[tuple[StreamLike, Options]]:
    if not graph:
        yield stream, options
        return
    if not is_pytorchs(stream):
        advice = (
            "graph=True needs one of PyTorch's streams, since only a library can capture its own "
            "allocations; capture the calls yourself, and give their number as repeats"
        )
        raise Error(f"benchmark failed: {advice}", "Unsupported", "benchmark", None)
    from .torch._capture import Capturer, capturable

    with capturable(stream) as captured_stream:
        # Libraries compile, tune and allocate in their first call, which a capture does not allow.
        for function in functions:
            if options.setup is not None:
                options.setup()
            function()
        capturer = Capturer()
        yield captured_stream, dataclasses.replace(options, capture=(capturer.begin, capturer.end))


def _warn(results: Iterable[Measurement], stacklevel: int) -> None:
    """Someone who reads only the median should still learn that it is in doubt."""
    for result in results:
        for warning in result.warnings:
            warnings.warn(warning, RuntimeWarning, stacklevel=stacklevel)
