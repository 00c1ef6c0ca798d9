"""A stall's report names the one launch that is stuck."""

import pytest
from commands import run
from outcomes import simulated_only
from reports import launches, marked, trouble

STALL = ["--stall", "0.5"]


def test_a_report_gives_the_cause_then_the_backlog_then_the_waiter_and_ends_with_advice():
    done = trouble("hang_among_others", *STALL)
    assert done.returncode == 0
    report = done.stderr
    headline, first_frame, *_, advice, end = report.splitlines()
    assert "stall: the device has been stuck for 0." in headline and " in spin, on " in headline
    assert first_frame.startswith("  launched from ") and launches(report) == [marked("stuck")]
    behind = report.index("\n  281 more operations are queued behind it\n")
    assert behind < report.index("blocked in cuStreamSynchronize") < report.index(marked("waits"))
    assert advice.startswith("  next: ") and "the stall has ended" in end


@pytest.mark.parametrize(
    ("scenario", "behind"),
    [
        ("hang_behind_waits", "42 more operations are queued behind it; stream 0x"),
        ("hang_in_turns default", "40 more operations are queued behind it; stream 0x"),
        ("hang_in_turns blocking", "behind it; the default stream waits for it"),
        ("hang_after_a_thread_has_ended", ""),
    ],
)
def test_waits_between_streams_are_followed_to_the_cause(scenario, behind):
    report = trouble(scenario, *STALL).stderr
    assert launches(report) == [marked("stuck")] and behind in report, report


def test_a_kernel_that_other_work_has_run_beside_is_listed_and_not_blamed():
    report = trouble("hang_beside_a_persistent_kernel", *STALL).stderr
    assert "one of" not in report and "was last seen at spin" in report
    assert launches(report)[0] == marked("stuck")


def test_a_kernel_that_has_started_since_a_stream_last_moved_may_be_what_holds_it_up():
    report = trouble("hang_after_another_stream_has_started", *STALL).stderr
    assert "one of 2" in report and launches(report) == [marked("may hold it up"), marked("stuck")]


def test_another_threads_launch_in_the_same_stream_is_never_named_alone():
    reports = trouble("hang_beside_a_launching_thread", "--stall=0.3").stderr.split("] stall: ")[1:]
    assert reports
    for report in reports:
        assert marked("stuck among threads") in launches(report), report


@simulated_only
def test_a_hang_in_a_reset_is_reported_after_ten_limits():
    done = trouble("hang_in_a_reset", "--stall=50ms", "--abort")
    assert done.returncode == 124 and "we could not look in time" in done.stderr
    assert launches(done.stderr)[0] == marked("stuck")


def test_a_wait_behind_launches_that_share_an_event_is_followed(built):
    report = run("--stall", "0.5", built("queues"), "wait-behind-launches").stderr
    assert " in cuStreamWaitValue32, on " in report and "one of" not in report, report


def test_two_stuck_streams_are_both_named():
    report = trouble("hang_in_two_streams", *STALL).stderr
    assert "in one of 2 operations, since several streams" in report
    assert launches(report) == [marked("also stuck"), marked("stuck")]


@pytest.mark.parametrize(
    ("scenario", "mark"),
    [("hang_in_a_graph", "replays a hang"), ("poll_an_event_in_a_graph", "replays a record")],
)
def test_a_graph_is_named_by_the_line_that_launched_it(scenario, mark):
    report = trouble(scenario, *STALL).stderr
    assert " in graph 0x" in report and launches(report) == [marked(mark)], report


def test_abort_with_a_dump_names_the_kernel_inside_a_graph(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = trouble("hang_in_a_graph", *STALL, "--abort", "--dump", cwd=tmp_path)
    (dump,) = tmp_path.iterdir()
    assert done.returncode == 124 and "fault" not in done.stderr
    assert done.stderr.endswith(f"  running: spin\n  the dump is in {dump}\n"), done.stderr


@simulated_only
def test_polling_the_event_of_a_process_that_has_died_is_a_stall():
    done = trouble("poll_a_dead_process", *STALL, "--abort")
    assert done.returncode == 124 and "behind no work that we saw" in done.stderr
    assert "polling with cuEventQuery" in done.stderr and "another process" in done.stderr
    assert marked("polls") in done.stderr


def test_the_name_of_code_that_has_been_freed_stays_text_and_stays_short():
    report = trouble("hang_in_odd_code", *STALL).stderr
    assert "odd" in report and "other" not in report and "\x1b" not in report
    assert all(line.startswith(("  ", "cuda-event [")) for line in report.splitlines())
    assert len(report.encode()) < 8000
