"""The `models` section: what `instrument` costs and reads on a Llama-shaped model."""

import contextlib
import functools
import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import peft
import torch
import transformers
from torch.profiler import ProfilerActivity

import cuda_event.torch
import cuda_event.torch.transformers
from lines import note, verdict

# When the host is the limit, the blocks are timed in one step of this many.
PERIOD = 31
# The first ten steps are always timed, and the next two set up what the untimed ones use.
SETTLING = 12
Step = Callable[[], object]
VOCABULARY = 8192


def llama(layers: int, width: int = 4096) -> torch.nn.Module:
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=width,
        intermediate_size=width * 7 // 2,
        num_hidden_layers=layers,
        num_attention_heads=width // 128,
        use_cache=False,
    )
    with torch.device("cuda"):
        return transformers.LlamaForCausalLM(config).bfloat16()


@contextlib.contextmanager
def instrumented(
    model: torch.nn.Module, optimizer: torch.optim.Optimizer | None = None
) -> Iterator[cuda_event.Profiler]:
    profiler = cuda_event.torch.instrument(model, optimizer)
    yield profiler
    profiler.remove()
    assert profiler.snapshot().spans


def their_profiler() -> torch.profiler.profile:
    return torch.profiler.profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA])


def seconds_a_step(step: Step, steps: int) -> float:
    step()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(steps):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / steps


def in_turns(plain: Step, watched: Step, turns: int) -> list[tuple[float, float]]:
    """Return the seconds of each pair of steps. The host's speed and the card's clock drift by more
    than the targets, so longer turns cannot be compared."""

    def seconds(step: Step) -> float:
        start = time.perf_counter()
        step()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    return [(seconds(plain), seconds(watched)) for _ in range(SETTLING + turns)][SETTLING:]


def slowdown(rounds: list[list[tuple[float, float]]]) -> tuple[float, float]:
    """Return a plain step's seconds, and the median of the rounds' ratios."""
    means = [tuple(map(statistics.mean, zip(*pairs, strict=True))) for pairs in rounds]
    ratio = statistics.median(watched / plain for plain, watched in means)
    return statistics.median(plain for plain, _ in means), ratio


def each_watched_in_turn(
    models: list[torch.nn.Module], work: Callable[[torch.nn.Module], Step], rounds: int
) -> tuple[float, float]:
    """Two alike models swap parts after each round, since where their weights lie matters too."""

    def run(plain: torch.nn.Module, watched: torch.nn.Module) -> list[tuple[float, float]]:
        with instrumented(watched, optimizer_of(watched) if work is training else None):
            return in_turns(work(plain), work(watched), PERIOD)

    return slowdown([run(*models[:: (-1) ** round]) for round in range(rounds)])


def judge(work: str, limit: float, found: tuple[float, float]) -> None:
    seconds, ratio = found
    target = f"{work}: at most {limit:.0%} slower"
    verdict(ratio <= 1 + limit, target, f"{ratio:.4f}", f"{seconds * 1e3:.2f} ms a step")


@functools.cache
def optimizer_of(model: torch.nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), lr=1e-6)


def training(model: torch.nn.Module) -> Step:
    tokens, optimizer = torch.randint(VOCABULARY, (4, 2048), device="cuda"), optimizer_of(model)

    def step() -> None:
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def prefill(model: torch.nn.Module) -> Step:
    tokens = torch.randint(VOCABULARY, (8, 2048), device="cuda")
    step: Step = torch.no_grad()(lambda: model(tokens))
    return step


def decoding(model: torch.nn.Module) -> Step:
    """One token for each of eight sequences, against a cache of 256."""
    tokens = torch.randint(VOCABULARY, (8, 1), device="cuda")
    cache = transformers.StaticCache(model.config, max_cache_len=256)
    mask = torch.ones(8, 1, 1, 256, dtype=torch.bool, device="cuda")
    positions = torch.full_like(tokens, 128)

    def step() -> None:
        cache.reset()
        with torch.no_grad():
            model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache)

    return step


def captured(step: Step) -> Step:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay: Step = graph.replay
    return replay


def large_steps(models: list[torch.nn.Module], mode: str) -> None:
    if mode != "eager":
        torch.compiler.reset()
        models = [torch.compile(it, mode=mode, fullgraph=True) for it in models]
    name = mode if mode == "eager" else f"compiled, {mode}"
    for work in (training, prefill):
        judge(f"{work.__name__}, {name}", 0.01, each_watched_in_turn(models, work, 2))


def scopes_in_compiled_code(plain: torch.nn.Module, watched: torch.nn.Module) -> None:
    profiler = cuda_event.torch.instrument(watched, depth=0)
    for mode in ("default", "reduce-overhead"):
        steps = [training(torch.compile(it, mode=mode, fullgraph=True)) for it in (plain, watched)]
        seconds, ratio = slowdown([in_turns(steps[0], steps[1], 10)])
        note(f"training, compiled, {mode}, with depth=0", f"{ratio:.4f} of {seconds * 1e3:.2f} ms")
        assert "backward/model.layers.1" in {it.name for it in profiler.drain().summary}
    profiler.remove()


def decoding_from_a_graph(model: torch.nn.Module) -> None:
    step = decoding(model)
    step()
    plain = captured(step)
    with instrumented(model):
        judge("decoding from a graph", 0.01, slowdown([in_turns(plain, captured(step), 100)]))


