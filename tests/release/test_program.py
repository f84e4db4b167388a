"""A program written against 78c066f: every name of its docs/python.md, and every flag of its commands."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from datasets import Dataset

from ensemble.export import export
from ensemble.fit import fit
from ensemble.predict import predict
from reports.page import report
from search_spaces.errors import InputError, WorkError
from tests.release.released import assert_keeps, only_release, stored_json
from tune_almen.search import plan, search
from tune_almen.store.run import Run
from tune_almen.tuning.local_ray import local_ray

pytestmark = only_release("78c066f")

SMALL = {"backbones": ["bert"], "max_lengths": [24], "max_concurrent": 1, "cpus_per_trial": 1}


def test_every_python_name(release):
    reviews, test, said = pd.read_csv("reviews.csv"), pd.read_csv("reviews-test.csv"), []
    space = {"grid": {"learning_rate": [1e-2]}, "training": {"epochs": 6}}
    options = {"train": reviews, "test": Dataset.from_pandas(test), "seeds": [1, 2], "notify": said.append, **SMALL}
    facts = plan(space, out="run", estimate=True, **options)
    assert (facts["trials"], facts["rows"]) == (2, {"train": 240, "dev": 60, "test": 40})
    assert facts["estimated_seconds"] > 0
    with local_ray(1):
        run = search(space, out="run", **options)
        with pytest.raises(WorkError, match="diverged"):
            search(out="diverged", train=reviews, learning_rates=[1e30], max_grad_norm=0, epochs=1, **SMALL)
    assert any("bert-seed2" in line for line in said)

    assert (run.folder, run.finished, Run.open("run").finished) == (Path("run"), True, True)
    assert (run.task.labels, run.task.metric) == (("negative", "positive"), "f1")
    for trial in run.trials():
        assert (trial.setting["learning_rate"], trial.status, len(trial.evaluations)) == (1e-2, "completed", 12)
    first, second = run.members()
    assert (first.info.name, second.info.seed, first.info.backbone) == ("bert-seed1", 2, "bert")
    assert (first.model_folder / "model.safetensors").is_file()
    dev, on_test = first.logits("dev"), first.logits("test")
    assert (dev.values.shape, on_test.ids) == ((60, 2), test["id"].tolist())

    ensemble = fit(run, max_members=3, notify=said.append)
    assert 0.5 < ensemble.methods[ensemble.chosen].cv <= 1
    assert all(hasattr(ensemble, key) for key in stored_json("reviews/ensemble/ensemble.json"))
    new = pd.DataFrame({"text": ["the film was great good", "the book was awful bad"]})
    answers = predict(ensemble, new)
    assert list(answers) == ["id", "prediction", "probability_negative", "probability_positive", "text"]
    assert answers["prediction"].tolist() == ["positive", "negative"]
    exported = export(ensemble, "exported")
    for place in (exported, run, "exported", Path("run")):
        pd.testing.assert_frame_equal(predict(place, Dataset.from_pandas(new), device="cpu"), answers)
    new.to_csv("bare.csv", header=False, index=False)
    assert predict(ensemble, "bare.csv", header=False, text="0")["prediction"].equals(answers["prediction"])
    assert (report("run"), report("run", out="elsewhere")) == (Path("run/report.html"), Path("elsewhere/report.html"))

    frame = pd.DataFrame({"id": on_test.ids, "logit_0": on_test.values[:, 0], "logit_1": on_test.values[:, 1]})
    mixed = fit(run, members={"svm": (np.array(dev.values), frame)}, out="mixed", skip=["de"])
    assert mixed.members[-1].test == mixed.members[0].test
    Path("space.toml").write_text('backbones = ["bert"]\n[data]\ntrain = "bare-reviews.csv"')
    reviews[["text", "label"]].to_csv("bare-reviews.csv", header=False, index=False)
    assert plan("space.toml", no_header=True)["rows"]["train"] == 240
    assert plan("demo", backbones=[first.model_folder])["task"] == "demo"
    with pytest.raises(InputError):
        search(train="missing.csv")


def use_the_search_flags(command):
    result = command(
        "tune_almen.search",
        "--train reviews.csv --test reviews-test.csv --text text --label label --id id --positive positive --json "
        "--metric mcc --dev-share 0.3 --max-train 200 --max-eval 80 --data-seed 3 --backbones bert --seeds 4 5 "
        "--learning-rates 1e-2 --max-lengths 20 --batch-size 8 --weight-decay 0.02 --warmup 0.2 --dropout 0.05 "
        "--layer-decay 0.9 --frozen-layers 0 --sampling under over --class-weights balanced --cleaning lowercase "
        "--template 'review {text}' --epochs 4 --evals-per-epoch 1 --max-grad-norm 2 --under-ratio 1.5 "
        "--over-ratio 0.8 --precision fp32 --forward stock --scheduler asha --reduction-factor 2 --separate sampling "
        "--first-seed-only --time-budget 1h --checkpoint-every 90s --address local --gpus-per-trial 0 "
        "--cpus-per-trial 1 --max-concurrent 1 --out run",
    )
    assert [member["name"] for member in result["members"]] == [
        f"bert-seed{seed}-sampling-{sampling}" for seed in (4, 5) for sampling in ("over", "under")
    ]
    setting = {"learning_rate": 1e-2, "max_length": 20, "batch_size": 8, "weight_decay": 0.02, "warmup": 0.2}
    setting |= {"dropout": 0.05, "layer_decay": 0.9, "frozen_layers": 0, "sampling": "over", "cleaning": "lowercase"}
    assert_keeps(result["members"][0]["setting"], setting | {"class_weights": "balanced", "template": "review {text}"})
    training = {"epochs": 4, "evals_per_epoch": 1, "max_grad_norm": 2, "under_ratio": 1.5, "over_ratio": 0.8}
    space = {
        "data": {"text": ["text"], "label": "label", "id": "id", "positive": "positive", "seed": 3},
        "training": training | {"precision": "fp32", "forward": "stock"},
        "search": {"reduction_factor": 2, "first_seed_only": True, "time_budget": 3600, "checkpoint_every": 90},
        "resources": {"address": "local", "gpus_per_trial": 0, "cpus_per_trial": 1, "max_concurrent": 1},
    }
    rows = {"rows": {"train": 200, "dev": 80, "test": 40}, "subset_of": {"train": 210, "dev": 90}}
    assert_keeps(stored_json("run/run.json"), {"space": space, "task": {"metric": "mcc"}, "finished": True, **rows})

    Path("bare.tsv").write_text("".join(f"question {n}\tgood {n}\tbad {n}\tfine {n}\t{1 + n % 2}\n" for n in range(40)))
    facts = command(
        "tune_almen.search",
        "--train bare.tsv --dev bare.tsv --no-header --text 0 --choices 1 2 3 --label 4 --label-base 1 --steps 30 "
        "--evaluations 3 --warmup-steps 5 --searcher optuna --trials 2 --no-weights --backbones bert --estimate --json",
    )
    space = {"training": {"steps": 30, "evaluations": 3}, "grid": {"warmup_steps": [5]}}
    assert_keeps(facts, {"labels": ["1", "2", "3"], "trials": 2, "space": space | {"search": {"keep_weights": False}}})
    assert facts["estimated_seconds"] > 0

    official = pd.read_csv("reviews.csv").set_axis(["sentenceID", "sentence", "gold_label"], axis=1)
    official["gold_label"] = (official["gold_label"] == "positive").astype(int)
    for split in ("train", "test"):
        official.to_csv(f"subtask1_{split}.csv", index=False)
    facts = command(
        "tune_almen.search", "--space demo --task counterfactual --data . --backbones bert --dry-run --json"
    )
    assert_keeps(facts, {"task": "counterfactual", "grid_points": 6, "rows": {"train": 240, "dev": 60, "test": 300}})


def use_the_other_flags(command):
    record = command(
        "ensemble.fit",
        "reviews --out kept --method max --skip de --skip greedy --max-members 2 --metric macro-f1 --positive negative "
        "--folds 3 --repeats 2 --seed 7 --json",
    )
    selection = {"max_members": 2, "folds": 3, "repeats": 2, "seed": 7}
    assert_keeps(record, {"chosen": "max", "metric": "macro-f1", "task": {"positive": 0}, "selection": selection})
    assert not {"de", "greedy"} & record["methods"].keys()

    for split in ("dev", "test"):
        rows = pd.read_parquet(f"reviews/data/{split}.parquet")
        rows.assign(truth=rows["label"].map({0: "b", 1: "a"}))[["id", "truth"]].to_csv(f"{split}.csv", index=False)
    record = command(
        "ensemble.fit",
        "--member svm=svm-dev.csv,svm-test.csv --dev-labels dev.csv --test-labels test.csv --label truth "
        "--classes b a --answers-file answers.csv --out alone --json",
    )
    assert record["task"]["labels"] == ["b", "a"] and record["members"][0]["test"] > 0.7
    assert len(Path("alone/answers.csv").read_text().splitlines()) == 40

    released = pd.read_csv("quiz-predictions.csv")
    rows = pd.read_csv("quiz-test.csv").set_axis(["key", "q", "x", "y", "z", "answer"], axis=1)
    rows.to_csv("renamed.csv", index=False)
    rows.to_csv("bare.csv", index=False, header=False)
    command("ensemble.export", "quiz --out exported")
    command("ensemble.predict", "exported renamed.csv --text q --choices x y z --id key --header --out new.json")
    command("ensemble.predict", "quiz bare.csv --no-header --answers --device cpu --out answers.csv")
    expected = released[["id", "prediction"]].to_numpy().tolist()
    assert [[row["id"], row["prediction"]] for row in stored_json("new.json")] == expected
    assert pd.read_csv("answers.csv", header=None).to_numpy().tolist() == expected
    assert "paper/report.html" in command("reports", "kept --out paper")
    command("ensemble.predict", "quiz missing.csv --out new.csv", status=2)


def test_every_flag(release, command):
    released = stored_json("flags.json")
    for module in released:
        assert "usage" in command(module, "--help")
    use_the_search_flags(command)
    use_the_other_flags(command)
    assert {module: sorted(set(flags) - command.used[module]) for module, flags in released.items()} == {
        module: [] for module in released
    }
