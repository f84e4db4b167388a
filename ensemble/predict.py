"""Label new rows with a fitted ensemble."""

if __name__ == "__main__":  # Before the slow imports.
    from tune_almen.launch import launch

    launch("ensemble.predict")

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Unpack

from almen_runtime.command import Notify, exit_status, say
from almen_runtime.keywords import Rows, checked_keywords
from almen_runtime.paths import Place
from almen_runtime.prediction.base import each_once
from almen_runtime.prediction.flags import Add, add_prediction_flags
from almen_runtime.prediction.options import PredictionOptions
from ensemble.prediction.predictor import Predictor

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Predictor", "main", "predict", "predict_to_file"]


@checked_keywords
def predict(
    ensemble: Place,
    source: Rows,
    *,
    out: Place | None = None,
    answers: bool = False,
    device: str | None = None,
    precision: str | None = None,
    address: str | None = None,
    notify: Notify = say,
    **options: Unpack[PredictionOptions],
) -> "pd.DataFrame":
    """Label rows in a single call, with one model in memory at a time. For many calls, load a `Predictor`.

    Args:
        ensemble: A run with a fitted ensemble, an export, or the folder of a fit.
        source: A list of texts, a file, a DataFrame or a Dataset.
        out: A file to write the predictions to as well.
        answers: Write only `id,answer` with no header, as official scorers want.
        device: Where the models run, such as `cpu` or `cuda:1`. By default, on a GPU if there is one.
        precision: `auto`, `fast`, `bf16`, `fp16` or `fp32`. By default, that of the search.
        address: A Ray cluster to run the models on: `auto` or `HOST:PORT`.
        notify: Receives every message. The default prints them to standard error.
        **options: How the rows are read, and what is added to their predictions.

    Returns:
        In the rows' order: `id`, `prediction`, `probability_LABEL` for each label, and the input's columns.
    """
    with _for_one_call(ensemble, device, precision, address, notify) as predictor:
        return predictor.predict(source, out=out, answers=answers, **options)


@checked_keywords
def predict_to_file(
    ensemble: Place,
    source: Rows,
    out: Place,
    *,
    answers: bool = False,
    device: str | None = None,
    precision: str | None = None,
    address: str | None = None,
    notify: Notify = say,
    **options: Unpack[PredictionOptions],
) -> int:
    """Label a source of any size into the file `out`, keeping no rows in memory. It takes the arguments of `predict`.

    Returns:
        The number of rows.
    """
    with _for_one_call(ensemble, device, precision, address, notify) as predictor:
        return predictor.write(source, out, answers=answers, **options)


@contextmanager
def _for_one_call(
    ensemble: Place, device: str | None, precision: str | None, address: str | None, notify: Notify
) -> Iterator[Predictor]:
    predictor = Predictor.load(ensemble, device=device, precision=precision, keep_models=False, notify=notify)
    if address in (None, "local"):
        yield predictor
        return
    from ensemble.prediction.cluster import on_cluster

    with on_cluster(predictor.ensemble, str(address), device, precision, each_once(notify)) as answering:
        predictor.answering = answering
        yield predictor


def add_ensemble_flags(add: Add) -> None:
    """For every command that runs an ensemble's models."""
    add("ensemble", metavar="RUN", help="A run with a fitted ensemble, an export, or the --out folder of a fit.")
    add("--device", metavar="NAME", help="Where the models run, such as cpu or cuda:1. (default: a GPU, if any)")
    add("--precision", metavar="NAME", help="auto, fast, bf16, fp16 or fp32. (default: that of the search)")


def main(argv: Sequence[str] | None = None, prog: str = "python -m ensemble.predict") -> int:
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    add_ensemble_flags(parser.add_argument)
    add_prediction_flags(parser.add_argument)
    parser.add_argument("--address", help="A Ray cluster to run the models on: auto or HOST:PORT.")
    flags = vars(parser.parse_args(argv))
    return exit_status(lambda: say(f"Wrote {predict_to_file(**flags):,} predictions to {flags['out']}"))
