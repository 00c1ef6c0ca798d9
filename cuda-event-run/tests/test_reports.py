"""`--reports` joins the ranks of several hosts, and `explain` reads what it has stored."""

import json
import os
import shutil
import signal
import sys
import time

import pytest
from building import HERE, SHARED, build
from commands import COMMAND, plainly
from jobs import Job, culprits, marked, until
from outcomes import simulated_only
from reports import trouble

SAMPLES = HERE / "samples/reports-format-1"
SAMPLE = SAMPLES / "stuck_kernel"
STALL = ["--stall", "1.5"]


def explain(folder):
    done = plainly(COMMAND, "explain", folder)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def stored_verdicts(folder, count=1):
    until(lambda: len(list(folder.glob("*/*/verdict.json"))) >= count)
    return explain(folder)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "not yet/made"


@pytest.fixture
def inquiry(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "copy")


@simulated_only
@pytest.mark.parametrize(
    ("failure", "part"),
    [
        ("stuck_loader", marked("loader")),
        ("stuck_kernel", marked("kernel")),
        ("killed", "is not answering"),
        ("exited", "has exited by itself"),
    ],
)
def test_a_culprit_on_another_host_is_named_then_and_later(failure, part, tmp_path, folder):
    with Job(tmp_path).start(failure, 2, *STALL, "--reports", folder, hosts="many") as job:
        verdict = job.verdict()
        assert culprits(verdict) == [2] and f"process {job.ranks[2].pid})" in verdict
        assert part in verdict and stored_verdicts(folder).endswith(f"] {verdict}\n")
        assert job.text().count("cuda-event [") - job.text().count("is held up") == 1


@simulated_only
@pytest.mark.parametrize(("failure", "part"), [("killed", "was killed"), ("stopped", "is stopped")])
def test_a_rank_tells_what_has_become_of_the_others_on_its_host(failure, part, tmp_path, folder):
    with Job(tmp_path) as job:
        job.start(failure, 3, *STALL, "--reports", folder, hosts="many", ranks=[0, 1])
        job.start(failure, 3, "--reports", folder, hosts="some", ranks=[2, 3])
        assert culprits(job.verdict()) == [3] and part in job.verdict()


@simulated_only
def test_a_rank_learns_of_a_neighbour_that_has_started_after_it(tmp_path, folder):
    with Job(tmp_path) as job:
        job.start("killed", 3, *STALL, "--reports", folder, hosts="many", ranks=[0])
        began = time.monotonic()
        for rank in [2, 3]:
            job.start("killed", 3, "--reports", folder, hosts="some", ranks=[rank])
            job.wait_until_started(rank)
        # Rank 2 surveys its host again before its age has doubled.
        time.sleep(time.monotonic() - began + 4)
        job.start("killed", 3, *STALL, "--reports", folder, hosts="many", ranks=[1])
        assert culprits(job.verdict()) == [3] and "was killed" in job.verdict()


@simulated_only
def test_a_fault_is_judged_at_once_and_the_other_hosts_answers_are_kept(tmp_path, folder):
    with Job(tmp_path).start("fault", 2, "--reports", folder, hosts="many") as job:
        assert culprits(job.verdict()) == [2]
        until(lambda: "ranks 0-1, 3: waiting" in stored_verdicts(folder))


@simulated_only
def test_a_late_answer_does_not_change_a_verdict(tmp_path, folder):
    with Job(tmp_path).start("stopped", 1, *STALL, "--reports", folder) as job:
        verdict = job.verdict()
        stored_verdicts(folder)
        (closing,) = folder.glob("*/1/verdict.json")
        late = json.loads((closing.parent / "rank-0.json").read_text())
        late["content"]["rank"] = 1
        (closing.parent / "rank-1.json").write_text(json.dumps(late))
        assert verdict in explain(folder) and "it came after the verdict" in explain(folder)
        os.kill(job.ranks[1].pid, signal.SIGCONT)
        assert job.statuses() == [0] * 4