class TakingTurns(transformers.TrainerCallback):
    """Lets another thread's trainer take a step after each of this one's, and times our turns."""

    def __init__(self, ours: threading.Semaphore, theirs: threading.Semaphore) -> None:
        self.ours, self.theirs = ours, theirs
        self.seconds: list[float] = []

    def take_turn(self) -> None:
        assert self.ours.acquire(timeout=60)
        self.began = time.perf_counter()

    def on_step_end(self, *_: object, **_given: object) -> None:
        self.seconds.append(time.perf_counter() - self.began)
        self.theirs.release()
        self.take_turn()


def train_in_turns(model: torch.nn.Module, turns: TakingTurns, is_watched: bool) -> list[float]:
    """Return the last steps' seconds, which hold one log and one step whose blocks are timed."""
    turns.take_turn()
    tokens = torch.randint(VOCABULARY, (128,))
    texts = [{"input_ids": tokens, "labels": tokens}] * 100
    ours = [cuda_event.torch.transformers.ProfilerCallback(table=False)] * is_watched
    with tempfile.TemporaryDirectory() as folder:
        options = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=1,
            max_steps=SETTLING + PERIOD,
            logging_steps=PERIOD,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(
            model, options, train_dataset=texts, callbacks=[*ours, turns]
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    turns.theirs.release()
    assert ("cuda_event/step_ms" in trainer.state.log_history[0]) == is_watched
    return turns.seconds[SETTLING:]


def lora_under_trainer(rounds: int = 4) -> None:
    lora = functools.partial(peft.LoraConfig, task_type="CAUSAL_LM")
    models = [peft.get_peft_model(llama(12, 1024), lora()) for _ in range(2)]

    def run(order: int) -> list[tuple[float, float]]:
        first, second = threading.Semaphore(1), threading.Semaphore(0)
        turns = TakingTurns(first, second), TakingTurns(second, first)
        plain, watched = pool.map(train_in_turns, models[::order], turns[::order], (False, True))
        return list(zip(plain, watched, strict=True))

    with ThreadPoolExecutor(2, initializer=use_one_core) as pool:
        found = [run((-1) ** round) for round in range(rounds)]
    judge("LoRA under Trainer, with the callback", 0.04, slowdown(found))


def use_one_core() -> None:
    """Cores differ in speed, so threads that are compared take their turns on one."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


def accuracy(model: torch.nn.Module) -> None:
    """Compare each block's span with `torch.profiler`'s range of the same calls' kernels."""
    step, ranges = prefill(model), contextlib.ExitStack()
    hooks = []
    for index, layer in enumerate(model.model.layers):
        name = f"forward/model.layers.{index}"

        def enter(*_: object, name: str = name) -> None:
            ranges.enter_context(torch.profiler.record_function(name))

        hooks.append(layer.register_forward_pre_hook(enter))
        hooks.append(layer.register_forward_hook(lambda *_: ranges.close()))
    with their_profiler() as theirs, instrumented(model) as ours:
        seconds_a_step(step, 4)
    for hook in hooks:
        hook.remove()
    spans = sorted(ours.drain().spans, key=lambda span: span.id)
    events = sorted(theirs.events(), key=lambda event: event.time_range.start)
    on_device = (it for it in events if it.device_type.name == "CUDA")
    kernels = [it.time_range.elapsed_us() for it in on_device if ".layers." in it.name]
    blocks = [it.duration * 1e6 for it in spans if ".layers." in it.name]
    worst = max(
        abs(span / first_to_last - 1) for span, first_to_last in zip(blocks, kernels, strict=True)
    )
    target = "each block's span: within 2% of torch.profiler's first kernel to last"
    verdict(worst <= 0.02, target, f"{worst:.2%} at worst", f"{statistics.median(kernels):.0f} µs")


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) / 256


def long_run() -> None:
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)).cuda()
    x, steps, lost, sizes, times = torch.ones(8, device="cuda"), 0, 0, [], []
    with instrumented(model) as profiler, torch.no_grad():
        for _ in range(100):
            times.append(seconds_a_step(lambda: model(x), 999))
            profile = profiler.drain()
            steps += sum(it.count for it in profile.summary if it.name == "forward")
            lost += profile.dropped
            sizes.append(resident_mib())
        seconds_a_step(lambda: model(x), 1)
    growth = sizes[-1] - sizes[29]
    slowing = statistics.median(times[-20:]) / statistics.median(times[:20])
    verdict(
        (steps, lost) == (100_000, 0) and growth < 2 and slowing < 1.2,
        "100,000 steps: flat memory and time, and no span lost",
        f"{steps} timed, {lost} lost, {growth:+.1f} MiB over the last 70,000",
        f"the last steps take {slowing:.2f} of the first",
    )


def main() -> None:
    print("\n[models]")
    wide, deep = [llama(2), llama(2)], [llama(16), llama(16)]
    judge("eager decoding", 0.04, each_watched_in_turn(deep, decoding, 6))
    decoding_from_a_graph(deep[0])
    # Autograd's threads start here, or they would inherit the one core of the trainers' threads.
    large_steps(wide, "eager")
    lora_under_trainer()
    long_run()
    large_steps(wide, "default")
    large_steps(wide, "reduce-overhead")
    scopes_in_compiled_code(*wide)
    # PyTorch's profiler slows launches for the rest of the process, so it comes last.
    for work, step in (
        ("eager training", training(wide[0])),
        ("eager decoding", decoding(deep[0])),
    ):
        before = seconds_a_step(step, 10)
        with their_profiler():
            during = seconds_a_step(step, 10)
        note(f"{work} under torch.profiler, before its export", f"{during / before:.4f}")
    accuracy(wide[0])


if __name__ == "__main__":
    main()
