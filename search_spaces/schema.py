"""Every setting of a search. Its flag, keyword, help and line in the reference all come from its declaration here.

After a change, run `make generate`.
"""

from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from search_spaces import values as v
from search_spaces.settings import grid_setting, setting, settings_of
from search_spaces.values import Count, Numbers, Range, Section, Text, Values


class Grid(Section):
    """The settings that can be searched. Each takes one value or several, and with Optuna a number may be a range."""

    learning_rate: Numbers[v.Positive] | None = grid_setting(
        "--learning-rates", default_text="by the encoder's size", may_change=True, short_name="lr"
    )
    """The learning rate at the end of the warm-up."""
    max_length: Numbers[Annotated[int, Field(ge=4)]] | None = grid_setting(
        "--max-lengths", default_text="256 on a CPU, 512 on a GPU", may_change=True, short_name="len"
    )
    """The most tokens that the model reads at once. Longer texts are cut or read in windows, and shorter ones are
    not padded."""
    windows: Values[v.Windows] | None = grid_setting(
        "--windows", 1, default_text="1, or 16 for long texts if no max length is given", older=1, short_name="win"
    )
    """The most windows of the max length in which a text is read. 1 reads its start, 2 its start and its end, and more
    are spread evenly over it."""
    pooling: Values[Literal["peak", "mean"]] | None = grid_setting("--pooling", "peak", older="peak")
    """How the windows' outputs become the text's. With `peak` one can decide, and with `mean` all count alike."""
    batch_size: Numbers[Count] | None = grid_setting("--batch-size", 16, short_name="bs")
    """The number of rows in a training step."""
    weight_decay: Numbers[v.NonNegative] | None = grid_setting("--weight-decay", 0.01, short_name="wd")
    """The weight decay of AdamW."""
    warmup: Numbers[v.Share] | None = grid_setting("--warmup", 0.1, replaces=("warmup_steps",))
    """The share of the steps over which the learning rate rises from 0."""
    warmup_steps: Numbers[Annotated[int, Field(ge=0)]] | None = grid_setting("--warmup-steps", replaces=("warmup",))
    """The warm-up as a number of steps, in place of a share."""
    cooldown: Numbers[Annotated[float, Field(gt=0, le=1)]] | None = grid_setting("--cooldown", 1.0, older=1.0)
    """The last share of the steps, over which the learning rate falls to 0. Before them it stays at its peak."""
    dropout: Numbers[v.Share] | None = grid_setting("--dropout", default_text="0.1, or 0 if the encoder has none")
    """The rate of every dropout layer of the model."""
    layer_decay: Numbers[Annotated[float, Field(gt=0, le=1)]] | None = grid_setting("--layer-decay", 1.0)
    """Each layer's learning rate, as a share of that of the layer above it."""
    frozen_layers: Numbers[Annotated[int, Field(ge=0, strict=True)]] | None = grid_setting(
        "--frozen-layers", 0, older=0
    )
    """How many of the lowest layers are left untrained."""
    lora_rank: Numbers[Annotated[int, Field(ge=0, le=1024, strict=True)]] | None = grid_setting(
        "--lora-rank", 0, "R", older=0, short_name="lora"
    )
    """Train the layers through LoRA adapters of this rank, which takes less memory. 0 trains their own weights."""
    sampling: Values[Literal["none", "under", "hard", "over"]] | None = grid_setting("--sampling", "none")
    """`under` drops rows of large classes at random, and `hard` drops mostly their easy ones. `over` repeats rows of
    small classes, and `none` keeps train as it is."""
    class_weights: Values[Literal["none", "balanced"]] | None = grid_setting("--class-weights", "none")
    """`balanced` gives each class the same total weight in the loss, and `none` each row."""
    cleaning: Values[v.Cleaning] | None = grid_setting("--cleaning", "none", "STEPS")
    """How the texts are cleaned: `none`, `all`, or steps joined by `+`."""
    template: Values[str] | None = grid_setting("--template", metavar="TEXT", default_text="the task's own")
    """A text into which each row is filled, with `{text}`, `{text_pair}`, `{context}` or `{option}`."""
    loss: Values[str] | None = grid_setting("--loss", default_text="by the kind of task", older="cross-entropy")
    """The loss that training minimises. Only regression has a choice: `squared-error` or `huber`."""
    head: Values[Literal["fresh", "probe", "reuse", "keep"]] | None = grid_setting("--head", "fresh", older="fresh")
    """The output layer starts `fresh`, from random weights, or from a `probe` that is fitted to the frozen encoder.
    `reuse` fits it to the outputs of the checkpoint's own head, such as that of an NLI model. `keep` takes that head as
    it is where it has the task's labels, and is `probe` otherwise."""
    steps: v.One[Count] | None = grid_setting(None)
    """The length of one backbone's trials, in place of the length under `[training]`."""
    evaluations: v.One[Count] | None = grid_setting(None)
    """How often one backbone's trials are scored on dev, in place of the number under `[training]`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.warmup is not None and self.warmup_steps is not None:
            raise ValueError("give warmup (a share of the steps) or warmup_steps, not both")
        for name, values in self.dimensions().items():
            if isinstance(values, Range):
                ends = [
                    int(end) if GRID[name].type is int and end.is_integer() else end
                    for end in (values.low, values.high)
                ]
                try:
                    Grid.model_validate({name: ends})
                except ValueError:
                    raise ValueError(
                        f"the ends of the range, {ends[0]} and {ends[1]}, must be valid values of {name}"
                    ) from None
        return self

    def dimensions(self) -> dict[str, tuple[Any, ...] | Range]:
        return {name: values for name in Grid.model_fields if (values := getattr(self, name)) is not None}


class Backbone(Grid):
    """A pretrained encoder: a Hub name or a folder. Its own grid keys replace those of the space."""

    name: Annotated[Text, Field(min_length=1)]
    seeds: Values[v.Seed] | None = None
    """Its own seeds, in place of those of the space."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str | PurePath) else value


