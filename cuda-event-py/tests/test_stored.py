"""Pickles of profiles, from this release and from each earlier format."""

import copy
import json
import pickle
from pathlib import Path

import pytest

from cuda_event import Profile, Profiler
from cuda_event._profile import write_joint_trace
from driver import PATIENCE
from stored.write_sample import PERCENTS, answers

SAMPLES = Path(__file__).with_name("stored")
# A trace's base time is a multiple of this many seconds.
BASE_STEP = 1 << 22


def sample(name):
    """Return each profile of a sample, with the answers of the release that pickled it."""
    profiles = pickle.loads((SAMPLES / f"{name}.pickle").read_bytes())
    return [*zip(profiles, json.loads((SAMPLES / f"{name}.json").read_bytes()), strict=True)]


def figures(rows):
    return [(repr(it), [*map(it.percentile, PERCENTS)]) for it in rows]


@pytest.fixture
def profile(stream):
    profiler = Profiler()
    track = profiler.track("compute", stream)
    for step in range(40):
        with track.scope("step", step=step), track.scope("layer"), profiler.host_scope("host"):
            stream.spin(0.0001 * (step % 7))
    assert profiler.wait_for_stream_scopes(PATIENCE)
    return profiler.drain()


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_each_format_opens_whole_and_can_be_pickled_again(name):
    for loaded, expected in sample(name):
        table = expected.pop("table").splitlines()
        starts = ("busy", "running", "scopes", "error", "missed")
        notes = [line for line in table if line.startswith(starts)]
        for profile in [loaded, pickle.loads(pickle.dumps(loaded))]:
            assert type(profile) is Profile
            given = answers(profile)
            assert {key: given[key] for key in expected} == expected
            assert len(notes) > 2 and set(notes) <= set(str(profile).splitlines())
            assert {row["step"] for row in profile.records() if row["name"] == "layer.1"} > {"29"}


@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_a_pickled_profile_gives_the_same_answers(profile, protocol):
    loaded = pickle.loads(pickle.dumps(profile, protocol))
    assert (answers(loaded), str(loaded)) == (answers(profile), str(profile))
    assert loaded.spans == copy.deepcopy(profile).spans == profile.spans


def test_the_first_format_gets_a_tree_and_claims_nothing_of_the_host():
    profile = sample("format-1")[0][0]
    [layer] = [line for line in str(profile).splitlines() if line.endswith("    layer.0")]
    assert layer.split()[6:8] == ["49.2%", "?"]
    assert {it.host_bound for it in [*profile.spans, *profile.summary]} == {None}


def test_a_summary_is_pickled_without_the_spans(profile):
    for source in [profile, sample("format-1")[0][0]]:
        pickled = pickle.dumps(source.summary)
        assert figures(pickle.loads(pickled)) == figures(source.summary)
        assert len(pickled) < len(pickle.dumps(source)) / 3


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_rows_spans_and_errors_that_were_pickled_alone_open_whole(name):
    profile = sample(name)[1][0]
    loaded = pickle.loads((SAMPLES / f"{name}-parts.pickle").read_bytes())
    for rows, spans, error in [loaded, pickle.loads(pickle.dumps(loaded))]:
        assert len(rows) > 5 and figures(rows) == figures(profile.summary)
        assert spans == profile.spans
        assert (str(error), vars(error)) == (str(profile.error), vars(profile.error))


def test_changing_a_spans_arguments_changes_no_profile(profile):
    for source in [profile, pickle.loads(pickle.dumps(profile)), sample("format-1")[0][0]]:
        before = answers(source)
        for span in source.spans:
            span.args["changed"] = "yes"
        assert answers(source) == answers(pickle.loads(pickle.dumps(source))) == before


def test_a_later_or_damaged_profile_is_refused(profile):
    load, (saved,) = profile.__reduce__()
    with pytest.raises(ValueError, match="upgrade"):
        load(saved.replace(b'"format":2', b'"format":3'))
    with pytest.raises(ValueError, match="not a whole saved profile"):
        load(saved[:-9])
    with pytest.raises(ValueError, match="lacks a track"):
        load(json.dumps(json.loads(saved) | {"tracks": {}}).encode())


def test_profiles_of_any_format_and_age_join_on_the_wall_clock(profile, tmp_path):
    load, (saved,) = profile.__reduce__()
    state = json.loads(saved)
    state["unix_epoch"] += BASE_STEP * 10**9
    profiles = {"old": sample("format-1")[0][0], "now": profile}
    profiles["later"] = load(json.dumps(state).encode())
    write_joint_trace(tmp_path / "joint.json", profiles)
    joint = json.loads((tmp_path / "joint.json").read_bytes())

    def starts(trace, title):
        events = trace["traceEvents"]
        [pid] = [it["pid"] for it in events if it.get("args") == {"name": title}]
        base = trace["baseTimeNanoseconds"] - joint["baseTimeNanoseconds"]
        return [base / 1e3 + it["ts"] for it in events if it["ph"] == "X" and it["pid"] == pid]

    for name, it in profiles.items():
        for side in ["Device", "Host"]:
            alone = starts(answers(it)["trace"], side)
            assert alone and starts(joint, f"{name}: {side}") == pytest.approx(alone, abs=0.1)
    rows = [it["tid"] for it in joint["traceEvents"] if it["name"] == "thread_name"]
    assert len(set(rows)) == len(rows)
    assert joint["otherData"] == {"dropped": profiles["old"].dropped, "pending": 1}
