"""Stalls in many kinds of frames, and prints each report beside Python's own view of the stack.

Run it as `frames.py HELD_STREAM SCENARIO`, with its standard error leading to its standard input.
"""

import asyncio
import atexit
import ctypes
import gc
import json
import os
import random
import resource
import select
import sys
import threading
import traceback

sys.stderr = sys.stdout
GPU = ctypes.CDLL(sys.argv[1])
GPU_WITH_GIL = ctypes.PyDLL(sys.argv[1])


def here():
    frames = traceback.walk_stack(sys._getframe(1))
    return [(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in frames]


def read_until(mark):
    text = b""
    while mark not in text or not text.endswith(b"\n"):
        assert select.select([0], [], [], 60)[0], text
        text += os.read(0, 1)
    return text.decode()


def work(name, gpu=GPU):
    """Queue work. If it has a name, it stalls until that is reported."""
    _, launched = gpu.queue_wait(bool(name)), here()
    if name:
        _, waiting = gpu.poll_until_input(), here()
        report = read_until(b"next:")
        print(json.dumps([name, report, launched, waiting]), flush=True)
    gpu.release()
    if name:
        read_until(b"has ended")


def warmed(name):
    """Python specialises code that it has run often, and the command remembers its stack."""
    return [None] * 40 + [name]


class Layer:
    def __init__(self, name):
        self[name]

    def __getitem__(self, name):
        self(name)

    def __call__(self, name):
        work(name)


def inner_generator(name):
    yield from map(lambda _: work(name), [0])


def outer_generator(name):
    yield from inner_generator(name)


async def coroutine(name):
    await asyncio.sleep(0)
    work(name)


async def task():
    for name in warmed("coroutine"):
        await coroutine(name)


def two_callers():
    for name in warmed("second caller"):
        work(None)
        work(name)


def in_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    thread.join()


def layers(last):
    for name in warmed(last):
        Layer(name)


def freed_code():
    """Each code object differs from the others only in its line and its file."""
    used = set()
    for count in range(10_000):
        code = compile("\n" * count + "work(name)", f"made_{count}.py", "exec")
        name = "freed code" if id(code) in used else None
        used.add(id(code))
        exec(code, {"work": work, "name": name})
        if name:
            return
        del code
        gc.collect()


def odd_names():
    class Text(str):
        pass

    for name, path, function in [
        ("wide names", "dé/模型.py", "𠀀"),
        ("surrogate", "a\udcff.py", "é"),
        ("control characters", "a\n\x1b.py", "f"),
        ("subclass of str", Text("é.py"), "f"),
    ]:
        # The jumps between lines take the longest form of a line table's entries.
        source = f"def {function}():\n for _ in [0]:\n" + "  _ = 0\n" * 300 + "\n" * 5000
        source += f"  work(name)\n{function}()"
        exec(compile(source, path, "exec"), {"work": work, "name": name})


def traced():
    def trace(*_):
        return trace

    sys.settrace(trace)
    layers("traced")
    sys.settrace(None)
    if sys.version_info >= (3, 12):
        sys.monitoring.use_tool_id(3, "test")
        sys.monitoring.register_callback(3, sys.monitoring.events.INSTRUCTION, trace)
        sys.monitoring.set_events(3, sys.monitoring.events.INSTRUCTION)
    layers("monitored")
    if sys.version_info >= (3, 12):
        sys.monitoring.set_events(3, 0)


def kinds():
    # 3.13t frees no code once there has been a second thread.
    freed_code()
    layers("special methods")
    two_callers()
    for name in warmed("generators"):
        list(outer_generator(name))
    asyncio.run(task())
    work("with the GIL", GPU_WITH_GIL)
    in_thread(layers, "another thread")
    os.chdir("/")
    odd_names()
    traced()


def recurse(depth):
    return recurse(depth - 1) if depth else work("deep")


def deep():
    sys.setrecursionlimit(5000)
    recurse(3000)


def make_code(then):
    exec(compile("def made(): then()\nmade()", "made.py", "exec"), {"then": then})


def churn(is_over, then):
    while not is_over.is_set():
        in_thread(make_code, then)


def churning():
    is_over = threading.Event()
    threads = [threading.Thread(target=churn, args=(is_over, int)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for count in range(5):
        work(f"churn {count}")
    is_over.set()


def left(steps):
    return steps.pop()(steps)


def right(steps):
    return steps.pop()(steps)


def megabytes():
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) * resource.getpagesize() >> 20


def ever_new():
    """Print how many megabytes the process grew by, for stacks that would take 50."""
    choose = random.Random(1).choices
    before = megabytes()
    for _ in range(5000):
        left([lambda _: work(None), *choose([left, right], k=200)])
    print(megabytes() - before)


class LaunchesWhenFreed:
    def __del__(self, launch=GPU.launch):
        launch()


def launch_for_ever(started):
    while True:
        make_code(GPU.launch)
        started.release()


def exiting():
    started = threading.Semaphore(0)
    for _ in range(3):
        threading.Thread(target=launch_for_ever, args=(started,), daemon=True).start()
    for _ in range(30):
        started.acquire()
        in_thread(make_code, GPU.launch)
    atexit.register(GPU.launch)
    sys.kept = LaunchesWhenFreed()


def thread_exit():
    def body():
        GPU.launch()
        GPU.exit_thread()

    thread = threading.Thread(target=body, daemon=True)
    thread.start()
    while os.path.exists(f"/proc/self/task/{thread.native_id}"):
        os.sched_yield()
    in_thread(work, "after a thread's exit")
    os._exit(0)


def forked():
    work("forked")


def plain():
    work("plain")


if sys.argv[2] == "forked" and os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
GPU.begin()
globals()[sys.argv[2]]()
