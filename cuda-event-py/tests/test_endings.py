"""No driver, faults, forks and exits, each in a process of its own."""

import pickle
from pathlib import Path

import pytest

import cuda_event
from helpers import WITH_A_STREAM, run_script


def test_importing_needs_no_driver_and_using_it_says_so(tmp_path: Path) -> None:
    # A file that is no library stands for a missing one, even on a machine that has a driver.
    (tmp_path / "libcuda.so.1").touch()
    script = """
        import cuda_event
        for handle in [0, 0x1000]:
            try:
                cuda_event.mark(cuda_event.unchecked_stream(handle))
            except cuda_event.Error as error:
                print(error.kind, "libcuda.so.1" in str(error))
    """
    printed = run_script(script, LD_LIBRARY_PATH=str(tmp_path))
    assert printed.splitlines() == ["NoDriver True"] * 2


def test_an_error_keeps_its_details_when_pickled() -> None:
    with pytest.raises(RuntimeError) as caught:
        cuda_event.Event.open_ipc_unchecked(bytes(64))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.kind, copy.call, copy.code) == ("MalformedHandle", "cuIpcOpenEventHandle", 205)
    assert str(copy).startswith("cuIpcOpenEventHandle failed with CUDA_ERROR_MAP_FAILED (205): ")


def test_a_fault_reaches_every_kind_of_wait_and_frees_kept_objects() -> None:
    script = """
        import weakref

        async def main():
            global marker
            with stream.held_before_a_fault():
                marker, kept = cuda_event.mark(stream), set()
                weakref.finalize(kept, freed.set)
                marker.keep_alive(kept)
                del kept
                task = asyncio.ensure_future(marker)
                await asyncio.sleep(0)
            await task

        freed = threading.Event()

        for wait in [
            lambda: asyncio.run(main()),
            lambda: marker.wait(),
            lambda: marker.is_complete(),
            lambda: cuda_event.wait_all([marker]),
            lambda: cuda_event.wait_any([marker]),
        ]:
            try:
                wait()
            except cuda_event.Error as error:
                print(error.kind, error.code)
        print(freed.wait(driver.PATIENCE))
    """
    assert run_script(WITH_A_STREAM, script).splitlines() == ["DeviceFault 719"] * 5 + ["True"]


# Leaves every kind of wait and every thread of ours busy.
IN_FLIGHT = """
    profiler = cuda_event.Profiler()
    track = profiler.track("compute", stream)
    profiler.on_stall(0.002, lambda stall: time.sleep(0.001))
    for _ in range(200):
        with track.scope("step"):
            stream.spin(0.003)
        cuda_event.mark(stream).keep_alive(bytearray(8))
    marker = cuda_event.mark(stream)

    def wait_again_and_again():
        while True:
            marker.wait(0.001)

    async def wait():
        await marker

    threading.Thread(target=wait_again_and_again, daemon=True).start()
    threading.Thread(target=lambda: asyncio.run(wait()), daemon=True).start()
    time.sleep(0.02)
"""


# Gives other threads time to try for the GIL while the interpreter shuts down.
SLOW_EXIT = """
    class SlowToGo:
        def __del__(self, sleep=time.sleep):
            sleep(0.1)

    sys.slow = SlowToGo()
"""


def test_leaving_with_work_in_flight() -> None:
    assert run_script(WITH_A_STREAM, IN_FLIGHT, SLOW_EXIT) == ""


