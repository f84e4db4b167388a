"""Members that are only another tool's outputs. They can be combined, but have no model to run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.paths import user_path
from almen_runtime.rows.task_info import TaskInfo
from ensemble.kinds import ensemble_kind
from ensemble.members.base import MemberKind, StoredModel
from ensemble.members.external.member_files import Reading
from ensemble.members.external.readers import readers_of
from ensemble.members.external_files import USAGE, ExternalFiles
from ensemble.members.pool import MemberOutputs, Rows
from ensemble.record import Ensemble, Origin
from tune_almen.kinds import kind_of
from tune_almen.store.ensembles import SPLITS, member_beside


class External(MemberKind):
    name = "external"

    def in_files(
        self, files: ExternalFiles, task: TaskInfo, rows: dict[str, Rows], notify: Notify
    ) -> list[MemberOutputs]:
        rows, members = dict(rows), {}
        # Without test labels the first file with ids says which rows there are, so arrays, which have none, go last.
        for name in sorted(files.members, key=lambda name: _is_array(files.members[name][-1])):
            readings = {}
            for split, source in zip(SPLITS, files.members[name], strict=False):
                try:
                    readings[split] = reading = _read(source, split, name, task, rows.get(split), files)
                except InputError as error:
                    raise InputError(f"The member {name}: {error}") from None
                for line in (*reading.notes, f"{name} on {split}: {reading.description}."):
                    notify(line)
                rows.setdefault(split, Rows(reading.logits.ids, None, name))
            dev = readings["dev"]
            plain = ensemble_kind(task).objective(task).calibration().answers
            with np.errstate(all="ignore"):  # Logits that are not finite are screened later.
                answers = dict(zip(dev.logits.ids, plain(dev.logits.values).predictions.tolist(), strict=True))
            right = kind_of(task).scale.logits(np.asarray(rows["dev"].labels)).tolist()
            if [answers.get(row_id) for row_id in rows["dev"].ids] == right:
                notify(f"Warning: {name} is right on every dev row. Check that its file holds predictions, not labels.")
            if len({reading.is_labels_only for reading in readings.values()}) > 1:
                raise InputError(
                    f"The member {name} has scores in one file and bare labels in the other, so what is fitted on dev "
                    "would not suit test. Save both in one form."
                )
            members[name] = MemberOutputs(
                Origin(name=name, kind=self.name, read_as=dev.description),
                {split: reading.logits for split, reading in readings.items()},
                {split: reading.fingerprint for split, reading in readings.items() if reading.fingerprint},
                dev.is_labels_only,
            )
        return [members[name] for name in files.members]

    def model(self, ensemble: Ensemble, origin: Origin) -> StoredModel:
        raise InputError(
            f"The member {origin.name} came from another tool's files, so there is no model to run. "
            "Fit without it, or give its answers to the new rows to the fit as its test file."
        )


def _is_array(source: Any) -> bool:
    return isinstance(source, np.ndarray) or (isinstance(source, str | Path) and str(source).endswith(".npy"))


def _read(source: Any, split: str, name: str, task: TaskInfo, rows: Rows | None, files: ExternalFiles) -> Reading:
    kind, source = ensemble_kind(task), user_path(source) if isinstance(source, str | Path) else source
    if not isinstance(source, Path) or (member := member_beside(source)) is None:
        reading = readers_of(task).member(source, task, rows, **files.text_format)
        return replace(
            reading, logits=replace(reading.logits, values=kind_of(task).scale.logits(reading.logits.values))
        )
    if source.stem != split:
        raise InputError(f"{source} holds {source.stem} rows, and was given for {split}. {USAGE}")
    logits = kind.aligned(member.logits(split), name, member.info.task, task)
    return Reading(logits, f"{source} is a run's stored logits", fingerprint=member.info.fingerprints.get(split))
