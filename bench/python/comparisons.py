"""Compares the output, speed and CPU of a program's copies, which take turns."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

from copies import Copy, Failed, Lost, Program, missed_on_failure
from lines import verdict

ROUNDS = 7
# The host's speed varies more than the device's.
ROUNDS_IF_BOUND_BY_LAUNCHES = 19
SECONDS = 0.06
# A queue takes long to fill, so such a workload gets only the rounds that begin within this time.
SECONDS_WITH_A_FULL_QUEUE = 2
# Each loss may cost a timeout and a new start.
MOST_RESTARTS = 2

# A workload's name starts with its kind, unless it is bound by the GPU and has long waits.
BOUND_BY_LAUNCHES = "launches: "
# Its "waits" are the time for which its launches block, with the CPU of the whole process.
FULL_QUEUE = "full queue: "
OVERLAP = "overlap: "
ONLY_OUTPUT = "output: "


class Target(NamedTuple):
    speed: float
    cpu: float | None = None


class Turn(NamedTuple):
    steps: float
    seconds: float
    waited: float
    cpu: float
    other_threads_cpu: float

    @property
    def speed(self) -> float:
        return self.steps / self.seconds


def target_of(program: str, name: str) -> Target:
    if name.startswith(FULL_QUEUE):
        return Target(0.995, 0.15)
    if name.startswith(OVERLAP):
        return Target(0.99)
    if not name.startswith(BOUND_BY_LAUNCHES):
        return Target(0.995, 0.12)
    if program == "PyTorch":
        return Target(0.98)
    # A burst of launches must not spoil the long wait that follows it.
    if "a 5 ms kernel" in name:
        return Target(0.95, 0.12)
    return Target(0.97 if "an empty kernel" in name else 0.95)


def take_turn(copy: Copy, index: int) -> Turn:
    others_before, began = copy.cpu_of_other_threads(), time.monotonic()
    steps, seconds, waited, cpu = map(float, copy.ask(index, SECONDS).split())
    # The program does not count its first step, so that share of the other threads is left out.
    counted = seconds / (time.monotonic() - began)
    others = (copy.cpu_of_other_threads() - others_before) * counted
    return Turn(steps, seconds, waited, cpu, others)


def take_turns(copies: list[Copy], index: int, name: str) -> list[list[Turn]]:
    """Returns the turns of each copy."""
    turns: list[list[Turn]] = [[] for _ in copies]

    def play_round() -> None:
        first = len(turns[0])
        for which in ((first + place) % len(copies) for place in range(len(copies))):
            # Cores differ in speed, so the main threads take their turns on one. A thread that
            # started since the last turn has inherited that core, and is freed from it.
            copies[which].pin(True)
            turns[which].append(take_turn(copies[which], index))

    if name.startswith(FULL_QUEUE):
        began = time.monotonic()
        while time.monotonic() - began < SECONDS_WITH_A_FULL_QUEUE:
            play_round()
        if any(turn.waited < turn.seconds / 10 for turn in turns[0]):
            raise Failed("the plain copy's launches did not block")
        return turns
    rounds = ROUNDS_IF_BOUND_BY_LAUNCHES if name.startswith(BOUND_BY_LAUNCHES) else ROUNDS
    for _ in range(1 + rounds):
        play_round()
    # The first round warms up.
    return [its[1:] for its in turns]


def speed(turns: list[Turn], plain: list[Turn]) -> float:
    return statistics.median(it.speed / base.speed for it, base in zip(turns, plain, strict=True))


def wait_cpu(turns: list[Turn]) -> float:
    return statistics.median(turn.cpu / turn.waited for turn in turns)


def added_cpu(turns: list[Turn], plain: list[Turn]) -> float:
    """Returns what other threads used beyond the plain copy's, as a share of the time in waits."""

    # These are sums, since a median would hide a thread that wakes in few of the turns.
    def for_a_step(its: list[Turn]) -> float:
        return sum(turn.other_threads_cpu for turn in its) / sum(turn.steps for turn in its)

    waited = sum(turn.waited for turn in turns) / sum(turn.steps for turn in turns)
    return max(0, for_a_step(turns) - for_a_step(plain)) / waited


def compare_speed(program: Program, index: int, name: str, output: str) -> None:
    plain, blocking, ours, *serial = take_turns(program.copies, index, name)
    target, cpu = target_of(program.name, name), wait_cpu(ours)
    if name.startswith(FULL_QUEUE):
        spent, threads = "blocked time", "all threads"
    else:
        spent, added = "waits", added_cpu(ours, plain)
        threads = f"{cpu:.1%} waiting, {added:.1%} more on other threads"
        cpu += added
    wanted = " of the plain speed"
    if target.cpu is not None:
        wanted = f", {spent} on {target.cpu:.0%} of a core"
    step = statistics.median(1e3 / turn.speed for turn in plain)
    verdict(
        speed(ours, plain) >= target.speed and (target.cpu is None or cpu <= target.cpu),
        f"{program.name}, {name}: {target.speed}{wanted}",
        f"{speed(ours, plain):.4f}, {cpu:.1%} ({threads}); {output}",
        f"plain {step:.3f} ms, {wait_cpu(plain):.0%}; "
        f"blocking flag {speed(blocking, plain):.3f}, {wait_cpu(blocking):.0%}"
        + "".join(f"; CUDA_LAUNCH_BLOCKING {speed(its, plain):.3f}" for its in serial),
    )


def compare_workload(program: Program, index: int, name: str) -> None:
    for copy in program.copies:
        copy.pin(False)
    plain, blocking, ours, *_ = program.outputs(index)
    is_same = ours in (plain, blocking)
    # Where the plain copies differ from each other, only the speed can be judged.
    if name.startswith(ONLY_OUTPUT) or (plain == blocking and not is_same):
        baseline = plain if plain == blocking else f"plain runs differ: {plain}, {blocking}"
        verdict(is_same, f"{program.name}, {name}: the same output", ours, baseline)
    else:
        compare_speed(program, index, name, "the same output" if is_same else "plain runs differ")


def compare(program: Program, is_wanted: Callable[[str], bool] = lambda _: True) -> None:
    """Prints a line for each workload, and then ends the program."""
    losses, is_lost = 0, False
    with missed_on_failure(program.name):
        for index, name in enumerate(program.workloads()):
            if not is_wanted(name):
                continue
            with missed_on_failure(f"{program.name}, {name}"):
                if losses > MOST_RESTARTS:
                    raise Failed(f"not run, since the program was lost {losses} times")
                try:
                    if is_lost:
                        program.start()
                        program.workloads()
                        is_lost = False
                    compare_workload(program, index, name)
                except (Lost, OSError):
                    program.kill()
                    losses, is_lost = losses + 1, True
                    raise
    plain, _, ours, *_ = program.finish()
    if ours != plain and not is_lost:
        verdict(False, f"{program.name}: the same exit status", str(ours), str(plain))
