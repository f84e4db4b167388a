"""Fine-tuning one model, a stretch of steps at a time."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from almen_runtime.arrays import offsets
from almen_runtime.readout.encoded import Encoded
from tune_almen.training.batches import DeviceTokens
from tune_almen.training.checkpoints import os_errors, read_checkpoint, state_tensors, write_checkpoint
from tune_almen.training.devices import (
    autocast,
    compute_dtype,
    is_out_of_memory,
    must_fit,
    seeded,
    too_large,
    training_dtype,
    upload,
)
from tune_almen.training.forward import Forward, choose_forward, with_frozen_cache
from tune_almen.training.freezing import begin_training, check_frozen_layers, freeze, separate_layers
from tune_almen.training.frozen_store import MemoryStore
from tune_almen.training.linear import Features, LinearProblem
from tune_almen.training.lora import add_adapters, merged_adapters
from tune_almen.training.losses import LOSSES
from tune_almen.training.models import load_backbone, pretrained_outputs, shape_of
from tune_almen.training.optimizer import build_optimizer, rate_at
from tune_almen.training.packed.dense import has_fast_dense_layers, skipping_zero_gradients
from tune_almen.training.recipe import Head, Recipe, steps_per_epoch
from tune_almen.training.scoring import Scorer
from tune_almen.training.selective import selection_weights
from tune_almen.training.targets import output_layer, prepared
from tune_almen.training.vocabulary import full_vocabulary, train_used_rows_only
from tune_almen.training.words import parts_of_a_step

# Looking at the loss makes the host wait for a GPU, so there it is done only now and then.
_GPU_STEPS_BETWEEN_CHECKS = 50
_PROBE_ROWS = 256
_PROBE_ROWS_A_CLASS = 16
_PROBE_OUTPUTS = 50_000
_PROBE_PENALTY = 0.3


class Diverged(Exception):
    """The loss or the gradient is no longer finite."""


@dataclass(frozen=True)
class Progress:
    """What one call of `FineTuner.train` did."""

    step: int
    loss: float
    """The mean over the call's steps."""
    learning_rate: float
    """The rate of its last step."""
    tokens: int
    """Real tokens, without padding."""


