"""Random walks with CuPy, with the steps drawn on the host, and then on the device."""

import time
from collections.abc import Callable

import cupy
import numpy

SIZE = 1024


def noise_from_host() -> cupy.ndarray:
    noise = numpy.random.standard_normal((SIZE, SIZE // 4))
    return cupy.asarray(noise)


def noise_from_device() -> cupy.ndarray:
    return generator.standard_normal((SIZE, SIZE // 4))


def step(state: cupy.ndarray, noise: cupy.ndarray) -> cupy.ndarray:
    for _ in range(48):
        state = cupy.tanh(mixing @ state)
    state[:SIZE] += noise
    return state


def simulate(draw: Callable[[], cupy.ndarray], seconds: float) -> float:
    state, energies = step(cupy.zeros((2 * SIZE, SIZE // 4)), draw()), []
    began = time.perf_counter()
    while time.perf_counter() - began < seconds:
        state = step(state, draw())
        energies.append(float((state * state).mean()))
    return len(energies) / (time.perf_counter() - began)


print("> ready", flush=True)
seconds = float(input().split()[1])
generator = cupy.random.default_rng(0)
mixing = cupy.asarray(numpy.random.standard_normal((2 * SIZE, 2 * SIZE)) / 45)
print(">", simulate(noise_from_host, seconds), simulate(noise_from_device, seconds / 5), flush=True)
