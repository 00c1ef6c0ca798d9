"""The `races` section: `find-races` on planted races, on correct programs, and its cost.

Its arguments choose parts, as in `races.py C mended`, or single races, as in `CuPy/early_get`. With
none, it runs them all. `found` tries the other races only as far as their first failure.
"""

import argparse
import io
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from copies import COMMAND, missed_on_failure
from lines import note, verdict

HERE = Path(__file__).parent
PROGRAMS = HERE / "programs/races"
SOURCES = {"PyTorch": "in_pytorch.py", "CuPy": "in_cupy.py", "C": "in_c.cu"}
FEATURES = ["early_start cooperative", "edits", "device_launch device_updatable conditional"]
FEATURES += ["green_graph", "holds"]
OTHER_PARTS = ["plain", "found", "mended", "features", "NCCL", "ordinary", "training"]
BLAME = "did not wait for this work"


def planted_races() -> dict[str, str]:
    """Returns what the report of each race must have in it."""
    races = {"cudarc/untracked": "  store, on"}
    for library, name in SOURCES.items():
        for number, line in enumerate((PROGRAMS / name).read_text().splitlines(), 1):
            if marked := re.search(r"unawaited: (\w+)", line):
                races[f"{library}/{marked[1]}"] = f"{name}:{number} in "
    return races


