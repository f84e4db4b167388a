"""The kinds of member."""

from typing import get_args

from almen_runtime.errors import InputError
from ensemble.members.base import MemberKind, StoredModel
from ensemble.members.external.kind import External
from ensemble.members.fine_tuned import Checkpoint, Checkpoints
from ensemble.members.onnx_members import OnnxFolder
from ensemble.members.stored import StoredKind
from ensemble.members.with_features import NgramsWithFeatures, ProbeWithFeatures
from ensemble.record import Ensemble, MemberResult
from search_spaces.schema import Training
from tune_almen.store.ensembles import EnsembleFolder
from tune_almen.store.members import FINE_TUNED, FOLDS, NGRAMS, PROBE, PROBE_TREES, REFITTED, TREES, WINDOWED
from tune_almen.store.records import DamageError

_PRECISIONS = get_args(Training.model_fields["precision"].annotation)
MEMBER_KINDS: dict[str, MemberKind] = {
    kind.name: kind
    for kind in (
        StoredKind(FINE_TUNED, Checkpoint),
        StoredKind(WINDOWED, Checkpoint),
        StoredKind(FOLDS, Checkpoints),
        StoredKind(REFITTED, Checkpoint),
        StoredKind(NGRAMS, NgramsWithFeatures),
        StoredKind(PROBE, ProbeWithFeatures),
        StoredKind(TREES, NgramsWithFeatures),
        StoredKind(PROBE_TREES, ProbeWithFeatures),
        External(),
    )
}


def stored_models(ensemble: Ensemble, precision: str | None = None) -> dict[str, StoredModel]:
    """The model of each member that has weight, by the member's name. Raises InputError if one cannot be run."""
    if precision is not None and (precision not in _PRECISIONS or ensemble.onnx):
        mend = (
            "An ONNX export has its own, so leave it out" if ensemble.onnx else f"Use one of {', '.join(_PRECISIONS)}"
        )
        raise InputError(f"--precision is {precision!r}. {mend}.")
    if ensemble.onnx:
        return {origin.name: OnnxFolder(ensemble, origin) for origin in ensemble.needed}
    if unknown := [origin.kind for origin in ensemble.needed if origin.kind not in MEMBER_KINDS]:
        folder = EnsembleFolder(ensemble.folder)
        raise DamageError(folder.record_file, f"there is no kind of member {unknown[0]!r}", folder.mend)
    origins = [with_search_settings(ensemble, origin, precision) for origin in ensemble.needed]
    return {origin.name: MEMBER_KINDS[origin.kind].model(ensemble, origin) for origin in origins}


def with_search_settings(ensemble: Ensemble, origin: MemberResult, precision: str | None = None) -> MemberResult:
    """A member runs with the precision and the forward pass that gave its dev logits."""
    stated = run.record["space"]["training"] if (run := ensemble.run_of(origin)) else {}
    settings = {f"{key}_setting": stated[key] for key in ("precision", "forward") if key in stated}
    if precision:
        settings["precision_setting"] = precision
    return origin.model_copy(update=settings)
