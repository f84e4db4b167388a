"""Fine-tuning one model, a stretch of steps at a time."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from almen_runtime.readout.encoded import Encoded
from tune_almen.training.batch_loss import BatchLoss
from tune_almen.training.batches import DeviceTokens
from tune_almen.training.checkpoints import os_errors, read_checkpoint, state_tensors, write_checkpoint
from tune_almen.training.configs import shape_of
from tune_almen.training.devices import (
    compute_dtype,
    cpu_has_int8,
    is_out_of_memory,
    must_fit,
    seeded,
    too_large,
    training_dtype,
)
from tune_almen.training.freezing import begin_training
from tune_almen.training.head_probe import fit_output_layer, hidden_layer, probe_sample, shares_of_the_rate, standardize
from tune_almen.training.lora import merged_adapters
from tune_almen.training.losses import LOSSES
from tune_almen.training.models import has_output_layer, keep_outputs, load_backbone, pretrained_outputs
from tune_almen.training.optimizer import build_optimizer, rate_at
from tune_almen.training.packed.dense import has_fast_dense_layers, skipping_zero_gradients
from tune_almen.training.packed.int8 import multiplying_in_int8
from tune_almen.training.recipe import Head, Recipe, epoch_order, steps_per_epoch
from tune_almen.training.scoring import Scorer
from tune_almen.training.selective import Selection
from tune_almen.training.targets import initialize_bias, output_layer, target_scale
from tune_almen.training.trainable import make_trainable
from tune_almen.training.vocabulary import full_vocabulary

# Looking at the loss makes the host wait for a GPU, so there it is done only now and then.
_GPU_STEPS_BETWEEN_CHECKS = 50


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
    share_read: float = 1.0
    """Of the rows, in expectation. Selective backpropagation leaves some unread."""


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
        self.may_shrink = True
        """Whether a batch that does not fit is cut into smaller parts. If not, the error is raised."""
        self._own = slice(0, None)
        """The rows of each batch whose gradient this process computes."""
        self._recipe = recipe
        self._rows = rows
        self._labels = recipe.scale.logits(train.labels)
        self._micro_batch = recipe.batch_size
        self._shuffled: tuple[int, np.ndarray] | None = None
        self._device = torch.device(device)
        scoring_dtype = compute_dtype(recipe.precision, self._device)
        with must_fit(f"{backbone} with its optimizer", self._device):
            self._model = load_backbone(backbone, seed=recipe.seed, dropout=recipe.dropout, borrowed=True, **vars(head))
            initialize_bias(self._model, train.labels[rows], recipe.loss)
            self._model.to(self._device)
            self._tokens = DeviceTokens(train, self._device)
            self._forward = make_trainable(self._model, backbone, recipe, self._tokens, self.notes)
            # A classifier's own hidden layer knows something, and stays.
            is_untrained = recipe.head == "probe" and not has_output_layer(backbone, head.level)
            self._hidden_layer = hidden_layer(self._model) if is_untrained else None
            shares = shares_of_the_rate(self._model, self._hidden_layer) if is_untrained else None
            self._optimizer = build_optimizer(self._model, recipe, shares)
        self._dtype = training_dtype(recipe.precision, self._device, shape_of(self._model.config)[0])
        self._parameters = list(self._model.parameters())
        self._scaler = torch.amp.GradScaler(self._device.type, enabled=self._dtype == torch.float16)
        self._scorer = Scorer(self._forward, head.outputs, self._device, scoring_dtype, self.notes)
        is_packed_on_cpu = has_fast_dense_layers(self._model)
        self._is_int8 = recipe.int8 and is_packed_on_cpu and self._dtype == torch.float32 and cpu_has_int8()
        if recipe.int8 and not self._is_int8:
            self.notes.append("Not training in int8: it needs float32, the packed pass, AVX-512 VNNI and torch 2.11.")
        if recipe.precision == "fast" and self._dtype == torch.float32 and device == "cpu" and not self._is_int8:
            self.notes.append("This CPU has no bf16 instructions, so the precision `fast` computes in float32.")
        is_selective = recipe.selective_backprop > 0 and is_packed_on_cpu
        self._selection = Selection(recipe.selective_backprop, len(train)) if is_selective else None
        if recipe.selective_backprop and not is_selective:
            self.notes.append("Training on every row: selective backpropagation needs the packed pass on a CPU.")
        self._scale = target_scale(self._model, self._labels[rows], recipe.loss)
        taught = self._labels if train.soft_labels is None else recipe.scale.logits(train.soft_labels)
        targets = self._scale.standardized(taught)
        self._loss = BatchLoss(self._forward, self._tokens, targets, recipe, self._dtype, self._selection)
        self._awaits_probe = recipe.head != "fresh"
        self._keep_outputs = partial(keep_outputs, self._model, backbone, head.level)
        keeps = recipe.head == "keep" and has_output_layer(backbone, head.level)
        # A stored head has the scale of its numbers built in, so that one is fitted again.
        reuses = recipe.head == "reuse" or (keeps and LOSSES[recipe.loss].targets == "number")
        self._reused_head = pretrained_outputs(backbone, head.level).numpy() if reuses else None
        if keeps and not reuses and self._keep_outputs():
            self._awaits_probe = False

    def prepare(self) -> None:
        """Fit the head before the first step, if the recipe says so. `train` does too, but that spoils its timing."""
        if not self._awaits_probe or self.step > 0:
            return
        self._awaits_probe = False
        layer, train = output_layer(self._model), self._tokens.data
        rows = probe_sample(train, epoch_order(self._rows, self._recipe.seed, 0), layer.out_features)
        scorer = Scorer(self._forward, layer.in_features, self._device, self._dtype, self.notes)
        if self._hidden_layer:
            standardize(self._hidden_layer, self._scorer, train.take(rows))
        labels = self._scale.standardized(self._labels[rows])
        with multiplying_in_int8(self._is_int8):
            fit_output_layer(layer, scorer, train.take(rows), labels, self._recipe.loss, self._reused_head)
        if self._recipe.head == "keep" and LOSSES[self._recipe.loss].targets == "set":  # Each label stands alone.
            self._keep_outputs()

    def train(self, until_step: int, seconds: float = math.inf) -> Progress:
        """Take at least one step, and go on until `until_step` or until `seconds` have passed."""
        self.prepare()
        deadline = time.monotonic() + seconds
        first, tokens, shares_read = self.step, 0, []
        between_checks = 1 if self._device.type == "cpu" else _GPU_STEPS_BETWEEN_CHECKS
        # The sums of the losses and of the gradients' norms. Neither turns finite again once it is not.
        sums = torch.zeros(2, device=self._device)
        begin_training(self._model)
        while True:
            rate = rate_at(self._recipe, self.step)
            rows = self._batch()
            shares_read.append(self._selection.chances_to_read(rows).mean() if self._selection else 1)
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
                    return Progress(self.step, loss / (self.step - first), rate, tokens, float(np.mean(shares_read)))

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
        if self._selection is not None:
            counters["percent_read"] = self._selection.percent_read.tolist()
        write_checkpoint(path, state_tensors(self._model, self._optimizer), counters)

    def load_checkpoint(self, path: Path) -> None:
        """Go on from a checkpoint of a FineTuner that was built with the same arguments."""
        counters = read_checkpoint(path, state_tensors(self._model, self._optimizer))
        self.step = counters["step"]
        self._micro_batch = counters["micro_batch"]
        if self._selection is not None:
            self._selection.percent_read[:] = counters.get("percent_read", 100)
        if counters["scaler"]:
            self._scaler.load_state_dict(counters["scaler"])

    def limit_micro_batch(self, rows: int) -> None:
        """Compute each batch at most this many rows at a time. The gradient stays that of the whole batch."""
        if rows < self._micro_batch:
            self._micro_batch = rows
            self.notes.append(f"Out of memory: each batch is now computed {rows} rows at a time.")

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
                with seeded(self._device, self._recipe.seed, self.step, 1 + self._own.start):
                    return self._gradient(rows)
            except (RuntimeError, MemoryError) as error:
                if not (is_out_of_memory(error) and self.may_shrink):
                    raise
                if (at_once := min(self._micro_batch, len(rows[self._own]))) <= 1:
                    raise too_large("Training on one row at a time", self._device) from error
            # Outside the handler, whose traceback keeps the failed attempt's tensors alive.
            self._optimizer.zero_grad()
            self.limit_micro_batch(math.ceil(at_once / 2))

    def _gradient(self, rows: np.ndarray) -> torch.Tensor:
        total = torch.zeros((), device=self._device)
        with multiplying_in_int8(self._is_int8), skipping_zero_gradients(self._selection is not None):
            for loss in self._loss.parts(rows, self._micro_batch, self.step, self._own):
                self._scaler.scale(loss).backward()
                total += loss.detach()
        return total

    def _update(self, rate: float) -> torch.Tensor:
        """Clip and apply the gradient, and return its norm."""
        for group in self._optimizer.param_groups:
            group["lr"] = rate * group["share"]
        gradients = [each.grad for each in self._parameters if each.grad is not None]
        if not gradients:  # Selective backpropagation has read no row.
            return torch.zeros(())
        self._scaler.unscale_(self._optimizer)
        norm = torch.nn.utils.get_total_norm(gradients)
        if self._recipe.max_grad_norm > 0:
            torch.nn.utils.clip_grads_with_norm_(self._parameters, self._recipe.max_grad_norm, norm)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        # Under fp16 an overflow is routine: the scaler skips the step and lowers its scale.
        return torch.zeros_like(norm) if self._scaler.is_enabled() else norm
