"""`cuda-event status` says where a live process stands."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from commands import COMMAND, plainly
from jobs import left_in_memory, until

SCRIPT = """
import ctypes, os, sys, time
from cuda_calls import Stream
stream = Stream()
def wait():
    stream.spin(8)
    stream.synchronize()
def hold_the_gil():
    ctypes.PyDLL(None).sleep(30)
def fork():
    if os.fork() == 0:
        print(os.getpid(), flush=True)
    time.sleep(30)
def fault():
    stream.fault()
    time.sleep(30)
globals()[sys.argv[1]]()
"""


@contextlib.contextmanager
def running(*words):
    words = [COMMAND, "run", "--", *words]
    with subprocess.Popen(words, stdout=subprocess.PIPE, start_new_session=True) as child:
        try:
            yield child
        finally:
            os.killpg(child.pid, signal.SIGKILL)


def script(function):
    return running(sys.executable, "-B", "-c", SCRIPT, function)


def status(*words):
    return plainly(COMMAND, "status", *words).stdout


def status_with(part, pid):
    return until(lambda: part in (text := status(pid)) and text, lambda: status(pid))


def test_it_shows_the_stream_and_the_thread_that_waits_and_leaves_nothing():
    with script("wait") as child:
        text = status_with("blocked in cuStreamSynchronize", child.pid)
        assert "stands at spin\n    launched from <string>:6 in wait" in text
        assert "\n    at <string>:7 in wait" in text and f"process {child.pid} (" in status()
        (process,) = json.loads(status(child.pid, "--json"))["content"]
        assert process["answer"]["state"]["streams"][0]["front"]["name"] == "spin"
        assert not any(f"-{child.pid}-" in path.name for path in left_in_memory())


def test_a_process_that_holds_the_gil_answers_many_askers_at_once():
    with script("hold_the_gil") as child, ThreadPoolExecutor() as askers:
        texts = askers.map(lambda _: status_with("in hold_the_gil", child.pid), range(3))
        assert all("<string>:9 " in text for text in texts)


def test_a_fault_is_shown():
    with script("fault") as child:
        assert "<string>:15 in fault" in status_with("fault: a trap", child.pid)


def test_a_stopped_process_and_a_forked_child_are_told_apart():
    with script("fork") as child:
        forked = int(child.stdout.readline())
        os.kill(child.pid, signal.SIGSTOP)
        assert status_with("stopped", child.pid).count("\n") == 1
        assert status(forked).endswith(": has not started CUDA under the command\n")


def test_a_question_from_another_user_is_not_answered(tmp_path):
    with script("hold_the_gil") as child:
        status_with("in hold_the_gil", child.pid)
        started = Path(f"/proc/{child.pid}/stat").read_text().split()[21]
        question = Path(f"/dev/shm/cuda-event-{os.geteuid()}-process-{child.pid}-{started}")
        question.mkdir()
        answer = until(lambda: next(question.glob("answer*"), None))
        assert answer.stat().st_mode & 0o077 == 0
        status(child.pid)
        # Only root can make another user's folder, but a link is refused in the same way.
        question.symlink_to(tmp_path)
        done = plainly(COMMAND, "status", child.pid)
        question.unlink()
        assert done.returncode == 1 and "another user's folder" in done.stderr


@pytest.mark.parametrize(("pid", "message"), [(2**31, "no process"), (None, "not started")])
def test_a_process_that_is_not_ours_is_an_error(pid, message):
    done = plainly(COMMAND, "status", pid or os.getpid())
    assert (done.returncode, done.stdout) == (1, "") and message in done.stderr
