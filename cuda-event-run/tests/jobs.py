"""Starts the ranks of a job under the command, as a launcher would, and reads their one log."""

import contextlib
import functools
import os
import re
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import reports
from building import HERE
from commands import COMMAND

RANK_PROGRAM = HERE / "programs/rank.py"
ENDINGS = ["killed", "killed_with_children", "exited"]
marked = functools.partial(reports.marked, program=RANK_PROGRAM)


def until(condition, describe=str, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.02)
    return found


def culprits(text):
    return [int(rank) for rank in re.findall(r"^culprit: rank (\d+)", text, re.MULTILINE)]


def left_in_memory():
    return set(Path("/dev/shm").glob(f"cuda-event-{os.geteuid()}-*"))


class Job(contextlib.AbstractContextManager):
    def __init__(self, folder, size=4, name=None):
        self.log = folder / f"{uuid.uuid4()}.log"
        self.size, self.ranks = size, {}
        self.meeting = self.log.with_suffix(".words")
        self.meeting.write_bytes(bytes(4096))
        self.environment = os.environ | {"MEETING": str(self.meeting)}
        self.variables = {"WORLD_SIZE": str(size), "TORCHELASTIC_RUN_ID": name or self.log.stem}

    def start_rank(self, rank, options, words, hosts="one"):
        """With `many` hosts, no rank can see another's process. `unnamed` sets no variable."""
        variables = self.variables | {"RANK": str(rank)}
        if hosts == "one":
            variables["LOCAL_WORLD_SIZE"] = str(self.size)
        if hosts == "many":
            variables = {"HIDDEN": " ".join(map("=".join, variables.items()))}
        if hosts == "unnamed":
            variables = {}
        with self.log.open("ab") as log:
            self.ranks[rank] = subprocess.Popen(
                list(map(str, [COMMAND, "run", *options, "--", *words])),
                env=self.environment | variables,
                cwd=RANK_PROGRAM.parent,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def start(self, failure, planted_on, *options, hosts="one", ranks=None, program=RANK_PROGRAM):
        # A rank that ends at once is known to its neighbours only if their first survey finds it.
        ends_at_once = program == RANK_PROGRAM and failure in ENDINGS
        first = planted_on if ends_at_once and hosts != "many" else None
        for rank in sorted(ranks or range(self.size), key=lambda rank: rank != first):
            words = [sys.executable, "-B", program, failure, planted_on]
            self.start_rank(rank, options, words, hosts)
            if rank == first:
                self.wait_until_started(rank)
        return self

    def wait_until_started(self, rank):
        """It then sleeps at the job's first meeting, until all the other ranks have come."""
        until(lambda: any(self.meeting.read_bytes()[4 * rank : 4 * rank + 4]), self.text)

    def text(self):
        return self.log.read_text()

    def wait_for(self, text, count=1, seconds=60):
        until(lambda: self.text().count(text) >= count, self.text, seconds)
        return self.text()

    def verdict(self, count=1):
        """Return the latest, once there are that many."""
        text = self.wait_for("] verdict on ", count)
        return text[text.rindex("] verdict on ") + 2 :].split("\ncuda-event [")[0].rstrip()

    def statuses(self, but=None):
        return [child.wait(60) for rank, child in self.ranks.items() if rank != but]

    def go_on(self, rank):
        self.ranks[rank].stdin.write(b"\n")
        self.ranks[rank].stdin.flush()

    def __exit__(self, *_):
        for child in self.ranks.values():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        for child in self.ranks.values():
            child.communicate()
