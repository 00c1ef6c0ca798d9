"""The manual's commands, and its Python that needs no other library."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import cuda_event
import manual
from driver import PATIENCE
from helpers import WITH_A_STREAM, raises

PRODUCER = """
import socket
sock = socket.socket(fileno=0)
ready, free = cuda_event.CounterWriter.offer(sock), cuda_event.CounterReader.accept(sock)
frames = int(sys.argv[1])
for frame in range(1, frames + 1):
    ready.signal(stream, frame)
    free.reaching(frame).wait()
"""


def consume(stream, frames, published):
    ours, theirs = socket.socketpair()
    ours.settimeout(3 * PATIENCE)
    command = [sys.executable, "-c", WITH_A_STREAM + PRODUCER, str(frames)]
    path = {"PYTHONPATH": os.pathsep.join([os.path.dirname(__file__), *sys.path])}
    with ours, theirs, subprocess.Popen(command, stdin=theirs, env=os.environ | path) as producer:
        try:
            function = manual.run_python("docs/processes.md")["consume"]
            function(ours, stream, lambda: stream.work(0), lambda it: published.append(it.value))
        finally:
            producer.kill()


def test_the_consumer_publishes_each_frame_once_its_work_is_done(stream):
    consume(stream, 100, published := [])
    assert published == [1] * 100


def test_the_consumer_publishes_no_frame_that_never_came(stream):
    with raises("PeerGone"):
        consume(stream, 3, published := [])
    assert published == [1] * 3


def commands():
    """Return the arguments of each use of the command, up to its program."""
    pages = [manual.ROOT / "README.md", *(manual.ROOT / "docs").glob("*.md")]
    text = "".join(block for page in pages for block in manual.blocks(page, "(?:sh|console)"))
    found = re.findall(
        r"^(?:\$ |srun )?cuda-event ((?:[a-z][a-z-]+)\b(?!:).*?)(?: -- |\s*#|$)", text, re.M
    )
    assert found
    return sorted(set(found))


@pytest.mark.parametrize("arguments", commands())
def test_the_command_takes_the_manuals_arguments(arguments, tmp_path):
    command = Path(cuda_event.__file__).parents[1] / "bin/cuda-event"
    # Help is given only once all the arguments before it have been accepted.
    done = subprocess.run(
        [command, *arguments.split(), "--help"], capture_output=True, cwd=tmp_path
    )
    assert (done.returncode, done.stderr) == (0, b"")