class Probe(Section):
    """A quick member: a linear model on the vectors of an encoder that is not trained."""

    name: Annotated[Text, Field(min_length=1)]
    rows: Count | None = None
    """It learns from a random subset of this many train rows."""
    max_length: Annotated[int, Field(ge=4)] | None = None
    windows: v.Windows | None = None


class Data(Section):
    """Where the rows come from, and how they are read."""

    folder: Text | None = setting("--data", metavar="DIR")
    """A folder with a built-in task's files, to use in place of the download."""
    train: v.OneOrSeveral | None = setting("--train", metavar="FILE")
    """Your training rows: a file, a folder, or the name of a data set on the Hub. Further ones add their rows."""
    dev: Text | None = setting("--dev", metavar="FILE", default_text="held out of train")
    """The rows on which models are compared and chosen."""
    test: Text | None = setting("--test", metavar="FILE")
    """Rows to predict, and to score if they have labels. They take part in no choice."""
    train_labels: Text | None = setting("--train-labels", metavar="FILE")
    """A file with the label of each train row, line by line, if the rows have none."""
    dev_labels: Text | None = setting("--dev-labels", metavar="FILE")
    """The same for dev."""
    test_labels: Text | None = setting("--test-labels", metavar="FILE")
    """The same for test."""
    text: v.TextColumns | None = setting("--text", metavar="COL")
    """The column of the text, or the two columns of a pair. In multiple choice, the context."""
    choices: v.Several[Text] | None = setting("--choices", metavar="COL")
    """The columns of the options in multiple choice, or one column that holds lists of them."""
    features: v.Distinct[Text] | None = setting("--features", metavar="COL", default_text="none")
    """Columns that the models read beside the text: numbers, categories, dates, truth values and further texts. `auto`
    takes all but ids, groups and those that give the label away. With an empty name, their gain is not measured."""
    label: v.OneOrSeveral | None = setting("--label", metavar="COL")
    """The column of the labels, or several columns of 0 and 1, one for each label.
    As in `--text`, a dotted path reaches a nested field."""
    kind: str | None = setting("--kind", default_text="by the labels")
    """The kind of task: `classification`, `multiple-choice`, `multi-label`, `regression` or `tagging`."""
    scale: Literal["auto", "plain", "log"] = setting("--scale", "auto")
    """In regression, whether models learn the numbers or their logarithms. `auto` chooses on dev."""
    label_separator: Annotated[str, Field(min_length=1)] | None = setting(
        "--label-separator", metavar="TEXT", default_text="detected"
    )
    """What stands between the labels of a row that has several."""
    drop_labels: v.Distinct[Text] = setting("--drop-labels", (), "LABEL")
    """Leave out the rows with these labels, such as `-1`. An empty one stands for rows without a label."""
    keep_labels: v.Distinct[Text] = setting("--keep-labels", (), "LABEL")
    """Labels such as `-` that are real classes, and no marks for a missing label."""
    tag_names: v.Distinct[Text] = setting("--tag-names", (), "TAG")
    """The names of tags that are written as numbers, in order from 0."""
    offsets: Literal["characters", "utf-16", "utf-8", "inclusive", "words"] | None = setting(
        "--offsets", default_text="detected"
    )
    """What the offsets of spans count. `inclusive` is characters with the end included."""
    id: Text | None = setting("--id", metavar="COL")
    """The column of the rows' ids. Without one, or with an empty name, rows are numbered from 0."""
    group: Text | None = setting("--group", metavar="COL", default_text="found by a test")
    """The column of a customer, an author or a thread, whose rows stay on one side of every split. With an empty name,
    none is looked for."""
    time: Text | None = setting("--time", metavar="COL", default_text="found by a test")
    """The column of dates. The latest rows are held out as dev, and the final models learn from them too. With an
    empty name, none is looked for."""
    split: Text | None = setting("--split", metavar="COL", default_text="found by its cells")
    """The column that says which rows are train, dev and test. With an empty name, none is looked for."""
    allow_label_in_text: bool = setting("--allow-label-in-text", False)
    """Train even if the texts or the named features give their labels away, since new rows will do so too."""
    header: bool = setting("--no-header", True)
    """The first row is data, and columns are named by their position, from 0."""
    encoding: str | None = setting("--encoding", default_text="detected")
    """The encoding of text files, such as `cp1250`."""
    separator: str | None = setting("--separator", metavar="CHAR", default_text="detected")
    """The character between the cells of a row, or `tab`."""
    label_base: Literal[0, 1] | None = setting("--label-base")
    """Whether the labels of multiple choice count the options from 0 or from 1."""
    positive: Text | None = setting("--positive", metavar="LABEL")
    """Which of two classes is the positive one, for F1."""
    dev_share: Annotated[float, Field(gt=0, lt=1)] | None = setting("--dev-share", default_text="by the size of train")
    """The share of train to hold out as dev, when no dev rows are given."""
    folds: Annotated[int, Field(gt=0, le=20)] | None = setting(
        "--folds", metavar="K", default_text="5 on few rows, in an automatic search"
    )
    """In place of a dev split, cut train into this many folds. Each is scored by a model that was trained on the
    others. 1 means no folds."""
    max_train: Annotated[int, Field(ge=2)] | None = setting("--max-train")
    """Train on a random subset of at most this many rows."""
    max_eval: Annotated[int, Field(ge=2)] | None = setting("--max-eval")
    """Score random subsets of dev and test, of at most this many rows each."""
    seed: Annotated[int, Field(ge=0)] = setting("--data-seed", 0)
    """The seed that picks the held-out rows and the subsets."""

    @property
    def label_columns(self) -> tuple[str, ...]:
        return (self.label,) if isinstance(self.label, str) else self.label or ()

    @property
    def train_files(self) -> tuple[str, ...]:
        return (self.train,) if isinstance(self.train, str) else self.train or ()


