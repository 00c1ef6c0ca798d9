"""Runs the `cuda-event` command."""

import ctypes
import subprocess
from pathlib import Path

import cuda_event
import driver

COMMAND = Path(cuda_event.__file__).parent.parent / "bin/cuda-event"
IS_SIMULATED = hasattr(driver.library, "simCount")


def driver_file():
    found = (ctypes.c_char_p * 4)()
    ctypes.CDLL(None).dladdr(driver.library.cuInit, found)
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
