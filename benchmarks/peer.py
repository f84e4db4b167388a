"""What a competent user would write for transformers.Trainer: a Siamese model, a collator and the arguments."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, TrainingArguments

from almen_runtime.readout.encoded import Encoded
from tune_almen.training.devices import compute_dtype
from tune_almen.training.recipe import Recipe
from tune_almen.training.transformers_internals import allow_mixed_precision


class PeerModel(torch.nn.Module):
    """The stock model. With one output it scores each option of a row, and otherwise it classifies."""

    def __init__(self, backbone: str, outputs: int) -> None:
        super().__init__()
        self.scorer = AutoModelForSequenceClassification.from_pretrained(
            backbone, num_labels=outputs, dtype=torch.float32, ignore_mismatched_sizes=True
        )
        allow_mixed_precision(self.scorer)

    def forward(
        self,
        labels: torch.Tensor,
        options: torch.Tensor,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        token_type_ids: torch.Tensor | None = None,
    ) -> dict[str, torch.Tensor]:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        logits = self.scorer(input_ids=input_ids, attention_mask=attention_mask, **types).logits.float()
        if logits.shape[1] == 1:
            logits = logits.new_full(options.shape, -math.inf).masked_scatter(options, logits)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


def examples(data: Encoded) -> list[dict[str, Any]]:
    """A data set for Trainer. Each row has its label, and a list of tokens for each of its sequences."""
    if data.labels is None:
        raise ValueError("The peer needs labels")
    flat = {"input_ids": data.token_ids, "token_type_ids": data.type_ids}
    spans = list(pairwise(data.sequence_starts.tolist()))
    return [
        {"label": label}
        | {name: [ids[a:b].tolist() for a, b in spans[first:end]] for name, ids in flat.items() if ids is not None}
        for label, (first, end) in zip(data.labels.tolist(), pairwise(data.row_starts.tolist()), strict=True)
    ]


@dataclass(frozen=True)
class Collator:
    pad_id: int
    options: int
    """The most sequences that a row has."""
    pad_to: int | None = None
    """None pads to the longest sequence of the batch."""

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        lengths = torch.tensor([len(sequence) for row in rows for sequence in row["input_ids"]])
        width = self.pad_to or int(lengths.max())
        # Trainer takes the number of rows from the first tensor.
        batch = {
            "labels": torch.tensor([row["label"] for row in rows]),
            "options": torch.arange(self.options) < torch.tensor([[len(row["input_ids"])] for row in rows]),
            "attention_mask": (torch.arange(width) < lengths[:, None]).long(),
        }
        for name, pad in {"input_ids": self.pad_id, "token_type_ids": 0}.items():
            if name in rows[0]:
                batch[name] = torch.tensor([ids + [pad] * (width - len(ids)) for row in rows for ids in row[name]])
        return batch


def scoring_rows(device: str) -> int:
    return 32 if device == "cpu" else 128


def training_arguments(folder: Path, recipe: Recipe, device: str = "cpu", **changes: Any) -> TrainingArguments:
    """The recipe in Trainer's words, with fused AdamW and our precision. Nothing is logged, scored or saved."""
    dtype = compute_dtype(recipe.precision, torch.device(device))
    arguments = {
        "output_dir": str(folder),
        "seed": recipe.seed,
        "learning_rate": recipe.learning_rate,
        "per_device_train_batch_size": recipe.batch_size,
        "per_device_eval_batch_size": scoring_rows(device),
        "max_steps": recipe.total_steps,
        "warmup_steps": recipe.warmup_steps,
        "weight_decay": recipe.weight_decay,
        "adam_epsilon": recipe.adam_epsilon,
        "max_grad_norm": recipe.max_grad_norm,
        "optim": "adamw_torch_fused",
        "bf16": dtype == torch.bfloat16,
        "fp16": dtype == torch.float16,
        "use_cpu": device == "cpu",
        "dataloader_pin_memory": device != "cpu",
        "remove_unused_columns": False,
        "logging_strategy": "no",
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }
    return TrainingArguments(**arguments | changes)