class Training(Section):
    """The settings that all trials share."""

    epochs: Count = setting("--epochs", 3, replaces=("steps", "evaluations"))
    """How many times a trial passes over train."""
    steps: Count | None = setting("--steps")
    """The length of a trial in optimizer steps, in place of epochs."""
    evals_per_epoch: Count = setting("--evals-per-epoch", 2, replaces=("evaluations",))
    """How many times in each epoch a trial is scored on dev."""
    evaluations: Count | None = setting("--evaluations", default_text="10 with --steps")
    """How many times in all a trial is scored on dev, in place of a number for each epoch."""
    sample_dev: bool = setting("--sample-dev", False, may_change=True)
    """Score only 400 dev rows at each evaluation but a trial's last. Those serve to prune, and only the last can become
    a member. An automatic search does so."""
    max_grad_norm: v.NonNegative = setting("--max-grad-norm", 1.0)
    """The gradient is clipped to this norm. 0 turns clipping off."""
    adam_epsilon: v.Positive = setting(None, 1e-8)
    """The epsilon of AdamW."""
    selective_backprop: v.NonNegative = setting("--selective-backprop", 0.0, "LOSS", older=0.0)
    """On a CPU, save time on rows that the model has learnt: one whose loss is or last was below this, such as 0.25, is
    trained on only by chance, and then counts for more. 0 trains on every row."""
    under_ratio: v.Positive = setting("--under-ratio", 1.0)
    """With the sampling `under` or `hard`, how many rows a class keeps for each row of the smallest."""
    over_ratio: v.Positive = setting("--over-ratio", 1.0)
    """In oversampling, the size to which small classes grow, as a share of the largest."""
    precision: Literal["auto", "fast", "bf16", "fp16", "fp32"] = setting("--precision", "auto")
    """`bf16`, `fp16` or `fp32`. `auto` and `fast` use 16 bits where the device has them, but on a CPU `auto` does so
    only in training."""
    int8: bool = setting("--int8", False, older=False)
    """Train large encoders faster, with 8-bit products, on a CPU that has AVX-512 VNNI and would use float32. Scoring
    and the weights stay in float32."""
    forward: Literal["auto", "stock", "packed"] = setting("--forward", "auto", may_change=True)
    """Which code runs the model. `stock` is transformers' own. `packed` is ours, which skips the padding and gives
    the same results. `auto` is `packed`, sped up on a GPU by CUDA graphs."""

    @property
    def evaluation_count(self) -> int:
        """How often a trial that runs to its end is scored on dev."""
        return self.evaluations or (10 if self.steps else self.epochs * self.evals_per_epoch)


