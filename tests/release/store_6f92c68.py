"""Store what 6f92c68 makes: all of `store_fixture.py`, and what that release added to the formats.

In a checkout of that commit, run `PYTHONPATH=. python THIS_FILE FOLDER`. A stored fixture is never made again.
"""

import json
import os
import random
import re
import shutil
import sys
from pathlib import Path

import pandas as pd

from ensemble.distil import distil
from ensemble.evaluate import evaluate
from ensemble.export import export
from ensemble.fit import fit
from ensemble.predict import predict_to_file
from tests.release.released import stored_json
from tests.release.store_fixture import COMMANDS, add_noise, store
from tests.searches import finish, start, write_reviews
from tests.tiny_models import tiny_backbone
from tune_almen.search import plan, search
from tune_almen.tuning.local_ray import local_ray

CPU = {"precision": "fp32", "max_concurrent": 1, "cpus_per_trial": 1}
TRAINING = CPU | {"learning_rates": [2e-2], "max_lengths": [24], "epochs": 6}
NAMED = TRAINING | {"backbones": ["small"], "seeds": [1]}
SEARCHES = {
    "automatic": CPU | {"candidates": ["small"], "dev_share": 0.3, "time_budget": "60s"},
    "folds": NAMED | {"folds": 2},
    "tagging": NAMED | {"quick_members": True},
    "multi-label": NAMED | {"quick_members": True},
    "regression": NAMED | {"refit": True},
}
# With `mean`, every member has weight, so an answer needs each kind of stored model.
METHODS = {"automatic": "mean", "folds": "mean", "tagging": "mean", "multi-label": "stack", "regression": "stack"}
EXPORTS = {
    "automatic-export": ("automatic", {}),
    "automatic-onnx": ("automatic", {"format": "onnx"}),
    "tagging-onnx": ("tagging", {"format": "onnx"}),
    "folds-int8": ("folds", {"format": "onnx", "int8": True}),
    # Only its matrices are wide enough to be kept in 8 bits.
    "reviews-int8": ("reviews", {"format": "onnx", "int8": True}),
}
FILLER = ["the", "a", "film", "was", "very", "day", "new", "old"]


def write_classes(path, rows, seed):
    add_noise(write_reviews(path, rows, seed, ("positive", "negative", "neutral")))


def tagged(draw):
    entities = [[("big", "B-PET"), ("dog", "I-PET")], [("cat", "B-PET")], [("park", "B-PLACE")], [("cat", "O")]]
    parts = [[(word, "O")] for word in draw.choices(FILLER, k=4)] + draw.choices(entities, [3, 3, 3, 1], k=2)
    draw.shuffle(parts)
    words = [word for part in parts for word in part]
    return {"tokens": [token for token, _ in words], "tags": [tag for _, tag in words]}


def with_labels(draw):
    topics = draw.sample(["food", "money", "music"], draw.randint(0, 2))
    labels = topics if draw.random() < 0.9 else ["food"]
    return {"text": " ".join(draw.choices(FILLER, k=5) + topics), "label": labels}


def with_number(draw):
    word, stars = draw.choice([("awful", 10), ("fine", 30), ("great", 50)])
    return {"text": " ".join([*draw.choices(FILLER, k=5), word]), "score": round(draw.gauss(stars, 3), 2)}


def write_data(name):
    """Some labels are wrong, which keeps the scores below 100. Gives the files as a search's keywords."""
    make_row = {"tagging": tagged, "multi-label": with_labels, "regression": with_number}.get(name)
    files = {}
    for seed, (split, rows) in enumerate({"train": 150, "test": 16}.items()):
        if make_row is None:
            files[split] = f"classes-{split}.csv"
            write_classes(files[split], rows, seed)
        else:
            files[split], draw = f"{name}-{split}.jsonl", random.Random(seed)
            table = pd.DataFrame([{"id": f"{seed}-{row}", **make_row(draw)} for row in range(rows)])
            table.to_json(files[split], orient="records", lines=True)
    return files


def write_json(path, content):
    Path(path).write_text(json.dumps(content, indent=1) + "\n")


def store_runs():
    tiny_backbone(Path("small"), hidden_size=8, intermediate_size=8)
    searches = {name: options | write_data(name) for name, options in SEARCHES.items()}
    write_json("added-searches.json", searches)
    write_json("added-plans.json", {name: plan(out=name, **options) for name, options in searches.items()})
    with local_ray(1):
        for name, options in searches.items():
            fit(search(out=name, **options), method=METHODS[name])
        distil("automatic", student="small", out="student", alone=False, **TRAINING)


def store_exports():
    for folder, (run, options) in EXPORTS.items():
        export(run, folder, **options)
        if options:
            # The copied script and its modules are large. tune-almen never reads them, and no checksum covers them.
            shutil.rmtree(f"{folder}/runtime")
            Path(folder, "predict.py").unlink()


def store_answers():
    searches = stored_json("searches.json") | stored_json("added-searches.json")
    runs = {name: name for name in SEARCHES} | {folder: run for folder, (run, _) in EXPORTS.items()}
    Path("answers").mkdir()
    for folder, run in (runs | {"student": "automatic"}).items():
        source = searches[run]["test"]
        predict_to_file(folder, source, f"answers/{folder}.jsonl", confidence=run != "regression")
        write_json(f"answers/{folder}-scores.json", evaluate(folder, source).model_dump(mode="json"))


def store_flags():
    flags = {}
    for module in (*COMMANDS, "ensemble.evaluate", "ensemble.distil", "ensemble.serve"):
        flags[module] = sorted(set(re.findall(r"^  (?:-h, )?(--[a-z0-9-]+)", finish(start(module, "--help"))[0], re.M)))
    write_json("flags.json", flags)


def remove_logs():
    for path in [*Path().glob("*/search.log"), *Path().glob("*/.*.lock")]:
        path.unlink()


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    for step in (store, store_runs, store_exports, store_answers, store_flags, remove_logs):
        step()
