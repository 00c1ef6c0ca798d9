"""Runs the `cuda-event` command."""

import ctypes
import os
import subprocess
from pathlib import Path

BUILT_BY_CARGO = Path(__file__).parents[2] / "target/debug/cuda-event"
COMMAND = Path(os.environ.get("CUDA_EVENT_COMMAND", BUILT_BY_CARGO)).absolute()
DRIVER = ctypes.CDLL("libcuda.so.1")
IS_SIMULATED = hasattr(DRIVER, "simCount")


def driver_file():
    found = (ctypes.c_char_p * 4)()
    ctypes.CDLL(None).dladdr(DRIVER.cuInit, found)
    return Path(found[0].decode())


def plainly(*words, **options):
    words = list(map(str, words))
    return subprocess.run(words, capture_output=True, text=True, timeout=120, **options)


def run(*words, **options):
    return plainly(COMMAND, "run", *words, **options)


def output(*words, **options):
    """Return what a program printed under the command. It must end cleanly and silently."""
    done = run(*words, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def cpu_shares(printed):
    """Read what the program's `steps` printed."""
    return [float(line.split()[0]) for line in printed.splitlines()]
