"""Checks what the command costs a process that is idle, or that has run for long."""

import collections
import re
import subprocess
import time

from copies import COMMAND, Copy, Program, within
from lines import verdict

# Linux keeps 15 bytes of a thread's name.
OURS, WATCHDOG = "cuda-event-", "cuda-event-stall"[:15]
WATCHDOG_WAKE_UPS = 10
# A thread with a period fits into the second once more or less, and so may each of the driver's.
SPARE_WAKE_UPS = 2
# This is a tenth of a byte for each launch.
MOST_GROWTH_KIB = 1024


def sleeps(copy: Copy) -> collections.Counter[str]:
    """Counts how often the threads of each name have gone to sleep."""
    counts: collections.Counter[str] = collections.Counter()
    for thread in copy.threads():
        status = dict(re.findall(r"(\w+):\t(.*)", (thread / "status").read_text()))
        counts[status["Name"]] += int(status["voluntary_ctxt_switches"])
    return counts


def idle(program: Program) -> None:
    plain, _, ours = program.copies
    # Both have had long waits, bursts and a full queue, so any thread that those need has started.
    kinds = ("1 ms", "launches: 200", "full queue: kernels of 100")
    for index, name in enumerate(program.workloads()):
        if name.startswith(kinds):
            for copy in plain, ours:
                copy.ask(index, 0.02)
    time.sleep(0.5)
    plain_before, before = sleeps(plain), sleeps(ours)
    time.sleep(1)
    plain_woken, woken = sleeps(plain) - plain_before, sleeps(ours) - before
    our_threads = {name: woken[name] for name in sleeps(ours) if name.startswith(OURS)}
    others = woken.total() - sum(our_threads.values())
    met = (
        # Without the watchdog, this would not be a process that the command sees.
        WATCHDOG in our_threads
        and sum(our_threads.values()) == woken[WATCHDOG] <= WATCHDOG_WAKE_UPS + SPARE_WAKE_UPS
        and others <= plain_woken.total() + SPARE_WAKE_UPS
    )
    ours_listed = ", ".join(f"{name} {count}" for name, count in our_threads.items())
    verdict(
        met,
        "an idle process: no wake-ups but the watchdog's",
        f"in a second: {ours_listed or 'no thread of ours'}; the program and the driver {others}",
        f"plain {plain_woken.total()}",
    )


def start_launches(static_runtime: str) -> subprocess.Popen[str]:
    words = within(100, [*COMMAND, static_runtime, "memory"])
    return subprocess.Popen(words, stdout=subprocess.PIPE, text=True)


def memory(launches: subprocess.Popen[str]) -> None:
    first, *later = map(int, launches.communicate()[0].split() or ["-1"])
    growth = [size - first for size in later]
    is_whole = launches.returncode == 0 and len(growth) == 10 and first > 0
    ending = "" if is_whole else f"; it ended with status {launches.returncode}"
    verdict(
        is_whole and max(growth) <= MOST_GROWTH_KIB,
        f"ten million launches: resident memory is flat, to {MOST_GROWTH_KIB:,} KiB",
        f"KiB gained by each million: {', '.join(map(str, growth))}{ending}",
        f"{first:,} KiB at the start",
    )
