"""The `run` section: ordinary programs, run plainly, with the blocking flag, and under the command.

The three copies of a program stay alive together and take turns. Each reads a workload's name and a
number of seconds from a line of its input, and answers with its steps, its seconds, and the seconds
and CPU that its waits took. Given no seconds, it answers with a digest of its output.
"""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cuda_event
from lines import verdict

HERE = Path(__file__).parent
COMMAND = [str(Path(cuda_event.__file__).parent.parent / "bin/cuda-event"), "run"]
ROUNDS = 7
# The host's speed varies more than the device's.
ROUNDS_IF_BOUND_BY_LAUNCHES = 19
SECONDS = 0.06
# A workload whose name starts so has no long waits.
BOUND_BY_LAUNCHES = "launches: "
ONLY_OUTPUT = "output: "


class Figures(NamedTuple):
    speed: float
    wait_cpu: float


class Copy:
    def __init__(self, words: Sequence[str], blocks: bool = False) -> None:
        environment = {**os.environ, "BLOCKING_FLAG": "1"} if blocks else None
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, env=environment)

    def send(self, line: str) -> None:
        print(line, file=self.process.stdin, flush=True)

    def receive(self) -> str:
        assert self.process.stdout
        for line in self.process.stdout:
            # Libraries print lines of their own.
            if line.startswith("> "):
                return line[2:].strip()
        raise RuntimeError(f"{self.process.args!r} ended with status {self.process.wait()}")

    def measure(self, index: int, seconds: float) -> Figures:
        self.send(f"{index} {seconds}")
        steps, took, waited, cpu = map(float, self.receive().split())
        return Figures(steps / took, cpu / waited)


def start(words: Sequence[str]) -> list[Copy]:
    return [Copy(words), Copy(words, blocks=True), Copy([*COMMAND, *words])]


def compare(program: str, copies: list[Copy], names: list[str]) -> None:
    for index, name in enumerate(names):
        for copy in copies:
            copy.send(f"{index} 0")
        plain, blocking, ours = (copy.receive() for copy in copies)
        is_same = ours == plain or plain != blocking
        if name.startswith(ONLY_OUTPUT) or not is_same:
            verdict(is_same, f"{program}, {name}: the same output", ours[:60], plain[:60])
        else:
            compare_speed(f"{program}, {name}", copies, index, plain == blocking)


def compare_speed(name: str, copies: list[Copy], index: int, repeats_itself: bool) -> None:
    rounds = []
    for turn in range(1 + (ROUNDS_IF_BOUND_BY_LAUNCHES if BOUND_BY_LAUNCHES in name else ROUNDS)):
        order = [(turn + place) % len(copies) for place in range(len(copies))]
        figures = {which: copies[which].measure(index, SECONDS) for which in order}
        rounds.append([figures[which] for which in range(len(copies))])
    # The first round warms up.
    plain, blocking, ours = (
        Figures(
            statistics.median(row[which].speed / row[0].speed for row in rounds[1:]),
            statistics.median(row[which].wait_cpu for row in rounds[1:]),
        )
        for which in range(len(copies))
    )
    if BOUND_BY_LAUNCHES in name:
        met, target = ours.speed >= 0.97, "0.97 of the plain speed"
    else:
        met, target = ours.speed >= 0.99 and ours.wait_cpu <= 0.15, "0.99, waits on 15% of a core"
    output = "the same output" if repeats_itself else "plain runs differ"
    verdict(
        met,
        f"{name}: {target}",
        f"{ours.speed:.3f}, {ours.wait_cpu:.0%}; {output}",
        f"plain {1e3 / rounds[-1][0].speed:.3f} ms, {plain.wait_cpu:.0%}; "
        f"blocking flag {blocking.speed:.3f}, {blocking.wait_cpu:.0%}",
    )


def hangs(static_runtime: str) -> None:
    for way in ["eager", "graph"]:
        words = [*COMMAND, "--stall", "1", "--abort", static_runtime, "hang", way]
        pipe = subprocess.PIPE
        with subprocess.Popen(words, stdout=pipe, stderr=subprocess.STDOUT, text=True) as child:
            assert child.stdout
            child.stdout.readline()
            began = time.monotonic()
            report = child.stdout.readline()
            after = time.monotonic() - began
            report += child.stdout.read()
        named = re.search(r"running:\n +(.*)", report)
        name = named[1] if named else report
        met = after <= 1.2 and "kernels::stuck" in name and child.returncode == 124
        target = f"a hung kernel, {way}: reported within 1.2 times the limit, and named"
        verdict(met, target, f"{after:.2f} s, {name}", "a limit of 1 s")


def sanitizer(static_runtime: str) -> None:
    sanitized = ["compute-sanitizer", "--error-exitcode", "1"]
    ways = [[], [*sanitized, *COMMAND], [*COMMAND, *sanitized]]
    pipe = subprocess.PIPE
    children = [
        subprocess.Popen([*(way or sanitized), static_runtime], stdin=pipe, stdout=pipe, text=True)
        for way in ways
    ]
    plain, *ours = (child.communicate("0 0\n1 0\n2 0\n3 0\n")[0] for child in children)
    met = ours == [plain, plain] and not any(child.returncode for child in children)
    summaries = [output.strip().splitlines()[-1].strip("= ") for output in [plain, *ours]]
    verdict(met, "under compute-sanitizer: as before", "; ".join(summaries[1:]), summaries[0])


def main(folder: str) -> None:
    static_runtime = f"{folder}/static_runtime"
    source = HERE / "programs/static_runtime.cu"
    programs = {
        name: start([sys.executable, str(HERE / f"programs/with_{name.lower()}.py")])
        for name in ["PyTorch", "CuPy", "JAX"]
    }
    subprocess.run(["nvcc", "-arch=native", "-O2", source, "-o", static_runtime], check=True)
    programs["C"] = start([static_runtime])
    programs["cudarc"] = start([str(HERE.parent.parent / "bench"), "--unchanged"])
    # A copy names its workloads once it is ready. None may still be starting while others are timed.
    names = {name: [it.receive() for it in copies][0] for name, copies in programs.items()}
    for name, copies in programs.items():
        with contextlib.ExitStack() as stack:
            for copy in copies:
                stack.enter_context(copy.process)
                # Cores differ in speed, so the copies' main threads take their turns on one.
                os.sched_setaffinity(copy.process.pid, [max(os.sched_getaffinity(0))])
            compare(name, copies, names[name].split(";"))
    hangs(static_runtime)
    sanitizer(static_runtime)


if __name__ == "__main__":
    print("\n[run]")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        main(scratch)
