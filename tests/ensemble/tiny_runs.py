"""Runs whose members are tiny real models."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from almen_runtime.rows.split import Split
from almen_runtime.text.cleaning import clean
from tests.ensemble.pools import QUIZ, RARE, add_member, quick_fit, start_run
from tests.tiny_models import tiny_backbone
from tune_almen.kinds import kind_of

WORDS = ["the", "dog", "can't", "eat", "good", "bad", "cake!!!", "music", "rain", "love", "hate", "old", "car", "sun"]
REVIEWS = replace(RARE, labels=("007", "=yes"), file_columns=("id", "text", "label"))
OPTIONS = replace(QUIZ, template="{context} because {option}", labels_are_option_texts=True)
SETTINGS = {"bert": {"max_length": 64}, "roberta": {"max_length": 64, "cleaning": "all"}, "albert": {"max_length": 64}}


def plain_logits(folder, split, task, cleaning="none"):
    """What transformers alone makes of a model folder."""
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForSequenceClassification.from_pretrained(folder)
    texts = [clean(text, cleaning) for (text,) in split.texts]
    if task.kind == "choice":
        rows = zip(texts, split.choices, strict=True)
        texts = [f"{text} because {clean(option, cleaning)}" for text, options in rows for option in options]
    with torch.no_grad():
        outputs = model(**tokenizer(texts, padding=True, return_tensors="pt")).logits.numpy()
    if task.kind == "classification":
        return outputs
    logits = np.full((len(split), 3), -np.inf, np.float32)
    logits[np.arange(3) < np.array([len(options) for options in split.choices])[:, None]] = outputs[:, 0]
    return logits


def run_of_tiny_models(folder, task):
    """Untrained models, with labels that follow them, so that each has some skill."""
    random = np.random.default_rng(0)

    def phrase():
        return " ".join(random.choice(WORDS, random.integers(2, 7)))

    models = {
        family: tiny_backbone(
            folder / family, family, num_labels=kind_of(task).head(task).outputs, initializer_range=0.3
        )
        for family in SETTINGS
    }
    splits, logits = {}, {family: {} for family in SETTINGS}
    for name in ("dev", "test"):
        choices = [tuple(phrase() for _ in range(2 + row % 2)) for row in range(60)] if task.kind == "choice" else None
        split = Split([f"{row:03}" for row in range(60, 0, -1)], [(phrase(),) for _ in range(60)], choices, None)
        for family, model in models.items():
            logits[family][name] = plain_logits(model, split, task, SETTINGS[family].get("cleaning", "none"))
        columns = np.array([each[name] for each in logits.values()])
        if task.kind == "classification":
            columns = (columns - columns.mean(axis=1, keepdims=True)) / columns.std(axis=1, keepdims=True)
        splits[name] = replace(split, labels=columns.sum(axis=0).argmax(axis=1))
    run = start_run(folder / "run", task, splits)
    for family, model in models.items():
        shutil.move(model, add_member(run, family, logits[family], setting=SETTINGS[family]).model_folder)
    rows = pd.DataFrame({"id": splits["test"].ids, task.text_columns[0]: [text for (text,) in splits["test"].texts]})
    if task.kind == "choice":
        rows[list(task.choice_columns)] = [[*options, ""][:3] for options in splits["test"].choices]
    rows.to_csv(folder / "test.csv", index=False)
    quick_fit(run, method="mean")
    return folder
