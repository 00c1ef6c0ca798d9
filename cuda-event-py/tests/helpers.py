"""Small tools for the tests."""

import asyncio
import contextlib
import os
import select
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import pytest

import cuda_event
from cuda_event._asyncio import _dispatchers
from driver import PATIENCE

T = TypeVar("T")

# Starts a script that uses the driver.
WITH_A_STREAM = """
import asyncio, os, sys, threading, time
import cuda_event, driver
driver.start()
stream = driver.Stream()
"""


@contextlib.contextmanager
def raises(kind: str, text: str = "") -> Iterator[None]:
    with pytest.raises(cuda_event.Error) as caught:
        yield
    assert caught.value.kind == kind, caught.value
    assert text in str(caught.value)


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


def until_woken(loop: asyncio.AbstractEventLoop) -> None:
    """Block until one of the loop's awaits has a wake-up that the loop has yet to take."""
    assert select.select(_dispatchers[id(loop)]._wakeups.filenos(), [], [], PATIENCE)[0]


def on_new_thread(function: Callable[[], T]) -> T:
    """Run `function` where no context is current."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def run_script(*parts: str, **environment: str) -> str:
    """Run a new interpreter, which must end cleanly and silently, and return what it printed."""
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(map(textwrap.dedent, parts))],
        env={**os.environ, "PYTHONPATH": path, **environment},
        capture_output=True,
        text=True,
        timeout=3 * PATIENCE,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout.strip()
