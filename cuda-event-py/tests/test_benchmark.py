"""Measuring and comparing."""

import itertools
from types import SimpleNamespace
from typing import Any

import pytest

from cuda_event import benchmark, compare, mark
from driver import PATIENCE, Stream, stale_handles
from helpers import raises


def test_a_function_is_measured(stream: Stream) -> None:
    result = benchmark(lambda: stream.spin(200e-6), stream, time_limit=0.2)
    assert result.median == pytest.approx(200e-6, rel=0.05)
    assert result.device_times[0] <= result.median <= result.device_times[-1]
    assert (result.method, result.warnings) == ("Held", [])
    assert result.is_cold and result.warm_median == pytest.approx(200e-6, rel=0.05)
    assert "µs cold" in str(result) and "µs warm" in str(result)


def test_bytes_and_flops_give_throughputs(stream):
    def work():
        stream.spin(200e-6)

    result = benchmark(work, stream, bytes=1 << 20, flops=2e9, time_limit=0)
    assert result.bytes_per_second == pytest.approx((1 << 20) / result.median)
    assert result.flops_per_second == pytest.approx(2e9 / result.median)
    assert f"GB/s, {result.flops_per_second / 1e12:.2f} TFLOP/s" in str(result)
    for found in compare([work, work], stream, flops=1000, time_limit=0).measurements:
        assert found.bytes_per_second is None and "GFLOP/s" in str(found)


@pytest.mark.parametrize("name", ["bytes", "flops"])
def test_a_count_that_makes_no_sense_is_named(stream, name):
    for count in [-1, float("nan"), float("inf"), 2**64]:
        with pytest.raises(ValueError, match=name):
            benchmark(print, stream, **{name: count})
    with pytest.raises(TypeError, match=name):
        benchmark(print, stream, **{name: "4 MB"})


def test_setup_runs_before_each_call_and_is_not_timed(stream):
    calls = []

    def setup():
        calls.append("setup")
        stream.spin(500e-6)

    def work():
        assert calls.pop() == "setup"
        calls.clear()
        stream.spin(100e-6)

    result = benchmark(work, stream, setup=setup, time_limit=0.2, cold_l2=False)
    assert not result.is_cold and result.median == pytest.approx(100e-6, rel=0.05)


def test_work_left_on_another_stream_is_refused_unless_that_is_turned_off(stream):
    side = Stream()

    def on_both():
        side.spin(300e-6), stream.spin(20e-6)

    with raises("Unreliable", "another stream"):
        benchmark(on_both, stream)
    with raises("Unreliable", "another stream"):
        compare([lambda: stream.spin(320e-6), on_both], stream)
    with pytest.warns(RuntimeWarning, match="another stream") as caught:
        benchmark(on_both, stream, strict=False, time_limit=0)
    assert caught[0].filename == __file__
    assert mark(side).wait(PATIENCE)


def test_a_graph_is_replayed_and_its_figures_are_for_one_call(stream: Stream) -> None:
    with stream.capturing() as replay:
        for _ in range(8):
            stream.spin(100e-6)
    result = benchmark(SimpleNamespace(replay=replay), stream, repeats=8, time_limit=0.2)
    assert result.median == pytest.approx(100e-6, rel=0.05)


def test_work_that_went_elsewhere_is_warned_of(stream: Stream) -> None:
    with pytest.warns(RuntimeWarning, match="another stream"):
        assert benchmark(lambda: None, stream, time_limit=0.05).warnings


def test_functions_are_compared_with_the_first(stream: Stream) -> None:
    functions = [lambda length=length: stream.spin(length) for length in [200e-6, 400e-6, 100e-6]]
    comparison = compare(functions, stream, time_limit=0.3)
    assert [ratio.verdict for ratio in comparison.ratios] == ["Slower", "Faster"]
    slower = comparison.ratios[0]
    assert slower.interval[0] <= slower.estimate <= slower.interval[1]
    assert slower.estimate == pytest.approx(2, rel=0.05)
    assert len(comparison.measurements) == 3


def test_the_functions_exception_passes_through_and_the_stream_runs_on(stream: Stream) -> None:
    calls = itertools.count()

    def fail_later() -> None:
        stream.spin(0.004)
        if next(calls) == 12:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        benchmark(fail_later, stream)
    assert mark(stream).wait(PATIENCE)


@pytest.mark.parametrize("good_calls", [0, 12])
def test_a_stream_that_the_function_closes_is_not_used_again(good_calls: int) -> None:
    first, second, calls, before = Stream(), Stream(), itertools.count(), stale_handles()

    def close_and_fail() -> None:
        second.close()
        raise KeyError

    with raises("InvalidArgument", "closed"):
        benchmark(lambda: first.spin(0.004) if next(calls) < good_calls else first.close(), first)
    with pytest.raises(KeyError):
        compare([close_and_fail, close_and_fail], second)
    assert stale_handles() == before


def test_bad_arguments_are_named(stream: Stream) -> None:
    result_of_a_call: Any = 5
    with pytest.raises(TypeError, match="expected a function"):
        benchmark(result_of_a_call, stream)
    with raises("Unsupported", "repeats"):
        benchmark(print, stream, graph=True)
    with raises("InvalidArgument", "two"):
        compare([print], stream)
    with raises("InvalidArgument", "repeats"):
        benchmark(print, stream, repeats=0)
