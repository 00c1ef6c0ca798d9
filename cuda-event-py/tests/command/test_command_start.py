"""The program starts as it would without the command."""

import os
import shutil
import signal
import subprocess

import pytest
from commands import COMMAND, cpu_shares, output, plainly, run


def test_it_keeps_its_process_id_streams_arguments_and_status():
    script = 'echo $$ "$@"; cat; echo failed >&2; exit 42'
    words = [COMMAND, "run", "--", "sh", "-c", script, "sh", "a  b", "--abort", "--", b"\xff"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    child = subprocess.Popen(words, **pipes)
    printed = b"%d a  b --abort -- \xff\ninput" % child.pid
    assert child.communicate(b"input") == (printed, b"failed\n")
    assert child.returncode == 42
    assert run("sh", "-c", "kill -TERM $$").returncode == -signal.SIGTERM


@pytest.mark.parametrize("before", ["", "trap '' PIPE HUP;", "exec <&-;"])
@pytest.mark.parametrize(
    "show", [["grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"], ["ls", "/proc/self/fd"]]
)
def test_it_inherits_signals_and_open_files(before, show):
    shell = ["sh", "-c", f'{before} exec "$@"', "sh"]
    assert plainly(*shell, COMMAND, "run", *show).stdout == plainly(*shell, *show).stdout != ""


def test_our_thread_takes_none_of_its_signals(program):
    assert run(program, "signal").returncode == plainly(program, "signal").returncode


def test_a_missing_program_gives_127_and_one_that_cannot_run_126(tmp_path):
    done = run("--", "no such\nprogram")
    assert done.returncode == 127 and r'cannot run "no such\nprogram"' in done.stderr
    assert run(tmp_path).returncode == 126


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["--stall", "soon", "true"], "such as 90, 90s, 1.5m or 2h"),
        (["--stall", "-5", "true"], "above zero"),
        (["--abort", "true"], "--stall"),
        (["--fast", "true"], "[--stall TIME] [--abort] [--verbose]"),
        ([], "PROGRAM"),
    ],
)
def test_a_bad_option_says_what_is_allowed(words, advice):
    done = run(*words)
    assert done.returncode == 2 and advice in done.stderr


def test_abort_does_not_take_over_a_dump_that_the_user_set_up(monkeypatch):
    monkeypatch.setenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1")
    done = run("--stall", "1", "--abort", "true")
    assert done.returncode == 2 and "CUDA_ENABLE_COREDUMP_ON_EXCEPTION" in done.stderr
    assert output("true") == ""


def test_with_no_driver_nothing_changes(tmp_path, monkeypatch, cache):
    # A file that is no library stands for a missing one, even on a machine that has a driver.
    (tmp_path / "libcuda.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert output("env") == plainly("env").stdout
    assert "no CUDA driver" in run("--verbose", "true").stderr
    assert not cache.exists()


def test_runs_share_one_private_folder(cache):
    show = ["printenv", "LD_LIBRARY_PATH"]
    (path,) = {output(*show), output(*show), output(COMMAND, "run", *show)}
    (folder,) = cache.iterdir()
    assert path.strip().split(":")[0] == str(folder) and "" not in path.strip().split(":")
    assert folder.stat().st_mode & 0o077 == 0 and len(list(folder.iterdir())) == 3


@pytest.mark.parametrize("level", [0, 1])
def test_a_folder_that_others_can_write_is_not_used(cache, level):
    output("true")
    [cache, cache.parent][level].chmod(0o777)
    done = run("printenv", "LD_LIBRARY_PATH")
    assert done.stdout.strip() == os.environ.get("LD_LIBRARY_PATH", "")
    assert "another user can write" in done.stderr and "XDG_CACHE_HOME" in done.stderr


def test_it_works_from_a_path_with_spaces_and_through_a_link(tmp_path, program):
    folder = tmp_path / "my tools"
    folder.mkdir()
    (tmp_path / "link").symlink_to(shutil.copy(COMMAND, folder))
    words = [tmp_path / "link", "run", program, "steps", "stream", 100]
    alone = plainly(*words)
    assert alone.returncode == 0 and "libcuda_event_run.so is missing" in alone.stderr
    shutil.copy(COMMAND.with_name("libcuda_event_run.so"), folder)
    assert cpu_shares(plainly(*words).stdout)[0] < 0.5
