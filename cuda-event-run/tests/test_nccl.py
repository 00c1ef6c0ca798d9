"""The planted failures with PyTorch and NCCL. The jobs run side by side, and share one GPU."""

import contextlib
import random
import time

import pytest
from building import HERE
from commands import IS_SIMULATED
from jobs import Job, culprits
from reports import marked

pytestmark = pytest.mark.skipif(IS_SIMULATED, reason="NCCL needs a GPU")
PROGRAM = HERE / "programs/pytorch_rank.py"
LIMIT = 8
SECONDS_TO_START = 45
FAILURES = {
    "stuck_loader": marked("loader", PROGRAM),
    "stuck_kernel": marked("kernel", PROGRAM),
    "fault": "has had a fault",
    "killed": "is gone",
    "stopped": "is stopped",
    "skipped_collective": marked("ahead", PROGRAM),
    "chain": marked("loader", PROGRAM),
    "checkpoint": marked("checkpoint", PROGRAM),
}


def watch(jobs, is_done, seconds):
    """Return how long each job took to be done, if it was in time."""
    began, took = time.monotonic(), {}
    while len(took) < len(jobs) and time.monotonic() - began < seconds:
        done = [name for name, job in jobs.items() if name not in took and is_done(name, job)]
        took |= dict.fromkeys(done, time.monotonic() - began)
        time.sleep(0.05)
    return took


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Give each job's planted rank, its log, and the seconds until its verdict."""
    folder, jobs, planted = tmp_path_factory.mktemp("jobs"), {}, {}

    def has_verdict(name, job):
        if name == "checkpoint" and "verdict on" in job.text():
            job.go_on(0)
        return "verdict on" in job.text()

    with contextlib.ExitStack() as stack:
        for name in FAILURES:
            job = jobs[name] = stack.enter_context(Job(folder, size=4 if name == "chain" else 3))
            planted[name] = 0 if name == "checkpoint" else random.randrange(job.size)
            options = [f"--stall={LIMIT}"] + ["--abort"] * (name != "checkpoint")
            job.start(name, planted[name], *options, program=PROGRAM)
        ready = watch(jobs, lambda _, job: job.text().count("ready") == job.size, SECONDS_TO_START)
        print(f"\n{len(ready)} jobs were ready after {max(ready.values(), default=0):.1f} s")
        for name in ready:
            for rank in jobs[name].ranks:
                jobs[name].go_on(rank)
        took = watch({name: jobs[name] for name in ready}, has_verdict, LIMIT + 10)
        watch({"checkpoint": jobs["checkpoint"]}, lambda _, job: "has ended" in job.text(), 4)
        return {name: (planted[name], job.text(), took.get(name)) for name, job in jobs.items()}


@pytest.mark.parametrize("failure", FAILURES)
def test_the_right_rank_is_named_within_ten_seconds_of_the_limit(failure, outcomes):
    rank, text, took = outcomes[failure]
    print(f"\n== {failure} on rank {rank}: a verdict after {took} s, with a limit of {LIMIT} s")
    ours = ("cuda-event", "culprit", "rank", "no rank", "next", "  ")
    print("\n".join(line for line in text.splitlines() if line.startswith(ours)) if took else text)
    assert took is not None and set(culprits(text)) == {rank} and FAILURES[failure] in text
    assert "stall:" not in text and text.count("verdict on") == 1
    assert text.count("the stall has ended") == 1 or failure != "checkpoint"
