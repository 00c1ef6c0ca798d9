"""Compares a profile's folded stacks with planted gaps, and with CUPTI's trace."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lines import note, verdict

SHORT_GAP_MICROS = 20
ON_THE_DEVICE = {"kernel", "gpu_memcpy", "gpu_memset"}


class Stacks:
    """The microseconds of the folded stacks that have all of these functions."""

    def __init__(self, folder: Path, *functions: str) -> None:
        lines = (
            line.rsplit(" ", 1) for line in (folder / "stacks.folded").read_text().splitlines()
        )
        self.times = {
            stack: int(time)
            for stack, time in lines
            if all(f" in {function};" in f"{stack};" for function in functions)
        }
        self.total = sum(self.times.values())
        self.idle = sum(time for stack, time in self.times.items() if stack.startswith("idle"))

    def kernels(self) -> Counter[str]:
        times: Counter[str] = Counter()
        for stack, time in self.times.items():
            if stack.startswith("busy"):
                times[stack.rsplit(";", 1)[1]] += time
        return times


class Trace(NamedTuple):
    """In microseconds, from the first operation's start to the last one's end."""

    total: float
    idle: float
    in_long_gaps: float
    kernels: Counter[str]


def read_trace(path: str) -> Trace:
    events = json.loads(Path(path).read_text())["traceEvents"]
    events = sorted(
        (it for it in events if it.get("cat") in ON_THE_DEVICE), key=lambda it: it["ts"]
    )
    gaps, end = [], events[0]["ts"]
    kernels: Counter[str] = Counter()
    for event in events:
        gaps.append(max(0, event["ts"] - end))
        end = max(end, event["ts"] + event["dur"])
        name = {"gpu_memcpy": "a copy", "gpu_memset": "a fill"}.get(event["cat"], event["name"])
        kernels[name] += event["dur"]
    long_gaps = (gap for gap in gaps if gap >= SHORT_GAP_MICROS)
    return Trace(end - events[0]["ts"], sum(gaps), sum(long_gaps), kernels)


def judge_planted(scenario: str, folder: Path, planted: dict[str, float]) -> None:
    total = Stacks(folder).total
    for function, micros in {**planted, "overlapped": 0, "logger": 0}.items():
        found, truth = 100 * Stacks(folder, function).idle / total, 100 * micros / total
        if micros or found:
            met = abs(found - truth) <= max(1, truth / 10)
            target = f"{scenario}, {function}: within a tenth or 1 point"
            verdict(met, target, f"{found:.2f}%", f"planted {truth:.2f}%")


def judge_idle_share(name: str, stacks: Stacks, trace: Trace, is_bound_by_launches: bool) -> None:
    found = 100 * stacks.idle / stacks.total
    whole, long = (100 * idle / trace.total for idle in (trace.idle, trace.in_long_gaps))
    truth, points = (whole, 8) if is_bound_by_launches else (long, 3)
    baseline = f"CUPTI {whole:.1f}%, or {long:.1f}% without gaps under {SHORT_GAP_MICROS} µs"
    target = f"{name}: idle share within {points} points"
    verdict(abs(found - truth) <= points, target, f"{found:.1f}%", baseline)


def note_untraced(name: str, stacks: Stacks, busy_micros: float) -> None:
    """CUPTI slows the host. So this is of a run without it, in which we know the kernels' time."""
    found, truth = (100 * it / stacks.total for it in (stacks.idle, stacks.total - busy_micros))
    note(f"{name}: idle share with no tracing", f"{found:.1f}%, against {truth:.1f}%")


def short_name(whole: str, short_names: Iterable[str]) -> str:
    """Returns the longest of our names whose words are all in CUPTI's, or else CUPTI's."""
    fitting = (it for it in short_names if all(word in whole for word in re.findall(r"\w+", it)))
    return max(fitting, key=len, default=whole)


def judge_kernels(name: str, stacks: Stacks, trace: Trace, is_bound_by_launches: bool) -> None:
    """The screen gives shares of the whole time. Where the device is seldom busy, and its kernels
    are as short as a launch's delay, their shares of the busy time are shown but not judged."""
    ours = stacks.kernels()
    cuptis: Counter[str] = Counter()
    for whole, time in trace.kernels.items():
        cuptis[short_name(whole, ours)] += time
    for kernel, time in cuptis.most_common(5):
        of_whole = 100 * ours[kernel] / stacks.total, 100 * time / trace.total
        of_busy = 100 * ours[kernel] / ours.total(), 100 * time / cuptis.total()
        judged = [of_whole] if is_bound_by_launches else [of_whole, of_busy]
        figure, baseline = map("{:.1f}%, or {:.1f}% of busy time".format, of_whole, of_busy)
        met = all(abs(found - truth) <= 2 for found, truth in judged)
        verdict(met, f"{name}, {kernel[:60]}: within 2 points", figure, f"CUPTI {baseline}")
