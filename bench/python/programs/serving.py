"""The loop of an ordinary program, as ../run.py drives it. It knows nothing of cuda-event."""

import ctypes
import hashlib
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable

BLOCKING_SYNC = 4
FULL_QUEUE = "full queue: "
# A stream takes about 1,020 launches, and such a workload has about 35 in a step.
STEPS_THAT_FIT, STEPS_THAT_OVERFILL = 12, 80
# A step queues its work, and returns the call that waits for it and gives its output.
Step = Callable[[], Callable[[], object]]


def set_blocking_flag_if_asked() -> None:
    if "BLOCKING_FLAG" in os.environ:
        driver = ctypes.CDLL("libcuda.so.1")
        assert driver.cuInit(0) == driver.cuDevicePrimaryCtxSetFlags_v2(0, BLOCKING_SYNC) == 0


def measure(step: Step, seconds: float) -> str:
    steps, waited, cpu = 0, 0.0, 0.0
    # The first launch after a rest is slow.
    step()()
    began = time.perf_counter()
    while time.perf_counter() - began < seconds:
        wait = step()
        wait_began, cpu_before = time.perf_counter(), time.thread_time()
        wait()
        cpu += time.thread_time() - cpu_before
        waited += time.perf_counter() - wait_began
        steps += 1
    return f"{steps} {time.perf_counter() - began} {waited} {cpu}"


def measure_full_queue(step: Step) -> str:
    """Blocked time and its CPU are what the steps take beyond what they take with room to spare."""
    step()()
    walls, cpus = [time.perf_counter()], [time.process_time()]
    for _ in range(STEPS_THAT_OVERFILL):
        wait = step()
        walls.append(time.perf_counter())
        cpus.append(time.process_time())
    wait()
    took = time.perf_counter() - walls[0]

    def beyond_the_usual(times: list[float]) -> float:
        usual = statistics.median(times[it + 1] - times[it] for it in range(STEPS_THAT_FIT))
        rest = STEPS_THAT_OVERFILL - STEPS_THAT_FIT
        return times[-1] - times[STEPS_THAT_FIT] - rest * usual

    return f"{STEPS_THAT_OVERFILL} {took} {beyond_the_usual(walls)} {beyond_the_usual(cpus)}"


def digest(outputs: object) -> str:
    return hashlib.sha256(repr(outputs).encode()).hexdigest()[:16]


def answer(name: str, step: Step, seconds: float) -> str:
    if name.startswith(FULL_QUEUE):
        if seconds:
            return measure_full_queue(step)
        waits = [step() for _ in range(STEPS_THAT_OVERFILL)]
        return digest([wait() for wait in waits])
    return measure(step, seconds) if seconds else digest([step()() for _ in range(3)])


def serve(workloads: dict[str, Step]) -> None:
    print(">", ";".join(workloads), flush=True)
    for line in sys.stdin:
        index, seconds = line.split()
        name = list(workloads)[int(index)]
        try:
            print(">", answer(name, workloads[name], float(seconds)), flush=True)
        except Exception as error:
            traceback.print_exc()
            print("> failed:", repr(error)[:200], flush=True)
