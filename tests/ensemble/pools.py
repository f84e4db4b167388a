"""Simulated members with correlated errors, and runs that hold them."""

from dataclasses import replace

import numpy as np

from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from ensemble.fit import fit
from ensemble.methods.calibration import Objective
from ensemble.methods.sample import Sample
from search_spaces.schema import Space
from tune_almen.metrics import METRICS
from tune_almen.store.members import Logits, Member, MemberInfo
from tune_almen.store.run import Run
from tune_almen.store.writer import RunWriter

REVIEWS = TaskInfo(
    "custom",
    "classification",
    ("neg", "pos"),
    "accuracy",
    1,
    text_columns=("text",),
    label_column="label",
    id_column="id",
)
RARE = replace(REVIEWS, metric="f1")
TOPICS = replace(REVIEWS, labels=("cat", "dog", "fish"), positive=None)
QUIZ = TaskInfo(
    "custom",
    "choice",
    ("A", "B", "C"),
    "accuracy",
    text_columns=("question",),
    choice_columns=("a", "b", "c"),
    label_column="label",
    id_column="id",
)


def simulate(skills, rows=200, classes=2, *, seed=0, shares=None, ragged=False):
    """Logits (members, rows, classes) and labels. Members share each row's difficulty, and differ in scale."""
    random = np.random.default_rng(seed)
    labels = random.choice(classes, rows, p=shares)
    truth = np.eye(classes)[labels]
    shared = random.normal(size=(rows, classes))
    logits = np.array(
        [
            random.uniform(0.7, 2) * (skill * truth + 0.75 * shared + 0.66 * random.normal(size=(rows, classes)))
            for skill in skills
        ]
    )
    if ragged:
        logits[:, (random.random(rows) < 0.4) & (labels < classes - 1), -1] = -np.inf
    return logits.astype(np.float32).astype(float), labels


def sample_of(logits, labels, metric="accuracy"):
    return Sample(logits, labels, Objective(METRICS[metric], 1 if logits.shape[-1] == 2 else None))


def start_run(folder, task, splits, **record):
    fingerprints = {name: split.fingerprint for name, split in splits.items()}
    record = {
        "task": task.to_json(),
        "fingerprints": fingerprints,
        "rows": {name: len(split) for name, split in splits.items()},
        "finished": True,
        "space": Space().model_dump(mode="json", exclude_none=True),
        "seconds": 0.0,
        "gpu_defaults": False,
        "data_checks": None,
        **{key: {} for key in ("label_fingerprints", "backbones", "rungs")},
        **record,
    }
    return RunWriter(folder, record, splits).run


def add_member(run, name, logits, *, setting=None, separate=None, step=10, seed=1):
    """`logits` maps "dev", and perhaps "test", to an array."""
    setting = {"max_length": 32, "cleaning": "none", **(setting or {})}
    fingerprints = run.record["fingerprints"]
    info = MemberInfo(name, "tiny", seed, f"{name}-1", setting, step, 0.5, 0.7, run.task, fingerprints, separate or {})
    member = Member(run.folder / "members" / name, info)
    member.write_info()
    for split, values in logits.items():
        rows = run.split(split)
        member.write_logits(split, Logits(rows.ids, rows.labels, values))
    return member


def store_run(folder, task, logits, labels, *, word="row", test_labels=True, **record) -> Run:
    """The first half of the rows is dev, and the rest is test. As in ComVE, the two share their ids."""
    half = len(labels) // 2
    parts = {"dev": slice(half), "test": slice(half, 2 * half)}
    splits = {
        name: Split(
            [f"r{row}" for row in range(half)],
            [(f"{word} {name} {row}",) for row in range(half)],
            [("x", "y", "z")[:count] for count in np.isfinite(logits[0, part]).sum(axis=1)]
            if task.kind == "choice"
            else None,
            labels[part] if name == "dev" or test_labels else None,
        )
        for name, part in parts.items()
    }
    run = start_run(folder, task, splits, **record)
    for index, values in enumerate(logits):
        add_member(run, f"m{index}", {name: values[part] for name, part in parts.items()})
    return run


def simulated_run(folder, task=REVIEWS, skills=(1.8, 1.6, 1.5), rows=240, **record):
    logits, labels = simulate(skills, rows, len(task.labels), ragged=task.kind == "choice")
    return store_run(folder, task, logits, labels, **record)


def quick_fit(*runs, **flags):
    """A whole fit with the fewest folds, and the lines that it said."""
    said = []
    return fit(*runs, **{"folds": 2, "repeats": 1, "skip": ["de"], "notify": said.append, **flags}), "\n".join(said)