class Search(Section):
    """How trials are chosen and stopped."""

    scheduler: Literal["asha", "none"] = setting("--scheduler", "asha")
    """`asha` stops weak trials early, and `none` trains every trial to its end."""
    reduction_factor: Annotated[int, Field(ge=2)] = setting("--reduction-factor", 3)
    """Each time that ASHA compares trials, about one in this many goes on."""
    searcher: Literal["grid", "optuna"] = setting("--searcher", "grid")
    """`grid` tries every combination of the grid's values, and `optuna` samples from them."""
    trials: Count | None = setting("--trials", default_text="20", may_change=True)
    """How many trials Optuna samples for each backbone and seed."""
    likeliest_first: bool = setting(None, True, may_change=True)
    """Try the learning rates in the order in which they are listed, and not the likeliest first."""
    separate: v.Distinct[str] = setting("--separate", (), "KEY")
    """Keys of the grid whose values do not compete: the best model is kept for each of them."""
    first_seed_only: bool = setting("--first-seed-only", False, may_change=True)
    """Search with the first seed only, and train the other seeds with its best setting."""
    keep_weights: bool = setting("--no-weights", True)
    """Keep the logits of the best models, but not their weights. The run can be fitted, but cannot predict."""
    quick_members: bool = setting("--quick-members", False, may_change=True)
    """Also fit an n-gram model, and a probe on each backbone. An automatic search always does."""
    refit: bool = setting("--refit", False, may_change=True)
    """At the end, train each member again on train and dev together. Those models answer test and new rows."""
    time_budget: v.Duration | None = setting("--time-budget", metavar="TIME", may_change=True)
    """End the search after this long, such as `30m` or `1h30m`. An automatic search makes its plan to fit."""
    checkpoint_every: v.Duration = setting("--checkpoint-every", 180.0, "TIME", default_text="3m", may_change=True)
    """How often a running trial is saved, so that an interrupted search can go on from there."""
    track: v.Distinct[Literal["mlflow", "wandb"]] = setting("--track", (), may_change=True)
    """Send the settings, curves and results to `mlflow`, `wandb` or both. `fit` and `report` then add theirs."""


class Resources(Section):
    """Where trials run. What is left out is decided from the hardware."""

    address: str | None = setting("--address", metavar="ADDRESS")
    """The Ray cluster to join: `auto` or `HOST:PORT`. Without it, the search starts a private Ray."""
    gpus_per_trial: v.NonNegative | None = setting("--gpus-per-trial", default_text="0.25 to 1, by the memory")
    """A fraction lets trials share a card, 2 or more train each trial data-parallel, and 0 trains on CPUs."""
    cpus_per_trial: Count | None = setting("--cpus-per-trial")
    """The number of threads of each trial."""
    max_concurrent: Count | None = setting("--max-concurrent")
    """The most trials that run at once."""
    wait_for_nodes: v.Duration | None = setting(
        "--wait-for-nodes", metavar="TIME", default_text="10m if the cluster is empty or has grown, else 1m"
    )
    """How long to wait for a cluster that has no node on which a trial fits, as while it scales up."""