class FineTuner:
    """One trial's model and optimizer.

    `rows` are the rows of `train` that make an epoch, and may repeat. A row's logits are the outputs of its
    sequences, end to end. Batches and dropout depend on the seed and the step alone.
    """

    def __init__(
        self, backbone: str, recipe: Recipe, train: Encoded, rows: np.ndarray, head: Head, *, device: str = "cpu"
    ) -> None:
        if train.labels is None or len(rows) == 0:
            raise ValueError("Training needs at least one row, and labels")
        self.step = 0
        self.notes: list[str] = []
        self._recipe = recipe
        self._rows = rows
        self._options = np.diff(train.row_starts)
        self._outputs = head.outputs
        self._micro_batch = recipe.batch_size
        self._shuffled: tuple[int, np.ndarray] | None = None
        self._device = torch.device(device)
        scoring_dtype = compute_dtype(recipe.precision, self._device)
        if recipe.precision == "fast" and scoring_dtype == torch.float32 and self._device.type == "cpu":
            self.notes.append("This CPU has no bf16 instructions, so the precision `fast` computes in float32.")
        with must_fit(f"{backbone} with its optimizer", self._device):
            self._model = load_backbone(backbone, seed=recipe.seed, dropout=recipe.dropout, borrowed=True, **vars(head))
            self._scale = prepared(self._model, train.labels[rows], recipe.loss)
            self._targets = self._scale.standardized(train.labels if train.soft_labels is None else train.soft_labels)
            self._labels = train.labels
            self._model.to(self._device)
            self._tokens = DeviceTokens(train, self._device)
            self._forward = self._set_up_training(backbone)
            self._optimizer = build_optimizer(self._model, recipe)
        self._dtype = training_dtype(recipe.precision, self._device, shape_of(self._model.config)[0])
        self._parameters = list(self._model.parameters())
        self._scaler = torch.amp.GradScaler(self._device.type, enabled=self._dtype == torch.float16)
        self._scorer = Scorer(self._forward, head.outputs, self._device, scoring_dtype, self.notes)
        self._selects = recipe.selective_backprop > 0 and has_fast_dense_layers(self._model)
        if recipe.selective_backprop and not self._selects:
            self.notes.append("Training on every row: selective backpropagation needs the packed pass on a CPU.")
        self._awaits_probe = recipe.head != "fresh"
        self._probed = pretrained_outputs(backbone, head.level).numpy() if recipe.head == "reuse" else None
        """The directions among the head's features that the probe may use, if not all."""

    def prepare(self) -> None:
        """Do what must come before the first step. `train` does too, but that would spoil its timing."""
        if self._awaits_probe and self.step == 0:
            self._awaits_probe = False
            self._start_head_from_probe(self._tokens.data)

    def train(self, until_step: int, seconds: float = math.inf) -> Progress:
        """Take at least one step, and go on until `until_step` or until `seconds` have passed."""
        self.prepare()
        deadline = time.monotonic() + seconds
        first, tokens = self.step, 0
        between_checks = 1 if self._device.type == "cpu" else _GPU_STEPS_BETWEEN_CHECKS
        # The sums of the losses and of the gradients' norms. Neither turns finite again once it is not.
        sums = torch.zeros(2, device=self._device)
        begin_training(self._model)
        while True:
            rate = rate_at(self._recipe, self.step)
            rows = self._batch()
            sums += torch.stack([self._fit_gradient(rows), self._update(rate)])
            tokens += int(self._tokens.lengths[self._tokens.data.sequences_of(rows)].sum())
            self.step += 1
            last = self.step >= until_step or time.monotonic() >= deadline
            if last or self.step % between_checks == 0:
                loss, norm = sums.tolist()
                if not math.isfinite(loss + norm):
                    what = "gradient" if math.isfinite(loss) else "loss"
                    raise Diverged(f"The {what} was not finite by step {self.step}. Try a lower learning rate.")
                if last:
                    return Progress(self.step, loss / (self.step - first), rate, tokens)

    def end_at(self, total_steps: int) -> None:
        """Change the length of the schedule."""
        self._recipe = replace(self._recipe, total_steps=total_steps)

    def logits(self, data: Encoded) -> np.ndarray:
        """float32, a row for each row and a column for each class or option. An absent option has -inf."""
        self._model.eval()
        return self._scale.in_own_units(self._scorer.logits(data))

    def save_model(self, folder: Path) -> list[Path]:
        """Write a checkpoint that plain transformers loads, and list its folder, which still needs the tokenizer."""
        model = self._model
        with os_errors(folder), full_vocabulary(model), merged_adapters(model), self._scale.built_into(model):
            model.save_pretrained(folder)
        return [folder]

    def save_checkpoint(self, path: Path) -> None:
        """Write all that is needed to go on from this step. The write is not atomic."""
        counters = {"step": self.step, "micro_batch": self._micro_batch, "scaler": self._scaler.state_dict()}
        write_checkpoint(path, state_tensors(self._model, self._optimizer), counters)

    def load_checkpoint(self, path: Path) -> None:
        """Go on from a checkpoint of a FineTuner that was built with the same arguments."""
        counters = read_checkpoint(path, state_tensors(self._model, self._optimizer))
        self.step = counters["step"]
        self._micro_batch = counters["micro_batch"]
        if counters["scaler"]:
            self._scaler.load_state_dict(counters["scaler"])

    def limit_micro_batch(self, rows: int) -> None:
        """Compute each batch at most this many rows at a time. The gradient stays that of the whole batch."""
        if rows < self._micro_batch:
            self._micro_batch = rows
            self.notes.append(f"Out of memory: each batch is now computed {rows} rows at a time.")

    def _set_up_training(self, backbone: str) -> Forward:
        """Decide which weights learn, and give the forward pass."""
        model, recipe, mode = self._model, self._recipe, self._recipe.forward
        if recipe.frozen_layers:
            check_frozen_layers(recipe.frozen_layers, separate_layers(model), backbone)
            freeze(model, recipe.frozen_layers)
        if recipe.lora_rank:
            add_adapters(model, recipe.lora_rank, recipe.seed)
            mode = "packed" if mode == "auto" else mode  # Adapters have not been run as CUDA graphs.
        forward = choose_forward(model, mode, self._device, self.notes)
        if not (recipe.frozen_layers or recipe.lora_rank) and mode != "stock":
            train_used_rows_only(model, self._tokens.data.token_ids)
        for parameter in model.parameters():
            if parameter.requires_grad and parameter.is_cpu:
                parameter.data = parameter.data.clone()
        return with_frozen_cache(forward, model, recipe.frozen_layers, MemoryStore())

    def _start_head_from_probe(self, train: Encoded) -> None:
        """A random head spends the first steps, and much of what the encoder knew, on finding its bearings."""
        layer = output_layer(self._model)
        # These rows come first in training too, which then finds the outputs of frozen layers cached.
        rows = epoch_order(self._rows, self._recipe.seed, 0)[: probe_rows(self._outputs, len(self._rows))]
        rows = rows[: 1 + np.searchsorted(np.cumsum(train.outputs_a_row[rows]), _PROBE_OUTPUTS)]
        with layer.register_forward_hook(lambda _, inputs, __: inputs[0]):
            scorer = Scorer(self._forward, layer.in_features, self._device, self._dtype, self.notes)
            vectors = scorer.outputs(sample := train.take(rows))
        features = Features.of(vectors if self._probed is None else vectors @ self._probed.T, sample)
        labels = self._scale.standardized(self._labels[rows])
        fitted = LinearProblem(features, labels, self._outputs, self._recipe.loss).solve(_PROBE_PENALTY)
        with torch.no_grad():
            layer.weight.copy_(
                torch.from_numpy(fitted.weight.T if self._probed is None else fitted.weight.T @ self._probed)
            )
            if layer.bias is not None:
                layer.bias.copy_(torch.from_numpy(fitted.bias))

    def _batch(self) -> np.ndarray:
        size = self._recipe.batch_size
        epoch, index = divmod(self.step, steps_per_epoch(len(self._rows), size))
        if self._shuffled is None or self._shuffled[0] != epoch:
            self._shuffled = epoch, epoch_order(self._rows, self._recipe.seed, epoch)
        return self._shuffled[1][index * size : (index + 1) * size]

    def _fit_gradient(self, rows: np.ndarray) -> torch.Tensor:
        """Compute the batch's gradient in micro-batches that fit in memory, and return its loss."""
        while True:
            try:
                with seeded(self._device, self._recipe.seed, self.step, 1):
                    return self._gradient(rows)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if min(self._micro_batch, len(rows)) == 1:
                    raise too_large("Training on one row at a time", self._device) from error
            # Outside the handler, whose traceback keeps the failed attempt's tensors alive.
            self._optimizer.zero_grad()
            self.limit_micro_batch(math.ceil(min(self._micro_batch, len(rows)) / 2))

    def _gradient(self, rows: np.ndarray) -> torch.Tensor:
        total = torch.zeros((), device=self._device)
        parts = {"sequence": self._losses_of_rows, "token": self._losses_of_tags}[self._tokens.data.outputs.level]
        for loss in parts(rows):
            with skipping_zero_gradients(self._selects):
                self._scaler.scale(loss).backward()
            total += loss.detach()
        return total

    def _losses_of_tags(self, rows: np.ndarray) -> Iterator[torch.Tensor]:
        """Every word of the batch counts alike."""
        words = sum(map(len, self._targets[rows]))
        for sequences, tags in parts_of_a_step(self._tokens.data, rows, self._micro_batch):
            with autocast(self._device, self._dtype):
                logits = self._tokens.answering(self._forward(self._tokens, sequences), sequences).float()
            yield LOSSES[self._recipe.loss].of_rows(logits, upload(tags, self._device)).sum() / words

    def _losses_of_rows(self, rows: np.ndarray) -> Iterator[torch.Tensor]:
        class_weights = self._recipe.class_weights
        weights = np.ones(len(rows)) if class_weights is None else np.array(class_weights)[self._labels[rows]]
        # Shares of the whole batch's weight, so that the micro-batches' gradients add up to the batch's.
        shares = (weights / (weights.sum() or 1)).astype(np.float32)
        draws = np.random.default_rng([self._recipe.seed % 2**64, self.step, 2]).random(len(rows))
        for start in range(0, len(rows), self._micro_batch):
            part = slice(start, start + self._micro_batch)
            losses = self._losses(rows[part])
            if self._selects:  # It weighs the gradient, and leaves the loss that is reported as it is.
                losses.register_hook(selection_weights(losses, self._recipe.selective_backprop, draws[part]).mul)
            yield (losses * upload(shares[part], self._device)).sum()

    def _losses(self, rows: np.ndarray) -> torch.Tensor:
        sequences = self._tokens.data.sequences_of(rows)
        order = np.argsort(self._tokens.lengths[sequences], kind="stable")
        with autocast(self._device, self._dtype):
            scores = self._forward(self._tokens, sequences[order]).float()
        # Each sequence has a cell in a table of rows by options. A classifier's rows have one "option".
        options = self._options[rows]
        width = int(options.max())
        cells = np.repeat(np.arange(len(rows)) * width, options) + offsets(options)
        table = scores.new_full((len(rows) * width, self._outputs), -math.inf)
        logits = table.index_copy(0, upload(cells[order], self._device), scores).view(len(rows), -1)
        return LOSSES[self._recipe.loss].of_rows(logits, upload(self._targets[rows], self._device))

    def _update(self, rate: float) -> torch.Tensor:
        """Clip and apply the gradient, and return its norm."""
        for group in self._optimizer.param_groups:
            group["lr"] = rate * group["share"]
        self._scaler.unscale_(self._optimizer)
        norm = torch.nn.utils.get_total_norm([each.grad for each in self._parameters if each.grad is not None])
        if self._recipe.max_grad_norm > 0:
            torch.nn.utils.clip_grads_with_norm_(self._parameters, self._recipe.max_grad_norm, norm)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        # Under fp16 an overflow is routine: the scaler skips the step and lowers its scale.
        return torch.zeros_like(norm) if self._scaler.is_enabled() else norm


def probe_rows(outputs: int, rows: int) -> int:
    """To how many of an epoch's rows a head is fitted before training."""
    return min(max(_PROBE_ROWS, _PROBE_ROWS_A_CLASS * outputs), rows)


def epoch_order(rows: np.ndarray, seed: int, epoch: int) -> np.ndarray:
    """The rows in the order in which an epoch trains on them."""
    return np.random.default_rng([seed % 2**64, epoch]).permutation(rows)
