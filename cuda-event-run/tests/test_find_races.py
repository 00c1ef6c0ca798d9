"""`find-races` names the work that was not waited for, and fails no correct program."""

import contextlib
import os
import re
import select
import signal
import subprocess
import sys

import pytest
from building import HERE, LINK_DRIVER, build
from commands import COMMAND, DRIVER, plainly
from outcomes import plain_output, simulated_only

IN_PYTHON = HERE / "programs/missing_wait.py"
BLAME = "something did not wait for this work, or for work behind it in its stream:\n"
RACES = {
    "between-streams": "a fill, on stream 0x",
    "early-read": "a download, on stream 0x",
    "early-reuse": "an upload, on stream 0x",
    "in-a-graph": "a fill in a graph, captured on stream 0x",
    "in-a-graph updated": "a fill in a graph, captured on stream 0x",
}


def find_races(*words, **options):
    return plainly(COMMAND, "find-races", *words, **options)


def passes(*words, runs=3, **options):
    """Return the last lines. Some launches must have been delayed, and no run may fail."""
    done = find_races("--runs", runs, "--", *words, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    summary = done.stdout[done.stdout.index("no failure in") :]
    assert re.search(r"delayed [1-9]\d* of \d+ launches", summary) and "not proof" in summary
    return summary


def blamed(done):
    assert done.returncode == 1 and BLAME in done.stdout, done.stdout + done.stderr
    return done.stdout.split(BLAME)[1].split("cuda-event:")[0].splitlines()


def script(text, program):
    """Return a command that runs a correct program, and then a line of shell."""
    return ["sh", "-c", f'"$0" threads && {text}', program]


@simulated_only
@pytest.mark.parametrize("race", RACES)
def test_a_hidden_race_is_found_and_its_launch_is_named(built, race):
    words = [built("missing_waits"), *race.split()]
    assert plain_output(*words) == ""
    done = find_races(*words)
    work, *_, position = blamed(done)
    assert work.startswith(f"  {RACES[race]}"), done.stdout
    assert re.fullmatch(r" +launch \d+ of its thread, after .+", position)
    assert "*pinned == round" in done.stdout


@simulated_only
def test_a_native_launch_is_named_by_its_line(tmp_path):
    program = build("missing_waits", tmp_path / "program", "-g", *LINK_DRIVER)
    source = (HERE / "programs/missing_waits.c").read_text().splitlines()
    number = 1 + source.index("    OK(cuMemsetD32Async(on_device, value, 1, stream));")
    _, inner, outer, *_ = blamed(find_races(program, "between-streams"))
    assert re.fullmatch(rf" +launched from .*/missing_waits.c:{number} in fill_and_read", inner)
    assert outer.endswith(" in between_streams")


@pytest.mark.parametrize("race", RACES)
def test_a_mended_race_passes(built, race):
    passes(built("missing_waits"), *race.split(), "mended")


@simulated_only
def test_the_python_line_is_named_and_the_last_line_repeats_the_failure():
    awkward = ["it's $HOME", "", "two\nlines\\", "é *"]
    done = find_races("--seed", 40, sys.executable, IN_PYTHON, *awkward)
    number = 1 + IN_PYTHON.read_text().splitlines().index("    store(producer, 1)  # unawaited")
    work, inner, outer, *_ = blamed(done)
    assert work.startswith("  spin, on stream") and inner.endswith(" in store")
    assert outer.endswith(f"missing_wait.py:{number} in <module>"), done.stdout
    assert "wrong word" in done.stdout and "\x1b" not in done.stdout

    seed = re.search(r"seed (\d+): failed", done.stdout)[1]
    words = plainly("bash", "-c", f"printf '%s\\0' {done.stdout.splitlines()[-1]}").stdout
    options = ["find-races", "--seed", seed, "--runs", "1", "--", sys.executable]
    assert words.split("\0")[:-1] == [str(COMMAND), *options, str(IN_PYTHON), *awkward]


@pytest.mark.parametrize(
    "scenario",
    [
        "full-behind-a-hold",
        "full-behind-a-hold indirectly",
        "beside-a-hold",
        "beside-a-hold green",
        "beside-a-hold context",
        "new-contexts",
        "green-contexts",
    ],
)
def test_a_correct_program_passes(built, scenario):
    if "green" in scenario and not hasattr(DRIVER, "cuGreenCtxStreamCreate"):
        pytest.skip("the driver is too old")
    passes(built("easily_upset"), *scenario.split())


def test_a_program_cannot_see_the_delays_in_its_graphs(built):
    summary = passes(built("easily_upset"), "edited-graphs")
    assert "branches in graphs" in summary and "left out" not in summary


def test_a_graph_that_cannot_take_delays_is_owned_up_to(built):
    summary = passes(built("easily_upset"), "allocating-graph")
    assert "left out: the branches of 3 graphs" in summary


def test_random_programs_get_the_same_codes_and_data(built, tmp_path):
    words = [built("random_program"), 1, 2, 3]
    expected = tmp_path / "expected"
    expected.write_text(plain_output(*words))
    assert "wrong data" not in expected.read_text()
    passes("sh", "-c", '"$@" | cmp "$0"', expected, *words)


def test_a_seed_makes_the_same_choices_whatever_the_threads_do(built):
    def delays(seed, runs):
        done = find_races("--seed", seed, "--runs", runs, built("easily_upset"), "threads")
        return re.findall(r"passed; delayed (\d+) of", done.stdout)

    first = delays(5, 4)
    assert len(set(first)) > 1 and delays(6, 3) == first[1:]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["true"], 2, "no launch was seen"),
        (["false"], 2, "failed with status 1 with no delays"),
        (["no such program"], 127, 'cannot run "no such program"'),
        (["/"], 126, 'cannot run "/"'),
        (["--runs", "0", "true"], 2, "--runs"),
    ],
)
def test_a_program_that_cannot_be_tested_is_an_error(words, status, message):
    done = find_races(*words)
    assert done.returncode == status and message in done.stderr, done.stderr


