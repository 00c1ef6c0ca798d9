"""Work that moves is no hang, launches are not held back, and an idle process stays idle."""

import signal

import pytest
from commands import output, run
from outcomes import is_cheap, simulated_only


@pytest.mark.parametrize("ways", [["stream", "event", "context", "copy"], ["other stream", "poll"]])
def test_a_long_wait_for_many_short_kernels_is_no_hang(built, ways):
    assert output("--stall", "1", "--abort", built("queues"), "backlog", *ways) == ""


def test_a_persistent_kernel_that_nobody_waits_for_is_no_hang(built):
    assert output("--stall", "0.5", "--abort", built("queues"), "persistent") == ""


def test_launches_that_block_on_a_moving_queue_mostly_sleep(built):
    assert is_cheap(output(built("queues"), "moving"))


@pytest.mark.parametrize("when", ["at-first", "after-moving"])
def test_a_held_stream_takes_a_thousand_launches(built, when):
    printed = output(built("queues"), "held", when)
    assert len(printed.splitlines()) == (when == "after-moving")


def test_events_that_were_polled_once_cost_an_idle_process_nothing(built):
    assert float(output("--stall", "1", built("queues"), "idle-with-events")) < 0.05


def test_a_full_stream_does_not_hold_up_launches_in_another(built):
    assert output(built("queues"), "beside-full") == ""


@pytest.mark.parametrize("scenario", ["records", "reset"])
def test_a_backlog_that_is_hard_to_see_is_no_hang(built, scenario):
    assert output("--stall", "1", "--abort", built("queues"), scenario) == ""


def test_a_rare_question_about_a_stream_is_no_wait(built):
    assert output("--stall", "0.4", "--abort", built("queues"), "rare-questions") == ""


def test_the_end_of_another_streams_kernel_does_not_end_a_hang(built):
    report = run("--stall", "0.3", built("queues"), "beside-long").stderr
    assert report.count("stall:") == report.count("has ended") == 1


@simulated_only
def test_a_signals_handler_can_exit_in_the_middle_of_a_launch(built):
    for _ in range(8):
        assert run(built("queues"), "exit-from-a-signal").returncode == signal.SIGALRM
