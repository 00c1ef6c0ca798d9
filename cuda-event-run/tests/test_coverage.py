"""A wait covers what the driver's would, across streams, graphs and contexts."""

import pytest
from commands import DRIVER, output, run
from outcomes import has_spun, is_cheap, plain_output, same_output, simulated_only

needs_green_contexts = pytest.mark.skipif(
    not hasattr(DRIVER, "cuGreenCtxStreamCreate"), reason="the driver is too old"
)


def test_a_wait_for_an_event_covers_its_record_by_a_graph(built):
    assert same_output(built("coverage"), "graph-records") == ""


def test_a_wait_for_the_legacy_stream_covers_blocking_streams_cheaply(built):
    usages = output(built("coverage"), "legacy-covers", "blocking").splitlines()
    assert list(map(is_cheap, usages)) == [True] * 2, usages


def test_a_wait_for_an_idle_blocking_stream_does_not_cover_the_legacy_stream(built):
    assert same_output(built("coverage"), "idle-beside-legacy", "blocking") == ""


@simulated_only
def test_a_wait_for_the_device_adds_no_call_on_the_whole_context(built):
    words = [built("coverage"), "whole-device"]
    usage, calls = output(*words).splitlines()
    assert is_cheap(usage)
    assert calls == plain_output(*words).splitlines()[1]


@needs_green_contexts
def test_waits_for_a_green_context_are_whole_and_cheap(built):
    usages = output(built("coverage"), "green-contexts").splitlines()
    assert list(map(is_cheap, usages)) == [True] * 8, usages


@needs_green_contexts
def test_a_hang_in_a_green_context_is_reported_with_its_kernel(built):
    done = run("--stall", "0.3", built("coverage"), "green-hang")
    assert done.returncode == 0
    assert done.stderr.count("stall:") == 1 and "spin" in done.stderr


def test_a_wait_is_cheap_though_the_current_context_chose_to_spin(built):
    assert is_cheap(output(built("coverage"), "other-context", "current-spins"))


def test_a_wait_spins_if_the_context_of_its_stream_chose_to(built):
    assert has_spun(output(built("coverage"), "other-context", "stream-spins"))