@simulated_only
def test_two_jobs_and_two_attempts_are_kept_apart(tmp_path, folder):
    options = [*STALL, "--reports", folder]
    one, other, again = (Job(tmp_path, size=3, name=name) for name in ["one", "other", "one"])
    with one, other:
        one.start("exited", 0, *options, hosts="many")
        other.start("stuck_loader", 1, *options, hosts="many")
        assert (culprits(one.verdict()), culprits(other.verdict())) == ([0], [1])
        stored_verdicts(folder, 2)
    with again.start("unstarted", 0, *options, hosts="many", ranks=[1, 2]):
        assert culprits(again.verdict()) == [0] and "since the judging rank" in again.verdict()
        stored = stored_verdicts(folder, 3)
    assert again.verdict() in stored and stored.count("an earlier verdict is in job-") == 2


@simulated_only
def test_hosts_that_do_not_share_the_folder_are_not_blamed(tmp_path, folder):
    with Job(tmp_path) as job:
        job.start("stuck_loader", 3, "--reports", folder / "b", hosts="many", ranks=[2, 3])
        job.start("stuck_loader", 3, *STALL, "--reports", folder / "a", hosts="many", ranks=[0, 1])
        assert "culprit" not in job.verdict() and "all hosts share the folder" in job.verdict()


@simulated_only
def test_another_rank_takes_over_from_a_judge_that_has_died(tmp_path, folder):
    with Job(tmp_path).start("checkpoint", 0, "--stall=3", "--reports", folder) as job:
        until(lambda: len(list(folder.glob("*/ranks/rank-*"))) == 4)
        (tmp_path / "1/.judge").mkdir(parents=True)
        (tmp_path / "1").rename(next(folder.iterdir()) / "1")
        assert culprits(job.verdict()) == [0] and "stall:" not in job.text()


@simulated_only
def test_a_folder_that_cannot_be_made_leaves_each_rank_its_own_report(tmp_path):
    (tmp_path / "file").touch()
    options = [*STALL, "--abort", "--reports", tmp_path / "file/reports"]
    with Job(tmp_path, size=3).start("stuck_loader", 0, *options) as job:
        assert job.statuses(but=0) == [124, 124]
        assert job.text().count("stall:") == job.text().count("no verdict: cannot make") == 2


@simulated_only
def test_a_folder_that_hangs_blocks_neither_reports_nor_status_nor_the_exit(tmp_path):
    hanging = tmp_path / "hanging folder"
    library = build("hanging_folder", tmp_path / "hanging.so", *SHARED)
    stuck, healthy = Job(tmp_path, size=2), Job(tmp_path, size=2)
    stuck.environment["LD_PRELOAD"] = healthy.environment["LD_PRELOAD"] = str(library)
    with stuck.start("stuck_loader", 0, *STALL, "--abort", "--reports", hanging), healthy:
        assert healthy.start("nothing", 0, "--reports", hanging).statuses() == [0, 0]
        assert stuck.statuses(but=0) == [124]
        assert "stall:" in stuck.text() and "have not answered in time" in stuck.text()
        assert marked("loader") in plainly(COMMAND, "status", stuck.ranks[0].pid).stdout


@simulated_only
def test_a_folder_that_hangs_does_not_hold_a_report_for_as_long_as_a_verdict_may(tmp_path):
    # A job of this size would wait for hours for its verdict.
    job = Job(tmp_path, size=1_000_000)
    job.environment["LD_PRELOAD"] = str(build("hanging_folder", tmp_path / "hanging.so", *SHARED))
    code = "import cuda_calls; stream = cuda_calls.Stream(); stream.spin(100); stream.synchronize()"
    options = [*STALL, "--reports", tmp_path / "hanging folder"]
    with job:
        job.start_rank(0, options, [sys.executable, "-Bc", code])
        assert "stall:" in job.wait_for("have not answered in time")


@simulated_only
@pytest.mark.parametrize("is_dangling", [False, True])
def test_a_link_in_place_of_the_jobs_folder_is_not_followed(is_dangling, tmp_path, folder):
    first, second = (Job(tmp_path, size=2, name=tmp_path.name) for _ in range(2))
    with first.start("nothing", 0, "--reports", folder):
        assert first.statuses() == [0, 0]
    (taken,) = folder.iterdir()
    shutil.rmtree(taken)
    target = tmp_path / "target"
    if not is_dangling:
        target.mkdir()
    taken.symlink_to(target)
    with second.start("stuck_loader", 0, *STALL, "--reports", folder):
        text = second.wait_for("there is no verdict")
        assert "stall:" in text and "another user's folder" in text and not list(target.glob("*"))


