"""The `start-up` section: the CPU that the command and the import add to a program's start."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from lines import verdict

COMMAND = os.environ["CUDA_EVENT_COMMAND"]
LIBRARIES = 500


def cpu_seconds(words: list[str]) -> float:
    _, status, usage = os.wait4(os.posix_spawnp(words[0], words, os.environ), 0)
    if status != 0:
        raise RuntimeError(f"{words} ended with status {status}")
    return usage.ru_utime + usage.ru_stime


def judge(what: str, limit: float, ours: list[str], theirs: list[str], rounds: int = 21) -> None:
    times = [(cpu_seconds(ours), cpu_seconds(theirs)) for _ in range(rounds)]
    # Some kernels count CPU in ticks that are longer than a short program.
    our_time, their_time = map(statistics.fmean, zip(*times[1:], strict=True))
    figure = f"{1e3 * our_time:.1f} ms ({our_time / their_time:.2f})"
    target = what.format(f"at most {limit} times")
    verdict(our_time <= limit * their_time, target, figure, f"{1e3 * their_time:.1f} ms")


def python(code: str) -> list[str]:
    return [sys.executable, "-c", code]


def under_the_command(folder: Path) -> None:
    judge("cuda-event run true: {} env true", 2, [COMMAND, "run", "true"], ["env", "true"], 201)
    empty = folder / "empty"
    subprocess.run(["cc", "-shared", "-x", "c", os.devnull, "-o", empty], check=True)
    for index in range(LIBRARIES):
        shutil.copy(empty, folder / f"{index}.so")
    loading = f"import ctypes; [ctypes.CDLL(f'{folder}/{{it}}.so') for it in range({LIBRARIES})]"
    programs = [
        (f"loading {LIBRARIES} libraries in turn", loading, 21),
        ("the same after the driver", f"import ctypes; ctypes.CDLL('libcuda.so.1'); {loading}", 21),
        ("import torch", "import torch", 4),
    ]
    for what, code, rounds in programs:
        plain = python(code)
        judge(what + ", under the command: {} plain", 1.1, [COMMAND, "run", *plain], plain, rounds)


if __name__ == "__main__":
    print("\n[start-up]")
    # Without compiled files, each import would compile the package again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    ours, theirs = python("import cuda_event"), python("import dataclasses, json, typing")
    judge("import cuda_event: {} dataclasses, json and typing", 1.25, ours, theirs)
    with tempfile.TemporaryDirectory() as scratch:
        under_the_command(Path(scratch))
