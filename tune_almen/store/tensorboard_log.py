"""TensorBoard's files, written straight into the run so that they can be watched during a search."""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from almen_runtime.files.safe_paths import inside
from tune_almen.metrics import Metric
from tune_almen.store.trials import Evaluation, Trial


class TensorBoardLog:
    """One TensorBoard run a trial, named as the trial is."""

    def __init__(self, folder: Path, metric: Metric) -> None:
        self._folder, self._metric = folder, metric
        self._writers: dict[str, RecordWriter] = {}
        self._shown_until: dict[str, int] = {}

    def begin(self, trial: Trial) -> None:
        folder = inside(self._folder, trial.name)
        folder.mkdir(parents=True, exist_ok=True)
        self._writers[trial.name] = RecordWriter((folder / f"events.out.tfevents.{time.time_ns()}").open("wb"))
        self._shown_until[trial.name] = trial.step
        self._write(trial, Event(file_version="brain.Event:2"))
        self._write(trial, Event(summary=hparams_pb(trial.config, trial_id=trial.name)))

    def add(
        self, trial: Trial, step: int, loss: float | None, rate: float | None, evaluation: Evaluation | None
    ) -> None:
        scalars: dict[str, float] = {}
        # A trial that resumes from a checkpoint repeats steps that are drawn already.
        if loss is not None and rate is not None and step > self._shown_until[trial.name]:
            scalars |= {"train/loss": loss, "train/learning_rate": rate}
        if evaluation is not None and (best := trial.best(self._metric)) is not None:
            name = self._metric.name
            scalars |= {"dev/loss": evaluation.loss, f"dev/{name}": evaluation.score, f"dev/best_{name}": best.score}
        if scalars:
            values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
            self._write(trial, Event(step=step, summary=Summary(value=values)))

    def end(self, trial: Trial) -> None:
        if writer := self._writers.pop(trial.name, None):
            writer.close()

    def _write(self, trial: Trial, event: Event) -> None:
        event.wall_time = time.time()
        self._writers[trial.name].write(event.SerializeToString())
        self._writers[trial.name].flush()
