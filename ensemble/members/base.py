"""What a kind of member defines. `fit`, `predict` and `export` know members through this alone."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

from almen_runtime.command import Notify
from almen_runtime.prediction.models import LoadedModel
from almen_runtime.rows.task_info import TaskInfo
from ensemble.members.external_files import ExternalFiles
from ensemble.members.pool import MemberOutputs, Rows
from ensemble.record import Ensemble, Origin, Precision
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.run import Run


class PlainCheckpoint(NamedTuple):
    folder: str
    """Relative to the export."""
    max_length: int
    template: str
    cleaning: str


class StoredModel(Protocol):
    """A member's model on disk, which has been checked to be the one that was fitted."""

    task: TaskInfo
    """Its labels are in the order of the model's logits."""

    def load(self, device: str | None, notify: Notify) -> LoadedModel: ...

    def export(self, folder: EnsembleFolder) -> None:
        """Copy all that `load` needs into `folder.member_folder`."""

    def export_onnx(self, folder: EnsembleFolder, precision: Precision) -> None:
        """The same for an ONNX export, with `write_onnx_member`. Raise InputError if that cannot be done."""

    def size(self) -> int:
        """The bytes of its files."""

    def card_cells(self) -> dict[str, str]:
        """Its row in the model card's table of members."""

    def plain_checkpoint(self) -> PlainCheckpoint | None:
        """How the model card's code can run it without this package, if it can."""


class MemberKind(ABC):
    """A kind finds its members in runs or in the user's files. Their `Origin` holds its name, and their cost a row."""

    name: str

    def in_run(self, run: Run) -> list[MemberOutputs]:
        return []

    def in_files(
        self, files: ExternalFiles, task: TaskInfo, rows: dict[str, Rows], notify: Notify
    ) -> list[MemberOutputs]:
        return []

    @abstractmethod
    def model(self, ensemble: Ensemble, origin: Origin) -> StoredModel:
        """Find the model in `ensemble.run_of(origin)`, or in the export. Raise InputError if it cannot be run."""
