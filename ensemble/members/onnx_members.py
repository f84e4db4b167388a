"""The members of an ONNX export, whatever kind they were."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from almen_runtime.errors import InputError
from almen_runtime.files.atomic import write_json
from almen_runtime.files.checksums import bytes_in, checksums_of
from almen_runtime.prediction.models import READING
from almen_runtime.prediction.onnx_backend import RECORD, OnnxMember, sealed
from ensemble.kinds import ensemble_kind
from ensemble.record import Ensemble, Origin
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.members import MemberInfo
from tune_almen.store.records import DamageError


class OnnxFolder(OnnxMember):
    def __init__(self, ensemble: Ensemble, origin: Origin) -> None:
        export = EnsembleFolder(ensemble.folder)
        super().__init__(export.onnx_folder(origin.name))
        if not ensemble_kind(ensemble.task).can_combine(self.task, ensemble.task):
            raise DamageError(export.record_file, f"its task is not that of {origin.name}", export.mend)

    def size(self) -> int:
        return bytes_in(self.folder / "model")

    def export(self, *_: object) -> NoReturn:
        raise InputError(f"{self.folder.parents[1]} is an ONNX export already. Copy it, or export from its run.")

    export_onnx = card_cells = plain_checkpoint = export


def write_onnx_member(folder: Path, info: MemberInfo, convert: Callable[[Path], dict[str, Any]]) -> None:
    """`convert` fills `model/`, and gives what the back end must know of its files."""
    (model := folder / "model").mkdir(parents=True)
    setting = {key: info.setting[key] for key in READING if key in info.setting}
    record = {"task": info.task.to_json(), "setting": setting, **convert(model), "checksums": checksums_of(model)}
    write_json(folder / RECORD, sealed(record))
