"""The `run` section: ordinary programs, run plainly, with the blocking flag, and under the command.

Its arguments choose parts, as in `run.py C hangs`. With none, it runs them all.
"""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import blame
import failures
import footprint
import verdicts
from comparisons import OVERLAP, compare
from copies import COMMAND, Program, missed_on_failure

HERE = Path(__file__).parent
IN_PYTHON = ["PyTorch", "CuPy", "JAX", "transformers"]
IN_C = ["C", "overlap", "idle", "memory", "hangs", "sanitizer"]
PARTS = [*IN_PYTHON, "cudarc", *IN_C, "planted-hangs", "planted-faults", "explain"]


def main(parts: list[str], folder: str, stack: contextlib.ExitStack) -> None:
    def start(name: str, words: list[str], **variables: str) -> Program:
        program = Program(name, words, **variables)
        stack.callback(program.kill)
        return program

    programs = {
        name: start(name, [sys.executable, str(HERE / f"programs/with_{name.lower()}.py")])
        for name in IN_PYTHON
        if name in parts
    }
    if "cudarc" in parts:
        with missed_on_failure("cudarc"):
            programs["cudarc"] = start("cudarc", [str(HERE.parent / "bench"), "--unchanged"])
    static_runtime = f"{folder}/static_runtime"
    if set(parts) & set(IN_C):
        with missed_on_failure("the C program"):
            source = HERE / "programs/static_runtime.cu"
            options = ["-arch=native", "-O2", "-o", static_runtime]
            subprocess.run(["nvcc", source, *options], check=True)
    if not os.path.exists(static_runtime):
        parts = [part for part in parts if part not in IN_C]

    # What is not timed runs while the Python programs start.
    launches = footprint.start_launches(static_runtime) if "memory" in parts else None
    if "sanitizer" in parts:
        with missed_on_failure("under compute-sanitizer"):
            failures.sanitizer(static_runtime)
    if "idle" in parts:
        with missed_on_failure("an idle process"):
            idler = start("C", [static_runtime])
            footprint.idle(idler)
            idler.finish()
    if "transformers" in parts:
        compare(programs.pop("transformers"))
    if launches:
        with missed_on_failure("ten million launches"):
            footprint.memory(launches)

    # None may still be starting while others are timed. `compare` reports one that cannot start.
    for program in programs.values():
        with contextlib.suppress(Exception):
            program.workloads()
    if "C" in parts:
        compare(start("C", [static_runtime]), lambda name: not name.startswith(OVERLAP))
    if "overlap" in parts:
        shared = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
        for title, variables in [("C", {}), ("C with one connection", shared)]:
            program = start(title, [static_runtime], **variables)
            compare(program, lambda name: name.startswith(OVERLAP))
    for program in programs.values():
        compare(program)
    if "hangs" in parts:
        with missed_on_failure("a hung kernel"):
            failures.hangs(static_runtime)
    if "planted-hangs" in parts:
        with missed_on_failure("planted hangs"):
            blame.hangs(folder)
    if "planted-faults" in parts:
        with missed_on_failure("planted faults"):
            blame.faults()
    if "explain" in parts:
        with missed_on_failure("explain"):
            verdicts.large_job(COMMAND[0])


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(PARTS):
        sys.exit(f"usage: run.py [{' | '.join(PARTS)}]...")
    # A run that is cut short keeps the lines that it had.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    print("\n[run]")
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as programs:
        main(sys.argv[1:] or PARTS, scratch, programs)
