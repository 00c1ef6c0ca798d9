"""The program starts as it would without the command."""

import os
import re
import shutil
import signal
import subprocess

import pytest
from commands import COMMAND, cpu_shares, output, plainly, run

FOLDER = COMMAND.parent.resolve()
# The loader then finds the command's library through its path.
HAS_SPACE = " " in str(FOLDER)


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
        (["--fast", "true"], "[--stall TIME] [--silence TIME] [--abort]"),
        ([], "PROGRAM"),
    ],
)
def test_a_bad_option_says_what_is_allowed(words, advice):
    done = run(*words)
    assert done.returncode == 2 and advice in done.stderr


def test_it_needs_no_driver_and_no_home_and_writes_no_file(tmp_path, monkeypatch):
    for variable in ["HOME", "XDG_CACHE_HOME", "TMPDIR", "LD_LIBRARY_PATH"]:
        monkeypatch.setenv(variable, str(tmp_path))
    added = f":{FOLDER}" if HAS_SPACE else ""
    assert output("printenv", "LD_LIBRARY_PATH") == f"{tmp_path}{added}\n"
    assert not list(tmp_path.iterdir())


def test_a_run_inside_a_run_adds_nothing(monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", "libm.so.6")
    show = ["printenv", "LD_PRELOAD", "ASAN_OPTIONS"]
    assert output(COMMAND, "run", *show) == output(*show)
    folder = "" if HAS_SPACE else f"{FOLDER}/"
    assert output(*show).startswith(f"libm.so.6:{folder}cuda-event\n")


def test_it_loads_no_library_that_a_program_may_bring_a_newer_copy_of():
    def libraries(maps):
        return {os.path.basename(line) for line in maps.splitlines() if ".so" in line}

    show = ["cat", "/proc/self/maps"]
    added = libraries(output(*show)) - libraries(plainly(*show).stdout)
    of_glibc = re.compile(r"lib(m|dl|rt|util|pthread)[.-]")
    assert {name for name in added if not of_glibc.match(name)} == set()


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
def test_it_says_that_a_privileged_program_is_not_guarded(tmp_path):
    privileged = shutil.copy(shutil.which("true"), tmp_path)
    os.chown(privileged, 1, 1)
    os.chmod(privileged, 0o4755)
    done = run("--stall", "1", "--abort", privileged)
    assert done.returncode == 0 and done.stderr.count("\n") == 1
    assert "--abort does not guard it" in done.stderr and "privileges" in done.stderr


@pytest.mark.parametrize("place", ["my tools/cuda-event", "tools/renamed", "my tools/renamed"])
def test_the_file_works_alone_anywhere_and_through_a_link(tmp_path, program, place):
    copy = tmp_path / place
    copy.parent.mkdir()
    (tmp_path / "link").symlink_to(shutil.copy(COMMAND, copy))
    done = plainly(tmp_path / "link", "run", "--verbose", program, "steps", "stream", 100)
    assert cpu_shares(done.stdout)[0] < 0.5
    assert done.stderr.count("\n") == 1 and "waits: 1," in done.stderr


@pytest.mark.parametrize("name", ["cuda-event (1)", "cuda:event"])
def test_it_says_that_the_loader_cannot_read_its_name(tmp_path, name):
    done = plainly(shutil.copy(COMMAND, tmp_path / name), "run", "true")
    assert done.returncode == 0 and done.stderr.count("\n") == 1 and name in done.stderr


def test_it_exports_only_its_hooks():
    listing = plainly("nm", "--dynamic", "--defined-only", COMMAND).stdout
    names = {line.split()[-1] for line in listing.splitlines()}
    assert names == {"__gmon_start__", "__tsan_default_suppressions", "InitializeInjection"}
