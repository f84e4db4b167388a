"""The tasks of the table: the public sets, some also with their other labels. None has its test rows."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.quality_sets import SETS, QualitySet, Splits
from search_spaces.schema import Data
from tune_almen.data.loading import load_task
from tune_almen.task import Task

_NEUTRAL = "27"
"""Among GoEmotions' labels."""


def _sick_relatedness(data: Path) -> Splits:
    columns = {"sentence_A": "sentence1", "sentence_B": "sentence2", "relatedness_score": "label"}
    files = {"train": "SICK_train.txt", "dev": "SICK_trial.txt"}
    return {
        split: pd.read_csv(data / "sick" / name, sep="\t")[list(columns)].rename(columns=columns)
        for split, name in files.items()
    }


def _goemotions_neutral(data: Path) -> Splits:
    return {
        split: rows.assign(label=["neutral" if _NEUTRAL in json.loads(each) else "emotion" for each in rows["label"]])
        for split, rows in SETS["goemotions"].read(data).items()
    }


TASKS = {name: each for name, each in SETS.items() if name != "banking77-ten"} | {
    "sick/relatedness": QualitySet(_sick_relatedness, "spearman", "regression"),
    "goemotions/neutral": QualitySet(_goemotions_neutral),
}
"""What stands before a slash names the data set. Each curve passes through several numbers of rows."""


def load(name: str, data: Path) -> tuple[Task, int]:
    """With the number of its test rows, which a search has to score."""
    chosen = TASKS[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "files")
        chosen.write(data, folder)
        files = {path.stem: str(path) for path in folder.iterdir() if path.stem != "test"}
        test = folder / "test.csv"
        test_rows = len(pd.read_csv(test)) if test.exists() else 0
        choices = {"choices": ("option0", "option1")} if chosen.kind == "choice" else {}
        task = load_task(None, Data.model_validate(files | choices), chosen.metric, notify=lambda _: None)
    return replace(task, dev_is_held_out=False), test_rows
