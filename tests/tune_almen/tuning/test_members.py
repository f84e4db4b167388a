import csv
import json

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tests.searches import outcome, write_reviews
from tune_almen.metrics import Metric
from tune_almen.training import models
from tune_almen.training.finetuner import FineTuner
from tune_almen.tuning.jobs import ScoreJob


def plain_logits(member, texts):
    tokenizer = AutoTokenizer.from_pretrained(member.model_folder)
    model = AutoModelForSequenceClassification.from_pretrained(member.model_folder)
    with torch.no_grad():
        return model(**tokenizer([text for (text,) in texts], padding=True, return_tensors="pt")).logits.numpy()


def test_the_member_is_the_best_evaluation_not_the_last(inline, monkeypatch):
    seen, scores, logits = [], iter([0.7, 0.9, 0.8]), FineTuner.logits
    monkeypatch.setattr(FineTuner, "logits", lambda self, data: seen.append(logits(self, data)) or seen[-1])
    score = Metric.score
    monkeypatch.setattr(Metric, "score", lambda *arguments: next(scores) if seen else score(*arguments))
    run = inline(learning_rates=[3e-3], evals_per_epoch=1)
    (member,) = run.members()
    assert (member.info.dev_score, member.info.step) == (0.9, 20)
    np.testing.assert_array_equal(member.logits("dev").values, seen[1])
    assert np.abs(seen[1] - seen[2]).max() > 1e-2
    for split in ("dev", "test"):
        np.testing.assert_allclose(plain_logits(member, run.split(split).texts), member.logits(split).values, atol=1e-4)


def test_test_is_scored_once_a_member_and_only_members_keep_weights(inline):
    most = []
    inline.hook = lambda job, report: most.append(len(list(inline.folder.rglob("model.safetensors"))))
    run = inline(seeds=[1, 2])
    assert [job.group for job in inline.jobs if isinstance(job, ScoreJob)] == ["bert-seed1", "bert-seed2"]
    assert len(list(run.folder.rglob("*.safetensors"))) == 2
    assert 2 <= max(most) <= 4
    assert not run.work_folder.exists()
    assert run.finished


def test_a_trial_gives_the_same_logits_wherever_it_stands(inline, tmp_path, roberta, base):
    alone = outcome(inline(out=tmp_path / "alone", seeds=[2], learning_rates=[3e-3]).folder)[1]
    later = outcome(inline(seeds=[1, 2], backbones=[roberta, *base["backbones"]], learning_rates=[3e-3]).folder)[1]
    assert later["bert-seed2"] == alone["bert-seed2"]
    assert later["bert-seed1"][1] != later["bert-seed2"][1]


def test_test_labels_change_no_decision(inline, tmp_path, base):
    swapped = tmp_path / "swapped.csv"
    swapped.write_text(base["test"].read_text().replace("positive", "negative", 12))
    assert outcome(inline(out=tmp_path / "other", test=swapped).folder) == outcome(inline().folder)


def test_no_weights_keeps_the_logits(inline):
    run = inline(no_weights=True)
    assert run.members()[0].logits("test").values.shape == (40, 2)
    assert not list(run.folder.rglob("*.safetensors"))


def test_separate_values_give_separate_members(inline, tmp_path):
    train = write_reviews(tmp_path / "skewed.csv", 160, classes=("positive", *["negative"] * 3))
    run = inline(train=train, sampling=["none", "under", "over"], separate=["sampling"], learning_rates=[3e-3])
    assert {m.info.name: m.info.separate["sampling"] for m in run.members()} == {
        f"bert-seed1-sampling-{name}": name for name in ("none", "under", "over")
    }
    assert {t.setting["sampling"]: t.total_steps for t in run.trials()} == {"none": 30, "under": 15, "over": 45}


@pytest.mark.parametrize(
    "dimension",
    [
        {"batch_size": [8, 16]},
        {"weight_decay": [0, 5]},
        {"warmup": [0, 0.4]},
        {"warmup_steps": [0, 4]},
        {"dropout": [0, 0.3]},
        {"layer_decay": [1, 0.5]},
        {"class_weights": ["none", "balanced"]},
        {"cleaning": ["none", "all"]},
        {"template": ["{text}", "review : {text}"]},
    ],
    ids=lambda dimension: next(iter(dimension)),
)
def test_each_searchable_setting_changes_the_training(inline, tmp_path, dimension):
    train = write_reviews(tmp_path / "skewed.csv", 160, classes=("positive", "negative", "negative"))
    first, second = inline(train=train, learning_rates=[3e-3], epochs=1, scheduler="none", **dimension).trials()
    assert first.evaluations[-1].loss != second.evaluations[-1].loss


