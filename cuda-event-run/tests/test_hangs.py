"""A hang explains itself."""

import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from commands import COMMAND, output, plainly, run

CALLS = {
    "stream": "blocked in cuStreamSynchronize for .*, on stream 0x",
    "per-thread": "blocked in cuStreamSynchronize for .*, on a per-thread default stream",
    "event": "blocked in cuEventSynchronize for .*, on an event recorded on stream 0x",
    "poll": "polling with cuEventQuery for .*, on an event recorded on stream 0x",
    "context": "blocked in cuCtxSynchronize for .*, on the whole device",
    "copy": "blocked in cuMemcpyDtoH for .*, on the default stream",
    "free": "blocked in cuMemFree for .*, on the whole device",
    "stream-poll": "polling with cuStreamQuery for .*, on stream 0x",
    "spinning-context": "blocked in cuStreamSynchronize",
}


@pytest.mark.parametrize("way", CALLS)
def test_one_report_names_the_call_and_the_kernel_and_another_its_end(program, way, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    done = run("--stall", "0.3", program, "steps", way, 1200)
    assert done.returncode == 0
    headline, launcher, waiter, _advice, end = done.stderr.splitlines()
    origin = rf"cuda-event \[20[-0-9]+T[:0-9]+Z, host {socket.gethostname()}, process \d+, rank 3\]"
    assert re.match(f"{origin} stall: the device has been stuck for .* in spin, on ", headline)
    assert re.fullmatch(r"  launched by thread \d+ \(program\)", launcher)
    assert re.match(rf"  thread \d+ \(program\) has been {CALLS[way]}", waiter)
    assert re.match(f"{origin} the stall has ended", end)


def test_a_graph_is_listed_and_what_was_only_captured_is_not(program):
    report = run("--stall=300ms", program, "steps", "graph", 1200).stderr
    assert " in graph 0x" in report and "spin" not in report


def test_many_threads_in_one_hang_give_one_small_report(program):
    report = run("--stall", "0.5", program, "many", "stream", 1500).stderr
    assert report.count("stall:") == 1 and "and 19 more likewise" in report
    assert len(report) < 8000


@pytest.mark.parametrize("way", ["stream", "poll"])
def test_many_waits_under_the_limit_are_no_hang(program, way):
    assert output("--stall", "1", program, "steps", way, 50, 30)


def test_an_event_that_nobody_goes_on_polling_is_no_hang(program):
    assert output("--stall", "0.3", program, "poll-once", "", 600) == ""


def test_polling_an_event_that_is_recorded_unseen_is_no_hang(program):
    assert output("--stall", "1", "--abort", program, "unseen-records", "", 40) == ""


def test_a_stopped_process_is_no_hang(program):
    words = [COMMAND, "run", "--stall", "1", "--abort", program, "announce", "", "2300"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"waiting\n"
        status = Path(f"/proc/{child.pid}/status")
        while "sleeping" not in status.read_text():
            assert child.poll() is None
        os.kill(child.pid, signal.SIGSTOP)
        time.sleep(2)
        os.kill(child.pid, signal.SIGCONT)
        assert (child.stderr.read(), child.wait()) == (b"", 0)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("way", ["stream", "graph", "poll", "copy", "free"])
def test_abort_names_what_is_stuck_and_no_call_returns(program, way, scratch):
    done = run("--stall", "0.3", "--abort", program, "steps", way, 8000)
    assert (done.returncode, done.stdout) == (124, "")
    headline, *_, last = done.stderr.splitlines()
    assert (" in graph" if way == "graph" else " in spin") in headline
    assert "exiting with status 124" in last
    assert not list(scratch.iterdir())


def test_abort_names_a_hold_and_no_kernel(program):
    done = run("--stall", "0.3", "--abort", program, "held")
    assert done.returncode == 124 and " in cuStreamWaitValue32, on " in done.stderr


@pytest.mark.parametrize("scenario", ["fault", "contexts"])
def test_abort_changes_nothing_until_it_acts(program, scenario, scratch):
    plain, done = plainly(program, scenario), run("--stall", "60", "--abort", program, scenario)
    assert done.returncode == plain.returncode == 0
    assert done.stderr.count("cuda-event [") == (scenario == "fault")
    assert done.stdout.splitlines()[-1] == plain.stdout.splitlines()[-1]
    assert not list(scratch.iterdir())
    assert "COREDUMP" not in output("--stall", "60", "--abort", "env")
