"""Reports show the stacks that Python itself sees, and reading them never harms the program.

`CUDA_EVENT_PYTHONS` lists the interpreters to try, each of which must also have a shared library.
Without it, the tests use this interpreter's executable alone.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from building import HERE, LINK_DRIVER, SHARED, build
from commands import COMMAND

SCRIPT = HERE / "programs/frames.py"
LISTED = [Path(path) for path in os.environ.get("CUDA_EVENT_PYTHONS", "").split(":") if path]
PYTHONS = LISTED or [Path(sys.executable)]
HOSTS = ["executable", "linked", "loaded"] if LISTED else ["executable"]
KINDS = [
    "freed code",
    "special methods",
    "second caller",
    "generators",
    "coroutine",
    "with the GIL",
    "another thread",
    "wide names",
    "surrogate",
    "control characters",
    "subclass of str",
    "traced",
    "monitored",
]


def ask(python, expression):
    words = [python, "-c", f"import sys, sysconfig; print({expression})"]
    return subprocess.check_output(words, text=True).strip()


def pythons(is_supported):
    wanted = [it for it in PYTHONS if ask(it, "sys.version_info >= (3, 10)") == str(is_supported)]
    return [pytest.param(python, id=python.parents[1].name) for python in wanted]


SUPPORTED = pythons(True)


@pytest.fixture(scope="module")
def held_stream(tmp_path_factory):
    path = tmp_path_factory.mktemp("held") / "held_stream.so"
    return build("held_stream", path, *SHARED, *LINK_DRIVER)


@pytest.fixture
def run(python, held_stream, tmp_path):
    """Gives a function that runs a scenario, and returns the lines that it printed."""

    def run(scenario, host="executable"):
        words, environment = [python], dict(os.environ)
        if host != "executable":
            home = python.parents[1]
            version = ask(python, "sysconfig.get_config_var('LDVERSION')")
            library = home / f"lib/libpython{version}.so"
            linking = ["-DLINKED", "-fno-pie", "-no-pie", library, f"-Wl,-rpath,{library.parent}"]
            flags = linking if host == "linked" else []
            words = [build("python_host", tmp_path / "host", *flags), library]
            environment["PYTHONHOME"] = str(home)
        # In these two, only a slow machine would stall, and nobody reads the reports.
        limit = "100s" if scenario in ["exiting", "ever_new"] else "50ms"
        reading, writing = os.pipe()
        with open(reading) as reports, open(writing, "w") as errors:
            done = subprocess.run(
                [COMMAND, "run", "--stall", limit, *words, SCRIPT, held_stream, scenario],
                stdin=reports,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=HERE,
                env=environment,
                text=True,
                timeout=120,
            )
        assert done.returncode == 0, done.stdout
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def stack_after(title, report):
    """Return the lines of the stack that starts beside this title."""
    start, first, rest = re.search(rf"^( +{title} )(.*)\n((?s:.*))", report, re.M).groups()
    lined_up = re.match(rf"( {{{len(start)}}}.*\n)*", rest)[0]
    return [first, *map(str.strip, lined_up.splitlines())]


def as_shown(path, line, function):
    path = path.removeprefix(f"{HERE}/").encode(errors="backslashreplace").decode()
    return f"{path}:{line} in {function}".replace("\n", r"\n").replace("\x1b", r"\u{1b}")


def assert_same_stack(lines, frames):
    frames = [as_shown(*frame) for frame in frames]
    users = [frame for frame in frames if not frame.startswith(("/", "<"))]
    outer = re.search(r" \(\+(\d+) outer frames?\)$", lines[-1])
    if outer:
        lines = [*lines[:-1], lines[-1].removesuffix(outer[0])]
        users = users[: -int(outer[1])]
    assert lines == users


def names_of_right_reports(printed):
    for _, report, launched, waiting in printed:
        assert_same_stack(stack_after("launched from", report), launched)
        assert_same_stack(stack_after("at", report), waiting)
    return [name for name, *_ in printed]


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("python", SUPPORTED)
def test_every_kind_of_frame_has_pythons_own_line(run, host):
    assert names_of_right_reports(run("kinds", host)) == KINDS


@pytest.mark.parametrize("python", SUPPORTED)
def test_a_deep_stack_keeps_both_ends(run):
    [(_, report, launched, _)] = run("deep")
    innermost, recursion, *_, caller, outermost = [as_shown(*frame) for frame in launched]
    expected = [innermost, f"{recursion} (191 times)", "<more frames>", f"{recursion} (62 times)"]
    assert stack_after("launched from", report) == [*expected, caller, outermost]


@pytest.mark.parametrize("python", SUPPORTED)
def test_threads_and_code_may_come_and_go_during_a_report(run):
    assert len(names_of_right_reports(run("churning"))) == 5


@pytest.mark.parametrize("python", SUPPORTED)
def test_the_child_of_a_fork_has_its_frames(run):
    assert names_of_right_reports(run("forked")) == ["forked"]


@pytest.mark.parametrize("python", SUPPORTED)
def test_a_thread_may_launch_after_its_frames_were_unwound(run):
    assert names_of_right_reports(run("thread_exit")) == ["after a thread's exit"]


@pytest.mark.parametrize("python", SUPPORTED)
def test_threads_may_launch_while_the_interpreter_exits(run):
    assert [run("exiting") for _ in range(3)] == [[]] * 3


@pytest.mark.parametrize("python", SUPPORTED[:1])
def test_memory_is_bounded_however_many_stacks_there_are(run):
    [megabytes] = run("ever_new")
    assert megabytes < 25


if UNSUPPORTED := pythons(False):

    @pytest.mark.parametrize("python", UNSUPPORTED)
    def test_another_version_gives_the_thread_and_no_frames(run):
        [(_, report, *_)] = run("plain")
        assert "launched by thread" in report and "frames.py" not in report
