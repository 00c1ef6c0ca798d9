"""One context's or stream's fate is not put on another."""

from commands import output, run
from outcomes import simulated_only


@simulated_only
def test_a_fault_on_another_device_does_not_end_a_wait_in_the_current_context(built):
    for _ in range(6):
        done = run(built("contexts"), "fault-elsewhere")
        assert done.returncode == 0 and "spin" not in done.stderr, done.stdout + done.stderr


@simulated_only
def test_a_retain_beside_the_last_release_leaves_us_no_dead_event(built):
    assert output(built("contexts"), "claims") == ""


@simulated_only
def test_a_wait_succeeds_if_its_work_ends_before_a_reset_does(built):
    assert output(built("contexts"), "reset-behind-a-wait") == ""


@simulated_only
def test_a_wait_for_a_context_is_not_blamed_on_another_devices_kernel(built):
    report = run("--stall", "0.3", built("contexts"), "hang-beside-another-context").stderr
    assert "stuck" in report and "one of" not in report and "in spin" not in report, report


def test_a_wait_for_an_event_is_blamed_on_the_record_that_it_began_with(built):
    done = run("--stall", "0.3", built("contexts"), "record-again-during-a-hang")
    assert f"an event recorded on stream {done.stdout.strip()}" in done.stderr, done.stderr


@simulated_only
def test_a_destroyed_streams_unfollowed_launches_are_suspects(built):
    report = run(built("contexts"), "fault-in-a-destroyed-stream").stderr
    assert "in one of" in report and "fault, on stream" in report, report
