"""The keywords of a search. `make generate` writes this file from `schema`: change a setting there."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from almen_runtime.keywords import Name, OneOrMore, Rows
from almen_runtime.paths import Place


class TuningOptions(TypedDict, total=False):
    """How models are searched for and trained, and where. A keyword that is None counts as left out."""

    seeds: OneOrMore[int] | None
    """The random seeds. The best model is kept for each backbone and seed. Default: 1."""
    learning_rates: OneOrMore[float] | Mapping[str, float] | None
    """The learning rate at the end of the warm-up. Default: by the encoder's size."""
    max_lengths: OneOrMore[int] | Mapping[str, float] | None
    """The most tokens that the model reads at once. Longer texts are cut or read in windows, and shorter ones are not
    padded. Default: 256 on a CPU, 512 on a GPU."""
    windows: OneOrMore[int] | None
    """The most windows of the max length in which a text is read. 1 reads its start, 2 its start and its end, and more
    are spread evenly over it. Default: 1, or 16 for long texts if no max length is given."""
    pooling: OneOrMore[Literal["peak", "mean"]] | None
    """How the windows' outputs become the text's. With `peak` one can decide, and with `mean` all count alike. Default:
    peak."""
    batch_size: OneOrMore[int] | Mapping[str, float] | None
    """The number of rows in a training step. Default: 16."""
    weight_decay: OneOrMore[float] | Mapping[str, float] | None
    """The weight decay of AdamW. Default: 0.01."""
    warmup: OneOrMore[float] | Mapping[str, float] | None
    """The share of the steps over which the learning rate rises from 0. Default: 0.1."""
    warmup_steps: OneOrMore[int] | Mapping[str, float] | None
    """The warm-up as a number of steps, in place of a share."""
    cooldown: OneOrMore[float] | Mapping[str, float] | None
    """The last share of the steps, over which the learning rate falls to 0. Before them it stays at its peak. Default:
    1.0."""
    dropout: OneOrMore[float] | Mapping[str, float] | None
    """The rate of every dropout layer of the model. Default: 0.1, or 0 if the encoder has none."""
    layer_decay: OneOrMore[float] | Mapping[str, float] | None
    """Each layer's learning rate, as a share of that of the layer above it. Default: 1.0."""
    frozen_layers: OneOrMore[int] | Mapping[str, float] | None
    """How many of the lowest layers are left untrained. Default: 0."""
    lora_rank: OneOrMore[int] | Mapping[str, float] | None
    """Train the layers through LoRA adapters of this rank, which takes less memory. 0 trains their own weights.
    Default: 0."""
    sampling: OneOrMore[Literal["none", "under", "hard", "over"]] | None
    """`under` drops rows of large classes at random, and `hard` drops mostly their easy ones. `over` repeats rows of
    small classes, and `none` keeps train as it is. Default: none."""
    class_weights: OneOrMore[Literal["none", "balanced"]] | None
    """`balanced` gives each class the same total weight in the loss, and `none` each row. Default: none."""
    cleaning: OneOrMore[str] | None
    """How the texts are cleaned: `none`, `all`, or steps joined by `+`. Default: none."""
    template: OneOrMore[str] | None
    """A text into which each row is filled, with `{text}`, `{text_pair}`, `{context}` or `{option}`. Default: the
    task's own."""
    loss: OneOrMore[str] | None
    """The loss that training minimises. Only regression has a choice: `squared-error` or `huber`. Default: by the kind
    of task."""
    head: OneOrMore[Literal["fresh", "probe", "reuse", "keep"]] | None
    """The output layer starts `fresh`, from random weights, or from a `probe` that is fitted to the frozen encoder.
    `reuse` fits it to the outputs of the checkpoint's own head, such as that of an NLI model. `keep` takes that head as
    it is where it has the task's labels, and is `probe` otherwise. Default: fresh."""
    epochs: int | None
    """How many times a trial passes over train. Default: 3."""
    steps: int | None
    """The length of a trial in optimizer steps, in place of epochs."""
    evals_per_epoch: int | None
    """How many times in each epoch a trial is scored on dev. Default: 2."""
    evaluations: int | None
    """How many times in all a trial is scored on dev, in place of a number for each epoch. Default: 10 with --steps."""
    sample_dev: bool | None
    """Score only 400 dev rows at each evaluation but a trial's last. Those serve to prune, and only the last can become
    a member. An automatic search does so."""
    max_grad_norm: float | None
    """The gradient is clipped to this norm. 0 turns clipping off. Default: 1.0."""
    selective_backprop: float | None
    """On a CPU, save time on rows that the model has learnt: one whose loss is or last was below this, such as 0.25, is
    trained on only by chance, and then counts for more. 0 trains on every row. Default: 0.0."""
    under_ratio: float | None
    """With the sampling `under` or `hard`, how many rows a class keeps for each row of the smallest. Default: 1.0."""
    over_ratio: float | None
    """In oversampling, the size to which small classes grow, as a share of the largest. Default: 1.0."""
    precision: Literal["auto", "fast", "bf16", "fp16", "fp32"] | None
    """`bf16`, `fp16` or `fp32`. `auto` and `fast` use 16 bits where the device has them, but on a CPU `auto` does so
    only in training. Default: auto."""
    int8: bool | None
    """Train large encoders faster, with 8-bit products, on a CPU that has AVX-512 VNNI and would use float32. Scoring
    and the weights stay in float32."""
    forward: Literal["auto", "stock", "packed"] | None
    """Which code runs the model. `stock` is transformers' own. `packed` is ours, which skips the padding and gives the
    same results. `auto` is `packed`, sped up on a GPU by CUDA graphs. Default: auto."""
    scheduler: Literal["asha", "none"] | None
    """`asha` stops weak trials early, and `none` trains every trial to its end. Default: asha."""
    reduction_factor: int | None
    """Each time that ASHA compares trials, about one in this many goes on. Default: 3."""
    searcher: Literal["grid", "optuna"] | None
    """`grid` tries every combination of the grid's values, and `optuna` samples from them. Default: grid."""
    trials: int | None
    """How many trials Optuna samples for each backbone and seed. Default: 20."""
    first_seed_only: bool | None
    """Search with the first seed only, and train the other seeds with its best setting."""
    time_budget: str | float | None
    """End the search after this long, such as `30m` or `1h30m`. An automatic search makes its plan to fit."""
    checkpoint_every: str | float | None
    """How often a running trial is saved, so that an interrupted search can go on from there. Default: 3m."""
    track: OneOrMore[Literal["mlflow", "wandb"]] | None
    """Send the settings, curves and results to `mlflow`, `wandb` or both. `fit` and `report` then add theirs."""
    address: str | None
    """The Ray cluster to join: `auto` or `HOST:PORT`. Without it, the search starts a private Ray."""
    gpus_per_trial: float | None
    """A fraction lets trials share a card, 2 or more train each trial data-parallel, and 0 trains on CPUs. Default:
    0.25 to 1, by the memory."""
    cpus_per_trial: int | None
    """The number of threads of each trial."""
    max_concurrent: int | None
    """The most trials that run at once."""
    wait_for_nodes: str | float | None
    """How long to wait for a cluster that has no node on which a trial fits, as while it scales up. Default: 10m if the
    cluster is empty or has grown, else 1m."""


