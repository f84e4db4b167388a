"""Train one peer of `benchmarks.quality` on a folder of CSV files, and write its test predictions there.

It runs in the peers' own environment, so it imports nothing of this project.
"""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PAIR_ENCODER = "cross-encoder/nli-deberta-v3-xsmall"
_BATCH_SIZE, _TIMED_STEPS, _MOST_EPOCHS, _TRAINING_SHARE = 16, 6, 10, 0.8
"""AutoGluon trains for that share of its limit. The rest is for its set-up, validation and checkpoints."""

Splits = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Job:
    folder: Path
    kind: str
    metric: str
    seconds: float


def _texts(rows: pd.DataFrame) -> list[list[str]]:
    return [rows[column].tolist() for column in rows.columns[:-1]]


def _classes(features: dict[str, Any], labels: pd.Series, metric: str, strength: float) -> Any:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=strength, max_iter=1000, class_weight="balanced" if metric == "f1" else None)
    return model.fit(features["train"], labels).predict(features["test"])


def _numbers(features: dict[str, Any], labels: pd.Series, metric: str, strength: float) -> Any:
    from sklearn.linear_model import Ridge

    return Ridge(alpha=10 / strength).fit(features["train"], labels).predict(features["test"])


def _label_sets(features: dict[str, Any], labels: pd.Series, metric: str, strength: float) -> Any:
    """A label is given from a probability of 0.2, since at 0.5 rare ones would hardly ever be."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.preprocessing import MultiLabelBinarizer

    names = MultiLabelBinarizer()
    model = OneVsRestClassifier(LogisticRegression(C=strength, max_iter=100), n_jobs=-1)
    model.fit(features["train"], names.fit_transform(labels.map(json.loads)))
    return [json.dumps(each) for each in names.inverse_transform(model.predict_proba(features["test"]) > 0.2)]


def _tags(features: dict[str, Any], splits: Splits, strength: float) -> Any:
    """The features have a line for each word."""
    tags = _classes(features, splits["train"]["label"].map(json.loads).explode(), "accuracy", strength)
    ends = splits["test"]["tokens"].map(json.loads).str.len().cumsum()
    return [json.dumps(each.tolist()) for each in np.split(tags, ends.to_numpy()[:-1])]


def _linear_model(features: dict[str, Any], splits: Splits, job: Job, strength: float) -> Any:
    fit = {"regression": _numbers, "multi-label": _label_sets}.get(job.kind, _classes)
    return fit(features, splits["train"]["label"], job.metric, strength)


def tf_idf(splits: Splits, job: Job) -> Any:
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2)
    union = make_union(words, letters).fit([text for column in _texts(splits["train"]) for text in column])

    def features(rows: pd.DataFrame) -> Any:
        first, *second = map(union.transform, _texts(rows))
        if not second:
            return first
        return hstack([first - second[0], abs(first - second[0]), first.multiply(second[0])]).tocsr()

    return _linear_model({name: features(splits[name]) for name in ("train", "test")}, splits, job, 10)


def tf_idf_of_words(splits: Splits, job: Job) -> Any:
    """Of each word's runs of letters, in their own case, and of the words on either side."""
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import TfidfVectorizer

    rows = {name: splits[name]["tokens"].map(json.loads) for name in ("train", "test")}
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), lowercase=False, min_df=2)
    letters.fit(rows["train"].explode())
    words = TfidfVectorizer(token_pattern=r"\S+", min_df=2).fit(rows["train"].explode())

    def features(sentences: pd.Series) -> Any:
        each = sentences.explode()
        neighbours = (words.transform(each.groupby(level=0).shift(by).fillna("")) for by in (1, -1))
        return hstack([letters.transform(each), *neighbours]).tocsr()

    return _tags({name: features(each) for name, each in rows.items()}, splits, 10)


