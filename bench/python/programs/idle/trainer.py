"""Trainer with a slow loader, and then with the loader's work in other processes."""

import tempfile
import time

import torch
import transformers


class Texts(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        words = [f"word {index} {place}" for place in range(8000)]
        tokens = torch.tensor([hash(word) % 8000 for word in sorted(words)[:256]])
        return {"input_ids": tokens, "labels": tokens}


class Stopwatch(transformers.TrainerCallback):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.times: list[float] = []

    def on_step_end(self, *arguments: transformers.TrainerControl, **_: object) -> None:
        self.times.append(time.perf_counter())
        arguments[2].should_training_stop = self.times[-1] - self.times[0] > self.seconds


def train(workers: int, seconds: float) -> float:
    stopwatch = Stopwatch(seconds)
    options = transformers.TrainingArguments(
        tempfile.gettempdir(),
        per_device_train_batch_size=16,
        dataloader_num_workers=workers,
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
        report_to=[],
    )
    trainer = transformers.Trainer(model, options, train_dataset=Texts(), callbacks=[stopwatch])
    trainer.train()
    later = stopwatch.times[len(stopwatch.times) // 2 :]
    return (len(later) - 1) / (later[-1] - later[0])


config = transformers.LlamaConfig(
    vocab_size=8000, hidden_size=1024, intermediate_size=3072, num_hidden_layers=2
)
model = transformers.LlamaForCausalLM(config)
# This import is slow, and other programs must not be timed during it.
print("> ready for", transformers.Trainer.__name__, flush=True)
seconds = float(input().split()[1])
print(">", train(0, seconds), train(4, seconds / 3), flush=True)
