"""Train one peer of `benchmarks.quality` on a folder of CSV files, and write its test predictions there.

It runs in the peers' own environment, so it imports nothing of this project.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PAIR_ENCODER = "cross-encoder/nli-deberta-v3-xsmall"

Splits = dict[str, pd.DataFrame]


def _texts(rows: pd.DataFrame) -> list[list[str]]:
    return [rows[column].tolist() for column in rows.columns[:-1]]


def _logistic_regression(features: dict[str, Any], splits: Splits, metric: str, strength: float) -> Any:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=strength, max_iter=1000, class_weight="balanced" if metric == "f1" else None)
    return model.fit(features["train"], splits["train"]["label"]).predict(features["test"])


def tf_idf(splits: Splits, metric: str, seconds: float, folder: Path) -> Any:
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

    return _logistic_regression({name: features(splits[name]) for name in ("train", "test")}, splits, metric, 10)


def probe(splits: Splits, metric: str, seconds: float, folder: Path) -> Any:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(SENTENCE_ENCODER, device="cpu")

    def features(rows: pd.DataFrame) -> Any:
        first, *second = map(encoder.encode, _texts(rows))
        return np.hstack([first, *second, abs(first - second[0]), first * second[0]]) if second else first

    return _logistic_regression({name: features(splits[name]) for name in ("train", "test")}, splits, metric, 30)


def autogluon(splits: Splits, metric: str, seconds: float, folder: Path) -> Any:
    """Its time limit leaves out its imports and the test rows. Its presets for text differ in the backbone alone."""
    from autogluon.multimodal import MultiModalPredictor

    train = splits["train"]
    settings = {
        "model.names": ["hf_text"],
        "model.hf_text.checkpoint_name": PAIR_ENCODER if len(train.columns) > 2 else SENTENCE_ENCODER,
        "model.hf_text.text_trivial_aug_maxscale": 0,  # Otherwise it downloads NLTK's data.
        "env.num_workers": 0,
        "env.num_workers_inference": 0,
    }
    predictor = MultiModalPredictor(label="label", eval_metric=metric, path=str(folder / "autogluon"), verbosity=1)
    kinds = dict.fromkeys(train.columns[:-1], "text")
    predictor.fit(
        train, tuning_data=splits.get("dev"), time_limit=int(seconds), hyperparameters=settings, column_types=kinds
    )
    return predictor.predict(splits["test"].drop(columns="label"))


def setfit(splits: Splits, metric: str, seconds: float, folder: Path) -> Any:
    """It has no time limit, so its contrastive steps are stopped in time for the encoding that its head needs."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments
    from transformers import TrainerCallback

    began = time.monotonic()
    train, test = ([" ".join(row) for row in zip(*_texts(splits[name]), strict=True)] for name in ("train", "test"))
    model = SetFitModel.from_pretrained(
        SENTENCE_ENCODER, head_params={"class_weight": "balanced" if metric == "f1" else None}
    )
    sample, before = train[:: max(1, len(train) // 200)], time.monotonic()
    model.encode(sample)
    a_row = (time.monotonic() - before) / len(sample)
    end = began + seconds - a_row * len(train)

    class Clock(TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            control.should_training_stop |= time.monotonic() > end

    # A step trains on 32 texts, each at about four times the cost of encoding it.
    steps = max(1, int((end - time.monotonic()) / (32 * 4 * a_row)))
    arguments = TrainingArguments(
        str(folder / "setfit"),
        max_steps=steps,
        num_iterations=1 + 8 * steps // len(train),
        save_strategy="no",
        report_to="none",
    )
    rows = Dataset.from_dict({"text": train, "label": pd.factorize(splits["train"]["label"])[0]})
    Trainer(model, arguments, train_dataset=rows, callbacks=[Clock()]).train()
    return pd.factorize(splits["train"]["label"])[1][np.asarray(model.predict(test))]


PEERS: dict[str, Callable[[Splits, str, float, Path], Any]] = {
    "tf-idf": tf_idf,
    "probe": probe,
    "autogluon": autogluon,
    "setfit": setfit,
}
PEER_KINDS = ("classification", "choice")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("metric")
    parser.add_argument("seconds", type=float)
    flags = parser.parse_args()
    splits = {path.stem: pd.read_csv(path, keep_default_na=False) for path in flags.folder.glob("*.csv")}
    predictions = PEERS[flags.peer](splits, flags.metric, flags.seconds, flags.folder)
    pd.DataFrame({"prediction": np.asarray(predictions)}).to_csv(flags.folder / "predictions.csv", index=False)


if __name__ == "__main__":
    main()
