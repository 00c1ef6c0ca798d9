"""Objects that are kept until the device is done with them."""

import threading
import time
import weakref

import pytest

from cuda_event import mark
from driver import PATIENCE, Stream
from helpers import WITH_A_STREAM, eventually, run_script


class Buffer:
    pass


def test_a_kept_object_lives_until_its_work_ends_and_no_longer(stream: Stream) -> None:
    buffer = Buffer()
    kept = weakref.ref(buffer)
    with stream.held():
        mark(stream).keep_alive(buffer)
        del buffer
        time.sleep(0.05)
        assert kept() is not None
    # No further call of ours is needed to release it.
    eventually(lambda: kept() is None)


def test_a_finalizer_may_keep_an_object_during_the_first_keep_alive() -> None:
    script = """
        import gc

        class Buffer:
            def __del__(self):
                marker.keep_alive([])
                print("inner")

        marker, buffer = cuda_event.mark(stream), Buffer()
        buffer.cycle = buffer
        gc.collect()
        del buffer
        sys.addaudithook(lambda event, _: event == "import" and gc.collect())
        marker.keep_alive([])
        print("outer")
    """
    assert run_script(WITH_A_STREAM, script).split() == ["inner", "outer"]


def test_a_loop_that_never_gives_up_the_gil_keeps_few_objects() -> None:
    script = """
        import weakref

        class Buffer:
            pass

        marker, alive, most = cuda_event.mark(stream), weakref.WeakSet(), 0
        marker.wait()
        sys.setswitchinterval(1000)
        for _ in range(5000):
            alive.add(buffer := Buffer())
            marker.keep_alive(buffer)
            most = max(most, len(alive))
        print(most)
    """
    assert int(run_script(WITH_A_STREAM, script)) < 500


def test_a_loop_does_not_outrun_slow_finalizers(stream: Stream) -> None:
    marker, released, most = mark(stream), list[None](), 0

    def release_slowly() -> None:
        time.sleep(0.0003)
        released.append(None)

    marker.wait()
    for kept in range(1000):
        weakref.finalize(buffer := Buffer(), release_slowly)
        marker.keep_alive(buffer)
        del buffer
        most = max(most, kept - len(released))
    assert most < 500
    eventually(lambda: len(released) == 1000)


def test_a_finalizer_may_need_a_lock_that_the_caller_holds(stream: Stream) -> None:
    lock, returned = threading.Lock(), list[bool]()

    def return_to_pool() -> None:
        returned.append(lock.acquire(timeout=PATIENCE))
        lock.release()

    buffers = [Buffer() for _ in range(50)]
    for index in range(50):
        weakref.finalize(buffers[index], return_to_pool)
    with lock:
        with stream.held():
            marker = mark(stream)
            while buffers:
                marker.keep_alive(buffers.pop())
        marker.wait()
        # These calls find a backlog, and must not release it themselves.
        for _ in range(50):
            marker.keep_alive([])
        assert returned == []
    eventually(lambda: returned == [True] * 50)


@pytest.mark.parametrize(
    ("allocate", "free"),
    [('"cuMemAlloc_v2", size', "cuMemFree_v2"), ('"cuMemHostAlloc", size, 0', "cuMemFreeHost")],
)
def test_freeing_a_kept_buffer_leaves_a_capture_unharmed(allocate: str, free: str) -> None:
    script = f"""
        import ctypes

        class Buffer:
            def __init__(self, size):
                self.address = driver.create({allocate})

            def __del__(self):
                driver.call("cuCtxSetCurrent", context)
                driver.call("{free}", self.address)
                freed.set()

        context, freed, done = driver.start(), threading.Event(), driver.new_word()
        other, buffers = driver.Stream(), [Buffer(ctypes.c_uint64(64))]
        with other.held() as release:
            cuda_event.mark(other).keep_alive(buffers.pop())
            with stream.capturing() as replay:
                release()
                print(freed.wait(driver.PATIENCE))
                stream.spin(0, done)
        replay()
        print(cuda_event.mark(stream).wait(), done.value)
    """
    assert run_script(WITH_A_STREAM, script).split() == ["True", "True", "1"]