class Space(Section):
    """A task, and what to search on it."""

    description: str = setting(None, "")
    """A line that the plan shows."""
    task: str | None = setting("--task")
    """A built-in task: `demo`, `comve-a`, `comve-b` or `counterfactual`. Leave it out for your own files."""
    metric: str | None = setting("--metric", default_text="by the labels")
    """What the search optimises: for classes `accuracy`, `f1`, `macro-f1`, `mcc`, `roc-auc` or `log-loss`; for several
    labels `micro-f1`, `macro-f1` or `map`; for numbers `rmse`, `mae`, `pearson` or `spearman`; for tags `entity-f1`."""
    from_run: Annotated[Text, Field(min_length=1)] | None = setting("--from", metavar="RUN")
    """An older run to start from. Its rows keep their side of the split, and the members that had weight in its
    ensemble are continued on the new rows. In Python the keyword is `from_run`."""
    backbones: v.Several[Backbone] = setting("--backbones", (), "MODEL", default_text="chosen by the search")
    """The pretrained encoders to fine-tune, as folders or Hub names. `NAME@REVISION` picks a branch, tag or commit."""
    candidates: v.Distinct[Text] = setting("--candidates", (), "MODEL", default_text="a built-in shortlist")
    """The encoders among which an automatic search chooses, as Hub names or folders."""
    probes: v.Several[Probe] | None = setting(None)
    """With quick members, the encoders to probe in place of the backbones, as tables of `name`, `rows`,
    `max_length` and `windows`. A space with probes and no backbones fine-tunes nothing."""
    ngram_rows: Count | None = setting(None, default_text="all")
    """With quick members, how many train rows the n-gram model learns from."""
    seeds: Values[v.Seed] = setting("--seeds", (1,), default_text="1")
    """The random seeds. The best model is kept for each backbone and seed."""
    data: Data = Data()
    grid: Grid = Grid()
    training: Training = Training()
    search: Search = Search()
    resources: Resources = Resources()

    @property
    def named_choices(self) -> list[str]:
        """What the user has named of the choices that an automatic search would make. With none, the search is one."""
        left_alone = {"time_budget", "checkpoint_every", "keep_weights", "quick_members", "refit", "track"}
        lengths = {"epochs", "steps", "evals_per_epoch", "evaluations"}
        named = ["backbones"] if self.backbones else []
        named += sorted(self.model_fields_set & {"seeds", "probes", "ngram_rows"})
        named += self.grid.dimensions()
        named += sorted(self.training.model_fields_set & lengths)
        named += sorted(self.search.model_fields_set - left_alone)
        return named

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [backbone.name for backbone in self.backbones]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"the backbone {name} is named twice; use seeds to train it more than once")
        for name in self.search.separate:
            if name not in Grid.model_fields:
                raise ValueError(
                    f"search.separate names {name!r}; use keys of the grid: {', '.join(Grid.model_fields)}"
                )
        for grid in (self.grid, *self.backbones):
            for name, values in grid.dimensions().items():
                if isinstance(values, Range) and name in self.search.separate:
                    raise ValueError(f"search.separate needs a list of values for {name}, not a range")
                if isinstance(values, Range) and self.search.searcher == "grid":
                    raise ValueError(f"{name} is a range, which a grid cannot list; give values, or --searcher optuna")
        return self


SECTIONS: dict[str, type[Section]] = {
    name: type(field.default) for name, field in Space.model_fields.items() if isinstance(field.default, Section)
}
SETTINGS = {"": settings_of(Space)} | {name: settings_of(section, name) for name, section in SECTIONS.items()}
"""By section and key."""
GRID = SETTINGS["grid"]
OPTIONS = {each.keyword: each for section in SETTINGS.values() for each in section.values() if each.flag}
"""The settings that have a flag, by their keyword."""
TUNING_OPTIONS = {
    name: each
    for name, each in OPTIONS.items()
    if each.path[0] in ("grid", "training", "search", "resources", "seeds")
    and name not in ("quick_members", "refit", "no_weights", "separate")
}
"""Those that suit any one encoder on any rows, as in distillation."""


def with_older_values(section: str, stored: dict[str, Any]) -> dict[str, Any]:
    """A section as a run stored it, with the settings that did not exist then."""
    newer = {key: each.older for key, each in SETTINGS[section].items() if each.older is not None}
    return stored | {key: value for key, value in newer.items() if key not in stored}
