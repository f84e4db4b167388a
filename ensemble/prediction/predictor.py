"""A fitted ensemble that labels rows. Every way to predict goes through the `Predictor`."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from almen_runtime.answers.calibrations import Answers
from almen_runtime.answers.forms import Columns
from almen_runtime.command import Notify, say
from almen_runtime.keywords import Rows, checked_keywords
from almen_runtime.paths import Place
from almen_runtime.prediction.base import Advance, BasePredictor, WeightedModel, each_once, kept
from almen_runtime.prediction.models import LoadedModel
from almen_runtime.prediction.options import PredictionOptions
from almen_runtime.prediction.progress import Progress
from almen_runtime.rows.split import Split
from almen_runtime.tables.blocks import BLOCK_ROWS
from ensemble.display.displayed import DisplayedEnsemble
from ensemble.kinds import calibration_of, ensemble_kind
from ensemble.members.base import StoredModel
from ensemble.members.kinds import stored_models
from ensemble.methods.combiners import combiner_named
from ensemble.record import Ensemble
from tune_almen.data.sources import local_source
from tune_almen.store.remote import uploading
from tune_almen.training.frozen_store import MemoryStore, keeping_frozen_outputs

if TYPE_CHECKING:
    import pandas as pd


class Predictor(BasePredictor):
    """An ensemble with its models loaded, for labelling rows many times. Make one with `load`.

    It may be called from several threads.
    """

    def __init__(
        self, ensemble: Ensemble, device: str | None, keep_models: bool, notify: Notify, precision: str | None = None
    ) -> None:
        self.ensemble, self.stored, once = ensemble, stored_models(ensemble, precision), each_once(notify)
        ensemble.warn_if_stale(notify)
        self._files, self._keeps_models = ensemble.inputs, keep_models

        def ready(model: StoredModel) -> Callable[[], AbstractContextManager[LoadedModel]]:
            return kept(model.load(device, once)) if keep_models else lambda: closing(model.load(device, once))

        frozen = [(each.backbone, count) for each in ensemble.needed if (count := each.setting.get("frozen_layers"))]
        self._shares_layers = len(set(frozen)) < len(frozen) and not ensemble.onnx
        calibration, weights = calibration_of(ensemble), ensemble.result.weights
        models = [WeightedModel(name, weights[name], each.task, ready(each)) for name, each in self.stored.items()]
        merge, kind = combiner_named(ensemble.chosen).merge, ensemble_kind(ensemble.task)
        rule = ensemble.abstention.rule if ensemble.abstention else None
        super().__init__(ensemble.task, kind, models, merge, calibration, notify, ensemble.read_novelty(), rule)

    @classmethod
    @checked_keywords
    def load(
        cls,
        ensemble: Place,
        *,
        device: str | None = None,
        precision: str | None = None,
        keep_models: bool = True,
        notify: Notify = say,
    ) -> Self:
        """Open the ensemble of a run, a fit or an export of either format, and load the models that have weight.

        Args:
            ensemble: The folder, or its `s3://` address.
            device: Where the models run, such as `cpu` or `cuda:1`. By default, on a GPU if there is one.
            precision: `auto`, `fast`, `bf16`, `fp16` or `fp32`. By default, that of the search.
            keep_models: If False, the models are loaded one at a time for each block of rows, which needs less memory.
            notify: Receives every message. The default prints them to standard error.
        """
        return cls(DisplayedEnsemble.open(ensemble), device, keep_models, notify, precision)

    @checked_keywords
    def predict(
        self, source: Rows, *, out: Place | None = None, answers: bool = False, **options: Unpack[PredictionOptions]
    ) -> "pd.DataFrame":
        """Label rows.

        Args:
            source: A list, a file, a DataFrame or a Dataset. In a list, each row is a text or a dict by column. For a
                pair or multiple choice it may be a tuple of the texts, followed by the options.
            out: A file to write the predictions to as well.
            answers: Write only `id,answer` with no header, as official scorers want.
            **options: How the rows are read, and what is added to their predictions.

        Returns:
            In the rows' order: `id`, `prediction`, `probability_LABEL` for each label, and the input's columns.
        """
        blocks = self._all_blocks(source, out, answers, shows_progress=not self._keeps_models, **options)
        import pandas as pd  # It is slow to import, so every check comes first.

        frame = _frame(_joined(blocks))
        if isinstance(source, pd.DataFrame | pd.Series) and len(source) == len(frame):
            frame.index = source.index  # So that `source["guess"] = predict(...)["prediction"]` lines up.
        return frame

    def member_outputs(self, rows: Split, advance: Advance | None = None) -> tuple[np.ndarray, np.ndarray | None]:
        """Members that have the same frozen layers run them once."""
        with keeping_frozen_outputs(MemoryStore() if self._shares_layers else None):
            return super().member_outputs(rows, advance)

    def answers_in_blocks(self, rows: Split, with_novelty: bool = False) -> Answers:
        """`answers` for any number of rows, with its progress shown."""
        progress, places = Progress(len(rows), self._notify), np.arange(len(rows))
        blocks = np.split(places, range(BLOCK_ROWS, len(rows), BLOCK_ROWS))
        answers = Answers.joined([self.answers(rows.take(block), progress.advance, with_novelty) for block in blocks])
        progress.finish()
        return answers

    def _local(self, source: Any) -> Any:
        return local_source(source)

    def _writing_to(self, out: Place | None) -> AbstractContextManager[Any]:
        return uploading(out)

    def _protected_files(self) -> list[Path]:
        return self._files


def _joined(blocks: list[Columns]) -> Columns:
    if len(blocks) == 1:
        return blocks[0]
    return {name: list(chain.from_iterable(block[name] for block in blocks)) for name in blocks[0]}


def _frame(columns: Columns) -> "pd.DataFrame":
    """pandas takes longer over a column than a small model does over a word, so probabilities go in as one block."""
    import pandas as pd

    others = {
        place: cells for place, cells in enumerate(columns.values()) if type(cells[0]) is not float or None in cells
    }
    if 4 * len(others) > len(columns):
        return pd.DataFrame(columns)
    numbers = np.array([[0.0] * len(cells) if at in others else cells for at, cells in enumerate(columns.values())])
    frame = pd.DataFrame(numbers.T, columns=_header(tuple(columns)).view(), copy=False)
    for place, cells in others.items():
        frame.isetitem(place, cells)
    return frame


@functools.lru_cache(maxsize=16)
def _header(names: tuple[str, ...]) -> "pd.Index":
    import pandas as pd

    return pd.Index(names)
