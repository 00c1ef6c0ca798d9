"""Waits are cheap under the command, and mean what they did."""

import pytest
from commands import COMMAND, IS_SIMULATED, cpu_shares, output, plainly, run
from outcomes import has_spun

WAYS = ["stream", "default", "graph", "event", "context", "copy", "async-copy"]
CAPTURES = ["capture", "capture-beside", "capture-past-event"]


def sleeps(printed):
    return int(printed.split()[1])


@pytest.mark.parametrize("way", [*WAYS, "looked-up", "per-thread"])
def test_a_wait_sleeps_and_ends_only_after_its_work(program, way):
    printed = output(program, "steps", way, 50, 6)
    assert cpu_shares(printed)[0] < 0.5
    assert sleeps(printed) > 20


def test_a_context_that_chose_to_spin_does(program):
    assert has_spun(output(program, "steps", "spinning-context", 50, 6))


@pytest.mark.skipif(not IS_SIMULATED, reason="it counts the driver's calls")
def test_short_waits_and_blocking_events_go_straight_to_the_driver(program):
    def taken(*steps):
        # Each wait that we take changes the capture mode twice, and our own thread does so once.
        return int(output(program, "count", *steps).split()[-1]) // 2

    assert taken("stream", 0.001, 5000) < 2500
    assert taken("blocking-event", 50, 3) == 0 < taken("event", 50, 3)


def test_a_capture_gets_nothing_of_ours_and_the_same_errors(program):
    expected = "2 nodes\n900 901\n900 901\n"
    assert plainly(program, "capture").stdout == output(program, "capture") == expected


@pytest.mark.parametrize("change", ["later-work", "record-event", "destroy-stream", *CAPTURES])
def test_another_thread_does_not_change_what_a_wait_is_for(program, change):
    assert plainly(program, "interfere", change).returncode == 0
    assert output(program, "interfere", change) == ""


@pytest.mark.parametrize("way", ["stream", "context"])
def test_contexts_can_be_destroyed_and_reset(program, way):
    shares = cpu_shares(output(program, "contexts", way).removesuffix("done\n"))
    assert len(shares) == 6 and max(shares) < 0.5


def test_children_inherit_it_through_fork_and_exec(program):
    assert cpu_shares(output(program, "forks"))[0] < 0.5
    assert cpu_shares(output("sh", "-c", '"$0" steps stream 100 & wait', program))[0] < 0.5


def test_it_runs_inside_itself(program):
    inner = [COMMAND, "run", "--verbose", program, "steps", "stream", 100]
    done = run(*inner)
    assert cpu_shares(done.stdout)[0] < 0.5
    assert done.stderr.count("\n") == 1 and "waits: 1," in done.stderr


def test_verbose_adds_one_line(program):
    done = run("--verbose", program, "steps", "event", 20, 5)
    (line,) = done.stderr.splitlines()
    waited, cpu = (float(part.split()[-2]) for part in line.split(", ")[-2:])
    assert "waits: 5, time waited" in line
    assert 0 < cpu < waited
