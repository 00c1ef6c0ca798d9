"""Small jobs for transformers and Lightning."""

import lightning
import torch
import transformers
from lightning.pytorch.loggers import Logger
from torch import nn

import cuda_event.torch
from models import DEVICE, HAS_GPU, Model, current_stream, sgd


def llama(seconds=0.0):
    """Its second layer takes `seconds` on the way forward."""
    config = transformers.LlamaConfig(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
    )
    model = transformers.LlamaForCausalLM(config).to(DEVICE)
    model.model.layers[1].mlp.register_forward_hook(lambda *_: current_stream().spin(seconds))
    return model


def transformers_trainer(model, folder, callbacks=(), **options):
    texts = [{"input_ids": torch.arange(8), "labels": torch.arange(8)}] * 16
    usual = {"report_to": [], "save_strategy": "no", "disable_tqdm": True, "use_cpu": not HAS_GPU}
    sizes = {"per_device_train_batch_size": 2, "per_device_eval_batch_size": 4}
    return transformers.Trainer(
        model,
        transformers.TrainingArguments(folder, **usual | sizes | options),
        train_dataset=texts,
        eval_dataset=texts,
        callbacks=[*callbacks, cuda_event.torch.transformers.ProfilerCallback()],
    )


class InParts(lightning.LightningModule):
    """It never calls itself. A forward pass takes `seconds`, and an update 1 ms."""

    def __init__(self, seconds=0.0):
        super().__init__()
        self.body, self.probe = Model(), nn.Linear(10, 1)
        self.body.layers[1].mlp.seconds = seconds

    def training_step(self, batch):
        return self.probe(self.body(batch)["logits"]).mean()

    def validation_step(self, batch):
        self.body(batch)

    def configure_optimizers(self):
        optimizer = sgd(self)
        optimizer.register_step_post_hook(lambda *_: current_stream().spin(0.001))
        return optimizer


def batches(count=16):
    return torch.utils.data.DataLoader(torch.arange(10).repeat(count, 1))


class ListLogger(Logger):
    name, version = "list", 0

    def __init__(self):
        self.logs = []

    def log_metrics(self, metrics, step=None):
        self.logs.append(metrics | {"step": step})

    def log_hyperparams(self, *_):
        pass


def lightning_trainer(ranks=1, loggers=(), package=lightning, **options):
    logger = ListLogger()
    trainer = package.Trainer(
        accelerator=DEVICE,
        devices=1,
        num_nodes=ranks,
        strategy="ddp" if ranks > 1 else "auto",
        logger=[logger, *loggers],
        callbacks=[cuda_event.torch.lightning.ProfilerCallback()],
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )
    return trainer, logger.logs


def logged(logs, key):
    return [it[key] for it in logs if key in it]