class SearchOptions(TuningOptions, total=False):
    """Every flag of a search: the rows, the encoders and what is kept, besides the `TuningOptions`."""

    task: str | None
    """A built-in task: `demo`, `comve-a`, `comve-b` or `counterfactual`. Leave it out for your own files."""
    metric: str | None
    """What the search optimises: for classes `accuracy`, `f1`, `macro-f1`, `mcc`, `roc-auc` or `log-loss`; for several
    labels `micro-f1`, `macro-f1` or `map`; for numbers `rmse`, `mae`, `pearson` or `spearman`; for tags `entity-f1`.
    Default: by the labels."""
    from_run: Place | None
    """An older run to start from. Its rows keep their side of the split, and the members that had weight in its
    ensemble are continued on the new rows. In Python the keyword is `from_run`."""
    backbones: OneOrMore[Place | Mapping[str, Any]] | None
    """The pretrained encoders to fine-tune, as folders or Hub names. `NAME@REVISION` picks a branch, tag or commit.
    Default: chosen by the search."""
    candidates: OneOrMore[Place] | None
    """The encoders among which an automatic search chooses, as Hub names or folders. Default: a built-in shortlist."""
    data: Place | None
    """A folder with a built-in task's files, to use in place of the download."""
    train: Rows | None
    """Your training rows: a file, a folder, or the name of a data set on the Hub. Further ones add their rows."""
    dev: Rows | None
    """The rows on which models are compared and chosen. Default: held out of train."""
    test: Rows | None
    """Rows to predict, and to score if they have labels. They take part in no choice."""
    train_labels: Place | None
    """A file with the label of each train row, line by line, if the rows have none."""
    dev_labels: Place | None
    """The same for dev."""
    test_labels: Place | None
    """The same for test."""
    text: OneOrMore[Name] | None
    """The column of the text, or the two columns of a pair. In multiple choice, the context."""
    choices: OneOrMore[Name] | None
    """The columns of the options in multiple choice, or one column that holds lists of them."""
    features: OneOrMore[Name] | None
    """Columns that the models read beside the text: numbers, categories, dates, truth values and further texts. `auto`
    takes all but ids, groups and those that give the label away. With an empty name, their gain is not measured.
    Default: none."""
    label: OneOrMore[Name] | None
    """The column of the labels, or several columns of 0 and 1, one for each label. As in `--text`, a dotted path
    reaches a nested field."""
    kind: str | None
    """The kind of task: `classification`, `multiple-choice`, `multi-label`, `regression` or `tagging`. Default: by the
    labels."""
    scale: Literal["auto", "plain", "log"] | None
    """In regression, whether models learn the numbers or their logarithms. `auto` chooses on dev. Default: auto."""
    label_separator: str | None
    """What stands between the labels of a row that has several. Default: detected."""
    drop_labels: OneOrMore[Name] | None
    """Leave out the rows with these labels, such as `-1`. An empty one stands for rows without a label."""
    keep_labels: OneOrMore[Name] | None
    """Labels such as `-` that are real classes, and no marks for a missing label."""
    tag_names: OneOrMore[str] | None
    """The names of tags that are written as numbers, in order from 0."""
    offsets: Literal["characters", "utf-16", "utf-8", "inclusive", "words"] | None
    """What the offsets of spans count. `inclusive` is characters with the end included. Default: detected."""
    id: Name | None
    """The column of the rows' ids. Without one, or with an empty name, rows are numbered from 0."""
    group: Name | None
    """The column of a customer, an author or a thread, whose rows stay on one side of every split. With an empty name,
    none is looked for. Default: found by a test."""
    time: Name | None
    """The column of dates. The latest rows are held out as dev, and the final models learn from them too. With an empty
    name, none is looked for. Default: found by a test."""
    split: Name | None
    """The column that says which rows are train, dev and test. With an empty name, none is looked for. Default: found
    by its cells."""
    allow_label_in_text: bool | None
    """Train even if the texts or the named features give their labels away, since new rows will do so too."""
    no_header: bool | None
    """The first row is data, and columns are named by their position, from 0."""
    encoding: str | None
    """The encoding of text files, such as `cp1250`. Default: detected."""
    separator: str | None
    """The character between the cells of a row, or `tab`. Default: detected."""
    label_base: Literal[0, 1] | None
    """Whether the labels of multiple choice count the options from 0 or from 1."""
    positive: Name | None
    """Which of two classes is the positive one, for F1."""
    dev_share: float | None
    """The share of train to hold out as dev, when no dev rows are given. Default: by the size of train."""
    folds: int | None
    """In place of a dev split, cut train into this many folds. Each is scored by a model that was trained on the
    others. 1 means no folds. Default: 5 on few rows, in an automatic search."""
    max_train: int | None
    """Train on a random subset of at most this many rows."""
    max_eval: int | None
    """Score random subsets of dev and test, of at most this many rows each."""
    data_seed: int | None
    """The seed that picks the held-out rows and the subsets. Default: 0."""
    separate: OneOrMore[str] | None
    """Keys of the grid whose values do not compete: the best model is kept for each of them."""
    no_weights: bool | None
    """Keep the logits of the best models, but not their weights. The run can be fitted, but cannot predict."""
    quick_members: bool | None
    """Also fit an n-gram model, and a probe on each backbone. An automatic search always does."""
    refit: bool | None
    """At the end, train each member again on train and dev together. Those models answer test and new rows."""