@simulated_only
def test_a_driver_that_refuses_the_delays_is_an_error():
    refuse = "cuda_calls.simulate('cuModuleLoadData', 1); cuda_calls.Stream().spin()"
    done = find_races(sys.executable, "-c", f"import cuda_calls; {refuse}")
    assert done.returncode == 2 and "refused the kernel" in done.stderr, done.stderr


@simulated_only
def test_a_program_may_go_on_launching_after_a_fault():
    text = """
import contextlib, cuda_calls
stream = cuda_calls.Stream()
for action in [stream.spin, stream.synchronize] * 20 + [stream.fault, stream.synchronize] * 20:
    with contextlib.suppress(cuda_calls.CudaError):
        action()
"""
    done = find_races("--runs", 3, sys.executable, "-c", text)
    assert done.returncode == 0, done.stdout + done.stderr


@simulated_only
@pytest.mark.parametrize(
    ("failing", "status", "message"),
    [("2|3", 2, "sometimes fails with no delays"), ("2", 1, "too rare to narrow")],
)
def test_no_delay_is_blamed_for_a_failure_of_its_own(built, tmp_path, failing, status, message):
    text = f"echo >> runs && case $(wc -l < runs) in {failing}) exit 1; esac"
    done = find_races(*script(text, built("easily_upset")), cwd=tmp_path)
    assert done.returncode == status and message in done.stdout + done.stderr
    assert BLAME not in done.stdout


@simulated_only
def test_each_run_reads_a_file_afresh_and_no_run_reads_a_pipe(built, tmp_path):
    (tmp_path / "input").write_text("text\n")
    with (tmp_path / "input").open() as file:
        passes(*script('test "$(cat)" = text', built("easily_upset")), runs=2, stdin=file)
    passes(*script('test -z "$(cat)"', built("easily_upset")), runs=1, input="text")


def wait_for_end(process):
    """A signal takes a moment to end a process that is not our child."""
    with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(process)) as handle:
        assert select.select([handle], [], [], 60)[0]


@simulated_only
def test_a_run_that_hangs_is_ended_with_its_children(built, tmp_path):
    text = "echo >> runs && case $(wc -l < runs) in 2) sleep 1000 & echo $! > child; wait; esac"
    done = find_races(*script(text, built("easily_upset")), cwd=tmp_path)
    assert done.returncode == 1 and "seed 1: had not ended after" in done.stdout
    wait_for_end(int((tmp_path / "child").read_text()))


@simulated_only
def test_work_is_blamed_for_the_kind_of_failure_that_its_own_delay_causes(built, tmp_path):
    text = '"$0" between-streams || { test -e hung || { touch hung; sleep 1000; }; exit 1; }'
    done = find_races("sh", "-c", text, built("missing_waits"), cwd=tmp_path)
    assert "had not ended after" in done.stdout
    assert blamed(done)[0].startswith(f"  {RACES['between-streams']}")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_program_and_leaves_no_file(tmp_path, stop):
    words = [COMMAND, "find-races", "sh", "-c", "sleep 1000 & echo $!; wait"]
    variables = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=variables) as command:
        command.stdout.readline()
        child = int(command.stdout.readline())
        command.send_signal(stop)
        assert command.wait(60) == -stop
    wait_for_end(child)
    assert list(tmp_path.iterdir()) == []


def test_no_child_outlives_its_run(tmp_path):
    find_races("--", "sh", "-c", 'sleep 100 >/dev/null 2>&1 & echo $! >"$0"', tmp_path / "child")
    wait_for_end(int((tmp_path / "child").read_text()))


def test_a_program_that_touches_the_terminal_is_not_stopped():
    words = [COMMAND, "find-races", "--", "sh", "-c", "stty sane </dev/tty; echo after"]
    in_a_terminal = "import pty, sys; pty.spawn(sys.argv[1:])"
    assert "after" in plainly(sys.executable, "-c", in_a_terminal, *words, input="").stdout


def test_only_the_user_can_read_a_runs_notes():
    assert "700" in find_races("--", "sh", "-c", 'stat -c %a "$CUDA_EVENT_RACES"').stdout
