"""A counter between two real processes."""

import asyncio
import os
import socket
import subprocess
import sys

import pytest

from cuda_event import (
    CounterReader,
    CounterWriter,
    Event,
    clear_broken_waits,
    mark,
    stream_wait,
    wait_any,
)
from driver import PATIENCE
from helpers import WITH_A_STREAM, raises, run_script

WRITER = """
import socket
sock = socket.socket(fileno=0)
writer = cuda_event.CounterWriter.offer(sock)
for line in sock.makefile():
    if line == "fault\\n":
        stream.fault()
        continue
    stream.spin(0.01)
    writer.signal(stream, int(line))
"""


@pytest.fixture
def counter():
    ours, theirs = socket.socketpair()
    path = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    command = [sys.executable, "-c", WITH_A_STREAM + WRITER]
    with (
        ours,
        theirs,
        subprocess.Popen(command, stdin=theirs, env=os.environ | {"PYTHONPATH": path}) as writer,
    ):
        ours.settimeout(3 * PATIENCE)
        try:
            yield CounterReader.accept(ours), ours, writer
        finally:
            writer.kill()


def test_values_come_until_the_writer_is_killed(counter, stream):
    reader, sock, writer = counter
    came = reader.stream_wait(stream, 1, PATIENCE)
    assert wait_any([came, mark(stream)], timeout=0.02) is None
    sock.sendall(b"1\n")
    assert came.wait(PATIENCE) and mark(stream).wait(PATIENCE)

    async def frames():
        sock.sendall(b"2\n")
        await reader.reaching(2)
        never = reader.stream_wait(stream, 3, 3 * PATIENCE)
        writer.kill()
        with raises("PeerGone", "ended at 2"):
            await never

    asyncio.run(frames())
    clear_broken_waits(stream)
    assert mark(stream).wait(PATIENCE) and reader.reaching(2).is_complete()


def test_a_fault_ends_the_counter_although_its_writer_lives(counter):
    reader, sock, writer = counter
    sock.sendall(b"fault\n")
    with raises("PeerGone", "faulted"):
        reader.reaching(1).wait(PATIENCE)
    assert writer.poll() is None


def test_the_writers_exit_waits_for_its_queued_signals(counter):
    reader, sock, writer = counter
    # Each signal follows 10 ms of work, and the writer exits once it has queued them all.
    sock.sendall("".join(f"{value}\n" for value in range(1, 31)).encode())
    sock.shutdown(socket.SHUT_WR)
    assert reader.reaching(30).wait(PATIENCE)
    assert writer.wait(PATIENCE) == 0


def test_a_streams_limit_raises_and_is_no_mere_timeout(counter, stream):
    reader, *_ = counter
    with raises("InvalidArgument", "CounterReader.stream_wait"):
        stream_wait(stream, reader.reaching(1))
    with raises("GateExpired", "time limit"):
        reader.stream_wait(stream, 1, 0.02).wait(PATIENCE)


def test_work_behind_a_broken_wait_raises_until_the_stream_is_cleared(counter, stream):
    reader, *_ = counter
    event = Event()
    reader.stream_wait(stream, 1, 0.02)
    marker = mark(stream)
    event.record(stream)
    for work in (marker, event, mark(stream)):
        with raises("GateExpired", "clear_broken_waits"):
            work.wait(PATIENCE)
    clear_broken_waits(stream)
    assert mark(stream).wait(PATIENCE)
    with raises("GateExpired"):
        marker.is_complete()


def test_the_sockets_own_timeout_limits_the_handshake_and_bad_sockets_are_named():
    ours, theirs = socket.socketpair()
    with ours, theirs, socket.socket() as internet:
        ours.settimeout(0.05)
        advice = (
            "did not answer within the socket's read timeout, or 10 s if it has none; "
            "one process must offer while another accepts; the socket is shut now"
        )
        with raises("TimedOut", advice):
            CounterWriter.offer(ours)
        assert not any(ours.getsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, 16))
        with pytest.raises(ValueError, match="AF_UNIX"):
            CounterReader.accept(internet)
        with pytest.raises(TypeError, match="socket"):
            CounterReader.accept("/run/frames.sock")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("")
        listener.listen()
        with pytest.raises(ValueError, match="listening"):
            CounterReader.accept(listener)


def test_two_workers_that_were_forked_from_one_parent_can_meet():
    script = """
        import os, socket, cuda_event, driver
        ours, theirs = socket.socketpair()
        is_child = os.fork() == 0
        driver.start()
        if is_child:
            writer = cuda_event.CounterWriter.offer(theirs)
            os._exit(0)
        print(cuda_event.CounterReader.accept(ours).reaching(0).wait(), os.wait()[1])
    """
    assert run_script(script) == "True 0"
