"""An export's folder, in either format."""

import re
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, get_args

from almen_runtime import standalone
from almen_runtime.answers.forms import form_of
from almen_runtime.answers.novelty import landmarks_file
from almen_runtime.command import Notify
from almen_runtime.errors import InputError
from almen_runtime.files.atomic import atomic_write, remove, write_json, write_text
from almen_runtime.prediction.onnx_backend import sealed
from ensemble.display.displayed import DisplayedEnsemble
from ensemble.display.model_card import model_card
from ensemble.kinds import calibration_of
from ensemble.members.kinds import stored_models, with_search_settings
from ensemble.members.shares import shares_of
from ensemble.methods.combiners import combiner_named
from ensemble.record import Ensemble, MemberResult, Onnx, Precision
from ensemble.scoring.seen import sketch_of
from ensemble.shipping.bundle import write_code
from tune_almen.store.ensembles import FORMAT_VERSION, EnsembleFolder
from tune_almen.store.public_copies import public_name

Check = Callable[[Path, Precision], Onnx | None]
"""It is given the folder when that can predict, and gives None to ask for more precision."""


def write_export(fitted: Ensemble, out: Path) -> Ensemble:
    models, exported = stored_models(fitted), _without_runs(fitted, out)
    with atomic_write(out) as partial:
        folder = EnsembleFolder(partial)
        for model in models.values():
            model.export(folder)
        _write_traces_of_rows(fitted, folder)
        write_json(folder.record_file, exported.model_dump(mode="json"))
        write_text(folder.card_file, model_card(exported, models, folder.sketch_file.exists()))
    return DisplayedEnsemble.of(exported)


def write_onnx_export(fitted: Ensemble, out: Path, int8: bool, check: Check, notify: Notify) -> Ensemble:
    """With `int8`, in the fastest precision that `check` accepts."""
    form_of(fitted.task)
    models, weights = stored_models(fitted), fitted.result.weights
    with atomic_write(out) as partial:
        folder = EnsembleFolder(partial)
        _write_traces_of_rows(fitted, folder)
        write_code(partial, [origin.setting.get("cleaning", "none") for origin in fitted.needed])
        record = {
            "format_version": FORMAT_VERSION,
            "task": fitted.task.to_json(),
            "weights": [[name, weights[name]] for name in models],
            "merge": combiner_named(fitted.chosen).merge.__name__,
            "calibration": asdict(calibration_of(fitted)),
            "novelty": fitted.novelty and asdict(fitted.novelty),
            "rule": fitted.abstention and asdict(fitted.abstention.rule),
        }
        write_json(partial / standalone.RECORD, sealed(record))
        precisions: tuple[Precision, ...] = get_args(Precision) if int8 else ("float32",)
        for precision in precisions:
            for name, model in models.items():
                notify(f"Converting {name} to {precision}")
                remove(folder.onnx_folder(name))
                model.export_onnx(folder, precision)
            if onnx := check(partial, precision):
                break
        exported = _without_runs(fitted, out).model_copy(update={"onnx": onnx})
        write_json(folder.record_file, exported.model_dump(mode="json"))
        write_text(folder.card_file, model_card(exported, models, folder.sketch_file.exists()))
    return DisplayedEnsemble.of(exported)


def _write_traces_of_rows(fitted: Ensemble, folder: EnsembleFolder) -> None:
    """What tells the share of rows that were seen, and those that are unlike train."""
    if novelty := fitted.read_novelty():
        folder.path.mkdir(exist_ok=True)
        folder.landmarks_file.write_bytes(landmarks_file(novelty.landmarks))
    if sketch := sketch_of(fitted):
        sketch.write(folder)


def _without_runs(fitted: Ensemble, out: Path) -> Ensemble:
    """Nothing is left that names a row, or a file of the machine that made it."""
    needed = {origin.name: with_search_settings(fitted, origin) for origin in fitted.needed}
    members = [_without_paths(fitted, needed.get(origin.name, origin)) for origin in fitted.members]
    finished = not fitted.is_of_unfinished_search
    left_out = [
        each.model_copy(update={"reason": re.sub(r"(?s)(?<=not finite) at .*", "", each.reason)})
        for each in fitted.left_out
    ]
    changes = {"runs": [], "members": members, "shares": shares_of(fitted), "search_finished": finished, "folder": out}
    return fitted.model_copy(update=changes | {"left_out": left_out} | _without_times(fitted))


def _without_times(fitted: Ensemble) -> dict[str, Any]:
    """The time at which dev begins is a cell of one row."""
    if (checks := fitted.data_checks) is None:
        return {}
    findings = [each.replace(f", from {checks.dev_from} on", "") for each in fitted.findings]
    return {"data_checks": replace(checks, dev_from=None), "findings": findings}


def _without_paths(fitted: Ensemble, member: MemberResult) -> MemberResult:
    try:
        from_hub = run.revisions if (run := fitted.run_of(member)) else None
    except InputError:  # The run of a member without weight may be gone.
        from_hub = {}
    backbone = member.backbone and public_name(member.backbone, from_hub)
    return member.model_copy(update={"run": None, "backbone": backbone, "read_as": None})
