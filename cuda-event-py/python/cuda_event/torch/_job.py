"""What the frameworks' callbacks share: one run of a model, and the figures to log from it."""

import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeAlias

import torch

from .._profile import Profile
from . import _steps
from ._instrument import STALL, attach
from ._model_profiler import ModelProfiler
from ._optimizers import Optimizers
from ._own_work import Durations, own_work
from ._ranks import lag, straggler
from ._sampler import PERIOD
from ._selection import Select

_Options: TypeAlias = tuple[int | None, Select | None, float | timedelta | None, bool]

_TRAINING = (
    _steps.STEP,
    _steps.FORWARD,
    _steps.BACKWARD,
    _steps.OPTIMIZER,
    _steps.BETWEEN_BATCHES,
    _steps.BETWEEN_STEPS,
)
_EVALUATION = (_steps.EVALUATION, _steps.BETWEEN_PASSES)
# The profiler is drained at the first log after this many steps, so that a log's cost stays flat.
_STEPS_IN_A_PROFILE = 50

# A run that ends in an exception may leave its hooks, which the next run takes off.
_profilers: "weakref.WeakKeyDictionary[torch.nn.Module, ModelProfiler]"
_profilers = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class _Totals:
    count: int = 0
    seconds: float = 0.0
    host_bound: float = 0.0

    def plus(self, other: "_Totals", times: int = 1) -> "_Totals":
        return _Totals(
            self.count + times * other.count,
            self.seconds + times * other.seconds,
            self.host_bound + times * other.host_bound,
        )


class Job:
    def __init__(self, model: torch.nn.Module, optimizers: Optimizers, options: _Options) -> None:
        if (earlier := _profilers.pop(model, None)) is not None:
            earlier.remove()
        self.profiler, self.recorder = attach(model, optimizers, *options, in_framework=True)
        _profilers[model] = self.profiler
        self._drained: Profile | None = None
        self._steps, self._is_warm = 0, False
        self._drained_steps = 0
        self._first_step: dict[str, _Totals] = {}
        self._seen: dict[str, _Totals] = {}
        self._unlogged: dict[str, _Totals] = {}

    def start_step(self, number: int) -> None:
        steps = self.recorder.steps
        if not steps.is_open:
            steps.number = number
            steps.start()

    def end_step(self) -> None:
        self._steps += self.recorder.steps.is_open
        self.recorder.end_step()
        if self._steps and not self._is_warm:
            # The first step loads and compiles kernels, and would swamp the others.
            self._is_warm = True
            self._collect(drains=True)
            self._first_step, self._unlogged = self._unlogged, {}

    def interrupt_step(self) -> None:
        """End the span of a step that will go on in another, so that the two count as one."""
        if self.recorder.steps.is_open:
            self.recorder.end_step()
            step = self._unlogged.get(_steps.STEP, _Totals())
            self._unlogged[_steps.STEP] = step.plus(_Totals(count=-1))

    def training_figures(self) -> dict[str, float]:
        """Return the means for a step, since the last call."""
        self._collect(drains=self._steps >= _STEPS_IN_A_PROFILE)
        first, self._first_step = self._first_step, {}
        return _figures(self._unlogged, _TRAINING) or _figures(first, _TRAINING)

    def evaluation_figures(self) -> dict[str, float]:
        """Return the means for a forward pass, since the last call."""
        self._collect(drains=self._steps >= _STEPS_IN_A_PROFILE)
        return _figures(self._unlogged, _EVALUATION)

    def _collect(self, *, drains: bool) -> None:
        self.profiler.wait_for_stream_scopes()
        profile = self.profiler.drain() if drains else self.profiler.snapshot()
        for row in profile.summary:
            if row.on_device and row.name in _TRAINING + _EVALUATION:
                now = _Totals(row.count, row.total, row.host_bound or 0.0)
                new = now.plus(self._seen.get(row.name, _Totals()), -1)
                self._unlogged[row.name] = new.plus(self._unlogged.get(row.name, _Totals()))
                self._seen[row.name] = now
        if drains:
            self._drained, self._drained_steps = profile, self._steps
            self._steps, self._seen = 0, {}

    def straggler_figures(self, size: int) -> dict[str, float]:
        """It is a collective, unless the trainer's `size` ranks are only some of the job's."""
        distributed = torch.distributed
        if size == 1 or not _steps.is_distributed() or distributed.get_world_size() != size:
            return {}
        self.profiler.wait_for_stream_scopes()
        ranks = [Durations(self.profiler.snapshot())] * size
        distributed.all_gather_object(ranks, ranks[0])
        work = {rank: sum(it.values()) for rank, it in own_work(dict(enumerate(ranks))).items()}
        if not any(work.values()):
            return {}
        slow = straggler(work)
        return {
            "cuda_event/straggler": -1 if slow is None else slow,
            "cuda_event/straggler_lag": round(lag(work, max(work, key=work.__getitem__)), 4),
        }

    def latest(self) -> Profile:
        """Return the latest steps' profile, with enough of them to have timed the blocks."""
        if self._drained is not None and self._steps < min(PERIOD, self._drained_steps):
            return self._drained
        return self.profiler.snapshot()

    def finish(self) -> Profile:
        self.profiler.remove()
        self.profiler.wait_for_stream_scopes()
        return self.latest()


def _figures(totals: dict[str, _Totals], names: Iterable[str]) -> dict[str, float]:
    """Take the rows with these names, and give their means for one of the first."""
    rows = {name: totals.pop(name, _Totals()) for name in names}
    name, whole = next(iter(rows.items()))
    if not whole.count:
        return {}
    figures = {f"{name}_host_bound": whole.host_bound / whole.seconds if whole.seconds else 0.0}
    for name, row in rows.items():
        # A step that follows an evaluation has no gap before it.
        is_gap = name in (_steps.BETWEEN_STEPS, _steps.BETWEEN_PASSES)
        if row.count:
            figures[f"{name}_ms"] = 1e3 * row.seconds / (row if is_gap else whole).count
    return {f"cuda_event/{key.replace(' ', '_')}": round(it, 4) for key, it in figures.items()}


class CallbackBase:
    """The part of a callback that is the same in each framework."""

    profile: Profile | None = None
    """The last fifty or so steps, once training has ended. The very first is left out."""
    evaluation_profile: Profile | None = None
    """The passes of the latest evaluation that was not part of training."""

    def __init__(
        self,
        *,
        depth: int | None = None,
        select: Select | None = None,
        stall: float | timedelta | None = STALL,
        watch_host: bool = False,
        table: bool = True,
    ) -> None:
        """The options are those of `instrument`. With `table`, rank 0 prints one after training."""
        self._options = depth, select, stall, watch_host
        self._prints_table = table
        self._job: Job | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_job": None}

    def _start(self, model: torch.nn.Module, optimizers: Optimizers) -> Job:
        self._job = Job(model, optimizers, self._options)
        return self._job

    def _finish_training(self, *, may_print: bool) -> None:
        job, self._job = self._job, None
        if job is not None:
            self.profile = job.finish()
            if may_print and self._prints_table:
                print(self.profile, flush=True)

    def _finish_evaluation(self) -> None:
        job, self._job = self._job, None
        if job is not None:
            self.evaluation_profile = job.finish()
