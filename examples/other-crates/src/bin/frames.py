"""Takes frames from frames.rs, whose socket is its standard input."""

import ctypes
import socket
from types import SimpleNamespace

import torch
from cuda.bindings import driver

import cuda_event

WORDS, FRAMES = 1 << 20, 100


def open_buffer(sock: socket.socket) -> torch.Tensor:
    handle = driver.CUipcMemHandle()
    ctypes.memmove(handle.getPtr(), sock.recv(64, socket.MSG_WAITALL), 64)
    torch.cuda.synchronize()
    status, address = driver.cuIpcOpenMemHandle(handle, 1)
    if status:
        raise RuntimeError(f"the producer's buffer cannot be opened: {status}")
    interface = {"shape": (WORDS,), "typestr": "<i4", "data": (int(address), False), "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")


sock, stream = socket.socket(fileno=0), torch.cuda.current_stream()
buffer = open_buffer(sock)
ready = cuda_event.CounterReader.accept(sock)
free = cuda_event.CounterWriter.offer(sock)
for frame in range(1, FRAMES + 1):
    came = ready.stream_wait(stream, frame, limit=10.0)
    wrong = (buffer != frame).sum()
    free.signal(stream, frame)
    came.wait()  # raises if the stream ran on without the frame
    if wrong.item():
        raise SystemExit(f"frame {frame} has {wrong.item()} wrong words")
print(f"all {FRAMES} frames came whole")
