"""The options that override a space. Each is a flag of the search command and a keyword of `search`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Option:
    flag: str
    key: str
    """Where its value goes in a space."""
    help: str
    metavar: str | None = None
    """None for a switch."""
    parse: Callable[[str], Any] = str
    several: bool = False
    negates: bool = False
    replaces: tuple[str, ...] = ()
    """Keys of the same section that give way to this one."""

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(self.key.split("."))

    @property
    def name(self) -> str:
        return self.flag.removeprefix("--").replace("-", "_")


# fmt: off
_OPTIONS = (
    Option("--task", "task", "a built-in task: demo, comve-a, comve-b or counterfactual", "NAME"),
    Option("--backbones", "backbones", "pretrained encoders: Hub names or folders", "MODEL", several=True),
    Option("--seeds", "seeds", "each backbone gives one member a seed", "N", int, several=True),
    Option("--metric", "metric", "accuracy, f1, macro-f1, mcc, roc-auc or log-loss", "NAME"),

    Option("--data", "data.folder", "a folder with a built-in task's files, in place of the download", "DIR"),
    Option("--train", "data.train", "your training rows: a file, a saved data set or a Hub name", "FILE"),
    Option("--dev", "data.dev", "rows to choose on (default: held out from train)", "FILE"),
    Option("--test", "data.test", "rows to predict, with or without labels", "FILE"),
    Option("--text", "data.text", "the text column, or a pair; with --choices, the context", "COL", several=True),
    Option("--choices", "data.choices", "the option columns of a multiple-choice task", "COL", several=True),
    Option("--label", "data.label", "the label column", "COL"),
    Option("--id", "data.id", "the id column", "COL"),
    Option("--no-header", "data.header", "the files have no header; columns are named 0, 1, ...", negates=True),
    Option("--label-base", "data.label_base", "the number of the first option: 0 or 1", "N", int),
    Option("--positive", "data.positive", "the positive class, for F1", "LABEL"),
    Option("--dev-share", "data.dev_share", "the share of train to hold out without --dev", "SHARE", float),
    Option("--max-train", "data.max_train", "use a seeded subset of train", "N", int),
    Option("--max-eval", "data.max_eval", "use seeded subsets of dev and test", "N", int),
    Option("--data-seed", "data.seed", "the seed of the hold-out and the subsets", "N", int),

    Option("--learning-rates", "grid.learning_rate", "peak learning rates", "RATE", float, several=True),
    Option("--max-lengths", "grid.max_length", "the most tokens in a sequence", "N", int, several=True),
    Option("--batch-size", "grid.batch_size", "rows a step", "N", int, several=True),
    Option("--weight-decay", "grid.weight_decay", "AdamW's weight decay", "X", float, several=True),
    Option("--warmup", "grid.warmup", "warm-up, as a share of the steps", "SHARE", float, several=True,
           replaces=("warmup_steps",)),
    Option("--warmup-steps", "grid.warmup_steps", "warm-up, in steps", "N", int, several=True, replaces=("warmup",)),
    Option("--dropout", "grid.dropout", "the dropout rate", "X", float, several=True),
    Option("--layer-decay", "grid.layer_decay", "a layer's rate as a share of the next one's", "X", float,
           several=True),
    Option("--frozen-layers", "grid.frozen_layers", "how many of the lowest layers are not trained", "N", int,
           several=True),
    Option("--sampling", "grid.sampling", "none, under or over", "NAME", several=True),
    Option("--class-weights", "grid.class_weights", "none or balanced", "NAME", several=True),
    Option("--cleaning", "grid.cleaning", "none, all, or steps joined by +", "STEPS", several=True),
    Option("--template", "grid.template", "with {text}, {text_pair}, {context} or {option}", "TEXT", several=True),

    Option("--epochs", "training.epochs", "passes over train", "N", int, replaces=("steps", "evaluations")),
    Option("--steps", "training.steps", "optimizer steps, in place of epochs", "N", int),
    Option("--evals-per-epoch", "training.evals_per_epoch", "dev evaluations an epoch", "N", int,
           replaces=("evaluations",)),
    Option("--evaluations", "training.evaluations", "dev evaluations in a whole trial", "N", int),
    Option("--max-grad-norm", "training.max_grad_norm", "gradient clipping; 0 turns it off", "X", float),
    Option("--under-ratio", "training.under_ratio", "rows kept of a class, per row of the smallest", "X", float),
    Option("--over-ratio", "training.over_ratio", "the size of small classes, as a share of the largest", "X", float),
    Option("--precision", "training.precision", "auto, fast (bf16 on a CPU that has it), bf16, fp16 or fp32", "NAME"),
    Option("--forward", "training.forward", "auto, packed (no CUDA graphs) or stock", "NAME"),

    Option("--scheduler", "search.scheduler", "asha, or none to stop no trial early", "NAME"),
    Option("--reduction-factor", "search.reduction_factor", "about one trial in N passes each rung", "N", int),
    Option("--searcher", "search.searcher", "grid or optuna", "NAME"),
    Option("--trials", "search.trials", "trials a group, for optuna (default: 20)", "N", int),
    Option("--separate", "search.separate", "grid keys whose values give separate members", "KEY", several=True),
    Option("--first-seed-only", "search.first_seed_only", "search on the first seed; the others take its best setting"),
    Option("--no-weights", "search.keep_weights", "keep members' logits, but not their models", negates=True),
    Option("--time-budget", "search.time_budget", "end after this long, such as 30m or 2h", "TIME"),
    Option("--checkpoint-every", "search.checkpoint_every", "time between checkpoints (default: 3m)", "TIME"),

    Option("--address", "resources.address", "an existing Ray cluster: auto or HOST:PORT", "ADDRESS"),
    Option("--gpus-per-trial", "resources.gpus_per_trial", "1, a fraction, or 0 for CPUs only", "X", float),
    Option("--cpus-per-trial", "resources.cpus_per_trial", "threads for each trial", "N", int),
    Option("--max-concurrent", "resources.max_concurrent", "the most trials at once", "N", int),
)
# fmt: on

OPTIONS = {option.name: option for option in _OPTIONS}
