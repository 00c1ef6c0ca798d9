"""Hangs, faults or falls silent, as its arguments say. Reports should name the marked lines."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time

from cuda_calls import INTERPROCESS, UNTIMED, CudaError, Stream, call, create, enter, simulate

HANG = 1.5
main, side = Stream(), Stream()
# The simulated driver has one lock, behind which a busy host can hold our question up for this long.
simulate("fault window", 100_000_000)


class SharedEvent(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 64),)


def innocent(stream, count=20):
    for _ in range(count):
        stream.spin(20e-6)


def hang_on(stream):
    stream.spin(HANG)  # stuck


def fault_on(stream):
    stream.fault()  # faulty


def in_another_thread(function, *arguments):
    thread = threading.Thread(target=lambda: (enter(), function(*arguments)))
    thread.start()
    thread.join()


def hang_among_others():
    innocent(main)
    hang_on(main)
    innocent(main, 281)
    main.synchronize()  # waits


def hang_behind_waits():
    middle = Stream()
    hang_on(side)
    middle.wait_for(side)
    innocent(middle)
    main.wait_for(middle)
    innocent(main)
    main.synchronize()


def hang_in_turns(stuck_in):
    default, blocking = Stream(is_default=True), Stream(is_blocking=True)
    stuck, waited = (default, blocking) if stuck_in == "default" else (blocking, default)
    hang_on(stuck)
    innocent(waited)
    innocent(stuck)
    waited.synchronize()


def hang_after_a_thread_has_ended():
    in_another_thread(hang_on, main)
    main.synchronize()


def hang_beside_a_persistent_kernel():
    side.spin(2 * HANG)  # persistent
    main.spin(0.2)
    hang_on(main)
    main.synchronize()


def hang_after_another_stream_has_started():
    side.spin(0.2)
    side.spin(HANG)  # may hold it up
    main.spin(0.1)
    hang_on(main)
    main.synchronize()


def hang_beside_a_launching_thread():
    is_over = threading.Event()

    def feed():
        enter()
        while not is_over.is_set():
            innocent(main, 1)

    sys.setswitchinterval(1e-5)
    threading.Thread(target=feed).start()
    for _ in range(6):
        innocent(main, 5)
        main.spin(0.6)  # stuck among threads
        main.synchronize()
    is_over.set()


def hang_in_a_reset():
    hang_on(main)
    innocent(main, 100)
    call("cuDevicePrimaryCtxReset_v2", 0)


def hang_in_two_streams():
    side.spin(HANG)  # also stuck
    hang_on(main)
    call("cuCtxSynchronize")


def hang_in_a_graph():
    replay = main.capture(lambda: hang_on(main))
    replay()  # replays a hang
    main.synchronize()


def poll_an_event_in_a_graph():
    event = create("cuEventCreate", UNTIMED)
    record = lambda: call("cuEventRecordWithFlags", event, main.raw, 1)  # noqa: E731
    replay = main.capture(lambda: (hang_on(main), record()))
    replay()  # replays a record
    while not call("cuEventQuery", event):
        time.sleep(0.001)


def export_an_event():
    main.spin(3)
    handle = SharedEvent()
    call("cuIpcGetEventHandle", ctypes.byref(handle), main.record(UNTIMED | INTERPROCESS))
    print(bytes(handle).hex(), flush=True)
    time.sleep(30)


def poll_a_dead_process():
    words = [sys.executable, __file__, "export_an_event"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as exporter:
        handle = SharedEvent.from_buffer_copy(bytes.fromhex(exporter.stdout.readline()))
        event = create("cuIpcOpenEventHandle", handle)
        os.kill(exporter.pid, signal.SIGKILL)
    while not call("cuEventQuery", event):  # polls
        pass


def fault_among_short_kernels():
    simulate("fault window", 1)
    main.spin(0.1)
    for _ in range(100):
        main.spin(300e-6)
    fault_on(main)
    innocent(main)
    main.synchronize()


def fault_while(host):
    main.spin(0.01)
    innocent(main)
    fault_on(main)
    innocent(main)
    if host == "asleep":
        time.sleep(1)
    while host == "launching":
        innocent(main)
    while host == "reading":
        call("cuStreamIsCapturing", main.raw, ctypes.byref(ctypes.c_int()))
    main.synchronize()


def fault_that_shows_late():
    simulate("fault code", 716)
    main.spin(0.01)  # stores last
    fault_on(main)
    innocent(main)
    main.synchronize()


def fault_behind_a_wait():
    side.spin(0.01)
    fault_on(side)
    main.wait_for(side)
    innocent(main)
    main.synchronize()


def fault_beside_a_kernel():
    side.spin(1)  # beside
    fault_on(main)
    main.synchronize()


def fault_before_an_early_start():
    fault_on(main)
    main.spin(starts_early=True)  # early
    main.synchronize()


def fault_in_a_graph():
    replay = main.capture(lambda: (innocent(main), fault_on(main)))
    replay()  # replays a fault
    main.synchronize()


def fault_in_many_threads():
    fault_on(main)

    def wait():
        enter()
        try:
            main.synchronize()
        except CudaError as error:
            os.write(2, f"error {error}\n".encode())

    threads = [threading.Thread(target=wait) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def fall_silent():
    loaded = threading.Event()
    loader = threading.Thread(target=lambda: loaded.wait())  # loader
    loader.start()
    innocent(main)
    time.sleep(HANG)  # silent
    innocent(main)
    loaded.set()


def pause_before_any_work():
    time.sleep(HANG)


def wait_for_a_backlog():
    for _ in range(100):
        main.spin(HANG / 100)
    main.synchronize()


def hang_in_odd_code():
    code = compile("hang_on(main)", "odd\x1b[2J\nname" + "é" * 5000, "exec")
    exec(code)
    del code
    for number in range(1000):
        exec(compile(f"{number}", "other", "exec"))
    main.synchronize()


try:
    globals()[sys.argv[1]](*sys.argv[2:])
except CudaError as error:
    sys.exit(f"error {error}")
