"""The `idle-time` section: whether `cuda-event profile` is right, what it costs, and its use.

Its arguments choose parts, as in `idle_time.py planted cost`. With none, it runs them all.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import idle_truths
from copies import COMMAND, Copy, missed_on_failure
from idle_truths import Stacks
from lines import note, verdict

HERE = Path(__file__).absolute().parent
PROGRAMS = HERE / "programs/idle"
CUDA_CALLS = HERE / "../../cuda-event-run/tests/programs/site-packages"

PLANTED = ["short_gaps", "long_gaps", "in_step", "threads"]
BOUND_BY_LAUNCHES = ["small_training", "generating"]
WORKLOADS = ["large_training", "slow_loader", *BOUND_BY_LAUNCHES]
# Each real program's file, the seconds in which it warms up, and the cure that it then tries.
REAL = {
    "CuPy": ("walk.py", 1.0, "drawing the noise on the device"),
    "Trainer": ("trainer.py", 1.5, "four loading processes"),
    "generate": ("generate.py", 1.5, "a batch of 16"),
}
PARTS = ["planted", *REAL, "cost", "C", "cupti"]
SECONDS_A_TURN = 0.06


class Section:
    def __init__(self, seconds: float, output: Path, stack: contextlib.ExitStack) -> None:
        self.seconds, self.output, self.stack = seconds, output, stack
        self.scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.program_ids: dict[Copy, int] = {}

    def profile(self, name: str, *options: object) -> list[str]:
        return [COMMAND[0], "profile", "--output", str(self.output / name), *map(str, options)]

    def start(self, command: list[str], *words: object) -> Copy:
        says_its_id = ["sh", "-c", 'echo "> $$"; exec "$@"', "sh"]
        copy = Copy(f"under {command[1]}", [*command, "--", *says_its_id, *map(str, words)], {})
        self.stack.callback(copy.process.kill)
        self.program_ids[copy] = int(copy.receive())
        return copy

    def start_pair(self, name: str, *words: object) -> list[Copy]:
        return [self.start(command, *words) for command in (COMMAND, self.profile(name))]

    def start_real(self, name: str) -> Copy:
        file, warm_up, _ = REAL[name]
        command = self.profile(name, "--skip", warm_up, "--duration", self.seconds)
        return self.start(command, sys.executable, file)

    def planted(self, scenario: str) -> None:
        words = [
            *self.profile(scenario),
            sys.executable,
            "known_gaps.py",
            scenario,
            str(self.seconds),
        ]
        variables = {**os.environ, "PYTHONPATH": str(CUDA_CALLS)}
        done = subprocess.run(words, env=variables, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        idle_truths.judge_planted(scenario, self.output / scenario, json.loads(done.stdout))

    def real(self, name: str, copy: Copy) -> None:
        """The command prints its screen while the program runs, and before that tries the cure."""
        _, warm_up, cure = REAL[name]
        copy.send(0, warm_up + self.seconds)
        before, after = map(float, copy.receive(30 + 2 * self.seconds).split())
        verdict(after > before, f"{name}: faster with {cure}", f"{after / before:.2f} times", "1")
        copy.finish()

    def cost(self, pair: list[Copy], name: str, is_bound_by_launches: bool) -> None:
        # Cores differ in speed, so the main threads take their turns on one.
        for copy in pair:
            os.sched_setaffinity(self.program_ids[copy], [max(os.sched_getaffinity(0))])
        ratios = []
        for round in range(max(5, int(self.seconds / SECONDS_A_TURN / 2))):
            order = reversed(pair) if round % 2 else pair
            speeds = {copy: speed(copy, name, SECONDS_A_TURN) for copy in order}
            ratios.append(speeds[pair[1]] / speeds[pair[0]])
        ratio, least = statistics.median(ratios), 0.97 if is_bound_by_launches else 0.995
        low, _, high = statistics.quantiles(ratios)
        figure = f"{ratio:.3f} (quartiles {low:.3f} and {high:.3f})"
        verdict(ratio >= least, f"{name}: speed at least {least}", figure, "under `run`, 1")

    def cupti(self, copy: Copy) -> None:
        # CUPTI slows launches even after it has stopped, so the runs without it come first.
        untraced = {name: ask(copy, f"untraced {name}", self.seconds / 3) for name in WORKLOADS}
        # A trace of many small launches takes longer to read than to make.
        lengths = {
            name: self.seconds / (2 if name in BOUND_BY_LAUNCHES else 1) for name in WORKLOADS
        }
        traced = {name: ask(copy, f"traced {name}", lengths[name]) for name in WORKLOADS}
        copy.finish()
        for name, (steps, _, path) in traced.items():
            trace, is_small = idle_truths.read_trace(path), name in BOUND_BY_LAUNCHES
            stacks = Stacks(self.output / "workloads", "traced", name)
            idle_truths.judge_idle_share(name, stacks, trace, is_small)
            busy = (trace.total - trace.idle) / int(steps) * int(untraced[name][0])
            idle_truths.note_untraced(
                name, Stacks(self.output / "workloads", "untraced", name), busy
            )
            if name != "slow_loader":
                idle_truths.judge_kernels(name, stacks, trace, is_small)

    def run(self, parts: list[str]) -> None:
        real = {name: self.start_real(name) for name in REAL if name in parts}
        pair, in_c = [], []
        if {"cost", "cupti"} & set(parts):
            pair = self.start_pair("workloads", sys.executable, "workloads.py", self.scratch)
        if "C" in parts:
            with missed_on_failure("the C program"):
                source, built = HERE / "programs/static_runtime.cu", self.scratch / "static_runtime"
                subprocess.run(["nvcc", source, "-arch=native", "-O2", "-o", built], check=True)
                in_c = self.start_pair("C", built)
        if "CuPy" in parts:
            # This fills CuPy's cache of compiled kernels.
            subprocess.run([sys.executable, "walk.py"], input=b"0 0.01", stdout=subprocess.DEVNULL)
        # None may still be starting while others are timed.
        for copy in [*real.values(), *pair, *in_c]:
            with missed_on_failure("a program's start"):
                copy.workloads()

        for scenario in PLANTED if "planted" in parts else []:
            with missed_on_failure(scenario):
                self.planted(scenario)
        for name, copy in real.items():
            with missed_on_failure(name):
                self.real(name, copy)
        costed = ["large_training", *BOUND_BY_LAUNCHES] if "cost" in parts else []
        for name in costed:
            with missed_on_failure(f"the cost for {name}"):
                self.cost(pair, f"timed {name}", name in BOUND_BY_LAUNCHES)
        if in_c:
            with missed_on_failure("the cost for C"):
                self.cost(in_c, "launches: 200 empty kernels and a wait", True)
                in_c[1].finish()
        if "cupti" in parts:
            with missed_on_failure("against CUPTI"):
                self.cupti(pair[1])
        with missed_on_failure("torch.profiler's cost"):
            plain = {name: speed(pair[0], f"timed {name}", 0.2) for name in costed}
            for name in costed:
                ratio = speed(pair[0], f"under_torch_profiler {name}", 0.2) / plain[name]
                note(f"{name}: speed under torch.profiler", f"{ratio:.3f}")


def ask(copy: Copy, workload: str, seconds: float) -> list[str]:
    copy.send(copy.workloads().index(workload), seconds)
    return copy.receive(30 + 10 * seconds).split()


def speed(copy: Copy, workload: str, seconds: float) -> float:
    steps, took, *_ = ask(copy, workload, seconds)
    return float(steps) / float(took)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--seconds", type=float, default=10, help="the length of each run")
    parser.add_argument("--output", type=Path, help="an empty folder in which to keep the profiles")
    options = parser.parse_args()
    if not set(options.parts) <= set(PARTS):
        parser.error(f"choose from {', '.join(PARTS)}")
    print("\n[idle-time]")
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        section = Section(options.seconds, (options.output or Path(scratch)).absolute(), stack)
        # The profiles then name the programs' files without a folder.
        os.chdir(PROGRAMS)
        section.run(options.parts or PARTS)


if __name__ == "__main__":
    main()
