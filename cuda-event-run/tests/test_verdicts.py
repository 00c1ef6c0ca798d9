"""A job gets one verdict, which names the rank that holds it up, or nobody."""

import os
import random
import shlex
import socket
import sys

import pytest
from commands import COMMAND, plainly
from jobs import Job, culprits, left_in_memory, marked, until
from outcomes import simulated_only

pytestmark = simulated_only
STALL = ["--stall", "1.5"]
FAILURES = {
    "stuck_loader": ["is elsewhere on the host, with an idle device", marked("loader")],
    "stuck_kernel": ["s in spin, on stream", marked("kernel")],
    "fault": ["has had a fault: a trap", marked("fault")],
    "killed": ["is gone", "killed"],
    "killed_with_children": ["is gone"],
    "exited": ["is gone: it may have exited normally, or have been killed"],
    "stopped": ["is stopped"],
    "skipped_collective": ["is not where most ranks are", marked("ahead")],
    "extra_collective": ["it has finished 3 of them in that stream, and most ranks 2"],
    "chain": ["in ncclDevKernel_SendRecv", marked("loader")],
    "graphs": ["which may be waiting for other ranks", marked("loader")],
    "loader_with_a_helper": [marked("loader"), "in loader_with_a_helper"],
    "closed_descriptors": [marked("loader")],
    "busy": ["is still giving its device work"],
}


def assert_nothing_is_left(before):
    """Other tests that run beside this one have folders of their own for a moment."""
    until(lambda: left_in_memory() <= before, lambda: left_in_memory() - before)


def some_rank(seed):
    return random.Random(seed).randrange(4)


@pytest.mark.parametrize("failure", FAILURES)
def test_the_culprit_is_named_once_and_before_anybody_aborts(failure, tmp_path):
    rank = some_rank(failure)
    # The children take a while to start.
    limit = (
        ["--stall", "5"] if failure in ["killed_with_children", "loader_with_a_helper"] else STALL
    )
    with Job(tmp_path).start(failure, rank, *limit, "--abort") as job:
        verdict = job.verdict()
        assert culprits(verdict) == [rank], verdict
        assert f"(host {socket.gethostname()}, process {job.ranks[rank].pid})" in verdict
        assert all(part in verdict for part in FAILURES[failure]), verdict
        assert job.statuses(but=rank) == [124] * 3
        text = job.text()
        assert "stall:" not in text and text.index("culprit: ") < text.index("exiting with")
        assert text.count("verdict on") == 1, text


@pytest.mark.parametrize("failure", ["fault", "stuck_kernel"])
def test_ranks_that_only_begin_to_wait_after_a_fatal_verdict_give_no_other(failure, tmp_path):
    with Job(tmp_path).start(failure, 1, *STALL, "--abort", ranks=[1]) as job:
        for rank in [0, 2, 3]:
            job.start("checkpoint", rank, *STALL, "--abort", ranks=[rank])
        job.verdict()
        for rank in [0, 2, 3]:
            job.go_on(rank)
            job.go_on(rank)
        assert job.statuses(but=1) == [124] * 3 and culprits(job.text()) == [1], job.text()


def test_the_ranks_that_wait_are_one_group(tmp_path):
    with Job(tmp_path).start("stuck_loader", 2, *STALL) as job:
        group = "\nranks 0-1, 3: waiting for other ranks in ncclDevKernel_AllReduce\n"
        assert f"{group}  launched from {marked('reduces')}train" in job.verdict()


def test_rank_0_prints_the_verdict_even_if_it_has_no_trouble_of_its_own(tmp_path):
    # On a busy host it can be too late, but not on every try.
    for _ in range(5):
        with Job(tmp_path).start("stuck_loader", 0, *STALL) as job:
            if "rank 0] verdict" in job.wait_for("verdict"):
                return
    raise AssertionError(job.text())


def test_a_faults_own_report_comes_before_the_programs_error(tmp_path):
    with Job(tmp_path).start("fault", 1) as job:
        text = job.wait_for("error 719\n")
        assert text.index("rank 1] fault: ") < text.index("error 719\n")