class Section:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options
        self.deadline = time.monotonic() + options.seconds
        self.compiling = threading.Lock()

    def built(self, source: Path) -> str:
        built = self.folder / source.stem
        with self.compiling:
            if not built.exists():
                words = ["nvcc", "-arch=native", "-g", str(source), "-lcuda", "-o", str(built)]
                subprocess.run(words, check=True)
        return str(built)

    def program(self, name: str) -> list[str]:
        library, race = name.split("/")
        if library == "cudarc":
            return [str(HERE.parent / "bench"), "--race", race]
        if library == "C":
            return [self.built(PROGRAMS / SOURCES["C"]), race]
        return [sys.executable, str(PROGRAMS / SOURCES[library]), race]

    def in_time(self, words: list[str]) -> list[str]:
        return ["timeout", f"{max(self.deadline - time.monotonic(), 0.01):.2f}", *words]

    def find_races(self, *words: str, until: str | None = None) -> tuple[int, str]:
        """Returns the status and the output, up to a line with `until` in it."""
        command, output = self.in_time([COMMAND[0], "find-races", *words]), ""
        pipe, both = subprocess.PIPE, subprocess.STDOUT
        with subprocess.Popen(command, stdout=pipe, stderr=both, text=True) as child:
            for line in child.stdout or []:
                output += line
                if until and until in line:
                    child.terminate()
                    break
        return child.returncode, output

    def judge(self, met: bool, target: str, figure: str, baseline: str, output: str) -> None:
        verdict(met, target, figure, baseline)
        if self.options.verbose or not met:
            print(f"--- {target}\n{output}", end="")

    def race(self, name: str, expected: str | None) -> None:
        began = time.monotonic()
        _, output = self.find_races(*self.program(name), until=None if expected else "narrowing")
        found = re.search(r"run (\d+) of \d+, seed \d+: failed", output)
        figure = f"found in run {found[1]}" if found else "not found"
        met, target = bool(found), f"{name}: found"
        if expected:
            report = output.partition(BLAME)[2]
            met = expected in report and len(re.findall(r"^  \S", report, re.MULTILINE)) == 1
            target += ", and only its launch named"
            figure += f", narrowed in {output.count('cuda-event: with ') - (BLAME in output)} more"
        self.judge(met, target, f"{figure}; {time.monotonic() - began:.0f} s", "20 runs", output)

    def plain(self, name: str) -> None:
        words = self.program(name)
        passed = sum(subprocess.run(self.in_time(words)).returncode == 0 for _ in range(20))
        verdict(passed == 20, f"{name}: passes plainly", f"{passed} times", "20 runs")

    def correct(self, name: str, words: Callable[[], list[str]]) -> None:
        program = words()
        status, output = self.find_races("--runs", str(self.options.runs), "--", *program)
        if status in (1, 2):
            plain = subprocess.run(self.in_time(program), capture_output=True).returncode
            output += f"without the command, its status is {plain}\n"
        summary = re.search(r"no failure in .*", output)
        figure = summary[0] if summary else f"status {status}"
        self.judge(status == 0, f"{name}: never fails", figure, "a correct program", output)

    def feature(self, names: str) -> list[str]:
        return [self.built(PROGRAMS / "features.cu"), *names.split()]

    def ordinary(self, name: str) -> list[str]:
        """Returns a command that fails if a program of the `run` section changes its outputs."""
        words = [sys.executable, str(HERE / f"programs/with_{name.lower()}.py")]
        if name == "C":
            words = [self.built(HERE / "programs/static_runtime.cu")]
        elif name == "cudarc":
            words = [str(HERE.parent / "bench"), "--unchanged"]

        def answers(requests: str) -> list[str]:
            done = subprocess.run(words, input=requests, capture_output=True, text=True, check=True)
            return re.findall(r"^> .*\n", done.stdout, re.MULTILINE)

        # A profiler's list of kernels has the delays in it.
        workloads = enumerate(answers("")[0].split(";"))
        requests = "".join(f"{index} 0\n" for index, it in workloads if "profiler" not in it)
        expected = self.folder / f"{name}.expected"
        expected.write_text("".join(answers(requests)))
        check = 'printf %s "$1" | "${@:2}" | grep "^> " | diff "$0" -'
        return ["bash", "-o", "pipefail", "-c", check, str(expected), requests, *words]

    def training(self) -> None:
        results = self.folder / "seconds"
        words = [sys.executable, str(PROGRAMS / "timed_training.py"), str(results)]
        subprocess.run(self.in_time(words), check=True)
        _, output = self.find_races("--runs", str(min(self.options.runs, 5)), *words)
        note("training", "; ".join(re.findall(r"delayed .*", output)))
        loops = zip(*(line.split() for line in results.read_text().splitlines()), strict=True)
        for bound, seconds in zip(["launches", "the GPU"], loops, strict=True):
            plain, undelayed, *delayed = map(float, seconds)
            ratio = statistics.median(delayed) / plain
            target = f"training, bound by {bound}: at most 1.5 times as long"
            figure = f"{ratio:.2f} times; {undelayed / plain:.2f} with no delays"
            verdict(ratio <= 1.5, target, figure, f"{plain:.2f} s plainly")

    def jobs(self) -> dict[str, Callable[[], None]]:
        parts, libraries = self.options.parts, [*SOURCES, "cudarc"]
        jobs: dict[str, Callable[[], None]] = {}
        for name, expected in planted_races().items():
            is_narrowed = name in parts or name.split("/")[0] in parts
            if is_narrowed or "found" in parts:
                jobs[name] = partial(self.race, name, expected if is_narrowed else None)
            if "plain" in parts:
                jobs[f"{name}, plainly"] = partial(self.plain, name)
        correct: dict[str, dict[str, Callable[[], list[str]]]] = {
            "mended": {f"{it}/mended": partial(self.program, f"{it}/mended") for it in libraries},
            "features": {names: partial(self.feature, names) for names in FEATURES},
            "NCCL": {"NCCL, two ranks": lambda: [sys.executable, str(PROGRAMS / "two_ranks.py")]},
            "ordinary": {
                f"{it}/ordinary": partial(self.ordinary, it)
                for it in [*libraries, "JAX", "transformers"]
            },
        }
        for part in [it for it in correct if it in parts]:
            jobs |= {it: partial(self.correct, it, words) for it, words in correct[part].items()}
        return jobs


def attempt(name: str, job: Callable[[], None]) -> None:
    with missed_on_failure(name):
        job()


def main() -> None:
    every_part = [*SOURCES, "cudarc", *OTHER_PARTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=every_part)
    parser.add_argument("--at-once", type=int, default=4, help="programs that run side by side")
    parser.add_argument("--runs", type=int, default=20, help="runs of each correct program")
    parser.add_argument("--seconds", type=float, default=3600, help="a limit for the whole")
    parser.add_argument("--verbose", action="store_true", help="print every report")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*every_part, *planted_races()}:
        parser.error(f"there is no {unknown.pop()}; choose from {' '.join(every_part)}")
    # A run that is cut short keeps the lines that it had.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    print("\n[races]")
    with tempfile.TemporaryDirectory() as folder:
        section = Section(Path(folder), options)
        with ThreadPoolExecutor(options.at_once) as pool:
            for name, job in section.jobs().items():
                pool.submit(attempt, name, job)
        # This is timed, so it runs alone.
        if "training" in options.parts:
            attempt("training", section.training)


if __name__ == "__main__":
    main()