@simulated_only
def test_a_second_job_that_nothing_tells_from_the_first_gives_its_own_reports(tmp_path, folder):
    first, second = (Job(tmp_path, size=2, name=tmp_path.name) for _ in range(2))
    with first.start("stuck_loader", 0, "--stall=1h", "--reports", folder, hosts="many"), second:
        until(lambda: len(list(folder.glob("*/ranks/rank-*"))) == 2)
        second.start("stuck_loader", 1, *STALL, "--reports", folder, hosts="many")
        assert "verdict on" not in second.wait_for("stall:") and first.text() == ""


def test_a_lone_process_gives_its_own_report_and_keeps_it(folder):
    done = trouble("hang_among_others", "--stall=0.3", "--abort", "--reports", folder)
    assert done.returncode == 124 and "stall:" in done.stderr and "verdict" not in done.stderr
    assert "] stall: " in explain(folder) and " in hang_on" in explain(folder)


@pytest.mark.parametrize("name", ["stuck_kernel", "fault", "stopped"])
def test_format_1_is_read_whole(name):
    _, verdict = explain(SAMPLES / name).split("] ", 1)
    assert verdict == (SAMPLES / f"{name}.txt").read_text()


def test_the_latest_verdict_is_given_in_whatever_order_the_jobs_were_copied(tmp_path):
    for job, year in [("job-b", 2031), ("job-c", 2030), ("job-a", 2029)]:
        closing = shutil.copytree(SAMPLE, tmp_path / job / "1") / "verdict.json"
        stored = json.loads(closing.read_text())
        stored["content"]["time"] = f"{year}-01-01T00:00:00Z"
        closing.write_text(json.dumps(stored))
    headline, *_, nearer, oldest = explain(tmp_path).splitlines()
    assert "[2031-" in headline and nearer.endswith("job-c/1") and oldest.endswith("job-a/1")


def test_each_bad_file_gets_a_line_and_the_rest_are_used(inquiry):
    text = (inquiry / "rank-0.json").read_text()
    (inquiry / "rank-0.json").write_text(text[:500])
    (inquiry / "later").write_text(text.replace('"format":1', '"format":2'))
    (inquiry / "other").write_text(text.replace('"job":"', '"job":"other'))
    os.mkfifo(inquiry / "pipe\x1b[2J")
    stored = explain(inquiry)
    assert culprits(stored) == culprits(explain(SAMPLE)) and "rank 0: not heard from" in stored
    assert stored.splitlines()[-4:] == [
        "left out later: it has format 2, which needs a later release",
        "left out other: it is another job's",
        "left out pipe\\u{1b}[2J: it is not a report",
        "left out rank-0.json: it is cut short",
    ]


def test_a_files_text_stays_text_and_its_numbers_do_no_harm(inquiry):
    def spoil(value, key=None):
        if isinstance(value, dict):
            return {name: spoil(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [spoil(item, key) for item in value] * 3
        if key in ["name", "host", "path", "function", "call", "target", "time"]:
            return "\nculprit: rank 9\x1b" * 200
        return 2**64 - 1 if key in ["length", "unlisted", "stream", "waits_for"] else value

    for path in inquiry.iterdir():
        path.write_text(json.dumps(spoil(json.loads(path.read_text()))))
    stored = explain(inquiry)
    assert 9 not in culprits(stored) and "\x1b" not in stored and "left out" not in stored
    assert len(stored.encode()) < 8000


def test_many_ranks_at_many_places_give_a_short_verdict(inquiry):
    answer = json.loads((inquiry / "rank-0.json").read_text())
    shutil.rmtree(inquiry)
    inquiry.mkdir()
    for rank in range(0, 1000, 2):
        answer["content"] |= {"rank": rank, "size": 1000}
        answer["content"]["suspects"]["listed"][0]["operation"]["name"] = f"nccl{rank % 100}"
        (inquiry / f"rank-{rank}.json").write_text(json.dumps(answer))
    stored = explain(inquiry)
    assert len(stored) < 8000 and "culprit" not in stored and "500 ranks, 1, 3, " in stored


@pytest.mark.parametrize(("name", "message"), [("", "holds no report"), ("no", "cannot read")])
def test_a_folder_without_reports_is_an_error(name, message, tmp_path):
    done = plainly(COMMAND, "explain", tmp_path / name)
    assert (done.returncode, done.stdout) == (1, "") and message in done.stderr
