"""Label new rows with a fitted ensemble."""

if __name__ == "__main__":  # Before the slow imports.
    from tune_almen.launch import launch

    launch("ensemble.predict")

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from almen_runtime.command import Notify, exit_status, say
from almen_runtime.paths import Place
from almen_runtime.prediction.base import Answering, each_once
from almen_runtime.prediction.flags import Add, add_prediction_flags
from ensemble.prediction.predictor import Predictor

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Predictor", "main", "predict", "predict_to_file"]


def predict(ensemble: Place, source: Any, **options: Any) -> "pd.DataFrame":
    """`Predictor.predict` for a single call, with one model in memory at a time. `options` are the command's flags."""
    with _for_one_call(ensemble, **options) as (predictor, options):
        return predictor.predict(source, **options)


def predict_to_file(ensemble: Place, source: Any, out: Place, **options: Any) -> int:
    """The same for a source of any size. It keeps no rows, and returns how many it wrote."""
    with _for_one_call(ensemble, **options) as (predictor, options):
        return predictor.write(source, out, **options)


@contextmanager
def _for_one_call(
    ensemble: Place,
    *,
    device: str | None = None,
    precision: str | None = None,
    address: str | None = None,
    notify: Notify = say,
    **options: Any,
) -> Iterator[tuple[Predictor, dict[str, Any]]]:
    predictor = Predictor.load(ensemble, device=device, precision=precision, keep_models=False, notify=notify)
    if address in (None, "local"):
        yield predictor, options
        return
    from ensemble.prediction.cluster import on_cluster

    answering: Answering
    with on_cluster(predictor.ensemble, str(address), device, precision, each_once(notify)) as answering:
        yield predictor, options | {"answering": answering}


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
