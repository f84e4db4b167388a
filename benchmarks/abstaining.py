"""What `fit --min-precision` gives on Banking77 when a sixth of the rows are of held-out classes or from Reddit.

Each search has quick members only, and is kept in `--work` for the next call. With `--kinds`, it measures label sets on
GoEmotions and entities on WNUT-17 instead.
"""

import argparse
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import SMALL_BACKBONE
from benchmarks.quality_sets import SETS

TARGET, SHARE, OTHER_ROWS, EXAMPLES = 0.95, 1 / 6, 1000, 200
KINDS_ROWS = 4000
QUICK = {"probes": [{"name": SMALL_BACKBONE}], "search": {"quick_members": True}}


def quiet(message):
    pass


def searched(folder, **rows):
    from tune_almen.search import search

    return folder if folder.exists() else search(QUICK, out=folder, notify=quiet, **rows).folder


def fitted(run, name, min_precision=TARGET, **options):
    from ensemble.fit import fit

    out = run.with_name(f"{run.name}-fit-{name}")
    return fit(run, out=out, min_precision=min_precision, skip=["de", "greedy"], repeats=1, notify=quiet, **options)


def figures(kept, is_right, predictions):
    """`kept` says which rows are answered: of the known classes, of the others, and from Reddit."""
    known, near, far = (each.mean() for each in kept)
    by_class, precision = pd.Series(is_right[kept[0]]).groupby(predictions[kept[0]]).mean(), is_right[kept[0]].mean()
    with_near, with_far = (precision * known / (known + each * SHARE / (1 - SHARE)) for each in (near, far))
    shares = {"answered": known, "precision": precision, "classes short": (by_class < TARGET).mean()}
    shares |= {"other classes": near, "with them": with_near, "Reddit": far, "with it": with_far}
    return {name: 100 * share for name, share in shares.items()}


def without_vectors(run):
    """As a run whose ensemble has no probe, or an older one, measures novelty."""
    if not (copy := run.with_name(f"{run.name}-words")).exists():
        shutil.copytree(run, copy, ignore=shutil.ignore_patterns("vectors.npz"), copy_function=os.link)
    return copy


def banking(data, work, classes, seed):
    from almen_runtime.answers.novelty import word_vectors
    from almen_runtime.prediction.inputs import read_inputs
    from ensemble.predict import Predictor

    train, test = SETS["banking77"].read(data).values()
    names = np.random.default_rng(seed).choice(np.unique(train["label"]), classes, replace=False)
    run = searched(work / f"banking-{classes}-{seed}", train=train[train["label"].isin(names)])
    examples = train[~train["label"].isin(names)].sample(EXAMPLES, random_state=0)[["text"]]
    fits = {
        "default": fitted(run, "default"),
        "examples": fitted(run, "examples", out_of_scope=examples),
        "share 0.01": fitted(run, "small", out_of_scope_share=0.01),
        "share 0": fitted(run, "none", out_of_scope_share=0),
        "words": fitted(without_vectors(run), "default"),
    }
    predictor = Predictor.load(fits["default"], notify=quiet)  # They all have the same weights.
    task, form, is_known = predictor.task, predictor.form, test["label"].isin(names)
    others = test[~is_known], SETS["goemotions"].read(data)["test"]
    tables = (test[is_known], *(rows.sample(frac=1, random_state=0)[:OTHER_ROWS] for rows in others))
    splits = [read_inputs(list(rows["text"]), task)[1] for rows in tables]
    answers, words = list(map(predictor.answers, splits)), fits["words"].read_novelty()
    by_words = [form.with_novelty(own, words.of(word_vectors(rows))) for own, rows in zip(answers, splits, strict=True)]
    predictions, confidences = answers[0].predictions, list(map(form.confidence, answers))
    is_right = np.array(task.labels)[predictions] == tables[0]["label"].to_numpy()
    found = {"every row": figures([each >= 0 for each in confidences], is_right, predictions)}
    for name, ensemble in fits.items():
        promise, own = ensemble.abstention, by_words if name == "words" else answers
        kept = [~promise.rule.abstains(form, task, each) for each in own]
        alone = [each >= np.quantile(confidences[0], 1 - kept[0].mean()) for each in confidences]
        found[name] = figures(kept, is_right, predictions) | {"foretold": 100 * promise.dev.share}
        found[name] |= {"others by confidence": 100 * alone[1].mean(), "Reddit by confidence": 100 * alone[2].mean()}
        if name in ("default", "words"):
            known, near, far = (each.novelty for each in own)
            files = [known, *(np.append(known, each[: len(known) // 5]) for each in (near, far))]
            drifts = [(round(each.far_share, 2), each.has_drifted) for each in map(ensemble.novelty.drift, files)]
            print(f"Drift by {name}, of known classes, with a sixth of others, and of Reddit: {drifts}")
    print(f"{classes} classes, seed {seed}, {fits['default'].scored_rows['dev']:,} dev rows")
    print(pd.DataFrame(found).T.round(1).to_string(), flush=True)
    return pd.DataFrame(found).T


def other_kinds(data, work):
    from almen_runtime.errors import InputError

    for name in ("goemotions", "wnut17"):
        run = searched(work / name, **{split: rows[:KINDS_ROWS] for split, rows in SETS[name].read(data).items()})
        for target in (0.7, 0.8, 0.9):
            try:
                promise = fitted(run, "rule", min_precision=target).abstention
            except InputError as refusal:
                print(f"{name} at {target}: {refusal}")
            else:
                shown = promise.test.model_dump(exclude={"classes"})
                print(f"{name} at {target}: {promise.dev.share:.1%} foretold, and on test {shown}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TUNE_ALMEN_OFFICIAL_DATA"))
    parser.add_argument("--work", type=Path, default=Path("runs/abstaining"))
    parser.add_argument("--classes", type=int, nargs="+", default=[64, 20])
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101])
    parser.add_argument("--kinds", action="store_true")
    flags = parser.parse_args()
    if flags.kinds:
        other_kinds(flags.data, flags.work)
        return
    for classes in flags.classes:
        tables = [banking(flags.data, flags.work, classes, seed) for seed in flags.seeds]
        print(f"The means for {classes} classes\n{(sum(tables) / len(tables)).round(1).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
