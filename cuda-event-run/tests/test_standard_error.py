"""Nothing that the command prints can block the program, end it, or land in its files."""

import contextlib
import os
import subprocess

import pytest
from commands import COMMAND, plainly, run

STALL = ["--stall", "0.3", "--verbose"]


@pytest.fixture
def full_pipe():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, bytes(4096))
    os.set_blocking(writer, True)
    yield writer
    os.close(reader)
    os.close(writer)


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def outcome(standard_error, *words):
    words = [COMMAND, "run", *STALL, *words]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=standard_error, timeout=45)
    return done.returncode, done.stdout


@pytest.mark.parametrize("pipe", ["full_pipe", "closed_pipe"])
def test_the_program_ends_as_usual_when_a_report_cannot_be_written(built, pipe, request):
    writer = request.getfixturevalue(pipe)
    assert outcome(writer, built("stall"), "plain") == (0, b"done\n")
    # The program shares this flag, and its own writes would fail if it changed.
    assert os.get_blocking(writer)


@pytest.mark.parametrize("pipe", ["full_pipe", "closed_pipe"])
def test_abort_acts_when_its_report_cannot_be_written(built, pipe, request):
    writer = request.getfixturevalue(pipe)
    assert outcome(writer, "--abort", built("stall"), "plain", "long") == (124, b"")


@pytest.mark.parametrize(
    "how", ["data-before-start", "data-before-start every-descriptor", "data-after-start"]
)
def test_no_report_lands_in_a_file_that_took_the_place_of_standard_error(built, how, tmp_path):
    scenario, *variations = how.split()
    done = run(*STALL, built("stall"), scenario, tmp_path / "data", *variations)
    assert (done.returncode, done.stdout) == (0, "done\n")
    assert (tmp_path / "data").read_text() == "data"


def test_no_report_lands_in_a_file_when_there_never_was_a_standard_error(built, tmp_path):
    words = [COMMAND, "run", *STALL, built("stall"), "data-before-start", tmp_path / "data"]
    done = plainly("sh", "-c", 'exec "$@" 2>&-', "sh", *words)
    assert (done.returncode, done.stdout) == (0, "done\n")
    assert (tmp_path / "data").read_text() == "data"
