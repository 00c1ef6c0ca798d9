"""Leaves the device idle, as its arguments say. A profile should name the marked lines."""

import _thread
import ctypes
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from ctypes import byref, c_size_t, c_uint64
from functools import partial

from cuda_calls import SPIN, Stream, call, context, create, driver, enter, kernel

STEPS = 25
UNIT = 0.01
main, side = Stream(), Stream()


def step():
    main.spin(3 * UNIT)  # launches
    time.sleep(UNIT / 2)  # overlapped
    main.synchronize()  # drains
    time.sleep(2 * UNIT)  # long
    main.synchronize()  # drains nothing
    time.sleep(UNIT)  # short


def steps(count=STEPS):
    for _ in range(int(count)):
        step()


def start(function, *arguments):
    thread = threading.Thread(target=lambda: (enter(), function(*arguments)), daemon=True)
    thread.start()
    return thread


def download(stream, size=8):
    """Return a function that makes a copy, which blocks."""
    address, room = c_uint64(), ctypes.create_string_buffer(size)
    call("cuMemAlloc_v2", byref(address), c_size_t(size))
    return partial(call, "cuMemcpyDtoHAsync_v2", room, address, c_size_t(size), stream.raw)


def after_a_slow_start():
    time.sleep(50 * UNIT)  # starts up
    steps()


def in_turns():
    def log(read):
        side.spin()
        while True:
            time.sleep(UNIT / 2)  # logs
            read()

    def second():
        while True:
            turns.get()
            time.sleep(UNIT)  # second
            side.spin(UNIT)
            side.synchronize()
            turns.task_done()

    turns = queue.Queue()
    start(log, download(Stream())), start(second)
    for _ in range(STEPS):
        time.sleep(2 * UNIT)  # first
        main.spin(UNIT)
        main.synchronize()
        turns.put(None)
        turns.join()  # joins


def hidden_copy():
    item = download(main)
    for _ in range(STEPS):
        main.spin(UNIT)
        item()  # item
        main.synchronize()  # after the item
        time.sleep(UNIT)


def large_copies():
    copy, began = download(main, 16 << 20), time.monotonic()
    main.spin()
    while time.monotonic() - began < 30 * UNIT:
        copy()  # copies


def with_a_loader():
    """One line hides both PyTorch's loader and other work."""
    path = "/env/site-packages/torch/utils/data/dataloader.py"
    work = [
        compile("time.sleep(2 * UNIT)", path, "exec"),
        compile("time.sleep(UNIT)", "<a>", "exec"),
    ]
    for code in STEPS * work:
        main.spin()
        exec(code)  # trains


def far_ahead():
    for _ in range(4 * STEPS):
        main.spin(UNIT / 10)
        main.spin(UNIT / 5)  # runs last
        time.sleep(UNIT / 2)


def graph_beside_a_wait():
    replay = side.capture(lambda: [side.spin(UNIT) for _ in range(2)])
    for _ in range(STEPS):
        replay()  # replays
        main.wait_for(side)
        main.spin(UNIT)  # follows
        main.synchronize()


def without_frames():
    """As autograd does, it launches from a thread that runs no Python, while this one blocks."""
    values = [c_uint64(round(UNIT * 1e9)), c_uint64(0), ctypes.c_uint32(0)]
    parameters = (ctypes.c_void_p * 3)(*map(ctypes.addressof, values))
    done = threading.Lock()
    calls = [
        partial(driver.cuCtxSetCurrent, context),
        partial(time.sleep, 2 * UNIT),
        partial(driver.cuLaunchKernel, SPIN, 1, 1, 1, 1, 1, 1, 0, main.raw, parameters, None),
        partial(driver.cuStreamSynchronize, main.raw),
        partial(done.release),
    ]
    done.acquire()
    for _ in range(STEPS):
        main.spin()  # forward
        _thread.start_new_thread(list, (map(partial.__call__, calls),))
        done.acquire()  # backward


def two_devices():
    create("cuCtxCreate_v2", 0, 1)
    other = Stream()
    for _ in range(STEPS):
        other.spin(UNIT)
        call("cuCtxSetCurrent", context)
        main.spin(4 * UNIT)
        main.synchronize()  # waits for the first


def held():
    flag = create("cuMemHostAlloc", c_size_t(4), 2)
    word = ctypes.c_uint32.from_address(flag.value)
    word.value = 0
    main.spin()
    call("cuStreamWaitValue32_v2", main.raw, flag, 1, 0)  # holds
    main.spin()
    time.sleep(50 * UNIT)
    word.value = 1
    main.synchronize()


def with_a_late_peer():
    """The exchange lasts until this thread, which plays the peer, comes to it."""
    words, item = (ctypes.c_uint32 * 2)(), download(main)
    address, all_reduce = c_uint64(ctypes.addressof(words)), kernel(b"ncclDevKernel_AllReduce")
    main.launch(all_reduce, address, address, c_uint64(2), ctypes.c_uint32(1))  # exchanges
    side.spin(30 * UNIT)
    threading.Timer(90 * UNIT, words.__setitem__, (1, 1)).start()
    item()


def job(*ranks):
    def rank(number):
        words = [sys.executable, "-B", __file__, "steps", "5"]
        return subprocess.Popen(words, env={**os.environ, "RANK": number})

    for child in [rank(number) for number in ranks]:
        child.wait()


def after_a_helper():
    subprocess.run([sys.executable, "-B", __file__, "steps", "1"], check=True)
    time.sleep(30 * UNIT)
    until_told()


def beside_an_unreaped_helper():
    _helper = subprocess.Popen([sys.executable, "-B", __file__, "steps", "1"])
    until_told()


def after_an_exec():
    steps(2)
    os.execv(sys.executable, [sys.executable, "-B", __file__, "until_told"])


def after_a_warm_up():
    main.spin()
    time.sleep(10 * UNIT)  # warms up
    steps(35)


def until_told():
    """Prints each signal that it handles, and then obeys a line of its input."""
    for handled in (signal.SIGUSR1, signal.SIGHUP, signal.SIGXCPU, signal.SIGRTMIN):
        signal.signal(handled, lambda number, _: os.write(1, f"{number}\n".encode()))
    steps(5)
    print(os.getpid(), flush=True)
    start(lambda: os._exit(int(sys.stdin.readline())))
    while True:
        step()


def odd_names():
    code = compile("time.sleep(30 * UNIT)", "<b>&;\x1b\n\uffff.py", "exec")
    main.spin()
    exec(code.replace(co_name="</text> 12"))
    main.spin()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
