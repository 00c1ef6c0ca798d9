"""Drives the programs of the `run` section, which know nothing of cuda-event.

A program names its workloads once it is ready. Then it reads a workload's index and a number of
seconds from each line of its input, and answers with its steps, its seconds, and the seconds and
CPU that its waits took. Given no seconds, it answers with a digest of its output.
"""

import contextlib
import os
import queue
import re
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import cuda_event
from lines import verdict

COMMAND = [str(Path(cuda_event.__file__).parent.parent / "bin/cuda-event"), "run"]
SECONDS_TO_START = 120
SECONDS_TO_ANSWER = 30
FAILED = "failed: "


class Failed(Exception):
    """A workload failed, and its program can go on to the next."""


class Lost(Exception):
    """A program ended, or did not answer in time."""


@contextlib.contextmanager
def missed_on_failure(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        verdict(False, what, f"{type(error).__name__}: {error}", "no figure")


def within(seconds: int, words: Sequence[str]) -> list[str]:
    """Returns a command that ends in time, with any children that it has."""
    return ["timeout", "--signal", "KILL", str(seconds), *words]


class Copy:
    def __init__(self, role: str, words: Sequence[str], variables: Mapping[str, str]) -> None:
        pipe, environment = subprocess.PIPE, {**os.environ, **variables}
        self.role = role
        self.process = subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, env=environment)
        self.ready_by = time.monotonic() + SECONDS_TO_START
        self.answers: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self.names: list[str] = []
        threading.Thread(target=self.read_answers, daemon=True).start()

    def read_answers(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            # Libraries print lines of their own.
            if line.startswith("> "):
                self.answers.put(line[2:].strip())
        self.process.wait()
        self.answers.put(None)

    def workloads(self) -> list[str]:
        if not self.names:
            self.names = self.receive(max(0, self.ready_by - time.monotonic())).split(";")
        return self.names

    def send(self, index: int, seconds: float) -> None:
        # If the program has ended, `receive` says how.
        with contextlib.suppress(BrokenPipeError):
            print(index, seconds, file=self.process.stdin, flush=True)

    def receive(self, seconds: float = SECONDS_TO_ANSWER) -> str:
        try:
            answer = self.answers.get(timeout=seconds)
        except queue.Empty:
            self.process.kill()
            raise Lost(f"the copy {self.role} did not answer in time") from None
        if answer is None:
            self.answers.put(None)
            raise Lost(f"the copy {self.role} ended with status {self.process.returncode}")
        return answer

    def checked(self, answer: str) -> str:
        if answer.startswith(FAILED):
            raise Failed(f"in the copy {self.role}, {answer.removeprefix(FAILED)}")
        return answer

    def ask(self, index: int, seconds: float) -> str:
        self.send(index, seconds)
        return self.checked(self.receive())

    def threads(self) -> list[Path]:
        return list(Path(f"/proc/{self.process.pid}/task").glob("*"))

    def pin(self, is_pinned: bool) -> None:
        """Gives the main thread the core that every copy uses, or frees it. Others are freed."""
        cores = os.sched_getaffinity(0)
        for thread in (int(path.name) for path in self.threads()):
            is_main = thread == self.process.pid
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread, [max(cores)] if is_pinned and is_main else cores)

    def cpu_of_other_threads(self) -> float:
        """Returns the seconds that all but the main thread have used, even those that ended."""
        pid = self.process.pid
        main = re.search(r"sum_exec_runtime +: +(\S+)", Path(f"/proc/{pid}/sched").read_text())
        assert main
        # This is the clock that `clock_getcpuclockid` gives, which Python lacks.
        return time.clock_gettime(~pid << 3 | 2) - float(main[1]) / 1e3

    def end_input(self) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()

    def finish(self) -> int:
        self.end_input()
        try:
            return self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()


class Program:
    """Copies that stay alive together: plain, with the blocking flag, and ours.

    PyTorch has a fourth, whose launches block, since that is the usual way to place a fault.
    """

    def __init__(self, name: str, words: Sequence[str], **variables: str) -> None:
        self.name, self.words, self.variables = name, words, variables
        self.start()

    def start(self) -> None:
        self.copies = [
            Copy("that runs plainly", self.words, self.variables),
            Copy("with the blocking flag", self.words, {**self.variables, "BLOCKING_FLAG": "1"}),
            Copy("under the command", [*COMMAND, *self.words], self.variables),
        ]
        if self.name == "PyTorch":
            variables = {**self.variables, "CUDA_LAUNCH_BLOCKING": "1"}
            self.copies.append(Copy("whose launches block", self.words, variables))

    def workloads(self) -> list[str]:
        """Waits until every copy is ready."""
        return [copy.workloads() for copy in self.copies][0]

    def outputs(self, index: int) -> list[str]:
        for copy in self.copies:
            copy.send(index, 0)
        # Every answer is read before any failure is raised, so that none is left for later.
        answers = [copy.receive() for copy in self.copies]
        return [copy.checked(answer) for copy, answer in zip(self.copies, answers, strict=True)]

    def finish(self) -> list[int]:
        for copy in self.copies:
            copy.end_input()
        return [copy.finish() for copy in self.copies]

    def kill(self) -> None:
        for copy in self.copies:
            copy.process.kill()
        self.finish()