def test_a_rank_that_has_finished_is_not_blamed_for_another_that_is_stuck(tmp_path):
    options = [*STALL, "--reports", tmp_path / "reports"]
    with Job(tmp_path).start("exited", 0, *options, ranks=[0]) as job:
        job.start("stuck_loader", 1, *options, ranks=[1, 2, 3])
        assert culprits(job.verdict()) == [1] and "\nrank 0: gone: it has exited" in job.verdict()


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_exit_of_a_ranks_first_program_is_not_taken_for_its_own(is_shared, tmp_path):
    options = [*STALL, *["--reports", tmp_path / "reports"] * is_shared]
    script = '"$0" -B rank.py check 0; exec "$0" -B rank.py stopped 1'
    with Job(tmp_path, size=2).start("stopped", 1, *options, ranks=[0]) as job:
        job.start_rank(1, options, ["sh", "-c", script, sys.executable])
        assert culprits(job.verdict()) == [1] and "is stopped" in job.verdict()


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_rank_whose_launcher_has_started_its_next_program_is_not_gone(is_shared, tmp_path):
    options = [*STALL, *["--reports", tmp_path / "reports"] * is_shared]
    with Job(tmp_path, size=2) as job:
        job.start_rank(1, options, ["cat"])
        job.start("stopped", 1, *options, ranks=[0]).wait_until_started(0)
        job.ranks[1].communicate()
        job.start("stopped", 1, *options, ranks=[1])
        assert f"process {job.ranks[1].pid}) is stopped" in job.verdict()


def test_a_rank_with_no_work_is_not_blamed_while_nobody_waits_for_long(tmp_path):
    with Job(tmp_path).start("stuck_loader", 0, "--silence=1.5", ranks=[0]) as job:
        assert "culprit" not in job.start("apart", 0, "--silence=1.5", ranks=[1, 2, 3]).verdict()


def test_no_line_stands_out_among_sends_and_receives(tmp_path):
    with Job(tmp_path).start("ring", 2, *STALL) as job:
        verdict = job.verdict()
        assert "culprit" not in verdict and "\nrank 2: waiting" in verdict


def test_nobody_is_blamed_for_the_network(tmp_path):
    with Job(tmp_path).start("network", 0, *STALL) as job:
        verdict = job.verdict()
        assert "culprit" not in verdict and "check the network" in verdict
        assert "\nranks 0-3: waiting" in verdict


def test_a_wait_on_the_host_is_told_from_a_stuck_loader(tmp_path):
    with Job(tmp_path, size=2).start("host", 1, "--silence", "1.5") as job:
        verdict = job.verdict()
        assert culprits(verdict) == [1], verdict
        assert f"rank 0: waiting for other ranks on the host\n  at {marked('store')}" in verdict


def test_a_rank_that_has_not_started_cuda_is_named(tmp_path):
    with Job(tmp_path) as job:
        job.start_rank(3, STALL, ["cat"])
        verdict = job.start("unstarted", 3, *STALL, ranks=[0, 1, 2]).verdict()
        assert culprits(verdict) == [3] and "has started CUDA" in verdict


def test_each_checkpoint_gets_one_verdict_and_word_of_its_end_and_leaves_nothing(tmp_path):
    before = left_in_memory()
    with Job(tmp_path).start("checkpoint", 0, *STALL) as job:
        for count in [1, 2]:
            assert marked("checkpoint") in job.verdict(count)
            job.go_on(0)
            job.wait_for("the stall has ended", count)
        assert job.statuses() == [0] * 4
        headlines = [line for line in job.text().splitlines() if line.startswith("cuda-event")]
        headlines = [line for line in headlines if "is held up" not in line]
        assert ["verdict" in line for line in headlines] == [True, False, True, False]
        assert culprits(job.text()) == [0, 0]
        assert_nothing_is_left(before)


def test_a_healthy_job_prints_nothing_and_leaves_nothing(tmp_path):
    before = left_in_memory()
    with Job(tmp_path).start("nothing", 0) as job:
        assert (job.statuses(), job.text()) == ([0] * 4, "")
        assert_nothing_is_left(before)


def test_ranks_on_other_hosts_are_not_taken_for_dead(tmp_path):
    with Job(tmp_path).start("unstarted", 3, *STALL, ranks=[0, 1], hosts="some") as job:
        verdict = job.verdict()
        assert "culprit" not in verdict and "ranks 2-3: not seen on this host" in verdict
        assert "--reports" in verdict


def test_a_rank_that_is_alone_on_its_host_gives_its_own_report(tmp_path):
    with Job(tmp_path).start("unstarted", 3, *STALL, ranks=[0], hosts="some") as job:
        assert "verdict" not in job.wait_for("stall: the device has been stuck")


