"""What a report is about: runs, their ensemble, or either alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from almen_runtime.arrays import Array
from almen_runtime.errors import InputError
from almen_runtime.paths import Place, is_address, user_path
from almen_runtime.rows.split import Split
from almen_runtime.rows.task_info import TaskInfo
from ensemble.record import Ensemble
from tune_almen.store.ensembles import AnsweredRows, EnsembleFolder
from tune_almen.store.remote import fetched
from tune_almen.store.run import Run
from tune_almen.store.trials import Trial

_LONGEST_TEXT = 400
"""In characters: about five lines of a table's cell."""


class AnswersShown(NamedTuple):
    """An ensemble's answers on the split that the report examines: "test", or "dev" if there are no test labels."""

    ensemble: Ensemble
    answered: AnsweredRows
    split: str
    texts: Split | None

    @property
    def labels(self) -> Array:
        assert self.answered.labels is not None
        return self.answered.labels

    @property
    def predictions(self) -> Array:
        return self.answered.methods[self.ensemble.chosen]

    def text(self, row_id: str) -> str:
        """A row's texts, options and features, short enough for a table."""
        if self.texts is None or row_id not in self.texts.ids:
            return "-"
        row = self.texts.ids.index(row_id)
        options = zip(self.ensemble.task.labels, self.texts.choices[row] if self.texts.choices else (), strict=False)
        parts = [*self.texts.texts[row], *(f"{name}: {option}" for name, option in options)]
        features = zip(self.ensemble.task.feature_columns, self.texts.features[row], strict=False)
        if written := "; ".join(f"{name}: {cell}" for name, cell in features if cell):
            parts.append(written)
        return "\n".join(part if len(part) <= _LONGEST_TEXT else f"{part[:_LONGEST_TEXT]}…" for part in parts)


def _run_at(files: EnsembleFolder, path: str) -> Run | None:
    """An ensemble may outlive its runs."""
    if not is_address(path):
        return files.run_at(path) if (files.path.resolve() / path / "run.json").exists() else None
    try:
        folder = fetched(path, weights=False)
    except InputError:
        return None
    return Run.open(folder)


@dataclass(frozen=True, eq=False)
class ReportData:
    folder: Path
    runs: list[Run]
    trials: list[Trial]
    ensemble: Ensemble | None = None
    answers: AnswersShown | None = None
    stale: bool = False

    @classmethod
    def open(cls, place: Place) -> "ReportData":
        folder = user_path(place)
        runs = [Run.open(folder)] if (folder / "run.json").exists() else []
        if runs and not EnsembleFolder(runs[0].ensemble_folder).record_file.exists():
            return cls(folder, runs, runs[0].trials())
        ensemble, files = Ensemble.open(folder), EnsembleFolder.find(folder)
        runs, stale = [], False
        for reference in ensemble.runs:
            if run := _run_at(files, reference.path):
                runs.append(run)
                stale |= run.members_digest() != reference.members_digest
        split = "dev" if ensemble.result.test is None else "test"
        trials = [trial for run in runs for trial in run.trials()]
        answered = files.answered(split)
        texts = runs[0].split(split) if runs else None
        answers = None
        if answered is not None and answered.labels is not None:
            answers = AnswersShown(ensemble, answered.scored(), split, texts)
        return cls(folder if folder.is_dir() else folder.parent, runs, trials, ensemble, answers, stale)

    @property
    def subsets(self) -> list[str]:
        """In words, the splits that the runs cut."""
        cut = []
        for run in self.runs:
            for split, whole in run.record.get("subset_of", {}).items():
                cut.append(f"{run.record['rows'][split]:,} of {whole:,} {split} rows")
        return list(dict.fromkeys(cut))

    @property
    def task(self) -> TaskInfo:
        return self.ensemble.task if self.ensemble else self.runs[0].task
