"""A fault gets one report, which names its launch or says why it cannot."""

import sys

import pytest
from commands import plainly, run
from outcomes import simulated_only
from reports import TROUBLES, launches, marked, trouble

# A busy host can keep our thread from looking in time, but not on every try.
TRIES = 30


def report_seen_in_time(scenario, kind="a trap or another failure", code=719):
    """Check each try, until one has been seen in time."""
    for _ in range(TRIES):
        *lines, error = trouble(scenario).stderr.splitlines()
        report = "\n".join(lines)
        assert error == f"error {code}" and report.count("cuda-event [") == 1, report
        assert f"fault: {kind} (error {code})" in lines[0]
        if "could not look in time" not in report:
            return report
        assert "in one of" in lines[0]
    raise AssertionError(report)


@pytest.mark.parametrize("host", ["waiting", "launching", "asleep", "reading"])
def test_the_launch_is_named_before_the_program_sees_its_error(host):
    report = report_seen_in_time(f"fault_while {host}")
    assert " in fault, on stream 0x" in report and launches(report) == [marked("faulty")], report
    assert report.splitlines()[-1].startswith("  next: ")


def test_the_programs_own_error_and_status_do_not_change():
    plain = plainly(sys.executable, "-B", TROUBLES, "fault_while", "waiting")
    done = trouble("fault_while waiting")
    assert (done.returncode, done.stdout) == (plain.returncode, plain.stdout)
    assert plain.stderr and done.stderr.endswith(plain.stderr)


def test_a_stream_that_only_waits_is_no_suspect():
    assert launches(report_seen_in_time("fault_behind_a_wait")) == [marked("faulty")]


def test_with_two_streams_running_both_are_suspects():
    report = report_seen_in_time("fault_beside_a_kernel")
    assert "in one of 2 operations, since several streams" in report
    assert launches(report) == [marked("beside"), marked("faulty")]


def test_a_kernel_that_may_have_started_early_is_a_suspect_too():
    report = report_seen_in_time("fault_before_an_early_start")
    assert "probably in fault" in report
    assert launches(report) == [marked("faulty"), marked("early")]


@simulated_only
def test_the_kernel_before_a_misaligned_address_is_a_suspect_too():
    report = report_seen_in_time("fault_that_shows_late", "a misaligned address", 716)
    assert "probably in fault" in report and "can show one kernel late" in report
    assert launches(report) == [marked("faulty"), marked("stores last")]


@simulated_only
def test_with_no_window_no_innocent_launch_is_named_alone():
    for _ in range(5):
        report = trouble("fault_among_short_kernels").stderr
        assert marked("faulty") in launches(report), report
        assert len(launches(report)) == 1 or "could not look in time" in report


def test_every_thread_gets_its_error_after_the_one_report():
    report = trouble("fault_in_many_threads").stderr
    assert report.count("cuda-event [") == 1 and report.endswith("error 719\n" * 8)


def test_a_graph_is_named_by_the_line_that_launched_it():
    report = report_seen_in_time("fault_in_a_graph")
    assert launches(report) == [marked("replays a fault")] and "run with --dump" in report


def test_a_dump_names_the_kernel_inside_a_graph_and_is_kept(tmp_path):
    folder = tmp_path / "a folder"
    folder.mkdir()
    done = trouble("fault_in_a_graph", "--dump", cwd=folder)
    (dump,) = folder.iterdir()
    assert f"  running: fault\n  the dump is in {dump}\n" in done.stderr, done.stderr
    assert done.returncode == 1 and launches(done.stderr) == [marked("replays a fault")]


def test_a_healthy_program_leaves_no_file_of_a_dump(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = trouble("wait_for_a_backlog", "--dump", "--stall=1m", "--abort", cwd=tmp_path)
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, "", [])


def test_the_users_own_dump_is_still_written(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1")
    monkeypatch.setenv("CUDA_COREDUMP_FILE", str(tmp_path / "mine"))
    trouble("fault_while waiting")
    assert (tmp_path / "mine").stat().st_size > 0


def test_dump_does_not_overrule_the_users_own_variables(monkeypatch):
    monkeypatch.setenv("CUDA_COREDUMP_FILE", "mine")
    done = run("--dump", "true")
    assert done.returncode == 2 and "unset CUDA_COREDUMP_FILE" in done.stderr