def test_two_jobs_with_the_same_variables_get_no_verdict(tmp_path):
    first, second = (Job(tmp_path, size=2, name=tmp_path.name) for _ in range(2))
    with first.start("stuck_loader", 0, "--stall=1h"), second:
        for child in first.ranks.values():
            while "has not started" in plainly(COMMAND, "status", child.pid).stdout:
                pass
        text = second.start("stuck_loader", 1, *STALL).wait_for("there is no verdict")
        assert "stall:" in text and "claim to be rank" in text and "culprit" not in text


def test_a_rank_that_hangs_by_itself_after_anothers_fault_gives_its_own_report(tmp_path):
    with Job(tmp_path, size=2).start("task", 1, "--silence=3", "--abort") as job:
        job.verdict()
        job.go_on(0)
        assert job.statuses(but=1) == [124]
        assert "rank 0] silence: " in job.text() and marked("loader") in job.text()


def test_a_rank_that_cannot_write_its_answer_is_not_blamed(tmp_path):
    script = 'ulimit -f 0; exec "$0" -B rank.py network 0'
    with Job(tmp_path, size=3).start("network", 0, *STALL, ranks=[0, 2]) as job:
        job.start_rank(1, ["--stall=1h"], ["sh", "-c", script, sys.executable])
        assert "culprit" not in job.verdict() and "rank 1: not heard from" in job.verdict()


def test_a_wrapper_that_has_only_started_cuda_is_not_blamed(tmp_path):
    code = "import cuda_calls, subprocess, sys; cuda_calls.Stream(); subprocess.run(sys.argv[1:])"
    worker = [sys.executable, "-B", "rank.py", "network", 0]
    with Job(tmp_path, size=3).start("network", 0, *STALL, ranks=[1, 2]) as job:
        job.start_rank(0, STALL, [sys.executable, "-Bc", code, *worker])
        assert "culprit" not in job.verdict() and "rank 0: not heard from" in job.verdict()


@pytest.mark.parametrize("failure", ["stuck_loader", "stuck_kernel"])
def test_a_rank_0_that_cannot_print_leaves_the_verdict_to_another(failure, tmp_path):
    script = f'exec "$0" -B rank.py {failure} 0 2>&-'
    with Job(tmp_path, size=2).start(failure, 0, "--stall=2", "--abort", ranks=[1]) as job:
        job.start_rank(0, [*STALL, "--abort"], ["sh", "-c", script, sys.executable])
        assert culprits(job.verdict()) == [0] and "rank 1] verdict" in job.text()


def test_the_rank_that_has_asked_says_where_the_verdict_is(tmp_path):
    with Job(tmp_path, size=2).start("stuck_loader", 0, *STALL, "--abort") as job:
        assert job.statuses(but=0) == [124]
        is_elsewhere = "rank 0] verdict" in job.text()
        assert job.text().count("rank 1] this rank is held up: see") == is_elsewhere


@pytest.mark.parametrize("is_shared", [False, True])
def test_jobs_that_no_variable_names_are_told_apart_by_their_parents(is_shared, tmp_path):
    options = [*STALL, *["--reports", tmp_path / "reports"] * is_shared]
    # One rank has a subshell between it and the parent, and one a wrapper.
    script = """
        set -- "$0" -B rank.py stuck_loader "$1"
        RANK=0 "$@" & (RANK=1 "$@"; :) & RANK=2 sh -c '"$@"; :' - "$@" & wait
    """
    (tmp_path / "start").write_text(script.replace('"$0"', shlex.quote(sys.executable)))
    with Job(tmp_path, size=3) as one, Job(tmp_path, size=3) as other:
        for culprit, job in enumerate([one, other]):
            job.environment["WORLD_SIZE"] = "3"
            job.start_rank(0, options, ["sh", tmp_path / "start", culprit], hosts="unnamed")
        assert (culprits(one.verdict()), culprits(other.verdict())) == ([0], [1])
        assert "stall:" not in one.text() + other.text()


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("has_address", [False, True])
def test_ranks_that_are_started_by_hand_get_one_verdict(has_address, is_shared, tmp_path):
    options = [*STALL, "--abort", *["--reports", tmp_path / "reports"] * is_shared]
    with Job(tmp_path, size=3) as job:
        job.variables = {"WORLD_SIZE": "3"}
        if has_address:
            job.variables |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(os.getpid())}
        job.start("stuck_loader", 1, *options, hosts="some")
        assert job.statuses(but=1) == [124, 124]
        assert culprits(job.text()) == [1] and "stall:" not in job.text()