def test_a_member_is_a_backbone_for_the_next_search(inline, tmp_path):
    reviews = list(
        csv.DictReader(write_reviews(tmp_path / "all.csv", 240, 5, ("positive", "negative", "neutral")).open())
    )
    names = {"positive": "entailment", "negative": "contradiction", "neutral": "neutral"}
    pairs = tmp_path / "nli.jsonl"
    rows = [{"premise": row["text"], "hypothesis": "it is", "label": names[row["label"]]} for row in reviews]
    pairs.write_text("\n".join(map(json.dumps, rows)))
    (nli,) = inline(out=tmp_path / "nli", train=pairs, dev=None, test=None, learning_rates=[5e-3], epochs=6).members()
    brief = {"learning_rates": [3e-3], "epochs": 1}
    (chained,) = inline(out=tmp_path / "chained", backbones=[nli.model_folder], **brief).members()
    (fresh,) = inline(**brief).members()
    assert chained.info.name == "bert-seed1-seed1"
    assert chained.logits("dev").values.shape == (60, 2)
    assert chained.info.dev_loss < fresh.info.dev_loss


def test_rows_with_differing_numbers_of_options(inline, tmp_path):
    lines = []
    for row in range(120):
        options = [f"bad {row}", f"awful {row}", f"hate {row}", f"poor {row}"][: 2 + row % 3]
        answer = row // 3 % len(options)
        options[answer] = f"good {row}"
        lines.append("\t".join([f"question {row}", *options, *[""] * (4 - len(options)), "ABCD"[answer]]))
    (tmp_path / "quiz.tsv").write_text("\n".join(lines))
    columns = {"no_header": True, "text": [0], "choices": [1, 2, 3, 4], "label": 5}
    run = inline(train=tmp_path / "quiz.tsv", dev=None, test=None, learning_rates=[5e-3], epochs=6, **columns)
    (member,) = run.members()
    assert member.info.dev_score > 0.9
    assert np.isfinite(member.logits("dev").values).sum(axis=1).tolist() == list(map(len, run.split("dev").choices))


def test_tensorboard_has_curves_and_settings_while_a_trial_runs(inline):
    def look(job, report):
        if report.step == 25 and not found:
            found.append(EventAccumulator(str(inline.folder / "tensorboard" / job.name)).Reload())

    found, inline.hook = [], look
    run = inline(learning_rates=[3e-3])
    (events,), (trial,) = found, run.trials()
    assert trial.name == "bert-seed1-lr3e-3-len32"
    assert set(events.Tags()["scalars"]) == {
        *("train/loss", "train/learning_rate", "dev/loss", "dev/accuracy", "dev/best_accuracy")
    }
    scores = [each.score for each in trial.evaluations[:4]]
    assert [event.value for event in events.Scalars("dev/accuracy")] == pytest.approx(scores)
    assert [event.value for event in events.Scalars("dev/best_accuracy")] == pytest.approx(
        np.maximum.accumulate(scores)
    )
    content = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    assert metadata.parse_session_start_info_plugin_data(content).hparams["learning_rate"].number_value == 3e-3


def test_the_table_of_trials_and_a_run_without_its_own_path(inline):
    run = inline()
    rows = list(csv.DictReader((run.folder / "trials.csv").open()))
    assert list(rows[0])[:9] == [
        *("trial", "backbone", "seed", "learning_rate", "max_length", "status", "best_score", "best_step", "seconds")
    ]
    assert max(float(row["best_score"]) for row in rows) == run.members()[0].info.dev_score
    assert not [path for path in run.folder.rglob("*") if path.is_file() and bytes(run.folder) in path.read_bytes()]


def test_the_driver_holds_one_backbone_at_a_time_and_none_during_the_trials(inline, base, roberta, monkeypatch):
    held, read, load = [], models._read_pretrained.cache_info, models.read_model
    monkeypatch.setattr(models, "read_model", lambda *given: held.append(read().currsize) or load(*given))
    inline(backbones=[*base["backbones"], roberta], learning_rates=[3e-3], epochs=1, test=None)
    assert held[:3] == [0, 0, 0]  # The two checks, and then the first trial.
