"""Prints [CUPTI, do_bench] in microseconds for each length of the spin kernel.

The arguments are the PTX, then the lengths in microseconds.
"""

import ctypes
import json
import statistics
import sys

import torch
import triton.testing

driver = ctypes.CDLL("libcuda.so.1")
module, spin = ctypes.c_void_p(), ctypes.c_void_p()


def check(code: int) -> None:
    if code:
        sys.exit(f"the driver answered {code}")


def measure(microseconds: int) -> list[float]:
    values = [ctypes.c_uint64(1000 * microseconds), ctypes.c_uint64(), ctypes.c_uint32()]
    arguments = (ctypes.c_void_p * 3)(*map(ctypes.addressof, values))
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)

    def launch() -> None:
        check(driver.cuLaunchKernel(spin, 1, 1, 1, 1, 1, 1, 0, stream, arguments, None))

    do_bench = 1000 * triton.testing.do_bench(launch, return_mode="median")
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True
    ) as profile:
        for _ in range(300):
            launch()
        torch.cuda.synchronize()
    kernels = [event.device_time for event in profile.events() if event.name == "spin"]
    return [statistics.median(kernels), do_bench]


torch.zeros(1, device="cuda")
check(driver.cuModuleLoadData(ctypes.byref(module), sys.argv[1].encode()))
check(driver.cuModuleGetFunction(ctypes.byref(spin), module, b"spin"))
print(json.dumps([measure(int(length)) for length in sys.argv[2:]]))
