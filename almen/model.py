"""A fitted ensemble as one object. What is slow to import waits for the method that needs it."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from almen_runtime.command import Notify, say
from almen_runtime.keywords import Rows, checked_keywords
from almen_runtime.paths import Place, address_of, user_path
from almen_runtime.prediction.options import LabelOptions, PredictionOptions, ReadingOptions

if TYPE_CHECKING:
    import pandas as pd

    from ensemble.evaluate import Evaluation
    from ensemble.predict import Predictor
    from ensemble.record import Ensemble


class Model:
    """A fitted ensemble, as `train` and `load` return it. It can be given wherever its folder can.

    Its weights are loaded once, when it first answers rows. Several threads may share it.
    """

    folder: Path
    """The run, fit or export. For an `s3://` address, this is its local copy."""
    ensemble: "Ensemble"
    """The fields of `ensemble.json`: the members, their weights and every score."""

    def __init__(self, folder: Path, device: str | None, precision: str | None, notify: Notify) -> None:
        self.folder = folder.absolute()  # The program may change its directory before the weights are loaded.
        from ensemble.display.displayed import DisplayedEnsemble  # It is slow to import.

        self.ensemble = DisplayedEnsemble.open(self.folder)
        self._device, self._precision, self._notify = device, precision, notify
        self._predictor: Predictor | None = None
        self._loading = threading.Lock()

    @property
    def labels(self) -> list[str]:
        """The labels that it can give."""
        return list(self.ensemble.task.labels)

    @property
    def metric(self) -> str:
        """The name of what `score` measures, such as `accuracy`."""
        return self.ensemble.metric

    @property
    def scored_on(self) -> Literal["test", "cross-validation"]:
        """Where `score` comes from: the test rows if they had labels, and otherwise cross-validation on dev."""
        return "cross-validation" if self.ensemble.result.test is None else "test"

    @property
    def score(self) -> float:
        """Its score on rows that it was not fitted to. An accuracy of 90% is 0.9."""
        return self.ensemble.score

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of `score`. An ensemble of the first release has one only with test labels."""
        return self.ensemble.result.test_interval or self.ensemble.expected_interval

    @property
    def report(self) -> Path | None:
        """The HTML page in its folder, if there is one. `train` writes it."""
        page = self.folder / "report.html"
        return page if page.is_file() else None

    @property
    def predictor(self) -> "Predictor":
        """The loaded models. Its `write` labels a file of any size, and its `records` is quickest for one text."""
        from ensemble.predict import Predictor

        with self._loading:
            if self._predictor is None:
                self._predictor = Predictor(
                    self.ensemble, self._device, keep_models=True, notify=self._notify, precision=self._precision
                )
            return self._predictor

    @checked_keywords
    def predict(
        self, rows: Rows, *, out: Place | None = None, answers: bool = False, **options: Unpack[PredictionOptions]
    ) -> "pd.DataFrame":
        """Label rows.

        Args:
            rows: A list, a file, a DataFrame or a Dataset. In a list, each row is a text or a dict by column. For a
                pair or multiple choice it may be a tuple of the texts, followed by the options.
            out: A file to write the predictions to as well.
            answers: Write only `id,answer` with no header, as official scorers want.
            **options: How the rows are read, and what is added to their predictions, as in `top_k=3`.

        Returns:
            In the rows' order: `id`, `prediction`, `probability_LABEL` for each label, and the input's columns.
        """
        return self.predictor.predict(rows, out=out, answers=answers, **options)

    @checked_keywords
    def evaluate(
        self,
        rows: Rows,
        *,
        out: Place | None = None,
        against: "Model | Place | None" = None,
        changes: Place | None = None,
        min_gain: float | None = None,
        exclude: Rows | None = None,
        **options: Unpack[LabelOptions],
    ) -> "Evaluation":
        """Score it on new labelled rows, and compare it with an older model.

        Args:
            rows: A file, a DataFrame or a Dataset.
            out: A file for the rows whose labels are likeliest wrong. Without it, nothing is written.
            against: An older model. The result's `comparison` is on the rows that neither has seen.
            changes: With `against`, a file for the rows that were fixed and broken.
            min_gain: With `against`, the gain that the whole interval must reach for `comparison.passes`.
            exclude: A file or a DataFrame, or a list of those, whose rows are left out.
            **options: How the rows and their labels are read.

        Returns:
            The `score`, its `interval`, and the other figures that `tune-almen evaluate --json` prints.
        """
        from ensemble.evaluate import evaluate

        return evaluate(
            self.predictor,
            rows,
            out=out,
            against=against.predictor if isinstance(against, Model) else against,
            changes=changes,
            min_gain=min_gain,
            exclude=exclude,
            device=self._device,
            precision=self._precision,
            notify=self._notify,
            **options,
        )

    @checked_keywords
    def suggest(
        self,
        pool: Rows,
        rows: int = 100,
        *,
        out: Place | None = None,
        exclude: Rows | None = None,
        **options: Unpack[ReadingOptions],
    ) -> "pd.DataFrame":
        """Choose the rows that are most worth labelling next. Filled in, they go into `train([old, new])`.

        Args:
            pool: Unlabelled rows: a list of texts, a file of any size, a DataFrame or a Dataset.
            rows: How many to choose.
            out: A file to write them to as well.
            exclude: A file or a DataFrame, or a list of those, with further rows that must not be repeated.
            **options: How the rows are read.

        Returns:
            From the most useful row: the input's columns, `model_guess`, `model_doubt` and an empty label column.
        """
        from ensemble.suggest import suggest

        return suggest(self.predictor, pool, rows=rows, out=out, exclude=exclude, notify=self._notify, **options)

    @checked_keywords
    def export(
        self,
        out: Place,
        *,
        format: str = "torch",
        int8: bool = False,
        max_change: float | None = None,
        check: Rows | None = None,
    ) -> "Model":
        """Copy it into one folder that needs no run.

        Args:
            out: A new or empty folder, or an `s3://` address.
            format: `torch`, or `onnx`, which has a `predict.py` that needs neither tune-almen nor torch.
            int8: With `onnx`, store 8-bit weights, which are a quarter of the size and faster on a CPU.
            max_change: With `int8`, the share of answers that it may change, and how far it may move a probability on
                average. Beyond that, the export takes more precision. By default 0.01.
            check: With `onnx`, labelled rows on which the export checks itself, in place of the run's dev rows.

        Returns:
            The export, as `load` would open it.
        """
        from ensemble.export import export

        exported = export(self, out, format=format, int8=int8, max_change=max_change, check=check, notify=self._notify)
        return load(exported, notify=self._notify)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        figures = f"{self.metric} {self.score:.3f}"
        if self.interval:
            figures += f", 95% interval {self.interval[0]:.3f} to {self.interval[1]:.3f}"
        return f"<almen.Model {address_of(self.folder) or self.folder}: {figures} ({self.scored_on})>"


@checked_keywords
def load(place: Place, *, device: str | None = None, precision: str | None = None, notify: Notify = say) -> Model:
    """Open a run, a fit or an export of either format. The weights are loaded when it first answers rows.

    Args:
        place: The folder, or its `s3://` address.
        device: Where the models run, such as `cpu` or `cuda:1`. By default, on a GPU if there is one.
        precision: `auto`, `fast`, `bf16`, `fp16` or `fp32`. By default, that of the search.
        notify: Receives every message. The default prints them to standard error.

    Raises:
        InputError: The place holds no fitted ensemble, or a damaged one.
    """
    from tune_almen.store.remote import fetched

    path = user_path(fetched(place))
    if path.name == "ensemble.json" and path.is_file():
        path = path.parent
    return Model(path, device, precision, notify)