def probe_of_words(splits: Splits, job: Job) -> Any:
    """On the last layer's state of each word's first token."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, encoder = AutoTokenizer.from_pretrained(SENTENCE_ENCODER), AutoModel.from_pretrained(SENTENCE_ENCODER)

    @torch.no_grad()
    def vectors(cell: str) -> Any:
        inputs = tokenizer(words := json.loads(cell), is_split_into_words=True, return_tensors="pt")
        spans = map(inputs.word_to_tokens, range(len(words)))
        return encoder(**inputs)[0][0, [span.start if span else 0 for span in spans]].numpy()

    return _tags({name: np.vstack(splits[name]["tokens"].map(vectors)) for name in ("train", "test")}, splits, 1)


def probe(splits: Splits, job: Job) -> Any:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(SENTENCE_ENCODER, device="cpu")

    def features(rows: pd.DataFrame) -> Any:
        first, *second = map(encoder.encode, _texts(rows))
        return np.hstack([first, *second, abs(first - second[0]), first * second[0]]) if second else first

    return _linear_model({name: features(splits[name]) for name in ("train", "test")}, splits, job, 30)


def _training_seconds_a_row(backbone: str, train: pd.DataFrame) -> float:
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(backbone), AutoModel.from_pretrained(backbone).train()
    optimizer, ends = torch.optim.AdamW(model.parameters()), []
    for step in range(1 + _TIMED_STEPS):
        texts = _texts(train.sample(_BATCH_SIZE, random_state=step))
        model(**tokenizer(*texts, padding=True, truncation=True, return_tensors="pt"))[0][:, 0].mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        ends.append(time.monotonic())
    return (ends[-1] - ends[0]) / (_TIMED_STEPS * _BATCH_SIZE)


def autogluon(splits: Splits, job: Job) -> Any:
    """It gets small batches, and as many rows or epochs as let its schedule end within the limit.

    By default it plans 20 epochs of 128 rows a batch, and so would stop in its warm-up.
    """
    from autogluon.multimodal import MultiModalPredictor

    train, dev = splits["train"], splits.get("dev")
    backbone = PAIR_ENCODER if len(train.columns) > 2 else SENTENCE_ENCODER
    affordable = int(_TRAINING_SHARE * job.seconds / _training_seconds_a_row(backbone, train))
    epochs = min(_MOST_EPOCHS, max(1, round(affordable / len(train))))
    train = train.sample(min(len(train), affordable // epochs), random_state=0)
    settings = {
        "model.names": ["hf_text"],
        "model.hf_text.checkpoint_name": backbone,
        "model.hf_text.text_trivial_aug_maxscale": 0,  # Otherwise it downloads NLTK's data.
        "env.num_workers": 0,
        "env.num_workers_inference": 0,
        "env.batch_size": _BATCH_SIZE,
        "env.per_gpu_batch_size": _BATCH_SIZE,
        "optim.max_epochs": epochs,
        "optim.val_check_interval": 1.0,
        "optim.top_k": 1,
    }
    path = str(job.folder / "autogluon")
    predictor = MultiModalPredictor(label="label", eval_metric=job.metric, path=path, verbosity=1)
    predictor.fit(
        train,
        tuning_data=None if dev is None else dev.sample(min(len(dev), 200), random_state=0),
        time_limit=int(job.seconds),
        hyperparameters=settings,
        column_types=dict.fromkeys(train.columns[:-1], "text"),
        holdout_frac=0.05,
    )
    return predictor.predict(splits["test"].drop(columns="label"))


def setfit(splits: Splits, job: Job) -> Any:
    """It has no time limit, so its contrastive steps are stopped in time for the encoding that its head needs."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments
    from transformers import TrainerCallback

    began = time.monotonic()
    train, test = ([" ".join(row) for row in zip(*_texts(splits[name]), strict=True)] for name in ("train", "test"))
    model = SetFitModel.from_pretrained(
        SENTENCE_ENCODER, head_params={"class_weight": "balanced" if job.metric == "f1" else None}
    )
    sample, before = train[:: max(1, len(train) // 200)], time.monotonic()
    model.encode(sample)
    a_row = (time.monotonic() - before) / len(sample)
    end = began + job.seconds - a_row * len(train)

    class Clock(TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            control.should_training_stop |= time.monotonic() > end

    # A step trains on 32 texts, each at about four times the cost of encoding it.
    steps = max(1, int((end - time.monotonic()) / (32 * 4 * a_row)))
    arguments = TrainingArguments(
        str(job.folder / "setfit"),
        max_steps=steps,
        num_iterations=1 + 8 * steps // len(train),
        save_strategy="no",
        report_to="none",
    )
    rows = Dataset.from_dict({"text": train, "label": pd.factorize(splits["train"]["label"])[0]})
    Trainer(model, arguments, train_dataset=rows, callbacks=[Clock()]).train()
    return pd.factorize(splits["train"]["label"])[1][np.asarray(model.predict(test))]


PEERS: dict[str, Callable[[Splits, Job], Any]] = {
    "tf-idf": tf_idf,
    "probe": probe,
    "autogluon": autogluon,
    "setfit": setfit,
}
_TAGGERS = {"tf-idf": tf_idf_of_words, "probe": probe_of_words}
PEER_KINDS = dict.fromkeys(["autogluon", "setfit"], ("classification", "choice"))
"""The others take every kind."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("kind")
    parser.add_argument("metric")
    parser.add_argument("seconds", type=float)
    flags = parser.parse_args()
    splits = {path.stem: pd.read_csv(path, keep_default_na=False) for path in flags.folder.glob("*.csv")}
    peers, column = (_TAGGERS, "tags") if flags.kind == "tagging" else (PEERS, "prediction")
    predictions = peers[flags.peer](splits, Job(flags.folder, flags.kind, flags.metric, flags.seconds))
    pd.DataFrame({column: np.asarray(predictions)}).to_csv(flags.folder / "predictions.csv", index=False)


if __name__ == "__main__":
    main()
