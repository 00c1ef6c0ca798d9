"""A profile charges the device's time to the right lines.

A busy host makes sleeps longer, and adds gaps of its own. So these tests allow much more error than
the benchmark does.
"""

import re
from functools import partial
from xml.etree import ElementTree

import pytest
from outcomes import simulated_only
from profiles import DEFAULT_FOLDER, gaps, headline, marked, profile, seconds, table

IDLE, WAITS = "Idle time by line", "Idle time after waits"
LINES, KERNELS = "Busy time by launching line", "Busy time by kernel"


@pytest.fixture
def idle(tmp_path):
    return partial(seconds, tmp_path / DEFAULT_FOLDER, "idle")


@pytest.fixture
def busy(tmp_path):
    return partial(seconds, tmp_path / DEFAULT_FOLDER, "busy")


def about(planted):
    return pytest.approx(planted, rel=0.4)


def test_gaps_go_to_their_lines_and_overlapped_work_and_the_start_get_none(tmp_path, idle, busy):
    screen = profile(tmp_path, gaps("after_a_slow_start"))
    assert [idle(marked("long")), idle(marked("short"))] == [about(0.5), about(0.25)]
    assert idle(marked("overlapped")) < 0.04 and idle(marked("starts up")) == 0
    assert busy(marked("launches")) == busy(";spin ") == about(0.75)
    share, time = headline(screen)
    assert time == pytest.approx(idle() + busy(), abs=0.06)
    assert share == pytest.approx(100 * idle() / (idle() + busy()), abs=0.1)

    (_, first), *_ = table(screen, IDLE)
    assert marked("long") + "step: host code" in first and "usual cure: speed" in screen
    ((after, wait),) = table(screen, WAITS)
    assert marked("drains") in wait and after > 0.9 * share
    assert 15 <= int(re.search(r"(\d+) times", wait)[1]) <= 25
    assert marked("launches") in table(screen, LINES)[0][1]
    assert table(screen, KERNELS) == [(pytest.approx(100 - share, abs=0.11), "spin")]


def test_the_thread_that_launches_next_is_charged_and_not_a_logger(tmp_path, idle):
    profile(tmp_path, gaps("in_turns"))
    assert [idle(marked("first")), idle(marked("second"))] == [about(0.5), about(0.25)]
    assert idle(marked("logs")) < 0.05 and idle(marked("joins")) < 0.15


def test_a_copy_that_blocks_is_the_wait_and_the_one_after_it_is_not(tmp_path):
    screen = profile(tmp_path, gaps("hidden_copy"))
    ((_, wait),) = table(screen, WAITS)
    assert marked("item") in wait


def test_a_copy_that_is_in_no_queue_keeps_the_device_busy(tmp_path):
    screen = profile(tmp_path, gaps("large_copies"))
    (share, line), *_ = table(screen, LINES)
    assert share > 50 and marked("copies") in line and WAITS not in screen
    assert table(screen, KERNELS)[0][1].startswith("a copy")


def test_a_loader_that_one_line_hides_gets_its_own_row_and_cure(tmp_path):
    screen = profile(tmp_path, gaps("with_a_loader"))
    rows = [text for _, text in table(screen, IDLE)[:2]]
    assert all(marked("trains") in row for row in rows)
    assert "loading data" in rows[0] and "host code" in rows[1]
    assert re.search(r"via torch/utils/data/dataloader.py:1 .*\n.*num_workers", screen)


def test_each_kernel_gets_its_own_time_while_the_host_makes_no_call(tmp_path, busy):
    profile(tmp_path, gaps("far_ahead"))
    assert busy(marked("runs last")) > 0.3 * busy()


def test_a_graph_is_one_row_and_a_stream_that_waits_for_it_is_not_busy(tmp_path, busy):
    screen = profile(tmp_path, gaps("graph_beside_a_wait"))
    assert [text.split()[0] for _, text in table(screen, KERNELS)] == ["graph", "spin"]
    assert [busy(marked("replays")), busy(marked("follows"))] == [about(0.5), about(0.25)]


def test_a_thread_with_no_frames_borrows_those_of_the_one_that_it_works_for(tmp_path, idle):
    screen = profile(tmp_path, gaps("without_frames"))
    assert idle(marked("backward")) > 0.4 and marked("backward") in table(screen, IDLE)[0][1]
    (_, line), *_ = table(screen, LINES)
    assert line.startswith("after ") and marked("forward") in line and "no Python" in line


def test_a_stream_that_waits_for_the_host_leaves_the_device_idle(tmp_path):
    screen = profile(tmp_path, gaps("held"))
    (share, text), *_ = table(screen, IDLE)
    assert share > 60 and text.startswith("behind cuStreamWaitValue32") and marked("holds") in text


@simulated_only
def test_each_device_of_a_process_has_its_own_time(tmp_path, busy):
    screen = profile(tmp_path, gaps("two_devices"))
    assert [busy("device #0"), busy("device #1")] == [about(1), about(0.25)]
    first, second = map(float, re.findall(r"^ +(\S+)% .*  device \d", screen, re.M))
    assert first < 40 and second > 65
    assert marked("waits for the first") + "two_devices: in or just after a wait" in screen


@simulated_only
def test_communication_is_apart_and_counts_only_where_nothing_overlaps_it(tmp_path, busy):
    screen = profile(tmp_path, gaps("with_a_late_peer"))
    assert [busy(";spin "), busy(";ncclDevKernel_AllReduce ")] == [about(0.3), about(0.6)]
    ((_, text),) = table(screen, "Communication")
    assert text == "ncclDevKernel_AllReduce" and marked("exchanges") in screen
    assert "nccl" not in str(table(screen, KERNELS)) and "a rank that comes late" in screen


def test_the_last_launch_of_a_burst_is_busy_only_while_it_runs(tmp_path, built, idle, busy):
    screen = profile(tmp_path, [built("bursts"), "short"])
    assert idle("before spin") > 0.8 and busy() < 0.4 and LINES not in screen
    assert table(screen, IDLE)[0][1] == "before spin: host code"
    profile(tmp_path, [built("bursts"), "bursts", "long"], "--output", "long")
    assert seconds(tmp_path / "long", "busy") > 0.8


def test_a_run_of_small_launches_is_told_from_a_slow_line(tmp_path, built):
    screen = profile(tmp_path, [built("bursts"), "bursts", "endless"])
    assert any("before spin: many small launches" in text for _, text in table(screen, IDLE))


def test_names_stay_text_and_a_share_says_when_it_has_few_samples(tmp_path, idle):
    screen = profile(tmp_path, gaps("odd_names"))
    assert "\x1b" not in screen and idle("</text> 12") > 0.2
    picture = ElementTree.parse(tmp_path / DEFAULT_FOLDER / "flame.svg")
    titles = [it.text for it in picture.iter("{http://www.w3.org/2000/svg}title")]
    assert any(r"<b>&,\u{1b}\n" in title and "</text> 12" in title for title in titles)
    screen = profile(tmp_path, gaps("steps 1"))
    assert re.search(r"spin \(\d+ samples?\)", screen)
