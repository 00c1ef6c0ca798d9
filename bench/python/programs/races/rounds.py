"""Runs a planted race, as in `in_cupy.py early_read`, or with `mended` the right form of all.

A race takes a new value, and returns what it read back. A comment marks the launch that is not
waited for. The consumer always starts with 0.1 ms of other work, which is what hides the race.
"""

import sys
import time
from collections.abc import Callable

IS_MENDED = sys.argv[1] == "mended"
CYCLES = 200_000
ROUNDS = 8


def do_host_work() -> None:
    began = time.perf_counter()
    while time.perf_counter() < began + 200e-6:
        pass


def run(races: list[Callable[[int], int]], synchronize: Callable[[], object]) -> None:
    for race in [it for it in races if IS_MENDED or it.__name__ == sys.argv[1]]:
        for value in range(ROUNDS + 1):
            synchronize()
            got = race(value)
            # The first round loads the kernels, which upsets all timing.
            assert got == value or value == 0, f"{race.__name__} read {got}, and not {value}"