def test_leaving_while_daemon_threads_run_code_that_we_called() -> None:
    script = """
        import warnings

        def stay(*_):
            inside.release()
            while True:
                time.sleep(0.001)

        def slow(**members):
            return type("Slow", (), members)()

        uses = [
            lambda: cuda_event.mark(slow(__cuda_stream__=stay)),
            lambda: cuda_event.mark(slow(cuda_stream=property(stay))),
            lambda: cuda_event.mark(slow(ptr=0, device=property(stay))),
            lambda: cuda_event.mark(stream, key=slow(__hash__=stay)),
            lambda: cuda_event.Event(device=slow(__str__=stay)),
            lambda: cuda_event.wait_all(stay() for _ in range(1)),
            lambda: cuda_event.wait_all([], timeout=slow(total_seconds=stay)),
            lambda: cuda_event.Profiler().host_scope("scope", value=slow(__str__=stay)).__enter__(),
            lambda: cuda_event.benchmark(stay, stream),
            lambda: cuda_event.benchmark(lambda: None, stream, time_limit=0),
        ]
        inside, warnings.showwarning = threading.Semaphore(0), stay
        for use in uses:
            threading.Thread(target=use, daemon=True).start()
            inside.acquire()
    """
    assert run_script(WITH_A_STREAM, script, SLOW_EXIT) == ""


def test_leaving_while_a_daemon_threads_benchmark_waits_for_the_device() -> None:
    script = """
        import ctypes

        def work():
            stream.spin(0.2)
            queued.set()

        # As a real driver does, this keeps the process for a while after the interpreter has gone.
        libc, queued = ctypes.CDLL(None), threading.Event()
        libc["__cxa_atexit"](libc.usleep, ctypes.c_void_p(500_000), None)
        threading.Thread(target=cuda_event.benchmark, args=[work, stream], daemon=True).start()
        queued.wait()
        time.sleep(0.02)
    """
    assert run_script(WITH_A_STREAM, script) == ""


@pytest.mark.parametrize("seconds_before_leaving", [0.01, 0.1])
def test_leaving_while_a_daemon_thread_waits(seconds_before_leaving: float) -> None:
    script = f"""
        import ctypes

        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc.usleep, ctypes.c_void_p(200_000), None)
        stream.spin(0.6)
        threading.Thread(target=cuda_event.mark(stream).wait, daemon=True).start()
        time.sleep({seconds_before_leaving})
    """
    assert run_script(WITH_A_STREAM, script) == ""


def test_awaiting_in_an_exit_handler() -> None:
    script = """
        import atexit

        async def main():
            done = stream.work(0.02)
            await cuda_event.mark(stream)
            print(done.value)

        atexit.register(lambda: asyncio.run(main()))
    """
    assert run_script(WITH_A_STREAM, script) == "1"


def test_the_child_of_a_fork_gets_errors_and_the_parent_goes_on() -> None:
    script = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        # The other threads never ask about this one, so it cannot be known to be complete.
        last = cuda_event.mark(stream)
        if os.fork() == 0:
            marker = last
            for use in [
                lambda: cuda_event.mark(stream),
                lambda: cuda_event.mark(cuda_event.unchecked_stream(0), device=0),
                cuda_event.Event,
                marker.wait,
                lambda: asyncio.run(wait()),
                lambda: marker.keep_alive([]),
                track.scope("child").__enter__,
                profiler.snapshot,
            ]:
                try:
                    use()
                except cuda_event.Error as error:
                    print(error.kind)
            sys.exit()
        print(os.wait()[1], last.wait(driver.PATIENCE))
    """
    printed = run_script(WITH_A_STREAM, IN_FLIGHT, script)
    assert printed.splitlines() == ["Forked"] * 8 + ["0 True"]


def test_a_child_that_runs_the_parents_loop_takes_no_wake_up() -> None:
    script = """
        import helpers, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        loop = asyncio.new_event_loop()
        with stream.held():
            task = asyncio.ensure_future(cuda_event.mark(stream), loop=loop)
            loop.run_until_complete(asyncio.sleep(0))
        cuda_event.mark(stream).wait()
        helpers.until_woken(loop)
        if os.fork() == 0:
            loop.run_until_complete(asyncio.sleep(0.01))
            os._exit(0)
        os.wait()
        loop.run_until_complete(asyncio.wait_for(task, driver.PATIENCE))
    """
    assert run_script(WITH_A_STREAM, script) == ""


def test_a_child_forked_after_the_import_alone_works() -> None:
    script = """
        import os, cuda_event, driver
        if os.fork() == 0:
            driver.start()
            print(cuda_event.mark(driver.Stream()).wait())
        else:
            os.wait()
    """
    assert run_script(script) == "True"
