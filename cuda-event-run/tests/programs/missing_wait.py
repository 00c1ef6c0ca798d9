"""Two streams store to one word. They do so in order only while the device is quick."""

from ctypes import POINTER, c_size_t, c_uint32, c_uint64, cast

import cuda_calls

word = cuda_calls.create("cuMemHostAlloc", c_size_t(8), 2)
words = cast(word, POINTER(c_uint32))
producer, consumer = cuda_calls.Stream(), cuda_calls.Stream()


def store(stream, value):
    stream.launch(cuda_calls.SPIN, c_uint64(0), word, c_uint32(value))


for _ in range(8):
    producer.spin()
    store(producer, 1)  # unawaited
    producer.spin()
    store(consumer, 2)
    producer.synchronize()
    consumer.synchronize()
    assert words[0] == 2, "\x1b[2Jwrong word"
