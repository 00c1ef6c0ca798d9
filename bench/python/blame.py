"""Plants hangs and faults at random, and checks which launch each report names."""

import os
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from copies import COMMAND, within
from lines import note, verdict

PROGRAMS = Path(__file__).parent / "programs"
IN_PYTHON = [sys.executable, str(PROGRAMS / "planted.py")]
TRIALS = 200
# So many processes share the device, since 200 faults take minutes one after another.
PROCESSES = 8


class Trial(NamedTuple):
    title: str
    # "alone", "first", "among", "wrong" or "unreported".
    outcome: str
    headline: str
    text: str


def judge(library: str, text: str) -> Trial:
    """`text` starts with what was planted, and has all that was printed until the next."""
    planted, title = text.splitlines()[0].split(" ", 1)
    title = f"{library}, {title}"
    reports = re.findall(r"\] (?:stall|fault): (.*)((?:\n  .*)*)", text)
    if len(reports) != 1:
        return Trial(title, "unreported" if not reports else "wrong", "", text)
    headline, body = reports[0]
    # The rest is about threads and innocent streams.
    body = re.split(r"\n  (?:thread \d|.* was last seen at)", body)[0]
    stacks = body.split("launched from")[1:]
    named = [re.findall(r"step\.py:\d+|$", stack)[0] for stack in stacks]
    named = named or re.findall(r"kernel<\d+>", headline + body)
    if planted not in named:
        outcome = "wrong"
    elif "in one of" in headline:
        outcome = "among"
    elif "probably" in headline:
        outcome = "first" if named[0] == planted else "among"
    else:
        outcome = "alone"
    return Trial(title, outcome, headline, text)


def run_trials(programs: dict[str, list[str]], *options: str) -> list[Trial]:
    def run(seed: int) -> list[Trial]:
        library = list(programs)[seed % len(programs)]
        words = [*COMMAND, *options, *programs[library], str(seed), str(TRIALS // PROCESSES)]
        variables = {**os.environ, "OMP_NUM_THREADS": "1"}
        done = subprocess.run(within(150, words), capture_output=True, text=True, env=variables)
        before, *texts = done.stderr.split("planted: ")
        if done.returncode or len(texts) < TRIALS // PROCESSES:
            note(f"{library} ended with {done.returncode}", repr((before + done.stderr)[-800:]))
        return [judge(library, text) for text in texts]

    with ThreadPoolExecutor(PROCESSES) as pool:
        return [trial for trials in pool.map(run, range(PROCESSES)) for trial in trials]


def tally(trials: list[Trial]) -> str:
    counts = Counter(trial.outcome for trial in trials)
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())


def show_doubts(trials: list[Trial]) -> None:
    """Prints one report for each way in which a launch was not named alone."""
    doubtful = {(it.title.split(",")[0], it.outcome): it for it in trials if it.outcome != "alone"}
    for trial in doubtful.values():
        lines = [line for line in trial.text.splitlines() if "Assertion" not in line]
        note(f"{trial.title}: {trial.outcome}", "\n    ".join(lines[:24]))


def hangs(folder: str) -> None:
    built = f"{folder}/planted"
    subprocess.run(["nvcc", PROGRAMS / "planted.cu", "-arch=native", "-o", built], check=True)
    programs = {name: [*IN_PYTHON, name, "hangs"] for name in ["PyTorch", "Triton", "CuPy"]}
    trials = run_trials({**programs, "C": [built]}, "--stall", "0.25")
    for library in [*programs, "C"]:
        its = [trial for trial in trials if trial.title.startswith(f"{library},")]
        allowed = {"alone", "among"} if library == "C" else {"alone"}
        met = len(its) == TRIALS // 4 and all(trial.outcome in allowed for trial in its)
        wanted = "among at most 8" if library == "C" else "named"
        verdict(met, f"{TRIALS // 4} hangs in {library}: each launch {wanted}", tally(its), "")
    show_doubts(trials)


def faults() -> None:
    trials = run_trials({name: [*IN_PYTHON, name, "faults"] for name in ["PyTorch", "Triton"]})
    counts = Counter(trial.outcome for trial in trials)
    is_honest = counts["alone"] + counts["first"] + counts["among"] == TRIALS
    target = f"{TRIALS} faults: 95% named alone, and the rest among the suspects"
    verdict(is_honest and counts["alone"] >= 0.95 * TRIALS, target, tally(trials), "")
    for way in sorted({trial.title.rsplit(",", 1)[0] for trial in trials}):
        its = [trial for trial in trials if trial.title.startswith(way)]
        names = {trial.headline.split(", on ")[0] for trial in its if trial.outcome == "alone"}
        note(way, f"{tally(its)}; {'; '.join(sorted(names))}")
    show_doubts(trials)
