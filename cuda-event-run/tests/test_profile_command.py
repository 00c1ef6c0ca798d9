"""How a profile starts and ends, and where its files go."""

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from commands import COMMAND, plainly
from profiles import DEFAULT_FOLDER, gaps, headline, marked, profile, seconds
from reports import TROUBLES

FILES = ["flame.svg", "stacks.folded"]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextlib.contextmanager
def running(folder, *options, scenario="until_told"):
    """Gives the command, in a group of its own, and the id of its program once that has launched."""
    words, pipe = [COMMAND, "profile", *options, "--", *gaps(scenario)], subprocess.PIPE
    streams = {"stdin": pipe, "stdout": pipe, "stderr": pipe, "text": True}
    with subprocess.Popen(words, cwd=folder, start_new_session=True, **streams) as command:
        try:
            yield command, int(command.stdout.readline())
        finally:
            command.kill()


@pytest.mark.parametrize("ending", ["Ctrl-C", "terminate", "kill the program", "_exit"])
def test_any_ending_gives_the_screen_the_files_and_the_programs_status(tmp_path, ending):
    with running(tmp_path) as (command, program):
        wait_until((tmp_path / DEFAULT_FOLDER / "flame.svg").exists)
        end, status = {
            "Ctrl-C": (lambda: os.killpg(command.pid, signal.SIGINT), -signal.SIGINT),
            "terminate": (command.terminate, -signal.SIGTERM),
            "kill the program": (lambda: os.kill(program, signal.SIGKILL), -signal.SIGKILL),
            "_exit": (lambda: print(7, file=command.stdin, flush=True), 7),
        }[ending]
        end()
        screen = command.stderr.read()
        assert command.wait() == status
    assert marked("long") in screen[screen.index("cuda-event profile: ") :]
    assert names(tmp_path / DEFAULT_FOLDER) == FILES


@pytest.mark.parametrize("sent", [signal.SIGHUP, signal.SIGXCPU, signal.SIGRTMIN])
def test_a_signal_reaches_the_program_once_however_it_is_sent(tmp_path, sent):
    with running(tmp_path) as (command, _):
        for send in [os.killpg, os.kill, os.killpg]:
            send(command.pid, sent)
            assert int(command.stdout.readline()) == sent
            # The command deals with signals in order, so a second copy would come before this.
            os.kill(command.pid, signal.SIGUSR1)
            assert int(command.stdout.readline()) == signal.SIGUSR1


def test_a_signal_that_is_sent_by_the_command_line_reaches_the_program(tmp_path):
    def is_chosen(process):
        with contextlib.suppress(OSError):
            in_group = os.getpgid(int(process.name)) == command.pid
            return in_group and b"\0profile\0" in (process / "cmdline").read_bytes()

    with running(tmp_path) as (command, _):
        for process in list(filter(is_chosen, Path("/proc").glob("[0-9]*"))):
            os.kill(int(process.name), signal.SIGTERM)
        assert command.wait(30) == -signal.SIGTERM


def test_killing_the_command_ends_the_program_and_leaves_the_files(tmp_path):
    folder = tmp_path / DEFAULT_FOLDER
    with running(tmp_path) as (command, _):
        wait_until((folder / "flame.svg").exists)
        command.kill()
        assert command.stdout.read() == ""
    assert seconds(folder, "idle", marked("long")) > 0


def test_after_the_duration_the_screen_comes_once_and_the_program_runs_on(tmp_path):
    with running(tmp_path, "--duration", "0.3") as (command, _):
        assert headline(command.stderr.readline())[1] < 0.9
        print(3, file=command.stdin, flush=True)
        assert "idle for" not in command.stderr.read() and command.wait() == 3


def test_a_helper_that_ends_early_does_not_end_the_duration(tmp_path):
    with running(tmp_path, "--duration", "1.5", scenario="after_a_helper") as (command, _):
        assert "the devices were idle" in command.stderr.readline()


@pytest.mark.parametrize("scenario", ["beside_an_unreaped_helper", "after_an_exec"])
def test_a_program_that_has_gone_does_not_hold_the_screen_back(tmp_path, scenario):
    with running(tmp_path, "--duration", "1", scenario=scenario) as (command, _):
        assert select.select([command.stderr], [], [], 30)[0]
        assert "idle for" in command.stderr.readline()


def test_skip_leaves_out_the_time_after_the_first_launch(tmp_path):
    screen = profile(tmp_path, gaps("after_a_warm_up"), "--skip", "1")
    assert marked("long") in screen and marked("warms up") not in screen
    screen = profile(tmp_path, gaps("steps 1"), "--skip", "1h")
    assert "no profile, since the program ended before --skip was over" in screen


