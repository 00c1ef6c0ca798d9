"""`--silence` reports a process that has stopped giving the device work."""

import pytest
from reports import marked, trouble

SILENCE = ["--silence", "0.5"]


def test_one_report_says_where_each_python_thread_is_and_another_that_it_has_ended():
    done = trouble("fall_silent", *SILENCE)
    report = done.stderr
    assert done.returncode == 0 and report.count("silence: the device has been given no") == 1
    assert report.index(marked("silent")) < report.index(marked("loader"))
    assert "the silence has ended" in report.splitlines()[-1]


def test_abort_covers_it():
    done = trouble("fall_silent", *SILENCE, "--abort")
    assert done.returncode == 124 and marked("silent") in done.stderr


@pytest.mark.parametrize("scenario", ["pause_before_any_work", "wait_for_a_backlog"])
def test_neither_the_start_nor_work_that_is_finishing_is_silence(scenario):
    done = trouble(scenario, *SILENCE, "--abort")
    assert (done.returncode, done.stderr) == (0, "")


def test_without_the_option_it_is_not_reported():
    assert trouble("fall_silent", "--stall", "0.3", "--abort").stderr == ""
