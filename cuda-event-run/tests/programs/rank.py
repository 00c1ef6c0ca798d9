"""One rank of a job. Its arguments are a failure, and the rank on which that is planted."""

import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

# Variables that are set here cannot be seen from outside, as if each rank had a host of its own.
os.environ.update(pair.split("=") for pair in os.environ.get("HIDDEN", "").split())

from collectives import RANK, all_reduce, meet_on_host, receive, send
from cuda_calls import CudaError, Stream

FOREVER = 100
failure, planted_on = sys.argv[1], int(sys.argv[2])
stream = Stream()


def load_a_batch():
    time.sleep(FOREVER)  # loader


def stuck_loader():
    load_a_batch()


def stuck_kernel():
    stream.spin(FOREVER)  # kernel


def fault():
    stream.fault()  # fault


def killed():
    os.kill(os.getpid(), signal.SIGKILL)


def start_a_helper():
    words = [sys.executable, __file__, "helper", "0"]
    subprocess.Popen(words, stdout=subprocess.PIPE).stdout.readline()


def loader_with_a_helper():
    start_a_helper()
    load_a_batch()


def killed_with_children():
    if os.fork() == 0:
        load_a_batch()
    start_a_helper()
    killed()


def stopped():
    os.kill(os.getpid(), signal.SIGSTOP)


def exited():
    sys.exit()


def skipped_collective():
    all_reduce(stream, "barrier")  # ahead
    stream.synchronize()


def extra_collective():
    all_reduce(stream, "alone")


def closed_descriptors():
    os.closerange(3, 1000)
    load_a_batch()


def checkpoint():
    sys.stdin.readline()  # checkpoint


def busy():
    while True:
        stream.spin(0.02)
        stream.synchronize()


def nothing():
    pass


def train(plant):
    is_network_down = failure in ["network", "extra_collective"]
    reduce = stream.capture(lambda: all_reduce(stream, "broken")) if failure == "graphs" else None
    for step in range(5):
        stream.spin(1e-3)
        if step == 2 or step == 3 and failure == "checkpoint":
            plant()
        if step == 2 and reduce:
            reduce()
        all_reduce(stream, "broken" if step == 2 and is_network_down else "gradients")  # reduces
        stream.synchronize()


def pipeline(plant):
    """The first stage waits for the last, so all others wait in a chain for whichever stops."""
    for step in range(5):
        if RANK > 0 or step > 0:
            receive(stream)
        stream.synchronize()
        if step == 2:
            plant()
        send(stream)


def ring(_):
    """Every stage waits for the one before it, the planted one at a line of its own."""
    if RANK == planted_on:
        receive(stream)
    if RANK != planted_on:
        receive(stream)
    stream.synchronize()


def apart(_):
    """The ranks keep passing through collectives, which the planted one has no part in."""
    for _ in range(2):
        all_reduce(stream)
    while True:
        all_reduce(stream, "alone")
        stream.synchronize()


def task(_):
    """The ranks share no work. The planted one faults, and the others work until they are told."""
    if RANK == planted_on:
        fault()
        stream.synchronize()
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        stream.spin(1e-3)
        stream.synchronize()
    load_a_batch()


def has_joined(thread):
    """The command's thread first sleeps once it has found the job's other processes."""
    return "(cuda-event-rank) S " in (thread / "stat").read_text()


class Store:
    """Its wait is native, as PyTorch's is, so it has no frame."""

    wait = staticmethod(select.select)


def wait_on_the_host(plant):
    stream.spin(1e-3)
    plant()
    Store.wait([], [], [], FOREVER)  # store


PLANTS = {"chain": stuck_loader, "host": stuck_loader, "graphs": stuck_loader}
LOOPS = {"ring": ring, "apart": apart, "chain": pipeline, "host": wait_on_the_host, "task": task}

while not any(has_joined(thread) for thread in Path("/proc/self/task").iterdir()):
    time.sleep(0.01)
if failure == "check":
    sys.exit()
if failure == "helper":
    print(flush=True)
    load_a_batch()
if failure != "unstarted":
    meet_on_host("start")
plant = PLANTS.get(failure, globals().get(failure, nothing))
try:
    LOOPS.get(failure, train)(plant if RANK == planted_on else nothing)
except CudaError as error:
    sys.exit(f"error {error}")
meet_on_host("end")
