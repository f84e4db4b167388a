"""What `fit --min-precision` gives on Banking77 when a sixth of the rows are of held-out classes or from Reddit.

Each search has quick members only, and is kept in `--work` for the next call. With `--kinds`, it measures label sets on
GoEmotions and entities on WNUT-17 instead.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.commands import SMALL_BACKBONE
from benchmarks.quality_sets import SETS

TARGET, SHARE, REDDIT_ROWS, EXAMPLES = 0.95, 1 / 6, 1000, 200
QUICK = {"probes": [{"name": SMALL_BACKBONE}], "search": {"quick_members": True}}


def quiet(message):
    pass


def searched(folder, **rows):
    from tune_almen.search import search

    return folder if folder.exists() else search(QUICK, out=folder, notify=quiet, **rows).folder


def fitted(run, name, **options):
    from ensemble.fit import fit

    return fit(run, out=run.with_name(f"{run.name}-{name}"), method="stack", skip=["de"], notify=quiet, **options)


def line(name, kept, is_right):
    """`kept` says which rows are answered: of the known classes, of the others, and from Reddit."""
    known, near, far = (each.mean() for each in kept)
    precision = is_right[kept[0]].mean()
    mixed = [precision * known / (known + each * SHARE / (1 - SHARE)) for each in (near, far)]
    print(
        f"| {name} | " + " | ".join(f"{100 * each:.1f}" for each in (known, precision, near, mixed[0], far, mixed[1]))
    )


def banking(data, work, classes, seed):
    from almen_runtime.prediction.inputs import read_inputs
    from ensemble.predict import Predictor

    train, test = SETS["banking77"].read(data).values()
    names = np.random.default_rng(seed).choice(np.unique(train["label"]), classes, replace=False)
    is_known, others = test["label"].isin(names), train[~train["label"].isin(names)]
    run = searched(work / f"banking-{classes}-{seed}", train=train[train["label"].isin(names)])
    rules = {
        "The rule": fitted(run, "rule", min_precision=TARGET),
        "With examples": fitted(
            run, "examples", min_precision=TARGET, out_of_scope=others.sample(EXAMPLES, random_state=0)[["text"]]
        ),
        "With no room": fitted(run, "no-room", min_precision=TARGET, out_of_scope_share=0),
    }
    predictor = Predictor.load(rules["The rule"], notify=quiet)  # They differ in nothing but their rules.
    task, form, reddit = predictor.task, predictor.form, SETS["goemotions"].read(data)["test"][:REDDIT_ROWS]
    sets = (test[is_known], test[~is_known], reddit)
    answers = [predictor.answers(read_inputs(list(rows["text"]), task)[1]) for rows in sets]
    is_right = np.array(task.labels)[answers[0].predictions] == sets[0]["label"].to_numpy()
    promise, confidences = rules["The rule"].abstention, [form.confidence(each) for each in answers]
    print(f"\n{classes} classes, seed {seed}: {promise.dev.rows:,} dev rows tested, {promise.dev.share:.1%} foretold")
    print(
        "| | Answered | Precision | Other classes answered | Precision with them | Reddit answered | Precision with it"
    )
    line("Every row", [each >= 0 for each in confidences], is_right)
    for name, ensemble in rules.items():
        kept = [~ensemble.abstention.rule.abstains(form, task, each) for each in answers]
        line(name, kept, is_right)
        bound = np.quantile(confidences[0], 1 - kept[0].mean())
        line("Confidence alone, as many", [each >= bound for each in confidences], is_right)
        by_class = pd.Series(is_right[kept[0]]).groupby(answers[0].predictions[kept[0]]).mean()
        print(f"  {(by_class < TARGET).sum()} classes under the target, the lowest at {by_class.min():.0%}")
    known, near, far = (each.novelty for each in answers)
    count = min(len(known) // 5, len(near))
    sixth = np.random.default_rng(0).permutation(near)[:count]
    files = {"known": known, "other classes": np.append(known, sixth), "Reddit": np.append(known, far[:count])}
    print("Drift:", {name: predictor.novelty.scale.drift(novelty) for name, novelty in files.items()})


def other_kinds(data, work):
    from almen_runtime.errors import InputError

    for name, most in (("goemotions", 8000), ("wnut17", None)):
        splits = SETS[name].read(data)
        run = searched(work / name, **splits | {"train": splits["train"][:most]})
        for target in (0.7, 0.8, 0.9):
            try:
                promise = fitted(run, "rule", min_precision=target, repeats=1).abstention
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
        for seed in flags.seeds:
            banking(flags.data, flags.work, classes, seed)


if __name__ == "__main__":
    main()
