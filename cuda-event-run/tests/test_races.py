"""What other threads and processes do during a blocking call does not change its meaning."""

import pytest
from outcomes import same_output, simulated_only

OVERWRITES = ["fill", "copy", pytest.param("newer", marks=simulated_only)]


@pytest.fixture
def newer_driver(monkeypatch):
    """Only a driver of a later version can have a call that the command does not know."""
    return lambda: monkeypatch.setenv("SIM_DRIVER_VERSION", "99000")


@pytest.mark.parametrize("wait", ["stream", "default", "context"])
def test_a_wait_ends_while_another_thread_keeps_the_stream_fed(built, wait):
    assert same_output(built("races"), "fed", wait) == ""


@simulated_only
def test_a_newer_driver_does_not_make_a_wait_follow_a_later_record(built, newer_driver):
    newer_driver()
    assert same_output(built("races"), "unseen", "event", "add", "record-again") == ""


def test_a_wait_ends_while_another_process_keeps_recording_the_event(built):
    assert same_output(built("races"), "produced") == ""


@simulated_only
@pytest.mark.parametrize(
    "variations",
    [
        "stream",
        "stream add",
        "stream destroy",
        "stream capture",
        "default",
        "default add",
        "blocking",
        "blocking add",
        "blocking destroy",
        "context",
        "context add",
        "context destroy",
        "event",
        "event add",
        "event destroy",
        "event capture",
        "event recorded-unseen",
        "event recorded-unseen destroy",
    ],
)
def test_a_wait_covers_the_work_of_a_newer_call_and_nothing_later(built, variations, newer_driver):
    newer_driver()
    assert same_output(built("races"), "unseen", *variations.split()) == ""


@pytest.mark.parametrize("change", [*OVERWRITES, "free"])
def test_a_blocking_download_reads_its_source_before_a_later_change(built, change, newer_driver):
    if change == "newer":
        newer_driver()
    printed = same_output(built("races"), "source-changed", change)
    assert printed == "pageable 1\npinned 1\nasync 1\n2d 1\n"


@pytest.mark.parametrize("change", OVERWRITES)
def test_a_blocking_upload_does_not_overwrite_later_work(built, change, newer_driver):
    if change == "newer":
        newer_driver()
    assert same_output(built("races"), "target-changed", change) == "2\n"


@simulated_only
@pytest.mark.parametrize("handle", ["event", "stream"])
def test_a_waiter_that_is_held_up_does_not_use_a_destroyed_handle(built, handle):
    assert same_output(built("races"), "held-up", handle) == ""