def test_a_job_has_one_screen_a_row_for_each_rank_and_files_for_each(tmp_path):
    screen = profile(tmp_path, gaps("job 10 2 2"), "--output", "my profile")
    assert screen.count("idle for") == 1
    assert re.findall(r"%.*%.*  (rank [\d.]+)", screen) == ["rank 2", "rank 2.2", "rank 10"]
    folder, ranks = tmp_path / "my profile", ["rank-10", "rank-2", "rank-2.2"]
    assert names(folder) == sorted(FILES + ranks)
    assert all(names(folder / rank) == FILES for rank in ranks)
    each = [seconds(folder / rank, "busy") for rank in ranks]
    assert min(each) > 0 and sum(each) == pytest.approx(seconds(folder, "busy"), abs=1e-3)


def test_an_earlier_profile_is_kept(tmp_path):
    folder = tmp_path / DEFAULT_FOLDER
    profile(tmp_path, gaps("steps 2"))
    earlier = [(folder / name).read_bytes() for name in FILES]
    screen = profile(tmp_path, gaps("steps 2"))
    assert f"has another profile, so this one goes to {DEFAULT_FOLDER}/2\n" in screen
    assert earlier == [(folder / name).read_bytes() for name in FILES]
    assert names(folder / "2") == FILES


def test_an_earlier_profile_is_kept_in_the_folder_that_a_rank_would_get(tmp_path):
    profile(tmp_path, gaps("steps 2"), "--output", "all/rank-0")
    assert "this one goes to all/2\n" in profile(tmp_path, gaps("job 0 1"), "--output", "all")


def test_a_tilde_that_the_shell_has_left_means_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    profile(tmp_path, gaps("steps 2"), "--output=~/mine")
    assert names(tmp_path / "home/mine") == FILES and not (tmp_path / "~").exists()


def test_a_program_that_never_launches_gets_a_line_and_leaves_nothing(tmp_path):
    program = [sys.executable, "-B", "-c", "import cuda_calls; raise SystemExit(5)"]
    line = "cuda-event: there is no profile, since no launch of a kernel or a graph was seen\n"
    assert profile(tmp_path, program, "--skip", "0", status=5) == line and names(tmp_path) == []
    assert "cannot run" in profile(tmp_path, ["no such program"], status=127)


def test_a_program_that_clears_the_output_folder_is_told_so(tmp_path):
    program = ["sh", "-c", 'rm -r out && mkdir out && exec "$@"', "sh", *gaps("steps 2")]
    assert "its folder was removed" in profile(tmp_path, program, "--output", "out/profile")


def test_a_folder_that_cannot_be_made_is_refused_before_the_program_runs(tmp_path):
    (tmp_path / "file").touch()
    screen = profile(tmp_path, ["touch", "ran"], "--output", "file", status=2)
    assert "cannot write the profile to file" in screen and names(tmp_path) == ["file"]


def test_status_leads_from_the_command_to_its_program(tmp_path):
    with running(tmp_path) as (command, program):
        assert f"its child {program} does" in plainly(COMMAND, "status", command.pid).stderr


def test_the_options_of_run_still_act(tmp_path):
    program = [sys.executable, "-B", TROUBLES, "hang_among_others"]
    screen = profile(tmp_path, program, "--stall", "0.5", "--abort", status=124)
    assert screen.index("the device has been stuck") < screen.index("Busy time by kernel")


@pytest.mark.parametrize("inner", ["run", "profile"])
def test_a_command_inside_keeps_the_guard_of_the_one_around_it(tmp_path, inner):
    program = [COMMAND, inner, "--", sys.executable, "-B", TROUBLES, "hang_among_others"]
    done = plainly(COMMAND, "run", "--stall", "0.5", "--abort", "--", *program, cwd=tmp_path)
    assert done.returncode == 124 and "the device has been stuck" in done.stderr


def test_the_program_inherits_the_signal_settings_that_it_would_have_had(tmp_path):
    program = ["grep", "^Sig[BI]", "/proc/self/status"]
    ignore = {"preexec_fn": lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN), "cwd": tmp_path}
    ours = plainly(COMMAND, "profile", *program, **ignore)
    assert (ours.returncode, ours.stdout) == (0, plainly(*program, **ignore).stdout)


@pytest.mark.parametrize("subcommand", ["profile", "find-races"])
def test_a_subcommand_that_collects_results_is_refused_inside_itself(tmp_path, subcommand):
    done = plainly(COMMAND, subcommand, "--", COMMAND, subcommand, "touch", "ran", cwd=tmp_path)
    assert f"leave one `{subcommand}` out" in done.stdout + done.stderr and names(tmp_path) == []
