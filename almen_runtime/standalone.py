"""What an ONNX export's `predict.py` runs."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from .answers.abstention import AbstentionRule
from .answers.forms import form_of
from .answers.merges import MERGES
from .answers.novelty import LANDMARKS, Novelty, NoveltyScale
from .command import Notify, exit_status, say
from .errors import InputError
from .prediction.base import BasePredictor, WeightedModel, each_once, kept
from .prediction.flags import add_prediction_flags
from .prediction.onnx_backend import OnnxMember, sealed_record, undamaged
from .rows.task_info import TaskInfo

RECORD = "predictor.json"
_PACKAGES = {"charset_normalizer": "charset-normalizer"}


class StandalonePredictor(BasePredictor):
    def __init__(self, folder: str | os.PathLike[str], notify: Notify = say) -> None:
        self._folder, once = Path(folder), each_once(notify)
        with undamaged(self._folder / RECORD):
            record = sealed_record(self._folder / RECORD)
        task, models = TaskInfo.from_json(record["task"]), []
        for name, weight in record["weights"]:
            member = OnnxMember(self._folder / "onnx-members" / Path(name).name)
            models.append(WeightedModel(name, weight, member.task, kept(member.load(None, once))))
        form, scale, rule = form_of(task), record.get("novelty"), record.get("rule")
        with undamaged(self._folder / LANDMARKS):
            novelty = scale and Novelty.read(NoveltyScale(**scale), self._folder / LANDMARKS)
        merge, calibration = MERGES[record["merge"]], form.calibration(**record["calibration"])
        super().__init__(task, form, models, merge, calibration, notify, novelty, rule and AbstentionRule(**rule))

    predict = BasePredictor.records


def main(folder: Path, argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description="Label new rows with the ensemble in this script's folder.")
    add_prediction_flags(parser.add_argument)
    flags = vars(parser.parse_args(argv))

    def command() -> None:
        try:
            say(f"Wrote {StandalonePredictor(folder).write(**flags):,} predictions to {flags['out']}")
        except ModuleNotFoundError as error:
            name = str(error.name).partition(".")[0]
            raise InputError(
                f"This needs a further package. Install it with: pip install {_PACKAGES.get(name, name)}"
            ) from None

    return exit_status(command)
