"""Many ranks, under torchrun: with NCCL on a GPU, and otherwise with gloo."""

import pickle
from pathlib import Path

import pytest
import torch
from launch import launch

import cuda_event
from cuda_event.torch import Ranks, instrument, scope
from models import HAS_GPU, Model, current_stream, decode, drain, sgd, train

STORED = Path(__file__).parents[1] / "stored"
# Older versions have FSDP2 only for GPUs.
WRAPPERS = ["ddp", "fsdp"] if HAS_GPU or torch.__version__ >= "2.10" else ["ddp"]
JOBS = [*WRAPPERS, "pipeline", "loader"]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder, backend = tmp_path_factory.mktemp("ranks"), "nccl" if HAS_GPU else "gloo"
    return launch(folder, backend, 3, *JOBS, "from_the_manual")


def test_the_manuals_function_names_the_slow_rank_and_writes_a_trace(found):
    printed, files = found["from_the_manual"]
    assert "straggler: rank 1" in printed and "ranks.json" in files


@pytest.mark.parametrize("job", JOBS)
def test_the_slow_rank_is_named(found, job):
    ranks = found[job]
    assert ranks.straggler == 1, str(ranks)
    places = {"loader": "between steps", "pipeline": "backward"}
    assert "straggler: rank 1, most of all in " in str(ranks)
    assert places.get(job, "layers.2" if job == "fsdp" else "") in str(ranks)


@pytest.mark.parametrize("job", WRAPPERS)
def test_spans_say_whether_they_hold_a_collective(found, job, tmp_path):
    records = found[job].records()
    marks = {(row["name"], row["collectives"]) for row in records}
    assert {("backward", "yes"), ("forward/layers.2", "no"), ("many arguments", "no")} <= marks
    assert ("backward", "no") not in marks
    assert {row["rank"] for row in records} == {0, 1, 2}
    found[job].write_chrome_trace(tmp_path / "trace.json")
    trace = (tmp_path / "trace.json").read_text()
    assert "rank 0: " in trace and "rank 1: " in trace


def test_a_send_or_a_receive_counts_as_a_collective(found):
    marks = {(row["rank"], row["name"], row["collectives"]) for row in found["pipeline"].records()}
    assert {(0, "step", "yes"), (0, "forward", "no"), (2, "forward", "yes")} <= marks
    assert not {(0, "step", "no"), (2, "forward", "no")} & marks


def test_ranks_with_nothing_to_judge_name_no_straggler():
    ranks = Ranks({rank: cuda_event.Profiler().drain() for rank in range(2)})
    assert ranks.straggler is None
    assert "no rank can be judged" in str(ranks)


@pytest.mark.parametrize("name", ["ranks-0.2.0", "ranks-format-1"])
def test_what_a_release_pickled_opens_whole(name):
    ranks = pickle.loads((STORED / f"{name}.pickle").read_bytes())
    for it in (ranks, pickle.loads(pickle.dumps(ranks))):
        assert f"{it}\n{len(it.records())} records\n" == (STORED / f"{name}.txt").read_text()
        assert it.straggler == 1 and it.work[1] > it.work[0] > 0


def test_a_pickle_from_a_later_version_is_refused():
    with pytest.raises(ValueError, match="later cuda-event"):
        Ranks.__new__(Ranks).__setstate__({"format": 2})


@pytest.fixture
def one_rank():
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    yield
    torch.distributed.destroy_process_group()


@pytest.mark.usefixtures("one_rank")
def test_quick_passes_outside_steps_do_not_make_a_rank_look_quicker():
    def profile(evaluations):
        model = Model(0.002)
        shared, optimizer = torch.nn.parallel.DistributedDataParallel(model), sgd(model)
        profiler = instrument(shared, optimizer)
        train(shared, optimizer, 8)
        for module in model.modules():
            module.seconds = 0.0005
        decode(model, evaluations)
        profiler.remove()
        return drain(profiler)

    assert Ranks({0: profile(10), 1: profile(0)}).straggler != 1


def profile_of_a_loader(seconds, *, has_collective=False):
    model = Model(0.001)
    shared, optimizer = torch.nn.parallel.DistributedDataParallel(model), sgd(model)
    profiler = instrument(shared, optimizer)
    for _ in range(8):
        current_stream().spin(seconds)
        if has_collective:
            torch.distributed.all_reduce(torch.ones(1))
        train(shared)
        with scope(profiler, "update", rank=16):
            optimizer.step()
    profiler.remove()
    return drain(profiler)


@pytest.mark.usefixtures("one_rank")
def test_a_scope_around_the_update_does_not_hide_a_slow_loader():
    ranks = Ranks({0: profile_of_a_loader(0), 1: profile_of_a_loader(0.05)})
    assert "straggler: rank 1, most of all in 'between steps'" in str(ranks)
    assert "holds collectives" not in str(ranks)


@pytest.mark.usefixtures("one_rank")
def test_a_gap_that_cannot_be_judged_is_named():
    ranks = Ranks({0: profile_of_a_loader(0, has_collective=True)})
    assert "'between steps' holds collectives" in str(ranks)


@pytest.mark.usefixtures("one_rank")
def test_an_argument_called_rank_is_kept_beside_the_column():
    records = Ranks({3: profile_of_a_loader(0)}).records()
    assert {(it["rank"], it["arg_rank"]) for it in records if it["name"] == "update"} == {(3, "16")}
