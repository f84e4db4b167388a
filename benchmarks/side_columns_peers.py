"""Train one peer of `benchmarks.side_columns` on a folder of CSV files, and write its test predictions there.

It may run in an environment of its own, so it imports nothing of this project.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

Peer = Callable[[pd.DataFrame, pd.DataFrame, float, Path], Any]


def _vectors(with_text: bool, with_columns: bool, in_bins: bool) -> Any:
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, QuantileTransformer

    text = [
        (TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), "text"),
        (TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2), "text"),
    ]
    scale = KBinsDiscretizer(10) if in_bins else QuantileTransformer(output_distribution="normal")
    numbers = make_pipeline(SimpleImputer(strategy="median"), scale)
    others = make_column_selector("^(?!text$)", dtype_exclude="number")
    columns = [
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=with_text), others),
    ]
    return make_column_transformer(*(text if with_text else ()), *(columns if with_columns else ()))


def _baseline(model: str, *, with_text: bool, with_columns: bool, in_bins: bool = False) -> Peer:
    def predictions(train: pd.DataFrame, test: pd.DataFrame, seconds: float, folder: Path) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        models = {
            "linear": LogisticRegression(C=10, max_iter=1000),
            "forest": RandomForestClassifier(random_state=0),
            "boosting": HistGradientBoostingClassifier(max_depth=3, random_state=0),
        }
        pipeline = make_pipeline(_vectors(with_text, with_columns, in_bins), models[model])
        return pipeline.fit(train.drop(columns="label"), train["label"]).predict(test)

    return predictions


def autogluon_tabular(train: pd.DataFrame, test: pd.DataFrame, seconds: float, folder: Path) -> Any:
    """Its default preset, with its own n-grams of the text. It fits one model at a time, and so starts no Ray."""
    from autogluon.tabular import TabularPredictor

    predictor = TabularPredictor("label", eval_metric="f1_macro", path=str(folder / "tabular"), verbosity=1)
    in_turn = {"fit_strategy": "sequential", "ag_args_ensemble": {"fold_fitting_strategy": "sequential_local"}}
    return predictor.fit(train, time_limit=seconds, dynamic_stacking=False, **in_turn).predict(test)


def autogluon_multimodal(train: pd.DataFrame, test: pd.DataFrame, seconds: float, folder: Path) -> Any:
    """Its fusion of a text encoder and the columns, with an encoder that suits a CPU."""
    from autogluon.multimodal import MultiModalPredictor

    settings = {
        "model.hf_text.checkpoint_name": SENTENCE_ENCODER,
        "model.hf_text.text_trivial_aug_maxscale": 0,  # Otherwise it downloads NLTK's data.
        "env.num_workers": 0,
        "env.num_workers_inference": 0,
    }
    predictor = MultiModalPredictor("label", eval_metric="f1_macro", path=str(folder / "multimodal"), verbosity=1)
    predictor.fit(train, time_limit=int(seconds), hyperparameters=settings, column_types={"text": "text"})
    return predictor.predict(test)


BASELINES: dict[str, Peer] = {
    "tf-idf-text-alone": _baseline("linear", with_text=True, with_columns=False),
    "boosting-columns-alone": _baseline("boosting", with_text=False, with_columns=True),
    "tf-idf-with-columns": _baseline("linear", with_text=True, with_columns=True),
    "tf-idf-with-binned-columns": _baseline("linear", with_text=True, with_columns=True, in_bins=True),
    "forest-with-columns": _baseline("forest", with_text=True, with_columns=True),
}
PEERS = BASELINES | {"autogluon-tabular": autogluon_tabular, "autogluon-multimodal": autogluon_multimodal}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("seconds", type=float)
    flags = parser.parse_args()
    train, test = (pd.read_csv(flags.folder / f"{name}.csv").drop(columns="id") for name in ("train", "test"))
    predictions = PEERS[flags.peer](train, test.drop(columns="label"), flags.seconds, flags.folder)
    pd.DataFrame({"prediction": np.asarray(predictions)}).to_csv(flags.folder / "predictions.csv", index=False)


if __name__ == "__main__":
    main()
