"""The `models` section: what `instrument` costs and reads on a Llama-shaped model."""

import contextlib
import functools
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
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
Step = Callable[[], object]
Setting = Callable[[], contextlib.AbstractContextManager[object]]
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


def slowdown(
    plain: Step, watched: Step, setting: Setting, steps: int, rounds: int
) -> tuple[float, float]:
    def run(is_watched: bool) -> float:
        with setting() if is_watched else contextlib.nullcontext():
            return seconds_a_step(watched if is_watched else plain, steps)

    for _ in range(3):
        plain(), watched()
    return in_turns(run, rounds)


def in_turns(run: Callable[[bool], float], rounds: int) -> tuple[float, float]:
    """Return the plain step's seconds, and the median ratio of rounds that take turns to go first."""
    orders = itertools.islice(itertools.cycle([(False, True), (True, False)]), rounds)
    times = [{is_watched: run(is_watched) for is_watched in order} for order in orders]
    ratio = statistics.median(it[True] / it[False] for it in times)
    return statistics.median(it[False] for it in times), ratio


def judge(work: str, limit: float, found: tuple[float, float]) -> None:
    seconds, ratio = found
    target = f"{work}: at most {limit:.0%} slower"
    verdict(ratio <= 1 + limit, target, f"{ratio:.4f}", f"{seconds * 1e3:.2f} ms a step")


def training(model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> Step:
    tokens = torch.randint(VOCABULARY, (4, 2048), device="cuda")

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


def large_steps(model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
    for mode in ("eager", "default", "reduce-overhead"):
        run = model if mode == "eager" else torch.compile(model, mode=mode, fullgraph=True)
        name = mode if mode == "eager" else f"compiled, {mode}"
        for work, step in (("training", training(run, optimizer)), ("prefill", prefill(run))):
            setting = functools.partial(instrumented, run, optimizer)
            judge(f"{work}, {name}", 0.01, slowdown(step, step, setting, 3, 12))


def scopes_in_compiled_code(layers: int, width: int) -> None:
    plain, watched = llama(layers, width), llama(layers, width)
    profiler = cuda_event.torch.instrument(watched, depth=0)
    for mode in ("default", "reduce-overhead"):
        steps = [
            training(torch.compile(it, mode=mode, fullgraph=True), sgd(it))
            for it in (plain, watched)
        ]
        seconds, ratio = slowdown(steps[0], steps[1], contextlib.nullcontext, 2, 8)
        note(f"training, compiled, {mode}, with depth=0", f"{ratio:.4f} of {seconds * 1e3:.2f} ms")
        assert "backward/model.layers.1" in {it.name for it in profiler.drain().summary}
    profiler.remove()


def sgd(model: torch.nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), lr=1e-6)


def eager_decoding(model: torch.nn.Module, rounds: int = 15) -> None:
    step = decoding(model)

    def run(is_watched: bool) -> float:
        with instrumented(model) if is_watched else contextlib.nullcontext():
            # The first ten steps are always timed.
            for _ in range(10 * is_watched):
                step()
            return seconds_a_step(step, PERIOD)

    seconds_a_step(step, 3)
    judge("eager decoding", 0.04, in_turns(run, rounds))


def decoding_from_a_graph(model: torch.nn.Module) -> None:
    step = decoding(model)
    step()
    plain = captured(step)
    with instrumented(model):
        watched = captured(step)
        judge(
            "decoding from a graph", 0.02, slowdown(plain, watched, contextlib.nullcontext, 20, 10)
        )


def lora_under_trainer(rounds: int = 7) -> None:
    model = peft.get_peft_model(llama(12, 1024), peft.LoraConfig(task_type="CAUSAL_LM"))
    tokens = torch.randint(VOCABULARY, (128,))
    texts = [{"input_ids": tokens, "labels": tokens}] * 100

    def run(is_watched: bool) -> float:
        """Return the mean of the last steps, which hold one log and one whose blocks are timed."""
        ends: list[float] = []
        clock = transformers.TrainerCallback()
        clock.on_step_end = lambda *_, **_given: ends.append(time.perf_counter())
        ours = [cuda_event.torch.transformers.ProfilerCallback(table=False)] * is_watched
        with tempfile.TemporaryDirectory() as folder:
            options = transformers.TrainingArguments(
                folder,
                per_device_train_batch_size=1,
                max_steps=(12 if is_watched else 3) + PERIOD,
                logging_steps=PERIOD,
                save_strategy="no",
                report_to=[],
                disable_tqdm=True,
            )
            trainer = transformers.Trainer(
                model, options, train_dataset=texts, callbacks=[clock, *ours]
            )
            trainer.remove_callback(transformers.PrinterCallback)
            trainer.train()
        assert ("cuda_event/step_ms" in trainer.state.log_history[0]) == is_watched
        return (ends[-1] - ends[-1 - PERIOD]) / PERIOD

    judge("LoRA under Trainer, with the callback", 0.04, in_turns(run, rounds))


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
    model, deep = llama(2), llama(16)
    optimizer = sgd(model)
    eager_decoding(deep)
    decoding_from_a_graph(deep)
    lora_under_trainer()
    long_run()
    large_steps(model, optimizer)
    scopes_in_compiled_code(2, 4096)
    # PyTorch's profiler slows launches for the rest of the process, so it comes last.
    for work, step in (
        ("eager training", training(model, optimizer)),
        ("eager decoding", decoding(deep)),
    ):
        before = seconds_a_step(step, 10)
        with their_profiler():
            during = seconds_a_step(step, 10)
        note(f"{work} under torch.profiler, before its export", f"{during / before:.4f}")
    accuracy(model)


if __name__ == "__main__":
    main()
